"""Measure retention's deletion rate, including the intervals between steps, and the duration of each step.

The target is over 10,000 detections per second. It also times a backup and a restore of the same site.
"""

import argparse
import resource
import tempfile
import time
from contextlib import ExitStack, closing
from datetime import timedelta
from pathlib import Path

from sqlalchemy import func, select

from tests.support.messages import START_TIME, get_time_at, make_event
from tests.support.postgres import PostgresServer
from tests.support.workstation import WorkstationFixture
from workstation.db.models.detections import Detection
from workstation.services.backup.create import write_backup_file
from workstation.services.backup.restore import restore_backup
from workstation.services.retention.sweep import RetentionEnforcer
from workstation.settings import Settings
from workstation.workers.retention import RETENTION_STEP_INTERVAL_SECONDS

CAMERA_COUNT = 200
TRACKS_PER_CAMERA = 10
TRACK_SECONDS = 10
DETECTION_OFFSETS_SECONDS = (0, 0.2, 0.4, 0.6, 0.8)


def ingest_history(site: WorkstationFixture, duration_seconds: int) -> None:
    """Ingest 10,000 detections for each second of `duration_seconds`."""
    for second in range(duration_seconds):
        site.now = get_time_at(second + 1)
        template_event = make_event(*(second + offset for offset in DETECTION_OFFSETS_SECONDS), drone_count=0)
        tracks = [
            template_event.tracks[0].model_copy(update={"id": f"{second // TRACK_SECONDS}:{index}"})
            for index in range(TRACKS_PER_CAMERA)
        ]
        camera_fields = [
            {"id": f"{second}:{index}", "camera": f"Camera {index}", "tracks": tracks}
            for index in range(CAMERA_COUNT)
        ]
        site.ingest_messages(
            *(template_event.model_copy(update=event_fields) for event_fields in camera_fields)
        )


def count_detections(site: WorkstationFixture) -> int:
    with site.database.open_read_session() as session:
        return session.scalars(select(func.count(Detection.id))).one()


def benchmark_database(directory: Path, postgres: PostgresServer | None, duration_seconds: int) -> None:
    """Time a backup, a restore and a retention pass, on SQLite if `postgres` is None."""
    original_settings, restored_settings = (
        Settings(data_dir=directory / name, database_url=postgres and postgres.create_database())
        for name in ("original", "restored")
    )
    with closing((site := WorkstationFixture(original_settings)).database):
        ingest_history(site, duration_seconds)
        detection_count, initial_peak_rss_mb = count_detections(site), get_peak_rss_mb()
        started_at = time.monotonic()
        write_backup_file(original_settings, directory / "backup", START_TIME)
        backed_up_at = time.monotonic()
        with (directory / "backup").open("rb") as backup_file:
            restore_backup(restored_settings, backup_file, START_TIME)
        print(f"{'PostgreSQL' if postgres else 'SQLite'}, {detection_count:,} detections")
        print(
            f"  Backup {backed_up_at - started_at:.1f} s, "
            f"restore {time.monotonic() - backed_up_at:.1f} s, "
            f"{(directory / 'backup').stat().st_size / 1e6:.1f} MB; "
            f"peak memory rose by {get_peak_rss_mb() - initial_peak_rss_mb:.0f} MB"
        )
        step_durations, started_at = [], time.monotonic()
        enforcer = RetentionEnforcer(site.database, site.app_state.evidence_store)
        for _ in enforcer.run_pass(START_TIME + timedelta(days=31)):
            step_durations.append(time.monotonic() - started_at)
            started_at = time.monotonic()
        deletion_rate = (detection_count - count_detections(site)) / (
            sum(step_durations) + len(step_durations) * RETENTION_STEP_INTERVAL_SECONDS
        )
        print(
            f"  Retention {deletion_rate:,.0f} detections per second; "
            f"step duration: mean {1000 * sum(step_durations) / len(step_durations):.0f} ms, "
            f"maximum {1000 * max(step_durations):.0f} ms"
        )


def get_peak_rss_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seconds",
        type=int,
        default=100,
        help="duration of the stored history, at 10,000 detections per second",
    )
    duration_seconds = parser.parse_args().seconds
    for is_postgres in (False, True):
        with tempfile.TemporaryDirectory() as directory, ExitStack() as exit_stack:
            benchmark_database(
                Path(directory),
                exit_stack.enter_context(PostgresServer()) if is_postgres else None,
                duration_seconds,
            )


if __name__ == "__main__":
    main()
