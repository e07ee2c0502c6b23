"""Private zones, as both a node and the workstation evaluate them."""

import hashlib
from collections.abc import Iterable

from shared.commands import MAX_ZONES, Zone

# Masks a camera whose masks are uncertain. An administrator decides by removing it from the camera's zones.
PRIVACY_HOLD_ZONE = Zone(kind="private", name="Privacy hold", points=[(0, 0), (1, 0), (1, 1), (0, 1)])


def list_private_zones(zones: Iterable[Zone]) -> list[Zone]:
    return [zone for zone in zones if zone.kind == "private"]


def compute_mask_digest(zones: Iterable[Zone]) -> str | None:
    """Return an id of the private polygons among `zones`, or None if there are none."""
    polygons = sorted(zone.points for zone in list_private_zones(zones))
    return hashlib.sha256(repr(polygons).encode()).hexdigest()[:16] if polygons else None


def needs_masking(mask_digest: str | None, zones: Iterable[Zone]) -> bool:
    """Return True if an image that was masked with `mask_digest` may show a private zone of `zones`."""
    return compute_mask_digest(zones) not in (None, mask_digest)


def add_private_zones(zones: Iterable[Zone], other_zones: Iterable[Zone]) -> list[Zone]:
    """Return `zones` and the private zones of `other_zones` that they lack.

    If that exceeds MAX_ZONES, `PRIVACY_HOLD_ZONE` replaces the excess.
    """
    merged_zones = list(zones)
    for zone in list_private_zones(other_zones):
        if zone not in merged_zones:
            merged_zones.append(zone)
    if len(merged_zones) > MAX_ZONES:
        return [*merged_zones[: MAX_ZONES - 1], PRIVACY_HOLD_ZONE]
    return merged_zones
