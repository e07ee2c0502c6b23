"""The map of an incident export."""

import base64
from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy.orm import Session

from workstation.schemas.geolocation.estimates import LocationEstimate, PositionEstimate
from workstation.services.evidence.incidents.export import IncidentReport
from workstation.services.geolocation.site_plans import get_site_plan_or_raise
from workstation.ui.fragments import MAX_LIVE_LOCATION_AGE, build_layer_map
from workstation.ui.site_map import AlarmLayer, SiteMap


def build_incident_map(
    session: Session, report: IncidentReport, location: LocationEstimate
) -> SiteMap | None:
    """Return a map of the last `location` that has room for the whole flight, or None without estimates."""
    if not (report.positions or report.bearings or location.where_to_look):
        return None
    alarm = report.alarm
    whole_flight = LocationEstimate(positions=[*report.positions, *location.positions])
    site_map = build_layer_map(
        session,
        alarm,
        AlarmLayer(alarm.id, whole_flight, is_live=False),
        since=alarm.started_at - MAX_LIVE_LOCATION_AGE,
    )
    site_map.layers = [AlarmLayer(alarm.id, location, is_live=False)]
    if site_map.plan:  # A browser loads no other file for an SVG that it shows as an image.
        plan = get_site_plan_or_raise(session)
        site_map.plan.picture_url = f"data:{plan.media_type};base64,{base64.b64encode(plan.image).decode()}"
    return site_map


def format_flight_paths(site_map: SiteMap, positions: Sequence[PositionEstimate]) -> list[str]:
    """Return the SVG points of each triangulated drone's path."""
    points_by_drone = defaultdict(list)
    for position in positions:
        points_by_drone[position.id].append("{},{}".format(*site_map.to_svg_coordinates(position)))
    return [" ".join(points) for points in points_by_drone.values()]
