"""Listing and reading of image files."""

import os
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_node.capture.contrast import ContrastStretcher, has_narrow_range
from edge_node.capture.frame import FALLBACK_FRAME_RATE, Frame
from edge_node.capture.limits import describe_size_limit, validate_frame_size
from shared.constants import MAX_IMAGE_PIXELS
from shared.errors import UserError

IMAGE_SUFFIXES = frozenset(
    {".apng", ".avif", ".bmp", ".dib", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".png", ".tif", ".tiff"}
    | {".pam", ".pbm", ".pfm", ".pgm", ".pnm", ".ppm", ".webp"}
)
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
HEADER_BYTES = 65_536
DECODE_FLAGS = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR


def is_image_path(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def is_still_image(path: Path) -> bool:
    """Return True if `path` is an image file. An animated PNG, WebP, AVIF or GIF is a video instead."""
    if not is_image_path(path):
        return False
    header = _map_file(path)[:HEADER_BYTES].tobytes()
    return not (
        (header.startswith(b"\x89PNG") and b"\0\0\0\x08acTL" in header.partition(b"IDAT")[0])
        or (header[8:16] == b"WEBPVP8X" and int.from_bytes(header[20:21]) & 0x02)
        or header[4:12] == b"ftypavis"
        or header.startswith(b"GIF8")
    )


def list_images(directory: Path) -> list[Path]:
    """Return the sorted image files directly in `directory`, except hidden ones such as macOS's "._*"."""
    paths = (path for path in directory.iterdir() if is_image_path(path) and not path.name.startswith("."))
    return sorted(path for path in paths if not path.is_dir())


def count_pages(path: Path) -> int:
    """Return the number of images in the file at `path`: more than 1 only for a TIFF."""
    if _map_file(path)[:4].tobytes() not in TIFF_SIGNATURES:
        return 1
    return max(1, cv2.imcount(os.fsencode(path), DECODE_FLAGS))  # type: ignore[arg-type]


def read_image(path: Path) -> Frame:
    """Decode the first page of the image at `path`, as `read_pages` does."""
    return next(read_pages(path))


def read_pages(path: Path, *, is_sequence: bool = False) -> Iterator[Frame]:
    """Yield each page of the image at `path`, upright by its EXIF orientation. Raise `UserError` on failure.

    Raw sensor values are contrast-stretched. With `is_sequence`, the pages are the frames of a video at
    FALLBACK_FRAME_RATE, and share one contrast range. Otherwise they are independent.
    """
    data, page_count, stretcher = _map_file(path), count_pages(path), ContrastStretcher()
    for index in range(page_count):
        image = _decode_page(data, index, f"page {index + 1} of {path}" if page_count > 1 else str(path))
        time = index / FALLBACK_FRAME_RATE if is_sequence else 0.0
        if image.dtype == np.uint16 and image.ndim == 3 and not has_narrow_range(image):
            image = (image >> 8).astype(np.uint8)
        elif image.dtype != np.uint8:
            image = (stretcher if is_sequence else ContrastStretcher()).stretch_image(image, time)
        bgr_image = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image
        yield Frame.from_bgr(np.asarray(bgr_image, np.uint8), index, time)


def _map_file(path: Path) -> NDArray[np.uint8]:
    """Return the bytes of `path` without reading them, so that the header of a huge file is checked first."""
    try:
        return np.memmap(path, mode="r") if path.stat().st_size else np.empty(0, np.uint8)
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}") from None


def _decode_page(data: NDArray[np.uint8], index: int, name: str) -> cv2.typing.MatLike:
    try:
        if index:
            image = next(iter(cv2.imdecodemulti(data, DECODE_FLAGS, None, (index, index + 1))[1]), None)
        else:
            image = cv2.imdecode(data, DECODE_FLAGS)
    except cv2.error as error:
        # The command line sets OpenCV's own limit, which applies before any memory is allocated.
        if "CV_IO_MAX_IMAGE" in error.err:
            raise UserError(f"{name} {describe_size_limit(MAX_IMAGE_PIXELS)}") from None
        image = None
    if image is None:
        raise UserError(f"{name} is not an image that can be decoded")
    validate_frame_size(name, image.shape[1], image.shape[0], MAX_IMAGE_PIXELS)
    return image
