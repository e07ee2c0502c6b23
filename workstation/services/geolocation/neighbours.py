"""Find the cameras that can triangulate with others, whatever their areas."""

import math
from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from workstation.db.models.alarms import Alarm
from workstation.db.models.cameras import Camera
from workstation.db.models.geolocation import CameraPoseRecord
from workstation.schemas.geolocation.poses import CameraPose
from workstation.services.geolocation.poses import build_overlap_condition

MAX_BASELINE_METRES = 2000
MAX_GROUND_LEVEL_DIFFERENCE_METRES = 1.0
MAX_NEIGHBOURS = 16
_METRES_PER_DEGREE = 111_200

_Pose = CameraPose | CameraPoseRecord


def estimate_baseline(first: _Pose, second: _Pose) -> float:
    """Return the horizontal distance in metres between two nearby poses, to within 1%."""
    east = ((first.longitude - second.longitude + 180) % 360 - 180) * math.cos(math.radians(first.latitude))
    return _METRES_PER_DEGREE * math.hypot(east, first.latitude - second.latitude)


def are_neighbours(first: _Pose, second: _Pose) -> bool:
    """Return True if the poses are near each other, unless their heights refer to different ground levels."""
    return estimate_baseline(first, second) <= MAX_BASELINE_METRES and (
        first.ground_altitude is None
        or second.ground_altitude is None
        or abs(first.ground_altitude - second.ground_altitude) <= MAX_GROUND_LEVEL_DIFFERENCE_METRES
    )


def list_neighbour_poses(
    session: Session, alarm: Alarm, poses: Sequence[CameraPose], since: datetime, until: datetime
) -> list[tuple[CameraPoseRecord, str]]:
    """Return the pose and name of the cameras outside `alarm` that are nearest to its cameras' `poses`."""
    latitudes, margin = [pose.latitude for pose in poses], MAX_BASELINE_METRES / _METRES_PER_DEGREE
    rows = session.execute(
        select(CameraPoseRecord, Camera.name)
        .join(Camera)
        .where(
            build_overlap_condition(since, until),
            CameraPoseRecord.latitude.between(min(latitudes) - margin, max(latitudes) + margin),
            Camera.id.not_in([camera.id for camera in alarm.cameras]),
            Camera.simulated == alarm.simulated,
        )
    )
    neighbours = [
        (record, name) for record, name in rows if any(are_neighbours(record, pose) for pose in poses)
    ]
    neighbours.sort(key=lambda neighbour: min(estimate_baseline(neighbour[0], pose) for pose in poses))
    return neighbours[:MAX_NEIGHBOURS]
