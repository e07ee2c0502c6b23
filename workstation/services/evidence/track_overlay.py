"""Rendering of an alarm's drone trajectories as an SVG overlay for its snapshot."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from workstation.db.models.alarms import Alarm, alarm_events
from workstation.db.models.detections import Detection, EventRecord, Track
from workstation.errors import NotFoundError

MAX_TRAJECTORY_EVENTS = 120  # Sampled evenly, so that an hour's alarm renders as fast as two minutes'.
MAX_POINTS_PER_TRACK = 150


def sample_evenly[T](items: Sequence[T], max_count: int) -> Sequence[T]:
    """Return at most `max_count` evenly spaced `items`, including the first and the last."""
    if len(items) <= max_count:
        return items
    return [items[index * (len(items) - 1) // (max_count - 1)] for index in range(max_count)]


def render_trajectory_svg(session: Session, alarm: Alarm) -> str:
    """Return an SVG of the drone tracks in the snapshot's camera, at the size of the source frame.

    Raises NotFoundError if `alarm` has no snapshot.
    """
    if alarm.snapshot is None:
        raise NotFoundError(f"Alarm {alarm.id} has no snapshot")
    snapshot_event = alarm.snapshot.event
    event_ids = session.scalars(
        select(EventRecord.id)
        .join(alarm_events)
        .where(alarm_events.c.alarm_id == alarm.id, EventRecord.camera_id == snapshot_event.camera_id)
        .order_by(EventRecord.id)
    ).all()
    centres = session.connection().execute(
        select(Detection.track_id, Detection.left + Detection.width / 2, Detection.top + Detection.height / 2)
        .join(Track)
        .where(
            Detection.event_id.in_(sample_evenly(event_ids, MAX_TRAJECTORY_EVENTS)),
            Track.confirmed_at.is_not(None),
        )
        .order_by(Detection.time)
    )
    points_by_track = defaultdict(list)
    for track_id, x, y in centres:
        points_by_track[track_id].append((x, y))
    paths = [
        [f"{x:.0f},{y:.0f}" for x, y in sample_evenly(points, MAX_POINTS_PER_TRACK)]
        for points in points_by_track.values()
    ]
    return _format_svg(paths, width=snapshot_event.width, height=snapshot_event.height)


def _format_svg(paths: Sequence[Sequence[str]], *, width: int, height: int) -> str:
    """Return an SVG document that draws each path of "x,y" points, with a circle at its last point."""
    shapes = "".join(
        f'<polyline points="{" ".join(points)}"/>'
        f'<circle transform="translate({points[-1]})" r="{width / 110}"/>\n'
        for points in paths
    )
    outline_and_line = "".join(
        f'<g stroke="{colour}" stroke-opacity="{opacity}" stroke-width="{thickness}">\n{shapes}</g>\n'
        for colour, opacity, thickness in (("#000", 0.55, width / 320), ("#ffd24a", 1, width / 640))
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'height="{height}" fill="none" stroke-linejoin="round">\n{outline_and_line}</svg>'
    )
