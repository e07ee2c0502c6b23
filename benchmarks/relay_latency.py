"""Measure the latency from an event's publication to a closed relay, over Modbus TCP and over HTTP.

The target is 200 ms at the 95th percentile. The workstation is a real process; the relays are on loopback.
"""

import argparse
import random
import tempfile
import time
from pathlib import Path

import httpx2

from benchmarks.control_room_harness import (
    SimulatedNode,
    get_session_headers,
    print_latency_summary,
    run_workstation_process,
)
from tests.support.outputs import HttpReceiver
from tests.support.polling import wait_until
from tests.support.relays import ModbusRelay


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cameras", type=int, default=16, help="number of cameras that each track a bird")
    parser.add_argument("--alarms", type=int, default=100)
    options, rng = parser.parse_args(), random.Random(0)
    with (
        tempfile.TemporaryDirectory() as directory,
        ModbusRelay() as modbus_relay,
        HttpReceiver() as http_relay,
        run_workstation_process(Path(directory), {"no_proxy": "*"}) as workstation,
        SimulatedNode(workstation, options.cameras) as node,
        httpx2.Client(
            base_url=f"{workstation.url}/api/v1", headers=get_session_headers(workstation), trust_env=False
        ) as api,
    ):
        http_target = {
            "kind": "http_relay",
            "url": f"{http_relay.url}/on",
            "off_url": f"{http_relay.url}/off",
        }
        for target in (modbus_relay.target, http_target):
            output_filter = {"kinds": ["drone"], "simulated": True}
            body = {"name": target["kind"], "target": target, "filter": output_filter}
            api.post("/outputs", json=body).raise_for_status()

        def are_relays_set(is_on: bool) -> bool:
            return modbus_relay.coils[0] == http_relay.requests[-1].path.endswith("/on") == is_on

        wait_until(lambda: http_relay.requests and modbus_relay.connections)
        modbus_latencies_ms, http_latencies_ms = [], []
        for alarm_id in range(1, options.alarms + 1):
            time.sleep(rng.uniform(0.1, 0.3))
            request_count, published_at = len(http_relay.requests), node.publish_drone_event(alarm_id)
            wait_until(lambda: are_relays_set(True))
            request = next(item for item in http_relay.requests[request_count:] if item.path.endswith("/on"))
            modbus_latencies_ms.append(1000 * (modbus_relay.writes[-1][2] - published_at))
            http_latencies_ms.append(1000 * (request.received_at - published_at))
            api.post(f"/alarms/{alarm_id}/acknowledge").raise_for_status()
            wait_until(lambda: are_relays_set(False))
    print_latency_summary("Publication to the Modbus coil", modbus_latencies_ms)
    print_latency_summary("Publication to the HTTP relay", http_latencies_ms)


if __name__ == "__main__":
    main()
