"""Counts the frames that damage has destroyed, in the formats whose timestamps do not show a gap."""

import re
from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress

import av
from av.video.stream import VideoStream

# Takes each packet of a stream in order, and returns the number of frames that are missing before it.
type LostFrameCounter = Callable[[av.Packet[VideoStream]], int]

MAX_HEADER_BYTES = 1024  # Of a NAL unit: more than a sequence parameter set with scaling lists.
_NAL_START_PATTERN = re.compile(b"\0\0\1(.)", re.DOTALL)
_NAL_SLICE, _NAL_IDR_SLICE, _NAL_SEQUENCE_PARAMETERS = 1, 5, 7
_PROFILES_WITHOUT_CHROMA_FORMAT = (66, 77, 88)


def create_lost_frame_counter(stream: VideoStream) -> LostFrameCounter:
    """Return the counter for `stream`. It always returns 0 unless the file is AVI or raw H.264."""
    if stream.container.format.name == "avi":
        return _AviIndex(stream).count_lost_frames
    if stream.container.format.name == "h264":
        return _H264FrameNumbers().count_lost_frames
    return lambda packet: 0


class _AviIndex:
    """Compares the packets with the file's index. The demuxer skips a damaged chunk without counting it."""

    def __init__(self, stream: VideoStream) -> None:
        self._positions = sorted(entry.pos for entry in stream.index_entries if entry.size)
        self._passed_count = 0

    def count_lost_frames(self, packet: av.Packet[VideoStream]) -> int:
        previous_count = self._passed_count
        if packet.pos is None:  # The empty packet that ends the stream.
            self._passed_count = len(self._positions)
            return self._passed_count - previous_count
        self._passed_count = max(previous_count, bisect_right(self._positions, packet.pos))
        return max(self._passed_count - previous_count - 1, 0)


class _H264FrameNumbers:
    """Follows `frame_num`, which each reference frame increments (ITU-T H.264, 7.4.3)."""

    def __init__(self) -> None:
        self._bit_count: int | None = None  # Of `frame_num`. None if unknown, or if the stream allows gaps.
        self._last_number: int | None = None  # Of the last reference frame.

    def count_lost_frames(self, packet: av.Packet[VideoStream]) -> int:
        data = bytes(packet)
        with suppress(ValueError):  # The header is damaged, which the decoder reports.
            for match in _NAL_START_PATTERN.finditer(data):
                nal_type, is_reference = match[1][0] & 0x1F, bool(match[1][0] & 0x60)
                if nal_type == _NAL_SEQUENCE_PARAMETERS:
                    self._bit_count = _parse_frame_number_bit_count(_BitReader(data, match.end()))
                elif nal_type in (_NAL_SLICE, _NAL_IDR_SLICE) and self._bit_count:
                    if nal_type == _NAL_IDR_SLICE:
                        self._last_number = None
                    return self._follow_slice(_BitReader(data, match.end()), self._bit_count, is_reference)
        self._last_number = None if data else self._last_number
        return 0

    def _follow_slice(self, reader: _BitReader, bit_count: int, is_reference: bool) -> int:
        reader.skip_exp_golomb(3)  # first_mb_in_slice, slice_type, pic_parameter_set_id
        number, last_number = reader.read_bits(bit_count), self._last_number
        self._last_number = (number if is_reference else number - 1) % 2**bit_count
        if last_number is None or number == last_number:  # The two fields of a frame have one number.
            return 0
        lost_count: int = (number - last_number - 1) % 2**bit_count
        # The number decreases when it wraps, and also after a lost IDR frame, which restarts it from 0.
        return min(lost_count, max(number, 1)) if number < last_number else lost_count


class _BitReader:
    """Reads the NAL unit payload at `offset` in `data`. Each method raises ValueError at its end."""

    def __init__(self, data: bytes, offset: int) -> None:
        payload = data[offset : offset + MAX_HEADER_BYTES].replace(b"\0\0\3", b"\0\0")
        self._bits, self._offset = f"{int.from_bytes(payload):0{8 * len(payload)}b}", 0

    def read_bits(self, count: int) -> int:
        self._offset += count
        return int(self._bits[self._offset - count : self._offset], 2)

    def read_exp_golomb(self) -> int:
        zero_count = self._bits.index("1", self._offset, self._offset + 32) - self._offset
        return self.read_bits(2 * zero_count + 1) - 1

    def skip_exp_golomb(self, count: int) -> None:
        for _ in range(count):
            self.read_exp_golomb()


def _parse_frame_number_bit_count(reader: _BitReader) -> int | None:
    """Return the size of `frame_num` from a sequence parameter set (7.3.2.1.1), or None if it may skip."""
    profile = reader.read_bits(24) >> 16
    reader.skip_exp_golomb(1)  # seq_parameter_set_id
    if profile not in _PROFILES_WITHOUT_CHROMA_FORMAT:
        is_chroma_444 = reader.read_exp_golomb() == 3
        if is_chroma_444 and reader.read_bits(1):  # separate_colour_plane_flag changes the slice header.
            return None
        reader.skip_exp_golomb(2)  # The bit depths.
        if reader.read_bits(2) & 1:  # seq_scaling_matrix_present_flag
            for index in range(12 if is_chroma_444 else 8):
                _skip_scaling_list(reader, size=16 if index < 6 else 64)
    bit_count = reader.read_exp_golomb() + 4
    match reader.read_exp_golomb():  # pic_order_cnt_type
        case 0:
            reader.skip_exp_golomb(1)
        case 1:
            reader.read_bits(1)
            reader.skip_exp_golomb(2)
            reader.skip_exp_golomb(reader.read_exp_golomb())
    reader.skip_exp_golomb(1)  # max_num_ref_frames
    allows_gaps = reader.read_bits(1)
    return None if allows_gaps or bit_count > 16 else bit_count


def _skip_scaling_list(reader: _BitReader, *, size: int) -> None:
    scale = 8
    for _ in range(size * reader.read_bits(1)):
        code = reader.read_exp_golomb()
        if not (scale := (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256):
            return
