"""Schemas of the site policy: time zone, permissions, escalation and retention."""

from functools import cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from pydantic import BaseModel, ConfigDict, Field, field_validator

from shared.messages import Name
from workstation.clock import SiteTimeZone
from workstation.schemas.authorization import Role
from workstation.schemas.base import StrictRequest


@cache
def list_time_zones() -> list[str]:
    return sorted(available_timezones())


class SitePolicy(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)

    name: Name | None = None
    time_zone: str | None = Field(
        default=None, description="Such as Europe/London; null means the workstation's time zone"
    )
    operators_acknowledge: bool = False
    escalate_after_seconds: int = Field(default=120, ge=10, le=3600)
    alarm_days: int | None = Field(
        default=None, ge=1, le=36500, description="Days to retain handled alarms; null means indefinitely"
    )
    detection_days: int = Field(
        default=30, ge=1, le=36500, description="Days to retain detections that belong to no alarm"
    )
    disk_percent: int | None = Field(
        default=90, ge=50, le=99, description="Disk usage above which data is deleted early; null means never"
    )
    alarm_days_when_full: int | None = Field(
        default=None,
        ge=1,
        le=36500,
        description="Age in days after which handled alarms may be deleted early; null means never",
    )

    @field_validator("time_zone")
    @classmethod
    def _validate_time_zone(cls, zone: str | None) -> str | None:
        if zone is not None and zone not in list_time_zones():
            raise ValueError("choose a time zone such as Europe/London")
        return zone

    @property
    def site_time_zone(self) -> SiteTimeZone:
        return SiteTimeZone(ZoneInfo(self.time_zone) if self.time_zone else None)

    def can_acknowledge(self, role: Role) -> bool:
        """Return True if `role` may acknowledge alarms at this site."""
        return role is Role.ADMINISTRATOR or (role is Role.OPERATOR and self.operators_acknowledge)


def _add_time_zone_enum(schema: dict[str, Any]) -> None:
    schema["properties"]["time_zone"]["enum"] = [*list_time_zones(), None]


class SitePolicyUpdateRequest(SitePolicy, StrictRequest):
    model_config = ConfigDict(json_schema_extra=_add_time_zone_enum)
