"""Multirotor models in six families of commercial and self-built airframes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from skypicket.lab.simulation.shapes.mesh import (
    Float64Array,
    Material,
    Mesh,
    Rotorcraft,
    build_cylinder,
    build_hull,
    build_pod,
    build_rod,
    generate_rotor,
    make_grey,
    merge_meshes,
    sample_saturated_colour,
)


@dataclass(frozen=True)
class DroneMaterials:
    """One drone's materials."""

    shell: Material
    battery: Material
    carbon: Material
    motor: Material


@dataclass(frozen=True)
class Airframe:
    """A multirotor without its motors and rotors. The motors on the right mirror those on the left."""

    parts: list[Mesh]
    left_motor_positions: list[tuple[float, float, float]]
    rotor_radius: float
    motor_radius: float = 0.025


def generate_shell_quadcopter(materials: DroneMaterials, rng: Generator) -> Airframe:
    """Return a thick one-piece body on two skids, like a DJI Phantom."""
    motor_offset = rng.uniform(0.24, 0.28)
    thickness_scale = rng.uniform(0.85, 1.2)
    leg_height = rng.uniform(0.2, 0.28)
    skid_y = rng.uniform(0.11, 0.16)
    left_parts = [
        build_rod(
            (x * 0.2, 0.05, 0.01), (x, motor_offset, 0.025), 0.04 * thickness_scale, materials.shell, 0.5
        )
        for x in (motor_offset, -motor_offset)
    ]
    left_parts += [
        build_rod((x, 0.07, -0.04), (x * 1.3, skid_y, -leg_height), 0.011, materials.shell)
        for x in (0.07, -0.07)
    ]
    left_parts.append(
        build_rod((0.11, skid_y, -leg_height), (-0.11, skid_y, -leg_height), 0.009, materials.shell)
    )
    parts = [
        build_pod(
            (0, 0, -0.005), (0.15, 0.1 * thickness_scale, 0.062 * thickness_scale), materials.battery, 8
        ),
        merge_meshes(*left_parts).add_mirror_image(),
    ]
    if rng.random() < 0.85:
        parts.append(
            _build_gimbal((0.03, 0, -0.14), 0.04, materials.shell if rng.random() < 0.5 else materials.carbon)
        )
    return Airframe(
        parts, [(motor_offset, motor_offset, 0.03), (-motor_offset, motor_offset, 0.03)], motor_offset * 0.92
    )


def generate_folding_quadcopter(materials: DroneMaterials, rng: Generator) -> Airframe:
    """Return a slim body with high front arms and low rear arms, like a DJI Mavic or Mini."""
    length, width, height = rng.uniform(0.17, 0.24), rng.uniform(0.06, 0.085), rng.uniform(0.04, 0.06)
    front_motor_position = (rng.uniform(0.2, 0.25), rng.uniform(0.28, 0.33), 0.03)
    rear_motor_position = (-rng.uniform(0.23, 0.28), 0.27, -0.03)
    outline = [(-1, 0), (-0.92, 0.7), (-0.2, 1), (0.65, 0.95), (1, 0.55), (1.02, 0)]
    body = build_hull([(x * length, 0, r * width, r * height) for x, r in outline], materials.battery)
    arm_radius = rng.uniform(0.013, 0.021)
    left_mesh = merge_meshes(
        build_rod(
            (length * 0.45, width * 0.8, 0.015), front_motor_position, arm_radius, materials.shell, 0.75
        ),
        build_rod(
            (-length * 0.4, width * 0.8, -0.035), rear_motor_position, arm_radius, materials.shell, 0.75
        ),
        build_rod(
            front_motor_position,
            (front_motor_position[0], front_motor_position[1], -rng.uniform(0.05, 0.09)),
            0.012,
            materials.shell,
            0.6,
        ),
    )
    camera = build_pod((length * 0.9, 0, -height * 0.8), (0.035, 0.035, 0.03), materials.carbon, 4)
    return Airframe(
        [body, left_mesh.add_mirror_image(), camera],
        [front_motor_position, rear_motor_position],
        rng.uniform(0.19, 0.23),
    )


def generate_cinema_quadcopter(materials: DroneMaterials, rng: Generator) -> Airframe:
    """Return two booms raised in a V above a suspended camera, like a DJI Inspire."""
    motor_z = rng.uniform(0.06, 0.12) if rng.random() < 0.8 else -0.06
    motor_positions = [(0.25, 0.28, motor_z), (-0.25, 0.26, motor_z)]
    profile = [(-0.24, 0.02, 0, 0), (-0.13, 0, 0.055, 0.055), (0.08, 0, 0.065, 0.06), (0.23, -0.04, 0, 0)]
    left_parts = [build_rod((0, 0.04, -0.01), (0, 0.27, motor_z), 0.016, materials.carbon)]
    left_parts.append(build_rod(motor_positions[0], motor_positions[1], 0.014, materials.carbon))
    left_parts += [
        build_rod((x, y, z), (x * 1.1, y + 0.02, z - 0.13), 0.014, materials.carbon, 0.5)
        for x, y, z in motor_positions
    ]
    parts = [
        build_hull(profile, materials.battery),
        merge_meshes(*left_parts).add_mirror_image(),
        _build_gimbal((0.14, 0, -0.13), 0.045, materials.carbon),
    ]
    return Airframe(parts, motor_positions, 0.22, 0.03)


def generate_industrial_quadcopter(materials: DroneMaterials, rng: Generator) -> Airframe:
    """Return a box with tubular arms and tall legs, like a DJI Matrice."""
    motor_offset, motor_z = rng.uniform(0.26, 0.31), rng.uniform(-0.02, 0.06)
    motor_positions = [(motor_offset, motor_offset, motor_z), (-motor_offset, motor_offset, motor_z)]
    arms = merge_meshes(
        *(build_rod((x * 0.25, 0.04, 0), (x, y, z), 0.013, materials.carbon) for x, y, z in motor_positions)
    )
    body = build_pod((0, 0, 0), (rng.uniform(0.1, 0.16), rng.uniform(0.06, 0.09), 0.05), materials.battery, 4)
    parts = [
        body,
        arms.add_mirror_image(),
        _generate_landing_gear(materials, rng),
        _build_gimbal((0.12, 0, -0.11), 0.04, materials.carbon),
    ]
    return Airframe(parts, motor_positions, motor_offset * 0.8, 0.03)


def generate_racing_quadcopter(materials: DroneMaterials, rng: Generator) -> Airframe:
    """Return a bare carbon X-frame with a battery and, in half of the cases, an action camera."""
    motor_positions = [(0.25, rng.uniform(0.25, 0.31), 0.0), (-0.25, 0.27, 0.0)]
    arms = merge_meshes(
        *(
            build_rod((x * 0.2, 0.02, 0), (x, y, z), 0.017, materials.carbon, 0.7)
            for x, y, z in motor_positions
        )
    )
    parts = [
        arms.add_mirror_image(),
        build_pod((0, 0, 0.025), (0.2, 0.055, 0.035), materials.carbon, 4),
        build_pod(
            (-0.03, 0, 0.11 if rng.random() < 0.7 else -0.06), (0.12, 0.05, 0.045), materials.battery, 4
        ),
        build_rod((-0.18, 0, 0.05), (-0.3, 0, 0.17), 0.008, materials.carbon),
    ]
    if rng.random() < 0.5:
        parts.append(build_pod((0.15, 0, 0.13), (0.04, 0.08, 0.06), materials.shell, 4))
    return Airframe(parts, motor_positions, 0.2, 0.038)


def generate_heavy_lift_multirotor(materials: DroneMaterials, rng: Generator) -> Airframe:
    """Return a round hub with four, six or eight arms."""
    arm_pair_count = int(rng.choice([2, 3, 3, 4]))
    angles = (np.arange(arm_pair_count) + 0.5) * np.pi / arm_pair_count
    motor_z, hub_radius = rng.uniform(0, 0.05), rng.uniform(0.08, 0.13)
    motor_positions = [
        (float(0.37 * np.cos(angle)), float(0.37 * np.sin(angle)), motor_z) for angle in angles
    ]
    arms = merge_meshes(
        *(build_rod((x * 0.2, y * 0.2, 0), (x, y, z), 0.011, materials.carbon) for x, y, z in motor_positions)
    )
    parts = [
        build_pod(
            (0, 0, 0.01), (hub_radius * 1.1, hub_radius, rng.uniform(0.035, 0.06)), materials.battery, 8
        ),
        arms.add_mirror_image(),
    ]
    parts.append(build_rod((-0.04, 0, 0.04), (-0.04, 0, 0.14), 0.005, materials.carbon))
    parts.append(build_cylinder((-0.04, 0, 0.14), 0.02, 0.012, materials.shell))
    if rng.random() < 0.85:
        parts.append(_generate_landing_gear(materials, rng))
    if rng.random() < 0.7:
        parts.append(_build_gimbal((0.02, 0, -0.14), rng.uniform(0.035, 0.06), materials.carbon))
    return Airframe(parts, motor_positions, 0.33 * np.sin(np.pi / 2 / arm_pair_count))


# Each family's generator, its probability, and the probabilities of a white, grey, black or coloured shell.
AIRFRAME_FAMILIES: list[tuple[Callable[[DroneMaterials, Generator], Airframe], float, list[float]]] = [
    (generate_shell_quadcopter, 0.27, [0.8, 0.03, 0.12, 0.05]),
    (generate_folding_quadcopter, 0.3, [0.2, 0.5, 0.23, 0.07]),
    (generate_cinema_quadcopter, 0.1, [0.45, 0.3, 0.25, 0]),
    (generate_industrial_quadcopter, 0.1, [0.05, 0.3, 0.6, 0.05]),
    (generate_racing_quadcopter, 0.09, [0.05, 0.15, 0.5, 0.3]),
    (generate_heavy_lift_multirotor, 0.14, [0.15, 0.15, 0.55, 0.15]),
]


def generate_multirotor(rng: Generator) -> Rotorcraft:
    """Return a drone of a random family, with random materials, propeller guards and payload."""
    generate_airframe, _, colour_probabilities = AIRFRAME_FAMILIES[
        rng.choice(len(AIRFRAME_FAMILIES), p=[probability for _, probability, _ in AIRFRAME_FAMILIES])
    ]
    materials = _sample_materials(colour_probabilities, rng)
    airframe = generate_airframe(materials, rng)
    left_positions, motor_height = np.array(airframe.left_motor_positions), airframe.motor_radius * 1.6
    left_parts = [
        build_cylinder(position, airframe.motor_radius, motor_height, materials.motor)
        for position in left_positions
    ]
    if rng.random() < 0.1:
        left_parts += [
            _build_propeller_guard(position, airframe.rotor_radius * 1.08, motor_height, materials.shell)
            for position in left_positions
        ]
    parts = [*airframe.parts, merge_meshes(*left_parts).add_mirror_image()]
    if rng.random() < 0.07:
        payload_material = Material(
            (0.3, 0.45, 0.6) if rng.random() < 0.5 else make_grey(rng.random()), materials.carbon.heat
        )
        parts.append(build_pod((0, 0, -0.17), (0.09, 0.07, rng.uniform(0.04, 0.08)), payload_material, 4))
    blade_material = (
        materials.shell
        if generate_airframe in (generate_shell_quadcopter, generate_racing_quadcopter)
        else materials.carbon
    )
    blade_material = blade_material._replace(heat=materials.carbon.heat * 0.8)
    rotor = generate_rotor(
        airframe.rotor_radius,
        airframe.rotor_radius * 0.22,
        3 if generate_airframe is generate_racing_quadcopter else 2,
        blade_material,
        rng,
    )
    hub_positions = np.concatenate([left_positions, left_positions[::-1] * (1, -1, 1)]) + np.array(
        [0, 0, motor_height + 0.005]
    )
    radians_per_second = rng.uniform(400, 700, len(hub_positions)) * (-1) ** np.arange(len(hub_positions))
    return Rotorcraft(merge_meshes(*parts), rotor, hub_positions, radians_per_second)


def _sample_materials(colour_probabilities: list[float], rng: Generator) -> DroneMaterials:
    colours = [
        make_grey(rng.uniform(0.85, 1)),
        make_grey(rng.uniform(0.25, 0.6)),
        make_grey(rng.uniform(0.05, 0.18)),
        sample_saturated_colour(rng),
    ]
    colour, heat = colours[rng.choice(4, p=colour_probabilities)], rng.uniform(0.45, 0.75)
    return DroneMaterials(
        shell=Material(colour, heat),
        battery=Material(colour, rng.uniform(heat + 0.1, 1)),
        carbon=Material(make_grey(rng.uniform(0.06, 0.2)), heat * 0.9),
        motor=Material(
            colour if rng.random() < 0.4 else make_grey(rng.uniform(0.08, 0.5)), rng.uniform(0.85, 1)
        ),
    )


def _build_gimbal(centre: tuple[float, float, float], radius: float, material: Material) -> Mesh:
    camera = build_pod(centre, (radius, radius, radius * 0.8), material._replace(heat=material.heat + 0.2), 4)
    return merge_meshes(build_rod((centre[0], 0, -0.03), centre, radius * 0.35, material), camera)


def _generate_landing_gear(materials: DroneMaterials, rng: Generator) -> Mesh:
    skid_y, skid_z = rng.uniform(0.12, 0.19), -rng.uniform(0.2, 0.3)
    strut = build_rod((0, 0.05, -0.03), (0, skid_y, skid_z), 0.01, materials.carbon)
    return merge_meshes(
        strut, build_rod((0.15, skid_y, skid_z), (-0.15, skid_y, skid_z), 0.008, materials.carbon)
    ).add_mirror_image()


def _build_propeller_guard(
    motor_position: Float64Array, radius: float, height: float, material: Material
) -> Mesh:
    angles = np.arctan2(motor_position[1], motor_position[0]) + np.linspace(-1.5, 1.5, 5)
    rim = motor_position + np.stack(
        [radius * np.cos(angles), radius * np.sin(angles), np.full(5, height)], axis=1
    )
    bars = [build_rod(rim[index], rim[index + 1], 0.006, material) for index in range(4)]
    return merge_meshes(*bars, *(build_rod(motor_position, point, 0.005, material) for point in rim[::2]))
