"""Tests of camera fault detection on simulated scenes, at one frame per second."""

import itertools

import av
import cv2
import numpy as np
import pytest

from edge_node.health.monitor import HealthMonitor
from edge_node.health.view_change import ViewChangeDetector
from tests.support.scenes import (
    BLACK,
    HEIGHT,
    SKY,
    WIDTH,
    add_clock,
    add_noise,
    make_frame,
    render_clouds,
    render_night,
    render_yard,
)


def create_monitor(view_path=None, now=0, *, has_zones=False):
    return HealthMonitor(ViewChangeDetector(view_path, now, lambda: has_zones))


def list_transitions(monitor, frames, start=0):
    """Sample one of `frames` per second, and return (fault or None, second) for each change of state."""
    samples = [(None, start)]
    samples += [(monitor.detect_fault(frame, second), second) for second, frame in enumerate(frames, start)]
    return [next(run) for _, run in itertools.groupby(samples, key=lambda sample: sample[0])][1:]


def get_fault_transitions(scene, seconds=130, *, noise_gain=1, clock_origin=None, monitor=None, start=0):
    """Return `list_transitions` for `scene`, which maps a second to an image."""

    def render_frame(second):
        luma = add_noise(scene(second), second, noise_gain)
        return make_frame(add_clock(luma, second, clock_origin) if clock_origin else luma)

    return list_transitions(monitor or create_monitor(), map(render_frame, range(start, seconds)), start)


def make_scene(start, end, image, default_image=None):
    """Return a scene that shows `image` from `start` to `end` seconds, else `default_image` or the yard."""
    return lambda second: (
        image if start <= second < end else render_yard() if default_image is None else default_image
    )


FAULT_FREE_SCENES = {
    "static yard": lambda second: render_yard(),
    "clear sky": lambda second: SKY,
    "saturated sky": lambda second: SKY + 100,
    "nightfall": lambda second: np.maximum(render_night(9, 1), render_yard() * (1 - second / 90)),
    "a cloud before the sun": make_scene(60, 120, render_yard() * 0.55),
    "passing headlights": make_scene(60, 64, render_yard() + 200),
    "a shaking mast": lambda second: render_yard(pan_pixels=second % 3),
    "brief pan and return": make_scene(60, 68, render_yard(pan_pixels=80)),
    "preset tour": lambda second: render_yard(pan_pixels=second // 20 % 3 * 300),
    "pan after a stable view": lambda second: render_yard(pan_pixels=max(0, second - 60) * 5),
    **{
        f"cloud at {speed}": lambda second, speed=speed: render_clouds(speed * second)
        for speed in (0.1, 0.3, 0.5, 1, 5)
    },
    **{
        f"cloud over a yard at {speed}": lambda second, speed=speed: render_yard(drift=speed * second)
        for speed in (0.3, 3)
    },
}


@pytest.mark.parametrize("name", FAULT_FREE_SCENES)
def test_normal_scene_reports_no_fault(name):
    assert get_fault_transitions(FAULT_FREE_SCENES[name]) == []


def test_constant_image_is_frozen_unless_textureless():
    assert get_fault_transitions(make_scene(60, 180, render_clouds(0)), 70, noise_gain=0) == [
        ("frozen", 20),
        (None, 60),
    ]
    assert get_fault_transitions(lambda second: SKY, noise_gain=0) == []


@pytest.mark.parametrize(
    ("scene", "fault"),
    [
        (make_scene(60, 120, SKY * 0.1), "covered"),
        (make_scene(60, 120, SKY * 0.8), "covered"),
        (make_scene(60, 120, SKY * 0.1, default_image=SKY), "covered"),
        (make_scene(60, 120, render_yard() + 200), "blinded"),
    ],
    ids=["a bag", "paint", "a bag over a clear sky", "a lamp"],
)
def test_obstruction_is_reported_until_removed(scene, fault):
    assert get_fault_transitions(scene) == [(fault, 65), (None, 120)]


@pytest.mark.parametrize("clock_origin", [None, (4, 12), (60, 70)], ids=["no clock", "corner", "centre"])
@pytest.mark.parametrize(("luma", "noise_gain"), [(16, 0), (16, 1), (28, 4), (55, 2), (126, 0), (126, 2)])
def test_camera_that_is_covered_from_its_first_frame_is_never_online(luma, noise_gain, clock_origin):
    scene = make_scene(0, 8, np.full_like(BLACK, luma))
    transitions = get_fault_transitions(scene, 10, noise_gain=noise_gain, clock_origin=clock_origin)
    assert transitions == [("covered", 0), (None, 8)]


def test_cover_is_reported_under_clock():
    transitions = get_fault_transitions(make_scene(10, 30, SKY * 0.8), 35, clock_origin=(4, 12))
    assert transitions == [("covered", 15), (None, 30)]


def test_gradual_total_darkness_is_reported():
    ((fault, _),) = get_fault_transitions(lambda second: 16 + (render_yard() - 16) * max(0, 1 - second / 90))
    assert fault == "covered"


@pytest.mark.parametrize("clock_origin", [None, (4, 12)], ids=["no clock", "clock"])
@pytest.mark.parametrize(
    "image",
    [render_night(40), render_night(3, 1), render_night(1, 5, (60, 61)), render_night(9, 1, (125, 132))],
    ids=["stars", "three lights", "the moon", "lights on the horizon"],
)
def test_night_sky_with_lights_is_no_fault(image, clock_origin):
    assert get_fault_transitions(lambda second: image, 25, clock_origin=clock_origin) == []
    assert get_fault_transitions(make_scene(10, 25, image), 25, clock_origin=clock_origin) == []


@pytest.mark.parametrize(
    ("luma", "blue_chroma"),
    [(150, 165), (35, 170), (80 + (SKY - 150) / 8, 128), (130 + (SKY - 150) / 8, 128), (200, 128)],
    ids=["blue", "navy", "thermal", "overcast", "white"],
)
@pytest.mark.parametrize("noise_gain", [0, 1])
def test_plain_sky_is_no_fault(luma, blue_chroma, noise_gain):
    images = (add_clock(add_noise(BLACK - 16 + luma, second, noise_gain), second) for second in range(25))
    frames = (make_frame(image, blue_chroma=blue_chroma) for image in images)
    assert list_transitions(create_monitor(), frames) == []


@pytest.mark.parametrize("clock_origin", [(4, 12), (4, HEIGHT - 6), (60, 50)])
@pytest.mark.parametrize("image", [render_yard(), SKY], ids=["yard", "plain sky"])
def test_freeze_is_reported_under_running_clock(image, clock_origin):
    images = (add_noise(image, 10 if 10 <= second < 40 else second) for second in range(42))
    frames = (make_frame(add_clock(luma, second, clock_origin)) for second, luma in enumerate(images))
    assert list_transitions(create_monitor(), frames) == [("frozen", 30), (None, 40)]


@pytest.mark.parametrize("is_frozen", [True, False])
def test_freeze_under_clock_is_distinguished_from_static_scene_after_h264(is_frozen):
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.framerate = WIDTH, HEIGHT, "yuv420p", 5
    encoder.options = {"preset": "veryfast", "tune": "zerolatency", "g": "10", "threads": "1"}
    frames = []
    for index in range(200):
        luma = add_clock(add_noise(render_yard(), 0 if is_frozen else index), index // 5)
        planes = np.vstack([luma, np.full((HEIGHT // 2, WIDTH), 128, np.uint8)])
        for packet in encoder.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")):
            frames += [make_frame(frame.to_ndarray()[:HEIGHT]) for frame in decoder.decode(packet)]
    faults = [fault for fault, _ in list_transitions(create_monitor(), frames[::5])]
    assert faults == (["frozen"] if is_frozen else [])


def test_moving_object_in_noiseless_scene_is_no_freeze():
    def render_scene(second):
        return cv2.circle(render_yard(), (100 + second % 2 * 5, 50), 2, 30, -1)

    assert get_fault_transitions(render_scene, 30, noise_gain=0) == []


@pytest.mark.parametrize("pan_pixels", [20, 80, 1000])
def test_view_change_is_reported_until_view_is_restored(pan_pixels):
    scene = make_scene(40, 200, render_yard(pan_pixels))
    assert get_fault_transitions(scene, 205, clock_origin=(4, 12)) == [("turned", 50), (None, 200)]


def test_view_change_outlasts_darkness():
    def render_scene(second):
        return render_yard(80 * (second >= 40)) if not 60 <= second < 80 else render_night(5)

    assert get_fault_transitions(render_scene, 130) == [("turned", 50)]


def test_view_change_under_long_cover_is_reported():
    def render_scene(second):
        return BLACK if 40 <= second < 100 else render_yard(80 * (second >= 100))

    assert get_fault_transitions(render_scene, 115) == [("covered", 45), (None, 100), ("turned", 110)]


def test_confirmation_ends_only_the_view_change_that_it_names():
    monitor = create_monitor()

    def render_scene(second):
        return render_yard(0 if second < 40 else 300 if second < 60 else 600 if second < 90 else 900)

    get_fault_transitions(render_scene, 60, monitor=monitor)
    first_change_id = monitor.view_change_id
    get_fault_transitions(render_scene, 80, monitor=monitor, start=60)
    monitor.confirm_view_change(first_change_id)
    assert monitor.view_change_id not in (None, first_change_id)
    monitor.confirm_view_change(monitor.view_change_id)
    assert get_fault_transitions(render_scene, 105, monitor=monitor, start=80) == [("turned", 100)]


def test_view_change_and_its_confirmation_survive_restarts(tmp_path):
    def restart_monitor(scene, seconds):
        monitor = create_monitor(tmp_path / "view")
        return monitor, get_fault_transitions(scene, seconds, monitor=monitor)

    assert restart_monitor(lambda second: render_yard(), 35)[1] == []
    assert restart_monitor(lambda second: render_yard(80), 15)[1] == [("turned", 10)]
    assert restart_monitor(make_scene(0, 15, render_yard(80)), 20)[1] == [("turned", 0), (None, 15)]
    monitor, transitions = restart_monitor(lambda second: render_yard(80), 15)
    assert transitions == [("turned", 10)]
    monitor.confirm_view_change(monitor.view_change_id)
    get_fault_transitions(lambda second: render_yard(80), 16, monitor=monitor, start=15)
    assert restart_monitor(lambda second: render_yard(80), 15)[1] == []


def test_unreadable_view_file_is_view_change(tmp_path):
    (tmp_path / "view").write_text("{")
    monitor = create_monitor(tmp_path / "view")
    assert get_fault_transitions(lambda second: render_yard(), 45, monitor=monitor) == [("turned", 0)]


def test_view_change_is_ignored_when_camera_is_not_fixed():
    for image in (render_yard(1000), SKY):
        assert get_fault_transitions(make_scene(60, 120, image), monitor=HealthMonitor(None)) == []


def test_nightfall_during_outage_is_no_fault():
    monitor, night = create_monitor(), 16 + 0.2 * render_yard(2000) + render_night(9, 1) - 20
    get_fault_transitions(lambda second: render_yard(), 40, monitor=monitor)
    assert get_fault_transitions(lambda second: night, 7230, monitor=monitor, start=7200) == []


def list_faults_with_zones(scene, seconds, view_path=None):
    monitor = create_monitor(view_path, has_zones=True)
    return [fault for fault, _ in get_fault_transitions(scene, seconds, monitor=monitor)]


def make_night_scene(morning_image, night_image):
    """Return a scene that fades from the yard to `night_image`, and to `morning_image` from 120 s."""

    def render_scene(second):
        daylight = np.clip((abs(second - 110) - 10) / 60, 0, 1)
        return daylight * (render_yard() if second < 110 else morning_image) + (1 - daylight) * night_image

    return render_scene


def test_long_pan_of_camera_with_zones_is_view_change():
    assert list_faults_with_zones(lambda second: render_yard(max(0, second - 35) * 5), 90) == ["turned"]


@pytest.mark.parametrize("night_image", [render_night(9), SKY * 0.6], ids=["night", "fog"])
@pytest.mark.parametrize(("pan_pixels", "expected_faults"), [(0, []), (80, ["turned"]), (1000, ["turned"])])
def test_view_with_zones_is_compared_after_textureless_period(night_image, pan_pixels, expected_faults):
    scene = make_night_scene(render_yard(pan_pixels), night_image)
    assert list_faults_with_zones(scene, 190) == expected_faults


def test_restart_with_zones_is_view_change_on_plain_sky_but_not_in_fog(tmp_path):
    assert list_faults_with_zones(make_scene(35, 45, SKY), 45, tmp_path / "sky") == ["covered"]
    assert list_faults_with_zones(make_scene(0, 5, SKY), 10, tmp_path / "sky") == ["turned", None]
    assert list_faults_with_zones(make_night_scene(SKY, SKY), 105, tmp_path / "fog") == []
    assert list_faults_with_zones(make_scene(0, 5, SKY), 10, tmp_path / "fog") == []


@pytest.mark.parametrize(("pan_pixels", "expected"), [(0, []), (1000, [("turned", 7210)])])
def test_view_with_zones_is_compared_after_long_outage(pan_pixels, expected):
    monitor, image = create_monitor(has_zones=True), render_yard(pan_pixels)
    get_fault_transitions(lambda second: render_yard(), 35, monitor=monitor)
    assert get_fault_transitions(lambda second: image, 7215, monitor=monitor, start=7200) == expected


@pytest.mark.parametrize("name", sorted(FAULT_FREE_SCENES.keys() - {"pan after a stable view"}))
def test_normal_scene_with_zones_reports_no_fault(name):
    assert list_faults_with_zones(FAULT_FREE_SCENES[name], 130) == []
