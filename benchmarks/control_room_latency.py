"""Measure the latency from an event's publication to its alarm in each of 20 browsers.

The target is 100 ms at the 95th percentile. Twenty Chromium pages would compete with the workstation for CPU,
so by default one browser is real. The others are WebSocket clients with the dashboard's subscriptions,
previews included.
"""

import argparse
import asyncio
import json
import random
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import httpx2
from websockets.asyncio.client import connect

from benchmarks.control_room_harness import (
    SimulatedNode,
    WorkstationProcess,
    get_dashboard_websocket_url,
    get_session_headers,
    launch_chromium,
    print_latency_summary,
    run_workstation_process,
)

WARM_UP_SECONDS = 5

RECORD_ARRIVALS_SCRIPT = """() => {
  window.arrivals = {};
  const recordArrivals = () => {
    for (const card of document.querySelectorAll(".card")) arrivals[card.id] ??= Date.now() / 1000;
  };
  new MutationObserver(recordArrivals)
    .observe(document.getElementById("live"), { childList: true, subtree: true });
}"""


def record_websocket_arrivals(
    workstation: WorkstationProcess, client_count: int, camera_count: int, last_card_id: str
) -> list[dict[str, float]]:
    """Return, per client, the Unix time at which each alarm card arrived, up to `last_card_id`."""

    async def run_client() -> dict[str, float]:
        arrival_times: dict[str, float] = {}
        url, headers = get_dashboard_websocket_url(workstation), get_session_headers(workstation)
        async with connect(url, additional_headers=headers, proxy=None) as socket:
            await socket.send(json.dumps({"cameras": list(range(1, camera_count + 1))}))
            while last_card_id not in arrival_times:
                if isinstance(message := await socket.recv(), str):
                    now = time.time()
                    arrival_times = dict.fromkeys(re.findall(r"alarm-\d+", message), now) | arrival_times
        return arrival_times

    async def run_all_clients() -> list[dict[str, float]]:
        return await asyncio.wait_for(asyncio.gather(*(run_client() for _ in range(client_count))), 600)

    return asyncio.run(run_all_clients())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--browsers", type=int, default=20)
    parser.add_argument(
        "--chromium", type=int, default=1, help="number of browsers that are real Chromium pages"
    )
    parser.add_argument("--cameras", type=int, default=4, help="number of live previews in each browser")
    parser.add_argument("--alarms", type=int, default=60)
    options = parser.parse_args()
    last_card_id, rng = f"alarm-{options.alarms}", random.Random(0)
    with (
        tempfile.TemporaryDirectory() as directory,
        ProcessPoolExecutor(1, get_context("spawn")) as pool,
        run_workstation_process(Path(directory)) as workstation,
        SimulatedNode(workstation, options.cameras) as node,
        launch_chromium(workstation) as context,
        httpx2.Client(headers=get_session_headers(workstation), trust_env=False) as api,
    ):
        pages = [context.new_page() for _ in range(options.chromium)]
        for page in pages:
            page.goto("/")
            page.evaluate(RECORD_ARRIVALS_SCRIPT)
        websocket_arrivals = pool.submit(
            record_websocket_arrivals,
            workstation,
            options.browsers - options.chromium,
            options.cameras,
            last_card_id,
        )
        time.sleep(WARM_UP_SECONDS)
        publish_times = {}
        for alarm_id in range(1, options.alarms + 1):
            publish_times[f"alarm-{alarm_id}"] = node.publish_drone_event(alarm_id)
            time.sleep(rng.uniform(0.2, 0.4))
            api.post(f"{workstation.url}/api/v1/alarms/{alarm_id}/acknowledge").raise_for_status()
            time.sleep(rng.uniform(0.1, 0.3))
        for page in pages:
            page.wait_for_selector(f"#{last_card_id}")
        for label, arrivals_per_client in (
            ("Publication to a WebSocket client", websocket_arrivals.result()),
            ("Publication to the card in Chromium's page", [page.evaluate("arrivals") for page in pages]),
        ):
            if arrivals_per_client:
                print_latency_summary(
                    label,
                    [
                        1000 * (arrival_times[card_id] - published_at)
                        for arrival_times in arrivals_per_client
                        for card_id, published_at in publish_times.items()
                    ],
                )


if __name__ == "__main__":
    main()
