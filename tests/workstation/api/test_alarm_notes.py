"""A note is stored even if the action that carries it conflicts."""

import pytest

from tests.support.messages import make_event


@pytest.mark.parametrize(
    ("path", "fields", "expected_status"),
    [("1/acknowledge", {}, 409), ("1/close", {"outcome": "drone"}, 409), ("acknowledge", {"ids": [1]}, 200)],
)
def test_note_of_second_user_is_stored_once(site, path, fields, expected_status):
    site.replay_events(make_event(0))
    site.post_json("alarms/1/close", outcome="bird")
    second_client = site.create_key_client("administrator", name="Gatehouse")
    for _ in range(2):
        response = second_client.post(f"/api/v1/alarms/{path}", json=fields | {"note": "Patrol sent"})
        assert (response.status_code, "Your note was added" in response.text) == (expected_status, True)
    notes = [
        entry["by"] for entry in site.list_items("alarms/1/timeline") if entry["detail"] == "Patrol sent"
    ]
    alarm = site.get_alarm()
    assert (notes, alarm["acknowledged_by"], alarm["outcome"]) == (["Gatehouse"], "Control room", "bird")
