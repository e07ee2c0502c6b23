"""The debounced drone count, which alarms, their severity and authorised flights all use.

The tracker briefly reports two boxes for one drone when its track splits or changes its id.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from shared.alerts import DroneFlag
from workstation.db.models.detections import Detection, EventRecord

DEBOUNCE_DURATION = timedelta(seconds=1)  # An additional box counts once it has lasted longer than this.
MAX_BOXES_PER_DRONE = 2  # A larger increase cannot be transient boxes, and counts at once.
SAMPLE_INTERVAL = timedelta(seconds=0.25)  # A node reports each track every 0.2 s.
TRACK_WINDOW_MARGIN = timedelta(seconds=2.5)  # Covers the adjacent events, which are about 1 s apart.


@dataclass(frozen=True)
class TimeSpan:
    """A closed time interval."""

    start: datetime
    end: datetime

    @classmethod
    def from_times(cls, times: Iterable[datetime]) -> TimeSpan:
        times = list(times)
        return cls(min(times), max(times))

    @property
    def duration(self) -> timedelta:
        return self.end - self.start

    def measure_overlap(self, other: TimeSpan) -> timedelta:
        """Return the duration of the intersection with `other`, or the negated gap if there is none."""
        return min(self.end, other.end) - max(self.start, other.start)

    def extend_to(self, other: TimeSpan) -> TimeSpan:
        return TimeSpan(min(self.start, other.start), max(self.end, other.end))

    def expand_by(self, margin: timedelta) -> TimeSpan:
        return TimeSpan(self.start - margin, self.end + margin)


def compute_debounced_count(track_spans: Iterable[TimeSpan], *, during: TimeSpan) -> int:
    """Return the highest number of simultaneous `track_spans` that is sustained at some time in `during`.

    A count is sustained if it lasts longer than `DEBOUNCE_DURATION`, or for as long as there is any track:
    drones that appear together count at once.
    """
    edges = sorted(
        edge for span in track_spans for edge in ((span.start, False), (span.end + SAMPLE_INTERVAL, True))
    )
    start_times: list[datetime] = []  # Element N is the time since which the count has exceeded N.
    count_spans: list[tuple[int, TimeSpan]] = []
    debounced_count = 0
    for time, is_end in edges:
        if not is_end:
            start_times.append(time)
            continue
        count_spans.append((len(start_times), TimeSpan(start_times.pop(), time - SAMPLE_INTERVAL)))
        if start_times:
            continue
        _, presence_span = count_spans[-1]
        for count, span in count_spans:
            is_sustained = span.duration > DEBOUNCE_DURATION or span == presence_span
            if is_sustained and span.measure_overlap(during) >= timedelta(0):
                debounced_count = max(debounced_count, count)
        count_spans.clear()
    return debounced_count


def debounce_drone_count(
    session: Session,
    *,
    event: EventRecord,
    flag_name: DroneFlag,
    reported_count: int,
    track_count: int,
    span: TimeSpan,
) -> int:
    """Return `reported_count` less the boxes that were transient, and at least 1.

    Args:
        event: A stored event, whose drones have the flag `flag_name` and were detected during `span`.
        reported_count: The event's maximum number of drones in one frame.
        track_count: The number of its tracks with the flag. A count above it cannot be checked, and stands.
    """
    if reported_count <= 1 or reported_count > track_count:
        return max(reported_count, 1)
    track_spans = load_track_spans(session, camera_id=event.camera_id, flag_name=flag_name, around=span)
    debounced_count = max(compute_debounced_count(track_spans.values(), during=span), 1)
    is_plausible_split = debounced_count < reported_count <= MAX_BOXES_PER_DRONE * debounced_count
    return debounced_count if is_plausible_split else reported_count


def load_track_spans(
    session: Session, *, camera_id: int, flag_name: DroneFlag, around: TimeSpan
) -> dict[int, TimeSpan]:
    """Return, by track id, when the camera's tracks had the flag within `TRACK_WINDOW_MARGIN` of `around`."""
    window = around.expand_by(TRACK_WINDOW_MARGIN)
    spans_query = (
        select(Detection.track_id, func.min(Detection.time), func.max(Detection.time))
        .join(EventRecord)
        .where(
            Detection.camera_id == camera_id,
            Detection.time.between(window.start, window.end),
            getattr(Detection, flag_name),
            ~EventRecord.drill,
        )
        .group_by(Detection.track_id)
    )
    return {track_id: TimeSpan(start, end) for track_id, start, end in session.execute(spans_query)}
