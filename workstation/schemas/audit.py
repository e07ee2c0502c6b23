"""Response schema of the audit log."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from workstation.schemas.authorization import ActorKind


class ValueChange(BaseModel):
    old: JsonValue
    new: JsonValue


class AuditEntryResponse(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: int
    time: datetime
    actor: str
    actor_kind: ActorKind
    action: str
    alarm_id: int | None
    detail: str | None
    changes: dict[str, ValueChange] | None = Field(default=None, description="Old and new values, by field")
