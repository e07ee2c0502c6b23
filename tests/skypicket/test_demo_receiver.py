"""Tests that the demo's simulated receiver names the airliner that the real pipeline tracks."""

from edge_node.capture.frame import Frame
from edge_node.detection.model_file import ModelBundle
from edge_node.pipeline import Pipeline
from edge_node.uplink.event_batcher import CameraIdentity, EventBatcher
from skypicket.demo_receiver import build_aircraft_json, get_airliner_route
from skypicket.lab.simulation.demo import DEMO_FPS, DEMO_LOOP_SECONDS, DEMO_ORIGIN, create_demo_scene
from tests.support.air_traffic import AirTrafficFixture
from tests.support.messages import get_time_at
from tests.support.workstation import WorkstationFixture, assert_success
from workstation.services.receivers.adsb import AircraftJsonDecoder
from workstation.settings import Settings


def test_rendered_airliner_is_named(tmp_path):
    site, scene = (
        WorkstationFixture(Settings(data_dir=tmp_path, database_url=None)),
        create_demo_scene("West mast"),
    )
    traffic, route = AirTrafficFixture(site), get_airliner_route()
    position = dict(zip(("latitude", "longitude"), DEMO_ORIGIN, strict=True))
    traffic.place_camera(scene.camera, position=position, pointing_error=0.5, ground_altitude=None)
    pipeline, batcher = Pipeline(ModelBundle.from_file()), EventBatcher(CameraIdentity("Gate", "Yard"))
    for index in range(0, 5 * DEMO_FPS, 3):
        scene_time = 41 + index / DEMO_FPS
        site.now = get_time_at(scene_time)
        if index % DEMO_FPS == 0:
            document = build_aircraft_json(route, DEMO_LOOP_SECONDS + scene_time, site.now.timestamp())
            traffic.store_poll_result(AircraftJsonDecoder().decode_document(document, site.now))
        frame = Frame.from_bgr(scene.render_frame(scene_time).image, index, index / DEMO_FPS)
        for event in batcher.add_frame(frame, pipeline.process_frame(frame), site.now):
            site.ingest_messages(event)
    (aircraft,) = assert_success(site.api.get("/api/v1/airspace"))["aircraft"]
    site.database.close()
    assert (aircraft["flight"], aircraft["seen_by"]) == ("DEMO123", ["Gate"])
