"""Insert helpers. Bulk inserts bypass the ORM, whose per-row overhead far exceeds the database's."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import chain
from typing import Any

from pydantic_core import to_json
from sqlalchemy import select
from sqlalchemy.orm import Session

from workstation.db.base import Base, BaseWithId

SQLITE_INSERT_BATCH_SIZE = 128  # SQLite caches one prepared statement per row count.


def format_database_timestamp(time: datetime) -> str:
    """Return `time` as text in the format that `UtcDateTime` stores."""
    return time.astimezone(UTC).isoformat(" ", "microseconds")[:26]


def insert_rows(
    session: Session, model: type[Base], rows: Sequence[dict[str, Any]], suffix_sql: str = ""
) -> list[Any]:
    """Insert `rows` into the table of `model`, and return the rows of any RETURNING clause.

    `suffix_sql`, such as ON CONFLICT, must be valid in both databases. Column types are bypassed: pass times
    through `format_database_timestamp`, and only text that a message schema has validated.
    """
    if not rows:
        return []
    connection, table_name = session.connection(), model.__tablename__
    columns = ", ".join(f'"{column}"' for column in rows[0])
    statements: list[tuple[str, tuple[Any, ...]]] = []
    if connection.dialect.name == "postgresql":
        source_sql = f"SELECT {columns} FROM json_populate_recordset(NULL::{table_name}, %s::json)"
        statements.append((source_sql, (to_json(rows).decode(),)))
    else:
        row_placeholders = f"({','.join('?' * len(rows[0]))})"
        for start in range(0, len(rows), SQLITE_INSERT_BATCH_SIZE):
            batch = rows[start : start + SQLITE_INSERT_BATCH_SIZE]
            values = tuple(chain.from_iterable(map(dict.values, batch)))
            statements.append((f"VALUES {','.join([row_placeholders] * len(batch))}", values))
    returned_rows: list[Any] = []
    for source_sql, values in statements:
        result = connection.exec_driver_sql(
            f"INSERT INTO {table_name} ({columns}) {source_sql} {suffix_sql}", values
        )
        returned_rows += result.all() if result.returns_rows else []
    return returned_rows


def get_or_create_row[R: BaseWithId](session: Session, model: type[R], **key: object) -> R:
    """Return the row of `model` whose attributes equal `key`, inserting it if it does not exist."""
    row = session.scalar(select(model).filter_by(**key))
    if row is None:
        row = model(**key)
        session.add(row)
        session.flush()
    return row
