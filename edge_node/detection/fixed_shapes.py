"""Inference on an accelerator, with one session for each of a few input shapes.

The CUDA provider plans every convolution again whenever a session's input shape changes, and TensorRT builds
an engine for each new range of shapes. Inputs are therefore padded and batched to shapes that never change.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from edge_node.capture.frame import Image
from edge_node.detection.inference import InputShape, open_cpu_session, open_provider_session
from shared.constants import Accelerator
from shared.errors import UserError
from shared.geometry import FloatArray

# (batch size, height, width) for the ROIs of tracks, scan tiles, and exhaustive tiles of 1080p and of 4K.
DETECTOR_BATCH_SHAPES = ((16, 128, 128), (4, 352, 352), (1, 608, 1024), (1, 1024, 1024))
CLASSIFIER_FIXED_BATCH_SIZE = 16


@dataclass(frozen=True)
class Network:
    """An ONNX `graph` with one input, and its fixed `input_shapes`: batch size first, smallest item first."""

    graph: bytes = field(repr=False)
    input_shapes: tuple[InputShape, ...]


def list_detector_shapes(size_multiple: int) -> tuple[InputShape, ...]:
    """Return the fixed input shapes of a detector whose ROI sides must be multiples of `size_multiple`."""
    return tuple(
        (batch_size, *(math.ceil(side / size_multiple) * size_multiple for side in sides), 3)
        for batch_size, *sides in DETECTOR_BATCH_SHAPES
    )


class FixedShapeSession:
    """Runs `network` on `accelerator`. Raises `UserError` if the provider fails to load.

    An image is padded at its right and bottom, so a detector's boxes keep their coordinates.
    """

    def __init__(self, network: Network, accelerator: Accelerator) -> None:
        (self._input,) = (cpu_session := open_cpu_session(network.graph, threads=1)).get_inputs()
        self.output_names: list[str] = [output.name for output in cpu_session.get_outputs()]
        self._sessions = {}
        for shape in network.input_shapes:
            sizes = {
                name: size
                for name, size in zip(self._input.shape, shape, strict=True)
                if isinstance(name, str)
            }
            self._sessions[shape] = open_provider_session(network.graph, accelerator, sizes)
            try:
                self._run_batch(shape, [])  # The first run plans the convolutions.
            except Exception as error:  # ONNX Runtime's errors share no base class.
                raise UserError(f"{self.get_providers()[0]} fails at input shape {shape}: {error}") from error
        # It runs inputs that exceed every fixed shape. TensorRT would block to build an engine for them.
        self._dynamic_session = open_provider_session(
            network.graph, "cuda" if accelerator == "tensorrt" else accelerator
        )

    def get_providers(self) -> list[str]:
        return list(next(iter(self._sessions.values())).get_providers())

    def run(self, output_names: None, input_feed: Mapping[str, Image], /) -> list[FloatArray]:
        return self.run_requests([input_feed[self._input.name]])[0]

    def run_requests(self, inputs: Sequence[Image]) -> list[list[FloatArray]]:
        """Return the outputs for each of `inputs`. Those that fit the same fixed shape share its batches."""
        indices_by_shape = defaultdict(list)
        for index, pixels in enumerate(inputs):
            indices_by_shape[self._select_shape(pixels.shape)].append(index)
        outputs_by_index = {}
        for shape, indices in indices_by_shape.items():
            items = [item for index in indices for item in inputs[index]]
            batch_outputs = [
                self._run_batch(shape, batch) for batch in itertools.batched(items, shape[0], strict=False)
            ]
            offsets = np.cumsum([len(inputs[index]) for index in indices[:-1]], dtype=int)
            columns = [
                np.split(np.concatenate(column), offsets) for column in zip(*batch_outputs, strict=True)
            ]
            for index, *outputs in zip(indices, *columns, strict=True):
                outputs_by_index[index] = outputs
        return [outputs_by_index[index] for index in range(len(inputs))]

    def _select_shape(self, input_shape: InputShape) -> InputShape:
        """Return the first fixed shape whose items are large enough, or else `input_shape`."""
        return next(
            (shape for shape in self._sessions if np.less_equal(input_shape, shape)[1:].all()),
            input_shape,
        )

    def _run_batch(self, shape: InputShape, items: Sequence[Image]) -> list[FloatArray]:
        batch = np.zeros(shape, np.uint8)
        for index, item in enumerate(items):
            padding = [(0, size - item_size) for size, item_size in zip(shape[1:], item.shape, strict=True)]
            batch[index] = item if item.shape == shape[1:] else np.pad(item, padding, mode="edge")
        outputs = (self._sessions.get(shape) or self._dynamic_session).run(None, {self._input.name: batch})
        return [output[: len(items)] for output in outputs]
