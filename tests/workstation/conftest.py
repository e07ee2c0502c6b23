"""Fixtures for the workstation's tests: databases, settings, a workstation, a node and browser pages."""

import os
import shutil

import pytest
from argon2 import PasswordHasher

from shared.files import make_private_directory
from tests.support.browser import RECORD_TONES_SCRIPT, BrowserSession, serve_workstation
from tests.support.network import find_free_port
from tests.support.polling import wait_until
from tests.support.workstation import FakeNode, WorkstationFixture
from workstation.db.database import Database, open_database
from workstation.server.nodes import SiteNodeProvisioner
from workstation.services.accounts import hashing
from workstation.settings import Settings


@pytest.fixture(autouse=True)
def fast_password_hashing(monkeypatch):
    monkeypatch.setattr(
        hashing, "_password_hasher", PasswordHasher(time_cost=1, memory_cost=8, parallelism=1)
    )


@pytest.fixture(scope="session")
def migrated_template(postgres):
    """The name of a migrated PostgreSQL template database. Copying it is faster than migrating."""
    url = postgres.create_database()
    database = Database(url)
    database.run_migrations()
    database.close()
    return url.rpartition("/")[2]


@pytest.fixture(scope="session")
def migrated_sqlite_file(tmp_path_factory):
    """The path of a migrated SQLite database, for tests to copy."""
    settings = Settings(data_dir=tmp_path_factory.mktemp("migrated"), database_url=None)
    open_database(settings).close()
    return settings.data_dir / "workstation.db"


@pytest.fixture
def database_url(request):
    """None selects SQLite. TEST_DATABASE=postgresql overrides all tests, `on_both_databases` one test."""
    if getattr(request, "param", os.environ.get("TEST_DATABASE")) != "postgresql":
        return None
    return request.getfixturevalue("postgres").create_database(request.getfixturevalue("migrated_template"))


@pytest.fixture
def settings(tmp_path, database_url):
    return Settings(data_dir=tmp_path / "data 100%?", database_url=database_url)


@pytest.fixture
def site(settings, migrated_sqlite_file):
    """A workstation with a migrated database. Tests of the first start construct their own."""
    if not settings.database_url and not settings.data_dir.exists():
        make_private_directory(settings.data_dir)
        shutil.copy(migrated_sqlite_file, settings.data_dir)
    site = WorkstationFixture(settings)
    yield site
    site.database.close()


@pytest.fixture
def settings_with_broker(tmp_path, broker, database_url):
    """Settings for a workstation on the real broker."""
    broker_fields = {f"broker_{name}": value for name, value in broker.workstation_config}
    return Settings(
        data_dir=tmp_path / "data", port=find_free_port(), database_url=database_url, **broker_fields
    )


@pytest.fixture
def node(broker):
    node = FakeNode(broker.issue_node_credentials(FakeNode.ID))
    with node.client:
        wait_until(lambda: node.client.is_connected)
        yield node


@pytest.fixture
def page(page):
    page.add_init_script(RECORD_TONES_SCRIPT)
    return page


@pytest.fixture
def open_user_page(browser, settings_with_broker, broker):
    """`open_user_page(role, name)` returns a signed-in page of a running workstation. Browser errors fail the
    test.
    """
    sessions = []

    def open_page(role, name):
        sessions.append(BrowserSession(browser, settings_with_broker, role, name))
        return sessions[-1].page

    with serve_workstation(settings_with_broker, SiteNodeProvisioner(broker._data_dir)):
        yield open_page
        browser_errors = [error for session in sessions for error in session.errors]
        for session in sessions:
            session.page.context.close()
    assert browser_errors == []
