"""Schemas of an incident export's `manifest.json`, and of the key that signs it."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class EvidenceFileEntry(BaseModel):
    """One image or video of an alarm. An image starts and ends at the same time."""

    name: str
    kind: str
    camera: str
    node: str
    started_at: datetime
    ended_at: datetime
    is_time_estimated: bool = False
    sha256: str = Field(description="Of the file as the workstation received it")
    integrity_error: Literal["missing", "changed"] | None = Field(
        default=None, description="Its state on the workstation's disk at the time of the export"
    )


class NodeVersions(BaseModel):
    """What a node last reported before the export. Version 0.1.0 reports neither field."""

    name: str
    software_version: str | None
    model_hash: str | None


class IncidentManifest(BaseModel):
    site: str | None
    alarm_id: int
    alarm_kind: str
    simulated: bool
    exported_by: str
    exported_at: datetime
    workstation_version: str
    model_hash: str | None = Field(description="The SHA-256 of the model that raised the alarm")
    model_name: str | None = Field(description="That model's name, if it was uploaded to the workstation")
    nodes: list[NodeVersions]
    files: list[EvidenceFileEntry]


class SigningKeyResponse(BaseModel):
    """The public key that verifies the site's incident exports."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "fingerprint": "5b0f6f6c1c1d4e0c9a3e7d2b8f41a6c3d97e20b45c8a1f3e6d7092b4c5a8e1f0",
                    "public_key": "-----BEGIN PUBLIC KEY-----\n…\n-----END PUBLIC KEY-----\n",
                }
            ]
        }
    )

    fingerprint: str = Field(description="The SHA-256 of the key's DER encoding")
    public_key: str = Field(description="Ed25519, as PEM")
