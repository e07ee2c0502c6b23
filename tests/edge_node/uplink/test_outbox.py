"""Tests of the outbox's persistence, ordering, eviction and file formats."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from edge_node.uplink.outbox import Outbox
from shared.errors import UserError
from shared.media import ClipChunk
from shared.messages import Event
from tests.support.uplink import EVENT_TIME, make_clip_chunk, make_outbox_event

# The first release's file format. Never edit this script: add another for a new format.
FORMAT_1_SQL = """
CREATE TABLE events (
    sequence INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, priority INTEGER NOT NULL, payload BLOB NOT NULL
);
CREATE INDEX events_by_urgency ON events (priority, sequence);
INSERT INTO events VALUES (1, 'old', 20, CAST('{"id":"old","sent_at":"2030-01-01T03:00:00Z","camera":"gate",
"area":"gate","simulated":false,"width":64,"height":48,"drone_count":1,"tracks":[{"id":"1","detections":[{
"time":"2030-01-01T03:00:00Z","box":[1,2,3,4],"label":"drone","score":1,"confirmed":true}]}],"snapshot":null}'
AS BLOB));
PRAGMA user_version = 1;
"""


@pytest.fixture
def outbox_path(tmp_path):
    return tmp_path / "outbox.sqlite"


def open_outbox(outbox_path, limit_bytes=10**6):
    return Outbox(outbox_path, limit_bytes=limit_bytes)


def read_event(outbox, event_id):
    return Event.decode(outbox.prepare_payload(event_id)).model_copy(update={"sent_at": EVENT_TIME})


def list_pending_ids(outbox):
    return [pending.id for pending in outbox.list_by_priority(100)]


def test_outbox_persists_events_across_restarts_until_removed(outbox_path):
    with open_outbox(outbox_path) as outbox:
        outbox.add_message(make_outbox_event("a"))
        outbox.add_message(make_outbox_event("b"))
        outbox.remove_messages(["a", "a", "unknown"])
        assert len(outbox) == 1
    with open_outbox(outbox_path) as outbox:
        assert (len(outbox), outbox.prepare_payload("a")) == (1, None)
        assert read_event(outbox, "b") == make_outbox_event("b")


def test_outbox_orders_by_priority_then_newest_first(outbox_path):
    with open_outbox(outbox_path) as outbox:
        for event_id, kind in [("1", "alert"), ("2", "bird"), ("3", "drone"), ("4", "alert"), ("5", "bird")]:
            outbox.add_message(make_outbox_event(event_id, kind))
        assert list_pending_ids(outbox) == ["4", "1", "3", "5", "2"]


def test_full_outbox_evicts_alerts_last(outbox_path, caplog):
    with open_outbox(outbox_path, limit_bytes=3 * len(make_outbox_event("1", "alert").encode())) as outbox:
        for event_id, kind in [("1", "alert"), ("2", "drone"), ("3", "bird"), ("4", "bird")]:
            outbox.add_message(make_outbox_event(event_id, kind))
        assert list_pending_ids(outbox) == ["1", "2", "4"]
        outbox.add_message(make_outbox_event("5", "alert"))
        outbox.add_message(make_outbox_event("6", "alert"))
        outbox.add_message(make_outbox_event("7", "bird"))
        assert list_pending_ids(outbox) == ["6", "5", "1"]
    assert caplog.text.count("outbox is full") == 1


def test_outbox_opens_format_1(outbox_path):
    with closing(sqlite3.connect(outbox_path)) as connection:
        connection.executescript(FORMAT_1_SQL)
    with open_outbox(outbox_path) as outbox:
        outbox.add_message(make_outbox_event("new"))
        assert list_pending_ids(outbox) == ["old", "new"]
        assert read_event(outbox, "old") == make_outbox_event("old", "drone")


def test_outbox_opens_format_2_with_uncheckpointed_wal(outbox_path, tmp_path):
    with closing(sqlite3.connect(tmp_path / "running")) as connection:
        connection.executescript(
            f"PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; {FORMAT_1_SQL}"
        )
        connection.execute("INSERT INTO events VALUES (2, 'clip', 0, ?)", (make_clip_chunk("clip").encode(),))
        connection.executescript("PRAGMA user_version = 2")
        for suffix in ("", "-wal"):
            shutil.copy(tmp_path / f"running{suffix}", f"{outbox_path}{suffix}")
    with open_outbox(outbox_path) as outbox:
        assert (list_pending_ids(outbox), outbox.disk_faults.report_faults(0)) == (["old", "clip"], None)
        assert ClipChunk.decode(outbox.prepare_payload("clip")).data == make_clip_chunk("clip").data


def test_outbox_rejects_newer_format_without_modifying_file(outbox_path):
    with closing(sqlite3.connect(outbox_path)) as connection:
        connection.execute("PRAGMA user_version = 999")
    content = outbox_path.read_bytes()
    with pytest.raises(UserError, match="newer Skypicket"):
        open_outbox(outbox_path)
    assert outbox_path.read_bytes() == content


def test_outbox_rejects_file_locked_by_another_node(outbox_path):
    open_outbox(outbox_path).close()
    with open_outbox(outbox_path), pytest.raises(UserError, match="another node is using it"):
        open_outbox(outbox_path)


def test_clip_chunks_persist_but_are_sent_last_and_evicted_first(outbox_path):
    with open_outbox(outbox_path) as outbox:
        outbox.add_message(make_outbox_event("1"))
        outbox.add_message(make_clip_chunk("2"))
    with open_outbox(outbox_path, limit_bytes=2 * len(make_outbox_event("1").encode())) as outbox:
        assert list_pending_ids(outbox) == ["1", "2"]
        outbox.add_message(make_outbox_event("3"))
        assert list_pending_ids(outbox) == ["3", "1"]
