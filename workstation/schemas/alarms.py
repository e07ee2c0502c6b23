"""Alarm schemas. As in ISA-18.2, an alarm is ongoing or cleared and, independently, acknowledged or not."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from shared.constants import MIN_SWARM_SIZE
from workstation.db.models.alarms import (
    BENIGN_OUTCOMES,
    INCURSION_KINDS,
    Alarm,
    AlarmKind,
    AlarmOutcome,
    SuppressionReason,
)
from workstation.schemas.base import MAX_ROW_ID, StrictRequest
from workstation.schemas.evidence import SnapshotResponse
from workstation.schemas.remote_id import RemoteIdSummary

AlarmState = Literal["ongoing", "cleared", "merged"]
AlarmSeverity = Literal["warning", "high", "critical"]

MAX_ACKNOWLEDGE_BATCH_SIZE = 100
Revision = Annotated[int, Field(ge=0, le=MAX_ROW_ID)]
NoteText = Annotated[str, Field(max_length=1000, pattern=r"^[^\x00]*$")]


def get_alarm_severity(kind: str, drone_count: int) -> AlarmSeverity:
    """Return `warning` for a fault, `critical` for a swarm and `high` for any other incursion."""
    if kind not in INCURSION_KINDS:
        return "warning"
    return "critical" if drone_count >= MIN_SWARM_SIZE else "high"


class AlarmResponse(BaseModel):
    id: int
    kind: AlarmKind = Field(description="`drone` for any real incursion, swarms included")
    state: AlarmState
    severity: AlarmSeverity
    reason: str | None = Field(description="Why the alarm was raised")
    area: str | None
    cameras: list[str]
    node: str | None = Field(description="The faulty node, or the node of the faulty camera")
    component: str | None = Field(
        default=None, description="The failing output, receiver or identity provider"
    )
    simulated: bool
    suppressed_by: SuppressionReason | None = Field(description="If set, it was recorded and never sounded")
    drone_count: int = Field(description="Maximum number of simultaneous drones in one camera, debounced")
    swarm: bool
    drop_count: int = Field(default=0, description="Possible drops. The alarm's marks describe each")
    last_drop_at: datetime | None = Field(default=None, description="When the latest was released")
    started_at: datetime
    last_seen_at: datetime
    raised_at: datetime = Field(description="When the workstation created the alarm")
    announced_at: datetime = Field(description="When it last began to sound")
    late: bool = Field(default=False, description="It sounded over 30 s after the drone was last seen")
    reopened_at: datetime | None = Field(default=None, description="When it last reopened")
    reopened_by: Literal["drone", "drop"] | None = Field(
        default=None, description="If it has reopened, the latest addition to it"
    )
    revision: int = Field(
        default=0, description="Increases with each new drone and drop. Pass it when you acknowledge"
    )
    escalated_at: datetime | None
    acknowledged_by: str | None
    acknowledged_at: datetime | None
    note: str | None = Field(description="The latest note; the timeline has all notes")
    note_by: str | None
    outcome: AlarmOutcome | None
    closed_by: str | None
    closed_at: datetime | None
    keep: bool = Field(description="Whether the alarm is exempt from deletion by retention")
    merged_into: int | None
    snapshot_url: str | None
    snapshot: SnapshotResponse | None
    clip_url: str | None
    remote_id: RemoteIdSummary | None = Field(default=None, description="Null without a Remote ID receiver")
    model_hash: str | None = Field(default=None, description="The SHA-256 of the model that raised it")

    @property
    def is_fault(self) -> bool:
        return self.severity == "warning"

    @property
    def needs_acknowledgement(self) -> bool:
        return not (self.acknowledged_by or self.suppressed_by or self.merged_into)

    @property
    def is_reopened_by_drop(self) -> bool:
        return self.reopened_by == "drop"

    @property
    def is_dismissed(self) -> bool:
        """True if a user has closed it as something other than an intruding drone."""
        return self.outcome in BENIGN_OUTCOMES

    @classmethod
    def from_row(cls, alarm: Alarm) -> AlarmResponse:
        snapshot = alarm.snapshot
        latest_addition = "drop" if alarm.revision == alarm.drop_revision else "drone"
        derived_fields = {
            "state": "merged" if alarm.merged_into_id else "ongoing" if alarm.ongoing else "cleared",
            "severity": get_alarm_severity(alarm.kind, alarm.drone_count),
            "area": alarm.area.name if alarm.area else None,
            "cameras": sorted(camera.name for camera in alarm.cameras),
            "node": alarm.node.name if alarm.node else None,
            "swarm": alarm.drone_count >= MIN_SWARM_SIZE,
            "reopened_by": latest_addition if alarm.reopened_at else None,
            "keep": alarm.retention_hold,
            "merged_into": alarm.merged_into_id,
            "snapshot_url": f"/api/v1/snapshots/{snapshot.id}.jpg" if snapshot else None,
            "snapshot": SnapshotResponse.from_row(snapshot) if snapshot else None,
            "clip_url": f"/api/v1/clips/{alarm.clip_id}.mp4" if alarm.clip_id else None,
        }
        stored_fields = {
            name: getattr(alarm, name) for name in cls.model_fields if name not in derived_fields
        }
        return cls.model_validate(stored_fields | derived_fields)


class TimelineEntry(BaseModel):
    time: datetime
    what: str
    by: str | None = None
    by_key: bool = Field(default=False, description="Whether `by` names an API key")
    detail: str | None = None


class AcknowledgeRequest(StrictRequest):
    note: NoteText | None = None
    revision: Revision | None = Field(
        default=None,
        description="The alarm's `revision` as the user saw it. If it has increased since, the alarm reopens",
    )


class BulkAcknowledgeRequest(StrictRequest):
    note: NoteText | None = None
    ids: list[Annotated[int, Field(ge=1, le=MAX_ROW_ID)]] = Field(
        min_length=1, max_length=MAX_ACKNOWLEDGE_BATCH_SIZE
    )
    revisions: dict[int, Revision] = Field(
        default={},
        max_length=MAX_ACKNOWLEDGE_BATCH_SIZE,
        description="Each alarm's `revision` as the user saw it, by alarm id",
    )


class BulkAcknowledgeResponse(BaseModel):
    acknowledged: list[int]
    refused: dict[int, str] = Field(description="The reason for each rejection, by alarm id")


class CloseAlarmRequest(AcknowledgeRequest):
    outcome: AlarmOutcome
    replaces: AlarmOutcome | None = Field(
        default=None, description="The current outcome; required to correct it"
    )


class BulkCloseRequest(BulkAcknowledgeRequest):
    outcome: AlarmOutcome


class BulkCloseResponse(BaseModel):
    closed: list[int]
    refused: dict[int, str] = Field(description="The reason for each rejection, by alarm id")


class NoteRequest(StrictRequest):
    note: NoteText = Field(min_length=1)


class RetentionHoldRequest(StrictRequest):
    keep: bool
