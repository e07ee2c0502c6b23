"""The link in a webhook's payload, and an output's state after its target is replaced."""

import pytest

from tests.support.messages import make_event
from tests.support.outputs import HttpReceiver, OutputDriver


@pytest.mark.parametrize(
    ("dashboard_url", "expected_url"),
    [(None, "http://127.0.0.1:8080/alarms/1"), ("https://watch.example/", "https://watch.example/alarms/1")],
)
def test_webhook_links_to_alarm_page(site, http_receiver, dashboard_url, expected_url):
    output = OutputDriver(site, {"kind": "webhook", "url": http_receiver.url, "dashboard_url": dashboard_url})
    site.replay_events(make_event(0))
    output.flush_queue()
    assert http_receiver.requests[0].json["data"]["url"] == expected_url


def test_output_is_not_operational_after_its_target_is_replaced(site, make_webhook_output):
    browser, output = site.create_logged_in_client(), make_webhook_output()
    output.send_test_notification()
    assert "Operational" in browser.get("/outputs").text
    with HttpReceiver() as closed_receiver:
        pass
    output.update_output(target={"kind": "webhook", "url": closed_receiver.url})
    assert output.details["delivered_at"] is None
    assert "Operational" not in browser.get("/outputs").text
