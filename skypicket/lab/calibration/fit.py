"""Fits a decision model to recorded videos: the behaviour network, the fusion weights and the thresholds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edge_node.decision.measurements import BACKGROUND, DRONE, GROUP_NAMES
from edge_node.decision.model import BehaviourNetwork, DecisionModel
from shared.errors import UserError
from shared.geometry import FloatArray
from skypicket.lab.calibration.behaviour import (
    build_training_table,
    train_behaviour_network,
)
from skypicket.lab.calibration.fusion import fit_class_weights, fit_presence_weights
from skypicket.lab.calibration.site_shift import simulate_site_shift
from skypicket.lab.calibration.table import ObservationTable, RecordedVideo, build_table
from skypicket.lab.calibration.thresholds import AlarmRates, ScoredVideos

SITE_SHIFT_COUNT = 4  # independent draws of the errors
# How many rows' weight, and how many clips, the prior is worth. A 10 s track has a weight of about 3.
PRIOR_STRENGTH, PRIOR_CLIP_COUNT = 100.0, 100
FROM_SCRATCH_PRIOR_STRENGTH = 2.0
SUMMARY_KINDS = {"clip": "Clips", "degraded": "Degraded clips", "flight": "Simulated flights"}


@dataclass(frozen=True)
class Calibration:
    """A fitted model, and by kind of video and by threshold, its rates on the recorded videos."""

    decision_model: DecisionModel
    rates: dict[str, dict[str, AlarmRates]]


def fit_decision_model(
    videos: Sequence[RecordedVideo], prior: DecisionModel, *, from_scratch: bool = False
) -> Calibration:
    """Return `prior` adapted to `videos`. `from_scratch` also retrains its behaviour network.

    Raise UserError if `from_scratch` is set and the videos have too few tracks.
    """
    # A degradation that does not apply to a clip leaves a recording without frames.
    videos = [
        (source, recording)
        for source, recording in videos
        if source.kind != "degraded" or np.isfinite(recording.first_times).any()
    ]
    if not any(recording.tracks for _, recording in videos) and not from_scratch:
        return Calibration(prior, {})
    if from_scratch:
        _validate_coverage(videos)
    table = build_table(videos)
    if from_scratch:
        network, behaviour_scores = _cross_fit_behaviour(videos, table)
    else:
        network, behaviour_scores = prior.behaviour, prior.behaviour.score_behaviour(table.behaviour_features)

    table = _repeat_with_site_shifts(videos, table)
    evidence = table.make_evidence(np.tile(behaviour_scores, (SITE_SHIFT_COUNT, 1)))
    prior_strength = FROM_SCRATCH_PRIOR_STRENGTH if from_scratch else PRIOR_STRENGTH
    model = DecisionModel(
        behaviour=network,
        presence_weights=fit_presence_weights(table, evidence, prior.presence_weights, prior_strength),
        class_weights=fit_class_weights(table, evidence, prior.class_weights, prior_strength),
        thresholds=prior.thresholds,
        memory=None if from_scratch else prior.memory,  # Its signatures depend on the behaviour network.
    )

    # A video's first alarm has no support from confirmed drones.
    lone_observations = evidence.observations._replace(swarm_count=np.zeros(len(table.groups)))
    scored_videos = ScoredVideos(
        table,
        model.compute_probabilities(evidence._replace(observations=lone_observations))[:, DRONE],
        np.tile([recording.first_times[DRONE] for _, recording in videos], SITE_SHIFT_COUNT),
    )

    def list_video_indices(*kinds: str) -> list[int]:
        return [
            index for index, (source, _) in enumerate([*videos] * SITE_SHIFT_COUNT) if source.kind in kinds
        ]

    other_clip_count = sum(
        source.kind == "clip" and np.isinf(recording.first_times[DRONE]) for source, recording in videos
    )
    thresholds = scored_videos.fit_thresholds(
        list_video_indices("clip", "degraded"),
        prior.thresholds,
        0 if from_scratch else PRIOR_CLIP_COUNT / (PRIOR_CLIP_COUNT + other_clip_count),
    )
    rates = {
        title: scored_videos.measure_rates(indices, thresholds)
        for kind, title in SUMMARY_KINDS.items()
        if (indices := list_video_indices(kind))
    }
    return Calibration(model.model_copy(update={"thresholds": thresholds}), rates)


def _validate_coverage(videos: Sequence[RecordedVideo]) -> None:
    """Raise UserError unless each flying group has tracks in two folds, as cross-fitting requires."""
    for group, name in enumerate(GROUP_NAMES[:BACKGROUND]):
        folds = {
            source.fold
            for source, recording in videos
            if source.kind != "image" and any(track.group == group for track in recording.tracks)
        }
        if len(folds) < 2:
            raise UserError(f"--from-scratch needs {name} tracks in two folds; add clips or --flights")


def _cross_fit_behaviour(
    videos: Sequence[RecordedVideo], table: ObservationTable
) -> tuple[BehaviourNetwork, FloatArray]:
    """Return a network trained on all `videos`, and each row's scores by one that left its fold out."""
    training_table = build_training_table(videos, table)
    folds = np.array([source.fold for source, _ in videos])
    is_simulated = np.array([source.kind == "flight" for source, _ in videos], int)
    scores = np.zeros((len(table.groups), BACKGROUND))
    for fold in np.unique(folds).tolist():
        fold_table = training_table.select_rows(folds[training_table.video_indices] != fold)
        network = train_behaviour_network(fold_table, is_simulated[fold_table.video_indices])
        mask = folds[table.video_indices] == fold
        scores[mask] = network.score_behaviour(table.behaviour_features[mask])
    return train_behaviour_network(training_table, is_simulated[training_table.video_indices]), scores


def _repeat_with_site_shifts(videos: Sequence[RecordedVideo], table: ObservationTable) -> ObservationTable:
    """Return `SITE_SHIFT_COUNT` copies of `table`, each with its own errors and video indices."""
    is_seen = np.array([source.is_seen for source, _ in videos])[table.video_indices]
    rng = np.random.default_rng(0)
    return ObservationTable.from_tables(
        [
            replace(
                simulate_site_shift(table, is_seen, rng),
                video_indices=table.video_indices + index * len(videos),
                weights=table.weights / SITE_SHIFT_COUNT,
            )
            for index in range(SITE_SHIFT_COUNT)
        ]
    )
