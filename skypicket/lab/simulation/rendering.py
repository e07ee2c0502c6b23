"""Rasterises drones, birds and aircraft. All use one renderer, so its artefacts do not reveal the class."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_node.capture.frame import Image
from skypicket.lab.simulation.lamps import (
    Lamp,
    LampGenerator,
    generate_airplane_lamps,
    generate_fixed_wing_drone_lamps,
    generate_helicopter_lamps,
    generate_multirotor_lamps,
)
from skypicket.lab.simulation.shapes.aircraft import generate_airplane, generate_helicopter
from skypicket.lab.simulation.shapes.balloons import generate_balloon
from skypicket.lab.simulation.shapes.birds import generate_bat, generate_bird
from skypicket.lab.simulation.shapes.fixed_wing import generate_fixed_wing_drone
from skypicket.lab.simulation.shapes.mesh import AnimatedMesh, Float64Array, Mesh, build_rotation_matrix
from skypicket.lab.simulation.shapes.multirotors import generate_multirotor

SUBPIXEL_BITS = 4
MIN_VISIBLE_ALPHA = 8
MIN_GLARE_RADIUS_PIXELS = 0.45
LAMP_PEAK = 2.5  # Relative to the sensor's full scale, so that the centre of a lamp saturates.
GLARE_CUTOFF = 0.08


class ObjectKind(NamedTuple):
    """A family of shapes, its class label and its lights at night."""

    label: str
    generate_shape: Callable[[np.random.Generator], AnimatedMesh]
    generate_lamps: LampGenerator | None = None


OBJECT_KINDS = {
    "drone": ObjectKind("drone", generate_multirotor, generate_multirotor_lamps),
    "fixed_wing_drone": ObjectKind("drone", generate_fixed_wing_drone, generate_fixed_wing_drone_lamps),
    "bird": ObjectKind("bird", generate_bird),
    "bat": ObjectKind("bird", generate_bat),
    "airplane": ObjectKind("airplane", generate_airplane, generate_airplane_lamps),
    "helicopter": ObjectKind("helicopter", generate_helicopter, generate_helicopter_lamps),
    "balloon": ObjectKind("balloon", generate_balloon),
}


@dataclass(frozen=True)
class Lighting:
    """The light that falls on an object. `sun_direction` is in camera axes: right, up, towards the camera."""

    sun_direction: tuple[float, float, float] = (-0.5, 0.7, 0.5)
    direct_intensity: float = 0.45
    ambient_intensity: float = 0.55
    tint: tuple[float, float, float] = (1.0, 1.0, 1.0)
    haze: float = 0.0
    thermal_gain: float = 1.0  # Above 1, an object saturates the pixels that it only partly covers.

    @classmethod
    def create_random(cls, rng: np.random.Generator) -> Lighting:
        """Return random lighting, from full sun to the near silhouette of an exposure for a bright sky."""
        x, y, z = build_rotation_matrix(rng.uniform(0, 2 * np.pi), rng.uniform(0.1, 1.2))[:, 0]
        exposure, red_shift = rng.uniform(0.45, 1.15), rng.uniform(-0.08, 0.05)
        direct, ambient = rng.uniform(0.15, 0.6) * exposure, rng.uniform(0.6, 0.85) * exposure
        return cls((x, z, y), direct, ambient, (1 - red_shift, 1.0, 1 + red_shift), haze=rng.uniform(0, 0.12))

    @classmethod
    def create_night(cls, rng: np.random.Generator, *, illuminated: bool) -> Lighting:
        """Return faint ambient light or, if `illuminated`, the beam of a lamp beside the camera."""
        if illuminated:
            return cls((0, 0, 1), rng.uniform(0.2, 0.6), 0.2, haze=rng.uniform(0.2, 0.45))
        return cls((0, 0, 1), 0, rng.uniform(0.02, 0.2))


@dataclass(frozen=True)
class RasterPatch:
    """Premultiplied BGRA pixels, cropped to the object, and the image position of their top left corner."""

    pixels: Image
    left: int
    top: int


def build_view_matrix(yaw: float, pitch: float, roll: float, elevation: float) -> Float64Array:
    """Return the 3x3 rotation from body to camera axes. The nose points right at yaw 0, and away at pi/2."""
    cos, sin = np.cos(elevation), np.sin(elevation)
    elevation_matrix: Float64Array = np.array([[1, 0, 0], [0, -sin, cos], [0, -cos, -sin]])
    return np.asarray(elevation_matrix @ build_rotation_matrix(yaw, pitch, roll))


def rasterise_mesh(
    mesh: Mesh,
    view_matrix: Float64Array,
    lighting: Lighting,
    *,
    scale: float,
    centre: tuple[float, float],
    thermal: bool,
) -> RasterPatch:
    """Draw `mesh` at `scale` pixels per unit, with its origin at `centre`, a subpixel image position."""
    vertices = (mesh.vertices.reshape(-1, 3) @ view_matrix.T).reshape(-1, 4, 3)
    normals = _compute_face_normals(vertices)
    front_faces = np.flatnonzero(normals[:, 2] >= 0)
    # Translucent faces are drawn first, because drawing overwrites pixels and would erase opaque faces.
    depth = vertices[front_faces, :, 2] @ np.ones(4) + 100 * mesh.materials[front_faces, 4]
    draw_order = front_faces[np.argsort(depth, kind="stable")]
    colours = _shade_faces(mesh.materials[draw_order], normals[draw_order], view_matrix, lighting, thermal)

    x, y = centre[0] + scale * vertices[draw_order, :, 0], centre[1] - scale * vertices[draw_order, :, 1]
    left, top = int(np.floor(x.min())), int(np.floor(y.min()))
    width, height = int(x.max() - left) + 1, int(y.max() - top) + 1
    # OpenCV dilates each face by one sample, so small objects need more supersampling to keep parts thin.
    supersampling = 8 if scale < 18 else 4 if scale < 90 else 2
    points = np.stack([x - left, y - top], axis=2) * supersampling - 0.5
    canvas = np.zeros((height * supersampling, width * supersampling, 4), np.uint8)
    for face, colour in zip((points * 2**SUBPIXEL_BITS).astype(np.int32), colours.tolist(), strict=True):
        cv2.fillConvexPoly(canvas, face, colour, cv2.LINE_8, SUBPIXEL_BITS)
    while len(canvas) > height:  # Halving is OpenCV's fast path.
        canvas = np.asarray(cv2.resize(canvas, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), np.uint8)
    if thermal:
        cv2.convertScaleAbs(canvas, canvas, lighting.thermal_gain)
    return _crop_to_visible_pixels(canvas, left, top)


def _crop_to_visible_pixels(canvas: Image, left: int, top: int) -> RasterPatch:
    alpha = canvas[..., 3]
    threshold = np.minimum(MIN_VISIBLE_ALPHA, alpha.max())
    column, row, width, height = cv2.boundingRect((alpha >= threshold).view(np.uint8))
    return RasterPatch(canvas[row : row + height, column : column + width], left + column, top + row)


def compute_projected_size(mesh: Mesh, view_matrix: Float64Array) -> float:
    """Return the longest side of the projected mesh's bounding box, in mesh units."""
    return float(np.ptp(view_matrix[:2] @ mesh.vertices.reshape(-1, 3).T, axis=1).max())


def _compute_face_normals(vertices: Float64Array) -> Float64Array:
    (ax, ay, az), (bx, by, bz) = (vertices[:, 2] - vertices[:, 0]).T, (vertices[:, 3] - vertices[:, 1]).T
    normals = np.array([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx])
    return np.asarray(normals / np.sqrt((normals * normals).sum(axis=0) + 1e-24)).T


def _shade_faces(
    materials: Float64Array,
    normals: Float64Array,
    view_matrix: Float64Array,
    lighting: Lighting,
    thermal: bool,
) -> Float64Array:
    """Return a premultiplied BGRA colour for each face, with shape (n, 4)."""
    colours = np.ones((len(materials), 4))
    if thermal:
        # Surfaces emit less at grazing angles.
        colours[:, :3] = materials[:, 3:4] * (0.85 + 0.15 * normals[:, 2:])
    else:
        upward_components = normals @ view_matrix[:, 2]
        ambient = lighting.ambient_intensity * (0.85 + 0.2 * upward_components)
        brightness = ambient + lighting.direct_intensity * np.maximum(normals @ lighting.sun_direction, 0)
        # Even black paint reflects a little of the sky.
        colours[:, :3] = ((0.05 + materials[:, :3]) * brightness[:, None] + lighting.haze) * lighting.tint
    return np.minimum(colours, 1) * materials[:, 4:] * 255


@dataclass(frozen=True)
class ObjectModel:
    label: str
    shape: AnimatedMesh
    lighting: Lighting
    lamps: Sequence[Lamp] = ()


def generate_object_model(kind: str, rng: np.random.Generator, *, night: bool = False) -> ObjectModel:
    """Return a random shape and lighting. Raise ValueError if `kind` is not in `OBJECT_KINDS`.

    At `night` an object shows its lamps; a kind without any is illuminated from the camera's position.
    """
    if kind not in OBJECT_KINDS:
        raise ValueError(f"cannot simulate kind {kind!r}: choose from {', '.join(OBJECT_KINDS)}")
    label, generate_shape, generate_lamps = OBJECT_KINDS[kind]
    shape = generate_shape(rng)
    if not night:
        return ObjectModel(label, shape, Lighting.create_random(rng))
    lamps = generate_lamps(shape.get_mesh_at(0).vertices.reshape(-1, 3), rng) if generate_lamps else []
    is_illuminated = not lamps or (label == "drone" and rng.random() < 0.2)
    return ObjectModel(label, shape, Lighting.create_night(rng, illuminated=is_illuminated), lamps)


def add_lamp_glare(
    patch: RasterPatch,
    lamps: Sequence[Lamp],
    view_matrix: Float64Array,
    *,
    scale: float,
    centre: tuple[float, float],
    time: float,
) -> RasterPatch:
    """Return `patch`, enlarged as necessary, with the glare of the `lamps` that are on at `time`.

    `view_matrix`, `scale` and `centre` are those with which `patch` was rasterised.
    """
    active_lamps = [
        (lamp, intensity) for lamp in lamps if (intensity := lamp.get_intensity_at(time, view_matrix)) > 0.05
    ]
    if not active_lamps:
        return patch
    positions = (
        np.array([lamp.position for lamp, _ in active_lamps]) @ view_matrix[:2].T * (scale, -scale) + centre
    )
    radii = np.array([lamp.glare_radius * scale * intensity**0.5 for lamp, intensity in active_lamps])[
        :, None
    ]
    # The lens spreads a lamp smaller than a pixel, which lowers its peak.
    peaks = LAMP_PEAK * np.clip(radii / MIN_GLARE_RADIUS_PIXELS, 0.3, 1)
    radii = np.maximum(radii, MIN_GLARE_RADIUS_PIXELS)
    patch_origin = np.array([patch.left, patch.top])
    corners = np.vstack(
        [
            positions - 2.7 * radii,
            positions + 2.7 * radii,
            patch_origin,
            patch_origin + patch.pixels.shape[1::-1],
        ]
    )
    (left, top), (right, bottom) = (
        np.floor(corners.min(axis=0)).astype(int),
        np.ceil(corners.max(axis=0)).astype(int),
    )
    column_profiles = np.exp(-0.5 * ((np.arange(left, right) + 0.5 - positions[:, :1]) / radii) ** 2)
    row_profiles = np.exp(-0.5 * ((np.arange(top, bottom) + 0.5 - positions[:, 1:]) / radii) ** 2)
    colours = peaks * [(*lamp.colour, 1) for lamp, _ in active_lamps]
    glare = (row_profiles.T[:, None] * column_profiles.T) @ colours
    pixels = 255 * np.maximum(glare - GLARE_CUTOFF, 0)
    pixels[patch.top - top :, patch.left - left :][: patch.pixels.shape[0], : patch.pixels.shape[1]] += (
        patch.pixels
    )
    return _crop_to_visible_pixels(np.minimum(pixels, 255).astype(np.uint8), int(left), int(top))


def render_sprite(
    model: ObjectModel,
    *,
    longest_side: float,
    yaw: float,
    pitch: float,
    roll: float,
    elevation: float,
    time: float,
    thermal: bool = False,
) -> NDArray[np.uint8]:
    """Return a tightly cropped BGRA sprite with straight alpha, whose longest side is about `longest_side`.

    Angles are in radians. `elevation` is the camera's: 0 is a side view, pi/2 a view from below. `time`, in
    seconds, animates wings, rotors and lamps, whose glare extends beyond `longest_side`. Thermal sprites are
    grey and white-hot.
    """
    mesh, view_matrix = model.shape.get_mesh_at(time), build_view_matrix(yaw, pitch, roll, elevation)
    # The rasterised outline exceeds the true extent by half a pixel on average.
    scale = max(longest_side - 0.5, 1) / compute_projected_size(mesh, view_matrix)
    patch = rasterise_mesh(mesh, view_matrix, model.lighting, scale=scale, centre=(0, 0), thermal=thermal)
    lamps = () if thermal else model.lamps
    pixels = add_lamp_glare(patch, lamps, view_matrix, scale=scale, centre=(0, 0), time=time).pixels
    unpremultiplied = pixels.copy()
    unpremultiplied[..., :3] = np.minimum(pixels[..., :3] * 255.0 / np.maximum(pixels[..., 3:], 1) + 0.5, 255)
    return unpremultiplied
