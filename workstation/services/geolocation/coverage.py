"""Compute the site's coverage: each camera's areas, the triangulation zones and the perimeter's gaps."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import combinations, groupby, islice, pairwise
from typing import get_args

import numpy as np
from sqlalchemy.orm import Session

from shared.geometry import FloatArray
from workstation.geodesy import ecef_to_coordinates, geodetic_to_ecef
from workstation.schemas.geolocation.coverage import (
    CameraCoverage,
    CoverageLevel,
    CoverageReport,
    CoverageTarget,
    PerimeterSection,
    TriangulationZone,
)
from workstation.services.cameras.queries import list_active_cameras
from workstation.services.geolocation.camera_views import (
    CameraView,
    find_triangulated_points,
    trace_triangulation_zone,
)
from workstation.services.geolocation.corrections import find_camera_correction
from workstation.services.geolocation.coverage_plans import get_perimeter, list_planned_cameras
from workstation.services.geolocation.neighbours import MAX_BASELINE_METRES, are_neighbours
from workstation.services.geolocation.refinements import load_pair_corrections
from workstation.services.geolocation.site_cameras import PlacedCamera, load_placed_cameras

PERIMETER_SAMPLE_COUNT = 5000
MAX_TRIANGULATING_PAIRS = 1000  # Bounds the time of a report.
COVERAGE_LEVELS: tuple[CoverageLevel, ...] = get_args(CoverageLevel)

_Views = Mapping[PlacedCamera, CameraView]


@dataclass(frozen=True)
class SiteCoverage:
    report: CoverageReport
    cameras: list[PlacedCamera]


@dataclass(frozen=True)
class _Overlap:
    """Two cameras that recognise the drone at some point. `outlines` is empty if they give no position."""

    first: PlacedCamera
    second: PlacedCamera
    outlines: list[list[complex]]


def compute_site_coverage(
    session: Session, *, target: CoverageTarget, include_planned: bool, now: datetime
) -> SiteCoverage:
    """Return the coverage of `target` by the cameras that are online and, optionally, the planned ones."""
    active_cameras = list_active_cameras(session, now=now)
    cameras = _apply_refined_errors(session, load_placed_cameras(session, active_cameras))
    placed_ids = {camera.id for camera in cameras}
    if include_planned:
        cameras += map(PlacedCamera.from_planned_camera, list_planned_cameras(session))
    views = {camera: view for camera in cameras if (view := camera.get_view(target)) and not camera.fault}
    overlaps = list(islice(_find_overlaps(views), MAX_TRIANGULATING_PAIRS))
    pairs = [overlap for overlap in overlaps if overlap.outlines]
    corners = [
        geodetic_to_ecef(point.latitude, point.longitude, target.drone_height)
        for point in get_perimeter(session).points
    ]
    sections = _classify_perimeter(corners, views, pairs) if corners else []
    report = CoverageReport(
        **target.model_dump(),
        cameras=[_describe_camera(camera, target, overlaps) for camera in cameras]
        + [
            CameraCoverage(id=camera.id, planned=False, name=camera.name, problem="It has no placement")
            for camera in active_cameras
            if camera.id not in placed_ids
        ],
        triangulation=[
            TriangulationZone(
                cameras=[pair.first.name, pair.second.name],
                outlines=[views[pair.first].plane.to_coordinates(outline) for outline in pair.outlines],
            )
            for pair in pairs
        ],
        perimeter=sections,
        lengths={
            level: round(sum(section.length for section in sections if section.level == level), 1)
            for level in COVERAGE_LEVELS
        },
    )
    return SiteCoverage(report, cameras)


def _apply_refined_errors(session: Session, cameras: list[PlacedCamera]) -> list[PlacedCamera]:
    corrections = load_pair_corrections(session, [camera.pose_id for camera in cameras if camera.pose_id])
    return [
        replace(camera, pose=camera.pose.model_copy(update={"pointing_error": correction.pointing_error}))
        if camera.pose_id and (correction := find_camera_correction(corrections, camera.pose_id))
        else camera
        for camera in cameras
    ]


def _find_overlaps(views: _Views) -> Iterator[_Overlap]:
    candidates = [
        (camera, view.origin.tolist(), view.recognition_range)
        for camera, view in views.items()
        if view.recognition_area
    ]
    for (first, first_origin, first_range), (second, second_origin, second_range) in combinations(
        candidates, 2
    ):
        if math.dist(first_origin, second_origin) < first_range + second_range and (
            (outlines := trace_triangulation_zone(views[first], views[second])) is not None
        ):
            yield _Overlap(first, second, outlines if are_neighbours(first.pose, second.pose) else [])


def _describe_camera(
    camera: PlacedCamera, target: CoverageTarget, overlaps: Sequence[_Overlap]
) -> CameraCoverage:
    coverage = CameraCoverage(id=camera.id, planned=camera.is_planned, name=camera.name)
    partners = {
        overlap.second if overlap.first is camera else overlap.first: bool(overlap.outlines)
        for overlap in overlaps
        if camera in (overlap.first, overlap.second)
    }
    if view := camera.get_view(target):
        coverage.detection_range = round(view.detection_range, 1)
        coverage.recognition_range = round(view.recognition_range, 1)
        coverage.detection_area = view.plane.to_coordinates(view.detection_area)
        coverage.recognition_area = view.plane.to_coordinates(view.recognition_area)
    coverage.triangulates_with = [partner.name for partner, has_zone in partners.items() if has_zone]
    if not coverage.triangulates_with:
        coverage.problem = _describe_problem(camera, view, list(partners))
    return coverage


def _describe_problem(camera: PlacedCamera, view: CameraView | None, partners: Sequence[PlacedCamera]) -> str:
    """Return why `camera` gives no position. `partners` are the cameras that it overlaps."""
    if camera.fault:
        return f"It is not counted: {camera.fault}"
    if view is None:
        return "Its resolution is unknown until its node reports it or it detects an object"
    if not view.recognition_area:
        return (
            f"A drone {view.target.drone_height:g} m up is not recognised anywhere in its image. "
            "Change the tilt, or use a narrower lens or a higher resolution"
        )
    if not partners:
        return "No positions: no other camera recognises a drone where this one does"
    if neighbours := [partner for partner in partners if are_neighbours(camera.pose, partner.pose)]:
        return (
            f"No positions: its lines of sight cross those of {neighbours[0].name} at too small an angle. "
            "Mount the cameras farther apart, or calibrate them to reduce their pointing errors"
        )
    return (
        f"No positions: {partners[0].name} has a different ground altitude, or is over "
        f"{MAX_BASELINE_METRES:,} m away. Measure both heights from one level"
    )


def _classify_perimeter(
    corners: Sequence[FloatArray], views: _Views, pairs: Sequence[_Overlap]
) -> list[PerimeterSection]:
    """Split the closed line through the ECEF `corners` into sections of one coverage level."""
    edges = list(pairwise([*corners, corners[0]]))
    step = sum(math.dist(*edge) for edge in edges) / PERIMETER_SAMPLE_COUNT
    samples = [
        np.linspace(*edge, max(math.ceil(math.dist(*edge) / step), 1), endpoint=False) for edge in edges
    ]
    starts = np.vstack(samples)
    ends, is_corner = np.roll(starts, -1, axis=0), np.concatenate([np.arange(len(s)) == 0 for s in samples])
    midpoints, levels = (starts + ends) / 2, np.zeros(len(starts), int)
    for view in views.values():
        for level, max_range in enumerate((view.detection_range, view.recognition_range), start=1):
            levels = np.maximum(levels, level * view.contains_points(midpoints, max_range))
    for pair in pairs:
        is_triangulated = find_triangulated_points(views[pair.first], views[pair.second], midpoints)
        levels[is_triangulated] = COVERAGE_LEVELS.index("triangulated")
    # Begin at a change of level, so that the first corner does not split a section.
    order = np.roll(np.arange(len(levels)), -(levels != np.roll(levels, 1)).argmax())
    sections = []
    for level, group in groupby(order.tolist(), key=levels.__getitem__):
        indices = list(group)
        vertex_indices = [indices[0], *(index for index in indices[1:] if is_corner[index])]
        steps = ends[indices] - starts[indices]
        length = float(np.linalg.norm(steps, axis=1).sum())
        vertices = np.vstack([starts[vertex_indices], ends[indices[-1]]])
        points = ecef_to_coordinates(vertices)
        sections.append(
            PerimeterSection(level=COVERAGE_LEVELS[level], length=round(length, 1), points=points)
        )
    return sections
