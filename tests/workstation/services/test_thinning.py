"""The bound on what one alarm stores."""

from datetime import timedelta
from itertools import pairwise

import pytest
from sqlalchemy import func, select

from shared.media import chunks_of
from tests.support.messages import add_drop, get_time_at, make_event
from tests.support.workstation import assert_success, on_both_databases
from workstation.db.models.changes import AlarmChange
from workstation.db.models.detections import EventRecord
from workstation.services.evidence import file_store
from workstation.services.retention import thinning
from workstation.services.retention.sweep import RetentionEnforcer
from workstation.services.retention.thinning import LinkedEvent, select_surplus_events

DAY_SECONDS = 86400


def test_kept_events_are_bounded_and_span_an_alarm_of_ten_days():
    kept_events, sighting_time = [], get_time_at(50_000)
    for day in range(10):
        for second in range(day * DAY_SECONDS, (day + 1) * DAY_SECONDS, 20):
            time = get_time_at(second)
            kept_events.append(LinkedEvent(second, 1, time, time, second % 40 == 0, second % 120 == 0))
        surplus_ids = set(select_surplus_events(kept_events, sighting_times=[sighting_time], now=time))
        kept_events = [event for event in kept_events if event.id not in surplus_ids]
        assert len(kept_events) < 350
    old_events = [event for event in kept_events if time - event.seen_at > timedelta(hours=2)]
    assert 10 <= sum(event.has_clip for event in old_events) <= thinning.MAX_CLIPS_PER_CAMERA + 2
    kept_ids = [event.id for event in kept_events]
    assert {0, 20, 100, 50_000, 50_020, second - 100, second} <= set(kept_ids)
    assert max(later - earlier for earlier, later in pairwise(kept_ids)) < DAY_SECONDS / 4


@pytest.fixture
def record_long_alarm(site, monkeypatch):
    """Return a function that records 10 minutes of one drone, with limits scaled down to match."""
    monkeypatch.setattr(file_store, "MIN_ORPHAN_AGE_SECONDS", -60)
    monkeypatch.setattr(thinning, "MAX_UNTHINNED_SIZE", 20)
    monkeypatch.setattr(thinning, "MAX_SAMPLES_PER_CAMERA", 4)
    monkeypatch.setattr(thinning, "MAX_CLIPS_PER_CAMERA", 1)
    monkeypatch.setattr(thinning, "FULL_DETAIL_DURATION", timedelta(seconds=20))

    def record_events():
        for second in range(0, 601, 20):
            site.replay_events(event := make_event(second))
            if second % 200 == 0:
                site.ingest_messages(*chunks_of(b"clip %d" % second, event=event.id, now=site.now))

    return record_events


def run_retention_at(site, seconds):
    site.advance_clock_to(get_time_at(seconds))
    list(RetentionEnforcer(site.database, site.app_state.evidence_store).run_pass(site.now))


def count_rows(site, model):
    with site.database.open_read_session() as session:
        return session.scalar(select(func.count()).select_from(model))


@on_both_databases
def test_long_alarm_is_thinned_with_its_files_and_timeline_says_so(site, record_long_alarm):
    record_long_alarm()
    run_retention_at(site, 7200)
    alarm = site.get_alarm()
    run_retention_at(site, 7260)

    assert site.get_alarm() == alarm
    assert (alarm["started_at"], alarm["last_seen_at"]) == ("2027-01-02T03:00:00Z", "2027-01-02T03:10:00Z")
    evidence = site.list_items("alarms/1/evidence")
    snapshot_times = [item["time"][14:19] for item in evidence if item["kind"] == "snapshot"]
    assert snapshot_times == ["00:00", "00:20", "04:20", "08:40", "09:40", "10:00"]
    assert count_rows(site, EventRecord) == 6
    assert sum(item["kind"] == "clip" for item in evidence) == 2
    assert {path.stem for path in site.settings.evidence_dir.glob("*/*")} == {
        item["sha256"] for item in evidence
    }
    assert site.api.get("/api/v1/alarms/1/export.zip").is_success
    assert site.create_logged_in_client().get("/alarms/1").text.count("Thinned") == 1


def test_thinning_keeps_drop(site, record_long_alarm):
    record_long_alarm()
    site.ingest_messages(add_drop(make_event(330)))
    run_retention_at(site, 7200)
    assert count_rows(site, EventRecord) < 10
    assert [mark["time"][14:21] for mark in site.list_items("alarms/1/marks") if mark["kind"] == "drop"] == [
        "05:29.5"
    ]


def test_retained_alarm_is_not_thinned(site, record_long_alarm):
    record_long_alarm()
    assert_success(site.api.put("/api/v1/alarms/1/keep", json={"keep": True}))
    run_retention_at(site, 7200)
    assert count_rows(site, EventRecord) == 31


def test_continued_changes_outlast_the_feed_guarantee_and_no_longer(site, record_long_alarm):
    record_long_alarm()
    run_retention_at(site, 25 * 3600 + 300)
    with site.database.open_read_session() as session:
        query = select(func.min(AlarmChange.time)).group_by(AlarmChange.change_type)
        assert session.scalar(query.having(AlarmChange.change_type == "continued")) == get_time_at(300)
        assert session.scalar(query.having(AlarmChange.change_type == "raised")) == get_time_at(0)
