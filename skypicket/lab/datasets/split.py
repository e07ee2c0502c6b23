"""Assigns samples to folds, so that validation shares no site, scene or adjacent frame with training."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Literal

from shared.errors import UserError
from skypicket.lab.datasets.annotations import ClipSample, ImageSample
from skypicket.lab.datasets.label_files import create_image_sample
from skypicket.lab.datasets.sites import SiteMap

Sample = ImageSample | ClipSample
# The fold to hold out, from 1. "none" holds out nothing, and "scenes" is the split of version 0.1.0.
Fold = int | Literal["none", "scenes"]

DEFAULT_FOLD = 1
VALIDATION_SCENE_INTERVAL = 7
VALIDATION_DIRECTORY_PATTERN = re.compile(
    r"(obj_)?(val|valid|validation|test)(_data|[_-]?\d*)", re.IGNORECASE
)
CLIPS_PER_RUN = 6  # Even, so that pairs such as 1 and 2 stay together.
MAX_GAP_FRAME_COUNT = 25  # About a second of video.


def select_split_paths(
    samples: Sequence[Sample], root: Path, site_map: SiteMap, fold: Fold
) -> tuple[set[Path], set[Path]]:
    """Return the paths of the training split and of the validation split.

    If `site_map` has no sites, validation directories below `root` that split `samples` are the only fold,
    and a fold that has every sample is not held out. Raise UserError if `fold` does not exist.
    """
    all_paths = {sample.path for sample in samples}
    if fold == "none":
        return all_paths, set()
    explicit_paths = {
        path
        for path in all_paths
        if any(map(VALIDATION_DIRECTORY_PATTERN.fullmatch, path.parts[len(root.parts) : -1]))
    }
    if explicit_paths and explicit_paths != all_paths and (fold == "scenes" or not site_map.sites):
        if fold not in (DEFAULT_FOLD, "scenes"):
            raise UserError(f"--fold {fold}: the validation directories of {root} are its only fold")
        return all_paths - explicit_paths, explicit_paths
    if fold == "scenes":
        validation_paths = _select_every_seventh_scene(samples)
        return all_paths - validation_paths, validation_paths
    if not 1 <= fold <= site_map.fold_count:
        raise UserError(f"--fold {fold}: expected 1 to {site_map.fold_count}")
    folds_by_path = assign_folds(samples, root, site_map)
    validation_paths = {path for path, path_fold in folds_by_path.items() if path_fold == fold}
    training_paths = folds_by_path.keys() - validation_paths
    return (training_paths, validation_paths) if training_paths or site_map.sites else (all_paths, set())


def assign_folds(samples: Sequence[Sample], root: Path, site_map: SiteMap) -> dict[Path, int]:
    """Return the fold that holds out each sample. The gaps of a divided sequence are omitted.

    `site_map` decides for the samples that it names. A sample's fold never depends on another collection.
    """
    folds_by_path: dict[Path, int] = {}
    for collection_samples in _group_samples(samples, lambda sample: sample.collection).values():
        site_folds = _assign_site_folds(collection_samples, root, site_map)
        other_samples = [sample for sample in collection_samples if sample.path not in site_folds]
        folds_by_path |= site_folds | _assign_default_folds(other_samples, root, site_map.fold_count)
    return folds_by_path


def get_relative_path(sample: Sample, root: Path) -> Path:
    """Return the path that site patterns match: from the name of `root`, wherever the dataset is stored."""
    return root.resolve().name / Path(*sample.path.parts[len(root.parts) :])


def _assign_site_folds(samples: Sequence[Sample], root: Path, site_map: SiteMap) -> dict[Path, int]:
    """Return the folds of the samples that `site_map` names, and of the images that share their scenes."""
    folds_by_path: dict[Path, int] = {}
    for scene in _group_samples(samples, _get_indivisible_key).values():
        site_names = (site_map.find_site(get_relative_path(sample, root)) for sample in scene)
        if site_name := next(filter(None, site_names), None):
            folds_by_path |= {sample.path: site_map.sites[site_name].fold for sample in scene}
    return folds_by_path


def _get_indivisible_key(sample: Sample) -> str:
    """Return a key shared by the samples that not even a sites file separates."""
    return str(sample.path) if isinstance(sample, ClipSample) else f"{sample.scene} {sample.frame_number}"


def _assign_default_folds(samples: Sequence[Sample], root: Path, fold_count: int) -> dict[Path, int]:
    """Assign the scenes and runs of clips of one collection by a hash of their names.

    A new scene therefore moves no other. Only if the hash leaves a fold empty are they dealt in turn.
    """
    folds_by_path: dict[Path, int] = {}
    groups = _group_samples(samples, lambda sample: _get_group_name(sample, root))
    for name, group in list(groups.items()):
        if len(group) > len(samples) / 2 and len(frames := _group_by_frame(group)) > 1:
            folds_by_path |= _divide_sequence(frames, fold_count)
            del groups[name]
    hashes_by_name = {name: int.from_bytes(hashlib.sha256(name.encode()).digest()) for name in groups}
    fold_indices = {name: value % fold_count for name, value in hashes_by_name.items()}
    if len(groups) > 1 and len(set(fold_indices.values())) < fold_count:
        sorted_names = sorted(groups, key=hashes_by_name.__getitem__)
        fold_indices = {name: index % fold_count for index, name in enumerate(sorted_names)}
    return folds_by_path | {
        sample.path: 1 + fold_indices[name] for name, group in groups.items() for sample in group
    }


def _get_group_name(sample: Sample, root: Path) -> str:
    """Return the name of a clip's run or an image's scene, which is the same wherever `root` is."""
    if isinstance(sample, ClipSample):
        name = re.sub(r"\d+$", lambda number: str((int(number[0]) - 1) // CLIPS_PER_RUN), sample.path.stem)
    elif sample.frame_number is not None:
        directory = Path(*sample.path.parts[len(root.parts) : -1])
        name = sample.scene.removesuffix(sample.path.parent.as_posix()) + directory.as_posix()
    else:
        name = sample.scene
    return f"{sample.collection}/{name}"


def _group_samples(samples: Iterable[Sample], get_key: Callable[[Sample], str]) -> dict[str, list[Sample]]:
    samples_by_key = defaultdict(list)
    for sample in samples:
        samples_by_key[get_key(sample)].append(sample)
    return samples_by_key


def _group_by_frame(scene: Sequence[Sample]) -> list[list[Path]]:
    """Return the paths of each numbered frame of `scene`, in frame order. Augmented copies share a frame."""
    paths_by_number = defaultdict(list)
    for sample in scene:
        if isinstance(sample, ImageSample) and sample.frame_number is not None:
            paths_by_number[sample.frame_number].append(sample.path)
    return [paths_by_number[number] for number in sorted(paths_by_number)]


def _divide_sequence(frames: list[list[Path]], fold_count: int) -> dict[Path, int]:
    """Give each fold consecutive `frames`, with a gap before the next fold's. The first fold has the end."""
    folds_by_path: dict[Path, int] = {}
    for index in range(fold_count):
        block = frames[index * len(frames) // fold_count : (index + 1) * len(frames) // fold_count]
        gap_count = min((len(block) + 2) // 4, MAX_GAP_FRAME_COUNT) if index < fold_count - 1 else 0
        folds_by_path |= {
            path: fold_count - index for paths in block[: len(block) - gap_count] for path in paths
        }
    return folds_by_path


def _select_every_seventh_scene(samples: Sequence[Sample]) -> set[Path]:
    """Return the validation split of version 0.1.0, in which an image with no declared scene was its own."""

    def get_scene_key(sample: Sample) -> tuple[str, str]:
        is_derived = sample.scene == create_image_sample(sample.path, sample.collection, []).scene
        return sample.collection, sample.path.stem.partition(".rf.")[0] if is_derived else sample.scene

    scene_keys = sorted(set(map(get_scene_key, samples)))
    validation_keys = set(scene_keys[VALIDATION_SCENE_INTERVAL // 2 :: VALIDATION_SCENE_INTERVAL])
    return {sample.path for sample in samples if get_scene_key(sample) in validation_keys}
