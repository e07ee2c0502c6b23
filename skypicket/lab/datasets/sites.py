"""Reads a sites file, which says where each image and clip of a dataset was recorded."""

import glob
import re
import tomllib
from functools import cached_property
from pathlib import Path, PurePath
from typing import Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from shared.errors import UserError
from skypicket.lab.datasets.label_files import add_error_context, read_text

SITES_FILE_NAME = "sites.toml"

_NUMBER_RANGE_PATTERN = re.compile(r"\{(\d{1,4})\.\.(\d{1,4})\}")


class Site(BaseModel, frozen=True, extra="forbid"):
    """Files that are held out together. `fold` is the fold that holds them out."""

    fold: int = Field(ge=1)
    files: list[str] = Field(min_length=1)

    @cached_property
    def path_pattern(self) -> re.Pattern[str]:
        """Matches a POSIX path that ends in one of `files`, or lies below a directory that does."""
        return re.compile(
            "|".join(
                glob.translate(f"**/{expanded_pattern}{suffix}", recursive=True, include_hidden=True)
                for pattern in self.files
                for expanded_pattern in _expand_number_range(pattern.strip("/"))
                for suffix in ("", "/**")
            )
        )


class SiteMap(BaseModel, frozen=True, extra="forbid"):
    """The contents of a sites file. The default names no site."""

    fold_count: int = Field(default=3, ge=2, le=100)
    sites: dict[str, Site] = {}

    @model_validator(mode="after")
    def validate_folds(self) -> Self:
        for name, site in self.sites.items():
            if site.fold > self.fold_count:
                raise ValueError(f"site {name} has fold = {site.fold}, but fold_count is {self.fold_count}")
        return self

    def find_site(self, path: PurePath) -> str | None:
        """Return the name of the first site that matches `path`, or None."""
        posix_path = path.as_posix()
        return next((name for name, site in self.sites.items() if site.path_pattern.match(posix_path)), None)


def load_site_map(root: Path, path: Path | None = None) -> SiteMap:
    """Read the sites file `path`, or else that of the dataset `root`, a directory or its data.yaml.

    Raise UserError if `path` does not exist or the file is invalid.
    """
    if path is None:
        path = (root.parent if root.is_file() else root) / SITES_FILE_NAME
        if not path.exists():
            return SiteMap()
    if not path.is_file():
        raise UserError(f"the sites file {path} does not exist")
    with add_error_context(path):
        document = tomllib.loads(read_text(path))
    try:
        return SiteMap.model_validate(document)
    except ValidationError as error:
        detail = error.errors()[0]
        location = ".".join(map(str, detail["loc"]))
        raise UserError(f"{path}{location and ', '}{location}: {detail['msg']}") from error


def _expand_number_range(pattern: str) -> list[str]:
    """Expand the first `{01..03}` in `pattern` to 01, 02 and 03."""
    if not (match := _NUMBER_RANGE_PATTERN.search(pattern)):
        return [pattern]
    first_number, last_number = sorted(map(int, match.groups()))
    return [
        f"{pattern[: match.start()]}{number:0{len(match[1])}}{pattern[match.end() :]}"
        for number in range(first_number, last_number + 1)
    ]
