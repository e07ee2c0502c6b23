"""Connects learning and replay to a site: its closed alarms, the model that it runs, and its registry."""

import logging
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from operator import attrgetter
from pathlib import Path

import numpy as np

from edge_node.capture.source import VideoSource
from edge_node.capture.video import read_video, validate_video
from edge_node.detection.model_file import BUILT_IN_MODELS, DEFAULT_MODEL_PATH
from shared.comparisons import ModelComparison
from shared.errors import UserError
from shared.geometry import FloatArray
from shared.models import compute_model_hash
from skypicket.lab.datasets.annotations import Annotation
from skypicket.lab.datasets.degradations import AnnotatedFrame
from skypicket.lab.learning.videos import ReplayVideo
from workstation.clock import get_utc_now
from workstation.db.database import open_database
from workstation.schemas.authorization import CONSOLE_ACTOR
from workstation.services.cameras.node_software import select_node
from workstation.services.cameras.refused_models import list_refused_hashes
from workstation.services.evidence.closed_recordings import (
    ClosedRecording,
    LabelledBox,
    list_closed_recordings,
)
from workstation.services.evidence.file_store import EvidenceStore
from workstation.services.models.comparisons import (
    list_failed_comparisons,
    store_comparisons,
)
from workstation.services.models.registry import get_model_path, register_model, store_model_file
from workstation.services.nodes import list_active_nodes
from workstation.settings import Settings

log = logging.getLogger(__name__)

# An object's annotation in a frame encloses its stored boxes within this time. They are 0.2 s apart.
TIME_TOLERANCE, ESTIMATED_TIME_TOLERANCE = timedelta(seconds=0.25), timedelta(seconds=1.5)


def find_running_model(settings: Settings, node_name: str | None, user_path: Path | None) -> Path:
    """Return the file of the model that the node `node_name` runs, or else that all nodes run.

    `user_path` is one more file to consider. If no node reports a model, the result is `user_path` or the
    default model. Raise UserError if the nodes differ, or no known file has the hash.
    """
    with closing(open_database(settings)) as database, database.open_read_session() as session:
        nodes = [select_node(session, node_name)] if node_name else list_active_nodes(session)
        node_names = {node.model_hash: node.name for node in nodes if node.model_hash}
    if not node_names:
        return user_path or DEFAULT_MODEL_PATH
    if len(node_names) > 1:
        raise UserError(
            f"The nodes {', '.join(node_names.values())} run different models: choose one with --node"
        )
    [(sha256, name)] = node_names.items()
    for path in (get_model_path(settings.data_dir, sha256), *BUILT_IN_MODELS.values(), user_path):
        if path and path.is_file() and compute_model_hash(path) == sha256:
            return path
    raise UserError(f"Node {name} runs the model {sha256[:12]}, whose file is not here: pass it with --model")


def list_site_videos(settings: Settings, max_count: int) -> tuple[list[ReplayVideo], int]:
    """Return the videos of the site's closed alarms, and the number of recordings that are left out."""
    with closing(open_database(settings)) as database, database.open_read_session() as session:
        recordings, skipped_count = list_closed_recordings(
            session, EvidenceStore(settings.evidence_dir), max_count=max_count
        )
    videos = [
        ReplayVideo(
            "site",
            f"Alarm {recording.alarm_id}, {recording.camera_name}",
            partial(_read_recording, recording),
            recording.sensitivity,
            recording.alarm_id,
        )
        for recording in recordings
        if _is_readable(recording)
    ]
    return videos, skipped_count + len(recordings) - len(videos)


def load_failed_comparisons(settings: Settings, model_path: Path) -> list[ModelComparison]:
    """Return the site's comparisons in which the model file `model_path` has a regression."""
    with closing(open_database(settings)) as database, database.open_read_session() as session:
        return list_failed_comparisons(session, compute_model_hash(model_path))


def register_comparison(
    settings: Settings, content: bytes, name: str, comparison: ModelComparison
) -> tuple[str, bool]:
    """Store the model file `content` with `comparison`. Return its name at the site, and if it is refused."""
    file, now = store_model_file(settings.data_dir, content), get_utc_now()
    with closing(open_database(settings)) as database, database.begin_write_transaction() as session:
        model = register_model(session, file=file, name=name, actor=CONSOLE_ACTOR, now=now)
        store_comparisons(session, model=model, comparisons=[comparison], actor=CONSOLE_ACTOR, now=now)
        return model.name, model.sha256 in list_refused_hashes(session)


def _is_readable(recording: ClosedRecording) -> bool:
    try:
        for path, _ in recording.videos:
            validate_video(VideoSource(str(path)))
    except UserError as error:
        log.warning("Skipping a recording of alarm %d: %s", recording.alarm_id, error)
        return False
    return True


def _read_recording(recording: ClosedRecording) -> Iterator[AnnotatedFrame]:
    """Yield the frames of the recording's span as one stream. Overlapping videos repeat no frame."""
    previous_time, index = recording.start - timedelta.resolution, 0
    for path, video in recording.videos:
        tolerance = ESTIMATED_TIME_TOLERANCE if video.is_time_estimated else TIME_TOLERANCE
        for frame in read_video(path, threads=1):
            time = video.started_at + timedelta(seconds=frame.time)
            if time > recording.end:
                return
            if time > previous_time:
                scale = np.array([frame.width / video.width, frame.height / video.height] * 2)
                yield (
                    replace(frame, index=index, time=(time - recording.start).total_seconds()),
                    _annotate_frame(recording.boxes, time - tolerance, time + tolerance, scale),
                )
                previous_time, index = time, index + 1


def _annotate_frame(
    boxes: list[LabelledBox], start: datetime, end: datetime, scale: FloatArray
) -> list[Annotation]:
    """Return for each object the box that encloses its `boxes` from `start` to `end`, times `scale`."""
    get_time = attrgetter("time")
    corners: defaultdict[tuple[str, int], list[tuple[float, float]]] = defaultdict(list)
    for item in boxes[bisect_left(boxes, start, key=get_time) : bisect_right(boxes, end, key=get_time)]:
        left, top, width, height = item.box
        corners[item.label, item.object_id] += [(left, top), (left + width, top + height)]
    return [
        Annotation(label, np.concatenate([np.min(points, axis=0), np.max(points, axis=0)]) * scale, object_id)
        for (label, object_id), points in corners.items()
    ]
