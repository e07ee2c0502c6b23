"""Makes an object in a still image hover, by moving its box over the rest of the image."""

import math
from dataclasses import replace

import cv2
import numpy as np

from edge_node.capture.frame import Frame
from shared.geometry import FloatArray, get_longest_sides


def pad_box(box: FloatArray) -> FloatArray:
    """Return `box` with a margin that includes the object's blur and rotor tips."""
    return np.asarray(box + np.array([-1, -1, 1, 1]) * (4 + 0.1 * get_longest_sides(box)))


def displace_object(frame: Frame, box: FloatArray, amplitude_pixels: float, phase: float) -> Frame:
    """Return `frame` with the luma in `box` displaced along a Lissajous curve, at `phase` in radians."""
    left, top, right, bottom = pad_box(box).clip(0, (frame.width, frame.height) * 2).astype(int).tolist()
    luma = frame.luma.copy()
    centre = (
        (left + right - 1) / 2 + amplitude_pixels * math.sin(phase),
        (top + bottom - 1) / 2 + amplitude_pixels * math.sin(0.6 * phase),
    )
    luma[top:bottom, left:right] = cv2.getRectSubPix(frame.luma, (right - left, bottom - top), centre)
    return replace(frame, luma=luma)
