"""Request and response schemas of nodes."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from shared.topics import NODE_ID_PATTERN
from workstation.db.models.cameras import Node
from workstation.schemas.base import StrictRequest
from workstation.schemas.cameras import has_recent_heartbeat


class NodeCreateRequest(StrictRequest):
    # The provisioner validates it, with a clearer error message than a pattern mismatch.
    name: str = Field(json_schema_extra={"pattern": f"^{NODE_ID_PATTERN}$"})


class NodeResponse(BaseModel):
    id: int
    name: str
    heard: bool = Field(description="Whether it has sent a heartbeat in the last 10 s")
    heard_at: datetime | None
    clock_ahead_seconds: float
    outbox_backlog: int = Field(description="Number of undelivered events in its outbox")
    provider: str | None = Field(description="The execution provider that runs its model")
    version: str | None = Field(default=None, description="Its software version; null for 0.1.0")
    model_hash: str | None = Field(default=None, description="The SHA-256 of the model that it runs")
    assigned_model_hash: str | None = Field(default=None, description="Null selects the node's own model")
    model_state: Literal["default", "pending", "applied", "failed"] = Field(
        default="default",
        description="The state of its last roll-out or roll-back; `default` is its own model",
    )
    model_error: str | None = Field(default=None, description="Why the last model that it tried failed")
    model_received_bytes: int | None = Field(default=None, description="Set while it downloads a model")

    @classmethod
    def from_row(cls, node: Node, now: datetime) -> NodeResponse:
        derived_fields = {
            "heard": has_recent_heartbeat(node.last_heartbeat_at, now),
            "heard_at": node.last_heartbeat_at,
            "version": node.software_version,
            "model_state": _get_model_state(node),
        }
        stored_fields = {name: getattr(node, name) for name in cls.model_fields if name not in derived_fields}
        return cls.model_validate(stored_fields | derived_fields)


def _get_model_state(node: Node) -> str:
    if node.model_revision > node.applied_model_revision:
        return "pending"
    return "failed" if node.model_error else "applied" if node.has_assigned_model else "default"
