"""The base request schema, and field types that several subjects share."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from shared.messages import Name

MAX_ROW_ID = 10**15  # Exactly representable in both databases and in JavaScript.
IdFilter = Annotated[int | None, Field(ge=1, le=MAX_ROW_ID)]
NameFilter = Name | None


_MIN_TIMESTAMP, _MAX_TIMESTAMP = (datetime(year, 1, 1, tzinfo=UTC) for year in (1900, 3000))


def was_type_coerced(raw_value: object, validated_value: object) -> bool:
    """Return True if, at any depth, validation converted text or a boolean to a number, or the like.

    That includes 0 to false, and a number to a datetime. Pydantic's strict mode cannot replace this check:
    FastAPI passes it parsed JSON, which has no tuples or datetimes.
    """
    if isinstance(raw_value, list) and isinstance(validated_value, list | tuple):
        return any(map(was_type_coerced, raw_value, validated_value, strict=False))
    if isinstance(raw_value, dict) and isinstance(validated_value, BaseModel | dict):
        fields = dict(validated_value)
        return any(
            was_type_coerced(raw_value[name], fields[name]) for name in raw_value.keys() & fields.keys()
        )
    if isinstance(validated_value, datetime):
        return not isinstance(raw_value, datetime) and "-" not in str(raw_value)[1:]
    return isinstance(validated_value, int | float) and (
        isinstance(raw_value, str) or isinstance(raw_value, bool) != isinstance(validated_value, bool)
    )


class StrictRequest(BaseModel):
    """A JSON request body. Unknown fields and values of the wrong type are rejected."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    @model_validator(mode="wrap")
    @classmethod
    def _reject_type_coercion(cls, raw_value: Any, handler: Callable[[Any], Any]) -> Any:
        body = handler(raw_value)
        for name, validated_value in body if isinstance(raw_value, dict) else ():
            if name in raw_value and was_type_coerced(raw_value[name], validated_value):
                raise ValueError(f"{name} has a wrong type: numbers, booleans and text are not converted")
        return body


def _reject_numeric_timestamp(text: object) -> object:
    if isinstance(text, str) and not re.match(r"\d{4}-", text):
        raise ValueError("expected a timestamp such as 2027-01-02T03:00:00Z")
    return text


def _clamp_timestamp(time: datetime) -> datetime:
    """Clamp `time` to the years 1900 to 3000. Clients send year 1 for "unbounded", which would overflow."""
    return min(max(time, _MIN_TIMESTAMP), _MAX_TIMESTAMP).astimezone(UTC)


_TimeBound = Annotated[
    AwareDatetime, BeforeValidator(_reject_numeric_timestamp), AfterValidator(_clamp_timestamp)
]
SinceFilter = Annotated[
    _TimeBound | None, Field(description="At or after this time, such as 2027-01-02T03:00:00Z")
]
UntilFilter = Annotated[_TimeBound | None, Field(description="Before this time")]


class SecretResponse(BaseModel):
    """A secret that is returned once and cannot be retrieved again."""

    secret: str = Field(repr=False)
    advice: str
    file: str | None = None  # The suggested file name.
