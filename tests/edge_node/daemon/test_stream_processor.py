"""Tests of drills and of zones after a view change, in one process and on a simulated clock."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from edge_node.daemon import stream_processor, zones
from edge_node.daemon.camera_process import CameraStatusReport
from edge_node.daemon.commands import FULL_FRAME_PRIVACY_ZONE, CameraRuntimeConfig
from edge_node.daemon.setup import ModelPipelineFactory
from edge_node.health.monitor import HealthMonitor
from edge_node.health.view_change import ViewChangeDetector
from edge_node.uplink.event_batcher import CameraIdentity
from shared.commands import Zone
from shared.messages import Event
from skypicket.lab.simulation.scenarios import create_scene
from tests.edge_node.daemon.fakes import FakePipeline
from tests.support.images import decode_gray_jpeg, is_only_left_half_black, make_left_half_zone
from tests.support.scenes import BLACK, SKY, add_clock, add_noise, make_frame, render_night, render_yard

FPS = 10


class CameraFixture:
    """A `StreamProcessor` whose clock is the time of the current frame. It is its own parent connection."""

    def __init__(self, pipeline_factory, monkeypatch):
        self.now, self.messages, self.runtime_config = 0.0, [], CameraRuntimeConfig()
        for module in (stream_processor, zones):
            monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: self.now))
        monitor = HealthMonitor(ViewChangeDetector(None, 0, lambda: True))
        self.zones = zones.ActiveZones(lambda: self.runtime_config.zones, monitor)
        self._processor = stream_processor.StreamProcessor(
            CameraIdentity("gate", "yard"),
            pipeline_factory.create_pipeline,
            monitor,
            self.zones,
            None,
            self,
        )

    def send_message(self, message):
        self.messages.append(message)

    def configure(self, **changes):
        self.runtime_config = replace(self.runtime_config, **changes)

    def process_frames(self, frames):
        """Return the events of `frames`."""
        self.messages.clear()
        for frame in frames:
            self.now = frame.time
            self._processor.process_frame(replace(frame, received_at=frame.time, packets=[]))
        return [message for message in self.messages if isinstance(message, Event)]

    @property
    def report(self):
        return [message for message in self.messages if isinstance(message, CameraStatusReport)][-1]


def generate_frames(render_luma, start, end, step=1):
    for index in range(start * FPS, end * FPS, step):
        yield make_frame(render_luma(index), index, index / FPS)


def generate_live_frames(image, start, end, step=1):
    return generate_frames(lambda index: add_clock(add_noise(image, index), index // FPS), start, end, step)


@pytest.fixture(scope="module")
def model_factory():
    return ModelPipelineFactory()


@pytest.fixture
def drilled_camera(model_factory, monkeypatch):
    camera = CameraFixture(model_factory, monkeypatch)
    camera.configure(drill_deadlines={"d1": 60})
    return camera


@pytest.mark.parametrize("image", [render_yard(), SKY, render_night(30)], ids=["yard", "plain sky", "night"])
def test_drill_passes_once_and_its_drone_raises_no_real_alarm(drilled_camera, image):
    events = drilled_camera.process_frames(generate_live_frames(image, 0, 5))
    (alert,) = [event for event in events if event.snapshot]
    assert (alert.drill, alert.drone_count, len(alert.tracks)) == ("d1", 1, 1)
    left, top, width, height = map(round, alert.snapshot.objects[0].box)
    box = np.s_[top : top + height, left : left + width]
    assert np.ptp(decode_gray_jpeg(alert.snapshot.jpeg)[box] - image[box]) > 60
    assert not any(event.drone_count for event in events if event is not alert)
    assert "drone" not in drilled_camera.report.track_counts


def test_drill_fails_on_black_stream(drilled_camera):
    assert not any(event.drill for event in drilled_camera.process_frames(generate_live_frames(BLACK, 0, 5)))


def test_drill_fails_on_stream_that_has_just_frozen(drilled_camera):
    frames = generate_frames(lambda index: add_clock(add_noise(render_yard(), 0), index // FPS), 0, 5)
    assert not any(event.drill for event in drilled_camera.process_frames(frames))
    assert drilled_camera.report.state == "online"


def test_drill_fails_on_overloaded_stream(drilled_camera):
    drilled_camera.configure(drill_deadlines={})
    drilled_camera.process_frames(generate_live_frames(SKY, 0, 9, step=2))
    drilled_camera.configure(drill_deadlines={"d1": 60})
    events = drilled_camera.process_frames(generate_live_frames(SKY, 9, 15, step=2))
    assert (drilled_camera.report.state, [event for event in events if event.drill]) == ("overloaded", [])


def test_drill_fails_if_pipeline_confirms_only_other_objects(monkeypatch):
    camera = CameraFixture(FakePipeline(), monkeypatch)
    camera.configure(drill_deadlines={"d1": 60})
    assert {event.drill for event in camera.process_frames(generate_live_frames(SKY, 0, 15))} == {None}


def test_drill_fails_if_zones_ignore_whole_view(drilled_camera):
    drilled_camera.configure(zones=(FULL_FRAME_PRIVACY_ZONE.model_copy(update={"kind": "ignore"}),))
    assert not any(event.drill for event in drilled_camera.process_frames(generate_live_frames(SKY, 0, 5)))


def test_real_drone_during_drill_raises_same_alarm_as_without_drill(
    drilled_camera, model_factory, monkeypatch
):
    def list_drone_boxes(events):
        tracks = [track for event in events if not event.drill for track in event.tracks]
        return [detection.box for track in tracks for detection in track.detections if detection.confirmed]

    frames = list(create_scene("drone", fps=FPS, duration_seconds=4).capture_frames())
    events = drilled_camera.process_frames(frames)
    assert [(event.drone_count, len(event.tracks)) for event in events if event.drill] == [(1, 1)]
    expected_boxes = list_drone_boxes(CameraFixture(model_factory, monkeypatch).process_frames(frames))
    assert list_drone_boxes(events) == expected_boxes != []


@pytest.mark.parametrize("ending", ["confirmation", "restored view"])
def test_turned_camera_suspends_zones_and_is_black(monkeypatch, ending):
    camera = CameraFixture(FakePipeline(), monkeypatch)
    camera.configure(zones=tuple(Zone(**make_left_half_zone(kind)) for kind in ("ignore", "private")))

    def get_last_alert(pan_pixels, start, end):
        frames = generate_frames(lambda index: add_noise(render_yard(pan_pixels), index), start, end, FPS)
        events = camera.process_frames(replace(frame, index=int(frame.time)) for frame in frames)
        alert = [event for event in events if event.snapshot][-1]
        return alert, decode_gray_jpeg(alert.snapshot.jpeg)

    alert, image = get_last_alert(0, 0, 40)
    assert (alert.drone_count, is_only_left_half_black(image)) == (0, True)
    assert get_last_alert(80, 40, 45)[1].max() < 8
    alert, image = get_last_alert(80, 45, 150)
    assert (camera.report.state, alert.drone_count, image.max() < 8) == ("turned", 1, True)
    assert camera.zones.get_recording_mask_state().is_view_uncertain

    if ending == "confirmation":
        camera.configure(confirmed_view_change_id=camera.report.view_change_id)
    pan_pixels = 80 if ending == "confirmation" else 0
    alert, image = get_last_alert(pan_pixels, 150, 165)
    assert (camera.report.state, alert.drone_count, is_only_left_half_black(image)) == ("online", 0, True)
    assert camera.zones.get_recording_mask_state() == (camera.runtime_config.zones, False)


@pytest.mark.parametrize(
    ("image", "step", "expected_state"),
    [(SKY * 0.8, FPS, "overloaded"), (render_yard(80) + 200, 1, "blinded")],
    ids=["plain sky while overloaded", "glare"],
)
def test_obstructed_camera_suspends_zones_and_is_black(monkeypatch, image, step, expected_state):
    camera = CameraFixture(FakePipeline(), monkeypatch)
    camera.configure(zones=tuple(Zone(**make_left_half_zone(kind)) for kind in ("ignore", "private")))
    camera.process_frames(generate_live_frames(render_yard(), 0, 5, step))
    events = camera.process_frames(generate_live_frames(image, 5, 15, step))
    alert = [event for event in events if event.snapshot][-1]
    assert (camera.report.state, alert.drone_count) == (expected_state, 1)
    assert decode_gray_jpeg(alert.snapshot.jpeg).max() < 8
