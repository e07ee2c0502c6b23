"""Export of one alarm as a signed zip archive: a printable report, media, tracks and locations."""

import codecs
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path
from zipfile import ZipFile

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import BaseModel, TypeAdapter
from sqlalchemy import select
from sqlalchemy.orm import Session

from workstation.db.models.alarms import Alarm, alarm_events
from workstation.db.models.cameras import Camera
from workstation.db.models.detections import Detection
from workstation.db.models.models import ModelRecord
from workstation.schemas.alarms import AlarmResponse, TimelineEntry
from workstation.schemas.authorization import Actor
from workstation.schemas.geolocation.estimates import BearingEstimate, PositionEstimate
from workstation.schemas.incidents import EvidenceFileEntry, IncidentManifest, NodeVersions
from workstation.schemas.marks import AlarmMark
from workstation.services.alarms.timeline import build_alarm_timeline
from workstation.services.evidence.file_store import EvidenceStore
from workstation.services.evidence.incidents.evidence_files import iter_evidence_files
from workstation.services.evidence.incidents.signing import (
    CHECKSUMS_NAME,
    MANIFEST_NAME,
    PUBLIC_KEY_NAME,
    SIGNATURE_NAME,
    describe_signing_key,
)
from workstation.services.evidence.track_overlay import render_trajectory_svg
from workstation.services.formatting import encode_csv
from workstation.services.site import get_site_policy

_COPY_BLOCK_BYTES = 1 << 20
_TRACK_CSV_COLUMNS = (
    "track_id",
    "label",
    "score",
    "confirmed",
    "suppressed",
    "left",
    "top",
    "width",
    "height",
)


@dataclass(frozen=True)
class IncidentReport:
    """The content of the archive's `report.html` and `map.svg`."""

    alarm: Alarm
    manifest: IncidentManifest
    timeline: list[TimelineEntry]
    marks: list[AlarmMark]
    positions: list[PositionEstimate]
    bearings: list[BearingEstimate]
    exported_by: Actor
    hashes: Mapping[str, str]  # SHA-256 by archive member name.
    fingerprint: str | None  # Of the signing key; None if the archive is unsigned.


ReportRenderer = Callable[[Session, IncidentReport], Mapping[str, str]]  # Returns text by member name.


class _SignedArchiveWriter:
    """Writes members under the directory `root` of `archive`, and records their hashes."""

    def __init__(self, archive: ZipFile, root: str) -> None:
        self._archive, self._root = archive, root
        self.hashes: dict[str, str] = {}

    def write_member(self, name: str, blocks: Iterable[bytes]) -> None:
        digest = hashlib.sha256()
        with self._archive.open(f"{self._root}/{name}", "w", force_zip64=True) as member:
            for block in blocks:
                member.write(block)
                digest.update(block)
        self.hashes[name] = digest.hexdigest()

    def write_evidence(self, entry: EvidenceFileEntry, path: Path) -> EvidenceFileEntry:
        """Copy the file `path`, and return `entry` with any integrity error."""
        try:
            with path.open("rb") as file:
                self.write_member(entry.name, iter(partial(file.read, _COPY_BLOCK_BYTES), b""))
        except FileNotFoundError:
            return entry.model_copy(update={"integrity_error": "missing"})
        is_changed = self.hashes[entry.name] != entry.sha256
        return entry.model_copy(update={"integrity_error": "changed"}) if is_changed else entry

    def write_checksums(self, signing_key: Ed25519PrivateKey | None) -> None:
        """List the members written so far, and sign the list if there is a `signing_key`."""
        if signing_key:
            self.write_member(PUBLIC_KEY_NAME, [describe_signing_key(signing_key).public_key.encode()])
        checksums = "".join(f"{sha256}  {name}\n" for name, sha256 in self.hashes.items()).encode()
        self.write_member(CHECKSUMS_NAME, [checksums])
        if signing_key:
            self.write_member(SIGNATURE_NAME, [signing_key.sign(checksums)])


def get_incident_archive_name(alarm: Alarm) -> str:
    return f"{'drill' if alarm.kind == 'drill' else 'incident'}-{alarm.id}"


def write_incident_archive(
    archive: ZipFile,
    session: Session,
    evidence_store: EvidenceStore,
    *,
    alarm: Alarm,
    estimates: Sequence[PositionEstimate | BearingEstimate],
    geojson: Mapping[str, object],
    marks: list[AlarmMark],
    actor: Actor,
    now: datetime,
    signing_key: Ed25519PrivateKey | None,
    render_report: ReportRenderer,
) -> None:
    """Write the files of `alarm` to `archive`. The manifest and the report flag missing or changed media.

    `estimates` is the alarm's location history, and `geojson` the same as a feature collection.
    """
    writer = _SignedArchiveWriter(archive, get_incident_archive_name(alarm))
    files = [writer.write_evidence(*file) for file in iter_evidence_files(session, evidence_store, alarm.id)]
    if alarm.snapshot:
        writer.write_member("path.svg", [render_trajectory_svg(session, alarm).encode()])
    writer.write_member("tracks.csv", _iter_track_csv_blocks(session, alarm))

    positions = [estimate for estimate in estimates if isinstance(estimate, PositionEstimate)]
    bearings = [estimate for estimate in estimates if isinstance(estimate, BearingEstimate)]
    for name, rows in (("positions.csv", positions), ("bearings.csv", bearings)):
        if rows:
            writer.write_member(name, [_encode_estimates(rows)])
    if estimates:
        writer.write_member("tracks.geojson", [json.dumps(geojson).encode()])

    timeline = build_alarm_timeline(session, alarm)
    manifest = _build_manifest(session, alarm, files, actor=actor, now=now)
    writer.write_member("alarm.json", [AlarmResponse.from_row(alarm).model_dump_json(indent=2).encode()])
    writer.write_member("timeline.json", [TypeAdapter(list[TimelineEntry]).dump_json(timeline, indent=2)])
    if marks:
        writer.write_member("marks.json", [TypeAdapter(list[AlarmMark]).dump_json(marks, indent=2)])
    writer.write_member(MANIFEST_NAME, [manifest.model_dump_json(indent=2).encode()])
    fingerprint = describe_signing_key(signing_key).fingerprint if signing_key else None
    report = IncidentReport(
        alarm, manifest, timeline, marks, positions, bearings, actor, writer.hashes, fingerprint
    )
    for name, text in render_report(session, report).items():
        writer.write_member(name, [text.encode()])
    writer.write_checksums(signing_key)


def _build_manifest(
    session: Session, alarm: Alarm, files: list[EvidenceFileEntry], *, actor: Actor, now: datetime
) -> IncidentManifest:
    nodes = {camera.node for camera in alarm.cameras} | ({alarm.node} if alarm.node else set())
    return IncidentManifest(
        site=get_site_policy(session).name,
        alarm_id=alarm.id,
        alarm_kind=alarm.kind,
        simulated=alarm.simulated,
        exported_by=actor.name,
        exported_at=now,
        workstation_version=version("skypicket"),
        model_hash=alarm.model_hash,
        model_name=session.scalar(select(ModelRecord.name).filter_by(sha256=alarm.model_hash)),
        nodes=[
            NodeVersions.model_validate(node, from_attributes=True)
            for node in sorted(nodes, key=lambda node: node.name)
        ],
        files=files,
    )


def _encode_estimates(estimates: Sequence[BaseModel]) -> bytes:
    """Encode `estimates`, which have one type, as CSV. A list is JSON in one cell."""
    rows = (
        [
            json.dumps(value, ensure_ascii=False) if isinstance(value, list) else value
            for value in fields.values()
        ]
        for fields in (estimate.model_dump(mode="json") for estimate in estimates)
    )
    return codecs.BOM_UTF8 + encode_csv([list(type(estimates[0]).model_fields), *rows])


def _iter_track_csv_blocks(session: Session, alarm: Alarm) -> Iterator[bytes]:
    header = ("time", "kind", "camera", *_TRACK_CSV_COLUMNS)
    yield codecs.BOM_UTF8 + encode_csv([header])  # Excel needs the BOM.
    rows = session.connection().execute(
        select(Detection.time, Camera.name, *(getattr(Detection, name) for name in _TRACK_CSV_COLUMNS))
        .join(Camera, Camera.id == Detection.camera_id)
        .join(alarm_events, alarm_events.c.event_id == Detection.event_id)
        .where(alarm_events.c.alarm_id == alarm.id)
        .order_by(Detection.time, Detection.id)
        .execution_options(yield_per=2000)
    )
    for batch in rows.partitions():
        yield encode_csv((time.isoformat(), alarm.kind, *values) for time, *values in batch)
