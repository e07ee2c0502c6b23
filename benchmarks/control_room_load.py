"""Load test with 200 nodes, 1,000 cameras, 10,000 detections per second and one new alarm per second.

Alarm latency runs from the event's scheduled send time until the dashboard's WebSocket delivers its card.
The nodes, the broker, the workstation and the database all run on this machine. Linux only.
"""

import argparse
import itertools
import random
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import numpy as np
import psutil
from sqlalchemy import func, select, text
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from benchmarks.control_room_fleet import DETECTIONS_PER_SECOND, SimulatedFleet, make_event_payload
from benchmarks.control_room_flood import FLOOD_KINDS, FLOODING_NODE_ID, run_flood
from benchmarks.control_room_harness import (
    WorkstationProcess,
    get_dashboard_websocket_url,
    get_session_headers,
    run_workstation_process,
)
from edge_node.uplink.publisher import POLL_INTERVAL_SECONDS
from shared.messages import HEARTBEAT_INTERVAL_SECONDS, CameraStatus
from tests.support.mosquitto import MosquittoServer
from tests.support.postgres import PostgresServer
from workstation.db.database import open_database
from workstation.db.models.alarms import Alarm
from workstation.db.models.cameras import Node
from workstation.db.models.detections import Detection
from workstation.server.brokers.credentials import BrokerCredentialStore
from workstation.settings import Settings

TICKS_PER_SECOND = 200
WARM_UP_SECONDS = 8  # Heartbeats register every camera before the first event.
DRONE_SECONDS = 5
FLOOD_START_SECOND = 1
DRAIN_TIMEOUT_SECONDS = 10
HEARTBEAT_POLL_INTERVAL_SECONDS = 0.05


@contextmanager
def record_alarm_latencies(
    workstation: WorkstationProcess, scheduled_times: dict[str, float]
) -> Iterator[list[float]]:
    """Yield a growing list of alarm latencies in milliseconds.

    `scheduled_times` maps area names to monotonic send times. An area is removed when its alarm arrives.
    """

    def receive_updates() -> None:
        with suppress(ConnectionClosed):
            for message in socket:
                for area in [area for area in list(scheduled_times) if area in message]:
                    latencies_ms.append(1000 * (time.monotonic() - scheduled_times.pop(area)))

    latencies_ms: list[float] = []
    url, headers = get_dashboard_websocket_url(workstation), get_session_headers(workstation)
    with connect(url, additional_headers=headers, proxy=None) as socket:
        threading.Thread(target=receive_updates, daemon=True).start()
        yield latencies_ms


@contextmanager
def record_heartbeat_latencies(settings: Settings, fleet: SimulatedFleet) -> Iterator[list[float]]:
    """Yield a growing list of milliseconds from a heartbeat's scheduled time until it is in the database.

    The database is polled, which adds up to `HEARTBEAT_POLL_INTERVAL_SECONDS`. A lost heartbeat counts until
    a later one is stored, and one that is outstanding at the end counts until then.
    """

    def poll_heartbeats() -> None:
        query = select(Node.name, Node.last_heartbeat_at, Node.clock_ahead_seconds)
        while not stop_event.wait(HEARTBEAT_POLL_INTERVAL_SECONDS):
            with database.open_read_session() as session:
                rows = session.execute(
                    query.where(Node.name.in_(queues), Node.last_heartbeat_at.is_not(None))
                )
                for node_id, received_at, clock_ahead_seconds in rows:
                    stored_sent_at = received_at + timedelta(seconds=clock_ahead_seconds, milliseconds=1)
                    while queues[node_id] and queues[node_id][0][0] <= stored_sent_at:
                        record_latency(queues[node_id].popleft()[1])

    def record_latency(scheduled_at: float) -> None:
        if scheduled_at >= started_at:
            latencies_ms.append(1000 * (time.monotonic() - scheduled_at))

    latencies_ms: list[float] = []
    queues = {node.node_id: node.unstored_heartbeats for node in fleet.nodes}
    started_at, stop_event = time.monotonic() + WARM_UP_SECONDS, threading.Event()
    with closing(open_database(settings)) as database:
        thread = threading.Thread(target=poll_heartbeats, daemon=True)
        thread.start()
        yield latencies_ms
        stop_event.set()
        thread.join()
    for _, scheduled_at in itertools.chain(*queues.values()):
        record_latency(scheduled_at)


def generate_load(
    fleet: SimulatedFleet, options: argparse.Namespace, scheduled_times: dict[str, float]
) -> Iterator[int]:
    """Create events on a fixed schedule (open loop), and yield each second's index as it starts.

    Each alert's scheduled time is added to `scheduled_times`, by area name. After `options.seconds`, only
    heartbeats continue, until the outboxes are empty or `DRAIN_TIMEOUT_SECONDS` have passed.
    """
    nodes, rng = fleet.nodes, random.Random(0)
    bird_count = options.rate // DETECTIONS_PER_SECOND // options.busy
    statuses = [
        CameraStatus(
            name=f"Camera {index:04}",
            area=f"Area {index:04}",
            state="online",
            fps=25,
            in_view={"bird": bird_count},
        )
        for index in range(options.cameras)
    ]
    started_at = time.monotonic() + WARM_UP_SECONDS
    heartbeat_interval_ticks = int(TICKS_PER_SECOND * HEARTBEAT_INTERVAL_SECONDS)
    poll_interval_ticks = int(TICKS_PER_SECOND * POLL_INTERVAL_SECONDS)
    drone_start_ticks: dict[int, int] = {}  # By camera index.
    last_tick = (options.seconds + DRAIN_TIMEOUT_SECONDS) * TICKS_PER_SECOND
    for tick in range(-WARM_UP_SECONDS * TICKS_PER_SECOND, last_tick):
        scheduled_at = started_at + tick / TICKS_PER_SECOND
        while (wait_seconds := scheduled_at - time.monotonic()) > 0:
            fleet.poll_sockets(wait_seconds)
        fleet.poll_sockets(0)
        second, tick_in_second = divmod(tick, TICKS_PER_SECOND)
        for node_index in range(tick % heartbeat_interval_ticks, len(nodes), heartbeat_interval_ticks):
            nodes[node_index].publish_heartbeat(statuses[node_index :: len(nodes)], scheduled_at)
        for node in nodes[tick % poll_interval_ticks :: poll_interval_ticks]:
            if node.pending_count:
                node.publish_pending()
        if second >= options.seconds and not (fleet.pending_count or scheduled_times):
            return
        if tick_in_second == 0 and 0 <= second <= options.seconds:
            yield second
        if not 0 <= second < options.seconds:
            continue
        if tick_in_second == 0 and second < options.cameras:
            drone_start_ticks[second] = tick + rng.randrange(TICKS_PER_SECOND)
        for camera_index in range(tick_in_second, options.busy, TICKS_PER_SECOND):
            event = make_event_payload(camera_index, second, bird_count=bird_count)
            nodes[camera_index % len(nodes)].enqueue_event(event)
        for camera_index in range(second - DRONE_SECONDS + 1, second + 1):
            if (
                camera_index in drone_start_ticks
                and drone_start_ticks[camera_index] % TICKS_PER_SECOND == tick_in_second
            ):
                if is_first_event := drone_start_ticks[camera_index] == tick:
                    scheduled_times[f"Area {camera_index:04}"] = scheduled_at
                event = make_event_payload(
                    camera_index, second, bird_count=0, has_drone=True, has_snapshot=is_first_event
                )
                nodes[camera_index % len(nodes)].enqueue_event(event)


def list_process_tree(pid: int) -> list[psutil.Process]:
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]


def get_cpu_seconds(pid: int) -> float:
    """Return the CPU time of process `pid` and its descendants, including those that have exited."""
    return sum(sum(process.cpu_times()[:4]) for process in list_process_tree(pid))


def print_latency_percentiles(label: str, latencies_ms: list[float]) -> None:
    median, p99, maximum = np.percentile(latencies_ms, [50, 99, 100])
    print(f"{label:<12} median {median:.0f}, p99 {p99:.0f}, max {maximum:.0f} ms (n={len(latencies_ms)})")


def print_database_summary(settings: Settings, committed_count: int) -> None:
    with closing(open_database(settings)) as database, database.open_read_session() as session:
        stored_count = session.scalars(select(func.count(Detection.id))).one()
        alarm_counts = dict(session.execute(select(Alarm.kind, func.count()).group_by(Alarm.kind)).all())
        silence_alarm_count = session.scalar(
            select(func.count())
            .select_from(Alarm)
            .join(Alarm.node)
            .where(Alarm.kind == "node_silent", Node.name != FLOODING_NODE_ID)
        )
        sqlite_size_query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        database_bytes = session.scalar(
            text(
                "SELECT pg_database_size(current_database())" if settings.database_url else sqlite_size_query
            )
        )
    snapshot_bytes = sum(path.stat().st_size for path in settings.evidence_dir.rglob("*.jpg"))
    print(
        f"Stored       {stored_count:,} detections ({committed_count:,} with receipts); alarms {alarm_counts}"
    )
    print(f"Silence      {silence_alarm_count} false alarms")
    print(f"Database     {database_bytes / stored_count:.0f} B per detection")
    print(f"Snapshots    {snapshot_bytes // alarm_counts['drone']:,} B per alarm")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--stack",
        choices=["embedded", "deployed"],
        default="embedded",
        help="SQLite, or Mosquitto and PostgreSQL",
    )
    parser.add_argument("--nodes", type=int, default=200)
    parser.add_argument("--cameras", type=int, default=1000)
    parser.add_argument(
        "--busy",
        type=int,
        default=200,
        help="number of cameras that track birds and send an event per second",
    )
    parser.add_argument("--rate", type=int, default=10_000, help="bird detections per second")
    parser.add_argument("--seconds", type=int, default=300)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument(
        "--flood", choices=FLOOD_KINDS, help="add a node that sends such messages as fast as the broker reads"
    )
    options = parser.parse_args()
    node_ids = [f"node{index}" for index in range(options.nodes)] + [FLOODING_NODE_ID]
    with ExitStack() as exit_stack:
        directory = Path(exit_stack.enter_context(tempfile.TemporaryDirectory()))
        environment, database_url, server_pids = {}, None, {}
        if options.stack == "deployed":
            postgres = exit_stack.enter_context(PostgresServer())
            mosquitto = exit_stack.enter_context(MosquittoServer(directory))
            broker_configs = mosquitto.issue_fleet_credentials(node_ids)
            database_url = postgres.create_database()
            server_pids = {"Mosquitto": mosquitto.process.pid, "PostgreSQL": postgres._process.pid}
            environment = mosquitto.environment | {
                "SKYPICKET_DATABASE_URL": database_url,
                "SKYPICKET_WORKERS": str(options.workers),
            }
        else:
            broker_configs = [BrokerCredentialStore(directory).issue_broker_config(name) for name in node_ids]
        workstation = exit_stack.enter_context(run_workstation_process(directory, environment))
        settings = Settings(data_dir=directory, database_url=database_url)
        # Fill the JPEG cache now, so that encoding adds to no alarm's latency.
        make_event_payload(0, 0, bird_count=0, has_drone=True, has_snapshot=True)
        fleet, scheduled_times = SimulatedFleet(broker_configs[:-1]), {}
        alarm_latencies_ms = exit_stack.enter_context(record_alarm_latencies(workstation, scheduled_times))

        rss_samples_mb, pending_counts, pids = [], [], {"workstation": workstation.pid, **server_pids}
        max_lag_seconds = 0.0
        with record_heartbeat_latencies(settings, fleet) as heartbeat_latencies_ms:
            for second in generate_load(fleet, options, scheduled_times):
                if second == 0:
                    initial_cpu_seconds = {name: get_cpu_seconds(pid) for name, pid in pids.items()}
                    started_at, initial_own_cpu_seconds = time.monotonic(), time.process_time()
                    processes = list_process_tree(workstation.pid)
                if second == FLOOD_START_SECOND and options.flood:
                    exit_stack.enter_context(run_flood(broker_configs[-1], options.flood))
                rss_samples_mb.append(sum(process.memory_info().rss for process in processes) / 1e6)
                pending_counts.append(fleet.pending_count)
                max_lag_seconds = max(max_lag_seconds, time.monotonic() - started_at - second)
        elapsed_seconds = time.monotonic() - started_at
        core_usage = {
            name: (get_cpu_seconds(pid) - initial_cpu_seconds[name]) / elapsed_seconds
            for name, pid in pids.items()
        }
        core_usage["nodes"] = (time.process_time() - initial_own_cpu_seconds) / elapsed_seconds

        committed_count = sum(node.committed_detection_count for node in fleet.nodes)
        resend_count = sum(node.resend_count for node in fleet.nodes)
        detection_rate = committed_count / elapsed_seconds
        print(f"Rate         {detection_rate:,.0f} detections per second, {elapsed_seconds:.1f} s")
        print_latency_percentiles("Alarms", alarm_latencies_ms)
        print_latency_percentiles("Heartbeats", heartbeat_latencies_ms)
        print(f"Generator    at most {1000 * max_lag_seconds:.0f} ms late, which the latencies include")
        print(f"Outboxes     at most {max(pending_counts)} events; {resend_count} resent")
        print(f"At the end   {len(scheduled_times)} alarms missing, {fleet.pending_count} events in outboxes")
        print(
            "Memory       MB after each 20% of the run:",
            *(
                f"{samples[-1]:.0f}"
                for samples in np.array_split(rss_samples_mb, min(5, len(rss_samples_mb)))
            ),
        )
        print("Cores        " + ", ".join(f"{name} {usage:.2f}" for name, usage in core_usage.items()))
        print_database_summary(settings, committed_count)


if __name__ == "__main__":
    main()
