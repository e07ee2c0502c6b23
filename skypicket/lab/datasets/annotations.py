"""The annotation types that every label format is parsed into, and the mapping of class names."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge_node.capture.frame import Image
from shared.errors import UserError
from shared.geometry import FloatArray

CLASS_NAMES = ("drone", "bird", "airplane", "helicopter", "balloon")
BACKGROUND_CLASS_NAME = "scenery"
CLASS_SYNONYMS = {
    **dict.fromkeys(("uav", "uas", "quadcopter", "quadrotor", "multirotor"), "drone"),
    **dict.fromkeys(("aeroplane", "aircraft", "plane"), "airplane"),
    **{name: name for name in CLASS_NAMES},
}

DRONE_CLASS_ID = CLASS_NAMES.index("drone")
IGNORED_CLASS_ID = -1  # Marks an ignore region: its box contributes to no loss.


@dataclass(frozen=True)
class Annotation:
    class_name: str
    box: FloatArray  # left, top, right, bottom
    track_id: int | None = None


@dataclass(frozen=True)
class ImageSample:
    """An annotated image file. Samples of one `collection` and `scene` stay in the same split."""

    path: Path
    collection: str
    scene: str
    annotations: list[Annotation]
    frame_number: int | None = None  # Set if the scene is a numbered sequence of file names.


@dataclass(frozen=True)
class ClipSample:
    """An annotated video file. Samples of one `collection` and `scene` stay in the same split."""

    path: Path
    collection: str
    scene: str
    annotations_by_frame: dict[int, list[Annotation]]  # keyed by zero-based frame index


class ClassMap:
    """Maps a dataset's labels to `CLASS_NAMES`. Each of `class_mappings` has the form SOURCE=TARGET."""

    def __init__(self, class_mappings: Iterable[str] = ()) -> None:
        self._class_names_by_alias = {
            **CLASS_SYNONYMS,
            **{f"{alias}s": class_name for alias, class_name in CLASS_SYNONYMS.items()},
        }
        for mapping in class_mappings:
            alias, _, class_name = (part.strip() for part in mapping.lower().rpartition("="))
            if not alias or class_name not in (*CLASS_NAMES, BACKGROUND_CLASS_NAME):
                raise UserError(
                    f"--class {mapping}: expected SOURCE=TARGET, "
                    f"where TARGET is {', '.join(CLASS_NAMES)} or {BACKGROUND_CLASS_NAME}"
                )
            self._class_names_by_alias[alias] = class_name

    def parse_annotations(
        self, class_name: str, box: Sequence[str | float], track_id: int | None = None
    ) -> list[Annotation]:
        """Return one annotation for `box` (left, top, width, height), or none for a background class.

        Raise ValueError if `class_name` is unknown or `box` is invalid.
        """
        mapped_name = self._class_names_by_alias.get(class_name.strip().lower())
        if mapped_name is None:
            raise ValueError(
                f"the class {class_name!r} is none of {', '.join(CLASS_NAMES)}; "
                f'map it with --class "{class_name}=drone", '
                f'or exclude it with --class "{class_name}={BACKGROUND_CLASS_NAME}"'
            )
        coordinates = np.array(box, float)
        if coordinates.shape != (4,) or not (np.abs(coordinates) < 1e9).all():
            raise ValueError(f"the box {box} is not four numbers")
        left, top, width, height = coordinates
        if min(width, height) < 0:
            raise ValueError(f"the box {box} has a negative size")
        corners = np.array([left, top, left + width, top + height])
        return [] if mapped_name == BACKGROUND_CLASS_NAME else [Annotation(mapped_name, corners, track_id)]


@dataclass(frozen=True)
class AnnotatedImage:
    """A decoded image with its boxes, in pixels."""

    pixels: Image  # (height, width, 3), BGR
    boxes: FloatArray  # (objects, 4): left, top, right, bottom
    class_ids: NDArray[np.int64]  # indices into CLASS_NAMES, or IGNORED_CLASS_ID
