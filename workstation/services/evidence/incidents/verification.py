"""Verification of an incident export. It needs no site, and extracts nothing."""

import hashlib
import lzma
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile, ZipFile, ZipInfo

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from shared.errors import UserError
from workstation.schemas.incidents import IncidentManifest
from workstation.services.evidence.incidents.signing import (
    CHECKSUMS_NAME,
    MANIFEST_NAME,
    PUBLIC_KEY_NAME,
    SIGNATURE_NAME,
    compute_key_fingerprint,
)

MAX_METADATA_BYTES = 50_000_000  # Of each member that is read into memory.
MAX_LISTED_DIFFERENCES = 10
_HASH_BLOCK_BYTES = 1 << 20


@dataclass(frozen=True)
class VerifiedIncident:
    """An intact export. Anyone can sign one, so only `fingerprint` identifies its origin."""

    fingerprint: str
    manifest: IncidentManifest
    file_count: int


def verify_incident_archive(path: Path) -> VerifiedIncident:
    """Check that the zip file `path` has exactly the members that its signer listed.

    Raises UserError that names the cause if it is unreadable, unsigned or altered.
    """
    try:
        with ZipFile(path) as archive:
            return _verify_members(archive, path)
    except (
        BadZipFile,
        EOFError,
        RuntimeError,  # An encrypted member, or an unknown compression method.
        UnsupportedAlgorithm,
        ValueError,
        lzma.LZMAError,
        zlib.error,
    ) as error:
        raise UserError(f"{path} is damaged, or is not an incident export: {error}") from None


def _verify_members(archive: ZipFile, path: Path) -> VerifiedIncident:
    entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    checksums_path = next(
        (entry.filename for entry in entries if entry.filename.endswith(CHECKSUMS_NAME)), None
    )
    if checksums_path is None:
        raise ValueError(f"it has no {CHECKSUMS_NAME}")
    root = checksums_path.removesuffix(CHECKSUMS_NAME)
    for name, count in Counter(entry.filename for entry in entries).items():
        if count > 1 or not name.startswith(root):
            raise UserError(f"{path} was altered after it was signed: {name!r} was added")
    members = {entry.filename.removeprefix(root): entry for entry in entries}
    if SIGNATURE_NAME not in members:
        raise UserError(
            f"{path} is not signed: its signature was removed, or it is from version 0.1.0 "
            "or from a site that had lost its secret key"
        )

    def read_metadata(name: str) -> bytes:
        if name not in members or members[name].file_size > MAX_METADATA_BYTES:
            raise ValueError(f"{name} is missing, or exceeds {MAX_METADATA_BYTES} bytes")
        with archive.open(members[name]) as member:
            return member.read(MAX_METADATA_BYTES)

    public_key, checksums = load_pem_public_key(read_metadata(PUBLIC_KEY_NAME)), read_metadata(CHECKSUMS_NAME)
    if not isinstance(public_key, Ed25519PublicKey):
        raise ValueError(f"{PUBLIC_KEY_NAME} is not an Ed25519 key")
    try:
        public_key.verify(read_metadata(SIGNATURE_NAME), checksums)
    except InvalidSignature:
        raise UserError(
            f"{path} was altered after it was signed: the signature does not match {CHECKSUMS_NAME}"
        ) from None

    expected_hashes = {line[66:]: line[:64] for line in checksums.decode().splitlines()}
    added_names = members.keys() - expected_hashes.keys() - {CHECKSUMS_NAME, SIGNATURE_NAME}
    differences = [f"{name!r} was added" for name in sorted(added_names)]
    for name, expected_hash in expected_hashes.items():
        if name not in members:
            differences.append(f"{name!r} was removed")
        elif _hash_member(archive, members[name]) != expected_hash:
            differences.append(f"{name!r} was changed")
    if differences:
        raise UserError(
            f"{path} was altered after it was signed: {', '.join(differences[:MAX_LISTED_DIFFERENCES])}"
            + ", and more" * (len(differences) > MAX_LISTED_DIFFERENCES)
        )
    manifest = IncidentManifest.model_validate_json(read_metadata(MANIFEST_NAME))
    return VerifiedIncident(compute_key_fingerprint(public_key), manifest, len(expected_hashes))


def _hash_member(archive: ZipFile, entry: ZipInfo) -> str:
    digest = hashlib.sha256()
    with archive.open(entry) as member:
        while block := member.read(_HASH_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()
