"""The site's secret key, which encrypts stored secrets and backups. It is never in the database.

The cipher is Cobblestone-256, the `cryptography` package's streaming authenticated encryption.
"""

import hashlib
import re
import secrets
from dataclasses import dataclass, field
from pathlib import Path

from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor
from sqlalchemy.exc import DontWrapMixin

from shared.errors import UserError
from shared.files import read_or_create_file

SECRET_KEY_FILENAME = "secret.key"
CA_RELATIVE_PATH = "tls/authority.pem"
ENCRYPTED_PEM_MARKER = "BEGIN ENCRYPTED PRIVATE KEY"
_KEY_PREFIX = "skypicket-secret-"
_KEY_PATTERN = re.compile(rf"{_KEY_PREFIX}[0-9a-f]{{64}}")


@dataclass(frozen=True)
class SecretKey:
    """A 256-bit key as one line of text. Each `context` derives an independent key from it."""

    text: str = field(repr=False)

    @classmethod
    def parse_text(cls, text: str, *, origin: object) -> SecretKey:
        """Return the key in `text`, or raise UserError that names `origin`."""
        if match := _KEY_PATTERN.search(text):
            return cls(match[0])
        raise UserError(f"{origin} does not contain a secret key, which starts with {_KEY_PREFIX}")

    @classmethod
    def read_file(cls, path: Path) -> SecretKey:
        """Return the key in the file `path`. Raises OSError or UserError."""
        return cls.parse_text(path.read_text(encoding="utf-8", errors="replace"), origin=path)

    @property
    def id(self) -> str:
        """A public identifier of the key: 16 hexadecimal digits."""
        return hashlib.sha256(self.text.encode()).hexdigest()[:16]

    def create_encryptor(self, context: bytes) -> Cobblestone256Encryptor:
        return Cobblestone256Encryptor(bytes.fromhex(self.text.removeprefix(_KEY_PREFIX)), context)

    def create_decryptor(self, context: bytes) -> Cobblestone256Decryptor:
        return Cobblestone256Decryptor(bytes.fromhex(self.text.removeprefix(_KEY_PREFIX)), context)


class SecretKeyError(UserError, DontWrapMixin):
    """The key in `data_dir` is missing, or is not the one that encrypted `subject`."""

    def __init__(self, data_dir: Path, subject: object) -> None:
        super().__init__(
            f"Cannot decrypt {subject}: {data_dir / SECRET_KEY_FILENAME} is missing or is another key. "
            "Put the site's key there, from your exported copy or the recovery directory, "
            "as docs/installer/security.md describes"
        )


def ensure_secret_key(data_dir: Path) -> SecretKey:
    """Return the key of the site in `data_dir`, creating it on first use.

    Raises SecretKeyError if the key is missing and the CA is encrypted. For the database's ciphertext, call
    `require_column_key` first.
    """
    path, ca_path = data_dir / SECRET_KEY_FILENAME, data_dir / CA_RELATIVE_PATH
    if not path.exists() and ca_path.exists() and ENCRYPTED_PEM_MARKER.encode() in ca_path.read_bytes():
        return load_secret_key(data_dir, subject=ca_path)
    text = read_or_create_file(path, lambda: _KEY_PREFIX + secrets.token_hex(32))
    return SecretKey.parse_text(text, origin=path)


def load_secret_key(data_dir: Path, *, subject: object) -> SecretKey:
    """Return the key that must exist in `data_dir` to decrypt `subject`, or raise SecretKeyError."""
    try:
        return SecretKey.read_file(data_dir / SECRET_KEY_FILENAME)
    except FileNotFoundError:
        raise SecretKeyError(data_dir, subject) from None
