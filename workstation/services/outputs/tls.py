"""Convert uploaded certificate files to PEM, and build client TLS contexts from them."""

import base64
import ssl
import tempfile
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, pkcs12

from shared.errors import UserError
from shared.tls import convert_trusted_certificates, create_verifying_context
from workstation.schemas.outputs.targets import EmailTarget, HttpTarget, TcpTarget, TlsOptions

_PEM_HEADER = b"-----BEGIN "


def validate_connection_options(target: HttpTarget | TcpTarget | EmailTarget) -> dict[str, Any]:
    """Return `target` in its stored format, or raise UserError if its credentials are unusable."""
    if not target.is_encrypted and (target.ca or target.certificate):
        raise UserError("A CA or client certificate cannot be used without TLS")
    fields = target.model_dump()
    if fields.get("password") and not fields.get("username"):
        raise UserError("A password requires a user name")
    return fields | normalize_tls_options(target)


def normalize_tls_options(options: TlsOptions) -> dict[str, str | None]:
    """Return the TLS fields of `options` as unencrypted PEM, with the password removed.

    Raise UserError if a file cannot be decrypted or loaded.
    """
    password = options.certificate_password.encode() if options.certificate_password else None
    fields: dict[str, str | None] = {"certificate_password": None}
    for name, encoded_file, label in (
        ("ca", options.ca, "CA certificate"),
        ("certificate", options.certificate, "client certificate with its key"),
    ):
        try:
            fields[name] = encoded_file and _convert_to_pem(
                encoded_file, password, include_key=name == "certificate"
            )
            if encoded_file:
                create_client_tls_context(TlsOptions.model_validate({name: fields[name]}))
        except ValueError, TypeError, UnsupportedAlgorithm, ssl.SSLError:
            raise UserError(
                f"The {label} cannot be used. "
                "It must be a PEM or PKCS #12 file, with its password if encrypted"
            ) from None
    return fields


def create_client_tls_context(options: TlsOptions) -> ssl.SSLContext:
    """Return a verifying client context. The files in `options` must be unencrypted PEM."""
    context = create_verifying_context(options.ca)
    if options.certificate:
        with tempfile.TemporaryDirectory() as directory:  # `ssl` loads keys only from files.
            path = Path(directory, "client.pem")
            path.write_text(options.certificate)
            context.load_cert_chain(path)
    return context


def _convert_to_pem(encoded_file: str, password: bytes | None, *, include_key: bool) -> str:
    content = (
        encoded_file.encode() if _PEM_HEADER in encoded_file.encode() else base64.b64decode(encoded_file)
    )
    if _PEM_HEADER in content:
        chain = x509.load_pem_x509_certificates(
            convert_trusted_certificates(content.decode("latin-1")).encode()
        )
        key_password = password if b"ENCRYPTED" in content else None
        key = serialization.load_pem_private_key(content, key_password) if include_key else None
    else:
        key, leaf_certificate, ca_certificates = pkcs12.load_key_and_certificates(content, password)
        chain = [leaf_certificate, *ca_certificates] if leaf_certificate else ca_certificates
    if not chain:
        raise ValueError("The file contains no certificate")
    parts = [certificate.public_bytes(Encoding.PEM) for certificate in chain]
    if key and include_key:
        parts.append(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    return b"".join(parts).decode()
