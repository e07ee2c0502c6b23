"""Tests of retention by age and by disk usage."""

import os
import random

import pytest
from sqlalchemy import func, select

from shared.media import chunks_of
from tests.support.messages import START_TIME, get_time_at, make_event
from tests.support.polling import wait_until
from tests.support.workstation import assert_success, on_both_databases, on_postgresql
from workstation.db.metadata import metadata
from workstation.services.evidence import file_store
from workstation.services.evidence.file_store import DiskUsage, EvidenceStore
from workstation.services.retention import deletion
from workstation.services.retention.sweep import RetentionEnforcer
from workstation.workers.retention import RetentionWorker

DAY = 86400
CLIP_BYTES = 100_000


@pytest.fixture(autouse=True)
def disable_min_orphan_age(monkeypatch):
    monkeypatch.setattr(file_store, "MIN_ORPHAN_AGE_SECONDS", -60)


@pytest.fixture
def enforcer(site):
    return RetentionEnforcer(site.database, site.app_state.evidence_store)


@pytest.fixture
def run_retention_on_day(site, enforcer):
    """Return a function that runs a pass on `day`, and returns the cameras that still have detections."""

    def run_pass(day):
        site.advance_clock_to(get_time_at(day * DAY))
        list(enforcer.run_pass(site.now))
        return {detection["camera"] for detection in site.list_items("detections")}

    return run_pass


@pytest.fixture
def fill_disk(site, monkeypatch):
    """Return a function that simulates a 10 MB disk with `excess_bytes` above 90% in use.

    Afterwards, usage changes only with the size of the evidence files.
    """

    def set_disk_usage(excess_bytes):
        other_bytes = 9_000_000 + excess_bytes - get_evidence_bytes(site)
        get_used_bytes = lambda: other_bytes + get_evidence_bytes(site)  # noqa: E731
        monkeypatch.setattr(
            EvidenceStore,
            "get_disk_usage",
            lambda _: DiskUsage(get_used_bytes(), 10_000_000 - get_used_bytes()),
        )

    return set_disk_usage


def get_evidence_bytes(site):
    return sum(path.stat().st_size for path in site.settings.evidence_dir.rglob("*.*"))


def record_alarms_with_clips(site, *cameras):
    for index, camera in enumerate(cameras):
        site.replay_events(event := make_event(index, camera=camera))
        site.ingest_messages(*chunks_of(camera.encode().ljust(CLIP_BYTES), event=event.id, now=START_TIME))


def count_rows(site, table):
    with site.database.open_read_session() as session:
        return session.scalar(select(func.count()).select_from(metadata.tables[table]))


@on_both_databases
def test_retention_deletes_only_expired_acknowledged_alarms_without_hold(site, run_retention_on_day):
    record_alarms_with_clips(site, "Handled", "Held", "Unacknowledged")
    site.replay_events(make_event(3, drone_count=0, camera="Bird"), make_event(50, camera="Handled"))
    site.ingest_messages(make_event(25, camera="Handled"))  # Merges alarm 4 into alarm 1.
    site.post_json("alarms/acknowledge", ids=[1, 2])
    assert_success(site.api.put("/api/v1/alarms/2/keep", json={"keep": True}))

    assert run_retention_on_day(29) == {"Handled", "Held", "Unacknowledged", "Bird"}
    assert run_retention_on_day(5000) == {"Handled", "Held", "Unacknowledged"}  # By default no alarm expires.
    site.set_policy(alarm_days=5002)
    audit_entries = site.list_items("audit")
    assert run_retention_on_day(5001) == {"Handled", "Held", "Unacknowledged"}
    assert site.api.get(site.get_alarm()["clip_url"]).content.strip() == b"Handled"
    assert run_retention_on_day(5003) == {"Held", "Unacknowledged"}
    clips = [
        site.api.get(alarm["clip_url"]).content.strip() for alarm in site.list_items("alarms", kind="drone")
    ]
    assert clips == [b"Unacknowledged", b"Held"]
    assert len(list(site.settings.evidence_dir.rglob("*.*"))) == 4
    assert {count_rows(site, table) for table in ("events", "tracks", "snapshots", "clips")} == {2}
    assert site.list_items("audit") == audit_entries


def test_recently_changed_alarm_is_retained_for_change_feed(site, run_retention_on_day):
    record_alarms_with_clips(site, "Gate")
    site.set_policy(alarm_days=1)
    site.advance_clock_to(get_time_at(10 * DAY))
    site.post_json("alarms/1/acknowledge")
    assert (run_retention_on_day(11), run_retention_on_day(12)) == ({"Gate"}, set())


@on_both_databases
def test_hold_set_during_pass_preserves_alarm_and_evidence(site, enforcer):
    rng = random.Random(0)
    site.replay_events(*(make_event(40 * index, track_prefix=f"t{index}") for index in range(8)))
    site.replay_events(make_event(400, track_prefix="last"))  # Shares its snapshot file with alarm 1.
    site.post_json("alarms/acknowledge", ids=list(range(1, 9)))
    site.set_policy(alarm_days=1)
    site.advance_clock_to(get_time_at(DAY))
    held_ids = {9}
    for _ in enforcer.run_pass(get_time_at(3 * DAY)):
        alarm_id = rng.randrange(2, 9)
        if (
            rng.random() < 0.5
            and site.api.put(f"/api/v1/alarms/{alarm_id}/keep", json={"keep": True}).is_success
        ):
            held_ids.add(alarm_id)
    alarms = site.list_items("alarms", kind="drone")
    assert {alarm["id"] for alarm in alarms} == held_ids and 1 < len(held_ids) < 9
    assert all(site.api.get(alarm["snapshot_url"]).is_success for alarm in alarms)
    assert count_rows(site, "detections") == len(held_ids)


def test_each_step_deletes_bounded_number_of_detections(site, enforcer, monkeypatch):
    monkeypatch.setattr(deletion, "DETECTION_DELETE_BATCH_SIZE", 100)
    site.ingest_messages(
        *(make_event(*range(-40, 0), drone_count=0, track_prefix=f"t{index}") for index in range(10))
    )
    assert [count_rows(site, "detections") for _ in enforcer.run_pass(get_time_at(31 * DAY))] == [
        280,
        160,
        40,
        0,
    ]


@on_both_databases
def test_full_disk_deletes_one_old_event_per_new_event(site, run_retention_on_day, fill_disk):
    record_alarms_with_clips(site, "Alarm")
    site.post_json("alarms/1/acknowledge")
    site.replay_events(*(make_event(10 + index, drone_count=0, camera=f"Bird {index}") for index in range(4)))
    fill_disk(excess_bytes=500_000)
    assert len(run_retention_on_day(2)) == len(run_retention_on_day(3)) == 5
    site.replay_events(
        *(make_event(3 * DAY + index, drone_count=0, camera=f"Bird {index}") for index in (4, 5))
    )
    assert (
        run_retention_on_day(4)
        == run_retention_on_day(5)
        == {"Alarm", "Bird 2", "Bird 3", "Bird 4", "Bird 5"}
    )
    (entry,) = site.list_items("audit", actor="retention")
    assert "deleted up to 02 Jan 2027, 03:00:11" in entry["detail"]


def test_full_disk_deletes_nothing_if_database_is_negligible(site, run_retention_on_day, monkeypatch):
    monkeypatch.setattr(EvidenceStore, "get_disk_usage", lambda _: DiskUsage(99 * 10**10, 10**10))
    for day in range(3):
        site.replay_events(make_event(day * DAY, drone_count=0, camera=f"Bird {day}"))
        assert len(run_retention_on_day(day + 1)) == day + 1


@on_both_databases
def test_eviction_requires_policy_and_enough_evidence_and_takes_benign_alarms_first(
    site, run_retention_on_day, fill_disk
):
    all_cameras = {"Oldest", "Newer", "False", "Held", "Unacknowledged"}
    record_alarms_with_clips(site, "Oldest", "Newer", "False", "Held", "Unacknowledged")
    site.advance_clock_to(get_time_at(60))
    site.post_json("alarms/acknowledge", ids=[1, 2, 4])
    site.post_json("alarms/3/close", outcome="bird")
    assert_success(site.api.put("/api/v1/alarms/4/keep", json={"keep": True}))
    fill_disk(excess_bytes=CLIP_BYTES // 2)
    assert run_retention_on_day(5) == all_cameras
    site.set_policy(alarm_days_when_full=7)
    assert run_retention_on_day(6) == all_cameras
    fill_disk(excess_bytes=4 * CLIP_BYTES)
    assert run_retention_on_day(8) == all_cameras
    fill_disk(excess_bytes=CLIP_BYTES // 2)
    assert run_retention_on_day(9) == all_cameras - {"False"}
    fill_disk(excess_bytes=CLIP_BYTES // 2)
    assert run_retention_on_day(10) == {"Newer", "Held", "Unacknowledged"}
    latest, earliest = (entry["detail"] for entry in site.list_items("audit", actor="retention"))
    assert latest.startswith("Alarm 1 (Drone at Oldest,")
    assert earliest.startswith("Alarm 3 (Drone at False,")
    assert latest in site.create_logged_in_client(role="operator").get("/").text


def test_file_deletion_is_suspended_during_backup(site, enforcer):
    record_alarms_with_clips(site, "Gate")
    site.post_json("alarms/1/acknowledge")
    site.set_policy(alarm_days=1)
    site.advance_clock_to(get_time_at(DAY))
    initial_bytes, steps = get_evidence_bytes(site), enforcer.run_pass(get_time_at(3 * DAY))
    with site.app_state.evidence_store.suspend_deletion():
        assert len(list(zip(range(50), steps, strict=False))) == 50
        assert (count_rows(site, "clips"), get_evidence_bytes(site)) == (0, initial_bytes)
    list(steps)
    assert get_evidence_bytes(site) == 0


def test_orphan_files_are_retained_but_partial_files_are_deleted(site, run_retention_on_day):
    orphan_path = site.app_state.evidence_store.get_path(
        site.app_state.evidence_store.write_file(b"of another database", "jpg"), "jpg"
    )
    orphan_path.with_suffix(".partial").write_bytes(b"half")
    os.utime(orphan_path, (START_TIME.timestamp(),) * 2)
    run_retention_on_day(400)
    assert list(orphan_path.parent.iterdir()) == [orphan_path]


@on_postgresql
def test_retention_lease_has_one_holder_until_it_stops(site):
    first, second = (
        RetentionWorker(site.database, site.app_state.evidence_store, site.app_state.clock, print)
        for _ in "12"
    )
    with second:
        with first:
            assert [worker._try_acquire_lease() for worker in (first, second, first)] == [True, False, True]
        wait_until(second._try_acquire_lease)


def test_retention_worker_runs_complete_passes(site, monkeypatch):
    monkeypatch.setattr("workstation.workers.retention.RETENTION_PASS_INTERVAL_SECONDS", 0)
    site.set_policy(disk_percent=None)
    steps, errors = [], []
    monkeypatch.setattr(
        RetentionEnforcer, "run_pass", lambda *_, **__: (steps.append(index) for index in range(3))
    )
    with RetentionWorker(site.database, site.app_state.evidence_store, site.app_state.clock, errors.append):
        wait_until(lambda: len(steps) >= 6)
    assert (steps[:6], errors) == ([0, 1, 2, 0, 1, 2], [])
