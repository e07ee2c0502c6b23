"""Request and response schemas of authorised flights and shelved cameras."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, Field

from shared.messages import Name
from workstation.db.models.alarms import SuppressionReason
from workstation.db.models.suppressions import SuppressionWindow
from workstation.schemas.base import MAX_ROW_ID, StrictRequest
from workstation.schemas.remote_id import SerialNumber

MAX_SUPPRESSION_MINUTES = 24 * 60
SuppressionMinutes = Annotated[int, Field(ge=1, le=MAX_SUPPRESSION_MINUTES)]


class SuppressionResponse(BaseModel):
    id: int
    kind: SuppressionReason
    area: str | None
    area_id: int | None = None
    camera: str | None
    camera_id: int | None
    drone_count: int | None
    serial_numbers: list[str] | None = None
    starts_at: datetime
    ends_at: datetime
    cancelled_at: datetime | None = Field(
        default=None, description="Set if it was ended before it started. It then never applies"
    )
    reason: str
    created_by: str

    @classmethod
    def from_row(cls, window: SuppressionWindow) -> SuppressionResponse:
        names = {"area": window.area and window.area.name, "camera": window.camera and window.camera.name}
        return cls.model_validate({name: getattr(window, name) for name in cls.model_fields} | names)


class AuthorisedFlightRequest(StrictRequest):
    area: Name | None = Field(default=None, description="The area's name. Give this or `area_id`")
    area_id: int | None = Field(default=None, ge=1, le=MAX_ROW_ID)
    reason: Name
    drone_count: int = Field(default=1, ge=1, le=1000)
    serial_numbers: list[SerialNumber] | None = Field(
        default=None, max_length=20, description="If given, only drones that broadcast one by Remote ID"
    )
    starts_at: datetime | None = Field(
        default=None, description="Default: now. Without a UTC offset it is in the site's time zone"
    )
    minutes: SuppressionMinutes


class ShelveCameraRequest(StrictRequest):
    camera_id: int = Field(ge=1, le=MAX_ROW_ID)
    reason: Name
    minutes: SuppressionMinutes
