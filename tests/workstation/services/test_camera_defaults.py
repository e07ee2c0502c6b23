"""The settings of a camera that has been configured only on its node."""

from tests.support.messages import make_heartbeat


def test_first_settings_start_from_sensitivity_of_node(site):
    site.ingest_messages(make_heartbeat("Gate", default_sensitivity="high"))
    assert site.api.get("/api/v1/cameras/1/settings").json()["sensitivity"] == "high"
    assert '<option value="high" selected>' in site.create_logged_in_client().get("/cameras/1").text
