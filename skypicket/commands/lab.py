"""Commands that produce and measure models: `train`, `export` and `evaluate`."""

import json
import logging
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from shared.errors import UserError
from skypicket.commands.options import ModelOption, SensitivityOption

if TYPE_CHECKING:
    from skypicket.lab.datasets.dataset import Dataset
    from skypicket.lab.datasets.split import Fold

log = logging.getLogger(__name__)

ClassMappingsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--class",
        metavar="LABEL=CLASS",
        help="Map a dataset's class to drone, bird, airplane, helicopter, balloon or scenery. Repeatable.",
    ),
]

DatasetArgument = Annotated[
    Path, typer.Argument(help="A directory of labelled images and clips; see docs/developer/training.md.")
]

SitesOption = Annotated[
    Path | None,
    typer.Option(
        "--sites",
        metavar="FILE.toml",
        help="Which site each file shows, and which fold holds it out.",
        show_default="sites.toml in the dataset",
    ),
]


def _parse_fold(text: str) -> Fold:
    match text:
        case "none" | "scenes":
            return text
        case _ if text.isdecimal() and len(text) <= 3:
            return int(text)
    raise UserError(f"--fold {text}: expected a fold's number, none or scenes")


def _create_switch_option(help_text: str) -> Any:
    return typer.Option(help=help_text, rich_help_panel="Switches of the published networks")


def _create_count_option(minimum: int, help_text: str) -> Any:
    return typer.Option(min=minimum, help=help_text, show_default="the preset's")


def train_model_command(
    data: Annotated[
        Path, typer.Argument(help="A directory of YOLO, COCO, Pascal VOC or MOT labels, or labelled clips.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            help="The run directory. Repeating the command resumes the run.",
            show_default="runs/NETWORK-PRESET",
        ),
    ] = None,
    preset: Annotated[
        Literal["crops", "extend", "fine-tune", "paper"],
        typer.Option(
            help="Train from scratch on crops, extend the shipped model's training on its own data and more, "
            "fine-tune it on a small dataset, or follow the network's paper."
        ),
    ] = "crops",
    network: Annotated[
        Literal["picket", "yolox-nano", "fast-yolov4"], typer.Option(help="The detector's architecture.")
    ] = "picket",
    class_mappings: ClassMappingsOption = None,
    sites: SitesOption = None,
    fold: Annotated[
        str, typer.Option(metavar="N|none", help="The fold to hold out, or none to train on everything.")
    ] = "1",
    detector_samples: Annotated[
        int | None, _create_count_option(1, "Training samples for the detector.")
    ] = None,
    namer_samples: Annotated[
        int | None,
        _create_count_option(0, "Training samples for the crop classifier. 0 trains only the detector."),
    ] = None,
    rendered_flights: Annotated[
        int | None, _create_count_option(0, "Number of simulated tracklets to add.")
    ] = None,
    imagenet: Annotated[
        bool,
        typer.Option(help="Initialise the crop classifier and Fast-YOLOv4 with weights from huggingface.co."),
    ] = True,
    memory: Annotated[
        float, typer.Option(min=0.001, help="Gigabytes of memory for images. A larger dataset is subsampled.")
    ] = 8,
    workers: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=256,
            help="Processes that generate samples.",
            show_default="up to 12 with a GPU, else 0",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The random seed.")] = 0,
    se: Annotated[bool, _create_switch_option("yolox-nano: SE in the backbone.")] = True,
    cbam: Annotated[bool, _create_switch_option("yolox-nano: CBAM in the neck.")] = True,
    diou: Annotated[bool, _create_switch_option("yolox-nano: DIoU loss instead of IoU loss.")] = True,
    fourth_scale: Annotated[bool, _create_switch_option("fast-yolov4: the scale at stride 4.")] = True,
) -> None:
    """Train a model or fine-tune the shipped one, holding out one fold of sites for validation.

    `evaluate --held-out` measures the model on that fold.
    """
    require_training_extra()
    from rich.console import Console
    from rich.progress import Progress

    from skypicket.lab.datasets.sites import load_site_map
    from skypicket.lab.training.config import TrainingConfig
    from skypicket.lab.training.run import TrainingRun

    config = TrainingConfig(
        data=str(data.resolve()),
        renames=tuple(class_mappings or ()),
        preset=preset,
        network=network,
        se=se,
        cbam=cbam,
        diou=diou,
        fourth_scale=fourth_scale,
        detector_samples=detector_samples,
        namer_samples=namer_samples,
        rendered_flights=rendered_flights,
        imagenet=imagenet,
        seed=seed,
        fold=_parse_fold(fold),
        sites=load_site_map(data, sites),
    )
    console = Console(stderr=True)
    with Progress(console=console, disable=not console.is_terminal) as progress:
        model_path = TrainingRun(
            config, out or Path("runs", f"{network}-{preset}"), memory, workers, progress
        ).train_model()
    print(model_path)


def export_model_command(
    run: Annotated[Path, typer.Argument(help="The directory of a training run, which may be unfinished.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.onnx", help="The model file, for --model.")
    ] = None,
    weights: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Trainable weights, as half-precision safetensors.")
    ] = None,
) -> None:
    """Export a run's latest weights as a model file, and verify its output against PyTorch."""
    if not out and not weights:
        raise UserError("specify an output: --out FILE.onnx, --weights DIR, or both")
    require_training_extra()
    from skypicket.lab.training.run_directory import export_run, export_weights

    for output_path, export in ((out, export_run), (weights, export_weights)):
        if output_path:
            export(run, output_path)
            print(output_path)


def require_training_extra() -> None:
    if not all(map(find_spec, ("torch", "onnxscript", "safetensors", "huggingface_hub", "matplotlib"))):
        raise UserError(
            "this command needs the training extra: run `make install EXTRAS=train` in a clone of Skypicket"
        )


def evaluate_model_command(
    data: DatasetArgument,
    model: ModelOption = None,
    class_mappings: ClassMappingsOption = None,
    held_out: Annotated[
        bool, typer.Option("--held-out", help="Use only the fold that the model's training run held out.")
    ] = False,
    fold: Annotated[str | None, typer.Option(metavar="N", help="Use only this fold.")] = None,
    sites: SitesOption = None,
    degradations: Annotated[
        list[str] | None,
        typer.Option(
            "--degrade",
            metavar="NAME",
            help="Also score degraded copies of the clips: shrunk, blurred, inverted, N-fps, stabilised, "
            "several joined by +, all or none. Repeatable.",
            show_default="all for a fold, otherwise none",
        ),
    ] = None,
    workers: Annotated[int, typer.Option(min=0, max=256, help="Processes that score clips, on the CPU.")] = 0,
    exhaustive: Annotated[
        bool, typer.Option("--exhaustive", help="Search every pixel of every frame.")
    ] = False,
    sensitivity: SensitivityOption = "normal",
    trials: Annotated[
        bool,
        typer.Option(
            "--trials",
            help="Run the long simulated scenario tests instead: backgrounds, hovering and distractors.",
        ),
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")] = False,
) -> None:
    """Evaluate a model on a labelled dataset, with the same pipeline as `detect`."""
    from rich.console import Console, RenderableType
    from rich.progress import Progress

    from edge_node.detection.model_file import ModelBundle
    from edge_node.pipeline import Pipeline
    from skypicket.lab.datasets.dataset import load_dataset
    from skypicket.lab.datasets.degradations import parse_degradation_names
    from skypicket.lab.evaluation.report import build_scenario_table, convert_to_json, render_report
    from skypicket.lab.evaluation.run import evaluate_dataset
    from skypicket.lab.evaluation.scenario_tests import (
        generate_background_tests,
        generate_distractor_tests,
        generate_hover_tests,
        run_scenario_tests,
    )

    is_validation = held_out or fold is not None
    degradation_names = parse_degradation_names(degradations or ["all" if is_validation else "none"])
    # An accelerator's context does not survive a fork.
    models = ModelBundle.from_file(model, accelerator="cpu" if workers else "auto")
    dataset = load_dataset(data, class_mappings or (), sites)
    if is_validation:
        dataset = _select_validation_split(dataset, model, fold, has_sites_option=sites is not None)
    create_pipeline = partial(Pipeline, models, exhaustive=exhaustive, sensitivity=sensitivity)
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        if trials:
            scenario_tests = [
                *generate_background_tests(dataset.images),
                *generate_hover_tests(),
                *generate_distractor_tests(),
            ]
            results = run_scenario_tests(
                progress.track(scenario_tests, description="Running scenarios"), create_pipeline
            )
            json_document = {kind: convert_to_json(result) for kind, result in results.items()}
            renderables: list[RenderableType] = [build_scenario_table(results)]
        else:
            task_id = progress.add_task("Evaluating", total=len(dataset.images) + len(dataset.clips))
            report = evaluate_dataset(
                dataset,
                models,
                create_pipeline,
                lambda: progress.advance(task_id),
                degradation_names=degradation_names,
                worker_count=workers,
            )
            json_document, renderables = convert_to_json(report), list(render_report(report))
    if as_json:
        print(json.dumps(json_document, indent=2))
    else:
        Console().print(*renderables, sep="\n")


def _select_validation_split(
    dataset: Dataset, model_path: Path | None, fold_text: str | None, *, has_sites_option: bool
) -> Dataset:
    """Return the split that the run of `model_path` held out, except where an option overrides it."""
    from skypicket.lab.datasets.recorded_split import RecordedSplit, read_recorded_split
    from skypicket.lab.datasets.split import DEFAULT_FOLD

    recorded_split = read_recorded_split(model_path.parent) if model_path else None
    default_split = recorded_split or RecordedSplit(fold=DEFAULT_FOLD, sites=dataset.site_map)
    split = RecordedSplit(
        fold=default_split.fold if fold_text is None else _parse_fold(fold_text),
        sites=dataset.site_map if has_sites_option else default_split.sites,
    )
    if split.fold == "none":
        raise UserError("--fold none holds nothing out; evaluate on another dataset, without --held-out")
    validation_split = replace(dataset, site_map=split.sites).get_split(held_out=True, fold=split.fold)
    if not validation_split.samples:
        raise UserError(f"{dataset.root} has too few scenes for a validation split in fold {split.fold}")
    if split != recorded_split:
        log.warning(
            "The model may have been trained on these files: no recipe.json beside it holds out fold %s",
            split.fold,
        )
    return validation_split
