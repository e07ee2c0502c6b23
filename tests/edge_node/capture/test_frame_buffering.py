"""Tests of frame prefetching, pacing and dropping."""

import itertools
from types import SimpleNamespace

import pytest

from edge_node.capture import buffering
from edge_node.capture.buffering import (
    MAX_FRAME_WAIT_SECONDS,
    FramePrefetcher,
    pace_frames,
    should_drop_frame,
)
from edge_node.capture.frame import Frame
from shared.errors import UserError


def test_prefetcher_yields_all_frames_before_raising_error():
    def generate_frames():
        yield from range(100)
        raise UserError("truncated")

    yielded_frames = []
    with pytest.raises(UserError, match="truncated"):
        yielded_frames.extend(FramePrefetcher(generate_frames(), depth=2))
    assert yielded_frames == list(range(100))


@pytest.mark.parametrize(
    ("received_at", "last_processed_at", "expected_dropped"),
    [(99.5, 100, False), (98, 100, True), (98, 99, False), (None, 100, False)],
    ids=["recent", "late", "late after a processing gap", "file"],
)
def test_only_late_frames_are_dropped(received_at, last_processed_at, expected_dropped):
    assert (
        should_drop_frame(Frame(0, 0, None, None, None, received_at), 100, last_processed_at)
        is expected_dropped
    )


def test_closing_prefetcher_stops_reader_thread():
    counter = itertools.count()
    frames = iter(FramePrefetcher(counter, depth=2))
    next(frames)
    frames.close()
    assert next(counter) < 6


def test_pacing_follows_timestamps_and_limits_jumps(monkeypatch):
    sleep_durations = []
    monkeypatch.setattr(
        buffering,
        "time",
        SimpleNamespace(monotonic=lambda: sum(sleep_durations), sleep=sleep_durations.append),
    )
    list(pace_frames(SimpleNamespace(time=time) for time in (0, 0.5, 0.75, 3600, 3600.5)))
    assert sleep_durations == [0, 0.5, 0.25, MAX_FRAME_WAIT_SECONDS, 0.5]
