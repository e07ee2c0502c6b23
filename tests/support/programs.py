"""The external programs that tests run, and the report on tests that were skipped without them."""

import os
import shlex
import shutil
from collections import Counter, defaultdict
from pathlib import Path

from tests.support.postgres import DEBIAN_BIN_DIRECTORIES

CONDA_PREFIX = Path(__file__).resolve().parents[2] / ".tools" / "programs"
DEBIAN_PACKAGES = {
    "chromium": "chromium",
    "curl": "curl",
    "ffmpeg": "ffmpeg",
    "initdb": "postgresql",
    "mosquitto": "mosquitto",
    "nginx": "nginx-light",
    "openssl": "openssl",
    "promtool": "prometheus",
    "strace": "strace",
    "systemd-analyze": "systemd",
}
CONDA_PACKAGES = {"docker-compose": "docker-compose", "mediamtx": "mediamtx"}
ALTERNATIVE_NAMES = {"chromium": ["chromium-browser", "google-chrome"]}
NOT_INSTALLED_SUFFIX = "is not installed"


def find_executable(name):
    """Return the path of the program `name`, or None."""
    search_path = os.pathsep.join(
        [os.environ["PATH"], f"{CONDA_PREFIX}/bin", "/usr/sbin", *DEBIAN_BIN_DIRECTORIES]
    )
    paths = (
        shutil.which(candidate, path=search_path) for candidate in [name, *ALTERNATIVE_NAMES.get(name, [])]
    )
    return next(filter(None, paths), None)


def format_skip_summary(reports):
    """Return lines that list the skipped `reports` by reason and file, then the install command."""
    counts_by_reason = defaultdict(Counter)
    for report in reports:
        reason = report.longrepr[-1].removeprefix("Skipped: ")
        counts_by_reason[reason][report.nodeid.partition("::")[0]] += 1
    lines = []
    for reason, counts in sorted(counts_by_reason.items()):
        lines += [f"{reason}:", *(f"    {path} ({count})" for path, count in sorted(counts.items()))]
    commands = (
        _get_install_commands() if any(NOT_INSTALLED_SUFFIX in reason for reason in counts_by_reason) else []
    )
    if any("'torch'" in reason for reason in counts_by_reason):
        commands.append("make install EXTRAS=train")
    if commands:
        lines += ["", "To install what they need on Debian, run:", f"    {' && '.join(commands)}"]
    return lines


def _get_install_commands():
    """Return commands for all missing programs, because a test reports only the first that it lacks."""
    commands = []
    if packages := _get_missing_packages(DEBIAN_PACKAGES):
        apt = "apt-get" if os.geteuid() == 0 else "sudo apt-get"
        commands += [f"{apt} update", f"{apt} install --yes {packages}"]
    if packages := _get_missing_packages(CONDA_PACKAGES):
        subcommand, prefix = "install" if CONDA_PREFIX.is_dir() else "create", shlex.quote(str(CONDA_PREFIX))
        commands.append(f"micromamba {subcommand} --yes --prefix {prefix} --channel conda-forge {packages}")
    return commands


def _get_missing_packages(packages_by_program):
    return " ".join(package for name, package in packages_by_program.items() if not find_executable(name))
