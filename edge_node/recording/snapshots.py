"""JPEG encoding of snapshots, crops and previews, within the size limits of their messages."""

import cv2
import numpy as np

from edge_node.capture.frame import Frame, Image
from edge_node.detection.results import TrackedObject
from shared.media import MAX_PREVIEW_BYTES
from shared.messages import MAX_CROP_BYTES, MAX_SNAPSHOT_BYTES, Crop

SNAPSHOT_JPEG_QUALITIES = (85, 60)
PREVIEW_JPEG_QUALITIES = (70,)
CROP_CONTEXT_FACTOR = 3  # A crop's side, as a multiple of the drone's longest side.
MIN_CROP_SIDE, MAX_CROP_SIDE = 128, 512  # In pixels. A larger crop is downscaled.


def encode_jpeg(frame: Frame) -> bytes:
    """Return `frame` as a JPEG of at most MAX_SNAPSHOT_BYTES."""
    return _encode_within_limit(MAX_SNAPSHOT_BYTES, frame.to_bgr())


def encode_preview(frame: Frame, max_width: int) -> bytes:
    """Return `frame` as a JPEG of at most `max_width` pixels and MAX_PREVIEW_BYTES."""
    downscale_factor = 1
    while frame.width >= 2 * downscale_factor * max_width and frame.height >= 4 * downscale_factor:
        downscale_factor *= 2
    image = frame.crop_bgr(
        0,
        0,
        frame.width // downscale_factor + 1 & ~1,
        frame.height // downscale_factor + 1 & ~1,
        downscale_factor,
    )
    return _encode_within_limit(
        MAX_PREVIEW_BYTES, _downscale_image(image, max_width / image.shape[1]), PREVIEW_JPEG_QUALITIES
    )


def make_snapshot_crop(frame: Frame, drone: TrackedObject) -> Crop:
    """Return the region of `frame` around `drone`, shifted to lie within the frame."""
    side = int(max(MIN_CROP_SIDE, CROP_CONTEXT_FACTOR * max(drone.box[2:])))
    width, height = (max(2, min(side, frame_side) & ~1) for frame_side in (frame.width, frame.height))
    x, y = drone.centre
    left = max(0, min(int(x - width / 2), frame.width - width)) & ~1
    top = max(0, min(int(y - height / 2), frame.height - height)) & ~1
    image = _downscale_image(frame.crop_bgr(left, top, width, height), MAX_CROP_SIDE / width)
    return Crop(box=(left, top, width, height), jpeg=_encode_within_limit(MAX_CROP_BYTES, image))


def _encode_within_limit(
    max_bytes: int, image: Image, qualities: tuple[int, ...] = SNAPSHOT_JPEG_QUALITIES
) -> bytes:
    """Return a JPEG of at most `max_bytes`. Quality is reduced before resolution: a drone may be 6 pixels."""
    while True:
        for quality in qualities:
            _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])
            if jpeg.size <= max_bytes:
                return jpeg.tobytes()
        image = _downscale_image(image, 0.7)


def _downscale_image(image: Image, scale: float) -> Image:
    if scale >= 1:
        return image
    height, width = (max(1, round(side * scale)) for side in image.shape[:2])
    return np.asarray(cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA), np.uint8)
