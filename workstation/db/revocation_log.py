"""A log of revocations outside the database and the data directory, so that a restore does not undo them.

An entry names a credential by a fingerprint, which is unique across sites. Changes to users, API keys,
outputs and single sign-on are logged by ORM events, so that no code path can omit one.
"""

import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError
from sqlalchemy import event, inspect

from shared.files import make_private_directory
from workstation.db.models.accounts import ApiKey, User, hash_token
from workstation.db.models.outputs import Output
from workstation.db.models.single_sign_on import IdentityProvider

log = logging.getLogger(__name__)

REVOCATION_LOG_FILENAME = "revocations.jsonl"

RevocationAction = Literal[
    "revoked",
    "disabled",
    "enabled",
    "password_changed",
    "role_changed",
    "node_added",
    "settings_saved",
    "second_factor_added",
    "second_factor_removed",
]


class RevocationEntry(BaseModel):
    """One change to a credential or a camera.

    `value` is the new password hash, role or camera settings, or a second factor's first time step.
    """

    action: RevocationAction
    fingerprint: str
    value: str = ""


def get_recovery_directory() -> Path:
    """Return the user's directory for what a restore needs: the revocation log, and copies of secret keys."""
    state_directory = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111 (the method raises for a user without a home)
    return Path(state_directory, "skypicket")


def compute_fingerprint(credential: str) -> str:
    return hash_token(credential)


def record_revocation(action: RevocationAction, credential: str, value: str = "") -> None:
    """Durably append an entry. A failure is only logged, since it must not prevent the revocation."""
    entry = RevocationEntry(action=action, fingerprint=compute_fingerprint(credential), value=value)
    path = get_recovery_directory() / REVOCATION_LOG_FILENAME
    try:
        make_private_directory(path.parent)
        with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(f"\n{entry.model_dump_json()}".encode())  # The newline ends any truncated entry.
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        log.warning("Cannot append to %s, so a restore will not know this change: %s", path, error.strerror)


def read_revocations() -> Iterator[RevocationEntry]:
    """Return the readable entries, oldest first."""
    lines = []
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        lines = (get_recovery_directory() / REVOCATION_LOG_FILENAME).read_bytes().splitlines()
    for line in lines:
        with suppress(ValidationError):
            yield RevocationEntry.model_validate_json(line)


def is_logged_as_disabled(external_id: str) -> bool:
    """Return True if the account `external_id` was left disabled, although a restore may have deleted it."""
    fingerprint = compute_fingerprint(external_id)
    actions = [entry.action for entry in read_revocations() if entry.fingerprint == fingerprint]
    return actions[-1:] == ["disabled"]


@event.listens_for(User, "before_update")
def _log_user_change(_mapper: object, _connection: object, user: User) -> None:
    attributes = inspect(user).attrs
    for old_hash in attributes.password_hash.history.deleted:
        record_revocation("password_changed", old_hash, user.password_hash)
    if attributes.role.history.deleted:
        record_revocation("role_changed", user.password_hash, user.role)
    if attributes.is_disabled.history.deleted:
        for credential in filter(None, (user.password_hash, user.external_id)):
            record_revocation("disabled" if user.is_disabled else "enabled", credential)


@event.listens_for(User, "before_delete")
def _log_user_deletion(_mapper: object, _connection: object, user: User) -> None:
    record_revocation("revoked", user.password_hash)
    if user.external_id and user.is_disabled:  # Its next login creates a new account.
        record_revocation("enabled", user.external_id)


@event.listens_for(ApiKey, "before_update")
def _log_key_revocation(_mapper: object, _connection: object, key: ApiKey) -> None:
    if key.revoked_at:
        record_revocation("revoked", key.token_hash)


@event.listens_for(Output, "before_delete")
@event.listens_for(IdentityProvider, "before_delete")
def _log_deletion_by_uid(_mapper: object, _connection: object, row: Output | IdentityProvider) -> None:
    record_revocation("revoked", row.uid)
