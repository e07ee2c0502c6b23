"""Drones reach the pages and the outputs while the database refuses writes."""

import json

import pytest
from sqlalchemy import text

from tests.support.messages import get_time_at, make_event
from tests.support.outputs import OutputDriver
from tests.support.polling import wait_until
from tests.support.workstation import make_database_read_only, on_both_databases, on_postgresql
from workstation.workers.outputs import fallback


def get_live_update(browser):
    with browser.websocket_connect("/live") as socket:
        return json.loads(socket.receive_text())


@pytest.fixture
def create_notifier(site, monkeypatch):
    monkeypatch.setattr(fallback, "FALLBACK_INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr(fallback, "FALLBACK_RETRY_SECONDS", 0)
    return lambda: fallback.FallbackNotifier(site.app_state.outputs.context)


@on_both_databases
def test_every_unstored_drone_is_listed_until_it_is_stored(site):
    browser = site.create_logged_in_client()
    site.ingest_messages(stored_event := make_event(-100, camera="Dock"))
    with make_database_read_only(site):
        site.ingest_messages(stored_event)
        assert site.ingest_messages(make_event(0), make_event(0, camera="Roof", drone_count=2)) is None
        site.ingest_messages(make_event(0, camera="Mast", area="Roof"))
        first_update = get_live_update(browser)
        site.now = get_time_at(600)  # The nodes resend nothing.
        site.ingest_messages(make_event(600))
        site.message_writer.retry_unstored_alarms()
        update = get_live_update(browser)
        response = browser.post("/api/v1/alarms/1/acknowledge")

    assert (update["banner_text"], update["sound"]) == (
        "Drone at Gate and 1 more area, not recorded",
        "alarm",
    )
    assert update["announced_at"] > first_update["announced_at"]
    assert update["fragments"]["status"].count("Drone at Gate</strong> · Gate") == 2
    assert "2 drones at Roof</strong> · Mast, Roof" in update["fragments"]["status"]
    assert response.status_code == 503
    assert "read-only" in response.json()["detail"]

    site.message_writer.retry_unstored_alarms()
    assert "not recorded" not in browser.get("/").text
    stored_alarms = {(alarm["area"], alarm["started_at"][11:16]) for alarm in site.list_items("alarms")}
    assert stored_alarms == {("Dock", "02:58"), ("Gate", "03:00"), ("Roof", "03:00"), ("Gate", "03:10")}


@on_both_databases
def test_outputs_are_told_once_per_unstored_alarm_and_again_for_swarm(
    site, http_receiver, make_webhook_output, create_notifier
):
    make_webhook_output("Gate only", areas=["Gate"])
    OutputDriver(site, {"kind": "webhook", "url": http_receiver.url}, "Faults", kinds=["fault"])
    http_receiver.queued_responses = [503]
    with make_database_read_only(site), create_notifier():
        site.ingest_messages(make_event(0), make_event(0, camera="Roof"))
        site.now = get_time_at(3)
        site.ingest_messages(make_event(3))
        wait_until(lambda: len(http_receiver.requests) == 2)
        site.ingest_messages(make_event(3, drone_count=8))
        wait_until(lambda: len(http_receiver.requests) == 3)

    assert http_receiver.notification_types == ["raised"] * 3
    failed, retried, swarm = (request.json["data"] for request in http_receiver.requests)
    assert failed["id"] == retried["id"] != swarm["id"]
    assert (retried["title"], retried["alarm"]["id"]) == ("Drone at Gate, not recorded", 0)
    assert swarm["title"] == "Swarm of 8 at Gate, not recorded"


@on_postgresql
def test_full_disk_of_postgresql_server_is_reported_and_defers_routine_events(site):
    with site.database.begin_write_transaction() as session:
        session.execute(
            text(
                "CREATE FUNCTION fail() RETURNS trigger AS $$ BEGIN RAISE disk_full; END $$ LANGUAGE plpgsql;"
                "CREATE TRIGGER fail BEFORE INSERT ON detections EXECUTE FUNCTION fail()"
            )
        )
    health_monitor = site.app_state.health_monitor
    assert site.ingest_messages(make_event(0, drone_count=0)) is None
    assert health_monitor.refresh_disk_state() == 0
    assert site.message_writer.is_disk_low
    assert "database's disk is full" in site.create_browser_client().get("/healthz").text
    retry_seconds = []
    for second in range(1, 100):  # A node resends the event every second.
        site.now = get_time_at(second)
        health_monitor.refresh_disk_state()
        if not site.message_writer.is_disk_low:
            retry_seconds.append(second)
        assert site.ingest_messages(make_event(second, drone_count=0)) is None
    assert retry_seconds == [2, 4, 8, 16, 32, 62, 92]
    site.now = get_time_at(123)
    assert health_monitor.refresh_disk_state() > 0
    assert not site.message_writer.is_disk_low
