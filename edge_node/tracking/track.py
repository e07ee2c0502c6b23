"""The state of one object over time. Only the tracker modifies it."""

import math
from copy import copy
from dataclasses import dataclass, field

from edge_node.tracking.kalman import KalmanState


@dataclass(frozen=True, kw_only=True)
class TrackConfig:
    """Gating, smoothing and lifetime of a track."""

    min_hits_to_establish: int = 3
    """Detections before a track is classified. Higher values reject more noise and alarm later."""
    min_hits_to_mature: int = 10
    """Detections before a track's velocity is reliable enough for occlusions and re-acquisition."""

    gate_sigmas: float = 4.0
    """Gate radius in standard deviations of the innovation. A wider gate allows more identity switches."""
    max_gate_radius_lengths: float = 6
    """Upper bound of the gate radius, however long the track has been undetected."""
    min_misses_to_coast: int = 3
    """From this many misses, a track follows its steady filter and ignores detections with a low score."""
    missed_gate_radius_lengths: float = 1.0
    """Upper bound of the gate radius of a coasting track, and of a mature one after any miss. Otherwise it
    would capture its neighbours. An object that is further away can still be re-acquired."""
    stationary_gate_radius_pixels: float = 6.0
    """Gate radius of a stationary track. It is small, so that the track does not capture passing objects."""
    min_stationary_length_pixels: float = 20
    """A track stops being stationary at one length per second; this is the lower bound of that length."""

    min_hits_to_predict: int = 5
    """Detections before a track can be predictable, which lowers its detection rate."""
    predictable_error_pixels: float = 2.0
    """Constant part of the largest prediction error of a predictable track."""
    predictable_error_lengths: float = 0.15
    """Part of that error that is proportional to the object's size."""

    score_smoothing: float = 0.3
    """Weight (0 to 1) of each detection in the track's score."""
    weak_score_fraction: float = 0.6
    """A hit below this fraction of the track's mean score may be clutter that the object has passed."""
    size_time_constant_seconds: float = 0.15
    """Higher values give a steadier box that follows a change of size later."""
    occluded_size_time_constant_seconds: float = 2.0
    """Replaces that during an occlusion, when one box may cover two objects."""
    occluded_measurement_noise: float = 0.02
    """Noise density of such a box's centre for the steady filter, in square lengths times seconds."""
    max_filter_distance_lengths: float = 0.6
    """The steady filter restarts from the agile one when they are further apart: the object has turned."""
    occluded_max_filter_distance_lengths: float = 1.0
    """Replaces that distance during an occlusion."""

    min_misses_to_lose: int = 2
    """Consecutive misses before a track can be lost. A track that is not established is lost at once."""
    lost_timeout_seconds: float = 5.0
    """Time without a detection before an established track is lost. Higher values bridge longer gaps."""
    stationary_timeout_seconds: float = 1.5
    """Replaces `lost_timeout_seconds` for a stationary track, which every full pass searches once missed."""
    max_timeout_lifetimes: float = 3
    """Limits both timeouts to this multiple of the time from the first hit to the last."""
    tentative_timeout_seconds: float = 3.0
    """Time without a detection before a track that is not established is lost, even without misses."""


@dataclass(eq=False)
class Track:
    """One tracked object. Tracks compare and hash by identity.

    It has two filters. The agile one, `kalman_state`, follows any manoeuvre and gives the reported position,
    but its velocity is mostly noise for a slow object. `steady_state` averages over about a second, so it
    distinguishes neighbours and can be extrapolated across an occlusion.
    """

    config: TrackConfig
    id: int
    kalman_state: KalmanState  # at the last hit, or the last pass in which it was hidden
    size: complex  # width + height j
    measured_position: complex  # centre of the last detection
    score: float  # smoothed detector score
    hit_count: int = 1
    miss_count: int = 0  # detection passes that searched for it since the last hit, or since it was hidden
    is_occluded: bool = False  # it overlaps another track
    is_hidden: bool = False  # it is occluded, and only the other track was detected
    is_predictable: bool = False  # the last hit was close to the predicted position
    is_stationary: bool = False  # classified as background, so expected not to move
    camera_offset: complex = 0j  # accumulated image shift caused by camera motion
    unknown_camera_motion_count: int = 0  # detection passes whose shift is missing from `camera_offset`
    steady_state: KalmanState = field(init=False)
    start_time: float = field(init=False)
    last_hit_time: float = field(init=False)
    last_strong_hit_time: float = field(init=False)  # see `weak_score_fraction`
    mean_score: float = field(init=False)  # over all hits
    # These follow from `size`. They are stored, because every pass reads them several times.
    longest_side: float = field(init=False)
    motion_length: float = field(init=False)  # scales the process noise and the gates
    _measurement_variance: float = field(init=False)
    _agile_process_noise: float = field(init=False)
    _steady_process_noise: float = field(init=False)

    def __post_init__(self) -> None:
        self.steady_state = copy(self.kalman_state)
        self.start_time = self.last_hit_time = self.last_strong_hit_time = self.kalman_state.time
        self.mean_score = self.score
        self._set_size(self.size)

    def _set_size(self, size: complex) -> None:
        noise = self.kalman_state.config
        self.size, self.longest_side = size, max(size.real, size.imag)
        self.motion_length = length = max(self.longest_side, noise.min_length_pixels)
        self._measurement_variance = noise.get_measurement_variance(self.longest_side)
        self._agile_process_noise = (noise.process_noise_std * length) ** 2
        self._steady_process_noise = (noise.steady_process_noise_std * length) ** 2

    @property
    def is_established(self) -> bool:
        return self.hit_count >= self.config.min_hits_to_establish

    @property
    def is_mature(self) -> bool:
        """True if the track moves, or may move, and has a reliable velocity."""
        return self.hit_count >= self.config.min_hits_to_mature and not self.is_stationary

    @property
    def is_coasting(self) -> bool:
        return self.miss_count >= self.config.min_misses_to_coast

    @property
    def is_reacquirable(self) -> bool:
        """True if its object is missing, or the last hit was weak, and no occlusion explains that."""
        is_missing = self.miss_count > 0 or self.last_strong_hit_time < self.last_hit_time
        return is_missing and self.is_mature and not self.is_occluded

    @property
    def stabilized_position(self) -> complex:
        """The measured position with camera motion removed."""
        return self.measured_position - self.camera_offset

    def compensate_camera_motion(self, shift: complex | None) -> None:
        """Move the track by the image's `shift`, or record that the shift is unknown (None)."""
        if shift is None:
            self.unknown_camera_motion_count += 1
        else:
            self.kalman_state.position += shift
            self.steady_state.position += shift
            self.camera_offset += shift

    def rescale_geometry(self, x_scale: float, y_scale: float) -> None:
        """Convert the track to a frame of another size. Its `stabilized_position` does not change."""

        def rescale(vector: complex) -> complex:
            return complex(vector.real * x_scale, vector.imag * y_scale)

        for state in (self.kalman_state, self.steady_state):
            state.position, state.velocity = rescale(state.position), rescale(state.velocity)
        self.camera_offset += rescale(self.measured_position) - self.measured_position
        self.measured_position = rescale(self.measured_position)
        self._set_size(rescale(self.size))
        self.is_predictable = False

    def predict_innovation_variances(self, time: float) -> tuple[float, float]:
        """Return the variance of a detection's offset from the agile and from the steady prediction."""
        return (
            self.kalman_state.predict_variance(time, self._agile_process_noise) + self._measurement_variance,
            self.steady_state.predict_variance(time, self._steady_process_noise) + self._measurement_variance,
        )

    def get_gate_radius(self, time: float) -> float:
        """Return the largest distance in pixels from the predicted position at which a detection matches."""
        return self.compute_gate_radius(self.predict_innovation_variances(time)[0])

    def compute_gate_radius(self, innovation_variance: float) -> float:
        """Return the gate radius in pixels for the agile filter's `innovation_variance`."""
        config = self.config
        if self.is_stationary:
            return config.stationary_gate_radius_pixels
        if self.is_hidden:
            return config.missed_gate_radius_lengths * self.motion_length
        is_missed = self.miss_count and (self.is_mature or self.is_coasting)
        max_lengths = config.missed_gate_radius_lengths if is_missed else config.max_gate_radius_lengths
        return min(config.gate_sigmas * math.sqrt(innovation_variance), max_lengths * self.motion_length)

    def apply_detection(self, time: float, centre: complex, size: complex, score: float) -> None:
        """Update the track with the detection that matched it at `time`."""
        config, length = self.config, self.longest_side
        elapsed_seconds = time - self.last_hit_time
        self.hit_count += 1
        self.is_predictable = self.hit_count >= config.min_hits_to_predict and (
            abs(centre - self.kalman_state.predict_position(time))
            < config.predictable_error_pixels + config.predictable_error_lengths * length
        )
        self._update_filters(time, centre, length)
        time_constant_seconds = (
            config.occluded_size_time_constant_seconds
            if self.is_occluded
            else config.size_time_constant_seconds
        )
        size_weight = max(1 / self.hit_count, 1 - math.exp(-elapsed_seconds / time_constant_seconds))
        self._set_size(self.size + (size - self.size) * size_weight)
        if score >= config.weak_score_fraction * self.mean_score:
            self.last_strong_hit_time = time
        self.mean_score += (score - self.mean_score) / self.hit_count
        self.score += (score - self.score) * config.score_smoothing
        self.measured_position, self.last_hit_time = centre, time
        self.miss_count, self.is_hidden = 0, False
        if self.is_stationary:
            self.is_stationary = abs(self.kalman_state.velocity) < max(
                length, config.min_stationary_length_pixels
            )
            if self.is_stationary:
                self.kalman_state.velocity = self.steady_state.velocity = 0j

    def _update_filters(self, time: float, centre: complex, length: float) -> None:
        config, agile, steady = self.config, self.kalman_state, self.steady_state
        variance = self._measurement_variance
        agile.apply_measurement(time, centre, variance, self._agile_process_noise)
        max_distance_lengths = config.max_filter_distance_lengths
        if self.is_occluded:
            # The error of a merged box persists, so more frames per second must not add information.
            variance += config.occluded_measurement_noise * length**2 / max(time - steady.time, 1e-3)
            max_distance_lengths = config.occluded_max_filter_distance_lengths
        steady.apply_measurement(time, centre, variance, self._steady_process_noise)
        if abs(steady.position - agile.position) > max_distance_lengths * length:
            self.steady_state = copy(agile)

    def apply_miss(self, time: float, is_hidden: bool) -> None:
        """Record that a search at `time` did not detect the object. A hidden object is still reported."""
        self.is_hidden, self.is_predictable = is_hidden, False
        self.miss_count = 1 if is_hidden else self.miss_count + 1
        state = self.kalman_state
        if is_hidden:
            state.time = time
        if is_hidden or (self.is_mature and self.miss_count == self.config.min_misses_to_coast):
            state.position = self.steady_state.predict_position(state.time)
            state.velocity = self.steady_state.velocity

    def continue_from(self, successor: Track) -> None:
        """Take over the position and motion of `successor`, a new track of the same object."""
        self.kalman_state, self.steady_state = successor.kalman_state, successor.steady_state
        self.measured_position = successor.measured_position
        self._set_size(successor.size)
        self.last_hit_time = self.last_strong_hit_time = successor.last_hit_time
        self.score, self.miss_count, self.is_predictable = successor.score, 0, False
        self.unknown_camera_motion_count += 1  # The displacement may be the camera's.

    def is_lost(self, time: float) -> bool:
        """Return True if the track should be deleted at `time`."""
        config, undetected_seconds = self.config, time - self.last_hit_time
        is_missing = self.miss_count >= config.min_misses_to_lose or self.is_hidden
        if not self.is_established:
            return is_missing or undetected_seconds > config.tentative_timeout_seconds
        timeout = config.stationary_timeout_seconds if self.is_stationary else config.lost_timeout_seconds
        max_timeout = config.max_timeout_lifetimes * (self.last_hit_time - self.start_time)
        return is_missing and undetected_seconds > min(timeout, max_timeout)
