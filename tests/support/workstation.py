"""An in-process workstation with a real database and a manual clock, and a fake node."""

import socket
import threading
import time
from contextlib import asynccontextmanager, contextmanager

import pytest
import uvicorn
from fastapi.testclient import TestClient
from sqlalchemy.event import listen, remove

from shared.commands import Commands
from shared.messages import Receipt
from shared.mqtt import MqttClient
from shared.topics import get_clips_topic, get_commands_topic, get_subscribe_topics
from tests.support.messages import START_TIME, get_message_topic, get_time_at
from tests.support.polling import wait_until
from workstation.clock import get_utc_now
from workstation.schemas.authorization import CONSOLE_ACTOR, Role
from workstation.server.accounts import add_user, create_key
from workstation.server.app import create_app
from workstation.services.accounts.api_keys import create_api_key
from workstation.services.faults import BrokerConnectionState
from workstation.services.ingest.parsing import RawMessage
from workstation.workers.alarms import run_alarm_timers

USER_PASSWORD = "a long enough password"

on_both_databases = pytest.mark.parametrize("database_url", ["sqlite", "postgresql"], indirect=True)
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
on_postgresql = pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)

_shared_routes = []


def assert_success(response):
    """Assert a 2xx status, and return the JSON body or None if the body is empty."""
    assert response.is_success, response.text
    return response.json() if response.content else None


def share_routes(app):
    """Give `app` the routes of the first application, which have no state of a site.

    FastAPI builds a route's validators at its first request, which takes seconds for all routes.
    """
    if not _shared_routes:
        _shared_routes.extend(app.routes)
    app.routes[:] = _shared_routes


class WorkstationFixture:
    """A workstation whose workers are not started: messages go directly to the message writer.

    tests/workstation/workers/ingest/test_service.py covers delivery over MQTT.
    """

    def __init__(self, settings):
        self.settings = settings
        self.now = START_TIME
        self.broker_status = BrokerConnectionState(connected=True, changed_at=get_time_at(-3600))
        self.app = create_app(settings, clock=lambda: self.now)
        share_routes(self.app)
        self.app_state = self.app.state.app_state
        self.database = self.app_state.database
        self.message_writer = self.app_state.ingest.message_writer
        self.api = self.create_key_client("administrator", name="Control room")

    def create_key_client(self, role, name="A key"):
        with self.database.begin_write_transaction() as session:
            api_key = create_api_key(session, name=name, role=Role(role), actor=CONSOLE_ACTOR, now=self.now)
        return TestClient(self.app, headers={"Authorization": f"Bearer {api_key}"}, follow_redirects=False)

    def create_browser_client(self):
        return TestClient(self.app, headers={"Origin": "http://testserver"}, follow_redirects=False)

    def create_logged_in_client(self, role="administrator", name="Ana"):
        add_user(self.settings, name=name, role=role, password=USER_PASSWORD)
        client = self.create_browser_client()
        assert client.post("/sign-in", data={"name": name, "password": USER_PASSWORD}).status_code == 303
        return client

    def ingest_messages(self, *messages, node="mast", clock_offset_seconds=0):
        """Store `messages` as one batch, and return the receipt for `node` or None.

        `sent_at` is set as by a node whose clock is `clock_offset_seconds` ahead.
        """
        raw_messages = []
        for message in messages:
            topic = get_message_topic(message, node)
            if not isinstance(message, bytes):
                message = message.model_copy(
                    update={"sent_at": get_time_at(clock_offset_seconds, self.now)}
                ).encode()
            raw_messages.append(RawMessage(topic, message, self.now))
        write_batch = (
            self.message_writer.write_clip_chunks
            if topic == get_clips_topic(node)
            else self.message_writer.write_messages
        )
        return write_batch(raw_messages).get(node)

    def replay_events(self, *events, **options):
        """Advance the clock to each event's `sent_at`, and ingest the event."""
        for event in events:
            self.advance_clock_to(event.sent_at)
            self.ingest_messages(event, **options)

    def advance_clock_to(self, timestamp):
        """Set the clock to `timestamp`, and run the alarm timers."""
        self.now = timestamp
        run_alarm_timers(self.database, broker_state=self.broker_status, now=timestamp)

    def post_json(self, path, **body):
        return assert_success(self.api.post(f"/api/v1/{path}", json=body))

    def set_policy(self, **policy):
        assert_success(self.api.patch("/api/v1/site", json=policy))

    def get_alarm(self, alarm_id=1):
        return assert_success(self.api.get(f"/api/v1/alarms/{alarm_id}"))

    def list_items(self, collection, **filters):
        response = self.api.get(f"/api/v1/{collection}", params=filters)
        assert response.status_code == 200, response.text
        return response.json()["items"]


class FakeNode:
    """An MQTT client that implements the node's side of the protocol on a real broker."""

    ID = "mast"

    def __init__(self, broker_config):
        self.committed_ids, self.rejected_ids = set(), set()
        self.received_commands = []
        self.client = MqttClient(
            broker_config,
            client_id=self.ID,
            subscriptions=get_subscribe_topics(self.ID),
            on_message=self._handle_message,
        )

    def _handle_message(self, topic, payload):
        if topic == get_commands_topic(self.ID):
            self.received_commands.append(Commands.decode(payload))
            return
        receipt = Receipt.decode(payload)
        self.committed_ids.update(receipt.committed)
        self.rejected_ids.update(rejection.id for rejection in receipt.refused)

    def send_message(self, message):
        topic = get_message_topic(message, self.ID)
        if not isinstance(message, bytes):
            message = message.model_copy(update={"sent_at": get_utc_now()}).encode()
        self.client.publish(topic, message)

    def send_until_committed(self, event):
        """Resend `event` until a receipt confirms it, as an outbox does."""
        next_send_at = 0

        def has_receipt():
            nonlocal next_send_at
            if time.monotonic() > next_send_at:
                self.send_message(event)
                next_send_at = time.monotonic() + 0.5
            return event.id in self.committed_ids

        wait_until(has_receipt)


def create_scoped_key_client(site, role, name="Scoped", **limits):
    key = create_key(site.settings, name=name, role=role, **limits)
    return TestClient(site.app, headers={"Authorization": f"Bearer {key}"}, follow_redirects=False)


@contextmanager
def make_database_read_only(site):
    engine = site.database.write_engine
    is_sqlite = engine.dialect.name == "sqlite"

    def refuse_writes(connection):
        connection.exec_driver_sql("PRAGMA query_only = 1" if is_sqlite else "SET TRANSACTION READ ONLY")

    listen(engine, "begin", refuse_writes)
    yield
    remove(engine, "begin", refuse_writes)
    engine.dispose()


@asynccontextmanager
async def _run_empty_lifespan(app):
    yield


@contextmanager
def serve_on_loopback(site):
    """Serve `site` and yield its base URL. No worker is started, so it opens no connections."""
    site.app.router.lifespan_context = _run_empty_lifespan
    server = uvicorn.Server(uvicorn.Config(site.app, log_config=None, access_log=False))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        wait_until(lambda: server.started)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            site.app_state.shutdown_event.set()
            server.should_exit = True
            thread.join()
