"""WGS 84 coordinate conversions, camera ray geometry and coordinate parsing.

Angles are in degrees and lengths in metres. ECEF is Earth-centred, Earth-fixed; ENU is east, north, up.
"""

import math
import re
from collections.abc import Sequence

import numpy as np
import pymap3d
from numpy.typing import ArrayLike

from shared.errors import UserError
from shared.geometry import FloatArray

_COMPASS_POINTS = ("north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west")

_PUNCTUATION_TRANSLATION = str.maketrans(
    dict.fromkeys("°º˚'′’´\"″”:()[]\ufeff", " ") | dict.fromkeys("−–", "-")  # noqa: RUF001
)
_NUMBER_PATTERN = r"\d{1,3}(?:\.\d+)?"
_ANGLE_PATTERN = rf"(?:(?:\d{{1,3}} (?:\d{{1,2}} )?)?{_NUMBER_PATTERN})"
_COORDINATE_PATTERNS = (
    rf"([NSEW]) ?({_ANGLE_PATTERN}) ?,? ?([NSEW]) ?({_ANGLE_PATTERN})",
    rf"({_ANGLE_PATTERN}) ?([NSEW]) ?,? ?({_ANGLE_PATTERN}) ?([NSEW])",
    rf"([-+]?) ?({_ANGLE_PATTERN}) ?, ?([-+]?) ?({_ANGLE_PATTERN})",
    rf"([-+]?)({_NUMBER_PATTERN}) ([-+]?)({_NUMBER_PATTERN})",
)


def geodetic_to_ecef(latitude: float, longitude: float, height: float = 0.0) -> FloatArray:
    """Return the ECEF position, shape (3,), of a point `height` metres above the ellipsoid."""
    return np.array(pymap3d.geodetic2ecef(latitude, longitude, height))


def ecef_to_geodetic(point: FloatArray) -> tuple[float, float, float]:
    """Return the latitude, longitude and height of the ECEF `point`."""
    latitude, longitude, height = pymap3d.ecef2geodetic(*point)
    return float(latitude), float(longitude), float(height)


def compute_enu_axes(latitude: float, longitude: float) -> FloatArray:
    """Return the (3, 3) rotation from ECEF to ENU: its rows are the east, north and up unit vectors."""
    east, north, up = np.eye(3)
    return np.array(pymap3d.enu2uvw(east, north, up, latitude, longitude)).T


def ecef_to_coordinates(points: FloatArray) -> list[tuple[float, float]]:
    """Return the latitude and longitude, to about 1 cm, of each of the ECEF `points`, shape (n, 3)."""
    coordinates = np.reshape(pymap3d.ecef2geodetic(*points.T)[:2], (2, -1))
    return [(latitude, longitude) for latitude, longitude in coordinates.T.round(7).tolist()]


class LocalTangentPlane:
    """A plane whose coordinates are metres east (real part) and south (imaginary part) of an origin."""

    def __init__(self, latitude: float, longitude: float) -> None:
        self._origin = geodetic_to_ecef(latitude, longitude)
        self.axes = compute_enu_axes(latitude, longitude)

    def project_coordinates(self, latitude: float, longitude: float) -> complex:
        east, north, _ = self.axes @ (geodetic_to_ecef(latitude, longitude) - self._origin)
        return complex(east, -north)

    def to_ecef(self, points: ArrayLike, height: float = 0) -> FloatArray:
        """Return the ECEF positions, shape (n, 3), that are `height` above the complex `points`."""
        offsets = np.asarray(points, complex)
        enu = np.column_stack([offsets.real, -offsets.imag, np.full(len(offsets), height)])
        return np.asarray(self._origin + enu @ self.axes)

    def to_coordinates(self, points: Sequence[complex]) -> list[tuple[float, float]]:
        return ecef_to_coordinates(self.to_ecef(points)) if points else []


def compute_bearing_and_elevation(direction: FloatArray) -> tuple[float, float]:
    """Return the bearing (0 to 360) and the elevation of the ENU vector `direction`."""
    east, north, up = direction
    return math.degrees(math.atan2(east, north)) % 360, math.degrees(math.atan2(up, math.hypot(east, north)))


def get_compass_point(bearing: float) -> str:
    """Return the name of the nearest of the eight compass points."""
    return _COMPASS_POINTS[round(bearing / 45) % 8]


def compute_camera_axes(heading: float, tilt: float) -> FloatArray:
    """Return the right, down and forward ENU unit vectors of a camera without roll, as rows."""
    heading_radians, tilt_radians = math.radians(heading), math.radians(tilt)
    right = np.array([math.cos(heading_radians), -math.sin(heading_radians), 0])
    forward = np.array(
        [
            math.sin(heading_radians) * math.cos(tilt_radians),
            math.cos(heading_radians) * math.cos(tilt_radians),
            math.sin(tilt_radians),
        ]
    )
    down = np.array(
        [
            math.sin(heading_radians) * math.sin(tilt_radians),
            math.cos(heading_radians) * math.sin(tilt_radians),
            -math.cos(tilt_radians),
        ]
    )
    return np.array([right, down, forward])


def compute_ray_directions(
    image_offsets: FloatArray, *, heading: float, tilt: float, field_of_view: float
) -> FloatArray:
    """Return ENU unit vectors, shape (..., 3), through image points of a pinhole camera without roll.

    `image_offsets`, shape (..., 2), are right of and below the image centre, in image widths.
    """
    right, down, forward = compute_camera_axes(heading, tilt)
    rays = forward + 2 * math.tan(math.radians(field_of_view) / 2) * image_offsets @ np.array([right, down])
    return np.asarray(rays / np.linalg.norm(rays, axis=-1, keepdims=True))


def parse_coordinates(text: str) -> tuple[float, float]:
    """Parse decimal degrees, or degrees, minutes and seconds, into (latitude, longitude).

    The latitude is first unless hemisphere letters indicate otherwise. Raise UserError for invalid `text`.
    """
    normalized = text.upper().translate(_PUNCTUATION_TRANSLATION).strip().removeprefix("GEO")
    if len(re.findall(r"\d,\d", normalized)) == 2 and "." not in normalized:  # Decimal commas.
        normalized = re.sub(r"(?<=\d),(?=\d)", ".", normalized)
    normalized = " ".join(normalized.replace(";", ",").split())
    match = next(filter(None, (re.fullmatch(pattern, normalized) for pattern in _COORDINATE_PATTERNS)), None)
    if match is None or re.fullmatch(r"[-+]?\d+,\d+", normalized):  # One number with a decimal comma.
        raise UserError(f"Cannot parse {text!r} as a latitude and a longitude, such as 51.5007, -0.1246")
    components = [
        sorted(component, key=lambda part: part[-1:].isdigit())
        for component in (match.group(1, 2), match.group(3, 4))
    ]
    if components[0][0] in ("E", "W"):
        components.reverse()
    if components[0][0] in ("E", "W") or components[1][0] in ("N", "S"):
        raise UserError(f"{text!r} needs one N or S, and one E or W")
    latitude, longitude = (
        _parse_angle(angle, text) * (-1 if sign in ("-", "S", "W") else 1) for sign, angle in components
    )
    if abs(latitude) > 90 or abs(longitude) > 180:
        raise UserError(f"{text!r} is out of range: give the latitude (±90), then the longitude (±180)")
    return latitude, longitude


def _parse_angle(angle_text: str, input_text: str) -> float:
    parts = [float(part) for part in angle_text.split()]
    if any(part >= 60 for part in parts[1:]):
        raise UserError(f"{input_text!r} has minutes or seconds of 60 or more")
    return sum(part / (1, 60, 3600)[index] for index, part in enumerate(parts))
