"""Options that several commands share."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from shared.constants import Accelerator, RtspTransport, Sensitivity

DataDirOption = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The site's data directory.", show_default="skypicket-data"),
]
PortOption = Annotated[
    int | None, typer.Option(metavar="N", help="The dashboard's port.", show_default="8080")
]
BrokerPortOption = Annotated[
    int | None,
    typer.Option(metavar="N", help="The MQTT broker's port.", show_default="allocated once, then reused"),
]
ModelOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="A model file, or a built-in model: picket (the default) or yolox-nano."
    ),
]
RoleOption = Annotated[
    str, typer.Option("--role", metavar="ROLE", help="operator, administrator or integrator.")
]
SensitivityOption = Annotated[
    Sensitivity, typer.Option(help="A higher sensitivity alarms sooner, with more false alarms.")
]
AcceleratorOption = Annotated[
    Accelerator,
    typer.Option(help="The inference back end. Auto selects CUDA if it loads, otherwise the CPU."),
]

_create_camera_option = partial(typer.Option, rich_help_panel="Camera")
TransportOption = Annotated[
    RtspTransport | None, _create_camera_option(help="The RTSP transport.", show_default="TCP if supported")
]
SizeOption = Annotated[str | None, _create_camera_option(metavar="WxH", help="A device's resolution.")]
FpsOption = Annotated[float | None, _create_camera_option(metavar="N", help="A device's frame rate.")]
InputFormatOption = Annotated[
    str | None, _create_camera_option(metavar="NAME", help="A device's format, such as mjpeg.")
]
HardwareDecoderOption = Annotated[
    str | None, _create_camera_option(metavar="NAME", help="A hardware decoder, such as cuda.")
]
TlsCaOption = Annotated[
    Path | None, _create_camera_option(metavar="FILE", help="The CA of an https or rtsps camera, as PEM.")
]
TlsFingerprintOption = Annotated[
    str | None,
    _create_camera_option(metavar="SHA256", help="The fingerprint of a camera's self-signed certificate."),
]
