"""Builds the contents of SAPIENT messages (BSI Flex 335 v2.0), in protobuf's JSON mapping. No I/O."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from typing import Any

import pymap3d
from ulid import ULID

from workstation.schemas.geolocation.estimates import BearingEstimate, PositionEstimate
from workstation.schemas.geolocation.poses import CameraPose
from workstation.services.geolocation.estimates import (
    ANGLE_COVERAGE_FACTOR,
    ELLIPSE_COVERAGE_FACTOR,
    HEIGHT_COVERAGE_FACTOR,
)

Content = dict[str, Any]

MODE_NAME = "Default"
STATUS_INTERVAL_SECONDS = 5
SUPPORTED_REQUESTS = ("Registration", "Status")
MAX_NODE_OFFSET_METRES = 3.0  # A bearing from a camera this near to the node's location is the node's own.
VIEW_RADIUS_METRES = 300.0  # A view shows a camera's direction, not its detection range.
MAX_STATUS_ENTRIES = 50

_LOCATION_UNITS = {
    "coordinate_system": "LOCATION_COORDINATE_SYSTEM_LAT_LNG_DEG_M",
    "datum": "LOCATION_DATUM_WGS84_E",
}
_BEARING_UNITS = {
    "coordinate_system": "RANGE_BEARING_COORDINATE_SYSTEM_DEGREES_M",
    "datum": "RANGE_BEARING_DATUM_TRUE",
}
_LOCATION_TYPE = dict(zip(("location_units", "location_datum"), _LOCATION_UNITS.values(), strict=True))
_BEARING_TYPE = dict(
    zip(("range_bearing_units", "range_bearing_datum"), _BEARING_UNITS.values(), strict=True)
)
_CLASSIFICATION = {"type": "Air Vehicle", "sub_class": [{"type": "UAV Rotary Wing", "level": 1}]}
_OBJECT_INFO_UNITS = {
    "alarm": "id",
    "cameras": "text",
    "observedAt": "RFC 3339",
    "locationMethod": "triangulation, apparent size",
    "simulated": "true, false",
}


@dataclass(frozen=True)
class CameraView:
    """A camera, with its pose if it has a valid one, and its `fault` unless it is watching."""

    name: str
    pose: CameraPose | None
    fault: str | None
    is_mounted_ptz: bool = False  # It reports drones, but has no fixed view.


@dataclass(frozen=True)
class DetectedObject:
    """One drone of an alarm, with its latest position or bearing."""

    object_id: str
    alarm_id: int
    estimate: PositionEstimate | BearingEstimate
    is_simulated: bool
    serial_number: str | None


def derive_object_id(name: str, time: datetime) -> str:
    """Return a ULID that depends only on its arguments, so it is the same in every process."""
    time_bytes = int(time.timestamp() * 1000).to_bytes(6)
    return str(ULID(time_bytes + hashlib.sha256(name.encode()).digest()[:10]))


def build_registration(site_name: str | None) -> Content:
    """Return the registration of a site as one camera node with one permanent mode."""
    detection_fields = {
        "detection_report": [
            {"category": "DETECTION_REPORT_CATEGORY_OBJECT", "type": name, "units": units}
            for name, units in _OBJECT_INFO_UNITS.items()
        ],
        "detection_class_definition": [{"class_definition": [_CLASSIFICATION]}],
    }
    detection_definitions = [
        {
            "location_type": location_type,
            "geometric_error": {"type": "Standard Deviation", "units": units, "variation_type": "Per report"},
            **detection_fields,
        }
        for location_type, units in ((_LOCATION_TYPE, "metres"), (_BEARING_TYPE, "degrees, metres"))
    ]
    request_command = {
        "type": "COMMAND_TYPE_REQUEST",
        "units": ", ".join(SUPPORTED_REQUESTS),
        "completion_time": _build_duration(STATUS_INTERVAL_SECONDS),
    }
    mode = {
        "mode_name": MODE_NAME,
        "mode_type": "MODE_TYPE_DEFAULT",
        "settle_time": _build_duration(1),
        "scan_type": "SCAN_TYPE_FIXED",
        "tracking_type": "TRACKING_TYPE_TRACK",
        "detection_definition": detection_definitions,
        "task": {
            "concurrent_tasks": 1,
            # The standard requires a region definition of every node.
            "region_definition": {
                "region_type": ["REGION_TYPE_AREA_OF_INTEREST"],
                "region_area": [_LOCATION_TYPE],
            },
            "command": [request_command],
        },
    }
    registration = {
        "node_definition": [{"node_type": "NODE_TYPE_CAMERA"}],
        "icd_version": "BSI Flex 335 v2.0",
        "name": site_name or "Skypicket",
        "short_name": "Skypicket",
        "capabilities": [{"category": "Camera", "type": "Drone detection"}],
        "status_definition": {
            "status_interval": _build_duration(STATUS_INTERVAL_SECONDS),
            "location_definition": _LOCATION_TYPE,
            "coverage_definition": _LOCATION_TYPE,
            "obscuration_definition": _LOCATION_TYPE,
            "field_of_view_definition": _LOCATION_TYPE,
        },
        "mode_definition": [mode],
        "config_data": [
            {"manufacturer": "Skypicket", "model": "Workstation", "software_version": version("skypicket")}
        ],
    }
    return {"registration": registration}


def get_node_pose(cameras: Sequence[CameraView]) -> CameraPose | None:
    """Return the pose that is the node's location: that of the first placed camera."""
    return next((camera.pose for camera in cameras if camera.pose), None)


def build_status(cameras: Sequence[CameraView], problems: Sequence[str]) -> Content:
    """Return the fields of a status report other than its id and `info`.

    Each placed camera's view is in `coverage` while it is watching, and otherwise in `obscuration`.
    """
    entries = [("ERROR", "INTERNAL_FAULT", problem) for problem in problems]
    for camera in cameras:
        is_placed = camera.pose or camera.is_mounted_ptz
        if fault := camera.fault or (not is_placed and "not placed, so its drones cannot be reported"):
            entries.append(("WARNING", "NOT_DETECTING", f"{camera.name}: {fault}"))
    coverage = [_build_view(camera.pose) for camera in cameras if camera.pose and not camera.fault]
    system_state = "SYSTEM_WARNING" if entries else "SYSTEM_OK"
    status: Content = {
        "system": "SYSTEM_ERROR" if problems or not coverage else system_state,
        "mode": MODE_NAME,
        "coverage": coverage,
        "obscuration": [_build_view(camera.pose) for camera in cameras if camera.pose and camera.fault],
        "status": [
            {
                "status_level": f"STATUS_LEVEL_{level}_STATUS",
                "status_type": f"STATUS_TYPE_{kind}",
                "status_value": text,
            }
            for level, kind, text in entries[:MAX_STATUS_ENTRIES]
        ],
    }
    if pose := get_node_pose(cameras):
        altitude = None if pose.ground_altitude is None else pose.ground_altitude + pose.height
        status["node_location"] = _build_location(pose.latitude, pose.longitude, z=altitude)
    if len(coverage) == 1:  # The standard has one field of view per node.
        status["field_of_view"] = coverage[0]
    return status


def build_status_report(status: Content, *, is_new: bool) -> Content:
    info = "INFO_NEW" if is_new else "INFO_UNCHANGED"
    return {"status_report": {"report_id": str(ULID()), "info": info, **status}}


def build_goodbye() -> Content:
    return build_status_report({"system": "SYSTEM_GOODBYE", "mode": MODE_NAME}, is_new=True)


def build_detection_report(drone: DetectedObject, node_pose: CameraPose | None, *, is_lost: bool) -> Content:
    """Return a report with the drone's position, or with its bearing if that is from the node's location."""
    estimate = drone.estimate
    is_triangulated = isinstance(estimate, PositionEstimate)
    values = {
        "alarm": str(drone.alarm_id),
        "cameras": ", ".join(estimate.cameras) if isinstance(estimate, PositionEstimate) else estimate.camera,
        "observedAt": estimate.time.isoformat(timespec="milliseconds"),
        "locationMethod": "triangulation" if is_triangulated else "apparent size",
        "simulated": str(drone.is_simulated).lower(),
    }
    report = {
        "report_id": str(ULID()),
        "object_id": drone.object_id,
        "state": "lost" if is_lost else None,
        "id": drone.serial_number,
        "classification": [_CLASSIFICATION],
        "object_info": [{"type": name, "value": value} for name, value in values.items()],
    }
    if isinstance(estimate, PositionEstimate):
        return {"detection_report": report | {"location": _convert_position(estimate)}}
    return {"detection_report": report | _convert_bearing(estimate, node_pose)}


def _convert_position(position: PositionEstimate) -> Content:
    major, minor = (axis / ELLIPSE_COVERAGE_FACTOR for axis in (position.error_major, position.error_minor))
    return _build_location(
        position.latitude,
        position.longitude,
        z=position.altitude,
        z_error=None if position.altitude is None else position.error_height / HEIGHT_COVERAGE_FACTOR,
        **_project_errors(major, minor, position.error_heading),
    )


def _convert_bearing(bearing: BearingEstimate, node_pose: CameraPose | None) -> Content:
    """Return the bearing itself, or the middle of its range interval if the camera is not at the node."""
    distance = (bearing.nearest + bearing.farthest) / 2
    range_error = (bearing.farthest - bearing.nearest) / math.sqrt(12)
    angle_error = bearing.error / ANGLE_COVERAGE_FACTOR
    origin = bearing.latitude, bearing.longitude, bearing.height
    if (
        node_pose
        and math.dist(pymap3d.geodetic2ecef(*origin), node_pose.ecef_position) <= MAX_NODE_OFFSET_METRES
    ):
        angles = {"azimuth": bearing.bearing, "elevation": bearing.elevation}
        errors = {"azimuth_error": angle_error, "elevation_error": angle_error, "range_error": range_error}
        return {"range_bearing": {"range": distance, **angles, **errors, **_BEARING_UNITS}}
    latitude, longitude, height = map(
        float, pymap3d.aer2geodetic(bearing.bearing, bearing.elevation, distance, *origin)
    )
    elevation, lateral_error = math.radians(bearing.elevation), distance * math.radians(angle_error)
    vertical_fields = {}
    if bearing.altitude is not None:
        vertical_fields = {
            "z": bearing.altitude + height - bearing.height,
            "z_error": math.hypot(range_error * math.sin(elevation), lateral_error),
        }
    errors = _project_errors(
        math.hypot(range_error * math.cos(elevation), lateral_error), lateral_error, bearing.bearing
    )
    return {"location": _build_location(latitude, longitude, **errors, **vertical_fields)}


def _project_errors(along: float, across: float, heading: float) -> dict[str, float]:
    """Return the east and north standard deviations of an ellipse whose first axis points to `heading`."""
    sine, cosine = math.sin(math.radians(heading)), math.cos(math.radians(heading))
    return {
        "x_error": math.hypot(along * sine, across * cosine),
        "y_error": math.hypot(along * cosine, across * sine),
    }


def _build_view(pose: CameraPose) -> Content:
    """Return a polygon: the camera's position, then an arc across its field of view."""
    half_angle = math.atan2(math.tan(math.radians(pose.field_of_view / 2)), math.cos(math.radians(pose.tilt)))
    origin = pose.latitude, pose.longitude, 0
    bearings = [pose.heading + math.degrees(half_angle) * step / 2 for step in range(-2, 3)]
    points = [
        origin,
        *(pymap3d.aer2geodetic(bearing % 360, 0, VIEW_RADIUS_METRES, *origin) for bearing in bearings),
    ]
    return {
        "location_list": {
            "locations": [_build_location(float(point[0]), float(point[1])) for point in points]
        }
    }


def _build_location(latitude: float, longitude: float, **fields: float | None) -> Content:
    return {"x": longitude, "y": latitude, **fields, **_LOCATION_UNITS}


def _build_duration(seconds: float) -> Content:
    return {"units": "TIME_UNITS_SECONDS", "value": seconds}
