"""The period and the response schemas of alarm, response time and coverage statistics."""

import calendar
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Annotated

from pydantic import BaseModel, Field

from shared.errors import UserError

DEFAULT_PERIOD_DAYS = 30
MAX_RECENT_DAYS = 92
MAX_PERIOD_DAYS = 3660
NO_OUTCOME = "no_outcome"

FilterDate = Annotated[date, Field(ge=date(1971, 1, 1), le=date(2999, 1, 1))]


@dataclass
class PeriodQuery:
    """Query parameters that select whole days in the site's time zone."""

    days: Annotated[int, Field(ge=1, le=MAX_RECENT_DAYS)] | None = None
    month: Annotated[str, Field(pattern=r"^2[0-8][0-9]{2}-(0[1-9]|1[0-2])$")] | None = None
    first_day: FilterDate | None = None
    last_day: FilterDate | None = None

    def resolve_days(self, today: date) -> list[date]:
        """Return every day of the period. Raises UserError if it is ambiguous, reversed or too long."""
        if sum(map(bool, (self.days, self.month, self.first_day or self.last_day))) > 1:
            raise UserError("Specify only one period: days, month, or first_day and last_day")
        if self.month:
            first_day = date.fromisoformat(f"{self.month}-01")
            day_count = calendar.monthrange(first_day.year, first_day.month)[1]
        elif self.first_day:
            first_day, last_day = self.first_day, self.last_day or today
            day_count = (last_day - first_day).days + 1
            if day_count < 1:
                raise UserError(f"The first day, {first_day}, is after the last day, {last_day}")
            if day_count > MAX_PERIOD_DAYS:
                raise UserError(f"A period may have at most {MAX_PERIOD_DAYS:,} days, not {day_count:,}")
        elif self.last_day:
            raise UserError("last_day needs first_day")
        else:
            day_count = self.days or DEFAULT_PERIOD_DAYS
            first_day = today - timedelta(days=day_count - 1)
        return [first_day + timedelta(days=offset) for offset in range(day_count)]


class OutcomeCounts(BaseModel):
    """Numbers of alarms by their latest outcome."""

    alarms: int = Field(default=0, description="The total of all outcomes")
    drones: int = Field(default=0, description="`drone` plus `no_outcome`: no user has ruled out an intruder")
    drone: int = 0
    no_outcome: int = 0
    authorised: int = 0
    bird: int = 0
    aircraft: int = 0
    other: int = 0


class CoverageGapResponse(BaseModel):
    camera: str
    started_at: datetime
    ended_at: datetime | None = Field(description="Null while the gap is ongoing")
    seconds: float
    cause: str = Field(description="The camera's fault, or `silent` if its node or the workstation was down")


class CoverageStatistics(BaseModel):
    blind_seconds: list[tuple[str, float]] = Field(description="Total gap time by camera, longest first")
    gaps: list[CoverageGapResponse] = Field(description="The most recent gaps")


class ResponseTimeStatistics(BaseModel):
    count: int = Field(description="Number of acknowledged alarms")
    mean_seconds: float | None
    slowest_seconds: float | None
    within: dict[int, int] = Field(description="Cumulative alarm count by maximum response time in seconds")


class AlarmStatistics(BaseModel):
    first_day: date
    last_day: date
    time_zone: str = Field(description="The site's time zone, or the abbreviation of the workstation's")
    alarms: int = Field(description="Of any outcome, as are `by_day`, `by_hour_of_week` and `by_camera`")
    by_day: dict[date, int]
    by_hour_of_week: list[list[int]] = Field(description="Seven days from Monday, of 24 hours each")
    by_camera: list[tuple[str, int]] = Field(description="Alarm count by the raising camera, highest first")
    outcomes: OutcomeCounts
    outcomes_by_day: dict[date, OutcomeCounts]
    outcomes_by_hour: list[OutcomeCounts] = Field(description="The 24 hours of the day")
    outcomes_by_area: list[tuple[str, OutcomeCounts]] = Field(description="Most drones first")
    outcomes_by_camera: list[tuple[str, OutcomeCounts]] = Field(description="By the raising camera")
    drones_by_hour_of_week: list[list[int]]
    suppressed: int = Field(description="Incursions that raised no alarm. No other field counts them")
    responses: ResponseTimeStatistics
    coverage: CoverageStatistics
