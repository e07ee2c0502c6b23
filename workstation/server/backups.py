"""Backup and restore for the command line, with the secret key and the review of credentials."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import IO

from sqlalchemy import select
from sqlalchemy.orm import Session

from shared.errors import UserError
from shared.files import require_directory_owner
from workstation.clock import get_utc_now
from workstation.db.database import open_database
from workstation.db.models.audit import AuditEntry
from workstation.db.secret_key import SECRET_KEY_FILENAME, SecretKey
from workstation.schemas.authorization import CONSOLE_ACTOR
from workstation.schemas.credentials import UnconfirmedCredentialResponse
from workstation.services.backup.credentials import (
    REVOCATION_KEPT_ACTION,
    confirm_credentials,
    list_unconfirmed_credentials,
)
from workstation.services.backup.key_copies import (
    ensure_site_key,
    is_key_exported,
    record_key_export,
    require_key_export,
)
from workstation.services.backup.paths import open_unmigrated_database
from workstation.services.backup.restore import restore_backup
from workstation.settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RestoreReport:
    created_at: datetime
    kept_revocations: list[str]
    unconfirmed_credentials: list[UnconfirmedCredentialResponse]


def check_key_export(settings: Settings) -> bool:
    """Return True if a user has a copy of the secret key. Otherwise make the pages ask for one."""
    key = ensure_site_key(settings)
    try:
        with _open_unmigrated_transaction(settings) as session:
            if is_key_exported(session, key):
                return True
            require_key_export(session, key, get_utc_now())
    except UserError as error:  # A database that is full or read-only must not fail a complete backup.
        log.warning("%s", error)
    return False


def export_secret_key(settings: Settings) -> SecretKey:
    """Return the site's secret key, and record that a user has it."""
    if not settings.data_dir.is_dir():
        raise UserError(f"There is no site in {settings.data_dir}. Specify its directory with --data-dir")
    require_directory_owner(settings.data_dir)
    key = ensure_site_key(settings)
    try:
        with _open_unmigrated_transaction(settings) as session:
            record_key_export(session, key, get_utc_now())
    except UserError as error:  # The key is needed most when the database has failed.
        log.warning("%s", error)
    return key


def restore_site(settings: Settings, source: IO[bytes], key: SecretKey | None) -> RestoreReport:
    """Restore the backup in `source`, and encrypt any plaintext secrets in it. Raises UserError."""
    now = get_utc_now()
    created_at = restore_backup(settings, source, now, key=key)
    with closing(open_database(settings)) as database, database.begin_write_transaction() as session:
        key_path = settings.data_dir / SECRET_KEY_FILENAME
        if key and key_path.exists() and key == SecretKey.read_file(key_path):
            record_key_export(session, key, now)
        elif key:  # An unencrypted backup is restored with any `key`.
            log.warning("The supplied key %s is not the restored site's key, so it was ignored", key.id)
        query = select(AuditEntry.detail).filter_by(action=REVOCATION_KEPT_ACTION, time=now)
        details = [str(detail) for detail in session.scalars(query.order_by(AuditEntry.id))]
        return RestoreReport(created_at, details, list_unconfirmed_credentials(session))


def confirm_all_credentials(settings: Settings) -> list[UnconfirmedCredentialResponse]:
    """Confirm and return every credential that awaits confirmation."""
    with closing(open_database(settings)) as database, database.begin_write_transaction() as session:
        credentials = list_unconfirmed_credentials(session)
        ids_by_kind: dict[str, set[int]] = {}
        for credential in credentials:
            ids_by_kind.setdefault(credential.kind, set()).add(credential.id)
        confirm_credentials(session, ids_by_kind=ids_by_kind, actor=CONSOLE_ACTOR, now=get_utc_now())
    return credentials


@contextmanager
def _open_unmigrated_transaction(settings: Settings) -> Iterator[Session]:
    with open_unmigrated_database(settings) as database, database.begin_write_transaction() as session:
        yield session
