"""Ingest and alarms when a node's or the workstation's disk is full."""

import json
import shutil
from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import text

from tests.support.messages import get_time_at, make_event, make_heartbeat
from tests.support.polling import wait_until
from tests.support.workstation import on_sqlite
from workstation.clock import get_utc_now
from workstation.server.accounts import create_key
from workstation.server.app import create_app
from workstation.workers.alarms import run_alarm_timers


def list_disk_alarms(site):
    return [(alarm["node"], alarm["state"]) for alarm in site.list_items("alarms", kind="disk_full")]


def test_flapping_node_disk_fault_raises_one_alarm(site):
    for second in range(0, 102, 2):
        fault = "The disk is full" if second in (0, 2, 40) else None
        site.now = get_time_at(second)
        site.ingest_messages(make_heartbeat("Gate", "Roof").model_copy(update={"disk_fault": fault}))
        site.advance_clock_to(site.now)
        if second == 2:
            assert site.list_items("cameras")[0]["disk_fault"] == site.get_alarm()["reason"] == fault
            assert "Disk full or recording fault" in site.create_logged_in_client().get("/").text
        if second == 98:
            assert list_disk_alarms(site) == [("mast", "ongoing")]
    assert list_disk_alarms(site) == [("mast", "cleared")]


def test_workstation_disk_alarm_is_raised_early_and_cleared_with_hysteresis(site):
    expected = [(550, []), (499, ["ongoing"]), (550, ["ongoing"]), (700, ["cleared"])]
    for megabytes, states in expected:
        run_alarm_timers(
            site.database, broker_state=site.broker_status, free_bytes=megabytes * 10**6, now=site.now
        )
        assert list_disk_alarms(site) == [(None, state) for state in states]


def test_low_disk_stores_alarms_and_defers_snapshots_and_routine_events(
    settings_with_broker, node, monkeypatch
):
    key = create_key(settings_with_broker, name="Test", role="integrator")
    bird_event = make_event(0, drone_count=0, start=get_utc_now())
    drone_event = make_event(0, start=get_utc_now())
    with TestClient(create_app(settings_with_broker), headers={"Authorization": f"Bearer {key}"}) as api:

        def get_alarms_by_kind():
            return {alarm["kind"]: alarm for alarm in api.get("/api/v1/alarms").json()["items"]}

        wait_until(lambda: api.get("/healthz").is_success)
        with monkeypatch.context() as patch:
            patch.setattr(
                shutil, "disk_usage", lambda _: SimpleNamespace(total=10**10, used=10**10, free=10**7)
            )
            wait_until(lambda: "disk_full" in get_alarms_by_kind())
            assert "disk is full" in api.get("/healthz").text
            node.send_message(bird_event)
            node.send_message(drone_event)
            assert wait_until(lambda: get_alarms_by_kind().get("drone"))["snapshot_url"] is None
            assert node.committed_ids == set()
            assert list(settings_with_broker.evidence_dir.rglob("*.jpg")) == []
        node.send_until_committed(bird_event)
        node.send_until_committed(drone_event)
        assert get_alarms_by_kind()["drone"]["snapshot_url"]


@on_sqlite
def test_full_database_sounds_alarm_on_page_and_stays_consistent(site):
    browser = site.create_logged_in_client()
    with site.database.begin_write_transaction() as session:  # SQLite then fails exactly as on a full disk.
        session.execute(text("PRAGMA max_page_count = 1"))
    event = make_event(*range(-20, 0), drone_count=100)
    assert site.ingest_messages(event) is None

    with browser.websocket_connect("/live") as socket:
        update = json.loads(socket.receive_text())
    assert (update["banner_text"], update["sound"]) == ("Drone at Gate, not recorded", "alarm")
    health = site.create_browser_client().get("/healthz").text
    assert "cannot be stored" in health
    assert "Gate" not in health

    with site.database.begin_write_transaction() as session:
        session.execute(text("PRAGMA max_page_count = 1000000"))
        assert session.scalar(text("PRAGMA integrity_check")) == "ok"
    assert site.ingest_messages(event).committed == [event.id]
    assert [alarm["drone_count"] for alarm in site.list_items("alarms")] == [100]
    assert "not recorded" not in browser.get("/").text


@pytest.mark.parametrize(("old_offset", "new_offset"), [(3600, 0), (0, -3600), (-1.7e9, 0), (0, 0), (-3, -3)])
def test_snapshot_resent_after_node_clock_step_attaches_to_its_alarm(site, old_offset, new_offset):
    site.message_writer.is_disk_low, site.now = True, get_time_at(2)
    site.ingest_messages(
        original_event := make_event(1, 2, start=get_time_at(old_offset)), clock_offset_seconds=old_offset
    )
    started_at = site.get_alarm()["started_at"]
    site.message_writer.is_disk_low, site.now = False, get_time_at(100)
    receipt = site.ingest_messages(
        make_event(1, 2, start=get_time_at(new_offset), id=original_event.id), clock_offset_seconds=new_offset
    )
    assert receipt.committed == [original_event.id]
    (alarm,) = site.list_items("alarms", kind="drone")
    assert alarm["started_at"] == started_at
    assert alarm["snapshot"]


def test_resent_snapshot_that_was_queued_before_the_clearing_reopens_no_alarm(site):
    site.message_writer.is_disk_low = True
    site.ingest_messages(event := make_event(0))
    site.post_json("alarms/1/acknowledge")
    site.advance_clock_to(get_time_at(60))
    site.message_writer.is_disk_low, site.now = False, get_time_at(3)  # The time at which it was received.
    assert site.ingest_messages(event).committed == [event.id]
    alarm = site.get_alarm()
    assert (alarm["state"], alarm["acknowledged_by"]) == ("cleared", "Control room")
