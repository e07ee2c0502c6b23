"""The charts page, which is also the printable report of a period."""

from fastapi import APIRouter, Response

from workstation.http.authentication import SessionUserDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep, PeriodQueryDep
from workstation.services.statistics import compute_alarm_statistics
from workstation.ui.rendering import render_authenticated_page

router = APIRouter(include_in_schema=False)


@router.get("/charts")
def render_charts_page(
    actor: SessionUserDep, app_state: AppStateDep, now: CurrentTimeDep, period: PeriodQueryDep
) -> Response:
    with app_state.database.open_read_session() as session:
        statistics = compute_alarm_statistics(session, period=period, now=now)
        return render_authenticated_page(
            actor, session, now, "charts.html", period=period, statistics=statistics
        )
