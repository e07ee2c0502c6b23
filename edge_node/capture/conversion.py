"""Conversion of FFmpeg's frames to upright, square-pixel, 8-bit frames."""

from typing import cast

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from edge_node.capture.contrast import ContrastStretcher, has_narrow_range
from edge_node.capture.frame import ColourMatrix, Frame, FrameGeometry, Image

MIN_RAW_COLOUR_BITS = 14  # Colour video with fewer bits is always made for display.
# By FFmpeg's AVColorSpace. Any other value, including "unspecified", is read as BT.601.
COLOUR_MATRICES = {
    1: ColourMatrix(red_weight=0.2126, blue_weight=0.0722),  # BT.709
    7: ColourMatrix(red_weight=0.212, blue_weight=0.087),  # SMPTE 240M
    9: ColourMatrix(red_weight=0.2627, blue_weight=0.0593),  # BT.2020
}


class FrameConverter:
    """Converts the frames of one stream, in time order."""

    def __init__(self) -> None:
        self._reformatter = VideoReformatter()
        self._stretcher = ContrastStretcher()

    def convert_frame(
        self, av_frame: av.VideoFrame, geometry: FrameGeometry, index: int, time: float
    ) -> Frame:
        """Return `av_frame` in limited-range YUV 4:2:0, as `geometry` displays it.

        Planes that need no conversion are views of FFmpeg's buffer, which is reused only after the last view
        is released.
        """
        if av_frame.format.name != "yuv420p":
            av_frame = self._stretch_raw_values(av_frame, time)
        width, height = geometry.scale_size(av_frame.width, av_frame.height)
        colour_matrix = None
        if av_frame.format.name != "yuv420p" or av_frame.color_range == ColorRange.JPEG:
            av_frame = self._reformatter.reformat(
                av_frame,
                format="yuv420p",
                dst_colorspace=Colorspace.ITU601,
                dst_color_range=ColorRange.MPEG,
                threads=1,
            )
        else:
            colour_matrix = COLOUR_MATRICES.get(av_frame.colorspace)
        planes: list[Image] = [
            np.ndarray(
                (plane.height, plane.width), np.uint8, cast(memoryview, plane), 0, (plane.line_size, 1)
            )
            for plane in av_frame.planes
        ]
        if (width, height) != (av_frame.width, av_frame.height):
            chroma_size = (width + 1) // 2, (height + 1) // 2
            planes = [
                np.asarray(cv2.resize(plane, size, interpolation=cv2.INTER_CUBIC), np.uint8)
                for plane, size in zip(planes, ((width, height), chroma_size, chroma_size), strict=True)
            ]
        if geometry.quarter_turns:
            planes = [np.ascontiguousarray(np.rot90(plane, geometry.quarter_turns)) for plane in planes]
        luma, u_plane, v_plane = planes
        return Frame(index, time, luma, u_plane, v_plane, colour_matrix=colour_matrix)

    def _stretch_raw_values(self, av_frame: av.VideoFrame, time: float) -> av.VideoFrame:
        """Return an 8-bit grey frame if `av_frame` holds raw sensor values, and otherwise `av_frame`."""
        format_name, bit_depth = av_frame.format.name, av_frame.format.components[0].bits
        is_grey = format_name.startswith(("gray", "ya"))
        if bit_depth <= 8 or (not is_grey and bit_depth < MIN_RAW_COLOUR_BITS):
            return av_frame
        is_array_format = is_grey and format_name in av.video.frame.supported_np_pix_fmts
        values = av_frame.to_ndarray() if is_array_format else av_frame.to_ndarray(format="gray16le")
        if not is_grey and not has_narrow_range(values):
            return av_frame
        grey_frame = av.VideoFrame.from_ndarray(self._stretcher.stretch_image(values, time), format="gray")
        grey_frame.color_range = ColorRange.JPEG
        return grey_frame
