"""Pure incursion rules. They use only `min`, `max` and `all`, so they are independent of event order."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from shared.alerts import DroneFlag
from shared.messages import Event
from workstation.db.models.alarms import MAX_INCURSION_GAP


@dataclass(frozen=True)
class Incursion:
    """An interval of drone detections in which no gap exceeds `MAX_INCURSION_GAP`."""

    started_at: datetime
    last_seen_at: datetime
    drone_count: int  # The maximum in one camera at one time: two cameras may detect the same drone.
    simulated: bool

    def is_ongoing(self, now: datetime) -> bool:
        return now - self.last_seen_at <= MAX_INCURSION_GAP

    def is_within_gap(self, time: datetime) -> bool:
        return self.started_at - MAX_INCURSION_GAP <= time <= self.last_seen_at + MAX_INCURSION_GAP


def merge_incursions(incursions: Iterable[Incursion]) -> Incursion:
    """Return the incursion that spans all `incursions`, with their maximum drone count."""
    incursions = list(incursions)
    return Incursion(
        started_at=min(incursion.started_at for incursion in incursions),
        last_seen_at=max(incursion.last_seen_at for incursion in incursions),
        drone_count=max(incursion.drone_count for incursion in incursions),
        simulated=all(incursion.simulated for incursion in incursions),
    )


def get_drone_flag(suppressed_by: str | None) -> DroneFlag:
    """Return the flag that marks the detections of an alarm with the suppression reason `suppressed_by`."""
    return "suppressed" if suppressed_by in ("zone", "aircraft") else "confirmed"


def get_drone_timestamps(event: Event, flag_name: DroneFlag, drone_count: int) -> dict[str, list[datetime]]:
    """Return, by track id, the times of the detections and the snapshot in `event` that have `flag_name`.

    If there are none but `drone_count` is positive, return the time of the last detection.
    """
    timestamps = {
        track.id: times
        for track in event.tracks
        if (times := [detection.time for detection in track.detections if getattr(detection, flag_name)])
    }
    if event.snapshot:
        for snapshot_object in event.snapshot.objects:
            if getattr(snapshot_object, flag_name):
                timestamps.setdefault(snapshot_object.track, []).append(event.snapshot.time)
    if drone_count and not timestamps:
        time, track_id = max(
            (detection.time, track.id) for track in event.tracks for detection in track.detections
        )
        timestamps[track_id] = [time]
    return timestamps


def group_into_incursions(
    timestamps: Iterable[datetime], *, drone_count: int, simulated: bool
) -> list[Incursion]:
    """Group `timestamps` into incursions, splitting at gaps longer than `MAX_INCURSION_GAP`."""
    incursions: list[Incursion] = []
    for time in sorted(timestamps):
        incursion = Incursion(time, time, drone_count, simulated)
        if incursions and incursions[-1].is_ongoing(time):
            incursion = merge_incursions([incursions.pop(), incursion])
        incursions.append(incursion)
    return incursions
