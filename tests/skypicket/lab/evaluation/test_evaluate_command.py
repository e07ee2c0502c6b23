"""The options of `evaluate` that select a fold, degradations and worker processes."""

import json
import shutil

import pytest
from typer.testing import CliRunner

from edge_node.detection.model_file import resolve_model_path
from shared.errors import UserError
from skypicket.cli import app
from skypicket.lab.simulation.scenarios import create_scene
from skypicket.lab.simulation.scene import write_clip

SITES = {"sites": {"roof": {"fold": 1, "files": ["roof"]}, "gate": {"fold": 2, "files": ["gate"]}}}


@pytest.fixture(scope="module")
def dataset_root(tmp_path_factory):
    root = tmp_path_factory.mktemp("dataset")
    (root / "roof").mkdir()
    write_clip(create_scene("drone", image_size=(320, 192), duration_seconds=1), root / "roof/drone.mp4")
    shutil.copytree(root / "roof", root / "gate")
    (root / "sites.toml").write_text(
        "".join(
            f"sites.{name} = {{fold = {site['fold']}, files = {site['files']}}}\n"
            for name, site in SITES["sites"].items()
        )
    )
    return root


def run_evaluate(*arguments):
    return CliRunner().invoke(app, ["evaluate", *map(str, arguments)], catch_exceptions=False).stdout


def write_run(directory, recipe):
    (directory / "recipe.json").write_text(json.dumps(recipe))
    return shutil.copy(resolve_model_path(None), directory / "model.onnx")


def test_held_out_selects_the_fold_of_the_models_run(dataset_root, tmp_path, caplog):
    options = ["--model", write_run(tmp_path, {"fold": 2, "sites": SITES}), "--json"]
    report = json.loads(run_evaluate(dataset_root, "--held-out", *options))
    assert list(report["clips"]) == list(report["degradations"]["blurred"]["clips"]) == ["gate"]
    assert "may have been trained" not in caplog.text

    report = json.loads(run_evaluate(dataset_root, "--fold", 1, "--degrade", "none", *options))
    assert (list(report["clips"]), report["degradations"]) == (["roof"], {})
    assert "may have been trained" in caplog.text


def test_model_trained_on_everything_has_no_held_out_split(dataset_root, tmp_path):
    with pytest.raises(UserError, match="holds nothing out"):
        run_evaluate(dataset_root, "--held-out", "--model", write_run(tmp_path, {"fold": "none"}))


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_worker_processes_give_the_same_tables(dataset_root):
    tables = run_evaluate(dataset_root, "--degrade", "10-fps")
    assert "10-fps" in tables
    assert run_evaluate(dataset_root, "--degrade", "10-fps", "--workers", 2) == tables
