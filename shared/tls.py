"""Client-side trust in a private certificate authority (CA)."""

import base64
import hashlib
import logging
import re
import ssl
from pathlib import Path

from shared.files import write_private_file

log = logging.getLogger(__name__)

_TRUSTED_CERTIFICATE_PATTERN = re.compile(
    r"-----BEGIN TRUSTED CERTIFICATE-----([^-]*)-----END TRUSTED CERTIFICATE-----"
)


def convert_trusted_certificates(pem: str) -> str:
    """Return `pem` with each TRUSTED CERTIFICATE block, as in TAK's `ca-trusted.pem`, as a plain one.

    Such a block is a DER certificate followed by OpenSSL's trust settings. Raises ValueError for bad base64.
    """

    def convert_block(match: re.Match[str]) -> str:
        der = base64.b64decode(match[1])
        header_size = 2 + (int.from_bytes(der[1:2]) & 0x7F)  # The tag, then a length in DER's long form.
        return ssl.DER_cert_to_PEM_cert(der[: header_size + int.from_bytes(der[2:header_size])])

    return _TRUSTED_CERTIFICATE_PATTERN.sub(convert_block, pem)


def create_verifying_context(ca_pem: str | None) -> ssl.SSLContext:
    """Return a context that verifies the server's name and chain, against `ca_pem` or else the system's CAs.

    A private CA need not have the extensions that RFC 5280 requires: `openssl req -x509` omits Key Usage.
    """
    context = ssl.create_default_context(cadata=ca_pem)
    if ca_pem:
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


class CaKeyPin:
    """Makes a node follow the rotations of its CA's key, and distrust the keys that they replaced.

    After a rotation, the server's chain has a link certificate: the CA's new key, signed by its old one. The
    newest link seen is stored in `directory`, separately for each `ca_pem`, and later chains must include it.
    """

    def __init__(self, directory: Path, ca_pem: str) -> None:
        self._path = directory / f"ca-{hashlib.sha256(ca_pem.encode()).hexdigest()[:16]}.pin"

    def attach_to_context(self, context: ssl.SSLContext) -> None:
        """Apply the pin to every socket of `context`, at the end of its handshake."""
        verify_chain = self._verify_chain

        class PinnedSocket(ssl.SSLSocket):
            def do_handshake(self, block: bool = False) -> None:
                super().do_handshake(block)
                verify_chain(self.get_verified_chain())

        context.sslsocket_class = PinnedSocket

    def _verify_chain(self, chain: list[bytes]) -> None:
        """Check and advance the pin. `chain` is DER, from the server's certificate to the configured CA."""
        pinned_link = self._path.read_bytes() if self._path.exists() else None
        if pinned_link and pinned_link not in chain:
            error = ssl.SSLCertVerificationError()
            error.verify_message = (
                f"its CA key has been replaced. After restoring an older backup, delete {self._path}"
            )
            raise error
        if len(chain) > 2 and chain[1] != pinned_link and _is_self_issued(chain[1]):
            try:
                write_private_file(self._path, chain[1])
                log.info("The broker's CA has a new key. The previous one is no longer trusted")
            except OSError as write_error:  # A full disk must not stop alarms.
                log.warning("Cannot store the new key of the broker's CA: %s", write_error)


def _is_self_issued(der: bytes) -> bool:
    from cryptography import x509  # Slow to import, and needed only for a chain with an intermediate.

    certificate = x509.load_der_x509_certificate(der)
    return certificate.subject == certificate.issuer
