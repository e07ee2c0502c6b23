"""Exports trained networks to one ONNX model file, and verifies its outputs against PyTorch's."""

import base64
import copy
import logging
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn
from torch.export import Dim
from torch.nn.utils import fuse_conv_bn_eval

from edge_node.detection.crop_classifier import ClassifierSpec
from edge_node.detection.inference import open_cpu_session
from edge_node.detection.model_file import METADATA_KEY, ModelSpec
from shared.errors import UserError
from shared.files import replace_atomically
from skypicket.lab.datasets.annotations import CLASS_NAMES
from skypicket.lab.datasets.classifier_samples import (
    CLASSIFIER_INPUT_SIZE,
    CROP_CONTEXT_FACTOR,
    MIN_CROP_SIZE,
    SEQUENCE_LENGTH,
)
from skypicket.lab.training.networks.detector import DetectorNet

DOWNSCALE_FACTORS = (1, 2, 4, 8, 16, 32)
RELATIVE_TOLERANCE = 0.02  # of an output's mean magnitude; allows for float16 weights

# The exporter warns about each torchvision operator that it cannot register. The networks use none.
logging.getLogger("torch.onnx._internal.exporter._registration").setLevel(logging.ERROR)

TensorShape = tuple[int, ...]


@dataclass(frozen=True)
class DetectorGraph:
    """An exported detector, whose input height and width must be multiples of `stride`."""

    model: onnx.ModelProto
    stride: int


class _DetectorWithScores(nn.Module):
    """Wraps any detector to return the boxes, objectness and class logits that the edge node decodes."""

    def __init__(self, detector: DetectorNet) -> None:
        super().__init__()
        self.detector = detector

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        boxes, logits = self.detector(images)
        return boxes, *self.detector.compute_scores(logits)


def export_model(detector: DetectorNet, classifier: nn.Module | None, path: Path) -> None:
    """Export both networks to the model file `path`. Raise UserError if an output differs from PyTorch's."""
    write_model(export_detector(detector), classifier, path)


def export_detector(detector: DetectorNet) -> DetectorGraph:
    """Return the verified ONNX graph of `detector`. This takes seconds, so reuse the result."""
    input_shapes, stride = ((2, 96, 128, 3), (3, 160, 64, 3)), detector.strides[-1]
    output_names = ["boxes", "objectness", "class_logits"]
    model = _export_and_verify_graph(
        _DetectorWithScores(detector), input_shapes, "windows", output_names, stride
    )
    return DetectorGraph(model, stride)


def write_model(detector_graph: DetectorGraph, classifier: nn.Module | None, path: Path) -> None:
    """Write the model file `path` atomically, with `classifier` exported into its metadata."""
    spec = ModelSpec(classes=CLASS_NAMES, multiple=detector_graph.stride, scales=DOWNSCALE_FACTORS)
    if classifier:
        sequence_shape = (SEQUENCE_LENGTH, CLASSIFIER_INPUT_SIZE, CLASSIFIER_INPUT_SIZE, 3)
        input_shapes = (2, *sequence_shape), (3, *sequence_shape)
        graph = _export_and_verify_graph(classifier, input_shapes, "portraits", ["logits", "boxes"])
        spec.classifier = ClassifierSpec(
            side=CLASSIFIER_INPUT_SIZE,
            context=CROP_CONTEXT_FACTOR,
            smallest_view=MIN_CROP_SIZE,
            moments=SEQUENCE_LENGTH,
            graph=base64.b64encode(graph.SerializeToString()),
        )
    model = detector_graph.model
    onnx.helper.set_model_props(model, {METADATA_KEY: spec.model_dump_json()})
    path.parent.mkdir(parents=True, exist_ok=True)
    with replace_atomically(path) as partial_path:
        partial_path.write_bytes(model.SerializeToString())


def _export_and_verify_graph(
    network: nn.Module,
    input_shapes: tuple[TensorShape, TensorShape],
    input_name: str,
    output_names: list[str],
    stride: int = 1,
) -> onnx.ModelProto:
    """Export `network` at `input_shapes[0]` and verify the result at `input_shapes[1]`.

    The axes in which the shapes differ are dynamic. All of them but the batch are multiples of `stride`.
    """
    generator = torch.Generator().manual_seed(0)
    example_input, test_input = (
        torch.randint(100, 140, shape, dtype=torch.uint8, generator=generator) for shape in input_shapes
    )
    dynamic_axes = {
        axis: stride * Dim(f"cells_{axis}") if axis else Dim("batch")
        for axis, (example_size, test_size) in enumerate(zip(*input_shapes, strict=True))
        if example_size != test_size
    }
    # Keep the default `optimize=True`: it is a tenth of the export time, and halves the inference time.
    program = torch.onnx.export(
        _simplify_for_export(network.eval()),
        (example_input,),
        input_names=[input_name],
        output_names=output_names,
        dynamic_shapes=(dynamic_axes,),
        verbose=False,
    )
    assert program is not None
    model = program.model_proto
    _compact_graph(model.graph)
    outputs = open_cpu_session(model.SerializeToString(), threads=1).run(
        None, {input_name: test_input.numpy()}
    )
    with torch.no_grad():
        for name, actual, expected in zip(output_names, outputs, network(test_input), strict=True):
            if (
                not np.abs(actual - expected.numpy()).mean()
                <= RELATIVE_TOLERANCE * expected.abs().mean() + 1e-4
            ):
                raise UserError(f"ONNX export failed verification: output {name!r} differs from PyTorch's")
    return model


def _simplify_for_export(network: nn.Module) -> nn.Module:
    """Return an equivalent copy of `network` with batch normalisation folded and no in-place activation.

    The exporter would also remove them, but it spends a third of its time on those operators.
    """
    network = copy.deepcopy(network)
    for module in list(network.modules()):
        if hasattr(module, "inplace"):
            vars(module)["inplace"] = False
        if isinstance(module, nn.Sequential):
            for index, (layer, next_layer) in enumerate(pairwise(list(module))):
                if isinstance(layer, nn.Conv2d) and isinstance(next_layer, nn.BatchNorm2d):
                    module[index], module[index + 1] = fuse_conv_bn_eval(layer, next_layer), nn.Identity()
    return network.eval()


def _compact_graph(graph: onnx.GraphProto) -> None:
    """Store kernels as float16, which ONNX Runtime casts to float32 on loading, and drop debug metadata."""
    for node in graph.node:
        node.ClearField("name")
        node.ClearField("metadata_props")
    for tensor in graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) == 4:
            name = tensor.name
            tensor.CopyFrom(
                numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), f"{name}.half")
            )
            graph.node.insert(
                0, onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            )
