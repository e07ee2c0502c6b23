"""Measure the latency from link recovery to a new alarm, behind a day's backlog. The target is 2 s.

The backlog is from one busy camera: an event per second, an alert with a 300 kB snapshot every 300 events,
and a 3 MB clip with every tenth alert. The latency includes the node's reconnection delay.
"""

import argparse
import random
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from edge_node.uplink.outbox import Outbox
from edge_node.uplink.publisher import OutboxPublisher
from shared.media import chunks_of
from shared.mqtt import BrokerConfig
from tests.support.faults.harness import FaultHarness
from tests.support.faults.node import make_incursion_event
from tests.support.polling import wait_until

JPEG_BYTES = 300_000
LINK_UP_SECONDS = 3
BIRD_EVENT_INDEX = 9  # An index for which `make_incursion_event` returns a bird event; 0 is the alert.


def enqueue_backlog(outbox: Outbox, hours: float, rng: random.Random) -> None:
    started_at = datetime.now(UTC) - timedelta(hours=hours)
    # With an fsync per message, this would take minutes.
    outbox._disk_spool._file.connection.execute("PRAGMA synchronous = OFF")
    for second in range(int(hours * 3600)):
        now = started_at + timedelta(seconds=second)
        event = make_incursion_event(
            min(second % 300, BIRD_EVENT_INDEX), "Yesterday", rng, now=now, jpeg_bytes=JPEG_BYTES
        )
        outbox.add_message(event)
        if second % 3000 == 0:
            for chunk in chunks_of(rng.randbytes(3_000_000), event=event.id, now=now):
                outbox.add_message(chunk)


def measure_recovery_latency(
    harness: FaultHarness,
    publisher: OutboxPublisher,
    area: str,
    rng: random.Random,
    *,
    enqueue_after_reconnect: bool,
) -> float:
    """Cut and restore the link. Return the seconds from recovery until the API lists an alarm in `area`."""
    proxy = harness.nodes[0].proxy
    proxy.reject_connections()
    wait_until(lambda: not publisher.is_connected)
    time.sleep(rng.uniform(1, 2))
    alert = make_incursion_event(0, area, rng, jpeg_bytes=JPEG_BYTES)
    if not enqueue_after_reconnect:
        publisher.enqueue_message(alert)
    proxy.reset_connections()
    recovered_at = time.monotonic()
    if enqueue_after_reconnect:  # The backlog's alerts are then already in flight.
        wait_until(lambda: publisher.is_connected)
        publisher.enqueue_message(alert)
    wait_until(lambda: harness.api.get("/alarms", params={"area": area}).json().get("items"))
    return time.monotonic() - recovered_at


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--hours", type=float, default=24)
    parser.add_argument("--outages", type=int, default=10)
    options, rng = parser.parse_args(), random.Random(0)
    with tempfile.TemporaryDirectory() as directory, FaultHarness(Path(directory)) as harness:
        (node,) = harness.nodes
        with Outbox.open_for_node(node.directory.name, node.directory) as outbox:
            enqueue_backlog(outbox, options.hours, rng)
        harness.workstation.start()
        wait_until(lambda: "Skypicket is at" in harness.workstation.log_path.read_text())
        node.proxy.reject_connections()
        with (
            Outbox.open_for_node(node.directory.name, node.directory) as outbox,
            OutboxPublisher(
                node.directory.name, BrokerConfig(**node.broker_options), outbox, print
            ) as publisher,
        ):
            latencies_seconds = []
            for index in range(options.outages):
                backlog_count = publisher.pending_count
                latencies_seconds.append(
                    measure_recovery_latency(
                        harness, publisher, f"New {index}", rng, enqueue_after_reconnect=index % 2 == 1
                    )
                )
                time.sleep(LINK_UP_SECONDS)
                sent_count = backlog_count - publisher.pending_count
                print(f"{latencies_seconds[-1]:.2f} s; backlog {backlog_count:,}, then {sent_count:,} sent")
    print(f"Slowest: {max(latencies_seconds):.2f} s. The target is 2 s.")


if __name__ == "__main__":
    main()
