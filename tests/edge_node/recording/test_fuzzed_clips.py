"""Fuzz tests of clip creation from corrupt segment files."""

from hypothesis import given
from hypothesis import strategies as st

from edge_node.capture.video import read_video
from edge_node.recording.clips import make_clip
from shared.errors import UserError
from shared.privacy import PRIVACY_HOLD_ZONE
from tests.support.fuzzing import configure_fuzzing, corrupt_bytes
from tests.support.recordings import list_clip_sources, record_frames


def test_corrupt_segment_produces_complete_mp4_or_user_error(encode_test_video, tmp_path):
    path = encode_test_video("moving.mp4", "-g 10", input_options="-f lavfi -i testsrc2=s=96x64:r=10:d=2")
    (segment,) = record_frames(tmp_path / "camera", read_video(path, keep_packets=True))
    (source,) = list_clip_sources([segment])

    @configure_fuzzing(25)
    @given(corrupt_bytes(segment.path.read_bytes()), st.sampled_from([[], [PRIVACY_HOLD_ZONE]]))
    def check_clip(content, zones):
        segment.path.write_bytes(content)
        try:
            mp4 = make_clip(source, zones).mp4
        except UserError:
            return
        assert mp4.index(b"moov") < mp4.index(b"mdat")

    check_clip()
