"""Tests of the inference process, which is real and uses the CPU provider in place of a GPU."""

import multiprocessing
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from edge_node.daemon import inference_supervisor
from edge_node.daemon.inference_server import MIN_OBJECTNESS
from edge_node.daemon.inference_supervisor import run_inference_process
from edge_node.daemon.setup import ModelPipelineFactory, prepare_cameras
from edge_node.detection import remote_session
from edge_node.detection.fixed_shapes import Network
from edge_node.detection.model_file import DEFAULT_MODEL_PATH, ModelBundle
from edge_node.detection.remote_session import RemoteSession, connect_to_network
from shared.errors import UserError
from tests.edge_node.daemon.fakes import FailingAcceleratorPipeline, generate_grey_frames, generate_sky_frames
from tests.support.polling import wait_until
from tests.support.scenes import render_drone_frame

REMOTE_PROVIDERS, LOCAL_PROVIDERS = ["CPUExecutionProvider"], ["Local"]


@pytest.fixture(scope="module")
def cpu_sessions():
    """The detector and the classifier, each with only its smallest fixed shape."""
    sessions = ModelBundle.from_file(accelerator="cpu").sessions
    return [
        (replace(network, input_shapes=network.input_shapes[:1]), sessions[network]) for network in sessions
    ]


@pytest.fixture
def gpu_node(monkeypatch):
    monkeypatch.setattr(inference_supervisor, "is_gpu_selected", lambda accelerator: True)


@pytest.fixture
def inference(gpu_node, monkeypatch):
    monkeypatch.setattr(remote_session, "REQUEST_TIMEOUT_SECONDS", 60)
    with run_inference_process("cpu") as supervisor:
        yield supervisor
    assert not multiprocessing.active_children()


def open_remote_session(inference, network, cpu_session):
    local_session = SimpleNamespace(run=cpu_session.run, get_providers=lambda: LOCAL_PROVIDERS)
    session = RemoteSession(inference.address, network, local_session)
    wait_until(lambda: session.get_providers() == REMOTE_PROVIDERS)
    return session


def make_crops(network, seed):
    shape = (1 + seed % 3, *network.input_shapes[0][1:])
    return {"portraits": np.random.default_rng(seed).integers(0, 256, shape, np.uint8)}


def test_concurrent_cameras_get_their_own_results(inference, cpu_sessions):
    network, cpu_session = cpu_sessions[1]
    sessions = [open_remote_session(inference, network, cpu_session) for _ in range(3)]
    with ThreadPoolExecutor(6) as executor:
        results = list(
            executor.map(lambda seed: sessions[seed // 2].run(None, make_crops(network, seed)), range(6))
        )
    for seed, (logits, _) in enumerate(results):
        assert logits == pytest.approx(cpu_session.run(None, make_crops(network, seed))[0], abs=1e-3)
    assert [session.get_providers() for session in sessions] == [REMOTE_PROVIDERS] * 3


def test_detector_reply_has_only_the_cells_with_an_object(inference, cpu_sessions):
    rendered_frame = render_drone_frame((128, 128))
    feed = {"windows": rendered_frame.image[None]}
    expected_outputs = cpu_sessions[0][1].run(None, feed)
    cell_mask = expected_outputs[1][0] >= MIN_OBJECTNESS
    assert 0 < cell_mask.mean() < 0.2
    outputs = open_remote_session(inference, *cpu_sessions[0]).run(None, feed)
    for actual, expected in zip(outputs, expected_outputs, strict=True):
        assert actual == pytest.approx(expected[..., cell_mask], abs=1e-2)


@pytest.mark.parametrize("signal_name", ["SIGKILL", "SIGSTOP"], ids=["crash", "hang"])
def test_camera_uses_the_cpu_until_a_failed_process_is_replaced(
    inference, cpu_sessions, monkeypatch, signal_name
):
    monkeypatch.setattr(inference_supervisor, "INFERENCE_WATCHDOG_TIMEOUT_SECONDS", 3)
    network, cpu_session = cpu_sessions[1]
    session, feed = open_remote_session(inference, network, cpu_session), make_crops(network, 0)
    feed = {"portraits": feed["portraits"].repeat(20, axis=0)}  # More than a socket buffers.
    wait_until(lambda: inference._is_serving)
    (process,) = multiprocessing.active_children()
    os.kill(process.pid, getattr(signal, signal_name))
    monkeypatch.setattr(remote_session, "REQUEST_TIMEOUT_SECONDS", 0.1)
    assert session.run(None, feed)[0] == pytest.approx(cpu_session.run(None, feed)[0])
    assert session.get_providers() == LOCAL_PROVIDERS
    monkeypatch.setattr(remote_session, "REQUEST_TIMEOUT_SECONDS", 60)
    wait_until(lambda: session.get_providers() == REMOTE_PROVIDERS)
    assert session.run(None, feed)[0] == pytest.approx(cpu_session.run(None, feed)[0], abs=1e-3)
    assert (session.get_providers(), psutil.pid_exists(process.pid)) == (REMOTE_PROVIDERS, False)


def test_failed_load_and_stalled_camera_affect_no_other_camera(inference, cpu_sessions):
    network, cpu_session = cpu_sessions[1]
    session = open_remote_session(inference, network, cpu_session)
    with pytest.raises(UserError, match="fails at input shape"):
        connect_to_network(inference.address, Network(network.graph, ((1, 1, 8, 8, 3),)))
    with connect_to_network(inference.address, network)[0] as stalled_connection:
        os.write(stalled_connection.fileno(), b"\0\1")  # half of a message's length
        assert session.run(None, make_crops(network, 0))
    assert session.get_providers() == REMOTE_PROVIDERS


def test_rolled_out_model_is_loaded_before_the_cameras_switch(inference, cpu_sessions, tmp_path):
    inference.preload_model(tmp_path / "not read while no model runs on the accelerator.onnx")
    open_remote_session(inference, *cpu_sessions[1])
    wait_until(lambda: inference._is_serving)
    with pytest.raises(UserError, match="cannot read the model"):
        inference.preload_model(tmp_path / "missing.onnx")
    inference.preload_model(DEFAULT_MODEL_PATH)
    assert len(multiprocessing.active_children()) == 1


def test_cpu_node_has_no_inference_process():
    with run_inference_process("cpu") as supervisor:
        assert (supervisor, multiprocessing.active_children()) == (None, [])


def test_requested_gpu_that_does_not_load_fails_at_start_up():
    with pytest.raises(UserError, match="TensorrtExecutionProvider does not load"):
        prepare_cameras([], None, "tensorrt")


def test_node_whose_gpu_does_not_load_still_passes_a_drill(gpu_node, start_node):
    workstation = start_node(is_live=False, pipeline_factory=ModelPipelineFactory, gate=generate_sky_frames)
    wait_until(lambda: workstation.get_camera_status().state == "online")
    assert len(multiprocessing.active_children()) == 2
    workstation.send_commands(drills=[{"id": "d1", "camera": "gate"}])
    wait_until(lambda: workstation.alerts)
    assert workstation.heartbeats[-1].provider == "CPUExecutionProvider"


def test_heartbeat_follows_a_change_of_provider(start_node):
    workstation = start_node(
        is_live=False, pipeline_factory=FailingAcceleratorPipeline, gate=generate_grey_frames
    )
    wait_until(lambda: workstation.heartbeats[-1].provider == "CPUExecutionProvider")
