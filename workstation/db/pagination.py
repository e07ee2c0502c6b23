"""Keyset pagination, newest first. A cursor identifies the last row returned, so inserts shift no page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from pydantic import BaseModel, Field
from sqlalchemy import Select, tuple_
from sqlalchemy.orm import InstrumentedAttribute, Session

PAGE_CURSOR_PATTERN = r"^[0-9]{1,17}-[0-9]{1,15}$"
MAX_PAGE_SIZE = 1000
_CURSOR_EPOCH = datetime(1900, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)

PageSize = Annotated[int, Field(ge=1, le=MAX_PAGE_SIZE)]


class Page[Item](BaseModel):
    """One page of a list."""

    items: list[Item]
    next_cursor: str | None = Field(description="The next `cursor`, for the same filters; null at the end")


@dataclass
class KeysetPaginator:
    """The page size and cursor of a list request."""

    limit: PageSize = 100
    cursor: Annotated[
        str | None, Field(pattern=PAGE_CURSOR_PATTERN, description="A page's `next_cursor`")
    ] = None

    def fetch_page[Item](
        self,
        session: Session,
        query: Select[Any],
        *,
        sort_column: InstrumentedAttribute[datetime],
        until: datetime | None = None,
        to_item: Callable[[Any], Item],
    ) -> Page[Item]:
        """Execute `query` for one page of rows before `until`, and convert each row with `to_item`."""
        return self.build_page(
            session.scalars(self.apply_cursor(query, sort_column=sort_column, until=until)).all(),
            sort_column=sort_column,
            to_item=to_item,
        )

    def apply_cursor(
        self, query: Any, *, sort_column: InstrumentedAttribute[datetime], until: datetime | None
    ) -> Any:
        """Return `query` ordered and limited to this page's rows plus one, which indicates a next page.

        `until` and the cursor become one upper bound: given two, SQLite may seek to the less selective.
        """
        id_column, upper_bounds = sort_column.class_.id, [(until, 0)] if until else []
        if self.cursor:
            encoded_timestamp, last_id = self.cursor.split("-")
            upper_bounds.append((decode_cursor_timestamp(encoded_timestamp), int(last_id)))
        if upper_bounds:
            query = query.where(tuple_(sort_column, id_column) < min(upper_bounds))
        return query.order_by(sort_column.desc(), id_column.desc()).limit(self.limit + 1)

    def build_page[Item](
        self,
        rows: Sequence[Any],
        *,
        sort_column: InstrumentedAttribute[datetime],
        to_item: Callable[[Any], Item],
    ) -> Page[Item]:
        """Return the page for `rows`, the result of a query from `apply_cursor`."""
        last_row = rows[self.limit - 1] if len(rows) > self.limit else None
        return Page(
            items=[to_item(row) for row in rows[: self.limit]],
            next_cursor=None
            if last_row is None
            else f"{encode_cursor_timestamp(getattr(last_row, sort_column.key))}-{last_row.id}",
        )


def encode_cursor_timestamp(time: datetime) -> int:
    """Return `time` in microseconds since 1900."""
    return (time - _CURSOR_EPOCH) // _MICROSECOND


def decode_cursor_timestamp(encoded_timestamp: str) -> datetime:
    """Return the time for `encoded_timestamp`, in microseconds since 1900."""
    return _CURSOR_EPOCH + int(encoded_timestamp) * _MICROSECOND
