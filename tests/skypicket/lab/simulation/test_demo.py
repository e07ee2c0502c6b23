"""Tests of the demo's scene and frame stream."""

import itertools
import pickle
from collections import Counter
from functools import partial

import pytest

from skypicket.lab.simulation import demo
from skypicket.lab.simulation.demo import (
    DEMO_CAMERAS,
    DEMO_FPS,
    DEMO_LOOP_SECONDS,
    create_demo_scene,
    stream_demo_frames,
)


@pytest.mark.parametrize("camera_name", DEMO_CAMERAS)
def test_each_camera_renders_bird_then_drone_then_swarm(camera_name):
    scene = create_demo_scene(camera_name)
    counts = [
        Counter(ground_truth.label for ground_truth in scene.render_frame(second).ground_truths)
        for second in range(DEMO_LOOP_SECONDS)
    ]
    assert all(count == {"bird": 1} for count in counts[3:13])
    assert all(count == {"drone": 1, "parcel": 1} for count in counts[17:28])
    assert all(count == {"drone": 1} for count in counts[30:34])
    assert all(count == {"drone": 7} for count in counts[71:86])
    assert not any(count["drone"] for count in counts[:16] + counts[35:69] + counts[88:])


def test_pickled_stream_follows_monotonic_clock_after_first_loop(monkeypatch):
    now = [1000 + DEMO_LOOP_SECONDS + 20.0]
    clock_methods = {"monotonic": lambda: now[0], "sleep": lambda seconds: now.append(now.pop() + seconds)}
    monkeypatch.setattr(demo, "time", type("FakeClock", (), clock_methods))
    frames = pickle.loads(pickle.dumps(partial(stream_demo_frames, "East mast", 1000)))()
    first_frame, second_frame = itertools.islice(frames, 2)
    assert (first_frame.index, first_frame.time, first_frame.received_at) == (
        0,
        0,
        1000 + DEMO_LOOP_SECONDS + 20,
    )
    assert second_frame.received_at == pytest.approx(first_frame.received_at + 1 / DEMO_FPS) == now[0]
    left, top, width, height = create_demo_scene("East mast").render_frame(20).ground_truths[0].box
    assert first_frame.luma[top : top + height, left : left + width].std() > 15

    now[0] += 30
    assert next(frames).get_age_seconds(now[0]) == pytest.approx(1, abs=0.1)
