"""The fault run's acknowledgement check accepts documented reopenings, and detects a loss."""

import pytest
from sqlalchemy import text

from tests.support.faults.invariants import (
    find_lost_acknowledgements,
    list_reopening_causes,
    load_alarm_histories,
)
from tests.support.messages import get_time_at, make_event
from workstation.db.models.alarms import Alarm
from workstation.services.alarms.reopening import reopen_alarm


@pytest.fixture(autouse=True)
def acknowledged_alarm(site):
    site.ingest_messages(make_event(0))
    site.post_json("alarms/1/acknowledge")


def find_losses(site, acknowledged_ids):
    with site.database.open_read_session() as session:
        return find_lost_acknowledgements(session, acknowledged_ids)


def list_causes(site):
    with site.database.open_read_session() as session:
        return list_reopening_causes(load_alarm_histories(session)[1])


def test_reopening_for_new_object_is_accepted_but_second_acknowledgement_must_be_stored(site):
    site.now = get_time_at(10)
    site.ingest_messages(make_event(10, track_prefix="another"))
    assert list_causes(site) == ["new object"]
    assert find_losses(site, [1]) == set()
    assert find_losses(site, [1, 1]) == {1}
    site.post_json("alarms/1/acknowledge")
    assert find_losses(site, [1, 1]) == set()


def test_reopening_for_backlog_is_accepted(site):
    site.advance_clock_to(get_time_at(40))
    site.ingest_messages(make_event(25))
    assert list_causes(site) == ["backlog"]
    assert find_losses(site, [1]) == set()


def test_reopening_without_cause_is_a_loss(site):
    with site.database.begin_write_transaction() as session:
        alarm = session.get(Alarm, 1)
        alarm.revision += 1
        reopen_alarm(session, alarm, site.now)
    assert find_losses(site, [1]) == {1}


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE alarms SET acknowledged_by = NULL",
        "DELETE FROM changes WHERE what = 'acknowledged'",
    ],
)
def test_missing_record_of_acknowledgement_is_a_loss(site, statement):
    assert find_losses(site, [1]) == set()
    with site.database.begin_write_transaction() as session:
        session.execute(text(statement))
    assert find_losses(site, [1]) == {1}
