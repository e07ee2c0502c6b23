"""The workstation with its workers running, on a real broker."""

from contextlib import contextmanager

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import text

from shared.messages import MAX_SNAPSHOT_BYTES
from tests.support.messages import make_event, make_heartbeat
from tests.support.polling import wait_until
from tests.support.workstation import on_sqlite
from workstation.clock import get_utc_now
from workstation.server.accounts import create_key
from workstation.server.app import create_app


@pytest.fixture
def api(settings_with_broker):
    key = create_key(settings_with_broker, name="Test", role="integrator")
    with TestClient(create_app(settings_with_broker), headers={"Authorization": f"Bearer {key}"}) as client:
        wait_until(lambda: client.get("/healthz").status_code == 200)
        yield client


def list_alarms(api):
    return api.get("/api/v1/alarms").json()["items"]


def test_event_with_maximum_size_snapshot_produces_alarm_and_receipt(api, node):
    event = make_event(0, start=get_utc_now())
    padded_jpeg = event.snapshot.jpeg.ljust(MAX_SNAPSHOT_BYTES)
    node.send_message(make_heartbeat("Gate"))
    node.send_until_committed(
        event.model_copy(update={"snapshot": event.snapshot.model_copy(update={"jpeg": padded_jpeg})})
    )
    [alarm] = list_alarms(api)
    assert api.get(alarm["snapshot_url"]).content == padded_jpeg
    assert [(camera["node"], camera["name"]) for camera in api.get("/api/v1/cameras").json()["items"]] == [
        ("mast", "Gate")
    ]


def test_malformed_messages_are_counted_and_ingest_continues(api, node):
    node.send_message(b"\xff not JSON")
    node.send_message(b'{"id": "poison"}')
    node.send_until_committed(make_event(0, start=get_utc_now()))
    assert wait_until(lambda: node.rejected_ids) == {"poison"}
    assert "skypicket_messages_malformed_total 2.0" in api.get("/metrics").text
    assert len(list_alarms(api)) == 1


def test_alarm_timer_worker_clears_alarm(api, node):
    node.send_until_committed(make_event(-29, start=get_utc_now()))
    assert wait_until(lambda: list_alarms(api)[0]["state"] == "cleared")


@contextmanager
def rename_alarms_table(database):
    """Make every query of the alarms table fail during the `with` block."""
    with database.begin_write_transaction() as session:
        session.execute(text("ALTER TABLE alarms RENAME TO renamed_alarms"))
    yield
    with database.begin_write_transaction() as session:
        session.execute(text("ALTER TABLE renamed_alarms RENAME TO alarms"))


@on_sqlite
def test_database_failure_is_reported_and_loses_no_event(api, node, settings_with_broker):
    event = make_event(0, start=get_utc_now())
    with rename_alarms_table(api.app.state.app_state.database):
        node.send_message(event)
        wait_until(lambda: list(settings_with_broker.evidence_dir.rglob("*.jpg")))
        wait_until(lambda: "failing to store" in api.get("/healthz").text)
        assert api.get("/api/v1/alarms").status_code == 503
        assert node.committed_ids == set()
    node.send_until_committed(event)
    assert len(list_alarms(api)) == 1


def test_broker_restart_is_reported_and_loses_no_event(api, node, broker):
    broker.stop()
    wait_until(lambda: "broker" in api.get("/healthz").text)
    broker.start()
    node.send_until_committed(make_event(0, start=get_utc_now()))
    assert len(list_alarms(api)) == 1
