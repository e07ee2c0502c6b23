"""Reads the `aircraft.json` of readsb or dump1090 over HTTP."""

import asyncio
import ssl
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from typing import Annotated, Any

import httpx2
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from workstation.clock import Clock
from workstation.db.models.airspace import AirspaceReport
from workstation.schemas.geolocation.poses import Latitude, Longitude
from workstation.schemas.receivers import AdsbSource
from workstation.services.formatting import format_duration
from workstation.services.outputs.channels.base import classify_http_status
from workstation.services.outputs.tls import create_client_tls_context
from workstation.services.receivers import feed
from workstation.services.receivers.feed import Feed, FeedError, PollResult

MAX_DOCUMENT_BYTES = 2_000_000  # About 3,000 aircraft.
MAX_DOCUMENT_ENTRIES = 5000
MAX_DOCUMENT_AGE_SECONDS = 5
MAX_TURN_RATE = 6.0  # Degrees per second: twice a standard rate turn.
MIN_REPORT_INTERVAL_SECONDS = 0.3  # A smaller difference is the same position, with a rounded age.
METRES_PER_FOOT, METRES_PER_SECOND_PER_KNOT = 0.3048, 1852 / 3600

_Feet = Annotated[float, Field(ge=-2000, le=100_000)]


class _Document(BaseModel):
    now: float = Field(ge=0, le=1e14)
    aircraft: list[Any]


class _Aircraft(BaseModel):
    """An airborne aircraft with a position. The aliases are those of dump1090-mutability."""

    model_config = ConfigDict(allow_inf_nan=False, str_strip_whitespace=True)

    hex: str = Field(pattern=r"^~?[0-9a-fA-F]{6}$")
    flight: str | None = Field(default=None, pattern=r"^[ -~]{0,16}$")
    category: str | None = Field(default=None, pattern=r"^[A-D][0-7]$")
    lat: Latitude
    lon: Longitude
    seen_pos: float = Field(ge=0, le=60)
    alt_geom: _Feet | None = None
    # The value "ground" fails validation, which omits the aircraft.
    alt_baro: _Feet | None = Field(default=None, validation_alias=AliasChoices("alt_baro", "altitude"))
    gs: float | None = Field(default=None, ge=0, le=2000, validation_alias=AliasChoices("gs", "speed"))
    track: float | None = Field(default=None, ge=0, le=360)
    feet_per_minute: float = Field(
        default=0, ge=-50_000, le=50_000, validation_alias=AliasChoices("geom_rate", "baro_rate", "vert_rate")
    )


def parse_aircraft_json(content: bytes, now: datetime) -> Iterator[AirspaceReport]:
    """Yield a report for each airborne aircraft in `content` that has a valid position.

    Raise FeedError if `content` is no `aircraft.json`, or if its time is not within
    `MAX_DOCUMENT_AGE_SECONDS` of `now`.
    """
    try:
        document = _Document.model_validate_json(content)
    except ValidationError:
        raise FeedError("The response is not an aircraft.json: it needs `now` and `aircraft`") from None
    if len(document.aircraft) > MAX_DOCUMENT_ENTRIES:
        raise FeedError(f"The response is over the limit of {MAX_DOCUMENT_ENTRIES:,} aircraft")
    age_seconds = now.timestamp() - document.now
    if age_seconds > MAX_DOCUMENT_AGE_SECONDS:
        raise FeedError(
            f"The data is {format_duration(age_seconds)} old: the decoder has stopped, or its clock is wrong"
        )
    if age_seconds < -MAX_DOCUMENT_AGE_SECONDS:
        raise FeedError(f"The receiver's clock is {format_duration(-age_seconds)} ahead")
    for fields in document.aircraft:
        with suppress(ValidationError):
            aircraft = _Aircraft.model_validate(fields)
            feet = aircraft.alt_baro if aircraft.alt_geom is None else aircraft.alt_geom
            yield AirspaceReport(
                kind="adsb",
                time=now - timedelta(seconds=max(age_seconds, 0) + aircraft.seen_pos),
                identifier=aircraft.hex.upper(),
                flight=aircraft.flight or None,
                category=aircraft.category,
                latitude=aircraft.lat,
                longitude=aircraft.lon,
                altitude=feet and feet * METRES_PER_FOOT,
                is_barometric=aircraft.alt_geom is None,
                speed=aircraft.gs and aircraft.gs * METRES_PER_SECOND_PER_KNOT,
                course=aircraft.track,
                climb_rate=aircraft.feet_per_minute * METRES_PER_FOOT / 60,
            )


class AircraftJsonDecoder:
    """Turns consecutive documents into reports of the positions that are new, with their turn rates."""

    def __init__(self) -> None:
        self._last_courses: dict[str, tuple[datetime, float | None]] = {}

    def decode_document(self, content: bytes, now: datetime) -> PollResult:
        """Return the new reports in `content`. Raise FeedError as `parse_aircraft_json` does."""
        reports, courses = [], {}
        for report in parse_aircraft_json(content, now):
            last_time, last_course = self._last_courses.get(report.identifier, (None, None))
            interval_seconds = (report.time - last_time).total_seconds() if last_time else float("inf")
            if last_time and abs(interval_seconds) < MIN_REPORT_INTERVAL_SECONDS:
                courses[report.identifier] = last_time, last_course
                continue
            if report.course is not None and last_course is not None:
                turn_rate = ((report.course - last_course + 180) % 360 - 180) / interval_seconds
                report.turn_rate = min(max(turn_rate, -MAX_TURN_RATE), MAX_TURN_RATE)
            courses[report.identifier] = report.time, report.course
            reports.append(report)
        self._last_courses = courses
        return PollResult(True, f"{len(courses)} airborne aircraft with a position", reports)


class AdsbFeed(Feed):
    """Downloads the document at each poll."""

    def __init__(self, source: AdsbSource, clock: Clock) -> None:
        super().__init__(clock)
        self._source, self._decoder = source, AircraftJsonDecoder()

    @cached_property
    def _tls_context(self) -> ssl.SSLContext:
        return create_client_tls_context(self._source)

    def _read_reports(self) -> PollResult:
        try:
            content = asyncio.run(self._download_document())
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise OSError from error
        return self._decoder.decode_document(content, self._clock())

    async def _download_document(self) -> bytes:
        content = bytearray()
        async with (
            asyncio.timeout(feed.FEED_TIMEOUT_SECONDS),
            httpx2.AsyncClient(verify=self._tls_context, timeout=None, trust_env=False) as client,
            # Without compression, the size limit also bounds the memory that decoding takes.
            client.stream("GET", self._source.url, headers={"Accept-Encoding": "identity"}) as response,
        ):
            if (result := classify_http_status(response.status_code)).is_failure:
                raise FeedError(result.detail)
            async for chunk in response.aiter_raw():
                content += chunk
                if len(content) > MAX_DOCUMENT_BYTES:
                    raise FeedError(f"The response is over the limit of {MAX_DOCUMENT_BYTES:,} bytes")
        return bytes(content)
