"""The site's certificate authority (CA), the server certificate that it issues, and server TLS contexts."""

import logging
import ssl
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from shared.errors import UserError
from shared.files import read_or_create_file, write_if_changed, write_private_file
from workstation.db.secret_key import (
    CA_RELATIVE_PATH,
    ENCRYPTED_PEM_MARKER,
    SecretKey,
    SecretKeyError,
    ensure_secret_key,
    load_secret_key,
)
from workstation.server.certificates import (
    CertificateAndKey,
    create_ca,
    issue_constrained_ca_certificate,
    issue_link_certificate,
    issue_server_certificate,
    list_permitted_subtrees,
    parse_general_name,
)

log = logging.getLogger(__name__)

CERTIFICATE_RENEWAL_MARGIN = timedelta(days=90)
PEM = serialization.Encoding.PEM


class CertificateStore:
    """The CA and server certificates under `data_dir`.

    Each private key is in the same file as its certificate, so that the pair is replaced atomically. The
    CA's key is encrypted with the site's secret key.
    """

    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir
        self._directory = data_dir / "tls"
        self._ca_path = data_dir / CA_RELATIVE_PATH  # Also has the link certificates, newest first.
        # The CA's certificate twice, without its key. Only browsers need name constraints: a broker's client
        # trusts the CA for that broker alone, and must keep trusting it when the site's names change.
        self.ca_certificate_path = self._directory / "site-ca.crt"
        self.broker_ca_path = self._directory / "broker-ca.crt"
        self.server_pem_path = self._directory / "server.pem"

    def get_ca_certificate_pem(self) -> str:
        """Return the CA certificate that nodes trust, creating the CA on first use."""
        return self._load_or_create_ca()[0].public_bytes(PEM).decode()

    def verify_secret_key(self) -> None:
        """Raise SecretKeyError if the site has an encrypted CA that its secret key cannot decrypt."""
        if self._ca_path.exists() and ENCRYPTED_PEM_MARKER.encode() in self._ca_path.read_bytes():
            self._load_or_create_ca()

    def ensure_server_certificate(self, names: Iterable[str], now: datetime) -> None:
        """Issue a new server certificate, unless the current one covers `names` and is valid at `now`.

        A certificate within `CERTIFICATE_RENEWAL_MARGIN` of expiry, or from another CA key, is also replaced.
        """
        self._ensure_certificates([parse_general_name(name) for name in dict.fromkeys(names)], now)

    def rotate_ca(self, now: datetime) -> None:
        """Replace the keys of the CA and the server. Clients of an earlier CA key can still verify the chain.

        Raises UserError if the site has no server certificate.
        """
        if (server_certificate := _read_certificate(self.server_pem_path)) is None:
            raise UserError(
                f"The site has no certificate in {self._directory}, so there is nothing to rotate"
            )
        old_ca = self._load_or_create_ca()
        new_ca = create_ca(old_ca[0].subject)
        links_pem = issue_link_certificate(old_ca, new_ca).public_bytes(PEM) + self._read_links_pem()
        write_private_file(
            self._ca_path, _encode_pem(new_ca, ensure_secret_key(self._data_dir)).encode() + links_pem
        )
        self._ensure_certificates(_get_subject_names(server_certificate), now)

    def _ensure_certificates(self, names: list[x509.GeneralName], now: datetime) -> None:
        ca = self._load_or_create_ca()
        if not self._is_server_certificate_valid(names, ca[0], now):
            server_pem = _encode_pem(issue_server_certificate(names, ca, now)).encode()
            write_private_file(self.server_pem_path, server_pem + self._read_links_pem())
        write_if_changed(self.broker_ca_path, ca[0].public_bytes(PEM))
        self._ensure_browser_certificate(names, ca)

    def _ensure_browser_certificate(self, names: list[x509.GeneralName], ca: CertificateAndKey) -> None:
        """Write `ca_certificate_path`, unless it has the key of `ca` and its constraints permit `names`."""
        certificate = _read_certificate(self.ca_certificate_path)
        if certificate and certificate.public_key() == ca[0].public_key():
            with suppress(x509.ExtensionNotFound):  # Version 0.1.0 wrote none.
                constraints = certificate.extensions.get_extension_for_class(x509.NameConstraints).value
                if set(list_permitted_subtrees(names)) <= set(constraints.permitted_subtrees or []):
                    return
                log.warning("The site has new names: install %s in browsers again", self.ca_certificate_path)
        write_private_file(
            self.ca_certificate_path, issue_constrained_ca_certificate(ca, names).public_bytes(PEM)
        )

    def _read_links_pem(self) -> bytes:
        _, *links = x509.load_pem_x509_certificates(self._ca_path.read_bytes())
        return b"".join(link.public_bytes(PEM) for link in links)

    def _load_or_create_ca(self) -> CertificateAndKey:
        pem = read_or_create_file(
            self._ca_path, lambda: _encode_pem(create_ca(), ensure_secret_key(self._data_dir))
        )
        return self._decode_ca(self._ca_path, pem)

    def _decode_ca(self, path: Path, pem: str) -> CertificateAndKey:
        """Decode `pem`, the content of `path`. If its key is plaintext, as in version 0.1.0, encrypt it."""
        if ENCRYPTED_PEM_MARKER in pem:
            try:
                return _decode_pem(pem.encode(), load_secret_key(self._data_dir, subject=path))
            except ValueError:
                raise SecretKeyError(self._data_dir, path) from None
        try:
            ca = _decode_pem(pem.encode())
        except ValueError:
            raise UserError(
                f"{path} is corrupt: restore it from a backup, since nodes trust no other CA"
            ) from None
        with suppress(OSError):  # A full disk must not prevent the start.
            write_private_file(path, _encode_pem(ca, ensure_secret_key(self._data_dir)).encode())
        return ca

    def _is_server_certificate_valid(
        self, names: list[x509.GeneralName], ca_certificate: x509.Certificate, now: datetime
    ) -> bool:
        try:
            certificate, _ = _decode_pem(self.server_pem_path.read_bytes())
            certificate.verify_directly_issued_by(ca_certificate)
        except FileNotFoundError, ValueError, InvalidSignature:
            return False
        is_current = (
            certificate.not_valid_before_utc
            <= now
            < certificate.not_valid_after_utc - CERTIFICATE_RENEWAL_MARGIN
        )
        return is_current and set(names) <= set(_get_subject_names(certificate))


def _read_certificate(path: Path) -> x509.Certificate | None:
    try:
        return x509.load_pem_x509_certificate(path.read_bytes())
    except FileNotFoundError, ValueError:
        return None


def _get_subject_names(certificate: x509.Certificate) -> list[x509.GeneralName]:
    return list(certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value)


def _encode_pem(certificate_and_key: CertificateAndKey, secret_key: SecretKey | None = None) -> str:
    certificate, key = certificate_and_key
    encryption = (
        serialization.BestAvailableEncryption(secret_key.text.encode())
        if secret_key
        else serialization.NoEncryption()
    )
    key_pem = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, encryption)
    return (certificate.public_bytes(PEM) + key_pem).decode()


def _decode_pem(pem: bytes, secret_key: SecretKey | None = None) -> CertificateAndKey:
    key = serialization.load_pem_private_key(pem, secret_key.text.encode() if secret_key else None)
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise ValueError("expected an elliptic curve private key")
    return x509.load_pem_x509_certificate(pem), key


def create_server_tls_context(certificate_path: Path, key_path: Path | None = None) -> ssl.SSLContext:
    """Return a context that reloads the files when they change, so that a renewal needs no restart.

    Without `key_path`, the key is read from `certificate_path`. Raises UserError if the pair is invalid.
    """

    def get_mtimes() -> list[int]:
        return [path.stat().st_mtime_ns for path in (certificate_path, key_path) if path]

    loaded_mtimes, context = get_mtimes(), _load_tls_context(certificate_path, key_path)

    def reload_if_changed(connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        nonlocal loaded_mtimes, context
        with suppress(OSError, UserError):  # Mid-replacement: keep the previous certificate and key.
            if (current_mtimes := get_mtimes()) != loaded_mtimes:
                loaded_mtimes, context = current_mtimes, _load_tls_context(certificate_path, key_path)
        connection.context = context

    context.sni_callback = reload_if_changed  # Called for every handshake, even without SNI.
    return context


def _load_tls_context(certificate_path: Path, key_path: Path | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        # Without `password`, OpenSSL prompts on the terminal for an encrypted key.
        context.load_cert_chain(certificate_path, key_path, password="")
    except ssl.SSLError:
        file_names = f"{certificate_path} and {key_path}" if key_path else certificate_path
        raise UserError(f"{file_names} must hold a PEM certificate and its key, with no passphrase") from None
    return context
