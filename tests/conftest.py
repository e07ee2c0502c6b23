"""Fixtures for real components (brokers, PostgreSQL, a browser, the dataset), and hooks for skipped tests."""

import gc
import os
import subprocess
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest
from sqlalchemy import Engine, event

from tests.support import programs
from tests.support.mosquitto import MosquittoServer
from tests.support.network import find_free_port
from tests.support.postgres import PostgresServer
from tests.support.programs import NOT_INSTALLED_SUFFIX, format_skip_summary
from tests.support.statement_cache import SharedStatementCache
from workstation.server.brokers.credentials import WORKSTATION_USERNAME, BrokerCredentialStore

DATASET_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"
MISSING_DATASET_REASON = "the real dataset is not part of the project, and ../shared/data is absent"
GC_ALLOCATION_THRESHOLD = 30_000  # At the default of 2,000, collections are 8% of a test with a database.


@pytest.fixture(scope="session")
def dataset_directory():
    if not DATASET_DIRECTORY.is_dir():
        pytest.skip(MISSING_DATASET_REASON)
    return DATASET_DIRECTORY


@pytest.fixture(scope="session")
def find_executable():
    """Return a function that returns the path of a program, or skips the test if it is not installed."""
    return lambda name: programs.find_executable(name) or pytest.skip(f"{name} {NOT_INSTALLED_SUFFIX}")


@pytest.fixture
def encode_test_video(find_executable, tmp_path):
    """Return a function that encodes the video `name` with FFmpeg and returns its path.

    `output_options` and `input_options` go to FFmpeg. The default input is 60 frames of 96x64,
    black with a white square at the top left.
    """

    def encode_video(
        name,
        output_options="",
        input_options="-f lavfi -i color=black:s=96x64:r=30:d=2,drawbox=0:0:16:16:white:fill",
    ):
        command = [
            find_executable("ffmpeg"),
            "-v",
            "error",
            *input_options.split(),
            *output_options.split(),
            f"file:{name}",
        ]
        subprocess.run(command, check=True, cwd=tmp_path)
        return tmp_path / name

    return encode_video


class EmbeddedBrokerFixture:
    """A restartable embedded broker.

    `workstation_config` and the result of `issue_node_credentials(name)` are configurations for `MqttClient`.
    """

    def __init__(self, data_dir):
        self._data_dir = data_dir
        self._exit_stack = ExitStack()
        self.credential_store = BrokerCredentialStore(data_dir)
        self.credential_store.set_port(find_free_port())
        self.workstation_config = self.credential_store.issue_broker_config(WORKSTATION_USERNAME)
        self.issue_node_credentials = self.credential_store.issue_broker_config
        self.revoke_node = self.credential_store.revoke_node

    def start(self):
        from workstation.server.brokers.embedded import run_embedded_broker

        self._exit_stack.enter_context(run_embedded_broker(self._data_dir))

    def stop(self):
        self._exit_stack.close()


@pytest.fixture
def broker(tmp_path_factory):
    embedded_broker = EmbeddedBrokerFixture(tmp_path_factory.mktemp("broker"))
    embedded_broker.start()
    yield embedded_broker
    embedded_broker.stop()


@pytest.fixture
def mosquitto(find_executable, tmp_path_factory):
    """Yield Mosquitto with the deployed configuration. It has the same credential interface as `broker`."""
    find_executable("mosquitto")
    with MosquittoServer(tmp_path_factory.mktemp("site")) as server:
        yield server


@pytest.fixture(params=["broker", "mosquitto"])
def either_broker(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def postgres(find_executable):
    """Yield a PostgreSQL server. Its `create_database()` returns the URL of an empty database."""
    with PostgresServer(find_executable("initdb")) as server:
        yield server


# Playwright keeps an event loop running on this thread, so it must not outlive the module that needs it.
@pytest.fixture(scope="module")
def browser(find_executable):
    from playwright.sync_api import sync_playwright

    chromium_path = find_executable("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium_path, args=["--disable-gpu", "--disable-quic"]
        )
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    context = browser.new_context()
    context.set_default_timeout(60_000)
    yield context.new_page()
    context.close()


def pytest_configure():
    event.listen(Engine, "engine_connect", SharedStatementCache().attach_to_connection)


def pytest_collection_finish():
    """Exclude the imported modules from garbage collection, and collect less often."""
    gc.freeze()
    gc.set_threshold(GC_ALLOCATION_THRESHOLD)


@pytest.hookimpl(wrapper=True, tryfirst=True)  # The outermost wrapper prints last.
def pytest_terminal_summary(terminalreporter):
    yield
    if reports := terminalreporter.stats.get("skipped"):
        terminalreporter.section("skipped tests", yellow=True)
        terminalreporter.write_line("\n".join(format_skip_summary(reports)))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_unexpected_ci_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_unexpected_ci_skip((yield))


def _fail_unexpected_ci_skip(report):
    """Mark a skip in CI as a failure: CI installs every dependency, so a skip there hides a disabled test."""
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[-1]
        if MISSING_DATASET_REASON not in reason:
            report.outcome = "failed"
            report.longrepr = f"Only a missing dataset may skip a test in CI. {reason}"
    return report


@pytest.fixture(scope="session", autouse=True)
def isolate_recovery_directory(tmp_path_factory):
    """Keep fixtures that outlive one test out of the user's own recovery directory."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / f"state-{uuid.uuid4().hex}"))
    for name in [name for name in os.environ if name.startswith("SKYPICKET_")]:
        monkeypatch.delenv(name)
