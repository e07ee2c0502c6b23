"""Limits on the size of a frame, which bound the memory and time that one input can use."""

from shared.errors import UserError

MAX_VIDEO_PIXELS = 40_000_000  # 8K is 35 million.
MAX_SIDE_PIXELS = 32_000  # Several OpenCV functions use 16-bit coordinates.
VIDEO_DECODER_OPTIONS = {"max_pixels": str(MAX_VIDEO_PIXELS)}


def validate_frame_size(name: str, width: int, height: int, max_pixels: int = MAX_VIDEO_PIXELS) -> None:
    """Raise `UserError` if the input `name` exceeds `max_pixels` or MAX_SIDE_PIXELS."""
    if width * height > max_pixels or max(width, height) > MAX_SIDE_PIXELS:
        raise UserError(f"{name} is {width}x{height}, which {describe_size_limit(max_pixels)}")


def describe_size_limit(max_pixels: int = MAX_VIDEO_PIXELS) -> str:
    return (
        f"exceeds the limit of {max_pixels // 10**6} megapixels or {MAX_SIDE_PIXELS} pixels a side:"
        " downscale or crop it"
    )
