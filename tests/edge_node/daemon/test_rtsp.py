"""Tests of a node with a real RTSP server on loopback."""

import signal
from functools import partial

import pytest

from edge_node.capture.source import VideoSource
from edge_node.capture.video import read_video
from shared.errors import UserError
from tests.support.images import play_video_in_browser
from tests.support.mediamtx import RtspServer
from tests.support.polling import wait_until

WHITE_VIDEO_INPUT = "-f lavfi -i color=white:s=160x120:r=30:d=2"
H264_OPTIONS, H265_OPTIONS = "-g 15 -bf 0", "-c:v libx265 -x265-params log-level=none:keyint=15:bframes=0"


@pytest.fixture
def server(find_executable, tmp_path):
    return RtspServer(find_executable("mediamtx"), find_executable("ffmpeg"), tmp_path)


@pytest.mark.parametrize(
    ("transport", "codec_options"),
    [("tcp", H264_OPTIONS), ("udp", H265_OPTIONS)],
    ids=["TCP H.264", "UDP H.265"],
)
def test_node_reconnects_after_rtsp_server_hangs_or_exits(
    start_node, server, encode_test_video, page, caplog, transport, codec_options
):
    video_path = encode_test_video("white.mp4", codec_options, input_options=WHITE_VIDEO_INPUT)
    source = VideoSource(server.get_url(), transport=transport)
    workstation = start_node(is_live=True, gate=partial(read_video, source, threads=1, keep_packets=True))

    def wait_for_state(state):
        wait_until(lambda: workstation.get_camera_status().state == state)

    wait_for_state("offline")
    with server.run_server() as process, server.publish_video(video_path):
        wait_until(lambda: workstation.get_camera_status().fps)
        process.send_signal(signal.SIGSTOP)
        wait_for_state("offline")
    with server.run_server(), server.publish_video(video_path):
        wait_for_state("online")
    wait_for_state("offline")
    assert len({alert.tracks[0].id for alert in workstation.alerts}) >= 2
    mp4 = wait_until(lambda: workstation.assemble_clip(workstation.alerts[0]))
    assert play_video_in_browser(page, mp4)[:2] == [160, 120]
    assert "SECRET" not in f"{caplog.text} {workstation.heartbeats}"


def test_authentication_error_omits_password(server):
    with server.run_server(), pytest.raises(UserError, match="Unauthorized") as exception_info:
        next(read_video(server.get_url(password="SECRET@wrong")))
    assert "SECRET" not in str(exception_info.value)
