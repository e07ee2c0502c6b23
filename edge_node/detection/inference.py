"""ONNX Runtime sessions: selection of the execution provider and of thread counts."""

import ctypes
import hashlib
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import onnxruntime

from edge_node.capture.frame import Image
from shared.constants import Accelerator
from shared.errors import UserError
from shared.geometry import FloatArray

ExecutionProvider = tuple[str, dict[str, str]]
InputShape = tuple[int, ...]

CPU_PROVIDER: ExecutionProvider = ("CPUExecutionProvider", {})
# Each session has its own memory arena, which by default doubles whenever it grows.
CUDA_PROVIDER: ExecutionProvider = (
    "CUDAExecutionProvider",
    {"cudnn_conv_algo_search": "HEURISTIC", "arena_extend_strategy": "kSameAsRequested"},
)
TENSORRT_PROVIDER_NAME = "TensorrtExecutionProvider"
FATAL_LOG_SEVERITY = 4

MAX_THREADS = 4  # More threads gain little, and each decoder thread adds a frame of latency.


class Session(Protocol):
    """The part of `onnxruntime.InferenceSession` that the networks use. `run` is thread-safe."""

    def get_providers(self) -> Sequence[str]: ...

    def run(self, output_names: None, input_feed: Mapping[str, Image], /) -> Sequence[FloatArray]: ...


def is_gpu_selected(accelerator: Accelerator) -> bool:
    """Return False for `cpu`, and for `auto` on a machine without an NVIDIA driver."""
    return _has_nvidia_driver() if accelerator == "auto" else accelerator != "cpu"


def open_cpu_session(graph: bytes, threads: int) -> onnxruntime.InferenceSession:
    return _create_session(graph, threads, [CPU_PROVIDER], {})


def open_provider_session(
    graph: bytes, accelerator: Accelerator, dimension_sizes: Mapping[str, int] | None = None
) -> onnxruntime.InferenceSession:
    """Return a session for `graph` on `accelerator`. Raise `UserError` if its provider fails to load.

    `dimension_sizes` fixes the graph's named dimensions. `auto` means CUDA, since TensorRT needs a separate
    installation.
    """
    dimension_sizes = dimension_sizes or {}
    if accelerator == "cpu":
        return _create_session(graph, 1, [CPU_PROVIDER], dimension_sizes)
    provider_name = TENSORRT_PROVIDER_NAME if accelerator == "tensorrt" else CUDA_PROVIDER[0]
    if not _has_nvidia_driver():
        raise UserError(f"{provider_name} does not load: this machine has no NVIDIA driver")
    if provider_name not in onnxruntime.get_available_providers():
        raise UserError(f"{provider_name} does not load: this build of ONNX Runtime lacks it")
    try:
        onnxruntime.preload_dlls()  # the CUDA libraries installed by pip
        providers = [_make_tensorrt_provider(graph, dimension_sizes)] if accelerator == "tensorrt" else []
        session = _create_session(graph, 1, [*providers, CUDA_PROVIDER, CPU_PROVIDER], dimension_sizes)
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise UserError(f"{provider_name} does not load: {error}") from error
    # A provider that is listed as available may still fail to load, and is then skipped silently.
    if session.get_providers()[0] != provider_name:
        raise UserError(f"{provider_name} does not load: its libraries are missing or of another version")
    return session


def _create_session(
    graph: bytes, threads: int, providers: list[ExecutionProvider], dimension_sizes: Mapping[str, int]
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = FATAL_LOG_SEVERITY
    options.enable_mem_pattern = bool(dimension_sizes)  # It plans memory for each shape, and ROIs have many.
    for name, size in dimension_sizes.items():
        options.add_free_dimension_override_by_name(name, size)
    # Spinning threads would compete with the decoder for CPU time.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # With fallback enabled, the reported provider would be wrong after a later GPU failure.
    return onnxruntime.InferenceSession(graph, options, providers=providers, enable_fallback=False)


def _make_tensorrt_provider(graph: bytes, dimension_sizes: Mapping[str, int]) -> ExecutionProvider:
    """Create an engine cache for this graph, input shape and ONNX Runtime version, and return the provider.

    The provider names its files after the graph's nodes alone, so retrained weights would reuse an old
    engine. It does not create the parents of its directory.
    """
    cache_directory = Path.home().joinpath(
        ".cache/skypicket/tensorrt",
        f"{hashlib.sha256(graph).hexdigest()[:32]}-{onnxruntime.__version__}",
        "x".join(map(str, dimension_sizes.values())) or "dynamic",
    )
    cache_directory.mkdir(parents=True, exist_ok=True)
    return TENSORRT_PROVIDER_NAME, {
        "trt_engine_cache_enable": "True",
        "trt_engine_cache_path": str(cache_directory),
    }


def _has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def compute_softmax(logits: FloatArray) -> FloatArray:
    """Convert each row of `logits` (N, K) to probabilities."""
    exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(axis=1, keepdims=True))


def count_cores() -> int:
    """Return the number of CPU cores available to this process."""
    return os.process_cpu_count() or 1


def allocate_threads(camera_count: int) -> tuple[int, int]:
    """Return the thread counts (decoder, model) for each of `camera_count` cameras."""
    cores_per_camera = count_cores() // camera_count
    return min(max(cores_per_camera, 1), MAX_THREADS), min(max(cores_per_camera // 2, 1), MAX_THREADS)
