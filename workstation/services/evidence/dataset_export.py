"""Export of closed alarms as a COCO dataset. Classes come from users' outcomes, boxes from the model."""

import json
import struct
from collections.abc import Iterator, Mapping
from typing import Any
from zipfile import ZipFile

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from shared.messages import Box, SnapshotObject
from workstation.db.models.alarms import Alarm, AlarmTrack
from workstation.db.models.evidence import Snapshot
from workstation.errors import NotFoundError
from workstation.services.evidence.file_store import EvidenceStore
from workstation.services.evidence.track_outcomes import list_judged_snapshots
from workstation.services.evidence.track_overlay import sample_evenly

DATASET_NAME = "skypicket-data-set"
MAX_DATASET_ALARMS = 2000  # The most recent alarms are exported.
MAX_SNAPSHOTS_PER_ALARM = 5
DATASET_CLASSES = ("drone", "bird", "airplane", "helicopter", "balloon")
CLASS_BY_OUTCOME = {"drone": "drone", "authorised": "drone", "bird": "bird", "aircraft": "airplane"}
DATASET_DESCRIPTION = (
    "Snapshots of alarms that were closed with an outcome. The boxes are model output and have not been "
    "reviewed. An object that the model classified as a drone has the class of its track's outcome; "
    "'aircraft' maps to airplane, and 'other' leaves the image without a box."
)


def write_dataset_archive(archive: ZipFile, session: Session, evidence_store: EvidenceStore) -> None:
    """Write the images, `coco.json` and a README to `archive`. Raises NotFoundError if there is no image."""
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    has_outcome = or_(
        Alarm.outcome.is_not(None),
        Alarm.id.in_(select(AlarmTrack.alarm_id).where(AlarmTrack.outcome.is_not(None))),
    )
    alarms_query = select(Alarm).where(has_outcome, Alarm.merged_into_id.is_(None))
    for alarm in session.scalars(alarms_query.order_by(Alarm.id.desc()).limit(MAX_DATASET_ALARMS)).all():
        for snapshot, outcomes in sample_evenly(
            list_judged_snapshots(session, alarm), MAX_SNAPSHOTS_PER_ALARM
        ):
            for jpeg, size, source_box in _iter_snapshot_images(snapshot, evidence_store):
                image_id = len(images) + 1
                name = f"images/alarm-{alarm.id}-{image_id}.jpg"
                archive.writestr(f"{DATASET_NAME}/{name}", jpeg)
                image_metadata = {
                    "scene": f"alarm-{alarm.id}",
                    "outcome": next(iter(outcomes.values())),
                    "simulated": alarm.simulated,
                }
                images.append(
                    {"id": image_id, "file_name": name, "width": size[0], "height": size[1], **image_metadata}
                )
                for annotation in _iter_coco_annotations(snapshot, outcomes, source_box, size):
                    annotations.append({"id": len(annotations) + 1, "image_id": image_id, **annotation})
    if not images:
        raise NotFoundError("No alarm with a snapshot has been closed with an outcome yet")
    categories = [{"id": category_id, "name": name} for category_id, name in enumerate(DATASET_CLASSES, 1)]
    coco = {
        "info": {"description": DATASET_DESCRIPTION},
        "categories": categories,
        "images": images,
        "annotations": annotations,
    }
    archive.writestr(f"{DATASET_NAME}/coco.json", json.dumps(coco))
    archive.writestr(f"{DATASET_NAME}/README.txt", DATASET_DESCRIPTION + "\n")


def _iter_snapshot_images(
    snapshot: Snapshot, evidence_store: EvidenceStore
) -> Iterator[tuple[bytes, tuple[int, int], Box]]:
    """Yield (JPEG, (width, height), region of the source frame) for the snapshot and its crop."""
    candidates = [(snapshot.sha256, [0.0, 0.0, snapshot.event.width, snapshot.event.height])]
    if snapshot.crop_sha256 and snapshot.crop_box and min(snapshot.crop_box[2:]) > 0:
        candidates.append((snapshot.crop_sha256, snapshot.crop_box))
    for sha256, (left, top, width, height) in candidates:
        path = evidence_store.get_path(sha256, "jpg")
        if path.is_file() and (size := read_jpeg_size(jpeg := path.read_bytes())):
            yield jpeg, size, (left, top, width, height)
            if size[0] >= width:
                return  # The full frame is at native resolution, so its crop is redundant.


def _iter_coco_annotations(
    snapshot: Snapshot, outcomes: Mapping[str, str], source_box: Box, image_size: tuple[int, int]
) -> Iterator[dict[str, Any]]:
    """Yield an annotation per object, scaled from `source_box` and clipped to `image_size`.

    `outcomes` is by track id, for the objects that the model classified as drones.
    """
    if not CLASS_BY_OUTCOME.keys() & outcomes.values():
        return
    scale_x, scale_y = image_size[0] / source_box[2], image_size[1] / source_box[3]
    for snapshot_object in map(SnapshotObject.model_validate, snapshot.objects):
        outcome = outcomes.get(snapshot_object.track)
        class_name = CLASS_BY_OUTCOME.get(outcome) if outcome else snapshot_object.label
        x = (snapshot_object.box[0] - source_box[0]) * scale_x
        y = (snapshot_object.box[1] - source_box[1]) * scale_y
        left, top = max(x, 0), max(y, 0)
        width = min(x + snapshot_object.box[2] * scale_x, image_size[0]) - left
        height = min(y + snapshot_object.box[3] * scale_y, image_size[1]) - top
        if class_name in DATASET_CLASSES and min(width, height) > 0:
            box = [round(value, 2) for value in (left, top, width, height)]
            yield {
                "category_id": DATASET_CLASSES.index(class_name) + 1,
                "bbox": box,
                "area": width * height,
                "iscrowd": 0,
            }


def read_jpeg_size(jpeg: bytes) -> tuple[int, int] | None:
    """Return (width, height) from the JPEG header, or None. Decoding thousands of frames is too slow."""
    offset = 2
    while offset + 9 <= len(jpeg) and jpeg[offset] == 0xFF:
        marker, length, _, height, width = struct.unpack_from(">BHBHH", jpeg, offset + 1)
        if marker in (0xC0, 0xC1, 0xC2):
            return (width, height) if width and height else None
        offset += 2 + length
    return None
