"""Tests of the alarm change feed, by polling and by server-sent events."""

import json
import shutil
from contextlib import contextmanager

import httpx2
import pytest
from sqlalchemy import delete

from tests.support.messages import make_event
from tests.support.polling import wait_until
from tests.support.workstation import (
    WorkstationFixture,
    assert_success,
    on_both_databases,
    on_sqlite,
    serve_on_loopback,
)
from workstation.api import changes
from workstation.db.models.alarms import Alarm
from workstation.server.accounts import revoke_key, revoke_user_sessions
from workstation.settings import Settings


def poll_feed(site, cursor="0", limit=100):
    """Poll from `cursor` until a page is empty. Return all items and the final cursor."""
    items = []
    while True:
        page = assert_success(site.api.get("/api/v1/feed", params={"cursor": cursor, "limit": limit}))
        items, cursor = items + page["items"], page["next_cursor"]
        if not page["items"]:
            return items, cursor


def summarize_changes(items):
    """Return the change type and the alarm id, or None, of each feed item."""
    return [(item["what"], item["alarm"] and item["alarm"]["id"]) for item in items]


@contextmanager
def open_feed_stream(base_url, headers):
    with httpx2.stream(
        "GET", f"{base_url}/api/v1/feed/stream", headers=headers, timeout=30, trust_env=False
    ) as response:
        assert response.status_code == 200
        yield parse_server_sent_events(response.iter_lines())


def parse_server_sent_events(lines):
    event = {}
    for line in lines:
        name, _, value = line.partition(": ")
        if name:
            event[name] = json.loads(value) if name == "data" else value
        elif event:
            yield event
            event = {}


@on_both_databases
def test_polling_returns_each_change_once_for_any_page_size(site):
    site.replay_events(make_event(0))
    _, cursor = poll_feed(site, "now")
    site.post_json("alarms/1/acknowledge")
    site.replay_events(make_event(86_400, camera="Roof"))
    items, final_cursor = poll_feed(site, cursor)
    assert [change for change in summarize_changes(items) if change[1] == 1] == [
        ("acknowledged", 1),
        ("cleared", 1),
    ]
    assert items[-1]["alarm"] == site.list_items("alarms", camera="Roof")[0]
    assert poll_feed(site, cursor, limit=1) == (items, final_cursor)
    assert poll_feed(site)[0][-len(items) :] == items


@pytest.mark.parametrize("deleted_id", [1, 2, 3])
def test_feed_reports_deleted_unread_changes_as_missed(site, deleted_id):
    site.replay_events(*(make_event(0, camera=name, snapshot=False) for name in "ABC"))
    _, latest_cursor = poll_feed(site)
    with site.database.begin_write_transaction() as session:
        session.execute(delete(Alarm).filter_by(id=deleted_id))
    expected = [
        ("missed", None) if alarm_id == deleted_id else ("raised", alarm_id) for alarm_id in (1, 2, 3)
    ]
    assert summarize_changes(poll_feed(site)[0]) == summarize_changes(poll_feed(site, limit=1)[0]) == expected
    assert poll_feed(site, latest_cursor)[0] == []


@on_sqlite
@pytest.mark.parametrize("new_alarm_count", [0, 1, 3])
def test_feed_reports_restored_backup_and_returns_later_changes(site, tmp_path, new_alarm_count):
    site.replay_events(make_event(0))
    site.database.close()
    backup_directory = shutil.copytree(site.settings.data_dir, tmp_path / "backup")
    site.replay_events(make_event(1, camera="Lost"), make_event(2, camera="Lost 2"))
    _, cursor = poll_feed(site)
    restored_site = WorkstationFixture(Settings(data_dir=backup_directory))
    restored_site.replay_events(*(make_event(5, camera=f"New {index}") for index in range(new_alarm_count)))
    items, _ = poll_feed(restored_site, cursor)
    assert summarize_changes(items) == [
        ("missed", None),
        *(("raised", 2 + index) for index in range(new_alarm_count)),
    ]
    assert "backup" in items[0]["detail"]


@on_both_databases
def test_stream_includes_changes_from_other_workstation_and_resumes_from_last_event_id(site, monkeypatch):
    monkeypatch.setattr(changes, "FEED_BATCH_SIZE", 2)
    other_site = WorkstationFixture(site.settings)
    other_site.replay_events(make_event(0))
    with serve_on_loopback(site) as base_url:
        with open_feed_stream(base_url, site.api.headers) as feed:
            start_cursor = next(feed)["id"]
            other_site.post_json("alarms/1/acknowledge")
            received_event = next(feed)
        assert summarize_changes([received_event["data"]]) == [("acknowledged", 1)]
        other_site.replay_events(*(make_event(1, camera=name) for name in "ABCDE"))
        with open_feed_stream(base_url, {**site.api.headers, "Last-Event-ID": received_event["id"]}) as feed:
            next(feed)
            resumed_items = [next(feed)["data"] for _ in range(5)]
    assert [received_event["data"], *resumed_items] == poll_feed(site, start_cursor)[0]
    other_site.database.close()


@pytest.mark.parametrize("cause", ["key", "session", "shutdown"])
def test_stream_ends_on_key_revocation_session_revocation_or_shutdown(site, cause):
    cookie_headers = {
        "Cookie": f"skypicket_sign_in={site.create_logged_in_client().cookies['skypicket_sign_in']}"
    }
    with (
        serve_on_loopback(site) as base_url,
        open_feed_stream(base_url, cookie_headers if cause == "session" else site.api.headers) as feed,
    ):
        next(feed)
        if cause == "shutdown":
            site.app_state.shutdown_event.set()
        else:
            revoke_key(site.settings, name="Control room")
            revoke_user_sessions(site.settings, name="Ana")
            site.replay_events(make_event(0))
        assert list(feed) == []


def test_stream_limit_per_client_counts_only_open_streams(site):
    url = "/api/v1/feed/stream"
    with (
        serve_on_loopback(site) as base_url,
        httpx2.Client(base_url=base_url, headers=site.api.headers, trust_env=False, timeout=30) as client,
    ):

        def try_open_stream():
            responses.append(client.send(client.build_request("GET", url), stream=True))
            return responses[-1].status_code == 200

        responses = []
        assert [try_open_stream() for _ in range(11)] == [True] * 10 + [False]
        assert responses[-1].status_code == 429
        responses[0].close()
        wait_until(try_open_stream)
