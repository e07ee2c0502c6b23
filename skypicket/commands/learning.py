"""The commands `learn` and `compare`, which adapt a model to a site's false alarms and check a new model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shared.errors import UserError
from shared.files import replace_atomically, require_directory_owner
from skypicket.commands.lab import ClassMappingsOption
from skypicket.commands.options import DataDirOption

if TYPE_CHECKING:
    from shared.comparisons import ModelComparison
    from skypicket.lab.learning.run import Replayer
    from workstation.settings import Settings

DEFAULT_FLIGHT_COUNT, DEFAULT_MAX_RECORDINGS = 36, 50

FootageArgument = Annotated[
    Path | None, typer.Argument(help="A directory of labelled clips, in addition to a site's closed alarms.")
]
NodeOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The node whose model is the old one, if the nodes differ.")
]
NameOption = Annotated[
    str | None, typer.Option("--name", metavar="NAME", help="The new model's name at the site.")
]
MaxRecordingsOption = Annotated[
    int,
    typer.Option(min=1, help="The latest recordings to use: this many with a drone, and as many without."),
]
FlightsOption = Annotated[int, typer.Option(min=1, max=1000, help="Simulated flights of the built-in set.")]
WorkersOption = Annotated[
    int | None,
    typer.Option(min=0, max=256, help="Processes that replay videos.", show_default="one per core"),
]


@dataclass(frozen=True)
class _Inputs:
    settings: Settings | None  # None without a site
    baseline_path: Path
    replayer: Replayer


def learn_model_command(
    footage: FootageArgument = None,
    data_dir: DataDirOption = None,
    node: NodeOption = None,
    model: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The model to start from.",
            show_default="the site's, or else the built-in one",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.onnx", help="Write the candidate here. Required without a site."),
    ] = None,
    name: NameOption = None,
    class_mappings: ClassMappingsOption = None,
    max_recordings: MaxRecordingsOption = DEFAULT_MAX_RECORDINGS,
    flights: FlightsOption = DEFAULT_FLIGHT_COUNT,
    workers: WorkersOption = None,
) -> None:
    """Make a model that remembers a site's false alarms, and compare it with the old one."""
    from datetime import date

    from edge_node.detection.model_file import resolve_model_path
    from skypicket.lab.learning.run import learn_candidate
    from skypicket.site_learning import load_failed_comparisons

    if out and (out.suffix.lower() != ".onnx" or out.is_dir()):
        raise UserError(f"--out {out}: expected a file name that ends in .onnx")
    name = _validate_name(name or f"Learned {date.today()}")
    with _open_inputs(
        footage, data_dir, node, model, class_mappings, max_recordings, flights, workers
    ) as inputs:
        if not (inputs.settings or out):
            raise UserError("There is no site to store the candidate in: specify --out or --data-dir")
        if all(video.source == "simulated" for video in inputs.replayer.videos):
            raise UserError("No alarm with a stored video has been closed with an outcome yet")
        start_path = resolve_model_path(model) if model else inputs.baseline_path
        if (
            out
            and out.exists()
            and (out.samefile(inputs.baseline_path) or out.resolve() == start_path.resolve())
        ):
            raise UserError(f"--out {out} is the old model, which a roll-back needs: choose another file")
        site_comparisons = load_failed_comparisons(inputs.settings, start_path) if inputs.settings else []
        content, comparison = learn_candidate(
            start_path, inputs.baseline_path, inputs.replayer, site_comparisons
        )
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
        with replace_atomically(out) as partial_path:
            partial_path.write_bytes(content)
        print(f"Wrote {out}")
    _report_comparison(inputs.settings, content, name, comparison)


def compare_models_command(
    candidate: Annotated[Path, typer.Argument(help="The new model: a file, or a built-in model's name.")],
    footage: FootageArgument = None,
    data_dir: DataDirOption = None,
    node: NodeOption = None,
    model: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The old model.", show_default="the site's, or else the built-in one"
        ),
    ] = None,
    name: NameOption = None,
    class_mappings: ClassMappingsOption = None,
    max_recordings: MaxRecordingsOption = DEFAULT_MAX_RECORDINGS,
    flights: FlightsOption = DEFAULT_FLIGHT_COUNT,
    workers: WorkersOption = None,
) -> None:
    """Replay the old model and a new one, and list every alarm that is gained or lost."""
    from edge_node.detection.model_file import resolve_model_path
    from shared.messages import MAX_NAME_LENGTH
    from skypicket.lab.learning.run import load_models

    name, candidate = _validate_name(name or candidate.stem[:MAX_NAME_LENGTH]), resolve_model_path(candidate)
    load_models(candidate)  # It gives the error for an unusable file.
    content = candidate.read_bytes()
    with _open_inputs(
        footage, data_dir, node, model, class_mappings, max_recordings, flights, workers
    ) as inputs:
        baseline_path = resolve_model_path(model) if model else inputs.baseline_path
        comparison = inputs.replayer.compare_models(baseline_path, content)
    _report_comparison(inputs.settings, content, name, comparison)


@contextmanager
def _open_inputs(
    footage: Path | None,
    data_dir: Path | None,
    node_name: str | None,
    model: Path | None,
    class_mappings: list[str] | None,
    max_recordings: int,
    flight_count: int,
    worker_count: int | None,
) -> Iterator[_Inputs]:
    """Yield the videos of any site, of `footage` and of the simulator, while a progress bar is shown."""
    import sys

    from rich.console import Console
    from rich.progress import Progress

    from edge_node.detection.inference import count_cores
    from edge_node.detection.model_file import resolve_model_path
    from skypicket.lab.datasets.dataset import load_dataset
    from skypicket.lab.learning.run import Replayer
    from skypicket.lab.learning.videos import list_footage_videos, list_simulated_flights
    from skypicket.site_learning import find_running_model, list_site_videos
    from workstation.settings import is_new_site, load_existing_site_settings, load_settings

    videos = list_footage_videos(load_dataset(footage, class_mappings or ())) if footage else []
    settings, baseline_path, skipped_count = None, resolve_model_path(model), 0
    if data_dir or node_name or not is_new_site(load_settings(data_dir=None)):
        settings = load_existing_site_settings(data_dir)
        require_directory_owner(settings.data_dir)
        baseline_path = find_running_model(settings, node_name, baseline_path if model else None)
        site_videos, skipped_count = list_site_videos(settings, max_recordings)
        videos = site_videos + videos
    if worker_count is None:
        worker_count = count_cores() if sys.platform == "linux" else 0  # Workers are forked.
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        replayer = Replayer(
            videos + list_simulated_flights(flight_count), skipped_count, worker_count, progress
        )
        yield _Inputs(settings, baseline_path, replayer)


def _validate_name(name: str) -> str:
    from pydantic import TypeAdapter, ValidationError

    from shared.messages import MAX_NAME_LENGTH, Name

    try:
        return TypeAdapter(Name).validate_python(name.strip())
    except ValidationError:
        raise UserError(f"--name {name!r}: expected 1 to {MAX_NAME_LENGTH} printable characters") from None


def _report_comparison(
    settings: Settings | None, content: bytes, name: str, comparison: ModelComparison
) -> None:
    """Print `comparison`, and store it with the model `content` at the site. Raise UserError if refused."""
    from rich.console import Console

    from shared.comparisons import MAX_DELAY_SECONDS, read_comparisons
    from skypicket.lab.learning.comparison import format_comparison
    from skypicket.site_learning import register_comparison

    Console().print(format_comparison(comparison))
    if comparison.skipped_count:
        print(f"Recordings not replayed, for a missing video or --max-recordings: {comparison.skipped_count}")
    if not comparison.old_drone_count:
        print("The old model confirms no drone in these videos, so the comparison cannot show a lost one.")
    if settings:
        name, is_refused = register_comparison(settings, content, name, comparison)
        print(f"Stored as {name!r} under Admin, Models.")
    else:
        is_refused = any(item.regression_count for item in [comparison, *read_comparisons(content)])
    if is_refused:
        raise UserError(
            "the new model is refused, because it or a model that it derives from loses a drone or "
            f"confirms one more than {MAX_DELAY_SECONDS:g} s later. A workstation rolls it out only if an "
            "administrator overrides that"
        )
