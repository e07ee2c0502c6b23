"""What the readers of the label formats share: text lines, error locations, and names from paths."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shared.errors import UserError
from skypicket.lab.datasets.annotations import Annotation, ImageSample

LABEL_DIRECTORY_NAMES = {"annotations", "labels", "xml"}

# Label Studio's upload prefix, and the suffix of each of Roboflow's augmented copies.
_TOOL_AFFIX_PATTERN = re.compile(r"^[0-9a-f]{8}-(?=.)|(_(jpe?g|png|bmp|webp))?\.rf\..*", re.IGNORECASE)
_FRAME_NUMBER_PATTERN = re.compile(r"\d+(?=\D*$)")


@contextmanager
def add_error_context(path: Path, location: str = "") -> Iterator[None]:
    """Re-raise parsing and I/O errors as a UserError that names `path` and `location`."""
    prefix = f"{path}, {location}" if location else path
    try:
        yield
    except KeyError as error:
        raise UserError(f"{prefix}: {error} is missing") from error
    except RecursionError:
        raise UserError(f"{prefix}: the document is nested too deeply") from None
    except (ValueError, TypeError, AttributeError, OverflowError, OSError) as error:
        raise UserError(f"{prefix}: {error}") from error


def read_text(path: Path) -> str:
    with add_error_context(path, "which must be UTF-8"):
        return path.read_text(encoding="utf-8-sig")


def read_numbered_lines(path: Path) -> list[tuple[str, str]]:
    """Return the location ("line N") and text of each non-blank line."""
    # Spreadsheets pad rows with delimiters.
    stripped_lines = (line.strip().rstrip(",;") for line in read_text(path).splitlines())
    return [(f"line {number}", text) for number, text in enumerate(stripped_lines, 1) if text]


def parse_whole_number(text: str | float, description: str) -> int:
    """Return the integer in `text`, which may read 3.0. Raises ValueError that names `description`."""
    if not (number := float(text)).is_integer():
        raise ValueError(f"the {description} must be a whole number, not {text}")
    return int(number)


def get_collection_name(label_path: Path) -> str:
    directory = label_path.resolve().parent
    return (directory.parent if directory.name.lower() in LABEL_DIRECTORY_NAMES else directory).name


def create_image_sample(image_path: Path, collection: str, annotations: list[Annotation]) -> ImageSample:
    """Return a sample whose scene is derived from its path, for a label format that has no scenes.

    Images in one directory whose source names differ only in their last number are frames of one sequence.
    """
    source_name = _TOOL_AFFIX_PATTERN.sub("", image_path.stem)
    if number := _FRAME_NUMBER_PATTERN.search(source_name):
        scene = f"{_FRAME_NUMBER_PATTERN.sub('#', source_name)} in {image_path.parent.as_posix()}"
        return ImageSample(image_path, collection, scene, annotations, int(number[0]))
    return ImageSample(image_path, collection, source_name, annotations)
