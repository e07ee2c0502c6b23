"""Tests of the pipeline with the default model on simulated scenes."""

import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

from edge_node.capture.frame import Frame
from edge_node.detection.model_file import ModelBundle
from edge_node.pipeline import Pipeline, PipelineConfig
from edge_node.tracking.evidence import Classification
from edge_node.tracking.track_classifier import TrackClassifierConfig
from edge_node.tracking.tracker import Tracker, TrackerConfig
from skypicket.lab.simulation.scenarios import create_scene
from tests.edge_node.tracking.fakes import FAKE_TRACK_ID, FakeTrackClassifier, FakeTracker


@pytest.fixture(scope="module")
def models():
    return ModelBundle.from_file()


def run_pipeline(models, scene, **options):
    pipeline = Pipeline(models, **options)
    return [pipeline.process_frame(frame) for frame in scene.capture_frames()]


def get_confirmed_track_ids(results):
    return {
        tracked_object.track_id
        for tracked_objects in results
        for tracked_object in tracked_objects
        if tracked_object.confirmed
    }


@pytest.mark.parametrize("thermal", [False, True])
@pytest.mark.parametrize("fps", [10, 120])
def test_drone_is_one_confirmed_track_at_any_frame_rate(models, fps, thermal):
    assert (
        len(get_confirmed_track_ids(run_pipeline(models, create_scene("drone", fps=fps, thermal=thermal))))
        == 1
    )


@pytest.mark.parametrize("thermal", [False, True])
@pytest.mark.parametrize("name", ["bird", "airplane", "helicopter"])
def test_other_classes_are_labelled_and_not_confirmed(models, name, thermal):
    results = run_pipeline(models, create_scene(name, thermal=thermal))
    assert not get_confirmed_track_ids(results)
    assert any(
        tracked_object.label == name for tracked_objects in results for tracked_object in tracked_objects
    )


@pytest.mark.parametrize("scale", [2 / 3, 1.5])
def test_drone_keeps_its_track_when_resolution_changes(models, scale):
    pipeline, results = Pipeline(models), []
    for frame in create_scene("drone", fps=10).capture_frames():
        image = frame.to_bgr() if frame.time < 3 else cv2.resize(frame.to_bgr(), None, fx=scale, fy=scale)
        results.append(pipeline.process_frame(Frame.from_bgr(image, frame.index, frame.time)))
    assert len(get_confirmed_track_ids(results)) == 1
    assert all(len(get_confirmed_track_ids([objects])) == 1 for objects in results[28:45])


def test_stale_frames_are_not_searched(models):
    pipeline = Pipeline(models)
    frames = create_scene("drone", fps=2).capture_frames()
    assert not any(pipeline.process_frame(replace(frame, is_stale=True)) for frame in frames)


def test_empty_sky_has_no_confirmed_track(models):
    assert not get_confirmed_track_ids(run_pipeline(models, create_scene("empty")))


def test_every_drone_in_swarm_is_confirmed(models):
    results = run_pipeline(
        models,
        create_scene("swarm", image_size=(1280, 720), duration_seconds=8, drone_count=7, object_size=26),
    )
    assert (
        max(
            sum(tracked_object.confirmed for tracked_object in tracked_objects) for tracked_objects in results
        )
        == 7
    )


def test_pipeline_is_deterministic(models):
    first_results = run_pipeline(models, create_scene("drone"))
    assert any(first_results)
    assert first_results == run_pipeline(models, create_scene("drone"))


@pytest.mark.parametrize(("amplitude", "min_count", "max_count"), [(0, 10, 12), (5, 20, 30)])
def test_only_unpredictable_track_is_searched_between_full_passes(models, amplitude, min_count, max_count):
    rendered_frame, tracker = create_scene("drone", object_size=16).render_frame(3), Tracker()
    left, top, width, height = rendered_frame.ground_truths[0].box
    region = np.s_[max(top - 16, 0) : top + height + 16, max(left - 16, 0) : left + width + 16]
    pipeline, hit_times = Pipeline(models, tracker=tracker), set()
    for index in range(90):
        image = rendered_frame.image.copy()
        image[region] = np.roll(image[region], amplitude * (index % 2), axis=1)
        if results := pipeline.process_frame(Frame.from_bgr(image, index, index / 30)):
            track_id = max(results, key=lambda result: result.score).track_id
            hit_times |= {track.last_hit_time for track in tracker.tracks if track.id == track_id}
    assert min_count <= sum(time >= 2 for time in hit_times) <= max_count


def test_threads_do_not_change_results(models):
    scene = create_scene("swarm", duration_seconds=2)
    serial_objects, parallel_objects = (run_pipeline(models, scene, threads=count)[-1] for count in (1, 3))
    assert len(serial_objects) > 1
    assert [(result.track_id, result.confirmed) for result in parallel_objects] == [
        (result.track_id, result.confirmed) for result in serial_objects
    ]
    assert np.allclose([result.box for result in parallel_objects], [result.box for result in serial_objects])


def test_roi_scheduling_confirms_nearly_as_many_frames_as_exhaustive_search(models):
    scheduled_count, exhaustive_count = (
        sum(
            tracked_object.confirmed
            for seed in (0, 1)  # In one scene, a score near the threshold can shift confirmation by 0.4 s.
            for tracked_objects in run_pipeline(
                models, create_scene("drone", seed=seed), exhaustive=is_exhaustive
            )
            for tracked_object in tracked_objects
        )
        for is_exhaustive in (False, True)
    )
    assert scheduled_count >= 0.9 * exhaustive_count > 0


def test_tiled_scan_detects_motionless_drone(models):
    image = create_scene("drone", image_size=(1920, 1080)).render_frame(3).image
    pipeline = Pipeline(models)
    assert (
        len(
            get_confirmed_track_ids(
                pipeline.process_frame(Frame.from_bgr(image, index, index / 10)) for index in range(30)
            )
        )
        == 1
    )


def test_resolution_change_leaves_no_track_outside_frame(models):
    large_image = create_scene("drone", image_size=(1280, 720)).render_frame(3).image
    images = [large_image] * 20 + [np.full((90, 160, 3), 150, np.uint8)] * 30 + [large_image] * 20
    pipeline = Pipeline(models)
    results = [
        pipeline.process_frame(Frame.from_bgr(image, index, index / 10)) for index, image in enumerate(images)
    ]
    assert results[49] == []
    assert len(get_confirmed_track_ids([results[19]])) == 1
    assert get_confirmed_track_ids([results[-1]]) == get_confirmed_track_ids([results[19]])


def test_pipeline_does_not_import_pytorch():
    program = (
        "import sys, edge_node.pipeline; from edge_node.detection.model_file import ModelBundle; "
        "ModelBundle.from_file(); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


@pytest.mark.parametrize(
    "get_camera_offset",
    [
        lambda time: (15 * np.sin(25 * time), 15 * np.cos(20 * time)),
        lambda time: (np.clip(600 * (time - 3), 0, 150), 0),
    ],
    ids=["shaking mast", "sudden pan"],
)
def test_track_survives_camera_motion(models, get_camera_offset):
    scene, pipeline = create_scene("drone", seed=3, image_size=(960, 540), object_size=20), Pipeline(models)
    results = []
    for index, rendered_frame in enumerate(scene.render_frames()):
        transform = np.column_stack([np.eye(2), get_camera_offset(index / scene.fps)])
        image = cv2.warpAffine(rendered_frame.image, transform, (960, 540), borderMode=cv2.BORDER_REPLICATE)
        results.append(pipeline.process_frame(Frame.from_bgr(image, index, index / scene.fps)))
    assert len(get_confirmed_track_ids(results)) == 1


def test_fake_tracker_works_with_real_track_classifier(models):
    results = run_pipeline(models, create_scene("drone", duration_seconds=3), tracker=FakeTracker())
    assert get_confirmed_track_ids(results) == {FAKE_TRACK_ID}


@pytest.mark.parametrize("is_stationary", [False, True])
def test_fake_track_classifier_works_with_real_tracker(models, is_stationary):
    tracker = Tracker()
    classifier = FakeTrackClassifier(
        Classification("kite", 0.5, is_confirmed=True, is_stationary=is_stationary)
    )
    scene = create_scene("drone", duration_seconds=1)
    results = run_pipeline(models, scene, tracker=tracker, track_classifier=classifier)
    assert {(result.label, result.score, result.confirmed) for result in results[-1]} == {("kite", 0.5, True)}
    assert {track.is_stationary for track in tracker.tracks} == {is_stationary}


@pytest.mark.parametrize(
    ("config", "expected_track_count"),
    [
        (PipelineConfig(), 1),
        (PipelineConfig(tracker=TrackerConfig(track_activation_threshold=1.1)), 0),
        (
            PipelineConfig(track_classifier=TrackClassifierConfig(max_classifications_per_pass=0)),
            0,
        ),
    ],
    ids=["default", "unreachable activation threshold", "no classifications"],
)
def test_pipeline_passes_config_to_its_stages(models, config, expected_track_count):
    results = run_pipeline(models, create_scene("drone", duration_seconds=3), config=config)
    assert len(get_confirmed_track_ids(results)) == expected_track_count


def test_effort_scales_the_search_and_a_drone_is_still_confirmed(models, monkeypatch):
    frames = list(create_scene("drone", fps=30, duration_seconds=4).capture_frames())
    detect_objects, passes = models.detector.detect_objects, []

    def detect_and_record_rois(frame, rois, *arguments):
        passes.append(rois)
        return detect_objects(frame, rois, *arguments)

    def measure_search(effort):
        passes.clear()
        pipeline = Pipeline(models)
        pipeline.effort = effort
        objects = [tracked_object for frame in frames for tracked_object in pipeline.process_frame(frame)]
        assert any(tracked_object.confirmed for tracked_object in objects)
        exhaustive_count = passes.count(models.make_roi_grid(frames[0]).make_exhaustive_tiles())
        return len(passes), sum(roi.pixel_count for rois in passes for roi in rois), exhaustive_count

    monkeypatch.setattr(models.detector, "detect_objects", detect_and_record_rois)
    pass_counts, pixel_counts, exhaustive_counts = zip(*map(measure_search, (0.5, 1, 2)), strict=True)
    assert pass_counts[0] < 0.7 * pass_counts[1]
    assert pixel_counts[0] < pixel_counts[1] < pixel_counts[2]
    assert exhaustive_counts == (0, 0, 3)
