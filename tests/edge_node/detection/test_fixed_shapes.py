"""Tests of padding and batching to fixed shapes, with the real networks on the CPU provider."""

from dataclasses import replace

import numpy as np
import pytest

from edge_node.capture.frame import Frame
from edge_node.detection.fixed_shapes import FixedShapeSession, list_detector_shapes
from edge_node.detection.model_file import ModelBundle
from edge_node.detection.roi import Roi
from tests.support.scenes import render_drone_frame


@pytest.fixture(scope="module")
def models():
    return ModelBundle.from_file(accelerator="cpu")


@pytest.fixture(scope="module")
def fixed_shape_models(models):
    sessions = {
        network: FixedShapeSession(replace(network, input_shapes=network.input_shapes[:2]), "cpu")
        for network in models.sessions
    }
    return ModelBundle.from_sessions(models.spec, sessions)


@pytest.mark.parametrize("side", [96, 128, 224, 384], ids=["padded", "exact", "next shape", "no shape fits"])
def test_detections_match_those_of_the_dynamic_session(models, fixed_shape_models, side):
    rendered_frame = render_drone_frame((640, 384))
    frame, (x, y, width, height) = Frame.from_bgr(rendered_frame.image), rendered_frame.ground_truths[0].box
    roi = models.make_roi_grid(frame).make_centred_roi(complex(x + width / 2, y + height / 2), side, 1)
    rois = [Roi(0, 0, side, side, 1), roi]
    expected, actual = (
        bundle.detector.detect_objects(frame, rois, 0.3) for bundle in (models, fixed_shape_models)
    )
    assert len(expected.boxes) > 0
    assert actual.boxes == pytest.approx(expected.boxes, abs=1)
    assert actual.scores == pytest.approx(expected.scores, abs=0.05)


def test_requests_share_batches_and_get_their_own_outputs(models, fixed_shape_models, monkeypatch):
    (network, cpu_session), session = (
        list(models.sessions.items())[1],
        list(fixed_shape_models.sessions.values())[1],
    )
    batch_size, *item_shape = network.input_shapes[0]
    rng, batch_lengths, run_batch = np.random.default_rng(0), [], session._run_batch
    inputs = [rng.integers(0, 256, (count, *item_shape), np.uint8) for count in (3, batch_size, 1)]

    def run_recorded_batch(shape, items):
        batch_lengths.append(len(items))
        return run_batch(shape, items)

    monkeypatch.setattr(session, "_run_batch", run_recorded_batch)
    for pixels, outputs in zip(inputs, session.run_requests(inputs), strict=True):
        for actual, expected in zip(outputs, cpu_session.run(None, {"portraits": pixels}), strict=True):
            assert actual == pytest.approx(expected, abs=1e-3)
    assert batch_lengths == [batch_size, 4]


@pytest.mark.parametrize("frame_size", [(640, 512), (1280, 720), (1920, 1080), (1080, 1920), (3840, 2160)])
def test_exhaustive_tiles_fit_a_fixed_shape(models, frame_size):
    grid = models.make_roi_grid(Frame.from_bgr(np.zeros((*frame_size[::-1], 3), np.uint8)))
    _, max_height, max_width, _ = list_detector_shapes(grid.size_multiple)[-1]
    assert all(tile.height <= max_height and tile.width <= max_width for tile in grid.make_exhaustive_tiles())
