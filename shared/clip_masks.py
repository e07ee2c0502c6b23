"""Masking of private zones in a clip that is already encoded."""

import io
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np

from shared.commands import Zone
from shared.image_masks import MAX_DECODED_PIXELS, fill_private_zones

MAX_FRAME_COUNT = 3600  # 30 s at 120 frames per second.
MAX_OUTPUT_WIDTH = 1920
_TIME_BASE = Fraction(1, 90_000)
_X264_OPTIONS = {"preset": "ultrafast", "threads": "1", "crf": "24", "maxrate": "8M", "bufsize": "16M"}


def mask_clip(mp4: bytes, zones: Sequence[Zone]) -> bytes:
    """Return the H.264 video `mp4`, encoded again with the private zones among `zones` in black.

    Raises ValueError if it cannot be decoded, or has over `MAX_FRAME_COUNT` frames.
    """
    with TemporaryDirectory(prefix="skypicket-clip-") as temporary_directory:
        path = Path(temporary_directory, "clip.mp4")  # `faststart` needs a file.
        try:
            _write_masked_clip(mp4, zones, path)
        except (av.FFmpegError, IndexError) as error:
            raise ValueError(f"it is not a valid H.264 video in MP4: {error}") from error
        return path.read_bytes()


def _write_masked_clip(mp4: bytes, zones: Sequence[Zone], path: Path) -> None:
    decoder_options = {"codec_whitelist": "h264", "max_pixels": str(MAX_DECODED_PIXELS)}
    with (
        av.open(io.BytesIO(mp4), "r", format="mp4", options=decoder_options) as source,
        av.open(path, "w", container_options={"movflags": "faststart"}) as output,
    ):
        source.streams.video[0].codec_context.options.update(decoder_options)
        stream = output.add_stream("libx264", options=_X264_OPTIONS)
        encoder, last_pts = stream.codec_context, -1
        for index, frame in enumerate(source.decode(video=0)):
            if index == 0:  # PyAV scales every frame to this size. H.264 requires even dimensions.
                scale = min(1.0, MAX_OUTPUT_WIDTH / frame.width)
                encoder.width, encoder.height = (
                    round(side * scale) + 1 & ~1 for side in (frame.width, frame.height)
                )
                encoder.pix_fmt, encoder.time_base = "yuv420p", _TIME_BASE
            elif index == MAX_FRAME_COUNT:
                raise ValueError(f"it has over {MAX_FRAME_COUNT} frames")
            image = fill_private_zones(np.asarray(frame.to_ndarray(format="bgr24"), np.uint8), zones)
            masked_frame = av.VideoFrame.from_ndarray(image, format="bgr24")
            masked_frame.pts = last_pts = max(round((frame.time or 0) / _TIME_BASE), last_pts + 1)
            masked_frame.time_base = _TIME_BASE
            output.mux(stream.encode(masked_frame))
        if last_pts < 0:
            raise ValueError("it has no frame that can be decoded")
        output.mux(stream.encode(None))
