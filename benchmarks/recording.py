"""Measure the CPU time of one camera's rolling recording, in percent of a core. The target is under 3%.

Simulated 1080p30 video is fed in real time, without decoding it. The figure is the user and system time of
everything that recording adds: the bitstream filter, the recorder's thread, synced writes and eviction.
"""

import argparse
import itertools
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import av
import numpy as np

from edge_node.capture.decoder import Decoder
from edge_node.capture.frame import Frame
from edge_node.daemon.recordings import MAINTENANCE_INTERVAL_SECONDS
from edge_node.recording.capture_clock import CaptureClock
from edge_node.recording.clip_selection import select_clip_source
from edge_node.recording.clips import make_clip
from edge_node.recording.eviction import RecordingLimits, SegmentEvictor
from edge_node.recording.mp4_encoder import Mp4Encoder
from edge_node.recording.recorder import Recorder, RecordingTarget
from edge_node.recording.segmenter import MaskState
from edge_node.recording.segments import (
    BUCKET_SECONDS,
    MIN_SEGMENT_SECONDS,
    get_camera_directory,
    list_segments,
)

FPS, GOP_FRAMES = 30, 60
FILLER_TIME = 10**10  # Of empty files, which are evicted last.
QUOTA_SECONDS = 10  # The quota holds this much video, so eviction runs for the rest of the measurement.


def generate_images(width: int, height: int, noise_level: int) -> Iterator[np.ndarray]:
    """Yield a gradient with changing sensor noise, whose standard deviation is `noise_level`."""
    gradient = np.linspace(60, 200, height + GOP_FRAMES)[:, None, None]
    noise = np.random.default_rng(0).normal(0, noise_level, (len(gradient), width, 1))
    image = (gradient + noise).astype(np.uint8)
    for offset in itertools.cycle(range(0, GOP_FRAMES, 7)):
        yield np.repeat(np.roll(image[offset : offset + height], 31 * offset, axis=1), 3, axis=2)


def generate_compressed_frames(path: Path, megabits: int) -> Iterator[Frame]:
    """Encode one group of pictures, then yield its packets endlessly, on one decoded frame."""
    rate = str(megabits * 10**6)
    options = {"preset": "ultrafast", "b": rate, "maxrate": rate, "bufsize": rate, "nal-hrd": "cbr"}
    with closing(Mp4Encoder(path, options | {"x264-params": f"fps={FPS}:force-cfr=1"})) as encoder:
        for index, image in zip(range(GOP_FRAMES), generate_images(1920, 1080, 6), strict=False):
            encoder.encode_frame(image, index / FPS)
    frame = Frame.from_bgr(image)
    with av.open(path) as container:
        decoder = Decoder(container.streams.video[0], path.name, keep_packets=True)
        packets = [packet for packet in container.demux() if packet.size]
        for index, packet in enumerate(itertools.cycle(packets)):
            decoder._retained_packets.clear()
            retained_packet = decoder._retain_packet(packet)
            assert retained_packet
            retained_packet.time, retained_packet.is_remuxable = index / FPS, True
            yield replace(frame, time=index / FPS, packets=[retained_packet])


def generate_raw_frames(noise_level: int) -> Iterator[Frame]:
    frames = [Frame.from_bgr(image) for image in itertools.islice(generate_images(640, 512, noise_level), 9)]
    for index, frame in enumerate(itertools.cycle(frames)):
        yield replace(frame, time=index / FPS)


def measure_recording(
    name: str, frames: Iterator[Frame], megabits: int, seconds: int, directory: Path
) -> None:
    camera_directory = get_camera_directory(directory, "benchmark")
    recorder, clock = Recorder(RecordingTarget(camera_directory, "boot"), print), CaptureClock()
    evictor = SegmentEvictor(directory, RecordingLimits(megabytes=QUOTA_SECONDS * megabits // 8))
    bucket_directory = camera_directory / str(int(time.time() // BUCKET_SECONDS))
    bucket_directory.mkdir(parents=True)
    for index in range(int(BUCKET_SECONDS / MIN_SEGMENT_SECONDS)):  # Eviction scans full buckets.
        (bucket_directory / f"{FILLER_TIME * 1000}-{index}").touch()
    pending_ranges = {camera_directory: [(FILLER_TIME, FILLER_TIME)]}
    next(frames)  # Prepares the video.
    started_at, cpu_started_at = time.time(), time.process_time()
    for index, frame in enumerate(itertools.islice(frames, GOP_FRAMES - 1, GOP_FRAMES - 1 + seconds * FPS)):
        time.sleep(max(0.0, started_at + index / FPS - time.time()))
        recorder.add_frame(frame, clock.estimate_capture_time(frame.time, time.time()), MaskState())
        if index % (MAINTENANCE_INTERVAL_SECONDS * FPS) == 0:
            evictor.evict_segments(time.time(), pending_ranges)
    recorder.close()
    recording_percent = 100 * (time.process_time() - cpu_started_at) / seconds

    segments = list_segments(camera_directory, started_at - 1, time.time())
    source = select_clip_source(segments, started_at, time.time(), time.time())
    assert source
    cpu_started_at = time.process_time()
    clip = make_clip(source, [])
    clip_percent = 100 * (time.process_time() - cpu_started_at) / (clip.end - clip.start)
    measured_megabits = 8e-6 * len(clip.mp4) / (clip.end - clip.start)
    print(f"| {name} | {measured_megabits:.1f} Mbit/s | {recording_percent:.1f}% | {clip_percent:.1f}% |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=30, help="Of video for each stream")
    seconds = parser.parse_args().seconds
    print("| Stream | Bit rate | Recording | Making its clips |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        for megabits in (4, 16, 50):
            frames = generate_compressed_frames(directory / f"{megabits}.mp4", megabits)
            measure_recording("H.264, 1080p30", frames, megabits, seconds, directory / str(megabits))
        for noise_level in (1, 6):
            name, frames = f"Raw, 640x512 at 30 fps, noise of {noise_level}", generate_raw_frames(noise_level)
            measure_recording(name, frames, 50, seconds, directory / f"raw-{noise_level}")


if __name__ == "__main__":
    main()
