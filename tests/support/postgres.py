"""A temporary PostgreSQL server on loopback."""

import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg

from tests.support.network import find_free_port
from tests.support.polling import wait_until

DEBIAN_BIN_DIRECTORIES = [str(path) for path in Path("/usr/lib/postgresql").glob("*/bin")]
POSTGRES_OS_USER = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.


class PostgresServer:
    def __init__(self, initdb=None, parent_directory=None):
        self._parent_directory = parent_directory
        self.bin_directory = Path(initdb).parent if initdb else Path(DEBIAN_BIN_DIRECTORIES[0])
        self.port = find_free_port()
        self._database_counter = itertools.count()

    def __enter__(self):
        self.data_directory = tempfile.mkdtemp(prefix="skypicket-postgres-", dir=self._parent_directory)
        if POSTGRES_OS_USER:
            shutil.chown(self.data_directory, POSTGRES_OS_USER)
        options = ["--username=skypicket", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        assert self._spawn_process("initdb", *options).wait() == 0
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.data_directory)

    def start(self):
        self._process = self._spawn_process("postgres", "-h", "127.0.0.1", "-p", str(self.port), "-k", "")
        wait_until(self._is_accepting_connections)

    def kill(self):
        """Send SIGKILL to the server and its child processes, and wait for them to exit."""
        if self._process.poll() is not None:  # It exits by itself if recovery fails on a full disk.
            return
        server = psutil.Process(self._process.pid)
        server.suspend()
        children = server.children()
        for process in (server, *children):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()
        wait_until(lambda: not any(map(is_process_running, children)))

    def restart_if_stopped(self):
        """Wait until the server accepts connections, and start it again if it has exited."""
        wait_until(lambda: self._process.poll() is not None or self._is_accepting_connections())
        if self._process.poll() is not None:
            self.start()

    def create_database(self, template="template0"):
        """Create a copy of `template`, and return its SQLAlchemy URL."""
        name = f"site{next(self._database_counter)}"
        with self._open_connection() as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return f"postgresql+psycopg://skypicket@127.0.0.1:{self.port}/{name}"

    def _spawn_process(self, executable, *options):
        command = [self.bin_directory / executable, "-D", self.data_directory, *options]
        return subprocess.Popen(
            command,
            user=POSTGRES_OS_USER,
            cwd=self.data_directory,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def _open_connection(self):
        return psycopg.connect(
            host="127.0.0.1", port=self.port, user="skypicket", dbname="postgres", autocommit=True
        )

    def _is_accepting_connections(self):
        with suppress(psycopg.OperationalError), self._open_connection():
            return True
        return False


def is_process_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
