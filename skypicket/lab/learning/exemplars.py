"""Fits the memory of false alarms: selects exemplars, and shrinks them until every rehearsed drone alarms."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from edge_node.decision.memory import (
    MAX_EXEMPLAR_COUNT,
    SIGNATURE_DTYPE,
    FalseAlarmMemory,
    compute_distances,
)
from edge_node.decision.model import MIN_CONFIRMATION_AGE_SECONDS, DecisionModel, Thresholds
from shared.comparisons import MAX_DELAY_SECONDS
from shared.geometry import FloatArray
from skypicket.lab.learning.replay import UNLABELLED, Decision, ReplayResult
from skypicket.lab.learning.videos import ReplayVideo

# Simulated drones differ from real ones by more than a radius, so only real ones justify the larger value.
RADIUS, RADIUS_WITHOUT_REAL_DRONES = 1.0, 0.9
MIN_REAL_DRONE_VIDEO_COUNT = 8
MAX_NEIGHBOUR_DISTANCE = 0.73  # A non-drone signature this near to a false alarm is an exemplar too.
MIN_EXEMPLAR_DISTANCE = 0.2  # An exemplar this near to another adds nothing.
THRESHOLD_ODDS_RATIO = 2.7  # over the highest odds of the neighbouring false alarms
MAX_THRESHOLD = 0.993  # A clear drone always alarms.
# Of a rehearsed drone's alarm. The margin is for the candidate's classifications, which have other times.
MAX_REHEARSED_DELAY_SECONDS = MAX_DELAY_SECONDS - 0.5
DRONE_CLEARANCE = 0.9  # A radius is at most this fraction of the distance to a rehearsed drone.
DISCRIMINANT_WEIGHT, DISCRIMINANT_RIDGE = 3.5, 0.02

Replay = tuple[ReplayVideo, ReplayResult]


@dataclass(frozen=True)
class _OtherTrack:
    """A track that is not a drone."""

    signatures: FloatArray
    peak_probability: float
    is_false_alarm: bool


def fit_memory(model: DecisionModel, replays: Sequence[Replay]) -> FalseAlarmMemory | None:
    """Return the memory of `model`, extended by the false alarms in `replays`, or None if it is empty.

    `replays` are of `model`, with signatures. Their drones also shrink the exemplars that it has already.
    """
    real_drone_video_count = sum(
        video.source != "simulated" and bool(result.find_drone_alarms()) for video, result in replays
    )
    radius = RADIUS if real_drone_video_count >= MIN_REAL_DRONE_VIDEO_COUNT else RADIUS_WITHOUT_REAL_DRONES
    other_tracks = [track for replay in replays for track in _iter_other_tracks(*replay, model.thresholds)]
    if model.memory:
        signatures, radii, thresholds = model.memory.arrays
    elif other_tracks:
        signatures, radii, thresholds = other_tracks[0].signatures[:0], np.empty(0), np.empty(0)
    else:
        return None
    for signature, threshold in _iter_exemplars(other_tracks, model.thresholds):
        is_near = np.linalg.norm(signatures - signature, axis=1) < MIN_EXEMPLAR_DISTANCE
        if not (is_near & (thresholds >= threshold)).any():
            signatures = np.vstack([signatures, signature])[-MAX_EXEMPLAR_COUNT:]
            radii = np.append(radii, radius)[-MAX_EXEMPLAR_COUNT:]
            thresholds = np.append(thresholds, threshold)[-MAX_EXEMPLAR_COUNT:]
    drone_decisions = [
        decision
        for _, result in replays
        for track in result.tracks
        for decision in track
        if decision.target.label == "drone"
    ]
    discriminant = (
        _fit_discriminant(signatures, _stack_signatures(drone_decisions))
        if len(signatures) and drone_decisions
        else []
    )
    for video, result in replays:
        for track in result.tracks:
            for alternatives in _list_protected_decisions(
                track, getattr(model.thresholds, video.sensitivity)
            ):
                distances = compute_distances(_stack_signatures(alternatives), signatures, discriminant)
                radii = _shrink_radii(radii, thresholds, alternatives, distances)
    mask = radii >= MIN_EXEMPLAR_DISTANCE
    if not mask.any():
        return None
    return FalseAlarmMemory(
        signatures=base64.b64encode(signatures[mask].astype(SIGNATURE_DTYPE).tobytes()),
        radii=radii[mask].round(4).tolist(),
        thresholds=thresholds[mask].tolist(),
        discriminant=discriminant,
    )


def _fit_discriminant(exemplars: FloatArray, drones: FloatArray) -> list[float]:
    """Return weights whose product with a signature is about `DISCRIMINANT_WEIGHT` higher for `drones`.

    Most of a plain distance is variation that birds and drones share. This is a ridge regression of the class
    on the signature, with both classes weighted equally, so it shrinks to 0 if they cannot be separated.
    """
    means = [rows.mean(axis=0, dtype=float) for rows in (exemplars, drones)]
    deviations = [rows - (means[0] + means[1]) / 2 for rows in (exemplars, drones)]
    covariance = sum(rows.T @ rows / (2 * len(rows)) for rows in deviations)
    ridge = DISCRIMINANT_RIDGE * np.eye(exemplars.shape[1])
    weights = np.linalg.solve(covariance + ridge, (means[1] - means[0]) / 4)
    return [round(DISCRIMINANT_WEIGHT * weight, 3) for weight in weights.tolist()]


def _iter_other_tracks(
    video: ReplayVideo, result: ReplayResult, thresholds: Thresholds
) -> Iterator[_OtherTrack]:
    for track in result.tracks if video.source != "simulated" else ():
        target = result.identify_other_object(track)
        # At a site, an unlabelled object has no outcome, and may be a drone.
        if target is None or (target == UNLABELLED and video.source == "site"):
            continue
        decisions = [decision for decision in track if decision.target == target]
        peak_probability = max(decision.lone_probability for decision in decisions)
        # A site's object did alarm, although a replay of its recording may fall short of the threshold.
        is_false_alarm = any(decision.is_confirmed for decision in decisions) or (
            video.source == "site" and peak_probability > thresholds.advisory
        )
        yield _OtherTrack(_stack_signatures(decisions), peak_probability, is_false_alarm)


def _iter_exemplars(
    tracks: Sequence[_OtherTrack], thresholds: Thresholds
) -> Iterator[tuple[FloatArray, float]]:
    """Yield each signature that is a neighbour of a false alarm, with a threshold that exceeds that alarm."""
    false_alarms = [track for track in tracks if track.is_false_alarm]
    for track in tracks:
        peaks = np.zeros(len(track.signatures))
        for false_alarm in false_alarms:
            distances = compute_distances(track.signatures, false_alarm.signatures).min(axis=1)
            peaks = np.maximum(peaks, false_alarm.peak_probability * (distances < MAX_NEIGHBOUR_DISTANCE))
        for signature, peak in zip(track.signatures, peaks.tolist(), strict=True):
            if peak:
                threshold = THRESHOLD_ODDS_RATIO * peak / (THRESHOLD_ODDS_RATIO * peak + 1 - peak)
                yield signature, round(min(max(threshold, thresholds.low), MAX_THRESHOLD), 4)


def _list_protected_decisions(track: Sequence[Decision], threshold: float) -> list[list[Decision]]:
    """Return groups of decisions on a drone. If no exemplar blocks one of each group, the drone alarms."""
    decisions = [decision for decision in track if decision.target.label == "drone"]
    sufficient_decisions = [
        decision
        for decision in decisions
        if decision.probability > threshold and decision.age_seconds >= MIN_CONFIRMATION_AGE_SECONDS
    ]
    confirmation = next((decision for decision in decisions if decision.is_confirmed), None)
    if confirmation and confirmation.probability <= threshold:  # Its swarm confirmed it.
        return [[decision] for decision in decisions if decision.time <= confirmation.time]
    if not sufficient_decisions:
        return []
    deadline = sufficient_decisions[0].time + MAX_REHEARSED_DELAY_SECONDS
    return [[decision for decision in sufficient_decisions if decision.time <= deadline]]


def _shrink_radii(
    radii: FloatArray, thresholds: FloatArray, alternatives: Sequence[Decision], distances: FloatArray
) -> FloatArray:
    """Return `radii`, reduced by the least that leaves one of `alternatives`, at `distances`, unblocked."""
    probabilities = np.array([[decision.probability] for decision in alternatives])
    limits = np.minimum(radii, np.where(probabilities > thresholds, np.inf, DRONE_CLEARANCE * distances))
    return np.asarray(limits[limits.sum(axis=1).argmax()])


def _stack_signatures(decisions: Sequence[Decision]) -> FloatArray:
    return np.array([decision.signature for decision in decisions], np.float32)
