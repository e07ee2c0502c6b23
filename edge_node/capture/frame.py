"""Decoded frames and their compressed packets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8]

FALLBACK_FRAME_RATE = 25.0


@dataclass(frozen=True)
class FrameGeometry:
    """How a stream's frames are displayed."""

    quarter_turns: int = 0  # anticlockwise rotation that makes the frame upright
    sample_aspect_ratio: float = 1.0  # a stored pixel's width over its height

    def scale_size(self, width: int, height: int) -> tuple[int, int]:
        """Return the unrotated size with square pixels. One side is enlarged, so that no detail is lost."""
        ratio = self.sample_aspect_ratio
        return round(width * max(ratio, 1)), round(height / min(ratio, 1))


@dataclass(frozen=True)
class ColourMatrix:
    """A YUV colour space, defined by the weights of red and blue in luma."""

    red_weight: float
    blue_weight: float

    @cached_property
    def yuv_to_bgr(self) -> NDArray[np.float64]:
        """The affine transform, of shape (3, 4), from limited-range YUV to full-range BGR."""
        blue, red = np.array([1, 2 - 2 * self.blue_weight, 0]), np.array([1, 0, 2 - 2 * self.red_weight])
        green = (np.array([1, 0, 0]) - self.blue_weight * blue - self.red_weight * red) / (
            1 - self.blue_weight - self.red_weight
        )
        matrix = np.array([blue, green, red]) * 255 / (219, 224, 224)
        return np.column_stack([matrix, -matrix @ (16, 128, 128)])


@dataclass
class EncodedPacket:
    """One frame as the camera compressed it, retained for clips."""

    codec: str
    data: bytes
    is_keyframe: bool
    # Set after decoding:
    time: float | None = None
    geometry: FrameGeometry = FrameGeometry()
    is_remuxable: bool = False  # A browser can play it without re-encoding.


@dataclass(frozen=True)
class Frame:
    """One frame, stored as the decoder's YUV 4:2:0 planes so that only its ROIs are converted to BGR."""

    index: int
    time: float  # seconds since the stream's first frame
    luma: Image
    u_plane: Image
    v_plane: Image
    received_at: float | None = None  # time.monotonic() at arrival; None for a file
    packets: Sequence[EncodedPacket] | None = None  # decoder input since the previous frame, if retained
    colour_matrix: ColourMatrix | None = None  # None for BT.601, which OpenCV converts directly
    is_stale: bool = False  # It was predicted from a lost frame, so it can show objects where they were.

    @classmethod
    def from_bgr(cls, image: Image, index: int = 0, time: float = 0.0) -> Frame:
        """Convert a BGR `image` of shape (height, width, 3)."""
        height, width = image.shape[:2]
        padded_image = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        planes = np.asarray(cv2.cvtColor(padded_image, cv2.COLOR_BGR2YUV_I420), np.uint8)
        u_plane, v_plane = planes[len(padded_image) :].reshape(2, len(padded_image) // 2, -1)
        return cls(index, time, planes[:height, :width], u_plane, v_plane)

    @property
    def width(self) -> int:
        return int(self.luma.shape[1])

    @property
    def height(self) -> int:
        return int(self.luma.shape[0])

    def get_age_seconds(self, now: float) -> float:
        """Return the time since arrival, or 0 for a frame from a file. `now` is `time.monotonic()`."""
        return 0.0 if self.received_at is None else now - self.received_at

    def to_bgr(self) -> Image:
        padded_image = self.crop_bgr(0, 0, self.width + self.width % 2, self.height + self.height % 2)
        return padded_image[: self.height, : self.width]

    def crop_bgr(self, left: int, top: int, width: int, height: int, downscale_factor: int = 1) -> Image:
        """Return a BGR crop of shape (`height`, `width`, 3), repeating the edge pixels outside the frame.

        `left` and `top` are source pixels; `width` and `height` are output pixels. All four must be even, and
        `downscale_factor` must be a power of two.
        """
        luma = crop_plane(self.luma, left, top, width, height, downscale_factor)
        chroma = [
            crop_plane(plane, left // 2, top // 2, width // 2, height // 2, downscale_factor)
            for plane in (self.u_plane, self.v_plane)
        ]
        if self.colour_matrix:
            chroma = [cv2.resize(plane, (width, height), interpolation=cv2.INTER_LINEAR) for plane in chroma]
            yuv_image = cv2.merge([luma, *chroma])
            return np.asarray(cv2.transform(yuv_image, self.colour_matrix.yuv_to_bgr), np.uint8)
        return np.asarray(cv2.cvtColorTwoPlane(luma, cv2.merge(chroma), cv2.COLOR_YUV2BGR_NV12), np.uint8)


def crop_plane(
    plane: cv2.typing.MatLike, left: int, top: int, width: int, height: int, downscale_factor: int
) -> cv2.typing.MatLike:
    """Return a crop of one plane, with the arguments of `Frame.crop_bgr`."""
    right, bottom = left + width * downscale_factor, top + height * downscale_factor
    row_count, column_count = plane.shape
    plane = plane[max(top, 0) : bottom, max(left, 0) : right]
    if left < 0 or top < 0 or right > column_count or bottom > row_count:
        padding = max(-top, 0), max(bottom - row_count, 0), max(-left, 0), max(right - column_count, 0)
        plane = cv2.copyMakeBorder(plane, *padding, cv2.BORDER_REPLICATE)
    # OpenCV downscales by 2 several times faster than by any other factor.
    while plane.shape[1] > width:
        plane = cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return plane
