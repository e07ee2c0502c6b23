"""Build the site's retained MQTT state. An area is `clear` only while all its cameras are online."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from shared.constants import MIN_SWARM_SIZE
from workstation.db.models.alarms import BENIGN_OUTCOMES, DRILL_KIND, DRONE_KIND, Alarm
from workstation.db.models.cameras import Area
from workstation.schemas.cameras import CameraResponse
from workstation.schemas.outputs.filters import OutputFilter
from workstation.services.alarms.correlation import list_ongoing_alarms
from workstation.services.cameras.queries import list_active_cameras
from workstation.services.suppressions import list_overlapping_suppressions

StatePayload = dict[str, Any]


@dataclass(frozen=True)
class SiteState:
    """The payloads for the site, for each area by id, and for each camera by id."""

    site: StatePayload
    areas: dict[int, StatePayload]
    cameras: dict[int, StatePayload]


def read_site_state(
    session: Session, output_filter: OutputFilter, *, problems: list[str], now: datetime
) -> SiteState:
    """Return the site's state at `now`. No area is `clear` while there are `problems`.

    Only `areas` and `simulated` of `output_filter` apply to areas: any other field could hide a drone. Drills
    and simulated alarms count as unacknowledged only if `output_filter` selects them.
    """
    cameras = [
        camera
        for camera in list_active_cameras(session, now=now)
        if output_filter.matches_area(camera.area, simulated=camera.simulated)
    ]
    cameras_by_area: dict[int, list[CameraResponse]] = {}
    for camera in cameras:
        cameras_by_area.setdefault(camera.area_id, []).append(camera)
    area_names = {area.id: area.name for area in session.scalars(select(Area))}
    drone_alarms_by_area = {
        alarm.area_id: alarm
        for alarm in list_ongoing_alarms(session)
        if alarm.kind == DRONE_KIND and alarm.area_id and not alarm.suppressed_by
        if alarm.outcome not in BENIGN_OUTCOMES
        if output_filter.matches_area(area_names[alarm.area_id], simulated=alarm.simulated)
    }
    shelved_camera_ids = {window.camera_id for window in list_overlapping_suppressions(session, now, now)}
    watching_camera_ids = (
        set()
        if problems
        else {camera.id for camera in cameras if camera.state == "online"} - shelved_camera_ids
    )
    count_query = select(func.count(Alarm.id)).where(Alarm.needs_acknowledgement)
    if DRILL_KIND not in output_filter.kinds:
        count_query = count_query.where(Alarm.kind != DRILL_KIND)
    if not output_filter.simulated:
        count_query = count_query.where(~Alarm.simulated)
    return SiteState(
        site={"unacknowledged": session.scalar(count_query), "problems": problems},
        areas={
            area: _build_area_state(
                area_names[area],
                cameras_by_area.get(area, []),
                watching_camera_ids,
                drone_alarms_by_area.get(area),
            )
            for area in sorted({*cameras_by_area, *drone_alarms_by_area})
        },
        cameras={
            camera.id: camera.model_dump(include={"name", "area", "node", "simulated", "state", "reason"})
            for camera in cameras
        },
    )


def _build_area_state(
    name: str, cameras: list[CameraResponse], watching_camera_ids: set[int], alarm: Alarm | None
) -> StatePayload:
    watching_count = sum(camera.id in watching_camera_ids for camera in cameras)
    return {
        "name": name,
        "state": "drone" if alarm else "clear" if watching_count == len(cameras) else "unknown",
        "simulated": alarm.simulated if alarm else all(camera.simulated for camera in cameras),
        "cameras": len(cameras),
        "watching": watching_count,
        "alarm_id": alarm and alarm.id,
        "drone_count": alarm.drone_count if alarm else 0,
        "swarm": bool(alarm and alarm.drone_count >= MIN_SWARM_SIZE),
        "acknowledged": bool(alarm and alarm.acknowledged_at),
    }
