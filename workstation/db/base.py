"""ORM base classes, and column types that behave identically in SQLite and PostgreSQL."""

import re
from datetime import UTC, datetime

from sqlalchemy import BigInteger, DateTime, Dialect, Double, Integer, MetaData, Text, TypeDecorator, false
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

_INVALID_CHARACTER_PATTERN = re.compile(r"[\0\ud800-\udfff]")


class UtcDateTime(TypeDecorator[datetime]):
    """A datetime that is aware in Python and stored as naive UTC, because SQLite has no time zone type."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class SanitizedText(TypeDecorator[str]):
    """Text with U+FFFD in place of NUL, which PostgreSQL rejects, and lone surrogates, which both reject."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return _INVALID_CHARACTER_PATTERN.sub("\ufffd", value) if isinstance(value, str) else value


class Base(DeclarativeBase):
    """Base class of all ORM models."""

    # Constraints need names for a later migration to alter them.
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map = {  # noqa: RUF012
        datetime: UtcDateTime,
        str: SanitizedText,
        float: Double,
        int: BigInteger().with_variant(Integer(), "sqlite"),  # SQLite generates only INTEGER keys.
    }


class BaseWithId(Base):
    """Base class of ORM models with an integer primary key `id`."""

    __abstract__ = True

    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-1)


class BaseCredential(BaseWithId):
    """Base class of ORM models that grant access, and that a restore may therefore revive."""

    __abstract__ = True

    # True from a restore until an administrator confirms that the row should still have access.
    awaits_confirmation: Mapped[bool] = mapped_column(default=False, server_default=false(), sort_order=1)


# Prevents SQLite from reusing a deleted row's id, which would make an old URL refer to a different row.
AUTOINCREMENT_TABLE_OPTIONS = {"sqlite_autoincrement": True}
