"""Chooses each threshold for a rate of false alarms, and measures the alarms that the thresholds give."""

from dataclasses import dataclass

import numpy as np

from edge_node.decision.measurements import DRONE
from edge_node.decision.model import MIN_ADVISORY_AGE_SECONDS, MIN_CONFIRMATION_AGE_SECONDS, Thresholds
from shared.geometry import FloatArray
from skypicket.lab.calibration.table import ObservationTable

# The fraction of real clips without a drone that may exceed each threshold.
FALSE_ALARM_RATES = {"low": 0.007, "normal": 0.025, "high": 0.06, "advisory": 0.16}
# Few clips can give any quantile. In these ranges a clear drone always alarms, and a doubtful one never does.
THRESHOLD_RANGES = {"low": (0.8, 0.98), "normal": (0.7, 0.95), "high": (0.55, 0.9), "advisory": (0.3, 0.7)}
MIN_LOG_ODDS_GAP = 0.4  # between consecutive thresholds


@dataclass(frozen=True)
class AlarmRates:
    """What one threshold gives. A rate is None if there is no such video."""

    drone_rate: float | None
    other_rate: float | None
    median_seconds: float | None


@dataclass(frozen=True)
class ScoredVideos:
    """The drone probability of each row of `table`, and by video, when its first drone appears, if ever."""

    table: ObservationTable
    drone_probabilities: FloatArray
    first_drone_times: FloatArray

    def fit_thresholds(self, video_indices: list[int], prior: Thresholds, prior_weight: float) -> Thresholds:
        """Return thresholds for `video_indices`, blended with `prior` by `prior_weight` (0 to 1)."""
        has_no_drone = np.isinf(self.first_drone_times[video_indices])
        if not has_no_drone.any():
            return prior
        thresholds, max_log_odds = {}, np.inf
        for name, rate in FALSE_ALARM_RATES.items():
            peaks = np.zeros(len(self.first_drone_times))
            mask = self.table.age_seconds >= _get_min_age_seconds(name)
            np.maximum.at(peaks, self.table.video_indices[mask], self.drone_probabilities[mask])
            fitted = np.quantile(peaks[video_indices][has_no_drone], 1 - rate).clip(*THRESHOLD_RANGES[name])
            probabilities = np.array([getattr(prior, name), fitted])
            log_odds = np.log(probabilities / (1 - probabilities)) @ (prior_weight, 1 - prior_weight)
            log_odds = min(log_odds, max_log_odds)
            thresholds[name], max_log_odds = (
                round(1 / (1 + np.exp(-log_odds)), 4),
                log_odds - MIN_LOG_ODDS_GAP,
            )
        return Thresholds(**thresholds)

    def measure_rates(self, video_indices: list[int], thresholds: Thresholds) -> dict[str, AlarmRates]:
        """Return the rates by threshold. Those of "advisory" include the alarms at normal sensitivity."""
        first_times = {name: self._find_first_times(name, value) for name, value in thresholds}
        first_times["advisory"] = np.minimum(first_times["advisory"], first_times["normal"])
        drone_times = self.first_drone_times[video_indices]
        has_drone, rates = np.isfinite(drone_times), {}
        for name, times in first_times.items():
            delays = times[video_indices][has_drone] - drone_times[has_drone]
            rates[name] = AlarmRates(
                float(np.isfinite(delays).mean()) if has_drone.any() else None,
                None if has_drone.all() else float(np.isfinite(times[video_indices][~has_drone]).mean()),
                float(np.median(delays[np.isfinite(delays)])) if np.isfinite(delays).any() else None,
            )
        return rates

    def _find_first_times(self, name: str, threshold: float) -> FloatArray:
        """Return when each video's drone first exceeds `threshold`, or without a drone, any of its tracks."""
        table, times = self.table, np.full(len(self.first_drone_times), np.inf)
        mask = (self.drone_probabilities > threshold) & (table.age_seconds >= _get_min_age_seconds(name))
        mask &= (table.groups == DRONE) | np.isinf(self.first_drone_times[table.video_indices])
        np.minimum.at(times, table.video_indices[mask], table.columns.time[mask])
        return times


def _get_min_age_seconds(threshold_name: str) -> float:
    return MIN_ADVISORY_AGE_SECONDS if threshold_name == "advisory" else MIN_CONFIRMATION_AGE_SECONDS
