"""A minimal RTSP server on loopback: H.264 over interleaved TCP, without a login."""

import itertools
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from http.client import parse_headers
from socketserver import StreamRequestHandler, ThreadingTCPServer

import av

from edge_node.capture.frame import Image

RTP_CLOCK_RATE = 90_000
MAX_PAYLOAD_BYTES = 1400
PAYLOAD_TYPE, FRAGMENT_TYPE = 96, 28
ENCODER_OPTIONS = {"preset": "ultrafast", "tune": "zerolatency", "crf": "22", "threads": "1", "g": "30"}
SESSION_DESCRIPTION = (
    "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=Simulated camera\r\nc=IN IP4 127.0.0.1\r\nt=0 0\r\n"
    f"m=video 0 RTP/AVP {PAYLOAD_TYPE}\r\na=rtpmap:{PAYLOAD_TYPE} H264/{RTP_CLOCK_RATE}\r\n"
    f"a=fmtp:{PAYLOAD_TYPE} packetization-mode=1\r\na=control:video\r\n"
)


class RtspServer(ThreadingTCPServer):
    """Streams `capture_image()`, a BGR image of `image_size`, at up to `fps` to each client."""

    daemon_threads = True

    def __init__(self, capture_image: Callable[[], Image], image_size: tuple[int, int], fps: int) -> None:
        super().__init__(("127.0.0.1", 0), _RtspHandler)
        self.capture_image, self.image_size, self.fps = capture_image, image_size, fps
        self.stop_event = threading.Event()
        self.url = f"rtsp://127.0.0.1:{self.server_address[1]}/stream"


class _RtspHandler(StreamRequestHandler):
    server: RtspServer
    disable_nagle_algorithm = True

    def handle(self) -> None:
        """Answer requests until PLAY, then stream until the client disconnects."""
        with suppress(OSError):
            while request_line := self.rfile.readline(4096):
                method, headers = request_line.split(b" ")[0], parse_headers(self.rfile)
                status, fields, body = "200 OK", "Session: 1\r\n", ""
                if method == b"DESCRIBE":
                    body = SESSION_DESCRIPTION
                    fields = f"Content-Type: application/sdp\r\nContent-Length: {len(body)}\r\n"
                elif method == b"SETUP" and "TCP" in headers.get("Transport", ""):
                    fields += "Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n"
                elif method == b"SETUP":
                    status = "461 Unsupported Transport"
                self.wfile.write(
                    f"RTSP/1.0 {status}\r\nCSeq: {headers['CSeq']}\r\n{fields}\r\n{body}".encode()
                )
                if method == b"PLAY":
                    self._stream_video()
                    return

    def _stream_video(self) -> None:
        encoder, fps = av.CodecContext.create("libx264", "w"), self.server.fps
        assert isinstance(encoder, av.VideoCodecContext)
        encoder.width, encoder.height = self.server.image_size
        encoder.pix_fmt, encoder.options = "yuv420p", dict(ENCODER_OPTIONS)
        encoder.time_base, encoder.framerate = Fraction(1, RTP_CLOCK_RATE), Fraction(fps)
        started_at, sequence_numbers = time.monotonic(), itertools.count()
        while not self.server.stop_event.wait((started_at - time.monotonic()) % (1 / fps)):
            timestamp = round((time.monotonic() - started_at) * RTP_CLOCK_RATE)
            frame = av.VideoFrame.from_ndarray(self.server.capture_image(), "bgr24")
            frame.pts = timestamp
            payloads = list(_split_access_unit(b"".join(map(bytes, encoder.encode(frame)))))
            data = b""
            for index, payload in enumerate(payloads, 1):
                marker = 0x80 * (index == len(payloads))
                header = 0x80, marker | PAYLOAD_TYPE, next(sequence_numbers) % 2**16, timestamp % 2**32, 1
                data += struct.pack("!cBHBBHII", b"$", 0, 12 + len(payload), *header) + payload
            self.wfile.write(data)


def _split_access_unit(access_unit: bytes) -> Iterator[bytes]:
    """Yield the RTP payloads (RFC 6184) of an Annex B `access_unit`."""
    for unit in filter(None, (part.rstrip(b"\0") for part in access_unit.split(b"\0\0\1"))):
        if len(unit) <= MAX_PAYLOAD_BYTES:
            yield unit
            continue
        for start in range(1, len(unit), MAX_PAYLOAD_BYTES):
            end = start + MAX_PAYLOAD_BYTES
            flags = 0x80 * (start == 1) | 0x40 * (end >= len(unit))
            yield bytes([unit[0] & 0xE0 | FRAGMENT_TYPE, flags | unit[0] & 0x1F]) + unit[start:end]
