"""YOLOX-Nano with attention. docs/developer/papers.md names the paper and describes the implementation."""

from functools import partial

import torch
from torch import Tensor, nn

from skypicket.lab.training.networks.detector import (
    PRIOR_LOGIT,
    DetectorNet,
    build_grid,
    convert_to_corners,
    normalize_images,
    upsample_2x,
)
from skypicket.lab.training.networks.layers import (
    CBAM,
    SPP,
    ResidualSequential,
    SqueezeExcite,
    build_conv_block,
    build_prediction_layer,
    build_separable_conv,
)

build_silu_conv = partial(build_conv_block, activation=nn.SiLU)
build_silu_separable_conv = partial(build_separable_conv, activation=nn.SiLU)


def build_bottleneck(channels: int, shortcut: bool) -> nn.Module:
    body = (build_silu_conv(channels, channels, 1), build_silu_separable_conv(channels, channels))
    return ResidualSequential(*body) if shortcut else nn.Sequential(*body)


class CSPLayer(nn.Module):
    """Cross-stage partial layer: half of the channels pass through the bottlenecks, and half bypass them."""

    def __init__(
        self, in_channels: int, out_channels: int, depth: int = 1, *, shortcut: bool = False, se: bool = False
    ) -> None:
        super().__init__()
        hidden_channels = out_channels // 2
        self.through = nn.Sequential(
            build_silu_conv(in_channels, hidden_channels, 1),
            *(build_bottleneck(hidden_channels, shortcut) for _ in range(depth)),
        )
        self.around = build_silu_conv(in_channels, hidden_channels, 1)
        self.attention = SqueezeExcite(out_channels, out_channels // 8) if se else nn.Identity()
        self.join = build_silu_conv(out_channels, out_channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        concatenated = torch.cat([self.through(features), self.around(features)], 1)
        output: Tensor = self.join(self.attention(concatenated))
        return output


class CSPDarkNet(nn.Module):
    """The backbone of Table 2, at a quarter of its width and a third of its depth."""

    def __init__(self, se: bool) -> None:
        super().__init__()
        self.focus = nn.Sequential(nn.PixelUnshuffle(2), build_silu_conv(12, 16))
        self.body1 = nn.Sequential(
            build_silu_separable_conv(16, 32, 2), CSPLayer(32, 32, 1, shortcut=True, se=se)
        )
        self.body2 = nn.Sequential(
            build_silu_separable_conv(32, 64, 2), CSPLayer(64, 64, 3, shortcut=True, se=se)
        )
        self.body3 = nn.Sequential(
            build_silu_separable_conv(64, 128, 2), CSPLayer(128, 128, 3, shortcut=True, se=se)
        )
        self.body4 = nn.Sequential(
            build_silu_separable_conv(128, 256, 2),
            build_silu_conv(256, 128, 1),
            SPP(),
            build_silu_conv(512, 256, 1),
            CSPLayer(256, 256, se=se),
        )

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        fine = self.body2(self.body1(self.focus(pixels)))
        middle = self.body3(fine)
        return fine, middle, self.body4(middle)


class PANet(nn.Module):
    """The neck. With `cbam`, CBAM follows each of the three inputs and each up- and downsampling."""

    def __init__(self, cbam: bool) -> None:
        super().__init__()
        attention = CBAM if cbam else nn.Identity
        self.attend8, self.attend16, self.attend32 = attention(64), attention(128), attention(256)
        self.narrow32 = build_silu_conv(256, 128, 1)
        self.attend_up16 = attention(128)
        self.fuse_up16 = CSPLayer(256, 128)
        self.narrow16 = build_silu_conv(128, 64, 1)
        self.attend_up8 = attention(64)
        self.fuse_up8 = CSPLayer(128, 64)
        self.down16 = build_silu_separable_conv(64, 64, 2).append(attention(64))
        self.fuse_down16 = CSPLayer(128, 128)
        self.down32 = build_silu_separable_conv(128, 128, 2).append(attention(128))
        self.fuse_down32 = CSPLayer(256, 256)

    def forward(self, fine: Tensor, middle: Tensor, coarse: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        fine, middle, coarse = self.attend8(fine), self.attend16(middle), self.attend32(coarse)
        coarse = self.narrow32(coarse)
        middle = self.narrow16(self.fuse_up16(torch.cat([self.attend_up16(upsample_2x(coarse)), middle], 1)))
        fine = self.fuse_up8(torch.cat([self.attend_up8(upsample_2x(middle)), fine], 1))
        middle = self.fuse_down16(torch.cat([self.down16(fine), middle], 1))
        coarse = self.fuse_down32(torch.cat([self.down32(middle), coarse], 1))
        return fine, middle, coarse


class DecoupledHead(nn.Module):
    """One branch predicts class logits; the other predicts the box and objectness."""

    def __init__(self, in_channels: int, class_count: int) -> None:
        super().__init__()
        self.stem = build_silu_conv(in_channels, 64, 1)
        self.cls = nn.Sequential(
            build_silu_separable_conv(64, 64),
            build_silu_separable_conv(64, 64),
            build_prediction_layer(64, class_count, PRIOR_LOGIT),
        )
        self.branch = nn.Sequential(build_silu_separable_conv(64, 64), build_silu_separable_conv(64, 64))
        self.reg, self.obj = build_prediction_layer(64, 4, 0), build_prediction_layer(64, 1, PRIOR_LOGIT)

    def forward(self, features: Tensor, stride: int) -> tuple[Tensor, Tensor]:
        features = self.stem(features)
        regression_features = self.branch(features)
        box_parameters = self.reg(regression_features).float()
        logits = torch.cat([self.obj(regression_features), self.cls(features)], 1)
        centre = (build_grid(box_parameters) + box_parameters[:, :2]) * stride
        size = box_parameters[:, 2:].exp() * stride
        return convert_to_corners(centre, size / 2), logits.float().flatten(2)


class YoloxNano(DetectorNet):
    """The detector. `se` adds SE to the backbone, and `cbam` adds CBAM to the neck."""

    strides = (8, 16, 32)

    def __init__(self, class_count: int, *, se: bool = True, cbam: bool = True) -> None:
        super().__init__()
        self.backbone = CSPDarkNet(se)
        self.neck = PANet(cbam)
        self.heads = nn.ModuleList(DecoupledHead(channels, class_count) for channels in (64, 128, 256))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return self.apply_heads(self.neck(*self.backbone(normalize_images(images))))
