"""Tests of preview encoding."""

import numpy as np
import pytest

from edge_node.capture.frame import Frame
from edge_node.recording.snapshots import encode_preview
from tests.support.images import decode_gray_jpeg


@pytest.mark.parametrize(("width", "height"), [(1, 1), (2000, 3), (3, 2000), (1281, 1025)])
def test_encode_preview_accepts_any_frame_shape(width, height):
    frame = Frame.from_bgr(np.full((height, width, 3), 200, np.uint8))
    preview = decode_gray_jpeg(encode_preview(frame, max_width=160))
    assert preview.shape[1] <= 160
    assert preview.mean() == pytest.approx(200, abs=3)
