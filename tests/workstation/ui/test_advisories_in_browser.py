"""An advisory on two users' dashboards in Chromium."""

from playwright.sync_api import expect

from tests.support.advisories import make_advisory_event
from tests.support.browser import ALARM_TONE_PLAYED_SCRIPT
from tests.support.messages import make_event
from workstation.clock import get_utc_now

CAMERA = "Gate <b>1</b>"


def test_advisory_chimes_once_for_each_user_and_becomes_an_alarm(open_user_page, node):
    pages = [open_user_page("operator", name) for name in ("Ana", "Ben")]
    node.send_until_committed(make_event(0, drone_count=0, camera=CAMERA, start=get_utc_now()))
    for page in pages:
        expect(page.locator(".camera")).to_be_visible()
        page.locator("#no-alarms").click()

    node.send_until_committed(make_advisory_event(0, camera=CAMERA, start=get_utc_now()))
    for page in pages:
        expect(page.locator("#status-banner.advisory")).to_contain_text(f"Unidentified object at {CAMERA}")
    node.send_until_committed(make_advisory_event(0, object_count=2, camera=CAMERA, start=get_utc_now()))
    for page in pages:
        expect(page.locator("article.advisory .crop")).to_have_count(2)
        expect(page.locator("article.advisory button")).to_have_count(0)
        assert page.evaluate("tones.filter((frequency) => frequency === 660).length") == 1

    node.send_until_committed(make_event(0, drone_count=2, camera=CAMERA, start=get_utc_now()))
    pages[0].wait_for_function(ALARM_TONE_PLAYED_SCRIPT)
    expect(pages[0].locator("article.advisory")).to_have_count(0)
