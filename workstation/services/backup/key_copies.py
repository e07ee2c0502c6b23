"""Copies of the secret key, without which a backup is lost: one on this machine, and one exported."""

from datetime import datetime
from pathlib import Path

from sqlalchemy import ColumnElement, insert, select
from sqlalchemy.orm import Session

from shared.errors import UserError
from shared.files import write_if_changed
from workstation.db.encrypted_columns import require_column_key
from workstation.db.models.audit import AuditEntry
from workstation.db.revocation_log import get_recovery_directory
from workstation.db.secret_key import SECRET_KEY_FILENAME, SecretKey, ensure_secret_key
from workstation.schemas.authorization import CONSOLE_ACTOR
from workstation.services.backup.paths import list_sqlite_files, open_unmigrated_database
from workstation.settings import Settings

# The state is in the audit log, which every revision has: a backup runs no migration.
KEY_EXPORTED_ACTION, KEY_EXPORT_REQUIRED_ACTION = "secret_key.exported", "secret_key.export_required"


def require_output_key(settings: Settings) -> None:
    """Raise SecretKeyError if the key is missing and the secrets of an output are encrypted."""
    with open_unmigrated_database(settings) as database:
        if all(path.exists() for path in list_sqlite_files(settings)[:1]):  # Connecting would create it.
            require_column_key(database.read_engine, settings.data_dir)


def ensure_site_key(settings: Settings) -> SecretKey:
    """Return the site's key. A missing key is created, or raises SecretKeyError if ciphertext exists."""
    require_output_key(settings)
    return ensure_secret_key(settings.data_dir)


def save_local_key_copy(key: SecretKey) -> None:
    """Copy `key` to the recovery directory, so that it outlives the data directory. Raises OSError."""
    write_if_changed(_get_local_copy_path(key.id), f"{key.text}\n".encode())


def find_backup_key(key_id: str, supplied_key: SecretKey | None) -> SecretKey:
    """Return the key `key_id`: `supplied_key`, or else this machine's copy. Raises UserError."""
    key, path = supplied_key, _get_local_copy_path(key_id)
    if key is None and path.exists():
        key = SecretKey.read_file(path)
    if key is None:
        raise UserError(
            f"The backup is encrypted with the secret key {key_id}, which is not in {path.parent}. Pass the "
            f"output of `skypicket secret-key`, or the old site's {SECRET_KEY_FILENAME}, with --key-file or "
            "in SKYPICKET_SECRET_KEY"
        )
    if key.id != key_id:
        raise UserError(f"The backup is encrypted with the secret key {key_id}, but this key is {key.id}")
    return key


def record_key_export(session: Session, key: SecretKey, now: datetime) -> None:
    """Record that a user has a copy of `key`."""
    _record_key_action(session, KEY_EXPORTED_ACTION, key, now)


def is_key_exported(session: Session, key: SecretKey) -> bool:
    query = select(AuditEntry.id).filter_by(action=KEY_EXPORTED_ACTION, detail=key.id)
    return session.scalar(query.limit(1)) is not None


def require_key_export(session: Session, key: SecretKey, now: datetime) -> None:
    """Record that a backup depends on `key`, of which no user has a copy."""
    _record_key_action(session, KEY_EXPORT_REQUIRED_ACTION, key, now)


def build_export_required_condition() -> ColumnElement[bool]:
    """Return an SQL condition that is true from `require_key_export` until `record_key_export`."""
    actions = select(AuditEntry.action).where(
        AuditEntry.action.in_([KEY_EXPORTED_ACTION, KEY_EXPORT_REQUIRED_ACTION])
    )
    return actions.order_by(AuditEntry.id.desc()).limit(1).scalar_subquery() == KEY_EXPORT_REQUIRED_ACTION


def _record_key_action(session: Session, action: str, key: SecretKey, now: datetime) -> None:
    actor_fields = {"actor": CONSOLE_ACTOR.name, "actor_kind": CONSOLE_ACTOR.kind}
    session.execute(insert(AuditEntry).values(time=now, action=action, detail=key.id, **actor_fields))


def _get_local_copy_path(key_id: str) -> Path:
    return get_recovery_directory() / f"{key_id}.key"
