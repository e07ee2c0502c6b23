"""Live updates and concurrent users never destroy what a user has typed, selected or saved."""

from playwright.sync_api import expect

from tests.support.browser import click_button
from tests.support.messages import get_time_at, make_event
from tests.support.workstation import assert_success


def test_live_pages_keep_input_and_stale_forms_merge(site, signed_in_page):
    page = signed_in_page
    site.replay_events(make_event(0))
    page.goto("/history")
    page.get_by_label("Select alarm 1").check()
    page.get_by_label("Outcome").select_option("bird")
    page.evaluate("getSelection().selectAllChildren(document.querySelector('#row-1 th + td'))")
    site.replay_events(make_event(1, camera="Roof"))
    expect(page.get_by_label("Select alarm 2")).not_to_be_checked()
    expect(page.get_by_label("Select alarm 1")).to_be_checked()
    expect(page.get_by_label("Outcome")).to_have_value("bird")
    assert page.evaluate("getSelection().toString()") == "Gate"

    page.goto("/site")
    site.set_policy(detection_days=40)
    expect(page.get_by_label("other detections")).to_have_value("40")
    page.get_by_label("Site name").fill("North")
    site.set_policy(escalate_after_seconds=45, time_zone="Europe/Paris")
    click_button(page, "Save")
    expect(page.locator("#request-error")).to_contain_text("“Time zone” is now Europe/Paris")
    click_button(page, "Save")
    expect(page.locator("#toast")).to_have_text("Saved")
    policy = site.api.get("/api/v1/site").json()
    assert (policy["name"], policy["escalate_after_seconds"], policy["time_zone"]) == (
        "North",
        45,
        "Europe/Paris",
    )

    page.goto("/cameras/1")
    click_button(page, "Add ignore zone")
    page.get_by_label("Corners").fill("60,60 100,60 100,100")
    private_zone = {"kind": "private", "points": [[0, 0], [0.123456, 0], [0.5, 0.5]]}
    other_settings = {"version": "unset", "sensitivity": "high", "zones": [private_zone]}
    assert_success(site.api.put("/api/v1/cameras/1/settings", json=other_settings))
    expect(page.locator("#settings-status")).to_contain_text("not yet applied")
    click_button(page, "Save settings")
    expect(page.locator("#request-error")).to_contain_text("Not saved")
    click_button(page, "Save settings")
    expect(page.locator("#toast")).to_have_text("Saved")
    settings = site.api.get("/api/v1/cameras/1/settings").json()
    assert (settings["sensitivity"], [zone["kind"] for zone in settings["zones"]]) == (
        "high",
        ["ignore", "private"],
    )
    expect(page.get_by_label("Corners")).to_have_count(2)


def test_typed_note_survives_every_action(site, signed_in_page):
    page = signed_in_page
    site.replay_events(make_event(0), make_event(1, camera="Roof"), make_event(2, camera="Yard"))
    site.advance_clock_to(get_time_at(100))
    page.goto("/")
    page.locator("#alarm-1").get_by_label("Note").fill("Patrol")
    site.post_json("alarms/1/acknowledge")  # The card leaves the dashboard.
    expect(page.get_by_label("Unsent note")).to_be_focused()
    page.keyboard.type(" sent\n")
    expect(page.locator("#note-drafts form")).to_have_count(0)
    assert site.get_alarm(1)["note"] == "Patrol sent"

    page.locator("#alarm-2").get_by_label("Note").fill("Over the roof")
    page.get_by_role("button", name="Acknowledge these").click()
    expect(page.locator(".card.unacknowledged, #note-drafts form")).to_have_count(0)
    assert [site.get_alarm(alarm_id)["note"] for alarm_id in (2, 3)] == ["Over the roof", None]

    page.goto("/alarms/3")
    page.get_by_label("Note").fill("A gull")
    page.reload()
    click_button(page, "Bird")
    expect(page.get_by_label("Note")).to_have_value("")
    expect(page.locator("#timeline")).to_contain_text("bird: A gull")

    page.route(
        "**/export.zip", lambda route: route.fulfill(status=503, content_type="text/html", body="Down")
    )
    with page.expect_download():
        page.get_by_role("link", name="Export incident").click()
    expect(page.locator("#timeline")).to_be_visible()
