"""Compares the replays of two models, and formats the result for a terminal."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from rich.console import Group
from rich.table import Table
from rich.text import Text

from shared.comparisons import (
    CHANGE_TITLES,
    SOURCE_TITLES,
    ChangeKind,
    ModelComparison,
    ReplayChange,
    ReplaySource,
    ReplayTotals,
)
from shared.messages import generate_id
from skypicket.lab.learning.replay import Decision, LabelledObject, ReplayResult
from skypicket.lab.learning.videos import ReplayVideo

MIN_LISTED_DELAY_SECONDS = 1.0

ReplayPair = tuple[ReplayVideo, ReplayResult, ReplayResult]  # the video, then the old and the new result


def build_comparison(
    pairs: Sequence[ReplayPair], baseline_sha256: str, skipped_count: int
) -> ModelComparison:
    """Return the totals of each source, and every change, the most important kind first."""
    changes = [change for pair in pairs for change in _iter_changes(*pair)]
    return ModelComparison(
        id=generate_id(),
        created_at=datetime.now(UTC),
        baseline_sha256=baseline_sha256,
        totals=[
            _count_totals(source, source_pairs)
            for source in SOURCE_TITLES
            if (source_pairs := [pair for pair in pairs if pair[0].source == source])
        ],
        skipped_count=skipped_count,
        changes=sorted(changes, key=lambda change: list(CHANGE_TITLES).index(change.kind)),
    )


def _count_totals(source: ReplaySource, pairs: Sequence[ReplayPair]) -> ReplayTotals:
    return ReplayTotals(
        source=source,
        video_count=len(pairs),
        drone_count=sum(len(old.drones) for _, old, _ in pairs),
        old_drone_count=sum(len(old.find_drone_alarms()) for _, old, _ in pairs),
        new_drone_count=sum(len(new.find_drone_alarms()) for _, _, new in pairs),
        old_false_alarm_count=sum(bool(old.find_false_alarm()) for _, old, _ in pairs),
        new_false_alarm_count=sum(bool(new.find_false_alarm()) for _, _, new in pairs),
    )


def _iter_changes(video: ReplayVideo, old: ReplayResult, new: ReplayResult) -> Iterator[ReplayChange]:
    def describe_change(
        kind: ChangeKind, target: LabelledObject, old_alarm: Decision | None, new_alarm: Decision | None
    ) -> ReplayChange:
        return ReplayChange(
            kind=kind,
            source=video.source,
            video=video.name,
            alarm_id=video.alarm_id,
            label=target.label,
            old_seconds=round(old_alarm.time, 1) if old_alarm else None,
            new_seconds=round(new_alarm.time, 1) if new_alarm else None,
            has_advisory=new.has_advisory(target),
        )

    old_alarms, new_alarms = old.find_drone_alarms(), new.find_drone_alarms()
    for drone in old_alarms | new_alarms:
        old_alarm, new_alarm = old_alarms.get(drone), new_alarms.get(drone)
        if not (old_alarm and new_alarm):
            yield describe_change("drone_lost" if old_alarm else "drone_gained", drone, old_alarm, new_alarm)
        elif new_alarm.time - old_alarm.time >= MIN_LISTED_DELAY_SECONDS:
            yield describe_change("drone_delayed", drone, old_alarm, new_alarm)
    old_alarm, new_alarm = old.find_false_alarm(), new.find_false_alarm()
    if old_alarm and not new_alarm:
        yield describe_change("false_alarm_removed", old_alarm.target, old_alarm, None)
    elif new_alarm and not old_alarm:
        yield describe_change("false_alarm_gained", new_alarm.target, None, new_alarm)


def format_comparison(comparison: ModelComparison) -> Group:
    """Return a table of the totals and a table of the changes."""
    totals_table = Table("Replayed", "Videos", "Drones that alarm", "False alarms", box=None)
    for totals in comparison.totals:
        totals_table.add_row(
            SOURCE_TITLES[totals.source],
            str(totals.video_count),
            f"{totals.old_drone_count} -> {totals.new_drone_count} of {totals.drone_count}",
            f"{totals.old_false_alarm_count} -> {totals.new_false_alarm_count}",
        )
    changes_table = Table("Change", "Video", "Object", "Old", "New", box=None)
    for change in comparison.changes:
        old_text = "no alarm" if change.old_seconds is None else f"{change.old_seconds} s"
        new_text = "advisory" if change.has_advisory else "no alarm"
        new_text = new_text if change.new_seconds is None else f"{change.new_seconds} s"
        changes_table.add_row(
            CHANGE_TITLES[change.kind], Text(change.video), Text(change.label), old_text, new_text
        )
    return Group(totals_table, "", changes_table if comparison.changes else "No alarm was gained or lost.")
