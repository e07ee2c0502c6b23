"""Whole pages that are kept live over the WebSocket, without a browser."""

from urllib.parse import urlencode

import pytest
from starlette.websockets import WebSocketDisconnect

from tests.support.messages import get_time_at, make_heartbeat
from tests.support.polling import wait_until
from workstation.ui import page_stream


@pytest.fixture(autouse=True)
def shorten_page_interval(monkeypatch):
    monkeypatch.setattr(page_stream, "MIN_PAGE_INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr(page_stream, "MAX_RENDER_TIME_FRACTION", 1)


def connect_page(client, page_url):
    return client.websocket_connect(f"/live?{urlencode({'page': page_url})}")


def wait_for_text(socket, key, text):
    assert wait_until(lambda: text in socket.receive_json().get(key, ""))


@pytest.mark.parametrize(
    ("page_url", "text_after_outage"),
    [
        ("/cameras", "Node silent"),
        ("/cameras/1", "Node silent"),
        ("/nodes", "Offline"),
        ("/suppressions", ">Ended<"),
        ("/history?kind=node_silent", "row-1"),
        ("/charts?days=7", "(ongoing)"),
    ],
)
def test_page_follows_state(site, page_url, text_after_outage):
    site.ingest_messages(make_heartbeat("Gate"))
    site.post_json("suppressions/flights", area="Gate", reason="Survey", minutes=1)
    client = site.create_logged_in_client()
    assert text_after_outage not in client.get(page_url).text
    with connect_page(client, page_url) as socket:
        wait_for_text(socket, "page", "<main")
        site.advance_clock_to(get_time_at(61))
        wait_for_text(socket, "page", text_after_outage)


def test_page_of_removed_camera_does_not_show_its_last_state(site):
    site.ingest_messages(make_heartbeat("Gate", fps=11))
    site.ingest_messages(make_heartbeat("Roof"))
    html = site.create_logged_in_client().get("/cameras/1").text
    assert ("Removed" in html, "Watching" in html, "11 fps" in html) == (True, False, False)


@pytest.mark.parametrize(
    ("page_url", "error"), [("/nodes", "Only an administrator"), ("/cameras/9", "no such camera")]
)
def test_page_that_user_cannot_load_is_reported_and_alarm_updates_continue(site, page_url, error):
    with connect_page(site.create_logged_in_client("operator"), page_url) as socket:
        wait_for_text(socket, "page_error", error)
        assert wait_until(lambda: "fragments" in socket.receive_json())


@pytest.mark.parametrize("page_url", ["/api/v1/feed", "/x/../%61pi/v1/feed", "cameras", "//cameras"])
def test_url_that_is_not_a_page_is_rejected(site, page_url):
    with pytest.raises(WebSocketDisconnect), connect_page(site.create_logged_in_client(), page_url):
        pass


def test_cleared_node_fault_does_not_claim_that_cameras_are_unmonitored(site):
    site.ingest_messages(make_heartbeat("Gate"))
    site.advance_clock_to(get_time_at(30))
    assert "are not being monitored" in site.get_alarm()["reason"]
    for second in range(32, 46, 2):
        site.ingest_messages(make_heartbeat("Gate"))
        site.advance_clock_to(get_time_at(second))
    alarm = site.get_alarm()
    assert (alarm["state"], alarm["reason"]) == (
        "cleared",
        "Its cameras were not monitored during this time.",
    )
