"""REST routes to search, acknowledge, close and annotate alarms."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Response

from shared.errors import UserError
from workstation.api.alarm_notes import begin_alarm_action, store_rejected_note
from workstation.api.downloads import EXPORT_ROUTE_OPTIONS, ExporterDep
from workstation.db.database import Database
from workstation.db.models.alarms import Alarm
from workstation.db.pagination import Page
from workstation.errors import ConflictError
from workstation.http.authentication import (
    AcknowledgerDep,
    AdministratorDep,
    AuthenticatedActorDep,
    OperatorOrAdministratorDep,
)
from workstation.http.dependencies import AppStateDep, CurrentTimeDep, PaginatorDep, RowId
from workstation.schemas.alarms import (
    AcknowledgeRequest,
    AlarmResponse,
    BulkAcknowledgeRequest,
    BulkAcknowledgeResponse,
    BulkCloseRequest,
    BulkCloseResponse,
    CloseAlarmRequest,
    NoteRequest,
    RetentionHoldRequest,
    TimelineEntry,
)
from workstation.schemas.authorization import Actor
from workstation.schemas.marks import AlarmMark
from workstation.services.alarms.actions import (
    acknowledge_alarm,
    add_alarm_note,
    close_alarm,
    get_alarm_or_raise,
    set_retention_hold,
)
from workstation.services.alarms.search import AlarmSearch
from workstation.services.alarms.timeline import build_alarm_timeline
from workstation.services.marks.listing import list_alarm_marks

router = APIRouter(tags=["alarms"])
AlarmSearchDep = Annotated[AlarmSearch, Depends()]


@router.get("/alarms", operation_id="list_alarms")
def list_alarms(
    _: AuthenticatedActorDep, app_state: AppStateDep, paginator: PaginatorDep, search: AlarmSearchDep
) -> Page[AlarmResponse]:
    """List alarms, latest start first. Merged and suppressed alarms are listed only on request."""
    with app_state.database.open_read_session() as session:
        return search.fetch_page(session, paginator)


@router.get("/alarms.{format}", operation_id="export_alarms", **EXPORT_ROUTE_OPTIONS)
def export_alarms(exporter: ExporterDep, search: AlarmSearchDep) -> Response:
    """Export all matching alarms as CSV or JSON Lines."""
    return exporter.build_response("alarms", AlarmResponse, search.fetch_page)


@router.get("/alarms/{alarm_id:int}", operation_id="get_alarm")
def get_alarm(_: AuthenticatedActorDep, app_state: AppStateDep, alarm_id: RowId) -> AlarmResponse:
    with app_state.database.open_read_session() as session:
        return AlarmResponse.from_row(get_alarm_or_raise(session, alarm_id))


@router.get("/alarms/{alarm_id}/timeline", operation_id="get_timeline")
def get_alarm_timeline(
    _: AuthenticatedActorDep, app_state: AppStateDep, alarm_id: RowId
) -> Page[TimelineEntry]:
    """List the alarm's system changes and user actions, oldest first, on one page."""
    with app_state.database.open_read_session() as session:
        return Page(
            items=build_alarm_timeline(session, get_alarm_or_raise(session, alarm_id)),
            next_cursor=None,
        )


@router.get("/alarms/{alarm_id}/marks", operation_id="list_alarm_marks")
def get_alarm_marks(
    _: AuthenticatedActorDep, app_state: AppStateDep, now: CurrentTimeDep, alarm_id: RowId
) -> Page[AlarmMark]:
    """List where the alarm's drones entered, hovered and left, and its possible drops, oldest first."""
    with app_state.database.open_read_session() as session:
        marks = list_alarm_marks(session, get_alarm_or_raise(session, alarm_id), now=now)
        return Page(items=marks, next_cursor=None)


@router.post("/alarms/{alarm_id}/acknowledge", operation_id="acknowledge_alarm")
def post_alarm_acknowledgement(
    actor: AcknowledgerDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    alarm_id: RowId,
    body: AcknowledgeRequest | None = None,
) -> AlarmResponse:
    """Acknowledge the alarm. Status 409 if it is merged, or another user has acknowledged it."""
    body = body or AcknowledgeRequest()
    with begin_alarm_action(
        app_state.database, alarm_id=alarm_id, actor=actor, note=body.note, now=now
    ) as session:
        return AlarmResponse.from_row(
            acknowledge_alarm(
                session,
                alarm_id=alarm_id,
                seen_revision=body.revision,
                actor=actor,
                note=body.note or None,
                now=now,
            )
        )


@router.post("/alarms/acknowledge", operation_id="acknowledge_alarms")
def post_bulk_acknowledgement(
    actor: AcknowledgerDep, app_state: AppStateDep, now: CurrentTimeDep, body: BulkAcknowledgeRequest
) -> BulkAcknowledgeResponse:
    """Acknowledge each alarm in `ids`, and report those that are rejected.

    The ids are explicit so that no alarm is acknowledged without having been seen.
    """
    acknowledged_ids, rejections = _apply_to_alarms(app_state.database, acknowledge_alarm, body, actor, now)
    return BulkAcknowledgeResponse(acknowledged=acknowledged_ids, refused=rejections)


@router.post("/alarms/close", operation_id="close_alarms")
def post_bulk_outcome(
    actor: AcknowledgerDep, app_state: AppStateDep, now: CurrentTimeDep, body: BulkCloseRequest
) -> BulkCloseResponse:
    """Close each drone alarm in `ids` with the outcome, and report those that are rejected."""
    close = partial(close_alarm, outcome=body.outcome, previous_outcome=None)
    closed_ids, rejections = _apply_to_alarms(app_state.database, close, body, actor, now)
    return BulkCloseResponse(closed=closed_ids, refused=rejections)


def _apply_to_alarms(
    database: Database,
    action: Callable[..., Alarm],
    body: BulkAcknowledgeRequest,
    actor: Actor,
    now: datetime,
) -> tuple[list[int], dict[int, str]]:
    """Apply `action` to each alarm in one transaction. Return the handled ids, and the other ids' reasons."""
    handled_ids, rejections = [], {}
    with database.begin_write_transaction() as session:
        for alarm_id in dict.fromkeys(body.ids):
            try:
                alarm = action(
                    session,
                    alarm_id=alarm_id,
                    seen_revision=body.revisions.get(alarm_id),
                    actor=actor,
                    note=body.note or None,
                    now=now,
                )
            except ConflictError as error:
                rejections[alarm_id] = store_rejected_note(
                    session, error, alarm_id=alarm_id, actor=actor, note=body.note, now=now
                )
            except UserError as error:
                rejections[alarm_id] = str(error)
            else:
                if alarm.acknowledged_at:
                    handled_ids.append(alarm_id)
                else:
                    cause = "possible drop" if alarm.revision == alarm.drop_revision else "new drone"
                    rejections[alarm_id] = f"It has reopened, because a {cause} was detected"
    return handled_ids, rejections


@router.post("/alarms/{alarm_id}/close", operation_id="close_alarm")
def post_alarm_outcome(
    actor: AcknowledgerDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    alarm_id: RowId,
    body: CloseAlarmRequest,
) -> AlarmResponse:
    """Close the alarm with an outcome, and acknowledge it if it is unacknowledged."""
    with begin_alarm_action(
        app_state.database, alarm_id=alarm_id, actor=actor, note=body.note, now=now
    ) as session:
        alarm = close_alarm(
            session,
            alarm_id=alarm_id,
            outcome=body.outcome,
            previous_outcome=body.replaces,
            seen_revision=body.revision,
            actor=actor,
            note=body.note or None,
            now=now,
        )
        return AlarmResponse.from_row(alarm)


@router.post("/alarms/{alarm_id}/notes", operation_id="add_note")
def post_alarm_note(
    actor: OperatorOrAdministratorDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    alarm_id: RowId,
    body: NoteRequest,
) -> AlarmResponse:
    """Add a note to the alarm."""
    with app_state.database.begin_write_transaction() as session:
        return AlarmResponse.from_row(
            add_alarm_note(session, alarm_id=alarm_id, actor=actor, note=body.note, now=now)
        )


@router.put("/alarms/{alarm_id}/keep", operation_id="keep_alarm")
def put_retention_hold(
    actor: AdministratorDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    alarm_id: RowId,
    body: RetentionHoldRequest,
) -> AlarmResponse:
    """Set or release the retention hold, which exempts the alarm and its evidence from deletion."""
    with app_state.database.begin_write_transaction() as session:
        return AlarmResponse.from_row(
            set_retention_hold(session, alarm_id=alarm_id, retention_hold=body.keep, actor=actor, now=now)
        )
