"""Tests that data stored by version 0.1.0 loads without loss.

That version's own code wrote version_0_1_0/ from synthetic input, so those files are never regenerated.
`api_responses.json` contains its API responses for that site, and `node/messages.json` its outbox's input.
"""

import hashlib
import json
import sqlite3
from contextlib import closing

from sqlalchemy import select

from edge_node.daemon.commands import CommandHandler
from edge_node.uplink.outbox import Outbox
from shared.commands import Zone
from tests.support.messages import get_time_at, make_event, make_heartbeat
from tests.support.workstation import USER_PASSWORD, WorkstationFixture
from workstation.db.models.outputs import Delivery, Output
from workstation.server.brokers.credentials import WORKSTATION_USERNAME, BrokerCredentialStore
from workstation.services.backup.restore import restore_backup
from workstation.services.outputs.delivery_queue import STUCK_ATTEMPT_THRESHOLD, get_next_change_delivery
from workstation.services.outputs.notifications import Notification
from workstation.settings import Settings

PAGE_PATHS = """/ /wall /map /map/plan /history /charts /cameras /cameras/1 /cameras/1/placement
/cameras/2/placement /suppressions /people /keys /nodes /outputs /site /audit /password
/api/v1/alarms/1/export.zip"""


def assert_contains(actual, expected, path):
    """Assert that the JSON value `actual` equals `expected`, apart from additional keys in objects."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        for index, (actual_item, expected_item) in enumerate(zip(actual, expected, strict=True)):
            assert_contains(actual_item, expected_item, f"{path}[{index}]")
    else:
        assert actual == expected, path


def decrypt_output_row(connection, row, description):
    """Return the raw `row` of an output with its secrets as version 0.1.0 stored them."""
    values = dict(zip((column[0] for column in description), row, strict=True))
    query = select(Output.target, Output.signing_secret).filter_by(id=values["id"])
    target, signing_secret = connection.execute(query).one()
    return tuple((values | {"target": json.dumps(target), "signing_secret": signing_secret}).values())


def assert_site_is_complete(site, stored_data, emptied_tables=()):
    """Assert that `site` has every stored row, and returns the stored API responses and evidence files."""
    with (
        closing(sqlite3.connect(":memory:")) as dump_connection,
        site.database.read_engine.connect() as connection,
    ):
        dump_connection.executescript((stored_data / "workstation.sql").read_text(encoding="utf-8"))
        tables = {
            name for (name,) in dump_connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        }
        for table in tables - {"alembic_version", "sqlite_sequence", *emptied_tables}:
            cursor = dump_connection.execute(f"SELECT * FROM {table}")
            columns = ", ".join(f'"{column[0]}"' for column in cursor.description)
            expected_rows = set(cursor)
            assert expected_rows, table
            actual_rows = set(map(tuple, connection.exec_driver_sql(f"SELECT {columns} FROM {table}")))
            if table == "destinations":
                actual_rows = {decrypt_output_row(connection, row, cursor.description) for row in actual_rows}
            assert expected_rows <= actual_rows, table

    responses = json.loads((stored_data / "api_responses.json").read_bytes())
    for path, expected in responses["json"].items():
        assert_contains(site.api.get(path).json(), expected, path)
    for path, sha256 in responses["sha256"].items():
        assert hashlib.sha256(site.api.get(path).content).hexdigest() == sha256, path


def test_stored_database_and_evidence_load_and_accept_new_events(upgraded_site, stored_data):
    assert_site_is_complete(upgraded_site, stored_data)
    assert upgraded_site.ingest_messages(
        make_heartbeat("Gate"), make_event(302, track_prefix="new")
    ).committed


def test_stored_credentials_authenticate_and_every_page_renders(upgraded_site, stored_data):
    browser = upgraded_site.create_browser_client()
    api_key = json.loads((stored_data / "api_responses.json").read_bytes())["api_key"]
    assert browser.get("/api/v1/alarms", headers={"Authorization": f"Bearer {api_key}"}).status_code == 200
    assert browser.post("/sign-in", data={"name": "Ana", "password": USER_PASSWORD}).status_code == 303
    paths = PAGE_PATHS.split()
    for collection in ("alarms", "outputs"):
        paths += [f"/{collection}/{item['id']}" for item in upgraded_site.list_items(collection)]
    for path in paths:
        assert browser.get(path).status_code == 200, path


def test_pending_deliveries_preserve_order_and_payloads(upgraded_site):
    with upgraded_site.database.open_read_session() as session:
        deliveries = session.scalars(select(Delivery).filter_by(output_id=1).order_by(Delivery.id)).all()
        # This delivery was at the head of the queue until every attempt had failed with HTTP 500.
        (stuck_delivery,) = [
            delivery for delivery in deliveries if delivery.attempts == STUCK_ATTEMPT_THRESHOLD
        ]
        assert (stuck_delivery.state, stuck_delivery.detail) == ("waiting", "HTTP 500")
        assert get_next_change_delivery(session, 1).id > stuck_delivery.id
        for delivery in deliveries:
            notification = Notification.from_delivery(session, delivery, upgraded_site.now)
            payload = json.loads(notification.to_json("https://watch.example"))
            assert_contains(payload["data"]["alarm"], delivery.change.alarm, delivery.id)


def test_stored_backup_restores_all_data(stored_data, tmp_path):
    settings = Settings(data_dir=tmp_path / "restored")
    with (stored_data / "backup.tar").open("rb") as archive:
        assert restore_backup(settings, archive, get_time_at(302)) == get_time_at(302)
    assert (
        BrokerCredentialStore(settings.data_dir).read_passwords()
        == BrokerCredentialStore(stored_data / "site").read_passwords()
    )
    site = WorkstationFixture(settings)
    site.now = get_time_at(302)
    with closing(site.database):
        assert_site_is_complete(site, stored_data, emptied_tables=["sign_ins"])


def test_stored_broker_credentials_load(stored_data):
    credentials = BrokerCredentialStore(stored_data / "site")
    assert credentials.read_passwords() == {
        "mast": "synthetic-node-password",
        WORKSTATION_USERNAME: "synthetic-password",
    }
    assert credentials.verify_password("mast", "synthetic-node-password")
    assert (credentials.get_or_create_port(), credentials.get_or_create_subscription_group()) == (
        21883,
        "synthetic-group",
    )


def test_stored_outbox_loads_events_and_clip(stored_data):
    messages = json.loads((stored_data / "node" / "messages.json").read_bytes())
    with Outbox.open_for_node("mast", stored_data / "node") as outbox:
        assert [entry.id for entry in outbox.list_by_priority(100)] == [message["id"] for message in messages]
        for message in messages:
            assert_contains(json.loads(outbox.prepare_payload(message["id"])), message, message["id"])


def test_stored_node_settings_load(stored_data):
    config = CommandHandler("Gate", stored_data / "node" / "settings-mast").runtime_config
    assert (config.settings_version, config.area, config.sensitivity) == ("version-1", "North", "high")
    assert config.zones == (Zone(kind="ignore", name="Road", points=[(0, 0), (0.5, 0), (0.5, 0.25)]),)
