"""Tests of the receivers' feeds, Test button and faults, against an HTTP server and Mosquitto on loopback."""

import base64
import json
import lzma
import struct
from unittest.mock import Mock

import pytest
from paho.mqtt.publish import multiple as publish_messages

from tests.support.air_traffic import AIRLINER, AirTrafficFixture
from tests.support.messages import get_time_at
from tests.support.network import run_tcp_server
from tests.support.outputs import SECRET_TOKEN, SelfSignedCertificate, ThirdPartyBroker
from tests.support.polling import wait_until
from tests.support.workstation import assert_success
from workstation.services.receivers import adsb, remote_id
from workstation.services.receivers.remote_id_formats import MAX_PAYLOAD_BYTES, decode_remote_id_payload
from workstation.workers import receivers
from workstation.workers.receivers import ReceiverPoller, ReceiverWorker

DRAGONSYNC_MESSAGE = {"id": "drone-abc123", "lat": 51.5, "lon": -0.12, "alt": 90, "height": 30, "speed": 2}
DRAGONSYNC_MESSAGE |= {"pilot_lat": 51.49, "pilot_lon": -0.11, "observed_at": 1.0}
DRAGONSYNC_PAYLOADS = [json.dumps(DRAGONSYNC_MESSAGE | {"observed_at": time}) for time in (1.0, 2.0)]


class AircraftJsonServer:
    def __init__(self):
        self.status, self.body = 200, b""

    def __call__(self, connection):
        connection.recv(65536)
        connection.sendall(b"HTTP/1.0 %d X\r\n\r\n%b" % (self.status, self.body))

    def set_document(self, now, *aircraft):
        self.body = json.dumps({"now": now.timestamp(), "aircraft": aircraft}).encode()


@pytest.fixture
def adsb_server(site):
    """The server of receiver 1, at a site with a placed camera."""
    AirTrafficFixture(site)
    with run_tcp_server(server := AircraftJsonServer()) as port:
        source = {"kind": "adsb", "url": f"http://127.0.0.1:{port}/{SECRET_TOKEN}/aircraft.json"}
        assert_success(site.api.patch("/api/v1/receivers/1", json={"source": source}))
        yield server


def get_airspace(site):
    return assert_success(site.api.get("/api/v1/airspace"))


def make_dronescout_payload(serial_number=b"1596F350457", *, has_location=True, timestamp=1):
    structure = bytearray(920)
    struct.pack_into("<II20s", structure, 0, 2, 1, serial_number)
    struct.pack_into("<IfffddffIf", structure, 64, 2, 90, 3, 0, 51.501, -0.121, -1000, 95, 0, 35)
    struct.pack_into("<IIdd", structure, 808, 1, 0, 51.502, -0.122)
    structure[892], structure[894], structure[912] = bool(serial_number), has_location, bool(serial_number)
    data = {
        "MAC address": "60:60:1f:00:00:01",
        "timestamp": timestamp,
        "UASdata": base64.b64encode(structure).decode(),
    }
    return json.dumps({"protocol": 1.0, "data": data}).encode()


def test_worker_stores_nearby_airborne_aircraft_until_disabled(site, adsb_server, monkeypatch):
    monkeypatch.setattr(receivers, "SUPERVISION_INTERVAL_SECONDS", 0.02)
    entry, errors = AIRLINER.build_feed_entry(0), []
    unusable_entries = [{"alt_baro": "ground"}, {"lat": 53}, {"lat": None}, {"gs": "fast"}]
    entries = [entry | {"hex": f"00000{index}"} | fields for index, fields in enumerate(unusable_entries)]
    adsb_server.set_document(site.now, entry, *entries, {"hex": "123456"}, 7)
    with ReceiverWorker(site.database, lambda: site.now, errors.append):
        (aircraft,) = wait_until(lambda: get_airspace(site)["aircraft"])
        assert (aircraft["address"], aircraft["flight"], round(aircraft["speed"])) == ("400ABC", "SIM123", 80)
        assert_success(site.api.patch("/api/v1/receivers/1", json={"enabled": False}))
    assert (get_airspace(site)["aircraft"], errors) == ([], [])


def test_test_names_each_cause_and_raises_no_fault(site, adsb_server):
    def assert_test_result(is_passed, expected_detail):
        result = site.post_json("receivers/1/test")
        assert result["passed"] == is_passed and expected_detail in result["detail"]

    for offset_seconds, expected_detail in ((-2, "1 airborne"), (-90, "1 min old"), (20, "20 s ahead")):
        adsb_server.set_document(get_time_at(offset_seconds, site.now), AIRLINER.build_feed_entry(0))
        assert_test_result(offset_seconds == -2, expected_detail)
    for adsb_server.status, adsb_server.body, expected_detail in (
        (200, b"<html>", "not an aircraft.json"),
        (200, b" " * 2_100_000, "over the limit"),
        (200, b'{"now": 1e300, "aircraft": []}', "not an aircraft.json"),
        (200, json.dumps({"now": 0, "aircraft": [0] * 5001}).encode(), "limit of 5,000 aircraft"),
        (404, b"", "HTTP 404"),
    ):
        assert_test_result(False, expected_detail)
    site.advance_clock_to(get_time_at(120, site.now))
    assert site.list_items("alarms", kind="receiver_failing") == []
    browser = site.create_logged_in_client()
    pages = [browser.get(path).text for path in ("/receivers", "/api/v1/receivers", "/api/v1/audit")]
    assert all("HTTP 404" in page and SECRET_TOKEN not in page for page in pages)


def test_unexpected_error_fails_the_test_without_its_message(site, adsb_server, monkeypatch):
    monkeypatch.setattr(adsb, "parse_aircraft_json", Mock(side_effect=KeyError(SECRET_TOKEN)))
    assert site.post_json("receivers/1/test")["detail"] == "Skypicket could not read the feed (KeyError)"


def test_frozen_feed_raises_a_fault_until_it_recovers(site, adsb_server):
    poller = ReceiverPoller(site.database, lambda: site.now, receiver_id=1, revision=1)
    adsb_server.set_document(get_time_at(-30, site.now))
    poller.poll_once()
    site.advance_clock_to(get_time_at(60, site.now))
    (alarm,) = site.list_items("alarms", kind="receiver_failing")
    assert alarm["state"] == "ongoing" and alarm["reason"].startswith("Roof: The data is 30 s old")
    adsb_server.set_document(site.now)
    poller.poll_once()
    site.advance_clock_to(site.now)
    assert site.get_alarm(alarm["id"])["state"] == "cleared"


def test_remote_id_feed_reads_both_formats_and_names_failures(site, find_executable, tmp_path, monkeypatch):
    monkeypatch.setattr(remote_id, "LISTEN_SECONDS", 0.02)
    monkeypatch.setattr(remote_id, "TEST_LISTEN_SECONDS", 0.02)
    broker = ThirdPartyBroker(find_executable, tmp_path, SelfSignedCertificate("localhost", tmp_path))
    source = {"kind": "remote_id", "host": "127.0.0.1", "port": broker.port, "tls": False, "username": "ha"}
    site.post_json("receivers", name="Mast", source=source | {"password": "wrong"})
    poller = ReceiverPoller(site.database, lambda: site.now, receiver_id=1, revision=1)

    def publish(*messages):
        authentication = {"username": "ha", "password": SECRET_TOKEN}
        publish_messages(list(messages), "127.0.0.1", broker.port, auth=authentication)

    def poll_detail():
        poller.poll_once()
        return site.list_items("receivers")[0]["detail"]

    broker.start()
    try:
        assert "rejected the connection" in site.post_json("receivers/1/test")["detail"]
        assert_success(
            site.api.patch("/api/v1/receivers/1", json={"source": source | {"password": SECRET_TOKEN}})
        )
        publish(("wardragon/drone/old", json.dumps(DRAGONSYNC_MESSAGE | {"id": "retained"}), 1, True))
        assert "nothing yet" in poll_detail()
        publish(
            ("other", b"\xff", 1),
            *(("wardragon/drones", payload, 1) for payload in DRAGONSYNC_PAYLOADS),
            ("scout", make_dronescout_payload(has_location=False), 1),
            ("scout", lzma.compress(make_dronescout_payload(b"", timestamp=2) + b"\0"), 1),
        )
        wait_until(
            lambda: (
                poll_detail() and sum(bool(item["latitude"]) for item in get_airspace(site)["drones"]) == 2
            )
        )
        fields = ("serial_number", "latitude", "longitude", "height", "pilot_latitude", "pilot_longitude")
        assert [tuple(map(drone.get, fields)) for drone in get_airspace(site)["drones"]] == [
            ("1596F350457", 51.501, -0.121, 35, 51.502, -0.122),
            ("ABC123", 51.5, -0.12, 30, 51.49, -0.11),
        ]
        site.now = get_time_at(200, site.now)
        assert "no message" in poll_detail()
        publish(*(("wardragon/drones", payload, 1) for payload in DRAGONSYNC_PAYLOADS))  # A replay.
        wait_until(lambda: "0 drones" in poll_detail())
        assert get_airspace(site)["drones"] == []
        publish(("wardragon/service/availability", "offline", 1))
        wait_until(lambda: "offline" in poll_detail())
    finally:
        broker.kill()
    wait_until(lambda: "Connection refused" in poll_detail())


@pytest.mark.parametrize(
    "payload",
    [
        b"",
        b"online",
        b"{}",
        b"{",
        b'{"protocol": 1, "data": {"UASdata": "AAAA"}}',
        b'{"id": 1, "lat": 1, "lon": 1}',
    ],
)
def test_other_payloads_are_rejected(payload):
    with pytest.raises(ValueError):
        decode_remote_id_payload(payload)


def test_payload_limits_and_unknown_values():
    with pytest.raises(ValueError, match="over the limit"):
        decode_remote_id_payload(lzma.compress(b" " * (2 * MAX_PAYLOAD_BYTES), preset=0))
    assert (
        len(decode_remote_id_payload(2 * make_dronescout_payload() + b'{"protocol": 1.0, "status": {}}\n'))
        == 2
    )
    unknown_values = {"lat": 0, "lon": 0, "height": 0, "pilot_lat": float("nan"), "speed": "fast"}
    (message,) = decode_remote_id_payload(json.dumps(DRAGONSYNC_MESSAGE | unknown_values).encode())
    assert (message.position, message.height, message.pilot_position, message.speed) == (None,) * 4
