"""Makes the networks' scores on their training footage as unreliable as they are at a new site.

A crop classifier is almost never wrong about a clip that it was trained on, so a fit to such scores would
ignore behaviour. At other sites, its area under the ROC curve was 0.78 for objects under 8 px.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from edge_node.decision.measurements import BACKGROUND, CROP_COLUMNS, DETECTOR_COLUMNS
from shared.geometry import FloatArray
from skypicket.lab.calibration.table import IndexArray, ObservationTable

# By longest side in pixels, the fraction of tracks whose class scores are blended with another track's.
BLENDED_FRACTIONS = {5: 0.95, 8: 0.55, 12: 0.3, 24: 0.12, 40: 0.04}
DONOR_GROUP_WEIGHTS = np.array(
    [1, 2, 2]
)  # A drone is mistaken for another class more often than the reverse.
MAX_BLEND = 1.5  # The other track's part is uniform up to this, and clipped to 1.
MIN_LOG_PROBABILITY = -8.0
PRESENCE_NOISE_STD = 1.0  # log-odds
DONOR_SIZE_STD = 0.25  # of the log ratio of the two tracks' sizes


def simulate_site_shift(
    table: ObservationTable, is_seen: NDArray[np.bool_], rng: Generator
) -> ObservationTable:
    """Return `table` with errors in the appearance of the tracks whose rows are marked in `is_seen`."""
    is_first_row = table.age_seconds == 0
    starts, track_indices = np.flatnonzero(is_first_row), np.cumsum(is_first_row) - 1
    row_counts = np.bincount(track_indices)
    middles = starts + row_counts // 2
    sides, groups = table.columns.longest_side[middles], table.groups[middles]
    blended_fractions = np.interp(sides, list(BLENDED_FRACTIONS), list(BLENDED_FRACTIONS.values()))
    is_blended = is_seen[starts] & (groups != BACKGROUND) & (rng.random(len(starts)) < blended_fractions)
    blends = (rng.uniform(0, MAX_BLEND, len(starts)).clip(max=1) * is_blended)[track_indices, None]
    donors = _select_donors(sides, groups, row_counts, is_blended, rng)[track_indices]
    donor_rows = starts[donors] + (np.arange(len(donors)) - starts[track_indices]) % row_counts[donors]
    presence_errors = rng.normal(0, PRESENCE_NOISE_STD, len(starts))[track_indices] * is_seen

    observations = table.observations.copy()
    for scores in (observations[:, CROP_COLUMNS], observations[:, DETECTOR_COLUMNS]):
        log_presence = np.logaddexp.reduce(scores[:, :BACKGROUND], axis=1, keepdims=True)
        class_scores = (scores[:, :BACKGROUND] - log_presence).clip(MIN_LOG_PROBABILITY)
        class_scores += (class_scores[donor_rows] - class_scores) * blends
        scores[:, :BACKGROUND] = _normalize_scores(class_scores) + log_presence + presence_errors[:, None]
        scores[:] = _normalize_scores(scores)
    return replace(table, observations=observations)


def _select_donors(
    sides: FloatArray,
    groups: IndexArray,
    row_counts: IndexArray,
    is_blended: NDArray[np.bool_],
    rng: Generator,
) -> IndexArray:
    """Return for each blended track one of a random group and a similar size, preferring long tracks."""
    donors = np.arange(len(sides))
    group_weights = DONOR_GROUP_WEIGHTS * np.isin(range(BACKGROUND), groups)
    for index in np.flatnonzero(is_blended):
        indices = np.flatnonzero(groups == rng.choice(BACKGROUND, p=group_weights / group_weights.sum()))
        size_distances = np.log(sides[indices] / sides[index]) / DONOR_SIZE_STD
        log_weights = np.log(row_counts[indices]) - size_distances**2 / 2
        donors[index] = indices[(log_weights + rng.gumbel(size=len(indices))).argmax()]
    return donors


def _normalize_scores(scores: FloatArray) -> FloatArray:
    return np.asarray(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))
