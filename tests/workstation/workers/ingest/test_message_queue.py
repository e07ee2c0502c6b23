"""Ordering, fairness and size limits of the ingest queue."""

import json
import random

import pytest

from shared.media import chunks_of
from shared.messages import MAX_CAMERAS, MAX_MESSAGE_BYTES, generate_id, update_sent_at
from shared.topics import get_events_topic
from tests.support.messages import START_TIME, get_message_topic, get_time_at, make_event, make_heartbeat
from workstation.services.ingest.parsing import RawMessage
from workstation.workers.ingest.message_queue import MAX_BATCH_COST, MAX_QUEUE_BYTES, IngestQueue


def make_raw_message(message, node="mast"):
    return RawMessage(
        get_message_topic(message, node),
        message if isinstance(message, bytes) else message.encode(),
        START_TIME,
    )


def fill_queue(queue, message, node="noisy"):
    """Enqueue `message` under new ids until `queue` is full."""
    while queue.try_enqueue(make_raw_message(replace_id(message), node)):
        pass


def replace_id(message):
    return message if isinstance(message, bytes) else message.model_copy(update={"id": generate_id()})


def drain_batches(queue):
    return list(iter(lambda: queue.dequeue_batch(timeout_seconds=0), []))


FLOOD_MESSAGE_FACTORIES = {
    "routine": lambda: make_event(0, drone_count=0),
    "alerts": lambda: make_event(0),
    "huge alerts": lambda: make_event(*range(20), drone_count=256),
    "malformed": lambda: b'{"tracks": [' + b"{}," * 12_000,
    "oversized": lambda: b"x" * (MAX_MESSAGE_BYTES + 1),
}


@pytest.mark.parametrize("flood_type", FLOOD_MESSAGE_FACTORIES)
@pytest.mark.parametrize("dequeued_batch_count", [0, 1, 2])
def test_flood_delays_another_nodes_alert_by_at_most_one_batch(flood_type, dequeued_batch_count):
    queue = IngestQueue()
    alert = make_raw_message(make_event(0))
    fill_queue(queue, FLOOD_MESSAGE_FACTORIES[flood_type]())
    for _ in range(dequeued_batch_count):
        queue.dequeue_batch(timeout_seconds=0)
    assert queue.try_enqueue(alert)
    first_batch, second_batch = (queue.dequeue_batch(timeout_seconds=0) for _ in range(2))
    assert alert in first_batch or (
        alert in second_batch and sum(message.estimated_cost for message in first_batch) <= MAX_BATCH_COST
    )
    assert (
        sum(message.estimated_cost for message in (first_batch if alert in first_batch else second_batch))
        <= MAX_BATCH_COST
    )


def test_recent_alert_and_heartbeat_precede_backlog_of_same_node():
    queue, backlog_event = IngestQueue(), make_event(-86_400, sent_at=START_TIME)
    for _ in range(400):
        assert queue.try_enqueue(make_raw_message(replace_id(backlog_event)))
    heartbeat, alert = make_raw_message(make_heartbeat("Gate")), make_raw_message(make_event(0))
    assert queue.try_enqueue(heartbeat) and queue.try_enqueue(alert)
    first_batch, second_batch, *_ = drain_batches(queue)
    assert first_batch == [alert]
    assert heartbeat in second_batch


def test_alert_flood_does_not_starve_heartbeats():
    queue = IngestQueue()
    heartbeat = make_raw_message(make_heartbeat("Gate"))
    fill_queue(queue, make_event(0))
    queue.try_enqueue(heartbeat)
    assert [heartbeat] in drain_batches(queue)[:2]


def test_largest_heartbeat_precedes_backlog_of_all_nodes():
    queue = IngestQueue()
    for index in range(1000):
        assert queue.try_enqueue(make_raw_message(make_event(0, drone_count=0), f"node{index % 200}"))
    heartbeat = make_raw_message(make_heartbeat(*(f"{index:0100}" for index in range(MAX_CAMERAS))))
    assert queue.try_enqueue(heartbeat)
    assert queue.dequeue_batch(timeout_seconds=0)[0] == heartbeat


def test_heartbeat_flood_delays_neither_heartbeats_nor_events_of_other_nodes():
    queue, flood_message = IngestQueue(), make_raw_message(make_heartbeat("Gate"), "noisy")
    while queue.try_enqueue(flood_message):
        pass
    messages = [make_raw_message(make_heartbeat("Gate")), make_raw_message(make_event(0, drone_count=0))]
    assert all(map(queue.try_enqueue, messages))
    assert set(messages) < set(queue.dequeue_batch(timeout_seconds=0))


@pytest.mark.parametrize(
    "message",
    [make_event(0), make_event(0, drone_count=0), *chunks_of(b"mp4", event="alert", now=START_TIME)],
    ids=["alert", "routine", "clip"],
)
def test_resent_message_is_dropped_only_while_its_copy_is_queued(message):
    queue, original = IngestQueue(), make_raw_message(message)
    resent = RawMessage(original.topic, update_sent_at(original.payload, get_time_at(3)), START_TIME)
    other_node_message = make_raw_message(message, "other")
    assert queue.try_enqueue(original) and queue.try_enqueue(other_node_message)
    assert not queue.try_enqueue(resent)
    assert drain_batches(queue) == [[original, other_node_message]]
    assert queue.try_enqueue(resent)  # The first write may have failed, or its receipt may be lost.


def test_resends_do_not_collapse_throughput_of_slow_writer():
    """Simulate four nodes that resend eight backlogged alerts for every batch that the writer stores."""
    queue, event = IngestQueue(), make_event(-86_400, sent_at=START_TIME)
    outboxes = [[make_raw_message(replace_id(event), f"n{index}") for _ in range(100)] for index in range(4)]
    dequeued = []
    for _ in range(40):
        for outbox in outboxes:
            for message in [message for message in outbox if message not in dequeued][:8]:
                queue.try_enqueue(message)
        dequeued += queue.dequeue_batch(timeout_seconds=0)
    assert len(set(dequeued)) == len(dequeued) >= 40


def test_alert_detection_is_independent_of_json_formatting():
    fields = json.loads(make_event(0).encode())
    assert make_raw_message(json.dumps(fields, indent=2, sort_keys=True).encode()).is_recent_alert
    assert not make_raw_message(make_event(0, drone_count=0, camera='"confirmed":true')).is_recent_alert
    assert not make_raw_message(b'{"drone_count": 1, "sent_at": "soon", "time": "now"}').is_recent_alert


def test_full_queue_accepts_first_message_of_idle_node():
    queue, queued_bytes = IngestQueue(), 0
    for index in range(10):
        flood_message = RawMessage(get_events_topic(f"noisy{index}"), bytes(1_000_000), START_TIME)
        while queue.try_enqueue(flood_message):
            queued_bytes += len(flood_message.payload)
    assert queued_bytes <= MAX_QUEUE_BYTES + 10 * len(flood_message.payload)
    assert queue.try_enqueue(make_raw_message(make_heartbeat("Gate")))
    drain_batches(queue)
    assert queue.try_enqueue(flood_message) and queue.try_enqueue(flood_message)


@pytest.mark.parametrize("seed", range(5))
def test_accepted_messages_are_dequeued_once_in_per_node_order(seed):
    rng, queue, enqueued, dequeued = random.Random(seed), IngestQueue(), [], []
    for index in range(600):
        message = make_raw_message(
            b"%d " % index + b"{" * rng.choice([0, 10, 300, 3000]), f"n{rng.randrange(4)}"
        )
        enqueued += [message] * queue.try_enqueue(message)
        if rng.random() < 0.2:
            dequeued += queue.dequeue_batch(timeout_seconds=0)
    dequeued += [message for batch in drain_batches(queue) for message in batch]
    assert sorted(dequeued, key=lambda message: message.topic) == sorted(
        enqueued, key=lambda message: message.topic
    )
