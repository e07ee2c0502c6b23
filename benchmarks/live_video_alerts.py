"""Measure how much live video delays an alert on a node's slow link.

A node's publisher sends alerts of 20 kB through a simulated link with an unlimited buffer: first alone, and
then beside a synthetic video of 8 Mbit/s that never reduces its bit rate. From the repository root:

    python -m benchmarks.live_video_alerts [MBIT_PER_SECOND ...]
"""

import itertools
import queue
import socket
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from benchmarks.control_room_harness import print_latency_summary
from edge_node.uplink.outbox import Outbox
from edge_node.uplink.publisher import OutboxPublisher
from shared.commands import Commands
from shared.messages import Event, Receipt
from shared.mqtt import MqttClient
from shared.topics import get_events_topic, get_receipts_topic, get_video_topic
from shared.video import VideoLease
from tests.support.live_video import make_video_frame
from tests.support.network import find_free_port, run_tcp_server
from tests.support.polling import wait_until
from tests.support.uplink import make_outbox_event
from workstation.server.brokers.credentials import WORKSTATION_USERNAME
from workstation.server.brokers.embedded import run_embedded_broker

ALERT_COUNT, ALERT_BYTES, ALERT_INTERVAL_SECONDS = 20, 20_000, 0.3
FPS, VIDEO_BITS_PER_SECOND = 30, 8_000_000


def forward_connection(upstream_port, bits_per_second, client_socket):
    """Forward both directions, and limit that from `client_socket` to `bits_per_second`."""

    def forward_responses():
        with suppress(OSError):
            while data := upstream_socket.recv(65_536):
                client_socket.sendall(data)

    with socket.create_connection(("127.0.0.1", upstream_port)) as upstream_socket:
        for endpoint in (client_socket, upstream_socket):
            endpoint.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        threading.Thread(target=forward_responses, daemon=True).start()
        delivered_at = 0
        while data := client_socket.recv(4096):
            delivered_at = max(delivered_at, time.monotonic() - 0.002) + 8 * len(data) / bits_per_second
            time.sleep(max(0, delivered_at - time.monotonic()))
            upstream_socket.sendall(data)


def send_video(video_sender, stop_event):
    video_sender.apply_commands(Commands(video=[VideoLease(id="viewer", camera="Gate", seconds=60)]))
    started_at = time.monotonic()
    for index in itertools.count():
        if stop_event.wait(started_at + index / FPS - time.monotonic()):
            return
        video_sender.enqueue_frame(make_video_frame(index, data=bytes(VIDEO_BITS_PER_SECOND // 8 // FPS)))


def benchmark_link(megabits_per_second):
    arrivals, fragment_sizes, stop_event = queue.SimpleQueue(), [], threading.Event()

    def handle_message(topic, payload):
        if topic == get_video_topic("mast"):
            fragment_sizes.append(len(payload))
        else:
            arrivals.put(time.monotonic())
            subscriber.publish(
                get_receipts_topic("mast"), Receipt(committed=[Event.decode(payload).id]).encode()
            )

    def measure_alerts(label):
        latencies_ms = []
        for index in range(ALERT_COUNT):
            time.sleep(ALERT_INTERVAL_SECONDS)
            enqueued_at = time.monotonic()
            publisher.enqueue_message(make_outbox_event(f"{label}-{index}", "alert", ALERT_BYTES))
            latencies_ms.append(1000 * (arrivals.get() - enqueued_at))
        print_latency_summary(f"{megabits_per_second:g} Mbit/s, {label} video", latencies_ms)

    with ExitStack() as stack:
        directory, port = Path(stack.enter_context(tempfile.TemporaryDirectory())), find_free_port()
        credential_store = stack.enter_context(run_embedded_broker(directory, port))
        link = run_tcp_server(partial(forward_connection, port, megabits_per_second * 1e6))
        config = credential_store.issue_broker_config("mast").model_copy(
            update={"port": stack.enter_context(link)}
        )
        subscriber = MqttClient(
            credential_store.issue_broker_config(WORKSTATION_USERNAME),
            client_id="bench",
            subscriptions=[get_events_topic("mast"), get_video_topic("mast")],
            on_message=handle_message,
        )
        outbox = stack.enter_context(Outbox.open_for_node("mast", directory))
        publisher = OutboxPublisher("mast", config, outbox, lambda commands: None)
        for component in (subscriber, publisher, publisher.video_sender):
            stack.enter_context(component)
        wait_until(lambda: subscriber.is_connected and publisher.is_connected)
        measure_alerts("without")
        stack.callback(stop_event.set)
        threading.Thread(target=send_video, args=(publisher.video_sender, stop_event)).start()
        started_at = time.monotonic()
        measure_alerts("with")
        print(f"  video delivered: {8e-6 * sum(fragment_sizes) / (time.monotonic() - started_at):.1f} Mbit/s")


if __name__ == "__main__":
    for rate in sys.argv[1:] or ["2", "10"]:
        benchmark_link(float(rate))
