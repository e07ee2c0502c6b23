"""The zones of a camera that are in effect, given its health, and the suppression of drones by them."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import cv2
import numpy as np

from edge_node.capture.frame import Frame
from edge_node.daemon.commands import FULL_FRAME_PRIVACY_ZONE
from edge_node.detection.results import SuppressedObject, TrackedObject
from edge_node.health.monitor import HealthMonitor
from edge_node.recording.segmenter import MaskState
from shared.commands import Zone, ZoneKind

RECORDING_BLACKOUT_HOLD_SECONDS = 2.0  # The view is sampled about once a second.


class ActiveZones:
    """Applies the zones from `get_zones` only to the view that they were drawn on.

    In any other view, no zone suppresses a drone, and a camera that has private zones is entirely black.
    With `has_ptz` that is every view, since other software can move the camera before the node knows.
    """

    def __init__(
        self, get_zones: Callable[[], Sequence[Zone]], health_monitor: HealthMonitor, *, has_ptz: bool = False
    ) -> None:
        self._has_ptz = has_ptz
        self._get_zones = get_zones
        self._health_monitor = health_monitor
        self._misaligned_at = -math.inf

    def get_filter_zones(self) -> Sequence[Zone]:
        """Return the zones that decide which drones raise an alarm."""
        is_suspended = self._has_ptz or self._health_monitor.view_change_id or self._is_obstructed
        return () if is_suspended else self._get_zones()

    def get_frame_mask_zones(self) -> Sequence[Zone]:
        """Return the zones with which to mask the current frame. Call it for every frame."""
        detector = self._health_monitor.view_change_detector
        is_misaligned = self._is_obstructed or (detector is not None and detector.may_have_changed)
        if is_misaligned:
            self._misaligned_at = time.monotonic()
        return self._get_mask_zones(is_misaligned=is_misaligned)

    def get_recording_mask_state(self) -> MaskState:
        """Return what the recording must note about the current frame, so that it can be masked later."""
        is_misaligned = time.monotonic() - self._misaligned_at < RECORDING_BLACKOUT_HOLD_SECONDS
        return MaskState(self._get_zones(), is_view_uncertain=is_misaligned or self._has_ptz)

    @property
    def _is_obstructed(self) -> bool:
        """True also for a camera that is turned to a plain sky or to glare: no shift can be measured."""
        return self._health_monitor.has_obstruction_fault

    def _get_mask_zones(self, *, is_misaligned: bool) -> Sequence[Zone]:
        zones = self._get_zones()
        has_private_zone = any(zone.kind == "private" for zone in zones)
        return (
            (*zones, FULL_FRAME_PRIVACY_ZONE)
            if (is_misaligned or self._has_ptz) and has_private_zone
            else zones
        )


def is_position_suppressed(frame: Frame, position: complex, zones: Sequence[Zone]) -> bool:
    """Return True if `position` (x + yj, pixels) is in an ignore zone, or outside existing alert zones."""
    point = position.real / frame.width, position.imag / frame.height

    def is_in_zone(kind: ZoneKind) -> bool:
        polygons = (np.array(zone.points, np.float32) for zone in zones if zone.kind == kind)
        return any(cv2.pointPolygonTest(polygon, point, measureDist=False) >= 0 for polygon in polygons)

    return is_in_zone("ignore") or (any(zone.kind == "alert" for zone in zones) and not is_in_zone("alert"))


def suppress_by_zone(
    tracked_objects: Sequence[TrackedObject], frame: Frame, zones: Sequence[Zone]
) -> list[TrackedObject]:
    """Return `tracked_objects`, with each confirmed drone that `zones` excludes made a `SuppressedObject`.

    An unidentified object that they exclude is no advisory.
    """
    return [
        _suppress_object(tracked_object)
        if (tracked_object.confirmed or tracked_object.advisory)
        and is_position_suppressed(frame, complex(*tracked_object.centre), zones)
        else tracked_object
        for tracked_object in tracked_objects
    ]


def _suppress_object(tracked_object: TrackedObject) -> TrackedObject:
    silent_object = replace(tracked_object, confirmed=False, advisory=False)
    return SuppressedObject(**vars(silent_object)) if tracked_object.confirmed else silent_object
