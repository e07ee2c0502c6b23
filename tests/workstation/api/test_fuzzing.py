"""Schemathesis fuzzing of the REST API against its OpenAPI document.

For a long run: FUZZ=25 pytest -s tests/workstation/api/test_fuzzing.py
"""

import os
import re
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import AsyncMock

import pytest

from tests.support.fuzzing import FUZZ_MULTIPLIER
from tests.support.messages import make_event, make_heartbeat, make_jpeg
from tests.support.workstation import assert_success, create_scoped_key_client, serve_on_loopback
from workstation.errors import ConflictError
from workstation.schemas.receivers import ReceiverTestResult
from workstation.server.accounts import create_key
from workstation.server.nodes import SiteNodeProvisioner
from workstation.services.accounts.api_keys import find_api_key, revoke_api_key

CONFIG_PATH = Path(__file__).with_name("schemathesis.toml")


@pytest.fixture(autouse=True)
def forbid_connections(site, monkeypatch):
    """Keep the workstation from contacting a generated address, and fail the test if a route tries to.

    Outputs and cameras need no substitute: no delivery worker runs, and no node is connected.
    """
    test_result = ReceiverTestResult(time=site.now, passed=False, detail="Not contacted")
    monkeypatch.setattr("workstation.api.receivers.run_receiver_test", lambda *_: test_result)
    monkeypatch.setattr(
        "workstation.api.single_sign_on.check_provider", AsyncMock(return_value="Not contacted")
    )
    # Apprise runs in a subprocess, to which the patches below do not apply.
    monkeypatch.setattr("workstation.services.outputs.management.get_apprise_url_error", lambda _: None)
    attempts = []

    def refuse_connection(*arguments, **_):
        attempts.append(arguments)
        raise ConnectionRefusedError

    monkeypatch.setattr(socket, "getaddrinfo", refuse_connection)
    for method_name in ("connect", "connect_ex", "sendto"):
        monkeypatch.setattr(socket.socket, method_name, refuse_connection)
    yield
    assert attempts == []


def test_schemathesis_checks_pass(site, tmp_path, monkeypatch):
    site.ingest_messages(make_heartbeat("Gate", "North gate"))
    site.replay_events(make_event(0, 1, drone_count=3), make_event(2, camera="North gate", area="North yard"))
    site.create_logged_in_client()
    site.app.state.app_state = replace(
        site.app_state, node_provisioner=SiteNodeProvisioner(site.settings.data_dir)
    )
    site.app_state.shutdown_event.set()  # Otherwise the feed stream never ends.
    api_key = create_key(
        site.settings, name="Fuzzer", role="administrator", scopes=["accounts:write"], per_minute=1_000_000
    )

    def revoke_unless_fuzzer_key(session, *, key_id, **options):
        if key_id == find_api_key(session, token=api_key).id:
            raise ConflictError("The fuzzer's own API key cannot be revoked")
        revoke_api_key(session, key_id=key_id, **options)

    monkeypatch.setattr("workstation.api.accounts.revoke_api_key", revoke_unless_fuzzer_key)
    site.app.openapi()  # On a busy machine, building it would exceed the 10 s that Schemathesis waits.
    with serve_on_loopback(site) as base_url:
        result = subprocess.run(
            [
                *(sys.executable, "-m", "schemathesis.cli", "--config-file", CONFIG_PATH),
                *("run", f"{base_url}/openapi.json", "--seed", "1"),
                *("--header", f"Authorization: Bearer {api_key}"),
                *("--max-examples", str(2 * FUZZ_MULTIPLIER), "--phases", "examples,fuzzing"),
            ],
            cwd=tmp_path,
            env=os.environ | {"NO_PROXY": "127.0.0.1"},
        )
    assert result.returncode == 0


def test_operations_that_may_reject_schema_valid_input_accept_their_examples(site):
    site.replay_events(make_event(0, area="North yard"))
    client = create_scoped_key_client(site, "administrator", scopes=["accounts:write"])
    document = site.app.openapi()
    operations = {
        operation["operationId"]: (method, re.sub(r"{\w+}", "1", path), operation)
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    }
    for operation_id in re.search(r"\^\((.*)\)\$", CONFIG_PATH.read_text())[1].split("|"):
        method, path, operation = operations[operation_id]
        request_options = {"content": make_jpeg(0)}
        if content := operation["requestBody"]["content"].get("application/json"):
            schema = document["components"]["schemas"][content["schema"]["$ref"].rpartition("/")[2]]
            request_options = {"json": schema["examples"][0]}
        assert_success(client.request(method, path, **request_options))
