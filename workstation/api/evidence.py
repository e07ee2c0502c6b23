"""REST routes of snapshots, clips, track overlays, and incident and dataset exports."""

from zipfile import ZipFile

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import FileResponse
from starlette.types import Message, Receive, Scope, Send

from workstation.api.downloads import build_zip_response, describe_response
from workstation.db.models.alarms import INCURSION_KINDS
from workstation.db.pagination import Page
from workstation.errors import ConflictError
from workstation.http.authentication import AdministratorDep, AuthenticatedActorDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep, RowId
from workstation.schemas.evidence import EvidenceResponse
from workstation.schemas.incidents import SigningKeyResponse
from workstation.services.alarms.actions import get_alarm_or_raise
from workstation.services.audit import record_audit_entry
from workstation.services.evidence.dataset_export import DATASET_NAME, write_dataset_archive
from workstation.services.evidence.incidents.export import get_incident_archive_name, write_incident_archive
from workstation.services.evidence.incidents.signing import describe_signing_key, find_signing_key
from workstation.services.evidence.media import (
    get_clip_path,
    get_crop_path,
    get_snapshot_path,
    list_alarm_evidence,
)
from workstation.services.evidence.track_overlay import render_trajectory_svg
from workstation.services.geolocation.history import build_feature_collection, iter_location_history
from workstation.services.marks.listing import list_alarm_marks

router = APIRouter(tags=["evidence"])


@router.get("/alarms/{alarm_id}/evidence", operation_id="list_evidence")
def list_evidence(
    _: AuthenticatedActorDep, app_state: AppStateDep, alarm_id: RowId
) -> Page[EvidenceResponse]:
    """List the alarm's snapshots and then its clips, on one page."""
    with app_state.database.open_read_session() as session:
        return Page(
            items=list_alarm_evidence(
                session, app_state.evidence_store, get_alarm_or_raise(session, alarm_id).id
            ),
            next_cursor=None,
        )


@router.get("/snapshots/{snapshot_id}.jpg", operation_id="get_snapshot", **describe_response("image/jpeg"))
def get_snapshot(_: AuthenticatedActorDep, app_state: AppStateDep, snapshot_id: RowId) -> Response:
    """Return the frame as the node sent it, without overlays."""
    with app_state.database.open_read_session() as session:
        path = get_snapshot_path(session, app_state.evidence_store, snapshot_id)
    return _RangeCheckedFileResponse(path, media_type="image/jpeg")


@router.get("/snapshots/{snapshot_id}/crop.jpg", operation_id="get_crop", **describe_response("image/jpeg"))
def get_snapshot_crop(_: AuthenticatedActorDep, app_state: AppStateDep, snapshot_id: RowId) -> Response:
    """Return the snapshot's crop of the highest-ranked drone, at native resolution."""
    with app_state.database.open_read_session() as session:
        path = get_crop_path(session, app_state.evidence_store, snapshot_id)
    response = _RangeCheckedFileResponse(path, media_type="image/jpeg")
    response.headers["Cache-Control"] = "private, max-age=3600"  # The dashboard shows up to 40 crops.
    return response


@router.get("/clips/{clip_id}.mp4", operation_id="get_clip", **describe_response("video/mp4"))
def get_clip(_: AuthenticatedActorDep, app_state: AppStateDep, clip_id: RowId) -> Response:
    """Return the clip. Supports Range requests."""
    with app_state.database.open_read_session() as session:
        path = get_clip_path(session, app_state.evidence_store, clip_id)
    return _RangeCheckedFileResponse(path, media_type="video/mp4")


@router.get("/alarms/{alarm_id}/path.svg", operation_id="get_path", **describe_response("image/svg+xml"))
def get_trajectory_svg(_: AuthenticatedActorDep, app_state: AppStateDep, alarm_id: RowId) -> Response:
    """Return the drones' trajectories as an SVG overlay for the alarm's snapshot."""
    with app_state.database.open_read_session() as session:
        return Response(
            render_trajectory_svg(session, get_alarm_or_raise(session, alarm_id)),
            media_type="image/svg+xml",
        )


@router.get(
    "/alarms/{alarm_id}/export.zip", operation_id="export_incident", **describe_response("application/zip")
)
def export_incident(
    actor: AuthenticatedActorDep, app_state: AppStateDep, now: CurrentTimeDep, alarm_id: RowId
) -> Response:
    """Export a signed zip archive with a printable report, a map, the media, the tracks and the locations."""
    signing_key = find_signing_key(app_state.database.read_engine, app_state.data_dir)
    with app_state.database.open_read_session() as session:
        alarm = get_alarm_or_raise(session, alarm_id)

        def write_members(archive: ZipFile) -> None:
            estimates = list(iter_location_history(session, alarm)) if alarm.kind in INCURSION_KINDS else []
            write_incident_archive(
                archive,
                session,
                app_state.evidence_store,
                alarm=alarm,
                estimates=estimates,
                geojson=build_feature_collection(estimates, alarm_id=alarm.id, simulated=alarm.simulated),
                marks=list_alarm_marks(session, alarm, now=now),
                actor=actor,
                now=now,
                signing_key=signing_key,
                render_report=app_state.render_report,
            )

        response = build_zip_response(
            get_incident_archive_name(alarm), write_members, temporary_directory=app_state.data_dir
        )
    with app_state.database.begin_write_transaction() as session:
        record_audit_entry(session, actor=actor, action="alarm.exported", alarm_id=alarm_id, now=now)
    return response


@router.get("/signing-key", operation_id="get_signing_key")
def get_signing_key(_: AuthenticatedActorDep, app_state: AppStateDep) -> SigningKeyResponse:
    """Return the public key that verifies the site's incident exports."""
    signing_key = find_signing_key(app_state.database.read_engine, app_state.data_dir)
    if signing_key is None:
        raise ConflictError("Exports are not signed, because secret.key is missing. Restore it")
    return describe_signing_key(signing_key)


@router.get("/data-set.zip", operation_id="export_data_set", **describe_response("application/zip"))
def export_dataset(actor: AdministratorDep, app_state: AppStateDep, now: CurrentTimeDep) -> Response:
    """Export the alarms that were closed with an outcome, as a dataset for `skypicket train`."""
    with app_state.database.open_read_session() as session:
        response = build_zip_response(
            DATASET_NAME,
            lambda archive: write_dataset_archive(archive, session, app_state.evidence_store),
            temporary_directory=app_state.data_dir,
        )
    with app_state.database.begin_write_transaction() as session:
        record_audit_entry(session, actor=actor, action="data_set.exported", now=now)
    return response


class _RangeCheckedFileResponse(FileResponse):
    """A file response that raises HTTPException for an invalid Range, where Starlette sends plain text."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_or_raise(message: Message) -> None:
            if message.get("status", 200) >= 400:
                headers = {"Content-Range": f"bytes */{self.headers['content-length']}"}
                raise HTTPException(message["status"], "The Range header is invalid for this file", headers)
            await send(message)

        await super().__call__(scope, receive, send_or_raise)
