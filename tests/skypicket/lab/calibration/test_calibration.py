"""Tests of recording tracks, of fitting a decision model to them, and of the `calibrate` command."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from typer.testing import CliRunner

from edge_node.decision.measurements import DRONE, Observation, TrackSample
from edge_node.decision.model import load_default_decision_model
from edge_node.detection.model_file import DEFAULT_MODEL_PATH, METADATA_KEY, ModelBundle
from edge_node.pipeline import Pipeline
from shared.errors import UserError
from skypicket.cli import app
from skypicket.lab.calibration import behaviour
from skypicket.lab.calibration.fit import fit_decision_model
from skypicket.lab.calibration.fusion import fit_logistic_weights
from skypicket.lab.calibration.recording import STORAGE_STEP, RecordedTrack, Recording, record_tracks
from skypicket.lab.calibration.sources import VideoSource, render_annotated_frames
from skypicket.lab.calibration.table import balance_groups, build_table
from skypicket.lab.simulation.scenarios import create_scene
from skypicket.lab.simulation.scene import write_clip

IMAGE_SIZE = (320, 192)


def list_confirmed_scores(models, scene):
    pipeline = Pipeline(models)
    results = (result for frame in scene.capture_frames() for result in pipeline.process_frame(frame))
    return [result.score for result in results if result.confirmed]


def test_stored_recording_reproduces_the_probabilities_of_the_pipeline(tmp_path):
    models = ModelBundle.from_file()
    scene = create_scene("drone", image_size=IMAGE_SIZE, fps=10, duration_seconds=14, object_size=14)
    record_tracks(models, render_annotated_frames(scene)).save_to_file(tmp_path / "drone.npz")
    table = build_table(
        [(VideoSource("clip", "", 1, False, list), Recording.from_file(tmp_path / "drone.npz"))]
    )
    model = models.decision_model
    evidence = table.make_evidence(model.behaviour.score_behaviour(table.behaviour_features))
    probabilities = model.compute_probabilities(evidence)[table.groups == DRONE, DRONE]
    expected = list(dict.fromkeys(list_confirmed_scores(models, scene)))
    assert len(expected) > 10
    assert probabilities[-len(expected) :] == pytest.approx(expected, abs=3 * STORAGE_STEP)


def test_recording_without_tracks_leaves_the_model_unchanged(tmp_path):
    Recording([], np.full(3, np.inf)).save_to_file(tmp_path / "empty.npz")
    videos = [(VideoSource("clip", "", 1, False, list), Recording.from_file(tmp_path / "empty.npz"))]
    prior = load_default_decision_model()
    assert fit_decision_model(videos, prior).decision_model == prior
    with pytest.raises(UserError, match="needs drone tracks in two folds"):
        fit_decision_model(videos, prior, from_scratch=True)


def make_video(index, rng):
    """Return a speck of neutral appearance: a slow drone that turns, a bird or a straight aircraft."""
    group, times = index % 3, np.arange(0, 4, 0.1)
    speed, turn_rate = [(6, 1.2), (50, 0.5), (8, 0)][group]
    path = np.cumsum(speed * rng.lognormal(0, 0.2) * np.exp(1j * turn_rate * times)) / 10
    samples = np.zeros((len(times), len(TrackSample._fields)))
    samples[:, [0, 1, 2, 6]] = np.column_stack([times, path.real, path.imag, np.full_like(times, 5)])
    appearance = np.log([0.33, 0.33, 0.33, 0.01] * 2)
    observations = np.array([Observation(time, 5, 1, 1, 0, 0, *appearance) for time in times[2::2]])
    track = RecordedTrack(samples, observations, np.full(len(observations), group))
    recording = Recording([track], np.where(np.arange(3) == group, 0, np.inf))
    return VideoSource("clip", str(index), 1 + index % 2, False, list), recording


def test_fit_from_scratch_separates_classes_by_path(monkeypatch):
    monkeypatch.setattr(behaviour, "STEP_COUNT", 100)
    rng = np.random.default_rng(0)
    videos = [make_video(index, rng) for index in range(30)]
    calibration = fit_decision_model(videos, load_default_decision_model(), from_scratch=True)
    rates, thresholds = calibration.rates["Clips"]["normal"], calibration.decision_model.thresholds
    assert (rates.drone_rate, rates.other_rate) == (1, 0)
    assert thresholds.low > thresholds.normal > thresholds.high > thresholds.advisory


def test_logistic_fit_recovers_weights_and_keeps_evidence_non_negative():
    rng = np.random.default_rng(0)
    useful, misleading = rng.normal(size=(2, 5000))
    labels = (2 * useful - misleading * 0.2 - 1 > rng.logistic(size=5000)).astype(int)
    terms = {"bias": np.ones(5000), "useful": useful, "misleading": misleading}
    weights = fit_logistic_weights(
        {name: np.outer(term, [0, 1]) for name, term in terms.items()},
        labels,
        np.ones(5000),
        dict.fromkeys(terms, 0.5),
        prior_strength=1,
    )
    assert weights == pytest.approx({"bias": -1, "useful": 2, "misleading": 0}, abs=0.12)


def test_balanced_weights_make_the_group_independent_of_size():
    groups, size_bins = np.array([0, 1, 1, 1, 2, 0, 0, 1, 2]), np.array([0] * 5 + [1] * 4)
    weights = balance_groups(groups, np.ones(9), [size_bins])
    assert np.bincount(3 * size_bins + groups, weights) == pytest.approx([5 / 3] * 3 + [4 / 3] * 3)


def invoke_calibrate(*arguments):
    return CliRunner().invoke(app, ["calibrate", *map(str, arguments)], catch_exceptions=False)


def test_command_writes_a_calibrated_model_that_alarms_and_resumes_from_recordings(tmp_path):
    pytest.importorskip("torch")
    scene = create_scene("drone", image_size=IMAGE_SIZE, fps=10, duration_seconds=2)
    write_clip(scene, tmp_path / "drone.mp4")
    options = [tmp_path, "--flights", 0, "--seen", "*.mp4", "--recordings", tmp_path / "recordings"]
    assert "normal 0." in invoke_calibrate(*options, "--out", tmp_path / "new/model.onnx").stderr
    models = ModelBundle.from_file(tmp_path / "new/model.onnx")
    assert models.spec.format == 2
    assert models.spec.decision.class_weights != ModelBundle.from_file().decision_model.class_weights
    assert list_confirmed_scores(models, scene)

    (tmp_path / "drone.mp4").write_bytes(b"not read again")
    invoke_calibrate(*options, "--out", tmp_path / "decision.json")
    assert json.loads((tmp_path / "decision.json").read_bytes()) == models.spec.decision.model_dump()
    with pytest.raises(UserError, match=r"--seen \*\.avi: no labelled file"):
        invoke_calibrate(tmp_path, "--seen", "*.avi", "--out", tmp_path / "model.onnx")


def test_command_rejects_an_output_of_another_type(tmp_path):
    with pytest.raises(UserError, match=r"ends in \.onnx or \.json"):
        invoke_calibrate(tmp_path, "--out", Path("model.txt"))


@pytest.mark.parametrize("removed_keys", [["decision"], ["decision", "namer"]])
def test_model_of_format_1_alarms_through_the_default_decision_model(removed_keys, tmp_path):
    model = onnx.load(DEFAULT_MODEL_PATH)
    spec = json.loads(next(entry.value for entry in model.metadata_props if entry.key == METADATA_KEY))
    spec = {key: value for key, value in spec.items() if key not in removed_keys} | {"format": 1}
    onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps(spec)})
    onnx.save(model, tmp_path / "model.onnx")
    models = ModelBundle.from_file(tmp_path / "model.onnx")
    assert models.decision_model == load_default_decision_model()
    drone_scores, bird_scores = (
        list_confirmed_scores(models, create_scene(name, image_size=IMAGE_SIZE, fps=10, duration_seconds=3))
        for name in ("drone", "bird")
    )
    assert drone_scores
    assert not bird_scores
