"""Delivery of the planned ranges of the recording to the workstation, one clip at a time."""

import hashlib
import logging
import math
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from edge_node.daemon.child_call import call_in_child_process
from edge_node.recording.clip_selection import SEGMENT_SEARCH_MARGIN_SECONDS, ClipSource, select_clip_source
from edge_node.recording.clips import Clip, make_clip
from edge_node.recording.segments import SegmentFile, get_camera_directory, list_segments
from edge_node.recording.upload_plan import Upload, UploadPlan
from edge_node.uplink.outbox import DiskFaultRegistry
from edge_node.uplink.publisher import CLIP_BACKLOG_DELAY_SECONDS, OutboxPublisher
from shared.commands import Zone
from shared.errors import UserError
from shared.media import ClipChunk, ClipDescription, chunks_of
from shared.privacy import compute_mask_digest

log = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 0.25
CLIP_TIMEOUT_SECONDS = 1800.0  # A transcode gets only the CPU time that detection leaves.
CLIP_PROCESS_NICENESS = 10
MAX_CLIP_ATTEMPTS = 3
RETRY_DELAY_SECONDS = 5.0
STALL_TIMEOUT_SECONDS = 30.0  # A clip that gets no receipt for this long lets the other uploads go first.
FINISHED_UPLOAD_SECONDS = 60.0  # Until this long after its end, an incursion may resume or a segment arrive.


def list_upload_segments(directory: Path, upload: Upload) -> list[SegmentFile]:
    """Return the segments in and around the remainder of `upload`. `directory` holds all cameras'."""
    camera_directory, margin = (
        get_camera_directory(directory, upload.camera_uid),
        SEGMENT_SEARCH_MARGIN_SECONDS,
    )
    segments = list_segments(camera_directory, upload.position - margin, upload.end + margin)
    return [segment for segment in segments if upload.boot_id in (None, segment.boot_id)]


class ClipUploader:
    """Makes clips from the segments in `directory`, and advances `plan` only after all their receipts.

    `get_zones` returns the current zones of a camera uid, so a new private zone masks earlier video too.
    Video that cannot be uploaded is reported to `disk_faults`.
    """

    def __init__(
        self,
        directory: Path,
        plan: UploadPlan,
        publisher: OutboxPublisher,
        get_zones: Callable[[str], Sequence[Zone]],
        disk_faults: DiskFaultRegistry,
        stop_event: threading.Event,
    ) -> None:
        self._directory, self._plan, self._publisher = directory, plan, publisher
        self._get_zones, self._disk_faults, self._stop_event = get_zones, disk_faults, stop_event
        self._retry_times: dict[str, float] = {}  # Monotonic, by upload id.
        self._failure_counts: Counter[str] = Counter()

    def run_loop(self) -> None:
        """Upload until `stop_event` is set."""
        delay_seconds = CLIP_BACKLOG_DELAY_SECONDS if self._plan.list_uploads() else 0.0
        failure_count = 0
        while not self._stop_event.wait(delay_seconds):
            try:
                delay_seconds = 0.0 if self._upload_next_clip() else POLL_INTERVAL_SECONDS
                failure_count = 0
            except Exception as error:
                log.exception("Uploading the recording failed and will be retried")
                delay_seconds, failure_count = RETRY_DELAY_SECONDS, failure_count + 1
                if failure_count >= MAX_CLIP_ATTEMPTS:
                    self._disk_faults.record_fault("upload", f"Video is not being uploaded: {error}")

    def _upload_next_clip(self) -> bool:
        """Attempt the most urgent clip that is complete on disk. Return False if there is none."""
        self._retry_times = {key: due for key, due in self._retry_times.items() if time.monotonic() < due}
        uploads = self._plan.list_uploads()
        alerting_cameras = {upload.camera_uid for upload in uploads if upload.unsent_alert_time}
        for upload in uploads:
            if upload.id in self._retry_times or (
                upload.is_lead_in and upload.camera_uid in alerting_cameras
            ):
                continue
            segments, now = list_upload_segments(self._directory, upload), time.time()
            if source := select_clip_source(segments, upload.position, upload.end, now):
                if source.segments[-1].end <= (upload.unsent_alert_time or -math.inf):  # A high bit rate.
                    self._plan.defer_lead_in(upload.id, source.segments[-1].end)
                elif self._upload_clip(upload, source):
                    self._failure_counts.pop(upload.id, None)
                    self._plan.advance_upload(upload.id, source.segments[-1].end)
                return True
            if abs(now - upload.end) > FINISHED_UPLOAD_SECONDS:
                self._plan.remove_upload(upload)
        return False

    def _upload_clip(self, upload: Upload, source: ClipSource) -> bool:
        """Return True if the clip of `source` has been delivered, or can never be made."""
        zones = tuple(self._get_zones(upload.camera_uid))
        try:
            make_masked_clip = partial(_make_clip_at_low_priority, source, zones)
            clip = call_in_child_process(
                make_masked_clip, "Its process", CLIP_TIMEOUT_SECONDS, self._stop_event
            )
            chunks = _split_clip(clip, upload, zones)
        except (UserError, ValueError) as error:
            if self._stop_event.is_set():
                return False
            start = datetime.fromtimestamp(source.segments[0].start, UTC)
            log.warning("Failed to make the clip of camera %s from %s: %s", upload.camera_uid, start, error)
            self._failure_counts[upload.id] += 1
            self._retry_times[upload.id] = time.monotonic() + RETRY_DELAY_SECONDS
            if self._failure_counts[upload.id] < MAX_CLIP_ATTEMPTS:
                return False
            self._disk_faults.record_fault(
                "clip", f"The video from {start:%Y-%m-%d %H:%M:%S} UTC could not be uploaded: {error}"
            )
            return True

        def has_current_masks() -> bool:
            return compute_mask_digest(self._get_zones(upload.camera_uid)) == compute_mask_digest(zones)

        self._publisher.send_clip(chunks, has_current_masks)
        try:
            return self._wait_for_receipts(upload, has_current_masks)
        finally:
            self._publisher.clip_queue.replace_chunks(())

    def _wait_for_receipts(self, upload: Upload, has_current_masks: Callable[[], bool]) -> bool:
        """Return True once the queued clip is delivered, or False if it must be made again later."""
        clip_queue = self._publisher.clip_queue
        chunk_count, progressed_at = len(clip_queue), time.monotonic()
        while not clip_queue.wait_until_empty(POLL_INTERVAL_SECONDS):
            if self._stop_event.is_set() or not has_current_masks():
                return False
            if len(clip_queue) < chunk_count or not self._publisher.is_connected:
                chunk_count, progressed_at = len(clip_queue), time.monotonic()
            elif time.monotonic() - progressed_at > STALL_TIMEOUT_SECONDS and any(
                other.camera_uid != upload.camera_uid for other in self._plan.list_uploads()
            ):
                self._retry_times[upload.id] = time.monotonic() + STALL_TIMEOUT_SECONDS
                return False
        return True


def _make_clip_at_low_priority(source: ClipSource, zones: Sequence[Zone]) -> Clip:
    if sys.platform != "win32":
        os.nice(CLIP_PROCESS_NICENESS)
    return make_clip(source, zones)


def _split_clip(clip: Clip, upload: Upload, zones: Sequence[Zone]) -> list[ClipChunk]:
    """Return the chunks of `clip`. Their ids depend on its content, so a clip that is made again resumes."""

    def to_datetime(timestamp: float) -> datetime:
        return datetime.fromtimestamp(timestamp - upload.clock_offset, UTC)

    digest = hashlib.sha256(f"{upload.camera_uid} {upload.request_id} {clip.start}".encode())
    digest.update(clip.mp4)
    first_alert = next(iter(upload.alert_times), None)
    description = ClipDescription(
        id=digest.hexdigest()[:32],
        start=to_datetime(clip.start),
        end=to_datetime(clip.end),
        width=clip.size[0],
        height=clip.size[1],
        alert=first_alert,
        alert_time=to_datetime(upload.alert_times[first_alert]) if first_alert else None,
        request=upload.request_id,
    )
    shown_alerts = (
        key for key, alert_time in upload.alert_times.items() if clip.start <= alert_time < clip.end
    )
    fields = {
        "camera_uid": upload.camera_uid,
        "mask_digest": compute_mask_digest(zones),
        "description": description,
    }
    return [
        chunk.model_copy(update=fields | {"id": f"{description.id}-{chunk.index}"})
        for chunk in chunks_of(clip.mp4, event=next(shown_alerts, description.id), now=datetime.now(UTC))
    ]
