"""Boxes stay aligned with their objects through transforms, tightening and pasting."""

from random import Random

import cv2
import numpy as np
import pytest

from skypicket.lab.datasets.annotations import AnnotatedImage
from skypicket.lab.datasets.augmentation import SimilarityTransform
from skypicket.lab.datasets.contrast import tighten_box
from skypicket.lab.datasets.sprites import PasteParameters, extract_sprite, paste_sprite

ELLIPSE_BOX = np.array([140.0, 90.0, 181.0, 111.0])


def make_ellipse_image():
    return cv2.ellipse(
        np.full((200, 300, 3), 200, np.uint8), (160, 100), (20, 10), 0, 0, 360, (20, 20, 20), -1
    )


def find_dark_pixel_box(pixels):
    left, top, width, height = cv2.boundingRect((pixels[..., 0] < 140).astype(np.uint8))
    return [left, top, left + width, top + height]


@pytest.mark.parametrize("seed", range(15))
def test_transform_moves_boxes_with_pixels(seed):
    rng = np.random.default_rng(seed)
    transform = SimilarityTransform(
        rng.normal((160, 100), 6), rng.uniform(0.2, 1.5), rng.uniform(-3, 3), bool(seed % 2)
    )
    transformed = transform.transform_image(
        AnnotatedImage(make_ellipse_image(), ELLIPSE_BOX[None], np.array([0])), (128, 96)
    )
    assert transformed.boxes[0] == pytest.approx(find_dark_pixel_box(transformed.pixels), abs=1.6)


def test_tighten_box_fits_object_and_returns_none_for_empty_region():
    assert tighten_box(make_ellipse_image(), np.array([115.0, 70, 215, 125])) == pytest.approx(
        ELLIPSE_BOX, abs=1
    )
    assert tighten_box(make_ellipse_image(), np.array([10.0, 10, 60, 60])) is None


@pytest.mark.parametrize("seed", range(15))
def test_paste_sprite_returns_box_of_pasted_pixels(seed):
    rng = Random(seed)
    sprite = extract_sprite(make_ellipse_image(), ELLIPSE_BOX, 0)
    canvas = np.full((80, 80, 3), 200, np.uint8)
    centre = np.array([rng.uniform(22, 58), rng.uniform(22, 58)])
    box, is_visible = paste_sprite(
        canvas, sprite, centre, PasteParameters.create_random(rng, sprite, rng.uniform(10, 40))
    )
    assert is_visible
    assert (box[:2] + box[2:]) / 2 == pytest.approx(centre)
    assert box == pytest.approx(find_dark_pixel_box(canvas), abs=1.6)
