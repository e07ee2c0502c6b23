"""Tests of the summary of skipped tests, which is printed when external programs are missing."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

from tests.support import programs
from tests.support.programs import format_skip_summary

PROJECT_ROOT = Path(__file__).resolve().parents[1]
SAMPLE_TESTS = """
import pytest

def test_page(page): pass
def test_second_page(page): pass
def test_broker(mosquitto): pass
def test_database(postgres): pass
def test_passing(): pass
"""
MISSING_PROGRAMS_CONFTEST = """
import shutil

shutil.which = lambda name, path=None: None if name.startswith(("chrom", "goo", "mosq", "initdb")) else name
"""


def test_a_run_ends_with_the_skipped_tests_and_one_install_command(tmp_path):
    (tmp_path / "test_sample.py").write_text(SAMPLE_TESTS)
    (tmp_path / "conftest.py").write_text(MISSING_PROGRAMS_CONFTEST)
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest", "--numprocesses", "1"]
    environment = os.environ | {"CI": "", "PYTHONPATH": str(PROJECT_ROOT)}
    output = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    *summary, install_command, totals = output.partition(" skipped tests ")[2].splitlines()[1:]
    assert summary == [
        "chromium is not installed:",
        "    test_sample.py (2)",
        "initdb is not installed:",
        "    test_sample.py (1)",
        "mosquitto is not installed:",
        "    test_sample.py (1)",
        "",
        "To install what they need on Debian, run:",
    ]
    assert install_command.endswith("apt-get install --yes chromium postgresql mosquitto")
    assert "1 passed, 4 skipped" in totals


def make_report(reason):
    return SimpleNamespace(nodeid="tests/test_a.py::test_a", longrepr=("", 1, f"Skipped: {reason}"))


def test_the_command_includes_conda_packages_and_pytorch(monkeypatch):
    monkeypatch.setattr(programs, "find_executable", lambda name: name != "mediamtx")
    reports = map(make_report, ["mediamtx is not installed", "could not import 'torch': No module"])
    command = format_skip_summary(reports)[-1].strip()
    assert command.startswith("micromamba ")
    assert command.endswith("--channel conda-forge mediamtx && make install EXTRAS=train")


def test_no_command_is_suggested_for_a_skip_that_no_package_fixes():
    assert format_skip_summary([make_report("no dataset")]) == [
        "no dataset:",
        "    tests/test_a.py (1)",
    ]
