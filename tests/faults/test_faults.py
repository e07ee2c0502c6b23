"""Short fault-injection runs. benchmarks/faults.py does the long run."""

from contextlib import closing

import pytest
from sqlalchemy import text

from tests.support.faults.harness import FaultHarness
from tests.support.faults.injection import run_fault_injection
from tests.support.faults.invariants import collect_journal_entries, find_invariant_violations
from tests.support.postgres import PostgresServer
from workstation.db.database import Database


@pytest.fixture
def dedicated_postgres(find_executable):
    """Yield a PostgreSQL server that no other test uses, since this one kills it."""
    find_executable("mosquitto")
    with PostgresServer(find_executable("initdb")) as server:
        yield server


def test_faults_cause_no_data_loss_with_mosquitto_and_postgresql(tmp_path, dedicated_postgres):
    with FaultHarness(tmp_path, dedicated_postgres, node_count=2) as harness:
        fault_counts, acknowledged_ids = run_fault_injection(harness, fault_count=8, event_count=100, seed=1)
        assert (
            len(fault_counts) == 8
            and acknowledged_ids
            and len(collect_journal_entries(harness, "recorded", "event")) >= 100
        )
        assert find_invariant_violations(harness, acknowledged_ids) == {}


def test_faults_cause_no_data_loss_with_embedded_stack_and_checker_detects_loss(tmp_path):
    with FaultHarness(tmp_path, node_count=2) as harness:
        fault_counts, acknowledged_ids = run_fault_injection(harness, fault_count=5, event_count=100, seed=1)
    assert (
        len(fault_counts) == 5
        and acknowledged_ids
        and len(collect_journal_entries(harness, "recorded", "event")) >= 100
    )
    assert find_invariant_violations(harness, acknowledged_ids) == {}

    truncated_path, deleted_path, *_ = harness.settings.evidence_dir.glob("*/*.jpg")
    truncated_path.write_bytes(truncated_path.read_bytes()[:100])
    deleted_path.unlink()
    with (
        closing(Database(harness.settings.resolved_database_url)) as database,
        database.begin_write_transaction() as session,
    ):
        session.execute(
            text("DELETE FROM events WHERE id = (SELECT min(id) FROM events WHERE drone_count = 0)")
        )
        acknowledged_query = text("SELECT id FROM alarms WHERE acknowledged_by IS NOT NULL")
        alarm_id = min(set(session.scalars(acknowledged_query)) & set(acknowledged_ids))
        session.execute(text(f"UPDATE alarms SET acknowledged_by = NULL WHERE id = {alarm_id}"))
    violation_counts = {
        kind: len(violations)
        for kind, violations in find_invariant_violations(harness, acknowledged_ids).items()
    }
    assert violation_counts == {
        "events lost": 1,
        "files missing": 1,
        "files corrupt": 1,
        "acknowledgements lost": 1,
    }
