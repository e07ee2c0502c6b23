"""Request and response schemas of outputs and deliveries."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.config import JsonDict

from shared.messages import Name
from workstation.db.models.outputs import Delivery, Output
from workstation.schemas.base import StrictRequest
from workstation.schemas.outputs.filters import OutputFilter
from workstation.schemas.outputs.targets import OutputTarget, parse_output_target

DeliveryState = Literal["waiting", "delivered", "failed", "skipped"]

_PUBLIC_TARGET_FIELDS = {
    "host",
    "port",
    "tls",
    "server_name",
    "node_id",
    "prefix",
    "discovery_prefix",
    "every_seconds",
    "snapshot",
    "dashboard_url",
    "security",
    "sender",
    "recipients",
    "method",
    "content_type",
    "authentication",
    "camera_ids",
    "unit",
    "coil",
    "inverted",
}
OUTPUT_EXAMPLE: dict[str, Any] = {
    "id": 1,
    "name": "Video system",
    "kind": "webhook",
    "address": "http://127.0.0.1:9000/…",
    "options": {},
    "filter": OutputFilter().model_dump(),
    "enabled": True,
    "waiting": 2,
    "undelivered": 0,
    "problem": "HTTP 503",
    "failing_since": "2027-01-02T03:10:00Z",
    "delivered_at": "2027-01-02T03:00:02Z",
}
_DELIVERY_EXAMPLE: dict[str, Any] = {
    "id": 7,
    "what": "raised",
    "alarm_id": 1,
    "summary": "Drone at North yard",
    "state": "delivered",
    "queued_at": "2027-01-02T03:00:02Z",
    "attempts": 1,
    "attempted_at": "2027-01-02T03:00:02Z",
    "detail": "HTTP 204",
}

_OUTPUT_CREATE_EXAMPLE: JsonDict = {
    "name": "Video system",
    "target": {"kind": "webhook", "url": "http://127.0.0.1:9000/alarms"},
}
_SIGNING_SECRET_ADVICE = (
    "The webhook's signing secret. Give it to the receiver, which checks each message with it."
)


class OutputResponse(BaseModel):
    """An output's configuration, without secrets, and its delivery status."""

    model_config = ConfigDict(json_schema_extra={"examples": [OUTPUT_EXAMPLE]})

    id: int
    name: str
    kind: str = Field(description="The `kind` of its target")
    address: str = Field(description="The target's address, with possible secrets redacted")
    options: dict[str, bool | int | str | list[str] | dict[str, str] | None] = Field(
        description="The target's non-secret fields"
    )
    filter: OutputFilter
    enabled: bool
    waiting: int = Field(description="The number of pending deliveries")
    undelivered: int = Field(
        default=0, description="The number of alarm changes that have failed or are being rejected"
    )
    problem: str | None = Field(description="The reason for the current failure, if any")
    failing_since: datetime | None = Field(description="Null if only a test has failed")
    delivered_at: datetime | None

    @classmethod
    def from_row(cls, output: Output, *, pending_count: int, undelivered_count: int) -> OutputResponse:
        target = parse_output_target(output.target)
        derived_fields = {
            "kind": target.kind,
            "address": target.redacted_address,
            "options": target.model_dump(include=_PUBLIC_TARGET_FIELDS),
            "filter": OutputFilter.model_construct(**output.filter),
            "waiting": pending_count,
            "undelivered": undelivered_count,
        }
        stored_fields = {
            name: getattr(output, name) for name in cls.model_fields if name not in derived_fields
        }
        return cls.model_validate(stored_fields | derived_fields)


class DeliveryResponse(BaseModel):
    """A pending or finished delivery of one notification."""

    model_config = ConfigDict(json_schema_extra={"examples": [_DELIVERY_EXAMPLE]})

    id: int
    what: str = Field(
        description="The change type, `advisory`, `test`, or `status` for a ping or a connection"
    )
    alarm_id: int | None
    summary: str
    state: DeliveryState
    queued_at: datetime
    attempts: int
    attempted_at: datetime | None
    detail: str | None = Field(description="The result of the last attempt")

    @classmethod
    def from_row(cls, delivery: Delivery, summary: str) -> DeliveryResponse:
        derived_fields = {
            "what": delivery.notification_type,
            "alarm_id": delivery.change.alarm_id if delivery.change else None,
            "summary": summary,
        }
        stored_fields = {
            name: getattr(delivery, name) for name in cls.model_fields if name not in derived_fields
        }
        return cls.model_validate(stored_fields | derived_fields)


class OutputCreateRequest(StrictRequest):
    """The name, target and filter of a new output."""

    model_config = ConfigDict(json_schema_extra={"examples": [_OUTPUT_CREATE_EXAMPLE]})

    name: Name
    target: OutputTarget
    filter: OutputFilter = OutputFilter()


class OutputUpdateRequest(StrictRequest):
    """A partial update: omitted fields are unchanged. `target` and `filter` are replaced entirely."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"enabled": False}]})

    name: Name | None = None
    enabled: bool | None = None
    target: OutputTarget | None = None
    filter: OutputFilter | None = None


class OutputWithSecretResponse(OutputResponse):
    """An output, with its signing secret if it is a webhook."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [OUTPUT_EXAMPLE | {"secret": "whsec_…", "advice": _SIGNING_SECRET_ADVICE}]
        }
    )

    secret: str | None = Field(
        default=None, repr=False, description="A webhook's signing secret, returned only once"
    )
    advice: str | None = None

    @classmethod
    def from_output(cls, output: Output, response: OutputResponse) -> OutputWithSecretResponse:
        """Extend `response` with the signing secret of `output`, if it is a webhook."""
        if response.kind != "webhook":
            return cls(**dict(response))
        return cls(**dict(response), secret=output.signing_secret, advice=_SIGNING_SECRET_ADVICE)
