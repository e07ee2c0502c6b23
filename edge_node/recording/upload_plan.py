"""The ranges of the recording that the node has yet to upload. They are saved, so they survive a restart."""

import logging
import threading
from collections import deque
from pathlib import Path

from pydantic import BaseModel, Field, TypeAdapter

from shared.alerts import has_drone, is_alert
from shared.errors import UserError
from shared.files import write_private_file
from shared.media import INCURSION_MARGIN
from shared.messages import Event, generate_id

log = logging.getLogger(__name__)

MARGIN_SECONDS = INCURSION_MARGIN.total_seconds()
MAX_INCURSION_GAP_SECONDS = 30.0  # As on the workstation: drones this far apart belong to one alarm.
MAX_SUPPRESSED_SECONDS = 120.0  # An object in an ignore zone may stay for days, and raises no alarm.
MAX_PENDING_REQUESTS = 64
REQUEST_HISTORY_SIZE = 1000


class Upload(BaseModel):
    """A camera's video from `position` to `end`, in Unix seconds. Each delivery advances `position`."""

    id: str = Field(default_factory=generate_id)
    camera_uid: str
    boot_id: str | None  # If set, only segments from that boot belong to it.
    start: float
    position: float
    end: float
    alert_times: dict[str, float] = Field(default_factory=dict)  # Of the snapshots, by event id, in order.
    request_id: str | None = None
    clock_offset: float = 0.0  # The node's clock minus that of the request.
    is_lead_in: bool = False  # True for the video before an alert, if that is sent after the alert's clip.

    @property
    def unsent_alert_time(self) -> float | None:
        """The time of the incursion's first alert, until the clip that shows it is delivered."""
        alert_time = next(iter(self.alert_times.values()), None)
        return None if self.is_lead_in or alert_time is None or self.position > alert_time else alert_time

    @property
    def priority(self) -> tuple[bool, bool, float]:
        """A sort key: the first alerts of incursions, newest first, then their remainders, then requests.

        The shortest remainder is first. Otherwise an incursion that grows faster than it is uploaded would
        starve the others.
        """
        is_alert_sent = self.unsent_alert_time is None
        return (
            bool(self.request_id),
            is_alert_sent,
            self.end - self.position if is_alert_sent else -self.start,
        )


_UPLOADS_ADAPTER = TypeAdapter(list[Upload])


class UploadPlan:
    """Thread-safe list of uploads, loaded from `path`. `boot_id` identifies the current boot."""

    def __init__(self, path: Path, boot_id: str) -> None:
        self._path, self._boot_id = path, boot_id
        self._lock, self._save_lock = threading.Lock(), threading.Lock()
        self._suppressed_spans: dict[str, tuple[float, float]] = {}  # (first seen, last seen) by camera uid
        try:
            self._saved_uploads = _UPLOADS_ADAPTER.validate_json(path.read_bytes())
        except FileNotFoundError:
            self._saved_uploads = []
        except (OSError, ValueError) as error:
            log.error("%s is unreadable, so earlier video is uploaded only on request: %s", path, error)
            self._saved_uploads = []
        self._uploads = {upload.id: upload for upload in self._saved_uploads}
        # The workstation repeats a request whose reply it did not receive.
        self._request_ids = deque((upload.request_id for upload in self._saved_uploads), REQUEST_HISTORY_SIZE)

    def list_uploads(self) -> list[Upload]:
        """Return the uploads in order of priority. The plan replaces them instead of changing them."""
        with self._lock:
            return sorted(self._uploads.values(), key=lambda upload: upload.priority)

    def add_event(self, camera_uid: str, event: Event) -> bool:
        """Plan the video around the drones of `event`, if it has any. Return True for a new incursion."""
        if not is_alert(event):
            return False
        detections = [detection for track in event.tracks for detection in track.detections]
        drones = [detection for detection in detections if detection.confirmed or detection.suppressed]
        times = sorted(detection.time.timestamp() for detection in drones or detections)
        with self._lock:
            if not (
                event.drill or has_drone(event, "confirmed") or self._admit_suppressed(camera_uid, times)
            ):
                return False
            upload = old_upload = self._find_incursion(camera_uid, times[0])
            if upload is None:
                start = times[0] - MARGIN_SECONDS
                upload = Upload(
                    camera_uid=camera_uid, boot_id=self._boot_id, start=start, position=start, end=start
                )
            # The first alert relates the two clocks. A later one only labels the clip that shows it.
            alert_times = {
                event_id: time
                for index, (event_id, time) in enumerate(upload.alert_times.items())
                if index == 0 or time >= upload.position
            }
            if event.snapshot:
                alert_times[event.id] = event.snapshot.time.timestamp()
            end = max(upload.end, times[-1] + MARGIN_SECONDS)
            self._uploads[upload.id] = upload.model_copy(update={"end": end, "alert_times": alert_times})
        return old_upload is None

    def add_request(self, upload: Upload) -> None:
        """Plan the requested `upload`, unless it is a repeat. Raises UserError if too many are pending."""
        with self._lock:
            if upload.request_id in self._request_ids:
                return
            if sum(bool(other.request_id) for other in self._uploads.values()) >= MAX_PENDING_REQUESTS:
                raise UserError(f"The node is already uploading {MAX_PENDING_REQUESTS} recordings")
            self._uploads[upload.id] = upload
            self._request_ids.append(upload.request_id)

    def advance_upload(self, upload_id: str, position: float) -> None:
        with self._lock:
            self._uploads[upload_id] = self._uploads[upload_id].model_copy(update={"position": position})

    def defer_lead_in(self, upload_id: str, position: float) -> None:
        """Advance the upload to `position`, and make the video that this skips an upload of its own."""
        with self._lock:
            upload, lead_in_id = self._uploads[upload_id], generate_id()
            self._uploads[lead_in_id] = upload.model_copy(
                update={"id": lead_in_id, "end": position, "is_lead_in": True}
            )
            self._uploads[upload_id] = upload.model_copy(update={"position": position})

    def remove_upload(self, upload: Upload) -> None:
        """Remove `upload`, unless it has been extended since it was listed."""
        with self._lock:
            if self._uploads[upload.id] == upload:
                del self._uploads[upload.id]

    def save_changes(self) -> None:
        """Write the plan durably if it has changed. Raises OSError."""
        with self._save_lock:
            if (uploads := self.list_uploads()) != self._saved_uploads:
                write_private_file(self._path, _UPLOADS_ADAPTER.dump_json(uploads))
                self._saved_uploads = uploads

    def _find_incursion(self, camera_uid: str, time: float) -> Upload | None:
        for upload in reversed(self._uploads.values()):
            is_same_camera = (upload.camera_uid, upload.boot_id) == (camera_uid, self._boot_id)
            latest_time = upload.end - MARGIN_SECONDS + MAX_INCURSION_GAP_SECONDS
            if (
                is_same_camera
                and not (upload.request_id or upload.is_lead_in)
                and upload.start <= time <= latest_time
            ):
                return upload
        return None

    def _admit_suppressed(self, camera_uid: str, times: list[float]) -> bool:
        """Record suppressed drones at `times`. Return True for their first MAX_SUPPRESSED_SECONDS."""
        first_time, last_time = self._suppressed_spans.get(camera_uid, (times[0], times[0]))
        if abs(times[0] - last_time) > MAX_INCURSION_GAP_SECONDS:
            first_time = times[0]
        self._suppressed_spans[camera_uid] = first_time, times[-1]
        return times[0] - first_time <= MAX_SUPPRESSED_SECONDS
