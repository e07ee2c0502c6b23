"""Timestamp correction for events that stay queued across a clock step or a power cut.

Uptime cannot be set, so a wall clock is represented by its boot epoch: its Unix time minus the uptime.
"""

import sys
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from shared.messages import generate_id

MIN_CLOCK_STEP_SECONDS = 0.5  # A smaller change is jitter between reading the two clocks.
MIN_VALID_TIMESTAMP = 1_735_689_600  # 2025-01-01. An earlier time means that the clock was never set.
_BOOT_ID_PATH = Path("/proc/sys/kernel/random/boot_id")


class BootRecord(NamedTuple):
    """One boot of the machine, with its boot epoch and uptime in seconds at one instant."""

    id: str
    boot_epoch: float
    uptime: float = 0.0


class TimestampCorrection(NamedTuple):
    """The adjustment to apply to a queued event when it is sent."""

    offset_seconds: float  # To be added to the event's timestamps.
    now: float  # The current Unix time by the same clock as the corrected timestamps.
    restarted: bool  # True if that clock omits a power-off period of unknown length.


def read_current_boot() -> BootRecord:
    """Return the record of the current boot, at the current time."""
    boot_id, monotonic_origin = _get_boot_origin()
    uptime = _read_monotonic_clock() - monotonic_origin
    return BootRecord(boot_id, time.time() - uptime, uptime)


def compute_timestamp_correction(
    creation_boot: BootRecord | None, boots: Sequence[BootRecord]
) -> TimestampCorrection:
    """Return the correction for an event created during `creation_boot`.

    `boots` has the latest record of each boot, oldest first, and ends with the current one. The reference is
    the last setting of the creation boot's clock. If that clock was never set, it is the next clock that was,
    assuming zero downtime between boots.
    """
    boot_ids = [boot.id for boot in boots]
    if creation_boot is None or creation_boot.id not in boot_ids:
        return TimestampCorrection(0.0, boots[-1].boot_epoch + boots[-1].uptime, False)
    boots_since_creation = boots[boot_ids.index(creation_boot.id) :]
    reference_index = next(
        (
            index
            for index, boot in enumerate(boots_since_creation)
            if boot.boot_epoch + boot.uptime >= MIN_VALID_TIMESTAMP
        ),
        0,
    )
    corrected_epoch = boots_since_creation[reference_index].boot_epoch - sum(
        boot.uptime for boot in boots_since_creation[:reference_index]
    )
    now = corrected_epoch + sum(boot.uptime for boot in boots_since_creation)
    return TimestampCorrection(
        get_clock_step(creation_boot.boot_epoch, corrected_epoch),
        now,
        reference_index < len(boots_since_creation) - 1,
    )


def get_clock_step(previous_epoch: float, current_epoch: float) -> float:
    """Return the forward step in seconds between two boot epochs, or 0 if within MIN_CLOCK_STEP_SECONDS."""
    return (
        current_epoch - previous_epoch
        if abs(current_epoch - previous_epoch) > MIN_CLOCK_STEP_SECONDS
        else 0.0
    )


@cache
def _get_boot_origin() -> tuple[str, float]:
    """Return the boot id and the monotonic time of the boot.

    If the system provides no boot id, each start of the process counts as a boot.
    """
    return (
        (_BOOT_ID_PATH.read_text().strip(), 0.0)
        if _BOOT_ID_PATH.exists()
        else (generate_id(), _read_monotonic_clock())
    )


def _read_monotonic_clock() -> float:
    if sys.platform == "linux":  # `monotonic` pauses during suspend, which would look like a clock step.
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.monotonic()
