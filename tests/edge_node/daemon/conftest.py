"""The fixture that runs a node against a broker and a fake workstation."""

import multiprocessing
from contextlib import ExitStack

import pytest

from edge_node.daemon.camera import CameraTask
from edge_node.daemon.node import run_node
from edge_node.uplink.event_batcher import CameraIdentity
from edge_node.uplink.outbox import Outbox
from tests.edge_node.daemon.fakes import FakePipeline
from tests.support.polling import wait_until
from tests.support.uplink import FakeWorkstation


@pytest.fixture
def start_node(broker, tmp_path):
    """Yield a function that restarts the node with one camera per keyword and returns a fake workstation."""
    with ExitStack() as stack:

        def restart_node(is_live, pipeline_factory=FakePipeline, **sources):
            stack.close()
            cameras = [
                CameraTask(CameraIdentity(name, "yard"), open_frames, pipeline_factory, is_live)
                for name, open_frames in sources.items()
            ]
            workstation = stack.enter_context(FakeWorkstation(broker.workstation_config))
            wait_until(lambda: workstation.is_connected)
            outbox = stack.enter_context(Outbox.open_for_node("mast", tmp_path))
            node = run_node("mast", broker.issue_node_credentials("mast"), outbox, cameras, tmp_path)
            workstation.is_node_alive = stack.enter_context(node)
            wait_until(lambda: workstation.heartbeats)
            return workstation

        yield restart_node
    assert not multiprocessing.active_children()
