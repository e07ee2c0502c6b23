"""An HTTP output's `camera_ids` follows the renames of its cameras."""

import pytest

from shared.messages import CameraStatus
from tests.support.fleet import send_heartbeat
from tests.support.messages import make_event
from tests.support.outputs import OutputDriver
from tests.support.workstation import WorkstationFixture, assert_success
from workstation.db.secret_key import SECRET_KEY_FILENAME


def report_names(site, *names, node="mast"):
    """Send a heartbeat whose cameras have the `uid` of their index."""
    statuses = [
        CameraStatus(name=name, uid=f"camera-{index}", area="Yard", state="online")
        for index, name in enumerate(names)
    ]
    send_heartbeat(site, *statuses, node=node)


def get_camera_ids(output):
    return output.details["options"]["camera_ids"]


@pytest.fixture
def output(site, http_receiver):
    report_names(site, "Gate", "Roof")
    camera_ids = {"Gate": "1", "Roof": "2"}
    return OutputDriver(
        site, {"kind": "http", "url": http_receiver.url + "/{{camera}}", "camera_ids": camera_ids}
    )


def test_queued_and_later_alarms_use_the_id_of_a_renamed_camera(site, output, http_receiver):
    output.send_test_notification()
    site.replay_events(make_event(0, camera="Gate", camera_uid="camera-0", area="Yard"))
    assert_success(site.api.patch("/api/v1/cameras/1", json={"name": "North"}))
    site.replay_events(make_event(600, camera="North", camera_uid="camera-0", area="Yard", track_prefix="b"))
    output.flush_queue()
    assert get_camera_ids(output) == {"North": "1", "Roof": "2"}
    drone_deliveries = [entry for entry in output.deliveries if entry["summary"].startswith("Drone")]
    assert [entry["detail"] for entry in drone_deliveries] == ["Sent for North"] * 2
    assert [request.path.rpartition("/")[2] for request in http_receiver.requests[:2]] == ["1", "1"]


@pytest.mark.parametrize(
    ("names", "other_node_names", "expected_ids"),
    [
        (["North", "Roof"], [], {"North": "1", "Roof": "2"}),
        (["Roof", "Gate"], [], {"Roof": "1", "Gate": "2"}),
        (["Roof"], [], {"Roof": "1"}),
        (["North", "Roof"], ["Gate"], {"Gate": "1", "North": "1", "Roof": "2"}),
    ],
    ids=["rename", "swap", "name of a removed camera", "name on two nodes"],
)
def test_entries_follow_renames_in_a_heartbeat(site, output, names, other_node_names, expected_ids):
    report_names(site, *other_node_names, node="tower")
    report_names(site, *names)
    assert get_camera_ids(output) == expected_ids


def test_rename_is_stored_without_the_secret_key(site, output):
    (site.settings.data_dir / SECRET_KEY_FILENAME).unlink()
    restarted_site = WorkstationFixture(site.settings)
    report_names(restarted_site, "North", "Roof")
    assert [camera["name"] for camera in restarted_site.list_items("cameras")] == ["North", "Roof"]
    restarted_site.database.close()
