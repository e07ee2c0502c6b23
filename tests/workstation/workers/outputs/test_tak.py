"""Tests of the TAK output against a TCP server that records Cursor-on-Target events."""

import base64
from xml.etree import ElementTree

import pymap3d
import pytest
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, pkcs12

from tests.support.messages import get_time_at, make_event, make_heartbeat
from tests.support.network import run_tcp_server
from tests.support.outputs import SECRET_TOKEN, SelfSignedCertificate
from tests.support.polling import wait_until
from tests.support.workstation import assert_success

ORIGIN = (51.5, -0.12, 0)
WEST, EAST = 'West <&"> mast', "East"


class FakeTakServer:
    def __init__(self):
        self.received_bytes, self.connections = b"", []

    def __call__(self, connection):
        self.connections.append(connection)
        connection.sendall(b'<event uid="other-client"/>')
        while data := connection.recv(65536):
            self.received_bytes += data

    def pop_drone_events(self, output):
        """Return and clear the drone events received. A test marker confirms that all have arrived."""
        assert output.send_test_notification()[0] == "delivered"
        output.worker.close()
        wait_until(lambda: b"TEST" in self.received_bytes and self.received_bytes.endswith(b"</event>"))
        documents, self.received_bytes = self.received_bytes.split(b"<?xml")[1:], b""
        events = [ElementTree.fromstring(b"<?xml" + document) for document in documents]
        return [event for event in events if event.get("type") == "a-u-A-M-H-Q"]


def make_centred_event(second, camera, **fields):
    """Return an event with one drone at the image centre, during the 2 s up to `second`."""
    event = make_event(
        *(second - step / 5 for step in range(9, -1, -1)), camera=camera, area="Yard", **fields
    )
    track = event.tracks[0]
    detections = [detection.model_copy(update={"box": (319, 179, 2, 2)}) for detection in track.detections]
    return event.model_copy(update={"tracks": [track.model_copy(update={"detections": detections})]})


@pytest.fixture
def drone_position(site):
    """Set the poses of two cameras 100 m apart, aimed at a point 150 m north and 40 m up; return it."""
    site.now = get_time_at(-10)
    site.ingest_messages(make_heartbeat(WEST, EAST))
    drone = pymap3d.enu2geodetic(0, 150, 40, *ORIGIN)
    for camera in site.list_items("cameras"):
        latitude, longitude, _ = pymap3d.enu2geodetic(50 if camera["name"] == EAST else -50, 0, 0, *ORIGIN)
        heading, tilt, _ = pymap3d.geodetic2aer(*drone, latitude, longitude, 0)
        pose = {"position": f"{latitude:.8f}, {longitude:.8f}", "height": 0, "ground_altitude": 60}
        pose |= {"heading": heading, "tilt": tilt, "field_of_view": 60, "pointing_error": 0.2}
        assert_success(site.api.put(f"/api/v1/cameras/{camera['id']}/placement", json=pose))
    site.now = get_time_at(0)
    return drone


@pytest.fixture
def server():
    return FakeTakServer()


@pytest.fixture
def output(make_output, server):
    with run_tcp_server(server) as port:
        yield make_output({"kind": "tak", "host": "127.0.0.1", "port": port, "tls": False}, simulated=True)


def test_triangulated_drone_is_sent_with_one_uid_until_stale(
    site, drone_position, server, output, http_receiver, make_webhook_output
):
    webhook_output = make_webhook_output()
    site.ingest_messages(make_centred_event(0, WEST), make_centred_event(0, EAST))
    output.run_worker()
    site.replay_events(make_centred_event(2, WEST), make_centred_event(2, EAST))
    output.run_worker()
    events = server.pop_drone_events(output)
    assert len({event.get("uid") for event in events}) == 1
    assert [events[0].get("stale"), events[-1].get("stale")] == [
        f"2027-01-02T03:00:{second}.000Z" for second in (10, 12)
    ]
    assert (events[-1].get("how"), events[-1].get("opex")) == ("m-f", None)
    point = {name: float(value) for name, value in events[-1].find("point").items()}
    assert (point["lat"], point["lon"]) == pytest.approx(drone_position[:2], abs=1e-5)
    assert point["hae"] == pytest.approx(100, abs=1)
    assert 0 < point["ce"] < 30

    webhook_output.flush_queue()
    data = http_receiver.requests[0].json["data"]
    assert "Where to look: 158 m north" in data["text"]
    assert data["where"]["positions"][0]["latitude"] == point["lat"]
    site.now = get_time_at(12)
    output.run_worker()
    assert server.pop_drone_events(output) == []


def test_single_camera_sends_bearing_at_camera_position(site, drone_position, server, output):
    site.ingest_messages(make_centred_event(0, WEST, simulated=True))
    output.run_worker()
    event = server.pop_drone_events(output)[0]
    assert (event.get("how"), event.get("opex"), event.find("detail/sensor").get("azimuth")) == (
        "m-i",
        "s",
        "18",
    )
    assert event.find("detail/contact").get("callsign").startswith("SIMULATED")
    assert f"this point is the camera {WEST}." in event.findtext("detail/remarks")
    assert float(event.find("point").get("lat")) == pytest.approx(ORIGIN[0])
    assert float(event.find("point").get("ce")) > 163


def test_stale_suppressed_and_unlocated_drones_are_not_sent(site, drone_position, server, output):
    site.ingest_messages(make_centred_event(0, WEST), make_event(0, camera="Unplaced"))
    site.now = get_time_at(15)
    site.ingest_messages(make_centred_event(15, EAST, suppressed=True))
    output.flush_queue()
    assert server.pop_drone_events(output) == []
    assert [delivery["detail"] for delivery in output.deliveries if delivery["alarm_id"]] == [
        "The drone's last position is stale",
        "None of the alarm's cameras has a position on the map",
    ]


def test_channel_detects_disconnection_and_reconnects(server, output):
    output.run_worker()
    wait_until(lambda: server.connections)[0].shutdown(2)
    wait_until(lambda: output.run_worker() or output.details["problem"])
    output.run_worker()
    assert output.details["problem"] is None
    wait_until(lambda: len(server.connections) == 2)


def test_mutual_tls_works_with_pkcs12_files(site, drone_position, server, make_output, tmp_path):
    server_certificate = SelfSignedCertificate("takserver", tmp_path)
    client_certificate = SelfSignedCertificate("skypicket", tmp_path)

    def encode_pkcs12(*content):
        encrypted_bytes = pkcs12.serialize_key_and_certificates(
            b"", *content, BestAvailableEncryption(SECRET_TOKEN.encode())
        )
        return base64.b64encode(encrypted_bytes).decode()

    with run_tcp_server(
        server, server_certificate.create_server_context(client_certificate=client_certificate)
    ) as port:
        target = {"kind": "tak", "host": "127.0.0.1", "port": port, "certificate_password": SECRET_TOKEN}
        target["ca"] = encode_pkcs12(None, None, [server_certificate.certificate])
        output = make_output(target)
        assert output.send_test_notification()[1].startswith(
            "The server's certificate is not trusted: IP address mismatch"
        )
        output.update_output(target=(target := target | {"server_name": "takserver"}))
        wait_until(
            lambda: (
                output.send_test_notification() and "client certificate" in (output.details["problem"] or "")
            )
        )

        target["certificate"] = encode_pkcs12(client_certificate.key, client_certificate.certificate, None)
        assert output.update_output(target=target | {"certificate_password": "wrong"}).status_code == 400
        assert_success(output.update_output(target=target))
        site.ingest_messages(make_centred_event(0, WEST))
        output.run_worker()
        assert server.pop_drone_events(output)


def test_plain_tcp_to_tls_port_is_reported_as_failed(server, make_output, tmp_path, monkeypatch):
    monkeypatch.setattr("workstation.services.outputs.channels.tak.REJECTION_WAIT_SECONDS", 60)
    with run_tcp_server(server, SelfSignedCertificate("takserver", tmp_path).create_server_context()) as port:
        output = make_output({"kind": "tak", "host": "127.0.0.1", "port": port, "tls": False})
        assert output.send_test_notification() == (
            "failed",
            "Connection closed: check the port, TLS and the client certificate",
        )
