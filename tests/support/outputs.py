"""Real receivers on loopback, and a driver that runs an output's delivery worker step by step."""

import json
import socket
import ssl
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.support.network import find_free_port
from tests.support.polling import wait_until
from workstation.clock import get_utc_now
from workstation.services.outputs.delivery_queue import enqueue_changes
from workstation.workers.outputs.dispatcher import create_output_worker

SECRET_TOKEN = "s3cr3t-t0ken"


@dataclass
class RecordedRequest:
    method: str
    path: str
    headers: dict
    body: bytes
    received_at: float = field(default_factory=time.time)

    @property
    def json(self):
        return json.loads(self.body)


class HttpReceiver(ThreadingHTTPServer):
    """An HTTP server that records requests, and sends `queued_responses` and then `default_response`.

    A response is a status code, or "trickle" for headers that are sent slowly and never end.
    """

    def __init__(self, tls_context=None):
        super().__init__(("127.0.0.1", 0), _RecordingHandler)
        if tls_context:
            self.socket = tls_context.wrap_socket(self.socket, server_side=True)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if tls_context else 'http'}://{self.address}/{SECRET_TOKEN}"
        self.requests, self.queued_responses, self.default_response = [], [], 204
        self.stop_event = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.stop_event.set()
        self.shutdown()
        self.server_close()

    @property
    def notification_types(self):
        return [request.json["type"].removeprefix("alarm.") for request in self.requests]


class _RecordingHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        receiver = self.server
        response = (
            receiver.queued_responses.pop(0) if receiver.queued_responses else receiver.default_response
        )
        receiver.requests.append(RecordedRequest(self.command, self.path, dict(self.headers), body))
        if response == "trickle":
            with suppress(OSError):
                self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
                while not receiver.stop_event.wait(0.05):
                    self.wfile.write(b"z")
            return
        self.send_response(response)
        self.send_header("WWW-Authenticate", 'Digest realm="relay", nonce="1", qop="auth", algorithm=SHA-256')
        self.send_header("Location", "/redirected")
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_GET = do_PUT = do_POST

    def log_message(self, *_):
        pass


class SelfSignedCertificate:
    """A self-signed certificate and its key."""

    def __init__(self, hostname, directory):
        self.key, now = ec.generate_private_key(ec.SECP256R1()), get_utc_now()
        subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, hostname)])
        validity_margin = timedelta(days=1)
        builder = x509.CertificateBuilder(
            subject, subject, self.key.public_key(), 1, now - validity_margin, now + validity_margin
        )
        builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(hostname)]), critical=False)
        self.certificate = builder.sign(self.key, hashes.SHA256())
        self.certificate_pem = self.certificate.public_bytes(Encoding.PEM).decode()
        self.pem = (
            self.certificate_pem
            + self.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
        )
        self.pem_path = directory / f"{hostname}.pem"
        self.pem_path.write_text(self.pem)

    def create_server_context(self, client_certificate=None):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.pem_path)
        if client_certificate:
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(cadata=client_certificate.certificate_pem)
        return context


class ThirdPartyBroker:
    """A Mosquitto broker like Home Assistant's: one user, and no persistence across restarts."""

    def __init__(self, find_executable, directory, certificate):
        self.port, self.tls_port = find_free_port(), find_free_port()
        password_path, self._config_path = directory / "passwords", directory / "mosquitto.conf"
        subprocess.run(
            [find_executable("mosquitto_passwd"), "-c", "-b", password_path, "ha", SECRET_TOKEN], check=True
        )
        self._config_path.write_text(
            f"user root\npassword_file {password_path}\nset_tcp_nodelay true\n"
            f"listener {self.port} 127.0.0.1\n"
            f"listener {self.tls_port} 127.0.0.1\ncertfile {certificate.pem_path}\n"
            f"keyfile {certificate.pem_path}\n"
        )
        self._executable = find_executable("mosquitto")

    def start(self):
        """Start the broker and wait until it listens."""
        self._process = subprocess.Popen(
            [self._executable, "-c", self._config_path], stderr=subprocess.DEVNULL
        )
        wait_until(self._is_listening)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def _is_listening(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.tls_port)):
            return True
        return False


class OutputDriver:
    """Create an output on a `WorkstationFixture`. Its delivery worker runs only in `run_worker`."""

    def __init__(self, site, target, name=None, **filter_fields):
        output = site.post_json("outputs", name=name or target["kind"], target=target, filter=filter_fields)
        self.site, self.id, self.secret = site, output["id"], output["secret"]
        self.path = f"/api/v1/outputs/{self.id}"
        self.problems = []
        self.recreate_worker()

    def recreate_worker(self):
        context = replace(self.site.app_state.outputs.context, get_problems=lambda: self.problems)
        self.worker = create_output_worker(self.id, context)

    def run_worker(self, iteration_count=1):
        with self.site.database.begin_write_transaction() as session:
            while not enqueue_changes(session, self.site.now):
                pass
        for _ in range(iteration_count):
            self.worker.wake_up()
            self.worker.run_once()

    def flush_queue(self):
        wait_until(lambda: self.run_worker() or not self.details["waiting"])

    def send_test_notification(self):
        """Queue and attempt a test delivery; return its (state, detail)."""
        test_delivery = self.site.post_json(f"outputs/{self.id}/test")
        self.run_worker()
        return next(
            (delivery["state"], delivery["detail"])
            for delivery in self.deliveries
            if delivery["id"] == test_delivery["id"]
        )

    def update_output(self, **fields):
        return self.site.api.patch(self.path, json=fields)

    @property
    def details(self):
        return self.site.api.get(self.path).json()

    @property
    def deliveries(self):
        """The output's deliveries, oldest first."""
        return self.site.list_items(f"outputs/{self.id}/deliveries", limit=1000)[::-1]
