"""Measurements of one frame for the health rules, without its text overlays, such as a clock."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_node.capture.frame import Frame, Image
from shared.geometry import FloatArray

THUMBNAIL_SIZE = (128, 72)
SATURATED_LUMA = 228  # Limited-range luma ends at 235.
MIN_EDGE_STRENGTH = 0.6  # A clear sky, a wall or a night scene is below this.
DARK_LUMA_THRESHOLD = 40.0
DIM_LUMA_THRESHOLD = 65.0
HIGHLIGHT_LUMA_THRESHOLD = 170.0  # Above this, a camera's tone curve can flatten a white sky's gradient.
MIN_SKY_LUMA_RANGE = 4.0  # A dim sky has a gradient of at least this many grey levels; a cover has none.
MIN_GREY_SKY_LUMA_RANGE = 2.0  # The same for a brighter overcast or thermal sky, with a margin.
MIN_BLUE_CHROMA = 138  # Mean of the U plane, in which grey is 128.

MAX_DETAIL_IMAGE_WIDTH = 960
MIN_DETAIL_CONTRAST, MIN_DETAIL_TO_NOISE_RATIO = 8.0, 4.5
MIN_EDGE_TO_NOISE_RATIO = 0.3  # In a small frame, the thumbnail retains noise up to this ratio.
TEXT_GAP_FRACTION = 0.04  # The widest gap within a line of text, as a fraction of the frame's height.
MIN_TEXT_HEIGHT_FRACTION, MAX_TEXT_HEIGHT_FRACTION, MAX_TEXT_WIDTH_FRACTION = 0.012, 0.14, 0.85
MIN_TEXT_ASPECT_RATIO, MIN_TEXT_DENSITY, MIN_TEXT_STROKE_COUNT = 2.0, 0.12, 4
MIN_TEXT_HEIGHT_PIXELS = 6
MAX_TEXT_BACKGROUND_STEP = 20.0  # grey levels between the rows above and below a line
OVERLAY_PADDING_ROWS = 1  # in the thumbnail
TEXT_PADDING_HEIGHTS = 4  # A short word may be this many line heights from the rest of its line.
CORNER_FRACTION = 0.15  # A detail this near two edges may be a logo or a short label.

type _Box = tuple[int, int, int, int]  # left, top, width, height


@dataclass(frozen=True)
class FrameStatistics:
    """Measurements of one sampled frame. Brightness and texture exclude the rows of its text overlays."""

    time: float
    luma_sample: Image  # every nth pixel, so it retains the sensor noise
    is_scene_row: NDArray[np.bool_]  # per thumbnail row: False if a text overlay is on it
    brightness: float
    luma_range: float  # from the 10th to the 90th percentile of the smoothed thumbnail
    is_blue: bool
    has_details: bool  # True if the scene has a star, a light or an edge above the sensor noise
    noise_level: float  # 90th percentile of the sensor noise after smoothing, in grey levels
    saturated_fraction: float  # fraction of pixels above `SATURATED_LUMA`
    edge_strength: float  # mean absolute value of the scene's edges, in grey levels
    edge_map: FloatArray

    @classmethod
    def from_frame(cls, frame: Frame, time: float) -> FrameStatistics:
        stride = max(1, frame.width // (4 * THUMBNAIL_SIZE[0]))
        detail_image = _make_detail_image(frame.luma)
        detail_mask, noise_level = _find_details(detail_image)
        text_boxes = _find_text_lines(detail_image, detail_mask)
        is_scene_row = _flag_scene_rows(text_boxes, len(detail_mask))
        # Averaging removes sensor noise, which would count as texture in a dark image.
        thumbnail = np.asarray(
            cv2.resize(detail_image, THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA), np.float32
        )
        scene, scene_rows = thumbnail[is_scene_row], np.flatnonzero(is_scene_row)
        # An overlay's rows repeat the scene's nearest row, so that they add no edges.
        nearest_rows = scene_rows[np.abs(np.arange(len(thumbnail))[:, None] - scene_rows).argmin(axis=1)]
        edge_map = _find_edges(thumbnail)
        scene_edge_map = _find_edges(thumbnail[nearest_rows]) if text_boxes else edge_map
        return cls(
            time=time,
            luma_sample=frame.luma[::stride, ::stride].copy(),
            is_scene_row=is_scene_row,
            brightness=float(scene.mean()),
            luma_range=float(np.ptp(np.percentile(cv2.blur(scene, (7, 7)), (10, 90)))),
            is_blue=bool(frame.u_plane[::stride, ::stride].mean() >= MIN_BLUE_CHROMA),
            has_details=_has_scene_details(detail_mask, text_boxes),
            noise_level=noise_level,
            saturated_fraction=float((scene > SATURATED_LUMA).mean()),
            edge_strength=float(np.abs(scene_edge_map).mean()),
            edge_map=edge_map,
        )

    @property
    def is_textureless(self) -> bool:
        return self.edge_strength < MIN_EDGE_STRENGTH

    @property
    def is_blank(self) -> bool:
        """True if the image shows nothing but sensor noise, and is too dark or too uniform to be a sky."""
        has_texture = self.edge_strength >= max(MIN_EDGE_STRENGTH, MIN_EDGE_TO_NOISE_RATIO * self.noise_level)
        if has_texture or self.has_details or self.is_blue:
            return False
        if self.luma_range < MIN_GREY_SKY_LUMA_RANGE:
            return self.brightness < HIGHLIGHT_LUMA_THRESHOLD
        is_uniform = self.luma_range < MIN_SKY_LUMA_RANGE
        return self.brightness < (DIM_LUMA_THRESHOLD if is_uniform else DARK_LUMA_THRESHOLD)


def _make_detail_image(luma: Image) -> FloatArray:
    """Return `luma` smoothed just enough to reduce sensor noise and retain a star."""
    factor = math.ceil(luma.shape[1] / MAX_DETAIL_IMAGE_WIDTH)
    if factor == 1:
        return np.asarray(cv2.GaussianBlur(luma.astype(np.float32), (3, 3), 0), np.float32)
    size = luma.shape[1] // factor, max(1, luma.shape[0] // factor)
    return np.asarray(cv2.resize(luma, size, interpolation=cv2.INTER_AREA), np.float32)


def _find_edges(thumbnail: FloatArray) -> FloatArray:
    edges = cv2.GaussianBlur(thumbnail, (0, 0), 0.8) - cv2.GaussianBlur(thumbnail, (0, 0), 3)
    return np.asarray(edges, np.float32)


def _find_details(image: FloatArray) -> tuple[Image, float]:
    """Return a mask, 1 where a pixel's local contrast exceeds the sensor noise, and the noise level."""
    contrast = cv2.absdiff(image, cv2.blur(image, (9, 9)))
    # Scaled from the median, which overlays and stars do not affect.
    noise_level = 2.44 * float(np.median(contrast[::3, ::3]))
    threshold = max(MIN_DETAIL_CONTRAST, MIN_DETAIL_TO_NOISE_RATIO * noise_level)
    return np.asarray(contrast > threshold, np.uint8), noise_level


def _find_text_lines(image: FloatArray, detail_mask: Image) -> list[_Box]:
    """Return the boxes in which `detail_mask` has a dense line of separate strokes, unlike a skyline."""
    frame_height, frame_width = detail_mask.shape
    gap_kernel = np.ones((3, round(TEXT_GAP_FRACTION * frame_height) | 1), np.uint8)
    # Tracing the outlines is several times faster than labelling every pixel. A hole has a parent.
    contours, hierarchy = cv2.findContours(
        cv2.morphologyEx(detail_mask, cv2.MORPH_CLOSE, gap_kernel), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
    )
    boxes = [
        cv2.boundingRect(contour) for index, contour in enumerate(contours) if hierarchy[0, index, 3] < 0
    ]

    min_height = max(MIN_TEXT_HEIGHT_PIXELS, MIN_TEXT_HEIGHT_FRACTION * frame_height)

    def is_text(left: int, top: int, width: int, height: int) -> bool:
        if not (
            min_height <= height <= MAX_TEXT_HEIGHT_FRACTION * frame_height
            and MIN_TEXT_ASPECT_RATIO * height <= width <= MAX_TEXT_WIDTH_FRACTION * frame_width
        ):
            return False
        line = detail_mask[top : top + height, left : left + width]
        adjacent_rows = [row for row in (top - 1, top + height) if 0 <= row < frame_height]
        return bool(
            np.count_nonzero(line) >= MIN_TEXT_DENSITY * line.size
            and (line[:, 1:] > line[:, :-1]).sum(axis=1).max() >= MIN_TEXT_STROKE_COUNT
            and np.ptp(image[adjacent_rows, left : left + width].mean(axis=1)) <= MAX_TEXT_BACKGROUND_STEP
        )

    return [(x, y, width, height) for x, y, width, height in boxes if is_text(x, y, width, height)]


def _flag_scene_rows(text_boxes: Sequence[_Box], frame_height: int) -> NDArray[np.bool_]:
    is_scene_row = np.ones(THUMBNAIL_SIZE[1], np.bool_)
    scale = len(is_scene_row) / frame_height
    for _, top, _, height in text_boxes:
        first_row = max(0, int(top * scale) - OVERLAY_PADDING_ROWS)
        is_scene_row[first_row : math.ceil((top + height) * scale) + OVERLAY_PADDING_ROWS] = False
    # Overlays never cover most of a frame, so these lines are the scene's own texture.
    return is_scene_row if is_scene_row.mean() > 0.5 else np.ones_like(is_scene_row)


def _has_scene_details(detail_mask: Image, text_boxes: Sequence[_Box]) -> bool:
    """Return True if `detail_mask` has a detail outside its text lines and its corners."""
    scene_mask = detail_mask.copy()
    for left, top, width, height in text_boxes:
        padding = TEXT_PADDING_HEIGHTS * height
        rows = slice(max(0, top - height // 2), top + height + height // 2)
        scene_mask[rows, max(0, left - padding) : left + width + padding] = 0
    row_margin, column_margin = (math.ceil(CORNER_FRACTION * side) for side in scene_mask.shape)
    return bool(scene_mask[row_margin:-row_margin].any() or scene_mask[:, column_margin:-column_margin].any())
