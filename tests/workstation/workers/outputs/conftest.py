"""Fixtures that create outputs and receivers, with shortened intervals."""

import logging

import pytest

from tests.support.outputs import SECRET_TOKEN, HttpReceiver, OutputDriver
from workstation.services.outputs.channels import tak
from workstation.workers import leader_election
from workstation.workers.outputs import delivery, service


@pytest.fixture(autouse=True)
def shorten_output_intervals(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(delivery, "RETRY_BACKOFF_SECONDS", (0,))
    monkeypatch.setattr(delivery, "REFRESH_COOLDOWN_FACTOR", 0)
    monkeypatch.setattr(tak, "REJECTION_WAIT_SECONDS", 0.02)
    monkeypatch.setattr(service, "OUTPUT_POLL_INTERVAL_SECONDS", 0.02)
    monkeypatch.setattr(service, "IDLE_POLL_INTERVAL_SECONDS", 0.02)
    # Long enough that the lease does not expire on a heavily loaded machine.
    monkeypatch.setattr(leader_election, "LEASE_DURATION_SECONDS", 60)
    monkeypatch.setattr(leader_election, "LEASE_TAKEOVER_SECONDS", 120)


@pytest.fixture
def http_receiver():
    with HttpReceiver() as receiver:
        yield receiver


@pytest.fixture
def make_output(site, caplog):
    """Yield an `OutputDriver` factory. At teardown, assert that no page, API response or log has a secret."""
    caplog.set_level(logging.DEBUG)
    outputs = []

    def create_output(target, *name, **filter_fields):
        outputs.append(OutputDriver(site, target, *name, **filter_fields))
        return outputs[-1]

    yield create_output
    browser = site.create_logged_in_client(name="Inspector")
    paths = [
        "/outputs",
        "/audit",
        *(f"/api/v1/{resource}" for resource in ("outputs", "audit", "alarms", "metrics")),
    ]
    for output in outputs:
        output.worker.close()
        paths += [f"/outputs/{output.id}", f"{output.path}/deliveries"]
    log_messages = [record.getMessage() for record in caplog.get_records("call") if record.name != "mail.log"]
    visible_text = "\n".join([*(browser.get(path).text for path in paths), *log_messages])
    assert [secret for secret in (SECRET_TOKEN, "whsec_", "BEGIN ", "MII") if secret in visible_text] == []


@pytest.fixture
def make_webhook_output(site, http_receiver):
    """Return a factory of webhook outputs to `http_receiver`, without the teardown check for secrets."""
    return lambda *name, **filter_fields: OutputDriver(
        site, {"kind": "webhook", "url": http_receiver.url}, *name, **filter_fields
    )
