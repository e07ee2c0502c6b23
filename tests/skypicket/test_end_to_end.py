"""End-to-end tests, from a video to an acknowledged alarm, with no fake component."""

import csv
import os
import signal

import pytest

from tests.support.images import (
    decode_gray_frames,
    decode_gray_jpeg,
    is_only_left_half_black,
    make_left_half_zone,
)
from tests.support.mediamtx import RtspServer
from tests.support.polling import wait_until

# Returns false until the preview shows sky on the right, then [the blue level on the left].
READ_PREVIEW_LEFT_PIXEL_SCRIPT = """() => {
    const canvas = document.querySelector("canvas[data-camera]");
    const context = canvas.getContext("2d");
    const getBlueLevel = fraction => context.getImageData(fraction * canvas.width, 2, 1, 1).data[2];
    return getBlueLevel(0.9) > 100 && [getBlueLevel(0.1)];
}"""


@pytest.fixture(params=["simulated", "real"])
def video_path(request):
    if request.param == "simulated":
        return request.getfixturevalue("drone_clip")
    return request.getfixturevalue("dataset_directory") / "test" / "visible" / "V_DRONE_030.mp4"


def is_centre_in_any_ground_truth_box(box, video_path):
    x, y = box[0] + box[2] / 2, box[1] + box[3] / 2
    with video_path.with_suffix(".csv").open() as csv_file:
        ground_truth_boxes = [[float(row[name]) for name in "xywh"] for row in csv.DictReader(csv_file)]
    return any(
        0 <= x - left <= width and 0 <= y - top <= height for left, top, width, height in ground_truth_boxes
    )


def sign_in(page, daemon, *, is_demo=False):
    username, password = daemon.initial_credentials
    page.goto(daemon.url)
    page.get_by_label("Name").fill(username)
    page.get_by_label("Password").fill(password)
    if not is_demo:
        page.keyboard.press("Enter")
        page.get_by_label("New password").fill("a password of my own")
    with page.expect_websocket():
        page.keyboard.press("Enter")


def test_drone_video_raises_alarm_that_user_acknowledges(video_path, start_daemon, api_key, page):
    daemon = start_daemon("run", video_path)
    username, _ = daemon.initial_credentials
    # Suspend the camera process at start-up, so that even a slow browser opens the page before the alarm.
    camera_process = wait_until(
        lambda: [child for forkserver in daemon.process.children() for child in forkserver.children()]
    )[0]
    camera_process.suspend()
    sign_in(page, daemon)
    page.evaluate("window.neverReloaded = true")
    assert daemon.list_items("alarms", api_key) == []

    with page.expect_response(
        lambda response: response.request.resource_type == "image"
    ) as snapshot_response:
        camera_process.resume()
    page.get_by_role("img", name="Snapshot from").wait_for()
    page.get_by_role("button", name="Acknowledge").click()
    page.get_by_text(f"Acknowledged by {username}").first.wait_for()
    assert page.evaluate("window.neverReloaded")

    daemon.wait_for_output(f"{video_path.name}: ended")
    (alarm,) = daemon.list_items("alarms?kind=drone", api_key)
    assert (alarm["kind"], alarm["acknowledged_by"]) == ("drone", username)
    assert snapshot_response.value.ok
    jpeg = daemon.send_get(alarm["snapshot_url"], api_key).content
    assert decode_gray_jpeg(jpeg).shape[1] == 640
    boxes = [
        tracked_object["box"]
        for tracked_object in alarm["snapshot"]["objects"]
        if tracked_object["confirmed"]
    ]
    assert any(is_centre_in_any_ground_truth_box(box, video_path) for box in boxes)
    assert daemon.list_items("detections", api_key)
    clip_url = wait_until(lambda: daemon.list_items("alarms?kind=drone", api_key)[0]["clip_url"])
    assert len(decode_gray_frames(daemon.send_get(clip_url, api_key).content)) > 100

    os.killpg(daemon.process.pid, signal.SIGINT)
    assert daemon.process.wait(60) == 0
    assert "Traceback" not in daemon.output


def test_zones_previews_clips_and_drills_work_on_an_rtsp_camera(
    start_daemon, run_skypicket, drone_clip, encode_test_video, find_executable, page, tmp_path
):
    api_key = run_skypicket("keys", "create", "tests", "--role", "administrator").stdout.strip()
    video_path = encode_test_video(
        "camera.mp4", "-g 25 -preset veryfast -crf 16", input_options=f"-i {drone_clip}"
    )
    server = RtspServer(find_executable("mediamtx"), find_executable("ffmpeg"), tmp_path)
    daemon = start_daemon("run", server.get_url())
    (camera,) = wait_until(lambda: daemon.list_items("cameras", api_key))
    camera_url = f"/api/v1/cameras/{camera['id']}"

    def apply_zones(*zones):
        version = daemon.send_get(f"{camera_url}/settings", api_key).json()["version"]
        body = {"version": version, "sensitivity": "high", "zones": zones}
        daemon.send_request("PUT", f"{camera_url}/settings", api_key, body)
        wait_until(lambda: daemon.list_items("cameras", api_key)[0]["settings"] == "applied")

    def list_alarms(kind, query=""):
        return [alarm for alarm in daemon.list_items(f"alarms{query}", api_key) if alarm["kind"] == kind]

    def run_drill():
        daemon.send_request("POST", f"{camera_url}/drill", api_key)
        wait_until(lambda: get_drill_state() != "waiting")
        return get_drill_state()

    def get_drill_state():
        return daemon.send_get(f"{camera_url}/drill", api_key).json()["state"]

    def wait_for_evidence(kind):
        alarm = wait_until(lambda: [alarm for alarm in list_alarms(kind) if alarm["clip_url"]])[0]
        return (
            alarm,
            daemon.send_get(alarm["snapshot_url"], api_key).content,
            daemon.send_get(alarm["clip_url"], api_key).content,
        )

    apply_zones(
        make_left_half_zone("private"), {"kind": "ignore", "points": [(0, 0), (1, 0), (1, 1), (0, 1)]}
    )
    with server.run_server(), server.publish_video(video_path):
        wait_until(lambda: list_alarms("drone", "?suppressed=true"))
        assert not list_alarms("drone")
        sign_in(page, daemon)
        assert page.wait_for_function(READ_PREVIEW_LEFT_PIXEL_SCRIPT).json_value()[0] < 24

        apply_zones(make_left_half_zone("private"))
        alarm, snapshot, clip = wait_for_evidence("drone")
        assert alarm["reason"]
        assert all(map(is_only_left_half_black, [decode_gray_jpeg(snapshot), *decode_gray_frames(clip)]))

        apply_zones()
        wait_until(lambda: run_drill() == "passed", timeout_seconds=120)  # It fails while CPU is scarce.
        drill, snapshot, clip = wait_for_evidence("drill")
        last_frame = decode_gray_frames(clip)[-1]  # The earlier ones may have been recorded with the zone.
        assert not any(map(is_only_left_half_black, [decode_gray_jpeg(snapshot), last_frame]))
    page.goto(f"{daemon.url}/alarms/{drill['id']}")
    page.wait_for_function("() => document.querySelector('video.shown')?.currentTime > 0")
    assert "Traceback" not in daemon.output
    assert "SECRET" not in daemon.output + page.content()


def test_demo_map_shows_two_online_cameras(start_daemon, page):
    """The workstation's geolocation tests cover the position of the demo's drone, without real-time delay."""
    demo = start_daemon("demo")
    sign_in(page, demo, is_demo=True)
    page.goto(f"{demo.url}/map")
    page.wait_for_function(
        "() => document.querySelectorAll('.view-sector:not(.faulty)').length === 2", timeout=120_000
    )
    assert "Traceback" not in demo.output
