"""The dashboard in Chromium, with events sent through a real broker."""

import re

from playwright.sync_api import expect

from tests.support.browser import (
    ALARM_TONE_PLAYED_SCRIPT,
    FAULT_TONE_PLAYED_SCRIPT,
    collect_browser_errors,
    log_in,
    serve_workstation,
)
from tests.support.messages import make_event, make_heartbeat
from workstation.clock import get_utc_now
from workstation.server.accounts import reset_password


def test_alarm_is_displayed_sounded_and_acknowledged(page, settings_with_broker, node):
    browser_errors = collect_browser_errors(page)
    camera = 'Entrée <img src=x> "1"'
    with serve_workstation(settings_with_broker):
        log_in(page, settings_with_broker)
        page.locator("#no-alarms").click()
        node.send_until_committed(make_event(0, drone_count=0, camera=camera, start=get_utc_now()))
        node.send_message(make_heartbeat(camera, in_view={"bird": 1}, simulated=True))
        expect(page.locator(".camera")).to_contain_text(re.compile(r"Simulated.*1 bird in view", re.DOTALL))
        expect(page.locator(".card")).to_have_count(0)

        node.send_until_committed(make_event(0, camera=camera, start=get_utc_now()))
        expect(page).to_have_title(f"(1) Drone at {camera} · Skypicket")
        page.wait_for_function(ALARM_TONE_PLAYED_SCRIPT)
        card = page.locator("#alarm-1")
        card.get_by_label("Note").fill("Patrol <b>sent</b>")

        # Neither a count increase nor a new card above it removes the focus or the typed note.
        node.send_until_committed(make_event(0, drone_count=4, camera=camera, start=get_utc_now()))
        node.send_until_committed(make_event(0, drone_count=3, camera="Roof", start=get_utc_now()))
        expect(page.locator(".card h3")).to_have_text(["Swarm of 3", "Swarm of 4"])
        expect(card.locator("rect")).to_have_count(4)
        expect(card.get_by_label("Note")).to_be_focused()
        page.keyboard.press("Enter")
        expect(card).to_contain_text("Acknowledged by admin")
        expect(card).to_contain_text("Patrol <b>sent</b>")
        expect(page).to_have_title(re.compile(r"^\(1\)"))

        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert browser_errors == []


def test_acknowledge_button_of_reopened_alarm_is_not_focused(page, settings_with_broker, node):
    with serve_workstation(settings_with_broker):
        log_in(page, settings_with_broker)
        node.send_until_committed(make_event(0, start=get_utc_now()))
        button = page.get_by_role("button", name="Acknowledge")
        expect(button).to_be_visible()
        page.keyboard.press("A")  # As with Caps Lock on.
        page.keyboard.press("Enter")
        expect(page.locator("#alarm-1")).to_contain_text("Acknowledged by admin")
        for second in range(-3, 1):
            node.send_until_committed(make_event(second, drone_count=4, start=get_utc_now()))
        expect(button).to_be_visible()
        expect(button).not_to_be_focused()


def test_page_reports_disconnection_and_resynchronizes(page, settings_with_broker, node):
    with serve_workstation(settings_with_broker):
        log_in(page, settings_with_broker)
        page.locator("#no-alarms").click()
        node.send_until_committed(make_event(0, start=get_utc_now()))
        expect(page.locator(".card")).to_have_count(1)
        page.evaluate("tones.length = 0")
    expect(page.locator("#disconnected")).to_be_visible()
    expect(page).to_have_title("DISCONNECTED · Skypicket")
    page.wait_for_function(FAULT_TONE_PLAYED_SCRIPT)
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.locator("#request-error")).to_contain_text("did not respond")

    with serve_workstation(settings_with_broker):
        node.send_until_committed(make_event(0, camera="Roof", start=get_utc_now()))
        expect(page.locator(".card.unacknowledged")).to_have_count(2)
        expect(page.locator("#disconnected")).to_be_hidden()
        reset_password(settings_with_broker, name="admin")
        expect(page.locator("#signed-out")).to_be_visible()


def test_page_reports_disconnection_after_update_timeout(page, settings_with_broker):
    page.clock.install()
    page.route_web_socket("**/live?*", lambda route: None)
    with serve_workstation(settings_with_broker):
        log_in(page, settings_with_broker)
        page.wait_for_load_state()
        page.clock.fast_forward(7000)
        expect(page.locator("#disconnected")).to_be_visible()


def test_blocked_audio_banner_is_shown_until_click(page, settings_with_broker):
    # Playwright's own calls count as gestures, so the autoplay block must be simulated.
    page.add_init_script(
        "window.AudioContext = class extends AudioContext { constructor() { super(); this.suspend(); } }"
    )
    with serve_workstation(settings_with_broker):
        log_in(page, settings_with_broker)
        page.wait_for_load_state()
        expect(page.locator("#sound-blocked")).to_contain_text("Sound is off")
        page.get_by_role("button", name="Turn sound on").click()
        expect(page.locator("#sound-blocked")).to_be_hidden()
