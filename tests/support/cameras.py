"""Simulated network cameras on loopback: MJPEG over HTTP or HTTPS, and digest authentication for RTSP."""

import hashlib
import re
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from socketserver import StreamRequestHandler
from typing import NamedTuple

import cv2
import numpy as np
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

CAMERA_PASSWORD = "SECRET"
JPEG = cv2.imencode(".jpg", np.full((48, 64, 3), 255, np.uint8))[1].tobytes()
HASH_NAMES = {"MD5": "md5", "SHA-256": "sha256", "SHA-512-256": "sha512_256"}


class CertificateFile(NamedTuple):
    """A PEM file at `path` that holds a certificate and its key."""

    path: object
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    @property
    def fingerprint(self):
        return self.certificate.fingerprint(hashes.SHA256()).hex(":").upper()


def write_certificate(path, common_name, *, address=None, issuer=None, is_ca=False, valid_days=1):
    """Write a certificate, self-signed unless `issuer` is given. `address` is its alternative name."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])
    builder = x509.CertificateBuilder(
        issuer.certificate.subject if issuer else subject,
        subject,
        key.public_key(),
        x509.random_serial_number(),
        now - timedelta(days=10),
        now + timedelta(days=valid_days),
    ).add_extension(x509.BasicConstraints(is_ca, None), critical=True)
    if address:
        names = x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))])
        builder = builder.add_extension(names, critical=False)
    certificate = builder.sign(issuer.key if issuer else key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    key_pem = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + key_pem)
    return CertificateFile(path, certificate, key)


def format_digest_challenge(algorithm):
    return f'Digest realm="camera", nonce="0123456789", qop="auth", algorithm={algorithm}'


def is_digest_valid(authorization, method, algorithms):
    """Return True if `authorization` proves CAMERA_PASSWORD with one of `algorithms` (RFC 7616)."""
    fields = dict(re.findall(r'(\w+)="?([^",\r\n]*)', authorization))
    algorithm = fields.get("algorithm", "MD5")
    if "response" not in fields or algorithm not in algorithms or algorithm not in HASH_NAMES:
        return False

    def compute_hash(*parts):
        return hashlib.new(HASH_NAMES[algorithm], ":".join(parts).encode()).hexdigest()

    return fields["response"] == compute_hash(
        compute_hash("admin", "camera", CAMERA_PASSWORD),
        *(fields.get(name, "") for name in ("nonce", "nc", "cnonce", "qop")),
        compute_hash(method, fields["uri"]),
    )


class HttpCameraHandler(BaseHTTPRequestHandler):
    """Serves MJPEG at /video, one JPEG at any other path, and a redirect to the server's `redirect_url`."""

    def do_GET(self):
        server, authorization = self.server, self.headers.get("Authorization", "")
        server.authorizations.append(authorization)
        if server.algorithms and not is_digest_valid(authorization, "GET", server.algorithms):
            challenges = [("WWW-Authenticate", format_digest_challenge(name)) for name in server.algorithms]
            self._send_headers(401, *challenges)
        elif self.path == "/redirect":
            self._send_headers(302, ("Location", server.redirect_url))
        elif self.path == "/video":
            self._send_headers(200, ("Content-Type", "multipart/x-mixed-replace; boundary=frame"))
            header = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(JPEG)}\r\n\r\n".encode()
            with suppress(OSError):
                while not server.stop_event.wait(0.005):
                    self.wfile.write(header + JPEG + b"\r\n")
        else:
            length_headers = [] if "unsized" in self.path else [("Content-Length", len(JPEG))]
            self._send_headers(200, ("Content-Type", "image/jpeg"), *length_headers)
            self.wfile.write(JPEG)

    def _send_headers(self, status, *headers):
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()

    def log_message(self, *_):
        pass


class RtspDigestHandler(StreamRequestHandler):
    """Forwards the requests that have a valid digest to the RTSP server at the server's `upstream_port`."""

    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.upstream_port)) as upstream:
            threading.Thread(target=self._forward_responses, args=(upstream,), daemon=True).start()
            with suppress(OSError):
                while first_byte := self.rfile.read(1):
                    if first_byte == b"$":  # an interleaved RTCP packet
                        self.rfile.read(int.from_bytes(self.rfile.read(3)[1:]))
                    else:
                        self._handle_request(first_byte + self._read_headers(), upstream)
                upstream.shutdown(socket.SHUT_RDWR)

    def _read_headers(self):
        return b"".join(iter(lambda: self.rfile.readline().removeprefix(b"\r\n"), b""))

    def _handle_request(self, request, upstream):
        text, algorithms = request.decode(), self.server.algorithms
        authorization = "".join(re.findall(r"Authorization: .*\n", text))
        self.server.authorizations.append(authorization)
        if is_digest_valid(authorization, text.split()[0], algorithms):
            upstream.sendall(f"{text.replace(authorization, '')}\r\n".encode())
            return
        challenges = "".join(f"WWW-Authenticate: {format_digest_challenge(name)}\r\n" for name in algorithms)
        sequence_header = re.search(r"CSeq: .*\n", text)[0]
        self.wfile.write(f"RTSP/1.0 401 Unauthorized\r\n{sequence_header}{challenges}\r\n".encode())

    def _forward_responses(self, upstream):
        with suppress(OSError):
            while data := upstream.recv(65536):
                self.connection.sendall(data)


@contextmanager
def run_camera(handler=HttpCameraHandler, *, certificate=None, algorithms=(), **attributes):
    """Yield a server with `attributes`. Its `authorizations` lists that header of each request."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        vars(server).update(
            attributes, algorithms=algorithms, authorizations=[], stop_event=threading.Event()
        )
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate.path)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.stop_event.set()
            server.shutdown()
