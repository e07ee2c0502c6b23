"""A simulated pan-tilt-zoom camera, served on loopback over ONVIF and RTSP without a login."""

import itertools
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from xml.etree.ElementTree import Element, ParseError, fromstring
from xml.sax.saxutils import escape

from numpy.random import default_rng

from edge_node.capture.frame import Image
from edge_node.ptz.controller import Velocity
from shared.ptz import PtzPosition
from skypicket.lab.simulation.background import FAIR_WEATHER
from skypicket.lab.simulation.flights import FlyingObject
from skypicket.lab.simulation.ptz_head import SimulatedHead, render_view
from skypicket.lab.simulation.rtsp_server import RtspServer
from skypicket.lab.simulation.sky_dome import SkyDome

MAX_REQUEST_BYTES = 65_536
SHUTDOWN_POLL_SECONDS = 0.1
_NAMESPACES = {
    "device": "http://www.onvif.org/ver10/device/wsdl",
    "media": "http://www.onvif.org/ver10/media/wsdl",
    "ptz": "http://www.onvif.org/ver20/ptz/wsdl",
}
_ENVELOPE = (
    '<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope"'
    ' xmlns:tt="http://www.onvif.org/ver10/schema"><s:Body>{}</s:Body></s:Envelope>'
)
_FAULT = (
    "<s:Fault><s:Code><s:Value>s:Sender</s:Value></s:Code>"
    '<s:Reason><s:Text xml:lang="en">{}</s:Text></s:Reason></s:Fault>'
)
_DATE_AND_TIME = (
    "<SystemDateAndTime><tt:DateTimeType>NTP</tt:DateTimeType><tt:DaylightSavings>false</tt:DaylightSavings>"
    "<tt:UTCDateTime><tt:Time><tt:Hour>%H</tt:Hour><tt:Minute>%M</tt:Minute><tt:Second>%S</tt:Second>"
    "</tt:Time><tt:Date><tt:Year>%Y</tt:Year><tt:Month>%m</tt:Month><tt:Day>%d</tt:Day></tt:Date>"
    "</tt:UTCDateTime></SystemDateAndTime>"
)
_PROFILE = (
    '<Profiles token="main"><tt:Name>Main stream</tt:Name><tt:VideoEncoderConfiguration token="encoder">'
    "<tt:Name>encoder</tt:Name><tt:UseCount>1</tt:UseCount><tt:Encoding>H264</tt:Encoding><tt:Resolution>"
    "<tt:Width>{0.width}</tt:Width><tt:Height>{0.height}</tt:Height></tt:Resolution>"
    '<tt:Quality>5</tt:Quality></tt:VideoEncoderConfiguration><tt:PTZConfiguration token="ptz">'
    "<tt:Name>ptz</tt:Name><tt:UseCount>1</tt:UseCount><tt:NodeToken>head</tt:NodeToken>"
    "</tt:PTZConfiguration></Profiles>"
)
_STATUS = (
    '<PTZStatus><tt:Position><tt:PanTilt x="{0.pan:.6f}" y="{0.tilt:.6f}"/><tt:Zoom x="{0.zoom:.6f}"/>'
    "</tt:Position><tt:UtcTime>{1:%Y-%m-%dT%H:%M:%SZ}</tt:UtcTime></PTZStatus>"
)


class SimulatedPtzCamera:
    """Serves `head` in real time. `get_flights` takes the scene time: 0 at monotonic `started_at`."""

    def __init__(
        self, head: SimulatedHead, get_flights: Callable[[float], Sequence[FlyingObject]], started_at: float
    ) -> None:
        self.onvif_address = self.stream_url = ""  # Set by `run_servers`.
        self._head, self._get_flights, self._started_at = head, get_flights, started_at
        self._sky = SkyDome(FAIR_WEATHER, default_rng(0))
        self._presets: dict[str, tuple[str, PtzPosition]] = {}  # (name, position) by token
        self._preset_tokens = map(str, itertools.count(1))
        self._lock = threading.Lock()

    @contextmanager
    def run_servers(self, fps: int) -> Iterator[None]:
        camera, answer_request = self._head.camera, self._answer_request

        class OnvifHandler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                length = min(int(self.headers.get("Content-Length", 0)), MAX_REQUEST_BYTES)
                status, body = answer_request(self.rfile.read(length))
                self.send_response_only(status)  # Unlike `send_response`, it does not log the request.
                self.send_header("Content-Type", "application/soap+xml; charset=utf-8")
                self.end_headers()
                self.wfile.write(_ENVELOPE.format(body).encode())

        with (
            ThreadingHTTPServer(("127.0.0.1", 0), OnvifHandler) as onvif_server,
            RtspServer(self._capture_image, (camera.width, camera.height), fps) as rtsp_server,
        ):
            self.onvif_address, self.stream_url = f"127.0.0.1:{onvif_server.server_port}", rtsp_server.url
            for server in (onvif_server, rtsp_server):
                threading.Thread(
                    target=server.serve_forever, args=(SHUTDOWN_POLL_SECONDS,), daemon=True
                ).start()
            try:
                yield
            finally:
                rtsp_server.stop_event.set()
                rtsp_server.shutdown()
                onvif_server.shutdown()

    def _capture_image(self) -> Image:
        with self._lock:
            scene_time = time.monotonic() - self._started_at - self._head.config.video_latency_seconds
            camera = self._head.get_camera_at(scene_time)
        return render_view(camera, self._sky, self._get_flights(scene_time), scene_time).image

    def _answer_request(self, request: bytes) -> tuple[int, str]:
        """Return the HTTP status and the SOAP body."""
        try:
            (operation,) = fromstring(request).iterfind("{*}Body/*")
            namespace, name = operation.tag[1:].split("}")
            with self._lock:
                content = self._run_operation(name, operation, time.monotonic() - self._started_at)
        except (ParseError, ValueError) as error:
            return 400, _FAULT.format(escape(str(error)))
        return 200, f'<{name}Response xmlns="{escape(namespace)}">{content}</{name}Response>'

    def _run_operation(self, name: str, operation: Element, now: float) -> str:
        position, token = self._head.read_position(now), operation.findtext("{*}PresetToken") or ""
        if name in ("GotoPreset", "RemovePreset") and token not in self._presets:
            raise ValueError(f"There is no preset with the token {token}")
        match name:
            case "GetSystemDateAndTime":
                return datetime.now(UTC).strftime(_DATE_AND_TIME)
            case "GetServices":
                return "".join(
                    f"<Service><Namespace>{namespace}</Namespace>"
                    f"<XAddr>http://{self.onvif_address}/onvif/{service}</XAddr></Service>"
                    for service, namespace in _NAMESPACES.items()
                )
            case "GetProfiles":
                return _PROFILE.format(self._head.camera)
            case "GetStreamUri":
                return f"<MediaUri><tt:Uri>{self.stream_url}</tt:Uri></MediaUri>"
            case "GetStatus":
                return _STATUS.format(position, datetime.now(UTC))
            case "GetPresets":
                return "".join(
                    f'<Preset token="{token}"><tt:Name>{escape(preset_name)}</tt:Name></Preset>'
                    for token, (preset_name, _) in self._presets.items()
                )
            case "SetPreset":
                token = token if token in self._presets else next(self._preset_tokens)
                self._presets[token] = operation.findtext("{*}PresetName") or token, position
                return f"<PresetToken>{token}</PresetToken>"
            case "RemovePreset":
                del self._presets[token]
            case "SetHomePosition":
                self._head.home_position = position
            case _:
                self._head.submit_move(self._parse_move(name, operation, token), now)
        return ""

    def _parse_move(self, name: str, operation: Element, preset_token: str) -> Velocity | PtzPosition:
        match name:
            case "Stop":
                return Velocity(0, 0, 0)
            case "ContinuousMove":
                return Velocity(**_parse_vector(operation))
            case "AbsoluteMove":
                return PtzPosition(**_parse_vector(operation))
            case "GotoPreset":
                return self._presets[preset_token][1]
            case "GotoHomePosition":
                return self._head.home_position
        raise ValueError(f"The operation {name} is not supported")


def _parse_vector(operation: Element) -> dict[str, float]:
    attributes = {element.tag.split("}")[-1]: element.attrib for element in operation.iterfind("*/*")}
    axes = {"pan": ("PanTilt", "x"), "tilt": ("PanTilt", "y"), "zoom": ("Zoom", "x")}
    return {axis: float(attributes.get(tag, {}).get(name, 0)) for axis, (tag, name) in axes.items()}
