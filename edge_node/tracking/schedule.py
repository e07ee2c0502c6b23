"""Times of periodic work on tracks. They are aligned, because one batch is much cheaper than several."""

import math

SLOT_OFFSET_SECONDS = 0.002  # Slots start this early, so that rounding cannot move a frame out of its slot.
MIN_SLOT_FRACTION = 0.25


def get_next_slot_time(last_time: float, interval_seconds: float) -> float:
    """Return the first multiple of `interval_seconds` from a quarter interval after `last_time`.

    `last_time` is negative infinity for work that has never been done, and so is the result then.
    """
    if math.isinf(last_time):
        return last_time
    return (
        math.ceil(last_time / interval_seconds + MIN_SLOT_FRACTION) * interval_seconds - SLOT_OFFSET_SECONDS
    )
