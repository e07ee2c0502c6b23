"""A camera process reads and steers the simulated camera, over real RTSP and ONVIF connections."""

import time
from dataclasses import replace
from queue import SimpleQueue
from types import SimpleNamespace

import pytest

from edge_node.daemon.commands import FULL_FRAME_PRIVACY_ZONE, CommandHandler
from edge_node.daemon.setup import create_managed_task
from edge_node.daemon.supervisor import CameraSupervisor
from edge_node.daemon.zones import ActiveZones
from edge_node.health.monitor import HealthMonitor
from shared.commands import Commands, Zone
from shared.definitions import CameraConnection, CameraDefinition
from shared.errors import UserError
from shared.ptz import PtzAssignment, PtzCommand, PtzCue, PtzPosition
from skypicket.lab.simulation.camera import SimulatedCamera
from skypicket.lab.simulation.ptz_camera import SimulatedPtzCamera
from skypicket.lab.simulation.ptz_head import SimulatedHead
from tests.edge_node.daemon.fakes import FakePipeline
from tests.support.polling import wait_until


def test_camera_obeys_users_and_cues(tmp_path):
    head, events = SimulatedHead(SimulatedCamera(160, 90)), SimpleQueue()
    camera, handler = (
        SimulatedPtzCamera(head, lambda _: [], time.monotonic()),
        CommandHandler("Zoom", tmp_path),
    )

    def execute_command(action=None, **arguments):
        return supervisor.ptz_calls.execute_command(action and PtzCommand(action=action, **arguments))

    def is_at_pan(pan):
        return (position := execute_command().position) and position.pan == pytest.approx(pan, abs=0.005)

    def send_cue():
        cue = PtzCue(id="cue", is_drone=True, bearing=18, elevation=20, angular_size=0.2, error=2)
        assignment = PtzAssignment(
            camera_uid=handler.camera_uid, geometry=head.geometry, follow=True, cues=[cue]
        )
        handler.apply_commands(Commands(ptz=[assignment]), time.monotonic())
        return True

    with camera.run_servers(fps=5):
        connection = CameraConnection(
            source=camera.stream_url, onvif_address=camera.onvif_address, fixed=False
        )
        definition = CameraDefinition(uid="zoom", revision=1, name="Zoom", connection=connection)
        task = create_managed_task(definition, 1, model=None)
        publisher = SimpleNamespace(
            enqueue_message=events.put, video_sender=SimpleNamespace(get_request=lambda _: None)
        )
        recordings = SimpleNamespace(get_target=lambda _: None, add_event=lambda *_: None)
        supervisor = CameraSupervisor(
            replace(task, load_pipeline_factory=FakePipeline), handler, publisher, recordings
        )
        supervisor.start()
        try:
            wait_until(lambda: supervisor.get_status().state == "online")
            wait_until(lambda: is_at_pan(0))
            (preset,) = execute_command("save_preset", preset="Gate <&>").presets
            assert execute_command("save_preset", preset="Gate <&>").presets == [preset]
            assert (
                execute_command("move_to", position=PtzPosition(pan=-0.1, tilt=0.2, zoom=0)).mode == "manual"
            )
            wait_until(lambda: send_cue() and is_at_pan(-0.1))
            execute_command("goto_preset", preset=preset.token)
            wait_until(lambda: is_at_pan(0))
            assert execute_command("remove_preset", preset=preset.token).presets == []
            with pytest.raises(UserError, match="refuses the command: There is no preset"):
                execute_command("goto_preset", preset=preset.token)

            execute_command("resume")
            wait_until(lambda: send_cue() and is_at_pan(0.1))
            assert supervisor.get_status().ptz and not supervisor.get_status().ptz_fault
            wait_until(
                lambda: not events.empty() and any(item.direction for item in list_detections(events.get()))
            )
            head.read_position = lambda now: float(
                "broken"
            )  # The ONVIF service fails, and the video continues.
            assert wait_until(lambda: supervisor.get_status().ptz_fault).startswith("The ONVIF")
        finally:
            supervisor.request_stop()
            supervisor.join()


def list_detections(message):
    return [detection for track in getattr(message, "tracks", ()) for detection in track.detections]


def test_private_zone_masks_the_whole_image_and_no_zone_suppresses_a_drone():
    zones = [Zone(kind=kind, points=[(0, 0), (0.1, 0), (0, 0.1)]) for kind in ("private", "ignore")]
    active_zones = ActiveZones(lambda: zones, HealthMonitor(None), has_ptz=True)
    assert FULL_FRAME_PRIVACY_ZONE in active_zones.get_frame_mask_zones()
    assert active_zones.get_recording_mask_state().is_view_uncertain
    assert not active_zones.get_filter_zones()
