"""The files of a run directory, and the networks and exports that are derived from them."""

import json
from pathlib import Path
from typing import Literal

from pydantic import ValidationError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from edge_node.decision.model import DecisionModel
from shared.errors import UserError
from skypicket.lab.calibration.run import write_decision_model
from skypicket.lab.datasets.annotations import CLASS_NAMES
from skypicket.lab.datasets.classifier_samples import SEQUENCE_LENGTH
from skypicket.lab.datasets.recorded_split import RecordedSplit
from skypicket.lab.datasets.split import DEFAULT_FOLD
from skypicket.lab.training.config import TrainingConfig
from skypicket.lab.training.export import export_model
from skypicket.lab.training.loop import load_averaged_weights
from skypicket.lab.training.networks.classifier import ClassifierNet
from skypicket.lab.training.networks.detector import DetectorNet

NetworkName = Literal["detector", "classifier"]

FILE_STEMS: dict[NetworkName, str] = {"detector": "detector", "classifier": "namer"}
DECISION_FILE_NAME = "decision.json"
SHIPPED_WEIGHTS_DIRECTORY = Path(__file__).parent / "weights"
# Averaging fine-tuned and shipped weights retains most of the accuracy of both.
FINE_TUNED_BLEND_FRACTION = 0.5


def prepare_run_directory(run_directory: Path, config: TrainingConfig, labelled_file_count: int) -> None:
    """Write recipe.json for a new run, or check that an existing run can resume.

    Raise UserError if existing checkpoints were trained with another `config` or `labelled_file_count`.
    """
    config_path = run_directory / "recipe.json"
    requested_values = {
        **config.model_dump(mode="json", by_alias=True),
        "labelled_files": labelled_file_count,
    }
    if any(run_directory.glob("*.pt")):
        if not config_path.exists():
            raise UserError(f"{run_directory} contains checkpoints but no recipe.json; use another --out")
        _read_training_config(run_directory)  # Raises UserError if the file is invalid.
        stored_values = json.loads(config_path.read_bytes())
        if config.fold != DEFAULT_FOLD:
            stored_values.setdefault("fold", RecordedSplit().fold)  # Version 0.1.0 recorded no fold.
        for key, value in stored_values.items():
            if value != requested_values.get(key):
                raise UserError(
                    f"{run_directory} contains a run with {key} = {value}; "
                    "use the same value to resume it, or use another --out"
                )
    else:
        run_directory.mkdir(parents=True, exist_ok=True)
        config_path.write_text(json.dumps(requested_values, indent=2))


def get_checkpoint_path(run_directory: Path, network_name: NetworkName) -> Path:
    return run_directory / f"{FILE_STEMS[network_name]}.pt"


def load_shipped_weights(network_name: NetworkName) -> dict[str, Tensor]:
    return load_file(SHIPPED_WEIGHTS_DIRECTORY / f"{FILE_STEMS[network_name]}.safetensors")


def load_detector(run_directory: Path) -> DetectorNet:
    """Return the run's detector for inference. Raise UserError if it has no valid checkpoint."""
    checkpoint_path = get_checkpoint_path(run_directory, "detector")
    if not checkpoint_path.is_file():
        raise UserError(f"{run_directory} is not a run directory: it contains no {checkpoint_path.name}")
    config = _read_training_config(run_directory)
    detector = load_averaged_weights(config.build_network(), checkpoint_path)
    if config.preset == "fine-tune":
        _blend_with_shipped_weights(detector, "detector", FINE_TUNED_BLEND_FRACTION)
    return detector


def load_classifier(run_directory: Path) -> ClassifierNet | None:
    """Return the crop classifier of the run's model: the trained one, the shipped one, or None."""
    config = _read_training_config(run_directory)
    classifier = ClassifierNet(len(CLASS_NAMES), SEQUENCE_LENGTH)
    checkpoint_path = get_checkpoint_path(run_directory, "classifier")
    is_trained = checkpoint_path.is_file()
    if is_trained:
        load_averaged_weights(classifier, checkpoint_path)
    if config.preset == "fine-tune":
        _blend_with_shipped_weights(classifier, "classifier", FINE_TUNED_BLEND_FRACTION if is_trained else 0)
        return classifier
    if config.network != "picket" and not is_trained:
        # The papers have no second stage, and a YOLO's own scores are too low to confirm a track.
        classifier.load_state_dict(load_shipped_weights("classifier"))
        return classifier.eval()
    return classifier if is_trained else None


def export_run(run_directory: Path, model_path: Path) -> None:
    """Export the networks in `run_directory`, and its calibration if it has one, to `model_path`."""
    export_model(load_detector(run_directory), load_classifier(run_directory), model_path)
    if (decision_path := run_directory / DECISION_FILE_NAME).is_file():
        try:
            decision_model = DecisionModel.model_validate_json(decision_path.read_bytes())
        except ValidationError as error:
            raise UserError(f"{decision_path} is invalid: {error.errors()[0]['msg']}") from error
        write_decision_model(decision_model, model_path, model_path)


def export_weights(run_directory: Path, output_directory: Path) -> None:
    """Write the networks in `run_directory` as safetensors files, in the format of the shipped weights.

    Kernels are stored as float16. The few other tensors are not, because a variance may overflow it.
    """
    networks = load_detector(run_directory), load_classifier(run_directory)
    output_directory.mkdir(parents=True, exist_ok=True)
    for file_stem, network in zip(FILE_STEMS.values(), networks, strict=True):
        if network:
            state_dict = {
                key: tensor.half() if tensor.dim() > 1 else tensor
                for key, tensor in network.state_dict().items()
            }
            (output_directory / f"{file_stem}.safetensors").write_bytes(save(state_dict))


def _blend_with_shipped_weights(
    network: nn.Module, network_name: NetworkName, trained_fraction: float
) -> None:
    trained_state = network.state_dict()
    network.load_state_dict(
        {
            key: shipped_tensor.float().lerp(trained_state[key].float(), trained_fraction)
            for key, shipped_tensor in load_shipped_weights(network_name).items()
        }
    )


def _read_training_config(run_directory: Path) -> TrainingConfig:
    config_path = run_directory / "recipe.json"
    if not config_path.exists():
        return TrainingConfig()
    try:
        return TrainingConfig.model_validate_json(config_path.read_bytes())
    except ValidationError as error:
        raise UserError(f"{config_path} is invalid: {error.errors()[0]['msg']}") from error
