"""Reads which split a training run held out, so that resuming and evaluating use the same one."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from shared.errors import UserError
from skypicket.lab.datasets.sites import SiteMap
from skypicket.lab.datasets.split import Fold

RECIPE_FILE_NAME = "recipe.json"


class RecordedSplit(BaseModel, frozen=True):
    """The split in a run's recipe.json. The defaults apply to a run of version 0.1.0, which records none."""

    fold: Fold = "scenes"
    sites: SiteMap = SiteMap()


def read_recorded_split(run_directory: Path) -> RecordedSplit | None:
    """Return None if `run_directory` has no recipe.json. Raise UserError if the file is invalid."""
    recipe_path = run_directory / RECIPE_FILE_NAME
    if not recipe_path.is_file():
        return None
    try:
        return RecordedSplit.model_validate_json(recipe_path.read_bytes())
    except ValidationError as error:
        raise UserError(f"{recipe_path} is invalid: {error.errors()[0]['msg']}") from error
