"""Sends requests for recordings to nodes, and completes the video of alarms that several cameras saw."""

import logging
from contextlib import suppress
from datetime import datetime, timedelta

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import joinedload

from shared.errors import UserError
from shared.requests import UPLOAD_RECORDING, RecordingParameters
from workstation.clock import Clock
from workstation.db.database import Database
from workstation.db.models.alarms import DRONE_KIND, UNINDEXED_KIND, Alarm, alarm_cameras
from workstation.db.models.cameras import Camera
from workstation.db.models.evidence import RecordingRequest
from workstation.schemas.authorization import WORKSTATION_ACTOR
from workstation.services.cameras.node_software import require_online_node
from workstation.services.evidence.file_store import EvidenceStore
from workstation.services.evidence.recordings import (
    create_recording_request,
    list_missing_spans,
    require_disk_space,
)
from workstation.workers.node_requests import NodeRequestClient, ReplyTimeoutError
from workstation.workers.periodic import PeriodicThread

log = logging.getLogger(__name__)

COMPLETION_INTERVAL_SECONDS = 5
MAX_COMPLETION_DELAY = timedelta(hours=24)  # For a node that is offline or a disk that is full.
REPEAT_DELAY = timedelta(seconds=15)  # By then the first attempt has timed out.


def submit_recording_request(
    database: Database, node_requests: NodeRequestClient, request: RecordingRequest, clock: Clock
) -> bool:
    """Ask the node to upload the committed `request`, and return False if it has no video of that range.

    It blocks. If the node rejects the request, this deletes it and raises UserError. After a timeout the node
    may be uploading, so the request remains, for `RecordingCompletionWorker` to repeat with the same id.
    """
    try:
        return _send_request(database, node_requests, request, clock)
    except ReplyTimeoutError:
        return True
    except UserError:
        with database.begin_write_transaction() as session:
            session.execute(delete(RecordingRequest).filter_by(id=request.id))
        raise


def _send_request(
    database: Database, node_requests: NodeRequestClient, request: RecordingRequest, clock: Clock
) -> bool:
    """Store the node's answer to `request`, and return False if it has no video. Raises UserError."""
    parameters = RecordingParameters(
        id=request.uid,
        camera_uid=str(request.camera.uid),
        start=request.started_at,
        end=request.ended_at,
        sent_at=clock(),
    )
    result = node_requests.call_action(request.camera.node.name, UPLOAD_RECORDING, parameters)
    with database.begin_write_transaction() as session:
        request_update = update(RecordingRequest).filter_by(id=request.id)
        session.execute(
            request_update.values(is_answered=True, recorded_from=result.start, recorded_until=result.end)
        )
    return result.end is not None


class RecordingCompletionWorker(PeriodicThread):
    """Requests from each camera of a cleared alarm the time in which only other cameras saw the drone.

    A request is created in a write transaction, so only one process of a site creates it. It also repeats
    any request that has no answer, and sends nothing while the disk is over `disk_percent`.
    """

    def __init__(
        self,
        database: Database,
        evidence_store: EvidenceStore,
        node_requests: NodeRequestClient,
        clock: Clock,
    ) -> None:
        super().__init__(
            "recordings",
            self.send_due_requests,
            interval_seconds=COMPLETION_INTERVAL_SECONDS,
            on_error=lambda error: log.error("Requesting the video of an alarm failed: %r", error),
        )
        self._database, self._node_requests, self._clock = database, node_requests, clock
        self._evidence_store = evidence_store
        self._completed_keys: set[tuple[int, datetime, datetime, int]] = set()

    def send_due_requests(self) -> None:
        self._repeat_unanswered_requests()
        self._complete_recent_alarms()

    def _repeat_unanswered_requests(self) -> None:
        now = self._clock()
        query = select(RecordingRequest).where(
            ~RecordingRequest.is_answered,
            RecordingRequest.requested_at.between(now - MAX_COMPLETION_DELAY, now - REPEAT_DELAY),
        )
        with self._database.open_read_session() as session:
            requests = session.scalars(
                query.options(joinedload(RecordingRequest.camera).joinedload(Camera.node))
            ).all()
        for request in requests:
            with suppress(UserError):  # The next pass tries again.
                if not self._is_stopping:
                    self._require_can_upload(request.camera_id)
                    _send_request(self._database, self._node_requests, request, self._clock)

    def _complete_recent_alarms(self) -> None:
        links, all_links = alarm_cameras.c, alarm_cameras.alias()
        camera_count = select(func.count()).where(all_links.c.alarm_id == Alarm.id).scalar_subquery()
        query = (
            select(Alarm.id, Alarm.started_at, Alarm.last_seen_at, links.camera_id)
            .join(alarm_cameras)
            .where(Alarm.last_seen_at > self._clock() - MAX_COMPLETION_DELAY, camera_count > 1)
            .where(~Alarm.ongoing, UNINDEXED_KIND == DRONE_KIND)
            .where(Alarm.suppressed_by.is_(None), Alarm.merged_into_id.is_(None))
        )
        with self._database.open_read_session() as session:
            keys = {
                (row.id, row.started_at, row.last_seen_at, row.camera_id) for row in session.execute(query)
            }
        self._completed_keys &= keys
        for key in keys - self._completed_keys:
            with suppress(UserError):  # The next pass tries again.
                if not self._is_stopping:
                    self._request_missing_spans(alarm_id=key[0], camera_id=key[3])
                    self._completed_keys.add(key)

    def _require_can_upload(self, camera_id: int) -> None:
        """Raise ConflictError if the camera's node is offline or the disk is full. It takes no write lock."""
        with self._database.open_read_session() as session:
            require_online_node(session.get_one(Camera, camera_id).node, self._clock())
            require_disk_space(session, self._evidence_store)

    def _request_missing_spans(self, alarm_id: int, camera_id: int) -> None:
        self._require_can_upload(camera_id)
        while True:
            with self._database.begin_write_transaction() as session:
                alarm, camera = session.get(Alarm, alarm_id), session.get_one(Camera, camera_id)
                if not (alarm and (spans := list_missing_spans(session, alarm, camera))):
                    return
                request = create_recording_request(
                    session,
                    camera=camera,
                    span=spans[0],
                    alarm_id=alarm_id,
                    actor=WORKSTATION_ACTOR,
                    now=self._clock(),
                )
            submit_recording_request(self._database, self._node_requests, request, self._clock)
