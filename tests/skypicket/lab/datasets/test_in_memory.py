"""Decoding a dataset for training, and the weights with which it is sampled."""

import cv2
import numpy as np
import pytest

from skypicket.lab.datasets.annotations import CLASS_NAMES, DRONE_CLASS_ID
from skypicket.lab.datasets.contrast import BoxTightener
from skypicket.lab.datasets.dataset import Dataset
from skypicket.lab.datasets.in_memory import decode_dataset
from skypicket.lab.datasets.sampling import MAX_DRONE_WEIGHT_FRACTION, accumulate_tracklet_weights

OBJECT_BOX = np.array([140.0, 90.0, 180.0, 110.0])
EMPTY_BOX = np.array([10.0, 10.0, 50.0, 30.0])


@pytest.mark.parametrize(("margin", "keeps_unsegmented_box"), [(2, True), (25, False)])
def test_unsegmented_box_is_kept_only_if_other_boxes_of_clip_are_tight(margin, keeps_unsegmented_box):
    image = np.full((200, 300, 3), 200, np.uint8)
    cv2.ellipse(image, (160, 100), (20, 10), 0, 0, 360, (20, 20, 20), -1)
    annotated_box = OBJECT_BOX + margin * np.array([-1, -1, 1, 1])
    object_box, unsegmented_box = BoxTightener().tighten_boxes(image, [annotated_box, EMPTY_BOX])
    assert object_box == pytest.approx(OBJECT_BOX, abs=2.5)
    assert (unsegmented_box is not None) == keeps_unsegmented_box


def test_swarm_does_not_outweigh_other_classes():
    class_ids = [DRONE_CLASS_ID] * 200 + [CLASS_NAMES.index("bird")] * 3
    cumulative_weights = accumulate_tracklet_weights([9] * len(class_ids), class_ids)
    assert cumulative_weights[199] / cumulative_weights[-1] == pytest.approx(MAX_DRONE_WEIGHT_FRACTION)
    assert accumulate_tracklet_weights([4, 9], [DRONE_CLASS_ID] * 2) == [2, 5]


def test_decoding_in_processes_gives_same_dataset():
    serial, parallel = (decode_dataset(Dataset([], []), 3, 7, worker_count=count) for count in (0, 2))
    assert len(parallel.rendered_sprite_tracklets) == 3
    assert np.array_equal(serial.list_images()[0].pixels, parallel.list_images()[0].pixels)
    assert np.array_equal(
        serial.rendered_sprite_tracklets[2][0].layers, parallel.rendered_sprite_tracklets[2][0].layers
    )
