"""Links the tracks of an alarm into objects, so that an acknowledgement covers objects and not the alarm.

A track continues a known object if it resumes that object's path in the same camera, or if another camera
detects the object at the same time. One object has one track per camera at a time. Any other track is a new
object, and increments the alarm's revision.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from functools import cached_property, reduce

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from shared.constants import MIN_SWARM_SIZE
from workstation.db.models.alarms import BENIGN_OUTCOMES, MAX_INCURSION_GAP, Alarm, AlarmTrack
from workstation.db.models.detections import Detection, EventRecord
from workstation.services.alarms.continuity import PathPoint, are_consecutive, measure_discontinuity
from workstation.services.alarms.drone_count import (
    DEBOUNCE_DURATION,
    SAMPLE_INTERVAL,
    TimeSpan,
    load_track_spans,
)
from workstation.services.alarms.incursions import get_drone_flag

MAX_REPORT_DELAY = timedelta(seconds=1.5)  # A track that was reported this recently may still be present.
PATH_WINDOW_MARGIN = timedelta(seconds=8)  # Covers a break and the time that the next track is unconfirmed.

# Takes an alarm and two of its track ids, from different cameras. Returns whether their bearings can be those
# of one object, or None if that is unknown.
BearingComparator = Callable[[Alarm, int, int], bool | None]


def get_track_span(track: AlarmTrack) -> TimeSpan:
    return TimeSpan(track.first_seen_at, track.last_seen_at)


class TrackLinker:
    """Adds the drone tracks of one `event`, given as `spans` by track id, to `alarm`.

    `drone_count` is the event's debounced count. With `can_defer`, a brief track that another camera's next
    report may link is left to `deferred_tracks`.
    """

    def __init__(
        self,
        session: Session,
        *,
        alarm: Alarm,
        event: EventRecord,
        spans: Mapping[int, TimeSpan],
        drone_count: int,
        compare_bearings: BearingComparator,
        can_defer: bool,
    ) -> None:
        self._session, self._alarm, self._event = session, alarm, event
        self._spans, self._drone_count, self._compare_bearings = spans, drone_count, compare_bearings
        self._can_defer = can_defer
        self._event_span = reduce(TimeSpan.extend_to, spans.values())
        window = self._event_span.expand_by(PATH_WINDOW_MARGIN)
        alarm_tracks_query = select(AlarmTrack).filter_by(alarm_id=alarm.id)
        nearby_query = alarm_tracks_query.where(
            or_(
                AlarmTrack.track_id.in_(spans),
                (AlarmTrack.last_seen_at >= window.start) & (AlarmTrack.first_seen_at <= window.end),
            )
        )
        self._tracks = {track.track_id: track for track in session.scalars(nearby_query)}
        self._new_objects: list[AlarmTrack] = []

    def link_tracks(self) -> Sequence[AlarmTrack]:
        """Store the tracks, and return the first track of each new object.

        A new track that may be a transient second box is left out until it has outlasted the debounce.
        """
        unlinked_tracks = [
            track for track_id, span in self._spans.items() if (track := self._extend_track(track_id, span))
        ]
        unlinked_tracks += self._unlink_conflicting_tracks()
        for track in sorted(unlinked_tracks, key=_get_sort_key):
            if self._link_in_camera(track) or self._link_across_cameras(track) or self._add_object(track):
                self._tracks[track.track_id] = track
                self._session.add(track)
        self._session.flush()
        return self._new_objects

    def list_event_tracks(self) -> list[AlarmTrack]:
        """Return the event's tracks that are linked."""
        return [self._tracks[track_id] for track_id in self._spans if track_id in self._tracks]

    def _extend_track(self, track_id: int, span: TimeSpan) -> AlarmTrack | None:
        """Extend the linked track `track_id` by `span`, or return a new, unlinked row for it."""
        if track := self._tracks.get(track_id):
            if span.start - track.last_seen_at <= MAX_INCURSION_GAP:
                track.first_seen_at = min(track.first_seen_at, span.start)
                track.last_seen_at = max(track.last_seen_at, span.end)
                return None
            self._delete_track(track)  # It has been absent for so long that its return is an incursion.
        return self._build_track(track_id, span.extend_to(self._stored_spans.get(track_id, span)))

    def _build_track(self, track_id: int, span: TimeSpan) -> AlarmTrack:
        return AlarmTrack(
            alarm_id=self._alarm.id,
            track_id=track_id,
            camera_id=self._event.camera_id,
            first_seen_at=span.start,
            last_seen_at=span.end,
        )

    def _delete_track(self, track: AlarmTrack) -> None:
        self._session.delete(self._tracks.pop(track.track_id))
        self._session.flush()

    def _unlink_conflicting_tracks(self) -> list[AlarmTrack]:
        """Unlink and return each track that proves distinct from an earlier track of its object."""
        tracks_by_object: dict[int, list[AlarmTrack]] = defaultdict(list)
        unlinked_tracks = []
        for track in sorted(self._tracks.values(), key=_get_sort_key):
            if track.camera_id != self._event.camera_id:
                continue
            if any(_are_distinct(track, other) for other in tracks_by_object[track.revision]):
                unlinked_tracks.append(self._build_track(track.track_id, get_track_span(track)))
                self._delete_track(track)
            else:
                tracks_by_object[track.revision].append(track)
        return unlinked_tracks

    def _list_candidates(self, track: AlarmTrack) -> list[AlarmTrack]:
        """Return the tracks of the objects that the camera does not also detect beside `track`."""
        own_tracks = [other for other in self._tracks.values() if other.camera_id == track.camera_id]
        excluded_objects = {
            other.revision for other in own_tracks if _measure_overlap(track, other) >= timedelta(0)
        }
        if len(excluded_objects) >= self._drone_count:  # Not an additional drone, so it may replace a track.
            excluded_objects = {
                other.revision
                for other in own_tracks
                if _are_distinct(track, other) or other.first_seen_at == track.first_seen_at
            }
        return [other for other in self._tracks.values() if other.revision not in excluded_objects]

    def _link_in_camera(self, track: AlarmTrack) -> bool:
        paths = {
            other: self._paths[other.track_id]
            for other in self._tracks.values()
            if other.camera_id == track.camera_id and other.track_id in self._paths
        }
        if not paths or not (path := self._paths.get(track.track_id)):
            return False
        discontinuities = {other: measure_discontinuity(path, paths[other]) for other in paths}
        predecessors = [
            other
            for other in self._list_candidates(track)
            if other in paths and are_consecutive(path, paths[other])
        ]
        closest = min(predecessors, key=discontinuities.__getitem__, default=None)
        # The members of a swarm swap ids, so the track may resume the path of any of them.
        is_swarm = self._drone_count >= MIN_SWARM_SIZE
        if closest is None or (min(discontinuities.values()) if is_swarm else discontinuities[closest]) > 1:
            return False
        track.revision, track.sighting, track.outcome = closest.revision, closest.sighting, closest.outcome
        return True

    def _link_across_cameras(self, track: AlarmTrack) -> bool:
        for other in self._list_candidates(track):
            if other.camera_id == track.camera_id or _measure_overlap(track, other) < -SAMPLE_INTERVAL:
                continue
            is_same_object = self._compare_bearings(self._alarm, track.track_id, other.track_id)
            if is_same_object:
                track.revision, track.sighting, track.outcome = other.revision, other.sighting, other.outcome
                return True
            if is_same_object is None and other.outcome not in BENIGN_OUTCOMES:
                # Simultaneity alone is too weak for an outcome to carry over, so it is another sighting.
                track.revision, track.sighting = other.revision, track.track_id
                return True
        return False

    def _add_object(self, track: AlarmTrack) -> bool:
        """Make `track` a new object and return True, unless it may be a transient second box."""
        if self._may_be_transient(track):
            return False
        # Objects that are in view together are one sighting, unless a user has already handled the others.
        sightings = {
            other.sighting
            for other in self._tracks.values()
            if other.camera_id == track.camera_id
            and _measure_overlap(track, other) >= timedelta(0)
            and (other in self._new_objects or not (self._alarm.acknowledged_at or other.outcome))
        }
        sighting = max(sightings, default=track.track_id)
        self._alarm.revision += 1
        track.revision, track.sighting = self._alarm.revision, sighting
        self._new_objects.append(track)
        return True

    def _may_be_transient(self, track: AlarmTrack) -> bool:
        """Return True if `track` is brief, another may be present, and the count does not include it.

        Another camera's track only defers the decision, and not if it has a benign outcome: only bearings
        can link `track` to that.
        """
        object_count = len(
            {
                other.revision
                for other in self._tracks.values()
                if other.camera_id == track.camera_id
                and get_track_span(other).measure_overlap(self._event_span) >= timedelta(0)
            }
        )
        return (
            get_track_span(track).duration <= DEBOUNCE_DURATION
            and any(
                _measure_overlap(track, other) >= -MAX_REPORT_DELAY
                for other in self._tracks.values()
                if other.camera_id == track.camera_id
                or (self._can_defer and other.outcome not in BENIGN_OUTCOMES)
            )
            and not 0 < object_count < self._drone_count
        )

    @cached_property
    def _stored_spans(self) -> dict[int, TimeSpan]:
        flag_name = get_drone_flag(self._alarm.suppressed_by)
        return load_track_spans(
            self._session, camera_id=self._event.camera_id, flag_name=flag_name, around=self._event_span
        )

    @cached_property
    def _paths(self) -> dict[int, list[PathPoint]]:
        """The camera's detections around the event, by track id. Unconfirmed ones are included."""
        window = self._event_span.expand_by(PATH_WINDOW_MARGIN)
        rows = self._session.connection().execute(
            select(Detection.track_id, Detection.time)
            .add_columns(Detection.left, Detection.top, Detection.width, Detection.height)
            .where(
                Detection.camera_id == self._event.camera_id,
                Detection.time.between(window.start, window.end),
            )
            .order_by(Detection.time)
        )
        paths = defaultdict(list)
        for track_id, time, *box in rows:
            left, top, width, height = (value / self._event.width for value in box)
            paths[track_id].append(PathPoint(time, left + width / 2, top + height / 2, max(width, height)))
        return dict(paths)


def _get_sort_key(track: AlarmTrack) -> tuple[object, ...]:
    """Return a key that sorts by start, and the longest first among tracks that start together."""
    return track.first_seen_at, -get_track_span(track).duration, track.track_id


def _measure_overlap(first: AlarmTrack, second: AlarmTrack) -> timedelta:
    return get_track_span(first).measure_overlap(get_track_span(second))


def _are_distinct(first: AlarmTrack, second: AlarmTrack) -> bool:
    """Return True if two tracks of one camera coexist for longer than a transient second box does."""
    return _measure_overlap(first, second) > DEBOUNCE_DURATION
