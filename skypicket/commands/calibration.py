"""The `calibrate` command, which fits a model's decision to labelled footage."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from shared.errors import UserError
from skypicket.commands.lab import ClassMappingsOption, DatasetArgument, SitesOption, require_training_extra
from skypicket.commands.options import ModelOption


def calibrate_model_command(
    data: DatasetArgument,
    out: Annotated[
        Path,
        typer.Option(metavar="FILE.onnx", help="The calibrated model. A .json file gets only the decision."),
    ],
    model: ModelOption = None,
    class_mappings: ClassMappingsOption = None,
    sites: SitesOption = None,
    seen: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATTERN",
            help="A glob below the dataset, such as '**', of files that the model trained on. Repeatable.",
            show_default="the training split in the recipe.json beside the model",
        ),
    ] = None,
    images: Annotated[
        int, typer.Option(min=0, help="Images to animate, for hovering and backgrounds.")
    ] = 150,
    flights: Annotated[int, typer.Option(min=0, help="Simulated flights to add.")] = 150,
    from_scratch: Annotated[
        bool,
        typer.Option("--from-scratch", help="Also train the behaviour network. It needs hundreds of clips."),
    ] = False,
    recordings: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Keep the recorded tracks here, so that a repeated command resumes."
        ),
    ] = None,
    workers: Annotated[int, typer.Option(min=0, max=256, help="Processes that record tracks.")] = 0,
) -> None:
    """Fit a model's drone probability and alarm thresholds to labelled footage and simulation."""
    if out.suffix.lower() not in (".onnx", ".json") or out.is_dir():
        raise UserError(f"--out {out}: expected a file name that ends in .onnx or .json")
    require_training_extra()
    from rich.console import Console
    from rich.progress import Progress

    from edge_node.detection.model_file import resolve_model_path
    from skypicket.lab.calibration.run import build_calibration_table, calibrate_model, write_decision_model
    from skypicket.lab.calibration.sources import find_seen_paths, list_sources
    from skypicket.lab.datasets.dataset import load_dataset

    model_path, dataset = resolve_model_path(model), load_dataset(data, class_mappings or (), sites)
    sources = list_sources(dataset, find_seen_paths(dataset, model_path, seen or ()), images, flights)
    console = Console(stderr=True)
    with (
        TemporaryDirectory() as temporary_directory,
        Progress(console=console, transient=True, disable=not console.is_terminal) as progress,
    ):
        directory = recordings or Path(temporary_directory)
        calibration = calibrate_model(
            model_path, sources, directory, workers, progress, from_scratch=from_scratch
        )
    write_decision_model(calibration.decision_model, model_path, out)
    console.print(build_calibration_table(calibration))
    print(out)
