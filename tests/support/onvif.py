"""A simulated ONVIF camera on loopback: its device and media services, its video, and WS-Discovery."""

import base64
import hashlib
import itertools
import re
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler

import cv2

from edge_node.ptz import discovery
from tests.support.cameras import CAMERA_PASSWORD
from tests.support.scenes import SKY, add_noise

ENVELOPE = """<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope"
 xmlns:a="http://schemas.xmlsoap.org/ws/2004/08/addressing"
 xmlns:d="http://schemas.xmlsoap.org/ws/2005/04/discovery"
 xmlns:dn="http://www.onvif.org/ver10/network/wsdl" xmlns:ter="http://www.onvif.org/ver10/error"
 xmlns:tds="http://www.onvif.org/ver10/device/wsdl" xmlns:trt="http://www.onvif.org/ver10/media/wsdl"
 xmlns:tt="http://www.onvif.org/ver10/schema"><s:Header>{header}</s:Header><s:Body>{body}</s:Body></s:Envelope>"""
PROFILE = """<trt:Profiles token="{0}"><tt:Name>{0} stream</tt:Name><tt:VideoEncoderConfiguration token="e">
<tt:Name>e</tt:Name><tt:UseCount>1</tt:UseCount><tt:Encoding>JPEG</tt:Encoding>
<tt:Resolution><tt:Width>{1}</tt:Width><tt:Height>{2}</tt:Height></tt:Resolution><tt:Quality>5</tt:Quality>
</tt:VideoEncoderConfiguration></trt:Profiles>"""
RESPONSES = {
    "GetSystemDateAndTime": """<tds:SystemDateAndTime><tt:DateTimeType>Manual</tt:DateTimeType>
<tt:DaylightSavings>false</tt:DaylightSavings><tt:UTCDateTime>
<tt:Time><tt:Hour>0</tt:Hour><tt:Minute>0</tt:Minute><tt:Second>0</tt:Second></tt:Time>
<tt:Date><tt:Year>2001</tt:Year><tt:Month>1</tt:Month><tt:Day>1</tt:Day></tt:Date>
</tt:UTCDateTime></tds:SystemDateAndTime>""",
    "GetServices": """<tds:Service><tds:Namespace>http://www.onvif.org/ver10/media/wsdl</tds:Namespace>
<tds:XAddr>http://{host}/onvif/media</tds:XAddr></tds:Service>""",
    "GetProfiles": PROFILE.format("sub", 320, 180) + PROFILE.format("main", 640, 360),
    "GetStreamUri": "<trt:MediaUri><tt:Uri>http://admin:{password}@{host}/{token}</tt:Uri></trt:MediaUri>",
}
NOT_AUTHORIZED_FAULT = """<s:Fault><s:Code>
<s:Value>s:Sender</s:Value><s:Subcode><s:Value>ter:NotAuthorized</s:Value>
</s:Subcode></s:Code><s:Reason><s:Text xml:lang="en">Denied</s:Text></s:Reason></s:Fault>"""
PROBE_MATCH_HEADER = """<a:MessageID>urn:uuid:1</a:MessageID><a:RelatesTo>urn:uuid:0</a:RelatesTo>
<a:Action>http://schemas.xmlsoap.org/ws/2005/04/discovery/ProbeMatch</a:Action>"""  # Misspelt, as by ipycam.
PROBE_MATCH = """<d:ProbeMatches><d:ProbeMatch><a:EndpointReference><a:Address>urn:uuid:2</a:Address>
</a:EndpointReference><d:Types>dn:NetworkVideoTransmitter</d:Types>
<d:Scopes>onvif://www.onvif.org/name/Gate%20%3Cb%3E onvif://www.onvif.org/hardware/C-200</d:Scopes>
<d:XAddrs>{addresses}</d:XAddrs><d:MetadataVersion>1</d:MetadataVersion></d:ProbeMatch></d:ProbeMatches>"""


class OnvifCameraHandler(BaseHTTPRequestHandler):
    """For `run_camera`. Its clock is in 2001. GET streams MJPEG, and records the `Authorization` header."""

    def do_POST(self):
        request = self.rfile.read(int(self.headers["Content-Length"])).decode()
        operation = re.search(r"Body><\w+:(\w+)", request)[1]
        status, body = 400, NOT_AUTHORIZED_FAULT
        if operation == "GetSystemDateAndTime" or _has_valid_token(request):
            tag = f"{'trt' if self.path == '/onvif/media' else 'tds'}:{operation}Response"
            fields = {"host": self.headers["Host"], "token": _get_text(request, "ProfileToken")}
            status, body = (
                200,
                f"<{tag}>{RESPONSES[operation].format(password=CAMERA_PASSWORD, **fields)}</{tag}>",
            )
        self._send_headers(status, "application/soap+xml")
        self.wfile.write(ENVELOPE.format(header="", body=body).encode())

    def do_GET(self):
        self.server.authorizations.append(authorization := self.headers.get("Authorization"))
        if authorization != f"Basic {base64.b64encode(f'admin:{CAMERA_PASSWORD}'.encode()).decode()}":
            return self._send_headers(401, "text/plain")
        self._send_headers(200, "multipart/x-mixed-replace; boundary=frame")
        with suppress(OSError):
            for index in itertools.takewhile(
                lambda _: not self.server.stop_event.wait(0.2), itertools.count()
            ):
                jpeg = cv2.imencode(".jpg", add_noise(SKY, index))[1].tobytes()
                header = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                self.wfile.write(header.encode() + jpeg + b"\r\n")
        return None

    def _send_headers(self, status, content_type):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("WWW-Authenticate", 'Basic realm="camera"')
        self.end_headers()

    def log_message(self, *_):
        pass


def _get_text(xml, tag):
    return "".join(re.findall(rf":{tag}\b[^>]*>([^<]*)</", xml)[:1])


def _has_valid_token(request):
    nonce, created = base64.b64decode(_get_text(request, "Nonce")), _get_text(request, "Created")
    digest = hashlib.sha1(nonce + created.encode() + CAMERA_PASSWORD.encode()).digest()
    return created.startswith("2001") and _get_text(request, "Password") == base64.b64encode(digest).decode()


def format_probe_match(*addresses):
    return ENVELOPE.format(header=PROBE_MATCH_HEADER, body=PROBE_MATCH.format(addresses=" ".join(addresses)))


@contextmanager
def answer_probes(monkeypatch, *answers):
    """Confine discovery to loopback and to a port of this responder, which sends `answers` to each probe."""

    def serve_probes():
        with suppress(OSError):
            while (datagram := responder.recvfrom(65_535))[0]:
                for answer in answers if b"NetworkVideoTransmitter" in datagram[0] else ():
                    responder.sendto(answer.encode(), datagram[1])

    group = discovery.MULTICAST_ENDPOINT[0]
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as responder:
        responder.bind((group, 0))
        membership = socket.inet_aton(group) + socket.inet_aton("127.0.0.1")
        responder.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
        monkeypatch.setattr(discovery, "list_interface_addresses", lambda: ["127.0.0.1"])
        monkeypatch.setattr(discovery, "MULTICAST_ENDPOINT", responder.getsockname())
        monkeypatch.setattr(discovery, "PROBE_INTERVAL_SECONDS", 0.3)
        threading.Thread(target=serve_probes, daemon=True).start()
        yield
        with suppress(OSError):  # It raises for an unconnected socket, but wakes the thread.
            responder.shutdown(socket.SHUT_RD)
