"""Calibrates a model file: records the videos, fits the decision model, and writes it into the file."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from rich.progress import Progress
from rich.table import Table

from edge_node.decision.model import DecisionModel
from edge_node.detection.model_file import ModelBundle
from shared.files import replace_atomically
from skypicket.lab.calibration.fit import Calibration, fit_decision_model
from skypicket.lab.calibration.recording import Recording
from skypicket.lab.calibration.sources import VideoSource, record_sources
from skypicket.lab.calibration.thresholds import AlarmRates
from skypicket.lab.model_editing import replace_decision_model


def calibrate_model(
    model_path: Path,
    sources: Sequence[VideoSource],
    recording_directory: Path,
    worker_count: int,
    progress: Progress,
    *,
    from_scratch: bool = False,
) -> Calibration:
    """Fit a decision model for the networks in `model_path`. Raise UserError if the file is unusable.

    Recordings are kept below `recording_directory`, by the file's digest, so a repeated call resumes.
    """
    # An accelerator's context does not survive a fork.
    models = ModelBundle.from_file(model_path, accelerator="cpu")
    directory = recording_directory / hashlib.sha256(model_path.read_bytes()).hexdigest()[:16]
    recorded_sources = record_sources(models, sources, directory, worker_count)
    videos = [
        (source, Recording.from_file(source.get_recording_path(directory)))
        for source in progress.track(recorded_sources, len(sources), description="Recording tracks")
    ]
    return fit_decision_model(videos, models.decision_model, from_scratch=from_scratch)


def write_decision_model(decision_model: DecisionModel, model_path: Path, output_path: Path) -> None:
    """Write a copy of the model file `model_path` with `decision_model`, or only that to a .json file."""
    if output_path.suffix.lower() == ".json":
        content = decision_model.model_dump_json(exclude={"memory"}).encode() + b"\n"
    else:
        content = replace_decision_model(model_path.read_bytes(), decision_model)
    output_path.parent.mkdir(parents=True, exist_ok=True)
    with replace_atomically(output_path) as partial_path:
        partial_path.write_bytes(content)


def build_calibration_table(calibration: Calibration) -> Table:
    """Return each threshold with its rates: drone videos, other videos, and the median delay."""
    table = Table(
        "Threshold", *calibration.rates, caption="Drone videos, other videos, median delay", box=None
    )
    for name, threshold in calibration.decision_model.thresholds:
        table.add_row(
            f"{name} {threshold:.3f}", *(_format_rates(rates, name) for rates in calibration.rates.values())
        )
    return table


def _format_rates(rates_by_threshold: Mapping[str, AlarmRates], name: str) -> str:
    rates = rates_by_threshold[name]
    templates = (
        ("{:.0%}", rates.drone_rate),
        ("{:.1%}", rates.other_rate),
        ("{:.1f} s", rates.median_seconds),
    )
    return ", ".join("-" if value is None else template.format(value) for template, value in templates)
