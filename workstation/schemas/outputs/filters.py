"""The filter that selects which alarm changes an output receives."""

from typing import Literal

from pydantic import Field

from shared.messages import Name
from workstation.schemas.alarms import AlarmResponse, AlarmSeverity
from workstation.schemas.base import StrictRequest
from workstation.schemas.changes import ChangeType

AlarmCategory = Literal["drone", "drill", "fault"]
NotificationType = Literal[
    "raised",
    "swarm",
    "reopened",
    "escalated",
    "drop",
    "acknowledged",
    "cleared",
    "closed",
    "merged",
    "grew",
    "updated",
    "filmed",
    "noted",
    "kept",
    "released",
]

_SEVERITY_ORDER: list[AlarmSeverity] = ["warning", "high", "critical"]


class OutputFilter(StrictRequest):
    """The alarms and change types that an output receives."""

    kinds: list[AlarmCategory] = Field(default=["drone", "fault"], min_length=1, max_length=3)
    severity: AlarmSeverity = Field(default="warning", description="The minimum severity")
    areas: list[Name] = Field(
        default=[],
        max_length=500,
        description="Area names; empty for all. A fault without an area also matches",
    )
    simulated: bool = Field(default=False, description="Whether alarms of simulated cameras match")
    changes: list[NotificationType] = Field(
        default=["raised", "swarm", "reopened", "escalated"], min_length=1, max_length=15
    )
    advisories: bool = Field(
        default=False, description="Whether advisories are sent too. Only `areas` and `simulated` filter them"
    )

    def matches_area(self, area: str | None, *, simulated: bool) -> bool:
        """Return True if `area` and `simulated` pass the filter. An `area` of None matches any `areas`."""
        return (self.simulated or not simulated) and (not self.areas or area is None or area in self.areas)

    def matches_alarm(self, alarm: AlarmResponse) -> bool:
        """Return True if `alarm` is not suppressed and its kind, severity and area pass the filter."""
        return (
            alarm.suppressed_by is None
            and ("fault" if alarm.is_fault else alarm.kind) in self.kinds
            and _SEVERITY_ORDER.index(alarm.severity) >= _SEVERITY_ORDER.index(self.severity)
            and self.matches_area(alarm.area, simulated=alarm.simulated)
        )

    def select_notification_type(
        self, change_type: str, alarm: AlarmResponse, *, previous_alarm: AlarmResponse | None
    ) -> str | None:
        """Return the notification type to send for a change, or None if the filter excludes it.

        `alarm` is the state after the change and `previous_alarm` the state before it (None for a new alarm).
        """
        if not self.matches_alarm(alarm):
            return None
        if change_type in self.changes and change_type not in (
            ChangeType.COUNT_INCREASED,
            ChangeType.UPDATED,
        ):
            return change_type
        became_swarm = alarm.swarm and not (previous_alarm and previous_alarm.swarm)
        if became_swarm and "swarm" in self.changes:
            return "swarm"
        # An alarm is new to this output when it first matches (one drone became a swarm),
        # or when a real drone joins a simulated alarm.
        if previous_alarm and (
            not self.matches_alarm(previous_alarm) or previous_alarm.simulated != alarm.simulated
        ):
            if "raised" in self.changes:
                return "swarm" if became_swarm else "raised"
            if "escalated" in self.changes and alarm.escalated_at and alarm.needs_acknowledgement:
                return "escalated"
        # A drop reopens only an acknowledged alarm. An output that selects `reopened` needs the others too.
        has_new_drop = previous_alarm and alarm.drop_count > previous_alarm.drop_count
        if has_new_drop and not {"drop", "reopened"}.isdisjoint(self.changes):
            return "drop"
        return change_type if change_type in self.changes else None
