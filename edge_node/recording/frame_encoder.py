"""H.264 encoding of frames at their full size, for video that cannot be remuxed."""

import itertools
import math
from fractions import Fraction

import av
import numpy as np
from av.video.codeccontext import VideoCodecContext
from av.video.frame import PictureType

from edge_node.capture.conversion import COLOUR_MATRICES
from edge_node.capture.frame import FALLBACK_FRAME_RATE, Frame
from edge_node.recording.segments import MIN_SEGMENT_SECONDS, RecordedPacket

BT601_COLORSPACE = 6  # FFmpeg's AVColorSpace
# With these, each frame yields its packet at once, and only `encode_frame` inserts key frames.
_FIXED_OPTIONS = {"tune": "zerolatency", "threads": "1", "x264-params": "keyint=infinite:scenecut=0"}
_COLORSPACES = {matrix: colorspace for colorspace, matrix in COLOUR_MATRICES.items()}


def create_h264_codec(first_frame: Frame, options: dict[str, str], fps: float) -> VideoCodecContext:
    """Return an unopened x264 encoder with `options`, for the `to_av_frame` of frames like `first_frame`."""
    codec = av.CodecContext.create("libx264", "w")
    codec.width, codec.height = (side + side % 2 for side in (first_frame.width, first_frame.height))
    codec.pix_fmt = "yuv420p"
    codec.options.update(options)
    codec.framerate = Fraction(max(math.ceil(fps), 1))  # The rate control divides the bits by it.
    codec.time_base = 1 / codec.framerate
    matrix = first_frame.colour_matrix
    codec.colorspace = _COLORSPACES[matrix] if matrix else BT601_COLORSPACE
    return codec


def to_av_frame(frame: Frame, pts: int) -> av.VideoFrame:
    """Return a copy of `frame`, padded to the even dimensions that H.264 requires."""
    luma = frame.luma
    if frame.width % 2 or frame.height % 2:
        luma = np.pad(luma, ((0, frame.height % 2), (0, frame.width % 2)), "edge")
    planes = np.concatenate([luma, frame.u_plane, frame.v_plane], axis=None)
    av_frame = av.VideoFrame.from_numpy_buffer(planes.reshape(-1, luma.shape[1]), format="yuv420p")
    av_frame.pts = pts
    return av_frame


class FrameEncoder:
    """Encodes frames like `first_frame` with the x264 `options`. `fps` matters only to a bit rate limit."""

    def __init__(self, first_frame: Frame, options: dict[str, str], fps: float = FALLBACK_FRAME_RATE) -> None:
        self.size = first_frame.width, first_frame.height
        self._codec = create_h264_codec(first_frame, options | _FIXED_OPTIONS, fps)
        self._frame_numbers, self._keyframe_time = itertools.count(), -math.inf

    def encode_frame(self, frame: Frame, time: float) -> RecordedPacket:
        """Return the packet of `frame`, which is shown at `time` seconds."""
        av_frame = to_av_frame(frame, next(self._frame_numbers))
        if abs(time - self._keyframe_time) >= MIN_SEGMENT_SECONDS:
            av_frame.pict_type, self._keyframe_time = PictureType.I, time
        (packet,) = self._codec.encode(av_frame)
        return RecordedPacket(time, bytes(packet), packet.is_keyframe)
