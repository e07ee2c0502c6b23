"""Several workstation processes on one PostgreSQL and one Mosquitto."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress

import httpx2
from pydantic import SecretStr
from websockets.sync.client import connect

from shared.media import Preview
from tests.support.messages import get_time_at, make_event, make_heartbeat, make_jpeg
from tests.support.network import find_free_port
from tests.support.polling import wait_until
from tests.support.workstation import USER_PASSWORD, FakeNode, on_both_databases
from workstation.clock import get_utc_now
from workstation.http.middleware import SESSION_COOKIE_NAME
from workstation.server.accounts import add_user
from workstation.services.process_registry import ProcessRegistry
from workstation.workers.alarms import run_alarm_timers


class WorkstationProcess:
    """A `skypicket workstation` subprocess, with an HTTP client for it."""

    def __init__(self, environment):
        self.url = f"http://127.0.0.1:{(port := find_free_port())}"
        command = [sys.executable, "-m", "skypicket", "workstation", "--port", str(port)]
        self.process = subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.DEVNULL)
        self.http = httpx2.Client(
            base_url=self.url, headers={"Origin": self.url}, trust_env=False, timeout=60
        )

    def is_healthy(self):
        assert self.process.poll() is None
        with suppress(httpx2.TransportError):
            return self.http.get("/healthz").is_success

    def list_items(self, collection, **filters):
        return self.http.get(f"/api/v1/{collection}", params=filters).raise_for_status().json()["items"]

    def open_websocket(self):
        headers = {
            "Cookie": f"{SESSION_COOKIE_NAME}={self.http.cookies[SESSION_COOKIE_NAME]}",
            "Origin": self.url,
        }
        websocket_url = f"{self.url.replace('http', 'ws')}/live?part=watch"
        return connect(websocket_url, additional_headers=headers, proxy=None, max_queue=None, close_timeout=0)


def receive_next_of_type(websocket, message_type):
    while not isinstance(message := websocket.recv(60), message_type):
        pass
    return message


def test_processes_share_one_site(postgres, mosquitto):
    """Three processes start concurrently on an empty database.

    Two share a subscription group; the third has its own, and receives every message.
    """
    database_url = postgres.create_database()
    environment = mosquitto.environment | {"SKYPICKET_DATABASE_URL": database_url.replace("+psycopg", "")}
    separate_group = {"SKYPICKET_BROKER_GROUP": "separate"}
    node = FakeNode(mosquitto.issue_node_credentials(FakeNode.ID))
    with ExitStack() as stack:
        workstations = [WorkstationProcess(environment | overrides) for overrides in ({}, {}, separate_group)]
        for workstation in workstations:
            stack.callback(workstation.process.wait)
            stack.callback(workstation.process.kill)
        stack.enter_context(node.client)
        wait_until(
            lambda: (
                node.client.is_connected and all(workstation.is_healthy() for workstation in workstations)
            ),
            180,
        )
        settings = mosquitto.make_settings(database_url=SecretStr(database_url))
        add_user(settings, name="Ana", role="administrator", password=USER_PASSWORD)
        workstations[0].http.post("/sign-in", data={"name": "Ana", "password": USER_PASSWORD})
        for workstation in workstations[1:]:
            workstation.http.cookies = workstations[0].http.cookies
        websockets = [stack.enter_context(workstation.open_websocket()) for workstation in workstations]

        now = get_utc_now()
        events = [
            make_event(-index / 10, start=now, camera="AB"[index % 3 % 2], area="Yard") for index in range(30)
        ]
        for event in events * 2:
            node.send_message(event)
        for event in events:
            node.send_until_committed(event)
        for websocket in websockets:
            wait_until(
                lambda websocket=websocket: (
                    json.loads(receive_next_of_type(websocket, str))["banner_text"] == "Drone at Yard"
                )
            )
        for workstation in workstations:
            [alarm] = workstation.list_items("alarms", kind="drone")
            assert workstation.http.get(alarm["snapshot_url"]).is_success
            assert len(workstation.list_items("detections")) == len(events)
            assert "skypicket_events_committed_total 0.0" not in workstation.http.get("/metrics").text
            assert "skypicket_storage_failures_total 0.0" in workstation.http.get("/metrics").text
        change_types = [
            entry["what"] for entry in workstations[0].list_items(f"alarms/{alarm['id']}/timeline")
        ]
        assert change_types.count("Raised") == 1

        def is_leased_for_both():
            node.send_message(make_heartbeat("A", "B"))
            leased_cameras = [sorted(commands.previews.cameras) for commands in node.received_commands[-3:]]
            return leased_cameras == [["A", "B"]] * 3

        camera_ids = {camera["name"]: camera["id"] for camera in workstations[0].list_items("cameras")}
        for websocket, camera in zip(websockets, "AB", strict=False):
            websocket.send(json.dumps({"cameras": [camera_ids[camera]]}))
        wait_until(is_leased_for_both)
        for websocket, camera in zip(websockets, "AB", strict=False):
            node.send_message(
                Preview(camera=camera, time=now, sent_at=now, width=9, height=9, jpeg=make_jpeg(1))
            )
            assert (
                json.loads(receive_next_of_type(websocket, bytes).partition(b"\n")[0])["camera"]
                == camera_ids[camera]
            )

        workstations[0].process.send_signal(signal.SIGKILL)
        workstations[2].process.send_signal(signal.SIGKILL)
        node.send_until_committed(make_event(0, start=get_utc_now(), camera="Roof"))
        assert [alarm["area"] for alarm in workstations[1].list_items("alarms", kind="drone")] == [
            "Roof",
            "Yard",
        ]


def simulate_processes(site, connection_states, start_second, end_second, *, send_heartbeats=True):
    """Run the alarm timers every 5 s for each process, and return each alarm's kind and state.

    `connection_states` maps each process's registry to whether it is connected to the broker.
    """
    for second in range(start_second, end_second, 5):
        site.now = get_time_at(second)
        if send_heartbeats:
            site.ingest_messages(make_heartbeat("Gate"))
        for registry, connected in connection_states.items():
            registry.publish_status(connected=connected, requested_widths={}, now=site.now)
            with site.database.open_read_session() as session:
                broker_state = registry.get_site_broker_state(session, site.now)
            run_alarm_timers(site.database, broker_state=broker_state, now=site.now)
    return [(alarm["kind"], alarm["state"]) for alarm in site.list_items("alarms")]


@on_both_databases
def test_broker_lost_alarm_requires_all_processes_disconnected(site):
    first_registry, second_registry = ProcessRegistry(site.database), ProcessRegistry(site.database)
    assert simulate_processes(site, {first_registry: True, second_registry: False}, 0, 50) == []
    assert simulate_processes(
        site, {first_registry: True, second_registry: False}, 50, 80, send_heartbeats=False
    ) == [("node_silent", "ongoing")]
    assert simulate_processes(site, {second_registry: False}, 80, 100, send_heartbeats=False)[1] == (
        "broker_lost",
        "ongoing",
    )
    assert simulate_processes(site, {first_registry: True, second_registry: False}, 100, 140) == [
        ("node_silent", "cleared"),
        ("broker_lost", "cleared"),
    ]


def test_database_outage_does_not_count_as_node_silence(site):
    connection_states = {ProcessRegistry(site.database): True}
    simulate_processes(site, connection_states, 0, 50)
    assert simulate_processes(site, connection_states, 200, 225, send_heartbeats=False) == []
    assert simulate_processes(site, connection_states, 225, 240, send_heartbeats=False) == [
        ("node_silent", "ongoing")
    ]
