"""Balloons: party balloons, alone or in a bunch, and weather balloons with a radiosonde."""

import numpy as np
from numpy.random import Generator

from skypicket.lab.simulation.shapes.mesh import (
    X_AXIS,
    Y_AXIS,
    Material,
    Mesh,
    build_loft,
    build_pod,
    build_rod,
    make_grey,
    merge_meshes,
    sample_saturated_colour,
)

ENVELOPE_PROFILE = ((-1, 0.05), (-0.6, 0.65), (0, 1), (0.5, 0.92), (0.85, 0.55), (1, 0))  # z and radius


def generate_balloon(rng: Generator) -> Mesh:
    """Return one or three random balloons, about 1 tall with their tether."""
    envelope_count, heat = rng.choice([1, 1, 1, 3]), rng.uniform(0.45, 0.7)
    half_height = 0.38 if envelope_count == 1 else 0.22
    half_width = half_height * rng.uniform(0.75, 1)
    parts = []
    for centre in rng.normal((0, 0, 0.12), 0.07 * (envelope_count - 1), (envelope_count, 3)):
        colour = sample_saturated_colour(rng) if rng.random() < 0.6 else make_grey(rng.uniform(0.1, 1))
        sections = [(0, 0, z * half_height, r * half_width, r * half_width) for z, r in ENVELOPE_PROFILE]
        parts += [
            build_loft(sections, X_AXIS, Y_AXIS, Material(colour, heat), side_count=10).translate_by(centre),
            build_rod(centre - np.array([0, 0, half_height]), (0, 0, -0.5), 0.004, Material(colour, heat)),
        ]
    if rng.random() < 0.25:
        parts.append(build_pod((0, 0, -0.5), (0.04, 0.04, 0.04), Material(make_grey(0.9), 0.8), 4))
    return merge_meshes(*parts)
