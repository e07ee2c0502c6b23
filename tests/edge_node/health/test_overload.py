"""Tests of overload detection, on a simulated clock."""

import pytest

from edge_node.health.overload import OverloadDetector
from tests.support.scenes import BLACK, make_frame


def list_overloaded_seconds(is_processed, *, fps=25, lag_seconds=0.0, is_live=True, slowdown=1):
    """Process the frames of 90 s for which `is_processed(index, time)`; return the overloaded seconds."""
    detector, overloaded_seconds = OverloadDetector(), set()
    for index in range(90 * fps):
        if is_processed(index, time := index / fps):
            frame = make_frame(BLACK, index, time, received_at=time if is_live else None)
            detector.add_processed_frame(frame, slowdown * time + lag_seconds)
            if detector.is_overloaded:
                overloaded_seconds.add(int(time))
    return sorted(overloaded_seconds)


@pytest.mark.parametrize(
    "is_processed",
    [
        lambda index, time: index % 31 == 0,
        lambda index, time: index % 5 == 0,
        lambda index, time: time % 4 < 2,
        lambda index, time: time % 8 < 3,
    ],
    ids=["0.8 fps", "5 fps", "skips to key frames", "repeated stalls"],
)
def test_sustained_frame_loss_is_overload_until_it_ends(is_processed):
    seconds = list_overloaded_seconds(lambda index, time: time >= 60 or is_processed(index, time))
    assert 6 <= seconds[0] <= 25
    assert 60 <= seconds[-1] <= 75


def test_late_frames_are_overload_when_the_sender_drops_the_others():
    assert list_overloaded_seconds(lambda index, time: True, fps=1, lag_seconds=3)


@pytest.mark.parametrize(
    ("is_processed", "options"),
    [
        (lambda index, time: True, {"is_live": False, "slowdown": 30}),
        (lambda index, time: True, {"fps": 1}),
        (lambda index, time: index % 2 == 0, {}),
        (lambda index, time: index % 8 == 0, {"fps": 120}),
        (lambda index, time: not 20 < time < 35, {}),
        (lambda index, time: not 20 < time < 26 or index % 10 == 0, {}),
    ],
    ids=["slow file", "slow camera", "12 of 25 fps", "15 of 120 fps", "one stall", "short overload"],
)
def test_tolerable_stream_is_not_overload(is_processed, options):
    assert list_overloaded_seconds(is_processed, **options) == []
