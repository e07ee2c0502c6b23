"""Durability checks that compare the nodes' journals and the API's responses with the stored data."""

import hashlib
from collections import Counter, defaultdict
from contextlib import closing, contextmanager
from itertools import pairwise

from sqlalchemy import select, text

from tests.support.faults.node import read_journal
from workstation.db.database import Database
from workstation.db.models.changes import AlarmChange
from workstation.schemas.changes import ChangeType, deserialize_alarm

EVENTS_QUERY = "SELECT uid, (SELECT count(*) FROM detections WHERE event_id = events.id) FROM events"
SNAPSHOTS_QUERY = "SELECT uid, sha256, crop_sha256 FROM snapshots JOIN events ON events.id = event_id"
DRONE_EVENTS_WITHOUT_ALARM_QUERY = (
    "SELECT uid FROM events WHERE drone_count > 0 AND id NOT IN (SELECT event_id FROM alarm_events)"
)
AUDITED_ACKNOWLEDGEMENTS_QUERY = "SELECT alarm_id FROM audit_entries WHERE action = 'alarm.acknowledged'"


def collect_journal_entries(harness, stage, kind):
    """Return all nodes' journal entries by id, for `stage` (started, recorded) and `kind` (event, clip)."""
    entries = (entry for node in harness.nodes for entry in read_journal(node.directory))
    return {entry["id"]: entry for entry in entries if entry.get(stage) == kind}


@contextmanager
def open_site_session(harness):
    with (
        closing(Database(harness.settings.resolved_database_url)) as database,
        database.open_read_session() as session,
    ):
        yield session


def load_alarm_histories(session):
    """Return, by alarm id, each change's type and the alarm just after it, in commit order."""
    histories = defaultdict(list)
    for change in session.scalars(select(AlarmChange).order_by(AlarmChange.number)):
        histories[change.alarm_id].append((change.change_type, deserialize_alarm(change.alarm)))
    return histories


def list_reopening_causes(history):
    """Return the cause of each change in `history` that removes an acknowledgement; None if it has none."""
    return [
        _get_reopening_cause(before, after) if change_type == ChangeType.REOPENED else None
        for (_, before), (change_type, after) in pairwise(history)
        if before.acknowledged_by and not after.acknowledged_by
    ]


def _get_reopening_cause(before, after):
    """Return a documented cause that the synthetic events, with one simulated drone each, can produce."""
    if after.revision > before.revision + 1:  # The reopening itself adds 1, and so does each new object.
        return "new object"
    if (before.state, after.state) == ("cleared", "ongoing") and after.last_seen_at > before.last_seen_at:
        return "backlog"
    return None


def find_lost_acknowledgements(session, acknowledged_ids):
    """Return the ids of the alarms that lost an acknowledgement. `acknowledged_ids` has an id for each one.

    Every acknowledgement must be in the change log and the audit log. It must still be set, unless the change
    log records a reopening with a cause.
    """
    histories = load_alarm_histories(session)
    audit_counts = Counter(session.scalars(text(AUDITED_ACKNOWLEDGEMENTS_QUERY)))
    acknowledger_names = dict(session.execute(text("SELECT id, acknowledged_by FROM alarms")).all())

    def is_intact(alarm_id, expected_count):
        history = histories[alarm_id]
        change_count = sum(change_type == ChangeType.ACKNOWLEDGED for change_type, _ in history)
        return (
            min(change_count, audit_counts[alarm_id]) >= expected_count
            and all(list_reopening_causes(history))
            and acknowledger_names[alarm_id] == history[-1][1].acknowledged_by
        )

    return {
        alarm_id for alarm_id, count in Counter(acknowledged_ids).items() if not is_intact(alarm_id, count)
    }


def count_reopenings(harness):
    """Return the number of removed acknowledgements by cause."""
    with open_site_session(harness) as session:
        histories = load_alarm_histories(session).values()
    return Counter(cause or "no cause" for history in histories for cause in list_reopening_causes(history))


def find_invariant_violations(harness, acknowledged_ids):
    """Return the affected identifiers by kind of violation. The result is empty if all invariants hold."""
    with open_site_session(harness) as session:
        lost_acknowledgement_ids = find_lost_acknowledgements(session, acknowledged_ids)
        event_rows, snapshot_rows, clip_rows, unlinked_event_rows, change_rows = (
            session.execute(text(query)).all()
            for query in (
                EVENTS_QUERY,
                SNAPSHOTS_QUERY,
                "SELECT event_uid, sha256 FROM clips",
                DRONE_EVENTS_WITHOUT_ALARM_QUERY,
                "SELECT number FROM changes ORDER BY number",
            )
        )
    recorded_events = collect_journal_entries(harness, "recorded", "event")
    started_events = collect_journal_entries(harness, "started", "event")
    row_counts = Counter(uid for uid, _ in event_rows)
    referenced_files = {(uid, sha256) for uid, *hashes in snapshot_rows + clip_rows for sha256 in hashes}
    expected_entries = [
        *recorded_events.values(),
        *collect_journal_entries(harness, "recorded", "clip").values(),
    ]
    evidence_paths = [path for path in harness.settings.evidence_dir.glob("*/*") if path.suffix != ".partial"]
    violations = {
        "events lost": recorded_events.keys() - row_counts.keys(),
        "events stored twice": {uid for uid, row_count in row_counts.items() if row_count > 1},
        "events with wrong detection count": {
            uid
            for uid, detection_count in event_rows
            if started_events.get(uid, {}).get("detections") != detection_count
        },
        "drone events without alarm": set(unlinked_event_rows),
        "evidence lost": {(entry["id"], sha256) for entry in expected_entries for sha256 in entry["files"]}
        - referenced_files,
        "files missing": {sha256 for _, sha256 in referenced_files} - {path.stem for path in evidence_paths},
        "files corrupt": {
            path.name for path in evidence_paths if hashlib.sha256(path.read_bytes()).hexdigest() != path.stem
        },
        "acknowledgements lost": lost_acknowledgement_ids,
        "gaps in change log": set(range(1, len(change_rows) + 1)) - {number for (number,) in change_rows},
    }
    return {kind: sorted(identifiers) for kind, identifiers in violations.items() if identifiers}
