"""The content of one delivery, read from the database before any network I/O begins."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy.orm import Session

from workstation.clock import SiteTimeZone
from workstation.db.models.alarms import DRILL_KIND, Alarm
from workstation.db.models.outputs import Delivery
from workstation.schemas.advisories import AdvisoryResponse
from workstation.schemas.alarms import AlarmResponse
from workstation.schemas.changes import deserialize_alarm
from workstation.schemas.geolocation.estimates import LocationEstimate
from workstation.services.evidence.file_store import EvidenceStore
from workstation.services.formatting import format_alarm_location, format_alarm_title, format_duration
from workstation.services.geolocation.estimates import estimate_alarm_location
from workstation.services.site import get_site_policy

MINIMAL_ATTEMPT_INTERVAL = 10
MIN_REPORTED_DELAY = timedelta(minutes=1)
_TITLE_PREFIXES = {
    "reopened": "Again",
    "escalated": "Escalated",
    "acknowledged": "Acknowledged",
    "cleared": "Over",
    "closed": "Closed",
    "merged": "Merged",
    "grew": "More drones",
    "updated": "Update",
    "filmed": "Clip ready",
    "noted": "Note",
    "kept": "Retained",
    "released": "Retention removed",
}


def format_notification_title(notification_type: str, alarm: AlarmResponse) -> str:
    """Return a one-line title. Tags such as [DRILL] come first, because phones truncate titles."""
    tags = {
        "[DRILL]": alarm.kind == DRILL_KIND,
        "[SIMULATED]": alarm.simulated,
        "[LATE]": alarm.late,
        "[POSSIBLE DROP]": alarm.drop_count > 0,
    }
    prefixes = [tag for tag, is_set in tags.items() if is_set]
    if notification_type in _TITLE_PREFIXES:
        prefixes.append(f"{_TITLE_PREFIXES[notification_type]}:")
    return " ".join(
        [
            *prefixes,
            f"{format_alarm_title(alarm)}{':' if alarm.is_fault else ' at'}",
            format_alarm_location(alarm),
        ]
    )


def format_notification_body(
    *,
    alarm_at_change: AlarmResponse,
    current_alarm: AlarmResponse,
    changed_at: datetime,
    location_text: str | None,
    local_time: SiteTimeZone,
    now: datetime,
) -> list[str]:
    """Return the lines of a notification's text.

    The status comes from `current_alarm`, so that a delayed message does not report a finished alarm as
    ongoing.
    """
    alarm_delay = _format_elapsed_time(alarm_at_change.last_seen_at, alarm_at_change.announced_at)
    optional_lines = [
        alarm_at_change.kind == DRILL_KIND and "This is a drill. There is no drone.",
        alarm_at_change.simulated and "This comes from a simulated camera. It is not real.",
        alarm_at_change.late and f"This is old news. It came {alarm_delay} afterwards.",
        now - changed_at >= MIN_REPORTED_DELAY
        and f"This message was held up for {_format_elapsed_time(changed_at, now)}.",
        alarm_at_change.last_drop_at
        and f"Possible drop: {local_time.format_full(alarm_at_change.last_drop_at)}",
        location_text
        and f"{'Where to look' if current_alarm.state == 'ongoing' else 'Last seen'}: {location_text}",
        alarm_at_change.reason and f"Why: {alarm_at_change.reason}",
        alarm_at_change.cameras and f"Cameras: {', '.join(alarm_at_change.cameras)}",
        f"Began: {local_time.format_full(alarm_at_change.started_at)}",
        f"Now: {_format_alarm_status(current_alarm)}",
        alarm_at_change.note and f"Note by {alarm_at_change.note_by}: {alarm_at_change.note}",
    ]
    return [line for line in optional_lines if isinstance(line, str) and line]


@dataclass(frozen=True)
class Notification:
    """Everything that a channel needs to send one delivery."""

    uid: str
    notification_type: str
    time: datetime
    site_name: str | None
    title: str
    body_lines: list[str]
    change_number: int | None = None
    alarm: AlarmResponse | None = None  # The state just after the change; None for a test.
    camera_names: Sequence[str] = ()  # Those of `alarm`; the current ones if a camera has been renamed since.
    location: LocationEstimate | None = None
    snapshot_sha256: str | None = None  # The latest snapshot, which may be newer than the change.
    advisory: AdvisoryResponse | None = None  # Set instead of `alarm`.

    @classmethod
    def from_delivery(cls, session: Session, delivery: Delivery, now: datetime) -> Notification:
        """Load the notification for `delivery`; a test notification if it has no change."""
        policy, change = get_site_policy(session), delivery.change
        if change is None:
            lines = ["This is a test. There is no alarm."]
            return cls(delivery.uid, "test", delivery.queued_at, policy.name, "[TEST] Skypicket", lines)
        alarm_at_change, alarm = deserialize_alarm(change.alarm), session.get_one(Alarm, change.alarm_id)
        # The third attempt, and every tenth after it, omits the location and the snapshot, which may have
        # caused the rejections.
        is_minimal = delivery.rejection_count % MINIMAL_ATTEMPT_INTERVAL == 2
        location = LocationEstimate() if is_minimal else estimate_alarm_location(session, alarm)
        current_alarm = AlarmResponse.from_row(alarm)
        has_renamed_camera = not set(alarm_at_change.cameras) <= set(current_alarm.cameras)
        return cls(
            uid=delivery.uid,
            notification_type=delivery.notification_type,
            time=change.time,
            site_name=policy.name,
            title=format_notification_title(delivery.notification_type, alarm_at_change),
            body_lines=format_notification_body(
                alarm_at_change=alarm_at_change,
                current_alarm=current_alarm,
                changed_at=change.time,
                location_text=location.where_to_look,
                local_time=policy.site_time_zone,
                now=now,
            ),
            change_number=change.number,
            alarm=alarm_at_change,
            camera_names=(current_alarm if has_renamed_camera else alarm_at_change).cameras,
            location=location if location.where_to_look else None,
            snapshot_sha256=alarm.snapshot.sha256 if alarm.snapshot and not is_minimal else None,
        )

    def format_message_text(self) -> str:
        """Return the body of an email or chat message, without its link."""
        return "\n".join([*self.body_lines, *([f"Site: {self.site_name}"] if self.site_name else [])])

    def read_snapshot(self, evidence: EvidenceStore) -> bytes | None:
        """Return the snapshot as JPEG, or None if there is none or it cannot be read."""
        if self.snapshot_sha256:
            with suppress(OSError):
                return evidence.get_path(self.snapshot_sha256, "jpg").read_bytes()
        return None

    def build_page_url(self, dashboard_url: str) -> str:
        """Return the URL of the alarm's page, or of the dashboard for a test or an unrecorded alarm."""
        page_path = f"alarms/{self.alarm.id}" if self.alarm and self.alarm.id else ""
        return f"{dashboard_url.rstrip('/')}/{page_path}"

    def to_json(self, dashboard_url: str) -> str:
        """Serialize in the payload structure that the Standard Webhooks specification recommends."""
        data = {
            "id": self.uid,
            "change": self.change_number,
            "site": self.site_name,
            "title": self.title,
            "text": "\n".join(self.body_lines),
            "url": self.build_page_url(dashboard_url),
            "alarm": self.alarm and self.alarm.model_dump(mode="json"),
            "where": self.location and self.location.model_dump(mode="json"),
        }
        event_type = f"alarm.{self.notification_type}" if self.alarm else "test"
        if self.advisory:
            event_type, data["advisory"] = "advisory.raised", self.advisory.model_dump(mode="json")
        return json.dumps(
            {"type": event_type, "timestamp": self.time.isoformat().replace("+00:00", "Z"), "data": data}
        )


def _format_alarm_status(alarm: AlarmResponse) -> str:
    if alarm.merged_into:
        return f"part of alarm {alarm.merged_into}"
    state = "going on" if alarm.state == "ongoing" else "over"
    if alarm.outcome:
        return f"{state}, closed as {alarm.outcome} by {alarm.closed_by}"
    acknowledgement = (
        f"acknowledged by {alarm.acknowledged_by}" if alarm.acknowledged_by else "not acknowledged"
    )
    return f"{state}, {acknowledgement}"


def _format_elapsed_time(start: datetime, end: datetime) -> str:
    return format_duration((end - start).total_seconds())
