"""Queries that run all the time must not read the whole alarm history."""

import re

import pytest
from sqlalchemy import event

from tests.support.messages import get_time_at, make_event
from workstation.schemas.outputs.filters import OutputFilter
from workstation.services.dashboard import load_dashboard_state
from workstation.services.monitoring import render_site_metrics
from workstation.services.outputs.relays import find_unacknowledged_alarm
from workstation.services.retention.thinning import list_thinnable_alarms

# A scan without an index, or through one that holds every alarm.
HISTORY_SCAN_PATTERN = re.compile(r"SCAN alarms( USING .*ix_alarms_.*)?$|.*ix_alarms_kind_started_at")
READERS = {
    "dashboard": lambda site, session: load_dashboard_state(session, health_problems=[], now=site.now),
    "metrics": lambda site, session: render_site_metrics(session, site.now),
    "relay": lambda site, session: find_unacknowledged_alarm(session, 1, OutputFilter(kinds=["drone"])),
    "thinning": lambda site, session: list_thinnable_alarms(site.database, site.now),
}


@pytest.mark.parametrize("reader_name", READERS)
def test_frequent_query_does_not_scan_the_alarm_history(site, reader_name):
    site.ingest_messages(make_event(0))
    site.advance_clock_to(get_time_at(600))  # The alarm is cleared, and still unacknowledged.
    plans = []

    def record_plan(connection, cursor, statement, parameters, *_):
        # The latest acknowledged alarms are read in id order, up to a limit.
        if statement.startswith("SELECT") and "acknowledged_at IS NOT NULL" not in statement:
            rows = cursor.connection.execute(f"EXPLAIN QUERY PLAN {statement}", parameters)
            plans.extend(row[3] for row in rows)

    with site.database.open_read_session() as session:
        event.listen(session.get_bind(), "before_cursor_execute", record_plan)
        READERS[reader_name](site, session)
    assert any("alarms" in plan for plan in plans)
    assert list(filter(HISTORY_SCAN_PATTERN.match, plans)) == []
