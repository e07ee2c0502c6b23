"""Injection of a seeded fault schedule while nodes publish events and a client acknowledges alarms.

The seed determines the faults' kinds, order and durations, but not the processes' state at each fault.
"""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import httpx2

from tests.support.polling import wait_until

RECOVERY_TIMEOUT_SECONDS = 900  # Long enough that only a failed recovery reaches it.
MAX_FAULT_INTERVAL_SECONDS = 0.6
MAX_DISK_FAULT_SECONDS = 4
LONG_BLACK_HOLE_SECONDS = 25  # Exceeds the keepalive timeout at both ends of the connection.


class InjectedFault(NamedTuple):
    kind: str
    component: object
    inject: Callable[[], object]
    recover: Callable[[], object]
    duration_seconds: float
    is_site_outage: bool = False


class AcknowledgerThread(threading.Thread):
    """Acknowledges drone alarms, and records in `acknowledged_ids` each one for which the API succeeded."""

    def __init__(self, api):
        super().__init__(daemon=True)
        self.api, self.acknowledged_ids, self.stop_event = api, [], threading.Event()

    def run(self):
        while not self.stop_event.wait(0.25):
            with suppress(httpx2.HTTPError):
                response = self.api.get(
                    "/alarms", params={"kind": "drone", "acknowledged": False, "limit": 1}
                )
                for alarm in response.raise_for_status().json()["items"]:
                    self.api.post(f"/alarms/{alarm['id']}/acknowledge").raise_for_status()
                    self.acknowledged_ids.append(alarm["id"])


def generate_fault_schedule(harness, rng, fault_count):
    """Return `fault_count` shuffled faults. Every kind occurs once before any is repeated."""

    def make_node_faults():
        node, duration_seconds = rng.choice(harness.nodes), rng.uniform(0, 1.5)
        black_hole_seconds = (
            LONG_BLACK_HOLE_SECONDS if fault_count >= 100 and rng.random() < 0.05 else duration_seconds
        )
        start_black_hole = lambda: setattr(node.proxy, "is_black_hole", True)  # noqa: E731
        return [
            InjectedFault("node killed", node, node.kill, node.start, duration_seconds / 3),
            InjectedFault(
                "link reset",
                node.proxy,
                node.proxy.reject_connections,
                node.proxy.reset_connections,
                duration_seconds + 0.1,
            ),
            InjectedFault(
                "link black-holed",
                node.proxy,
                start_black_hole,
                node.proxy.reset_connections,
                black_hole_seconds,
            ),
        ]

    def make_site_faults():
        targets = [("workstation killed", harness.workstation, harness.workstation.kill)]
        if harness.postgres:
            targets += [
                ("database killed", harness.postgres, harness.postgres.kill),
                ("broker killed", harness.broker, harness.broker.kill),
                ("broker wiped", harness.broker, harness.broker.reset_files),
            ]
        workstation = harness.workstation
        disk_faults = [("writes refused", workstation, workstation.refuse_writes, workstation.allow_writes)]
        if harness.volume:
            # A fault ends any other on its component, so PostgreSQL is never started on a full disk.
            component = harness.postgres or harness.volume
            disk_faults.append(("disk full", component, harness.volume.fill_space, harness.free_disk_space))
        return [
            InjectedFault(kind, component, inject, component.start, rng.uniform(0, 0.5), True)
            for kind, component, inject in targets
        ] + [InjectedFault(*fault, rng.uniform(1, MAX_DISK_FAULT_SECONDS), True) for fault in disk_faults]

    faults = []
    while len(faults) < fault_count:
        site_faults = make_site_faults()
        node_faults = [
            fault for _ in range(len(site_faults) * 2 if faults else 1) for fault in make_node_faults()
        ]
        faults += rng.sample(site_faults + node_faults, len(site_faults + node_faults))
    return faults[:fault_count]


def run_fault_injection(harness, *, fault_count, event_count, seed):
    """Run the schedule, then drain all outboxes. Return fault counts by kind and acknowledged alarm ids."""
    rng, acknowledger = random.Random(seed), AcknowledgerThread(harness.api)
    active_faults, fault_counts = {}, Counter()
    quota = acknowledged_count_at_outage = 0

    def raise_quota(min_quota):
        nonlocal quota
        quota = max(quota, min_quota)
        for node in harness.nodes:
            node.set_event_quota(-(-quota // len(harness.nodes)))

    def recover_faults_until(condition):
        def recover_and_check():
            harness.assert_no_crashes()
            for component, (fault, recover_at) in list(active_faults.items()):
                if time.monotonic() >= recover_at:
                    fault.recover()
                    del active_faults[component]
            return condition()

        wait_until(recover_and_check, RECOVERY_TIMEOUT_SECONDS)

    def is_site_operational():
        """Return True once the site has recovered: an alarm was acknowledged after the last outage."""
        if all(node.is_drained() for node in harness.nodes):
            raise_quota(quota + 10 * len(harness.nodes))  # One more incursion, and so a new alarm, per node.
        return len(acknowledger.acknowledged_ids) > acknowledged_count_at_outage

    harness.start_processes()
    acknowledger.start()
    try:
        for fault_number, fault in enumerate(generate_fault_schedule(harness, rng, fault_count), 1):
            if fault.is_site_outage or fault_number == 1:
                recover_faults_until(is_site_operational)
            raise_quota(max(quota + len(harness.nodes), event_count * fault_number // fault_count))
            inject_at = time.monotonic() + rng.uniform(0, MAX_FAULT_INTERVAL_SECONDS)
            recover_faults_until(lambda inject_at=inject_at: time.monotonic() >= inject_at)
            if fault.component in active_faults:
                active_faults.pop(fault.component)[0].recover()
            fault.inject()
            active_faults[fault.component] = fault, time.monotonic() + fault.duration_seconds
            fault_counts[fault.kind] += 1
            if fault.is_site_outage:
                acknowledged_count_at_outage = len(acknowledger.acknowledged_ids)
        raise_quota(quota + len(harness.nodes))
        recover_faults_until(lambda: not active_faults and all(node.is_drained() for node in harness.nodes))
    finally:
        acknowledger.stop_event.set()
        harness.workstation.kill()  # SIGKILL, so that no graceful shutdown can flush data.
        acknowledger.join()
    return fault_counts, acknowledger.acknowledged_ids
