"""Measure each page's load time with a million alarms stored, and the time until an alarm's video plays.

The targets are 200 ms for History and an alarm's page, 300 ms for the other pages, and 500 ms for video.
"""

import argparse
import os
import sqlite3
import statistics
import tempfile
from contextlib import closing
from datetime import timedelta
from pathlib import Path

from playwright.sync_api import Page

from benchmarks.control_room_harness import (
    NODE_ID,
    SimulatedNode,
    format_camera_name,
    launch_chromium,
    make_camera_event,
    print_latency_summary,
    run_workstation_process,
)
from shared.topics import get_events_topic
from tests.support.recorded_flight import RecordedFlight
from tests.support.workstation import WorkstationFixture
from workstation.clock import get_utc_now
from workstation.db.database import open_database
from workstation.services.evidence.file_store import EvidenceStore
from workstation.services.ingest.parsing import RawMessage
from workstation.settings import Settings
from workstation.workers.ingest.message_writer import MessageWriter

CAMERA_COUNT = 16
FLIGHT_SECONDS = 48
PAGE_TIMEOUT_MS = 120_000  # A busy machine decodes two 1080p videos slowly.
FLIGHT_ALARM_FILE_NAME = "flight-alarm-id"  # In the data directory. Written last, so it marks a complete one.

# Inserts alarms at uniform intervals. Most are closed; some are faults, drills, suppressed or unacknowledged.
# They reuse the snapshots of the ingested alarms, and each has an audit entry and a change row.
SEED_SQL = """
WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {alarm_count}),
generated_alarms AS (
    SELECT n, 1 + n % {camera_count} AS camera,
        {end_time} - ({alarm_count} - n) * {duration_seconds} / {alarm_count} AS second,
        CASE WHEN n % 23 = 0 THEN 'camera_fault' WHEN n % 997 = 0 THEN 'drill' ELSE 'drone' END AS kind,
        n % 29 = 0 AND n % 23 AND n % 997 AS suppressed, n % 5003 = 0 AND n % 29 AS waiting
    FROM numbers),
timestamped_alarms AS (SELECT *, datetime(second, 'unixepoch') || '.000000' AS time,
    NOT (suppressed OR waiting) AS handled FROM generated_alarms)
INSERT INTO alarms (kind, area_id, camera_id, simulated, suppressed_by, raised_at, started_at, last_seen_at,
    announced_at, escalated_at, ongoing, drone_count, snapshot_id, acknowledged_at, acknowledged_by,
    acknowledged_count, response_seconds, outcome, closed_by, closed_at, keep, waiting, charted_quarter)
SELECT kind, camera, camera, 1, iif(suppressed, 'zone', NULL), time, time, time,
    time, iif(waiting, time, NULL), 0, 1, camera, iif(handled, time, NULL), iif(handled, 'Ana', NULL),
    1, iif(handled, 2 + n % 151, NULL), iif(handled AND kind = 'drone', iif(n % 3, 'drone', 'bird'), NULL),
    iif(handled AND kind = 'drone', 'Ana', NULL), iif(handled AND kind = 'drone', time, NULL), 0, waiting,
    iif(kind = 'drone' AND NOT suppressed, second / 900, NULL)
FROM timestamped_alarms;
INSERT INTO alarm_cameras SELECT id, camera_id FROM alarms WHERE id > {camera_count};
INSERT INTO audit_entries (time, actor, actor_kind, action, alarm_id)
    SELECT acknowledged_at, 'Ana', 'person', 'alarm.acknowledged', id
    FROM alarms WHERE acknowledged_at IS NOT NULL;
INSERT INTO changes SELECT id, raised_at, id, 'raised', '{{}}' FROM alarms WHERE id > {camera_count};
UPDATE change_counter SET last_number = (SELECT max(number) FROM changes);
INSERT INTO coverage_gaps (camera_id, started_at, ended_at, seconds, cause)
    SELECT camera_id, started_at, datetime(started_at, '+40 seconds') || '.000000', 40, 'offline'
    FROM alarms WHERE kind = 'camera_fault';
"""

READ_TIMINGS_SCRIPT = """() => new Promise((resolve) => setTimeout(() => {
  const [navigation] = performance.getEntriesByType("navigation");
  resolve([navigation.responseEnd - navigation.requestStart, navigation.domContentLoadedEventStart,
    navigation.loadEventStart]);
}))"""

# Resolves to the time from the start of navigation until a playing video has presented a frame.
WATCH_VIDEO_START_SCRIPT = """window.videoStart = new Promise((resolve) => {
  addEventListener("playing", ({ target }) => target.requestVideoFrameCallback(resolve), true);
})"""


def seed_alarms(data_dir: Path, alarm_count: int, days: int) -> None:
    """Store `alarm_count` alarms over a period of `days` that ends an hour ago."""
    settings, now = Settings(data_dir=data_dir), get_utc_now()
    with closing(open_database(settings)) as database:
        events = [
            make_camera_event(format_camera_name(index), area=format_camera_name(index), has_drone=True)
            for index in range(CAMERA_COUNT)
        ]
        message_writer = MessageWriter(database, EvidenceStore(settings.evidence_dir), get_utc_now)
        message_writer.write_messages(
            [RawMessage(get_events_topic(NODE_ID), event.encode(), get_utc_now()) for event in events]
        )
    with closing(sqlite3.connect(data_dir / "workstation.db", isolation_level=None)) as connection:
        connection.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; PRAGMA cache_size=-500000")
        schema_query = (
            "SELECT type, name, sql FROM sqlite_master WHERE type IN ('index', 'trigger') AND sql NOT NULL"
        )
        # Rebuilding the indexes is much faster than updating them per row.
        schema_objects = connection.execute(schema_query).fetchall()
        connection.executescript(";".join(f"DROP {kind} {name}" for kind, name, _ in schema_objects))
        end_time = int(now.timestamp()) - 3600
        connection.executescript(
            SEED_SQL.format(
                alarm_count=alarm_count,
                camera_count=CAMERA_COUNT,
                end_time=end_time,
                duration_seconds=days * 86400,
            )
        )
        connection.executescript(";".join(statement for *_, statement in schema_objects))
    with (data_dir / "workstation.db").open("rb+") as database_file:
        os.fsync(database_file.fileno())  # Otherwise the workstation's first checkpoint would flush it.


def seed_recorded_flight(data_dir: Path) -> int:
    """Store a flight that two placed cameras recorded in 1080p, and return the id of its alarm."""
    flight = RecordedFlight(get_utc_now() - timedelta(minutes=30), (1920, 1080), fps=25, segment_seconds=15)
    site = WorkstationFixture(Settings(data_dir=data_dir))
    with closing(site.database):
        for name, alert in flight.ingest_events(site, FLIGHT_SECONDS).items():
            flight.ingest_segments(site, alert, flight.encode_segment(name), range(-1, 4))
        return int(site.list_items("alarms", area="Yard")[0]["id"])


def list_page_paths(alarm_count: int, days: int, flight_alarm_id: int) -> list[str]:
    today = get_utc_now().date()
    middle_day = today - timedelta(days=days // 2)
    history_queries = [
        *("show=waiting", "show=ongoing", "show=suppressed", "kind=drill", "kind=node_silent"),
        *("outcome=bird", "outcome=aircraft", "outcome=no_outcome", "area=Camera+03", "camera=Camera+03"),
        *(f"first_day={today}", f"first_day={middle_day}&last_day={middle_day}", f"last_day={middle_day}"),
        *("kind=drone&outcome=aircraft", "kind=drone&show=waiting", "area=Camera+03&camera=Camera+04"),
        *("kind=drone&area=Camera+03&outcome=bird&camera=Camera+03", "show=waiting&outcome=drone"),
    ]
    return [
        *("/", "/wall", "/alarms/1", f"/alarms/{alarm_count // 2}", f"/alarms/{flight_alarm_id}", "/history"),
        *(f"/history?{query}" for query in history_queries),
        *("/charts", "/charts?days=90", f"/charts?month={middle_day:%Y-%m}"),
        *("/cameras", "/cameras/1", "/suppressions", "/password"),
        *("/people", "/keys", "/nodes", "/site", "/audit", "/audit?actor=Nobody"),
    ]


def load_page(page: Page, path: str) -> tuple[float, float, float]:
    """Return the milliseconds of the response to GET `path`, until its scripts have run, and until it loads.

    The load event also waits for the page's images, and for the first frames of its videos.
    """
    if page.locator("video").count():
        page.goto("/password")  # Ends the previous playback.
    if not (response := page.goto(path)).ok:
        raise SystemExit(f"GET {path} returned status {response.status}")
    return tuple(page.evaluate(READ_TIMINGS_SCRIPT))


def measure_page_loads(page: Page, paths: list[str], load_count: int) -> None:
    print(f"{'Median milliseconds, and the maximum load':<66} response  scripts     load      max")
    all_load_times_ms = []
    for path in paths:
        columns = list(zip(*(load_page(page, path) for _ in range(load_count)), strict=True))
        load_times_ms = columns[-1]
        figures = [*map(statistics.median, columns), max(load_times_ms)]
        print(f"{path:<66}", *(f"{figure:8.0f}" for figure in figures))
        all_load_times_ms += load_times_ms
    print_latency_summary("Every load, to Chromium's load event", all_load_times_ms)


def measure_video_start(page: Page, alarm_id: int, load_count: int) -> None:
    page.add_init_script(WATCH_VIDEO_START_SCRIPT)
    start_times_ms = []
    for _ in range(load_count):
        page.goto("/password")  # Ends the previous playback.
        page.goto(f"/alarms/{alarm_id}", wait_until="commit")
        start_times_ms.append(page.evaluate("videoStart"))
    print_latency_summary("From navigation to moving video", start_times_ms)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alarms", type=int, default=1_000_000)
    parser.add_argument("--days", type=int, default=365, help="duration of the stored history")
    parser.add_argument("--loads", type=int, default=3, help="number of loads of each page")
    parser.add_argument("--data-dir", type=Path, help="keep the seeded site here, and reuse it if it exists")
    parser.add_argument("--review-only", action="store_true", help="load only History and alarms' pages")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        data_dir = options.data_dir or Path(temporary_directory)
        alarm_id_path = data_dir / FLIGHT_ALARM_FILE_NAME
        if not alarm_id_path.exists():
            if data_dir.exists() and any(data_dir.iterdir()):
                raise SystemExit(f"--data-dir {data_dir} is neither empty nor a site that this script seeded")
            seed_alarms(data_dir, options.alarms, options.days)
            alarm_id_path.write_text(str(seed_recorded_flight(data_dir)))
        flight_alarm_id = int(alarm_id_path.read_text())
        paths = list_page_paths(options.alarms, options.days, flight_alarm_id)
        if options.review_only:
            paths = [path for path in paths if path.startswith(("/history", "/alarms"))]
        with (
            run_workstation_process(data_dir) as workstation,
            SimulatedNode(workstation, CAMERA_COUNT),
            launch_chromium(workstation) as context,
        ):
            page = context.new_page()
            page.set_default_timeout(PAGE_TIMEOUT_MS)
            page.goto("/password")  # Excludes Chromium's start-up from the timings.
            measure_page_loads(page, paths, options.loads)
            measure_video_start(page, flight_alarm_id, 3 * options.loads)


if __name__ == "__main__":
    main()
