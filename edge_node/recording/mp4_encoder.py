"""H.264 encoding of images to a browser-compatible MP4 file."""

from fractions import Fraction
from pathlib import Path

import av

from edge_node.capture.frame import Image

MP4_TIME_BASE = Fraction(1, 90_000)
FASTSTART_OPTIONS = {"movflags": "faststart"}


class Mp4Encoder:
    """Writes variable-frame-rate H.264 to `path`, at most `max_width` wide. `options` are passed to x264."""

    def __init__(self, path: Path, options: dict[str, str], *, max_width: int = 16_384) -> None:
        self._container = av.open(path, "w", format="mp4", container_options=FASTSTART_OPTIONS)
        self._stream = self._container.add_stream("libx264", options=options)
        self._stream.codec_context.pix_fmt = "yuv420p"
        self._stream.codec_context.time_base = MP4_TIME_BASE
        self._max_width = max_width
        self._last_pts = -1

    def encode_frame(self, bgr_image: Image, time: float) -> None:
        """Append `bgr_image` at `time` seconds. The first image determines the video's dimensions."""
        av_frame = av.VideoFrame.from_ndarray(bgr_image, format="bgr24")
        if self._last_pts < 0:  # PyAV scales every frame to this size. H.264 requires even dimensions.
            scale = min(1.0, self._max_width / av_frame.width)
            self._stream.codec_context.width = round(av_frame.width * scale) + 1 & ~1
            self._stream.codec_context.height = round(av_frame.height * scale) + 1 & ~1
        av_frame.pts = self._last_pts = max(round(time / MP4_TIME_BASE), self._last_pts + 1)
        av_frame.time_base = MP4_TIME_BASE
        self._container.mux(self._stream.encode(av_frame))

    def close(self) -> None:
        """Flush the encoder and close the file."""
        if self._last_pts >= 0:
            self._container.mux(self._stream.encode(None))
        self._container.close()
