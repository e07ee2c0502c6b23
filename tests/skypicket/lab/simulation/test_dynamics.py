"""Tests that trajectories are physically plausible, and have the properties that their names promise."""

import numpy as np
import pytest

from skypicket.lab.simulation.dynamics import aircraft, birds, camera_motion, rotorcraft
from skypicket.lab.simulation.dynamics.behaviours import BEHAVIOURS_BY_KIND
from skypicket.lab.simulation.dynamics.signals import STEP_SECONDS, differentiate_signal, make_sample_times
from skypicket.lab.simulation.dynamics.trajectory import GRAVITY, Conditions, sample_wind
from skypicket.lab.simulation.shapes.birds import generate_bird
from skypicket.lab.simulation.shapes.mesh import build_rotation_matrix

TIMES = make_sample_times(20)
# The maximum speed over the ground in m/s, and the maximum acceleration in multiples of gravity.
LIMITS_BY_KIND = {
    "drone": (18, 1),
    "fixed_wing_drone": (40, 2),
    "bird": (32, 5),
    "bat": (26, 5),
    "airplane": (265, 0.5),
    "helicopter": (85, 0.5),
    "balloon": (13, 0.3),
}


def plan_in_calm_air(plan_trajectory, seed, size_metres=1):
    return plan_trajectory(Conditions(TIMES, np.zeros(3), size_metres), np.random.default_rng(seed))


def compute_accelerations(trajectory):
    return differentiate_signal(differentiate_signal(trajectory.positions))


@pytest.mark.parametrize("kind", BEHAVIOURS_BY_KIND)
def test_speed_and_acceleration_are_within_physical_limits(kind):
    max_speed, max_load_factor = LIMITS_BY_KIND[kind]
    rng = np.random.default_rng(0)
    for behaviour in BEHAVIOURS_BY_KIND[kind] * 10:
        conditions = Conditions(TIMES, sample_wind(rng), rng.uniform(*behaviour.size_range_metres))
        trajectory = behaviour.plan_trajectory(conditions, rng)
        assert np.linalg.norm(differentiate_signal(trajectory.positions), axis=1).max() < max_speed
        assert np.linalg.norm(compute_accelerations(trajectory), axis=1).max() < max_load_factor * GRAVITY


@pytest.mark.parametrize("seed", range(5))
def test_station_keeping_drifts_by_centimetres_to_metres(seed):
    assert 0.02 < np.ptp(plan_in_calm_air(rotorcraft.plan_station_keeping, seed).positions, axis=0).max() < 4


@pytest.mark.parametrize(
    "plan_trajectory",
    [rotorcraft.plan_piloted_flight, aircraft.plan_fixed_wing_orbit, birds.plan_soaring_flight],
)
def test_lift_tilts_towards_the_acceleration(plan_trajectory):
    trajectory = plan_in_calm_air(plan_trajectory, seed=0)
    up_axes = np.array([build_rotation_matrix(*attitude)[:, 2] for attitude in trajectory.attitudes])
    assert np.corrcoef(up_axes[:, 0], compute_accelerations(trajectory)[:, 0])[0, 1] > 0.7


def test_soaring_bird_circles_without_flapping():
    trajectory = plan_in_calm_air(birds.plan_soaring_flight, seed=0)
    assert np.ptp(trajectory.attitudes[:, 0]) > np.pi
    assert trajectory.flap_strength == 0


def test_bounding_bird_falls_while_its_wings_are_folded():
    trajectory = plan_in_calm_air(birds.plan_bounding_flight, seed=0, size_metres=0.3)
    vertical_accelerations = compute_accelerations(trajectory)[:, 2]
    assert vertical_accelerations[trajectory.wing_extension < 0.3].mean() < -0.6 * GRAVITY


@pytest.mark.parametrize(("wingspan_metres", "expected_hertz"), [(0.3, 11), (1.4, 3)])
def test_body_oscillates_at_a_frequency_that_falls_with_the_wingspan(wingspan_metres, expected_hertz):
    rng, conditions = np.random.default_rng(0), Conditions(TIMES, np.zeros(3), wingspan_metres)
    trajectory = birds.plan_flapping_flight(conditions, rng)
    _, flapping_trajectory = birds.add_wing_beat(generate_bird(rng), trajectory, conditions, rng)
    spectrum = np.abs(np.fft.rfft((flapping_trajectory.positions - trajectory.positions)[:, 2]))
    frequency = np.fft.rfftfreq(len(TIMES), STEP_SECONDS)[spectrum.argmax()]
    assert frequency == pytest.approx(expected_hertz, rel=0.25)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("pixels_per_second", [10, 600])
def test_pan_tilt_unit_lags_its_target_but_keeps_it_in_view(seed, pixels_per_second):
    target_offsets = np.outer(TIMES, (pixels_per_second, 0))
    view_offsets = camera_motion.plan_pan_tilt(TIMES, target_offsets, 256, np.random.default_rng(seed))
    lag_pixels = (target_offsets - view_offsets)[10:, 0]
    assert 0 < lag_pixels.min() <= lag_pixels.max() < 128
