"""Dump and load tables as JSON Lines that are portable between SQLite and PostgreSQL.

The schema is reflected from the database, not taken from the ORM, so that any release can be backed up.
"""

import base64
import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from sqlalchemy import JSON, Connection, LargeBinary, MetaData, Table, Text, cast, func, select, text
from sqlalchemy.schema import AddConstraint, DropConstraint

TABLE_CHUNK_BYTES = 2_000_000


def reflect_tables(connection: Connection) -> dict[str, Table]:
    """Return the database's tables by name in dependency order, without Alembic's version table."""
    metadata = MetaData()
    metadata.reflect(connection, only=lambda name, _: name != "alembic_version")
    return {table.name: table for table in metadata.sorted_tables}


def dump_table_chunks(connection: Connection, table: Table) -> Iterator[bytes]:
    """Yield the rows of `table`, one JSON array per line, in chunks of about `TABLE_CHUNK_BYTES`."""
    # JSON columns are dumped as text, which distinguishes JSON null from SQL NULL.
    columns = [cast(column, Text) if isinstance(column.type, JSON) else column for column in table.columns]
    batch_size = 10 if any(isinstance(column.type, LargeBinary) for column in table.columns) else 500
    query = select(*columns).order_by(*table.primary_key).execution_options(yield_per=batch_size)
    encode, chunk = json.JSONEncoder(default=_serialize_value, separators=(",", ":")).encode, bytearray()
    with connection.execute(query) as rows:
        for row in rows:
            chunk += f"{encode(tuple(row))}\n".encode()
            if len(chunk) >= TABLE_CHUNK_BYTES:
                yield bytes(chunk)
                chunk.clear()
    if chunk:
        yield bytes(chunk)


def get_last_allocated_id(connection: Connection, table: Table) -> int:
    """Return the highest id ever allocated, even if its row was deleted; 0 if `table` has no sequence."""
    if (column := table.autoincrement_column) is None:
        return 0
    if _is_sqlite(connection):
        sequence_query = text("SELECT seq FROM sqlite_sequence WHERE name = :table").params(table=table.name)
        sequence_value = connection.scalar(sequence_query)
    else:
        sequence = func.pg_get_serial_sequence(_quote_identifier(connection, table.name), column.name)
        sequence_value = connection.scalar(select(func.pg_sequence_last_value(sequence)))
    return max(sequence_value or 0, connection.scalar(select(func.max(column))) or 0)


@contextmanager
def prepare_bulk_load(connection: Connection, tables: dict[str, Table]) -> Iterator[None]:
    """Empty `tables` and defer their foreign key checks, so that the block can load rows in any order."""
    foreign_keys = [key for table in tables.values() for key in table.foreign_key_constraints]
    for table in reversed(tables.values()):
        if connection.execute(select(table).limit(1)).first():  # Rows that a migration inserted.
            connection.execute(table.delete())
    if _is_sqlite(connection):
        connection.exec_driver_sql("PRAGMA defer_foreign_keys = ON")
        yield
        return
    for foreign_key in foreign_keys:
        connection.execute(DropConstraint(foreign_key))
    yield
    for foreign_key in foreign_keys:
        connection.execute(AddConstraint(foreign_key))
    connection.exec_driver_sql(f"ANALYZE {', '.join(_quote_identifier(connection, name) for name in tables)}")


def load_table_chunk(connection: Connection, table: Table, columns: list[str], chunk: bytes) -> None:
    """Insert a `chunk` from `dump_table_chunks`, whose values are in the order of `columns`."""
    rows: list[Any] = [json.loads(line) for line in chunk.splitlines()]
    for index, name in enumerate(columns):
        if isinstance(table.columns[name].type, LargeBinary):
            for row in rows:
                row[index] = None if row[index] is None else base64.b64decode(row[index], validate=True)
    column_list = ", ".join(_quote_identifier(connection, name) for name in columns)
    insert_target = f"{_quote_identifier(connection, table.name)} ({column_list})"
    if _is_sqlite(connection):
        placeholders = ", ".join("?" * len(columns))
        connection.exec_driver_sql(
            f"INSERT INTO {insert_target} VALUES ({placeholders})", list(map(tuple, rows))
        )
    else:
        with connection.connection.cursor().copy(f"COPY {insert_target} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)


def set_id_sequence(connection: Connection, table: Table, *, last_id: int) -> None:
    """Make the next id allocated in `table` follow `last_id`."""
    if (column := table.autoincrement_column) is None or not last_id:
        return
    if _is_sqlite(connection):
        connection.exec_driver_sql("DELETE FROM sqlite_sequence WHERE name = ?", (table.name,))
        connection.exec_driver_sql("INSERT INTO sqlite_sequence VALUES (?, ?)", (table.name, last_id))
    else:
        sequence = func.pg_get_serial_sequence(_quote_identifier(connection, table.name), column.name)
        connection.execute(select(func.setval(sequence, last_id)))


def _serialize_value(value: datetime | bytes) -> str:
    if isinstance(value, datetime):
        return value.isoformat(" ", "microseconds")  # The format that SQLAlchemy stores in SQLite.
    return base64.b64encode(value).decode()


def _is_sqlite(connection: Connection) -> bool:
    return connection.dialect.name == "sqlite"


def _quote_identifier(connection: Connection, name: str) -> str:
    return connection.dialect.identifier_preparer.quote(name)
