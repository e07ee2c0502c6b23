"""The pages' WebSocket, without a browser."""

import asyncio
import json

import pytest
from starlette.websockets import WebSocketDisconnect

from shared.media import Preview
from shared.topics import get_previews_topic
from tests.support.messages import START_TIME, get_time_at, make_event, make_heartbeat, make_jpeg
from tests.support.polling import wait_until
from workstation.schemas.authorization import Role
from workstation.workers.broadcaster import ClientConnection, PageUpdate, RenderKey


def receive_next_message(socket, frame_type):
    while not (content := socket.receive().get(frame_type)):
        pass
    return content


def test_client_receives_only_subscribed_previews_until_disconnect(site):
    site.ingest_messages(make_heartbeat("Gate", "Roof"))
    preview_router = site.app_state.preview_router
    with site.create_logged_in_client("operator").websocket_connect("/live?part=wall") as socket:
        socket.send_json({"cameras": [2, 99]})
        assert wait_until(preview_router.get_requested_widths) == {2: 640}
        for node, camera, gray_level in [("other", "Roof", 1), ("mast", "Gate", 2), ("mast", "Roof", 3)]:
            preview = Preview(
                camera=camera,
                time=START_TIME,
                sent_at=get_time_at(2),
                width=9,
                height=9,
                jpeg=make_jpeg(gray_level),
            )
            assert preview_router.route_preview(get_previews_topic(node), preview.encode())
        metadata, _, jpeg = receive_next_message(socket, "bytes").partition(b"\n")
    assert (json.loads(metadata)["camera"], json.loads(metadata)["age"], jpeg) == (2, 2, make_jpeg(3))
    assert wait_until(lambda: not preview_router.get_requested_widths())
    assert not preview_router.route_preview(get_previews_topic("mast"), b"{")


def test_sound_follows_highest_priority_alarm(site):
    def wait_for_sound(sound):
        assert wait_until(lambda: json.loads(receive_next_message(socket, "text"))["sound"] == sound)

    site.ingest_messages(make_heartbeat("Gate"))
    with site.create_logged_in_client().websocket_connect("/live") as socket:
        site.advance_clock_to(get_time_at(20))
        wait_for_sound("fault")
        site.replay_events(make_event(21))
        wait_for_sound("alarm")
        site.advance_clock_to(get_time_at(141))
        wait_for_sound("escalated")
        site.post_json("alarms/acknowledge", ids=[1, 2])
        wait_for_sound(None)


@pytest.mark.parametrize("message", [{"text": "{"}, {"bytes": b"{}"}, {"text": '{"cameras": [0]}'}])
def test_invalid_message_closes_socket(site, message):
    with (
        site.create_logged_in_client().websocket_connect("/live") as socket,
        pytest.raises(WebSocketDisconnect) as disconnect,
    ):
        socket.send({"type": "websocket.receive", **message})
        for _ in range(30):
            socket.receive_json()
    assert disconnect.value.code == 1008


def test_slow_client_receives_latest_update_before_latest_frame():
    async def enqueue_and_drain():
        client = ClientConnection(RenderKey(None, None, Role.OPERATOR))
        for frame in (b"old", b"new"):
            client.enqueue_frame(1, frame)
        await asyncio.sleep(0)
        for change_number in (1, 3, 2):
            client.enqueue_update(PageUpdate(change_number, f"update {change_number}"))
        return [await client.get_next_message(), await client.get_next_message()]

    assert asyncio.run(enqueue_and_drain()) == ["update 3", b"new"]
