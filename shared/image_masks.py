"""Masking of private zones in pixel arrays, and in snapshots that are already encoded."""

from collections.abc import Sequence

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from shared.commands import Zone
from shared.messages import MAX_CROP_BYTES, MAX_SNAPSHOT_BYTES, Box, Event, Snapshot
from shared.privacy import compute_mask_digest, list_private_zones

MASK_OUTLINE_PIXELS = 3  # Outline thickness, which covers rounding at a polygon's edges.
MAX_DECODED_PIXELS = 2**26
JPEG_QUALITIES = (85, 60, 30)
_FULL_FRAME: Box = (0, 0, 1, 1)


def fill_private_zones(
    image: NDArray[np.uint8], zones: Sequence[Zone], fill_value: int = 0, region: Box = _FULL_FRAME
) -> NDArray[np.uint8]:
    """Return a copy of `image` with `fill_value` in the private zones among `zones`.

    `region` is the part of the frame that `image` shows, in normalised coordinates.
    """
    image = image.copy()
    for zone in list_private_zones(zones):  # Separately: in one call, OpenCV leaves overlaps unfilled.
        points = (np.array(zone.points) - region[:2]) / region[2:] * image.shape[1::-1]
        polygon = points.round().clip(-(2**30), 2**30).astype(np.int32)
        cv2.fillPoly(image, [polygon], fill_value)
        cv2.polylines(image, [polygon], True, fill_value, MASK_OUTLINE_PIXELS)
    return image


def mask_event_snapshot(event: Event, zones: Sequence[Zone]) -> Snapshot | None:
    """Return the snapshot of `event` with `zones` masked in its frame and crop; None if that fails."""
    if (snapshot := event.snapshot) is None:
        return None
    try:
        jpeg = _mask_jpeg(snapshot.jpeg, zones, _FULL_FRAME, MAX_SNAPSHOT_BYTES)
        if crop := snapshot.crop:
            left, top, width, height = crop.box
            region = (
                left / event.width,
                top / event.height,
                max(width, 1) / event.width,
                max(height, 1) / event.height,
            )
            crop = crop.model_copy(update={"jpeg": _mask_jpeg(crop.jpeg, zones, region, MAX_CROP_BYTES)})
    except av.FFmpegError, ValueError, IndexError:
        return None
    return snapshot.model_copy(update={"jpeg": jpeg, "crop": crop, "mask_digest": compute_mask_digest(zones)})


def _mask_jpeg(jpeg: bytes, zones: Sequence[Zone], region: Box, max_bytes: int) -> bytes:
    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.options = {"max_pixels": str(MAX_DECODED_PIXELS)}
    frames = decoder.decode(av.Packet(jpeg)) or decoder.decode(None)
    image = fill_private_zones(np.asarray(frames[0].to_ndarray(format="bgr24"), np.uint8), zones, 0, region)
    for quality in JPEG_QUALITIES:
        _, masked_jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])
        if masked_jpeg.size <= max_bytes:
            return masked_jpeg.tobytes()
    raise ValueError(f"the masked image exceeds {max_bytes} bytes")
