"""Batching of one camera's detections into events. No I/O: the caller supplies the time and sends them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from edge_node.capture.frame import Frame
from edge_node.detection.results import PixelBox, PossibleDrop, SuppressedObject, TrackedObject
from edge_node.recording.privacy_masks import apply_privacy_masks
from edge_node.recording.snapshots import encode_jpeg, encode_preview, make_snapshot_crop
from edge_node.uplink.advisory_trigger import AdvisorySnapshotTrigger
from shared.commands import Zone
from shared.media import Preview
from shared.messages import (
    MAX_TRACKS,
    Detection,
    Drop,
    Event,
    FallSample,
    Snapshot,
    SnapshotObject,
    Track,
    generate_id,
)
from shared.privacy import compute_mask_digest

DETECTION_SAMPLE_INTERVAL_SECONDS = 0.2
BATCH_INTERVAL_SECONDS = 1.0
# Well below the gap that ends an incursion, so that every alarm opens with a snapshot.
SNAPSHOT_INTERVAL_SECONDS = 10.0
# The interval before the snapshot of a new track, per drone in view: a swarm's ids change continually.
NEW_TRACK_SNAPSHOT_SECONDS = 1.0
_TIME_EPSILON_SECONDS = 1e-3  # Rounding tolerance: six frames at 30 fps must count as 0.2 s.


@dataclass(frozen=True)
class CameraIdentity:
    """The fields that identify a camera in its events and heartbeats, and across restarts of its node."""

    name: str
    area: str
    simulated: bool = False
    source_digest: str | None = None  # See `VideoSource.compute_digest`.
    source_name: str | None = None  # The text that `name` is generated from; None if it is configured.
    uid: str | None = None  # Assigned by `register_cameras`.


class _SnapshotTrigger:
    """Counts either confirmed or suppressed drones, and decides when they need a snapshot."""

    def __init__(self) -> None:
        self.current_count = self.batch_max_count = 0
        self.new_track_ids: set[int | None] = set()  # Those that the last snapshot was the first to show.
        self._last_snapshot_track_ids: set[int | None] = set()
        self._last_snapshot_time = -math.inf

    def should_take_snapshot(self, track_ids: set[int | None], time: float) -> bool:
        """Record the drones at stream `time`. Return True if a snapshot is due, and record it as taken.

        One is due if there are more drones than in the last snapshot, soon for a track that is not in it,
        and otherwise after SNAPSHOT_INTERVAL_SECONDS.
        """
        self.current_count = count = len(track_ids)
        new_track_ids = track_ids - self._last_snapshot_track_ids
        interval_seconds = SNAPSHOT_INTERVAL_SECONDS
        if new_track_ids:
            interval_seconds = min(interval_seconds, NEW_TRACK_SNAPSHOT_SECONDS * count)
        has_interval_elapsed = time - self._last_snapshot_time >= interval_seconds
        if count <= (0 if has_interval_elapsed else len(self._last_snapshot_track_ids)):
            return False
        self.new_track_ids = new_track_ids
        self._last_snapshot_track_ids, self._last_snapshot_time = track_ids, time
        return True


class EventBatcher:
    """Builds the events and previews of one pipeline run, and makes its track ids globally unique.

    The private zones in `zones` are masked in every image that it encodes.
    """

    def __init__(self, camera: CameraIdentity) -> None:
        self.zones: Sequence[Zone] = ()
        self._camera = camera
        self._run_id = generate_id()[:12]
        self._frame_size = (0, 0)
        self._batch: dict[str, list[Detection]] = {}
        self._batch_start_time = 0.0
        self._reason: str | None = None
        self._last_sample_times: dict[str, float] = {}
        self._confirmed_trigger, self._suppressed_trigger = _SnapshotTrigger(), _SnapshotTrigger()
        self._advisory_trigger = AdvisorySnapshotTrigger()

    def add_frame(self, frame: Frame, tracked_objects: Sequence[TrackedObject], now: datetime) -> list[Event]:
        """Add the objects of `frame`, captured at `now`, and return the events that are due."""
        events = self.flush_batch(now) if (frame.width, frame.height) != self._frame_size else []
        self._frame_size = (frame.width, frame.height)
        events += self._flush_advisories(frame, tracked_objects, now)
        if not self._batch:
            self._batch_start_time = frame.time

        confirmed_ids = {
            tracked_object.track_id for tracked_object in tracked_objects if tracked_object.confirmed
        }
        suppressed_ids = {
            tracked_object.track_id
            for tracked_object in tracked_objects
            if isinstance(tracked_object, SuppressedObject)
        }
        needs_snapshot = self._confirmed_trigger.should_take_snapshot(confirmed_ids, frame.time)
        needs_snapshot |= self._suppressed_trigger.should_take_snapshot(suppressed_ids, frame.time)
        needs_snapshot |= any(tracked_object.drop for tracked_object in tracked_objects)
        self._sample_detections(tracked_objects, frame.time, now, include_all=needs_snapshot)
        if needs_snapshot:
            drone = max(tracked_objects, key=self._get_rank_key)
            events += self.flush_batch(now, self._make_snapshot(frame, tracked_objects, drone, now))
        elif frame.time - self._batch_start_time >= BATCH_INTERVAL_SECONDS:
            events += self.flush_batch(now)
        return events

    def flush_batch(self, now: datetime, snapshot: Snapshot | None = None) -> list[Event]:
        """Return the buffered detections as events of at most MAX_TRACKS tracks, confirmed tracks first."""
        tracks = [Track(id=track_id, detections=detections) for track_id, detections in self._batch.items()]
        tracks.sort(key=lambda track: not _has_confirmed_detection(track))
        track_groups = [tracks[start : start + MAX_TRACKS] for start in range(0, len(tracks), MAX_TRACKS)]
        events = [
            Event(
                id=generate_id(),
                sent_at=now,
                camera=self._camera.name,
                camera_uid=self._camera.uid,
                area=self._camera.area,
                simulated=self._camera.simulated,
                width=self._frame_size[0],
                height=self._frame_size[1],
                drone_count=self._confirmed_trigger.batch_max_count
                if _has_confirmed_detection(track_group[0])
                else 0,
                suppressed_count=self._suppressed_trigger.batch_max_count
                if track_group is track_groups[0]
                else 0,
                reason=self._reason,
                tracks=track_group,
                snapshot=snapshot if track_group is track_groups[0] else None,
            )
            for track_group in track_groups
        ]
        self._batch, self._reason = {}, None
        self._confirmed_trigger.batch_max_count = self._suppressed_trigger.batch_max_count = 0
        return events

    def apply_clock_step(self, step: timedelta) -> None:
        """Add `step` to the buffered timestamps after the wall clock is set, so each event uses one clock."""
        for detections in self._batch.values():
            detections[:] = [
                detection.model_copy(update={"time": detection.time + step}) for detection in detections
            ]

    def make_drill_event(self, drill_id: str, frame: Frame, drone: TrackedObject, now: datetime) -> Event:
        """Return an alert with the drill's composited `frame`, its confirmed `drone` and no real track."""
        batcher = EventBatcher(self._camera)
        batcher.zones = self.zones
        (event,) = batcher.add_frame(frame, [drone], now)
        return event.model_copy(update={"drill": drill_id})

    def make_preview(
        self, frame: Frame, tracked_objects: Sequence[TrackedObject], now: datetime, max_width: int
    ) -> Preview:
        """Return a preview of `frame`, captured at `now`, at most `max_width` pixels wide."""
        return Preview(
            camera=self._camera.name,
            time=now,
            sent_at=now,
            width=frame.width,
            height=frame.height,
            jpeg=encode_preview(apply_privacy_masks(frame, self.zones), max_width),
            objects=self.make_snapshot_objects(tracked_objects, now),
        )

    def make_snapshot_objects(
        self, tracked_objects: Sequence[TrackedObject], now: datetime
    ) -> list[SnapshotObject]:
        """Return the highest-ranked MAX_TRACKS of `tracked_objects`, for a frame captured at `now`."""
        return [
            SnapshotObject(
                track=self._format_track_id(tracked_object),
                **_make_detection(tracked_object, now).model_dump(exclude={"time"}),
            )
            for tracked_object in sorted(tracked_objects, key=self._get_rank_key, reverse=True)[:MAX_TRACKS]
        ]

    def _flush_advisories(
        self, frame: Frame, tracked_objects: Sequence[TrackedObject], now: datetime
    ) -> list[Event]:
        """If an unidentified object is due a snapshot, return the batch and then an event with it.

        That event has no drone, so that an alarm never shows the crop of another object.
        """
        advisory_objects = [tracked_object for tracked_object in tracked_objects if tracked_object.advisory]
        if not (cropped_object := self._advisory_trigger.select_object(advisory_objects, frame.time)):
            return []
        events = self.flush_batch(now)
        self._sample_detections(advisory_objects, frame.time, now, include_all=True)
        return events + self.flush_batch(
            now, self._make_snapshot(frame, advisory_objects, cropped_object, now)
        )

    def _sample_detections(
        self, tracked_objects: Sequence[TrackedObject], time: float, now: datetime, *, include_all: bool
    ) -> None:
        """Buffer one detection per track per sampling interval, or every detection if `include_all`."""
        self._last_sample_times = {
            track_id: sample_time
            for track_id, sample_time in self._last_sample_times.items()
            if time - sample_time < DETECTION_SAMPLE_INTERVAL_SECONDS - _TIME_EPSILON_SECONDS
        }
        for tracked_object in tracked_objects:
            track_id = self._format_track_id(tracked_object)
            if track_id in self._last_sample_times and not include_all:
                continue
            self._last_sample_times[track_id] = time
            self._batch.setdefault(track_id, []).append(_make_detection(tracked_object, now))
            if tracked_object.confirmed or isinstance(tracked_object, SuppressedObject):
                trigger = self._confirmed_trigger if tracked_object.confirmed else self._suppressed_trigger
                trigger.batch_max_count = max(trigger.batch_max_count, trigger.current_count)
                self._reason = max(tracked_objects, key=self._get_rank_key).reason or self._reason

    def _make_snapshot(
        self,
        frame: Frame,
        tracked_objects: Sequence[TrackedObject],
        cropped_object: TrackedObject,
        now: datetime,
    ) -> Snapshot:
        frame = apply_privacy_masks(frame, self.zones)
        crop = make_snapshot_crop(frame, cropped_object)
        return Snapshot(
            time=now,
            jpeg=encode_jpeg(frame),
            objects=self.make_snapshot_objects(tracked_objects, now),
            crop=crop,
            mask_digest=compute_mask_digest(self.zones),
        )

    def _format_track_id(self, tracked_object: TrackedObject) -> str:
        return f"{self._run_id}-{tracked_object.track_id}"

    def _get_rank_key(self, tracked_object: TrackedObject) -> tuple[bool, bool, bool, bool, float]:
        """Return a sort key that ranks by: confirmed, suppressed, drop, new in the last snapshot, score."""
        return (
            tracked_object.confirmed,
            isinstance(tracked_object, SuppressedObject),
            tracked_object.drop is not None,
            tracked_object.track_id in self._confirmed_trigger.new_track_ids,
            tracked_object.score,
        )


def _make_detection(tracked_object: TrackedObject, now: datetime) -> Detection:
    return Detection(
        time=now,
        box=_round_box(tracked_object.box),
        label=tracked_object.label,
        score=round(float(tracked_object.score), 3),
        confirmed=bool(tracked_object.confirmed),
        suppressed=isinstance(tracked_object, SuppressedObject),
        advisory=bool(tracked_object.advisory),
        drop=_make_drop(tracked_object.drop) if tracked_object.drop else None,
        direction=tracked_object.direction,
        identification=tracked_object.identification,
    )


def _make_drop(drop: PossibleDrop) -> Drop:
    return Drop(
        age_seconds=round(drop.age_seconds, 3),
        drone_box=_round_box(drop.drone_box),
        path=[
            FallSample(elapsed_seconds=round(seconds, 3), box=_round_box(box)) for seconds, box in drop.path
        ],
    )


def _round_box(box: PixelBox) -> PixelBox:
    left, top, width, height = (round(float(value), 1) for value in box)
    return left, top, width, height


def _has_confirmed_detection(track: Track) -> bool:
    return any(detection.confirmed for detection in track.detections)
