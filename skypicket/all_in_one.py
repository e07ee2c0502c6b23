"""Runs the workstation and a local edge node on one machine."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from edge_node.daemon.camera import CameraTask
from edge_node.daemon.node import run_node
from edge_node.recording.eviction import RecordingLimits
from edge_node.uplink.outbox import Outbox
from shared.constants import Accelerator
from workstation.server.brokers.credentials import LOCAL_NODE_ID
from workstation.server.lifecycle import LocalNodeStarter, run_workstation
from workstation.settings import Settings


def run_all_in_one(
    settings: Settings,
    cameras: Sequence[CameraTask],
    *,
    model: Path | None = None,
    accelerator: Accelerator = "auto",
    is_demo: bool = False,
) -> None:
    """Run the workstation and a local node until a shutdown signal. The node gets `cameras` and `model`."""

    @contextmanager
    def open_local_node() -> Iterator[LocalNodeStarter]:
        with Outbox.open_for_node(LOCAL_NODE_ID, settings.data_dir) as outbox:
            yield lambda broker: run_node(
                LOCAL_NODE_ID,
                broker,
                outbox,
                cameras,
                settings.data_dir,
                model=model,
                accelerator=accelerator,
                recording_limits=RecordingLimits(settings.recording_megabytes, settings.recording_hours),
            )

    run_workstation(settings, open_local_node(), is_demo=is_demo)
