"""Commands that run the edge pipeline without a workstation: `check` and `detect`."""

import gc
from pathlib import Path
from typing import Annotated

import typer

from shared.errors import UserError
from skypicket.commands.options import (
    AcceleratorOption,
    FpsOption,
    HardwareDecoderOption,
    InputFormatOption,
    ModelOption,
    SensitivityOption,
    SizeOption,
    TlsCaOption,
    TlsFingerprintOption,
    TransportOption,
)


def check_camera_command(
    source: Annotated[str, typer.Argument(help="A video file, an RTSP or HTTP URL, or a camera device.")],
    fov: Annotated[
        float | None, typer.Option(metavar="DEGREES", help="The lens's horizontal field of view.")
    ] = None,
    seconds: Annotated[int, typer.Option(min=2, max=3600, help="Duration of the measurement.")] = 5,
    model: ModelOption = None,
    accelerator: AcceleratorOption = "auto",
    transport: TransportOption = None,
    size: SizeOption = None,
    fps: FpsOption = None,
    input_format: InputFormatOption = None,
    hardware_decoder: HardwareDecoderOption = None,
    tls_ca: TlsCaOption = None,
    tls_fingerprint: TlsFingerprintOption = None,
) -> None:
    """Test a camera: report its format, frame rate, CPU load and recognition range."""
    if fov is not None and not 0 < fov < 180:
        raise UserError(f"--fov must be between 0 and 180 degrees, not {fov}")

    from edge_node.config import parse_camera_options
    from skypicket.camera_probe import probe_camera

    camera_config = parse_camera_options(
        source=source,
        transport=transport,
        size=size,
        fps=fps,
        input_format=input_format,
        hardware_decoder=hardware_decoder,
        tls_ca=tls_ca,
        tls_fingerprint=tls_fingerprint,
    )
    print(probe_camera(camera_config.to_source(), seconds, model, accelerator).format_report(fov))


def detect_drones_command(
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="INPUT...", help="Videos, images, or directories that contain them."),
    ],
    jsonl: Annotated[
        Path | None, typer.Option(metavar="OUT", help="The output file: one JSON line per frame.")
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write a page with each drone's file, time, crop and clip."),
    ] = None,
    min_score: Annotated[
        float, typer.Option(help="Omit objects with a lower score, unless they are confirmed drones.")
    ] = 0.25,
    model: ModelOption = None,
    sensitivity: SensitivityOption = "normal",
    accelerator: AcceleratorOption = "auto",
    exhaustive: Annotated[
        bool, typer.Option("--exhaustive", help="Search every pixel of every frame.")
    ] = False,
    annotated: Annotated[
        Path | None, typer.Option(metavar="FILE.mp4", help="Also write the video with bounding boxes.")
    ] = None,
) -> None:
    """Detect drones in video and image files, at maximum speed."""
    if not (jsonl or report):
        raise typer.BadParameter("specify --jsonl OUT, --report DIR or both")
    if not 0 <= min_score <= 1:
        raise UserError(f"--min-score must be from 0 to 1, not {min_score}")

    from skypicket.offline.detection import run_offline_detection
    from skypicket.offline.report import PAGE_NAME

    gc.freeze()  # Excludes the imported libraries' objects from garbage collection, also at exit.
    summary = run_offline_detection(
        inputs,
        jsonl_path=jsonl,
        report_directory=report,
        min_score=min_score,
        model_path=model,
        sensitivity=sensitivity,
        accelerator=accelerator,
        exhaustive=exhaustive,
        annotated_path=annotated,
    )
    print(summary)
    if report:
        print(f"Report: {report / PAGE_NAME}")
