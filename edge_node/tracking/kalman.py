"""Constant-velocity Kalman filter with time in seconds."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class KalmanConfig:
    """Noise model. It scales with the object's length (about 0.35 m), so it holds at any distance."""

    initial_velocity_std: float = 18.0
    """Lengths per second. Higher values match faster objects on their second detection."""
    process_noise_std: float = 7.0
    """Velocity drift over one second, in lengths per second. Higher values follow sharper turns."""
    steady_process_noise_std: float = 0.3
    """The same for a track's second filter. Lower values extrapolate an older velocity across occlusions."""
    min_length_pixels: float = 12.0
    """Lower bound of the length that scales these. Below it, camera shake dominates the object's motion."""
    measurement_std_pixels: float = 0.7
    """Constant part of a detection's position error. Higher values smooth more and lag more."""
    measurement_std_lengths: float = 0.05
    """Part of a detection's position error that is proportional to the object's size."""

    def get_measurement_variance(self, longest_side: float) -> float:
        """Return the variance of a detection's centre along one axis, in square pixels."""
        return (self.measurement_std_pixels + self.measurement_std_lengths * longest_side) ** 2


@dataclass(slots=True)
class KalmanState:
    """Position and velocity at `time`. Both axes have the same noise, so they share one covariance."""

    config: KalmanConfig
    time: float
    position: complex
    velocity: complex
    position_variance: float
    covariance: float
    velocity_variance: float

    @classmethod
    def from_measurement(
        cls, config: KalmanConfig, time: float, position: complex, longest_side: float
    ) -> KalmanState:
        """Return the initial state of an object detected at `position`, with zero velocity."""
        velocity_std = config.initial_velocity_std * max(longest_side, config.min_length_pixels)
        position_variance = config.get_measurement_variance(longest_side)
        return cls(config, time, position, 0j, position_variance, 0.0, velocity_std**2)

    def predict_position(self, time: float) -> complex:
        return self.position + self.velocity * (time - self.time)

    def predict_variance(self, time: float, process_noise: float) -> float:
        """Return the position variance at `time`. `process_noise` is velocity variance per second."""
        step = time - self.time
        return self.position_variance + step * (
            2 * self.covariance + step * (self.velocity_variance + process_noise * step / 3)
        )

    def apply_measurement(
        self, time: float, position: complex, measurement_variance: float, process_noise: float
    ) -> None:
        """Advance the state to `time` (the prediction step) and correct it (the update step)."""
        step, variance = time - self.time, self.predict_variance(time, process_noise)
        covariance = self.covariance + step * (self.velocity_variance + process_noise * step / 2)
        innovation = position - self.position - self.velocity * step
        innovation_variance = variance + measurement_variance
        residual_gain = measurement_variance / innovation_variance
        velocity_gain = covariance / innovation_variance
        self.time = time
        self.position = position - residual_gain * innovation
        self.velocity += velocity_gain * innovation
        self.position_variance = variance * residual_gain
        self.covariance = covariance * residual_gain
        self.velocity_variance += process_noise * step - velocity_gain * covariance
