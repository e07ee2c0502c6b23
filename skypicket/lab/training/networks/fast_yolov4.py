"""Fast-YOLOv4. docs/developer/papers.md cites the paper and lists the implementation choices."""

import math
from functools import partial

import torch
from torch import Tensor, nn

from skypicket.lab.training.networks.detector import (
    PRIOR_LOGIT,
    DetectorNet,
    build_grid,
    concatenate_predictions,
    convert_to_corners,
    normalize_images,
    upsample_2x,
)
from skypicket.lab.training.networks.imagenet import download_imagenet_weights, load_layer_weights
from skypicket.lab.training.networks.layers import (
    SPP,
    ActivationFactory,
    ResidualSequential,
    SqueezeExcite,
    build_conv_block,
    build_prediction_layer,
    build_separable_conv,
)

MOBILENET_V3_REPOSITORY = "timm/mobilenetv3_large_100.ra_in1k"

# Layers 2 to 16 of Table 1, by MobileNetV3 stage: kernel size, expanded and output channels, SE, stride.
MOBILENET_STAGES = [
    [(3, 16, 16, False, 1)],
    [(3, 64, 24, False, 2), (3, 72, 24, False, 1)],
    [(5, 72, 40, True, 2), (5, 120, 40, True, 1), (5, 120, 40, True, 1)],
    [(3, 240, 80, False, 2), (3, 200, 80, False, 1), (3, 184, 80, False, 1), (3, 184, 80, False, 1)],
    [(3, 480, 112, True, 1), (3, 672, 112, True, 1)],
    [(5, 672, 160, True, 2), (5, 960, 160, True, 1), (5, 960, 160, True, 1)],
]
RELU_STAGE_COUNT = 3  # As in the ImageNet weights; later stages use h-swish.
OUTPUT_STAGE_INDICES = (1, 2, 4, 5)

NECK_CHANNELS = (64, 128, 256, 512)  # at strides 4, 8, 16 and 32
# The paper gives no anchors. Drones are wider than tall, unless they bank.
ANCHORS = ((2.0, 1.25), (3.5, 2.0), (3.0, 3.5))
# Above 1, so that the sigmoid can place a centre on its cell's border.
CENTRE_OFFSET_SCALE = 1.1

build_leaky_relu = partial(nn.LeakyReLU, 0.1)
build_leaky_conv = partial(build_conv_block, kernel_size=1, activation=build_leaky_relu)
build_leaky_separable_conv = partial(build_separable_conv, activation=build_leaky_relu)


def build_inverted_residual(
    in_channels: int,
    kernel_size: int,
    expanded_channels: int,
    out_channels: int,
    se: bool,
    stride: int,
    activation: ActivationFactory,
) -> nn.Sequential:
    """Return MobileNetV3's inverted residual block with a linear bottleneck."""
    block = ResidualSequential() if in_channels == out_channels else nn.Sequential()
    if expanded_channels != in_channels:
        block.append(build_conv_block(in_channels, expanded_channels, 1, activation=activation))
    block.append(
        build_conv_block(
            expanded_channels,
            expanded_channels,
            kernel_size,
            stride,
            groups=expanded_channels,
            activation=activation,
        )
    )
    if se:
        block.append(SqueezeExcite(expanded_channels, 8 * math.ceil(expanded_channels / 32), nn.Hardsigmoid))
    return block.append(build_conv_block(expanded_channels, out_channels, 1)[:2])


class MobileNet16(nn.Module):
    """The backbone: the first 16 layers of MobileNetV3-Large."""

    channels = (24, 40, 112, 160)  # at strides 4, 8, 16 and 32

    def __init__(self) -> None:
        super().__init__()
        self.cbh = build_conv_block(3, 16, stride=2, activation=nn.Hardswish)
        self.blocks, in_channels = nn.ModuleList(), 16
        for index, block_configs in enumerate(MOBILENET_STAGES):
            stage = nn.Sequential()
            for block_config in block_configs:
                stage.append(
                    build_inverted_residual(
                        in_channels, *block_config, nn.ReLU if index < RELU_STAGE_COUNT else nn.Hardswish
                    )
                )
                in_channels = block_config[2]
            self.blocks.append(stage)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        features, stage_outputs = self.cbh(pixels), []
        for stage in self.blocks:
            features = stage(features)
            stage_outputs.append(features)
        return [stage_outputs[index] for index in OUTPUT_STAGE_INDICES]

    def load_imagenet_weights(self) -> None:
        """Initialise the backbone from timm's ImageNet weights, downloading them if necessary."""
        state_dict = download_imagenet_weights(MOBILENET_V3_REPOSITORY)
        state_dict["conv_stem.weight"] = state_dict["conv_stem.weight"].flip(1)  # RGB to BGR
        load_layer_weights(self.cbh[0], state_dict, "conv_stem")
        load_layer_weights(self.cbh[1], state_dict, "bn1")
        for stage_index, block_configs in enumerate(MOBILENET_STAGES):
            for name in (f"blocks.{stage_index}.{block_index}" for block_index in range(len(block_configs))):
                _load_inverted_residual_weights(list(self.get_submodule(name).children()), state_dict, name)


def _load_inverted_residual_weights(
    modules: list[nn.Module], state_dict: dict[str, Tensor], prefix: str
) -> None:
    convolutions = [module for module in modules if isinstance(module, nn.Sequential)]
    source_names = ("conv_pw", "conv_dw", "conv_pwl") if len(convolutions) == 3 else ("conv_dw", "conv_pw")
    for number, (block, source_name) in enumerate(zip(convolutions, source_names, strict=True), 1):
        load_layer_weights(block[0], state_dict, f"{prefix}.{source_name}")
        load_layer_weights(block[1], state_dict, f"{prefix}.bn{number}")
    if isinstance(se := modules[-2], SqueezeExcite):
        load_layer_weights(se.excite[0], state_dict, f"{prefix}.se.conv_reduce")
        load_layer_weights(se.excite[2], state_dict, f"{prefix}.se.conv_expand")


def build_conv_stack(in_channels: int, out_channels: int, layer_count: int) -> nn.Sequential:
    """Return YOLOv4's stack of three or five convolutions, with the 3x3 ones depthwise separable."""
    stack = nn.Sequential(build_leaky_conv(in_channels, out_channels))
    for _ in range(layer_count // 2):
        stack.extend(
            [
                build_leaky_separable_conv(out_channels, 2 * out_channels),
                build_leaky_conv(2 * out_channels, out_channels),
            ]
        )
    return stack


class MultiscalePANet(nn.Module):
    """The neck: SPP on the coarsest level, then a top-down and a bottom-up path."""

    def __init__(self, in_channels: tuple[int, ...], out_channels: tuple[int, ...]) -> None:
        super().__init__()
        *finer_channels, coarsest_channels = out_channels
        self.spp = nn.Sequential(
            build_conv_stack(in_channels[-1], coarsest_channels, 3),
            SPP(),
            build_conv_stack(4 * coarsest_channels, coarsest_channels, 3),
        )
        self.lateral = nn.ModuleList(map(build_leaky_conv, in_channels, finer_channels, strict=False))
        self.up = nn.ModuleList(build_leaky_conv(2 * channels, channels) for channels in finer_channels)
        self.fuse_up = nn.ModuleList(
            build_conv_stack(2 * channels, channels, 5) for channels in finer_channels
        )
        self.down = nn.ModuleList(
            build_leaky_separable_conv(channels, 2 * channels, 2) for channels in finer_channels
        )
        self.fuse_down = nn.ModuleList(
            build_conv_stack(4 * channels, 2 * channels, 5) for channels in finer_channels
        )

    def forward(self, feature_maps: list[Tensor]) -> list[Tensor]:
        feature_maps = [*feature_maps[:-1], self.spp(feature_maps[-1])]
        for level in reversed(range(len(feature_maps) - 1)):
            upsampled = upsample_2x(self.up[level](feature_maps[level + 1]))
            feature_maps[level] = self.fuse_up[level](
                torch.cat([self.lateral[level](feature_maps[level]), upsampled], 1)
            )
        for level in range(len(feature_maps) - 1):
            feature_maps[level + 1] = self.fuse_down[level](
                torch.cat([self.down[level](feature_maps[level]), feature_maps[level + 1]], 1)
            )
        return feature_maps


class YoloHead(nn.Module):
    """Predicts a box, objectness and class logits for each anchor."""

    def __init__(self, in_channels: int, class_count: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            build_leaky_separable_conv(in_channels, 2 * in_channels),
            build_prediction_layer(2 * in_channels, len(ANCHORS) * (5 + class_count), 0),
        )

    def forward(self, features: Tensor, stride: int) -> tuple[Tensor, Tensor]:
        predictions = []
        for (width, height), output in zip(
            ANCHORS, self.body(features).float().chunk(len(ANCHORS), 1), strict=True
        ):
            centre = (
                build_grid(output) + 0.5 + CENTRE_OFFSET_SCALE * (output[:, :2].sigmoid() - 0.5)
            ) * stride
            size = torch.stack([width * output[:, 2].exp(), height * output[:, 3].exp()], 1) * stride
            predictions.append((convert_to_corners(centre, size / 2), output[:, 4:].flatten(2) + PRIOR_LOGIT))
        return concatenate_predictions(predictions)


class FastYolov4(DetectorNet):
    """The detector. `fourth_scale` adds a head at stride 4."""

    anchors = ANCHORS

    def __init__(self, class_count: int, *, fourth_scale: bool = True) -> None:
        super().__init__()
        self.first_level_index = 0 if fourth_scale else 1
        self.strides = (4, 8, 16, 32)[self.first_level_index :]
        self.backbone = MobileNet16()
        self.neck = MultiscalePANet(
            MobileNet16.channels[self.first_level_index :], NECK_CHANNELS[self.first_level_index :]
        )
        self.heads = nn.ModuleList(
            YoloHead(channels, class_count) for channels in NECK_CHANNELS[self.first_level_index :]
        )

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return self.apply_heads(self.neck(self.backbone(normalize_images(images))[self.first_level_index :]))
