"""Project cameras, alarms and the site plan onto a north-up SVG map. Points are complex numbers, x + y·j."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import starmap

from workstation.geodesy import LocalTangentPlane
from workstation.schemas.geolocation.coverage import CoverageTarget
from workstation.schemas.geolocation.estimates import BearingEstimate, LocationEstimate, PositionEstimate
from workstation.schemas.geolocation.poses import CameraPose, GeographicCoordinates
from workstation.schemas.geolocation.site_plans import GroundControlPoint, SitePlanResponse
from workstation.services.geolocation.site_cameras import PlacedCamera

VIEWPORT_WIDTH, VIEWPORT_HEIGHT = 1000, 760
_GRID_SPACINGS_METRES: list[int] = [step * 10**power for power in range(9) for step in (1, 2, 5)]
_VIEWPORT_FILL_FRACTION = 0.86
_ZOOM_STEP = 1.15  # The scale is quantized, so that it does not change with every position update.

UNKNOWN_RANGE_METRES = 30  # The radius of the view sector of a camera whose resolution is unknown.
MAX_FITTED_RANGE_METRES = 1000  # A longer view sector leaves the viewport, so that the site stays legible.

_Position = CameraPose | PositionEstimate | BearingEstimate | GeographicCoordinates | GroundControlPoint


def compute_plan_transform(plane: LocalTangentPlane, plan: SitePlanResponse) -> tuple[complex, complex]:
    """Return the point of the top left corner of a georeferenced `plan`, and the offset of one pixel in x."""
    anchors = plan.anchors or ()
    pixel_points = [complex(anchor.x * plan.width, anchor.y * plan.height) / 100 for anchor in anchors]
    points = [plane.project_coordinates(anchor.latitude, anchor.longitude) for anchor in anchors]
    pixel_step = (points[1] - points[0]) / (pixel_points[1] - pixel_points[0])
    return points[0] - pixel_step * pixel_points[0], pixel_step


def compute_bearing_offset(bearing: float, distance_metres: float) -> complex:
    """Return the offset of a point `distance_metres` away, at `bearing` degrees clockwise from north."""
    return cmath.rect(distance_metres, math.radians(bearing - 90))


@dataclass(frozen=True)
class Viewport:
    """The mapping from the tangent plane to SVG coordinates."""

    centre: complex
    scale: float  # SVG units per metre.

    @classmethod
    def from_points(cls, fixed_points: Sequence[complex], moving_points: Sequence[complex]) -> Viewport:
        """Return a viewport that is centred on `fixed_points` and also contains `moving_points`."""
        xs, ys = [point.real for point in fixed_points], [point.imag for point in fixed_points]
        centre = complex(min(xs) + max(xs), min(ys) + max(ys)) / 2
        offsets = [point - centre for point in (*fixed_points, *moving_points)]
        metres_per_unit = (
            2
            * max(
                max(abs(offset.real) / VIEWPORT_WIDTH, abs(offset.imag) / VIEWPORT_HEIGHT)
                for offset in offsets
            )
            / _VIEWPORT_FILL_FRACTION
        )
        return cls(centre, _ZOOM_STEP ** -math.ceil(math.log(metres_per_unit, _ZOOM_STEP)))

    @property
    def grid_spacing_metres(self) -> int:
        min_spacing = max(60 / self.scale, 1)
        return next(spacing for spacing in _GRID_SPACINGS_METRES if spacing >= min_spacing)

    def to_svg_coordinates(self, point: complex) -> tuple[float, float]:
        svg_point = (point - self.centre) * self.scale + complex(VIEWPORT_WIDTH, VIEWPORT_HEIGHT) / 2
        return round(svg_point.real, 1), round(svg_point.imag, 1)

    def format_svg_points(self, *points: complex) -> str:
        return " ".join("{},{}".format(*self.to_svg_coordinates(point)) for point in points)


def compute_arc_points(
    centre: complex, bearing: float, half_angle: float, radius_metres: float
) -> list[complex]:
    """Return 13 points on the arc from `bearing - half_angle` to `bearing + half_angle`, in degrees."""
    return [
        centre + compute_bearing_offset(bearing + half_angle * step / 6, radius_metres)
        for step in range(-6, 7)
    ]


@dataclass(frozen=True)
class AlarmLayer:
    """The positions and bearings of one alarm's drones."""

    alarm_id: int
    location: LocationEstimate
    is_live: bool


class SiteMap:
    """The SVG geometry of a map, for `macros/map.html`."""

    def __init__(
        self,
        cameras: Sequence[PlacedCamera],
        layers: Sequence[AlarmLayer],
        plan: SitePlanResponse | None,
        target: CoverageTarget,
        perimeter: Sequence[GeographicCoordinates],
        *,
        fit_whole_site: bool,
        zoom_out: float = 1,
    ) -> None:
        """Fit the viewport to `cameras` and, with `fit_whole_site`, to `plan` and `perimeter`.

        At least one of those is required. `plan` must be georeferenced. Ranges are drawn for `target`.
        """
        self.cameras, self.layers, self.plan = cameras, layers, plan
        self.target, self.perimeter = target, perimeter
        anchors = (plan.anchors if plan else None) or []
        positions: list[_Position] = [*(camera.pose for camera in cameras), *perimeter, *anchors]
        self.tangent_plane = LocalTangentPlane(positions[0].latitude, positions[0].longitude)
        self._camera_points = {camera: self._project_position(camera.pose) for camera in cameras}
        fixed_points = [
            corner
            for camera in cameras
            for corner in self._compute_view_sector(camera, MAX_FITTED_RANGE_METRES)
        ]
        if fit_whole_site:
            fixed_points += map(self._project_position, perimeter)
        if plan and fit_whole_site:
            corner, pixel_step = compute_plan_transform(self.tangent_plane, plan)
            fixed_points += [
                corner + pixel_step * complex(x, y) for x in (0, plan.width) for y in (0, plan.height)
            ]
        moving_points = [
            self._project_position(position) for layer in layers for position in layer.location.positions
        ]
        viewport = Viewport.from_points(fixed_points, moving_points)
        self.viewport = Viewport(viewport.centre, viewport.scale / zoom_out)

    def format_georeference(self) -> str:
        """Return the latitude and longitude of the SVG's origin, then the degrees per unit of y and of x."""
        half_size = complex(VIEWPORT_WIDTH, VIEWPORT_HEIGHT) / 2 / self.viewport.scale
        offsets = (0, 1j * half_size.imag, half_size.real)
        centre, bottom, right = self.tangent_plane.to_coordinates([self.viewport.centre + o for o in offsets])
        latitude_span, longitude_span = bottom[0] - centre[0], (right[1] - centre[1]) % 360
        steps = latitude_span * 2 / VIEWPORT_HEIGHT, longitude_span * 2 / VIEWPORT_WIDTH
        return " ".join(map(str, (centre[0] - latitude_span, centre[1] - longitude_span, *steps)))

    def format_plan_transform(self) -> str:
        """Return the SVG `transform` from the plan's pixels to the viewport."""
        assert self.plan
        corner, pixel_step = compute_plan_transform(self.tangent_plane, self.plan)
        pixel_step *= self.viewport.scale
        coefficients = (
            pixel_step.real,
            pixel_step.imag,
            -pixel_step.imag,
            pixel_step.real,
            *self.viewport.to_svg_coordinates(corner),
        )
        return f"matrix({' '.join(f'{coefficient:.6g}' for coefficient in coefficients)})"

    def to_svg_coordinates(self, position: _Position) -> tuple[float, float]:
        return self.viewport.to_svg_coordinates(self._project_position(position))

    def format_view_sector(self, camera: PlacedCamera) -> str:
        """Return the SVG points of the camera's horizontal field of view, up to its detection range."""
        return self.viewport.format_svg_points(*self._compute_view_sector(camera))

    def format_camera_area(self, camera: PlacedCamera, area: Sequence[complex]) -> str:
        return self.viewport.format_svg_points(*(self._camera_points[camera] + offset for offset in area))

    def format_perimeter(self) -> str:
        return self.viewport.format_svg_points(*map(self._project_position, self.perimeter))

    def format_outline(self, outline: Sequence[tuple[float, float]]) -> str:
        """Return the SVG points of (latitude, longitude) pairs."""
        return self.viewport.format_svg_points(*starmap(self.tangent_plane.project_coordinates, outline))

    def format_bearing_line(self, bearing: BearingEstimate) -> str:
        camera_point = self._project_position(bearing)
        return self.viewport.format_svg_points(
            camera_point,
            camera_point
            + compute_bearing_offset(bearing.bearing, _compute_ground_range(bearing, bearing.farthest)),
        )

    def format_uncertainty_region(self, bearing: BearingEstimate) -> str:
        """Return the SVG points of the annular sector given by the angular error and range interval of
        `bearing`.
        """
        half_angle = min(bearing.error / max(_compute_ground_range(bearing, 1), 0.01), 180)
        near_arc, far_arc = (
            compute_arc_points(
                self._project_position(bearing),
                bearing.bearing,
                half_angle,
                _compute_ground_range(bearing, slant_range),
            )
            for slant_range in (bearing.nearest, bearing.farthest)
        )
        return self.viewport.format_svg_points(*near_arc, *reversed(far_arc))

    def format_triangulation_lines(self, position: PositionEstimate) -> list[str]:
        return [
            self.viewport.format_svg_points(camera_point, self._project_position(position))
            for camera, camera_point in self._camera_points.items()
            if camera.id in position.camera_ids
        ]

    def _project_position(self, position: _Position) -> complex:
        return self.tangent_plane.project_coordinates(position.latitude, position.longitude)

    def _compute_view_sector(
        self, camera: PlacedCamera, max_radius_metres: float = math.inf
    ) -> list[complex]:
        camera_point, pose, view = self._camera_points[camera], camera.pose, camera.get_view(self.target)
        radius = min(max(view.detection_range, 1) if view else UNKNOWN_RANGE_METRES, max_radius_metres)
        # With a steep tilt, the range of bearings is wider than the horizontal field of view.
        half_angle = math.atan2(
            math.tan(math.radians(pose.field_of_view / 2)), math.cos(math.radians(pose.tilt))
        )
        return [
            camera_point,
            *compute_arc_points(camera_point, pose.heading, math.degrees(half_angle), radius),
        ]


def _compute_ground_range(bearing: BearingEstimate, slant_range_metres: float) -> float:
    return slant_range_metres * math.cos(math.radians(bearing.elevation))
