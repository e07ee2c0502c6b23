"""Tests of MQTT topic names, filters and node id validation."""

import pytest
from paho.mqtt.client import topic_matches_sub

from shared.topics import (
    CLIPS_TOPIC_FILTER,
    EVENTS_TOPIC_FILTER,
    HEARTBEATS_TOPIC_FILTER,
    PREVIEWS_TOPIC_FILTER,
    TOPIC_ROOT,
    get_clips_topic,
    get_events_topic,
    get_heartbeats_topic,
    get_previews_topic,
    get_publish_topics,
    get_subscribe_topics,
    get_topic_prefix,
    parse_node_id,
)


@pytest.mark.parametrize("topic", get_publish_topics("mast-1") + get_subscribe_topics("mast-1"))
def test_topic_matches_only_subtree_of_its_node(topic):
    assert parse_node_id(topic) == "mast-1"
    assert topic_matches_sub(f"{get_topic_prefix('mast-1')}/#", topic)
    assert not topic_matches_sub(f"{get_topic_prefix('mast')}/#", topic)


def test_each_topic_filter_matches_one_message_type():
    topics = get_publish_topics("a") + get_subscribe_topics("a")
    assert [topic for topic in topics if topic_matches_sub(EVENTS_TOPIC_FILTER, topic)] == [
        get_events_topic("a")
    ]
    assert [topic for topic in topics if topic_matches_sub(HEARTBEATS_TOPIC_FILTER, topic)] == [
        get_heartbeats_topic("a")
    ]
    assert [topic for topic in topics if topic_matches_sub(PREVIEWS_TOPIC_FILTER, topic)] == [
        get_previews_topic("a")
    ]
    assert [topic for topic in topics if topic_matches_sub(CLIPS_TOPIC_FILTER, topic)] == [
        get_clips_topic("a")
    ]


@pytest.mark.parametrize("node", ["", "+", "#", "a/b", "north gate", "é", "$SYS", "a\n", "a" * 65])
def test_invalid_node_id_is_rejected_in_topics(node):
    with pytest.raises(ValueError, match="node id"):
        get_events_topic(node)
    with pytest.raises(ValueError, match="no valid node"):
        parse_node_id(f"{TOPIC_ROOT}/{node}/events")
