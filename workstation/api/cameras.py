"""REST routes of cameras, their settings and drills, and areas."""

from itertools import groupby
from typing import Literal

from fastapi import APIRouter

from shared.commands import CameraSettings
from shared.messages import CameraState
from workstation.db.pagination import Page
from workstation.errors import NotFoundError
from workstation.http.authentication import AdministratorDep, AuthenticatedActorDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep, RowId
from workstation.schemas.base import NameFilter
from workstation.schemas.cameras import (
    AreaRenameRequest,
    AreaResponse,
    CameraResponse,
    CameraSettingsRequest,
    DrillResponse,
)
from workstation.services.cameras.commands import get_desired_settings, rename_area, update_camera_settings
from workstation.services.cameras.definitions import get_active_camera_or_raise
from workstation.services.cameras.drills import find_latest_drill, start_drill
from workstation.services.cameras.queries import get_camera_or_raise, list_active_cameras
from workstation.services.cameras.views import confirm_view_change
from workstation.services.outputs.management import add_renamed_area_to_filters

router = APIRouter(tags=["cameras"])


@router.get("/cameras", operation_id="list_cameras")
def list_cameras(
    _: AuthenticatedActorDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    state: Literal[CameraState, "disabled", "silent"] | None = None,
    area: NameFilter = None,
    node: NameFilter = None,
) -> Page[CameraResponse]:
    """List the cameras in service, on one page. Only an `online` camera can raise a drone alarm."""
    with app_state.database.open_read_session() as session:
        cameras = list_active_cameras(session, now=now)
    matching_cameras = [
        camera
        for camera in cameras
        if state in (None, camera.state) and area in (None, camera.area) and node in (None, camera.node)
    ]
    return Page(items=matching_cameras, next_cursor=None)


@router.get("/cameras/{camera_id}", operation_id="get_camera")
def get_camera(
    _: AuthenticatedActorDep, app_state: AppStateDep, now: CurrentTimeDep, camera_id: RowId
) -> CameraResponse:
    with app_state.database.open_read_session() as session:
        return CameraResponse.from_row(get_active_camera_or_raise(session, camera_id), now)


@router.get("/cameras/{camera_id}/settings", operation_id="get_settings")
def get_camera_settings(_: AuthenticatedActorDep, app_state: AppStateDep, camera_id: RowId) -> CameraSettings:
    """Return the camera's desired zones, sensitivity and area."""
    with app_state.database.open_read_session() as session:
        return get_desired_settings(get_camera_or_raise(session, camera_id))


@router.put("/cameras/{camera_id}/settings", operation_id="put_settings")
def put_camera_settings(
    actor: AdministratorDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    camera_id: RowId,
    body: CameraSettingsRequest,
) -> CameraSettings:
    """Replace the camera's settings. They are in effect once the camera's `settings` field is `applied`."""
    with app_state.database.begin_write_transaction() as session:
        camera = get_camera_or_raise(session, camera_id)
        desired_settings = CameraSettings(camera=camera.name, **body.model_dump())
        update_camera_settings(
            session,
            camera=camera,
            desired_settings=desired_settings,
            actor=actor,
            now=now,
            replace_foreign=True,
        )
    app_state.command_dispatcher.wake_up()
    return get_desired_settings(camera)


@router.post("/cameras/{camera_id}/confirm-view", operation_id="confirm_view", status_code=202)
def post_view_confirmation(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, camera_id: RowId
) -> None:
    """Confirm that a turned camera's zones are valid for its new view. Its zones and images then resume."""
    with app_state.database.begin_write_transaction() as session:
        confirm_view_change(session, camera=get_camera_or_raise(session, camera_id), actor=actor, now=now)
    app_state.command_dispatcher.wake_up()


@router.post("/cameras/{camera_id}/drill", operation_id="order_drill", status_code=202)
def post_drill(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, camera_id: RowId
) -> None:
    """Start a drill. If the node detects the simulated drone, its event raises an alarm of kind `drill`."""
    with app_state.database.begin_write_transaction() as session:
        start_drill(session, camera=get_camera_or_raise(session, camera_id), actor=actor, now=now)
    app_state.command_dispatcher.wake_up()


@router.get("/cameras/{camera_id}/drill", operation_id="get_drill")
def get_drill(
    _: AuthenticatedActorDep, app_state: AppStateDep, now: CurrentTimeDep, camera_id: RowId
) -> DrillResponse:
    """Return the state of the camera's latest drill."""
    with app_state.database.open_read_session() as session:
        drill = find_latest_drill(session, camera=get_camera_or_raise(session, camera_id), now=now)
    if drill is None:
        raise NotFoundError(f"No drill has been run on camera {camera_id}")
    return drill


@router.get("/areas", operation_id="list_areas")
def list_areas(_: AuthenticatedActorDep, app_state: AppStateDep, now: CurrentTimeDep) -> Page[AreaResponse]:
    """List the areas that have a camera in service, on one page."""
    with app_state.database.open_read_session() as session:
        cameras = sorted(list_active_cameras(session, now=now), key=lambda camera: camera.area)
    areas = [
        AreaResponse(id=area_id, name=name, cameras=[camera.name for camera in area_cameras])
        for (area_id, name), area_cameras in groupby(cameras, lambda camera: (camera.area_id, camera.area))
    ]
    return Page(items=areas, next_cursor=None)


@router.put("/areas/{area_id}", operation_id="rename_area", status_code=204)
def put_area_name(
    actor: AdministratorDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    area_id: RowId,
    body: AreaRenameRequest,
) -> None:
    """Rename the area, which keeps its id. If an area called `name` exists, the two are merged."""
    with app_state.database.begin_write_transaction() as session:
        old_name = rename_area(session, area_id=area_id, name=body.name, actor=actor, now=now)
        add_renamed_area_to_filters(session, old_name=old_name, new_name=body.name)
    app_state.command_dispatcher.wake_up()
