"""Search of detections and tracks, efficient among many millions of rows.

No index is ordered by time across several cameras or labels. So a search is split into one time-ordered index
scan per camera or label, and the newest rows of the scans are merged.
"""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, Any

from pydantic import Field
from sqlalchemy import bindparam, func, select
from sqlalchemy.orm import InstrumentedAttribute, Session

from workstation.db.models.alarms import INCURSION_KINDS, Alarm
from workstation.db.models.cameras import Camera, Node
from workstation.db.models.detections import Detection, EventRecord, Track
from workstation.db.pagination import KeysetPaginator, Page
from workstation.errors import NotFoundError
from workstation.schemas.base import IdFilter, NameFilter, SinceFilter, UntilFilter
from workstation.schemas.detections import DetectionResponse, TrackResponse
from workstation.services.alarms.actions import get_alarm_or_raise

_NODE_AND_CAMERA_COLUMNS = (Node.name.label("node"), Camera.name.label("camera"))

_DETECTION_QUERY = (
    select(
        *(Detection.id, Detection.time, Detection.track_id.label("track"), Detection.label, Detection.score),
        *(Detection.left, Detection.top, Detection.width, Detection.height),
        *(Detection.confirmed, Detection.suppressed, EventRecord.simulated, EventRecord.drill),
        *_NODE_AND_CAMERA_COLUMNS,
    )
    .join_from(Detection, EventRecord, EventRecord.id == Detection.event_id)
    .join(Camera, Camera.id == Detection.camera_id)
    .join(Node, Node.id == Camera.node_id)
)

_LAST_DETECTION_SUBQUERY = (
    select(Detection.id)
    .where(Detection.camera_id == Track.camera_id, Detection.time == Track.last_seen_at)
    .where(Detection.track_id + 0 == Track.id)  # `+ 0` avoids the track index, which scans the entire track.
    .limit(1)
    .correlate(Track)
    .scalar_subquery()
)

_TRACK_QUERY = (
    select(
        *(Track.id, Track.started_at, Track.last_seen_at, Track.confirmed_at, Detection.label),
        *_NODE_AND_CAMERA_COLUMNS,
        func.coalesce(EventRecord.simulated, Camera.simulated).label("simulated"),
        func.coalesce(EventRecord.drill, False).label("drill"),
    )
    .join_from(Track, Camera, Camera.id == Track.camera_id)
    .join(Node, Node.id == Camera.node_id)
    .outerjoin(Detection, Detection.id == _LAST_DETECTION_SUBQUERY)
    .outerjoin(EventRecord, EventRecord.id == Detection.event_id)
)

_TIMESTAMP_RESOLUTION = timedelta(microseconds=1)

ScanParameters = dict[str, object]  # The bind parameter values of one index scan.


@dataclass
class DetectionSearch:
    """Filters of a detection search. The API reads them as query parameters."""

    camera: NameFilter = None
    label: NameFilter = None
    confirmed: bool | None = None
    track: IdFilter = None
    alarm_id: IdFilter = None
    since: SinceFilter = None
    until: UntilFilter = None

    def fetch_page(self, session: Session, paginator: KeysetPaginator) -> Page[DetectionResponse]:
        key_query = select(Detection.time, Detection.id)
        camera_ids = _find_camera_ids_by_name(session, self.camera)
        start_times, end_times = [self.since], [self.until]
        if self.alarm_id:
            alarm = get_alarm_or_raise(session, self.alarm_id)
            area_cameras_query = select(Camera.id).where(Camera.area_id == alarm.area_id)
            camera_ids = _intersect_camera_ids(
                camera_ids, {*session.scalars(area_cameras_query), *(camera.id for camera in alarm.cameras)}
            )
            event_area_id = (
                select(EventRecord.area_id).where(EventRecord.id == Detection.event_id).scalar_subquery()
            )
            key_query = key_query.where(event_area_id == alarm.area_id)
            start_times.append(alarm.started_at)
            end_times.append(alarm.last_seen_at + _TIMESTAMP_RESOLUTION)
        if self.track:
            track = session.get(Track, self.track)
            camera_ids = _intersect_camera_ids(camera_ids, {track.camera_id} if track else set())
            # `+ 0` prevents the use of the `track_id` index, which is not ordered by time.
            key_query = key_query.where(Detection.track_id + 0 == self.track)
            if track:
                start_times.append(track.started_at)
                end_times.append(track.last_seen_at + _TIMESTAMP_RESOLUTION)
        if since := max(filter(None, start_times), default=None):
            key_query = key_query.where(Detection.time >= since)
        key_query, scans = self._split_into_index_scans(session, key_query, camera_ids)
        key_query = paginator.apply_cursor(
            key_query, sort_column=Detection.time, until=min(filter(None, end_times), default=None)
        )
        rows = _fetch_newest_rows(
            session, key_query, scans, paginator, row_query=_DETECTION_QUERY, sort_column=Detection.time
        )
        return paginator.build_page(rows, sort_column=Detection.time, to_item=DetectionResponse.from_row)

    def _split_into_index_scans(
        self, session: Session, key_query: Any, camera_ids: set[int] | None
    ) -> tuple[Any, list[ScanParameters]]:
        """Return `key_query` with bind parameters, and their values for each time-ordered index scan."""
        key_query, scans = _split_by_camera(key_query, Detection.camera_id, camera_ids)
        if camera_ids is not None and self.label is None and self.confirmed is None:
            return key_query, scans
        key_query = key_query.where(
            Detection.confirmed == bindparam("state"), Detection.label == bindparam("kind")
        )
        return key_query, [
            {**scan, "state": is_confirmed, "kind": label}
            for is_confirmed in ((True, False) if self.confirmed is None else (self.confirmed,))
            for label in ([self.label] if self.label else _iter_distinct_labels(session, is_confirmed))
            for scan in scans
        ]


@dataclass
class TrackSearch:
    """Filters of a track search. The API reads them as query parameters."""

    camera: NameFilter = None
    confirmed: Annotated[bool | None, Field(description="Whether it was ever classified as a drone")] = None
    alarm_id: IdFilter = None
    since: SinceFilter = None
    until: UntilFilter = None

    def fetch_page(self, session: Session, paginator: KeysetPaginator) -> Page[TrackResponse]:
        key_query, end_times = select(Track.started_at, Track.id), [self.until]
        camera_ids = _find_camera_ids_by_name(session, self.camera)
        if self.alarm_id:
            alarm = get_alarm_or_raise(session, self.alarm_id)
            camera_ids = _intersect_camera_ids(camera_ids, _get_incursion_camera_ids(alarm))
            key_query = key_query.where(
                Track.confirmed_at <= alarm.last_seen_at, Track.last_seen_at >= alarm.started_at
            )
            end_times.append(alarm.last_seen_at + _TIMESTAMP_RESOLUTION)
        if self.confirmed is not None:
            key_query = key_query.where(
                Track.confirmed_at.is_not(None) if self.confirmed else Track.confirmed_at.is_(None)
            )
        if self.since:
            key_query = key_query.where(Track.started_at >= self.since)
        key_query, scans = _split_by_camera(key_query, Track.camera_id, camera_ids)
        key_query = paginator.apply_cursor(
            key_query, sort_column=Track.started_at, until=min(filter(None, end_times), default=None)
        )
        rows = _fetch_newest_rows(
            session, key_query, scans, paginator, row_query=_TRACK_QUERY, sort_column=Track.started_at
        )
        return paginator.build_page(rows, sort_column=Track.started_at, to_item=TrackResponse.from_row)


def get_track_or_raise(session: Session, track_id: int) -> TrackResponse:
    row = session.execute(_TRACK_QUERY.where(Track.id == track_id)).first()
    if row is None:
        raise NotFoundError("There is no such track")
    return TrackResponse.from_row(row)


def _split_by_camera(
    key_query: Any, column: Any, camera_ids: set[int] | None
) -> tuple[Any, list[ScanParameters]]:
    if camera_ids is None:
        return key_query, [{}]
    return key_query.where(column == bindparam("camera")), [{"camera": camera_id} for camera_id in camera_ids]


def _fetch_newest_rows(
    session: Session,
    key_query: Any,
    scans: list[ScanParameters],
    paginator: KeysetPaginator,
    *,
    row_query: Any,
    sort_column: InstrumentedAttribute[datetime],
) -> Sequence[Any]:
    """Run `key_query` once per scan, and return the rows for the newest `paginator.limit + 1` keys."""
    connection, id_column = session.connection(), sort_column.class_.id
    sort_keys = (tuple(key) for scan in scans for key in connection.execute(key_query, scan).all())
    row_ids = [key[1] for key in heapq.nlargest(paginator.limit + 1, sort_keys)]
    rows = connection.execute(row_query.where(id_column.in_(row_ids))).all()
    return sorted(rows, key=lambda row: (getattr(row, sort_column.key), row.id), reverse=True)


def _iter_distinct_labels(session: Session, confirmed: bool) -> Iterator[str]:
    """Yield each label with one index seek, where DISTINCT would scan the entire index."""
    next_label_query = (
        select(Detection.label).filter_by(confirmed=confirmed).order_by(Detection.label).limit(1)
    )
    label: str | None = ""
    while label := session.scalar(next_label_query.where(Detection.label > label)):
        yield label


def _find_camera_ids_by_name(session: Session, name: str | None) -> set[int] | None:
    return set(session.scalars(select(Camera.id).filter_by(name=name))) if name else None


def _get_incursion_camera_ids(alarm: Alarm) -> set[int]:
    return {camera.id for camera in alarm.cameras} if alarm.kind in INCURSION_KINDS else set()


def _intersect_camera_ids(camera_ids: set[int] | None, allowed_ids: set[int]) -> set[int]:
    """Return the intersection. `camera_ids` of None means all cameras."""
    return allowed_ids if camera_ids is None else camera_ids & allowed_ids
