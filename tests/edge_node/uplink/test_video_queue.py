"""Video leases, congestion, and the sender's share of the node's connection."""

from contextlib import closing

from edge_node.uplink import video_sender
from edge_node.uplink.video_queue import CONGESTION_SECONDS, MAX_QUEUE_SECONDS, VideoQueue
from edge_node.uplink.video_sender import VideoSender
from shared.commands import Commands
from shared.mqtt import MqttClient
from shared.topics import get_video_topic
from shared.video import MAX_VIDEO_CAMERAS, BatchAssembler, VideoLease
from tests.support.live_video import make_video_frame
from tests.support.network import TcpFaultProxy
from tests.support.polling import wait_until
from workstation.server.brokers import limits


def make_lease(lease_id="a", camera="Gate", **fields):
    return VideoLease(id=lease_id, camera=camera, **fields)


def test_video_is_requested_until_the_last_lease_is_released_or_expires():
    queue = VideoQueue()
    queue.add_frame(make_video_frame(), 0)
    assert queue.is_empty and queue.get_request("Gate", 0) is None
    queue.apply_lease(make_lease("a", codecs=["h264", "hevc"]), 0)
    queue.apply_lease(make_lease("b", codecs=["h264"]), 0)
    assert queue.get_request("Gate", 1).codecs == {"h264"}
    assert queue.get_request("Roof", 1) is None
    queue.apply_lease(make_lease("b", seconds=0), 1)
    assert queue.get_request("Gate", 4.9).codecs == {"h264", "hevc"}
    assert queue.get_request("Gate", 5) is None


def test_key_frame_is_requested_by_a_new_lease_or_number_but_not_by_a_renewal():
    queue, numbers = VideoQueue(), []
    for lease in [make_lease(), make_lease(), make_lease("b"), make_lease(keyframe_number=1)]:
        queue.apply_lease(lease, 0)
        numbers.append(queue.get_request("Gate", 0).keyframe_number)
    assert numbers == [1, 1, 2, 3]


def test_lease_over_the_camera_limit_is_refused_until_another_ends():
    queue = VideoQueue()
    for index in range(MAX_VIDEO_CAMERAS):
        queue.apply_lease(make_lease(str(index), f"Camera {index}"), 0)
    queue.apply_lease(make_lease("same-camera", "Camera 1"), 0)
    queue.apply_lease(make_lease("excess"), 0)
    assert queue.pop_batch().refused == ["excess"] and queue.get_request("Gate", 0) is None
    queue.apply_lease(make_lease("0", "Camera 0", seconds=0), 1)
    queue.apply_lease(make_lease("excess"), 1)
    assert queue.is_empty and queue.get_request("Gate", 1)


def test_overflow_requests_a_key_frame_and_a_second_one_reduces_the_bit_rate():
    queue, requests = VideoQueue(), []
    queue.apply_lease(make_lease(seconds=60), 0)
    for start in (0, 5):
        queue.add_frame(make_video_frame(), start)
        queue.add_frame(make_video_frame(), start + MAX_QUEUE_SECONDS + 0.1)
        assert queue.is_empty
        requests.append(queue.get_request("Gate", start + 1))
    assert [(request.keyframe_number, request.is_reduced) for request in requests] == [(2, False), (3, True)]
    assert not queue.get_request("Gate", 6 + CONGESTION_SECONDS).is_reduced


def test_video_alone_cannot_reach_the_rate_limit_of_the_broker():
    fragment_bytes = video_sender.MAX_BYTES_PER_SECOND / video_sender.MAX_FRAGMENTS_PER_SECOND
    assert video_sender.MAX_FRAGMENTS_PER_SECOND * limits.compute_packet_cost(fragment_bytes) < 0.75
    assert video_sender.BURST_SECONDS < limits.BURST_SECONDS


def test_stalled_link_holds_one_window_of_video_and_recovers_after_a_reconnection(broker, monkeypatch):
    monkeypatch.setattr("shared.mqtt.RECONNECT_DELAY_SECONDS", 0.1)
    topic, config, assembler = (
        get_video_topic("mast"),
        broker.issue_node_credentials("mast"),
        BatchAssembler(),
    )
    batches, published_sizes, connections = [], [], []

    class RecordingClient(MqttClient):
        def publish_with_handle(self, topic, payload):
            published_sizes.append(len(payload))
            return super().publish_with_handle(topic, payload)

    with (
        closing(TcpFaultProxy(config.port)) as proxy,
        MqttClient(
            broker.workstation_config,
            client_id="viewer",
            subscriptions=[topic],
            on_message=lambda _, fragment: batches.append(assembler.add_fragment(fragment)),
        ) as subscriber,
        RecordingClient(
            config.model_copy(update={"port": proxy.port}),
            client_id="mast",
            on_ready=lambda: connections.append(True),
        ) as client,
        VideoSender(client, topic) as sender,
    ):
        wait_until(lambda: client.is_connected and subscriber.is_connected)
        sender.apply_commands(Commands(video=[make_lease(seconds=60)]))
        proxy.is_black_hole = True
        sender.enqueue_frame(make_video_frame(1, data=bytes(500_000)))
        wait_until(lambda: sum(published_sizes) >= video_sender.MIN_WINDOW_BYTES)
        proxy.reset_connections()
        wait_until(lambda: len(connections) == 2)
        assert len(published_sizes) == 2
        sender.enqueue_frame(frame := make_video_frame(2, data=bytes(range(256)) * 2000))
        assert [batch.frames for batch in wait_until(lambda: list(filter(None, batches)))] == [[frame]]
