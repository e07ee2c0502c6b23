"""The commands `verify` and `fingerprint`, for incident exports."""

import re
from pathlib import Path
from typing import Annotated

import typer

from shared.errors import UserError
from shared.files import require_directory_owner
from skypicket.commands.options import DataDirOption


def print_fingerprint_command(data_dir: DataDirOption = None) -> None:
    """Print the fingerprint of the key that signs the site's incident exports."""
    from workstation.db.secret_key import SECRET_KEY_FILENAME
    from workstation.services.backup.key_copies import ensure_site_key
    from workstation.settings import load_existing_site_settings

    settings = load_existing_site_settings(data_dir)
    if not (settings.data_dir / SECRET_KEY_FILENAME).exists():
        require_directory_owner(settings.data_dir)
        ensure_site_key(settings)
    print(_read_site_fingerprint(settings.data_dir))


def verify_incident_command(
    file: Annotated[Path, typer.Argument(help="An incident export: a zip file.")],
    fingerprint: Annotated[
        str | None,
        typer.Option(metavar="HEX", help="The expected signer. Default: the site in --data-dir, if any."),
    ] = None,
    data_dir: DataDirOption = None,
) -> None:
    """Check that an incident export is unaltered, and report who signed it."""
    from workstation.services.evidence.incidents.verification import verify_incident_archive

    expected_fingerprint, origin = _resolve_expected_signer(fingerprint, data_dir)
    incident = verify_incident_archive(file)
    if expected_fingerprint not in (None, incident.fingerprint):
        raise UserError(
            f"{file} was signed by the key {incident.fingerprint}, "
            f"but the key of {origin} is {expected_fingerprint}"
        )
    manifest = incident.manifest
    site_name = repr(manifest.site) if manifest.site else "an unnamed site"
    # The signer chose the manifest's text: `repr` escapes its control characters.
    print(
        f"{file} is unaltered since it was signed ({incident.file_count} files).\n"
        f"Alarm {manifest.alarm_id} ({manifest.alarm_kind!r}{', simulated' * manifest.simulated}) of "
        f"{site_name}, exported by {manifest.exported_by!r} "
        f"at {manifest.exported_at.isoformat(timespec='seconds')}.\n"
        f"Signed by the key {incident.fingerprint}"
    )
    print(
        f"That is the key of {origin}."
        if expected_fingerprint
        else "The signer was NOT checked, and anyone can sign a file. Ask the site for its fingerprint "
        "(Admin, Site, or `skypicket fingerprint`), and pass it with --fingerprint."
    )
    if errors := [
        f"{entry.name!r} ({entry.integrity_error})" for entry in manifest.files if entry.integrity_error
    ]:
        raise UserError(f"Evidence was already damaged on the workstation: {', '.join(errors)}")


def _resolve_expected_signer(fingerprint: str | None, data_dir: Path | None) -> tuple[str | None, str]:
    """Return the fingerprint to expect, or None if there is no site here, and a description of its origin."""
    from workstation.db.secret_key import SECRET_KEY_FILENAME
    from workstation.settings import load_settings

    if fingerprint is not None:
        if data_dir:
            raise UserError("Specify --fingerprint or --data-dir, not both")
        digits = re.sub(r"[\s:]", "", fingerprint).lower()
        if not re.fullmatch("[0-9a-f]{64}", digits):
            raise UserError(f"--fingerprint needs 64 hexadecimal digits, not {fingerprint!r}")
        return digits, "--fingerprint"
    directory = load_settings(data_dir=data_dir).data_dir
    has_site = data_dir or (directory / SECRET_KEY_FILENAME).exists()
    return _read_site_fingerprint(directory) if has_site else None, f"the site in {directory}"


def _read_site_fingerprint(data_dir: Path) -> str:
    from workstation.db.secret_key import SECRET_KEY_FILENAME, SecretKey
    from workstation.services.evidence.incidents.signing import derive_signing_key, describe_signing_key

    secret_key = SecretKey.read_file(data_dir / SECRET_KEY_FILENAME)
    return describe_signing_key(derive_signing_key(secret_key)).fingerprint
