"""Encode Cursor-on-Target events. Stale times count from the observation, not from transmission."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from xml.etree.ElementTree import Element, SubElement, tostring

from workstation.schemas.alarms import AlarmResponse
from workstation.schemas.geolocation.estimates import BearingEstimate, LocationEstimate, PositionEstimate
from workstation.services.outputs.notifications import format_notification_title

COT_TYPE_UNKNOWN_ROTARY_DRONE = "a-u-A-M-H-Q"
COT_UNKNOWN_VALUE = 9_999_999.0
COT_STALE_AFTER = timedelta(seconds=10)
TEST_MARKER_STALE_AFTER = timedelta(minutes=1)
_INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def encode_drone_events(
    source_uid: str, alarm: AlarmResponse, location: LocationEstimate, now: datetime
) -> Iterator[bytes]:
    """Yield one XML document for each position and bearing in `location` that is not stale at `now`."""
    estimates: list[PositionEstimate | BearingEstimate] = [*location.positions, *location.bearings]
    for estimate in estimates:
        if now < estimate.time + COT_STALE_AFTER:
            event = (
                _build_position_event(source_uid, estimate, now)
                if isinstance(estimate, PositionEstimate)
                else _build_bearing_event(source_uid, estimate, now)
            )
            if alarm.simulated:
                event.set("opex", "s")
            callsign = f"{'SIMULATED drone' if alarm.simulated else 'Drone'} {estimate.id}"
            remarks = f"{format_notification_title('raised', alarm)}, alarm {alarm.id}."
            if isinstance(estimate, BearingEstimate):
                callsign += f", {round(estimate.bearing) % 360:03}° from here"
                remarks += (
                    f" Bearing only: this point is the camera {estimate.camera}. The drone is roughly "
                    f"{estimate.nearest:.0f} to {estimate.farthest:.0f} m away, {estimate.elevation:.0f}° up."
                )
            yield _encode_cot_event(_add_callsign_and_remarks(event, callsign, remarks))


def encode_test_marker(source_uid: str, latitude: float, longitude: float, now: datetime) -> bytes:
    """Return a map marker that is labelled as a test."""
    event = _build_cot_event(
        f"{source_uid}.test",
        "b-m-p-s-m",
        "m-g",
        now,
        now,
        TEST_MARKER_STALE_AFTER,
        lat=latitude,
        lon=longitude,
    )
    event.set("opex", "e")
    return _encode_cot_event(
        _add_callsign_and_remarks(event, "Skypicket TEST", "This is a test. There is no drone.")
    )


def encode_keepalive_event(source_uid: str, now: datetime) -> bytes:
    """Return a TAK ping event."""
    return _encode_cot_event(
        _build_cot_event(f"{source_uid}-ping", "t-x-c-t", "m-g", now, now, COT_STALE_AFTER, lat=0.0, lon=0.0)
    )


def _build_position_event(source_uid: str, position: PositionEstimate, now: datetime) -> Element:
    point = {"lat": position.latitude, "lon": position.longitude, "ce": position.error_major}
    if position.altitude is not None:
        point |= {"hae": position.altitude, "le": position.error_height}
    return _build_cot_event(
        f"{source_uid}.{position.id}",
        COT_TYPE_UNKNOWN_ROTARY_DRONE,
        "m-f",
        now,
        position.time,
        COT_STALE_AFTER,
        **point,
    )


def _build_bearing_event(source_uid: str, bearing: BearingEstimate, now: datetime) -> Element:
    """Return an event at the camera's position, with a circular error that includes the drone.

    TAK draws its `sensor` element as a sector.
    """
    point = {"lat": bearing.latitude, "lon": bearing.longitude, "ce": bearing.farthest}
    event = _build_cot_event(
        f"{source_uid}.{bearing.id}",
        COT_TYPE_UNKNOWN_ROTARY_DRONE,
        "m-i",
        now,
        bearing.time,
        COT_STALE_AFTER,
        **point,
    )
    sensor_attributes = {
        "azimuth": round(bearing.bearing) % 360,
        "elevation": round(bearing.elevation),
        "fov": max(2, round(2 * bearing.error)),
        "range": round(bearing.farthest),
    }
    SubElement(event[1], "sensor", {name: str(value) for name, value in sensor_attributes.items()})
    return event


def _build_cot_event(
    uid: str,
    event_type: str,
    how: str,
    now: datetime,
    start: datetime,
    stale_after: timedelta,
    **point: float,
) -> Element:
    times = {
        "time": _format_cot_time(now),
        "start": _format_cot_time(start),
        "stale": _format_cot_time(start + stale_after),
    }
    event = Element("event", {"version": "2.0", "uid": uid, "type": event_type, "how": how} | times)
    point = {"hae": COT_UNKNOWN_VALUE, "ce": COT_UNKNOWN_VALUE, "le": COT_UNKNOWN_VALUE} | point
    SubElement(event, "point", {name: f"{value:.7f}" for name, value in point.items()})
    SubElement(event, "detail")
    return event


def _add_callsign_and_remarks(event: Element, callsign: str, remarks: str) -> Element:
    SubElement(event[1], "contact", callsign=callsign)
    SubElement(event[1], "remarks").text = _INVALID_XML_CHARACTERS.sub("\ufffd", remarks)
    return event


def _format_cot_time(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _encode_cot_event(event: Element) -> bytes:
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(event, encoding="unicode")}'.encode()
