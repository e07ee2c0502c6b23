"""Readers for the label formats: COCO, Pascal VOC, MOT, and a video with a CSV of boxes."""

import configparser
import csv
import json
import re
from collections import defaultdict
from collections.abc import Mapping
from itertools import product
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

from edge_node.capture.images import list_images
from shared.errors import UserError
from skypicket.lab.datasets.annotations import Annotation, ClassMap, ClipSample, ImageSample
from skypicket.lab.datasets.label_files import (
    LABEL_DIRECTORY_NAMES,
    add_error_context,
    create_image_sample,
    get_collection_name,
    parse_whole_number,
    read_numbered_lines,
    read_text,
)

IMAGE_DIRECTORY_NAMES = ("images", "JPEGImages", "img", "data", "")

VIDEO_SUFFIXES = {".mp4", ".mkv", ".avi", ".mov"}
CLIP_CSV_COLUMNS = ("frame", "class", "x", "y", "w", "h")
CLIPS_PER_SCENE = 3  # Consecutively numbered clips usually show one flight.


def is_coco(path: Path) -> bool:
    """Return True for a COCO JSON file. Tools name the file differently, so its keys are checked too."""
    if path.suffix.lower() != ".json":
        return False
    content = path.read_bytes()
    return "coco" in path.name.lower() or (b'"images"' in content and b'"annotations"' in content)


def read_coco(path: Path, class_map: ClassMap) -> list[ImageSample]:
    """Return a sample for each image in the COCO file `path`."""
    # instances_val2017.json describes val2017/. A subset's name may itself contain underscores.
    subset_names = [path.stem[separator.end() :] for separator in re.finditer(r"^|_", path.stem)]
    directories = [
        directory / name for directory in _list_image_directories(path) for name in (*subset_names, "")
    ]
    directories = [directory for directory in directories if directory.is_dir()]
    collection, samples_by_id = get_collection_name(path), {}
    with add_error_context(path):
        coco = json.loads(path.read_bytes())
        class_names = {str(category["id"]): str(category["name"]) for category in coco["categories"]}
        for image in coco["images"]:
            if str(image["id"]) in samples_by_id:
                raise ValueError(f"two images have the id {image['id']}")
            image_path = _find_coco_image(image["file_name"], directories)
            samples_by_id[str(image["id"])] = (
                ImageSample(image_path, collection, str(image["scene"]), [])
                if "scene" in image
                else create_image_sample(image_path, collection, [])
            )
        for number, annotation in enumerate(coco["annotations"], 1):
            with add_error_context(path, f"annotation {number}"):
                image_id, category_id = str(annotation["image_id"]), str(annotation["category_id"])
                if image_id not in samples_by_id:
                    raise ValueError(f"no image has the id {image_id}")
                if category_id not in class_names:
                    raise ValueError(f"no category has the id {category_id}")
                samples_by_id[image_id].annotations.extend(
                    class_map.parse_annotations(class_names[category_id], annotation["bbox"])
                )
    return list(samples_by_id.values())


def _find_coco_image(file_name: str, directories: list[Path]) -> Path:
    declared_path = PureWindowsPath(file_name)  # Accepts both path separators.
    # Labelling tools often write a path from another machine, of which only the file name is valid.
    for name in (declared_path.as_posix(), declared_path.name):
        for directory in directories:
            if (directory / name).is_file():
                return directory / name
    raise ValueError(f"the image {file_name} is missing")


def is_voc(path: Path) -> bool:
    return path.suffix.lower() == ".xml" and bool(re.search(rb"<annotation\b|\A\s*\Z", path.read_bytes()))


def read_voc(path: Path, image_paths_by_stem: Mapping[Path, Path], class_map: ClassMap) -> ImageSample:
    """Read one Pascal VOC file. `image_paths_by_stem` maps each image's suffix-less path to its path."""
    content, annotations = path.read_bytes(), []
    try:
        root = ElementTree.fromstring(content if content.strip() else b"<annotation/>")
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UserError(f"{path}: {error}") from error
    # The parser keeps no line numbers.
    line_numbers = [1 + content.count(b"\n", 0, tag.start()) for tag in re.finditer(rb"<object\b", content)]
    for line_number, element in zip(line_numbers, root.iter("object"), strict=False):
        with add_error_context(path, f"line {line_number}"):
            left, top, right, bottom = (
                float(_get_required_text(element, f"bndbox/{side}"))
                for side in ("xmin", "ymin", "xmax", "ymax")
            )
            annotations += class_map.parse_annotations(
                _get_required_text(element, "name"), [left, top, right - left, bottom - top]
            )
    # <filename> is stale after a rename, so the label file's own stem takes precedence.
    stems = (path.stem, PureWindowsPath(root.findtext("filename", "").strip()).stem or path.stem)
    for candidate in (directory / stem for stem in stems for directory in _list_image_directories(path)):
        if candidate in image_paths_by_stem:
            return create_image_sample(image_paths_by_stem[candidate], get_collection_name(path), annotations)
    raise UserError(f"{path}: found no image with this stem in its directory, JPEGImages or images")


def _get_required_text(element: ElementTree.Element, tag: str) -> str:
    text = element.findtext(tag)
    if not text:
        raise KeyError(tag)
    return text.strip()


def is_mot(path: Path) -> bool:
    return path.parent.name.lower() == "gt" and path.name.lower() == "gt.txt"


def read_mot(label_path: Path, class_map: ClassMap) -> list[ImageSample]:
    """Return a sample for each frame of a MOT sequence, with the sequence's name as the scene."""
    sequence_directory = label_path.absolute().parent.parent
    samples_by_frame = {
        frame_number: ImageSample(image_path, sequence_directory.parent.name, sequence_directory.name, [])
        for frame_number, image_path in _list_mot_frames(label_path.parent.parent).items()
    }
    class_names = _read_mot_class_names(label_path.with_name("labels.txt"))
    for location, line in read_numbered_lines(label_path):
        with add_error_context(label_path, location):
            values = [float(value) for value in re.split(r"\s*;\s*" if ";" in line else r"\s*,\s*|\s+", line)]
            if len(values) < 6:
                raise ValueError("expected frame, track, left, top, width and height")
            frame_number, track_id, *box = values[:6]
            is_evaluated, class_number = [*values[6:8], 1, 1][:2]
            if frame_number not in samples_by_frame:
                raise ValueError(f"frame {frame_number:g} has no image; frame numbers start at 1")
            if is_evaluated:
                class_name = class_names.get(class_number, f"{class_number:g}")
                samples_by_frame[int(frame_number)].annotations.extend(
                    class_map.parse_annotations(class_name, box, int(track_id))
                )
    return list(samples_by_frame.values())


def _list_mot_frames(sequence_directory: Path) -> dict[int, Path]:
    ini_path, parser = sequence_directory / "seqinfo.ini", configparser.ConfigParser(interpolation=None)
    try:
        parser.read(ini_path, encoding="utf-8-sig")
    except (configparser.Error, UnicodeError) as error:
        raise UserError(f"{ini_path}: {error}") from error
    with add_error_context(ini_path, "imDir"):
        image_paths = list_images(sequence_directory / parser.get("Sequence", "imDir", fallback="img1"))
    paths_by_number = {}
    for image_path in image_paths:
        number = re.search(r"\d+$", image_path.stem)
        if not number:
            raise UserError(f"{image_path}: the file name must end in the frame number")
        paths_by_number[int(number[0])] = image_path
    offset = 0 in paths_by_number  # Frame numbers in gt.txt start at 1 even if file names start at 0.
    return {number + offset: paths_by_number[number] for number in sorted(paths_by_number)}


def _read_mot_class_names(path: Path) -> dict[float, str]:
    """Read CVAT's list of classes. Without that file there is one class, numbered 1 or -1."""
    if not path.is_file():
        return {1: "drone", -1: "drone"}
    return {number: name for number, (_, name) in enumerate(read_numbered_lines(path), 1)}


def read_clip(video_path: Path, csv_path: Path, class_map: ClassMap | None = None) -> ClipSample:
    """Read a video's boxes from a CSV with `CLIP_CSV_COLUMNS` and an optional `track` column.

    Raise UserError, with the line number, for an invalid row.
    """
    class_map, lines = class_map or ClassMap(), read_text(csv_path).splitlines()
    header_index, delimiter, columns = _find_csv_header(csv_path, lines)
    annotations_by_frame: dict[int, list[Annotation]] = defaultdict(list)
    reader = csv.DictReader(
        lines[header_index + 1 :], columns, restval="", delimiter=delimiter, skipinitialspace=True
    )
    try:
        for row in reader:
            if any(row.pop(None, ())):
                raise ValueError("more values than columns")
            if not any(row.values()):
                continue
            # Spreadsheets separate with semicolons where the comma is the decimal mark.
            numbers = {key: text.replace(",", ".") for key, text in row.items()} if delimiter == ";" else row
            if (frame_index := parse_whole_number(numbers["frame"], "frame index")) < 0:
                raise ValueError(f"the frame index must be at least 0, not {frame_index}")
            track_id = parse_whole_number(numbers["track"], "track") if numbers.get("track") else None
            for annotation in class_map.parse_annotations(
                row["class"], [numbers[key] for key in "xywh"], track_id
            ):
                annotations_by_frame[frame_index].append(annotation)
    except (ValueError, csv.Error) as error:
        raise UserError(f"{csv_path}, line {header_index + 1 + reader.line_num}: {error}") from error
    scene = re.sub(r"\d+$", lambda number: str(int(number[0]) // CLIPS_PER_SCENE), video_path.stem)
    return ClipSample(video_path, video_path.parent.name, scene, dict(annotations_by_frame))


def _find_csv_header(csv_path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """Return the header's line index, its delimiter and its column names. A title may precede it."""
    for (index, line), delimiter in product(enumerate(lines), ",;\t"):
        columns = [name.strip().strip('"').strip().lower() for name in line.split(delimiter)]
        if set(CLIP_CSV_COLUMNS) <= set(columns):
            return index, delimiter, columns
    raise UserError(f"{csv_path}: the header must be {','.join(CLIP_CSV_COLUMNS)}")


def _list_image_directories(label_path: Path) -> list[Path]:
    """Return the directories that may contain the images of `label_path`, in search order."""
    label_directory = label_path.parent
    directories = [label_directory, *(label_directory / name for name in IMAGE_DIRECTORY_NAMES)]
    for ancestor in label_path.parents:
        if ancestor.name.lower() in LABEL_DIRECTORY_NAMES:
            directories += [
                ancestor.parent / name / label_directory.relative_to(ancestor)
                for name in IMAGE_DIRECTORY_NAMES
            ]
    return list(dict.fromkeys(directories))
