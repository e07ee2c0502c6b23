"""A MediaMTX RTSP server on loopback, with its other protocols disabled, for tests and benchmarks."""

import json
import socket
import subprocess
from contextlib import contextmanager

from tests.support.network import find_free_port
from tests.support.polling import wait_until

RTSP_PASSWORD = "SECRET@#1"


class RtspServer:
    """Reading needs RTSP_PASSWORD, except at "public". `pem_path`, a certificate and key, adds TLS."""

    def __init__(self, mediamtx_path, ffmpeg_path, directory, pem_path=None):
        self._mediamtx_path, self._ffmpeg_path = mediamtx_path, ffmpeg_path
        self._config_path = directory / "mediamtx.yml"
        self.port, rtp_port = find_free_port(), find_free_port() & ~1
        self._tls_port = find_free_port()
        public_permissions = [{"action": "publish"}, {"action": "read", "path": "public"}]
        read_user = {"user": "admin", "pass": RTSP_PASSWORD, "permissions": [{"action": "read"}]}
        settings = {
            "logLevel": "error",
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp", "udp"],
            "rtpAddress": f"127.0.0.1:{rtp_port}",
            "rtcpAddress": f"127.0.0.1:{rtp_port + 1}",
            "writeQueueSize": 8192,
            **dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False),
            "authInternalUsers": [read_user, {"user": "any", "permissions": public_permissions}],
            "paths": {"all_others": {}},
        }
        if pem_path:
            settings |= dict.fromkeys(("rtspServerCert", "rtspServerKey"), str(pem_path)) | {
                "rtspEncryption": "optional",
                "rtspsAddress": f"127.0.0.1:{self._tls_port}",
                "rtspTransports": ["tcp"],
            }
        self._config_path.write_text(json.dumps(settings))

    def get_url(self, path="live", password=RTSP_PASSWORD, *, is_encrypted=False):
        scheme, port = ("rtsps", self._tls_port) if is_encrypted else ("rtsp", self.port)
        return f"{scheme}://admin:{password}@127.0.0.1:{port}/{path}"

    @contextmanager
    def run_server(self):
        with _run_process([self._mediamtx_path, self._config_path], self._config_path.parent) as server:
            wait_until(self._is_listening)
            yield server

    def publish_video(self, video, path="live"):
        """Return a context manager that streams the file `video` to `path` in a loop, in real time."""
        command = [
            self._ffmpeg_path,
            "-v",
            "fatal",
            "-nostdin",
            "-re",
            "-stream_loop",
            "-1",
            "-i",
            video,
            "-c",
            "copy",
        ]
        url = f"rtsp://127.0.0.1:{self.port}/{path}"
        return _run_process([*command, "-f", "rtsp", "-rtsp_transport", "tcp", url], self._config_path.parent)

    def _is_listening(self):
        with socket.socket() as probe_socket:
            return probe_socket.connect_ex(("127.0.0.1", self.port)) == 0


@contextmanager
def _run_process(command, working_directory):
    with subprocess.Popen(command, cwd=working_directory) as process:
        try:
            yield process
        finally:
            process.kill()
