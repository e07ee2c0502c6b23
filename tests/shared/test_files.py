"""Tests of atomic, durable and private file writes."""

import os
import random
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from shared.files import (
    get_partial_path,
    open_durably,
    read_or_create_file,
    replace_atomically,
    write_private_file,
)

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX file semantics")


@pytest.fixture
def zero_umask():
    previous_umask = os.umask(0)
    yield
    os.umask(previous_umask)


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_open_durably_exposes_only_last_completed_write(tmp_path):
    rng, path, expected = random.Random(1), tmp_path / "file", b"initial"
    path.write_bytes(expected)
    for _ in range(40):
        chunks = [rng.randbytes(rng.randrange(20_000)) for _ in range(rng.randrange(4))]
        should_fail = rng.random() < 0.5
        with suppress(KeyboardInterrupt), open_durably(path) as file:
            for chunk in chunks:
                file.write(chunk)
                assert path.read_bytes() == expected
            if should_fail:
                raise KeyboardInterrupt
        expected = expected if should_fail else b"".join(chunks)
        assert path.read_bytes() == expected
        assert list(tmp_path.iterdir()) == [path]


@posix_only
def test_concurrent_writers_never_mix_their_content(tmp_path):
    path, contents = tmp_path / "file", [bytes([index]) * 50_000 for index in range(16)]

    def write_and_read(content):
        with open_durably(path) as file:
            file.write(content)
        return path.read_bytes()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, contents)) <= set(contents)


@posix_only
def test_open_durably_fsyncs_content_before_rename_and_directory_after(tmp_path, monkeypatch):
    path, calls = tmp_path / "file", []
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append((os.fstat(descriptor), path.exists())))
    with open_durably(path) as file:
        file.write(b"content")
    assert [(file_stat.st_ino, is_renamed) for file_stat, is_renamed in calls] == [
        (path.stat().st_ino, False),
        (tmp_path.stat().st_ino, True),
    ]
    assert calls[0][0].st_size == len(b"content")


@posix_only
@pytest.mark.parametrize(("options", "expected_mode"), [({}, 0o600), ({"mode": 0o666}, 0o666)])
def test_open_durably_applies_mode_at_creation(tmp_path, zero_umask, options, expected_mode):
    with open_durably(tmp_path / "file", **options):
        assert [get_mode(path) for path in tmp_path.iterdir()] == [expected_mode]
    assert get_mode(tmp_path / "file") == expected_mode


@posix_only
def test_write_private_file_creates_private_directories_and_preserves_existing_modes(tmp_path, zero_umask):
    tmp_path.chmod(0o755)
    path = tmp_path / "outer" / "inner" / ("x" * 255)
    write_private_file(path, b"secret")
    assert [get_mode(entry) for entry in (path, *path.parents[:3])] == [0o600, 0o700, 0o700, 0o755]
    assert {entry: entry.read_bytes() for entry in path.parent.iterdir()} == {path: b"secret"}


@pytest.mark.parametrize("content", [b"", b"half"])
def test_interrupted_replacement_preserves_original_and_nonempty_partial_file(tmp_path, content):
    (path := tmp_path / "file").write_bytes(b"original")
    with suppress(KeyboardInterrupt), replace_atomically(path) as partial_path:
        partial_path.write_bytes(content)
        raise KeyboardInterrupt
    assert path.read_bytes() == b"original"
    assert get_partial_path(path).exists() == bool(content)


def test_concurrent_creators_all_return_the_stored_content(tmp_path):
    path, barrier = tmp_path / "site" / "secret", threading.Barrier(4)

    def create_content():
        return str(barrier.wait(60))  # Every thread has found the file missing, and gets its own number.

    with ThreadPoolExecutor(4) as executor:
        contents = set(executor.map(lambda _: read_or_create_file(path, create_content), range(4)))
    assert contents == {path.read_text().strip()}
    assert list(path.parent.iterdir()) == [path]
