"""The start-up banner of the workstation."""

import io
import sys

from workstation.server.accounts import UserCredentials
from workstation.server.lifecycle import _print_startup_banner
from workstation.settings import Settings


class FakeStdout(io.StringIO):
    """Records the text of each `write` call."""

    def __init__(self):
        super().__init__()
        self.writes = []

    def write(self, text):
        self.writes.append(text)
        return len(text)


def test_startup_banner_is_one_write_so_log_lines_cannot_split_it(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdout", stdout := FakeStdout())
    _print_startup_banner(Settings(data_dir=tmp_path, tls=True), UserCredentials("admin", "secret"))
    [banner] = stdout.writes
    assert banner.startswith("\nSkypicket is at https://127.0.0.1:8080/\nBrowsers must trust ")
    assert banner.endswith("Ctrl-C stops it.\n\n")
