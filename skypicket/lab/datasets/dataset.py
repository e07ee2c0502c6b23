"""Loads a dataset directory in any supported label format, and splits it for training and validation."""

import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from edge_node.capture.images import is_image_path
from shared.errors import UserError
from skypicket.lab.datasets.annotations import ClassMap, ClipSample, ImageSample
from skypicket.lab.datasets.formats import (
    VIDEO_SUFFIXES,
    is_coco,
    is_mot,
    is_voc,
    read_clip,
    read_coco,
    read_mot,
    read_voc,
)
from skypicket.lab.datasets.sites import SiteMap, load_site_map
from skypicket.lab.datasets.split import (
    DEFAULT_FOLD,
    Fold,
    assign_folds,
    get_relative_path,
    select_split_paths,
)
from skypicket.lab.datasets.yolo import is_class_list, is_yolo_yaml, read_yolo

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    """The annotated images and clips below `root`, not yet decoded."""

    images: list[ImageSample]
    clips: list[ClipSample]
    root: Path = Path()
    site_map: SiteMap = field(default_factory=SiteMap)

    @property
    def samples(self) -> list[ImageSample | ClipSample]:
        return [*self.images, *self.clips]

    def assign_folds(self) -> dict[Path, int]:
        """Return the fold that holds out each file, disregarding validation directories."""
        return assign_folds(self.samples, self.root, self.site_map)

    def get_split(self, *, held_out: bool, fold: Fold = DEFAULT_FOLD) -> Dataset:
        """Return the validation split of `fold` if `held_out`, otherwise its training split."""
        self._warn_of_unmatched_sites()
        training_paths, validation_paths = select_split_paths(self.samples, self.root, self.site_map, fold)
        if validation_paths and not training_paths and not held_out:
            raise UserError(f"--fold {fold} holds out all of {self.root}: choose another fold, or none")
        paths = validation_paths if held_out else training_paths
        return replace(
            self,
            images=[sample for sample in self.images if sample.path in paths],
            clips=[clip for clip in self.clips if clip.path in paths],
        )

    def _warn_of_unmatched_sites(self) -> None:
        """Report a mistyped pattern, which would leave a site's files in both splits."""
        relative_paths = (get_relative_path(sample, self.root) for sample in self.samples)
        if names := self.site_map.sites.keys() - map(self.site_map.find_site, relative_paths):
            log.warning("No labelled file in %s belongs to the site %s", self.root, ", ".join(sorted(names)))


def load_dataset(root: Path, class_mappings: Iterable[str] = (), sites_path: Path | None = None) -> Dataset:
    """Read the labels below `root`, a directory or its data.yaml. `class_mappings` are SOURCE=TARGET.

    `sites_path` replaces the sites file in `root`. Raise UserError for no labels or an invalid file.
    """
    if root.suffix.lower() in (".yaml", ".yml") and root.is_file():
        root = root.parent
    if not root.is_dir():
        raise UserError(f"{root} is not a directory; pass the directory that contains the images and labels")
    class_map, files = ClassMap(class_mappings), sorted(_walk_files(root))
    samples_by_path: dict[Path, ImageSample] = {}
    for sample in _read_image_samples(files, class_map):
        samples_by_path.setdefault(sample.path, sample)  # A dataset may be labelled in two formats.
    csv_paths_by_stem = {path.with_suffix(""): path for path in files if path.suffix.lower() == ".csv"}
    clips = [
        read_clip(path, csv_paths_by_stem[path.with_suffix("")], class_map)
        for path in files
        if path.suffix.lower() in VIDEO_SUFFIXES and path.with_suffix("") in csv_paths_by_stem
    ]
    if not samples_by_path and not clips:
        raise UserError(
            f"{root}: found no data.yaml or classes.txt with YOLO labels, COCO JSON, Pascal VOC XML, "
            "gt/gt.txt, or video with a CSV"
        )
    return Dataset(list(samples_by_path.values()), clips, root, load_site_map(root, sites_path))


def _walk_files(root: Path) -> Iterator[Path]:
    """Yield the files below `root`, except hidden ones. Follow symlinks, as datasets are often linked."""
    for directory, directory_names, file_names in os.walk(root, followlinks=True):
        directory_names[:] = [name for name in directory_names if not name.startswith(".")]
        yield from (Path(directory, name) for name in file_names if not name.startswith("."))


def _read_image_samples(files: list[Path], class_map: ClassMap) -> Iterator[ImageSample]:
    image_paths_by_stem = {path.with_suffix(""): path for path in files if is_image_path(path)}
    for path in files:
        if is_coco(path):
            yield from read_coco(path, class_map)
        elif is_voc(path):
            yield read_voc(path, image_paths_by_stem, class_map)
        elif is_mot(path):
            yield from read_mot(path, class_map)
    # YOLO is read last, because it treats an image without a label file as background.
    yaml_paths = list(filter(is_yolo_yaml, files))
    class_list_paths = [
        path
        for path in filter(is_class_list, files)
        if not any(path.is_relative_to(yaml_path.parent) for yaml_path in yaml_paths)
    ]
    for path in [*yaml_paths, *sorted(class_list_paths, key=lambda path: -len(path.parts))]:  # Nearest first.
        yield from read_yolo(path, files, class_map)
