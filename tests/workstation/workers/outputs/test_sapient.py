"""Tests of the SAPIENT output against a fusion node on loopback that validates every message."""

import socket
import uuid

import pymap3d
import pytest
from google.protobuf.json_format import ParseDict
from sapient_msg.bsi_flex_335_v2_0.sapient_message_pb2 import SapientMessage
from sapient_msg_pydantic.bsi_flex_335_v2_0.sapient_message import SapientMessage as ValidatedMessage
from ulid import ULID

from tests.support.messages import get_time_at, make_event, make_heartbeat
from tests.support.network import run_tcp_server
from tests.support.outputs import SelfSignedCertificate
from tests.support.polling import wait_until
from tests.support.workstation import assert_success
from workstation.services.outputs.channels import base, sapient

ORIGIN = (51.5, -0.12, 0)
DRONE = pymap3d.enu2geodetic(0, 150, 40, *ORIGIN)
SERVER_ID = str(uuid.uuid4())


class FakeFusionNode:
    """Records messages, and answers each type in `replies` with that content."""

    def __init__(self):
        self.messages, self.connection = [], None
        self.replies = {"registration": {"registration_ack": {"acceptance": True}}}

    def __call__(self, connection):
        self.connection, stream = connection, connection.makefile("rb")
        while prefix := stream.read(4):
            self.messages.append(
                message := SapientMessage.FromString(stream.read(int.from_bytes(prefix, "little")))
            )
            if reply := self.replies.get(message.WhichOneof("content")):
                self.send_message(reply)

    def send_message(self, content):
        payload = ParseDict({"node_id": SERVER_ID, **content}, SapientMessage()).SerializeToString()
        for part in (len(payload).to_bytes(4, "little"), payload[:5], payload[5:]):
            self.connection.sendall(part)

    def list_contents(self, name):
        return [getattr(message, name) for message in self.messages if message.HasField(name)]

    def wait_for_contents(self, name, count, output):
        wait_until(lambda: len(self.list_contents(name)) >= count or output.run_worker())
        return self.list_contents(name)


@pytest.fixture(autouse=True)
def shorten_rejection_wait(monkeypatch):
    monkeypatch.setattr(sapient, "REJECTION_WAIT_SECONDS", 0.02)


@pytest.fixture
def server():
    yield (server := FakeFusionNode())
    for message in server.messages:
        ValidatedMessage.from_pb2(message).to_pb2()


@pytest.fixture
def output(site, make_output, server):
    """An output for two cameras 100 m apart that are aimed at `DRONE`. West is the node's location."""
    site.now = get_time_at(-10)
    for name, east in (("West", -50), ("East", 50)):
        site.ingest_messages(make_heartbeat(name))
        latitude, longitude, _ = pymap3d.enu2geodetic(east, 0, 0, *ORIGIN)
        heading, tilt, _ = pymap3d.geodetic2aer(*DRONE, latitude, longitude, 0)
        pose = {"position": f"{latitude:.8f}, {longitude:.8f}", "height": 0, "ground_altitude": 60}
        pose |= {"heading": heading, "tilt": tilt, "field_of_view": 60, "pointing_error": 0.2}
        assert_success(site.api.put(f"/api/v1/cameras/{1 + (east > 0)}/placement", json=pose))
    site.now = get_time_at(0)
    site.ingest_messages(make_heartbeat("West", "East"))
    with run_tcp_server(server) as port:
        yield make_output({"kind": "sapient", "host": "127.0.0.1", "port": port, "tls": False})


def make_centred_event(second, camera, **fields):
    event = make_event(
        *(second - step / 5 for step in range(9, -1, -1)), camera=camera, area="Yard", **fields
    )
    detections = [item.model_copy(update={"box": (319, 179, 2, 2)}) for item in event.tracks[0].detections]
    return event.model_copy(
        update={"tracks": [event.tracks[0].model_copy(update={"detections": detections})]}
    )


def test_site_registers_and_reports_each_view(site, server, output):
    state, detail = output.send_test_notification()
    status = server.wait_for_contents("status_report", 1, output)[0]
    assert (state, detail) == ("delivered", f"Registered as node {server.messages[0].node_id}")
    assert server.messages[0].registration.icd_version == "BSI Flex 335 v2.0"
    assert (status.system, status.info, len(status.coverage)) == (status.SYSTEM_OK, status.INFO_NEW, 2)
    apex, *arc = status.coverage[0].location_list.locations
    assert (apex.x, apex.y) == (status.node_location.x, status.node_location.y)
    left, right = (pymap3d.geodetic2aer(end.y, end.x, 0, apex.y, apex.x, 0)[0] for end in (arc[0], arc[-1]))
    assert (left, right) == pytest.approx((347.6, 49.2), abs=0.3)

    site.post_json("suppressions/shelves", camera_id=2, reason="Repair", minutes=5)
    wait_until(lambda: output.run_worker() or server.list_contents("status_report")[-1].obscuration)
    status = server.list_contents("status_report")[-1]
    assert (status.system, status.field_of_view) == (status.SYSTEM_WARNING, status.coverage[0])
    assert [entry.status_value for entry in status.status] == ["East: shelved"]
    output.worker.close()
    wait_until(lambda: server.list_contents("status_report")[-1].system == status.SYSTEM_GOODBYE)


def test_object_id_survives_triangulation_and_restart_until_lost(site, server, output):
    site.ingest_messages(make_centred_event(0, "West"))
    bearing = server.wait_for_contents("detection_report", 1, output)[0]
    assert (bearing.range_bearing.azimuth, bearing.range_bearing.elevation) == pytest.approx(
        (18.4, 14.2), abs=0.1
    )
    assert bearing.classification[0].sub_class[0].type == "UAV Rotary Wing"

    output.worker.close()
    output.recreate_worker()
    site.replay_events(make_centred_event(2, "West"), make_centred_event(2, "East"))
    location = server.wait_for_contents("detection_report", 2, output)[1].location
    assert (location.y, location.x) == pytest.approx(DRONE[:2], abs=1e-5)
    assert location.z == pytest.approx(100, abs=1)
    site.now = get_time_at(10)
    reports = server.wait_for_contents("detection_report", 3, output)
    assert [(report.object_id, report.state) for report in reports] == [
        (bearing.object_id, state) for state in ("", "", "lost")
    ]
    assert len({message.node_id for message in server.messages}) == 1


def test_bearing_from_another_position_than_the_node_is_sent_as_a_location(site, server, output):
    site.ingest_messages(make_centred_event(0, "East"))
    location = server.wait_for_contents("detection_report", 1, output)[0].location
    camera = pymap3d.enu2geodetic(50, 0, 0, *ORIGIN)
    assert pymap3d.geodetic2aer(location.y, location.x, 0, *camera)[0] == pytest.approx(341.6, abs=0.1)
    assert location.y_error > location.x_error > 10


def test_swarm_is_paced_and_takes_turns(site, server, output, monkeypatch):
    monkeypatch.setattr(sapient, "MAX_DETECTIONS_PER_REFRESH", 2)
    site.ingest_messages(make_event(-1, 0, drone_count=3, camera="West"))
    reports = server.wait_for_contents("detection_report", 3, output)
    assert len({report.object_id for report in reports[:3]}) == 3
    times = [
        message.timestamp.ToMilliseconds()
        for message in server.messages
        if message.HasField("detection_report")
    ]
    assert min(times[1] - times[0], times[2] - times[1]) >= 80


def test_only_requests_for_registration_and_status_are_accepted(server, output):
    output.run_worker()
    tasks = [
        {"command": {"mode_change": "Other"}},
        {"command": {"request": "Reset"}},
        {"command": {"request": "Status"}, "region": [{"region_name": "North"}]},
        {"command": {"request": "Status"}, "control": "CONTROL_STOP"},
        {"command": {"request": "Registration"}},
    ]
    task_ids = [str(ULID()) for _ in tasks]
    server.send_message({"destination_id": SERVER_ID, "task": {"task_id": str(ULID())}})
    server.send_message({"task": {"task_id": "1"}})
    for task_id, task in zip(task_ids, tasks, strict=True):
        server.send_message({"task": {"task_id": task_id, "control": "CONTROL_START", **task}})
    server.wait_for_contents("registration", 2, output)
    assert [(ack.task_id, ack.task_status, len(ack.reason)) for ack in server.list_contents("task_ack")] == [
        *((task_id, 2, 1) for task_id in task_ids[:-1]),
        (task_ids[-1], 1, 0),
    ]
    assert len(server.list_contents("error")) == 1


def test_node_registers_again_after_a_disconnection(server, output):
    server.wait_for_contents("status_report", 1, output)
    server.connection.shutdown(socket.SHUT_RDWR)
    server.wait_for_contents("registration", 2, output)
    assert [delivery["state"] for delivery in output.deliveries] == ["delivered", "failed", "delivered"]


@pytest.mark.parametrize(
    ("replies", "expected_detail"),
    [
        ({"registration": None}, "no RegistrationAck"),
        (
            {"registration": {"registration_ack": {"acceptance": False, "ack_response_reason": ["Unknown"]}}},
            "rejected the registration: Unknown",
        ),
        ({"status_report": {"error": {"error_message": ["Clock skew"]}}}, "rejected a message: Clock skew"),
    ],
)
def test_failure_names_its_cause(server, output, monkeypatch, replies, expected_detail):
    monkeypatch.setattr(base, "RESPONSE_TIMEOUT_SECONDS", 0.2 if None in replies.values() else 15)
    monkeypatch.setattr(sapient, "REJECTION_WAIT_SECONDS", 15)
    server.replies |= replies
    state, detail = output.send_test_notification()
    assert state == "failed" and expected_detail in detail
    assert output.details["failing_since"]


def test_other_protocol_is_named_and_tls_works(make_output, server, tmp_path):
    with run_tcp_server(lambda peer: (peer.sendall(b"HTTP/1.1 400\r\n"), peer.makefile("rb").read())) as port:
        output = make_output({"kind": "sapient", "host": "127.0.0.1", "port": port, "tls": False}, "HTTP")
        assert "not a SAPIENT message" in output.send_test_notification()[1]
    certificate, node_id = SelfSignedCertificate("fusion", tmp_path), str(uuid.uuid4())
    with run_tcp_server(server, certificate.create_server_context()) as port:
        target = {"kind": "sapient", "host": "127.0.0.1", "port": port, "node_id": node_id.upper()}
        output = make_output(target | {"ca": certificate.certificate_pem, "server_name": "fusion"})
        assert output.send_test_notification() == (
            "delivered",
            f"Registered as node {node_id}, but no camera is placed, so no drone can be reported",
        )
