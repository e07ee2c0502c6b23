"""Degraded copies of clips, as other sites and cameras would record them. Frames are made on demand."""

import itertools
import math
import random
import re
import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from edge_node.capture.frame import Frame, Image
from edge_node.capture.video import read_video
from shared.errors import UserError
from shared.geometry import get_box_centres, get_longest_sides
from skypicket.lab.datasets.annotations import Annotation, ClipSample
from skypicket.lab.datasets.contrast import tighten_box

AnnotatedFrame = tuple[Frame, list[Annotation]]

DEGRADATION_NAMES = ("shrunk", "blurred", "inverted", "10-fps", "15-fps", "stabilised")

SHRUNK_TARGET_PIXELS = (4.0, 6.0)
MIN_FRAME_SIDE = 48
BLUR_SIGMA_PIXELS = (1.0, 2.0)
MAX_GREYSCALE_CHROMA = 2.0  # mean distance from neutral
PAN_TILT_LAG_SECONDS = (0.2, 0.5)
PAN_TILT_VIEW_FRACTION = 0.5
MEASURED_FRAME_COUNT = 15
LOOSE_BOX_RATIO = 2.6  # a label's side over its object's, assumed if the object cannot be segmented

_FRAME_RATE_PATTERN = re.compile(r"([1-9]\d{0,2})-fps")


@dataclass(frozen=True)
class DegradedClip:
    frames: Iterator[AnnotatedFrame]
    target_size: float | None  # in the pixels of `frames`; None if it is unknown


def read_annotated_frames(clip: ClipSample) -> Iterator[AnnotatedFrame]:
    for frame in read_video(clip.path, threads=1):
        yield frame, clip.annotations_by_frame.get(frame.index, [])


def measure_target_size(clip: ClipSample) -> float | None:
    """Return the median longest side of the targets of `clip` in pixels, or None if it has no annotation.

    The targets are its drones, if it has any. Labels may be loose, so objects are segmented by contrast.
    """
    has_drone = _has_drone(clip)
    targets_by_frame = {
        index: targets
        for index, annotations in sorted(clip.annotations_by_frame.items())
        if (targets := _select_targets(annotations, has_drone))
    }
    if not targets_by_frame:
        return None
    indices = list(targets_by_frame)[:: 1 + len(targets_by_frame) // MEASURED_FRAME_COUNT]
    tight_sides = []
    for frame in itertools.takewhile(
        lambda frame: frame.index <= indices[-1], read_video(clip.path, threads=1)
    ):
        if frame.index in indices:
            image = frame.to_bgr()
            boxes = (tighten_box(image, target.box) for target in targets_by_frame[frame.index])
            tight_sides += [float(get_longest_sides(box)) for box in boxes if box is not None]
    return statistics.median(
        tight_sides
        or [
            float(get_longest_sides(target.box)) / LOOSE_BOX_RATIO
            for index in indices
            for target in targets_by_frame[index]
        ]
    )


def parse_degradation_names(names: Iterable[str]) -> list[str]:
    """Return the distinct `names`, with `all` and `none` expanded. Raise UserError for an unknown one."""
    aliases = {"all": DEGRADATION_NAMES, "none": ()}
    expanded_names = dict.fromkeys(item for name in names for item in aliases.get(name, [name]))
    for name in expanded_names:
        _validate_degradation(name)
    return list(expanded_names)


def _validate_degradation(name: str) -> None:
    """Raise UserError unless `name` is a degradation, or several joined by `+`."""
    for step in name.split("+"):
        if step not in DEGRADATION_NAMES and not _FRAME_RATE_PATTERN.fullmatch(step):
            raise UserError(
                f"unknown degradation {step!r}: expected {', '.join(DEGRADATION_NAMES)} or any N-fps"
            )


def degrade_clip(
    clip: ClipSample, name: str, *, target_size: float | None = None, seed: int = 0
) -> DegradedClip | None:
    """Return the copy of `clip` that `name` describes, or None if that does not apply to it.

    `name` may join several degradations by `+`. Their parameters are drawn from `seed` and the file name,
    from the same distribution for every class. `target_size` is the result of `measure_target_size`, which
    `shrunk` calls if it is None.
    """
    _validate_degradation(name)
    frames = read_annotated_frames(clip)
    for step in name.split("+"):
        rng = random.Random(f"{clip.path.name} {step} {seed}")
        first_frame, first_annotations = next(frames)
        frames = itertools.chain([(first_frame, first_annotations)], frames)
        match step:
            case "shrunk":
                if not (target_size := target_size or measure_target_size(clip)):
                    return None
                scale = min(rng.uniform(*SHRUNK_TARGET_PIXELS) / target_size, 1)
                if scale * min(first_frame.width, first_frame.height) < MIN_FRAME_SIDE:
                    return None
                frames, target_size = _shrink_frames(frames, scale), target_size * scale
            case "blurred":
                frames = _blur_frames(frames, rng.uniform(*BLUR_SIGMA_PIXELS))
            case "inverted":
                if not _is_greyscale(first_frame):
                    return None
                frames = _invert_frames(frames)
            case "stabilised":
                if not clip.annotations_by_frame:
                    return None
                frames = _stabilise_frames(frames, rng.uniform(*PAN_TILT_LAG_SECONDS), _has_drone(clip))
            case _:
                frames = _drop_frames(frames, int(step.removesuffix("-fps")))
    return DegradedClip(frames, target_size)


def _has_drone(clip: ClipSample) -> bool:
    return any(_select_targets(annotations, True) for annotations in clip.annotations_by_frame.values())


def _select_targets(annotations: list[Annotation], has_drone: bool) -> list[Annotation]:
    return [annotation for annotation in annotations if annotation.class_name == "drone" or not has_drone]


def _is_greyscale(frame: Frame) -> bool:
    return all(
        np.abs(plane - 128.0).mean() < MAX_GREYSCALE_CHROMA for plane in (frame.u_plane, frame.v_plane)
    )


def _replace_planes(frame: Frame, planes: list[cv2.typing.MatLike]) -> Frame:
    luma, u_plane, v_plane = (np.asarray(plane, np.uint8) for plane in planes)
    return replace(frame, luma=luma, u_plane=u_plane, v_plane=v_plane)


def _list_planes(frame: Frame) -> list[tuple[Image, int]]:
    """Return each plane with its subsampling factor."""
    return [(frame.luma, 1), (frame.u_plane, 2), (frame.v_plane, 2)]


def _scale_frame_size(frame: Frame, scale: float) -> tuple[int, int]:
    """Return an even width and height."""
    return 2 * round(frame.width * scale / 2), 2 * round(frame.height * scale / 2)


def _shrink_frames(frames: Iterator[AnnotatedFrame], scale: float) -> Iterator[AnnotatedFrame]:
    for frame, annotations in frames:
        width, height = _scale_frame_size(frame, scale)
        planes = [
            cv2.resize(plane, (width // factor, height // factor), interpolation=cv2.INTER_AREA)
            for plane, factor in _list_planes(frame)
        ]
        box_scale = np.array([width / frame.width, height / frame.height] * 2)
        yield (
            _replace_planes(frame, planes),
            [replace(annotation, box=annotation.box * box_scale) for annotation in annotations],
        )


def _blur_frames(frames: Iterator[AnnotatedFrame], sigma: float) -> Iterator[AnnotatedFrame]:
    for frame, annotations in frames:
        planes = [cv2.GaussianBlur(plane, (0, 0), sigma / factor) for plane, factor in _list_planes(frame)]
        yield _replace_planes(frame, planes), annotations


def _invert_frames(frames: Iterator[AnnotatedFrame]) -> Iterator[AnnotatedFrame]:
    for frame, annotations in frames:
        yield replace(frame, luma=235 + 16 - frame.luma.clip(16, 235)), annotations  # Luma has limited range.


def _drop_frames(frames: Iterator[AnnotatedFrame], frame_rate: int) -> Iterator[AnnotatedFrame]:
    """Keep at most `frame_rate` frames a second, with consecutive indices as a slower camera gives them."""
    # The offset absorbs the rounding of timestamps to milliseconds.
    intervals = itertools.groupby(frames, lambda item: math.floor((item[0].time + 1e-3) * frame_rate))
    for index, (_, interval_frames) in enumerate(intervals):
        frame, annotations = next(interval_frames)
        yield replace(frame, index=index), annotations


def _stabilise_frames(
    frames: Iterator[AnnotatedFrame], lag_seconds: float, has_drone: bool
) -> Iterator[AnnotatedFrame]:
    """Cut out a view that follows the nearest target with a first-order lag, as a pan-tilt unit does.

    Edge pixels are repeated where the view leaves the frame. Objects outside the view lose their labels.
    """
    view_centre, previous_time = None, 0.0
    for frame, annotations in frames:
        frame_centre = np.array([frame.width, frame.height]) / 2
        if targets := _select_targets(annotations, has_drone):
            centres = get_box_centres(np.array([target.box for target in targets]))
            distances = np.linalg.norm(
                centres - (frame_centre if view_centre is None else view_centre), axis=1
            )
            target_centre = centres[distances.argmin()]
            error = 0 if view_centre is None else view_centre - target_centre
            view_centre = target_centre + error * math.exp((previous_time - frame.time) / lag_seconds)
        previous_time = frame.time
        width, height = view_size = _scale_frame_size(frame, PAN_TILT_VIEW_FRACTION)
        origin = (frame_centre if view_centre is None else view_centre) - np.array(view_size) / 2
        planes = [
            cv2.warpAffine(
                plane,
                np.column_stack([np.eye(2), -origin / factor]),
                (width // factor, height // factor),
                borderMode=cv2.BORDER_REPLICATE,
            )
            for plane, factor in _list_planes(frame)
        ]
        moved_annotations = (
            replace(annotation, box=annotation.box - np.tile(origin, 2)) for annotation in annotations
        )
        yield (
            _replace_planes(frame, planes),
            [
                annotation
                for annotation in moved_annotations
                if ((centre := get_box_centres(annotation.box)) >= 0).all() and (centre < view_size).all()
            ],
        )
