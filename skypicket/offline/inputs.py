"""Expands the arguments of `detect` into input files, each with a unique source name."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from edge_node.capture.images import count_pages, is_image_path, is_still_image
from edge_node.capture.source import VideoSource
from edge_node.capture.video import count_frames
from shared.errors import UserError

log = logging.getLogger(__name__)

VIDEO_SUFFIXES = frozenset(
    {".3gp", ".asf", ".avi", ".dav", ".flv", ".gif", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"}
    | {".mts", ".mxf", ".nut", ".ogv", ".ts", ".vob", ".webm", ".wmv"}
    | {".264", ".265", ".h264", ".h265", ".hevc", ".mjpeg", ".mjpg", ".y4m"}  # streams without a container
)
MAX_LISTED_PATHS = 10  # per suffix: a dataset has thousands of label files


@dataclass(frozen=True)
class InputFile:
    """A video or image. `source_name` is its name in the output; `frame_count` is None if unknown."""

    path: Path
    source_name: str
    frame_count: int | None
    is_still_image: bool  # Its frames, such as the pages of a TIFF, are independent.


def is_media_path(path: Path) -> bool:
    return is_image_path(path) or path.suffix.lower() in VIDEO_SUFFIXES


def find_inputs(arguments: Sequence[str], excluded_directory: Path | None = None) -> list[InputFile]:
    """Return the files that `arguments` name, in order and without duplicates.

    Every video is opened here, so that an invalid one raises UserError before processing starts.
    Directories are searched recursively, except `excluded_directory`, and a warning names what is left out.
    """
    expanded_paths = (
        path for argument in arguments for path in _expand_argument(argument, excluded_directory)
    )
    paths = {Path(os.path.abspath(path)): path for path in expanded_paths}  # noqa: PTH100 (keeps symlink names)
    names = _get_shortest_unique_names(list(paths))
    return [_inspect_file(path, name) for path, name in zip(paths.values(), names, strict=True)]


def _expand_argument(argument: str, excluded_directory: Path | None) -> list[Path]:
    source, path = VideoSource(argument), Path(argument)
    if source.is_live:
        raise UserError(f"{source} is a live camera: `detect` reads files, and `run` watches cameras")
    if not path.is_dir():
        source.validate_options()
        return [path]
    media_paths: list[Path] = []
    skipped_paths: list[Path] = []
    for entry in _walk_directory(path, {excluded_directory.resolve()} if excluded_directory else set()):
        is_input = is_media_path(entry) and not entry.name.startswith(".") and entry.is_file()
        (media_paths if is_input else skipped_paths).append(entry)
    skipped_text = _describe_paths(skipped_paths)
    if not media_paths:
        raise UserError(f"{path} contains no images or videos{skipped_text and f', only {skipped_text}'}")
    if skipped_paths:
        log.warning("Skipped as hidden, unreadable, or without an image or video suffix: %s", skipped_text)
    return media_paths


def _walk_directory(directory: Path, visited_directories: set[Path]) -> Iterator[Path]:
    """Yield the files, and hidden or unreadable directories, below `directory`. A link is followed once."""
    if (resolved_directory := directory.resolve()) in visited_directories:
        return
    visited_directories.add(resolved_directory)
    for path in sorted(directory.iterdir()):
        if path.is_dir() and not path.name.startswith(".") and os.access(path, os.R_OK):
            yield from _walk_directory(path, visited_directories)
        else:
            yield path


def _describe_paths(paths: list[Path]) -> str:
    paths_by_suffix = defaultdict(list)
    for path in paths:
        paths_by_suffix[path.suffix.lower()].append(str(path))
    texts = []
    for suffix, group in paths_by_suffix.items():
        texts += group[:MAX_LISTED_PATHS]
        if len(group) > MAX_LISTED_PATHS:
            texts.append(f"{len(group) - MAX_LISTED_PATHS} more *{suffix}")
    return ", ".join(texts)


def _inspect_file(path: Path, source_name: str) -> InputFile:
    if is_still_image(path):
        return InputFile(path, source_name, count_pages(path), is_still_image=True)
    return InputFile(path, source_name, count_frames(path), is_still_image=False)


def _get_shortest_unique_names(paths: list[Path]) -> list[str]:
    """Return each file's name, prefixed with as many parent directories as make it unique."""
    names = [path.name for path in paths]
    depth = 1
    while len(counts := Counter(names)) < len(names):
        depth += 1
        names = [
            Path(*path.parts[-depth:]).as_posix() if counts[name] > 1 else name
            for path, name in zip(paths, names, strict=True)
        ]
    return names
