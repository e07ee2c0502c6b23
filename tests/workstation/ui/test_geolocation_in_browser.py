"""Camera placement, the site plan, the map and lazy image loading in Chromium."""

import pytest
from playwright.sync_api import expect

from shared.messages import Crop
from tests.support.browser import click_button, follow_links
from tests.support.messages import make_event, make_heartbeat, make_jpeg
from tests.workstation.services.geolocation.test_calibration import make_calibration_request
from tests.workstation.services.geolocation.test_site_plans import CONTROL_POINTS, PNG
from workstation.clock import get_utc_now


def click_image(page, x_percent, y_percent):
    size = page.locator("#control-point-overlay").bounding_box()
    page.locator("#control-point-overlay").click(
        position={"x": size["width"] * x_percent / 100, "y": size["height"] * y_percent / 100}
    )


def test_camera_calibrated_from_landmarks_shows_bearings_on_plan(open_user_page, node):
    page, body = open_user_page("administrator", "Ana"), make_calibration_request()
    node.send_message(make_heartbeat("Gate"))
    follow_links(page, "Map", "Gate")
    page.locator("#pose").get_by_label("Latitude, longitude").fill("51°30′N 0°07′12″W")  # noqa: RUF001
    page.get_by_label("Height above the ground").fill("6")
    first, second = body["landmarks"]
    for row, landmark in zip(page.locator(".control-point").all(), (first, second), strict=True):
        row.get_by_label("Latitude, longitude").fill(landmark["position"])
        row.get_by_label("Height").fill(str(landmark["height"]))
    click_image(page, second["x"], second["y"])
    page.locator(".control-point").first.get_by_label("X, %").focus()
    for axis, key in (("x", "Tab"), ("y", "Enter")):
        page.keyboard.type(str(first[axis]))
        page.keyboard.press(key)
    expect(page.get_by_role("button", name="Save placement")).to_be_focused()
    assert float(page.get_by_label("Horizontal field of view").input_value()) == pytest.approx(60, abs=0.3)
    page.keyboard.press("Enter")
    expect(page.locator("#pose-status")).to_contain_text("heading 0°")

    follow_links(page, "Map", "Site plan")
    page.get_by_label("A PNG or JPEG").set_input_files(
        {"name": "é.png", "mimeType": "image/png", "buffer": PNG}
    )
    click_button(page, "Upload")
    page.wait_for_function("() => document.querySelector('img.plan')?.naturalWidth")
    for index, control_point in enumerate(CONTROL_POINTS):
        page.get_by_label("Latitude, longitude").nth(index).fill(control_point["position"])
        click_image(page, control_point["x"], control_point["y"])
    click_button(page, "Save control points")
    page.get_by_text("Control points saved").wait_for()

    follow_links(page, "Map")
    expect(page.locator("#plan image")).to_be_visible()
    node.send_message(make_heartbeat("Gate", state="covered"))
    expect(page.locator(".view-sector.faulty")).to_have_count(1)
    node.send_until_committed(make_event(0, start=get_utc_now()))
    expect(page.locator(".bearing")).to_have_count(1)
    follow_links(page, "Dashboard")
    expect(page.locator(".card.drone .location-hint")).to_contain_text("North of Gate: bearing 338°")


def test_perimeter_and_planned_camera_are_drawn_on_map(open_user_page):
    def click_map(x_fraction, y_fraction):
        size = page.locator("svg.map").bounding_box()
        page.locator("svg.map").click(
            position={"x": size["width"] * x_fraction, "y": size["height"] * y_fraction}
        )

    page = open_user_page("administrator", "Ana")
    follow_links(page, "Map", "Coverage")
    page.get_by_label("Name").fill("West")
    page.get_by_label("Latitude, longitude").fill("51.5, -0.12")
    click_button(page, "Add planned camera")
    expect(page.locator("#planned-1")).to_contain_text("recognises within 58 m")
    expect(page.get_by_label("Name")).to_be_empty()

    page.get_by_label("Name").fill("East")
    click_button(page, "Place on the map")
    click_map(0.62, 0.88)
    click_map(0.5, 0.65)
    click_button(page, "Add planned camera")
    expect(page.locator("#planned-1")).to_contain_text("Triangulates with East")
    expect(page.get_by_label("Name")).to_be_empty()

    click_button(page, "Draw on the map")
    for corner in ((0.2, 0.68), (0.8, 0.68), (0.8, 0.9), (0.2, 0.9), (0.1, 0.8)):
        click_map(*corner)
    click_button(page, "Remove last corner")
    expect(page.locator("#coverage-draft circle")).to_have_count(4)
    click_button(page, "Save perimeter")
    expect(page.locator("#perimeter-summary")).to_contain_text("1 gap at this height")
    expect(page.locator("polyline.triangulated")).to_have_count(1)


def test_cards_below_fold_load_images_lazily(open_user_page, node):
    page = open_user_page("operator", "Oli")
    for index in range(12):
        event = make_event(0, camera=f"Mast {index}", start=get_utc_now())
        snapshot = event.snapshot.model_copy(
            update={"crop": Crop(box=(42, 20, 128, 128), jpeg=make_jpeg(index))}
        )
        node.send_until_committed(event.model_copy(update={"snapshot": snapshot}))
    page.reload()
    last_image = page.locator(".card .crop image").last
    expect(page.locator(".card .crop image")).to_have_count(12)
    assert last_image.get_attribute("href") is None
    with page.expect_response("**" + last_image.get_attribute("data-href")):
        page.locator(".card.drone").last.scroll_into_view_if_needed()
    last_image.evaluate(
        "image => new MutationObserver(() => (window.wasMutated = true)).observe(image, {attributes: true})"
    )
    node.send_until_committed(make_event(0, 1, 2, drone_count=2, camera="Mast 11", start=get_utc_now()))
    page.get_by_role("link", name="2 drones", exact=True).wait_for()
    assert not page.evaluate("window.wasMutated")
