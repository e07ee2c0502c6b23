"""Crop and outline boxes for snapshots, as (left, top, width, height) in source pixels."""

from shared.messages import Box
from workstation.schemas.evidence import SnapshotResponse

MIN_CROP_SIZE_PIXELS = 56  # An 8 px drone then spans a seventh of the crop.


def compute_crop_box(snapshot: SnapshotResponse) -> Box | None:
    """Return a square around the highest-ranked object, clamped to the image, or None if there is no object.

    Objects inside the node's native-resolution crop take precedence.
    """
    if not snapshot.objects:
        return None
    candidates = [
        detection for detection in snapshot.objects if _is_center_inside(detection.box, snapshot.crop_box)
    ] or snapshot.objects
    left, top, width, height = max(
        candidates, key=lambda detection: (detection.confirmed, detection.suppressed, detection.score)
    ).box
    side = min(max(MIN_CROP_SIZE_PIXELS, 2.2 * width, 2.2 * height), snapshot.width, snapshot.height)
    return (
        min(max(left + (width - side) / 2, 0), snapshot.width - side),
        min(max(top + (height - side) / 2, 0), snapshot.height - side),
        side,
        side,
    )


def is_stored_crop_sufficient(snapshot: SnapshotResponse) -> bool:
    """Return True if the node's crop contains `compute_crop_box`, so that a card need not load the full
    frame.
    """
    display_box = compute_crop_box(snapshot)
    return display_box is not None and all(
        _is_center_inside((display_box[0] + offset, display_box[1] + offset, 0, 0), snapshot.crop_box)
        for offset in (0, display_box[2])
    )


def compute_outline_box(box: Box, image_width: int) -> Box:
    """Return `box` with a margin proportional to `image_width`, so that the outline hides no small object."""
    left, top, width, height = box
    margin = image_width / 130
    return round(left - margin), round(top - margin), round(width + 2 * margin), round(height + 2 * margin)


def _is_center_inside(box: Box, region: Box | None) -> bool:
    x, y = box[0] + box[2] / 2, box[1] + box[3] / 2
    return region is not None and 0 <= x - region[0] <= region[2] and 0 <= y - region[1] <= region[3]
