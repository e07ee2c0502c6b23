"""Sample an alarm's locations over time, and export them as GeoJSON (RFC 7946)."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from sqlalchemy.orm import Session

from workstation.db.models.alarms import Alarm
from workstation.schemas.geolocation.estimates import BearingEstimate, PositionEstimate
from workstation.services.geolocation.alarm_tracks import load_alarm_tracks
from workstation.services.geolocation.corrections import correct_track
from workstation.services.geolocation.estimates import build_bearing_estimate, build_position_estimate
from workstation.services.geolocation.matching import MATCH_HISTORY_SECONDS

# At most one sample per second. The limits make an hour of a swarm as cheap as ten minutes of one drone.
MAX_HISTORY_TIME_STEPS = 600
MAX_HISTORY_SAMPLES_PER_CAMERA = 3000
HISTORY_BATCH_SECONDS = 30  # The span of detections that is loaded at once.

GEOJSON_MEDIA_TYPE = "application/geo+json"
_PATH_PROPERTIES = ("time", "height", "error_major", "error_minor", "error_heading", "error_height")
_BEARING_PROPERTIES = ("time", "bearing", "elevation", "error", "nearest", "farthest")

JsonObject = dict[str, Any]


def get_history_step_seconds(alarm: Alarm) -> float:
    """Return the maximum interval between the samples of `iter_location_history`."""
    max_step_count = max(
        min(MAX_HISTORY_TIME_STEPS, MAX_HISTORY_SAMPLES_PER_CAMERA // max(alarm.drone_count, 1)), 2
    )
    return max((alarm.last_seen_at - alarm.started_at).total_seconds() / max_step_count, 1)


def iter_location_history(session: Session, alarm: Alarm) -> Iterator[PositionEstimate | BearingEstimate]:
    """Yield the positions and bearings of the drones of `alarm`, in chronological order."""
    margin = timedelta(seconds=MATCH_HISTORY_SECONDS + 1)
    start, end = alarm.started_at.timestamp(), alarm.last_seen_at.timestamp()
    step_seconds = get_history_step_seconds(alarm)
    sample_times = np.linspace(start, end, math.ceil((end - start) / step_seconds) + 1).tolist()
    batch_size = (
        math.ceil(HISTORY_BATCH_SECONDS / step_seconds) if step_seconds < HISTORY_BATCH_SECONDS / 3 else 1
    )
    for batch_start in range(0, len(sample_times), batch_size):
        batch_times = sample_times[batch_start : batch_start + batch_size]
        since, until = (datetime.fromtimestamp(batch_times[index], UTC) for index in (0, -1))
        alarm_tracks = load_alarm_tracks(
            session, alarm, since=since - margin, until=until + timedelta(seconds=1)
        )
        drone_tracks = [
            correct_track(track, alarm_tracks.corrections) for track in alarm_tracks.tracks if track.is_drone
        ]
        for time in batch_times:
            result = alarm_tracks.match_tracks(time)
            for match in result.matches:
                yield build_position_estimate(match, time, alarm_tracks.camera_names)
            for track in drone_tracks:
                if track.track_id not in result.located_track_ids and track.covers_time(time):
                    yield build_bearing_estimate(track, time, alarm_tracks.camera_names)


def build_feature_collection(
    estimates: Iterable[PositionEstimate | BearingEstimate], **common_properties: object
) -> JsonObject:
    """Return a FeatureCollection with a line for each triangulated drone.

    The bearings of each track form one point feature at the camera's position.
    """
    paths: dict[int, list[PositionEstimate]] = defaultdict(list)
    bearings: dict[object, list[BearingEstimate]] = defaultdict(list)
    for estimate in estimates:
        if isinstance(estimate, PositionEstimate):
            paths[estimate.id].append(estimate)
        else:
            bearings[estimate.id, estimate.latitude, estimate.longitude].append(estimate)
    features = [*map(_build_path_feature, paths.values()), *map(_build_bearings_feature, bearings.values())]
    for feature in features:
        feature["properties"] |= common_properties
    return {"type": "FeatureCollection", "features": features}


def _build_path_feature(positions: Sequence[PositionEstimate]) -> JsonObject:
    # GeoJSON's third coordinate is height above the ellipsoid: omit it unless known for every point.
    has_altitude = all(position.altitude is not None for position in positions)
    points = [
        [position.longitude, position.latitude, position.altitude or 0][: 2 + has_altitude]
        for position in positions
    ]
    lines = _split_at_antimeridian(points)
    if len(points) == 1:
        geometry: JsonObject = {"type": "Point", "coordinates": points[0]}
    elif len(lines) == 1:
        geometry = {"type": "LineString", "coordinates": points}
    else:
        geometry = {"type": "MultiLineString", "coordinates": lines}
    properties = {
        "kind": "path",
        "cameras": sorted({camera for position in positions for camera in position.cameras}),
        "tracks": sorted({track for position in positions for track in position.tracks}),
    }
    return {
        "type": "Feature",
        "geometry": geometry,
        "properties": properties | _extract_columns(positions, _PATH_PROPERTIES),
    }


def _build_bearings_feature(bearings: Sequence[BearingEstimate]) -> JsonObject:
    first = bearings[0]
    properties = {"kind": "bearings", "cameras": [first.camera], "tracks": [first.id]}
    return {
        "type": "Feature",
        "geometry": {"type": "Point", "coordinates": [first.longitude, first.latitude]},
        "properties": properties | _extract_columns(bearings, _BEARING_PROPERTIES),
    }


def _extract_columns(
    rows: Sequence[PositionEstimate | BearingEstimate], field_names: Sequence[str]
) -> JsonObject:
    values = [row.model_dump(mode="json") for row in rows]
    return {name: [row[name] for row in values] for name in field_names}


def _split_at_antimeridian(points: Sequence[list[float]]) -> list[list[list[float]]]:
    """Split a line of [longitude, latitude, ...] points where it crosses longitude 180."""
    lines = [[points[0]]]
    for point in points[1:]:
        previous_point = lines[-1][-1]
        if abs(point[0] - previous_point[0]) > 180:
            crossing_longitude = 180.0 if previous_point[0] > 0 else -180.0
            fraction = (crossing_longitude - previous_point[0]) / (
                point[0] + 2 * crossing_longitude - previous_point[0] or 1
            )
            crossing_coordinates = [
                start + fraction * (end - start)
                for start, end in zip(previous_point[1:], point[1:], strict=True)
            ]
            lines[-1].append([crossing_longitude, *crossing_coordinates])
            lines.append([[-crossing_longitude, *crossing_coordinates]])
        lines[-1].append(point)
    return lines
