"""The demo's pan-tilt-zoom camera. The node reads and steers it over RTSP and ONVIF."""

import math
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import lru_cache, partial

from edge_node.capture.source import VideoSource
from edge_node.capture.video import read_video
from edge_node.daemon.camera import CameraTask
from edge_node.daemon.ptz_driver import PtzConnection
from edge_node.daemon.setup import ModelPipelineFactory
from edge_node.uplink.event_batcher import CameraIdentity
from shared.requests import OnvifLogin
from skypicket.lab.simulation.camera import SimulatedCamera, compute_geodetic_pose
from skypicket.lab.simulation.demo import DEMO_LOOP_SECONDS, DEMO_ORIGIN, plan_demo_objects
from skypicket.lab.simulation.ptz_camera import SimulatedPtzCamera
from skypicket.lab.simulation.ptz_head import SimulatedHead
from workstation.clock import get_utc_now
from workstation.db.database import open_database
from workstation.db.models.ptz import PtzSettingsRecord
from workstation.schemas.authorization import CONSOLE_ACTOR
from workstation.schemas.ptz import PtzSettings
from workstation.server.brokers.credentials import LOCAL_NODE_ID
from workstation.services.cameras.entity_resolver import CameraReference, EntityResolver
from workstation.services.cameras.queries import get_camera_or_raise
from workstation.services.ptz.settings import save_ptz_settings
from workstation.settings import Settings

DEMO_PTZ_NAME = "Zoom mast"
DEMO_PTZ_FPS = 10
# At home it faces east, away from every flight.
DEMO_PTZ_CAMERA = SimulatedCamera(640, 360, heading=math.radians(90), position=(12, 0, 8))


@contextmanager
def run_demo_ptz_camera(settings: Settings, area: str, started_at: float) -> Iterator[CameraTask]:
    """Serve the camera, and yield its task. `started_at` is the `time.monotonic()` of scene time 0."""
    head = SimulatedHead(DEMO_PTZ_CAMERA, time=time.monotonic() - started_at)
    plan_flights = lru_cache(1)(plan_demo_objects)
    camera = SimulatedPtzCamera(
        head, lambda scene_time: plan_flights(scene_time // DEMO_LOOP_SECONDS * DEMO_LOOP_SECONDS), started_at
    )
    _register_camera(settings, area, head)
    with camera.run_servers(DEMO_PTZ_FPS):
        yield CameraTask(
            CameraIdentity(DEMO_PTZ_NAME, area, simulated=True),
            partial(
                read_video, VideoSource(camera.stream_url, transport="tcp"), threads=1, keep_packets=True
            ),
            ModelPipelineFactory,
            is_live=True,
            is_fixed=False,
            ptz=PtzConnection(OnvifLogin(onvif_address=camera.onvif_address)),
        )


def _register_camera(settings: Settings, area: str, head: SimulatedHead) -> None:
    """Create the camera in the database, and save its mount unless it has one."""
    with closing(open_database(settings)) as database, database.begin_write_transaction() as session:
        resolver, now = EntityResolver(session, node_names=[LOCAL_NODE_ID], area_names=[area]), get_utc_now()
        resolver.try_create_entities(
            LOCAL_NODE_ID, [CameraReference(DEMO_PTZ_NAME, area, simulated=True)], now
        )
        camera = get_camera_or_raise(session, resolver.camera_ids[LOCAL_NODE_ID, DEMO_PTZ_NAME])
        if session.get(PtzSettingsRecord, camera.id) is None:
            fields = compute_geodetic_pose(head.camera, DEMO_ORIGIN) | head.geometry.model_dump()
            ptz_settings = PtzSettings.model_validate(fields | {"pointing_error": 1})
            save_ptz_settings(session, camera=camera, settings=ptz_settings, actor=CONSOLE_ACTOR, now=now)
