"""Low-latency H.264 encoding of frames."""

import itertools
import os
import sys
from concurrent.futures import ThreadPoolExecutor

from edge_node.capture.frame import FALLBACK_FRAME_RATE, Frame
from edge_node.recording.frame_encoder import create_h264_codec, to_av_frame

X264_OPTIONS = {"preset": "ultrafast", "tune": "zerolatency", "crf": "23"}
ENCODER_THREAD_COUNT, ENCODER_NICENESS = 2, 10
VBV_BUFFER_SECONDS = 0.25  # Limits the size of a key frame, and so its time in transit.


class LiveEncoder:
    """Encodes frames that have the size of `first_frame` at no more than `max_bit_rate` bits per second."""

    def __init__(self, first_frame: Frame, max_bit_rate: int) -> None:
        frame_rate = first_frame.index / first_frame.time if first_frame.time > 0 else FALLBACK_FRAME_RATE
        buffer_bits = round(max_bit_rate * VBV_BUFFER_SECONDS)
        options = X264_OPTIONS | {"maxrate": str(max_bit_rate), "bufsize": str(buffer_bits)}
        self._codec = codec = create_h264_codec(first_frame, options, round(frame_rate))
        codec.thread_type, codec.thread_count = "SLICE", ENCODER_THREAD_COUNT
        # x264's threads inherit the priority of the thread that opens it. The caller keeps its own, because a
        # starved thread that holds the GIL would stall the detection.
        with ThreadPoolExecutor(1, initializer=_lower_thread_priority) as executor:
            executor.submit(codec.open).result()
        self._frame_numbers = itertools.count()

    def encode_frame(self, frame: Frame) -> tuple[bytes, bool]:
        """Return `frame` in Annex B format, and whether it is a key frame. The first one always is."""
        (packet,) = self._codec.encode(to_av_frame(frame, next(self._frame_numbers)))
        return bytes(packet), packet.is_keyframe


def _lower_thread_priority() -> None:
    if sys.platform == "linux":  # On other systems, niceness applies to the whole process.
        os.nice(ENCODER_NICENESS)
