"""Fixtures for the tests of the pages."""

import pytest

from tests.support.messages import make_heartbeat
from tests.support.workstation import USER_PASSWORD, serve_on_loopback
from workstation.server.accounts import add_user
from workstation.ui import page_stream
from workstation.workers import broadcaster


@pytest.fixture
def signed_in_page(site, browser, monkeypatch):
    monkeypatch.setattr(page_stream, "MIN_PAGE_INTERVAL_SECONDS", 0.2)
    monkeypatch.setattr(broadcaster, "REFRESH_INTERVAL_SECONDS", 0.2)
    add_user(site.settings, name="Ana", role="administrator", password=USER_PASSWORD)
    site.ingest_messages(make_heartbeat("Gate", "Roof"))
    script_errors = []
    with serve_on_loopback(site) as base_url, browser.new_context(base_url=base_url) as context:
        context.request.post("/sign-in", form={"name": "Ana", "password": USER_PASSWORD})
        page = context.new_page()
        page.on("pageerror", lambda error: script_errors.append(error))
        yield page
    assert script_errors == []
