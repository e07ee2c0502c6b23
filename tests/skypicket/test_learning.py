"""`skypicket learn` and `compare`, from a site's closed alarms to a refused or accepted model.

The test models give every flying object a drone probability of a third, so no result depends on whether the
shipped weights mistake a particular bird for a drone.
"""

from contextlib import closing

import pytest
from typer.testing import CliRunner

from edge_node.decision.model import Thresholds, load_default_decision_model
from edge_node.detection.model_file import DEFAULT_MODEL_PATH, ModelBundle
from edge_node.recording.mp4_encoder import Mp4Encoder
from shared.errors import UserError
from shared.messages import Detection, Track
from shared.models import compute_model_hash
from skypicket.cli import app
from skypicket.lab.calibration.run import write_decision_model
from skypicket.lab.model_editing import replace_comparisons, replace_decision_model
from skypicket.lab.simulation.scenarios import create_scene
from skypicket.site_learning import register_comparison
from tests.support.comparisons import make_comparison
from tests.support.fleet import send_heartbeat
from tests.support.messages import get_time_at, make_event
from tests.support.videos import make_video_chunks
from tests.support.workstation import WorkstationFixture
from workstation.services.models.registry import get_model_path
from workstation.settings import load_settings

FRAME_SIZE, FPS, VIDEO_SECONDS = (256, 144), 10, 1.5


def write_model(path, threshold):
    model = load_default_decision_model()
    fields = {
        "class_weights": dict.fromkeys(model.class_weights, 0.0),
        "thresholds": Thresholds(low=threshold, normal=threshold, high=threshold, advisory=0.1),
    }
    path.write_bytes(replace_decision_model(DEFAULT_MODEL_PATH.read_bytes(), model.model_copy(update=fields)))
    return path


def store_closed_alarm(site, directory, kind, start_seconds, outcome, object_size):
    """Store an alarm for a simulated object, with two consecutive videos, and close it with `outcome`."""
    start = get_time_at(start_seconds)
    scene = create_scene(
        kind, image_size=FRAME_SIZE, duration_seconds=2 * VIDEO_SECONDS, fps=FPS, object_size=object_size
    )
    frames = list(scene.render_frames())
    detections = [
        Detection(time=get_time_at(index / FPS, start), box=truth.box, label="drone", score=1, confirmed=True)
        for index, frame in enumerate(frames)
        for truth in frame.ground_truths
        if index % 2 == 0
    ]
    event = make_event(0, 3, start=start, track_prefix=kind, width=FRAME_SIZE[0], height=FRAME_SIZE[1])
    event = event.model_copy(update={"tracks": [Track(id=f"{kind}:0", detections=detections)]})
    site.replay_events(event)
    for index, video_frames in enumerate((frames[: len(frames) // 2], frames[len(frames) // 2 :])):
        with closing(Mp4Encoder(directory / "video.mp4", {"preset": "ultrafast", "crf": "18"})) as encoder:
            for frame_index, frame in enumerate(video_frames):
                encoder.encode_frame(frame.image, frame_index / FPS)
        mp4, video_start = (directory / "video.mp4").read_bytes(), get_time_at(index * VIDEO_SECONDS, start)
        site.ingest_messages(
            *make_video_chunks(mp4, start=video_start, seconds=VIDEO_SECONDS, alert=event, size=FRAME_SIZE)
        )
    site.post_json(f"alarms/{site.list_items('alarms', kind='drone')[0]['id']}/close", outcome=outcome)


@pytest.fixture
def site(tmp_path):
    site = WorkstationFixture(load_settings(data_dir=tmp_path / "site"))
    with closing(site.database):
        yield site


@pytest.fixture
def run_command(site):
    def invoke(*arguments):
        options = ["--data-dir", site.settings.data_dir, "--flights", 1, "--workers", 0]
        return CliRunner().invoke(app, list(map(str, [*arguments, *options])))

    return invoke


def list_site_changes(model):
    changes = model["comparisons"][0]["changes"]
    return [(change["kind"], change["label"], change["alarm_id"]) for change in changes if change["alarm_id"]]


def test_site_learns_in_rounds_from_the_model_that_it_runs(site, run_command, tmp_path):
    base_path = write_model(tmp_path / "base.onnx", 0.2)
    store_closed_alarm(site, tmp_path, "bird", 0, "bird", object_size=12)
    store_closed_alarm(site, tmp_path, "drone", 100, "authorised", object_size=24)
    send_heartbeat(site, sha256=compute_model_hash(base_path))
    assert "pass it with --model" in str(run_command("learn").exception)

    result = run_command("learn", "--model", base_path, "--name", "Gulls")
    assert (result.exception, "False alarm removed" in result.output) == (None, True)
    (first_model,) = site.list_items("models")
    assert list_site_changes(first_model) == [("false_alarm_removed", "bird", 1)]
    comparison = first_model["comparisons"][0]
    assert (comparison["totals"][0]["new_drone_count"], comparison["changes"][0]["has_advisory"]) == (1, True)
    assert site.post_json("models/1/rollout")["nodes"] == ["mast"]

    send_heartbeat(site, sha256=first_model["sha256"], assigned=True)
    store_closed_alarm(site, tmp_path, "airplane", 200, "aircraft", object_size=22)
    assert run_command("learn").exception is None
    second_model, _ = site.list_items("models")
    comparison = second_model["comparisons"][0]
    assert (comparison["baseline_sha256"], comparison["totals"][0]["new_false_alarm_count"]) == (
        first_model["sha256"],
        0,
    )
    assert [change[:2] for change in list_site_changes(second_model)] == [("false_alarm_removed", "aircraft")]
    ModelBundle.from_file(get_model_path(site.settings.data_dir, second_model["sha256"]), accelerator="cpu")


def test_compared_model_that_loses_a_drone_is_refused(site, run_command, tmp_path):
    store_closed_alarm(site, tmp_path, "drone", 0, "drone", object_size=24)
    old_path, new_path = write_model(tmp_path / "old.onnx", 0.2), write_model(tmp_path / "new.onnx", 0.9)
    result = run_command("compare", new_path, "--model", old_path)
    assert isinstance(result.exception, UserError) and "Drone lost" in result.output
    model = site.api.post("/api/v1/models", content=new_path.read_bytes()).json()
    assert (model["name"], model["is_refused"]) == ("new", True)
    assert list_site_changes(model) == [("drone_lost", "drone", 1)]

    write_decision_model(load_default_decision_model(), new_path, calibrated_path := tmp_path / "third.onnx")
    assert site.api.post("/api/v1/models", content=calibrated_path.read_bytes()).json()["is_refused"]


def test_model_is_not_compared_with_itself(site, run_command, tmp_path):
    copy_path = tmp_path / "copy.onnx"
    copy_path.write_bytes(replace_comparisons(DEFAULT_MODEL_PATH.read_bytes(), [make_comparison("first")]))
    assert "identical to the old model" in str(run_command("compare", copy_path).exception)
    assert site.list_items("models") == []


def test_candidate_inherits_the_stored_refusal_of_the_running_model(site, run_command, tmp_path):
    base_path = write_model(tmp_path / "base.onnx", 0.2)
    register_comparison(site.settings, base_path.read_bytes(), "Base", make_comparison("first"))
    send_heartbeat(site, sha256=compute_model_hash(base_path))
    store_closed_alarm(site, tmp_path, "bird", 0, "bird", object_size=12)
    assert "is refused" in str(run_command("learn").exception)
    candidate, _ = site.list_items("models")
    assert [item["is_inherited"] for item in candidate["comparisons"]] == [False, True]
    assert site.api.post(f"/api/v1/models/{candidate['id']}/rollout", json={}).status_code == 409


def test_learn_names_what_it_lacks(site, run_command):
    assert "closed with an outcome" in str(run_command("learn").exception)
    assert "ends in .onnx" in str(run_command("learn", "--out", "model.json").exception)
    for node, digit in (("a", "1"), ("b", "2")):
        send_heartbeat(site, node=node, sha256=digit * 64)
    assert "choose one with --node" in str(run_command("learn").exception)
    assert "Node b runs the model 222222222222" in str(run_command("learn", "--node", "b").exception)
