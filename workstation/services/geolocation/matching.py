"""Match the tracks of one drone across cameras.

Ambiguous matches are rejected, because a wrong position is more harmful than a bearing.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import combinations

from shared.constants import MIN_SWARM_SIZE
from workstation.services.geolocation.corrections import PairCorrections, triangulate_corrected_rays
from workstation.services.geolocation.epipolar import EpipolarFit, PairCorrection, SharedSegment, fit_segment
from workstation.services.geolocation.triangulation import (
    BearingTrack,
    Ray,
    TriangulationResult,
    are_rays_parallel,
    triangulate_rays,
)

MATCH_HISTORY_SECONDS = 8.0  # Tracks must be consistent for this long, or since both began.
MAX_TRACKS_PER_CAMERA = 12  # With more tracks than this, some pair always matches by chance.
MAX_RELATIVE_STD = 0.25  # A position's standard deviation, as a fraction of its distance.
# Two different drones pass a test with less `EpipolarFit.max_evidence` too often.
MIN_ATTAINABLE_EVIDENCE = 2.0
MIN_CORRECTED_EVIDENCE = 3.0  # With a correction, even a hovering drone exceeds this.
# The log-odds against a camera having shifted since its refinement, by too little to be reported as turned.
STALE_CORRECTION_PENALTY = 6.0


class NoPositionReason(StrEnum):
    SINGLE_CAMERA = "No other camera that is placed nearby, at the same ground level, has confirmed a drone"
    CROWDED = "A camera sees a swarm or too many objects, which cannot be matched between cameras"
    MISMATCH = (
        "No other camera's track agrees with this one. Either they see different drones, "
        "or a placement is wrong by more than its stated errors"
    )
    AMBIGUOUS = "More than one object in another camera agrees with this track"
    IMPRECISE = "The cameras' lines of sight cross at too small an angle for their pointing errors"
    INCONCLUSIVE = (
        "The track is new, or has not yet moved enough to show that the cameras see the same drone. "
        "Refined or calibrated cameras need no movement"
    )


@dataclass(frozen=True)
class MatchTolerance:
    """Limits within which rays are considered to point at one object."""

    max_normalized_residual: float
    max_size_ratio: float  # Between the object sizes in metres that the cameras imply.
    size_range_metres: tuple[float, float]
    min_evidence: float  # See `EpipolarFit.evidence`.


MATCH_TOLERANCE = MatchTolerance(
    max_normalized_residual=2.0, max_size_ratio=1.5, size_range_metres=(0.1, 3.0), min_evidence=1.0
)
# Wider, because a track that almost matches makes a match ambiguous.
AMBIGUITY_TOLERANCE = MatchTolerance(
    max_normalized_residual=3.5, max_size_ratio=3.0, size_range_metres=(0.05, 6.0), min_evidence=-4.0
)


@dataclass(frozen=True)
class TrackMatch:
    """The tracks of one drone, one per camera, and their triangulated position."""

    tracks: Sequence[BearingTrack]
    triangulation: TriangulationResult


@dataclass(frozen=True)
class MatchingResult:
    """The matches, and by track id the reason why a drone track is in none. The default is SINGLE_CAMERA."""

    matches: list[TrackMatch] = field(default_factory=list)
    reasons: dict[int, NoPositionReason] = field(default_factory=dict)

    @property
    def located_track_ids(self) -> set[int]:
        return {track.track_id for match in self.matches for track in match.tracks}


@dataclass(frozen=True)
class _PairTest:
    """The fit of two tracks' histories. `correction` is None unless the fit used one."""

    fit: EpipolarFit
    evidence: float
    correction: PairCorrection | None


_TrackPair = tuple[BearingTrack, BearingTrack]  # In ascending order of `pose_id`.


def match_bearing_tracks(
    tracks: Sequence[BearingTrack], time: float, corrections: PairCorrections
) -> MatchingResult:
    """Find each unambiguous match among `tracks` at the POSIX `time`."""
    tracks = sorted((track for track in tracks if track.covers_time(time)), key=lambda track: track.pose_id)
    drone_counts = Counter(track.camera_id for track in tracks if track.is_drone)
    if len(drone_counts) < 2:
        return MatchingResult()
    # In a swarm each camera misses some drones, so even a track's only candidate is often wrong.
    crowded_camera_ids = {
        camera_id
        for camera_id, count in Counter(track.camera_id for track in tracks).items()
        if count > MAX_TRACKS_PER_CAMERA or drone_counts[camera_id] >= MIN_SWARM_SIZE
    }
    rays = {
        track: track.interpolate_ray(time) for track in tracks if track.camera_id not in crowded_camera_ids
    }
    default_reason = NoPositionReason.CROWDED if crowded_camera_ids else NoPositionReason.MISMATCH
    result = MatchingResult(reasons={track.track_id: default_reason for track in tracks})
    candidate_pairs = _find_candidate_pairs(rays, time, corrections)
    for group in _find_connected_components(candidate_pairs):
        outcome = _match_group({track: rays[track] for track in rays if track in group}, candidate_pairs)
        if isinstance(outcome, TrackMatch):
            result.matches.append(outcome)
        else:
            result.reasons.update({track.track_id: outcome for track in group})
    result.matches.sort(key=lambda match: min(track.track_id for track in match.tracks))
    return result


def _find_candidate_pairs(
    rays: dict[BearingTrack, Ray], time: float, corrections: PairCorrections
) -> dict[_TrackPair, _PairTest | None]:
    """Return every pair that could be one object, with its test, or None if its history is too short."""
    pairs = {}
    for first, second in combinations(rays, 2):
        if (
            first.camera_id != second.camera_id
            and (first.is_drone or second.is_drone)
            and could_rays_intersect(rays[first], rays[second])
        ):
            test = _test_pair_history(first, second, time, corrections)
            if test is None or test.evidence >= AMBIGUITY_TOLERANCE.min_evidence:
                pairs[first, second] = test
    return pairs


def _test_pair_history(
    first: BearingTrack, second: BearingTrack, time: float, corrections: PairCorrections
) -> _PairTest | None:
    if (segment := SharedSegment.from_tracks([first, second], time - MATCH_HISTORY_SECONDS, time)) is None:
        return None
    fit = fit_segment(PairCorrection.from_poses(first.pose, second.pose), segment)
    if (correction := corrections.get((first.pose_id, second.pose_id))) is None:
        return _PairTest(fit, fit.evidence, None)
    corrected_fit = fit_segment(correction, segment, correction.mean)
    return max(
        _PairTest(corrected_fit, corrected_fit.evidence, correction),
        _PairTest(fit, fit.evidence - STALE_CORRECTION_PENALTY, None),
        key=lambda test: test.evidence,
    )


def _find_connected_components(pairs: Collection[_TrackPair]) -> set[frozenset[BearingTrack]]:
    groups: dict[BearingTrack, frozenset[BearingTrack]] = {}
    for pair in pairs:
        merged_group = frozenset(pair).union(*(groups.get(track, ()) for track in pair))
        groups.update(dict.fromkeys(merged_group, merged_group))
    return set(groups.values())


def _match_group(
    rays: dict[BearingTrack, Ray], candidate_pairs: dict[_TrackPair, _PairTest | None]
) -> TrackMatch | NoPositionReason:
    if len({track.camera_id for track in rays}) < len(rays):
        return NoPositionReason.AMBIGUOUS
    rays = {track: ray for track, ray in rays.items() if track.is_drone}
    if len(rays) < 2:
        return NoPositionReason.MISMATCH
    if are_rays_parallel(list(rays.values())):
        return NoPositionReason.IMPRECISE
    options = [(list(rays.values()), triangulate_rays(list(rays.values())))]
    # The fit of a pair already tests that its rays meet, but three rays can meet pairwise at three points.
    if len(rays) > 2 and options[0][1].normalized_residual > MATCH_TOLERANCE.max_normalized_residual:
        return NoPositionReason.MISMATCH
    is_verified = False
    for pair in combinations(rays, 2):
        if are_rays_parallel(pair_rays := [rays[track] for track in pair]):
            continue
        if pair not in candidate_pairs:
            return NoPositionReason.MISMATCH
        if (test := candidate_pairs[pair]) is None or test.fit.max_evidence < MIN_ATTAINABLE_EVIDENCE:
            continue
        if (
            test.evidence < (MIN_CORRECTED_EVIDENCE if test.correction else MATCH_TOLERANCE.min_evidence)
            or test.fit.normalized_residual > MATCH_TOLERANCE.max_normalized_residual
        ):
            return NoPositionReason.MISMATCH
        is_verified = True
        if test.correction:
            options.append((pair_rays, triangulate_corrected_rays(pair_rays, test.correction)))
    if not is_verified:
        return NoPositionReason.INCONCLUSIVE
    best_rays, triangulation = min(options, key=lambda option: option[1].covariance.trace())
    if not are_sizes_plausible(best_rays, triangulation, MATCH_TOLERANCE):
        return NoPositionReason.MISMATCH
    if triangulation.relative_std > MAX_RELATIVE_STD:
        return NoPositionReason.IMPRECISE
    return TrackMatch(list(rays), triangulation)


def could_rays_intersect(first: Ray, second: Ray) -> bool:
    """Return False only if the rays are too far apart, or imply too different sizes, to be one object."""
    if are_rays_parallel(rays := [first, second]):
        return True  # Parallel rays cannot be ruled out.
    triangulation = triangulate_rays(rays)
    return triangulation.normalized_residual <= AMBIGUITY_TOLERANCE.max_normalized_residual and (
        are_sizes_plausible(rays, triangulation, AMBIGUITY_TOLERANCE)
    )


def are_sizes_plausible(
    rays: Sequence[Ray], triangulation: TriangulationResult, tolerance: MatchTolerance
) -> bool:
    """Return True if the object sizes that `rays` imply at the triangulated point agree and fit a drone."""
    sizes = triangulation.distances * [ray.angular_size for ray in rays]
    min_size, max_size = tolerance.size_range_metres
    return bool(
        min_size <= sizes.min()
        and sizes.max() <= min(max_size, tolerance.max_size_ratio * float(sizes.min()))
    )
