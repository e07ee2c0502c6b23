"""Request and response schemas of detection models."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, Field

from shared.comparisons import ModelComparison
from shared.messages import Name
from workstation.schemas.base import StrictRequest


class ComparisonResponse(ModelComparison):
    is_conclusive: bool = Field(
        description="False if the old model is the new one, confirms no drone, or if the nodes run neither"
    )
    overridden_at: datetime | None = Field(description="When an administrator accepted its regressions")
    overridden_by: str | None
    override_reason: str | None


class OverrideRequest(StrictRequest):
    reason: str = Field(min_length=1, max_length=300, pattern=r"^[^\x00]*$", description="For the audit log")


class ModelResponse(BaseModel):
    id: int
    name: str
    sha256: str = Field(description="The hash that nodes report, and that alarms record")
    size_bytes: int
    uploaded_at: datetime
    uploaded_by: str
    is_default: bool = Field(
        default=False, description="True if it was rolled out to all nodes, so that new nodes get it"
    )
    assigned_nodes: list[str] = Field(description="The nodes to which it is rolled out")
    running_nodes: list[str] = Field(description="The nodes whose last heartbeat reported it")
    is_refused: bool = Field(
        default=False,
        description="True if a comparison without an override has a lost or late drone. It blocks a roll-out",
    )
    comparisons: list[ComparisonResponse] = Field(default_factory=list, description="Newest first")


class ModelTargetsRequest(StrictRequest):
    nodes: Annotated[list[Name], Field(min_length=1, max_length=500)] | None = Field(
        default=None, description="Node names. Null means all"
    )


class ModelTargetsResponse(BaseModel):
    nodes: list[str] = Field(description="The nodes whose assignment has changed")
    skipped: dict[str, str] = Field(
        description="With `nodes` null, the reason for each node that was left out"
    )
