"""Tests of `skypicket detect`, run as a subprocess."""

import json
import shutil

import cv2
import numpy as np
import pytest

from edge_node.capture.video import read_video


def read_json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def read_objects(path):
    return [detection for line in read_json_lines(path) for detection in line["objects"]]


def test_detect_writes_one_deterministic_line_per_frame(run_skypicket, drone_clip, tmp_path):
    result = run_skypicket("detect", drone_clip, "--jsonl", "a.jsonl")
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("Frames: 150 in")
    json_lines = read_json_lines(tmp_path / "a.jsonl")
    assert [(line["source"], line["frame"], line["time"]) for line in json_lines] == [
        ("gate.mp4", index, index / 25) for index in range(150)
    ]
    assert {tuple(detection) for detection in read_objects(tmp_path / "a.jsonl")} == {
        ("track", "label", "score", "box", "confirmed", "advisory")
    }

    run_skypicket("detect", drone_clip, "--jsonl", "b.jsonl", "--annotated", "boxes.mp4")
    assert read_json_lines(tmp_path / "b.jsonl") == json_lines
    times = [frame.time for frame in read_video(tmp_path / "boxes.mp4")]
    assert times == pytest.approx([line["time"] for line in json_lines])
    assert not list(tmp_path.glob("*.partial"))


def test_confirmed_drone_is_written_below_min_score(run_skypicket, drone_clip, tmp_path):
    run_skypicket("detect", drone_clip, "--jsonl", "out.jsonl", "--min-score", "1")
    detections = read_objects(tmp_path / "out.jsonl")
    assert any(detection["confirmed"] for detection in detections)
    assert all(detection["confirmed"] or detection["score"] == 1 for detection in detections)


def test_images_have_no_tracks_and_unique_source_names(run_skypicket, drone_clip, tmp_path):
    image = list(read_video(drone_clip))[75].to_bgr()
    for name in ("north/1.JPG", "north/2.png", "south/1.JPG"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        cv2.imwrite(str(tmp_path / name), image)
    run_skypicket("detect", "north", "south", "north/2.png", "--jsonl", "out.jsonl", "--min-score", "0.02")
    assert [line["source"] for line in read_json_lines(tmp_path / "out.jsonl")] == [
        "north/1.JPG",
        "2.png",
        "south/1.JPG",
    ]
    assert {
        (detection["track"], detection["confirmed"]) for detection in read_objects(tmp_path / "out.jsonl")
    } == {(None, False)}


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("gate.mp4 missing.mp4 --jsonl old.jsonl", "missing.mp4 does not exist"),
        ("corrupt.mp4 --jsonl old.jsonl", "corrupt.mp4 cannot be read"),
        ("gate.mp4 corrupt.jpg --jsonl old.jsonl", "corrupt.jpg is not an image"),
        ("empty --jsonl old.jsonl", "empty contains no images"),
        ("rtsp://a:SECRET@127.0.0.1/main --jsonl old.jsonl", "rtsp://127.0.0.1 is a live camera"),
        ("gate.mp4 --jsonl old.jsonl --model corrupt.mp4", "corrupt.mp4"),
        ("gate.mp4 --jsonl old.jsonl --min-score 25", "from 0 to 1"),
        ("gate.mp4 --jsonl ./empty/../gate.mp4", "is also an input"),
        ("gate.mp4 --jsonl old.jsonl --annotated gate.mp4", "is also an input"),
        ("--jsonl corrupt.mp4 gate.mp4", "is a video or image"),
        ("gate.mp4 --jsonl missing/out.jsonl", "no directory missing"),
    ],
)
def test_invalid_arguments_print_one_error_line_and_modify_no_file(
    get_cli_error, drone_clip, tmp_path, arguments, expected_message
):
    shutil.copy(drone_clip, tmp_path)
    for name in ("corrupt.mp4", "corrupt.jpg", "old.jsonl"):
        (tmp_path / name).write_text("original content")
    original_contents = {path: path.read_bytes() for path in tmp_path.iterdir()}
    (tmp_path / "empty").mkdir()
    assert expected_message in get_cli_error("detect", *arguments.split())
    assert {path: path.read_bytes() for path in original_contents} == original_contents


def test_directory_is_read_recursively_and_skipped_files_are_named(
    run_skypicket, encode_test_video, tmp_path
):
    directory, image = tmp_path / "site" / "north", np.zeros((40, 40), np.uint8)
    directory.mkdir(parents=True)
    encode_test_video("site/north/GATE.MP4", "-frames:v 2")
    cv2.imwritemulti(str(directory / "pages.tif"), [image, image.astype(np.float32)])
    (directory / "photo.JFIF").write_bytes(cv2.imencode(".jpg", image)[1].tobytes())
    (directory / "photo.heic").touch()
    (directory / "parent").symlink_to(directory.parent)
    (warning,) = run_skypicket("detect", "site", "--jsonl", "out.jsonl").stderr.splitlines()
    assert warning.endswith(": site/north/photo.heic")
    assert [(line["source"], line["frame"]) for line in read_json_lines(tmp_path / "out.jsonl")] == [
        ("GATE.MP4", 0),
        ("GATE.MP4", 1),
        ("pages.tif", 0),
        ("pages.tif", 1),
        ("photo.JFIF", 0),
    ]


@pytest.mark.parametrize("arguments", ["detect huge.pgm --jsonl out.jsonl", "check huge.pgm", "run huge.pgm"])
def test_huge_image_is_rejected_by_its_header(get_cli_error, tmp_path, arguments):
    (tmp_path / "huge.pgm").write_bytes(b"P5 20000 20000 255 " + bytes(100))
    assert "huge.pgm exceeds the limit of 70 megapixels" in get_cli_error(*arguments.split())


def test_error_names_unwritable_annotated_video(get_cli_error, drone_clip, tmp_path):
    (tmp_path / "boxes.mp4.partial").symlink_to("missing/boxes.mp4")
    assert "boxes.mp4" in get_cli_error(
        "detect", drone_clip, "--jsonl", "out.jsonl", "--annotated", "boxes.mp4"
    )


def test_a_higher_sensitivity_confirms_sooner(run_skypicket, drone_clip, tmp_path):
    confirmed_counts = {}
    for sensitivity in ("low", "high"):
        run_skypicket("detect", drone_clip, "--jsonl", "out.jsonl", "--sensitivity", sensitivity)
        confirmed_counts[sensitivity] = sum(
            detection["confirmed"] for detection in read_objects(tmp_path / "out.jsonl")
        )
    assert confirmed_counts["low"] < confirmed_counts["high"]


def test_a_built_in_model_is_found_by_name_when_the_output_exists(run_skypicket, drone_clip, tmp_path):
    (tmp_path / "a.jsonl").touch()
    result = run_skypicket("detect", drone_clip, "--jsonl", "a.jsonl", "--model", "yolox-nano")
    assert result.returncode == 0, result.stderr
    assert any(detection["confirmed"] for detection in read_objects(tmp_path / "a.jsonl"))
