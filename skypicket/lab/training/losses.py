"""Label assignment and losses for the detectors. Boxes are corners: left, top, right, bottom."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from shared.geometry import FloatArray, get_box_centres, get_longest_sides
from skypicket.lab.datasets.annotations import IGNORED_CLASS_ID, AnnotatedImage

# The object sizes assigned to each stride, in pixels. The ranges overlap, so every size is covered.
SIZE_RANGE_BY_STRIDE = {4: (0, 15), 8: (11, 36), 16: (27, 80), 32: (64, np.inf)}

YOLO_BOX_LOSS_WEIGHT = 5.0

ANCHOR_IOU_THRESHOLD = 0.213  # Minimum shape IoU for an anchor other than the best to be positive.

SIMOTA_CENTRE_RADIUS_STRIDES = 2.5
SIMOTA_TOP_K = 10
SIMOTA_IOU_COST_WEIGHT = 3.0
SIMOTA_OFF_CENTRE_COST = 1e4


def get_tensor_centres(boxes: Tensor) -> Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def get_tensor_sizes(boxes: Tensor) -> Tensor:
    return boxes[..., 2:] - boxes[..., :2]


def compute_tensor_iou(boxes: Tensor, target_boxes: Tensor) -> Tensor:
    intersection_size = torch.minimum(boxes[..., 2:], target_boxes[..., 2:]) - torch.maximum(
        boxes[..., :2], target_boxes[..., :2]
    )
    intersection_area = intersection_size.clamp(0).prod(-1)
    return intersection_area / (
        get_tensor_sizes(boxes).prod(-1) + get_tensor_sizes(target_boxes).prod(-1) - intersection_area
    )


def compute_diou(boxes: Tensor, target_boxes: Tensor) -> Tensor:
    """Return Distance-IoU (formula 5 of the YOLOX-Nano paper), which has a gradient for disjoint boxes."""
    enclosing_size = torch.maximum(boxes[..., 2:], target_boxes[..., 2:]) - torch.minimum(
        boxes[..., :2], target_boxes[..., :2]
    )
    return compute_tensor_iou(boxes, target_boxes) - (
        get_tensor_centres(boxes) - get_tensor_centres(target_boxes)
    ).square().sum(-1) / enclosing_size.square().sum(-1)


def compute_ciou(boxes: Tensor, target_boxes: Tensor) -> Tensor:
    """Return Complete IoU, as in YOLOv4: DIoU minus an aspect-ratio penalty."""
    aspect_angle_difference = torch.atan2(*get_tensor_sizes(boxes).unbind(-1)) - torch.atan2(
        *get_tensor_sizes(target_boxes).unbind(-1)
    )
    aspect_penalty = (2 / math.pi * aspect_angle_difference).square()
    weight = aspect_penalty / (1 - compute_tensor_iou(boxes, target_boxes) + aspect_penalty + 1e-7)
    return compute_diou(boxes, target_boxes) - weight.detach() * aspect_penalty


def compute_cell_centres(input_size: int) -> FloatArray:
    """Return the centres (cells, 2) of PicketNet's cells for a square input, in pixels."""
    grids = [np.meshgrid(*[np.arange(stride / 2, input_size, stride)] * 2) for stride in SIZE_RANGE_BY_STRIDE]
    return np.concatenate([np.stack(grid, axis=-1).reshape(-1, 2) for grid in grids])


@dataclass(frozen=True)
class CellAssignment:
    """A batch's positive cells with their objects (one row per pair), and its cell masks."""

    sample_indices: NDArray[np.int64]
    cell_indices: NDArray[np.int64]
    boxes: FloatArray
    class_ids: NDArray[np.int64]
    background_mask: NDArray[np.bool_]  # (batch, cells)
    ignore_mask: NDArray[np.bool_]  # (batch, cells): excluded from the objectness loss


def assign_nearest_cells(images: list[AnnotatedImage]) -> CellAssignment:
    """Assign each object to the cells nearest its centre, at the strides whose size range contains it."""
    input_size = len(images[0].pixels)
    x, y = compute_cell_centres(input_size).T.astype(np.float32)
    strides = np.concatenate(
        [np.full((input_size // stride) ** 2, stride, np.float32) for stride in SIZE_RANGE_BY_STRIDE]
    )
    min_sizes, max_sizes = np.concatenate(
        [
            np.tile(size_range, ((input_size // stride) ** 2, 1))
            for stride, size_range in SIZE_RANGE_BY_STRIDE.items()
        ]
    ).T
    sample_indices = np.repeat(np.arange(len(images)), [len(image.boxes) for image in images])
    boxes = np.concatenate([image.boxes for image in images]).astype(np.float32)
    class_ids = np.concatenate([image.class_ids for image in images])
    centres, longest_sides = get_box_centres(boxes), get_longest_sides(boxes)[:, None]
    x_offsets, y_offsets = x - centres[:, :1], y - centres[:, 1:]
    distances = np.maximum(np.abs(x_offsets), np.abs(y_offsets))
    is_ignored = (class_ids == IGNORED_CLASS_ID)[:, None]
    object_indices, cell_indices = np.nonzero(
        (distances < 0.9 * strides) & (longest_sides >= min_sizes) & (longest_sides < max_sizes) & ~is_ignored
    )
    is_covered = distances < longest_sides / 2 + strides / 2
    # An adjacent scale may detect the object too, so only its cells far from the centre are negatives.
    is_exempt = is_covered & (is_ignored | (distances < 0.9 * strides))
    membership_matrix = (sample_indices == np.arange(len(images))[:, None]).astype(np.float32)
    is_adjacent_scale = (longest_sides >= min_sizes / 1.3) & (longest_sides < max_sizes * 1.3)
    background_mask = membership_matrix @ is_covered == 0
    ignore_mask = membership_matrix @ (is_exempt & (is_ignored | is_adjacent_scale)) > 0
    return CellAssignment(
        sample_indices[object_indices],
        cell_indices,
        boxes[object_indices],
        class_ids[object_indices],
        background_mask,
        ignore_mask,
    )


def compute_nearest_cell_loss(
    boxes: Tensor, logits: Tensor, images: list[AnnotatedImage]
) -> tuple[dict[str, Tensor], Tensor]:
    """Return PicketNet's losses and the background mask (batch, cells), from `DetectorNet`'s outputs."""
    assignment = assign_nearest_cells(images)
    sample_indices, cell_indices, target_boxes, class_ids, ignore_mask, background_mask = (
        torch.as_tensor(array, device=boxes.device)
        for array in (
            assignment.sample_indices,
            assignment.cell_indices,
            assignment.boxes,
            assignment.class_ids,
            assignment.ignore_mask,
            assignment.background_mask,
        )
    )
    positive_count = max(len(cell_indices), 1)
    predicted_boxes = boxes[sample_indices, :, cell_indices]
    ious = compute_tensor_iou(predicted_boxes.detach(), target_boxes)
    # The objectness target increases with IoU, so that the most accurate box ranks first in soft-merge.
    target, weight = torch.zeros_like(logits[:, 0]), (~ignore_mask).float()
    target[sample_indices, cell_indices], weight[sample_indices, cell_indices] = (
        0.5 + 0.5 * (ious / 0.8).clamp(max=1),
        1,
    )
    objectness_loss = functional.binary_cross_entropy_with_logits(
        logits[:, 0], target, weight, reduction="sum"
    )
    class_loss = functional.cross_entropy(
        logits[sample_indices, 1:, cell_indices], class_ids, reduction="sum", label_smoothing=0.02
    )
    losses = {
        "box": 2.5 * (1 - compute_diou(predicted_boxes, target_boxes)).sum() / positive_count,
        "objectness": objectness_loss / positive_count,
        "class": 0.6 * class_loss / positive_count,
    }
    return losses, background_mask


class CellMatches(NamedTuple):
    """The positive cells of one image, and the object assigned to each."""

    cell_indices: Tensor
    object_indices: Tensor
    class_targets: Tensor  # the target probability of the object's class


class YoloLoss(ABC):
    """The box, objectness and class losses of the YOLO networks. Subclasses define the label assignment."""

    ignore_iou_threshold = 1.0  # A cell whose box exceeds this IoU with an object is not a negative.

    def __init__(self, cells: Tensor) -> None:
        self.cell_centres, self.anchor_sizes, self.strides = cells[:, :2], cells[:, 2:4], cells[:, 4:]

    @abstractmethod
    def match_cells(
        self, boxes: Tensor, logits: Tensor, target_boxes: Tensor, class_ids: Tensor
    ) -> CellMatches:
        """Assign cells to the objects (at least one) of one image. Predictions have a row per cell."""

    @abstractmethod
    def compute_overlap(self, boxes: Tensor, target_boxes: Tensor) -> Tensor:
        """Return the similarity of each pair of boxes, which is 1 for identical boxes."""

    def compute_centre_distances(self, target_boxes: Tensor) -> Tensor:
        """Return the absolute x and y distances between object and cell centres: (objects, cells, 2)."""
        return (self.cell_centres - get_tensor_centres(target_boxes)[:, None]).abs()

    def __call__(
        self, boxes: Tensor, logits: Tensor, images: list[AnnotatedImage]
    ) -> tuple[dict[str, Tensor], Tensor]:
        """Return the losses and the background mask (batch, cells), from `DetectorNet`'s outputs."""
        boxes, logits = boxes.transpose(1, 2), logits.transpose(1, 2)
        # Assignment takes many small operations for each image, which a GPU would run one by one.
        targets_per_image = [
            self._build_targets(*sample)
            for sample in zip(boxes.detach().cpu(), logits.detach().cpu(), images, strict=True)
        ]
        target_boxes, targets, objectness_mask, background_mask = (
            torch.stack(column).to(boxes.device) for column in zip(*targets_per_image, strict=True)
        )
        positive_mask = targets[..., 0] > 0
        cross_entropies = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
        loss_sums = {
            "box": YOLO_BOX_LOSS_WEIGHT
            * (1 - self.compute_overlap(boxes[positive_mask], target_boxes[positive_mask])).sum(),
            "objectness": cross_entropies[..., 0][objectness_mask | positive_mask].sum(),
            "class": cross_entropies[positive_mask][:, 1:].sum(),
        }
        return {
            name: total / positive_mask.sum().clamp(min=1) for name, total in loss_sums.items()
        }, background_mask

    def _build_targets(self, boxes: Tensor, logits: Tensor, image: AnnotatedImage) -> tuple[Tensor, ...]:
        """Return per-cell target boxes, target probabilities, objectness loss mask and background mask."""
        object_boxes = torch.as_tensor(image.boxes).to(boxes)
        class_ids = torch.as_tensor(image.class_ids)
        is_labelled = class_ids != IGNORED_CLASS_ID
        is_covered = (
            self.compute_centre_distances(object_boxes)
            < (get_tensor_sizes(object_boxes)[:, None] + self.strides) / 2
        ).all(2)
        objectness_mask = ~is_covered[~is_labelled].any(0) & ~(
            compute_tensor_iou(boxes, object_boxes[:, None]) > self.ignore_iou_threshold
        ).any(0)
        target_boxes, targets = torch.zeros_like(boxes), torch.zeros_like(logits)
        if is_labelled.any():
            object_boxes, class_ids = object_boxes[is_labelled], class_ids[is_labelled]
            cell_indices, object_indices, class_targets = self.match_cells(
                boxes, logits, object_boxes, class_ids
            )
            target_boxes[cell_indices] = object_boxes[object_indices]
            targets[cell_indices, 0] = 1
            targets[cell_indices, 1 + class_ids[object_indices]] = class_targets
        return target_boxes, targets, objectness_mask, ~is_covered.any(0)


class AnchorLoss(YoloLoss):
    """YOLOv4's loss: an object is assigned to similarly shaped anchors in the cell of its centre."""

    ignore_iou_threshold = 0.7

    def compute_overlap(self, boxes: Tensor, target_boxes: Tensor) -> Tensor:
        return compute_ciou(boxes, target_boxes)

    def match_cells(
        self, boxes: Tensor, logits: Tensor, target_boxes: Tensor, class_ids: Tensor
    ) -> CellMatches:
        anchor_shapes, object_shapes = (
            functional.pad(size, (2, 0)) for size in (self.anchor_sizes, get_tensor_sizes(target_boxes))
        )
        contains_centre = (self.compute_centre_distances(target_boxes) <= self.strides / 2).all(2)
        shape_ious = compute_tensor_iou(anchor_shapes, object_shapes[:, None]) * contains_centre
        is_selected = shape_ious >= shape_ious.amax(1, keepdim=True).clamp(1e-9, ANCHOR_IOU_THRESHOLD)
        (cell_indices,) = torch.nonzero(is_selected.any(0), as_tuple=True)
        return CellMatches(
            cell_indices,
            (shape_ious * is_selected)[:, cell_indices].argmax(0),
            boxes.new_ones(len(cell_indices)),
        )


class SimOTALoss(YoloLoss):
    """YOLOX's loss, with SimOTA label assignment. `use_diou` selects DIoU instead of squared IoU."""

    def __init__(self, cells: Tensor, *, use_diou: bool) -> None:
        super().__init__(cells)
        self._use_diou = use_diou

    def compute_overlap(self, boxes: Tensor, target_boxes: Tensor) -> Tensor:
        return (
            compute_diou(boxes, target_boxes)
            if self._use_diou
            else compute_tensor_iou(boxes, target_boxes).square()
        )

    def match_cells(
        self, boxes: Tensor, logits: Tensor, target_boxes: Tensor, class_ids: Tensor
    ) -> CellMatches:
        distances = self.compute_centre_distances(target_boxes)
        is_inside = (distances < get_tensor_sizes(target_boxes)[:, None] / 2).all(2)
        is_near_centre = (distances < SIMOTA_CENTRE_RADIUS_STRIDES * self.strides).all(2)
        (candidates,) = torch.nonzero((is_inside | is_near_centre).any(0), as_tuple=True)

        ious = compute_tensor_iou(boxes[candidates], target_boxes[:, None])
        probabilities = (logits[candidates, :1].sigmoid() * logits[candidates, 1:].sigmoid()).sqrt()
        is_target_class = functional.one_hot(class_ids, probabilities.shape[1]).bool()[:, None]
        class_costs = -(
            torch.where(is_target_class, probabilities, 1 - probabilities) + 1e-8
        ).log()  # binary cross-entropy
        cost = (
            class_costs.sum(2)
            - SIMOTA_IOU_COST_WEIGHT * (ious + 1e-8).log()
            + SIMOTA_OFF_CENTRE_COST * ~(is_inside & is_near_centre)[:, candidates]
        )

        # Dynamic k: an object's number of positive cells is the sum of its highest IoUs.
        dynamic_k = (
            ious.topk(min(SIMOTA_TOP_K, len(candidates))).values.sum(1, keepdim=True).int().clamp(min=1)
        )
        is_selected = cost.argsort(1).argsort(1) < dynamic_k
        (positive_indices,) = torch.nonzero(is_selected.any(0), as_tuple=True)
        # A cell that several objects select is assigned to the one with the lowest cost.
        object_indices = cost.masked_fill(~is_selected, torch.inf)[:, positive_indices].argmin(0)
        return CellMatches(
            candidates[positive_indices], object_indices, ious[object_indices, positive_indices]
        )
