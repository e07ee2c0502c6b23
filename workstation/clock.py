"""The clock, and the only conversion between stored UTC times and the site's time zone."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, tzinfo

from shared.errors import UserError

Clock = Callable[[], datetime]


def get_utc_now() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class SiteTimeZone:
    """Converts and formats timestamps for the site's time zone."""

    zone: tzinfo | None  # None means the system's local time zone.

    def to_local(self, timestamp: datetime) -> datetime:
        return timestamp.astimezone(self.zone)

    def get_day_start(self, day: date) -> datetime:
        """Return local midnight at the start of `day`, in UTC."""
        return datetime.combine(day, time(), self.zone).astimezone(UTC)

    def to_utc(self, input_time: datetime) -> datetime:
        """Convert `input_time` to UTC. A naive value is local time; an ambiguous one is its first occurrence.

        Raises UserError for a naive time that a daylight saving transition skips.
        """
        utc_time = input_time.replace(tzinfo=input_time.tzinfo or self.zone).astimezone(UTC)
        if input_time.tzinfo is None and self.to_local(utc_time).replace(tzinfo=None) != input_time:
            raise UserError(f"There is no {input_time:%H:%M} on that day: the clocks go forward")
        return utc_time

    def format_short(self, timestamp: datetime, now: datetime) -> str:
        """Format `timestamp`, omitting the date and zone if its local date and UTC offset equal those of
        `now`.
        """
        local_time, local_now = self.to_local(timestamp), self.to_local(now)
        if (local_time.date(), local_time.utcoffset()) == (local_now.date(), local_now.utcoffset()):
            return f"{local_time:%H:%M:%S}"
        return self.format_full(timestamp)

    def format_full(self, timestamp: datetime) -> str:
        return f"{self.to_local(timestamp):%d %b %Y, %H:%M:%S %Z}"
