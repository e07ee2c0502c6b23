"""Trains the behaviour network. It never sees appearance, which a model remembers from its training clips."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator, default_rng

from edge_node.decision.behaviour import CLUTTER_FEATURE_INDEX, UNKNOWN_MOTION_FEATURE_INDEX
from edge_node.decision.measurements import BACKGROUND
from edge_node.decision.model import BehaviourNetwork
from edge_node.detection.inference import compute_softmax
from shared.geometry import FloatArray
from skypicket.lab.calibration.augmentation import augment_track
from skypicket.lab.calibration.table import (
    IndexArray,
    ObservationTable,
    RecordedVideo,
    balance_groups,
    build_table,
)

AUGMENTED_COPY_COUNT = 3
HIDDEN_UNIT_COUNT = 32
STEP_COUNT, BATCH_SIZE = 1500, 256
LEARNING_RATE, WEIGHT_DECAY = 0.01, 0.1
ADAM_BETAS = (0.9, 0.99)
LABEL_SMOOTHING = 0.03  # Bounds the scores: no path rules out a drone.
FEATURE_NOISE_STD = 0.55  # in standard deviations
CLUTTER_BIN_EDGES = (-3.0, -2.0)
STORED_DECIMALS = 5


def build_training_table(videos: Sequence[RecordedVideo], table: ObservationTable) -> ObservationTable:
    """Return the flying objects' rows of `table` and of augmented copies of its `videos`."""
    rng, tables = default_rng(0), [table]
    for _ in range(AUGMENTED_COPY_COUNT):
        copies = []
        for source, recording in videos:
            tracks = [augment_track(track, rng) for track in recording.tracks if track.group != BACKGROUND]
            copies.append((source, replace(recording, tracks=tracks)))
        tables.append(build_table(copies))
    table = ObservationTable.from_tables(tables)
    # An animated image has no real flight.
    has_flight = np.array([source.kind != "image" for source, _ in videos])[table.video_indices]
    return table.select_rows(has_flight & (table.groups != BACKGROUND) & (table.weights > 0))


def train_behaviour_network(table: ObservationTable, is_simulated: IndexArray) -> BehaviourNetwork:
    """Train on `table`, with classes balanced by size, background, camera motion and `is_simulated`."""
    features = table.behaviour_features
    factors = [
        is_simulated,
        np.digitize(features[:, CLUTTER_FEATURE_INDEX], CLUTTER_BIN_EDGES),
        np.digitize(features[:, UNKNOWN_MOTION_FEATURE_INDEX], (0.1, 0.9)),
        table.size_bins,
    ]
    weights = balance_groups(table.groups, table.weights, factors)
    mean, std = features.mean(axis=0), features.std(axis=0) + 1e-3
    targets = (np.eye(BACKGROUND) * (1 - LABEL_SMOOTHING) + LABEL_SMOOTHING / BACKGROUND)[table.groups]
    hidden, output = _run_adam((features - mean) / std, targets, weights, default_rng(0))
    # The standardisation is folded into the first layer.
    hidden = np.vstack([hidden[:-1] / std[:, None], hidden[-1] - (mean / std) @ hidden[:-1]])
    return BehaviourNetwork(
        hidden=hidden.round(STORED_DECIMALS).tolist(),
        output=output.round(STORED_DECIMALS).tolist(),
    )


def _run_adam(
    features: FloatArray, targets: FloatArray, weights: FloatArray, rng: Generator
) -> list[FloatArray]:
    """Minimise the cross-entropy with AdamW. Return both layers, each with its bias as the last row."""
    feature_count = features.shape[1]
    layers: list[FloatArray] = [
        rng.normal(0, feature_count**-0.5, (feature_count + 1, HIDDEN_UNIT_COUNT)),
        np.zeros((HIDDEN_UNIT_COUNT + 1, BACKGROUND)),
    ]
    moments = [np.zeros((2, *layer.shape)) for layer in layers]
    batches = rng.choice(len(features), (STEP_COUNT, BATCH_SIZE), p=weights / weights.sum())
    for step, batch in enumerate(batches, 1):
        hidden, output = layers
        inputs = features[batch] + FEATURE_NOISE_STD * rng.standard_normal((BATCH_SIZE, feature_count))
        activations = np.tanh(inputs @ hidden[:-1] + hidden[-1])
        output_errors = (
            compute_softmax(activations @ output[:-1] + output[-1]) - targets[batch]
        ) / BATCH_SIZE
        hidden_errors = output_errors @ output[:-1].T * (1 - activations**2)
        learning_rate = LEARNING_RATE * (1 - (step - 1) / STEP_COUNT)
        for layer, moment, layer_inputs, errors in zip(
            layers, moments, (inputs, activations), (hidden_errors, output_errors), strict=True
        ):
            gradient = np.vstack([layer_inputs.T @ errors, errors.sum(axis=0)])
            for index, beta in enumerate(ADAM_BETAS):
                moment[index] += (gradient ** (index + 1) - moment[index]) * (1 - beta) / (1 - beta**step)
            layer -= learning_rate * (moment[0] / (np.sqrt(moment[1]) + 1e-8) + WEIGHT_DECAY * layer)
    return layers
