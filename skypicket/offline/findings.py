"""The drones, drops and unidentified objects that `detect` finds, with their crops and short clips."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import cv2
import numpy as np

from edge_node.capture.frame import Frame, Image
from edge_node.detection.results import PossibleDrop, TrackedObject
from edge_node.recording.mp4_encoder import Mp4Encoder
from skypicket.offline.outputs import ADVISORY_COLOUR, CONFIRMED_COLOUR

FindingKind = Literal["drop", "drone", "image", "unidentified"]  # `image`: labelled drone in a still image.

CLIP_SECONDS = 4.0
MIN_CLIP_FRAME_INTERVAL_SECONDS = 1 / 16
PANEL_HEIGHT = 360  # Of the crop, and of the whole frame beside it in a clip.
MAX_OVERVIEW_WIDTH = 1280
MIN_CROP_SIDE = 48
CROP_CONTEXT_FACTOR = 3  # A crop's side in object lengths.
OUTLINE_MARGIN_PIXELS = 8


class _ClipFrame(NamedTuple):
    time: float
    overview: Image  # The downscaled frame, shared by all findings.
    box: tuple[float, ...] | None  # In overview pixels; None if the object is not in this frame.
    crop: Image


@dataclass
class Finding:
    """One track, one drop, or one object in a still image. Times are seconds from the start of the source."""

    number: int
    kind: FindingKind
    source_name: str
    frame_index: int
    start_time: float
    end_time: float
    best_object: TrackedObject  # The observation with the highest score.
    has_clip: bool = False

    @property
    def crop_name(self) -> str:
        return f"{self.number}.jpg"

    @property
    def clip_name(self) -> str:
        return f"{self.number}.mp4"


@dataclass
class _Recording:
    """The buffered media of a finding. One encoder at a time needs less memory than one for each drone."""

    finding: Finding
    latest_object: TrackedObject
    best_crop: Image
    frames: list[_ClipFrame] = field(default_factory=list)


class FindingRecorder:
    """Collects `findings` from consecutive frames, and writes their crops and clips to `media_directory`."""

    def __init__(self, media_directory: Path) -> None:
        self._media_directory = media_directory
        self.findings: list[Finding] = []
        self._findings_by_track_id: dict[int, Finding] = {}
        self._recordings: dict[int, _Recording] = {}  # By track id.
        self._last_clip_frame_time = -math.inf

    def record_frame(self, source_name: str, frame: Frame, tracked_objects: Sequence[TrackedObject]) -> None:
        """Process the next frame of the current source."""
        for tracked_object in tracked_objects:
            if tracked_object.drop:
                self._add_drop(source_name, frame, tracked_object, tracked_object.drop)
            if tracked_object.track_id is not None:
                self._update_track(source_name, frame, tracked_object, tracked_object.track_id)
            elif tracked_object.label == "drone":
                finding = self._add_finding("image", source_name, frame, tracked_object)
                self._write_media(_Recording(finding, tracked_object, _extract_crop(frame, tracked_object)))
        for track_id, recording in list(self._recordings.items()):
            if frame.time - recording.finding.start_time > CLIP_SECONDS:
                self._write_media(self._recordings.pop(track_id))
        if self._recordings:
            self._buffer_clip_frame(frame, tracked_objects)

    def finish_source(self) -> None:
        """Write the clips that the end of the current source cuts short."""
        while self._recordings:
            self._write_media(self._recordings.popitem()[1])
        self._findings_by_track_id.clear()
        self._last_clip_frame_time = -math.inf

    def _update_track(
        self, source_name: str, frame: Frame, tracked_object: TrackedObject, track_id: int
    ) -> None:
        if not (tracked_object.confirmed or tracked_object.advisory):
            return
        kind: FindingKind = "drone" if tracked_object.confirmed else "unidentified"
        finding = self._findings_by_track_id.get(track_id)
        if finding and (finding.kind, kind) == ("unidentified", "drone"):
            self.findings.remove(finding)
            self._recordings.pop(track_id, None)
            for name in (finding.crop_name, finding.clip_name):
                (self._media_directory / name).unlink(missing_ok=True)
            finding = None
        if finding is None:
            finding = self._add_finding(kind, source_name, frame, tracked_object)
            self._findings_by_track_id[track_id] = finding
            self._recordings[track_id] = _Recording(
                finding, tracked_object, _extract_crop(frame, tracked_object)
            )
            self._last_clip_frame_time = -math.inf  # Every clip gets a frame, even at the source's end.
        finding.end_time = frame.time
        if (recording := self._recordings.get(track_id)) and tracked_object.score > finding.best_object.score:
            finding.best_object, recording.best_crop = tracked_object, _extract_crop(frame, tracked_object)

    def _add_drop(self, source_name: str, frame: Frame, drone: TrackedObject, drop: PossibleDrop) -> None:
        finding = self._add_finding("drop", source_name, frame, drone)
        finding.start_time -= drop.age_seconds
        self._write_media(_Recording(finding, drone, _draw_fall(frame, drop)))

    def _add_finding(
        self, kind: FindingKind, source_name: str, frame: Frame, tracked_object: TrackedObject
    ) -> Finding:
        number = self.findings[-1].number + 1 if self.findings else 1
        self.findings.append(
            Finding(number, kind, source_name, frame.index, frame.time, frame.time, tracked_object)
        )
        return self.findings[-1]

    def _buffer_clip_frame(self, frame: Frame, tracked_objects: Sequence[TrackedObject]) -> None:
        if frame.time - self._last_clip_frame_time < MIN_CLIP_FRAME_INTERVAL_SECONDS:
            return
        self._last_clip_frame_time = frame.time
        width = min(2 * math.ceil(frame.width * PANEL_HEIGHT / frame.height / 2), MAX_OVERVIEW_WIDTH)
        overview = _resize_image(frame.to_bgr(), width, cv2.INTER_AREA)
        scales = (width / frame.width, PANEL_HEIGHT / frame.height) * 2
        objects_by_track_id = {tracked_object.track_id: tracked_object for tracked_object in tracked_objects}
        for track_id, recording in self._recordings.items():
            box = None
            if tracked_object := objects_by_track_id.get(track_id):
                recording.latest_object = tracked_object
                box = tuple(value * scale for value, scale in zip(tracked_object.box, scales, strict=True))
            crop = _extract_crop(frame, recording.latest_object)
            recording.frames.append(_ClipFrame(frame.time, overview, box, crop))

    def _write_media(self, recording: _Recording) -> None:
        finding = recording.finding
        _, jpeg = cv2.imencode(".jpg", _magnify_crop(recording.best_crop))
        (self._media_directory / finding.crop_name).write_bytes(jpeg.tobytes())
        if not recording.frames:
            return
        colour = CONFIRMED_COLOUR if finding.kind == "drone" else ADVISORY_COLOUR
        options = {"preset": "veryfast", "crf": "22"}
        with closing(Mp4Encoder(self._media_directory / finding.clip_name, options)) as encoder:
            for time, overview, box, crop in recording.frames:
                image = np.hstack([_magnify_crop(crop), overview])
                if box:
                    left, top, width, height = (round(value) for value in box)
                    margin = OUTLINE_MARGIN_PIXELS
                    outline = (
                        PANEL_HEIGHT + left - margin,
                        top - margin,
                        width + 2 * margin,
                        height + 2 * margin,
                    )
                    cv2.rectangle(image, outline, colour, 2)
                encoder.encode_frame(image, time - finding.start_time)
        finding.has_clip = True


def _extract_crop(frame: Frame, tracked_object: TrackedObject) -> Image:
    """Return a square around `tracked_object`, at native resolution unless it exceeds `PANEL_HEIGHT`."""
    source_side = max(MIN_CROP_SIDE, CROP_CONTEXT_FACTOR * max(tracked_object.box[2:]))
    downscale_factor = 1 << max(0, math.ceil(math.log2(source_side / PANEL_HEIGHT)))
    side = 2 * round(source_side / downscale_factor / 2)
    left, top = (
        2 * round((min(max(centre, 0), limit) - side * downscale_factor / 2) / 2)
        for centre, limit in zip(tracked_object.centre, (frame.width, frame.height), strict=True)
    )
    return frame.crop_bgr(left, top, side, side, downscale_factor)


def _draw_fall(frame: Frame, drop: PossibleDrop) -> Image:
    """Return a square around the drone and the fall, with a line along the fall and a ring at its end."""
    boxes = np.array([drop.drone_box, *(box for _, box in drop.path)])
    centres = boxes[:, :2] + boxes[:, 2:] / 2
    side = max(np.ptp(centres, axis=0).max() + 2 * max(drop.drone_box[2:]), MIN_CROP_SIDE)
    corner = (centres.min(axis=0) + centres.max(axis=0) - side) / 2
    scale = PANEL_HEIGHT / side
    transform = np.column_stack([scale * np.eye(2), -scale * corner])
    image = cv2.warpAffine(frame.to_bgr(), transform, (PANEL_HEIGHT, PANEL_HEIGHT), flags=cv2.INTER_CUBIC)
    points = ((centres[1:] - corner) * scale).round().astype(np.int32)
    cv2.polylines(image, [points[:-1]], False, CONFIRMED_COLOUR, 1, cv2.LINE_AA)
    radius = round(scale * boxes[-1, 2:].max()) + OUTLINE_MARGIN_PIXELS
    cv2.circle(image, points[-1].tolist(), radius, CONFIRMED_COLOUR, 2, cv2.LINE_AA)
    return np.asarray(image, np.uint8)


def _magnify_crop(crop: Image) -> Image:
    return _resize_image(crop, PANEL_HEIGHT, cv2.INTER_CUBIC)


def _resize_image(image: Image, width: int, interpolation: int) -> Image:
    return np.asarray(cv2.resize(image, (width, PANEL_HEIGHT), interpolation=interpolation), np.uint8)
