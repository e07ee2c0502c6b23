"""The interface that training and export require of a detector, and helpers shared by all heads."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

PRIOR_LOGIT = -4.6  # The logit of 1%: nearly every cell is empty.


class DetectorNet(nn.Module):
    """Base class of the detectors. The input is BGR uint8 (batch, height, width, 3).

    `forward` returns corners (batch, 4, cells) and logits (batch, 1 + classes, cells): objectness, then the
    classes. Cells are ordered by stride, then by anchor, row and column.
    """

    heads: nn.ModuleList
    strides: tuple[int, ...]
    anchors: tuple[tuple[float, float], ...] = ((1, 1),)  # widths and heights, in strides

    def apply_heads(self, feature_maps: Iterable[Tensor]) -> tuple[Tensor, Tensor]:
        return concatenate_predictions(
            head(feature_map, stride)
            for head, feature_map, stride in zip(self.heads, feature_maps, self.strides, strict=True)
        )

    def compute_scores(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Return objectness probabilities, and class logits for the edge node's softmax.

        YOLO scores a class as objectness times a per-class sigmoid. This refactors that product.
        """
        class_probabilities = logits[:, 1:].sigmoid()
        return logits[:, 0].sigmoid() * class_probabilities.sum(1).clamp(max=1), (
            class_probabilities + 1e-6
        ).log()

    def build_cell_table(self, input_size: int) -> Tensor:
        """Return (cells, 5) for a square input: centre x and y, anchor width and height, and stride."""
        rows = []
        for stride in self.strides:
            centres = (
                build_grid(torch.empty(input_size // stride, input_size // stride)).flatten(1).T + 0.5
            ) * stride
            for anchor in self.anchors:
                size_and_stride = torch.tensor([*anchor, 1.0]) * stride
                rows.append(torch.cat([centres, size_and_stride.expand(len(centres), 3)], 1))
        return torch.cat(rows)


def normalize_images(images: Tensor) -> Tensor:
    """Convert uint8 (batch, height, width, 3) to float (batch, 3, height, width) in the range -2 to 2."""
    return (images.permute(0, 3, 1, 2).float() - 128) / 64


def upsample_2x(features: Tensor) -> Tensor:
    upsampled: Tensor = functional.interpolate(features, scale_factor=2.0)
    return upsampled


def build_grid(reference: Tensor) -> Tensor:
    """Return the column and row index of each cell of the feature map `reference`: (2, rows, columns)."""
    rows, columns = torch.arange(reference.shape[-2]), torch.arange(reference.shape[-1])
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy")).to(reference)


def convert_to_corners(centre: Tensor, half_size: Tensor) -> Tensor:
    return torch.cat([centre - half_size, centre + half_size], 1).flatten(2)


def concatenate_predictions(predictions: Iterable[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    """Concatenate the boxes and logits of several heads along the cell axis."""
    boxes, logits = zip(*predictions, strict=True)
    return torch.cat(boxes, 2), torch.cat(logits, 2)
