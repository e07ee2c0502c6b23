"""Tests of sirens and lamps on Modbus TCP and HTTP relays."""

import itertools

import pytest

from shared.topics import get_events_topic
from tests.support.messages import get_time_at, make_event
from tests.support.outputs import SECRET_TOKEN
from tests.support.polling import wait_until
from tests.support.relays import ModbusRelay
from tests.support.workstation import assert_success, on_both_databases
from workstation.services.ingest.parsing import RawMessage, parse_message
from workstation.services.outputs.channels import base
from workstation.services.outputs.channels.modbus import ModbusChannel
from workstation.workers.outputs import relay as relay_module
from workstation.workers.outputs import service
from workstation.workers.outputs.fallback import FallbackNotifier


@pytest.fixture
def relay(monkeypatch):
    monkeypatch.setattr(relay_module, "RELAY_RETRY_SECONDS", 0.02)
    with ModbusRelay() as relay:
        yield relay


def read_coil(output, relay, coil=0):
    """Run one iteration of the worker of `output`, and return the coil's value."""
    output.run_worker()
    return relay.coils[coil]


@on_both_databases
def test_coil_is_on_until_every_alarm_is_acknowledged(site, relay, make_output):
    output = make_output(relay.target)
    assert not read_coil(output, relay)
    site.replay_events(make_event(0), make_event(1, camera="Roof"))
    assert read_coil(output, relay)
    site.post_json("alarms/1/acknowledge")
    site.advance_clock_to(get_time_at(100))
    assert (site.get_alarm(2)["state"], read_coil(output, relay)) == ("cleared", True)
    site.post_json("alarms/2/acknowledge")
    assert not read_coil(output, relay)
    assert [value for _, value, _ in relay.writes] == [True, False]
    assert [delivery["detail"] for delivery in output.deliveries] == [
        "Off. Coil 0 reads 0",
        "On for an unacknowledged alarm. Coil 0 reads 1",
        "Off. Coil 0 reads 0",
    ]


def test_reopened_alarm_switches_coil_on_again(site, relay, make_output):
    output = make_output(relay.target)
    site.replay_events(make_event(0))
    site.post_json("alarms/1/acknowledge")
    assert not read_coil(output, relay)
    site.replay_events(make_event(1, 2, 3, drone_count=3))
    assert read_coil(output, relay)


def test_filter_selects_alarms_and_applies_at_once(site, relay, make_output):
    output = make_output(relay.target | {"coil": 3, "inverted": True}, areas=["Roof"])
    site.replay_events(make_event(0), make_event(1, camera="Roof", simulated=True))
    assert read_coil(output, relay, 3)
    assert_success(output.update_output(filter={}))
    assert not read_coil(output, relay, 3)


def test_state_is_restored_after_restart_of_either_side(site, relay, make_output):
    output = make_output(relay.target)
    site.replay_events(make_event(0))
    output.run_worker()
    relay.reboot()
    assert read_coil(output, relay)
    assert output.details["problem"] is None
    output.worker.close()
    output.recreate_worker()
    assert read_coil(output, relay)
    assert [value for _, value, _ in relay.writes] == [True, True]
    output.worker.close()
    site.post_json("alarms/1/acknowledge")
    output.recreate_worker()
    assert not read_coil(output, relay)


def test_lost_write_is_repeated_without_waiting_for_timeout(site, relay, make_output, monkeypatch):
    monkeypatch.setattr(base, "RELAY_TIMEOUT_SECONDS", 3600)
    output = make_output(relay.target)
    output.run_worker()
    for alarm_id, fault in enumerate(("ignore", "disconnect"), start=1):
        site.replay_events(make_event(alarm_id, camera=fault))
        relay.queued_faults = [fault]
        assert read_coil(output, relay), fault
        site.post_json(f"alarms/{alarm_id}/acknowledge")
        relay.queued_faults = [fault]
        assert not read_coil(output, relay), fault


def test_outage_raises_fault_and_replays_nothing(site, relay, make_output):
    output, relay.is_offline = make_output(relay.target, "Siren"), True
    site.replay_events(make_event(0))
    output.run_worker()
    site.post_json("alarms/1/acknowledge")
    site.advance_clock_to(get_time_at(60))
    assert (site.get_alarm(2)["kind"], site.get_alarm(2)["component"]) == ("output_failing", "Siren")
    relay.is_offline = False
    output.run_worker()
    site.advance_clock_to(get_time_at(61))
    assert (site.get_alarm(2)["state"], read_coil(output, relay), relay.writes) == ("cleared", False, [])


def test_coil_that_is_no_longer_controlled_is_switched_off(site, relay, make_output):
    site.replay_events(make_event(0))
    for lost_write_count, action in itertools.product((0, 4), ("disable", "delete", "move")):
        with ModbusRelay() as device:  # Its own, so that no earlier retry can switch it off.
            output = make_output(device.target, f"{action} {lost_write_count}")
            assert read_coil(output, device)
            device.queued_faults = ["ignore"] * lost_write_count
            if action == "delete":
                assert_success(site.api.delete(output.path))
            else:
                changes = (
                    {"enabled": False} if action == "disable" else {"target": device.target | {"coil": 1}}
                )
                assert_success(output.update_output(**changes))
            expected_coils = [False, action == "move"]
            wait_until(lambda: output.run_worker() or device.coils[:2] == expected_coils)  # noqa: B023
            site.api.delete(output.path)  # The next device may get the same port.


def test_test_pulses_coil_but_does_not_end_alarm(site, relay, make_output, monkeypatch):
    monkeypatch.setattr(relay_module, "TEST_PULSE_SECONDS", 0.1)
    output = make_output(relay.target)
    assert output.send_test_notification() == ("delivered", "On for a test. Coil 0 reads 1")
    wait_until(lambda: not read_coil(output, relay))
    site.replay_events(make_event(0))
    assert output.send_test_notification()[1].startswith("On for an unacknowledged alarm")
    assert [value for _, value, _ in relay.writes] == [True, False, True]


def test_test_names_cause_of_failure(relay, make_output, monkeypatch):
    with ModbusRelay() as closed_relay:
        pass
    assert "Connection refused" in make_output(closed_relay.target, "A").send_test_notification()[1]
    assert "no such coil" in make_output(relay.target | {"coil": 8}, "B").send_test_notification()[1]
    relay.queued_faults = ["ignore"]
    assert "does not keep the value" in make_output(relay.target, "C").send_test_notification()[1]
    monkeypatch.setattr(base, "RELAY_TIMEOUT_SECONDS", 0.5)
    assert "unit 2 sent no" in make_output(relay.target | {"unit": 2}, "D").send_test_notification()[1]


def test_two_outputs_cannot_share_relay(site, relay, http_receiver, make_output):
    output = make_output(relay.target, "Siren")
    response = site.api.post("/api/v1/outputs", json={"name": "Lamp", "target": relay.target})
    assert (response.status_code, "Siren already controls" in response.text) == (409, True)
    assert_success(output.update_output(target=relay.target | {"inverted": True}))
    target = {"kind": "http_relay", "url": f"{http_receiver.url}/on", "off_url": f"{http_receiver.url}/off"}
    make_output(target, "Lamp")
    assert site.api.post("/api/v1/outputs", json={"name": "Horn", "target": target}).status_code == 409
    make_output(
        target | {"url": f"{http_receiver.url}/2/on", "off_url": f"{http_receiver.url}/2/off"}, "Horn"
    )


def test_advisories_cannot_be_selected(relay, make_output):
    assert make_output(relay.target).update_output(filter={"advisories": True}).status_code == 400


def test_unstored_alarm_switches_coil_on_with_or_without_worker(site, relay, make_output):
    output, notifier = make_output(relay.target), FallbackNotifier(site.app_state.outputs.context)
    parsed = parse_message(RawMessage(get_events_topic("mast"), make_event(0).encode(), site.now))
    site.message_writer.unstored_alarms.record_failed_messages([parsed], site.now)
    assert read_coil(output, relay)
    site.now = get_time_at(5)
    for _ in range(2):
        relay.reboot()
        wait_until(lambda: notifier.run_once() or relay.coils[0])


def test_commits_switch_coil_without_polling(site, relay, make_output, monkeypatch):
    monkeypatch.setattr(service, "OUTPUT_POLL_INTERVAL_SECONDS", 3600)
    monkeypatch.setattr(ModbusChannel, "refresh_interval_seconds", 3600)
    output, context = make_output(relay.target), site.app_state.outputs.context
    with service.OutputService(**vars(context)):
        wait_until(lambda: output.deliveries)
        site.replay_events(make_event(0))
        wait_until(lambda: relay.coils[0])
        site.post_json("alarms/1/acknowledge")
        wait_until(lambda: not relay.coils[0])
        site.replay_events(make_event(1, camera="Roof"))
        wait_until(lambda: relay.coils[0])
        assert_success(site.api.delete(output.path))
        wait_until(lambda: not relay.coils[0])


def test_alarm_of_renamed_area_switches_coil_on(site, relay, make_output, monkeypatch):
    monkeypatch.setattr(relay_module, "ALARM_CACHE_SECONDS", 0)
    site.replay_events(make_event(0))
    output = make_output(relay.target, areas=["Roof"])
    assert not read_coil(output, relay)
    assert_success(site.api.put("/api/v1/areas/1", json={"name": "Roof"}))
    assert (site.get_alarm()["area"], read_coil(output, relay)) == ("Roof", True)


def test_http_relay_repeats_current_state(site, http_receiver, make_output):
    urls = {
        "url": f"{http_receiver.url}?on=true&why={{{{title}}}}",
        "off_url": f"{http_receiver.url}?on=false",
    }
    output = make_output({"kind": "http_relay", "method": "GET", **urls})
    output.run_worker()
    site.replay_events(make_event(0, camera="A&on=false"))
    output.run_worker(2)
    site.post_json("alarms/1/acknowledge")
    http_receiver.queued_responses = [503]
    output.run_worker()
    on_query = "on=true&why=Drone%20at%20A%26on%3Dfalse"
    expected_queries = ["on=false", on_query, on_query, "on=false", "on=false"]
    assert [request.path.partition("?")[2] for request in http_receiver.requests] == expected_queries


def test_http_relay_with_bodies_and_digest_login(http_receiver, make_output):
    bodies = {"body": '{"on": true}', "off_body": '{"on": false}'}
    login = {"username": "admin", "password": SECRET_TOKEN, "authentication": "digest"}
    output = make_output({"kind": "http_relay", "method": "PUT", "url": http_receiver.url, **bodies, **login})
    http_receiver.queued_responses = [401, 401, 401]
    assert "check the login" in output.send_test_notification()[1]
    output.run_worker()
    request = http_receiver.requests[-1]
    assert (request.method, request.json, output.details["problem"]) == ("PUT", {"on": False}, None)
    assert request.headers["Authorization"].startswith('Digest username="admin"')
