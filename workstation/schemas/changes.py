"""Change types, feed schemas and the stored format of `changes.alarm`.

The stored format is independent of the REST schema.
Rows are never rewritten, so a field that is added here needs a default, and a stored key never changes.
A field that the API gains is not stored until it is added here: it reads as its default, or as null.
"""

from datetime import datetime
from enum import StrEnum
from typing import Any

from pydantic import BaseModel, Field

from workstation.schemas.alarms import AlarmResponse
from workstation.schemas.evidence import SnapshotResponse

MISSED_ITEM_TYPE = "missed"  # The type of a feed item that replaces unavailable changes.


class ChangeType(StrEnum):
    """The type of a change to an alarm. The values are stored, and published as the field `what`."""

    # Changes made by the system.
    RAISED = "raised"
    CONTINUED = "continued"  # The alarm goes on, with no change that warrants a notification.
    UPDATED = "updated"
    COUNT_INCREASED = "grew"
    REOPENED = "reopened"
    ESCALATED = "escalated"
    CLIP_ATTACHED = "filmed"
    CLEARED = "cleared"
    MERGED = "merged"

    # Changes made by a user.
    ACKNOWLEDGED = "acknowledged"
    NOTE_ADDED = "noted"
    CLOSED = "closed"
    HOLD_SET = "kept"
    HOLD_RELEASED = "released"


class SnapshotRecord(BaseModel):
    """The stored form of `SnapshotResponse`."""

    time: datetime
    camera: str
    width: int
    height: int
    objects: list[dict[str, Any]]  # In the MQTT format, whose new fields are always optional.
    crop_url: str | None = None
    crop_box: list[float] | None = None


class AlarmRecord(BaseModel):
    """The stored form of `AlarmResponse`."""

    id: int
    kind: str
    state: str
    severity: str
    reason: str | None
    area: str | None
    cameras: list[str]
    node: str | None
    simulated: bool
    suppressed_by: str | None
    drone_count: int
    swarm: bool
    started_at: datetime
    last_seen_at: datetime
    raised_at: datetime
    announced_at: datetime
    late: bool = False
    reopened_at: datetime | None = None
    revision: int = 0
    escalated_at: datetime | None
    acknowledged_by: str | None
    acknowledged_at: datetime | None
    note: str | None
    note_by: str | None
    outcome: str | None
    closed_by: str | None
    closed_at: datetime | None
    keep: bool
    merged_into: int | None
    snapshot_url: str | None
    snapshot: SnapshotRecord | None
    clip_url: str | None
    remote_id: dict[str, Any] | None = None
    component: str | None = None
    model_hash: str | None = None
    drop_count: int = 0
    last_drop_at: datetime | None = None
    reopened_by: str | None = None


def serialize_alarm(alarm: AlarmResponse) -> dict[str, Any]:
    """Return the JSON object to store for `alarm`: the fields of `AlarmRecord` and no others."""
    return AlarmRecord.model_validate(alarm.model_dump()).model_dump(mode="json")


def deserialize_alarm(
    stored_alarm: dict[str, Any], schema: type[AlarmResponse] = AlarmResponse
) -> AlarmResponse:
    """Return `stored_alarm`, written by this or an earlier release, as an instance of the API's `schema`."""
    fields = AlarmRecord.model_validate(stored_alarm).model_dump()
    if fields["snapshot"]:
        fields["snapshot"] = _fill_required_fields(fields["snapshot"], SnapshotResponse)
    return schema.model_validate(_fill_required_fields(fields, schema))


def _fill_required_fields(fields: dict[str, Any], schema: type[BaseModel]) -> dict[str, Any]:
    """Return `fields` plus None for each field that `schema` requires and the stored format lacks."""
    return {name: None for name, field in schema.model_fields.items() if field.is_required()} | fields


class FeedItem(BaseModel):
    id: str = Field(description="Pass it as `cursor` to resume after this item")
    time: datetime
    what: str = Field(
        description="The change type; `missed` replaces changes that are no longer available",
        json_schema_extra={"enum": [*(change_type.value for change_type in ChangeType), MISSED_ITEM_TYPE]},
    )
    alarm: AlarmResponse | None = Field(description="The alarm just after the change; null for `missed`")
    detail: str | None = Field(default=None, description="For `missed`, the cause")


class FeedPage(BaseModel):
    items: list[FeedItem] = Field(description="Oldest first; empty if there is no later change")
    next_cursor: str
