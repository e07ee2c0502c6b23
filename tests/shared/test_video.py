"""The framing of live video, and its flow control on a simulated link."""

from collections import deque

import pytest

from shared.flow_control import TARGET_QUEUE_SECONDS, DelayWindow
from shared.video import FRAGMENT_HEADER, MAX_BATCH_BYTES, BatchAssembler, BatchSplitter, VideoBatch
from tests.support.live_video import make_video_frame

BATCH = VideoBatch(frames=[make_video_frame(1, data=b"\n\0" * 300), make_video_frame(2)], refused=["lease"])
MIN_WINDOW_BYTES = 12_000


def split_batch(batch, max_bytes):
    splitter, fragments = BatchSplitter(batch), []
    while not splitter.is_finished:
        fragments.append(splitter.pop_fragment(max_bytes))
    return fragments


@pytest.mark.parametrize("lost_index", [0, 3, -1])
def test_batch_that_lacks_a_fragment_is_discarded_and_the_next_one_is_assembled(lost_index):
    assembler, fragments = BatchAssembler(), split_batch(BATCH, 100)
    del fragments[lost_index]
    results = map(assembler.add_fragment, fragments + split_batch(BATCH, 100))
    assert list(filter(None, results)) == [BATCH]


@pytest.mark.parametrize(
    "fragment",
    [
        b"",
        FRAGMENT_HEADER.pack(MAX_BATCH_BYTES + 1, 0) + b"{",
        FRAGMENT_HEADER.pack(2, 0) + b"{}",
        FRAGMENT_HEADER.pack(4, 0) + b"{}\nx",
        FRAGMENT_HEADER.pack(len(BATCH.encode()) - 1, 0) + BATCH.encode()[:-1],
    ],
)
def test_malformed_fragment_raises_value_error(fragment):
    with pytest.raises(ValueError):
        BatchAssembler().add_fragment(fragment)


@pytest.mark.parametrize("bits_per_second", [1e6, 10e6, 30e6])
@pytest.mark.parametrize("round_trip_seconds", [0.001, 0.08])
def test_saturating_sender_fills_the_link_but_not_its_queue(bits_per_second, round_trip_seconds):
    window, acknowledgement_times = DelayWindow(MIN_WINDOW_BYTES), deque()
    now = link_free_at = sent_bits = max_queue_seconds = 0
    while now < 20:
        while size_bytes := window.get_fragment_limit(now):
            window.mark_sent(size_bytes, now)
            link_free_at = max(link_free_at, now) + 8 * size_bytes / bits_per_second
            acknowledgement_times.append(link_free_at + round_trip_seconds)
            sent_bits += 8 * size_bytes
            max_queue_seconds = max(max_queue_seconds, link_free_at - now)
        window.mark_acknowledged(now := acknowledgement_times.popleft())
    assert sent_bits / now > 0.8 * bits_per_second
    assert max_queue_seconds < 4 * TARGET_QUEUE_SECONDS + 8 * MIN_WINDOW_BYTES / bits_per_second
