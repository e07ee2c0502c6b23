"""Layers shared by the networks.

`SqueezeExcite` and `CBAM` pool over the whole input, so their output depends on the size of the ROI.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

ActivationFactory = Callable[..., nn.Module]


class DepthwiseConv2d(nn.Conv2d):
    """Runs in float32 under CPU autocast, where its bfloat16 backward pass is up to 70 times slower."""

    def forward(self, input: Tensor) -> Tensor:
        if not torch.is_autocast_enabled("cpu"):
            return super().forward(input)
        with torch.autocast("cpu", enabled=False):
            return super().forward(input.float()).to(input.dtype)


def build_conv_block(
    in_channels: int,
    out_channels: int,
    kernel_size: int = 3,
    stride: int = 1,
    groups: int = 1,
    activation: ActivationFactory = nn.ReLU,
) -> nn.Sequential:
    """Return a convolution followed by batch normalisation and `activation`."""
    conv_class = DepthwiseConv2d if groups > 1 else nn.Conv2d
    return nn.Sequential(
        conv_class(
            in_channels, out_channels, kernel_size, stride, (kernel_size - 1) // 2, groups=groups, bias=False
        ),
        nn.BatchNorm2d(out_channels),
        activation(inplace=True),
    )


def build_separable_conv(
    in_channels: int, out_channels: int, stride: int = 1, *, activation: ActivationFactory
) -> nn.Sequential:
    """Return a depthwise separable convolution: 3x3 depthwise, then 1x1 pointwise."""
    return nn.Sequential(
        build_conv_block(in_channels, in_channels, 3, stride, groups=in_channels, activation=activation),
        build_conv_block(in_channels, out_channels, 1, activation=activation),
    )


def build_prediction_layer(in_channels: int, out_channels: int, initial_bias: float) -> nn.Conv2d:
    """Return a 1x1 output convolution whose bias is initialised to `initial_bias`."""
    layer = nn.Conv2d(in_channels, out_channels, 1)
    assert layer.bias is not None
    nn.init.constant_(layer.bias, initial_bias)
    return layer


class ResidualSequential(nn.Sequential):
    """A `Sequential` with a skip connection from its input to its output."""

    def forward(self, input: Tensor) -> Tensor:
        return torch.add(input, super().forward(input))  # type: ignore[no-untyped-call]


class SPP(nn.Module):
    """Spatial pyramid pooling: concatenates the features with their 5x5, 9x9 and 13x13 max pools."""

    def forward(self, features: Tensor) -> Tensor:
        pyramid = [features]
        for _ in range(3):  # Repeated 5x5 pooling is equivalent, and faster.
            pyramid.append(functional.max_pool2d(pyramid[-1], 5, stride=1, padding=2))
        return torch.cat(pyramid, 1)


def _build_channel_mlp(channels: int, hidden_channels: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(channels, hidden_channels, 1), nn.ReLU(), nn.Conv2d(hidden_channels, channels, 1)
    )


class SqueezeExcite(nn.Module):
    """Squeeze-and-excitation (SE): channel attention from the global average of each channel."""

    def __init__(self, channels: int, hidden_channels: int, gate: type[nn.Module] = nn.Sigmoid) -> None:
        super().__init__()
        self.excite = _build_channel_mlp(channels, hidden_channels).append(gate())

    def forward(self, features: Tensor) -> Tensor:
        return torch.mul(features, self.excite(features.mean((2, 3), keepdim=True)))


class CBAM(nn.Module):
    """Channel attention, then spatial attention: formula 2 of the YOLOX-Nano paper."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channel = _build_channel_mlp(channels, channels // 16)
        self.spatial = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        mean, maximum = features.mean((2, 3), keepdim=True), features.amax((2, 3), keepdim=True)
        features = features * torch.sigmoid(self.channel(mean) + self.channel(maximum))
        mean, maximum = features.mean(1, keepdim=True), features.amax(1, keepdim=True)
        return features * torch.sigmoid(self.spatial(torch.cat([mean, maximum], 1)))
