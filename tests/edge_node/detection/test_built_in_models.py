"""Tests of each built-in model on simulated scenes."""

from pathlib import Path

import pytest

from edge_node.capture.frame import Frame
from edge_node.detection.model_file import BUILT_IN_MODELS, ModelBundle
from edge_node.detection.single_image import detect_in_image
from edge_node.pipeline import Pipeline
from skypicket.lab.simulation.scenarios import create_scene


@pytest.mark.parametrize("name", BUILT_IN_MODELS)
@pytest.mark.parametrize("thermal", [False, True])
def test_built_in_model_labels_swarm_as_drones(name, thermal):
    rendered_frame = create_scene(
        "swarm", seed=101, duration_seconds=20, object_size=24, drone_count=25, thermal=thermal
    ).render_frame(10)
    results = detect_in_image(ModelBundle.from_file(Path(name)), Frame.from_bgr(rendered_frame.image))
    drones = [result for result in results if result.label == "drone" and result.score > 0.3]
    assert len(drones) == pytest.approx(len(rendered_frame.ground_truths), rel=0.2)


@pytest.mark.parametrize("name", BUILT_IN_MODELS)
@pytest.mark.parametrize(("scene", "expected_track_count"), [("drone", 1), ("bird", 0)])
def test_built_in_model_confirms_drone_but_not_bird(name, scene, expected_track_count):
    pipeline = Pipeline(ModelBundle.from_file(Path(name)))
    results = [
        result
        for frame in create_scene(scene, duration_seconds=4).capture_frames()
        for result in pipeline.process_frame(frame)
    ]
    assert len({result.track_id for result in results if result.confirmed}) == expected_track_count
