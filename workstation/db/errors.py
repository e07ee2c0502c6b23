"""Classification of the errors with which a reachable database refuses a write."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from psycopg import errors as postgresql_errors
from sqlalchemy.exc import DBAPIError

WriteFailureCause = Literal["disk_full", "read_only", "io_error"]

_SQLITE_CAUSES: dict[int, WriteFailureCause] = {
    sqlite3.SQLITE_FULL: "disk_full",
    sqlite3.SQLITE_READONLY: "read_only",
    sqlite3.SQLITE_IOERR: "io_error",
}
_POSTGRESQL_CAUSES: dict[type, WriteFailureCause] = {
    postgresql_errors.DiskFull: "disk_full",
    # A standby server, or a managed server that protects a nearly full disk.
    postgresql_errors.ReadOnlySqlTransaction: "read_only",
    postgresql_errors.InsufficientPrivilege: "read_only",
    postgresql_errors.IoError: "io_error",
}
_SQLITE_PRIMARY_CODE_MASK = 0xFF


def get_write_failure_cause(error: BaseException) -> WriteFailureCause | None:
    """Return the cause of the SQLAlchemy `error`, or None if it is not a refused write."""
    driver_error = getattr(error, "orig", None)
    if error_code := getattr(driver_error, "sqlite_errorcode", None):
        return _SQLITE_CAUSES.get(error_code & _SQLITE_PRIMARY_CODE_MASK)
    return _POSTGRESQL_CAUSES.get(type(driver_error))


@contextmanager
def suppress_refused_write() -> Iterator[None]:
    """Suppress a database error in the `with` block if it has a `WriteFailureCause`."""
    try:
        yield
    except DBAPIError as error:
        if get_write_failure_cause(error) is None:
            raise
