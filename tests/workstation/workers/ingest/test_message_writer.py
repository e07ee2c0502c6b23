"""Storage of message batches: receipts, dead letters, clock correction, durability and failures."""

import json
import os
import sqlite3
from pathlib import Path

import pytest
from sqlalchemy import event as sqlalchemy_event
from sqlalchemy import func, select

from shared.messages import MAX_MESSAGE_BYTES
from shared.topics import TOPIC_ROOT
from tests.support.messages import START_TIME, get_time_at, make_event, make_heartbeat, make_jpeg
from workstation.db.models.detections import Track
from workstation.db.models.ingest import DeadLetter
from workstation.services.ingest import events
from workstation.services.ingest.batches import MAX_DEAD_LETTER_BYTES, MAX_DEAD_LETTERS
from workstation.services.ingest.parsing import RawMessage


def test_track_is_assembled_from_out_of_order_events(site):
    site.now = get_time_at(10)
    site.ingest_messages(make_event(4, 5), make_event(0, 1, drone_count=0))
    with site.database.open_read_session() as session:
        track = session.scalars(select(Track)).one()
    assert (track.started_at, track.last_seen_at, track.confirmed_at) == (
        get_time_at(0),
        get_time_at(5),
        get_time_at(4),
    )


def test_event_ids_are_deduplicated_per_node(site):
    site.ingest_messages(make_event(0, drone_count=0, id="1"), node="a")
    site.ingest_messages(make_event(0, id="1"), node="b")
    assert len(site.list_items("alarms")) == 1


@pytest.mark.parametrize(
    "offset_seconds", [-START_TIME.timestamp(), -3600, 3600], ids=["1970", "behind", "ahead"]
)
def test_alarm_time_is_corrected_for_node_clock_offset(site, offset_seconds):
    site.ingest_messages(
        make_event(-2, 0, start=get_time_at(offset_seconds)),
        make_heartbeat("Gate"),
        clock_offset_seconds=offset_seconds,
    )
    [alarm] = site.list_items("alarms")
    assert (alarm["state"], alarm["started_at"]) == ("ongoing", "2027-01-02T02:59:58Z")
    assert site.list_items("cameras")[0]["clock_ahead_seconds"] == offset_seconds


@pytest.mark.parametrize("step_seconds", [-START_TIME.timestamp(), 3600])
def test_event_from_before_node_clock_step_alarms_at_receive_time(site, step_seconds):
    site.ingest_messages(make_event(0, start=get_time_at(step_seconds)))
    assert site.list_items("alarms")[0]["started_at"] == "2027-01-02T03:00:00Z"


def test_event_dated_just_ahead_keeps_its_duration_and_so_its_drone_count(site):
    site.ingest_messages(make_event(-1))
    site.ingest_messages(make_event(0, 1, 2, drone_count=2))
    [alarm] = site.list_items("alarms")
    assert (alarm["drone_count"], alarm["started_at"]) == (2, "2027-01-02T02:59:58Z")


def test_delayed_event_keeps_its_time_and_needs_acknowledgement(site):
    site.now = get_time_at(86400)
    site.ingest_messages(make_event(0))
    [alarm] = site.list_items("alarms", acknowledged=False)
    assert (alarm["state"], alarm["started_at"]) == ("cleared", "2027-01-02T03:00:00Z")


UNPARSABLE_VALUES = {
    "lone surrogate": rb'"\ud800"',
    "invalid UTF-8": b'"\xed\xa0\x80\xff"',
    "control character": b'"\n"',
    "300 levels": b"[" * 300 + b"]" * 300,
    "30,000 levels": b'{"id":[' * 15_000 + b"]}" * 15_000,
    "5,000 digits": b"9" * 5000,
    "syntax error": rb'{"id": "nested", "text": "}\"]" undefined}',
}


@pytest.mark.parametrize("template", [b'{"id": "poison", "camera": %s}', b'{"camera": %s, "id" : "poison"}'])
def test_unparsable_event_is_refused_by_its_top_level_id(site, template):
    for name, value in UNPARSABLE_VALUES.items():
        receipt = site.ingest_messages(template % value)
        assert [rejection.id for rejection in receipt.refused] == ["poison"], name
        assert receipt.encode()


def test_event_without_valid_top_level_id_is_not_refused(site):
    payloads = [b'{"tracks": [{"id": "nested"}]}', b'[{"id": "nested"}]', rb'{"id": "\ud800"}', b'{"id": 7}']
    assert not site.ingest_messages(*payloads, make_event(0)).refused


def test_malformed_messages_are_dead_lettered_and_valid_ones_stored(site):
    valid_event = make_event(0)
    invalid_payload = json.dumps({"id": "poison", "camera": 7}).encode()
    oversized_payload = json.dumps({"id": "huge", "padding": "x" * MAX_MESSAGE_BYTES}).encode()
    receipt = site.ingest_messages(
        b"\xff\x00", invalid_payload, b"[" * 100_000, valid_event, oversized_payload, b""
    )
    assert receipt.committed == [valid_event.id]
    assert [rejection.id for rejection in receipt.refused] == ["poison", "huge"]
    assert "over the limit" in receipt.refused[1].reason
    assert site.message_writer.metrics.registry.get_sample_value("skypicket_messages_malformed_total") == 5
    assert len(site.list_items("alarms")) == 1
    assert "A message could not be read" in site.create_logged_in_client().get("/").text


def test_topic_with_invalid_node_id_gets_no_receipt(site):
    assert (
        site.message_writer.write_messages(
            [RawMessage(f"{TOPIC_ROOT}/a b/events", make_event(0).encode(), START_TIME)]
        )
        == {}
    )
    assert site.list_items("alarms") == []


def test_dead_letter_count_and_size_are_bounded(site):
    site.ingest_messages(*[b"x" * 20_000] * (MAX_DEAD_LETTERS + 5))
    with site.database.open_read_session() as session:
        payload_sizes = session.scalars(select(func.length(DeadLetter.payload_prefix))).all()
    assert payload_sizes == [MAX_DEAD_LETTER_BYTES] * MAX_DEAD_LETTERS


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs /proc to name a synced file")
def test_snapshot_and_its_directories_are_synced_before_commit(site, monkeypatch):
    operations, fsync = [], os.fsync
    monkeypatch.setattr(
        os, "fsync", lambda fd: (operations.append(Path(f"/proc/self/fd/{fd}").resolve()), fsync(fd))
    )
    sqlalchemy_event.listen(site.database.write_engine, "commit", lambda _: operations.append("commit"))
    site.ingest_messages(make_event(0))
    [snapshot_path] = site.settings.evidence_dir.resolve().rglob("*.*")
    assert operations[0].parent == snapshot_path.parent
    assert operations[1:] == [*snapshot_path.parents[:3], "commit"]


def test_failed_commit_gets_no_receipt_and_resend_is_stored(site):
    def raise_disk_full(connection):
        raise sqlite3.OperationalError("database or disk is full")

    event = make_event(0)
    sqlalchemy_event.listen(site.database.write_engine, "commit", raise_disk_full, once=True)
    assert site.ingest_messages(event) is None
    assert site.message_writer.last_failure_at == site.now
    assert site.list_items("alarms") == site.list_items("detections") == []
    assert site.ingest_messages(event).committed == [event.id]
    assert len(site.list_items("alarms")) == 1


def test_event_that_raises_gets_no_receipt_and_does_not_block_its_batch(site, monkeypatch):
    process_alert_event = events._process_alert_event

    def process_or_fail(session, event, *args, **options):
        process_alert_event(session, event, *args, **options)
        if event.camera == "Faulty":
            raise RuntimeError("a bug")

    monkeypatch.setattr(events, "_process_alert_event", process_or_fail)
    valid_event = make_event(0)
    receipt = site.ingest_messages(make_event(0, camera="Faulty"), valid_event)
    assert (receipt.committed, receipt.refused) == ([valid_event.id], [])
    assert [alarm["area"] for alarm in site.list_items("alarms")] == ["Gate"]


def test_alarm_is_raised_when_snapshot_write_fails(site):
    event = make_event(0)
    site.settings.evidence_dir.write_text("a file where the directory should be")
    assert site.ingest_messages(event) is None
    assert [alarm["snapshot_url"] for alarm in site.list_items("alarms")] == [None]

    site.settings.evidence_dir.unlink()
    assert site.ingest_messages(event).committed == [event.id]
    [alarm] = site.list_items("alarms")
    assert site.api.get(alarm["snapshot_url"]).content == make_jpeg(0)
    assert len(site.list_items("detections")) == 1
