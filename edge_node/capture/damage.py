"""Accounting of the frames that damage in a file has destroyed or degraded."""

import math
from dataclasses import dataclass, field

# Decoder threads and frame reordering delay the gap that an error causes by up to this many frames.
MAX_DAMAGE_DELAY_FRAMES = 32
MAX_LISTED_RANGES = 10
# After a lost frame, a moving object leaves a stale copy of itself until the next key frame. Detection waits
# for that key frame, but only this long and this often, because a false object is better than a blind camera.
MAX_KEYFRAME_WAIT_SECONDS = 2.0
MIN_KEYFRAME_WAIT_INTERVAL_SECONDS = 10.0


@dataclass
class DamageLog:
    """The damage found in one stream so far. As a string, it is a clause that lists the affected frames."""

    skipped_ranges: list[range] = field(default_factory=list)
    concealed_count: int = 0  # frames whose errors the decoder concealed
    stale_count: int = 0  # frames that were predicted from a lost frame
    unread_fraction: float = 0.0  # of the file, at its end
    has_invalid_data: bool = False  # in which frames may have been lost without a gap
    last_error: str | None = None  # the decoder's
    _frames_since_error: int = MAX_DAMAGE_DELAY_FRAMES
    _wait_start_time: float = -math.inf
    _is_waiting_for_keyframe: bool = False

    @property
    def is_recent(self) -> bool:
        """Whether a gap in the timestamps is due to damage, and not to a variable frame rate."""
        return self._frames_since_error < MAX_DAMAGE_DELAY_FRAMES

    @property
    def has_losses(self) -> bool:
        return bool(
            self.skipped_ranges or self.concealed_count or self.unread_fraction or self.has_invalid_data
        )

    def record_error(self) -> None:
        self._frames_since_error = 0

    def record_frame(self, *, is_concealed: bool) -> None:
        self._frames_since_error += 1
        if is_concealed:
            self.concealed_count += 1
            self.record_error()

    def record_gap(self, first_index: int, frame_count: int, time: float) -> None:
        """Record `frame_count` lost frames, which end at stream `time`."""
        if frame_count <= 0:
            return
        self.skipped_ranges.append(range(first_index, first_index + frame_count))
        if time - self._wait_start_time >= MIN_KEYFRAME_WAIT_INTERVAL_SECONDS:
            self._wait_start_time, self._is_waiting_for_keyframe = time, True

    def check_staleness(self, time: float, *, is_keyframe: bool) -> bool:
        """Return True, and count the frame at `time`, if detection should wait for a key frame instead."""
        if is_keyframe or time - self._wait_start_time > MAX_KEYFRAME_WAIT_SECONDS:
            self._is_waiting_for_keyframe = False
        self.stale_count += self._is_waiting_for_keyframe
        return self._is_waiting_for_keyframe

    def __str__(self) -> str:
        skipped_count = sum(map(len, self.skipped_ranges))
        text = f"skipped {skipped_count} frame{'' if skipped_count == 1 else 's'}"
        if skipped_count:
            range_texts = [
                f"{indices[0]}-{indices[-1]}" if len(indices) > 1 else str(indices[0])
                for indices in self.skipped_ranges[:MAX_LISTED_RANGES]
            ]
            text += f" ({', '.join(range_texts)}{', ...' * (len(self.skipped_ranges) > MAX_LISTED_RANGES)})"
        elif self.has_invalid_data:
            text += ", but any that were in its invalid data cannot be counted"
        if self.unread_fraction:
            text += f"; the last {self.unread_fraction:.0%} of the file cannot be read"
        if self.stale_count:
            text += f"; {self.stale_count} more were not searched, while waiting for a key frame"
        return f"{text}; {self.concealed_count} were decoded with errors" if self.concealed_count else text
