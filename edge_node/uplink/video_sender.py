"""Publishing of live video on the node's MQTT connection, within limits that leave room for alerts."""

import threading
import time
from collections import deque

from edge_node.live.stream import VideoRequest
from edge_node.uplink.video_queue import VideoQueue
from shared.commands import Commands
from shared.flow_control import DelayWindow
from shared.mqtt import MqttClient, PublishHandle
from shared.rate_limiter import RateLimiter
from shared.video import BatchSplitter, VideoFrame

MAX_IN_FLIGHT_FRAGMENTS = 8
MIN_WINDOW_BYTES = 12_000
# Together at most 70% of a broker's rate limit, at which it would delay all messages of the node.
MAX_FRAGMENTS_PER_SECOND, MAX_BYTES_PER_SECOND = 100, 5_000_000
BURST_SECONDS = 1.0
POLL_INTERVAL_SECONDS = 0.005  # While fragments are unacknowledged.


class VideoSender:
    """Context manager that publishes the leased cameras' frames to `topic` from a thread. Thread-safe."""

    def __init__(self, client: MqttClient, topic: str) -> None:
        self._client, self._topic = client, topic
        self._queue = VideoQueue()
        self._condition = threading.Condition()
        self._rate_limiter = RateLimiter(BURST_SECONDS)
        self._is_running = True
        self._thread = threading.Thread(target=self._run_loop, name="video-sender", daemon=True)

    def __enter__(self) -> VideoSender:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._condition:
            self._is_running = False
            self._condition.notify()
        self._thread.join()

    def apply_commands(self, commands: Commands) -> None:
        with self._condition:
            for lease in commands.video:
                self._queue.apply_lease(lease, time.monotonic())
            self._condition.notify()

    def get_request(self, camera_name: str) -> VideoRequest | None:
        """Return what the viewers of the camera need, or None if it has none."""
        with self._condition:
            return self._queue.get_request(camera_name, time.monotonic())

    def enqueue_frame(self, frame: VideoFrame) -> None:
        """Queue `frame` without blocking. It is dropped if the connection is down or congested."""
        with self._condition:
            if self._client.is_connected:
                self._queue.add_frame(frame, time.monotonic())
                self._condition.notify()

    def _run_loop(self) -> None:
        while self._is_running:
            self._publish_until_disconnected()

    def _publish_until_disconnected(self) -> None:
        window, splitter = DelayWindow(MIN_WINDOW_BYTES), None
        in_flight: deque[PublishHandle] = deque()
        while self._is_running:
            if in_flight and in_flight[0].is_lost:
                return
            while in_flight and in_flight[0].wait_for_acknowledgement(0):
                in_flight.popleft()
                window.mark_acknowledged(time.monotonic())
            max_bytes = window.get_fragment_limit(time.monotonic())
            if not max_bytes or len(in_flight) >= MAX_IN_FLIGHT_FRAGMENTS:
                in_flight[0].wait_for_acknowledgement(10 * POLL_INTERVAL_SECONDS)
            elif splitter and not splitter.is_finished:
                fragment = splitter.pop_fragment(max_bytes)
                cost_seconds = max(1 / MAX_FRAGMENTS_PER_SECOND, len(fragment) / MAX_BYTES_PER_SECOND)
                time.sleep(self._rate_limiter.reserve_tokens(None, cost_seconds, time.monotonic()))
                window.mark_sent(len(fragment), time.monotonic())
                in_flight.append(self._client.publish_with_handle(self._topic, fragment))
            else:
                splitter = self._wait_for_batch(POLL_INTERVAL_SECONDS if in_flight else None)

    def _wait_for_batch(self, timeout_seconds: float | None) -> BatchSplitter | None:
        with self._condition:
            self._condition.wait_for(lambda: not (self._queue.is_empty and self._is_running), timeout_seconds)
            batch = None if self._queue.is_empty else self._queue.pop_batch()
        return BatchSplitter(batch) if batch else None
