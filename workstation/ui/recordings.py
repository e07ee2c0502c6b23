"""The page on which a camera's recordings are requested and listed."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from workstation.http.authentication import SessionUserDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep, RowId
from workstation.schemas.base import IdFilter
from workstation.services.alarms.actions import get_alarm_or_raise
from workstation.services.cameras.queries import get_camera_or_raise
from workstation.services.evidence.recordings import list_recordings
from workstation.ui.rendering import PageFilters, render_authenticated_page

router = APIRouter(include_in_schema=False)


class RecordingFilters(PageFilters):
    alarm_id: IdFilter = None  # The form then asks for the time before this alarm.


@router.get("/cameras/{camera_id}/recordings")
def render_recordings_page(
    actor: SessionUserDep,
    request: Request,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    camera_id: RowId,
    filters: Annotated[RecordingFilters, Query()],
) -> Response:
    with app_state.database.open_read_session() as session:
        return render_authenticated_page(
            actor,
            session,
            now,
            "recordings.html",
            url=request.url,
            camera=get_camera_or_raise(session, camera_id),
            alarm=filters.alarm_id and get_alarm_or_raise(session, filters.alarm_id),
            page=list_recordings(session, app_state.evidence_store, filters.paginator, camera_id, now),
        )
