"""Request and response schemas of ADS-B and Remote ID receivers."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from shared.messages import Name
from workstation.db.models.airspace import Receiver, ReceiverKind
from workstation.schemas.base import StrictRequest
from workstation.schemas.outputs.targets import HttpTarget, TargetPassword, TcpTarget

_PUBLIC_SOURCE_FIELDS = {"host", "port", "tls", "topic", "silence_timeout_seconds"}
_TOPIC_LEVEL_PATTERN = r"(\+|[^\x00-\x1f\x7f/+#]*)"


class AdsbSource(HttpTarget):
    """The URL of the `aircraft.json` of readsb or dump1090."""

    kind: Literal["adsb"]


class RemoteIdSource(TcpTarget):
    """An MQTT broker on which DragonSync or DroneScout publishes."""

    kind: Literal["remote_id"]
    username: Name | None = None
    password: TargetPassword | None = None
    topic: str = Field(
        default="#",
        min_length=1,
        max_length=200,
        pattern=rf"^({_TOPIC_LEVEL_PATTERN}/)*({_TOPIC_LEVEL_PATTERN}|#)$",
        description="A topic filter that covers the receiver's drone and status messages",
    )
    silence_timeout_seconds: int | None = Field(
        default=180,
        ge=10,
        le=86_400,
        description="The receiver is failing after this long without a message. Null if it sends no status",
    )


ReceiverSource = Annotated[AdsbSource | RemoteIdSource, Field(discriminator="kind")]
parse_receiver_source = TypeAdapter[ReceiverSource](
    ReceiverSource, config=ConfigDict(hide_input_in_errors=True)
).validate_python


class ReceiverCreateRequest(StrictRequest):
    model_config = ConfigDict(hide_input_in_errors=True)

    name: Name
    source: ReceiverSource


class ReceiverUpdateRequest(StrictRequest):
    model_config = ConfigDict(hide_input_in_errors=True)

    name: Name | None = None
    enabled: bool | None = None
    source: ReceiverSource | None = Field(default=None, description="Replaces the whole source")


class ReceiverTestResult(BaseModel):
    time: datetime
    passed: bool
    detail: str = Field(description="What was received, or the cause of the failure")


class ReceiverResponse(BaseModel):
    """A receiver's configuration, without secrets, and its status."""

    id: int
    name: str
    kind: ReceiverKind
    address: str = Field(description="The source's address, with possible secrets redacted")
    options: dict[str, bool | int | str | None] = Field(description="The source's non-secret fields")
    enabled: bool
    polled_at: datetime | None
    detail: str | None = Field(description="What the last poll received, or the cause of its failure")
    failing_since: datetime | None
    test_result: ReceiverTestResult | None

    @classmethod
    def from_row(cls, receiver: Receiver) -> ReceiverResponse:
        source = parse_receiver_source(receiver.source)
        fields = {
            "address": source.redacted_address,
            "options": source.model_dump(include=_PUBLIC_SOURCE_FIELDS),
        }
        return cls.model_validate(
            {name: getattr(receiver, name) for name in cls.model_fields if name not in fields} | fields
        )
