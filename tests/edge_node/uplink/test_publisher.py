"""Tests of the outbox publisher against a real broker and a fake workstation."""

import pytest

from edge_node.uplink import publisher as publisher_module
from edge_node.uplink.outbox import Outbox
from edge_node.uplink.publisher import MAX_IN_FLIGHT_FOR_BACKLOG, MAX_IN_FLIGHT_FOR_CLIPS, OutboxPublisher
from shared.messages import Receipt, Rejection
from shared.topics import get_commands_topic, get_receipts_topic
from tests.support.polling import wait_until
from tests.support.uplink import (
    EVENT_TIME,
    FakeWorkstation,
    limit_file_size,
    make_clip_chunk,
    make_outbox_event,
)


@pytest.fixture
def outbox(tmp_path):
    with Outbox.open_for_node("mast", tmp_path) as outbox:
        yield outbox


@pytest.fixture
def workstation(broker):
    with FakeWorkstation(broker.workstation_config) as workstation:
        wait_until(lambda: workstation.is_connected)
        yield workstation


@pytest.fixture
def publisher(broker, outbox, workstation):
    with OutboxPublisher("mast", broker.issue_node_credentials("mast"), outbox, print) as publisher:
        yield publisher


def test_publisher_resends_event_until_receipt_arrives(publisher, workstation, monkeypatch):
    monkeypatch.setattr(publisher_module, "RECEIPT_TIMEOUT_SECONDS", 0.1)
    workstation.sends_receipts = False
    publisher.enqueue_message(make_outbox_event("a"))
    wait_until(lambda: len(workstation.events) >= 2)
    assert publisher.pending_count == 1
    assert EVENT_TIME != workstation.events[0].sent_at < workstation.events[1].sent_at
    workstation.sends_receipts = True
    wait_until(lambda: publisher.pending_count == 0)
    assert set(workstation.event_ids) == {"a"}


def test_publisher_resends_flushed_alert_without_slow_link_delay(publisher, workstation, monkeypatch):
    monkeypatch.setattr(publisher_module, "RECEIPT_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(publisher_module, "SLOW_LINK_BYTES_PER_SECOND", 1e-3)
    workstation.sends_receipts = False
    publisher.enqueue_message(make_outbox_event("alert", "alert"))
    wait_until(lambda: workstation.event_ids[:2] == ["alert", "alert"])


def test_publisher_delivers_all_events_across_broker_restarts(publisher, workstation, broker):
    event_ids = [f"e{index}" for index in range(150)]
    for index, event_id in enumerate(event_ids):
        if index % 50 == 20:
            wait_until(lambda: publisher.is_connected)
        if index % 50 == 30:
            broker.stop()
        if index % 50 == 40:
            broker.start()
        publisher.enqueue_message(make_outbox_event(event_id))
    wait_until(lambda: publisher.pending_count == 0)
    assert set(workstation.event_ids) == set(event_ids)


def test_new_alert_bypasses_unacknowledged_backlog(broker, tmp_path, workstation, monkeypatch):
    monkeypatch.setattr(publisher_module, "RECEIPT_TIMEOUT_SECONDS", 3600)
    workstation.sends_receipts = False
    with Outbox.open_for_node("mast", tmp_path) as previous_outbox:
        for index in range(60):
            previous_outbox.add_message(make_outbox_event(f"old{index}", "alert" if index % 2 else "bird"))
    with Outbox.open_for_node("mast", tmp_path) as outbox:
        outbox.add_message(make_outbox_event("during-outage", "drone"))
        # On a slow machine, maintenance would clear that event's `is_recent`.
        monkeypatch.setattr(outbox, "run_maintenance", lambda: None)
        with OutboxPublisher("mast", broker.issue_node_credentials("mast"), outbox, print) as publisher:
            wait_until(lambda: len(workstation.events) >= MAX_IN_FLIGHT_FOR_BACKLOG)
            publisher.enqueue_message(make_outbox_event("new", "alert"))
            wait_until(lambda: "new" in workstation.event_ids)
    assert workstation.event_ids == ["during-outage", *(f"old{index}" for index in range(59, 45, -2)), "new"]


def test_publisher_drops_rejected_event_and_ignores_malformed_receipt(publisher, workstation, caplog):
    workstation.sends_receipts = False
    publisher.enqueue_message(make_outbox_event("a"))
    wait_until(lambda: workstation.events)
    workstation.publish(get_receipts_topic("mast"), b"{not json")
    wait_until(lambda: "Ignored a malformed receipt message" in caplog.text)
    assert publisher.pending_count == 1
    workstation.publish(
        get_receipts_topic("mast"), Receipt(refused=[Rejection(id="a", reason="invalid event")]).encode()
    )
    wait_until(lambda: publisher.pending_count == 0)
    assert "invalid event" in caplog.text


def test_publisher_delivers_backlog_and_new_alert_when_disk_is_unwritable(broker, outbox, workstation):
    event_ids = {f"old{index}" for index in range(40)}
    for event_id in event_ids:
        outbox.add_message(make_outbox_event(event_id))
    with (
        OutboxPublisher("mast", broker.issue_node_credentials("mast"), outbox, print) as publisher,
        limit_file_size(0),
    ):
        publisher.enqueue_message(make_outbox_event("alert", "alert"))
        wait_until(
            lambda: set(workstation.event_ids) == {*event_ids, "alert"} and publisher.pending_count == 0
        )
        assert "cannot be written" in publisher.report_disk_fault()


def test_clip_chunks_do_not_block_events(publisher, workstation, monkeypatch):
    monkeypatch.setattr(publisher_module, "RECEIPT_TIMEOUT_SECONDS", 3600)
    workstation.sends_receipts = False
    for index in range(20):
        publisher.enqueue_message(make_clip_chunk(f"chunk{index}"))
    wait_until(lambda: len(workstation.chunks) >= MAX_IN_FLIGHT_FOR_CLIPS)
    publisher.enqueue_message(make_outbox_event("bird"))
    wait_until(lambda: workstation.events)
    assert len(workstation.chunks) == MAX_IN_FLIGHT_FOR_CLIPS


def test_publisher_ignores_malformed_commands_and_handles_later_ones(broker, outbox, workstation, caplog):
    received_commands = []
    with OutboxPublisher(
        "mast", broker.issue_node_credentials("mast"), outbox, received_commands.append
    ) as publisher:
        wait_until(lambda: publisher.is_connected)
        workstation.publish(get_commands_topic("mast"), b'{"settings": 7}')
        workstation.send_commands(drills=[{"id": "d", "camera": "gate"}])
        assert [commands.drills[0].id for commands in wait_until(lambda: received_commands)] == ["d"]
    assert "Ignored a malformed commands message" in caplog.text
