"""PicketNet, the default detector: dense convolutions, four scales, an anchor-free decoupled head.

It has no global pooling (SE, CBAM), so its output for an ROI matches that for the whole frame.
"""

import itertools
import math

import torch
from torch import Tensor, nn

from skypicket.lab.training.networks.detector import (
    DetectorNet,
    build_grid,
    convert_to_corners,
    normalize_images,
    upsample_2x,
)
from skypicket.lab.training.networks.layers import build_conv_block


class ResidualBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.body = build_conv_block(channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        return torch.add(features, self.body(features))


class PicketBackbone(nn.Module):
    def __init__(self, channels: tuple[int, ...]) -> None:
        super().__init__()
        c4, c8, c16, c32 = channels
        self.stages = nn.ModuleList(
            [
                nn.Sequential(
                    build_conv_block(3, c4 // 2, stride=2), build_conv_block(c4 // 2, c4, stride=2)
                ),
                nn.Sequential(build_conv_block(c4, c8, stride=2), ResidualBlock(c8)),
                nn.Sequential(build_conv_block(c8, c16, stride=2), ResidualBlock(c16), ResidualBlock(c16)),
                nn.Sequential(build_conv_block(c16, c32, stride=2), ResidualBlock(c32)),
            ]
        )

    def forward(self, features: Tensor) -> list[Tensor]:
        feature_maps = []
        for stage in self.stages:
            features = stage(features)
            feature_maps.append(features)
        return feature_maps


class PicketNeck(nn.Module):
    """A top-down feature pyramid from stride 32 to stride 4."""

    def __init__(self, channels: tuple[int, ...]) -> None:
        super().__init__()
        self.narrow = nn.ModuleList(
            build_conv_block(coarse_channels, fine_channels, 1)
            for fine_channels, coarse_channels in itertools.pairwise(channels)
        )
        _, c8, c16, _ = channels
        self.mix = nn.ModuleList([nn.Identity(), build_conv_block(c8, c8), build_conv_block(c16, c16, 1)])

    def forward(self, feature_maps: list[Tensor]) -> list[Tensor]:
        fused = [feature_maps[-1]]
        for level in reversed(range(len(feature_maps) - 1)):
            upsampled = upsample_2x(self.narrow[level](fused[0]))
            fused.insert(0, self.mix[level](feature_maps[level] + upsampled))
        return fused


class PicketHead(nn.Module):
    """A decoupled head: `locate` regresses the box, and `name` predicts objectness and class logits."""

    def __init__(self, channels: int, class_count: int) -> None:
        super().__init__()
        box_channels = max(1, channels // 32) * 16
        logit_layer = nn.Conv2d(channels, 1 + class_count, 1)
        assert logit_layer.bias is not None
        nn.init.constant_(logit_layer.bias[:1], -6.0)  # objectness prior: nearly every cell is background
        self.locate = nn.Sequential(
            build_conv_block(channels, box_channels, 1), nn.Conv2d(box_channels, 4, 1)
        )
        self.name = nn.Sequential(build_conv_block(channels, channels, 1), logit_layer)

    def forward(self, features: Tensor, stride: int) -> tuple[Tensor, Tensor]:
        """Return each cell's box and logits. A box is its centre's offset and log half size, in pixels."""
        box_parameters = self.locate(features).float()
        # ONNX Runtime folds these constants into the convolution.
        scale = box_parameters.new_tensor([stride, stride, 1, 1])
        offset = box_parameters.new_tensor([stride / 2] * 2 + [math.log(stride)] * 2)
        box_parameters = box_parameters * scale[:, None, None] + offset[:, None, None]
        logits = self.name(features).float()
        return box_parameters.reshape(*box_parameters.shape[:2], -1), logits.reshape(*logits.shape[:2], -1)


class PicketNet(DetectorNet):
    strides = (4, 8, 16, 32)

    def __init__(self, class_count: int, channels: tuple[int, ...] = (32, 48, 80, 128)) -> None:
        super().__init__()
        self.backbone = PicketBackbone(channels)
        self.neck = PicketNeck(channels)
        self.heads = nn.ModuleList(PicketHead(head_channels, class_count) for head_channels in channels)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        feature_maps = self.neck(self.backbone(normalize_images(images)))
        box_parameters, logits = self.apply_heads(feature_maps)
        # All levels are decoded at once: on a small ROI, an operator's overhead exceeds its arithmetic.
        grid = build_grid(feature_maps[0].float()) * self.strides[0]
        steps = [stride // self.strides[0] for stride in self.strides]
        cell_corners = torch.cat([grid[:, ::step, ::step].reshape(2, -1) for step in steps], 1)
        return convert_to_corners(cell_corners + box_parameters[:, :2], box_parameters[:, 2:].exp()), logits

    def compute_scores(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        return logits[:, 0].sigmoid(), logits[:, 1:]  # The class logits are trained with a softmax.
