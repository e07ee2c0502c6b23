"""Measure a camera page's live video: start time, delay and frame rate, from an RTSP server to Chromium.

The stream is the 1080p mosaic of real clips at 30 fps. Each frame shows its number as a bar code, which the
page reads back from its canvas. The delay runs from the frame's publication to MediaMTX until it is drawn, so
it excludes a camera's sensor and encoder, and the display. Run it on an idle Linux machine, from the
repository root:

    python -m benchmarks.live_video
    python -m benchmarks.live_video h264 --seconds 60
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import av
import httpx2
import numpy as np
from websockets.sync.client import connect

from benchmarks.control_room_harness import (
    NODE_ID,
    get_session_headers,
    launch_chromium,
    print_latency_summary,
    run_workstation_process,
)
from benchmarks.inputs import InputCache, add_input_arguments
from tests.support.live_video import decode_video_frames, receive_video_frames
from tests.support.mediamtx import RtspServer
from tests.support.polling import wait_until
from workstation.server.nodes import SiteNodeProvisioner

FPS, BAR_CODE_BITS = 30, 9
START_COUNT = 5
ENCODER_OPTIONS = {
    "h264": "-c:v libx264 -bf 0",
    "b-frames": "-c:v libx264 -bf 2",
    "hevc": "-c:v libx265 -bf 0 -x265-params log-level=error",
}
CASES = (*ENCODER_OPTIONS, "private-zone")
PRIVATE_ZONE = {"kind": "private", "points": [(0, 0), (0.3, 0), (0.3, 0.3), (0, 0.3)]}
NO_DETECTOR_PROGRAM = """
from edge_node.daemon import setup
from skypicket.cli import main
from tests.edge_node.daemon.fakes import FakeEmptyPipeline
setup.ModelPipelineFactory = FakeEmptyPipeline
main()
"""

# Records [Unix time in ms, time since navigation, frame number] for each video frame that the page draws.
RECORD_FRAMES_SCRIPT = f"""
  window.drawnFrames = [];
  const drawImage = CanvasRenderingContext2D.prototype.drawImage;
  CanvasRenderingContext2D.prototype.drawImage = function (image, ...rest) {{
    drawImage.call(this, image, ...rest);
    if (!(image instanceof VideoFrame)) return;
    const {{ width, height }} = this.canvas;
    const {{ data }} = this.getImageData(0, Math.floor(height * 0.98), width, 1);
    let number = 0;
    for (let bit = 0; bit < {BAR_CODE_BITS}; bit++) {{
      number |= (data[4 * Math.floor((width * (bit + 0.5)) / {BAR_CODE_BITS})] > 128) << bit;
    }}
    drawnFrames.push([Date.now(), performance.now(), number]);
  }};
"""


class BarCodeInputCache(InputCache):
    def get_bar_coded_video(self, encoding, height):
        """The mosaic, with each frame's number as a bar code below it."""
        bars = (
            f"drawbox=iw*{bit}/{BAR_CODE_BITS}:1024:iw/{BAR_CODE_BITS}:56:white:fill"
            f":enable='mod(floor(n/{2**bit}),2)'"
            for bit in range(BAR_CODE_BITS)
        )
        filters = ",".join(["pad=1920:1080", *bars, f"scale=-2:{height}"])
        options = f"{ENCODER_OPTIONS[encoding]} -preset superfast -g {2 * FPS} -b:v {4000 * height // 1080}k"
        return self._get_transcode(f"live-{encoding}-{height}.mp4", f"-vf {filters} {options}", FPS)


@contextmanager
def publish_video(video_path, url):
    """Stream `video_path` to `url` in a loop. Yield a growing list of (Unix time, frame number)."""
    publications, stop_event = [], threading.Event()

    def publish_packets():
        with av.open(video_path) as source, av.open(url, "w", "rtsp", {"rtsp_transport": "tcp"}) as output:
            stream = output.add_stream_from_template(source.streams.video[0])
            packets = [packet for packet in source.demux(video=0) if packet.size]
            ticks_per_frame, started_at = round(1 / FPS / packets[0].time_base), time.time()
            for index, original in enumerate(itertools.cycle(packets)):
                if stop_event.wait(started_at + index / FPS - time.time()):
                    return
                packet, offset = av.Packet(bytes(original)), index // len(packets) * len(packets)
                packet.pts, packet.dts = (
                    ticks + offset * ticks_per_frame for ticks in (original.pts, original.dts)
                )
                packet.stream, packet.time_base = stream, original.time_base
                packet.is_keyframe = original.is_keyframe
                publications.append((time.time(), original.pts // ticks_per_frame))
                output.mux(packet)

    thread = threading.Thread(target=publish_packets)
    thread.start()
    try:
        yield publications
    finally:
        stop_event.set()
        thread.join()


@contextmanager
def run_site(video_path, zones, *, has_detector=True):
    """Run MediaMTX, a workstation and a node with one camera. Yield the workstation and the publications."""
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server, config_path = RtspServer("mediamtx", "ffmpeg", directory), directory / "node.toml"
        stack.enter_context(server.run_server())
        workstation = stack.enter_context(run_workstation_process(directory / "site"))
        publications = stack.enter_context(publish_video(video_path, f"rtsp://127.0.0.1:{server.port}/live"))
        config = SiteNodeProvisioner(workstation.data_dir).issue_node_config(NODE_ID)
        config_path.write_text(f"{config}[[cameras]]\nname = 'Mosaic'\nsource = '{server.get_url()}'\n")
        program = ["-m", "skypicket"] if has_detector else ["-c", NO_DETECTOR_PROGRAM]
        command = [sys.executable, *program, "edge", "--config", config_path]
        node_process = stack.enter_context(subprocess.Popen(command))
        stack.callback(node_process.terminate)
        api = stack.enter_context(
            httpx2.Client(
                base_url=f"{workstation.url}/api/v1",
                headers=get_session_headers(workstation),
                trust_env=False,
            )
        )
        wait_until(lambda: any(camera["fps"] for camera in api.get("/cameras").json()["items"]))
        settings = {"version": "unset", "sensitivity": "normal", "zones": zones}
        api.put("/cameras/1/settings", json=settings).raise_for_status()
        wait_until(lambda: api.get("/cameras/1").json()["settings"] == "applied")
        yield workstation, publications


def compute_delays_ms(drawn_frames, publications):
    """Return the time from the latest publication of each drawn frame's number until it was drawn."""
    times, numbers = np.array(publications).T
    return [
        drawn_at - 1000 * times[(numbers == number) & (times <= drawn_at / 1000)].max()
        for drawn_at, _, number in drawn_frames
    ]


def read_bar_code(image):
    row = image[int(len(image) * 0.98)]
    return sum(
        int(row[int(len(row) * (bit + 0.5) / BAR_CODE_BITS)] > 128) << bit for bit in range(BAR_CODE_BITS)
    )


def benchmark_websocket(workstation, publications, duration_seconds):
    """Print the times to a client that only receives, which exclude a browser's decoding and drawing."""
    url = f"{workstation.url.replace('http', 'ws')}/cameras/1/video?codec=h264"
    start_times_ms = []
    for seconds in [0] * (START_COUNT - 1) + [duration_seconds]:
        time.sleep(0.7)  # The camera's video stops.
        started_at, arrivals = time.time(), []
        with connect(url, additional_headers=get_session_headers(workstation), proxy=None) as socket:
            for frame in receive_video_frames(socket):
                arrivals.append((time.time(), frame))
                if time.time() - arrivals[0][0] >= seconds:
                    break
        start_times_ms.append(1000 * (arrivals[0][0] - started_at))
    images = decode_video_frames([frame for _, frame in arrivals])
    arrivals.sort(key=lambda arrival: arrival[1].time)
    received_frames = [
        (1000 * received_at, 0, read_bar_code(image))
        for (received_at, _), image in zip(arrivals, images, strict=False)
    ]
    print(f"  a WebSocket client receives {len(arrivals) / duration_seconds:.1f} fps")
    print_latency_summary("  from its connection to the first frame", start_times_ms)
    print_latency_summary(
        "  from publication to that client", compute_delays_ms(received_frames, publications)
    )


def benchmark_case(case, video_path, duration_seconds, *, has_detector):
    zones = [PRIVATE_ZONE] if case == "private-zone" else []
    with run_site(video_path, zones, has_detector=has_detector) as (workstation, publications):
        print(case)
        benchmark_websocket(workstation, publications, duration_seconds)
        benchmark_page(workstation, publications, duration_seconds)


def benchmark_page(workstation, publications, duration_seconds):
    with launch_chromium(workstation) as context:
        page, start_times_ms, load_times_ms = context.new_page(), [], []
        page.set_viewport_size({"width": 1280, "height": 800})
        page.add_init_script(RECORD_FRAMES_SCRIPT)
        for _ in range(START_COUNT):
            page.goto("/history")
            page.wait_for_timeout(700)  # The camera's video stops.
            page.goto("/cameras/1")
            page.wait_for_function("() => drawnFrames.length")
            start_times_ms.append(page.evaluate("drawnFrames[0][1]"))
            load_times_ms.append(page.evaluate("performance.getEntriesByType('navigation')[0].loadEventEnd"))
        page.wait_for_timeout(1000 * duration_seconds)
        drawn_frames, status = page.evaluate("drawnFrames"), page.inner_text("#video-status")
        elapsed_seconds = page.evaluate("performance.now()") / 1000 - drawn_frames[0][1] / 1000
    print(f"  the page draws {len(drawn_frames) / elapsed_seconds:.1f} fps, and says: {status}")
    print_latency_summary("  from navigation to the first frame", start_times_ms)
    print_latency_summary(
        "  from the page's load to the first frame", np.subtract(start_times_ms, load_times_ms)
    )
    print_latency_summary("  from publication to drawing", compute_delays_ms(drawn_frames, publications))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", choices=CASES, help="by default all")
    parser.add_argument("--seconds", type=int, default=20, help="duration of each case")
    parser.add_argument("--height", type=int, default=1080, help="height of the stream, in pixels")
    parser.add_argument("--no-detector", action="store_true", help="replace the pipeline with a trivial one")
    add_input_arguments(parser)
    arguments = parser.parse_args()
    inputs = BarCodeInputCache.from_arguments(arguments)
    for case in arguments.cases or CASES:
        video_path = inputs.get_bar_coded_video(case if case in ENCODER_OPTIONS else "h264", arguments.height)
        benchmark_case(case, video_path, arguments.seconds, has_detector=not arguments.no_detector)


if __name__ == "__main__":
    main()
