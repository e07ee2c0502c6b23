"""The outbox's SQLite storage. It survives a power cut, and can evict entries while the disk is full."""

import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

from edge_node.uplink.clocks import BootRecord
from shared.alerts import has_advisory, has_drone, is_alert
from shared.errors import UserError
from shared.files import make_private_directory
from shared.media import ClipChunk
from shared.messages import Event, generate_id

# Nodes are upgraded with events still queued. Each script migrates to the next format: never edit one.
SCHEMA_MIGRATIONS = (
    """
    CREATE TABLE events (
        sequence INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        priority INTEGER NOT NULL,
        payload BLOB NOT NULL
    );
    CREATE INDEX events_by_urgency ON events (priority, sequence);
    """,
    "",  # Format 2 also stores clip chunks in `events`.
    """
    ALTER TABLE events ADD COLUMN boot TEXT;
    ALTER TABLE events ADD COLUMN clock REAL;
    CREATE TABLE boots (number INTEGER PRIMARY KEY, id TEXT UNIQUE, clock REAL, uptime REAL);
    """,
)
EVICTION_BATCH_SIZE = 100

# The file grows only while the disk has this much free space, so that SQLite can always checkpoint its WAL.
MIN_FREE_BYTES = 50_000_000
MIN_FREE_BYTES_FOR_ALERTS = 8_000_000
WAL_CHECKPOINT_PAGES = 500
# Fits WAL_CHECKPOINT_PAGES and the largest event. Preallocated because even a deletion writes to the WAL.
WAL_PREALLOCATION_BYTES = 5_000_000
ENTRY_OVERHEAD_BYTES = 16_384  # Allows for partly filled pages and for index pages.
MAX_PAGE_COUNT = 2**30
MAX_BOOT_RECORDS = 1000

# Python raises UnicodeError or MemoryError for some corrupt text values and schemas.
STORAGE_ERRORS = (sqlite3.Error, OSError, UnicodeError, MemoryError)
_DISK_RESULT_CODES = (
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_CANTOPEN,
)


class Priority(IntEnum):
    """Message priority: the highest is sent first and evicted last. The values are stored in the file."""

    CLIP = 0
    OTHER = 10
    ADVISORY = 15
    DRONE = 20
    ALERT = 30

    @classmethod
    def from_message(cls, message: Event | ClipChunk) -> Priority:
        """Return ALERT for a confirmed drone with a snapshot, DRONE for other alerts, else a lower one."""
        if isinstance(message, ClipChunk):
            return cls.CLIP
        if message.snapshot and has_drone(message, "confirmed"):
            return cls.ALERT
        if is_alert(message):
            return cls.DRONE
        return cls.ADVISORY if has_advisory(message) else cls.OTHER


class PendingMessage(NamedTuple):
    """A queued message without its payload."""

    id: str
    priority: int
    is_recent: bool = False  # True if it reports a drone that may still be present.


class OutboxEntry(NamedTuple):
    """A stored message. `creation_boot` is None if it predates format 3 or was recovered after corruption."""

    id: str
    priority: int
    payload: bytes
    creation_boot: BootRecord | None = None


class OutboxTable:
    """The outbox schema on `connection`, migrated on opening. Each write is committed before it returns."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version < len(SCHEMA_MIGRATIONS):  # A current file needs no write, so it opens on a full disk.
            migration_script = (
                f"{''.join(SCHEMA_MIGRATIONS[version:])} PRAGMA user_version = {len(SCHEMA_MIGRATIONS)};"
            )
            connection.executescript(f"BEGIN EXCLUSIVE; {migration_script} COMMIT;")
        entry_count, total_bytes = connection.execute(
            "SELECT count(*), total(length(payload)) FROM events"
        ).fetchone()
        self.entry_count, self.total_bytes = int(entry_count), int(total_bytes)

    def add_entry(self, entry: OutboxEntry, *, as_oldest: bool = False) -> None:
        """Insert `entry` as the newest, or as the oldest if `as_oldest`. A duplicate id is ignored."""
        sequence_sql = "(SELECT min(sequence) - 1 FROM events)" if as_oldest else "NULL"
        with self.connection:
            inserted_count = self.connection.execute(
                f"INSERT OR IGNORE INTO events VALUES ({sequence_sql}, ?, ?, ?, ?, ?)",
                (*entry[:3], *(entry.creation_boot or (None, None))[:2]),
            ).rowcount
        self.entry_count += inserted_count
        self.total_bytes += inserted_count * len(entry.payload)

    def list_by_priority(self, limit: int) -> list[tuple[str, int]]:
        """Return up to `limit` (id, priority) pairs, highest priority first, then newest first."""
        query = "SELECT id, priority FROM events ORDER BY priority DESC, sequence DESC LIMIT ?"
        return [_validate_row(row, str, int) for row in self.connection.execute(query, (limit,)).fetchall()]

    def list_ids_to_persist(self, limit: int) -> list[str]:
        """Return up to `limit` ids, highest priority first, then oldest first."""
        query = "SELECT id FROM events ORDER BY priority DESC, sequence LIMIT ?"
        return [event_id for (event_id,) in self.connection.execute(query, (limit,))]

    def get_entry(self, event_id: str) -> OutboxEntry | None:
        query = "SELECT priority, payload, boot, clock FROM events WHERE id = ?"
        for row in self.connection.execute(query, (event_id,)).fetchall():
            creation_boot = None if row[2] is None else BootRecord(*_validate_row(row[2:], str, float))
            priority, payload = _validate_row(row[:2], int, bytes)
            return OutboxEntry(event_id, priority, payload, creation_boot)
        return None

    def find_existing_ids(self, event_ids: Iterable[str]) -> set[str]:
        query = "SELECT 1 FROM events WHERE id = ?"
        return {event_id for event_id in event_ids if self.connection.execute(query, (event_id,)).fetchall()}

    def remove_entries(self, event_ids: Iterable[str]) -> None:
        payload_sizes: list[int] = []
        with self.connection:
            for event_id in event_ids:
                cursor = self.connection.execute(
                    "SELECT length(payload) FROM events WHERE id = ?", (event_id,)
                )
                payload_sizes += [_validate_row(row, int)[0] for row in cursor.fetchall()]
                self.connection.execute("DELETE FROM events WHERE id = ?", (event_id,))
        self.entry_count -= len(payload_sizes)
        self.total_bytes -= sum(payload_sizes)

    def evict_entries(self, bytes_to_free: int, *, max_priority: int = Priority.ALERT) -> int:
        """Delete entries up to `max_priority` until `bytes_to_free` are freed, and return their count.

        The lowest priority is evicted first, and the oldest first within a priority.
        """
        query = (
            "SELECT id, length(payload) FROM events WHERE priority <= ? ORDER BY priority, sequence LIMIT ?"
        )
        initial_count, target_bytes = self.entry_count, self.total_bytes - bytes_to_free
        while self.total_bytes > target_bytes:
            ids_to_evict, remaining_bytes = [], self.total_bytes
            for row in self.connection.execute(query, (max_priority, EVICTION_BATCH_SIZE)).fetchall():
                event_id, payload_size = _validate_row(row, str, int)
                if remaining_bytes > target_bytes:
                    ids_to_evict.append(event_id)
                    remaining_bytes -= payload_size
            previous_count = self.entry_count
            self.remove_entries(ids_to_evict)
            if self.entry_count == previous_count:
                break
        return initial_count - self.entry_count

    def read_boots(self) -> list[BootRecord]:
        """Return the stored boot records, oldest first."""
        rows = self.connection.execute("SELECT id, clock, uptime FROM boots ORDER BY number").fetchall()
        return [BootRecord(*_validate_row(row, str, float, float)) for row in rows]


def _validate_row(row: tuple[Any, ...], *types: type) -> Any:
    """Return `row`, or raise DatabaseError if its values are not of `types`.

    SQLite has no checksums, so a corrupt page may be read as an arbitrary row.
    """
    if tuple(map(type, row)) != types:
        raise sqlite3.DatabaseError("an outbox row has unexpected column types")
    return row


def is_corruption_error(error: Exception) -> bool:
    """Return True if `error` means a corrupt database, False for a transient I/O error or a full disk."""
    return not isinstance(error, OSError) and _get_result_code(error) not in _DISK_RESULT_CODES


def _get_result_code(error: BaseException) -> int:
    """Return the primary SQLite result code of `error`, or 0 if the SQLite library did not raise it."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF  # The higher bits hold the extended code.


class OutboxFile(OutboxTable):
    """An `OutboxTable` in an exclusively locked file, fsynced on each commit.

    Raises UserError if the file is locked or has a newer format, and any of STORAGE_ERRORS.
    """

    def __init__(self, path: Path) -> None:
        self._directory = path.parent
        make_private_directory(path.parent)
        connection = sqlite3.connect(path, timeout=1, check_same_thread=False)
        try:
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            if connection.execute("PRAGMA user_version").fetchone()[0] > len(SCHEMA_MIGRATIONS):
                raise UserError(f"The outbox {path} was written by a newer Skypicket: upgrade this one")
            for pragma in (
                "journal_mode = WAL",
                "synchronous = FULL",
                f"wal_autocheckpoint = {WAL_CHECKPOINT_PAGES}",
            ):
                connection.execute(f"PRAGMA {pragma}")
            super().__init__(connection)
            self._allocated_page_count = 0
            self.boots = self.read_boots()
        except BaseException as error:
            connection.close()
            if _get_result_code(error) == sqlite3.SQLITE_BUSY:
                raise UserError(f"The outbox {path} cannot be opened: another node is using it") from None
            raise
        with suppress(OSError), _get_wal_path(path).open("ab", buffering=0) as wal_file:
            wal_file.write(bytes(max(0, WAL_PREALLOCATION_BYTES - wal_file.tell())))  # SQLite ignores zeros.

    @property
    def free_bytes(self) -> int:
        return shutil.disk_usage(self._directory).free

    def add_within_disk_limit(self, entry: OutboxEntry, current_boot: BootRecord) -> None:
        """Insert `entry` and record `current_boot`. On a nearly full disk the file may not grow.

        Raises sqlite3.OperationalError if `entry` then does not fit in the file's free pages.
        """
        min_free_bytes = MIN_FREE_BYTES_FOR_ALERTS if entry.priority == Priority.ALERT else MIN_FREE_BYTES
        # SQLite raises a limit below the current page count to that count, so 1 forbids growth.
        self.connection.execute(
            f"PRAGMA max_page_count = {MAX_PAGE_COUNT if self.free_bytes >= min_free_bytes else 1}"
        )
        with self.connection:  # One transaction, and therefore one fsync.
            self._upsert_boot(current_boot)
            self.add_entry(entry)

    def record_boot(self, current_boot: BootRecord) -> None:
        with self.connection:
            self._upsert_boot(current_boot)

    def evict_lower_priority(self, entry: OutboxEntry) -> int:
        """Free space for `entry` by evicting entries of lower priority, and return their count."""
        return self.evict_entries(len(entry.payload) + ENTRY_OVERHEAD_BYTES, max_priority=entry.priority - 1)

    def allocate_new_pages(self) -> None:
        """Checkpoint the WAL if the database has grown, to allocate its new pages before the disk fills."""
        (page_count,) = self.connection.execute("PRAGMA page_count").fetchone()
        if page_count > self._allocated_page_count:
            self.connection.execute("PRAGMA wal_checkpoint")
            self._allocated_page_count = page_count

    def _upsert_boot(self, current_boot: BootRecord) -> None:
        self.connection.execute(
            "INSERT INTO boots (id, clock, uptime) VALUES (?, ?, ?) "
            "ON CONFLICT (id) DO UPDATE SET clock = excluded.clock, uptime = excluded.uptime",
            current_boot,
        )
        self.connection.execute(
            "DELETE FROM boots WHERE number <= (SELECT max(number) FROM boots) - ?", (MAX_BOOT_RECORDS,)
        )


def quarantine_database(path: Path) -> Path:
    """Rename the database `path` and its WAL to a unique name, and return the new path."""
    quarantine_path = path.with_name(f"{path.stem}.damaged-{generate_id()[:8]}{path.suffix}")
    with suppress(FileNotFoundError):
        _get_wal_path(path).rename(_get_wal_path(quarantine_path))
    return path.rename(quarantine_path)


def recover_entries(corrupt_path: Path) -> Iterator[OutboxEntry]:
    """Yield the readable entries of `corrupt_path`, newest first.

    After a corrupt page the scan restarts from the oldest entry, to read the rows on both sides of it.
    """
    query = "SELECT id, priority, payload FROM events ORDER BY sequence {}"
    with (
        suppress(*STORAGE_ERRORS),
        closing(
            sqlite3.connect(f"{corrupt_path.absolute().as_uri()}?mode=ro", uri=True, check_same_thread=False)
        ) as connection,
    ):
        for order in ("DESC", "ASC"):
            with suppress(*STORAGE_ERRORS):
                for row in connection.execute(query.format(order)):
                    if tuple(map(type, row)) == (str, int, bytes):
                        yield OutboxEntry(*row)
                return


def _get_wal_path(path: Path) -> Path:
    return path.with_name(f"{path.name}-wal")
