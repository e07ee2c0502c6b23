"""The list of an alarm's evidence files. The export and its report treat every entry alike."""

from collections.abc import Iterator
from pathlib import Path

from sqlalchemy.orm import Session

from workstation.schemas.incidents import EvidenceFileEntry
from workstation.services.evidence.file_store import EvidenceStore
from workstation.services.evidence.media import list_alarm_snapshots
from workstation.services.evidence.videos import list_alarm_videos


def iter_evidence_files(
    session: Session, evidence_store: EvidenceStore, alarm_id: int
) -> Iterator[tuple[EvidenceFileEntry, Path]]:
    """Yield the description and the stored path of each image, and then of each video, earliest first."""
    for snapshot in list_alarm_snapshots(session, alarm_id):
        for kind, sha256 in (("snapshot", snapshot.sha256), ("crop", snapshot.crop_sha256)):
            if sha256:
                entry = EvidenceFileEntry(
                    name=f"{kind}-{snapshot.id}.jpg",
                    kind=kind,
                    camera=snapshot.event.camera.name,
                    node=snapshot.event.camera.node.name,
                    started_at=snapshot.time,
                    ended_at=snapshot.time,
                    sha256=sha256,
                )
                yield entry, evidence_store.get_path(sha256, "jpg")
    for video in list_alarm_videos(session, evidence_store, alarm_id):
        entry = EvidenceFileEntry(name=f"clip-{video.id}.mp4", kind="clip", **video.model_dump())
        yield entry, evidence_store.get_path(video.sha256, "mp4")
