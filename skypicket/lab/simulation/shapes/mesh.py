"""Quadrilateral meshes, and the primitives that models are built from. Axes: x forward, y left, z up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

Float64Array = NDArray[np.float64]
Colour = tuple[float, float, float]
X_AXIS, Y_AXIS, Z_AXIS = np.eye(3)


class Material(NamedTuple):
    """A BGR `colour`, a white-hot thermal brightness (`heat`) and an `opacity`, all from 0 to 1."""

    colour: Colour
    heat: float
    opacity: float = 1.0


@dataclass(frozen=True, eq=False)
class Mesh:
    """Quadrilateral faces.

    `vertices` has shape (n, 4, 3), anticlockwise from outside. `materials` has shape (n, 5): B, G, R, heat
    and opacity.
    """

    vertices: Float64Array
    materials: Float64Array

    @classmethod
    def from_material(cls, vertices: Float64Array, material: Material) -> Mesh:
        return cls(vertices, np.tile([*material.colour, material.heat, material.opacity], (len(vertices), 1)))

    def translate_by(self, offset: ArrayLike) -> Mesh:
        return Mesh(self.vertices + np.asarray(offset), self.materials)

    def rotate_by(self, matrix: Float64Array) -> Mesh:
        return Mesh(self.vertices @ matrix.T, self.materials)

    def add_mirror_image(self) -> Mesh:
        """Return this mesh merged with its reflection in the plane y = 0."""
        return merge_meshes(self, Mesh(self.vertices[:, ::-1] * (1, -1, 1), self.materials))

    def get_mesh_at(self, time: float) -> Mesh:
        return self


class AnimatedMesh(Protocol):
    """A model whose parts may move."""

    def get_mesh_at(self, time: float) -> Mesh: ...


def merge_meshes(*meshes: Mesh) -> Mesh:
    vertices = np.concatenate([mesh.vertices for mesh in meshes])
    return Mesh(vertices, np.concatenate([mesh.materials for mesh in meshes]))


def build_rotation_matrix(yaw: float = 0.0, pitch: float = 0.0, roll: float = 0.0) -> Float64Array:
    """Return a 3x3 rotation matrix for angles in radians.

    Positive `yaw` turns the nose left, `pitch` raises it, and `roll` lowers the right side.
    """
    (cy, cp, cr), (sy, sp, sr) = np.cos([yaw, pitch, roll]).tolist(), np.sin([yaw, pitch, roll]).tolist()
    return np.array(
        [
            [cy * cp, -cy * sp * sr - sy * cr, sy * sr - cy * sp * cr],
            [sy * cp, cy * cr - sy * sp * sr, -sy * sp * cr - cy * sr],
            [sp, cp * sr, cp * cr],
        ]
    )


def build_loft(
    sections: ArrayLike,
    lateral_axis: Float64Array,
    up_axis: Float64Array,
    material: Material,
    side_count: int = 6,
) -> Mesh:
    """Return a surface through elliptic `sections`: rows of x, y, z, lateral radius and up radius."""
    rows = np.asarray(sections, float)
    angles = (np.arange(side_count + 1) + 0.5) * 2 * np.pi / side_count
    if np.linalg.det([lateral_axis, up_axis, rows[-1, :3] - rows[0, :3]]) < 0:
        angles = -angles
    cos, sin = np.cos(angles)[:, None], np.sin(angles)[:, None]
    # Scaled so that the radii hold for any number of sides: four sides make a box.
    rings = rows[:, None, :3] + rows[:, None, 3:4] * lateral_axis * cos / cos.max()
    rings += rows[:, None, 4:5] * up_axis * sin / sin.max()
    faces = np.stack([rings[:-1, :-1], rings[:-1, 1:], rings[1:, 1:], rings[1:, :-1]], axis=2)
    return Mesh.from_material(faces.reshape(-1, 4, 3), material)


def build_hull(
    profile: Sequence[tuple[float, float, float, float]], material: Material, side_count: int = 6
) -> Mesh:
    """Return a body along the x axis. `profile` has rows of x, z, half width and half height."""
    return build_loft(
        [(x, 0, z, width, height) for x, z, width, height in profile], Y_AXIS, Z_AXIS, material, side_count
    )


def build_pod(
    centre: ArrayLike, radii: tuple[float, float, float], material: Material, side_count: int = 6
) -> Mesh:
    """Return an approximate ellipsoid or, with a `side_count` of 4, a box with bevelled ends."""
    length, width, height = radii
    outline = (
        [(-1, 0), (-0.65, 1), (0.65, 1), (1, 0)] if side_count > 4 else [(-1, 0), (-0.9, 1), (0.9, 1), (1, 0)]
    )
    return build_hull(
        [(x * length, 0, r * width, r * height) for x, r in outline], material, side_count
    ).translate_by(centre)


def build_rod(
    start: ArrayLike, end: ArrayLike, radius: float, material: Material, taper: float = 1.0
) -> Mesh:
    """Return a square rod from `start` to `end`. `taper` is the ratio of the end radius to `radius`."""
    start_point, end_point = np.asarray(start, float), np.asarray(end, float)
    dx, dy, dz = end_point - start_point
    rotation = build_rotation_matrix(np.arctan2(dy, dx), np.arctan2(dz, np.hypot(dx, dy)))
    sections = [(*start_point, radius, radius), (*end_point, radius * taper, radius * taper)]
    return build_loft(sections, rotation[:, 1], rotation[:, 2], material, side_count=4)


def build_cylinder(base: ArrayLike, radius: float, height: float, material: Material) -> Mesh:
    """Return a vertical four-sided cylinder, closed at both ends."""
    wall = build_loft(
        [(0, 0, 0, radius, radius), (0, 0, height, radius, radius)], X_AXIS, Y_AXIS, material, side_count=4
    )
    caps = np.stack([wall.vertices[::-1, 0], wall.vertices[:, 3]])
    return merge_meshes(wall, Mesh.from_material(caps, material)).translate_by(base)


def build_aerofoil(
    stations: Sequence[tuple[float, float, float, float]], material: Material, up_axis: Float64Array = Z_AXIS
) -> Mesh:
    """Return a wing or, with `up_axis=Y_AXIS`, a fin. `stations` has rows of x, y, z and chord."""
    return build_loft(
        [(x, y, z, chord / 2, chord * 0.04) for x, y, z, chord in stations],
        X_AXIS,
        up_axis,
        material,
        side_count=4,
    )


def build_disc_sector(radius: float, material: Material, arc_radians: float = 2 * np.pi) -> Mesh:
    """Return a horizontal, double-sided sector of a disc."""
    angles = np.linspace(0, arc_radians, 2 * int(np.ceil(arc_radians / 1.3)) + 1)
    rim = radius * np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)
    top_faces = np.stack([0 * rim[1::2], rim[:-1:2], rim[1::2], rim[2::2]], axis=1)
    return Mesh.from_material(np.concatenate([top_faces, top_faces[:, ::-1]]), material)


def make_grey(level: float) -> Colour:
    return (level, level, level)


def sample_saturated_colour(rng: np.random.Generator) -> Colour:
    """Return red, orange, yellow, blue or green at random."""
    colours = [(0.1, 0.1, 0.8), (0.05, 0.4, 0.95), (0.1, 0.75, 0.9), (0.7, 0.3, 0.1), (0.25, 0.55, 0.15)]
    return colours[rng.integers(len(colours))]


@dataclass(frozen=True)
class Rotorcraft:
    """A rigid airframe with a copy of `rotor` spinning about the vertical at each hub."""

    airframe: Mesh
    rotor: Mesh
    hub_positions: Float64Array
    radians_per_second: Float64Array

    def get_mesh_at(self, time: float) -> Mesh:
        angles = self.radians_per_second * (time + 1)
        rotor_xy = self.rotor.vertices[..., 0] + 1j * self.rotor.vertices[..., 1]
        rotated_xy = np.exp(1j * angles)[:, None, None] * rotor_xy
        vertices = self.hub_positions[:, None, None] + self.rotor.vertices * (0, 0, 1)
        vertices[..., 0] += rotated_xy.real
        vertices[..., 1] += rotated_xy.imag
        rotors = Mesh(vertices.reshape(-1, 4, 3), np.tile(self.rotor.materials, (len(angles), 1)))
        return merge_meshes(self.airframe, rotors)


def generate_rotor(
    radius: float,
    chord: float,
    blade_count: int,
    material: Material,
    rng: np.random.Generator,
    blur_probability: float = 0.7,
) -> Mesh:
    """Return a rotor as a translucent disc, motion-blurred blades or sharp blades.

    `blur_probability` is the probability of the first two: that the blades move visibly during an exposure.
    """
    blur_sample = rng.random() / blur_probability
    if blur_sample < 0.4:
        return build_disc_sector(radius, material._replace(opacity=rng.uniform(0.1, 0.28)))
    if blur_sample < 1:
        arc = rng.uniform(0.9, 2.4) / blade_count
        blade = build_disc_sector(
            radius,
            material._replace(opacity=min(0.5, chord / radius / arc * rng.uniform(0.7, 1.3) + 0.06)),
            arc,
        )
    else:
        stations = [(0, 0, 0, chord * 0.6), (0, radius * 0.35, 0, chord), (0, radius, 0, chord * 0.5)]
        blade = build_aerofoil(stations, material._replace(opacity=rng.uniform(0.7, 1))).rotate_by(
            build_rotation_matrix(pitch=0.2)
        )
    return merge_meshes(
        *(
            blade.rotate_by(build_rotation_matrix(2 * np.pi * index / blade_count))
            for index in range(blade_count)
        )
    )
