"""Tests of listing and reading image files."""

import struct

import cv2
import numpy as np
import pytest

from edge_node.capture.images import is_still_image, list_images, read_image, read_pages
from edge_node.capture.video import read_video
from shared.errors import UserError


def test_list_images_matches_suffixes_case_insensitively(tmp_path):
    for name in ("b.JPG", "a.png", "été.Jpeg", "._b.JPG", "notes.txt"):
        (tmp_path / name).touch()
    (tmp_path / "directory.png").mkdir()
    assert [path.name for path in list_images(tmp_path)] == ["a.png", "b.JPG", "été.Jpeg"]


def test_exif_rotation_is_applied(tmp_path):
    image = np.zeros((31, 65, 3), np.uint8)
    image[:8, :8] = 255
    jpeg = cv2.imencode(".jpg", image)[1].tobytes()
    clockwise_exif = b"Exif\0\0MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x112, 3, 1, 6, 0, 0)
    path = tmp_path / "été.jpg"
    path.write_bytes(
        jpeg[:2] + b"\xff\xe1" + struct.pack(">H", len(clockwise_exif) + 2) + clockwise_exif + jpeg[2:]
    )
    frame = read_image(path)
    assert (frame.width, frame.height) == (31, 65)
    assert frame.luma[2, -2] > 200


def test_every_tiff_page_is_read(tmp_path):
    path = tmp_path / "PAGES.TIFF"
    cv2.imwritemulti(str(path), [np.zeros((20, width), np.uint8) for width in (30, 40, 50)])
    for frames in (read_pages(path), read_video(path)):
        assert [(frame.index, frame.width) for frame in frames] == [(0, 30), (1, 40), (2, 50)]


@pytest.mark.parametrize("suffix", [".png", ".webp", ".avif", ".gif"])
def test_animation_is_read_as_video(tmp_path, suffix):
    path, animation = tmp_path / f"a{suffix}", cv2.Animation()
    animation.frames = [np.full((32, 48, 3), level, np.uint8) for level in (0, 100, 200)]
    animation.durations = [100] * 3
    cv2.imwriteanimation(str(path), animation)
    assert not is_still_image(path)
    assert [frame.time for frame in read_video(path)] == pytest.approx([0, 0.1, 0.2])


@pytest.mark.parametrize("content", [None, b"", b"text"])
def test_unreadable_image_error_names_file(tmp_path, content):
    path = tmp_path / "gate.jpg"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(UserError, match=r"gate\.jpg"):
        read_image(path)
