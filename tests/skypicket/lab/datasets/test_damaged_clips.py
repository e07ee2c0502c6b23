"""Annotations stay on their frames when damage makes the decoder skip earlier ones."""

import numpy as np
import pytest

from skypicket.lab.datasets.dataset import load_dataset
from skypicket.lab.datasets.degradations import read_annotated_frames
from skypicket.lab.datasets.in_memory import _sample_clip_frames

# A white square of 8 px, which moves 10 px to the right in each frame.
VIDEO_INPUT = (
    "-f lavfi -i color=gray:s=240x64:r=5:d=4[sky];color=white:s=8x8:r=5:d=4[drone];"
    "[sky][drone]overlay=10+50*t:28"
)


@pytest.fixture
def clip(encode_test_video, tmp_path):
    path = encode_test_video("gate.avi", "-c:v mjpeg -q:v 2", VIDEO_INPUT)
    chunks = path.read_bytes().split(b"00dc")
    path.write_bytes(b"00dc".join(chunks[:6]) + bytes(4) + b"00dc".join(chunks[6:]))
    rows = "".join(f"{index},drone,{10 + 10 * index},28,8,8\n" for index in range(20))
    path.with_suffix(".csv").write_text(f"frame,class,x,y,w,h\n{rows}")
    return load_dataset(tmp_path).clips[0]


def find_square_left(pixels):
    return int(np.argmax(pixels[32, :, 0] > 200))


def test_evaluation_pairs_each_frame_with_its_annotations(clip):
    pairs = [
        (find_square_left(frame.to_bgr()), annotation.box[0])
        for frame, (annotation,) in read_annotated_frames(clip)
    ]
    assert len(pairs) == 19
    np.testing.assert_allclose(*zip(*pairs, strict=True), atol=2)


def test_training_pairs_each_frame_with_its_annotations(clip):
    pairs = [(find_square_left(image.pixels), image.boxes[0][0]) for image in _sample_clip_frames(clip)]
    assert len(pairs) == 19
    np.testing.assert_allclose(*zip(*pairs, strict=True), atol=2)
