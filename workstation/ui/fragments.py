"""Template contexts of the live page fragments, shared by the page routes and the WebSocket."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy.orm import Session

from workstation.db.models.alarms import Alarm
from workstation.schemas.alarms import AlarmResponse
from workstation.schemas.cameras import CameraResponse
from workstation.schemas.geolocation.poses import CameraPose
from workstation.services.airspace.reports import load_current_airspace
from workstation.services.alarms import actions
from workstation.services.alarms.timeline import build_alarm_timeline
from workstation.services.cameras.drills import find_latest_drill
from workstation.services.cameras.queries import get_camera_or_raise, list_active_cameras
from workstation.services.geolocation.coverage_plans import get_coverage_target, get_perimeter
from workstation.services.geolocation.estimates import get_cached_alarm_location
from workstation.services.geolocation.observations import list_alarm_camera_poses, list_camera_poses
from workstation.services.geolocation.poses import get_current_pose
from workstation.services.geolocation.site_cameras import (
    PlacedCamera,
    load_image_sizes,
    load_mounted_ptz_cameras,
    load_placed_cameras,
)
from workstation.services.geolocation.site_plans import get_georeferenced_plan
from workstation.services.page_queries import list_ongoing_drone_alarms
from workstation.services.ptz.settings import build_ptz_camera_response
from workstation.ui.site_map import AlarmLayer, SiteMap

MAX_MAP_ALARMS = 10
MAX_LIVE_LOCATION_AGE = timedelta(seconds=7)  # Allows for 5 s of clock skew and one event per second.


@dataclass(frozen=True)
class MapOverview:
    """The content of the map page. `map` is None without a camera pose, a plan or a perimeter."""

    map: SiteMap | None
    alarms: list[tuple[AlarmResponse, AlarmLayer]]
    omitted_alarm_count: int
    cameras: list[CameraResponse]
    placed_cameras: dict[int, PlacedCamera]


def load_alarm_fragment_context(session: Session, alarm_id: int, now: datetime) -> dict[str, object]:
    """Return the context of `fragments/alarm.html`. Raise `NotFoundError` for an unknown `alarm_id`."""
    alarm = actions.get_alarm_or_raise(session, alarm_id)
    return {
        "alarm": AlarmResponse.from_row(alarm),
        "timeline": build_alarm_timeline(session, alarm),
        "map": _build_alarm_map(session, alarm, now=now),
        "has_camera_poses": bool(
            list_alarm_camera_poses(session, alarm, alarm.started_at, alarm.last_seen_at)
        ),
    }


def load_camera_fragment_context(session: Session, camera_id: int, now: datetime) -> dict[str, object]:
    """Return the context of `fragments/camera.html`. Raise `NotFoundError` for an unknown `camera_id`."""
    camera = get_camera_or_raise(session, camera_id)
    return {
        "is_removed": camera.retired,
        "camera": CameraResponse.from_row(camera, now),
        "drill": find_latest_drill(session, camera=camera, now=now),
        "pose": get_current_pose(session, camera.id),
        "ptz": build_ptz_camera_response(session, camera) if camera.has_ptz and not camera.retired else None,
    }


def load_map_fragment_context(session: Session, area_id: int | None, now: datetime) -> dict[str, object]:
    """Return the context of `fragments/map.html` for `area_id`, or for the entire site if it is None."""
    return {
        "overview": _build_map_overview(session, area_id=area_id, now=now),
        "airspace": load_current_airspace(session, now),
    }


def _build_map_overview(session: Session, *, area_id: int | None, now: datetime) -> MapOverview:
    cameras = [
        camera for camera in list_active_cameras(session, now=now) if area_id in (None, camera.area_id)
    ]
    placed_cameras = {
        camera.id: camera
        for camera in (*load_placed_cameras(session, cameras), *load_mounted_ptz_cameras(session, cameras))
    }
    drone_alarms = list_ongoing_drone_alarms(session, area_id=area_id)
    alarms = [
        (AlarmResponse.from_row(alarm), _build_alarm_layer(session, alarm, now))
        for alarm in drone_alarms[:MAX_MAP_ALARMS]
    ]
    plan, perimeter = get_georeferenced_plan(session), get_perimeter(session).points
    site_map = None
    if placed_cameras or (area_id is None and (plan or perimeter)):
        site_map = SiteMap(
            [*placed_cameras.values()],
            [layer for _, layer in alarms],
            plan,
            get_coverage_target(session),
            perimeter,
            fit_whole_site=area_id is None,
        )
    return MapOverview(site_map, alarms, len(drone_alarms) - len(alarms), cameras, placed_cameras)


def _build_alarm_map(session: Session, alarm: Alarm, *, now: datetime) -> SiteMap | None:
    """Return the map of `alarm` with the camera poses at `last_seen_at`, or None without a location."""
    layer = _build_alarm_layer(session, alarm, now)
    if not layer.location.where_to_look:
        return None
    return build_layer_map(session, alarm, layer, since=alarm.last_seen_at - MAX_LIVE_LOCATION_AGE)


def build_layer_map(session: Session, alarm: Alarm, layer: AlarmLayer, *, since: datetime) -> SiteMap:
    """Return a map of `layer`, with each camera's last pose from `since` to the end of `alarm`."""
    camera_ids = {camera.id for camera in alarm.cameras}.union(
        *(position.camera_ids for position in layer.location.positions)
    )
    image_sizes = load_image_sizes(session, camera_ids)
    records = list_camera_poses(session, camera_ids, since, alarm.last_seen_at)
    cameras = [
        PlacedCamera(
            camera_id,
            get_camera_or_raise(session, camera_id).name,
            CameraPose.model_validate(record),
            image_sizes.get(camera_id),
        )
        for camera_id, record in {record.camera_id: record for record in records}.items()
    ]
    plan, perimeter = get_georeferenced_plan(session), get_perimeter(session).points
    return SiteMap(cameras, [layer], plan, get_coverage_target(session), perimeter, fit_whole_site=False)


def _build_alarm_layer(session: Session, alarm: Alarm, now: datetime) -> AlarmLayer:
    return AlarmLayer(
        alarm.id,
        get_cached_alarm_location(session, alarm.id),
        is_live=now - alarm.last_seen_at <= MAX_LIVE_LOCATION_AGE,
    )
