"""The files of a training run: their keys, and resuming a run that version 0.1.0 began."""

import json

import pytest

pytest.importorskip("torch")

import torch

from shared.errors import UserError
from skypicket.lab.datasets.annotations import CLASS_NAMES
from skypicket.lab.datasets.classifier_samples import SEQUENCE_LENGTH
from skypicket.lab.datasets.recorded_split import read_recorded_split
from skypicket.lab.training.config import TrainingConfig
from skypicket.lab.training.loop import load_averaged_weights, train_network
from skypicket.lab.training.networks.classifier import ClassifierNet
from skypicket.lab.training.optimizer import TrainingSchedule
from skypicket.lab.training.run_directory import prepare_run_directory
from tests.support.snapshots import assert_matches_snapshot


class RegressionTask:
    """The task of the stored checkpoint. A checkpoint of a real network takes megabytes."""

    def __init__(self):
        self.network = torch.nn.Conv2d(16, 16, 1)

    def generate_batch(self, step, batch_size, progress):
        return torch.linspace(-step, step, batch_size * 16).reshape(batch_size, 16, 1, 1)

    def compute_losses(self, inputs):
        return {"error": (self.network(inputs.to(self.network.weight)) - 1).square().mean()}


def describe_state_dict(network):
    """Return the state-dict keys and shapes in order: a checkpoint's optimiser state is stored by index."""
    return [f"{key} {list(tensor.shape)}" for key, tensor in network.state_dict().items()]


@pytest.mark.parametrize("architecture", ["picket", "yolox-nano", "fast-yolov4"])
def test_detector_state_dict_keys(architecture):
    assert_matches_snapshot(
        f"state_dict_{architecture}",
        describe_state_dict(TrainingConfig(network=architecture).build_network()),
    )


def test_classifier_state_dict_keys():
    assert_matches_snapshot(
        "state_dict_classifier", describe_state_dict(ClassifierNet(len(CLASS_NAMES), SEQUENCE_LENGTH))
    )


def test_recipe_json_keys_and_defaults(tmp_path):
    prepare_run_directory(tmp_path, TrainingConfig(), 1)
    assert_matches_snapshot("recipe", json.loads((tmp_path / "recipe.json").read_bytes()))


def test_stored_run_resumes(stored_data):
    directory, task = stored_data / "training_run", RegressionTask()
    prepare_run_directory(
        directory, TrainingConfig(data="footage", renames=("uav=drone",), namer_samples=0, seed=7), 12
    )
    load_averaged_weights(RegressionTask().network, directory / "detector.pt")

    sample_counts = []
    history = train_network(
        task,
        TrainingSchedule(24, 4, 0.01),
        directory / "detector.pt",
        lambda sample_count, _: sample_counts.append(sample_count),
    )
    assert sample_counts == [16, 20, 24]
    expected_history = json.loads((directory / "uninterrupted_history.json").read_bytes())
    assert history == {name: pytest.approx(values, rel=0.01) for name, values in expected_history.items()}


def test_stored_run_keeps_its_split(stored_data):
    directory = stored_data / "training_run"
    assert read_recorded_split(directory).fold == "scenes"
    config = TrainingConfig(data="footage", renames=("uav=drone",), namer_samples=0, seed=7, fold=2)
    with pytest.raises(UserError, match="contains a run with fold = scenes"):
        prepare_run_directory(directory, config, 12)
