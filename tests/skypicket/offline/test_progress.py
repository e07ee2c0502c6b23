"""Tests of the progress report of `skypicket detect`."""

import sys

import pytest

from skypicket.offline import detection
from skypicket.offline.detection import open_progress_reporter


@pytest.mark.parametrize(
    ("is_terminal", "expected_text"), [(False, "Processed 3 of 7 frames\n"), (True, "3/7")]
)
def test_progress_is_a_line_in_a_log_and_a_bar_on_a_terminal(monkeypatch, capsys, is_terminal, expected_text):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr(detection, "PROGRESS_LINE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(detection, "PROGRESS_BAR_INTERVAL_SECONDS", 0)
    with open_progress_reporter(7) as report_progress:
        report_progress(3)
    assert expected_text in capsys.readouterr().err
