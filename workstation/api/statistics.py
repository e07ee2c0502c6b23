"""REST routes of alarm and coverage statistics."""

import codecs

from fastapi import APIRouter, Response

from workstation.api.downloads import describe_response
from workstation.http.authentication import AuthenticatedActorDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep, PeriodQueryDep
from workstation.schemas.statistics import AlarmStatistics
from workstation.services.formatting import encode_csv
from workstation.services.statistics import (
    STATISTICS_CSV_COLUMNS,
    compute_alarm_statistics,
    iter_statistics_rows,
)

router = APIRouter(tags=["statistics"])


@router.get("/statistics", operation_id="get_statistics")
def get_statistics(
    _: AuthenticatedActorDep, app_state: AppStateDep, now: CurrentTimeDep, period: PeriodQueryDep
) -> AlarmStatistics:
    """Return statistics of the drone alarms that started in a period, in the site's time zone.

    The period is the last `days` days (30 by default), a `month` such as 2027-01, or `first_day` to
    `last_day` (today by default), both included.
    """
    with app_state.database.open_read_session() as session:
        return compute_alarm_statistics(session, period=period, now=now)


@router.get("/statistics.csv", operation_id="export_statistics", **describe_response("text/csv"))
def export_statistics(
    actor: AuthenticatedActorDep, app_state: AppStateDep, now: CurrentTimeDep, period: PeriodQueryDep
) -> Response:
    """Export the figures of `/statistics`, one in each row."""
    statistics = get_statistics(actor, app_state, now, period)
    filename = f"report-{statistics.first_day}-to-{statistics.last_day}.csv"
    return Response(
        codecs.BOM_UTF8 + encode_csv([STATISTICS_CSV_COLUMNS, *iter_statistics_rows(statistics)]),
        media_type="text/csv",
        headers={"Content-Disposition": f'attachment; filename="{filename}"'},
    )
