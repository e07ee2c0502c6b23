"""Relays live video from the broker to this process's viewers. Video is never stored."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from shared.commands import Commands
from shared.messages import generate_id
from shared.mqtt import BrokerConfig, MqttClient
from shared.topics import get_commands_topic, get_video_topic, parse_node_id
from shared.video import (
    MAX_BATCH_BYTES,
    MAX_BATCH_FRAMES,
    MAX_VIDEO_CAMERAS,
    BatchAssembler,
    VideoBatch,
    VideoCodec,
    VideoFrame,
    VideoLease,
)
from workstation.errors import ConflictError
from workstation.services.cameras.video import VideoSource

MAX_VIEWERS = 16  # Per process. They share its event loop with the alarm updates.
MAX_VIEWER_QUEUE_SECONDS = 1.0


class VideoViewer:
    """The frames that one viewer can decode and has not yet received. Use it on the event loop.

    `codecs` are those in which it accepts the camera's own packets.
    """

    def __init__(self, source: VideoSource, codecs: list[VideoCodec]) -> None:
        self.source = source
        self.lease = VideoLease(id=generate_id(), camera=source.camera_name, codecs=codecs)
        self.loop = asyncio.get_running_loop()
        self._frames: list[VideoFrame] = []
        self._first_queued_at = 0.0
        self._next_sequence: int | None = None  # None while it waits for a key frame.
        self._is_missing_keyframe = False
        self._error: str | None = None
        self._wake_event = asyncio.Event()

    def add_batch(self, batch: VideoBatch, now: float) -> None:
        """Queue the decodable frames of its camera in `batch`. `now` is monotonic time in seconds."""
        if self.lease.id in batch.refused:
            self._error = f"Its node already sends the video of {MAX_VIDEO_CAMERAS} other cameras"
        if not self._frames:
            self._first_queued_at = now
        for frame in batch.frames:
            if frame.camera != self.source.camera_name or self._error:
                continue
            is_playable = frame.is_encoded or frame.codec in self.lease.codecs
            if is_playable and (frame.is_keyframe or frame.sequence == self._next_sequence):
                self._frames.append(frame)
                self._next_sequence, self._is_missing_keyframe = frame.sequence + 1, False
            else:
                self._next_sequence, self._is_missing_keyframe = None, True
        if (
            now - self._first_queued_at > MAX_VIEWER_QUEUE_SECONDS
            or len(self._frames) > MAX_BATCH_FRAMES
            or sum(frame.size for frame in self._frames) > MAX_BATCH_BYTES
        ):
            self._frames, self._error = [], "This browser or its connection is too slow for the video"
        self._wake_event.set()

    async def pop_batch(self) -> VideoBatch:
        """Wait for frames and return them. Raises ConflictError if the viewer was refused or fell behind."""
        while not (self._frames or self._error):
            self._wake_event.clear()
            await self._wake_event.wait()
        if self._error:
            raise ConflictError(self._error)
        frames, self._frames = self._frames, []
        return VideoBatch(frames=frames)

    def renew_lease(self) -> VideoLease:
        """Return the next lease to publish. It requests a key frame if the latest frame was undecodable."""
        if self._is_missing_keyframe:
            self.lease = self.lease.model_copy(update={"keyframe_number": self.lease.keyframe_number + 1})
        return self.lease


class VideoRelay:
    """Context manager that receives the video of the nodes that have viewers in this process.

    It has its own MQTT connection, so that no other message queues behind video. `on_fragment` is called with
    the topic and the size in bytes of each fragment, and `on_malformed` for each that cannot be parsed.
    """

    def __init__(
        self,
        broker_config: BrokerConfig,
        on_fragment: Callable[[str, int], object],
        on_malformed: Callable[[], object],
    ) -> None:
        self._on_fragment, self._on_malformed = on_fragment, on_malformed
        self._viewers: list[VideoViewer] = []
        self._assemblers: dict[str, BatchAssembler] = {}  # By the name of each node that has a viewer.
        self._client = MqttClient(
            broker_config,
            client_id="workstation-video",
            on_message=self._handle_fragment,
            max_in_flight_messages=0,
        )

    def __enter__(self) -> None:
        self._client.start()

    def __exit__(self, *_: object) -> None:
        self._client.stop()

    @contextmanager
    def register_viewer(self, viewer: VideoViewer) -> Iterator[None]:
        """Lease the video of `viewer` and pass it the frames. Raises ConflictError above MAX_VIEWERS.

        Call `publish_lease` regularly during the `with` block.
        """
        if len(self._viewers) >= MAX_VIEWERS:
            raise ConflictError(f"The workstation already sends video to {MAX_VIEWERS} viewers")
        self._replace_viewers([*self._viewers, viewer])
        try:
            self.publish_lease(viewer, viewer.lease)  # The broker handles the subscription first.
            yield
        finally:
            self.publish_lease(viewer, viewer.lease.model_copy(update={"seconds": 0}))
            self._replace_viewers([other for other in self._viewers if other is not viewer])

    def publish_lease(self, viewer: VideoViewer, lease: VideoLease) -> None:
        self._client.publish(get_commands_topic(viewer.source.node_name), Commands(video=[lease]).encode())

    def _replace_viewers(self, viewers: list[VideoViewer]) -> None:
        node_names = {viewer.source.node_name for viewer in viewers}
        self._viewers = viewers  # Both collections are replaced whole, since the MQTT thread reads them.
        self._assemblers = {name: self._assemblers.get(name) or BatchAssembler() for name in node_names}
        self._client.replace_subscriptions([get_video_topic(name) for name in node_names])

    def _handle_fragment(self, topic: str, fragment: bytes) -> None:
        self._on_fragment(topic, len(fragment))
        node_name = parse_node_id(topic)
        assembler = self._assemblers.get(node_name)
        try:
            batch = assembler.add_fragment(fragment) if assembler else None
        except ValueError:
            self._on_malformed()
            return
        for viewer in self._viewers:
            if batch and viewer.source.node_name == node_name:
                viewer.loop.call_soon_threadsafe(viewer.add_batch, batch, time.monotonic())
