"""Reads YOLO labels, whose classes are named in a `data.yaml` or in a text file with one name per line."""

from pathlib import Path

import numpy as np
import yaml

from edge_node.capture.images import is_image_path, read_image
from shared.errors import UserError
from skypicket.lab.datasets.annotations import Annotation, ClassMap, ImageSample
from skypicket.lab.datasets.label_files import (
    add_error_context,
    create_image_sample,
    get_collection_name,
    read_numbered_lines,
)

YOLO_COORDINATE_TOLERANCE = 0.05  # Boxes often extend slightly beyond the image.


def is_yolo_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml") and (
        path.stem.lower() == "data" or b"names:" in path.read_bytes()
    )


def is_class_list(path: Path) -> bool:
    """Return True for the class list of Label Studio, labelImg, CVAT's YOLO 1.1 or Roboflow's Darknet."""
    return path.name.lower() == "classes.txt" or path.suffix.lower() in (".names", ".labels")


def read_yolo(path: Path, files: list[Path], class_map: ClassMap) -> list[ImageSample]:
    """Return a sample for each of `files` that is an image whose label belongs below the directory of `path`.

    `path` is a YAML file or a class list. The paths in a YAML file are ignored, as they are seldom valid on
    another machine. A class list without labels gives no samples: it may accompany another format.
    """
    directory = path.parent
    root = next((parent.parent for parent in path.parents[:2] if parent.name == "labels"), directory)
    relative_paths = [file.relative_to(root) for file in files if file.is_relative_to(root)]
    label_paths_by_stem = {
        file.with_suffix(""): root / file
        for file in relative_paths
        if file.suffix.lower() == ".txt" and not is_class_list(file)
    }
    label_paths_by_image = {
        root / file: label_paths_by_stem.get(
            _get_label_stem(file), label_paths_by_stem.get(file.with_suffix(""))
        )
        for file in filter(is_image_path, relative_paths)
        if ("images" in file.parts or _get_label_stem(file) in label_paths_by_stem)
        and (root / _get_label_stem(file)).is_relative_to(directory)
    }
    if is_class_list(path):
        class_names = dict(enumerate(name for _, name in read_numbered_lines(path)))
    else:
        class_names = _read_yaml_class_names(path)
    if not any(label_paths_by_image.values()):
        if is_class_list(path):
            return []
        raise UserError(f"{path}: found no images/NAME.jpg with a labels/NAME.txt below its directory")
    return [
        create_image_sample(
            image_path,
            get_collection_name(path),
            _read_annotations(label_path, image_path, class_names, class_map) if label_path else [],
        )
        for image_path, label_path in label_paths_by_image.items()
    ]


def _read_yaml_class_names(path: Path) -> dict[int, str]:
    with add_error_context(path):
        try:
            # This loader leaves every value as a string, so a class may be named 0 or no.
            names = (yaml.load(path.read_bytes(), yaml.BaseLoader) or {})["names"]
        except yaml.YAMLError as error:
            raise ValueError(" ".join(str(error).split())) from error
        if isinstance(names, str):
            raise ValueError("names must be a list, such as [drone, bird]")
        pairs = enumerate(names) if isinstance(names, list) else names.items()
        return {int(index): name for index, name in pairs}


def _get_label_stem(image_path: Path) -> Path:
    """Return the label path without its suffix: labels/train/a for images/train/a.jpg."""
    return Path(*("labels" if part == "images" else part for part in image_path.with_suffix("").parts))


def _read_annotations(
    label_path: Path, image_path: Path, class_names: dict[int, str], class_map: ClassMap
) -> list[Annotation]:
    frame, annotations = read_image(image_path), []
    for location, line in read_numbered_lines(label_path):
        with add_error_context(label_path, location):
            class_index, *values = map(float, line.split())
            if class_index not in class_names:
                raise ValueError(
                    f"the class number {class_index:g} is not among the {len(class_names)} names"
                )
            has_track_id = len(values) > 4 and len(values) % 2 == 1 and values[-1].is_integer()  # From CVAT.
            track_id = int(values.pop()) if has_track_id else None
            box = np.array(_parse_box(values)) * np.tile((frame.width, frame.height), 2)
            annotations += class_map.parse_annotations(class_names[int(class_index)], box.tolist(), track_id)
    return annotations


def _parse_box(coordinates: list[float]) -> list[float]:
    """Return left, top, width and height, from a centre and size or from a polygon."""
    if len(coordinates) < 4 or len(coordinates) % 2:
        raise ValueError(
            "expected a class number, then x, y, width and height or the points of a polygon, "
            "then optionally a whole track number"
        )
    if not all(
        -YOLO_COORDINATE_TOLERANCE <= coordinate <= 1 + YOLO_COORDINATE_TOLERANCE
        for coordinate in coordinates
    ):
        raise ValueError("coordinates must be normalised to the range from 0 to 1")
    points = np.reshape(coordinates, (-1, 2))
    if len(points) == 2:
        centre, size = points
        return [*(centre - size / 2), *size]
    return [*points.min(axis=0), *np.ptp(points, axis=0)]
