"""A source from the workstation reaches only camera URLs and video devices, also indirectly."""

import socket
from contextlib import closing, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler

import pytest

from edge_node.capture.video import read_video
from edge_node.daemon.setup import create_restricted_source
from shared.definitions import CameraConnection
from shared.errors import UserError
from shared.sources import split_login
from tests.support.cameras import CAMERA_PASSWORD, run_camera, write_certificate
from tests.support.mediamtx import RtspServer
from tests.support.polling import wait_until


def read_first_frame(source, **fields):
    with closing(read_video(create_restricted_source(CameraConnection(source=source, **fields)))) as frames:
        return next(frames)


def write_playlist(path, segment_url):
    path.write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{segment_url}\n#EXT-X-ENDLIST\n")


@pytest.fixture
def video(encode_test_video):
    return encode_test_video("video.ts", "-c:v libx264")


@pytest.fixture
def file_server_url(tmp_path):
    with run_camera(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        yield f"http://127.0.0.1:{server.server_port}"


def test_files_and_other_protocols_are_refused(video):
    templates = ["{}", "file:{}", "file://{}", "concat:{}", "subfile,,start,0,end,0,,:{}", "cache:{}"]
    for template in [*templates, "/dev/video0/../..{}", "/dev/v4l/../..{}", "/dev/v4l/by-id/../../..{}"]:
        with pytest.raises(UserError, match="refuses the source"):
            read_first_frame(template.format(video))


def test_mjpeg_with_login_and_hls_are_read(video, file_server_url):
    with run_camera(algorithms=["MD5"]) as server:
        url = f"http://127.0.0.1:{server.server_port}/video"
        assert read_first_frame(url, username="admin", password=CAMERA_PASSWORD).width == 64
    write_playlist(video.with_name("list.m3u8"), "video.ts")
    assert read_first_frame(f"{file_server_url}/list.m3u8").width == 96


@pytest.mark.parametrize("prefix", ["file:", "file://", "crypto+file:", "concat:", "cache:"])
def test_playlist_or_redirect_cannot_open_a_file(video, file_server_url, prefix):
    write_playlist(video.with_name("list.m3u8"), f"{prefix}{video}")
    with run_camera(redirect_url=f"{prefix}{video}") as server:
        for url in (f"{file_server_url}/list.m3u8", f"http://127.0.0.1:{server.server_port}/redirect"):
            with pytest.raises(UserError):
                read_first_frame(url)


def test_concat_script_is_not_followed(video, file_server_url):
    video.with_name("list.ffconcat").write_text("ffconcat version 1.0\nfile video.ts\n")
    with pytest.raises(UserError, match="cannot be read"):
        read_first_frame(f"{file_server_url}/list.ffconcat")


def test_playlist_or_redirect_cannot_open_a_raw_socket(tmp_path, file_server_url):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        target = f"tcp://127.0.0.1:{listener.getsockname()[1]}/video.ts"
        write_playlist(tmp_path / "list.m3u8", target)
        with run_camera(redirect_url=target) as server:
            for url in (f"{file_server_url}/list.m3u8", f"http://127.0.0.1:{server.server_port}/redirect"):
                with pytest.raises(UserError):
                    read_first_frame(url)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("transport", ["tcp", "udp", "tls"])
def test_rtsp_is_read_over_every_transport(
    find_executable, encode_test_video, tmp_path, monkeypatch, transport
):
    pem_path = None
    if transport == "tls":
        pem_path = write_certificate(tmp_path / "camera.pem", "camera", address="127.0.0.1", is_ca=True).path
        monkeypatch.setenv("SSL_CERT_FILE", str(pem_path))
    server = RtspServer(find_executable("mediamtx"), find_executable("ffmpeg"), tmp_path, pem_path)
    source, username, password = split_login(server.get_url(is_encrypted=bool(pem_path)))
    options = {"username": username, "password": password, "transport": None if pem_path else transport}

    def try_read_frame():
        with suppress(UserError):  # The stream is not published yet.
            return read_first_frame(source, **options)

    with server.run_server(), server.publish_video(encode_test_video("video.mp4", "-c:v libx264 -g 5")):
        assert wait_until(try_read_frame, timeout_seconds=30).width == 96
