"""Tests of `skypicket detect --report`, run in process."""

import json
import re
import shutil
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from edge_node.capture.frame import Frame
from edge_node.capture.video import read_video
from edge_node.detection.results import TrackedObject
from edge_node.recording.mp4_encoder import Mp4Encoder
from shared.errors import UserError
from skypicket.cli import app
from skypicket.lab.simulation.demo import create_demo_scene
from skypicket.offline.inputs import InputFile, find_inputs
from skypicket.offline.report import format_stream_time, open_report

CLIP_DIRECTORY = Path(__file__).parents[2] / "contract" / "clips"


def list_file_names(directory):
    return sorted(path.name for path in directory.rglob("*") if path.is_file())


def test_report_and_summary_name_each_drone_with_file_and_time(tmp_path):
    shutil.copy(CLIP_DIRECTORY / "drone.mp4", tmp_path / "gate & yard.mp4")
    cv2.imwrite(str(tmp_path / "sky.png"), np.full((64, 64, 3), 200, np.uint8))
    directory = tmp_path / "report"
    arguments = ["detect", tmp_path, "--report", directory, "--jsonl", directory / "out.jsonl"]
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    lines = map(json.loads, (directory / "out.jsonl").read_text().splitlines())
    time = next(line["time"] for line in lines if any(item["confirmed"] for item in line["objects"]))
    assert f"  gate & yard.mp4: 1 drone at {format_stream_time(time)}\n" in result.stdout
    page = (directory / "index.html").read_text()
    assert f"<h3>gate &amp; yard.mp4, {format_stream_time(time)} to " in page
    assert "<li>sky.png</li>" in page
    crop_path, clip_path = (directory / name for name in re.findall(r'src="([^"]+)"', page))
    assert cv2.imread(str(crop_path)).shape == (360, 360, 3)
    assert len(list(read_video(clip_path))) > 5
    inputs = find_inputs([str(tmp_path)], clip_path.parent)
    assert [input_file.source_name for input_file in inputs] == ["gate & yard.mp4", "sky.png"]


def test_crop_shows_object_and_confirmation_replaces_advisory(tmp_path):
    image = np.full((120, 160, 3), 200, np.uint8)
    image[20:26, 150:156] = 0
    with open_report(tmp_path, []) as recorder:
        for time in range(7):
            tracked_object = TrackedObject(1, "drone", 0.9, (150, 20, 6, 6), time == 6, advisory=time < 6)
            recorder.record_frame("a.mp4", Frame.from_bgr(image, time, time), [tracked_object])
        recorder.finish_source()
        still_object = TrackedObject(None, "drone", 0.5, (-20, 0, 200, 100), False)
        recorder.record_frame("b.jpg", Frame.from_bgr(image), [still_object])
    assert re.findall(r"<h[23]>(.+?)<", (tmp_path / "index.html").read_text()) == [
        "Confirmed drones: 1",
        "a.mp4, 0:06.0 to 0:06.0",
        "Possible drones in still images: 1",
        "b.jpg",
    ]
    assert list_file_names(tmp_path) == ["1.jpg", "1.mp4", "2.jpg", "index.html"]
    crop = cv2.imread(str(tmp_path / "skypicket-media" / "1.jpg"))
    assert crop[180, 180].max() < 50 and crop[20, 20].min() > 150


def test_report_replaces_only_earlier_report_and_only_on_success(tmp_path):
    with open_report(tmp_path, []):
        (tmp_path / "notes.txt").touch()
    (old_clip_path := tmp_path / "skypicket-media" / "9.mp4").touch()
    with pytest.raises(KeyboardInterrupt), open_report(tmp_path, []):
        raise KeyboardInterrupt
    clip_input = InputFile(old_clip_path, "9.mp4", 1, is_still_image=False)
    with pytest.raises(UserError, match="part of the report"), open_report(tmp_path, [clip_input]):
        pass
    assert list_file_names(tmp_path) == ["9.mp4", "index.html", "notes.txt"]
    with open_report(tmp_path, []):
        pass
    assert list_file_names(tmp_path) == ["index.html", "notes.txt"]
    (tmp_path / "index.html").write_text("A user's page")
    with pytest.raises(UserError, match="will not be overwritten"), open_report(tmp_path, []):
        pass


def test_demo_drop_is_in_summary_lines_and_report(tmp_path):
    scene = create_demo_scene("West mast")
    with closing(Mp4Encoder(tmp_path / "yard.mp4", {"preset": "ultrafast", "crf": "20"})) as encoder:
        for index in range(45):
            image = scene.render_frame(24.2 + index / 15).image
            encoder.encode_frame(image[120:440, 380:700].copy(), index / 15)
    arguments = ["detect", tmp_path / "yard.mp4", "--report", tmp_path, "--jsonl", tmp_path / "out.jsonl"]
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    lines = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    (drop,) = (item["drop"] for line in lines for item in line["objects"] if "drop" in item)
    assert drop["time"] == pytest.approx(2, abs=0.15)
    assert drop["path"][-1]["box"][1] > drop["drone_box"][1] + 60
    assert "  yard.mp4: possible drop at 0:0" in result.stdout
    page = (tmp_path / "index.html").read_text()
    assert re.findall(r"<h2>(.+?)<", page)[:2] == ["Possible drops: 1", "Confirmed drones: 1"]
    assert cv2.imread(str(tmp_path / re.findall(r'src="([^"]+)"', page)[0])).shape == (360, 360, 3)
