"""Live video from real encoded streams, decoded again as a browser would."""

from dataclasses import replace

import numpy as np
import pytest

from edge_node.capture.frame import Frame
from edge_node.capture.video import read_video
from edge_node.live.stream import MAX_PENDING_FRAMES, LiveVideoStream, VideoRequest
from shared.commands import Zone
from shared.messages import SnapshotObject
from tests.support.images import is_only_left_half_black, make_left_half_zone
from tests.support.live_video import decode_video_frames
from tests.support.polling import wait_until

BOTH_CODECS = VideoRequest(frozenset({"h264", "hevc"}))
PRIVATE_ZONES = [Zone(**make_left_half_zone("private"))]
# 40 frames that get brighter, so that each decoded image identifies its frame.
RAMP_INPUT = "-f lavfi -i color=s=96x64:r=20:d=2,format=yuv420p,geq=lum=60+4*N:cb=128:cr=128"
H264_OPTIONS = "-c:v libx264 -g 10 -sc_threshold 0"


class StreamFixture:
    """A `LiveVideoStream` whose objects are frame indices. `add_frames` waits for its thread."""

    def __init__(self):
        self.sent_frames = []
        self.stream = LiveVideoStream("Gate", self._describe_objects, lambda frame: self.send_frame(frame))
        self.send_frame = self.sent_frames.append

    def _describe_objects(self, indices):
        fields = {"box": (0, 0, 1, 1), "label": "bird", "score": 1, "confirmed": False}
        return [SnapshotObject(track=str(index), **fields) for index in indices]

    def add_frames(self, frames, request=BOTH_CODECS, zones=()):
        """Return the video frames that `frames` produce."""
        first_index = len(self.sent_frames)
        for frame in frames:
            self.stream.add_frame(frame, [frame.index], zones, request)
            self.stream._executor.submit(int).result()
        return self.sent_frames[first_index:]


@pytest.fixture
def camera():
    camera = StreamFixture()
    yield camera
    camera.stream.close()


@pytest.fixture
def read_frames(encode_test_video):
    return lambda options=H264_OPTIONS: list(
        read_video(encode_test_video("video.mkv", options, RAMP_INPUT), threads=1, keep_packets=True)
    )


def list_indices(video_frames):
    return [int(frame.objects[0].track) for frame in video_frames]


@pytest.mark.parametrize(
    "options",
    [
        f"{H264_OPTIONS} -bf 0",
        f"{H264_OPTIONS} -bf 3 -b_strategy 0",
        "-c:v libx265 -x265-params log-level=none:keyint=10:min-keyint=10:scenecut=0:open-gop=1",
    ],
)
def test_video_starts_at_once_and_continues_with_the_packets_of_the_camera(camera, read_frames, options):
    frames = read_frames(options)
    assert camera.add_frames(frames[:3], request=None) == []
    video_frames = camera.add_frames(frames[3:])
    assert [frame.is_encoded for frame in video_frames] == [True] * 7 + [False] * 30
    assert sorted(list_indices(video_frames)) == list(range(3, 40))
    assert all(frame.time == frames[int(frame.objects[0].track)].time for frame in video_frames)
    assert set(np.diff([frame.sequence for frame in video_frames])) == {1}
    packets = {packet.data for frame in frames for packet in frame.packets}
    assert all(frame.data in packets for frame in video_frames[7:])
    brightness = [image.mean() for image in decode_video_frames(video_frames)]
    assert brightness == pytest.approx([frame.to_bgr().mean() for frame in frames[3:]], abs=4)


@pytest.mark.parametrize(
    ("options", "video_request"),
    [
        ("-c:v libx265 -x265-params log-level=none:keyint=10", VideoRequest(frozenset({"h264"}))),
        ("-c:v mjpeg", BOTH_CODECS),
        ("-c:v ffv1 -vf scale=95:63 -pix_fmt yuv444p", BOTH_CODECS),
        (f"{H264_OPTIONS} -pix_fmt yuv444p", BOTH_CODECS),
        (f"{H264_OPTIONS} -vf setsar=2", BOTH_CODECS),
        (H264_OPTIONS, replace(BOTH_CODECS, is_reduced=True)),
    ],
)
def test_stream_that_a_viewer_cannot_play_is_encoded(camera, read_frames, options, video_request):
    frames = read_frames(options)
    video_frames = camera.add_frames(frames, video_request)
    assert {(frame.codec, frame.is_encoded) for frame in video_frames} == {("h264", True)}
    assert [frame.is_keyframe for frame in video_frames] == [True] + [False] * 39
    shapes = [image.shape for image in decode_video_frames(video_frames)]
    assert shapes == [(frames[0].height + 1 & ~1, frames[0].width + 1 & ~1)] * 40


def test_private_zone_applies_from_the_next_frame_until_it_is_removed(camera, read_frames):
    frames = read_frames(f"{H264_OPTIONS} -bf 3 -b_strategy 0")
    assert not any(frame.is_encoded for frame in camera.add_frames(frames[:6]))
    masked_frames = camera.add_frames(frames[6:25], zones=PRIVATE_ZONES)
    images = decode_video_frames(masked_frames)
    assert len(images) == 19 and all(map(is_only_left_half_black, images))
    later_frames = camera.add_frames(frames[25:])
    assert min(list_indices(later_frames)) == 25
    assert [frame.is_encoded for frame in later_frames] == [True] * 5 + [False] * 10


@pytest.mark.parametrize("cause", ["new viewer", "skipped packets", "damage", "undecoded packet"])
def test_interruption_is_followed_by_a_key_frame(camera, read_frames, cause):
    frames, request = read_frames("-c:v libx264 -g 20 -sc_threshold 0 -bf 0"), BOTH_CODECS
    camera.add_frames(frames[:4])
    if cause == "new viewer":
        request = replace(request, keyframe_number=1)
    elif cause == "skipped packets":
        del frames[4]
    elif cause == "damage":
        frames[4] = replace(frames[4], is_stale=True)
    else:
        frames[4].packets[0].time = None
    video_frames = camera.add_frames(frames[4:], request)
    assert video_frames[0].is_keyframe and video_frames[0].is_encoded
    assert list_indices(frame for frame in video_frames if not frame.is_encoded) == list(range(20, 40))


def test_blocked_or_failing_thread_does_not_affect_the_caller(camera, caplog):
    is_released = []

    def fail_after_release(frame):
        wait_until(lambda: is_released)
        camera.sent_frames.append(frame)
        raise OSError("broken pipe")

    camera.send_frame = fail_after_release
    frames = [Frame.from_bgr(np.zeros((48, 64, 3), np.uint8), index, index / 10) for index in range(50)]
    for frame in frames[:-2]:
        camera.stream.add_frame(frame, [], (), BOTH_CODECS)
    is_released.append(True)
    camera.add_frames(frames[-2:])
    assert 2 < len(camera.sent_frames) <= MAX_PENDING_FRAMES + 2
    assert "broken pipe" in caplog.text
