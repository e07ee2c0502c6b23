"""The map's layer of aircraft, Remote ID drones and their pilots."""

import cmath
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from workstation.geodesy import get_compass_point
from workstation.schemas.airspace import AircraftResponse
from workstation.schemas.remote_id import RemoteIdBroadcast
from workstation.ui.site_map import VIEWPORT_HEIGHT, VIEWPORT_WIDTH, SiteMap

MAX_MAP_AIRCRAFT, MAX_MAP_DRONES = 8, 20
EDGE_MARGIN = 24  # In SVG units, as are the two below.
LABEL_WIDTH, LABEL_HEIGHT = 330, 26

MarkerKind = Literal["aircraft", "named-aircraft", "broadcast", "pilot"]


@dataclass(frozen=True)
class AirspaceMarker:
    """A symbol at SVG coordinates. An object beyond the map is drawn at the edge, in its direction."""

    kind: MarkerKind
    x: float
    y: float
    course: float
    label: str  # Empty if it would overlap the label of an earlier marker.
    title: str


def build_airspace_markers(
    site_map: SiteMap, aircraft: Sequence[AircraftResponse], drones: Sequence[RemoteIdBroadcast]
) -> list[AirspaceMarker]:
    """Return the markers of `drones` with their pilots, then of the named and the nearest `aircraft`."""
    markers: list[AirspaceMarker] = []
    for kind, name, offset, course in _iter_objects(site_map, aircraft, drones):
        svg_offset = offset * site_map.viewport.scale
        overshoot = max(
            abs(svg_offset.real) / (VIEWPORT_WIDTH / 2 - EDGE_MARGIN),
            abs(svg_offset.imag) / (VIEWPORT_HEIGHT / 2 - EDGE_MARGIN),
        )
        x, y = site_map.viewport.to_svg_coordinates(site_map.viewport.centre + offset / max(overshoot, 1))
        direction = get_compass_point(math.degrees(cmath.phase(offset)) + 90)
        title = f"{name}, {abs(offset) / 1000:.1f} km {direction}" if overshoot > 1 else name
        is_crowded = any(
            other.label and abs(other.x - x) < LABEL_WIDTH and abs(other.y - y) < LABEL_HEIGHT
            for other in markers
        )
        markers.append(AirspaceMarker(kind, x, y, course, "" if is_crowded else title, title))
    return markers


def _iter_objects(
    site_map: SiteMap, aircraft: Sequence[AircraftResponse], drones: Sequence[RemoteIdBroadcast]
) -> Iterator[tuple[MarkerKind, str, complex, float]]:
    """Yield each object's kind, name, offset in metres from the map's centre, and course."""

    def compute_offset(latitude: float, longitude: float) -> complex:
        return site_map.tangent_plane.project_coordinates(latitude, longitude) - site_map.viewport.centre

    for drone in drones[:MAX_MAP_DRONES]:
        if drone.pilot_latitude is not None and drone.pilot_longitude is not None:
            pilot_offset = compute_offset(drone.pilot_latitude, drone.pilot_longitude)
            yield "pilot", f"Pilot of {drone.serial_number}", pilot_offset, 0
        if drone.latitude is not None and drone.longitude is not None:
            yield "broadcast", drone.serial_number, compute_offset(drone.latitude, drone.longitude), 0
    located_aircraft = sorted(
        ((item, compute_offset(item.latitude, item.longitude)) for item in aircraft),
        key=lambda pair: (not pair[0].seen_by, abs(pair[1])),
    )
    for item, offset in located_aircraft[:MAX_MAP_AIRCRAFT]:
        kind: MarkerKind = "named-aircraft" if item.seen_by else "aircraft"
        yield kind, item.flight or item.address, offset, item.course or 0
