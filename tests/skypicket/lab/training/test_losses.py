"""The IoU variants, and the label assignment of each detector's loss."""

import numpy as np
import pytest

pytest.importorskip("torch")

import torch

from skypicket.lab.datasets.annotations import IGNORED_CLASS_ID, AnnotatedImage
from skypicket.lab.datasets.classifier_samples import BACKGROUND_CLASS_ID
from skypicket.lab.training.config import ArchitectureConfig
from skypicket.lab.training.losses import compute_ciou, compute_diou, compute_tensor_iou
from skypicket.lab.training.tasks import compute_size_balancing_weights

INPUT_SIZE = 128
BLANK_PIXELS = np.zeros((INPUT_SIZE, INPUT_SIZE, 3), np.uint8)
SQUARE_BOX = torch.tensor([[0.0, 0, 10, 10]])


class LossHarness:
    """Evaluates a detector's loss with boxes equal to the anchors and all logits 0."""

    def __init__(self, **architecture_options):
        self.cells = ArchitectureConfig(**architecture_options).build_network().build_cell_table(INPUT_SIZE)
        self.loss = ArchitectureConfig(**architecture_options).build_loss(self.cells)
        centre, half_size = self.cells[:, :2], self.cells[:, 2:4] / 2
        self.boxes = torch.cat([centre - half_size, centre + half_size], 1)

    def compute_objectness_update_signs(self, boxes, class_ids):
        """Return the sign of the gradient-descent update of each cell's objectness logit."""
        logits = torch.zeros(1, 6, len(self.cells), requires_grad=True)
        image = AnnotatedImage(BLANK_PIXELS, np.reshape(boxes, (-1, 4)), np.array(class_ids, np.int64))
        losses, _ = self.loss(self.boxes.T[None], logits, [image])
        sum(losses.values()).backward()
        return -logits.grad[0, 0].sign()


@pytest.fixture(scope="module", params=["picket", "yolox-nano", "fast-yolov4"])
def loss_harness(request):
    return LossHarness(network=request.param)


def test_diou_is_iou_minus_normalised_squared_centre_distance():
    shifted_box = SQUARE_BOX + torch.tensor([5, 0, 5, 0])
    assert (
        compute_tensor_iou(SQUARE_BOX, shifted_box).item(),
        compute_diou(SQUARE_BOX, shifted_box).item(),
    ) == pytest.approx((1 / 3, 1 / 3 - 25 / 325))


def test_ciou_differs_from_diou_only_by_aspect_ratio():
    assert compute_ciou(SQUARE_BOX, 2 * SQUARE_BOX) == compute_diou(SQUARE_BOX, 2 * SQUARE_BOX)
    assert compute_ciou(SQUARE_BOX, torch.tensor([[0.0, 0, 20, 10]])).item() == pytest.approx(
        0.45 - 0.00325, abs=1e-4
    )


def test_overlap_of_disjoint_boxes_depends_on_distance_only_with_diou():
    near_overlap, far_overlap = (
        LossHarness(network="yolox-nano", diou=False).loss.compute_overlap(SQUARE_BOX, SQUARE_BOX + offset)
        for offset in (20, 40)
    )
    assert near_overlap == far_overlap == 0
    near_overlap, far_overlap = (
        LossHarness(network="yolox-nano").loss.compute_overlap(SQUARE_BOX, SQUARE_BOX + offset)
        for offset in (20, 40)
    )
    assert near_overlap > far_overlap


@pytest.mark.parametrize("longest_side", [3, 6, 14, 30, 70, 110])
def test_object_of_any_size_has_positive_cells_unless_ignored(loss_harness, longest_side):
    centre = np.array([61.3, 66.0])
    box = np.tile(centre, 2) + np.array([-1, -0.5, 1, 0.5]) * longest_side / 2
    positive_cells = loss_harness.cells[loss_harness.compute_objectness_update_signs(box, [1]) > 0].numpy()
    assert len(positive_cells)
    assert (np.abs(positive_cells[:, :2] - centre) < 2.5 * positive_cells[:, 4:]).all()
    assert set(loss_harness.compute_objectness_update_signs(box, [IGNORED_CLASS_ID]).tolist()) == {-1, 0}


def test_background_image_decreases_objectness_of_every_cell(loss_harness):
    assert (loss_harness.compute_objectness_update_signs([], []) == -1).all()


def test_simota_assigns_more_cells_at_higher_iou():
    harness, target_boxes = LossHarness(network="yolox-nano"), torch.tensor([[40.0, 40, 88, 88]])
    logits, class_ids = torch.zeros(len(harness.cells), 6), torch.tensor([0])
    low_iou_matches = harness.loss.match_cells(harness.boxes, logits, target_boxes, class_ids)
    high_iou_matches = harness.loss.match_cells(
        target_boxes.expand(len(harness.cells), 4), logits, target_boxes, class_ids
    )
    assert len(low_iou_matches.cell_indices) < len(high_iou_matches.cell_indices) == 10


def test_size_balancing_gives_drones_and_birds_equal_share_of_each_size():
    class_ids = torch.tensor([0] * 20 + [1] * 180 + [0] * 150 + [1] * 50 + [BACKGROUND_CLASS_ID] * 10)
    weights = compute_size_balancing_weights(class_ids, torch.tensor([5.0] * 200 + [30.0] * 210))
    shares = [float(group.sum()) for group in weights.split([20, 180, 150, 50, 10])]
    assert shares == pytest.approx([100, 100, 100, 100, 10], rel=0.05)
