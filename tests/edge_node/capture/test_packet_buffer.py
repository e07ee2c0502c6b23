"""Tests of the packet buffer and the stream clock."""

from types import SimpleNamespace

from edge_node.capture.buffering import MAX_PACKET_BUFFER_BYTES, PacketBuffer
from edge_node.capture.decoder import Decoder, StreamClock
from edge_node.capture.source import VideoSource
from edge_node.capture.video import open_video


def get_buffered_packet_numbers(arrival_times, keyframe_interval=30, size=1000):
    """Put a packet at each of `arrival_times` without reading, and return the remaining packet numbers."""
    packet_buffer = PacketBuffer()
    for number, time in enumerate(arrival_times):
        packet_buffer.put_packet(
            SimpleNamespace(number=number, size=size, is_keyframe=number % keyframe_interval == 0), 1 + time
        )
    packet_numbers = [received_packet.packet.number for received_packet in packet_buffer.read_packets([])]
    assert packet_buffer.skipped_count + len(packet_numbers) == len(arrival_times)
    return packet_numbers


def test_burst_drops_no_packets():
    assert get_buffered_packet_numbers([0] * 1000) == list(range(1000))


def test_lagging_reader_resumes_at_keyframe():
    assert get_buffered_packet_numbers([number / 30 for number in range(100)]) == list(range(90, 100))


def test_lag_and_memory_are_bounded_without_keyframes():
    assert (
        len(get_buffered_packet_numbers([number / 30 for number in range(1000)], keyframe_interval=9999))
        <= 151
    )
    assert len(get_buffered_packet_numbers([0] * 1000, size=MAX_PACKET_BUFFER_BYTES // 10)) <= 11


def test_stream_clock_advances_one_period_for_missing_or_jumping_timestamps():
    clock = StreamClock(frame_period=1)
    timestamps = [500, 502, None, 504, 9000, 9002, 0, 2]
    assert [clock.to_stream_time(timestamp, max_step_seconds=5) for timestamp in timestamps] == [
        0,
        2,
        3,
        4,
        5,
        7,
        8,
        10,
    ]


def test_skipped_packets_are_retained_but_not_decoded(encode_test_video):
    with open_video(VideoSource(str(encode_test_video("plain.mp4", "-g 30 -bf 0")))) as stream:
        decoder, packet_buffer = Decoder(stream, "camera", keep_packets=True), PacketBuffer()
        for index, packet in enumerate(stream.container.demux(stream)):
            packet_buffer.put_packet(packet, 1 + index / 10)
        frames = [
            frame for received in packet_buffer.read_packets([]) for frame in decoder.decode_packet(received)
        ]
    assert len(frames) == packet_buffer.skipped_count == 30
    assert sum(len(frame.packets) for frame in frames) == 60
