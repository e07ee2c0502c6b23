"""An outage stays in the coverage statistics however it ends."""

import pytest

from tests.support.messages import get_time_at, make_heartbeat


@pytest.mark.parametrize(
    "end_outage",
    [
        pytest.param(lambda site: site.ingest_messages(make_heartbeat("Roof")), id="other camera"),
        pytest.param(lambda site: site.ingest_messages(make_heartbeat()), id="no camera"),
        pytest.param(lambda site: site.ingest_messages(make_heartbeat("Gate", state="ended")), id="ended"),
        pytest.param(lambda site: site.api.delete("/api/v1/nodes/1"), id="node removed"),
    ],
)
def test_outage_is_recorded_once_when_camera_does_not_return(site, end_outage):
    site.ingest_messages(make_heartbeat("Gate"))
    for second in (300, 302):
        site.now = get_time_at(second)
        end_outage(site)
    coverage = site.api.get("/api/v1/statistics").json()["coverage"]
    assert coverage["blind_seconds"] == [["Gate", 300]]
    assert [(gap["cause"], gap["ended_at"]) for gap in coverage["gaps"]] == [
        ("silent", "2027-01-02T03:05:00Z")
    ]
