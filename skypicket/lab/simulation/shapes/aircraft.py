"""Crewed aircraft: airliners, light planes and helicopters."""

import numpy as np
from numpy.random import Generator

from skypicket.lab.simulation.shapes.mesh import (
    Y_AXIS,
    Material,
    Mesh,
    Rotorcraft,
    build_aerofoil,
    build_disc_sector,
    build_hull,
    build_pod,
    build_rod,
    build_rotation_matrix,
    generate_rotor,
    make_grey,
    merge_meshes,
    sample_saturated_colour,
)

GLASS_MATERIAL = Material((0.16, 0.12, 0.1), 0.45)
TYRE_MATERIAL = Material(make_grey(0.1), 0.5)


def generate_airplane(rng: Generator) -> Mesh:
    """Return a random airliner or light aircraft."""
    skin_material = Material(
        make_grey(rng.uniform(0.8, 1) if rng.random() < 0.8 else rng.uniform(0.3, 0.6)), rng.uniform(0.5, 0.8)
    )
    livery_material = (
        skin_material._replace(colour=sample_saturated_colour(rng)) if rng.random() < 0.7 else skin_material
    )
    return (
        _generate_airliner(skin_material, livery_material, rng)
        if rng.random() < 0.65
        else _generate_light_aircraft(skin_material, livery_material, rng)
    )


def _generate_airliner(skin_material: Material, livery_material: Material, rng: Generator) -> Mesh:
    radius, half_span, sweep = rng.uniform(0.04, 0.055), rng.uniform(0.42, 0.52), rng.uniform(0.08, 0.24)
    outline = [
        (-0.5, 0.5, 0.15),
        (-0.27, 0, 1),
        (0.05, 0, 1),
        (0.36, 0, 1),
        (0.45, -0.2, 0.65),
        (0.5, -0.3, 0),
    ]
    fuselage = build_hull([(x, z * radius, r * radius, r * radius) for x, z, r in outline], skin_material, 8)
    wing_material = Material(make_grey(rng.uniform(0.55, 0.85)), skin_material.heat * 0.85)
    wing_stations = [
        (0.02, radius * 0.7, -0.025, 0.2),
        (0.04 - sweep * 0.3, half_span * 0.35, -0.015, 0.11),
        (-sweep, half_span, 0.025, 0.035),
    ]
    has_rear_engines = rng.random() < 0.25
    tail_height = 0.2 if has_rear_engines else 0.025
    left_parts = [
        build_aerofoil(wing_stations, wing_material),
        build_aerofoil(
            [(-0.44, 0, tail_height, 0.1), (-0.51, 0.17, tail_height + 0.01, 0.035)], wing_material
        ),
    ]
    engine_positions = (
        [(-0.3, radius + 0.03, 0.025)] if has_rear_engines else [(0.11, half_span * 0.33, -0.055)]
    )
    if not has_rear_engines and rng.random() < 0.2:
        engine_positions.append((0.11 - sweep * 0.5, half_span * 0.62, -0.04))
    for x, y, z in engine_positions:
        left_parts.append(build_pod((x, y, z), (0.055, 0.026, 0.026), livery_material._replace(heat=0.9)))
        left_parts.append(
            build_rod((x - 0.04, y, z), (x - 0.09, y, z), 0.016, Material(make_grey(0.3), 1), 0.5)
        )
    if rng.random() < 0.3:
        left_parts.append(build_rod((-0.04, 0.08, -0.03), (-0.04, 0.08, -0.1), 0.01, TYRE_MATERIAL))
        left_parts.append(build_rod((0.36, 0, -0.03), (0.36, 0, -0.1), 0.006, TYRE_MATERIAL))
    fin = build_aerofoil([(-0.37, 0, 0.03, 0.17), (-0.48, 0, 0.21, 0.055)], livery_material, up_axis=Y_AXIS)
    return merge_meshes(fuselage, merge_meshes(*left_parts).add_mirror_image(), fin)


def _generate_light_aircraft(skin_material: Material, livery_material: Material, rng: Generator) -> Mesh:
    wing_z, chord = (0.065 if rng.random() < 0.55 else -0.035), rng.uniform(0.12, 0.16)
    cabin_profile = [
        (-0.48, 0.02, 0.006, 0.015),
        (-0.08, 0, 0.04, 0.045),
        (0.1, 0.005, 0.05, 0.06),
        (0.17, -0.01, 0.045, 0.042),
    ]
    nose = build_hull(
        [cabin_profile[-1], (0.28, -0.01, 0.03, 0.03), (0.31, -0.01, 0, 0)], livery_material._replace(heat=1)
    )
    left_parts = [
        build_aerofoil(
            [
                (0.06, 0, wing_z, chord),
                (0.06, 0.25, wing_z + 0.01, chord),
                (0.06, 0.5, wing_z + 0.025, chord * 0.7),
            ],
            skin_material,
        ),
        build_aerofoil([(-0.42, 0, 0.02, 0.1), (-0.43, 0.16, 0.02, 0.06)], skin_material),
    ]
    if rng.random() < 0.75:
        left_parts += [
            build_rod((0.04, 0.03, -0.04), (0.03, 0.1, -0.11), 0.005, skin_material),
            build_pod((0.03, 0.1, -0.115), (0.028, 0.01, 0.018), TYRE_MATERIAL, 4),
        ]
        left_parts.append(build_rod((0.23, 0, -0.03), (0.24, 0, -0.125), 0.008, TYRE_MATERIAL))
    propeller = (
        build_disc_sector(0.085, Material(make_grey(0.2), 0.5, 0.2))
        .rotate_by(build_rotation_matrix(pitch=np.pi / 2))
        .translate_by((0.3, 0, -0.01))
    )
    fin = build_aerofoil([(-0.39, 0, 0.02, 0.15), (-0.47, 0, 0.16, 0.06)], livery_material, up_axis=Y_AXIS)
    canopy = build_pod((0.08, 0, 0.035), (0.1, 0.05, 0.027), GLASS_MATERIAL)
    return merge_meshes(
        build_hull(cabin_profile, skin_material),
        nose,
        merge_meshes(*left_parts).add_mirror_image(),
        propeller,
        fin,
        canopy,
    )


def generate_helicopter(rng: Generator) -> Rotorcraft:
    """Return a random single-rotor helicopter."""
    colours = [
        sample_saturated_colour(rng),
        make_grey(rng.uniform(0.7, 1)),
        make_grey(rng.uniform(0.08, 0.35)),
        (0.18, 0.26, 0.22),
    ]
    skin_material = Material(colours[rng.integers(len(colours))], rng.uniform(0.55, 0.8))
    length, width, height = rng.uniform(0.17, 0.27), rng.uniform(0.055, 0.08), rng.uniform(0.06, 0.085)
    outline = [
        (-1, 0.35, 0.3),
        (-0.55, 0, 0.95),
        (0.1, 0, 1),
        (0.5, 0, 0.95),
        (0.85, -0.25, 0.6),
        (1, -0.4, 0),
    ]
    cabin_profile = [(x * length, z * height, r * width, r * height) for x, z, r in outline]
    tail_x, hub_z = -rng.uniform(0.52, 0.6), height + rng.uniform(0.055, 0.08)
    tail_rotor = build_disc_sector(rng.uniform(0.05, 0.09), Material(make_grey(0.15), 0.5, 0.25)).rotate_by(
        build_rotation_matrix(roll=np.pi / 2)
    )
    parts = [
        build_hull(cabin_profile[:4], skin_material, 8),
        build_hull(cabin_profile[3:], GLASS_MATERIAL if rng.random() < 0.7 else skin_material, 8),
        build_rod((-length * 0.9, 0, height * 0.35), (tail_x, 0, 0.045), height * 0.3, skin_material, 0.4),
        build_pod((-0.04, 0, height), (length * 0.55, width * 0.6, 0.03), skin_material._replace(heat=1)),
        build_rod((0, 0, height), (0, 0, hub_z), 0.01, TYRE_MATERIAL._replace(heat=0.9)),
        build_aerofoil(
            [
                (tail_x - 0.01, 0, -0.01, 0.03),
                (tail_x + 0.01, 0, 0.045, 0.07),
                (tail_x - 0.04, 0, 0.15, 0.035),
            ],
            skin_material,
            up_axis=Y_AXIS,
        ),
        build_aerofoil(
            [(tail_x + 0.12, 0, 0.04, 0.045), (tail_x + 0.12, 0.09, 0.04, 0.035)], skin_material
        ).add_mirror_image(),
        tail_rotor.translate_by((tail_x - 0.01, 0.02, 0.07)),
    ]
    if rng.random() < 0.7:
        skid_y, skid_z = width * 1.25, -height - 0.04
        struts = [
            build_rod((x, width * 0.6, -height * 0.8), (x, skid_y, skid_z), 0.005, TYRE_MATERIAL)
            for x in (0.08, -0.07)
        ]
        parts.append(
            merge_meshes(
                *struts, build_rod((0.16, skid_y, skid_z), (-0.11, skid_y, skid_z), 0.005, TYRE_MATERIAL)
            ).add_mirror_image()
        )
    rotor = generate_rotor(
        0.48, 0.04, int(rng.integers(2, 6)), Material(make_grey(0.12), 0.5), rng, blur_probability=0.15
    )
    return Rotorcraft(merge_meshes(*parts), rotor, np.array([[0, 0, hub_z]]), rng.uniform(30, 45, 1))
