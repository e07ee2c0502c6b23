"""The fall of parcels, and the scenes that contain one."""

import numpy as np
import pytest

from skypicket.lab.simulation.drop_scenes import DISTURBANCES, create_drop_scene
from skypicket.lab.simulation.dynamics.signals import interpolate_at
from skypicket.lab.simulation.parcels import simulate_fall


def test_fall_matches_closed_form_for_quadratic_drag():
    positions = simulate_fall(np.zeros(3), np.zeros(3), wind=np.zeros(3), terminal_speed=10)
    assert interpolate_at(positions, 2)[2] == pytest.approx(
        -100 / 9.81 * np.log(np.cosh(9.81 * 0.2)), rel=0.01
    )


@pytest.mark.parametrize("seed", range(len(DISTURBANCES)))
def test_parcel_is_carried_until_its_release_and_then_falls(seed):
    drop_scene = create_drop_scene(seed, has_drop=True)
    parcel, drone = drop_scene.parcel, drop_scene.scene.flights[0]
    early, at_release, late = (
        (parcel.get_pose_at(time).position - drone.get_pose_at(time).position)[2]
        for time in parcel.release_time + np.array([-1, 0, 1])
    )
    assert early == pytest.approx(at_release)
    assert late < at_release - 1
    labels = [truth.label for truth in drop_scene.scene.render_frame(parcel.release_time + 0.2).ground_truths]
    assert {"drone", "parcel"} <= set(labels)
