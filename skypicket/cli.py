"""The `skypicket` command: registers the subcommands and prints their errors."""

import os
import sys
from typing import Annotated

import typer

from shared.constants import MAX_IMAGE_PIXELS
from shared.errors import UserError
from skypicket.commands.administration import (
    keys_app,
    nodes_app,
    users_app,
)
from skypicket.commands.backups import (
    confirm_credentials_command,
    create_backup_command,
    export_secret_key_command,
    restore_backup_command,
)
from skypicket.commands.calibration import calibrate_model_command
from skypicket.commands.certificates import rotate_ca_command
from skypicket.commands.daemons import (
    run_all_in_one_command,
    run_demo_command,
    run_edge_node_command,
    run_workstation_command,
)
from skypicket.commands.detection import check_camera_command, detect_drones_command
from skypicket.commands.incidents import print_fingerprint_command, verify_incident_command
from skypicket.commands.lab import evaluate_model_command, export_model_command, train_model_command
from skypicket.commands.learning import compare_models_command, learn_model_command

app = typer.Typer(
    help="Spot drones with ordinary cameras: detect, track and alert.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # Its tracebacks can print local variables, including passwords.
)
app.command("demo")(run_demo_command)
app.command("run")(run_all_in_one_command)
app.command("check")(check_camera_command)
app.command("detect")(detect_drones_command)
app.command("edge")(run_edge_node_command)
app.command("workstation")(run_workstation_command)
app.command("backup")(create_backup_command)
app.command("restore")(restore_backup_command)
app.command("secret-key")(export_secret_key_command)
app.command("confirm-credentials")(confirm_credentials_command)
app.command("rotate-ca")(rotate_ca_command)
app.command("verify")(verify_incident_command)
app.command("fingerprint")(print_fingerprint_command)
app.command("learn", rich_help_panel="Models")(learn_model_command)
app.command("compare", rich_help_panel="Models")(compare_models_command)
app.command("train", rich_help_panel="Models")(train_model_command)
app.command("calibrate", rich_help_panel="Models")(calibrate_model_command)
app.command("evaluate", rich_help_panel="Models")(evaluate_model_command)
app.command("export", rich_help_panel="Models")(export_model_command)
app.add_typer(keys_app, name="keys")
app.add_typer(users_app, name="users")
app.add_typer(nodes_app, name="nodes")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"skypicket {version('skypicket')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command line and exit. Usage errors, UserError and OSError are one line on standard error."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Extra threads only busy-wait on small matrices.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # Keeps an error message to one line.
    os.environ["OPENCV_IO_MAX_IMAGE_PIXELS"] = str(MAX_IMAGE_PIXELS)  # OpenCV reads it when it is imported.
    try:
        sys.exit(app(prog_name="skypicket", standalone_mode=False))
    except typer.TyperException as error:  # A usage error. Its message is empty if the help was printed.
        if message := error.format_message():
            print(_format_error_line(f"{message.rstrip('.')} (see --help)"), file=sys.stderr)
        sys.exit(error.exit_code)
    except UserError as error:
        sys.exit(_format_error_line(str(error)))
    except OSError as error:  # Such as a full disk or a permission error, which the user must fix.
        sys.exit(_format_error_line(f"{error.filename}: {error.strerror}" if error.filename else str(error)))


def _format_error_line(message: str) -> str:
    return f"skypicket: {' '.join(message.splitlines())}"
