"""Bird and bat models with two-segment wings that alternate between flapping and gliding."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skypicket.lab.simulation.shapes.mesh import (
    Colour,
    Material,
    Mesh,
    build_aerofoil,
    build_hull,
    make_grey,
    merge_meshes,
)

SHOULDER_Y, WRIST_Y = 0.03, 0.23


class Species(NamedTuple):
    """Colours, proportions and wingbeat of one species. Lengths are fractions of the wingspan."""

    body_colour: Colour
    wing_colour: Colour
    wing_tip_colour: Colour
    body_length: float
    body_radius: float
    chord: float
    tip_chord: float
    sweep: float
    tail_length: float
    tail_fork: float
    beats_per_second: tuple[float, float]
    gliding_fraction: float


_BROWN, _DARK_BROWN, _NAVY = (0.2, 0.3, 0.42), (0.1, 0.15, 0.22), (0.2, 0.1, 0.07)
SPECIES = {
    "gull": Species(
        make_grey(0.95), make_grey(0.72), make_grey(0.15), 0.34, 0.045, 0.13, 0.1, 0.11, 0.09, 0, (3, 4), 0.4
    ),
    "crow": Species(
        make_grey(0.08),
        make_grey(0.09),
        make_grey(0.07),
        0.38,
        0.055,
        0.2,
        0.5,
        0.03,
        0.17,
        0,
        (3.5, 5),
        0.15,
    ),
    "pigeon": Species(
        make_grey(0.45), make_grey(0.55), make_grey(0.25), 0.4, 0.07, 0.19, 0.15, 0.1, 0.15, 0, (5, 8), 0.15
    ),
    "raptor": Species(_BROWN, _BROWN, _DARK_BROWN, 0.28, 0.048, 0.21, 0.6, 0.0, 0.15, 0, (3, 3.5), 0.6),
    "swallow": Species(make_grey(0.6), _NAVY, _NAVY, 0.36, 0.05, 0.14, 0.05, 0.2, 0.24, 0.8, (7, 12), 0.3),
    "goose": Species(
        make_grey(0.4), _DARK_BROWN, make_grey(0.12), 0.52, 0.055, 0.16, 0.2, 0.07, 0.06, 0, (3, 4.5), 0
    ),
}
BAT = Species(_DARK_BROWN, _DARK_BROWN, _DARK_BROWN, 0.22, 0.055, 0.24, 0.15, 0.06, 0.08, 0, (8, 13), 0)


@dataclass(frozen=True)
class Bird:
    """A rigid body with flapping wings. `stroke_amplitude` is in radians."""

    body: Mesh
    wings: Mesh
    beats_per_second: float
    stroke_amplitude: float
    gliding_fraction: float
    glide_cycle_seconds: float
    time_offset_seconds: float

    def get_mesh_at(self, time: float) -> Mesh:
        time += self.time_offset_seconds
        phase = 2 * np.pi * self.beats_per_second * time
        glide_signal = np.cos(2 * np.pi * time / self.glide_cycle_seconds) + np.cos(
            np.pi * self.gliding_fraction
        )
        return self.build_mesh(phase, flap_strength=min(max(1 + 4 * glide_signal, 0), 1))

    def build_mesh(self, phase: float, flap_strength: float, wing_extension: float = 1) -> Mesh:
        """Return the bird at `phase` of a wing beat, in radians.

        A `flap_strength` of 0 is a glide, and a `wing_extension` of 0 folds the wings.
        """
        # The outer wing segment lags the inner one, and folds back on the upstroke.
        inner_angle = 0.18 + flap_strength * self.stroke_amplitude * np.sin(phase)
        outer_angle = -0.1 + flap_strength * self.stroke_amplitude * 1.15 * np.sin(phase - 0.7)
        fold_fraction = flap_strength * 0.45 * max(np.cos(phase), 0)
        x, y, z = self.wings.vertices.transpose(2, 0, 1)
        inner_length = wing_extension * (np.clip(np.abs(y), SHOULDER_Y, WRIST_Y) - SHOULDER_Y)
        outer_length = wing_extension * np.maximum(np.abs(y) - WRIST_Y, 0)
        lateral_offset = (
            SHOULDER_Y
            + inner_length * np.cos(inner_angle)
            + outer_length * (1 - fold_fraction) * np.cos(outer_angle)
        )
        vertical_offset = inner_length * np.sin(inner_angle) + outer_length * (1 - fold_fraction) * np.sin(
            outer_angle
        )
        vertices = np.stack(
            [x - outer_length * fold_fraction, np.sign(y) * lateral_offset, z + vertical_offset], axis=2
        )
        return merge_meshes(self.body, Mesh(vertices, self.wings.materials))


def generate_bird(rng: np.random.Generator) -> Bird:
    """Return a bird of a random species, with randomised proportions."""
    return generate_individual(list(SPECIES.values())[rng.integers(len(SPECIES))], rng)


def generate_bat(rng: np.random.Generator) -> Bird:
    """Return a bat with randomised proportions."""
    return generate_individual(BAT, rng)


def generate_individual(species: Species, rng: np.random.Generator) -> Bird:
    """Return a member of `species`, with randomised proportions."""
    length, radius, chord = np.array([species.body_length, species.body_radius, species.chord]) * rng.uniform(
        0.88, 1.15, 3
    )
    heat = rng.uniform(0.7, 1)
    outline = [(-0.55, 0.3), (-0.25, 0.85), (0.05, 1), (0.3, 0.55), (0.42, 0.55), (0.5, 0.22), (0.62, 0)]
    torso = build_hull(
        [(x * length, -0.015, r * radius, r * radius) for x, r in outline],
        Material(species.body_colour, heat),
    )
    tail_root_x, tail_half_width = -0.45 * length, rng.uniform(0.02, 0.05)
    tail_profile = [
        (tail_root_x, 0, radius * 0.3, 0.012),
        (tail_root_x - species.tail_length, 0, tail_half_width * (1 - species.tail_fork), 0.003),
    ]
    tail = build_hull(tail_profile, Material(species.wing_colour, heat * 0.55), side_count=4).translate_by(
        (0, 0.008, -0.015)
    )
    tail_vertices = tail.vertices.copy()
    tail_vertices[..., 1] += (tail_root_x - tail_vertices[..., 0]) * (0.08 + 0.2 * species.tail_fork)
    wrist_station = (0.035, WRIST_Y, 0, chord)
    outer_station = (0.02 - species.sweep * 0.45, 0.39, 0, chord * (0.6 + 0.4 * species.tip_chord))
    wing = merge_meshes(
        build_aerofoil(
            [(0, SHOULDER_Y, 0, chord), wrist_station], Material(species.wing_colour, heat * 0.75)
        ),
        build_aerofoil([wrist_station, outer_station], Material(species.wing_colour, heat * 0.6)),
        build_aerofoil(
            [outer_station, (-species.sweep, 0.5, 0, chord * species.tip_chord)],
            Material(species.wing_tip_colour, heat * 0.5),
        ),
    )
    return Bird(
        body=merge_meshes(torso, Mesh(tail_vertices, tail.materials).add_mirror_image()),
        wings=wing.add_mirror_image(),
        beats_per_second=rng.uniform(*species.beats_per_second),
        stroke_amplitude=rng.uniform(0.65, 0.95),
        gliding_fraction=species.gliding_fraction,
        glide_cycle_seconds=rng.uniform(2, 4),
        time_offset_seconds=rng.uniform(0, 100),
    )
