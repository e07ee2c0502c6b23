"""Tests of execution provider selection, with the NVIDIA driver mocked as absent or present."""

from pathlib import Path

import onnx
import onnxruntime
import pytest

from edge_node.detection import inference
from edge_node.detection.fixed_shapes import CLASSIFIER_FIXED_BATCH_SIZE, DETECTOR_BATCH_SHAPES
from edge_node.detection.inference import CPU_PROVIDER
from edge_node.detection.model_file import ModelBundle
from shared.errors import UserError

CUDA, TENSORRT = "CUDAExecutionProvider", "TensorrtExecutionProvider"


@pytest.fixture
def no_driver(monkeypatch):
    monkeypatch.setattr(inference, "_has_nvidia_driver", lambda: False)


@pytest.fixture
def failing_gpu_provider(monkeypatch):
    """Fall back to the CPU silently, as ONNX Runtime does when the CUDA libraries are missing."""
    create_session = inference._create_session
    monkeypatch.setattr(inference, "_has_nvidia_driver", lambda: True)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(
        inference,
        "_create_session",
        lambda graph, threads, _, sizes: create_session(graph, threads, [CPU_PROVIDER], sizes),
    )


def test_auto_uses_cpu_silently_without_driver(no_driver, capfd, caplog):
    assert ModelBundle.from_file().provider == "CPUExecutionProvider"
    assert (*capfd.readouterr(), caplog.text) == ("", "", "")


def test_auto_reports_cpu_and_warns_when_gpu_provider_fails(failing_gpu_provider, caplog):
    assert ModelBundle.from_file().provider == "CPUExecutionProvider"
    assert "CUDAExecutionProvider does not load" in caplog.text


@pytest.mark.parametrize("fixture_name", ["no_driver", "failing_gpu_provider"])
@pytest.mark.parametrize("accelerator", ["cuda", "tensorrt"])
def test_requested_gpu_provider_that_fails_raises_error(request, fixture_name, accelerator):
    request.getfixturevalue(fixture_name)
    with pytest.raises(UserError, match=f"(?i){accelerator}ExecutionProvider does not load"):
        ModelBundle.from_file(accelerator=accelerator)


@pytest.fixture
def gpu_session_requests(monkeypatch, tmp_path):
    """Run GPU sessions on the CPU under the GPU provider's name. Return each one's (providers, sizes)."""
    create_session, requests = inference._create_session, []

    def create_recorded_session(graph, threads, providers, sizes):
        session = create_session(graph, threads, [CPU_PROVIDER], sizes)
        if providers != [CPU_PROVIDER]:
            requests.append((dict(providers), tuple(sizes.values())))
            session.get_providers = lambda: list(dict(providers))
        return session

    monkeypatch.setattr(Path, "home", lambda: tmp_path / "new-user")
    monkeypatch.setattr(inference, "_has_nvidia_driver", lambda: True)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [TENSORRT, CUDA, CPU_PROVIDER[0]])
    monkeypatch.setattr(inference, "_create_session", create_recorded_session)
    return requests


def test_both_networks_get_a_gpu_session_for_each_fixed_shape(gpu_session_requests):
    assert ModelBundle.from_file().provider == CUDA
    fixed_sizes = [sizes for _, sizes in gpu_session_requests if sizes]
    assert fixed_sizes == [*DETECTOR_BATCH_SHAPES, (CLASSIFIER_FIXED_BATCH_SIZE,)]


def test_tensorrt_cache_is_created_and_depends_on_weights_and_shape(gpu_session_requests):
    def get_cache_directory(graph, **sizes):
        inference.open_provider_session(graph, "tensorrt", sizes)
        return Path(gpu_session_requests[-1][0][TENSORRT]["trt_engine_cache_path"])

    def build_graph(weight):
        text = f"""<ir_version: 9, opset_import: ["": 18]>
            scale (float[batch] x) => (float[batch] y)
            <float weight = {{{weight}}}> {{ y = Mul(x, weight) }}"""
        return onnx.parser.parse_model(text).SerializeToString()

    cases = [(1.0, 4), (1.0, 4), (2.0, 4), (1.0, 8)]
    directories = [get_cache_directory(build_graph(weight), batch=size) for weight, size in cases]
    assert all(directory.is_dir() and directory.is_relative_to(Path.home()) for directory in directories)
    assert directories[0] == directories[1]
    assert len(set(directories)) == 3
