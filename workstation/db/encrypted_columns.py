"""Column types that are encrypted with the site's secret key."""

import base64
import json
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from cryptography.exceptions import InvalidTag
from sqlalchemy import JSON, Dialect, Engine, Text, TypeDecorator, cast, column, inspect, select, table

from workstation.db.secret_key import (
    SECRET_KEY_FILENAME,
    SecretKey,
    SecretKeyError,
    ensure_secret_key,
    load_secret_key,
)

_CIPHERTEXT_PREFIX = "encrypted:"
_CONTEXT = b"skypicket column"
_ENCRYPTED_COLUMNS = (
    ("destinations", "signing_secret"),
    ("camera_connections", "fields"),
    ("receivers", "source"),
    ("identity_providers", "client_secret"),
    ("second_factors", "secret"),
)
_SUBJECT = "the secrets of the outputs, cameras, receivers and accounts"


def require_column_key(read_engine: Engine, data_dir: Path) -> None:
    """Raise SecretKeyError if the key is missing and the database, at any revision, has ciphertext."""
    if (data_dir / SECRET_KEY_FILENAME).exists():
        return
    with read_engine.connect() as connection:
        for table_name, column_name in _ENCRYPTED_COLUMNS:
            encrypted_column = cast(table(table_name, column(column_name)).c[column_name], Text)
            query = select(encrypted_column).where(encrypted_column.contains(_CIPHERTEXT_PREFIX)).limit(1)
            if inspect(connection).has_table(table_name) and connection.scalar(query):
                raise SecretKeyError(data_dir, _SUBJECT)


class _ColumnCipher:
    """Encrypts JSON values. Only encryption creates a missing key: a new key could decrypt nothing."""

    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir

    @cached_property
    def _decryption_key(self) -> SecretKey:
        return load_secret_key(self._data_dir, subject=_SUBJECT)

    def encrypt_value(self, value: object) -> str:
        encryptor = ensure_secret_key(self._data_dir).create_encryptor(_CONTEXT)
        ciphertext = encryptor.update(json.dumps(value).encode()) + encryptor.finalize()
        return _CIPHERTEXT_PREFIX + base64.b64encode(ciphertext).decode()

    def decrypt_value(self, text: str) -> Any:
        decryptor = self._decryption_key.create_decryptor(_CONTEXT)
        ciphertext = base64.b64decode(text.removeprefix(_CIPHERTEXT_PREFIX))
        try:
            return json.loads(decryptor.update(ciphertext) + decryptor.finalize())
        except InvalidTag:
            raise SecretKeyError(self._data_dir, _SUBJECT) from None


# A column type receives only the dialect, of which each engine has its own instance.
_ciphers_by_dialect: WeakKeyDictionary[Dialect, _ColumnCipher] = WeakKeyDictionary()


def enable_column_encryption(engine: Engine, data_dir: Path) -> None:
    """Make the encrypted columns of `engine` use the secret key in `data_dir`."""
    _ciphers_by_dialect[engine.dialect] = _ColumnCipher(data_dir)


class EncryptedText(TypeDecorator[Any]):
    """A value that is stored as ciphertext. Plaintext from version 0.1.0 is read as it is."""

    impl: Any = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str:
        return _ciphers_by_dialect[dialect].encrypt_value(value)

    def process_result_value(self, value: Any, dialect: Dialect) -> Any:
        is_encrypted = isinstance(value, str) and value.startswith(_CIPHERTEXT_PREFIX)
        return _ciphers_by_dialect[dialect].decrypt_value(value) if is_encrypted else value


class EncryptedJson(EncryptedText):
    """`EncryptedText` in a JSON column."""

    impl = JSON
    cache_ok = True
