"""Tests that the workstation keeps private zones through renames, foreign settings and queued events."""

import pytest
from sqlalchemy import select

from edge_node.daemon.commands import CommandHandler
from shared.commands import CameraSettings, Zone
from shared.media import chunks_of
from shared.messages import CameraStatus, Heartbeat
from shared.privacy import PRIVACY_HOLD_ZONE, compute_mask_digest
from tests.support.images import (
    decode_gray_frames,
    decode_gray_jpeg,
    is_only_left_half_black,
    make_left_half_zone,
)
from tests.support.messages import START_TIME, get_time_at, make_event
from tests.support.workstation import assert_success, on_both_databases
from workstation.db.models.evidence import Clip
from workstation.services.cameras.commands import build_pending_commands

LEFT_MASK = make_left_half_zone("private") | {"name": "Left"}
TOP_MASK = {"kind": "private", "name": "Top", "points": [(0, 0), (1, 0), (1, 0.1)]}


def send_heartbeat(site, *uids_and_names, **fields):
    cameras = [
        CameraStatus(uid=uid, name=name, area="Yard", state="online", **fields)
        for uid, name in uids_and_names
    ]
    site.ingest_messages(Heartbeat(sent_at=START_TIME, cameras=cameras))


def get_settings(site, camera_id=1):
    return assert_success(site.api.get(f"/api/v1/cameras/{camera_id}/settings"))


def save_zones(site, *zones):
    body = {"version": get_settings(site)["version"], "sensitivity": "normal", "zones": zones}
    return assert_success(site.api.put("/api/v1/cameras/1/settings", json=body))["version"]


def list_commands(site):
    with site.database.open_read_session() as session:
        return [
            commands for _, commands in build_pending_commands(session, requested_widths={}, now=site.now)
        ]


def get_names_by_id(site):
    return {camera["id"]: camera["name"] for camera in site.list_items("cameras")}


@on_both_databases
def test_renamed_camera_keeps_id_settings_and_events(site):
    send_heartbeat(site, (None, "Gate"), (None, "Roof"))  # From version 0.1.0.
    send_heartbeat(site, ("a", "Gate"), ("b", "Roof"))
    save_zones(site, LEFT_MASK)
    site.ingest_messages(make_event(0, camera="North", camera_uid="a"))
    send_heartbeat(site, ("a", "North"), ("b", "Roof"))
    site.ingest_messages(make_event(1, camera="Gate", camera_uid="a"))
    assert get_names_by_id(site) == {1: "North", 2: "Roof"}
    send_heartbeat(site, ("a", "Roof"), ("b", "North"))
    assert get_names_by_id(site) == {1: "Roof", 2: "North"}
    send_heartbeat(site, ("a", "North"), ("c", "Roof"))
    assert get_names_by_id(site) == {1: "North", 3: "Roof"}
    ((settings,),) = [commands.settings for commands in list_commands(site)]
    assert (settings.camera, settings.zones[0].name) == ("North", "Left")


@pytest.mark.parametrize("camera_uid", [None, "a"])
def test_snapshot_queued_before_mask_is_stored_masked(site, camera_uid):
    send_heartbeat(site, (camera_uid, "Gate"))
    save_zones(site, LEFT_MASK)
    site.now = get_time_at(150)
    site.ingest_messages(make_event(150, camera_uid=camera_uid))
    assert is_only_left_half_black(decode_gray_jpeg(site.api.get(site.get_alarm()["snapshot_url"]).content))


def test_foreign_settings_are_merged_and_never_overwritten_unasked(site):
    send_heartbeat(site, ("a", "Gate"))
    save_zones(site, LEFT_MASK, make_left_half_zone("ignore"))
    send_heartbeat(site, ("a", "Gate"), settings_version="newer")
    assert_success(site.api.put("/api/v1/areas/1", json={"name": "Renamed"}))
    assert site.list_items("cameras")[0]["settings"] == "foreign"
    (request,) = list_commands(site)
    assert (request.settings, request.settings_requests) == ([], ["Gate"])

    report = CameraSettings(camera="Gate", version="newer", sensitivity="high", zones=[TOP_MASK])
    send_heartbeat(site, ("a", "Gate"), settings_version="newer", settings=report.model_dump(mode="json"))
    ((settings,),) = [commands.settings for commands in list_commands(site)]
    assert (settings.sensitivity, [zone.name for zone in settings.zones]) == ("high", ["Top", "Left"])


def test_saving_replaces_foreign_settings_and_each_intermediate_version(site):
    send_heartbeat(site, ("a", "Gate"), settings_version="newer")
    intermediate_version, last_version = save_zones(site, LEFT_MASK), save_zones(site)
    for version in ("newer", intermediate_version):
        send_heartbeat(site, ("a", "Gate"), settings_version=version)
        assert list_commands(site)[0].settings[0].version == last_version


def test_privacy_hold_appears_in_settings_and_on_pages(site):
    report = CameraSettings(camera="Gate", version="held", zones=[PRIVACY_HOLD_ZONE, LEFT_MASK])
    send_heartbeat(
        site,
        ("a", "Gate"),
        settings_version="held",
        privacy_hold=True,
        settings=report.model_dump(mode="json"),
    )
    (camera,) = site.list_items("cameras")
    assert (camera["privacy_hold"], camera["settings"]) == (True, "applied")
    assert [zone["name"] for zone in get_settings(site)["zones"]] == ["Privacy hold", "Left"]
    assert "Privacy hold" in site.create_logged_in_client().get("/cameras").text


def send_clip(site, **fields):
    """Send a clip of one chunk. Return whether it got a receipt, and whether a clip is stored."""
    (chunk,) = chunks_of(b"mp4", event="alert", now=START_TIME)
    receipt = site.ingest_messages(chunk.model_copy(update=fields))
    with site.database.open_read_session() as session:
        return bool(receipt and receipt.committed), session.scalar(select(Clip.id)) is not None


@pytest.mark.parametrize("old_zones", [[], [Zone(**TOP_MASK)]])
def test_clip_gets_no_receipt_until_it_has_the_current_masks(site, old_zones):
    send_heartbeat(site, ("a", "Gate"))
    save_zones(site, LEFT_MASK)
    assert send_clip(site, camera_uid="a", mask_digest=compute_mask_digest(old_zones)) == (False, False)
    assert site.ingest_messages(make_event(0, camera_uid="a")).committed
    current_digest = compute_mask_digest(list_commands(site)[0].settings[0].zones)
    assert send_clip(site, camera_uid="a", mask_digest=current_digest) == (True, True)


def test_clip_of_another_camera_is_stored(site):
    send_heartbeat(site, ("a", "Gate"), ("b", "Roof"))
    save_zones(site, LEFT_MASK)
    assert send_clip(site, camera_uid="b") == (True, True)


@pytest.mark.parametrize(
    ("camera", "is_clip_first", "is_masked"),
    [("Gate", False, True), ("Roof", False, False), ("Gate", True, True)],
)
def test_clip_from_version_0_1_0_is_masked_at_the_workstation(
    site, encode_test_video, camera, is_clip_first, is_masked
):
    send_heartbeat(site, (None, "Gate"), (None, "Roof"))
    save_zones(site, LEFT_MASK)
    mp4 = encode_test_video("a.mp4", "", "-f lavfi -i color=white:s=640x360:r=10:d=0.5").read_bytes()
    event = make_event(0, camera=camera)
    (chunk,) = chunks_of(mp4, event=event.id, now=START_TIME)
    for message in (chunk, event) if is_clip_first else (event, chunk):
        assert site.ingest_messages(message).committed == [message.id]
    images = decode_gray_frames(site.api.get(site.get_alarm()["clip_url"]).content)
    assert [is_only_left_half_black(image) for image in images] == [is_masked] * 5


def test_clip_from_version_0_1_0_is_discarded_if_it_cannot_be_masked(site):
    send_heartbeat(site, (None, "Gate"))
    save_zones(site, LEFT_MASK)
    assert send_clip(site) == (True, False)


def test_unmasked_clip_of_removed_camera_is_discarded(site):
    send_heartbeat(site, ("a", "Gate"))
    save_zones(site, LEFT_MASK)
    send_heartbeat(site, ("b", "Roof"))
    assert send_clip(site, camera_uid="a") == (True, False)


def test_pending_settings_reach_their_camera_after_names_are_swapped(site, tmp_path):
    send_heartbeat(site, ("a", "Gate"), ("b", "Roof"))
    save_zones(site, LEFT_MASK)
    (commands,) = list_commands(site)
    handlers = [CommandHandler("Roof", tmp_path, "a"), CommandHandler("Gate", tmp_path, "b")]
    for handler in handlers:
        handler.apply_commands(commands, 0)
    assert [len(handler.runtime_config.zones) for handler in handlers] == [1, 0]
