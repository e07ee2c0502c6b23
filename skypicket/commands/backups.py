"""Commands that back up and restore a site: `backup`, `restore`, `secret-key` and `confirm-credentials`."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shared.errors import UserError
from skypicket.commands.administration import STANDARD_STREAM_PATH
from skypicket.commands.options import DataDirOption

if TYPE_CHECKING:
    from workstation.schemas.credentials import UnconfirmedCredentialResponse

SECRET_KEY_VARIABLE = "SKYPICKET_SECRET_KEY"
KEY_EXPORT_WARNING = (
    "If this machine is lost, this backup cannot be decrypted. Run `skypicket secret-key` now, and keep its "
    "output on another machine, apart from the backups."
)


def create_backup_command(
    file: Annotated[Path, typer.Argument(help="The file to write, or - for standard output.")],
    no_encrypt: Annotated[
        bool, typer.Option("--no-encrypt", help="Write a plain tar file, which includes the secret key.")
    ] = False,
    data_dir: DataDirOption = None,
) -> None:
    """Write the whole site to one file, encrypted with its secret key. The site may be running."""
    from workstation.clock import get_utc_now
    from workstation.server.backups import check_key_export
    from workstation.services.backup.create import write_backup, write_backup_file
    from workstation.settings import load_settings

    settings = load_settings(data_dir=data_dir)
    if file != STANDARD_STREAM_PATH:
        write_backup_file(settings, file, get_utc_now(), encrypt=not no_encrypt)
        advice = "It contains secrets: keep it private" if no_encrypt else "It is encrypted"
        print(f"Wrote {file}, {file.stat().st_size / 1e6:,.1f} MB. {advice}.")
    elif sys.stdout.isatty():
        raise UserError("Cannot write a backup to a terminal: specify a file, or redirect standard output")
    else:
        write_backup(settings, sys.stdout.buffer, get_utc_now(), encrypt=not no_encrypt)
        sys.stdout.buffer.flush()
    if not (no_encrypt or check_key_export(settings)):
        print(KEY_EXPORT_WARNING, file=sys.stderr)


def restore_backup_command(
    file: Annotated[Path, typer.Argument(help="A file from `skypicket backup`, or - for standard input.")],
    key_file: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The output of `skypicket secret-key`.",
            show_default=f"{SECRET_KEY_VARIABLE}, or this machine's copy",
        ),
    ] = None,
    data_dir: DataDirOption = None,
) -> None:
    """Restore a backup into an empty data directory and an empty SQLite or PostgreSQL database."""
    from workstation.db.secret_key import SecretKey
    from workstation.server.backups import restore_site
    from workstation.settings import load_settings

    settings, key = load_settings(data_dir=data_dir), None
    if key_file:
        key = SecretKey.read_file(key_file)
    elif key_text := os.environ.get(SECRET_KEY_VARIABLE):
        key = SecretKey.parse_text(key_text, origin=SECRET_KEY_VARIABLE)
    with sys.stdin.buffer if file == STANDARD_STREAM_PATH else file.open("rb") as source:
        report = restore_site(settings, source, key)
    created_at = report.created_at.astimezone()
    print(f"Restored the site as of {created_at:%d %b %Y, %H:%M:%S %Z}, in {settings.data_dir}.")
    print("Every user must sign in again. Nodes that were added after the backup must be added again.")
    if report.kept_revocations:
        print("These later changes were kept:", *report.kept_revocations, sep="\n  ")
    if report.unconfirmed_credentials:
        print("These have access, and may have been revoked since. API keys can only read until confirmed:")
        _print_credentials(report.unconfirmed_credentials)
        print("Review them at /credentials, or revoke any and then run `skypicket confirm-credentials`.")


def export_secret_key_command(data_dir: DataDirOption = None) -> None:
    """Print the site's secret key. Keep it on another machine: a restore there needs it."""
    from workstation.server.backups import export_secret_key
    from workstation.settings import load_existing_site_settings

    print(export_secret_key(load_existing_site_settings(data_dir)).text)


def confirm_credentials_command(data_dir: DataDirOption = None) -> None:
    """Confirm and print every user, key, node and output that awaits confirmation after a restore."""
    from workstation.server.backups import confirm_all_credentials
    from workstation.settings import load_existing_site_settings

    _print_credentials(confirm_all_credentials(load_existing_site_settings(data_dir)))


def _print_credentials(credentials: Iterable[UnconfirmedCredentialResponse]) -> None:
    for credential in credentials:
        print(f"  {credential.kind}: {credential.name}")
