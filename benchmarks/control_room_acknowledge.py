"""Measure the latency of a click on Acknowledge, in Chromium with 16 live previews. The target is 200 ms."""

import argparse
import tempfile
import time
from pathlib import Path

from benchmarks.control_room_harness import (
    SimulatedNode,
    launch_chromium,
    print_latency_summary,
    run_workstation_process,
)

ARE_ALL_PREVIEWS_LIVE_SCRIPT = """(cameraCount) => [...document.querySelectorAll(".age")]
  .filter((ageLabel) => /^Live/.test(ageLabel.textContent)).length === cameraCount"""

# Resolves to the milliseconds from the click to the HTTP response, and to the update of the card.
TIME_ACKNOWLEDGEMENT_SCRIPT = """(card) => {
  const clickedAt = performance.now();
  const responseLatency = new Promise((resolve) => new PerformanceObserver((list, observer) => {
    const request = list.getEntries().find((entry) => entry.name.endsWith("/acknowledge"));
    if (request) resolve(request.responseEnd - clickedAt, observer.disconnect());
  }).observe({ type: "resource" }));
  const updateLatency = new Promise((resolve) => new MutationObserver(() => {
    if (card.classList.contains("handled")) resolve(performance.now() - clickedAt);
  }).observe(card, { attributes: true }));
  card.querySelector("button").click();
  return Promise.all([responseLatency, updateLatency]);
}"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cameras", type=int, default=16)
    parser.add_argument("--alarms", type=int, default=40)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as directory,
        run_workstation_process(Path(directory)) as workstation,
        SimulatedNode(workstation, options.cameras) as node,
        launch_chromium(workstation) as context,
    ):
        page = context.new_page()
        page.set_viewport_size({"width": 1920, "height": 1800})  # Only visible previews are live.
        page.goto("/")
        timings = []
        for alarm_id in range(1, options.alarms + 1):
            node.publish_drone_event(alarm_id)
            card = page.wait_for_selector(f"#alarm-{alarm_id}")
            time.sleep(0.4)
            page.wait_for_function(ARE_ALL_PREVIEWS_LIVE_SCRIPT, arg=options.cameras)
            timings.append(page.evaluate(TIME_ACKNOWLEDGEMENT_SCRIPT, card))
        print_latency_summary("Click to the HTTP response", [response_ms for response_ms, _ in timings])
        print_latency_summary(
            'Click to "Acknowledged by" on the card', [update_ms for _, update_ms in timings]
        )


if __name__ == "__main__":
    main()
