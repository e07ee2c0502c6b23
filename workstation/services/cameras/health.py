"""Debounced health rules for cameras, nodes and disks. They perform no I/O."""

from datetime import datetime, timedelta
from typing import Literal

from workstation.schemas.cameras import CAMERA_FAULT_STATES, HEARTBEAT_TIMEOUT

FAULT_DEBOUNCE = timedelta(seconds=10)  # A fault must be present this long to alarm, and absent to clear.
CAMERA_STARTUP_TIMEOUT = timedelta(minutes=2)  # A hung or restarting node reports `starting` indefinitely.
DISK_FAULT_DEBOUNCE = timedelta(minutes=1)  # A node that evicts data briefly has free space again.
LOW_DISK_THRESHOLD_BYTES = 500_000_000  # On the workstation, which needs free space to store the alarm.

HealthStatus = Literal["faulty", "healthy", "unknown"]  # `unknown` neither raises nor clears an alarm.


def update_fault_episode(
    *, state: str, fault_started_at: datetime | None, last_fault_at: datetime | None, now: datetime
) -> tuple[datetime | None, datetime | None]:
    """Return the new (`fault_started_at`, `last_fault_at`) of a camera that reports `state`.

    Both are None after `FAULT_DEBOUNCE` without a fault, so a flapping camera has one long episode.
    """
    if state in CAMERA_FAULT_STATES or state == "starting":
        return fault_started_at or now, now
    return (
        (fault_started_at, last_fault_at)
        if last_fault_at and abs(now - last_fault_at) < FAULT_DEBOUNCE
        else (None, None)
    )


def evaluate_camera_health(*, state: str, fault_started_at: datetime | None, now: datetime) -> HealthStatus:
    """Return `faulty` once a fault episode outlasts its debounce, and `healthy` if there is no episode."""
    if fault_started_at is None:
        return "healthy"
    fault_duration = abs(now - fault_started_at)
    is_faulty = (
        fault_duration >= CAMERA_STARTUP_TIMEOUT
        if state == "starting"
        else state in CAMERA_FAULT_STATES and fault_duration >= FAULT_DEBOUNCE
    )
    return "faulty" if is_faulty else "unknown"


def evaluate_node_health(
    *, last_heartbeat_at: datetime | None, online_since: datetime | None, now: datetime
) -> HealthStatus:
    """Return `faulty` after a debounced heartbeat timeout, and `healthy` after `FAULT_DEBOUNCE` online."""
    if last_heartbeat_at is None or online_since is None:
        return "unknown"  # The node has not sent its first heartbeat yet.
    if abs(now - last_heartbeat_at) >= HEARTBEAT_TIMEOUT + FAULT_DEBOUNCE:
        return "faulty"
    return "healthy" if last_heartbeat_at - online_since >= FAULT_DEBOUNCE else "unknown"


def evaluate_node_disk_health(
    *, fault: str | None, last_fault_at: datetime | None, now: datetime
) -> HealthStatus:
    """Return `faulty` while the node reports a `fault`, and `healthy` from `DISK_FAULT_DEBOUNCE` after it."""
    if fault:
        return "faulty"
    return "unknown" if last_fault_at and abs(now - last_fault_at) < DISK_FAULT_DEBOUNCE else "healthy"


def evaluate_local_disk_health(free_bytes: float) -> HealthStatus:
    """Return the health of the workstation's disk, with 20% hysteresis above the threshold."""
    if free_bytes < LOW_DISK_THRESHOLD_BYTES:
        return "faulty"
    return "healthy" if free_bytes > 1.2 * LOW_DISK_THRESHOLD_BYTES else "unknown"
