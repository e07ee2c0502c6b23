"""The video player in Chromium, with videos in which the drone is where its detections are."""

import re

import pytest
from playwright.sync_api import expect

from shared.media import chunks_of
from shared.messages import CameraStatus
from shared.requests import RecordingResult
from tests.support.fleet import send_heartbeat
from tests.support.messages import START_TIME, get_time_at
from tests.support.recorded_flight import RecordedFlight
from tests.support.videos import make_video_chunks

FLIGHT = RecordedFlight(START_TIME, size=(640, 360), fps=10, segment_seconds=4)

IS_DRONE_IN_INSET_CENTRE_SCRIPT = """() => {
  const canvas = document.querySelector(".player-inset canvas");
  const { data } = canvas.getContext("2d").getImageData(canvas.width / 2, canvas.height / 2, 1, 1);
  const [red, , , alpha] = data;
  return alpha === 255 && red < 90;
}"""


@pytest.fixture(scope="module")
def segments_by_camera():
    return {name: FLIGHT.encode_segment(name) for name in ("West", "East")}


def expect_captions(page, *captions):
    """Wait for each camera's name and time of day, in the order in which the cameras' videos begin."""
    patterns = [re.compile(rf"^{name} · .*{time}") for name, time in captions]
    expect(page.locator(".player-cameras figcaption")).to_have_text(patterns)


def test_cameras_play_in_step_and_inset_follows_the_drone(site, signed_in_page, segments_by_camera):
    page = signed_in_page
    site.set_policy(time_zone="Asia/Kathmandu")
    alerts = FLIGHT.ingest_events(site, 8)
    page.goto("/alarms/1")
    expect(page.locator(".player")).to_contain_text("No video has arrived yet")
    site.advance_clock_to(get_time_at(50))
    FLIGHT.ingest_segments(site, alerts["West"], segments_by_camera["West"], [-1, 0, 1])
    FLIGHT.ingest_segments(site, alerts["East"], segments_by_camera["East"], [0, 1])

    # Playback starts by itself, and runs through all segments to the last frame.
    page.get_by_label("Speed").select_option("4")
    expect_captions(page, ("West", "08:45:07.90"), ("East", "08:45:07.90"))
    page.get_by_role("button", name="Entered").first.click()
    expect_captions(page, ("West", "08:45:00.00"), ("East", "08:45:00.00"))
    page.keyboard.press(",")
    expect_captions(page, ("West", "08:44:59.90"), ("East", "No video at this time"))
    page.keyboard.type("....")
    expect_captions(page, ("West", "08:45:00.30"), ("East", "08:45:00.30"))
    page.wait_for_function(IS_DRONE_IN_INSET_CENTRE_SCRIPT)  # Between two detections.

    map_marker = page.locator(".player-map .position")
    expect(map_marker).to_be_attached()
    for key in ("c", *["ArrowRight"] * 5):
        page.keyboard.press(key)
    expect_captions(page, ("West", "08:45:05.30"), ("East", "08:45:05.30"))
    expect(page.locator(".player-cameras .main")).to_contain_text("East")
    expect(map_marker).to_be_visible()
    expect(map_marker).to_have_text("40 m up")
    page.wait_for_function(IS_DRONE_IN_INSET_CENTRE_SCRIPT)

    page.locator(".main canvas").click(position={"x": 20, "y": 200})
    expect(page.locator(".player-inset")).to_contain_text("Fixed point")
    assert not page.evaluate(IS_DRONE_IN_INSET_CENTRE_SCRIPT)
    page.get_by_label("Note").press_sequentially("t, b.")  # Typing triggers no shortcut.
    expect(page.get_by_label("Note")).to_have_value("t, b.")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    page.route("**/clips/*.mp4", lambda _: None)  # While a file loads, its caption has the requested time.
    page.get_by_label("Playback position").fill("2.5")
    expect_captions(page, ("West", "08:44:58.50"), ("East", "No video at this time"))


def test_clip_without_start_time_plays_and_damaged_clip_is_reported(site, signed_in_page, segments_by_camera):
    page = signed_in_page
    alerts = FLIGHT.ingest_events(site, 2)
    for name, mp4 in {"West": b"damaged", "East": segments_by_camera["East"]}.items():
        site.ingest_messages(*chunks_of(mp4, event=alerts[name].id, now=site.now), node=name)
    page.goto("/history")
    page.keyboard.type("j\n")
    expect(page.locator(".player-error")).to_contain_text("The video of West from 02:59:55 cannot be played")
    expect_captions(page, ("West", "No video at this time"), ("East", "about .* 03:00:03 UTC"))
    assert page.request.get("/playback/clips/1/frame-times").status == 409

    page.once("dialog", lambda dialog: dialog.accept())
    page.keyboard.press("3")
    expect(page.locator(".alarm-status")).to_have_text("Closed: bird")
    page.keyboard.press("h")
    expect(page.locator("#row-1 th a")).to_be_focused()


def test_requested_recording_plays_across_a_gap(site, signed_in_page, segments_by_camera, monkeypatch):
    def call_action(node_name, action, parameters):
        request_ids.append(parameters.id)
        return RecordingResult(start=parameters.start, end=parameters.end)

    page, request_ids = signed_in_page, []
    monkeypatch.setattr(site.app_state.ingest.node_requests, "call_action", call_action)
    site.set_policy(disk_percent=None)
    send_heartbeat(site, CameraStatus(name="Gate", uid="gate", area="Gate", state="online"))
    site.post_json("cameras/1/recordings", minutes=10)
    for start_seconds in (-600, -4):
        fields = {"start": get_time_at(start_seconds), "seconds": 4, "request": request_ids[0]}
        site.ingest_messages(*make_video_chunks(segments_by_camera["West"], **fields))
    page.goto("/cameras/1/recordings")
    page.locator("#recording-1 th a").click()
    page.get_by_label("Speed").select_option("8")
    expect_captions(page, ("Gate", "02:59:59.90"))
