"""The crop classifier: MobileNetV4-Conv-Small on an object's crop, plus two frame-difference channels."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

from skypicket.lab.training.networks.imagenet import download_imagenet_weights, load_layer_weights
from skypicket.lab.training.networks.layers import build_conv_block

MOBILENET_V4_REPOSITORY = "timm/mobilenetv4_conv_small.e2400_r224_in1k"

# The arguments of each `InvertedBottleneck` after `in_channels`. A kernel size of 0 omits that convolution.
BOTTLENECK_STAGES = {
    2: [(5, 3, 5, 96, 2), *[(0, 2, 3, 96, 1)] * 4, (3, 4, 0, 96, 1)],
    3: [(3, 6, 3, 128, 2), (5, 4, 5, 128, 1), (0, 4, 5, 128, 1)],
}


class InvertedBottleneck(nn.Module):
    """MobileNetV4's universal inverted bottleneck."""

    def __init__(
        self,
        in_channels: int,
        first_kernel_size: int,
        expansion: int,
        middle_kernel_size: int,
        out_channels: int,
        stride: int,
    ) -> None:
        super().__init__()
        expanded_channels = in_channels * expansion
        layers: OrderedDict[str, nn.Module] = OrderedDict()
        if first_kernel_size:
            layers["dw_start"] = build_conv_block(
                in_channels, in_channels, first_kernel_size, groups=in_channels
            )[:2]
        layers["pw_exp"] = build_conv_block(in_channels, expanded_channels, 1)
        if middle_kernel_size:
            layers["dw_mid"] = build_conv_block(
                expanded_channels, expanded_channels, middle_kernel_size, stride, groups=expanded_channels
            )
        layers["pw_proj"] = build_conv_block(expanded_channels, out_channels, 1)[:2]
        self.layers = nn.Sequential(layers)
        self.has_residual = in_channels == out_channels

    def forward(self, features: Tensor) -> Tensor:
        output: Tensor = self.layers(features)
        return features + output if self.has_residual else output


class ClassifierNet(nn.Module):
    """Predicts class logits and a refined box from `sequence_length` crops of one object, newest first."""

    def __init__(self, class_count: int, sequence_length: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            build_conv_block(3 + sequence_length - 1, 32, stride=2),
            build_conv_block(32, 32, stride=2),
            build_conv_block(32, 32, 1),
            build_conv_block(32, 96, stride=2),
            build_conv_block(96, 64, 1),
        )
        blocks, channels = [], 64
        for block in (block for stage in BOTTLENECK_STAGES.values() for block in stage):
            blocks.append(InvertedBottleneck(channels, *block))
            channels = block[3]
        self.blocks = nn.Sequential(*blocks)
        # `summary`, `name` and `locate` are keys in stored checkpoints.
        self.summary = nn.Sequential(build_conv_block(channels, 256, 2), nn.Flatten(), nn.Dropout(0.15))
        self.name = nn.Linear(256, class_count + 1)  # classification head
        self.locate = nn.Linear(256, 4)  # box regression head

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """Map BGR uint8 `crops` (batch, sequence, 64, 64, 3) to logits (background last) and boxes."""
        # Channels come first, because ONNX Runtime slices and concatenates along the last axis slowly.
        crops = crops.permute(0, 1, 4, 2, 3)
        newest_crop, green_planes = crops[:, 0].float(), crops[:, :, 1].float()
        planes = torch.cat(
            [
                newest_crop - newest_crop.mean((1, 2, 3), keepdim=True),
                green_planes[:, 1:] - green_planes[:, :1],
            ],
            1,
        )
        # Normalise the contrast, so that faint and high-contrast objects have the same scale.
        planes = planes / (planes[:, 1:2].square().mean((2, 3), keepdim=True).sqrt() + 8)
        embedding = self.summary(self.blocks(self.stem(planes)))
        box_parameters = self.locate(embedding).float() / 8
        centre, half_size = box_parameters[:, :2] / 2, box_parameters[:, 2:].exp() / 5
        return self.name(embedding).float(), torch.cat([centre - half_size, centre + half_size], 1)

    def load_imagenet_weights(self) -> None:
        """Initialise the stem and blocks from timm's ImageNet weights, downloading them if necessary."""
        state_dict = download_imagenet_weights(MOBILENET_V4_REPOSITORY)
        rgb_kernel = state_dict["conv_stem.weight"]
        stem_kernel = self.get_parameter("stem.0.0.weight")
        state_dict["conv_stem.weight"] = torch.cat(
            [rgb_kernel.flip(1), stem_kernel[:, 3:].detach() * rgb_kernel.std()], 1
        )
        stem_prefixes = [
            (f"blocks.{block_id}.conv", f"blocks.{block_id}.bn1") for block_id in ("0.0", "0.1", "1.0", "1.1")
        ]
        prefixes_by_module = {
            f"stem.{index}": prefixes for index, prefixes in enumerate([("conv_stem", "bn1"), *stem_prefixes])
        }
        block_prefixes = [
            f"blocks.{stage}.{index}"
            for stage, blocks in BOTTLENECK_STAGES.items()
            for index in range(len(blocks))
        ]
        for index, block_prefix in enumerate(block_prefixes):
            for layer_name, _ in self.get_submodule(f"blocks.{index}.layers").named_children():
                prefixes_by_module[f"blocks.{index}.layers.{layer_name}"] = (
                    f"{block_prefix}.{layer_name}.conv",
                    f"{block_prefix}.{layer_name}.bn",
                )
        for module_name, prefixes in prefixes_by_module.items():
            for layer_index, prefix in enumerate(prefixes):
                load_layer_weights(self.get_submodule(f"{module_name}.{layer_index}"), state_dict, prefix)
