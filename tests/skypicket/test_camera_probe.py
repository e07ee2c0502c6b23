"""Tests of `skypicket check`."""

import re

import pytest

from shared.ranges import MIN_RECOGNITION_PIXELS, compute_range
from tests.support.mediamtx import RtspServer
from tests.support.polling import wait_until


def test_recognition_range_is_computed_from_width_and_field_of_view():
    assert compute_range(1920, 60, MIN_RECOGNITION_PIXELS) == pytest.approx(58.2, abs=0.1)


def test_check_reports_format_rate_provider_and_range_of_a_file(run_skypicket, drone_clip):
    output = run_skypicket("check", drone_clip, "--fov", 60).stdout
    for expected_text in (
        "h264, 640x360",
        "25.0 frames per second",
        "CPUExecutionProvider",
        "within about 19 m",
    ):
        assert expected_text in output


def test_check_reports_rtsp_camera_without_printing_its_password(
    run_skypicket, get_cli_error, find_executable, encode_test_video, tmp_path
):
    server = RtspServer(find_executable("mediamtx"), find_executable("ffmpeg"), tmp_path)
    error_line = get_cli_error("check", server.get_url())
    assert "Connection refused" in error_line
    with server.run_server(), server.publish_video(encode_test_video("dark.mp4", "-g 15 -bf 0")):
        output = wait_until(lambda: run_skypicket("check", server.get_url(), "--seconds", 2).stdout)
    assert "h264, 96x64" in output
    assert float(re.search(r"([\d.]+) frames per second", output)[1]) > 0
    assert "SECRET" not in error_line + output
