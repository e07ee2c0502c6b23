"""Load the state of the dashboard and its status banner from one read transaction."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from shared.constants import MIN_SWARM_SIZE
from workstation.db.models.alarms import DRILL_KIND, DRONE_KIND, INCURSION_KINDS, UNINDEXED_KIND, Alarm
from workstation.schemas.advisories import AdvisoryResponse
from workstation.schemas.alarms import AlarmResponse
from workstation.schemas.cameras import UNHEALTHY_CAMERA_STATES, CameraResponse
from workstation.schemas.monitoring import UnstoredAlarm, UnstoredAlarmProblem
from workstation.schemas.suppressions import SuppressionResponse
from workstation.services.advisories.queries import count_active_advisories, list_active_advisories
from workstation.services.cameras.queries import count_cameras_by_state, list_highest_priority_cameras
from workstation.services.changes import get_last_notifiable_change_number
from workstation.services.formatting import format_alarm_title, format_count
from workstation.services.geolocation.estimates import get_cached_alarm_location
from workstation.services.ingest.batches import find_latest_dead_letter
from workstation.services.retention.notices import find_latest_eviction
from workstation.services.suppressions import list_overlapping_suppressions

BannerLevel = Literal["alarm", "drill", "advisory", "warning", "idle", "clear"]
AlarmSound = Literal["escalated", "alarm", "fault"]

MAX_ALARM_CARDS = 20
ABOVE_FOLD_CARD_COUNT = 4  # The cards that are visible without scrolling.
MAX_DASHBOARD_CAMERAS = 64
MAX_RECENT_ALARMS = 5
MAX_ADVISORY_CARDS = 3
EVICTION_NOTICE_DURATION = timedelta(hours=24)
DEAD_LETTER_NOTICE_DURATION = timedelta(minutes=10)


@dataclass(frozen=True)
class StatusBanner:
    """The one-line site status at the top of every page."""

    level: BannerLevel
    text: str
    detail: str


def build_status_banner(
    *,
    ongoing_alarms: Sequence[AlarmResponse],
    unacknowledged_counts: Mapping[str, int],
    is_escalated: bool,
    camera_state_counts: Counter[str],
    shelved_count: int,
    is_degraded: bool,
    unstored_areas: Sequence[str] = (),
    first_advisory: AdvisoryResponse | None = None,
    advisory_count: int = 0,
) -> StatusBanner:
    """Return the banner for the most severe current condition.

    Args:
        unacknowledged_counts: The number of unacknowledged alarms, by alarm kind.
        camera_state_counts: The number of cameras, by effective state.
        is_degraded: Whether the workstation reports a health problem.
        unstored_areas: The areas of drones that could not be written to the database, latest first.
    """
    online_count = camera_state_counts["online"]
    details = [
        f"{online_count} of {format_count(camera_state_counts.total(), 'camera')} watching"
        if camera_state_counts
        else "No cameras registered"
    ]
    drone_alarms = [alarm for alarm in ongoing_alarms if alarm.kind == DRONE_KIND]
    intruder_alarms = [alarm for alarm in drone_alarms if not (alarm.suppressed_by or alarm.is_dismissed)]
    unacknowledged_text = f"{format_count(sum(unacknowledged_counts.values()), 'alarm')} to acknowledge"
    if unacknowledged_counts:
        details.insert(0, f"Escalated: {unacknowledged_text}" if is_escalated else unacknowledged_text)
    elif intruder_alarms:
        user_names = sorted({str(alarm.acknowledged_by) for alarm in intruder_alarms})
        details.insert(0, f"Acknowledged by {', '.join(user_names)}")

    level: BannerLevel
    if unstored_areas:
        other_areas = f" and {format_count(len(unstored_areas) - 1, 'more area')}" * (len(unstored_areas) > 1)
        level, text = "alarm", f"Drone at {unstored_areas[0]}{other_areas}, not recorded"
    elif intruder_alarms:
        primary_alarm = max(
            intruder_alarms, key=lambda alarm: (alarm.needs_acknowledgement, alarm.drone_count)
        )
        level, text = "alarm", f"{format_alarm_title(primary_alarm)} at {primary_alarm.area}"
        if other_area_count := len(intruder_alarms) - 1:
            text += f" and {format_count(other_area_count, 'more area')}"
    elif DRONE_KIND in unacknowledged_counts:
        level = "alarm"
        text = f"{format_count(unacknowledged_counts[DRONE_KIND], 'drone alarm')}, no drone in view"
    elif DRILL_KIND in unacknowledged_counts:
        level, text = "drill", "Drill: test alarm"
    else:
        level, text = _describe_status_without_alarm(
            camera_state_counts,
            drone_alarms,
            has_fault_alarms=bool(unacknowledged_counts),
            shelved_count=shelved_count,
            is_degraded=is_degraded,
        )
    if first_advisory:
        # An alarm keeps the headline. So does a fault against a suppressed advisory; otherwise it follows.
        if level in ("alarm", "drill") or (level == "warning" and first_advisory.suppressed_by):
            details.append(format_count(advisory_count, "unidentified object"))
        else:
            if level != "clear":
                details.insert(0, text)
            level = "idle" if first_advisory.suppressed_by else "advisory"
            text = f"Unidentified object at {first_advisory.area}"
            text += f" and {advisory_count - 1:,} more" * (advisory_count > 1)
    return StatusBanner(level, text, " · ".join(details))


def _describe_status_without_alarm(
    camera_state_counts: Counter[str],
    benign_alarms: Sequence[AlarmResponse],  # Ongoing, but suppressed or dismissed.
    *,
    has_fault_alarms: bool,
    shelved_count: int,
    is_degraded: bool,
) -> tuple[BannerLevel, str]:
    online_count = camera_state_counts["online"]
    if is_degraded:
        return "warning", "System degraded: alarms may be missed"
    if not camera_state_counts:
        return "warning", "No cameras connected"
    if faulty_count := sum(camera_state_counts[state] for state in UNHEALTHY_CAMERA_STATES):
        return "warning", f"Fault on {format_count(faulty_count, 'camera')}"
    if not online_count:
        return "warning", "No camera is watching"
    if has_fault_alarms:
        return "warning", "Unacknowledged fault"
    if benign_alarms:
        alarm = benign_alarms[0]
        title = f"Alarm closed as {alarm.outcome}" if alarm.is_dismissed else format_alarm_title(alarm)
        return "idle", f"{title} at {alarm.area}"
    if shelved_count:
        return "idle", f"{format_count(shelved_count, 'camera')} shelved"
    if online_count < camera_state_counts.total():
        return "idle", "Not all cameras are watching"
    return "clear", "No drones detected"


@dataclass(frozen=True)
class DashboardState:
    """The values that the dashboard, the video wall and the status banner render."""

    change_number: int  # The state reflects every change up to this number.
    now: datetime
    banner: StatusBanner
    sound: AlarmSound | None
    announced_at: datetime | None  # When this increases, the page plays `sound` immediately.
    health_problems: list[str]
    unstored_alarms: list[UnstoredAlarm]  # Latest first.
    dead_letter_topic: str | None  # The topic of a message that was quarantined recently.
    eviction_notice: str | None  # The latest deletion for disk space, if it is recent.
    unacknowledged_count: int
    unacknowledged_alarms: list[AlarmResponse]
    handled_alarms: list[AlarmResponse]  # Ongoing, but acknowledged or suppressed.
    recent_alarms: list[AlarmResponse]
    advisories: list[AdvisoryResponse]  # The first of the active ones.
    advisory_count: int
    active_suppressions: list[SuppressionResponse]
    cameras: list[CameraResponse]  # On a large site, only those with the highest priority.
    camera_count: int
    drone_counts_by_camera: Counter[int]  # The number of confirmed drones, by camera id.
    alarmed_camera_ids: set[int]  # The cameras of ongoing drone alarms.


def load_dashboard_state(session: Session, *, health_problems: list[str], now: datetime) -> DashboardState:
    """Return the state at `now`, with alarms in priority order and lists limited by the `MAX_` constants."""
    # Read first, so that a concurrent change triggers another update.
    change_number = get_last_notifiable_change_number(session)
    kind_summaries = session.execute(
        select(Alarm.kind, func.count(), func.count(Alarm.escalated_at), func.max(Alarm.announced_at))
        .where(Alarm.needs_acknowledgement)
        .group_by(Alarm.kind)
    ).all()
    unacknowledged_counts = {kind: count for kind, count, _, _ in kind_summaries}
    ongoing = _load_ongoing_alarms(session)
    unacknowledged = [alarm for alarm in ongoing if alarm.needs_acknowledgement]
    # The limit applies per kind, so that faults cannot displace a drone alarm.
    for kind, count in unacknowledged_counts.items():
        if count > sum(alarm.kind == kind for alarm in unacknowledged):
            cleared_query = select(Alarm.id).where(
                Alarm.needs_acknowledgement, ~Alarm.ongoing, UNINDEXED_KIND.in_([kind])
            )
            id_query = cleared_query.order_by(Alarm.started_at.desc()).limit(MAX_ALARM_CARDS)
            unacknowledged += session.scalars(select(Alarm).where(Alarm.id.in_(id_query)))
    unacknowledged = sorted(unacknowledged, key=_get_priority_sort_key)[:MAX_ALARM_CARDS]
    handled = [alarm for alarm in ongoing if not alarm.needs_acknowledgement][:MAX_ALARM_CARDS]
    recent_query = select(Alarm).where(
        ~Alarm.ongoing, Alarm.acknowledged_at.is_not(None), Alarm.merged_into_id.is_(None)
    )
    recent = session.scalars(recent_query.order_by(Alarm.id.desc()).limit(MAX_RECENT_ALARMS)).all()

    drone_alarms = [
        alarm for alarm in ongoing if alarm.kind == DRONE_KIND and alarm.suppressed_by != "aircraft"
    ]
    drone_counts: Counter[int] = Counter()
    for alarm in drone_alarms:
        drone_counts.update({camera.id: alarm.drone_count for camera in alarm.cameras})
    responses = {alarm: AlarmResponse.from_row(alarm) for alarm in {*ongoing, *unacknowledged, *recent}}
    alarmed_camera_ids = {
        camera.id
        for alarm in drone_alarms
        if not (alarm.suppressed_by or responses[alarm].is_dismissed)
        for camera in alarm.cameras
    }
    camera_state_counts = count_cameras_by_state(session, now=now)
    unstored_alarms = [
        alarm
        for problem in health_problems
        if isinstance(problem, UnstoredAlarmProblem)
        for alarm in reversed(problem.alarms)
    ]
    active_suppressions = [
        SuppressionResponse.from_row(window) for window in list_overlapping_suppressions(session, now, now)
    ]
    dead_letter = find_latest_dead_letter(session, since=now - DEAD_LETTER_NOTICE_DURATION)
    eviction = find_latest_eviction(session, since=now - EVICTION_NOTICE_DURATION)
    escalated_kinds = {kind for kind, _, escalated_count, _ in kind_summaries if escalated_count}
    advisories = list_active_advisories(session, now=now, limit=MAX_ADVISORY_CARDS)
    advisory_count = count_active_advisories(session, now=now) if advisories else 0
    return DashboardState(
        change_number=change_number,
        now=now,
        banner=build_status_banner(
            ongoing_alarms=[responses[alarm] for alarm in ongoing],
            unacknowledged_counts=unacknowledged_counts,
            is_escalated=bool(escalated_kinds),
            camera_state_counts=camera_state_counts,
            shelved_count=sum(window.kind == "shelved" for window in active_suppressions),
            is_degraded=bool(health_problems),
            unstored_areas=list(dict.fromkeys(alarm.area for alarm in unstored_alarms)),
            first_advisory=advisories[0] if advisories else None,
            advisory_count=advisory_count,
        ),
        sound=_select_sound(
            {*unacknowledged_counts, DRONE_KIND} if unstored_alarms else set(unacknowledged_counts),
            escalated_kinds,
        ),
        announced_at=max(
            [announced_at for *_, announced_at in kind_summaries]
            + [alarm.raised_at for alarm in unstored_alarms],
            default=None,
        ),
        health_problems=health_problems,
        unstored_alarms=unstored_alarms,
        dead_letter_topic=dead_letter.topic if dead_letter else None,
        eviction_notice=eviction.detail if eviction else None,
        unacknowledged_count=sum(unacknowledged_counts.values()),
        unacknowledged_alarms=[responses[alarm] for alarm in unacknowledged],
        handled_alarms=[responses[alarm] for alarm in handled],
        recent_alarms=[responses[alarm] for alarm in recent],
        advisories=advisories,
        advisory_count=advisory_count,
        active_suppressions=active_suppressions,
        cameras=list_highest_priority_cameras(
            session, alarmed_camera_ids=alarmed_camera_ids, limit=MAX_DASHBOARD_CAMERAS, now=now
        ),
        camera_count=camera_state_counts.total(),
        drone_counts_by_camera=drone_counts,
        alarmed_camera_ids=alarmed_camera_ids,
    )


def load_location_hints(session: Session, state: DashboardState) -> dict[int, str | None]:
    """Return the location text of the drone alarms on the first `ABOVE_FOLD_CARD_COUNT` cards, by alarm id.

    It is separate from `load_dashboard_state` because triangulation is costly and only one page shows it.
    """
    return {
        alarm.id: get_cached_alarm_location(session, alarm.id).where_to_look
        for alarm in (state.unacknowledged_alarms + state.handled_alarms)[:ABOVE_FOLD_CARD_COUNT]
        if alarm.kind == DRONE_KIND
    }


def _load_ongoing_alarms(session: Session) -> list[Alarm]:
    """Return all ongoing incursions and at most `MAX_ALARM_CARDS` faults, in priority order.

    Faults are limited because one failed network switch can raise a thousand.
    """
    query = (
        select(Alarm.id, Alarm.kind)
        .where(Alarm.ongoing)
        .order_by(Alarm.needs_acknowledgement.desc(), Alarm.id.desc())
    )
    rows = session.execute(query).all()
    fault_ids = [row.id for row in rows if row.kind not in INCURSION_KINDS][:MAX_ALARM_CARDS]
    alarm_ids = [row.id for row in rows if row.kind in INCURSION_KINDS] + fault_ids
    return (
        sorted(session.scalars(select(Alarm).where(Alarm.id.in_(alarm_ids))), key=_get_priority_sort_key)
        if alarm_ids
        else []
    )


def _get_priority_sort_key(alarm: Alarm) -> tuple[object, ...]:
    kind_rank = (alarm.kind != DRONE_KIND, alarm.kind != DRILL_KIND)
    age = -alarm.started_at.timestamp(), -alarm.id  # Not by id alone: a backlog arrives in any order.
    return (
        bool(alarm.suppressed_by),
        kind_rank,
        not alarm.ongoing,
        alarm.late,
        alarm.drone_count < MIN_SWARM_SIZE,
        age,
    )


def _select_sound(unacknowledged_kinds: set[str], escalated_kinds: set[str]) -> AlarmSound | None:
    """Return the sound to play. An escalated fault gives "alarm"; only an incursion gives "escalated"."""
    if escalated_kinds.intersection(INCURSION_KINDS):
        return "escalated"
    if escalated_kinds or unacknowledged_kinds.intersection(INCURSION_KINDS):
        return "alarm"
    return "fault" if unacknowledged_kinds else None
