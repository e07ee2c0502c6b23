"""Keeps any page live by sending its current HTML over the page's WebSocket.

The page's own route renders it, with the client's login session, so no page needs code of its own to be live.
The dashboard, the video wall, the map and an alarm use the shared fragments of `websocket.py` instead.
"""

import asyncio
import logging
import time
from typing import Annotated, NoReturn

import httpx2
from fastapi import WebSocket
from pydantic import AfterValidator, Field

from workstation.http.middleware import API_PREFIX
from workstation.ui.local_urls import is_local_url

log = logging.getLogger(__name__)

MIN_PAGE_INTERVAL_SECONDS = 2.0
MAX_RENDER_TIME_FRACTION = 0.1  # A slow page is sent less often, so that it does not delay alarms.


def _validate_page_url(url: str) -> str:
    if not is_local_url(url) or httpx2.URL(f"http://workstation{url}").path.startswith(API_PREFIX):
        raise ValueError("expected the path of a page")  # An API response may be an endless stream.
    return url


PageUrl = Annotated[str, Field(max_length=4000), AfterValidator(_validate_page_url)]


async def stream_page(socket: WebSocket, page_url: str) -> NoReturn:
    """Send `{"page": HTML}` for `page_url` periodically, or `{"page_error": cause}` if it has none."""
    async with httpx2.AsyncClient(
        transport=httpx2.ASGITransport(socket.app),  # In process: no connection is opened.
        headers={b"Cookie": socket.headers["cookie"].encode("latin-1")},
        trust_env=False,
    ) as client:
        absolute_url = f"{'https' if socket.url.is_secure else 'http'}://{socket.url.netloc}{page_url}"
        while True:
            started_at = time.monotonic()
            message = await _render_page_message(client, absolute_url)
            render_seconds = time.monotonic() - started_at
            await socket.send_json(message)
            await asyncio.sleep(max(MIN_PAGE_INTERVAL_SECONDS, render_seconds / MAX_RENDER_TIME_FRACTION))


async def _render_page_message(client: httpx2.AsyncClient, url: str) -> dict[str, str]:
    try:
        response = await client.get(url)
        return {"page": response.text} if response.is_success else {"page_error": response.json()["detail"]}
    except Exception as error:  # An error in the page must not close the socket, which carries the alarms.
        log.error("Cannot render the page %s: %r", url, error)
        return {"page_error": "It cannot be rendered. See the workstation's log"}
