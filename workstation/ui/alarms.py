"""The alarm history page and the page of one alarm."""

from datetime import timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from shared.messages import Name
from workstation.db.models.alarms import INCURSION_KINDS, AlarmKind, AlarmOutcome
from workstation.http.authentication import SessionUserDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep, RowId
from workstation.schemas.statistics import FilterDate
from workstation.services.alarms.actions import get_alarm_or_raise
from workstation.services.alarms.search import HistorySearch
from workstation.services.evidence.playback import build_alarm_playlist
from workstation.services.page_queries import fetch_alarm_page, list_area_names, list_camera_names
from workstation.services.site import get_site_policy
from workstation.ui.fragments import load_alarm_fragment_context
from workstation.ui.rendering import PageFilters, render_authenticated_page

router = APIRouter(include_in_schema=False)


class HistoryFilters(PageFilters):
    """The history page's query parameters. The day range is inclusive, in the site's time zone."""

    show: Literal["waiting", "ongoing", "suppressed"] | None = None
    kind: AlarmKind | None = None
    outcome: Literal[AlarmOutcome, "no_outcome"] | None = None
    area: Name | None = None
    camera: Name | None = None
    first_day: FilterDate | None = None
    last_day: FilterDate | None = None


@router.get("/history")
def render_history_page(
    actor: SessionUserDep,
    request: Request,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    filters: Annotated[HistoryFilters, Query()],
) -> Response:
    with app_state.database.open_read_session() as session:
        time_zone = get_site_policy(session).site_time_zone
        search = HistorySearch(
            **filters.model_dump(include={"kind", "area", "camera"}),
            outcome=None if filters.outcome == "no_outcome" else filters.outcome,
            lacks_outcome=filters.outcome == "no_outcome",
            state="ongoing" if filters.show == "ongoing" else None,
            acknowledged=False if filters.show == "waiting" else None,
            suppressed=filters.show == "suppressed",
            started_since=time_zone.get_day_start(filters.first_day) if filters.first_day else None,
            until=time_zone.get_day_start(filters.last_day + timedelta(days=1)) if filters.last_day else None,
        )
        return render_authenticated_page(
            actor,
            session,
            now,
            "history.html",
            filters=filters,
            url=request.url,
            page=fetch_alarm_page(session, filters.paginator, search),
            area_names=list_area_names(session),
            camera_names=list_camera_names(session),
        )


@router.get("/alarms/{alarm_id}")
def render_alarm_page(
    actor: SessionUserDep, app_state: AppStateDep, now: CurrentTimeDep, alarm_id: RowId
) -> Response:
    with app_state.database.open_read_session() as session:
        alarm = get_alarm_or_raise(session, alarm_id)
        has_video = alarm.kind in INCURSION_KINDS
        return render_authenticated_page(
            actor,
            session,
            now,
            "alarm.html",
            playlist=build_alarm_playlist(session, app_state.evidence_store, alarm, now)
            if has_video
            else None,
            recording_cameras=[camera for camera in alarm.cameras if camera.uid and not camera.retired],
            **load_alarm_fragment_context(session, alarm_id, now),
        )
