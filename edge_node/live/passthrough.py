"""Selection of the camera's own packets for live video. It does no I/O."""

from collections import deque
from collections.abc import Collection

from edge_node.capture.frame import EncodedPacket, Frame, FrameGeometry

MAX_REORDERED_FRAMES = 8  # A packet that more frames have overtaken was not decoded.


class PacketPassthrough:
    """Releases the packets of consecutive frames from a key frame on, each once its frame was processed."""

    def __init__(self) -> None:
        self._held_packets: deque[EncodedPacket] = deque()
        self._start_time: float | None = None  # Of the first key frame. None until that is released.
        self._next_index = 0

    def restart(self) -> None:
        """Release nothing before the next key frame."""
        self._held_packets.clear()
        self._start_time = None

    def add_frame(self, frame: Frame, codecs: Collection[str]) -> list[EncodedPacket] | None:
        """Return the packets that are due, in decoding order, or None if `frame` must be encoded instead.

        Only packets in one of `codecs` are released.
        """
        if frame.index != self._next_index or frame.is_stale:
            self.restart()
        self._next_index = frame.index + 1
        for packet in frame.packets or ():
            if packet.codec not in codecs:
                self.restart()
            elif packet.is_keyframe or self._held_packets or self._start_time is not None:
                self._held_packets.append(packet)
        due_packets = []
        while self._held_packets and (time := self._held_packets[0].time) is not None and time <= frame.time:
            if not _is_playable(packet := self._held_packets.popleft()):
                self.restart()
                break
            self._start_time = time if self._start_time is None else self._start_time
            if time >= self._start_time:  # In an open GOP, earlier frames depend on the previous GOP.
                due_packets.append(packet)
        held_times = (packet.time for packet in self._held_packets)
        if sum(time is not None and time <= frame.time for time in held_times) > MAX_REORDERED_FRAMES:
            self.restart()
        return None if self._start_time is None else due_packets


def _is_playable(packet: EncodedPacket) -> bool:
    return packet.is_remuxable or (packet.codec == "hevc" and packet.geometry == FrameGeometry())
