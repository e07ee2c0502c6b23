"""Verification of a camera's certificate by its fingerprint, and diagnosis of a failed verification.

FFmpeg verifies a certificate against a CA, but cannot pin one. A typical self-signed camera certificate has
expired or names no valid host, so a pinned camera is reached through a relay that terminates TLS. The ONVIF
library verifies no certificate, so it always uses the relay.
"""

import hashlib
import select
import socket
import socketserver
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import certifi

from shared.errors import UserError
from shared.tls import convert_trusted_certificates, create_verifying_context

RELAY_HOST = "127.0.0.1"
RELAY_BUFFER_BYTES = 65_536  # At least one TLS record, so that no decrypted data remains pending.
RELAY_POLL_SECONDS = 0.05


def get_default_ca_path() -> Path:
    """Return the system's CA file, or else certifi's. PyAV's FFmpeg knows only Red Hat's location."""
    return Path(ssl.get_default_verify_paths().cafile or certifi.where())


def validate_ca_file(path: Path) -> None:
    """Raise `UserError` unless `path` holds a PEM certificate."""
    try:
        ssl.create_default_context(cafile=path)
    except ssl.SSLError:
        raise UserError(f"tls_ca {path} holds no PEM certificate") from None
    except OSError as error:
        raise UserError(f"tls_ca {path} cannot be read: {error.strerror}") from None


@dataclass(frozen=True)
class TlsEndpoint:
    """A camera's TLS port. `name` identifies it in errors; `timeout` is in seconds."""

    name: str
    host: str
    port: int
    timeout: float

    def connect_verified(self, ca_path: Path) -> ssl.SSLSocket:
        """Connect, or raise `UserError` with the cause and the fingerprint if `ca_path` does not verify."""
        ca_pem = ca_path.read_text(encoding="ascii", errors="ignore")  # Comments may have other characters.
        context = create_verifying_context(convert_trusted_certificates(ca_pem))
        try:
            return self._connect(context)
        except ssl.SSLCertVerificationError as error:
            with self._connect(_create_unverified_context()) as connection:
                fingerprint = _get_fingerprint(connection)
            raise UserError(
                f"{self.name} has an untrusted certificate ({error.verify_message.rstrip('.')}): set"
                f" tls_ca, or if the camera shows this SHA-256, tls_fingerprint {fingerprint}"
            ) from None

    def connect_pinned(self, fingerprint: str) -> ssl.SSLSocket:
        """Connect, or raise `UserError` unless the certificate's SHA-256 is `fingerprint` (lower case)."""
        connection = self._connect(_create_unverified_context())
        if (actual_fingerprint := _get_fingerprint(connection)) != fingerprint:
            connection.close()
            raise UserError(
                f"{self.name} has a certificate that does not match tls_fingerprint: it was renewed, or the"
                f" connection is intercepted. Its SHA-256 is {actual_fingerprint}"
            )
        return connection

    @contextmanager
    def open_relay(self, fingerprint: str | None) -> Iterator[int]:
        """Yield a port on RELAY_HOST that forwards each connection to the camera over TLS.

        The certificate must have `fingerprint` or, if that is None, be verified by the system's CAs.
        """
        connect = (
            partial(self.connect_pinned, fingerprint)
            if fingerprint
            else partial(self.connect_verified, get_default_ca_path())
        )
        connect().close()  # The relay's threads cannot report a failure.
        timeout = self.timeout

        class RelayHandler(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                with suppress(OSError, UserError), connect() as camera:
                    _forward_data(self.request, camera, timeout)

        with socketserver.ThreadingTCPServer((RELAY_HOST, 0), RelayHandler) as server:
            server.daemon_threads = True
            threading.Thread(
                target=server.serve_forever, args=(RELAY_POLL_SECONDS,), name="tls-relay", daemon=True
            ).start()
            try:
                yield server.server_address[1]
            finally:
                server.shutdown()

    def _connect(self, context: ssl.SSLContext) -> ssl.SSLSocket:
        context.set_ciphers("DEFAULT")  # Python's default excludes the only ciphers of many cameras.
        with socket.create_connection((self.host, self.port), self.timeout) as connection:
            try:
                return context.wrap_socket(connection, server_hostname=self.host)
            except ssl.SSLCertVerificationError:
                raise
            except ssl.SSLError as error:
                raise UserError(
                    f"{self.name} failed the TLS handshake ({error.reason}): check that port {self.port}"
                    " serves TLS 1.2 or later"
                ) from None


def _create_unverified_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _get_fingerprint(connection: ssl.SSLSocket) -> str:
    return hashlib.sha256(connection.getpeercert(binary_form=True) or b"").hexdigest()


def _forward_data(client: socket.socket, camera: ssl.SSLSocket, timeout: float) -> None:
    """Copy data in both directions until either side closes. One thread: an SSL socket is not thread-safe."""
    while True:
        for sender in select.select([client, camera], [], [])[0]:
            camera.setblocking(False)
            try:
                data = sender.recv(RELAY_BUFFER_BYTES)
            except ssl.SSLWantReadError:  # A partial record, or a session ticket.
                continue
            if not data:
                return
            camera.settimeout(timeout)
            (client if sender is camera else camera).sendall(data)
