"""The definition of an alert: an event that shows a drone, whether confirmed, suppressed or a drill's.

The node's outbox and the workstation's ingest both give alerts priority over other events.
"""

import re
from typing import Literal

from shared.messages import Detection, Event

DroneFlag = Literal["confirmed", "suppressed"]

_COUNT_FIELDS: dict[DroneFlag, str] = {"confirmed": "drone_count", "suppressed": "suppressed_count"}
_PAYLOAD_PATTERNS = {
    flag: re.compile(rf'"(?:{count_field}"\s*:\s*[1-9]|{flag}"\s*:\s*true)'.encode())
    for flag, count_field in _COUNT_FIELDS.items()
}


def is_alert(event: Event) -> bool:
    """Return True if `event` answers a drill, or has a confirmed or suppressed drone."""
    return bool(event.drill) or has_drone(event, "confirmed") or has_drone(event, "suppressed")


def is_advisory(detection: Detection) -> bool:
    """Return True if `detection` is of an unidentified object. A drone's flag takes precedence."""
    return detection.advisory and not (detection.confirmed or detection.suppressed)


def has_advisory(event: Event) -> bool:
    return any(is_advisory(detection) for track in event.tracks for detection in track.detections)


def has_drone(event: Event, flag: DroneFlag) -> bool:
    """Return True if the count, a snapshot object or a detection of `event` reports a drone with `flag`.

    Any one of the three is enough, so that a sender which fills in only one still raises an alarm.
    """
    return (
        getattr(event, _COUNT_FIELDS[flag]) > 0
        or (
            event.snapshot is not None
            and any(getattr(snapshot_object, flag) for snapshot_object in event.snapshot.objects)
        )
        or any(getattr(detection, flag) for track in event.tracks for detection in track.detections)
    )


def scan_for_drone(payload: bytes, flag: DroneFlag) -> bool:
    """Return `has_drone` for the JSON `payload` of an event, without parsing it.

    The result is exact for the output of `Event.encode` and a heuristic for other bytes,
    so use it only to prioritise a message.
    """
    return _PAYLOAD_PATTERNS[flag].search(payload) is not None
