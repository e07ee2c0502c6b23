"""Streaming download responses: CSV and JSON Lines exports, and zip archives."""

import codecs
import json
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Annotated, Any, Literal
from zipfile import ZipFile

from fastapi import Depends, HTTPException, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel
from sqlalchemy.orm import Session

from workstation.db.pagination import MAX_PAGE_SIZE, KeysetPaginator, Page
from workstation.http.authentication import require_stream_slot
from workstation.http.concurrency import run_with_read_slot
from workstation.http.dependencies import AppStateDep
from workstation.services.formatting import encode_csv

MAX_EXPORT_STREAMS_PER_CLIENT = 2
_EXPORT_MEDIA_TYPES = {"csv": "text/csv", "jsonl": "application/jsonl"}
_BOX_COLUMNS = ("left", "top", "width", "height")
PageFetcher = Callable[[Session, KeysetPaginator], Page[Any]]

_ZIP_BUILD_SEMAPHORE = threading.Semaphore(2)


def describe_response(*media_types: str) -> dict[str, Any]:
    """Return route options that document a non-JSON response with the given `media_types`."""
    content: dict[str, Any] = {media_type: {} for media_type in media_types}
    return {"response_class": Response, "responses": {200: {"content": content}}}


EXPORT_ROUTE_OPTIONS = describe_response(*_EXPORT_MEDIA_TYPES.values())


@dataclass
class Exporter:
    """Dependency that streams all pages of a search in the requested `format`."""

    is_authorized: Annotated[
        Callable[[], bool], require_stream_slot("exports", max_streams=MAX_EXPORT_STREAMS_PER_CLIENT)
    ]
    app_state: AppStateDep
    format: Literal["csv", "jsonl"]

    def build_response(
        self, filename_stem: str, item_schema: type[BaseModel], fetch_page: PageFetcher
    ) -> Response:
        """Return an attachment with every item from `fetch_page`. `item_schema` defines the CSV columns."""
        # Fetched before the response starts, while an error can still set the status code.
        first_block, cursor = self._encode_page(fetch_page, None)
        if self.format == "csv":
            columns = [
                column
                for field in item_schema.model_fields
                for column in (_BOX_COLUMNS if field == "box" else [field])
            ]
            first_block = codecs.BOM_UTF8 + encode_csv([columns]) + first_block  # Excel needs the BOM.
        return StreamingResponse(
            self._iter_blocks(fetch_page, first_block, cursor),
            media_type=_EXPORT_MEDIA_TYPES[self.format],
            headers={"Content-Disposition": f'attachment; filename="{filename_stem}.{self.format}"'},
        )

    async def _iter_blocks(
        self, fetch_page: PageFetcher, first_block: bytes, cursor: str | None
    ) -> AsyncIterator[bytes]:
        yield first_block
        while cursor:
            block, cursor = await run_with_read_slot(partial(self._encode_page, fetch_page, cursor))
            yield block

    def _encode_page(self, fetch_page: PageFetcher, cursor: str | None) -> tuple[bytes, str | None]:
        """Return the encoded page at `cursor`, and the next cursor."""
        if cursor and not self.is_authorized():
            # Aborts the connection, so that the client cannot mistake a truncated file for a complete one.
            raise PermissionError("Export aborted: its API key or login session has been revoked")
        with self.app_state.database.open_read_session() as session:
            page = fetch_page(session, KeysetPaginator(MAX_PAGE_SIZE, cursor))
        if self.format == "csv":
            return encode_csv(list(_iter_csv_cells(item)) for item in page.items), page.next_cursor
        return "".join(f"{item.model_dump_json()}\n" for item in page.items).encode(), page.next_cursor


ExporterDep = Annotated[Exporter, Depends()]


def _iter_csv_cells(item: BaseModel) -> Iterator[object]:
    for field, value in item.model_dump(mode="json").items():
        if field == "box":
            yield from value
        else:
            yield json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def build_zip_response(
    filename_stem: str, write_members: Callable[[ZipFile], None], *, temporary_directory: Path
) -> StreamingResponse:
    """Return an attachment with the zip archive that `write_members` fills.

    The archive is built in `temporary_directory`, so memory use is independent of its size. Raises
    HTTPException 429 if two archives are already being built.
    """
    if not _ZIP_BUILD_SEMAPHORE.acquire(blocking=False):
        raise HTTPException(
            429, "Two exports are already in progress. Try again shortly", {"Retry-After": "10"}
        )
    try:
        # `_iter_file_blocks` closes it. It is unlinked, so a failure leaves no file behind.
        file = TemporaryFile(dir=temporary_directory)  # noqa: SIM115
        with ZipFile(file, "w") as archive:
            write_members(archive)
    finally:
        _ZIP_BUILD_SEMAPHORE.release()
    headers = {
        "Content-Disposition": f'attachment; filename="{filename_stem}.zip"',
        "Content-Length": str(file.tell()),
    }
    return StreamingResponse(_iter_file_blocks(file), media_type="application/zip", headers=headers)


def _iter_file_blocks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while block := file.read(1 << 20):
            yield block
