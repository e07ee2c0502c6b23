"""Live video from a real node: in Chromium, and through Mosquitto to two workstations."""

import itertools
import re
from contextlib import ExitStack, contextmanager
from functools import partial

import httpx2
from playwright.sync_api import expect
from websockets.sync.client import connect

from edge_node.daemon.camera import CameraTask
from edge_node.daemon.node import run_node
from edge_node.uplink.event_batcher import CameraIdentity
from edge_node.uplink.outbox import Outbox
from edge_node.uplink.video_sender import VideoSender
from tests.edge_node.daemon.fakes import FakePipeline, generate_grey_frames, generate_looped_frames
from tests.support.browser import get_base_url, serve_workstation
from tests.support.live_video import decode_video_frames, receive_video_frames
from tests.support.network import find_free_port
from tests.support.polling import wait_until
from workstation.http.middleware import SESSION_COOKIE_NAME
from workstation.server.accounts import ensure_initial_credentials

HAS_RED_BOX_SCRIPT = """() => document.querySelector("canvas").getContext("2d")
    .getImageData(0, 0, 64, 64).data.some(
        (value, index, data) => index % 4 === 0 && value > 180 && data[index + 1] < 100)"""
SET_HIDDEN_SCRIPT = """isHidden => {
    Object.defineProperty(document, "hidden", { value: isHidden, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
}"""


@contextmanager
def run_camera_node(broker_config, directory, open_frames):
    camera = CameraTask(CameraIdentity("Gate", "Yard"), open_frames, FakePipeline, False, is_fixed=False)
    with (
        Outbox.open_for_node("mast", directory) as outbox,
        run_node("mast", broker_config, outbox, [camera], directory),
    ):
        yield


def test_page_plays_video_with_boxes_only_while_visible_and_never_shows_a_stall_as_live(
    open_user_page, broker, encode_test_video, tmp_path, monkeypatch
):
    senders, enqueue_frame = [], VideoSender.enqueue_frame
    monkeypatch.setattr(
        VideoSender,
        "enqueue_frame",
        lambda sender, frame: senders.append(sender) or enqueue_frame(sender, frame),
    )
    video_path = encode_test_video("video.mp4", "-g 5", "-f lavfi -i color=lime:s=320x180:r=10:d=2")
    start_node = partial(
        run_camera_node,
        broker.issue_node_credentials("mast"),
        tmp_path / "node",
        partial(generate_looped_frames, video_path),
    )
    page = open_user_page("operator", "Ana")
    status, age = page.locator("#video-status"), page.locator(".age")
    with start_node():
        wait_until(lambda: page.request.get("/cameras/1").ok)
        page.goto("/cameras/1")
        expect(status).to_have_text(re.compile(r"Video · 320×180.* · camera's stream"))  # noqa: RUF001
        page.wait_for_function(HAS_RED_BOX_SCRIPT)
        assert senders[-1].get_request("Gate")
        page.evaluate(SET_HIDDEN_SCRIPT, True)
        wait_until(lambda: not senders[-1].get_request("Gate"))
        expect(age).to_contain_text("Not live")
        page.evaluate(SET_HIDDEN_SCRIPT, False)
        expect(age).to_have_text(re.compile(r"Live · \d\.\d s"))
    expect(age).to_contain_text("Not live")
    expect(status).to_contain_text("No live video")
    with start_node():
        expect(age).to_have_text(re.compile(r"Live · \d\.\d s"))


def test_viewers_of_two_workstation_processes_share_a_camera(mosquitto, tmp_path):
    with ExitStack() as stack:
        all_settings = [mosquitto.make_settings(port=find_free_port()) for _ in range(2)]
        credentials = ensure_initial_credentials(all_settings[0], require_change=False)
        node_config = mosquitto.issue_node_credentials("mast")
        for settings in all_settings:
            stack.enter_context(serve_workstation(settings))
        stack.enter_context(run_camera_node(node_config, tmp_path, generate_grey_frames))
        client = stack.enter_context(httpx2.Client(base_url=get_base_url(settings), trust_env=False))
        client.post("/sign-in", data={"name": credentials.name, "password": credentials.password})
        wait_until(lambda: client.get("/cameras/1").is_success)
        headers = {"Cookie": f"{SESSION_COOKIE_NAME}={client.cookies[SESSION_COOKIE_NAME]}"}
        sockets = [
            stack.enter_context(
                connect(
                    f"ws://127.0.0.1:{settings.port}/cameras/1/video",
                    origin=get_base_url(settings),
                    additional_headers=headers,
                    proxy=None,
                )
            )
            for settings in all_settings
        ]
        streams = [receive_video_frames(socket) for socket in sockets]
        for stream in streams:
            assert len(decode_video_frames(itertools.islice(stream, 3))) == 3
        sockets[0].close()
        frames = list(itertools.islice(streams[1], 10))
    assert [frame.sequence - frames[0].sequence for frame in frames] == list(range(10))
    assert frames[-1].objects[0].box == (1, 2, 3, 4)
