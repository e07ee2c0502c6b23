"""Reads advisories, with their state and their bearing."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated

import numpy as np
from pydantic import Field
from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from workstation.db.models.advisories import Advisory
from workstation.db.models.cameras import Area, Camera
from workstation.db.pagination import KeysetPaginator, Page
from workstation.errors import NotFoundError
from workstation.geodesy import get_compass_point
from workstation.schemas.advisories import AdvisoryResponse
from workstation.schemas.base import NameFilter, SinceFilter, UntilFilter
from workstation.schemas.evidence import SnapshotResponse
from workstation.schemas.geolocation.estimates import BearingEstimate
from workstation.schemas.geolocation.poses import CameraPose
from workstation.services.geolocation.estimates import build_bearing_estimate
from workstation.services.geolocation.observations import list_camera_poses
from workstation.services.geolocation.poses import is_pose_valid_at
from workstation.services.geolocation.triangulation import BearingTrack

ADVISORY_TIMEOUT = timedelta(seconds=15)  # Long enough to look at the screen after the chime.
MAX_ACTIVE_ADVISORIES = 100


@dataclass
class AdvisorySearch:
    """Filters of an advisory search. The API reads them as query parameters."""

    active: Annotated[bool | None, Field(description="Whether its `state` is `active`")] = None
    area: NameFilter = None
    camera: NameFilter = None
    since: SinceFilter = None
    until: UntilFilter = None

    def fetch_page(
        self, session: Session, paginator: KeysetPaginator, *, now: datetime
    ) -> Page[AdvisoryResponse]:
        query = select(Advisory)
        if self.active is not None:
            is_active = build_active_condition(now)
            query = query.where(is_active if self.active else ~is_active)
        if self.area:
            query = query.where(Advisory.area.has(Area.name == self.area))
        if self.camera:
            query = query.where(Advisory.camera.has(Camera.name == self.camera))
        if self.since:
            query = query.where(Advisory.last_seen_at >= self.since)
        return paginator.fetch_page(
            session,
            query,
            sort_column=Advisory.started_at,
            until=self.until,
            to_item=lambda advisory: build_advisory_response(session, advisory, now=now),
        )


def list_active_advisories(
    session: Session, *, now: datetime, limit: int = MAX_ACTIVE_ADVISORIES
) -> list[AdvisoryResponse]:
    """Return the active advisories: unsuppressed ones first, then the latest to notify, then the newest."""
    query = (
        select(Advisory)
        .where(build_active_condition(now))
        .order_by(
            Advisory.suppressed_by.is_not(None), Advisory.notified_at.desc().nulls_last(), Advisory.id.desc()
        )
    )
    return [build_advisory_response(session, row, now=now) for row in session.scalars(query.limit(limit))]


def count_active_advisories(session: Session, *, now: datetime) -> int:
    return session.scalars(select(func.count(Advisory.id)).where(build_active_condition(now))).one()


def get_advisory_or_raise(session: Session, advisory_id: int, *, now: datetime) -> AdvisoryResponse:
    """Raise NotFoundError for an unknown `advisory_id`."""
    if (advisory := session.get(Advisory, advisory_id)) is None:
        raise NotFoundError(f"There is no advisory {advisory_id}")
    return build_advisory_response(session, advisory, now=now)


def find_last_notification_time(session: Session) -> datetime | None:
    return session.scalar(select(func.max(Advisory.notified_at)))


def build_advisory_response(session: Session, advisory: Advisory, *, now: datetime) -> AdvisoryResponse:
    """Return `advisory` in its state at `now`."""
    estimate, is_recent = _estimate_bearing(session, advisory), advisory.last_seen_at > now - ADVISORY_TIMEOUT
    is_settled = advisory.settled_until is not None and advisory.last_seen_at <= advisory.settled_until
    derived_fields = {
        "identified_as": advisory.identified_as if is_settled or advisory.identified_as == "drone" else None,
        "state": "confirmed" if advisory.alarm_id else "active" if is_recent and not is_settled else "ended",
        "area": advisory.area.name,
        "camera": advisory.camera.name,
        "track": advisory.track_id,
        "bearing": estimate and estimate.bearing,
        "elevation": estimate and estimate.elevation,
        "where_to_look": _describe_bearing(estimate) if estimate else _describe_image_position(advisory),
        "snapshot_url": advisory.snapshot
        and f"/api/v1/snapshots/{advisory.snapshot_id}.jpg?v={advisory.snapshot.sha256[:12]}",
        "snapshot": _build_snapshot_response(advisory),
    }
    stored_fields = {
        name: getattr(advisory, name) for name in AdvisoryResponse.model_fields if name not in derived_fields
    }
    return AdvisoryResponse.model_validate(stored_fields | derived_fields)


def build_active_condition(now: datetime) -> ColumnElement[bool]:
    is_unsettled = Advisory.settled_until.is_(None) | (Advisory.settled_until < Advisory.last_seen_at)
    return (Advisory.last_seen_at > now - ADVISORY_TIMEOUT) & Advisory.alarm_id.is_(None) & is_unsettled


def _build_snapshot_response(advisory: Advisory) -> SnapshotResponse | None:
    if advisory.snapshot is None:
        return None
    snapshot = SnapshotResponse.from_row(advisory.snapshot)
    snapshot.objects = [item for item in snapshot.objects if item.track == advisory.track.uid]
    return snapshot


def _estimate_bearing(session: Session, advisory: Advisory) -> BearingEstimate | None:
    """Return the direction in which `advisory` was last seen, or None if its camera had no valid pose."""
    time = advisory.last_seen_at
    records = list_camera_poses(session, [advisory.camera_id], time, time)
    if not (record := next((record for record in records if is_pose_valid_at(record, time)), None)):
        return None
    track = BearingTrack.from_detections(
        advisory.track_id,
        advisory.camera_id,
        CameraPose.model_validate(record),
        np.array([[time.timestamp(), *advisory.box, advisory.width, advisory.height]]),
        is_drone=False,
        timing_error=0,
    )
    return build_bearing_estimate(track, time.timestamp(), {advisory.camera_id: advisory.camera.name})


def _describe_bearing(estimate: BearingEstimate) -> str:
    return (
        f"{get_compass_point(estimate.bearing).capitalize()} of {estimate.camera}: "
        f"bearing {round(estimate.bearing) % 360}°, {round(estimate.elevation)}° above the horizon"
    )


def _describe_image_position(advisory: Advisory) -> str:
    left, top, width, height = advisory.box
    x, y = (left + width / 2) / advisory.width, (top + height / 2) / advisory.height
    column = "left" if x < 1 / 3 else "right" if x > 2 / 3 else "centre"
    return f"{'Upper' if y < 0.5 else 'Lower'} {column} of the view from {advisory.camera.name}"
