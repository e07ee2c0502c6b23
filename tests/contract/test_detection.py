"""Snapshots of `detect` and `evaluate --json` on the simulated clips in clips/."""

import json
import shutil
from pathlib import Path

import cv2
import pytest
from typer.testing import CliRunner

from edge_node.capture.video import read_video
from skypicket.cli import app
from skypicket.lab.evaluation.report import convert_to_json
from skypicket.lab.evaluation.scenario_tests import ScenarioResult
from tests.support.snapshots import assert_matches_snapshot, get_key_paths, load_snapshot

CLIP_DIRECTORY = Path(__file__).with_name("clips")
# Another CPU rounds differently, which shifts boxes and scores and can move a threshold crossing by a frame.
BOX_TOLERANCE_PIXELS = 1.0
SCORE_TOLERANCE = 0.05
MIN_MATCHED_FRACTION = 0.9
VOC_ANNOTATION = """<annotation><filename>image.png</filename><object><name>drone</name>
<bndbox><xmin>10</xmin><ymin>10</ymin><xmax>30</xmax><ymax>20</ymax></bndbox></object></annotation>"""


def run_command(*arguments):
    """Run `skypicket` with `arguments` in this process and return its standard output."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def get_matched_fraction(frames, reference_frames):
    """Return the fraction of the objects in `frames` that the same frame of `reference_frames` also has."""
    matches = [
        any(
            (reference["label"], reference["confirmed"]) == (detection["label"], detection["confirmed"])
            and reference["box"] == pytest.approx(detection["box"], abs=BOX_TOLERANCE_PIXELS)
            and reference["score"] == pytest.approx(detection["score"], abs=SCORE_TOLERANCE)
            for reference in reference_frame["objects"]
        )
        for frame, reference_frame in zip(frames, reference_frames, strict=True)
        for detection in frame["objects"]
    ]
    return sum(matches) / len(matches)


def count_confirmed_tracks(frames):
    return len(
        {detection["track"] for frame in frames for detection in frame["objects"] if detection["confirmed"]}
    )


@pytest.mark.parametrize("clip_name", sorted(path.stem for path in CLIP_DIRECTORY.glob("*.mp4")))
def test_detect_output_matches_snapshot(clip_name, tmp_path):
    output_path = tmp_path / "output.jsonl"
    run_command("detect", CLIP_DIRECTORY / f"{clip_name}.mp4", "--jsonl", output_path, "--accelerator", "cpu")
    lines = output_path.read_text().splitlines()
    actual = list(map(json.loads, lines))
    expected = list(map(json.loads, load_snapshot(f"detect_{clip_name}", lines)))

    assert get_key_paths(actual) == get_key_paths(expected)
    assert [frame | {"objects": []} for frame in actual] == [frame | {"objects": []} for frame in expected]
    assert count_confirmed_tracks(actual) == count_confirmed_tracks(expected)
    assert get_matched_fraction(actual, expected) >= MIN_MATCHED_FRACTION
    assert get_matched_fraction(expected, actual) >= MIN_MATCHED_FRACTION


def test_evaluate_json_keys_match_snapshot(tmp_path):
    directory = tmp_path / "dataset" / "collection"
    directory.mkdir(parents=True)
    for name in ("drone.mp4", "drone.csv"):
        shutil.copy(CLIP_DIRECTORY / name, directory)
    cv2.imwrite(directory / "image.png", next(iter(read_video(directory / "drone.mp4"))).to_bgr())
    (directory / "image.xml").write_text(VOC_ANNOTATION)

    report = json.loads(run_command("evaluate", directory.parent, "--json"))
    key_paths = [path for path in get_key_paths(report) if not any(map(str.isdigit, path.split(".")))]
    # --trials prints one ScenarioResult per scenario. It takes minutes, so an empty result is checked.
    assert_matches_snapshot(
        "evaluate", {"default": key_paths, "--trials": get_key_paths(convert_to_json(ScenarioResult()))}
    )
