"""Detection of a fixed camera that was turned, and the file that retains it across restarts."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from edge_node.health.frame_statistics import (
    DARK_LUMA_THRESHOLD,
    MIN_EDGE_STRENGTH,
    THUMBNAIL_SIZE,
    FrameStatistics,
)
from shared.files import write_private_file
from shared.geometry import FloatArray
from shared.messages import Id, Message, generate_id

log = logging.getLogger(__name__)

MAX_STABLE_SHIFT_FRACTION, MIN_VIEW_CHANGE_SHIFT_FRACTION = 0.015, 0.04  # of the frame's width
MIN_PHASE_CORRELATION = 0.25
VIEW_LEARNING_RATE = 0.1  # weight of each sample in the view model
MIN_REFERENCE_VIEW_SECONDS = 30.0  # A view that is stable for this long becomes the reference.
MIN_NEW_VIEW_SECONDS = 10.0  # A turned camera's new view is stable for this long; a pan's is not.
MAX_VIEW_TRANSITION_SECONDS = 30.0
# An older reference may differ through daylight alone, so without zones only a measured shift is a change.
REFERENCE_EXPIRY_SECONDS = 3600.0
REFERENCE_SAVE_INTERVAL_SECONDS = 600.0
MAX_TWILIGHT_EDGE_STRENGTH = 2 * MIN_EDGE_STRENGTH  # Below this, noise may prevent a match.
MAX_TWILIGHT_SECONDS = 1800.0

_HANNING_WINDOW = cv2.createHanningWindow(THUMBNAIL_SIZE, cv2.CV_32F)
_EDGE_MAP_BYTES = _HANNING_WINDOW.nbytes


class _ViewModel:
    """Moving average of the edge map of a stable view. It adapts to slow changes, such as lighting."""

    def __init__(self, edge_map: FloatArray, time: float) -> None:
        self.edge_map = edge_map
        self._created_at = self.last_matched_at = time

    @property
    def stable_seconds(self) -> float:
        return self.last_matched_at - self._created_at

    def measure_shift(self, statistics: FrameStatistics) -> float:
        """Return the sample's shift as a fraction of the frame's width, or infinity if it does not match.

        A sample with a negligible shift also updates the model.
        """
        (x, y), correlation = cv2.phaseCorrelate(
            self.edge_map * _HANNING_WINDOW, statistics.edge_map * _HANNING_WINDOW
        )
        shift = math.hypot(x, y) / THUMBNAIL_SIZE[0] if correlation > MIN_PHASE_CORRELATION else math.inf
        if shift < MAX_STABLE_SHIFT_FRACTION:
            self.edge_map = np.asarray(
                self.edge_map + VIEW_LEARNING_RATE * (statistics.edge_map - self.edge_map)
            )
            self.last_matched_at = statistics.time
        return shift


class _SavedView(Message):
    """The content of a camera's view file."""

    change_id: Id | None
    saved_at: float  # Unix time
    edge_map: Annotated[bytes, Field(min_length=_EDGE_MAP_BYTES, max_length=_EDGE_MAP_BYTES)] | None
    has_faded: bool = False


@dataclass(frozen=True)
class _ViewState:
    """The view for which the zones are valid, if it is known, and the unconfirmed change from it, if any."""

    reference_view: _ViewModel | None = None
    change_id: str | None = None
    has_faded: bool = False  # True from nightfall or fog until `reference_view` matches again.


class ViewChangeDetector:
    """Distinguishes a fixed camera that was turned from drifting cloud, mast vibration and panning.

    A change lasts until the view is restored or `confirm_change` is called. It is saved in `path`, with the
    reference view, and reloaded from there. An unreadable file counts as a change.

    While `has_zones` returns True, the reference view is never discarded: a lasting mismatch is a change.
    """

    def __init__(self, path: Path | None, now: float, has_zones: Callable[[], bool]) -> None:
        self._has_zones = has_zones
        self._last_textured_at = -math.inf
        self._path = path
        self._state = self._saved_state = _load_view_state(path, now) if path else _ViewState()
        self._saved_at = now
        self._current_view: _ViewModel | None = None
        self._shifted_sample_count = 0
        self._is_shift_large = False

    @property
    def change_id(self) -> str | None:
        """Identifies the unconfirmed view change. A further change has a new id."""
        return self._state.change_id

    @property
    def may_have_changed(self) -> bool:
        """True during a change, and while a shifted view has not been stable for long enough to be one."""
        return self.change_id is not None or self._is_shift_large

    def confirm_change(self) -> None:
        """End the change, and make the current view the reference."""
        self._state, self._is_shift_large = _ViewState(self._current_view), False

    def add_sample(self, statistics: FrameStatistics) -> None:
        """Update the state from a sample, of which there is about one per second."""
        if not statistics.is_textureless:
            self._last_textured_at = statistics.time
            self._compare_views(statistics)
        else:  # No shift can be measured.
            self._current_view, self._is_shift_large = None, False
            if self.change_id is None:
                self._state = self._evaluate_texture_loss(statistics)
        is_reference_stale = (
            self._state.reference_view and statistics.time - self._saved_at >= REFERENCE_SAVE_INTERVAL_SECONDS
        )
        if self._path and (self._state != self._saved_state or is_reference_stale):
            _save_view_state(self._path, self._state)
            self._saved_state, self._saved_at = self._state, statistics.time

    def _evaluate_texture_loss(self, statistics: FrameStatistics) -> _ViewState:
        """Return the state after a textureless sample.

        The loss is a change if the image is bright and did not fade from a recent textured sample.
        """
        if self._state.reference_view is None or not self._has_zones():
            return _ViewState()
        if (
            self._state.has_faded
            or statistics.brightness < DARK_LUMA_THRESHOLD
            or statistics.time - self._last_textured_at < MIN_NEW_VIEW_SECONDS
        ):
            return replace(self._state, has_faded=True)
        return replace(self._state, change_id=generate_id())

    def _compare_views(self, statistics: FrameStatistics) -> None:
        reference_view, current_view = self._state.reference_view, self._current_view
        previous_stable_seconds = current_view.stable_seconds if current_view else 0.0
        if current_view is None or current_view.measure_shift(statistics) >= MAX_STABLE_SHIFT_FRACTION:
            self._current_view = current_view = _ViewModel(statistics.edge_map, statistics.time)
        is_stable = current_view.stable_seconds >= MIN_NEW_VIEW_SECONDS
        has_become_stable = is_stable and previous_stable_seconds < MIN_NEW_VIEW_SECONDS

        if reference_view is None:
            shift = math.inf if self.change_id else 0.0
        elif (
            self.change_id
            and self._is_shift_large
            and previous_stable_seconds == current_view.stable_seconds == 0
        ):
            shift = math.inf  # A chance match during a pan must not end the change.
        else:
            shift = 0.0 if reference_view is current_view else reference_view.measure_shift(statistics)
        self._is_shift_large = shift >= MIN_VIEW_CHANGE_SHIFT_FRACTION
        # Samples are counted instead of seconds, so that an outage or a cover does not count as a pan.
        self._shifted_sample_count = (
            self._shifted_sample_count + 1 if shift >= MAX_STABLE_SHIFT_FRACTION else 0
        )
        is_panning = self._shifted_sample_count > MAX_VIEW_TRANSITION_SECONDS + MIN_NEW_VIEW_SECONDS

        if shift < MAX_STABLE_SHIFT_FRACTION:
            is_established = current_view.stable_seconds >= MIN_REFERENCE_VIEW_SECONDS
            self._state = _ViewState(current_view if is_established else reference_view)
        elif self.change_id:
            if has_become_stable:
                change_id = generate_id() if self._is_shift_large else None
                self._state = replace(self._state, change_id=change_id)
        elif self._has_zones():
            is_faint = shift == math.inf and statistics.edge_strength < MAX_TWILIGHT_EDGE_STRENGTH
            timeout_seconds = MAX_TWILIGHT_SECONDS if self._state.has_faded else MIN_NEW_VIEW_SECONDS
            if is_faint and current_view.stable_seconds < timeout_seconds:
                self._shifted_sample_count = 0
            elif self._is_shift_large and (is_stable or is_panning):
                self._state = replace(self._state, change_id=generate_id())
            elif is_stable:
                self._state = _ViewState(current_view)
        elif reference_view:
            is_expired = statistics.time - reference_view.last_matched_at > REFERENCE_EXPIRY_SECONDS
            if (is_expired and shift == math.inf) or (not self._is_shift_large if is_stable else is_panning):
                self._state, self._is_shift_large = _ViewState(), False
            elif is_stable:
                self._state = replace(self._state, change_id=generate_id())


def _load_view_state(path: Path, now: float) -> _ViewState:
    try:
        saved_view = _SavedView.decode(path.read_bytes())
    except FileNotFoundError, NotADirectoryError:
        return _ViewState()
    except OSError, ValueError:
        log.error("%s is unreadable: the camera is reported as turned until its view is confirmed", path)
        return _ViewState(change_id=generate_id())
    if saved_view.edge_map is None:
        return _ViewState(change_id=saved_view.change_id)
    edge_map = np.frombuffer(saved_view.edge_map, np.float32).reshape(_HANNING_WINDOW.shape)
    return _ViewState(
        _ViewModel(edge_map, now - abs(time.time() - saved_view.saved_at)),
        saved_view.change_id,
        saved_view.has_faded,
    )


def _save_view_state(path: Path, state: _ViewState) -> None:
    edge_map = state.reference_view.edge_map.tobytes() if state.reference_view else None
    saved_view = _SavedView(
        change_id=state.change_id, saved_at=time.time(), edge_map=edge_map, has_faded=state.has_faded
    )
    try:
        write_private_file(path, saved_view.encode())
    except OSError as error:
        log.error("The camera's view cannot be saved in %s: %s", path, error)
