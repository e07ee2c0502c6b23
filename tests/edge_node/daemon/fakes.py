"""Fake pipelines and frame sources, in a separate module so that child processes can import them."""

import itertools
import os
import threading
import time
from dataclasses import replace

import numpy as np

from edge_node.capture.frame import Frame
from edge_node.capture.video import count_frames, read_video
from edge_node.detection.results import TrackedObject
from tests.support.scenes import SKY, add_noise, make_frame

GREY_SKY_BRIGHTNESS = np.linspace(95, 105, 48)[:, None, None]  # By row: without a gradient it is a cover.


class FakePipeline:
    """Reports a drone at the top left of a bright frame: confirmed if white, or grey at high sensitivity."""

    provider = "FakeProvider"
    model_hash = "f" * 64
    sensitivity = "normal"

    def create_pipeline(self):
        return self

    def process_frame(self, frame):
        if frame.luma.mean() < 60:
            return []
        is_confirmed = frame.luma.mean() > 128 or self.sensitivity == "high"
        return [
            TrackedObject(
                1,
                "drone",
                0.9,
                (1, 2, 3, 4),
                bool(is_confirmed),
                "The frame is bright" if is_confirmed else None,
            )
        ]


class FakeEmptyPipeline(FakePipeline):
    """Detects nothing. It accepts and ignores the options of `ModelPipelineFactory`."""

    def __init__(self, **options):
        pass

    def process_frame(self, frame):
        return []


class FakeSlowPipeline(FakePipeline):
    def process_frame(self, frame):
        time.sleep(0.3)
        return super().process_frame(frame)


class FailingAcceleratorPipeline(FakePipeline):
    def process_frame(self, frame):
        self.provider = "CPUExecutionProvider" if frame.index else "CUDAExecutionProvider"
        return []


def generate_uniform_frames(frame_count=10, brightness=255):
    """Yield `frame_count` frames at 10 fps, or an endless stream if it is None."""
    for index in range(frame_count) if frame_count else itertools.count():
        yield Frame.from_bgr(np.full((48, 64, 3), brightness, np.uint8), index, index / 10)


def generate_grey_frames():
    return generate_uniform_frames(None, brightness=GREY_SKY_BRIGHTNESS)


def generate_looped_frames(video_path):
    """Yield the frames of a file of 10 fps and their packets, in an endless loop."""
    for offset in itertools.count(step=count_frames(video_path)):
        frames = list(read_video(video_path, threads=1, keep_packets=True))
        for packet in (packet for frame in frames for packet in frame.packets):
            packet.time += offset / 10
        for frame in frames:
            yield replace(frame, index=frame.index + offset, time=frame.time + offset / 10)


def generate_sky_frames():
    for index in itertools.count():
        yield make_frame(add_noise(SKY, index), index, index / 10)


def generate_late_frames():
    """Yield frames at 50 fps whose age grows continually."""
    luma, started_at = add_noise(SKY, 0), time.monotonic()
    for index in itertools.count():
        yield make_frame(luma, index, index / 50, received_at=started_at + index / 100 - 0.5)


def generate_frame_then_fail(failure_mode):
    yield from generate_uniform_frames(1)
    threading.Event().wait(1 if failure_mode == "crash" else None)
    os._exit(1)


def generate_covered_frames():
    yield from generate_uniform_frames(1, brightness=GREY_SKY_BRIGHTNESS)
    yield from itertools.islice(generate_uniform_frames(None, brightness=0), 1, None)
