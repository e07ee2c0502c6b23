"""The node's rolling recording: its directory, its limits, and the uploads of incursions and requests."""

import hashlib
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from edge_node.daemon.clip_uploader import ClipUploader, list_upload_segments
from edge_node.recording.clip_selection import is_run_growing, list_decodable_runs
from edge_node.recording.eviction import RecordingLimits, SegmentEvictor
from edge_node.recording.recorder import RecordingFault, RecordingTarget
from edge_node.recording.segments import MAX_GOP_SECONDS, get_camera_directory
from edge_node.recording.upload_plan import Upload, UploadPlan
from edge_node.uplink import clocks
from edge_node.uplink.outbox import DiskFaultRegistry
from edge_node.uplink.publisher import OutboxPublisher
from shared.commands import Commands, Zone
from shared.errors import UserError
from shared.messages import Event
from shared.requests import MAX_RECORDING_MINUTES, RecordingParameters, RecordingResult
from shared.unused_recordings import UPLOAD_PLAN_FILE_NAME

MAINTENANCE_INTERVAL_SECONDS = 2.0
CLOCK_SKEW_TOLERANCE_SECONDS = 5.0  # A smaller offset from a request's clock may be transmission latency.
UPLOADER_STOP_TIMEOUT_SECONDS = 5.0  # It may be blocked on a failing disk.


class RecordingService:
    """Keeps the recording in `directory` within `limits`, and uploads parts of it through `publisher`.

    `get_zones` returns the current zones of a camera uid, or None if the node has never had that camera.
    """

    def __init__(
        self,
        directory: Path,
        limits: RecordingLimits,
        publisher: OutboxPublisher,
        disk_faults: DiskFaultRegistry,
        get_zones: Callable[[str], Sequence[Zone] | None],
    ) -> None:
        self._directory, self._disk_faults, self._get_zones = directory, disk_faults, get_zones
        self._boot_id = hashlib.sha256(clocks.read_current_boot().id.encode()).hexdigest()[:8]
        self._plan = UploadPlan(directory / UPLOAD_PLAN_FILE_NAME, self._boot_id)
        self._evictor = SegmentEvictor(directory, limits)
        self._stop_event = threading.Event()
        self._uploader = ClipUploader(
            directory, self._plan, publisher, lambda uid: get_zones(uid) or (), disk_faults, self._stop_event
        )

    @contextmanager
    def run_threads(self) -> Iterator[None]:
        """Upload and evict while the block runs. Unfinished uploads resume at the next start."""
        uploader_thread = threading.Thread(target=self._uploader.run_loop, name="clip-uploader", daemon=True)
        maintenance_thread = threading.Thread(target=self._run_maintenance, name="recordings", daemon=True)
        uploader_thread.start()
        maintenance_thread.start()
        try:
            yield
        finally:
            self._stop_event.set()
            uploader_thread.join(UPLOADER_STOP_TIMEOUT_SECONDS)
            self._try_operation(self._plan.save_changes)

    def get_target(self, camera_uid: str) -> RecordingTarget:
        return RecordingTarget(get_camera_directory(self._directory, camera_uid), self._boot_id)

    def apply_commands(self, commands: Commands) -> None:
        self._evictor.disk_limit = commands.disk_limit or self._evictor.disk_limit

    def add_event(self, camera_uid: str, event: Event) -> None:
        """Plan the upload of the video around any drone of `event`. A new incursion is saved at once."""
        if self._plan.add_event(camera_uid, event):
            self._try_operation(self._plan.save_changes)

    def report_fault(self, fault: RecordingFault) -> None:
        self._disk_faults.record_fault("recording", f"Video is not being recorded: {fault.reason}")

    def plan_requested_upload(self, request: RecordingParameters) -> RecordingResult:
        """Plan the upload of what the node has of `request`, and return its extent. Raises UserError."""
        if self._get_zones(request.camera_uid) is None:
            raise UserError("The node does not have this camera")
        if not 0 < (request.end - request.start).total_seconds() <= MAX_RECORDING_MINUTES * 60:
            raise UserError(f"`end` must follow `start` by at most {MAX_RECORDING_MINUTES} minutes")
        clock_offset = time.time() - request.sent_at.timestamp()
        clock_offset = clock_offset if abs(clock_offset) > CLOCK_SKEW_TOLERANCE_SECONDS else 0.0
        start, end = (
            request_time.timestamp() + clock_offset for request_time in (request.start, request.end)
        )
        upload = Upload(
            camera_uid=request.camera_uid,
            boot_id=self._boot_id if clock_offset else None,  # The offset of an earlier boot is unknown.
            start=start,
            position=start,
            end=end,
            request_id=request.id,
            clock_offset=clock_offset,
        )
        runs = list_decodable_runs(list_upload_segments(self._directory, upload))
        if not (runs := [run for run in runs if run[0].start < end and run[-1].end > start]):
            return RecordingResult()
        self._plan.add_request(upload)
        self._try_operation(self._plan.save_changes)
        last_time = max(end if is_run_growing(run, time.time()) else run[-1].end for run in runs)
        recorded_times = max(start, runs[0][0].start), min(end, last_time)
        recorded_from, recorded_until = (
            datetime.fromtimestamp(recorded_time - clock_offset, UTC) for recorded_time in recorded_times
        )
        return RecordingResult(start=recorded_from, end=recorded_until)

    def _run_maintenance(self) -> None:
        while not self._stop_event.wait(MAINTENANCE_INTERVAL_SECONDS):
            self._try_operation(self._evict_segments)
            self._try_operation(self._plan.save_changes)

    def _evict_segments(self) -> None:
        pending_ranges = defaultdict(list)
        for upload in self._plan.list_uploads():
            if upload.position < upload.end:
                directory = get_camera_directory(self._directory, upload.camera_uid)
                pending_ranges[directory].append((upload.position - MAX_GOP_SECONDS, upload.end))
        if self._evictor.evict_segments(time.time(), pending_ranges):
            self._disk_faults.record_fault(
                "recording quota", "Video was deleted before its upload: raise recording_megabytes"
            )

    def _try_operation(self, operation: Callable[[], None]) -> None:
        try:
            operation()
        except OSError as error:
            reason = f"The recording's directory cannot be written: {error.strerror or error}"
            self._disk_faults.record_fault("recording directory", reason)
