"""The `train` and `export` commands, on small datasets."""

import json
from dataclasses import replace

import cv2
import pytest

pytest.importorskip("torch")

import torch
from safetensors.torch import load_file
from torch.optim.swa_utils import AveragedModel
from typer.testing import CliRunner

from edge_node.capture.frame import Frame
from edge_node.detection.model_file import ModelBundle
from edge_node.detection.single_image import detect_in_image
from shared.errors import UserError
from skypicket.cli import app
from skypicket.lab.simulation.scenarios import create_scene
from skypicket.lab.simulation.scene import write_clip
from skypicket.lab.training.config import PRESETS, TrainingConfig
from skypicket.lab.training.networks.layers import CBAM, SqueezeExcite
from skypicket.lab.training.run_directory import (
    SHIPPED_WEIGHTS_DIRECTORY,
    get_checkpoint_path,
    load_detector,
    prepare_run_directory,
)

IMAGE_SIZE = (320, 192)


@pytest.fixture
def exported_input_names(monkeypatch):
    """Record the input name of each network that the test exports."""
    export, input_names = torch.onnx.export, []

    def record_export(*arguments, **options):
        input_names.extend(options["input_names"])
        return export(*arguments, **options)

    monkeypatch.setattr(torch.onnx, "export", record_export)
    return input_names


def invoke_cli(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def write_coco_dataset(directory, scene_names):
    """Write one image per scene, in the layout of the workstation's export of closed alarms."""
    (directory / "images").mkdir(parents=True)
    coco = {
        "categories": [{"id": name, "name": name} for name in scene_names],
        "images": [],
        "annotations": [],
    }
    for index, name in enumerate(scene_names):
        frame = create_scene(name, seed=index, image_size=IMAGE_SIZE).render_frame(3)
        cv2.imwrite(str(directory / f"images/{index}.jpg"), frame.image)
        coco["images"].append({"id": index, "file_name": f"images/{index}.jpg", "scene": f"alarm-{index}"})
        coco["annotations"] += [
            {"image_id": index, "category_id": name, "bbox": ground_truth.box}
            for ground_truth in frame.ground_truths
        ]
    (directory / "coco.json").write_text(json.dumps(coco))
    return directory


@pytest.mark.parametrize(
    ("scene_names", "classifier_sample_count"), [(["bird", "bird", "empty"], 960), (["empty"], 0)]
)
def test_model_fine_tuned_on_false_alarms_only_still_detects_drones(
    scene_names, classifier_sample_count, tmp_path, exported_input_names
):
    dataset_directory, run_directory = write_coco_dataset(tmp_path / "data", scene_names), tmp_path / "run"
    count_options = [
        "--detector-samples",
        640,
        "--namer-samples",
        classifier_sample_count,
        "--rendered-flights",
        20,
    ]
    result = invoke_cli(
        "train", dataset_directory, "--preset", "fine-tune", "--out", run_directory, *count_options
    )
    assert "Training the detector, loss" in result.stderr
    assert exported_input_names == ["windows", "portraits"]  # Each network is exported once.
    assert all(cv2.imread(str(run_directory / name)).any() for name in ("loss.png", "precision-recall.png"))
    models = ModelBundle.from_file(run_directory / "model.onnx")
    assert models.crop_classifier
    shipped_decision = ModelBundle.from_file().decision_model
    assert models.spec.decision not in (None, shipped_decision)
    assert models.decision_model.behaviour.hidden == shipped_decision.behaviour.hidden
    top_detection = detect_in_image(
        models, Frame.from_bgr(create_scene("drone", seed=9, image_size=IMAGE_SIZE).render_frame(3).image)
    )[0]
    assert (top_detection.label, top_detection.score > 0.5) == ("drone", True)


def test_run_from_scratch_resumes_only_with_same_config_and_exports(tmp_path):
    dataset_directory, run_directory = tmp_path / "data", tmp_path / "run"
    dataset_directory.mkdir()
    write_clip(
        create_scene("drone", image_size=IMAGE_SIZE, duration_seconds=2), dataset_directory / "drone.mp4"
    )
    count_options = [
        "--detector-samples",
        128,
        "--namer-samples",
        96,
        "--rendered-flights",
        0,
        "--no-imagenet",
    ]
    assert "loss" in invoke_cli("train", dataset_directory, "--out", run_directory, *count_options).stderr
    assert "loss" not in invoke_cli("train", dataset_directory, "--out", run_directory, *count_options).stderr
    with pytest.raises(UserError, match="contains a run with seed = 0"):
        invoke_cli("train", dataset_directory, "--out", run_directory, *count_options, "--seed", 1)

    (run_directory / "recipe.json").unlink()
    with pytest.raises(UserError, match=r"checkpoints but no recipe\.json"):
        invoke_cli("train", dataset_directory, "--out", run_directory, *count_options)
    invoke_cli(
        "export", run_directory, "--out", tmp_path / "new/model.onnx", "--weights", tmp_path / "weights"
    )
    exported_models = ModelBundle.from_file(tmp_path / "new/model.onnx")
    assert exported_models.crop_classifier
    assert exported_models.spec.decision == ModelBundle.from_file(run_directory / "model.onnx").decision_model
    assert b"lab/training" not in (tmp_path / "new/model.onnx").read_bytes()
    for shipped_path in (SHIPPED_WEIGHTS_DIRECTORY / f"{name}.safetensors" for name in ("detector", "namer")):
        exported_weights = load_file(tmp_path / "weights" / shipped_path.name)
        assert {key: (tensor.shape, tensor.dtype) for key, tensor in exported_weights.items()} == {
            key: (tensor.shape, tensor.dtype) for key, tensor in load_file(shipped_path).items()
        }


def test_paper_preset_trains_yolox_nano_and_includes_classifier(tmp_path, monkeypatch):
    preset = PRESETS["yolox-nano", "paper"]
    schedule = replace(preset.detector_schedule, batch_size=2)  # Each 640x640 image takes a second.
    monkeypatch.setitem(PRESETS, ("yolox-nano", "paper"), replace(preset, detector_schedule=schedule))
    dataset_directory, run_directory = write_coco_dataset(tmp_path / "data", ["drone"]), tmp_path / "run"
    options = [
        "--network",
        "yolox-nano",
        "--preset",
        "paper",
        "--no-diou",
        "--detector-samples",
        1,
        "--namer-samples",
        0,
    ]
    invoke_cli("train", dataset_directory, "--out", run_directory, *options)
    # The shipped classifier is included, because a YOLO's own scores never confirm a track.
    assert ModelBundle.from_file(run_directory / "model.onnx").crop_classifier


def test_detector_is_loaded_with_the_ablation_flags_of_its_run(tmp_path):
    config = TrainingConfig(network="yolox-nano", cbam=False)
    prepare_run_directory(tmp_path, config, labelled_file_count=1)
    averaged_network = AveragedModel(config.build_network())
    torch.save({"average": averaged_network.state_dict()}, get_checkpoint_path(tmp_path, "detector"))
    layer_classes = {type(layer) for layer in load_detector(tmp_path).modules()}
    assert (SqueezeExcite in layer_classes, CBAM in layer_classes) == (True, False)


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [
        (["--no-se"], "--no-se applies only to --network yolox-nano"),
        (["--no-cbam"], "--no-cbam applies only to --network yolox-nano"),
        (["--preset", "paper"], "applies only to --network yolox-nano or fast-yolov4"),
        (["--preset", "fine-tune", "--network", "yolox-nano"], "applies only to --network picket"),
        (["--rendered-flights", 0], "no drone annotations"),
    ],
)
def test_invalid_training_options_are_rejected(options, expected_error, tmp_path):
    with pytest.raises(UserError, match=expected_error):
        invoke_cli(
            "train", write_coco_dataset(tmp_path / "data", ["bird"]), "--out", tmp_path / "run", *options
        )
