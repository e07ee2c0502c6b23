"""REST routes for camera poses, alarm locations and the site plan."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import JSONResponse

from workstation.api.downloads import describe_response
from workstation.errors import NotFoundError
from workstation.http.authentication import AdministratorDep, AuthenticatedActorDep, UploadBodyDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep, RowId
from workstation.http.preconditions import (
    VersionPreconditionDep,
    compute_plan_version,
    compute_pose_version,
    set_etag,
)
from workstation.schemas.geolocation.estimates import LocationEstimate
from workstation.schemas.geolocation.poses import (
    CalibrationRequest,
    CalibrationResult,
    CameraPoseRequest,
    CameraPoseResponse,
)
from workstation.schemas.geolocation.refinements import RefinementRequest, RefinementResponse
from workstation.schemas.geolocation.site_plans import ControlPointsRequest, SitePlanResponse
from workstation.services.alarms import actions
from workstation.services.cameras.queries import get_camera_or_raise
from workstation.services.geolocation.calibration import calibrate_from_landmarks, project_landmarks
from workstation.services.geolocation.estimates import estimate_alarm_location
from workstation.services.geolocation.history import (
    GEOJSON_MEDIA_TYPE,
    build_feature_collection,
    iter_location_history,
)
from workstation.services.geolocation.poses import get_current_pose, remove_camera_pose, save_camera_pose
from workstation.services.geolocation.refinements import (
    get_camera_refinement,
    reset_camera_refinement,
    set_refinement_enabled,
)
from workstation.services.geolocation.site_plans import (
    delete_site_plan,
    georeference_site_plan,
    get_site_plan,
    get_site_plan_or_raise,
    parse_plan_image,
    replace_site_plan,
)

router = APIRouter(tags=["map"])

_PLAN_MEDIA_TYPES = ("image/png", "image/jpeg")
_PLAN_UPLOAD_SCHEMA = {
    "content": {
        media_type: {"schema": {"type": "string", "format": "binary"}} for media_type in _PLAN_MEDIA_TYPES
    }
}


@router.get("/cameras/{camera_id}/placement", operation_id="get_placement")
def get_camera_pose(
    _: AuthenticatedActorDep, app_state: AppStateDep, camera_id: RowId, response: Response
) -> CameraPoseResponse:
    """Return the camera's position and orientation."""
    with app_state.database.open_read_session() as session:
        if (record := get_current_pose(session, get_camera_or_raise(session, camera_id).id)) is None:
            raise NotFoundError(f"Camera {camera_id} has no placement")
        set_etag(response, compute_pose_version(record))
        return CameraPoseResponse.model_validate(record)


@router.put("/cameras/{camera_id}/placement", operation_id="place_camera")
def set_camera_pose(
    actor: AdministratorDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    camera_id: RowId,
    body: CameraPoseRequest,
    precondition: VersionPreconditionDep,
) -> CameraPoseResponse:
    """Set the camera's position and orientation from now on. Past tracks are unaffected."""
    pose = body.to_camera_pose()
    with app_state.database.begin_write_transaction() as session:
        precondition.require_version(compute_pose_version(get_current_pose(session, camera_id)))
        save_camera_pose(
            session, camera=get_camera_or_raise(session, camera_id), pose=pose, actor=actor, now=now
        )
    return CameraPoseResponse(**pose.model_dump(), since=now)


@router.delete("/cameras/{camera_id}/placement", operation_id="remove_placement", status_code=204)
def delete_camera_pose(
    actor: AdministratorDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    camera_id: RowId,
    precondition: VersionPreconditionDep,
) -> None:
    """Remove the camera's position and orientation. It then produces no bearings."""
    with app_state.database.begin_write_transaction() as session:
        precondition.require_version(compute_pose_version(get_current_pose(session, camera_id)))
        remove_camera_pose(session, camera=get_camera_or_raise(session, camera_id), actor=actor, now=now)


@router.get("/cameras/{camera_id}/refinement", operation_id="get_refinement")
def get_refinement(_: AuthenticatedActorDep, app_state: AppStateDep, camera_id: RowId) -> RefinementResponse:
    """Return the correction of the camera's orientation, from drones that another camera has also seen."""
    with app_state.database.open_read_session() as session:
        return get_camera_refinement(session, get_camera_or_raise(session, camera_id))


@router.put("/cameras/{camera_id}/refinement", operation_id="set_refinement")
def set_refinement(
    actor: AdministratorDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    camera_id: RowId,
    body: RefinementRequest,
) -> RefinementResponse:
    """Enable or disable refinement. While it is disabled, corrections are retained but not applied."""
    with app_state.database.begin_write_transaction() as session:
        camera = get_camera_or_raise(session, camera_id)
        set_refinement_enabled(session, camera=camera, is_enabled=body.enabled, actor=actor, now=now)
        session.flush()
        return get_camera_refinement(session, camera)


@router.delete("/cameras/{camera_id}/refinement", operation_id="reset_refinement", status_code=204)
def reset_refinement(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, camera_id: RowId
) -> None:
    """Delete the camera's corrections and their samples. Refinement starts again with the next flight."""
    with app_state.database.begin_write_transaction() as session:
        reset_camera_refinement(session, camera=get_camera_or_raise(session, camera_id), actor=actor, now=now)


@router.post("/aim", operation_id="work_out_aim")
def calibrate_camera(_: AdministratorDep, body: CalibrationRequest) -> CalibrationResult:
    """Compute a camera's heading, tilt and field of view from two landmarks. Nothing is stored."""
    return calibrate_from_landmarks(project_landmarks(body))


@router.get("/alarms/{alarm_id}/whereabouts", operation_id="get_whereabouts")
def get_alarm_location(_: AuthenticatedActorDep, app_state: AppStateDep, alarm_id: RowId) -> LocationEstimate:
    """Return the last known positions and bearings of the alarm's drones."""
    with app_state.database.open_read_session() as session:
        return estimate_alarm_location(session, actions.get_alarm_or_raise(session, alarm_id))


@router.get(
    "/alarms/{alarm_id}/tracks.geojson",
    operation_id="export_geojson",
    **describe_response(GEOJSON_MEDIA_TYPE),
)
def export_geojson(_: AuthenticatedActorDep, app_state: AppStateDep, alarm_id: RowId) -> Response:
    """Export a line for each triangulated drone, and the bearings of the other tracks."""
    with app_state.database.open_read_session() as session:
        alarm = actions.get_alarm_or_raise(session, alarm_id)
        content = build_feature_collection(
            iter_location_history(session, alarm), alarm_id=alarm.id, simulated=alarm.simulated
        )
    headers = {"Content-Disposition": f'attachment; filename="alarm-{alarm_id}.geojson"'}
    return JSONResponse(content, media_type=GEOJSON_MEDIA_TYPE, headers=headers)


@router.get("/plan", operation_id="get_plan")
def get_plan(_: AuthenticatedActorDep, app_state: AppStateDep, response: Response) -> SitePlanResponse:
    """Return the site plan's size, image URL and ground control points."""
    with app_state.database.open_read_session() as session:
        plan = get_site_plan_or_raise(session)
        set_etag(response, compute_plan_version(plan))
        return SitePlanResponse.from_row(plan)


@router.get("/plan/picture", operation_id="get_plan_picture", **describe_response(*_PLAN_MEDIA_TYPES))
def get_plan_image(_: AuthenticatedActorDep, app_state: AppStateDep) -> Response:
    """Return the site plan's image as it was uploaded."""
    with app_state.database.open_read_session() as session:
        plan = get_site_plan_or_raise(session)
        return Response(plan.image, media_type=plan.media_type)


@router.put(
    "/plan",
    operation_id="upload_plan",
    openapi_extra={"requestBody": {"required": True, **_PLAN_UPLOAD_SCHEMA}},
)
def upload_plan(
    actor: AdministratorDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    image_bytes: UploadBodyDep,
    precondition: VersionPreconditionDep,
    keep_anchors: Annotated[
        bool | None,
        Query(description="Whether to keep the control points. Default: if the size in pixels is unchanged"),
    ] = None,
) -> SitePlanResponse:
    """Replace the site plan with a PNG or JPEG of up to 10 MB and 40 million pixels.

    The plan is shown only while it has ground control points.
    """
    plan = parse_plan_image(image_bytes)
    with app_state.database.begin_write_transaction() as session:
        precondition.require_version(compute_plan_version(get_site_plan(session)))
        replace_site_plan(session, plan=plan, keep_control_points=keep_anchors, actor=actor, now=now)
    return SitePlanResponse.from_row(plan)


@router.put("/plan/anchors", operation_id="anchor_plan")
def set_plan_control_points(
    actor: AdministratorDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    body: ControlPointsRequest,
    precondition: VersionPreconditionDep,
) -> SitePlanResponse:
    """Set the two ground control points that determine the plan's position, scale and rotation."""
    control_points = body.to_control_points()
    with app_state.database.begin_write_transaction() as session:
        precondition.require_version(compute_plan_version(get_site_plan(session)))
        return SitePlanResponse.from_row(
            georeference_site_plan(session, control_points=control_points, actor=actor, now=now)
        )


@router.delete("/plan", operation_id="remove_plan", status_code=204)
def remove_plan(
    actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep, precondition: VersionPreconditionDep
) -> None:
    """Delete the site plan. The map then shows only a grid."""
    with app_state.database.begin_write_transaction() as session:
        precondition.require_version(compute_plan_version(get_site_plan(session)))
        delete_site_plan(session, actor=actor, now=now)
