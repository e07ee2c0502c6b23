"""Every corrupted payload is stored or rejected, and no stored payload breaks a page."""

import itertools

from hypothesis import given
from hypothesis import strategies as st

from shared.media import ClipChunk
from shared.messages import Event, Heartbeat
from shared.topics import get_clips_topic, get_events_topic, get_heartbeats_topic
from tests.support.fuzzing import configure_fuzzing
from tests.support.messages import get_time_at, make_event
from tests.support.protocol_examples import generate_corrupted_payloads
from tests.support.workstation import on_both_databases
from workstation.services.ingest.parsing import RawMessage

TOPIC_BUILDERS = {Event: get_events_topic, Heartbeat: get_heartbeats_topic, ClipChunk: get_clips_topic}


@on_both_databases
def test_corrupted_payloads_cause_no_storage_or_rendering_failure(site):
    node_counter, browser = itertools.count(), site.create_logged_in_client()

    @configure_fuzzing(25)
    @given(
        st.sampled_from(list(TOPIC_BUILDERS)).flatmap(
            lambda message_type: st.tuples(st.just(message_type), generate_corrupted_payloads(message_type))
        )
    )
    def ingest_payload(message):
        message_type, payload = message
        write_batch = (
            site.message_writer.write_clip_chunks
            if message_type is ClipChunk
            else site.message_writer.write_messages
        )
        node_name = f"mast-{next(node_counter)}"  # A new name avoids deduplication.
        write_batch([RawMessage(TOPIC_BUILDERS[message_type](node_name), payload, site.now)])
        assert site.message_writer.last_failure_at is None

    ingest_payload()
    site.replay_events(make_event(0))
    site.advance_clock_to(get_time_at(60))
    alarms = site.list_items("alarms", kind="drone")
    for path in [
        "/",
        "/cameras",
        "/history",
        "/api/v1/detections",
        "/api/v1/cameras",
        f"/alarms/{alarms[0]['id']}",
    ]:
        assert browser.get(path).status_code == 200, path
