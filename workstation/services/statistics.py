"""Alarm and coverage statistics. Drills, faults and merged alarms are not counted."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta, tzinfo
from typing import get_args

from sqlalchemy import ColumnElement, and_, func, select
from sqlalchemy.orm import InstrumentedAttribute, Session

from workstation.db.models.alarms import (
    BENIGN_OUTCOMES,
    DRONE_KIND,
    STATISTICS_BUCKET_SECONDS,
    Alarm,
    AlarmOutcome,
    get_statistics_bucket,
)
from workstation.db.models.cameras import Area, Camera, CoverageGap
from workstation.schemas.cameras import HEARTBEAT_TIMEOUT, get_effective_state
from workstation.schemas.statistics import (
    NO_OUTCOME,
    AlarmStatistics,
    CoverageGapResponse,
    CoverageStatistics,
    OutcomeCounts,
    PeriodQuery,
    ResponseTimeStatistics,
)
from workstation.services.alarms.search import HistorySearch
from workstation.services.site import get_site_policy

MAX_LISTED_COVERAGE_GAPS = 50
RESPONSE_TIME_BUCKETS_SECONDS = (10, 30, 60, 120, 300)
STATISTICS_CSV_COLUMNS = ("section", "item", "metric", "value")
_OUTCOMES: tuple[str | None, ...] = (*get_args(AlarmOutcome), None)


def compute_coverage_statistics(
    session: Session, *, since: datetime, until: datetime, now: datetime
) -> CoverageStatistics:
    """Return each camera's gap time from `since` to `until`, and the latest gaps, ongoing ones first."""
    cameras = {camera.id: camera for camera in session.scalars(select(Camera))}
    gap_seconds_by_camera: dict[int, float] = defaultdict(float)
    gaps = []
    for camera in cameras.values():
        gap_started_at = camera.last_online_at
        if gap_started_at and now - gap_started_at > HEARTBEAT_TIMEOUT:
            seconds_in_period = (min(now, until) - max(gap_started_at, since)).total_seconds()
            if seconds_in_period <= 0:
                continue
            cause = get_effective_state(
                reported_state=camera.state, last_heartbeat_at=camera.node.last_heartbeat_at, now=now
            )
            seconds = (now - gap_started_at).total_seconds()
            gaps.append(
                CoverageGapResponse(
                    camera=camera.name, started_at=gap_started_at, ended_at=None, seconds=seconds, cause=cause
                )
            )
            gap_seconds_by_camera[camera.id] += seconds_in_period

    is_in_period = and_(CoverageGap.ended_at > since, CoverageGap.started_at < until)
    totals_query = select(
        CoverageGap.camera_id,
        func.sum(CoverageGap.seconds),
        func.min(CoverageGap.started_at),
        func.max(CoverageGap.ended_at),
    )
    for camera_id, total_seconds, earliest_start, latest_end in session.execute(
        totals_query.where(is_in_period).group_by(CoverageGap.camera_id)
    ):
        # A camera's gaps do not overlap, so only its first and its last can extend beyond the period.
        excess = max(timedelta(), since - earliest_start) + max(timedelta(), latest_end - until)
        gap_seconds_by_camera[camera_id] += total_seconds - excess.total_seconds()
    latest_gaps_query = (
        select(CoverageGap)
        .where(is_in_period)
        .order_by(CoverageGap.ended_at.desc())
        .limit(MAX_LISTED_COVERAGE_GAPS)
    )
    for gap in session.scalars(latest_gaps_query):
        stored_fields = {name: getattr(gap, name) for name in CoverageGapResponse.model_fields}
        gaps.append(CoverageGapResponse.model_validate(stored_fields | {"camera": gap.camera.name}))
    sorted_camera_ids = sorted(gap_seconds_by_camera, key=lambda camera_id: -gap_seconds_by_camera[camera_id])
    return CoverageStatistics(
        blind_seconds=[
            (cameras[camera_id].name, gap_seconds_by_camera[camera_id]) for camera_id in sorted_camera_ids
        ],
        gaps=gaps[:MAX_LISTED_COVERAGE_GAPS],
    )


def compute_alarm_statistics(session: Session, *, period: PeriodQuery, now: datetime) -> AlarmStatistics:
    """Return the statistics of the alarms that started in `period`. Raises UserError if that is invalid."""
    policy = get_site_policy(session)
    time_zone = policy.site_time_zone
    days = period.resolve_days(today=time_zone.to_local(now).date())
    since, until = time_zone.get_day_start(days[0]), time_zone.get_day_start(days[-1] + timedelta(days=1))
    bucket = Alarm.statistics_bucket
    is_in_period = and_(bucket >= get_statistics_bucket(since), bucket < get_statistics_bucket(until))

    by_day: dict[date, Counter[str | None]] = {day: Counter() for day in days}
    by_hour: list[Counter[str | None]] = [Counter() for _ in range(24)]
    by_hour_of_week, drones_by_hour_of_week = ([[0] * 24 for _ in range(7)] for _ in range(2))
    for (day, hour, outcome), count in _count_by_local_hour(session, is_in_period, time_zone.zone).items():
        by_day[day][outcome] += count
        by_hour[hour][outcome] += count
        by_hour_of_week[day.weekday()][hour] += count
        if outcome not in BENIGN_OUTCOMES:
            drones_by_hour_of_week[day.weekday()][hour] += count

    outcomes = _build_outcome_counts(sum(by_hour, Counter()))
    is_area_active = select(Camera.id).where(Camera.area_id == Area.id, ~Camera.retired).exists()
    by_area = _count_outcomes_by_name(session, Area, Alarm.area_id, is_area_active, is_in_period)
    by_camera = _count_outcomes_by_name(session, Camera, Alarm.camera_id, ~Camera.retired, is_in_period)
    suppressed_search = HistorySearch(kind=DRONE_KIND, suppressed=True, started_since=since, until=until)
    suppressed_query = suppressed_search.build_query(session).with_only_columns(func.count(Alarm.id))
    return AlarmStatistics(
        first_day=days[0],
        last_day=days[-1],
        time_zone=policy.time_zone or f"{time_zone.to_local(since):%Z}",
        alarms=outcomes.alarms,
        by_day={day: counts.total() for day, counts in by_day.items()},
        by_hour_of_week=by_hour_of_week,
        by_camera=sorted(
            ((name, counts.alarms) for name, counts in by_camera), key=lambda pair: (-pair[1], pair[0])
        ),
        outcomes=outcomes,
        outcomes_by_day={day: _build_outcome_counts(counts) for day, counts in by_day.items()},
        outcomes_by_hour=[_build_outcome_counts(counts) for counts in by_hour],
        outcomes_by_area=by_area,
        outcomes_by_camera=by_camera,
        drones_by_hour_of_week=drones_by_hour_of_week,
        suppressed=session.scalars(suppressed_query).one(),
        responses=_compute_response_statistics(session, is_in_period),
        coverage=compute_coverage_statistics(session, since=since, until=until, now=now),
    )


def _count_by_local_hour(
    session: Session, is_in_period: ColumnElement[bool], zone: tzinfo | None
) -> dict[tuple[date, int, str | None], int]:
    """Return the number of alarms by (day, hour, outcome) in `zone`."""
    group = Alarm.statistics_bucket, Alarm.outcome
    rows = session.connection().execute(select(*group, func.count()).where(is_in_period).group_by(*group))
    counts: dict[tuple[date, int, str | None], int] = defaultdict(int)
    for bucket_index, outcome, count in rows.all():
        time = datetime.fromtimestamp((bucket_index or 0) * STATISTICS_BUCKET_SECONDS, zone)
        counts[time.date(), time.hour, outcome] += count
    return counts


def _build_outcome_counts(counts: Mapping[str | None, int]) -> OutcomeCounts:
    return OutcomeCounts(
        alarms=sum(counts.values()),
        drones=sum(count for outcome, count in counts.items() if outcome not in BENIGN_OUTCOMES),
        **{outcome or NO_OUTCOME: count for outcome, count in counts.items()},
    )


def _count_outcomes_by_name(
    session: Session,
    model: type[Area | Camera],
    foreign_key: InstrumentedAttribute[int | None],
    is_active: ColumnElement[bool],
    is_in_period: ColumnElement[bool],
) -> list[tuple[str, OutcomeCounts]]:
    """Return the counts of each row of `model` that is active or has an alarm, most drones first.

    Each count is one index range. GROUP BY would scan all periods' entries, or sort this period's.
    """
    count_subqueries = (
        select(func.count())
        .where(foreign_key == model.id, Alarm.outcome == outcome, is_in_period)
        .scalar_subquery()
        for outcome in _OUTCOMES
    )
    rows = session.connection().execute(select(model.name, is_active, *count_subqueries))
    counts_by_name = [
        (name, _build_outcome_counts(dict(zip(_OUTCOMES, counts, strict=True))))
        for name, is_listed, *counts in rows
        if is_listed or any(counts)
    ]
    return sorted(counts_by_name, key=lambda pair: (-pair[1].drones, -pair[1].alarms, pair[0]))


def _compute_response_statistics(
    session: Session, is_in_period: ColumnElement[bool]
) -> ResponseTimeStatistics:
    response_seconds = Alarm.response_seconds
    bucket_counts = (
        func.count().filter(response_seconds <= upper_bound) for upper_bound in RESPONSE_TIME_BUCKETS_SECONDS
    )
    summary_query = select(
        func.count(response_seconds), func.avg(response_seconds), func.max(response_seconds), *bucket_counts
    ).where(is_in_period)
    count, mean_seconds, max_seconds, *cumulative_counts = session.connection().execute(summary_query).one()
    return ResponseTimeStatistics(
        count=count,
        mean_seconds=mean_seconds,
        slowest_seconds=max_seconds,
        within=dict(zip(RESPONSE_TIME_BUCKETS_SECONDS, cumulative_counts, strict=True)),
    )


def iter_statistics_rows(statistics: AlarmStatistics) -> Iterator[Sequence[object]]:
    """Yield one row of `STATISTICS_CSV_COLUMNS` for each figure in `statistics`."""
    for metric in ("first_day", "last_day", "time_zone"):
        yield "period", "", metric, str(getattr(statistics, metric))
    yield "total", "", "suppressed", statistics.suppressed
    for section, items in (
        ("total", [("", statistics.outcomes)]),
        ("area", statistics.outcomes_by_area),
        ("camera", statistics.outcomes_by_camera),
        ("hour", [(f"{hour:02}:00", counts) for hour, counts in enumerate(statistics.outcomes_by_hour)]),
        ("day", [(day.isoformat(), counts) for day, counts in statistics.outcomes_by_day.items()]),
    ):
        for item, counts in items:
            yield from ((section, item, metric, count) for metric, count in counts)
    responses = statistics.responses
    for metric, value in (
        ("acknowledged", responses.count),
        ("never_acknowledged", statistics.alarms - responses.count),
        ("mean_seconds", responses.mean_seconds),
        ("slowest_seconds", responses.slowest_seconds),
        *((f"within_{seconds}_seconds", count) for seconds, count in responses.within.items()),
    ):
        yield "time_to_acknowledge", "", metric, value and round(value, 1)
    for camera_name, gap_seconds in statistics.coverage.blind_seconds:
        yield "not_watching", camera_name, "seconds", round(gap_seconds, 1)
