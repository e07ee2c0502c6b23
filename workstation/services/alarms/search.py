"""Alarm search for the API and the history page, written to use an index among a million alarms."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, Any

from pydantic import Field
from sqlalchemy import Select, cast, func, select
from sqlalchemy.orm import InstrumentedAttribute, Session

from workstation.db.models.alarms import DRONE_KIND, Alarm, AlarmKind, AlarmOutcome, alarm_cameras
from workstation.db.models.cameras import Area, Camera
from workstation.db.pagination import KeysetPaginator, Page
from workstation.schemas.alarms import AlarmResponse, AlarmState
from workstation.schemas.base import NameFilter, SinceFilter, UntilFilter

SMALL_RESULT_ROW_COUNT = 5000  # Up to this count, fetching and sorting beats scanning the time index.
LARGE_RESULT_ROW_COUNT = 100_000


@dataclass
class AlarmSearch:
    """Filters of an alarm search. The API reads them as query parameters."""

    kind: AlarmKind | None = None
    state: AlarmState | None = None
    acknowledged: bool | None = None
    outcome: AlarmOutcome | None = None
    suppressed: Annotated[bool, Field(description="List the incursions that raised no alarm instead")] = False
    area: NameFilter = None
    camera: NameFilter = None
    since: SinceFilter = None
    until: UntilFilter = None

    def fetch_page(self, session: Session, paginator: KeysetPaginator) -> Page[AlarmResponse]:
        query = replace(self, until=None).build_query(session)
        return paginator.fetch_page(
            session, query, sort_column=Alarm.started_at, until=self.until, to_item=AlarmResponse.from_row
        )

    def build_query(self, session: Session) -> Select[Any]:
        """Return an unordered query for the matching alarms. Queries `session` to estimate selectivity."""
        is_merged, is_suppressed = Alarm.merged_into_id.is_not(None), Alarm.suppressed_by.is_not(None)
        query = select(Alarm).where(
            is_merged if self.state == "merged" else ~is_merged,
            is_suppressed if self.suppressed else ~is_suppressed,
        )
        if self.state:
            query = query.where(Alarm.ongoing if self.state == "ongoing" else ~Alarm.ongoing)
        if self.acknowledged is not None:
            is_unacknowledged = Alarm.acknowledged_at.is_(None)
            query = query.where(~is_unacknowledged if self.acknowledged else is_unacknowledged)
            if not (self.acknowledged or self.suppressed or self.state == "merged"):
                # Redundant, but it matches the predicate of a partial index.
                query = query.where(Alarm.needs_acknowledgement)
        is_selective = self.state in ("ongoing", "merged") or self.suppressed or self.acknowledged is False
        area_id = self.area and (session.scalar(select(Area.id).filter_by(name=self.area)) or -1)
        equality_filters = [(Alarm.kind, self.kind), (Alarm.outcome, self.outcome), (Alarm.area_id, area_id)]
        query = _apply_equality_filters(
            session, query, [pair for pair in equality_filters if pair[1]], use_index=not is_selective
        )
        if self.camera:
            query = _apply_camera_filter(session, query, self.camera)
        if self.since:
            query = _apply_since_filter(session, query, self.since)
        if self.until:
            query = query.where(Alarm.started_at < self.until)
        return query


@dataclass
class HistorySearch(AlarmSearch):
    """The history page's search. Like the statistics, it assigns an alarm to the day on which it started."""

    started_since: datetime | None = None
    lacks_outcome: bool = False

    def build_query(self, session: Session) -> Select[Any]:
        query = super().build_query(session)
        if self.started_since:
            query = query.where(Alarm.started_at >= self.started_since)
        if self.lacks_outcome:
            query = query.where(Alarm.kind == DRONE_KIND, Alarm.outcome.is_(None))
        return query


def _apply_equality_filters(
    session: Session,
    query: Select[Any],
    filters: list[tuple[InstrumentedAttribute[Any], Any]],
    *,
    use_index: bool,
) -> Select[Any]:
    """Add a condition per (column, value). With `use_index`, only the most selective one can use an index.

    SQLite has no per-value statistics, so the other conditions are hidden from its planner by a cast.
    """

    def count_matches(column: InstrumentedAttribute[Any], value: object) -> int:
        limited_matches = select(Alarm.id).where(column == value).limit(LARGE_RESULT_ROW_COUNT).subquery()
        return session.scalars(select(func.count()).select_from(limited_matches)).one()

    if use_index and len(filters) > 1:
        filters = sorted(filters, key=lambda pair: count_matches(*pair))
    for rank, (column, value) in enumerate(filters):
        query = query.where(
            column == value if use_index and rank == 0 else cast(column, column.type) == value
        )
    return query


def _apply_camera_filter(session: Session, query: Select[Any], camera_name: str) -> Select[Any]:
    camera_ids = session.scalars(select(Camera.id).filter_by(name=camera_name)).all()
    alarm_ids_query = select(alarm_cameras.c.alarm_id).where(alarm_cameras.c.camera_id.in_(camera_ids))
    if session.scalar(alarm_ids_query.offset(SMALL_RESULT_ROW_COUNT).limit(1)) is None:
        return query.where(Alarm.id.in_(alarm_ids_query))
    if session.scalar(alarm_ids_query.offset(LARGE_RESULT_ROW_COUNT).limit(1)) is None:
        # `+ 0` stops SQLite from fetching every match: it tests each index entry before reading its row.
        return query.where((Alarm.id + 0).in_(alarm_ids_query))
    return query.where(alarm_ids_query.where(alarm_cameras.c.alarm_id == Alarm.id).exists())


def _apply_since_filter(session: Session, query: Select[Any], since: datetime) -> Select[Any]:
    """Select alarms last seen at or after `since`. If there are few, also bound the start index scan."""
    is_seen_since = Alarm.last_seen_at >= since
    start_times = (
        select(Alarm.started_at)
        .where(is_seen_since)
        .order_by(Alarm.last_seen_at)
        .limit(SMALL_RESULT_ROW_COUNT)
        .subquery()
    )
    row_count, earliest_start = session.execute(
        select(func.count(), func.min(start_times.c.started_at))
    ).one()
    return (
        query.where(is_seen_since)
        if row_count == SMALL_RESULT_ROW_COUNT
        else query.where(is_seen_since, Alarm.started_at >= (earliest_start or since))
    )
