"""Tests of the alignment of periodic work."""

import math

import pytest

from edge_node.tracking.schedule import get_next_slot_time


@pytest.mark.parametrize("fps", [10, 25, 30, 120])
def test_work_that_starts_at_different_times_shares_frames_and_keeps_its_rate(fps):
    def list_due_frames(first_index):
        last_time, indices = -math.inf, []
        for index in range(first_index, 10 * fps):
            if index / fps >= get_next_slot_time(last_time, 0.4):
                last_time = index / fps
                indices.append(index)
        assert indices[0] == first_index
        return [index for index in indices if index >= 2 * fps]

    assert list_due_frames(1) == list_due_frames(3) == list_due_frames(7)
    assert len(list_due_frames(1)) == 20
