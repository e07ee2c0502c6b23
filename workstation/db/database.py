"""Engines, sessions and transactions with the same semantics on SQLite and PostgreSQL."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError
from sqlalchemy.orm import Session

from shared.errors import UserError
from shared.files import make_private_directory
from workstation.db import revocation_log  # noqa: F401 (registers its ORM event listeners)
from workstation.db.encrypted_columns import enable_column_encryption
from workstation.db.plaintext_secrets import encrypt_plaintext_secrets
from workstation.db.reserve import FileReserve
from workstation.settings import Settings

WRITE_LOCK_TIMEOUT_SECONDS = 10
WRITE_ADVISORY_LOCK_ID = 0x536B7970  # Arbitrary, but identical in every process.

# Truncates the write-ahead log after a long read transaction has made it grow.
_WAL_SIZE_LIMIT_PRAGMA = "journal_size_limit=64000000"
_POSTGRESQL_SCHEMES = ("postgres", "postgresql", "postgresql+psycopg")
# With the TCP defaults, a connection to a server that has lost power blocks for 15 minutes.
_NETWORK_TIMEOUTS = {
    "connect_timeout": "5",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
}


def create_database_engine(url: str | URL, *, is_writer: bool) -> Engine:
    """Return an engine for `url`. With `is_writer`, each transaction takes the write lock when it begins.

    Raises ValueError unless `url` is a SQLite or PostgreSQL URL.
    """
    url = make_url(url)
    # The thread count limits the connections. A pool limit would queue the dashboard behind slow pages.
    options = {"hide_parameters": True, "max_overflow": -1, "pool_size": 1 if is_writer else 5}
    if url.drivername in _POSTGRESQL_SCHEMES:
        url = url.set(drivername="postgresql+psycopg", query={**_NETWORK_TIMEOUTS, **url.query})
        # A writer must see what was committed while it waited for the write lock.
        isolation_level = "READ COMMITTED" if is_writer else "REPEATABLE READ"
        engine = create_engine(url, isolation_level=isolation_level, pool_pre_ping=True, **options)
        event.listen(engine, "connect", _configure_postgresql)
        if is_writer:
            event.listen(engine, "begin", _acquire_postgresql_write_lock)
    elif url.get_backend_name() == "sqlite":
        engine = create_engine(url, **options)
        event.listen(engine, "connect", _configure_sqlite)
        # A writer locks at BEGIN: upgrading a read transaction fails immediately, ignoring busy_timeout.
        begin_statement = "BEGIN IMMEDIATE" if is_writer else "BEGIN"
        event.listen(engine, "begin", lambda connection: connection.exec_driver_sql(begin_statement))
    else:
        raise ValueError(f"Database driver must be SQLite or PostgreSQL, not {url.drivername!r}")
    return engine


def _configure_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None  # The driver would defer BEGIN until the first write.
    connection.execute(f"PRAGMA busy_timeout={WRITE_LOCK_TIMEOUT_SECONDS * 1000}")
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", _WAL_SIZE_LIMIT_PRAGMA):
        connection.execute(f"PRAGMA {pragma}")


def _configure_postgresql(connection: Any, _: object) -> None:
    """Enable synchronous commits, whatever the server's default: a receipt guarantees durability."""
    connection.execute(
        "SELECT set_config('synchronous_commit', 'on', false) "
        "WHERE current_setting('synchronous_commit') = 'off'"
    )
    connection.execute("SET jit = off")  # JIT compilation takes longer than any of the queries.
    connection.commit()


def _acquire_postgresql_write_lock(connection: Connection) -> None:
    """Take the advisory write lock. The server disconnects a holder that stalls, so other writers proceed."""
    timeout_seconds = (
        0 if connection.get_execution_options().get("disable_timeouts") else WRITE_LOCK_TIMEOUT_SECONDS
    )
    connection.exec_driver_sql(
        f"SELECT set_config('idle_in_transaction_session_timeout', '{timeout_seconds}s', true), "
        f"set_config('lock_timeout', '{2 * timeout_seconds}s', true), "
        f"pg_advisory_xact_lock({WRITE_ADVISORY_LOCK_ID})"
    )


class Database:
    """Source of sessions. A use case opens one transaction and passes its session to services.

    Writers are serialised across all processes and a reader sees one consistent snapshot, on either database.
    So there are no races or deadlocks, and ids are assigned in commit order. Services never commit.
    On a full disk, each write transaction first releases a segment of `file_reserve`.
    """

    def __init__(self, url: str | URL, file_reserve: FileReserve | None = None) -> None:
        self._file_reserve = file_reserve
        # The writer has a separate pool, so that readers cannot exhaust its connections.
        self.read_engine = create_database_engine(url, is_writer=False)
        self.write_engine = create_database_engine(url, is_writer=True)
        if file_reserve and self.read_engine.dialect.name == "sqlite":
            for engine in (self.read_engine, self.write_engine):
                event.listen(engine, "close", file_reserve.keep_sqlite_log)
        self._commit_listeners: list[Callable[[], object]] = []
        self._listeners_lock = threading.Lock()
        self._write_lock = threading.Lock()  # SQLite's busy handler would sleep up to 100 ms per retry.

    def open_read_session(self) -> Session:
        return Session(self.read_engine)

    @contextmanager
    def open_writer_session(self) -> Iterator[Session]:
        """Yield a session on the writer's connection, which holds the write lock and does not commit.

        Ingest reads through it, because pages can exhaust the pool of read connections.
        Raises OperationalError if the write lock is not acquired before the timeout.
        """
        if not self._write_lock.acquire(timeout=2 * WRITE_LOCK_TIMEOUT_SECONDS):
            message = f"database write lock was not acquired within {2 * WRITE_LOCK_TIMEOUT_SECONDS} s"
            raise OperationalError(None, None, TimeoutError(message))
        try:
            with Session(self.write_engine, expire_on_commit=False) as session:
                yield session
        finally:
            self._write_lock.release()

    @contextmanager
    def begin_write_transaction(self) -> Iterator[Session]:
        """Yield a writer session that commits durably when the block exits, or rolls back if it raises."""
        with self.open_writer_session() as session, session.begin():
            if self._file_reserve:
                self._file_reserve.release_segment()
            yield session
        with self._listeners_lock:
            for listener in self._commit_listeners:
                listener()

    @contextmanager
    def listen_for_commits(self, listener: Callable[[], object]) -> Iterator[None]:
        """Within the block, call `listener` on the writer's thread after each commit by this process."""
        with self._listeners_lock:
            self._commit_listeners.append(listener)
        try:
            yield
        finally:
            with self._listeners_lock:
                self._commit_listeners.remove(listener)

    def run_migrations(self) -> None:
        """Upgrade the schema to the latest revision in one transaction, with lock timeouts disabled."""
        with (
            self.write_engine.connect() as connection,
            connection.execution_options(disable_timeouts=True).begin(),
        ):
            command.upgrade(create_alembic_config(connection), "head")

    def close(self) -> None:
        self.read_engine.dispose()
        self.write_engine.dispose()


def create_alembic_config(connection: Connection) -> Config:
    """Return an Alembic configuration that runs the packaged migrations on `connection`."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    return config


def open_database(settings: Settings) -> Database:
    """Return the migrated database, creating it and the data directory if necessary.

    Raises UserError if the directory or URL is unusable, or the schema is from a newer release.
    """
    try:
        make_private_directory(settings.data_dir)
        file_reserve = FileReserve(settings.data_dir)
        file_reserve.release_segment(is_starting=True)
        database = Database(settings.resolved_database_url, file_reserve)
        for engine in (database.read_engine, database.write_engine):
            enable_column_encryption(engine, settings.data_dir)
        database.run_migrations()
        encrypt_plaintext_secrets(database.write_engine)
    except OSError as error:
        raise UserError(f"Cannot use the data directory {settings.data_dir}: {error.strerror}") from error
    except ArgumentError, ValueError:
        raise UserError("SKYPICKET_DATABASE_URL is not a URL such as postgresql://USER@HOST/NAME") from None
    except DBAPIError as error:
        location = "at SKYPICKET_DATABASE_URL" if settings.database_url else f"in {settings.data_dir}"
        raise UserError(
            f"Cannot open the database {location}: {' '.join(str(error.orig).split())}"
        ) from error
    except CommandError as error:
        raise UserError(f"The database comes from a newer Skypicket ({error})") from error
    return database
