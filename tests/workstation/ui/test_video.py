"""The WebSocket of live video, and its viewers' queues, without a broker or a browser."""

import asyncio

import pytest

from shared.messages import CameraStatus
from shared.topics import get_video_topic
from shared.video import BatchAssembler, BatchSplitter, VideoBatch
from tests.support.fleet import send_heartbeat
from tests.support.images import make_left_half_zone
from tests.support.live_video import make_video_frame
from tests.support.messages import get_time_at, make_heartbeat
from tests.support.polling import wait_until
from tests.support.workstation import assert_success
from workstation.errors import ConflictError
from workstation.services.cameras.video import VideoSource
from workstation.workers.video import MAX_VIEWER_QUEUE_SECONDS, VideoViewer

GATE_STATUS = CameraStatus(name="Gate", uid="gate", area="Yard", state="online")


@pytest.fixture
def leases(site, monkeypatch):
    """The leases that the workstation publishes for an online camera, Gate."""
    monkeypatch.setattr("workstation.ui.video.LEASE_RENEWAL_INTERVAL_SECONDS", 0.02)
    send_heartbeat(site, GATE_STATUS)
    leases = []
    site.app_state.ingest.video_relay.publish_lease = lambda viewer, lease: leases.append(lease)
    return leases


def deliver_batch(site, node="mast", **fields):
    fragment = BatchSplitter(VideoBatch(**fields)).pop_fragment(10_000)
    site.app_state.ingest.video_relay._handle_fragment(get_video_topic(node), fragment)


def test_viewer_receives_only_its_camera_and_releases_its_lease(site, leases):
    with site.create_logged_in_client("operator").websocket_connect("/cameras/1/video?codec=h264") as socket:
        wait_until(lambda: len(leases) > 1)
        deliver_batch(site, "other", frames=[make_video_frame(1, is_keyframe=True)])
        frames = [make_video_frame(2, is_keyframe=True, camera=name) for name in ("Roof", "Gate")]
        deliver_batch(site, frames=frames)
        assert BatchAssembler().add_fragment(socket.receive_bytes()).frames == frames[1:]
    wait_until(lambda: leases[-1].seconds == 0)
    assert {(lease.id, lease.camera, *lease.codecs) for lease in leases} == {(leases[0].id, "Gate", "h264")}


@pytest.mark.parametrize(
    "reason",
    ["signed out", "upgrade it", "is offline", "private zones", "renamed", "other cameras", "not sent"],
)
def test_video_ends_with_its_reason(site, leases, reason):
    client = site.create_logged_in_client("operator")
    with client.websocket_connect("/cameras/1/video") as socket:
        wait_until(lambda: leases)
        if reason == "signed out":
            client.post("/sign-out")
        elif reason == "upgrade it":
            site.ingest_messages(make_heartbeat("Gate"))
        elif reason == "is offline":
            site.now = get_time_at(60)
        elif reason == "private zones":
            settings = {
                "version": "unset",
                "sensitivity": "normal",
                "zones": [make_left_half_zone("private")],
            }
            assert_success(site.api.put("/api/v1/cameras/1/settings", json=settings))
        elif reason == "renamed":
            send_heartbeat(site, GATE_STATUS.model_copy(update={"name": "Main gate"}))
        elif reason == "other cameras":
            deliver_batch(site, refused=[leases[0].id])
        else:
            socket.send_text("")
        assert reason in socket.receive_text()
    assert leases[-1].seconds == 0


def test_viewer_is_refused_without_a_session_a_camera_or_capacity(site, leases, monkeypatch):
    monkeypatch.setattr("workstation.workers.video.MAX_VIEWERS", 0)
    user_client = site.create_logged_in_client("operator")
    for client, camera_id, reason in [
        (site.create_browser_client(), 1, "You are signed out"),
        (user_client, 2, "There is no such camera"),
        (user_client, 1, "The workstation already sends video to 0 viewers"),
    ]:
        with client.websocket_connect(f"/cameras/{camera_id}/video") as socket:
            assert socket.receive_text() == reason
    assert leases == []


def test_viewer_skips_undecodable_frames_and_fails_when_it_falls_behind():
    async def run_viewer():
        viewer = VideoViewer(VideoSource("mast", "Gate"), ["h264"])
        frames = [
            make_video_frame(1),
            make_video_frame(2, is_keyframe=True, codec="hevc"),
            make_video_frame(3, is_keyframe=True),
            make_video_frame(4),
            make_video_frame(6),
            make_video_frame(7),
        ]
        viewer.add_batch(VideoBatch(frames=frames), 0)
        assert [frame.sequence for frame in (await viewer.pop_batch()).frames] == [3, 4]
        assert viewer.renew_lease().keyframe_number == 1
        viewer.add_batch(VideoBatch(frames=[make_video_frame(8, is_keyframe=True)]), 10)
        assert viewer.renew_lease().keyframe_number == 1
        viewer.add_batch(VideoBatch(frames=[make_video_frame(9)]), 10.1 + MAX_VIEWER_QUEUE_SECONDS)
        with pytest.raises(ConflictError, match="too slow"):
            await viewer.pop_batch()

    asyncio.run(run_viewer())


def test_cancellation_during_disconnect_is_not_an_error(site, leases):
    """The test client cancels the handler right after it disconnects."""
    client = site.create_logged_in_client("operator")
    for _ in range(20):
        leases.clear()
        with client.websocket_connect("/cameras/1/video"):
            wait_until(lambda: leases)
        assert leases[-1].seconds == 0
