"""Estimate a camera pair's correction from many flights, of which some may be two different drones."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from shared.constants import MIN_SWARM_SIZE
from workstation.services.geolocation.corrections import PoseIdPair
from workstation.services.geolocation.epipolar import PairCorrection, SharedSegment, fit_segment
from workstation.services.geolocation.matching import MATCH_TOLERANCE, are_sizes_plausible
from workstation.services.geolocation.neighbours import are_neighbours
from workstation.services.geolocation.triangulation import BearingTrack, are_rays_parallel, triangulate_rays

SEGMENT_SECONDS = 15
MAX_SEGMENTS, MAX_SEGMENTS_PER_FLIGHT = 24, 6
MAX_SEGMENT_RESIDUAL = 3.0
MIN_SEGMENT_EVIDENCE = 3.0
MIN_TOTAL_EVIDENCE = 7.0  # A hovering drone, or a short straight pass, has less.
# The limits of a heading or tilt correction: in multiples of the pose's `pointing_error`, and in degrees.
MAX_CORRECTION_STDS, MAX_CORRECTION_DEGREES = 3.0, 10.0
# The weight of a flight relative to the next. After a camera has shifted, two flights outweigh all before.
_FLIGHT_WEIGHT_DECAY = 0.7
_SEED_FLIGHT_COUNT = 3


@dataclass(frozen=True, eq=False)
class FlightSegment:
    """A segment of a flight, which is a pair of tracks. `evidence` is under the uncorrected poses."""

    track_ids: tuple[int, int]
    samples: SharedSegment
    evidence: float


@dataclass(frozen=True)
class Consensus:
    correction: PairCorrection
    flight_count: int


def extract_flight_segments(
    tracks: Sequence[BearingTrack], start: float, end: float
) -> dict[PoseIdPair, list[FlightSegment]]:
    """Return the segments between the POSIX times `start` and `end` that very probably show one drone.

    Earlier corrections are not used, so a wrong correction cannot select the data that would confirm it.
    """
    drone_tracks = sorted(
        (track for track in tracks if track.is_drone and track.times[-1] > start),
        key=lambda track: track.pose_id,
    )
    track_counts = Counter(track.camera_id for track in drone_tracks)
    candidates = defaultdict(list)
    for first, second in combinations(
        [track for track in drone_tracks if track_counts[track.camera_id] < MIN_SWARM_SIZE], 2
    ):
        if first.camera_id != second.camera_id and (segment := _fit_tracks(first, second, start, end)):
            candidates[first.pose_id, second.pose_id].append(segment)
    # A track that matches two others, as in formation flight, is ambiguous.
    return {
        pose_ids: segments
        for pose_ids, segments in candidates.items()
        if len({track_id for segment in segments for track_id in segment.track_ids}) == 2 * len(segments)
    }


def _fit_tracks(first: BearingTrack, second: BearingTrack, start: float, end: float) -> FlightSegment | None:
    if not are_neighbours(first.pose, second.pose):
        return None
    if (samples := SharedSegment.from_tracks([first, second], start, end)) is None:
        return None
    rays = [track.interpolate_ray(samples.times[len(samples.times) // 2]) for track in (first, second)]
    if are_rays_parallel(rays) or not are_sizes_plausible(rays, triangulate_rays(rays), MATCH_TOLERANCE):
        return None
    fit = fit_segment(PairCorrection.from_poses(first.pose, second.pose), samples)
    if fit.normalized_residual > MAX_SEGMENT_RESIDUAL or fit.evidence < MIN_SEGMENT_EVIDENCE:
        return None
    return FlightSegment((first.track_id, second.track_id), samples, fit.evidence)


def select_retained_segments(segments: Sequence[FlightSegment]) -> list[FlightSegment]:
    """Return the best segments of the latest flights, grouped by flight, with the latest flight first."""
    flights = defaultdict(list)
    for segment in sorted(segments, key=lambda segment: -segment.samples.times[-1]):
        flights[segment.track_ids].append(segment)
    return [
        segment
        for flight in flights.values()
        for segment in sorted(flight, key=lambda segment: -segment.evidence)[:MAX_SEGMENTS_PER_FLIGHT]
    ][:MAX_SEGMENTS]


def find_consensus(prior: PairCorrection, segments: Sequence[FlightSegment]) -> Consensus | None:
    """Fit the mutually consistent `segments` with the most weight. `select_retained_segments` orders them.

    Return None if their evidence is under `MIN_TOTAL_EVIDENCE`, or the correction exceeds its limits.
    """
    best_segments = {segment.track_ids: segment for segment in reversed(segments)}
    flights = list(dict.fromkeys(segment.track_ids for segment in segments))
    weights = {flight: _FLIGHT_WEIGHT_DECAY**index for index, flight in enumerate(flights)}
    hypotheses: list[tuple[list[FlightSegment], PairCorrection, float]] = []
    for seed in (best_segments[flight] for flight in flights[:_SEED_FLIGHT_COUNT]):
        if not any(seed in inliers for inliers, _, _ in hypotheses):
            hypotheses.append(_collect_inliers(prior, [seed, *(s for s in segments if s is not seed)]))
    inliers, correction, evidence = max(
        hypotheses,
        key=lambda hypothesis: sum(map(weights.__getitem__, {s.track_ids for s in hypothesis[0]})),
    )
    if evidence < MIN_TOTAL_EVIDENCE:
        return None
    for _ in range(2):  # With different linearization points, unobservable errors would seem to be known.
        linearization_point, correction = correction.mean, prior
        for segment in inliers:
            correction = fit_segment(correction, segment.samples, linearization_point).posterior
    limits = [min(MAX_CORRECTION_STDS * pose.pointing_error, MAX_CORRECTION_DEGREES) for pose in prior.poses]
    if not (np.degrees(np.abs(correction.mean.reshape(2, -1)[:, :2])).max(axis=1) <= limits).all():
        return None
    return Consensus(correction, len({segment.track_ids for segment in inliers}))


def _collect_inliers(
    correction: PairCorrection, segments: Sequence[FlightSegment]
) -> tuple[list[FlightSegment], PairCorrection, float]:
    """Return the `segments` that agree with those before them, their fit and their total evidence."""
    inliers, evidence = [], 0.0
    for segment in segments:
        fit = fit_segment(correction, segment.samples)
        if fit.normalized_residual <= MAX_SEGMENT_RESIDUAL and fit.evidence >= MIN_SEGMENT_EVIDENCE:
            inliers.append(segment)
            correction, evidence = fit.posterior, evidence + fit.evidence
    return inliers, correction, evidence
