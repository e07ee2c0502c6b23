"""A node on version 0.1.0 keeps working with this workstation.

That version's own code encoded node/heartbeat.json, and the events and the clip in node/messages.json.
"""

import json
from contextlib import closing

import pytest

from shared.commands import Commands
from shared.topics import get_clips_topic, get_events_topic, get_heartbeats_topic
from tests.support.messages import get_time_at
from tests.support.workstation import WorkstationFixture, assert_success
from workstation.services.cameras.commands import build_pending_commands
from workstation.services.ingest.parsing import RawMessage
from workstation.settings import Settings


@pytest.fixture
def site(tmp_path):
    site = WorkstationFixture(Settings(data_dir=tmp_path / "site"))
    site.now = get_time_at(5)
    with closing(site.database):
        yield site


def test_old_node_is_online_raises_alarms_and_gets_settings_but_no_definitions(site, stored_data):
    writer = site.message_writer
    heartbeat = (stored_data / "node" / "heartbeat.json").read_bytes()
    writer.write_messages([RawMessage(get_heartbeats_topic("old"), heartbeat, site.now)])
    for message in json.loads((stored_data / "node" / "messages.json").read_bytes()):
        is_event = "tracks" in message
        topic = get_events_topic("old") if is_event else get_clips_topic("old")
        write_batch = writer.write_messages if is_event else writer.write_clip_chunks
        receipt = write_batch(
            [RawMessage(topic, json.dumps(message | {"sent_at": site.now.isoformat()}).encode(), site.now)]
        )["old"]
        assert receipt.committed == [message["id"]]
    (alarm,) = site.list_items("alarms", kind="drone")
    assert alarm["snapshot_url"] and alarm["clip_url"] and alarm["model_hash"] is None

    (camera,) = site.list_items("cameras", node="old", state="online")
    path, settings = (
        f"/api/v1/cameras/{camera['id']}",
        {"version": "unset", "sensitivity": "high", "zones": []},
    )
    assert_success(site.api.put(f"{path}/settings", json=settings))
    with site.database.open_read_session() as session:
        commands = dict(build_pending_commands(session, requested_widths={}, now=site.now))["old"]
    assert commands == Commands(settings=commands.settings) and commands.settings[0].camera == camera["name"]
    assert "upgrade it" in site.api.patch(path, json={"enabled": False}).text
