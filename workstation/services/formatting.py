"""Format alarms, counts and durations as display text, and rows as CSV."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from workstation.db.models.alarms import DRONE_KIND
from workstation.schemas.alarms import AlarmResponse

_UNINFLECTED_NOUNS = ("aircraft", "unknown")
_ALARM_TITLES = {
    "drill": "Drill",
    "camera_fault": "Camera fault",
    "node_silent": "Node silent",
    "no_coverage": "No camera watching",
    "broker_lost": "Broker lost",
    "disk_full": "Disk full",
    "output_failing": "Output failing",
    "receiver_failing": "Receiver failing",
    "sign_on_failing": "Single sign-on failing",
}
_SUPPRESSION_LABELS = {
    "zone": "zone",
    "authorised": "authorised flight",
    "shelved": "camera shelved",
    "aircraft": "ADS-B",
}

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")  # With full-width forms.


def format_alarm_title(alarm: AlarmResponse) -> str:
    """Return a title such as "Drone", "Swarm of 12", "Authorised drone" or "Camera fault"."""
    if alarm.kind == "disk_full" and alarm.node:  # A node also reports video that it cannot record or upload.
        return "Disk full or recording fault"
    if alarm.kind in _ALARM_TITLES:
        return _ALARM_TITLES[alarm.kind]
    if alarm.suppressed_by == "aircraft":
        return "Known aircraft"
    count = alarm.drone_count
    title = f"Swarm of {count}" if alarm.swarm else "Drone" if count == 1 else f"{count} drones"
    if alarm.suppressed_by:
        return f"{'Authorised' if alarm.suppressed_by == 'authorised' else 'Suppressed'} {title.lower()}"
    return title


def format_alarm_status(alarm: AlarmResponse) -> str:
    """Return the one status that the pages show for `alarm`.

    It runs from Unacknowledged (or Escalated) through Acknowledged to Closed. A drone alarm closes with its
    outcome. A fault or a drill has no outcome, so it closes once it is both acknowledged and cleared.
    """
    if alarm.merged_into:
        return "Merged"
    if alarm.needs_acknowledgement:
        return "Escalated" if alarm.escalated_at else "Unacknowledged"
    if alarm.outcome:
        return f"Closed: {alarm.outcome}"
    if alarm.suppressed_by:
        return f"Suppressed: {_SUPPRESSION_LABELS[alarm.suppressed_by]}"
    return "Acknowledged" if alarm.kind == DRONE_KIND or alarm.state == "ongoing" else "Closed"


def format_alarm_duration(alarm: AlarmResponse, now: datetime) -> str:
    """Return how long the drone was seen or the fault lasted, with "so far" while `alarm` is ongoing."""
    is_ongoing = alarm.state == "ongoing"
    end_time = now if is_ongoing and alarm.is_fault else alarm.last_seen_at
    return format_duration((end_time - alarm.started_at).total_seconds()) + " so far" * is_ongoing


def format_alarm_location(alarm: AlarmResponse) -> str:
    """Return the cameras, area, node or system component that `alarm` concerns."""
    if alarm.kind == "camera_fault":
        return ", ".join(alarm.cameras)
    is_site_wide = alarm.kind in ("broker_lost", "no_coverage")
    return (
        alarm.area
        or alarm.node
        or alarm.component
        or ("The whole site" if is_site_wide else "The workstation")
    )


def format_track_counts(counts: Mapping[str, int], confirmed_count: int) -> str:
    """Format track `counts` by label, as in "1 drone, 2 unknown".

    Tracks labelled drone beyond `confirmed_count` are reported as unknown: only an alarm confirms a drone.
    """
    drone_count = min(counts.get("drone", 0), confirmed_count)
    unknown_count = counts.get("unknown", 0) + counts.get("drone", 0) - drone_count
    displayed_counts = {**counts, "drone": drone_count, "unknown": unknown_count}
    return ", ".join(format_count(count, label) for label, count in sorted(displayed_counts.items()) if count)


def format_execution_provider(provider: str) -> str:
    """Return the short name of an ONNX Runtime execution provider: "CPU" for "CPUExecutionProvider"."""
    return provider.replace("ExecutionProvider", "").replace("Tensorrt", "TensorRT")


def format_count(count: int, noun: str) -> str:
    """Return `count` with `noun` in the singular or plural, as in "1,200 frames"."""
    return f"{count:,} {noun}" if count == 1 or noun in _UNINFLECTED_NOUNS else f"{count:,} {noun}s"


def format_duration(seconds: float) -> str:
    """Format `seconds`, rounded down, as in "45 s", "1 h 5 min" or "3 days". A negative value gives "0 s"."""
    for unit, unit_seconds in (("year", 365 * 86400), ("day", 86400)):
        if seconds >= 2 * unit_seconds:
            return format_count(int(seconds // unit_seconds), unit)
    hours, minutes = divmod(int(seconds // 60), 60)
    if seconds < 60:
        return f"{max(0, int(seconds))} s"
    return " ".join(f"{count} {unit}" for count, unit in ((hours, "h"), (minutes, "min")) if count)


def encode_csv(rows: Iterable[Sequence[object]]) -> bytes:
    """Encode `rows` as UTF-8 CSV, escaping strings that a spreadsheet would evaluate as formulas."""
    buffer = io.StringIO()
    # Strings are quoted because some spreadsheets split at a semicolon and evaluate a formula after it.
    csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_escape_formula, row) for row in rows)
    return buffer.getvalue().encode()


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_PREFIXES) else cell
