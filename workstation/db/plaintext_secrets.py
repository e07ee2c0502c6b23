"""Encryption of the secrets that version 0.1.0 stored, and erasure of their plaintext."""

import logging
import sqlite3
from contextlib import closing
from typing import Any

import psycopg
from sqlalchemy import Engine, select, update
from sqlalchemy.exc import DBAPIError

from workstation.db.models.outputs import Output
from workstation.db.models.site import SiteRecord

log = logging.getLogger(__name__)


def encrypt_plaintext_secrets(write_engine: Engine) -> None:
    """Encrypt any plaintext secrets. If that fails, as on a full disk, it is logged and can be repeated."""
    try:
        with write_engine.begin() as connection:
            if not connection.scalar(select(SiteRecord.has_plaintext_secrets)):
                return
            for row in connection.execute(select(Output.id, Output.target, Output.signing_secret)).all():
                values = {"target": row.target, "signing_secret": row.signing_secret}
                connection.execute(update(Output).filter_by(id=row.id).values(values))
        if _erase_old_rows(write_engine):
            with write_engine.begin() as connection:
                connection.execute(update(SiteRecord).values(has_plaintext_secrets=False))
    except (OSError, DBAPIError, sqlite3.Error, psycopg.Error) as error:
        cause = getattr(error, "orig", error)
        log.warning("Plaintext secrets remain in the database until the next start: %s", cause)


def _erase_old_rows(write_engine: Engine) -> bool:
    """Rewrite the storage that may hold old row versions. Return False if a reader has prevented it."""
    # On the driver's connection, since VACUUM cannot run in a transaction.
    with closing(write_engine.raw_connection()) as connection:
        cursor = connection.cursor()
        if write_engine.dialect.name == "sqlite":
            cursor.execute("VACUUM")
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            return not cursor.fetchall()[0][0]
        driver_connection: Any = connection.driver_connection
        driver_connection.autocommit = True
        connection.detach()  # Closed afterwards, so that no transaction gets it from the pool.
        cursor.execute(f"VACUUM FULL {Output.__tablename__}")
        return True
