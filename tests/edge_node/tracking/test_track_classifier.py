"""Tests of the track classifier without a tracker or a model."""

import copy
import math

import cv2
import numpy as np
import pytest

from edge_node.capture.frame import Frame
from edge_node.decision.measurements import TrackSample
from edge_node.decision.model import load_default_decision_model
from edge_node.detection.results import Detections
from edge_node.tracking.track_classifier import TrackClassifier, TrackClassifierConfig
from tests.edge_node.tracking.fakes import make_track

SKY = np.full((200, 400, 3), 180, np.uint8)


def make_classifier(on_measurement=lambda track, measurement: None, classes=("drone", "bird"), **options):
    return TrackClassifier(
        TrackClassifierConfig(detector_only_sharpness=1, **options),
        classes,
        None,
        load_default_decision_model(),
        on_measurement,
    )


def run_detection_pass(classifier, time, tracks, score):
    """Detect every track as a drone with `score`, and return the tracks that were classified."""
    count = len(tracks)
    detections = Detections(np.zeros((count, 4)), np.full(count, score), np.tile([1.0, 0.0], (count, 1)))
    indices = {track: index for index, track in enumerate(tracks)}
    return classifier.classify_tracks(Frame.from_bgr(SKY, time=time), tracks, detections, indices, "normal")


def test_classifier_reports_stationary_track_without_modifying_it():
    classifier, track = make_classifier(), make_track(100 + 100j, side=10)
    expected_state = copy.deepcopy(vars(track))
    for time in range(5):
        run_detection_pass(classifier, time, [track], score=0.01)
    assert classifier.get_classification(track).is_stationary
    assert vars(track) == expected_state


def test_classification_limit_selects_least_recently_classified_tracks():
    classifier = make_classifier(max_classifications_per_pass=2)
    tracks = [make_track(complex(x, 100), side=10) for x in (100, 200, 300)]
    assert run_detection_pass(classifier, 0, tracks, score=0.9) == [tracks[0], tracks[1]]
    assert run_detection_pass(classifier, 1, tracks, score=0.9) == [tracks[2], tracks[0]]


def test_sample_records_unknown_camera_motion():
    measurements, track = [], make_track(100 + 100j, side=10)
    classifier = make_classifier(lambda _, measurement: measurements.append(measurement))
    for time, shift in enumerate([0, 2, None, 0]):
        track.compensate_camera_motion(shift)
        run_detection_pass(classifier, time, [track], score=0.9)
    samples = [measurement for measurement in measurements if isinstance(measurement, TrackSample)]
    assert [sample.is_camera_motion_unknown for sample in samples] == [False, False, True, False]
    assert [sample.x for sample in samples] == [100, 98, 98, 98]


def classify_flight(get_position, side, class_probabilities, fps=10, classes=("drone", "bird", "airplane")):
    """Return the classification in each frame of 6 s in which a dark spot flies through a clear sky."""
    classifier, track = make_classifier(classes=classes), make_track(get_position(0), side)
    detections = Detections(np.zeros((1, 4)), np.array([0.99]), np.array([class_probabilities]))
    classifications = []
    for time in np.arange(0, 6, 1 / fps):
        position = track.measured_position = get_position(time)
        image = np.full((200, 400, 1), 180, np.uint8)
        centre = round(position.real * 16), round(position.imag * 16)
        cv2.circle(image, centre, round(side * 6), 60, -1, cv2.LINE_AA, shift=4)
        frame = Frame.from_bgr(cv2.GaussianBlur(image, (0, 0), 0.8)[..., None].repeat(3, 2), time=time)
        classifier.classify_tracks(frame, [track], detections, {track: 0}, "normal")
        classifications.append(classifier.get_classification(track))
    return classifications


def get_straight_position(time):
    return 100 + 100j + 10 * time


def get_manoeuvring_position(time):
    return 200 + 100j + 10 * math.sin(0.9 * time) + 12j * math.sin(1.3 * time + 1)


@pytest.mark.parametrize("fps", [10, 240])
def test_path_decides_when_appearance_cannot(fps):
    assert classify_flight(get_manoeuvring_position, 5, [0.34, 0.33, 0.33], fps)[-1].is_confirmed
    straight_flight = classify_flight(get_straight_position, 5, [0.34, 0.33, 0.33], fps)
    assert not any(result.is_confirmed or result.is_advisory for result in straight_flight)
    assert straight_flight[-1].label == "airplane"


def test_speck_that_looks_like_a_bird_and_flies_like_a_drone_is_an_advisory_first():
    classifications = classify_flight(get_manoeuvring_position, 5, [0.01, 0.98, 0.01])
    advisory = next(result for result in classifications if result.is_advisory or result.is_confirmed)
    assert (advisory.label, advisory.is_advisory, advisory.is_confirmed) == ("unknown", True, False)
    assert "flies like a drone" in advisory.reason
    assert "looks like a drone" not in advisory.reason


@pytest.mark.parametrize("get_position", [get_straight_position, lambda time: 100 + 100j])
def test_large_clear_drone_is_confirmed_within_a_second_on_any_path(get_position):
    classifications = classify_flight(get_position, 32, [0.99, 0.005, 0.005])
    assert all(result.is_confirmed for result in classifications[9:])
    assert "32 px wide); looks like a drone" in classifications[-1].reason


def test_model_whose_only_class_is_drone_confirms_a_drone():
    assert classify_flight(get_straight_position, 20, [1.0], classes=("drone",))[-1].is_confirmed


@pytest.mark.parametrize(
    ("sides", "expected"), [((20, 20), False), ((20, 20, 20), True), ((20, 20, 50), False)]
)
def test_three_doubtful_tracks_of_one_size_confirm_each_other(sides, expected):
    classifier = make_classifier()
    tracks = [make_track(complex(100 * index, 100), side) for index, side in enumerate(sides, 1)]
    count = len(tracks)
    detections = Detections(np.zeros((count, 4)), np.full(count, 0.995), np.tile([0.7, 0.3], (count, 1)))
    for time in np.arange(0, 1.2, 0.2):
        indices = {track: index for index, track in enumerate(tracks)}
        classifier.classify_tracks(Frame.from_bgr(SKY, time=time), tracks, detections, indices, "normal")
    assert {classifier.get_classification(track).is_confirmed for track in tracks} == {expected}
