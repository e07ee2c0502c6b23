"""Schemas of the review of credentials that follows a restore."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from workstation.schemas.base import StrictRequest

CredentialKind = Literal["people", "keys", "nodes", "outputs"]
_RowIds = Annotated[list[Annotated[int, Field(ge=1, lt=2**63)]], Field(max_length=10_000)]


class UnconfirmedCredentialResponse(BaseModel):
    model_config = ConfigDict(json_schema_extra={"examples": [{"kind": "nodes", "id": 1, "name": "mast-1"}]})

    kind: CredentialKind = Field(description="The collection of the API in which it has `id`")
    id: int
    name: str


class CredentialConfirmationRequest(StrictRequest):
    """The ids to confirm, by kind."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"people": [1], "nodes": [1, 2]}]})

    people: _RowIds = Field(default_factory=list)
    keys: _RowIds = Field(default_factory=list)
    nodes: _RowIds = Field(default_factory=list)
    outputs: _RowIds = Field(default_factory=list)
