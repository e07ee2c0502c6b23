"""Tests of sprite rendering and of the animated shapes."""

from dataclasses import replace

import numpy as np
import pytest

from skypicket.lab.simulation.rendering import (
    OBJECT_KINDS,
    build_view_matrix,
    generate_object_model,
    render_sprite,
)

POSE_ARGUMENTS = {"yaw": 1.0, "pitch": 0.1, "roll": -0.1, "elevation": 0.4, "time": 0.3}


def make_object_model(kind, seed=0):
    return generate_object_model(kind, np.random.default_rng(seed))


@pytest.mark.parametrize("kind", OBJECT_KINDS)
@pytest.mark.parametrize("longest_side", [6, 24, 200])
def test_sprite_is_tightly_cropped_to_requested_size(kind, longest_side):
    for seed in range(12):
        alpha = render_sprite(make_object_model(kind, seed), longest_side=longest_side, **POSE_ARGUMENTS)[
            ..., 3
        ]
        assert max(alpha.shape) == pytest.approx(longest_side, abs=2)
        assert all(edge.any() for edge in (alpha[0], alpha[-1], alpha[:, 0], alpha[:, -1]))


@pytest.mark.parametrize("kind", OBJECT_KINDS)
def test_seed_determines_sprite(kind):
    sprite, same_seed_sprite, other_seed_sprite = (
        render_sprite(make_object_model(kind, seed), longest_side=48, **POSE_ARGUMENTS) for seed in (1, 1, 2)
    )
    assert np.array_equal(sprite, same_seed_sprite)
    assert not np.array_equal(sprite, other_seed_sprite)


@pytest.mark.parametrize("kind", [kind for kind in OBJECT_KINDS if kind != "balloon"])
def test_thermal_sprites_are_grey_and_have_a_hot_part(kind):
    sprite = render_sprite(make_object_model(kind), longest_side=64, thermal=True, **POSE_ARGUMENTS)
    opaque_pixels = sprite[sprite[..., 3] == 255].astype(int)
    assert not np.ptp(opaque_pixels[:, :3], axis=1).any()
    assert opaque_pixels[:, 0].max() > opaque_pixels[:, 0].min() + 30


def test_sprite_is_antialiased_with_straight_alpha():
    sprite = render_sprite(make_object_model("airplane"), longest_side=64, thermal=True, **POSE_ARGUMENTS)
    heat, alpha = sprite[..., 0], sprite[..., 3]
    assert heat[(alpha > 30) & (alpha < 100)].mean() == pytest.approx(heat[alpha == 255].mean(), rel=0.2)


def test_a_drone_is_flat_from_the_side_and_square_from_below():
    render_options = {"longest_side": 60, "yaw": 0, "pitch": 0, "roll": 0, "time": 0}
    assert len(render_sprite(make_object_model("drone"), elevation=0, **render_options)) < 30
    assert len(render_sprite(make_object_model("drone"), elevation=np.pi / 2, **render_options)) > 45


def sample_mesh_heights(kind, seed):
    shape = make_object_model(kind, seed).shape
    return [np.ptp(shape.get_mesh_at(time).vertices[..., 2]) for time in np.arange(0, 4, 0.04)]


@pytest.mark.parametrize("seed", range(6))
def test_wings_flap_while_airframes_are_rigid(seed):
    assert np.ptp(sample_mesh_heights("bird", seed)) > 0.1
    for kind in ("drone", "airplane", "helicopter"):
        assert np.ptp(sample_mesh_heights(kind, seed)) == 0


def compute_span_to_length_ratio(kind, seed):
    length, span, _ = np.ptp(make_object_model(kind, seed).shape.vertices.reshape(-1, 3), axis=0)
    return span / length


def test_fixed_wing_drones_have_longer_wings_than_crewed_airplanes():
    assert make_object_model("fixed_wing_drone").label == "drone"
    assert min(compute_span_to_length_ratio("fixed_wing_drone", seed) for seed in range(30)) > max(
        compute_span_to_length_ratio("airplane", seed) for seed in range(30)
    )


def make_night_model(kind, seed=0):
    return generate_object_model(kind, np.random.default_rng(seed), night=True)


@pytest.mark.parametrize("kind", ["fixed_wing_drone", "airplane"])
def test_navigation_lights_are_red_on_the_left_wing_and_green_on_the_right(kind):
    model = make_night_model(kind)
    steady_lamps = [lamp for lamp in model.lamps if lamp.on_seconds == lamp.period_seconds]
    view_from_behind = {"yaw": np.pi / 2, "pitch": 0, "roll": 0, "elevation": 0, "time": 0}
    sprite = render_sprite(replace(model, lamps=steady_lamps), longest_side=60, **view_from_behind)
    redness = ((sprite[..., 2].astype(int) - sprite[..., 1]) * sprite[..., 3]).sum(axis=0)
    assert redness.argmax() < 15
    assert redness.argmin() > len(redness) - 15


def test_airplane_strobes_flash_40_to_100_times_a_minute():
    view_matrix, times = build_view_matrix(0, 0, 0, 0), np.arange(0, 60, 0.04)
    flash_counts = [
        np.count_nonzero(np.diff([lamp.get_intensity_at(time, view_matrix) for time in times]) > 0)
        for lamp in make_night_model("airplane").lamps
    ]
    assert sum(40 <= count <= 100 for count in flash_counts) == 3  # Two wingtip strobes and the beacon.


def test_landing_light_is_visible_only_from_ahead():
    lamp = next(
        lamp
        for seed in range(10)
        for lamp in make_night_model("airplane", seed).lamps
        if lamp.is_forward_beam
    )
    assert lamp.get_intensity_at(0, build_view_matrix(-np.pi / 2, 0, 0, 0)) == pytest.approx(1)
    assert lamp.get_intensity_at(0, build_view_matrix(np.pi / 2, 0, 0, 0)) == 0


def test_thermal_sprites_show_no_lamps():
    sprite, unlit_sprite = (
        render_sprite(model, longest_side=30, thermal=True, **POSE_ARGUMENTS)
        for model in (make_night_model("drone"), make_object_model("drone"))
    )
    assert np.array_equal(sprite, unlit_sprite)


def test_unknown_kind_raises_value_error():
    with pytest.raises(ValueError, match="kite"):
        make_object_model("kite")
