"""The alarm cards' layout, and History by keyboard, in Chromium."""

import numpy as np
from playwright.sync_api import expect

from shared.messages import MAX_NAME_LENGTH
from tests.support.advisories import make_advisory_event
from tests.support.geolocation import SITE_ORIGINS, make_camera_pair, make_noisy_pose
from tests.support.messages import get_time_at, make_event, make_heartbeat
from tests.support.workstation import assert_success

# Returns each text in a card that its own box, an ancestor or the viewport cuts off.
FIND_CLIPPED_TEXT_SCRIPT = """() => {
  const clippedTexts = [];
  const isInside = (inner, outer) => inner.left >= outer.left - 1 && inner.right <= outer.right + 1
    && inner.top >= outer.top - 1 && inner.bottom <= outer.bottom + 1;
  for (const element of document.querySelectorAll("#alarms article *")) {
    if (element.matches("textarea, input:not([type=hidden])")) {
      const { value, clientWidth, clientHeight } = element;
      element.value ||= element.placeholder;
      if (element.scrollWidth > clientWidth || element.scrollHeight > clientHeight) {
        clippedTexts.push(element.value);
      }
      element.value = value;
    }
    for (const node of [...element.childNodes].filter((child) => child.data?.trim())) {
      const range = new Range();
      range.selectNode(node);
      const card = element.closest("article");
      const bounds = [new DOMRect(0, -1e6, innerWidth, 2e6), card.getBoundingClientRect()];
      for (let parent = element; parent !== card; parent = parent.parentElement) {
        if (getComputedStyle(parent).overflow !== "visible") bounds.push(parent.getBoundingClientRect());
      }
      const isClipped = !bounds.every((outer) => isInside(range.getBoundingClientRect(), outer));
      if (isClipped || node.data.includes("…")) clippedTexts.push(node.data);
    }
  }
  return clippedTexts;
}"""
LONG_NOTE = "Patrol sent to the north fence, second officer watching the yard from the tower. " * 2


def place_cameras(site):
    rng = np.random.default_rng(0)
    pose = make_noisy_pose(make_camera_pair(rng)[0][0], SITE_ORIGINS[0], rng)
    pose["position"] = {axis: pose.pop(axis) for axis in ("latitude", "longitude")}
    for camera in site.list_items("cameras"):
        assert_success(site.api.put(f"/api/v1/cameras/{camera['id']}/placement", json=pose))


def test_no_text_on_a_card_is_cut_off(site, signed_in_page):
    page = signed_in_page
    names = [f"{index}".ljust(MAX_NAME_LENGTH, "W") for index in range(6)]
    site.ingest_messages(make_heartbeat("Gate", "Roof", "North perimeter fence", *names))
    place_cameras(site)
    site.replay_events(
        make_event(1, drone_count=12, camera="North perimeter fence", simulated=True),
        *(make_event(2, camera=name, area=names[0], reason=LONG_NOTE) for name in names),
        make_event(3),
        make_event(4, camera="Roof", suppressed=True),
        make_advisory_event(5, camera=names[1], track_prefix="advisory"),
    )
    site.advance_clock_to(get_time_at(25))  # The silent node adds a fault's card.
    site.post_json("alarms/3/acknowledge", note=LONG_NOTE)
    page.goto("/")
    page.locator("#alarm-1").get_by_label("Note").fill(LONG_NOTE)
    for selector in (".large .location-hint", ".small .location-hint", ".handled q", ".card.node_silent"):
        expect(page.locator(selector).first).to_be_visible()
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(FIND_CLIPPED_TEXT_SCRIPT) == []

    page.evaluate("document.styleSheets[0].insertRule('.card p { height: 1em; overflow: hidden }')")
    assert "m away" in " ".join(page.evaluate(FIND_CLIPPED_TEXT_SCRIPT))


def test_history_is_worked_through_by_keyboard(site, signed_in_page):
    page = signed_in_page
    site.replay_events(*(make_event(100 * index, track_prefix=str(index)) for index in range(4)))
    alarm_ids = [alarm["id"] for alarm in site.list_items("alarms", kind="drone")]
    site.post_json("alarms/acknowledge", ids=alarm_ids[:2])
    page.goto("/history?kind=drone")
    expect(page.locator("#history .crop image[href]")).to_have_count(4)

    page.once("dialog", lambda dialog: dialog.dismiss())
    page.keyboard.type("j4")  # The first is acknowledged, but its drone is still in view.
    expect(page.locator(f"#row-{alarm_ids[0]} th a")).to_be_focused()
    page.once("dialog", lambda dialog: dialog.accept())
    page.keyboard.type("31")  # The second is acknowledged and has ended, so it closes without a question.
    expect(page.locator(f"#row-{alarm_ids[2]} th a")).to_be_focused()
    page.once("dialog", lambda dialog: dialog.dismiss())
    page.keyboard.type("3")
    page.once("dialog", lambda dialog: dialog.accept())
    page.keyboard.type("yx")
    expect(page.get_by_label("Select alarm 1")).to_be_checked()
    expect(page.locator("#history .alarm-status")).to_have_text(
        ["Closed: bird", "Closed: drone", "Acknowledged", "Escalated"]
    )
