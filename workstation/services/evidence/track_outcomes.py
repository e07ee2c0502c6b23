"""Selects the snapshots in which users have given every drone an outcome."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from shared.messages import SnapshotObject
from workstation.db.models.alarms import BENIGN_OUTCOMES, Alarm, AlarmTrack
from workstation.db.models.detections import Track
from workstation.db.models.evidence import Snapshot
from workstation.services.evidence.media import list_alarm_snapshots


def list_judged_snapshots(session: Session, alarm: Alarm) -> list[tuple[Snapshot, dict[str, str]]]:
    """Return each snapshot of `alarm` whose drones all have an outcome, with the outcomes by track id.

    The alarms of version 0.1.0 have no tracks, and their own outcome applies to every drone.
    """
    track_outcomes = load_track_outcomes(session, alarm)
    judged_snapshots = []
    for snapshot in list_alarm_snapshots(session, alarm.id):
        outcomes: dict[str, str | None] = {}
        unconfirmed_ids = []
        for snapshot_object in map(SnapshotObject.model_validate, snapshot.objects):
            key = snapshot.event.camera_id, snapshot_object.track
            if snapshot_object.confirmed or snapshot_object.suppressed or key in track_outcomes:
                outcomes[snapshot_object.track] = track_outcomes.get(key) if track_outcomes else alarm.outcome
            elif snapshot_object.label == "drone":
                unconfirmed_ids.append(snapshot_object.track)
        known_outcomes = {track_id: outcome for track_id, outcome in outcomes.items() if outcome}
        if outcomes and known_outcomes == outcomes:
            first_outcome = next(iter(known_outcomes.values()))
            judged_snapshots.append(
                (snapshot, known_outcomes | dict.fromkeys(unconfirmed_ids, first_outcome))
            )
    return judged_snapshots


def load_track_outcomes(session: Session, alarm: Alarm) -> dict[tuple[int, str], str | None]:
    """Return the outcome of each track of `alarm` by (camera id, track id), or None if it is unknown.

    If the alarm reopened while an earlier track had no outcome, a benign outcome is unknown too: the user may
    have meant the earlier track, and a drone that is labelled as a bird trains the model to miss it.
    """
    tracks_query = select(AlarmTrack, Track.uid).join(Track).where(AlarmTrack.alarm_id == alarm.id)
    outcomes: dict[tuple[int, str], str | None] = {}
    is_ambiguous = False
    for track, uid in session.execute(tracks_query.order_by(AlarmTrack.revision, AlarmTrack.first_seen_at)):
        outcomes[track.camera_id, uid] = (
            None if is_ambiguous and track.outcome in BENIGN_OUTCOMES else track.outcome
        )
        is_ambiguous |= track.outcome is None and alarm.reopened_at is not None
    return outcomes
