"""The outputs of `detect`: JSON lines, the annotated video, and validation of their paths."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from edge_node.capture.frame import Frame, Image
from edge_node.detection.model_file import resolve_model_path
from edge_node.detection.results import PixelBox, PossibleDrop, TrackedObject
from edge_node.recording.mp4_encoder import Mp4Encoder
from shared.errors import UserError
from shared.files import get_partial_path, replace_atomically
from skypicket.offline.inputs import InputFile, is_media_path

CONFIRMED_COLOUR = (40, 40, 255)
ADVISORY_COLOUR = (0, 140, 255)
UNCONFIRMED_COLOUR = (0, 210, 255)
BOX_MARGIN_PIXELS = 4  # Keeps the outline from covering a small object.


def format_json_line(source_name: str, frame: Frame, tracked_objects: Sequence[TrackedObject]) -> str:
    """Return one frame's JSON line, including the newline. Boxes are left, top, width, height in pixels."""
    objects = [
        {
            "track": tracked_object.track_id,
            "label": tracked_object.label,
            "score": round(float(tracked_object.score), 4),
            "box": _round_box(tracked_object.box),
            "confirmed": bool(tracked_object.confirmed),
            "advisory": bool(tracked_object.advisory),
        }
        | ({"drop": _describe_drop(tracked_object.drop, frame.time)} if tracked_object.drop else {})
        for tracked_object in tracked_objects
    ]
    line = {"source": source_name, "frame": frame.index, "time": round(frame.time, 3), "objects": objects}
    return json.dumps(line) + "\n"


def _describe_drop(drop: PossibleDrop, frame_time: float) -> dict[str, object]:
    release_time = frame_time - drop.age_seconds
    path = [{"time": round(release_time + seconds, 3), "box": _round_box(box)} for seconds, box in drop.path]
    return {"time": round(release_time, 3), "drone_box": _round_box(drop.drone_box), "path": path}


def _round_box(box: PixelBox) -> list[float]:
    return [round(float(value), 2) for value in box]


def validate_output_paths(
    inputs: Sequence[InputFile], model_path: Path | None, jsonl_path: Path | None, annotated_path: Path | None
) -> None:
    """Raise UserError if an output path is invalid, or would overwrite an input, the model or other media."""
    protected_paths = [input_file.path for input_file in inputs] + [resolve_model_path(model_path)]
    for output_path in filter(None, (jsonl_path, annotated_path)):
        _validate_output_path(output_path, protected_paths)
        _validate_output_path(get_partial_path(output_path), protected_paths)
    if jsonl_path and jsonl_path.exists() and is_media_path(jsonl_path):
        # With `--jsonl *.mp4`, the first video is the output, so it is not in `protected_paths`.
        raise UserError(
            f"{jsonl_path} is a video or image, and will not be overwritten: specify a .jsonl file"
        )
    if annotated_path is None:
        return
    if len(inputs) != 1 or inputs[0].is_still_image:
        raise UserError("--annotated needs exactly one video as the input")
    is_jsonl_path = jsonl_path and annotated_path.resolve() == jsonl_path.resolve()
    if annotated_path.suffix.lower() != ".mp4" or is_jsonl_path:
        raise UserError(f"--annotated needs an .mp4 path that differs from --jsonl, not {annotated_path}")


def _validate_output_path(path: Path, protected_paths: Iterable[Path]) -> None:
    if path.is_dir():
        raise UserError(f"{path} is a directory: specify an output file")
    if not path.parent.is_dir():
        raise UserError(f"{path} cannot be written: there is no directory {path.parent}")
    if path.exists() and any(path.samefile(protected_path) for protected_path in protected_paths):
        raise UserError(f"{path} is also an input, and will not be overwritten")


@contextmanager
def replace_on_success(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds, and stays beside it otherwise.

    If `path` exists and is not a regular file, yield `path` itself.
    """
    if path.exists() and not path.is_file():  # Such as a pipe or /dev/null.
        yield path
        return
    with replace_atomically(path.resolve() if path.is_symlink() else path) as partial_path:
        partial_path.touch()  # Raises an error that names the file, unlike FFmpeg's.
        yield partial_path


class AnnotatedVideoWriter:
    """Writes frames with bounding boxes as H.264 in MP4, preserving the source's timestamps."""

    def __init__(self, path: Path) -> None:
        self._encoder = Mp4Encoder(path, {"preset": "veryfast", "crf": "20"})

    def write_frame(self, frame: Frame, tracked_objects: Sequence[TrackedObject]) -> None:
        image = np.ascontiguousarray(frame.to_bgr())
        for tracked_object in tracked_objects:
            _draw_tracked_object(image, tracked_object)
        self._encoder.encode_frame(image, frame.time)

    def close(self) -> None:
        self._encoder.close()


def _draw_tracked_object(image: Image, tracked_object: TrackedObject) -> None:
    left, top, width, height = (round(value) for value in tracked_object.box)
    colour, label = CONFIRMED_COLOUR if tracked_object.confirmed else UNCONFIRMED_COLOUR, tracked_object.label
    if tracked_object.advisory:
        colour, label = ADVISORY_COLOUR, "unidentified"
    corners = (
        (left - BOX_MARGIN_PIXELS, top - BOX_MARGIN_PIXELS),
        (left + width + BOX_MARGIN_PIXELS, top + height + BOX_MARGIN_PIXELS),
    )
    cv2.rectangle(image, *corners, colour, 2 if tracked_object.confirmed or tracked_object.advisory else 1)
    caption = f"{label} #{tracked_object.track_id} {tracked_object.score:.2f}"
    origin = (max(left - BOX_MARGIN_PIXELS, 0), max(top - 2 * BOX_MARGIN_PIXELS, 12))
    cv2.putText(image, caption, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.45, colour, 1, cv2.LINE_AA)
