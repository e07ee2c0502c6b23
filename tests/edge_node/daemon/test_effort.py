"""Tests of the control of search effort, mostly on simulated cameras that share a simulated processor."""

import math
from collections import deque

import numpy as np
import pytest

from edge_node.capture.buffering import MAX_FRAME_AGE_SECONDS
from edge_node.capture.frame import Frame
from edge_node.daemon.effort import MAX_ACCELERATED_EFFORT, MIN_EFFORT, EffortController
from edge_node.health.overload import MIN_USABLE_EFFORT, OverloadDetector
from tests.edge_node.daemon.fakes import FakePipeline, generate_late_frames, generate_sky_frames
from tests.support.polling import wait_until

STEP_SECONDS = 0.004
PIXELS = np.zeros((2, 2), np.uint8)


class SimulatedCamera:
    """A camera that needs `fixed_load` processors, plus `search_load` for each unit of effort."""

    def __init__(self, fixed_load, search_load, *, fps=25, delay_frames=0, is_accelerated=False):
        self.fixed_load, self.search_load, self.is_accelerated = fixed_load, search_load, is_accelerated
        self.fps, self.delay_frames = fps, delay_frames
        self.controller, self.overload_detector = (
            EffortController(lambda: self.cpu_seconds),
            OverloadDetector(),
        )
        self.cpu_seconds, self.remaining_work, self.index, self.samples = 0.0, 0.0, 0, deque(maxlen=20 * fps)
        self.max_age_seconds = 0.0

    def start_due_frame(self, now, node_limit):
        if self.remaining_work > 0 or now < (self.index + self.delay_frames) / self.fps:
            return
        time = self.index / self.fps
        frame = Frame(self.index, time, PIXELS, PIXELS, PIXELS, received_at=time)
        effort = self.controller.update_effort(
            frame, now, node_limit=node_limit, is_accelerated=self.is_accelerated
        )
        self.overload_detector.add_processed_frame(frame, now, effort)
        self.samples.append(effort)
        self.max_age_seconds, self.index = max(self.max_age_seconds, now - time), self.index + 1
        self.remaining_work += (self.fixed_load + self.search_load * effort) / self.fps

    @property
    def mean_effort(self):
        return np.mean(self.samples)


def simulate_node(cameras, *, start=0, end=60, processor_count=1):
    """Share the processors equally among the busy `cameras`, and pass on the node's limit once a second."""
    node_limit = math.inf
    for step in range(round(start / STEP_SECONDS), round(end / STEP_SECONDS)):
        if step % round(1 / STEP_SECONDS) == 0:
            node_limit = min(camera.controller.shared_effort for camera in cameras)
        for camera in cameras:
            camera.start_due_frame(step * STEP_SECONDS, node_limit)
        busy_cameras = [camera for camera in cameras if camera.remaining_work > 0]
        for camera in busy_cameras:
            work = STEP_SECONDS * min(1, processor_count / len(busy_cameras))
            camera.remaining_work -= work
            camera.cpu_seconds += work
            camera.controller.add_busy_time(STEP_SECONDS)


def test_overload_reduces_all_cameras_evenly_and_drops_no_frame():
    cameras = [SimulatedCamera(0.1, search_load) for search_load in (0.05, 0.2, 0.2, 0.3)]
    simulate_node(cameras)
    efforts = [camera.mean_effort for camera in cameras]
    assert MIN_USABLE_EFFORT < min(efforts) <= max(efforts) < min(0.9, min(efforts) + 0.1)
    assert max(camera.max_age_seconds for camera in cameras) < MAX_FRAME_AGE_SECONDS
    assert not any(camera.overload_detector.is_overloaded for camera in cameras)


def test_low_effort_is_a_fault_until_the_load_ends():
    cameras = [SimulatedCamera(0.2, 0.4) for _ in range(3)]
    simulate_node(cameras, end=30)
    assert all(camera.overload_detector.is_overloaded for camera in cameras)
    assert max(camera.max_age_seconds for camera in cameras) < MAX_FRAME_AGE_SECONDS
    simulate_node(cameras, start=30, end=70, processor_count=3)
    assert [(camera.samples[-1], camera.overload_detector.is_overloaded) for camera in cameras] == [
        (1, False)
    ] * 3


@pytest.mark.parametrize(("processor_count", "min_other_effort"), [(2, 1), (1, MIN_USABLE_EFFORT)])
def test_camera_that_cannot_keep_up_causes_no_fault_of_another(processor_count, min_other_effort):
    slow_camera, camera = SimulatedCamera(1.2, 0.2), SimulatedCamera(0.2, 0.2)
    simulate_node([slow_camera, camera], end=30, processor_count=processor_count)
    assert (slow_camera.samples[-1], slow_camera.overload_detector.is_overloaded) == (MIN_EFFORT, True)
    assert (min(camera.samples), camera.overload_detector.is_overloaded) == (min_other_effort, False)


@pytest.mark.parametrize("options", [{}, {"fps": 5, "delay_frames": 4}], ids=["normal", "decoder delay"])
def test_cpu_camera_that_keeps_up_has_a_constant_effort(options):
    simulate_node([camera := SimulatedCamera(0.3, 0.6, **options)], end=10)
    assert set(camera.samples) == {1}


def test_backlog_that_shrinks_hardly_reduces_the_effort():
    simulate_node([camera := SimulatedCamera(0.2, 0.4)], start=0.8, end=10)
    assert min(camera.samples) >= 0.8


def test_gpu_node_uses_its_spare_capacity_and_backs_off():
    cameras = [SimulatedCamera(0.05, 0.004, is_accelerated=True) for _ in range(2)]
    simulate_node(cameras, end=40)
    assert [camera.samples[-1] for camera in cameras] == [MAX_ACCELERATED_EFFORT] * 2
    cameras[0].search_load = cameras[1].search_load = 0.025
    simulate_node(cameras, start=40, end=70)
    assert all(5 < camera.mean_effort < 15 for camera in cameras)
    assert max(camera.max_age_seconds for camera in cameras) < MAX_FRAME_AGE_SECONDS
    cameras[0].is_accelerated = False
    simulate_node(cameras, start=70, end=70.2)
    assert cameras[0].samples[-1] == 1


def test_late_camera_reduces_the_effort_of_the_other_process(start_node):
    workstation = start_node(
        is_live=False, pipeline_factory=FakePipeline, gate=generate_late_frames, yard=generate_sky_frames
    )
    wait_until(
        lambda: (
            [camera.effort for camera in workstation.heartbeats[-1].cameras]
            == [MIN_EFFORT, MIN_USABLE_EFFORT]
        )
    )
