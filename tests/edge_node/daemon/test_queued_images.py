"""Tests that a new private zone is masked in the snapshots and clips that are already queued."""

from contextlib import closing

import numpy as np
import pytest

from edge_node.daemon.commands import CommandHandler
from edge_node.daemon.queued_images import QueuedImageMasker
from edge_node.recording.mp4_encoder import Mp4Encoder
from edge_node.uplink.outbox import Outbox
from shared.commands import Commands
from shared.media import ClipChunk, chunks_of
from shared.messages import Crop, Event
from tests.support.images import (
    decode_gray_frames,
    decode_gray_jpeg,
    is_only_left_half_black,
    make_left_half_zone,
)
from tests.support.messages import START_TIME, make_event, make_jpeg
from tests.support.polling import wait_until


@pytest.fixture
def outbox(tmp_path):
    with Outbox.open_for_node("mast", tmp_path) as outbox:
        yield outbox


@pytest.fixture
def read_payloads(outbox, tmp_path):
    """Return a function that reads `outbox` with the left half of the camera "Gate" masked."""
    handler = CommandHandler("Gate", tmp_path, "gate-uid")
    settings = {"camera": "Gate", "version": "v1", "zones": [make_left_half_zone("private")]}
    handler.apply_commands(Commands(settings=[settings]), now=0)
    masker = QueuedImageMasker(outbox, [handler])
    return lambda: [masker.prepare_payload(pending) for pending in outbox.list_by_priority(100)]


@pytest.mark.parametrize("fields", [{}, {"camera": "Former name", "camera_uid": "gate-uid"}])
def test_queued_snapshot_and_crop_are_masked(outbox, read_payloads, fields):
    event = make_event(150, **fields)
    snapshot = event.snapshot.model_copy(update={"crop": Crop(box=(288, 10, 64, 36), jpeg=make_jpeg(150))})
    outbox.add_message(event.model_copy(update={"snapshot": snapshot}))
    sent_event = Event.decode(*read_payloads())
    assert (sent_event.id, sent_event.drone_count) == (event.id, 1)
    assert is_only_left_half_black(decode_gray_jpeg(sent_event.snapshot.jpeg))
    assert is_only_left_half_black(decode_gray_jpeg(sent_event.snapshot.crop.jpeg))


def test_snapshot_of_other_camera_is_unchanged(outbox, read_payloads):
    outbox.add_message(event := make_event(150, camera="Yard"))
    assert Event.decode(*read_payloads()).snapshot == event.snapshot


def test_alert_is_sent_without_snapshot_that_cannot_be_masked(outbox, read_payloads):
    event = make_event(150)
    snapshot = event.snapshot.model_copy(update={"jpeg": b"\xff\xd8\xff corrupt"})
    outbox.add_message(event.model_copy(update={"snapshot": snapshot}))
    sent_event = Event.decode(*read_payloads())
    assert (sent_event.drone_count, sent_event.snapshot) == (1, None)


def queue_clip(outbox, path):
    with closing(Mp4Encoder(path, {"preset": "ultrafast", "crf": "1"})) as encoder:
        for index in range(5):
            encoder.encode_frame(
                np.random.default_rng(index).integers(60, 255, (180, 320, 3), np.uint8), index / 10
            )
    chunks = chunks_of(path.read_bytes(), event="alert", now=START_TIME)
    assert len(chunks) > 1
    for chunk in chunks:
        outbox.add_message(chunk.model_copy(update={"camera_uid": "gate-uid"}))
    return chunks


def test_queued_clip_is_replaced_with_masked_clip(outbox, read_payloads, tmp_path):
    queue_clip(outbox, tmp_path / "clip.mp4")
    payloads = wait_until(lambda: payloads if all(payloads := read_payloads()) else None)
    chunks = sorted(map(ClipChunk.decode, payloads), key=lambda chunk: chunk.index)
    frames = decode_gray_frames(b"".join(chunk.data for chunk in chunks))
    assert len(frames) == 5 and all(map(is_only_left_half_black, frames))
    assert {chunk.event for chunk in chunks} == {"alert"}


def test_partly_delivered_clip_is_dropped(outbox, read_payloads, tmp_path):
    outbox.remove_messages([queue_clip(outbox, tmp_path / "clip.mp4")[0].id])
    assert not any(read_payloads())
    wait_until(lambda: len(outbox) == 0)
