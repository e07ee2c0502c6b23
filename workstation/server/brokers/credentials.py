"""The broker's passwords, port and subscription group, each generated once and stored in a private file."""

import hmac
import re
import secrets
import time
from contextlib import suppress
from pathlib import Path

from pydantic import SecretStr

from shared.errors import UserError
from shared.files import fsync_directory, read_or_create_file, write_if_changed, write_private_file
from shared.mqtt import BrokerConfig
from shared.topics import NODE_ID_PATTERN
from workstation.server.network import LOOPBACK_ADDRESS

WORKSTATION_USERNAME = "_workstation"  # A node id cannot start with an underscore.
LOCAL_NODE_ID = "local"  # The node that `skypicket run` and `skypicket demo` start.
BAN_DURATION_SECONDS = 30
CREDENTIAL_RELOAD_INTERVAL_SECONDS = 5.0  # Ban expiry and in-place edits leave the directory's mtime as is.
BROKER_PORT_RANGE = range(20000, 30000)  # Below the ephemeral port range.


class BrokerCredentialStore:
    """The files in `data_dir`/broker, which all processes of a site share."""

    def __init__(self, data_dir: Path) -> None:
        self._directory = data_dir / "broker"
        self._recent_mtimes: list[int] = []
        self._next_reload_at = 0.0

    def get_or_create_port(self) -> int:
        """Return the embedded broker's loopback port.

        It is random, so that two sites on one machine do not conflict, and persisted, so that nodes can
        reconnect.
        """
        path = self._directory / "port"
        text = read_or_create_file(path, lambda: str(secrets.choice(BROKER_PORT_RANGE)))
        if not (text.isdecimal() and 0 < int(text) < 65536):
            raise UserError(f"{path} must hold a port number")
        return int(text)

    def set_port(self, port: int) -> None:
        write_if_changed(self._directory / "port", f"{port}\n".encode())

    def issue_broker_config(self, username: str) -> BrokerConfig:
        """Return the loopback connection settings of `username` for the embedded broker."""
        return BrokerConfig(
            host=LOOPBACK_ADDRESS,
            port=self.get_or_create_port(),
            username=username,
            password=SecretStr(self.get_or_create_password(username)),
        )

    def get_or_create_password(self, username: str) -> str:
        return read_or_create_file(self._get_password_path(username), lambda: secrets.token_urlsafe(32))

    def read_passwords(self) -> dict[str, str]:
        """Return every readable password, by username."""
        usernames = sorted(path.stem for path in self._directory.glob("*.password"))
        return {username: password for username in usernames if (password := self._read_password(username))}

    def get_or_create_subscription_group(self) -> str:
        """Return the shared subscription's name. It is secret: a node that joined the group would consume
        messages.
        """
        return read_or_create_file(self._directory / "group", lambda: secrets.token_hex(16))

    def revoke_node(self, node_id: str) -> None:
        """Durably delete the password of `node_id`. Raise UserError if it has none."""
        if not (re.fullmatch(NODE_ID_PATTERN, node_id) and self._get_password_path(node_id).exists()):
            raise UserError(f"No node is named {node_id!r} in {self._directory.parent}")
        self._get_password_path(node_id).unlink()
        fsync_directory(self._directory)  # Otherwise a power failure could restore the revoked password.

    def ban_node(self, node_id: str) -> None:
        """Ban `node_id` for `BAN_DURATION_SECONDS`, with a marker file that every process can read."""
        write_private_file(self._get_password_path(node_id).with_suffix(".paused"), b"")

    def list_node_ids(self) -> list[str]:
        """Return the id of each node that has a password, without reading any file."""
        usernames = (path.stem for path in self._directory.glob("*.password"))
        return [username for username in usernames if re.fullmatch(NODE_ID_PATTERN, username)]

    def list_banned_node_ids(self) -> set[str]:
        return {path.stem for path in self._directory.glob("*.paused") if self.is_banned(path.stem)}

    def may_have_changed(self) -> bool:
        """Return True if credentials may have changed since the last call. Cheaper than reading them."""
        mtime_ns = self._directory.stat().st_mtime_ns if self._directory.exists() else 0
        # Report each change twice: a second change within the mtime resolution leaves the same mtime.
        if self._recent_mtimes == [mtime_ns] * 2 and time.monotonic() < self._next_reload_at:
            return False
        self._recent_mtimes = [*self._recent_mtimes[-1:], mtime_ns]
        self._next_reload_at = time.monotonic() + CREDENTIAL_RELOAD_INTERVAL_SECONDS
        return True

    def is_banned(self, node_id: str) -> bool:
        try:
            return (
                abs(time.time() - self._get_password_path(node_id).with_suffix(".paused").stat().st_mtime)
                < BAN_DURATION_SECONDS
            )
        except FileNotFoundError:
            return False

    def verify_password(self, username: str, password: str) -> bool:
        """Compare `password` with the stored one. It is read on each call, so changes need no restart."""
        expected = self._read_password(username)
        return bool(expected) and hmac.compare_digest(expected.encode(), password.encode())

    def _read_password(self, username: str) -> str:
        """Return the password, or "" if it is missing or unreadable, so that one bad file affects only one
        user.
        """
        if username == WORKSTATION_USERNAME or re.fullmatch(NODE_ID_PATTERN, username):
            with suppress(FileNotFoundError, PermissionError, UnicodeError):
                return self._get_password_path(username).read_text(encoding="utf-8").strip()
        return ""

    def _get_password_path(self, username: str) -> Path:
        return self._directory / f"{username}.password"
