"""The geometric range of a camera: the distance at which a drone has a given width in pixels."""

import math

DRONE_SIZE_METRES = 0.35
MIN_DETECTION_PIXELS = 4  # The object is tracked, but may stay unidentified.
MIN_RECOGNITION_PIXELS = 10


def compute_range(
    image_width: int, field_of_view: float, drone_pixels: float, drone_size_metres: float = DRONE_SIZE_METRES
) -> float:
    """Return the distance in metres at which a drone is `drone_pixels` wide.

    `image_width` is in pixels, and `field_of_view` is horizontal, in degrees.
    """
    return drone_size_metres * image_width / (2 * math.tan(math.radians(field_of_view) / 2) * drone_pixels)
