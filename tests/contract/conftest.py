"""Fixtures for the contract tests: a clean environment and the data that version 0.1.0 stored."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.messages import get_time_at
from tests.support.workstation import WorkstationFixture
from workstation.settings import Settings


@pytest.fixture(autouse=True)
def clear_settings_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith("SKYPICKET_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def stored_data(tmp_path):
    """Return a writable copy of the files that version 0.1.0 stored, with the SQL dump loaded into SQLite."""
    directory = shutil.copytree(Path(__file__).with_name("version_0_1_0"), tmp_path / "stored")
    with closing(sqlite3.connect(directory / "site" / "workstation.db")) as connection:
        connection.executescript((directory / "workstation.sql").read_text(encoding="utf-8"))
    return directory


@pytest.fixture
def upgraded_site(stored_data):
    """Yield a workstation on `stored_data`, with its clock at the time of storage. No worker is started."""
    site = WorkstationFixture(Settings(data_dir=stored_data / "site"))
    site.now = get_time_at(302)
    with closing(site.database):
        yield site
