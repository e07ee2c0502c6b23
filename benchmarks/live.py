"""Measure a node on live RTSP streams: dropped frames, latency from frame to broker, and memory.

Each stream is the mosaic of real clips, padded to 1080p and served by MediaMTX on loopback. MediaMTX, its
publishers and the broker share the machine with the node. Run it on an idle Linux machine, from the
repository root:

    python -m benchmarks.live                             one at 240 fps, one at 30 and eight at 30
    python -m benchmarks.live 1x30 8x30 --seconds 1800    for memory over a long run
    python -m benchmarks.live --checkout DIRECTORY        the node of another commit, to compare
"""

import argparse
import json
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import psutil

from benchmarks.inputs import InputCache, add_input_arguments
from shared.messages import Event, Heartbeat, Receipt
from shared.mqtt import MqttClient
from shared.topics import get_events_topic, get_heartbeats_topic, get_publish_topics, get_receipts_topic
from tests.support.mediamtx import RtspServer
from tests.support.network import find_free_port
from tests.support.polling import wait_until
from workstation.server.brokers.credentials import WORKSTATION_USERNAME
from workstation.server.brokers.embedded import run_embedded_broker
from workstation.server.nodes import SiteNodeProvisioner

NODE_ID = "bench"
SAMPLE_SECONDS = 2
WARM_UP_SECONDS = 5
STREAM_OFFSET_SECONDS = 0.37  # Real cameras send key frames, and detect objects, at different times.


class FakeWorkstation(MqttClient):
    """Sends a receipt for every event and clip chunk, and records only camera statuses and latencies."""

    def __init__(self, broker_config):
        self.camera_statuses, self.alert_latencies = [], []
        super().__init__(
            broker_config,
            client_id="bench",
            subscriptions=get_publish_topics(NODE_ID),
            on_message=self._handle_node_message,
        )

    def _handle_node_message(self, topic, payload):
        received_at = datetime.now(UTC)
        if topic == get_heartbeats_topic(NODE_ID):
            self.camera_statuses = Heartbeat.decode(payload).cameras
            return
        self.publish(get_receipts_topic(NODE_ID), Receipt(committed=[json.loads(payload)["id"]]).encode())
        # Only alerts are timed, since the other events are delayed for batching.
        if topic == get_events_topic(NODE_ID) and (snapshot := (event := Event.decode(payload)).snapshot):
            self.alert_latencies.append(
                [(timestamp - snapshot.time).total_seconds() for timestamp in (event.sent_at, received_at)]
            )


@contextmanager
def run_site(video_path, camera_count, checkout_directory):
    """Stream `video_path` to a node as `camera_count` cameras. Yield its process and a `FakeWorkstation`."""
    with ExitStack() as exit_stack:
        directory = Path(exit_stack.enter_context(tempfile.TemporaryDirectory()))
        server, config_path = RtspServer("mediamtx", "ffmpeg", directory), directory / "node.toml"
        exit_stack.enter_context(server.run_server())
        credential_store = exit_stack.enter_context(run_embedded_broker(directory, find_free_port()))
        workstation = exit_stack.enter_context(
            FakeWorkstation(credential_store.issue_broker_config(WORKSTATION_USERNAME))
        )
        config_path.write_text(SiteNodeProvisioner(directory).issue_node_config(NODE_ID))
        for index in range(camera_count):
            exit_stack.enter_context(server.publish_video(video_path, str(index)))
            time.sleep(STREAM_OFFSET_SECONDS)
            camera_table = f"[[cameras]]\nsource = '{server.get_url(str(index))}'\n"
            config_path.write_text(config_path.read_text() + camera_table)
        log_file = exit_stack.enter_context((directory / "node.log").open("w"))
        node_process = psutil.Popen(
            [sys.executable, "-m", "skypicket", "edge", "--config", config_path],
            stderr=log_file,
            cwd=checkout_directory,
        )
        exit_stack.callback(node_process.wait)
        exit_stack.callback(node_process.terminate)
        try:
            yield node_process, workstation
        finally:
            for line in Path(log_file.name).read_text().splitlines():
                if " INFO " not in line:
                    print(line)


def benchmark_streams(video_path, camera_count, fps, duration_seconds, checkout_directory):
    with run_site(video_path, camera_count, checkout_directory) as (node_process, workstation):
        wait_until(lambda: sum(camera.fps > 0 for camera in workstation.camera_statuses) == camera_count)
        time.sleep(WARM_UP_SECONDS)
        workstation.alert_latencies.clear()
        started_at, initial_counters, samples = time.monotonic(), read_counters(node_process, workstation), []
        while time.monotonic() - started_at < duration_seconds:
            time.sleep(SAMPLE_SECONDS)
            pss_mb = sum(process.memory_full_info().pss for process in list_process_tree(node_process)) / 1e6
            cameras = workstation.camera_statuses
            samples.append(
                (pss_mb, *np.mean([(camera.fps, camera.effort or 1) for camera in cameras], axis=0))
            )
        dropped_fps, core_usage = (read_counters(node_process, workstation) - initial_counters) / (
            time.monotonic() - started_at
        )
        latencies_ms = 1000 * np.array(workstation.alert_latencies)

    pss_samples_mb, fps_samples, effort_samples = np.array(samples).T
    quarter_medians = ", ".join(f"{np.median(quarter):.0f}" for quarter in np.array_split(pss_samples_mb, 4))
    print(f"{camera_count} x 1080p at {fps} fps, for {duration_seconds} s, using {core_usage:.2f} cores")
    dropped_fraction = dropped_fps / (dropped_fps + camera_count * fps_samples.mean())
    print(f"  dropped: {dropped_fraction:.2%}; processed: {fps_samples.mean():.1f} fps per camera")
    print(f"  search effort: mean {effort_samples.mean():.2f}, lowest sample {effort_samples.min():.2f}")
    if len(latencies_ms):
        published_ms, delivered_ms = np.percentile(latencies_ms, 95, axis=0)
        print(f"  95th percentile of {len(latencies_ms)} alerts, from the frame's arrival:", end=" ")
        print(f"{published_ms:.0f} ms to publication, {delivered_ms:.0f} ms to a subscriber")
    median_mb, max_mb = np.percentile(pss_samples_mb, [50, 100])
    print(f"  memory (PSS), MB: median {median_mb:.0f}, max {max_mb:.0f}; by quarter {quarter_medians}")


def list_process_tree(process):
    return [process, *process.children(recursive=True)]


def read_counters(node_process, workstation):
    """Return the cumulative dropped frames and CPU seconds of the node, as an array of shape (2,)."""
    dropped_frame_count = sum(camera.dropped_frames for camera in workstation.camera_statuses)
    cpu_seconds = sum(sum(process.cpu_times()[:2]) for process in list_process_tree(node_process))
    return np.array([dropped_frame_count, cpu_seconds])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=["1x240", "1x30", "8x30"], metavar="CAMERASxFPS")
    parser.add_argument("--seconds", type=int, default=120, help="duration of each case; at least 8")
    parser.add_argument("--checkout", type=Path, help="the source tree whose node runs; by default this one")
    add_input_arguments(parser)
    arguments = parser.parse_args()
    inputs, duration_seconds = (
        InputCache.from_arguments(arguments),
        max(arguments.seconds, 4 * SAMPLE_SECONDS),
    )
    for case in arguments.cases:
        camera_count, fps = map(int, case.split("x"))
        benchmark_streams(inputs.get_live_video(fps), camera_count, fps, duration_seconds, arguments.checkout)


if __name__ == "__main__":
    main()
