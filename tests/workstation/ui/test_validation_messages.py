"""Validation errors reach pages as plain sentences that name each field by its label."""

from collections import defaultdict
from html import unescape
from typing import get_args

import pytest
from playwright.sync_api import expect
from pydantic_core.core_schema import ErrorType

from tests.support.browser import click_button
from tests.support.messages import make_event, make_heartbeat
from workstation.clock import get_utc_now
from workstation.http.errors import describe_validation_error


def test_every_pydantic_error_type_is_described_without_its_message_or_input():
    for error_type in get_args(ErrorType):
        error = {"type": error_type, "msg": "RAW", "input": "SECRET", "ctx": defaultdict(lambda: 2)}
        predicate = describe_validation_error(error)
        assert predicate.startswith(("is ", "must ", "has ")), error_type
        assert "RAW" not in predicate
        assert "SECRET" not in predicate


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/history?first_day=1900-01-01", "“From” must be at least 1971-01-01."),
        ("/history?show=all", "“Show” must be 'waiting', 'ongoing' or 'suppressed'."),
        ("/audit?actor=" + "a" * 101, "“Actor” must have at most 100 characters."),
        ("/history?cursor=x", "“Cursor” has an invalid format or a character that is not allowed."),
        ("/alarms/first", "“Alarm id” must be a whole number."),
    ],
)
def test_error_page_names_invalid_parameter_by_label(site, path, expected):
    response = site.create_logged_in_client().get(path, headers={"Accept": "text/html"})
    assert response.status_code == 422
    assert f"<p>{expected}</p>" in unescape(response.text)


def test_form_error_names_invalid_field_by_label(open_user_page, node):
    page = open_user_page("administrator", "Ana")
    node.send_message(make_heartbeat("Gate"))
    node.send_until_committed(make_event(0, start=get_utc_now()))
    error_message = page.locator("#request-error span")

    def open_without_browser_validation(path):
        page.goto(path)
        # At each click, because a live update of the page removes the attribute.
        page.evaluate(
            "addEventListener('click', ({target}) => target.form?.toggleAttribute('novalidate', true), true)"
        )

    page.goto("/history")
    click_button(page, "Acknowledge selected")
    expect(error_message).to_have_text("“Alarm selection” must not be empty.")

    open_without_browser_validation("/site")
    page.get_by_label("Escalation delay").fill("5")
    page.get_by_label("Retention of other detections").fill("")
    click_button(page, "Save")
    expect(error_message).to_have_text(
        "“Escalation delay for unacknowledged alarms, s” must be at least 10. "
        "“Retention of other detections (such as birds), days” is required."
    )

    open_without_browser_validation("/outputs?add=mqtt")
    page.get_by_label("Name", exact=True).fill("Home")
    page.get_by_label("Host").fill("127.0.0.1")
    page.get_by_label("Port", exact=True).fill("70000")
    click_button(page, "Add")
    expect(error_message).to_have_text("“Port” must be at most 65535.")

    open_without_browser_validation("/cameras/1/placement")
    page.locator("#pose").get_by_label("Latitude, longitude").fill("51.5, -0.12")
    page.get_by_label("Height above the ground").fill("6")
    click_button(page, "Calculate")
    expect(error_message).to_contain_text("“Landmark 2: X, %” is required.")
