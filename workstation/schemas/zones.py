"""Validation of a drawn zone. Stored zones are exempt, so that earlier settings still load."""

from itertools import combinations, pairwise
from typing import Annotated

from pydantic import AfterValidator

from shared.commands import Zone

MIN_ZONE_AREA = 1e-6  # As a fraction of the frame: two pixels at 1080p.

Point = tuple[float, float]


def _compute_signed_area(a: Point, b: Point, c: Point) -> float:
    """Return the triangle's area. Its sign gives the side of the line `ab` on which `c` lies."""
    return ((b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])) / 2


def _validate_polygon(zone: Zone) -> Zone:
    """Return `zone`. Raises ValueError if it has no area, or if part of its outline encloses none."""
    edges = [(start, end) for start, end in pairwise([*zone.points, zone.points[0]]) if start != end]
    if any(
        _do_edges_meet(*edges[i], *edges[j])
        for i, j in combinations(range(len(edges)), 2)
        if 1 < j - i < len(edges) - 1
    ):
        raise ValueError(f"the outline of this {zone.kind} zone crosses itself")
    if abs(sum(_compute_signed_area(zone.points[0], *edge) for edge in edges)) < MIN_ZONE_AREA:
        raise ValueError(f"this {zone.kind} zone encloses no area")
    return zone


def _do_edges_meet(a: Point, b: Point, c: Point, d: Point) -> bool:
    """Return True if the segments `ab` and `cd` cross or touch, and are not collinear."""
    side_c, side_d = _compute_signed_area(a, b, c), _compute_signed_area(a, b, d)
    side_a, side_b = _compute_signed_area(c, d, a), _compute_signed_area(c, d, b)
    return abs(side_c - side_d) > 1e-12 and side_c * side_d <= 0 and side_a * side_b <= 0


SimpleZone = Annotated[Zone, AfterValidator(_validate_polygon)]
