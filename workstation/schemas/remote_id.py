"""Remote ID broadcasts, as alarms and the map present them."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field

from workstation.db.models.airspace import AirspaceReport

MAX_SERIAL_NUMBER_LENGTH = 64
SerialNumber = Annotated[
    str, Field(pattern=rf"^[!-~]{{1,{MAX_SERIAL_NUMBER_LENGTH}}}$"), AfterValidator(str.upper)
]
RemoteIdState = Literal["identified", "not_broadcasting", "unverified", "unknown"]


class RemoteIdBroadcast(BaseModel):
    """What a drone last broadcast. Remote ID is not authenticated, so any of it may be forged."""

    serial_number: str
    time: datetime
    latitude: float | None
    longitude: float | None
    height: float | None = Field(description="Metres above the ground or the take-off point")
    pilot_latitude: float | None
    pilot_longitude: float | None
    tracks: list[int] = Field(default=[], description="The alarm's tracks whose direction agreed with it")

    @classmethod
    def from_row(cls, report: AirspaceReport, tracks: list[int]) -> RemoteIdBroadcast:
        fields = {"serial_number": report.identifier, "tracks": tracks}
        return cls.model_validate(
            {name: getattr(report, name) for name in cls.model_fields if name not in fields} | fields
        )


class RemoteIdSummary(BaseModel):
    """The Remote ID broadcasts that were received during an alarm."""

    state: RemoteIdState = Field(
        description="`identified`: each drone agrees with a broadcast. `not_broadcasting`: one agrees with "
        "none. `unverified`: there are enough broadcasts, but no placed camera to check them. `unknown`: "
        "the drone is new, or a receiver is failing"
    )
    broadcasts: list[RemoteIdBroadcast] = Field(description="Those that agree with a track are first")
