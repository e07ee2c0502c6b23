"""A node with the real outbox and publisher, and synthetic events.

Run it with `python -m tests.support.faults.node DIRECTORY`. It appends a `started` entry to its journal
before it enqueues each event or clip, and a `recorded` entry afterwards.
"""

import hashlib
import json
import random
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

from edge_node.uplink.outbox import Outbox
from edge_node.uplink.publisher import InFlightWindow, OutboxPublisher
from shared.media import chunks_of
from shared.messages import (
    HEARTBEAT_INTERVAL_SECONDS,
    CameraStatus,
    Crop,
    Detection,
    Event,
    Heartbeat,
    Snapshot,
    Track,
    generate_id,
)
from shared.mqtt import BrokerConfig

EVENT_INTERVAL_SECONDS = 0.03
EVENTS_PER_INCURSION = 10
DETECTION_BOX = (10, 10, 12, 8)


def read_journal(node_directory):
    """Return the journal's entries, skipping lines that a kill truncated."""
    journal_path = node_directory / "journal"
    lines = journal_path.read_text().split("\n") if journal_path.exists() else []
    return [json.loads(line) for line in lines if line.endswith("}")]


def make_incursion_event(index, area, rng, *, now=None, jpeg_bytes=40_000):
    """Return event `index` of a repeating sequence: one alert, three more drone events, then bird events."""
    now, index_in_incursion = now or datetime.now(UTC), index % EVENTS_PER_INCURSION
    is_drone = index_in_incursion < 4
    detection = Detection(
        time=now, box=DETECTION_BOX, label="drone" if is_drone else "bird", score=0.9, confirmed=is_drone
    )
    snapshot = None
    if index_in_incursion == 0:
        frame_jpeg, crop_jpeg = (b"\xff\xd8\xff" + rng.randbytes(size) for size in (jpeg_bytes, 2000))
        snapshot = Snapshot(
            time=now, jpeg=frame_jpeg, objects=[], crop=Crop(box=DETECTION_BOX, jpeg=crop_jpeg)
        )
    return Event(
        id=generate_id(),
        sent_at=now,
        camera="Gate",
        area=area,
        simulated=True,
        width=640,
        height=360,
        drone_count=int(is_drone),
        tracks=[Track(id=generate_id(), detections=[detection] * rng.randint(1, 5))],
        snapshot=snapshot,
    )


def run_node(node_directory):
    config = json.loads((node_directory / "config.json").read_text())
    node_id, broker_config = node_directory.name, BrokerConfig(**config["broker"])
    event_count = sum(entry.get("recorded") == "event" for entry in read_journal(node_directory))
    rng = random.Random(f"{config['seed']} {node_id} {event_count}")
    last_heartbeat_at, drained_quota = 0, None
    with (
        (node_directory / "journal").open("ab", buffering=0) as journal,
        Outbox.open_for_node(node_id, node_directory / "data") as outbox,
        OutboxPublisher(node_id, broker_config, outbox, lambda commands: None) as publisher,
    ):
        if config["skip_receipts"]:  # Negative control: delete on send, which loses events.
            InFlightWindow.mark_sent = lambda window, event_id, *_: outbox.remove_messages([event_id])

        def write_journal_entry(**entry):
            journal.write(f"\n{json.dumps(entry)}".encode())

        def enqueue_and_record(kind, messages, **fields):
            write_journal_entry(started=kind, **fields)
            for message in messages:
                publisher.enqueue_message(message)
            write_journal_entry(recorded=kind, **fields)

        while True:
            if event_count < (quota := int((node_directory / "quota").read_text())):
                event = make_incursion_event(
                    event_count, f"{node_id} {event_count // EVENTS_PER_INCURSION}", rng
                )
                jpegs = [event.snapshot.jpeg, event.snapshot.crop.jpeg] if event.snapshot else []
                detection_count = len(event.tracks[0].detections)
                enqueue_and_record(
                    "event", [event], id=event.id, detections=detection_count, files=_compute_hashes(jpegs)
                )
                event_count += 1
                if event_count % (2 * EVENTS_PER_INCURSION) == 1:
                    mp4 = rng.randbytes(rng.randint(1, 300_000))
                    enqueue_and_record(
                        "clip",
                        chunks_of(mp4, event=event.id, now=event.sent_at),
                        id=event.id,
                        files=_compute_hashes([mp4]),
                    )
            elif publisher.pending_count == 0 and drained_quota != quota:
                write_journal_entry(drained=(drained_quota := quota))
            if time.monotonic() > last_heartbeat_at + HEARTBEAT_INTERVAL_SECONDS:
                last_heartbeat_at = time.monotonic()
                camera_status = CameraStatus(name="Gate", area=node_id, state="online")
                publisher.publish_heartbeat(Heartbeat(sent_at=datetime.now(UTC), cameras=[camera_status]))
            time.sleep(EVENT_INTERVAL_SECONDS)


def _compute_hashes(contents):
    return [hashlib.sha256(content).hexdigest() for content in contents]


if __name__ == "__main__":
    run_node(Path(sys.argv[1]))
