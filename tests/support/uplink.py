"""Message factories, a disk-fault injector and a fake workstation, for tests of a node's uplink."""

import logging
import resource
from contextlib import contextmanager
from datetime import UTC, datetime

from shared.commands import Commands
from shared.media import ClipChunk, Preview
from shared.messages import Detection, Event, Heartbeat, Receipt, Snapshot, Track
from shared.models import ModelChunkRequest
from shared.mqtt import MqttClient
from shared.requests import NodeReply
from shared.topics import get_commands_topic, get_publish_topics, get_receipts_topic
from tests.support.polling import wait_until

EVENT_TIME = datetime(2030, 1, 1, 3, tzinfo=UTC)


def make_outbox_event(event_id, kind="bird", snapshot_bytes=0):
    """Return an event of `kind`: "bird", "drone", or "alert" (a drone with a snapshot)."""
    is_drone = kind != "bird"
    detection = Detection(
        time=EVENT_TIME, box=(1, 2, 3, 4), label="drone" if is_drone else "bird", score=1, confirmed=is_drone
    )
    return Event(
        id=event_id,
        sent_at=EVENT_TIME,
        camera="gate",
        area="gate",
        width=64,
        height=48,
        drone_count=int(is_drone),
        tracks=[Track(id="1", detections=[detection])],
        snapshot=Snapshot(time=EVENT_TIME, jpeg=b"\xff\xd8\xff" + bytes(snapshot_bytes), objects=[])
        if kind == "alert"
        else None,
    )


def make_clip_chunk(chunk_id, size_bytes=3):
    return ClipChunk(id=chunk_id, sent_at=EVENT_TIME, event="alert", index=0, count=1, data=bytes(size_bytes))


@contextmanager
def limit_file_size(max_bytes):
    """Make every write of this process beyond the file offset `max_bytes` fail (RLIMIT_FSIZE)."""
    previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    logging.disable()  # pytest writes captured logs to a file, which would also fail.
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, previous_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)
        logging.disable(logging.NOTSET)


class FakeWorkstation(MqttClient):
    """Records the messages of the node `mast`, and acknowledges them while `sends_receipts` is True."""

    def __init__(self, broker_config):
        self.events, self.heartbeats, self.previews, self.chunks, self.sends_receipts = [], [], [], [], True
        self.replies, self.chunk_requests = [], []
        super().__init__(
            broker_config,
            client_id="fake-workstation",
            subscriptions=get_publish_topics("mast"),
            on_message=self._record_message,
        )

    @property
    def event_ids(self):
        return [event.id for event in self.events]

    @property
    def alerts(self):
        """The received events that have a snapshot, without duplicates."""
        return list({event.id: event for event in self.events if event.snapshot}.values())

    def get_camera_status(self, index=0):
        """Return the status of camera `index` in the latest heartbeat, waiting for one if necessary."""
        return wait_until(lambda: self.heartbeats)[-1].cameras[index]

    def assemble_clip(self, alert):
        """Return the MP4 clip of `alert`, or None until all its chunks have been received."""
        chunks = {chunk.index: chunk for chunk in self.chunks if chunk.event == alert.id}
        if 0 in chunks and len(chunks) == chunks[0].count:
            return b"".join(chunks[index].data for index in sorted(chunks))
        return None

    def send_commands(self, **command_fields):
        assert self.publish(get_commands_topic("mast"), Commands(**command_fields).encode())

    def _record_message(self, topic, payload):
        message_type, received_messages = {
            "events": (Event, self.events),
            "clips": (ClipChunk, self.chunks),
            "heartbeats": (Heartbeat, self.heartbeats),
            "previews": (Preview, self.previews),
            "replies": (NodeReply, self.replies),
            "downloads": (ModelChunkRequest, self.chunk_requests),
        }[topic.rpartition("/")[2]]
        received_messages.append(message_type.decode(payload))
        if self.sends_receipts and message_type in (Event, ClipChunk):
            self.publish(get_receipts_topic("mast"), Receipt(committed=[received_messages[-1].id]).encode())
