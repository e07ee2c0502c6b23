"""The simulated camera: its geometry, lens and sensor. World axes, in metres: x east, y north, z up."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import cv2
import numpy as np
import pymap3d

from edge_node.capture.frame import Frame, Image
from skypicket.lab.simulation.shapes.mesh import Float64Array

LENS_BLUR_SIGMA = 0.55
LENS_BLUR_RADIUS = 1
NOISE_POOL_SIZE = 1 << 18

VIDEO_NOISE_STD = 2.5
SHAKE_STD_PIXELS = 0.6
EXPOSURE_DRIFT_AMPLITUDE = 0.15
VIDEO_NOISE_PADDING = 64

GeodeticOrigin = tuple[float, float]  # The latitude and longitude of the world's x = y = 0, in degrees.


@dataclass(frozen=True)
class SimulatedCamera:
    """A pinhole camera. Angles are in radians, `heading` clockwise from north.

    `noise_std` is in grey levels, and `position` in metres. `monochrome` is a visible camera's night mode.
    """

    width: int
    height: int
    thermal: bool = False
    field_of_view: float = math.radians(60)
    tilt: float = math.radians(13)
    noise_std: float = 1.5
    position: tuple[float, float, float] = (0, 0, 0)
    heading: float = 0
    monochrome: bool = False

    @property
    def focal_length(self) -> float:
        """The focal length in pixels."""
        return self.width / 2 / math.tan(self.field_of_view / 2)

    @property
    def horizon_row(self) -> float:
        """The image row of the horizon."""
        return self.height / 2 + self.focal_length * math.tan(self.tilt)

    @cached_property
    def _rotation_matrix(self) -> Float64Array:
        """The 3x3 rotation from world axes to camera axes: right, down, forward."""
        cos, sin = math.cos(self.tilt), math.sin(self.tilt)
        tilt_matrix = np.array([[1, 0, 0], [0, sin, -cos], [0, cos, sin]])
        cos, sin = math.cos(self.heading), math.sin(self.heading)
        return np.asarray(tilt_matrix @ np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]))

    def look_at(self, point: Float64Array) -> SimulatedCamera:
        """Return a copy of the camera, rotated so that `point` is at the centre of its image."""
        east, north, up = point - self.position
        return replace(self, heading=math.atan2(east, north), tilt=math.atan2(up, math.hypot(east, north)))

    def is_in_view(
        self, point: Float64Array, margin_metres: float = 0, view_offset: tuple[float, float] = (0, 0)
    ) -> bool:
        """Return True if `point` is within `margin_metres` of the view, shifted by `view_offset` pixels."""
        column, row, pixels_per_metre = self.project_point(point)
        margin = margin_metres * pixels_per_metre
        return (
            pixels_per_metre > 0
            and -margin <= column - view_offset[0] <= self.width + margin
            and -margin <= row - view_offset[1] <= self.height + margin
        )

    def project_point(self, point: Float64Array) -> tuple[float, float, float]:
        """Return the column and row of `point`, and the pixels per metre there.

        The pixels per metre are negative if `point` is behind the camera.
        """
        right, down, depth = (self._rotation_matrix @ (point - self.position)).tolist()
        pixels_per_metre = self.focal_length / depth
        return (
            self.width / 2 + right * pixels_per_metre,
            self.height / 2 + down * pixels_per_metre,
            pixels_per_metre,
        )

    def project_points(self, points: Float64Array) -> Float64Array:
        """Return the columns and rows, shape (n, 2), of `points` (n, 3) that are in front of the camera."""
        rays = (points - self.position) @ self._rotation_matrix.T
        return np.asarray(rays[:, :2] * self.focal_length / rays[:, 2:] + (self.width / 2, self.height / 2))

    def unproject_pixel(self, column: float, row: float, pixels_per_metre: float) -> Float64Array:
        """Return the world point for a result of `project_point`."""
        ray = np.array([column - self.width / 2, row - self.height / 2, self.focal_length])
        return np.asarray(ray @ self._rotation_matrix / pixels_per_metre + self.position)

    def add_noise(self, image: Image, rng: np.random.Generator) -> None:
        """Add sensor noise to the BGR `image`, in place."""
        # Each row has its own offset into the pool, because one shifted noise image resembles camera motion.
        noise_rows = _generate_noise_rows(self.noise_std, self.width)
        noise = noise_rows[rng.integers(NOISE_POOL_SIZE, size=self.height)].reshape(image.shape)
        cv2.addWeighted(image, 1, noise, 1, -128, dst=image)


@lru_cache(maxsize=4)
def _generate_noise_rows(noise_std: float, width: int) -> Image:
    """Return all row-length sliding windows over a pool of grey Gaussian noise with mean 128."""
    pool = 128 + noise_std * _generate_unit_noise(NOISE_POOL_SIZE + width)
    pixels = pool.round().clip(0, 255).astype(np.uint8).repeat(3)
    return np.lib.stride_tricks.sliding_window_view(pixels, width * 3)[::3]


@lru_cache(maxsize=4)
def _generate_unit_noise(sample_count: int) -> Float64Array:
    return np.random.default_rng(0).standard_normal(sample_count)


def apply_lens_blur(image: Image) -> Image:
    """Return a copy of `image` with the lens's Gaussian blur."""
    kernel_size = 2 * LENS_BLUR_RADIUS + 1
    blurred = cv2.GaussianBlur(
        image, (kernel_size, kernel_size), LENS_BLUR_SIGMA, borderType=cv2.BORDER_REPLICATE
    )
    return np.asarray(blurred, np.uint8)


def synthesize_video_from_image(
    get_frame_at: Callable[[float], Frame], *, duration_seconds: float, fps: float, seed: int
) -> Iterator[Frame]:
    """Yield frames of `get_frame_at(time)` with camera shake, exposure drift and sensor noise on the luma."""
    rng, first_frame = np.random.default_rng(seed), get_frame_at(0)
    image_size = first_frame.width, first_frame.height
    noise = (
        rng.normal(0, VIDEO_NOISE_STD, np.add(first_frame.luma.shape, VIDEO_NOISE_PADDING))
        .round()
        .astype(np.int8)
    )
    for index in range(round(duration_seconds * fps)):
        time = index / fps
        source_frame = get_frame_at(time)
        centre = (np.array(image_size) - 1) / 2 + rng.normal(0, SHAKE_STD_PIXELS, 2)
        top, left = rng.integers(VIDEO_NOISE_PADDING, size=2)
        luma = cv2.addWeighted(
            cv2.getRectSubPix(source_frame.luma, image_size, tuple(centre)),
            1 + EXPOSURE_DRIFT_AMPLITUDE * math.sin(time / 4),
            noise[top : top + first_frame.height, left : left + first_frame.width],
            1,
            0,
            dtype=cv2.CV_8U,
        )
        yield Frame(index, time, np.asarray(luma, np.uint8), source_frame.u_plane, source_frame.v_plane)


def compute_geodetic_pose(camera: SimulatedCamera, origin: GeodeticOrigin) -> dict[str, float]:
    """Return the camera's exact pose as fields of the workstation's `CameraPose`, in degrees and metres."""
    latitude, longitude, height = map(float, pymap3d.enu2geodetic(*camera.position, *origin, 0))
    point_on_axis = camera.unproject_pixel(camera.width / 2, camera.height / 2, pixels_per_metre=1)
    heading, tilt, _ = pymap3d.ecef2aer(
        *pymap3d.enu2ecef(*point_on_axis, *origin, 0), latitude, longitude, height
    )
    return {
        "latitude": latitude,
        "longitude": longitude,
        "height": round(height, 2),
        "heading": round(float(heading), 3),
        "tilt": round(float(tilt), 3),
        "field_of_view": round(math.degrees(camera.field_of_view), 3),
    }


def convert_geodetic_to_world(
    latitude: float, longitude: float, height: float, origin: GeodeticOrigin
) -> Float64Array:
    """Return the world x, y and z, in metres, of a position given in degrees and metres."""
    return np.array(pymap3d.geodetic2enu(latitude, longitude, height, *origin, 0))
