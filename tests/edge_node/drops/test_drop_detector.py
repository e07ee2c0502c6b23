"""The search for falling objects, on drawn frames with exact drone boxes."""

from dataclasses import replace

import numpy as np
import pytest

from edge_node.capture.frame import Frame
from edge_node.detection.results import TrackedObject
from edge_node.drops.detector import MAX_PENDING_SECONDS, MAX_SEARCHED_DRONES, DropDetector
from skypicket.lab.simulation.distractors import draw_blurred_ellipse, draw_rain

START = 100 + 30j
RELEASE_TIME = 1.0
GRAVITY_PIXELS = 300  # Per second squared: the drone of 16 px is 0.5 m wide.
NOISE = np.random.default_rng(0).integers(0, 6, (400, 200, 1), np.uint8)


def hover(time):
    return START


def make_fall(get_drone_centre, release_time=RELEASE_TIME, offset=5j):
    """Return the path of an object that hangs at `offset` from the drone until `release_time`."""
    velocity = (get_drone_centre(release_time) - get_drone_centre(release_time - 0.01)) / 0.01

    def get_centre(time):
        seconds = max(time - release_time, 0)
        carried_centre = get_drone_centre(min(time, release_time)) + offset
        return carried_centre + velocity * seconds + 0.5j * GRAVITY_PIXELS * seconds**2

    return get_centre


def make_track(track_id, centre, label, *, confirmed=False, advisory=False, size=(16, 6)):
    box = (centre.real - size[0] / 2, centre.imag - size[1] / 2, *size)
    return TrackedObject(track_id, label, 0.9, box, confirmed, advisory=advisory)


def make_empty_frame(time):
    return Frame.from_bgr(np.zeros((200, 200, 3), np.uint8), time=time)


def find_drops(
    get_drone_centre,
    *paths,
    fps=25,
    seconds=2.1,
    grey_level=60,
    rain=False,
    lost_at=99,
    scale=1,
    edit_tracks=lambda time, drones: drones,
    detector=None,
):
    """Return the release time and the drone of each report, for 4 px objects on `paths`."""
    detector, reports = detector or DropDetector(), []
    for index in range(round(seconds * fps)):
        time = index / fps
        image = np.full((200, 200, 3), 150, np.uint8) + NOISE[index * 37 % 200 :][:200]
        centre = get_drone_centre(time)
        for point, axes, level in [
            (centre, (8, 3), 40),
            *((path(time), (2, 2), grey_level) for path in paths),
        ]:
            draw_blurred_ellipse(image, (point.real, point.imag), axes, 0, 0.6, (level,) * 3, 1)
        if rain:
            draw_rain(image, time, 0)
        box = tuple(scale * value for value in (centre.real - 8, centre.imag - 3, 16, 6))
        frame = Frame.from_bgr(image.repeat(scale, 0).repeat(scale, 1), index, time)
        drones = [TrackedObject(7, "drone", 0.9, box, True)] if time < lost_at else []
        tracked_objects = detector.add_drops(frame, edit_tracks(time, drones))
        reports += [(time - item.drop.age_seconds, item) for item in tracked_objects if item.drop]
    return reports


@pytest.mark.parametrize(
    "options",
    [{}, {"fps": 15}, {"fps": 120}, {"grey_level": 175}, {"rain": True}, {"lost_at": 1.2}, {"scale": 4}],
    ids=str,
)
def test_drop_is_reported_once_with_its_release_time_and_path(options):
    path, scale = make_fall(hover), options.get("scale", 1)
    ((release_time, drone),) = find_drops(hover, path, **options)
    assert release_time == pytest.approx(RELEASE_TIME, abs=0.1)
    assert (drone.track_id, drone.confirmed) == (7, True)
    assert drone.drop.drone_box == pytest.approx([scale * value for value in (92, 27, 16, 6)])
    for seconds, (left, top, width, height) in drone.drop.path:
        assert abs(complex(left + width / 2, top + height / 2) / scale - path(release_time + seconds)) < 4


@pytest.mark.parametrize("offset", [5j, 30j])
@pytest.mark.parametrize("velocity", [60, -40 + 10j])
def test_drop_from_moving_drone_is_found_with_or_without_line(velocity, offset):
    def get_centre(time):
        return START + velocity * (time - RELEASE_TIME)

    assert len(find_drops(get_centre, make_fall(get_centre, offset=offset))) == 1


def test_light_object_is_found_despite_drag():
    def get_centre(time):  # A terminal speed of 8 m/s, under a drone of 1.2 m.
        return START + 5j + 130j * np.log(np.cosh(1.2 * max(time - RELEASE_TIME, 0))) / 1.2**2

    assert len(find_drops(hover, get_centre, seconds=2.5)) == 1


def test_drop_is_found_if_drone_swerves_after_release():
    def get_centre(time):
        return START + (40 + 110j) * max(time - RELEASE_TIME - 0.15, 0) ** 2

    assert len(find_drops(get_centre, make_fall(get_centre))) == 1


@pytest.mark.parametrize(("is_shift_known", "expected_count"), [(True, 1), (False, 0)])
def test_drop_before_texture_needs_shift_of_panning_camera(is_shift_known, expected_count):
    texture = np.random.default_rng(1).integers(40, 250, (50, 100, 1), np.uint8).repeat(4, 0).repeat(4, 1)
    detector, get_object_centre, drop_count = DropDetector(), make_fall(hover), 0
    for index in range(45):
        time, image = index / 25, texture[:, 3 * index :][:, :200].repeat(3, 2)
        centre = get_object_centre(time)
        draw_blurred_ellipse(image, (centre.real, centre.imag), (3, 3), 0, 0.6, (0, 0, 0), 1)
        if index % 3 == 0:  # The pipeline does not measure every frame.
            detector.add_camera_shift(time, -9 + 0j if is_shift_known else None)
        drones = [make_track(7, START, "drone", confirmed=True)]
        (drone,) = detector.add_drops(Frame.from_bgr(image, index, time), drones)
        drop_count += drone.drop is not None
    assert drop_count == expected_count


@pytest.mark.parametrize("label", ["drone", "helicopter"])
@pytest.mark.parametrize(("delay", "expected_count"), [(5, 1), (MAX_PENDING_SECONDS + 1, 0)])
def test_drop_before_confirmation_is_reported_with_it(label, delay, expected_count):
    detector, tracks = DropDetector(), [make_track(7, START, label)]
    assert find_drops(hover, make_fall(hover), edit_tracks=lambda *_: tracks, detector=detector) == []
    time, drones = 2 + delay, [make_track(7, START, "drone", confirmed=True)]
    drops = [item.drop for item in detector.add_drops(make_empty_frame(time), drones) if item.drop]
    assert [time - drop.age_seconds for drop in drops] == pytest.approx([1] * expected_count, abs=0.1)
    assert detector.add_drops(make_empty_frame(time + 0.1), drones) == drones


def test_drop_confirms_only_its_own_advisory_and_for_as_long_as_that_lasts():
    detector = DropDetector()
    advisories = [make_track(index, START + 80 * index, "unknown", advisory=True) for index in (0, 1)]
    ((_, drone),) = find_drops(hover, make_fall(hover), edit_tracks=lambda *_: advisories, detector=detector)
    assert (drone.track_id, drone.label, drone.confirmed, drone.advisory) == (0, "drone", True, False)
    assert drone.reason == "Drone (16 px wide); an object separated from it and fell"
    assert detector.add_drops(make_empty_frame(3), advisories) == [replace(drone, drop=None), advisories[1]]
    birds = [make_track(0, START, "bird")]
    assert detector.add_drops(make_empty_frame(4), birds) == birds


def test_confirmed_drone_is_searched_although_larger_objects_came_first():
    others = [
        make_track(-index, 180 + 150j, "helicopter", size=(30, 9)) for index in range(MAX_SEARCHED_DRONES)
    ]
    reports = find_drops(
        hover, make_fall(hover), edit_tracks=lambda time, drones: others + drones * (time > 0.3)
    )
    assert len(reports) == 1


@pytest.mark.parametrize(("is_tracked", "expected_count"), [(False, 1), (True, 0)])
def test_bird_that_dives_from_behind_drone_is_rejected_by_its_track(is_tracked, expected_count):
    def get_centre(time):  # Its wingbeats make the fall inexact.
        return make_fall(hover)(time) + 60 * min(time - 0.8, 0) + 1.3 * np.sin(40 * time)

    def add_bird(time, drones):
        return drones + [make_track(8, get_centre(time), "bird", size=(4, 4))] * is_tracked

    assert len(find_drops(hover, get_centre, seconds=1.7, edit_tracks=add_bird)) == expected_count


def test_two_drops_are_two_reports():
    reports = find_drops(hover, make_fall(hover), make_fall(hover, 1.5), seconds=2.6)
    assert [release_time for release_time, _ in reports] == pytest.approx([1, 1.5], abs=0.1)


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(lambda time: START + 120j * (time - 1), id="constant descent"),
        pytest.param(lambda time: START + 150j * (time**2 - 0.8), id="dive from above"),
        pytest.param(lambda time: START + 100 * (time - 1) + 150j * max(time - 1, 0) ** 2, id="passing arc"),
        pytest.param(lambda time: START + 5j + 150j * (time - 1) ** 2, id="rises and falls"),
        pytest.param(make_fall(hover, offset=40), id="falls beside the drone"),
        pytest.param(make_fall(hover, release_time=99, offset=30j), id="never released"),
    ],
)
def test_other_motion_is_no_drop(path):
    assert find_drops(hover, path) == []


def test_drone_that_climbs_away_from_flickering_object_has_no_drop():
    def get_centre(time):
        return START + 120j - 60j * max(time - 0.7, 0) ** 2

    assert find_drops(get_centre, lambda time: START + 125j + 3 * np.exp(13j * time)) == []


def test_no_pixel_is_read_without_drone_like_track():
    detector, birds = DropDetector(), [TrackedObject(1, "bird", 0.9, (0, 0, 9, 9), False)]
    for index in range(10):
        assert detector.add_drops(Frame(index, index / 10, None, None, None), birds) == birds


def test_search_survives_change_of_resolution_and_drone_in_corner():
    detector = DropDetector()
    for index in range(20):
        side = 64 if index < 10 else 32
        drones = [TrackedObject(1, "drone", 0.9, (side - 1, side - 1, 1, 1), True)]
        frame = Frame.from_bgr(NOISE[index:, :side][:side].repeat(3, 2) * 40, index, index / 10)
        assert detector.add_drops(frame, drones) == drones
