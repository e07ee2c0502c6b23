"""The demo's data directory. A marker file distinguishes it from that of a real site."""

import shutil
from pathlib import Path

from edge_node.uplink.outbox import Outbox
from shared.errors import UserError
from shared.files import make_private_directory
from workstation.server.brokers.credentials import LOCAL_NODE_ID

MARKER_NAME = "SKYPICKET-DEMO"
MARKER_TEXT = "`skypicket demo` created this directory. `skypicket demo --fresh` deletes everything in it.\n"


def prepare_demo_directory(directory: Path, *, fresh: bool, require_marker: bool) -> None:
    """Create and mark `directory` if it does not exist. If `fresh`, delete the contents of a marked one.

    An existing directory is marked only if it is empty and `require_marker` is set.
    Raise UserError if it has contents but no marker, and `fresh` or `require_marker` is set.
    """
    marker_path = directory / MARKER_NAME
    if not directory.exists() or (require_marker and not any(directory.iterdir())):
        make_private_directory(directory)
        marker_path.write_text(MARKER_TEXT)
    elif marker_path.is_file():
        if fresh:
            _delete_demo_data(directory)
    elif (fresh or require_marker) and any(directory.iterdir()):
        raise UserError(
            f"{directory} is not a demo's directory (it has no {MARKER_NAME} file), and was left unchanged. "
            "Specify a new directory with --data-dir"
        )


def remove_demo_marker(directory: Path) -> None:
    """Protect `directory` from `demo --fresh`, because a real site is about to store data in it."""
    if (marker_path := directory / MARKER_NAME).is_file():
        marker_path.unlink()


def _delete_demo_data(directory: Path) -> None:
    # Raises UserError if a running demo holds the outbox's lock.
    Outbox.open_for_node(LOCAL_NODE_ID, directory).close()
    for path in directory.iterdir():
        if path.is_dir(follow_symlinks=False):
            shutil.rmtree(path)
        elif path.name != MARKER_NAME:  # The marker stays, so that an interrupted deletion can be repeated.
            path.unlink()
