"""MQTT topics. Each node has its own subtree, so that the broker's ACL can confine it."""

import re

TOPIC_ROOT = "skypicket/v1/nodes"
NODE_ID_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"

EVENTS_TOPIC_FILTER = f"{TOPIC_ROOT}/+/events"
HEARTBEATS_TOPIC_FILTER = f"{TOPIC_ROOT}/+/heartbeats"
PREVIEWS_TOPIC_FILTER = f"{TOPIC_ROOT}/+/previews"
CLIPS_TOPIC_FILTER = f"{TOPIC_ROOT}/+/clips"
REPLIES_TOPIC_FILTER = f"{TOPIC_ROOT}/+/replies"
DOWNLOADS_TOPIC_FILTER = f"{TOPIC_ROOT}/+/downloads"


def get_events_topic(node: str) -> str:
    return f"{get_topic_prefix(node)}/events"


def get_heartbeats_topic(node: str) -> str:
    return f"{get_topic_prefix(node)}/heartbeats"


def get_previews_topic(node: str) -> str:
    return f"{get_topic_prefix(node)}/previews"


def get_video_topic(node: str) -> str:
    return f"{get_topic_prefix(node)}/video"


def get_clips_topic(node: str) -> str:
    return f"{get_topic_prefix(node)}/clips"


def get_replies_topic(node: str) -> str:
    return f"{get_topic_prefix(node)}/replies"


def get_downloads_topic(node: str) -> str:
    return f"{get_topic_prefix(node)}/downloads"


def get_commands_topic(node: str) -> str:
    return f"{get_topic_prefix(node)}/orders"


def get_receipts_topic(node: str) -> str:
    return f"{get_topic_prefix(node)}/receipts"


def get_publish_topics(node: str) -> list[str]:
    """Return the topics to which `node` publishes."""
    return [
        get_events_topic(node),
        get_heartbeats_topic(node),
        get_previews_topic(node),
        get_clips_topic(node),
        get_replies_topic(node),
        get_downloads_topic(node),
        get_video_topic(node),
    ]


def get_subscribe_topics(node: str) -> list[str]:
    """Return the topics to which `node` subscribes."""
    return [get_receipts_topic(node), get_commands_topic(node)]


def get_topic_prefix(node: str) -> str:
    """Return the root of the subtree of `node`. Raises ValueError for an invalid node id."""
    return f"{TOPIC_ROOT}/{validate_node_id(node)}"


def validate_node_id(node: str) -> str:
    """Return `node`, or raise ValueError if it does not match NODE_ID_PATTERN."""
    if not re.fullmatch(NODE_ID_PATTERN, node):
        raise ValueError(
            "a node id is 1 to 64 ASCII letters, digits, '_', '.' or '-', starting with a letter or digit"
        )
    return node


def parse_node_id(topic: str) -> str:
    """Return the node id in `topic`, or raise ValueError.

    The broker's ACL authenticates the topic, so payloads do not name their sender.
    """
    match = re.fullmatch(rf"{TOPIC_ROOT}/({NODE_ID_PATTERN})/[a-z]+", topic)
    if match is None:
        raise ValueError("the topic contains no valid node id")
    return match[1]
