"""Fixed-wing drones: flying wings, and small planes with a conventional, V or twin-boom tail.

Unlike crewed aircraft they have no cabin, nacelles or undercarriage, and the wingspan is about twice the
length.
"""

import numpy as np
from numpy.random import Generator

from skypicket.lab.simulation.shapes.mesh import (
    Y_AXIS,
    Material,
    Mesh,
    build_aerofoil,
    build_disc_sector,
    build_pod,
    build_rod,
    build_rotation_matrix,
    make_grey,
    merge_meshes,
    sample_saturated_colour,
)

MOTOR_MATERIAL = Material(make_grey(0.15), 1)
PROPELLER_MATERIAL = Material(make_grey(0.15), 0.4, 0.2)


def generate_fixed_wing_drone(rng: Generator) -> Mesh:
    """Return a random flying wing or tailed plane with a wingspan of 1."""
    colours = [make_grey(rng.uniform(0.8, 1)), make_grey(rng.uniform(0.3, 0.6)), make_grey(0.1)]
    # Foam insulates, so only the motor and the battery bay are warm.
    skin_material = Material(colours[rng.choice(3, p=[0.45, 0.3, 0.25])], rng.uniform(0.4, 0.6))
    trim_material = (
        skin_material._replace(colour=sample_saturated_colour(rng)) if rng.random() < 0.4 else skin_material
    )
    generate_airframe = _generate_flying_wing if rng.random() < 0.45 else _generate_tailed_plane
    return generate_airframe(skin_material, trim_material, rng)


def _generate_flying_wing(skin_material: Material, trim_material: Material, rng: Generator) -> Mesh:
    root_chord, tip_chord, sweep = rng.uniform(0.28, 0.46), rng.uniform(0.1, 0.18), rng.uniform(0.12, 0.26)
    wing = build_aerofoil([(0.08, 0, 0, root_chord), (0.08 - sweep, 0.5, 0, tip_chord)], skin_material)
    winglet = build_aerofoil(
        [(0.08 - sweep, 0.5, -0.015, tip_chord), (0.03 - sweep, 0.5, rng.uniform(0.05, 0.1), tip_chord / 2)],
        trim_material,
        up_axis=Y_AXIS,
    )
    battery_bay = build_pod(
        (0.1, 0, 0.005), (root_chord * 0.55, rng.uniform(0.04, 0.07), 0.03), trim_material._replace(heat=0.8)
    )
    return merge_meshes(
        merge_meshes(wing, winglet).add_mirror_image(),
        battery_bay,
        _build_motor(0.06 - root_chord / 2, 0.01, rng),
    )


def _generate_tailed_plane(skin_material: Material, trim_material: Material, rng: Generator) -> Mesh:
    chord, tail_x, radius = rng.uniform(0.085, 0.135), -rng.uniform(0.24, 0.34), rng.uniform(0.028, 0.042)
    tail_type = rng.choice(["conventional", "v", "twin_boom"], p=[0.35, 0.45, 0.2])
    boom_y = 0.11 if tail_type == "twin_boom" else 0
    bend_station = (0.05, 0.38, radius, chord * 0.9)
    left_parts = [
        build_aerofoil([(0.05, 0, radius, chord), bend_station], skin_material),
        build_aerofoil([bend_station, (0.04, 0.5, radius + rng.uniform(0, 0.03), chord / 2)], trim_material),
        build_rod((0, boom_y, 0.01), (tail_x, boom_y, 0.01), rng.uniform(0.005, 0.011), skin_material),
    ]
    if tail_type == "conventional":
        left_parts += [
            build_aerofoil([(tail_x, 0, 0.01, 0.075), (tail_x, 0.13, 0.01, 0.05)], trim_material),
            build_aerofoil([(tail_x, 0, 0, 0.08), (tail_x - 0.02, 0, 0.1, 0.05)], trim_material, Y_AXIS),
        ]
    else:
        # Between twin booms the V is inverted.
        tip_y = 0.11 - boom_y
        left_parts.append(
            build_aerofoil([(tail_x, boom_y, 0.01, 0.08), (tail_x - 0.02, tip_y, 0.1, 0.055)], trim_material)
        )
    has_pusher_motor = tail_type == "twin_boom" or rng.random() < 0.5
    return merge_meshes(
        merge_meshes(*left_parts).add_mirror_image(),
        build_pod((0.08, 0, 0), (0.14, radius, radius), skin_material._replace(heat=0.75)),
        _build_motor(-0.07, 0.03, rng) if has_pusher_motor else _build_motor(0.23, 0, rng),
    )


def _build_motor(x: float, z: float, rng: Generator) -> Mesh:
    """Return a motor with a blurred propeller, on the centre line."""
    propeller = build_disc_sector(rng.uniform(0.06, 0.1), PROPELLER_MATERIAL).rotate_by(
        build_rotation_matrix(pitch=np.pi / 2)
    )
    motor = build_pod((0, 0, 0), (0.022, 0.016, 0.016), MOTOR_MATERIAL, 4)
    return merge_meshes(motor, propeller).translate_by((x, 0, z))
