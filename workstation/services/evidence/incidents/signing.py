"""The site's Ed25519 signing key, and the archive members that carry a signature.

The key is derived from the site's secret key. Every backup therefore restores it, all processes of a site
share it, and there is no second secret to protect.
"""

import hashlib
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from sqlalchemy import Engine

from workstation.db.encrypted_columns import require_column_key
from workstation.db.secret_key import SecretKey, SecretKeyError, ensure_secret_key
from workstation.schemas.incidents import SigningKeyResponse

MANIFEST_NAME = "manifest.json"
CHECKSUMS_NAME = "SHA256SUMS"  # Lists every member except itself and the signature.
SIGNATURE_NAME = "SHA256SUMS.sig"
PUBLIC_KEY_NAME = "signer.pem"

_KEY_DERIVATION_CONTEXT = b"skypicket incident signing"


def derive_signing_key(secret_key: SecretKey) -> Ed25519PrivateKey:
    seed = HKDF(SHA256(), 32, salt=None, info=_KEY_DERIVATION_CONTEXT).derive(secret_key.text.encode())
    return Ed25519PrivateKey.from_private_bytes(seed)


def find_signing_key(read_engine: Engine, data_dir: Path) -> Ed25519PrivateKey | None:
    """Return the site's signing key, or None if its secret key is lost. A new site's is created."""
    try:
        require_column_key(read_engine, data_dir)
        return derive_signing_key(ensure_secret_key(data_dir))
    except SecretKeyError:
        return None


def compute_key_fingerprint(public_key: Ed25519PublicKey) -> str:
    """Return the hexadecimal SHA-256 of the DER encoding of `public_key`."""
    return hashlib.sha256(
        public_key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    ).hexdigest()


def describe_signing_key(signing_key: Ed25519PrivateKey) -> SigningKeyResponse:
    """Return the public part of `signing_key`."""
    public_key = signing_key.public_key()
    pem = public_key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    return SigningKeyResponse(fingerprint=compute_key_fingerprint(public_key), public_key=pem.decode())
