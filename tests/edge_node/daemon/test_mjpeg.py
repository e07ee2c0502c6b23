"""Tests of a node with a faulty MJPEG camera, served over HTTP on loopback."""

import base64
import itertools
import random
import threading
from contextlib import closing, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest

from edge_node.capture import video
from edge_node.capture.source import VideoSource
from edge_node.capture.video import read_video
from shared.errors import UserError
from tests.edge_node.daemon.fakes import FakeSlowPipeline
from tests.support.polling import wait_until

PASSWORD = "SECRET@#/ é"
JPEG = cv2.imencode(".jpg", np.full((240, 320, 3), 255, np.uint8))[1].tobytes()


class FakeMjpegHandler(BaseHTTPRequestHandler):
    """Requires basic authentication, and streams or fails according to its server's `mode`."""

    def do_GET(self):
        mode = self.server.mode
        self.server.request_modes.append(mode)
        expected_authorization = "Basic " + base64.b64encode(f"admin:{PASSWORD}".encode()).decode()
        if mode == "reject" or self.headers["Authorization"] != expected_authorization:
            self.send_response(503 if mode == "reject" else 401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.end_headers()
            return
        if mode == "hang":
            self.rfile.read()  # Blocks until the client disconnects.
            return
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        header = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(JPEG)}\r\n\r\n".encode()
        with suppress(ConnectionError):
            while self.server.mode == mode:
                self.wfile.write(
                    header + self.server.jpeg + b"\r\n" if mode == "normal" else random.randbytes(50_000)
                )
                threading.Event().wait(self.server.frame_interval_seconds)

    def log_message(self, *_):
        pass


@pytest.fixture
def camera():
    with ThreadingHTTPServer(("127.0.0.1", 0), FakeMjpegHandler) as server:
        server.mode, server.request_modes = "normal", []
        server.jpeg, server.frame_interval_seconds = JPEG, 0.02
        source = VideoSource(f"http://admin:{PASSWORD}@127.0.0.1:{server.server_port}/video")
        server.open_frames = partial(read_video, source, threads=1, keep_packets=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.mode = "reject"
        server.shutdown()


def test_node_reconnects_after_each_failure_mode_without_leaking_password(start_node, camera, caplog):
    workstation = start_node(is_live=True, gate=camera.open_frames)
    for connection_count, mode in enumerate(("reject", "hang", "random_bytes"), start=1):
        wait_until(
            lambda connection_count=connection_count: (
                len({alert.tracks[0].id for alert in workstation.alerts}) >= connection_count
            )
        )
        wait_until(lambda: workstation.get_camera_status().state == "online")
        camera.mode = mode
        # Each attempt makes two requests, the first without credentials, so a third request is a retry.
        wait_until(
            lambda mode=mode: (
                camera.request_modes.count(mode) > 2 and workstation.get_camera_status().state == "offline"
            )
        )
        camera.mode = "normal"
    wait_until(lambda: workstation.get_camera_status().in_view == {"drone": 1})
    assert wait_until(lambda: workstation.assemble_clip(workstation.alerts[0]))
    assert "does not answer" in caplog.text
    assert "SECRET" not in f"{caplog.text} {workstation.heartbeats} {workstation.events}"


def test_mjpeg_frames_are_timestamped_on_arrival(camera):
    camera.frame_interval_seconds = 0.1
    with closing(camera.open_frames()) as frames:
        first_frame, *_, last_frame = itertools.islice(frames, 20)
    assert last_frame.time == pytest.approx(last_frame.received_at - first_frame.received_at)


def test_overloaded_node_reports_dropped_frames(start_node, camera):
    workstation = start_node(is_live=True, pipeline_factory=FakeSlowPipeline, gate=camera.open_frames)
    wait_until(lambda: workstation.get_camera_status().dropped_frames > 50)
    assert workstation.get_camera_status().state == "online"


def test_undecodable_stream_raises_after_decode_timeout(camera, monkeypatch):
    monkeypatch.setattr(video, "DECODE_TIMEOUT_SECONDS", 1)
    frames = camera.open_frames()
    next(frames)
    camera.jpeg = bytes(len(JPEG))
    with pytest.raises(UserError, match="sends nothing that can be decoded"):
        list(frames)
