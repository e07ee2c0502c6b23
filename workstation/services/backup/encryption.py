"""Streaming encryption of backups: one header line that names the key, then the ciphertext of the archive."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import IO, Any, cast

from cryptography.exceptions import InvalidTag

from workstation.db.secret_key import SecretKey
from workstation.services.backup.archive import COPY_BLOCK_BYTES, CorruptArchiveError

_HEADER_TEMPLATE = "skypicket-encrypted-backup 1 {key_id}\n"
_HEADER_PATTERN = re.compile(_HEADER_TEMPLATE.format(key_id="([0-9a-f]{16})").encode())
_HEADER_BYTES = len(_HEADER_TEMPLATE.format(key_id="0" * 16))


class _EncryptingWriter:
    def __init__(self, destination: IO[bytes], key: SecretKey) -> None:
        header = _HEADER_TEMPLATE.format(key_id=key.id).encode()
        self._destination, self.encryptor = destination, key.create_encryptor(header)
        destination.write(header)

    def write(self, content: bytes) -> None:
        self._destination.write(self.encryptor.update(content))


class _BlockReader(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._pending = filter(None, blocks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._pending = self._pending or memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(self._pending))
        buffer[:size], self._pending = self._pending[:size], self._pending[size:]
        return size


@contextmanager
def open_encrypting_stream(destination: IO[bytes], key: SecretKey) -> Iterator[IO[bytes]]:
    """Yield a stream that writes ciphertext to `destination`. It is complete only if the block succeeds."""
    writer = _EncryptingWriter(destination, key)
    yield cast(IO[bytes], writer)
    destination.write(writer.encryptor.finalize())


def open_decrypting_stream(source: IO[bytes], find_key: Callable[[str], SecretKey]) -> IO[bytes]:
    """Return a stream of the archive in `source`, which may be unencrypted. `find_key` takes a key's id.

    Reading returns only authenticated bytes, or raises CorruptArchiveError.
    """
    header = source.read(_HEADER_BYTES)
    blocks: Iterator[bytes] = iter(partial(source.read, COPY_BLOCK_BYTES), b"")
    if match := _HEADER_PATTERN.fullmatch(header):
        return io.BufferedReader(_BlockReader(_decrypt_blocks(blocks, find_key(match[1].decode()), header)))
    return io.BufferedReader(_BlockReader(chain([header], blocks)))


def _decrypt_blocks(blocks: Iterator[bytes], key: SecretKey, header: bytes) -> Iterator[bytes]:
    decryptor = key.create_decryptor(header)
    try:
        yield from map(decryptor.update, blocks)
        yield decryptor.finalize()
    except InvalidTag:
        raise CorruptArchiveError("the encrypted data is truncated or modified") from None
