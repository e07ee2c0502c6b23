"""Tests that rolling recordings on the workstation's disk yield to its alarms."""

import os
import shutil
import time
from types import SimpleNamespace

import pytest

from edge_node.recording.eviction import RecordingLimits, SegmentEvictor
from edge_node.recording.upload_plan import Upload, UploadPlan
from shared.commands import Commands
from shared.unused_recordings import (
    LEASE_FILE_NAME,
    MAX_PENDING_SECONDS,
    UPLOAD_PLAN_FILE_NAME,
    renew_recording_lease,
    trim_unused_recordings,
)
from tests.support.messages import make_heartbeat
from workstation.services.retention.sweep import RetentionEnforcer
from workstation.workers.disk_limit import DiskLimitWorker
from workstation.workers.retention import RetentionWorker

MEGABYTE = 10**6


def write_recording(directory, age_seconds):
    """Write ten sparse segments of 10 MB, 100 s apart, as a node that stopped `age_seconds` ago did."""
    end = time.time() - age_seconds
    for start in range(int(end) - 1000, int(end), 100):
        path = directory / "camera-gate" / str(start // 600) / f"{start}000-0-a-b-0-k.segment"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            file.truncate(10 * MEGABYTE)
        os.utime(path, (start, start))
    renew_recording_lease(directory, 3600)
    os.utime(directory / LEASE_FILE_NAME, (end, end))
    return directory


def count_segments(directory):
    return len(list(directory.rglob("*.segment")))


@pytest.fixture
def data_dir(site, monkeypatch):
    """Return the data directory, on a simulated disk of 1000 MB that has 445 MB of other files."""

    def get_disk_usage(_):
        used_bytes = (445 + 10 * count_segments(site.settings.data_dir)) * MEGABYTE
        return SimpleNamespace(total=1000 * MEGABYTE, used=used_bytes, free=1000 * MEGABYTE - used_bytes)

    site.ingest_messages(make_heartbeat("Gate").model_copy(update={"version": "0.2.0"}))
    site.ingest_messages(make_heartbeat("Shed"), node="version-0.1.0")
    monkeypatch.setattr(shutil, "disk_usage", get_disk_usage)
    return site.settings.data_dir


def enforce_disk_limit(site):
    """Run the worker once, and return the limit that it publishes to the only node that has a version."""
    payloads = []
    DiskLimitWorker(
        site.database,
        site.app_state.evidence_store,
        site.settings.data_dir,
        lambda _, payload: payloads.append(payload),
        lambda: site.now,
    ).enforce_disk_limit()
    (payload,) = payloads
    return Commands.decode(payload).disk_limit


def evict_segments(directory, disk_limit=None):
    evictor = SegmentEvictor(directory, RecordingLimits())
    evictor.disk_limit = disk_limit
    evictor.evict_segments(time.time(), {})
    return count_segments(directory)


def test_recording_shrinks_below_disk_percent_only_on_the_workstations_disk(site, data_dir):
    directory = write_recording(data_dir / "recordings-local", 0)
    enforcer = RetentionEnforcer(site.database, site.app_state.evidence_store)
    site.set_policy(disk_percent=None)
    assert evict_segments(directory, enforce_disk_limit(site)) == 10
    site.set_policy(disk_percent=50)
    limit = enforce_disk_limit(site)
    assert evict_segments(directory, limit.model_copy(update={"total_bytes": 2000 * MEGABYTE})) == 10
    assert enforcer.is_disk_over_limit()
    assert evict_segments(directory, limit) == 3
    assert not enforcer.is_disk_over_limit()


def test_workstation_trims_the_recording_of_a_stopped_node(site, data_dir):
    directory = write_recording(data_dir / "recordings-local", 100)
    enforce_disk_limit(site)
    assert count_segments(directory) == 10
    site.set_policy(disk_percent=50)
    enforce_disk_limit(site)
    assert count_segments(directory) == 3


def test_stopped_node_keeps_the_video_that_awaits_upload(data_dir):
    start = time.time() - 7500
    directory = write_recording(data_dir / "recordings-local", 7000)
    plan = UploadPlan(directory / UPLOAD_PLAN_FILE_NAME, "boot")
    plan.add_request(Upload(camera_uid="gate", boot_id=None, start=start, position=start, end=start + 150))
    plan.save_changes()
    trim_unused_recordings(data_dir, time.time(), 1000 * MEGABYTE)
    assert count_segments(directory) == 2
    assert UploadPlan(directory / UPLOAD_PLAN_FILE_NAME, "next boot").list_uploads() == plan.list_uploads()
    trim_unused_recordings(data_dir, time.time() + MAX_PENDING_SECONDS, 0)
    assert not directory.exists()


def test_only_expired_segments_are_deleted_from_an_unused_recording(data_dir):
    directory = write_recording(data_dir / "recordings-local", 7000)
    (directory / "incident.mp4").touch()
    trim_unused_recordings(data_dir, 0, 0)  # A computer without a real-time clock has just booted.
    assert count_segments(directory) == 10
    trim_unused_recordings(data_dir, time.time(), 0)
    assert [path.name for path in directory.iterdir()] == ["incident.mp4"]


def test_running_node_keeps_its_lease_on_a_full_disk(data_dir, monkeypatch):
    def fail_to_write(*_):
        raise OSError("No space left on device")

    directory = write_recording(data_dir / "recordings-local", 7000)  # Its age limit was one hour.
    monkeypatch.setattr("shared.files.write_private_file", fail_to_write)
    assert evict_segments(directory) == 10


def test_recording_of_a_renamed_node_expires_by_its_own_age_limit(data_dir):
    ages_seconds = {"expired": 3600, "expiring": 3050, "running": 0}
    directories = [
        write_recording(data_dir / f"recordings-{name}", age) for name, age in ages_seconds.items()
    ]
    (users_directory := data_dir / "recordings-2026").mkdir()
    evict_segments(data_dir / "recordings-new")
    assert [count_segments(directory) for directory in directories] == [0, 5, 10]
    assert not directories[0].exists() and users_directory.exists()


def test_unused_recording_frees_space_before_the_current_one(site, data_dir):
    site.set_policy(disk_percent=60)
    limit = enforce_disk_limit(site)
    old_directory = write_recording(data_dir / "recordings-old", 100)
    assert evict_segments(write_recording(data_dir / "recordings-new", 100), limit) == 10
    assert count_segments(old_directory) == 3


def test_retention_waits_for_recordings_to_shrink_after_the_limit_is_exceeded(site, data_dir, monkeypatch):
    write_recording(data_dir / "recordings-local", 0)
    passes = []
    monkeypatch.setattr(
        RetentionEnforcer, "run_pass", lambda *_, can_delete_early: passes.append(can_delete_early)
    )
    worker = RetentionWorker(site.database, site.app_state.evidence_store, lambda: site.now, print)
    for disk_percent, expected_passes in ((90, [False]), (50, [False]), (50, [False, True])):
        site.set_policy(disk_percent=disk_percent)
        worker._start_pass()
        assert passes == expected_passes
