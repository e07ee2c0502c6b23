"""Regression tests of the shipped model's accuracy: short seeded scenarios and a subset of the real data."""

from functools import partial

import pytest

from edge_node.detection.model_file import ModelBundle
from edge_node.pipeline import Pipeline
from skypicket.lab.datasets.dataset import Dataset, load_dataset
from skypicket.lab.evaluation.run import evaluate_dataset
from skypicket.lab.evaluation.scenario_tests import (
    generate_background_tests,
    generate_distractor_tests,
    generate_hover_tests,
    run_scenario_tests,
)

# The collections that the shipped model was trained on. The dataset directory may contain others.
TRAINING_COLLECTIONS = ("airframes", "dut", "flying", "skylines", "thermal", "visible")
# The collections that the accuracy thresholds apply to.
IMAGE_COLLECTION = "dut"
CLIP_COLLECTIONS = ("thermal", "visible")


@pytest.fixture(scope="module")
def models():
    return ModelBundle.from_file()


@pytest.fixture(scope="module")
def validation_dataset(dataset_directory):
    """Return the shipped model's validation split. Any other collection would shift the selected scenes."""
    dataset = load_dataset(dataset_directory / "train")
    images = [sample for sample in dataset.images if sample.collection in TRAINING_COLLECTIONS]
    clips = [clip for clip in dataset.clips if clip.collection in TRAINING_COLLECTIONS]
    return Dataset(images, clips, dataset.root).get_split(held_out=True, fold="scenes")


def collect_failures(scenario_tests, models):
    results = run_scenario_tests(scenario_tests, partial(Pipeline, models))
    assert results
    return {kind: result.failed_runs for kind, result in results.items() if result.failed_runs}


def test_distractors_raise_no_alarm_and_do_not_mask_a_drone(models):
    assert collect_failures(generate_distractor_tests(duration_seconds=6, seeds=[200]), models) == {}


def test_hovering_drone_keeps_one_track(models):
    assert collect_failures(generate_hover_tests(duration_seconds=20, seeds=[202]), models) == {}


def test_real_background_alarms_only_with_a_drone_in_the_sky(models, validation_dataset):
    samples = [sample for sample in validation_dataset.images if sample.collection == IMAGE_COLLECTION][::6]
    scenario_tests = (
        scenario_test
        for scenario_test in generate_background_tests(samples, duration_seconds=5)
        if "clutter" not in scenario_test[0]
    )
    assert collect_failures(scenario_tests, models) == {}


def test_validation_split_meets_accuracy_thresholds(models, validation_dataset):
    subset = Dataset(
        [sample for sample in validation_dataset.images if sample.collection == IMAGE_COLLECTION][::2],
        validation_dataset.clips[::2],
    )
    report = evaluate_dataset(subset, models, partial(Pipeline, models), lambda: None)
    assert report.images[IMAGE_COLLECTION].ap50 > 0.85
    assert set(report.clips) == set(CLIP_COLLECTIONS)
    assert [name for metrics in report.clips.values() for name in metrics.missed_clips] == []
    assert sum(len(metrics.false_alarm_clips) for metrics in report.clips.values()) <= 1
