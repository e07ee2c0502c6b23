"""The workflows of each role in Chromium."""

import re
from zipfile import ZipFile

from playwright.sync_api import expect

from shared.media import Preview, chunks_of
from tests.support.browser import ALARM_TONE_PLAYED_SCRIPT, click_button, follow_links
from tests.support.messages import make_event, make_heartbeat, make_jpeg
from tests.support.polling import wait_until
from workstation.clock import get_utc_now

COMMON_PATHS = [
    "/",
    "/wall",
    "/history",
    "/charts",
    "/cameras",
    "/cameras/1",
    "/alarms/1",
    "/suppressions",
    "/password",
]
ADMINISTRATION_PATHS = ["/people", "/keys", "/nodes", "/site", "/audit"]
CANVAS_HAS_RED_PIXEL_SCRIPT = """() => {
  const canvas = document.querySelector("canvas");
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return data.some((red, index) => index % 4 === 0 && red > 200 && data[index + 1] < 90);
}"""


def send_heartbeat_and_event(node, **fields):
    event = make_event(0, start=get_utc_now(), **fields)
    node.send_message(make_heartbeat("Gate"))
    node.send_until_committed(event)
    return event


def wait_for_command(node, field_name):
    """Return the first non-empty `field_name` of the received commands, sending heartbeats while waiting."""

    def poll_commands():
        node.send_message(make_heartbeat("Gate"))
        return next(
            (
                getattr(commands, field_name)
                for commands in node.received_commands
                if getattr(commands, field_name)
            ),
            None,
        )

    return wait_until(poll_commands)


def test_operator_is_alerted_on_any_page_and_acknowledges_only_when_permitted(open_user_page, node):
    operator, admin = open_user_page("operator", "Oli"), open_user_page("administrator", "Ana")
    follow_links(operator, "Charts")
    operator.get_by_role("heading", name="Charts").click()
    send_heartbeat_and_event(node, reason="it hovered")
    expect(operator).to_have_title("(1) Drone at Gate · Skypicket")
    operator.wait_for_function(ALARM_TONE_PLAYED_SCRIPT)
    operator.locator("#status-banner").click()
    expect(operator.locator("#alarm-1")).to_contain_text("it hovered")
    expect(operator.get_by_role("button", name="Acknowledge")).to_have_count(0)
    operator.get_by_label("Note").fill("Over B wing")
    click_button(operator, "Add note")
    expect(admin.locator("#alarm-1")).to_contain_text("Over B wing")

    follow_links(admin, "Admin", "Site")
    admin.get_by_label("Operators may acknowledge").check()
    admin.get_by_label("Time zone").select_option("Asia/Tokyo")
    click_button(admin, "Save")
    expect(operator.locator("#status-banner")).to_contain_text("JST")
    expect(operator.get_by_role("button", name="Acknowledge")).to_be_visible()
    operator.keyboard.press("a")
    expect(operator.get_by_role("button", name="Acknowledge")).to_be_focused()
    operator.keyboard.press("Enter")
    expect(operator.locator("#alarms")).to_contain_text("Acknowledged by Oli")


def test_viewer_sees_previews_and_evidence_without_controls(open_user_page, node, encode_test_video):
    event = send_heartbeat_and_event(node)
    mp4 = encode_test_video("clip.mp4", "-c:v libx264 -pix_fmt yuv420p -movflags +faststart").read_bytes()
    assert not any(commands.previews for commands in node.received_commands)
    page = open_user_page("integrator", "Ivy")
    page.set_viewport_size({"width": 1920, "height": 1080})
    expect(page.locator(".age")).to_have_text("No image yet")
    assert wait_for_command(node, "previews").cameras == ["Gate"]
    now, objects = get_utc_now(), event.snapshot.objects
    node.send_message(
        Preview(
            camera="Gate", time=now, sent_at=now, width=640, height=360, jpeg=make_jpeg(120), objects=objects
        )
    )
    page.wait_for_function(CANVAS_HAS_RED_PIXEL_SCRIPT)
    expect(page.locator(".age")).to_contain_text("Not live")

    follow_links(page, "Drone")
    expect(page.locator(".player")).to_contain_text("No video has arrived yet")
    for chunk in chunks_of(mp4, event=event.id, now=now):
        node.send_until_committed(chunk)
    page.wait_for_function("() => document.querySelector('video')?.currentTime > 0")
    with page.expect_download() as download:
        follow_links(page, "Export incident")
    assert ZipFile(download.value.path()).read("incident-1/clip-1.mp4") == mp4
    expect(page.locator("#timeline")).to_contain_text("Exported by Ivy")
    for path in ("/", "/alarms/1", "/cameras", "/cameras/1", "/suppressions"):
        page.goto(path)
        expect(page.locator("main button:not(.player *)")).to_have_count(0)


def test_two_administrators_handle_alarms_concurrently(open_user_page, node):
    ana_page, bo_page = open_user_page("administrator", "Ana"), open_user_page("administrator", "Bo")
    for camera in ("Gate", "Roof", "Yard", "Wall"):
        send_heartbeat_and_event(node, camera=camera)
    bo_page.goto("/history?kind=drone")
    bo_page.get_by_label("Select alarm 1").check()
    bo_page.get_by_label("Select alarm 2").check()
    delayed_routes = []
    bo_page.route("**/alarms/acknowledge", lambda route: delayed_routes.append(route))
    click_button(bo_page, "Acknowledge selected")
    ana_page.locator("#alarm-1").get_by_role("button", name="Acknowledge").click()
    expect(ana_page.locator("#alarms")).to_contain_text("Acknowledged by Ana")
    delayed_routes[0].continue_()
    expect(bo_page.locator("#request-error")).to_contain_text("Alarm 1: Ana has already acknowledged")
    expect(bo_page.locator("#row-2")).to_contain_text("Bo")
    click_button(ana_page, "Acknowledge these 2")
    expect(ana_page.locator(".card.drone.unacknowledged")).to_have_count(0)

    ana_page.goto("/alarms/3")
    click_button(ana_page, "Bird")
    expect(ana_page.locator("#alarm-details")).to_contain_text("Closed as bird by Ana")
    click_button(ana_page, "Retain")
    expect(ana_page.locator("#timeline")).to_contain_text("Retained by Ana")
    bo_page.get_by_label("Outcome").select_option("bird")
    click_button(bo_page, "Filter")
    expect(bo_page.locator("tbody tr")).to_have_count(1)
    with bo_page.expect_download() as download:
        follow_links(bo_page, "Export training data")
    assert "skypicket-data-set/coco.json" in ZipFile(download.value.path()).namelist()


def test_administrator_edits_zones_runs_drill_and_creates_suppressions(open_user_page, node):
    page = open_user_page("administrator", "Ana")
    send_heartbeat_and_event(node, drone_count=0)
    follow_links(page, "Cameras", "Gate")
    click_button(page, "Add private zone")
    size = page.locator("#zone-overlay").bounding_box()
    for x, y in [(0.005, 0.005), (0.5, 0.005), (0.5, 0.5)]:
        page.locator("#zone-overlay").click(position={"x": x * size["width"], "y": y * size["height"]})
    click_button(page, "Add ignore zone")
    page.get_by_label("Corners").last.fill("60,60 100,60 100,100")
    page.get_by_label("Sensitivity").select_option("high")
    click_button(page, "Save settings")
    expect(page.locator("#settings-status")).to_contain_text("not yet applied")
    [settings] = wait_for_command(node, "settings")
    private_points, ignored_points = (
        [(round(x, 2), round(y, 2)) for x, y in zone.points] for zone in settings.zones
    )
    assert (private_points, ignored_points) == (
        [(0, 0), (0.5, 0), (0.5, 0.5)],
        [(0.6, 0.6), (1, 0.6), (1, 1)],
    )
    assert (settings.sensitivity, settings.zones[0].kind) == ("high", "private")
    node.send_message(make_heartbeat("Gate", settings_version=settings.version))
    expect(page.locator("#settings-status")).to_contain_text("✓ Applied")
    expect(page.locator("[name=version]")).to_have_value(settings.version)
    expect(page.get_by_label("Corners").last).to_have_value("60,60 100,60 100,100")

    click_button(page, "Start a drill")
    send_heartbeat_and_event(node, drill=wait_for_command(node, "drills")[0].id)
    expect(page.locator("#drill-status")).to_contain_text("Passed")
    expect(page.locator("#status-banner")).to_contain_text("Drill: test alarm")

    page.get_by_label("Reason").fill("Cleaning")
    click_button(page, "Shelve this camera")
    expect(page.locator("#toast")).to_have_text("Shelved")
    follow_links(page, "Flights")
    click_button(page, "End now")
    expect(page.locator("#suppression-1")).to_contain_text("Ended")
    page.get_by_label("Reason").fill("Roof survey")
    click_button(page, "Authorise")
    expect(page.locator("#suppression-2")).to_contain_text("Active")
    send_heartbeat_and_event(node)
    follow_links(page, "Dashboard")
    expect(page.locator("#notices")).to_contain_text("Roof survey")
    expect(page.locator(".card.drone.handled")).to_contain_text("Authorised drone")


def test_administrator_manages_users_api_keys_and_nodes(open_user_page, broker):
    page = open_user_page("administrator", "Ana")

    def submit_add_form(name, button):
        page.get_by_label("Name").fill(name)
        click_button(page, button)
        expect(page.get_by_role("dialog")).to_be_visible()
        secret = page.locator("dialog pre").inner_text()
        click_button(page, "Done")
        expect(page.locator("dialog pre")).to_be_empty()
        return secret, page.get_by_role("row").filter(has_text=name)

    follow_links(page, "Admin")
    _, row = submit_add_form("Zoë", "Add user")
    row.get_by_label("Role").select_option("integrator")
    click_button(row, "Change")
    expect(page.locator("#toast")).to_have_text("Role changed")
    click_button(row, "Remove")
    expect(row).to_have_count(0)

    follow_links(page, "API keys")
    key, row = submit_add_form("Pager", "Create key")
    auth_headers = {"Authorization": f"Bearer {key}"}
    assert page.request.get("/api/v1/alarms", headers=auth_headers).ok
    click_button(row, "Revoke")
    expect(row).to_have_count(0)
    assert page.request.get("/api/v1/alarms", headers=auth_headers).status == 401

    follow_links(page, "Nodes")
    node_file, row = submit_add_form("north", "Add node")
    password = re.search(r'password = "(.*)"', node_file)[1]
    assert broker.credential_store.verify_password("north", password)
    click_button(row, "Remove")
    expect(row).to_have_count(0)
    assert not broker.credential_store.verify_password("north", password)

    follow_links(page, "Audit log")
    expected_actions = [
        "node.removed",
        "node.added",
        "key.revoked",
        "key.created",
        "user.removed",
        "user.role_changed",
    ]
    expect(page.locator("tbody th")).to_contain_text(expected_actions)


def test_pages_fit_phone_viewport_during_swarm(open_user_page, node):
    page = open_user_page("administrator", "Ana")
    send_heartbeat_and_event(node, drone_count=40, camera="A" * 100)
    page.set_viewport_size({"width": 390, "height": 800})
    for path in COMMON_PATHS + ADMINISTRATION_PATHS:
        page.goto(path)
        expect(page.locator("#status-banner")).to_contain_text("Swarm of 40")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, path
