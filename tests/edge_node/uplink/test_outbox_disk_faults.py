"""Tests of the outbox with a full or failing disk or a corrupt file, using real SQLite and kernel errors."""

import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_node.uplink import outbox
from edge_node.uplink.outbox import FAULT_REPORT_DURATION_SECONDS, DiskFaultRegistry, Outbox
from edge_node.uplink.outbox_storage import OutboxFile
from tests.support.fuzzing import configure_fuzzing, corrupt_bytes
from tests.support.uplink import limit_file_size, make_clip_chunk, make_outbox_event


@pytest.fixture(autouse=True)
def disable_retry_delay(monkeypatch):
    monkeypatch.setattr(outbox, "DISK_RETRY_DELAY_SECONDS", 0)


def get_pending_ids(outbox):
    return {pending.id for pending in outbox.list_by_priority(1000)}


def read_stored_ids(directory):
    with closing(sqlite3.connect(directory / "outbox-mast.sqlite")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return {event_id for (event_id,) in connection.execute("SELECT id FROM events")}


def test_full_disk_evicts_clips_first_and_never_alerts(tmp_path, monkeypatch):
    with Outbox.open_for_node("mast", tmp_path) as outbox:
        for index in range(4):
            outbox.add_message(make_outbox_event(f"alert{index}", "alert", 30_000))
            outbox.add_message(make_outbox_event(f"bird{index}"))
            outbox.add_message(make_clip_chunk(f"clip{index}", 60_000))
        assert outbox.disk_faults.report_faults(0) is None
        monkeypatch.setattr(OutboxFile, "free_bytes", 0)

        evicted_ids = []
        for index in range(4, 20):
            previous_ids = get_pending_ids(outbox)
            outbox.add_message(make_outbox_event(f"alert{index}", "alert", 30_000))
            evicted_ids += sorted(
                previous_ids - get_pending_ids(outbox), key=lambda event_id: (event_id[0] != "c", event_id)
            )
        assert evicted_ids == [f"{kind}{index}" for kind in ("clip", "bird") for index in range(4)]
        outbox.run_maintenance()
        assert "disk is full: 0 MB" in outbox.disk_faults.report_faults(0)
        assert len(outbox) == 20
    # The pages freed by evicting the clips were reused.
    assert {f"alert{index}" for index in range(10)} <= read_stored_ids(tmp_path)


@pytest.mark.parametrize("max_file_bytes", [0, 4096, 50_000, 200_000])
def test_partial_writes_cause_no_corruption_and_are_retried(tmp_path, max_file_bytes):
    event_ids = {f"alert{index}" for index in range(12)}
    with limit_file_size(max_file_bytes):
        outbox = Outbox.open_for_node("mast", tmp_path)
        for event_id in event_ids:
            outbox.add_message(make_outbox_event(event_id, "alert", 30_000))
            outbox.run_maintenance()
        assert all(map(outbox.prepare_payload, event_ids))
        outbox.remove_messages(["alert0", "alert11"])
    with outbox:
        assert "cannot be written" in outbox.disk_faults.report_faults(0)
        for _ in range(3):
            outbox.run_maintenance()
        assert outbox._memory_table.entry_count == 0
    assert read_stored_ids(tmp_path) == event_ids - {"alert0", "alert11"}


def test_outbox_opened_on_full_disk_sends_backlog(tmp_path):
    with Outbox.open_for_node("mast", tmp_path) as outbox:
        outbox.add_message(make_outbox_event("old", "alert"))
    with limit_file_size(0), Outbox.open_for_node("mast", tmp_path) as outbox:
        assert drain_outbox(outbox) == {"old"} and len(outbox) == 0


def test_outbox_buffers_alert_when_directory_cannot_be_created(tmp_path):
    (tmp_path / "file").touch()
    with Outbox.open_for_node("mast", tmp_path / "file" / "data") as outbox:
        outbox.add_message(make_outbox_event("alert", "alert"))
        assert outbox.prepare_payload("alert") and "cannot be written" in outbox.disk_faults.report_faults(0)


@pytest.fixture(scope="module")
def populated_file_content(tmp_path_factory):
    directory = tmp_path_factory.mktemp("populated")
    with Outbox.open_for_node("mast", directory) as outbox:
        for index in range(40):
            outbox.add_message(make_outbox_event(f"old{index}", "alert", 500))
    return (directory / "outbox-mast.sqlite").read_bytes()


def drain_outbox(outbox):
    sent_ids = set()
    for _ in range(20):
        outbox.run_maintenance()
        batch_ids = get_pending_ids(outbox)
        sent_ids |= set(filter(outbox.prepare_payload, batch_ids))
        outbox.remove_messages(batch_ids)
    return sent_ids


def test_outbox_recovers_readable_entries_from_corrupt_file(tmp_path, populated_file_content):
    page_offset = populated_file_content.index(b'{"id":"old20"') // 4096 * 4096
    corrupt_content = (
        populated_file_content[:page_offset] + bytes(4096) + populated_file_content[page_offset + 4096 :]
    )
    (tmp_path / "outbox-mast.sqlite").write_bytes(corrupt_content)
    with Outbox.open_for_node("mast", tmp_path) as outbox:
        assert 35 <= len(drain_outbox(outbox)) < 40
        (quarantine_path,) = tmp_path.glob("*.damaged-*.sqlite")
        assert quarantine_path.name in outbox.disk_faults.report_faults(0)


@configure_fuzzing(10)
@given(st.data())
def test_outbox_sends_new_alert_after_any_file_corruption(tmp_path_factory, populated_file_content, data):
    directory = tmp_path_factory.mktemp("corrupt")
    content = data.draw(corrupt_bytes(populated_file_content))
    # Bytes 60 to 63 hold `user_version`. They are preserved, since a newer format is rejected.
    (directory / "outbox-mast.sqlite").write_bytes(
        content[:60] + populated_file_content[60:64] + content[64:]
    )
    with Outbox.open_for_node("mast", directory) as outbox:
        outbox.add_message(make_outbox_event("new", "alert"))
        assert "new" in drain_outbox(outbox)


def test_disk_fault_expires_relative_to_first_report():
    registry = DiskFaultRegistry()
    registry.record_fault("disk", "The disk is full")
    reports = [
        registry.report_faults(86_400 + elapsed_seconds)
        for elapsed_seconds in (0, FAULT_REPORT_DURATION_SECONDS - 1, FAULT_REPORT_DURATION_SECONDS)
    ]
    assert reports == ["The disk is full", "The disk is full", None]
