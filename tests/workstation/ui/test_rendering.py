"""Properties of all templates: no database access, and display labels in place of stored values."""

import traceback

from sqlalchemy import Engine, event

from tests.support.messages import make_event, make_heartbeat
from tests.support.outputs import HttpReceiver


def test_templates_execute_no_sql(site):
    site.ingest_messages(make_heartbeat("Gate"), make_event(0))
    site.post_json("suppressions/shelves", camera_id=1, reason="Cleaning", minutes=15)
    with HttpReceiver() as receiver:
        site.post_json("outputs", name="Pager", target={"kind": "webhook", "url": receiver.url})
    browser = site.create_logged_in_client()
    paths = [
        "/",
        "/wall",
        "/map",
        "/map/plan",
        "/coverage",
        "/history",
        "/alarms/1",
        "/charts",
        "/suppressions",
    ]
    paths += ["/cameras", "/cameras/1", "/cameras/1/placement", "/password", "/people", "/keys", "/nodes"]
    paths += ["/outputs", "/outputs/1", "/site", "/audit", "/api/v1/alarms/1/export.zip"]
    calling_files = set()

    def record_calling_files(*_):
        calling_files.update(frame.f_code.co_filename for frame, _ in traceback.walk_stack(None))

    event.listen(Engine, "before_cursor_execute", record_calling_files)
    try:
        assert [path for path in paths if browser.get(path).status_code != 200] == []
    finally:
        event.remove(Engine, "before_cursor_execute", record_calling_files)
    assert any(name.endswith("page_queries.py") for name in calling_files)
    assert [name for name in calling_files if name.endswith(".html")] == []


def test_nodes_page_shows_online_state_and_short_provider_name(site):
    site.ingest_messages(make_heartbeat("Gate").model_copy(update={"provider": "CPUExecutionProvider"}))
    page = site.create_logged_in_client().get("/nodes").text
    assert "● Online" in page
    assert ">CPU</td>" in page


def test_integrator_role_is_labelled_viewer(site):
    page = site.create_logged_in_client("integrator").get("/").text
    assert ">Viewer</span>" in page
    assert "integrator" not in page
