"""Time-driven transitions: deferred and held tracks, clearing, escalation, faults and failing drills."""

import math
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import partial
from itertools import islice
from typing import get_args

from sqlalchemy import select
from sqlalchemy.orm import Session

from workstation.clock import Clock
from workstation.db.database import Database
from workstation.db.models.alarms import INCURSION_KINDS, Alarm, AlarmKind
from workstation.schemas.changes import ChangeType
from workstation.services.accounts.unstored_logins import store_unstored_logins
from workstation.services.alarms.correlation import clear_alarm, get_alarm_incursion, list_ongoing_alarms
from workstation.services.cameras.drills import list_timed_out_drills, record_drill_failure
from workstation.services.changes import record_alarm_change
from workstation.services.faults import BrokerConnectionState, plan_fault_alarm_actions
from workstation.services.ingest.aircraft_tracks import plan_held_track_actions
from workstation.services.ingest.deferred_tracks import plan_deferred_track_actions
from workstation.services.site import get_site_policy
from workstation.workers.health import HealthMonitor
from workstation.workers.periodic import PeriodicThread

ALARM_TIMER_INTERVAL_SECONDS = 0.5
TIMER_ACTION_BATCH_SIZE = 20  # Per transaction, so that a burst of faults cannot delay a drone alarm.


class AlarmTimerWorker(PeriodicThread):
    """Refreshes `health_monitor` and runs the alarm timers every `ALARM_TIMER_INTERVAL_SECONDS`.

    It registers itself with `health_monitor` for stall detection.
    """

    def __init__(
        self,
        database: Database,
        health_monitor: HealthMonitor,
        clock: Clock,
        on_error: Callable[[Exception], None],
    ) -> None:
        super().__init__(
            "alarm-timers", self._run_timers, interval_seconds=ALARM_TIMER_INTERVAL_SECONDS, on_error=on_error
        )
        self._database, self._health_monitor, self._clock = database, health_monitor, clock
        health_monitor.register_threads(self)

    def _run_timers(self) -> None:
        free_bytes = self._health_monitor.refresh_disk_state()
        broker_state = self._health_monitor.refresh_broker_state()
        self._health_monitor.refresh_camera_state()
        self._health_monitor.retry_unstored_alarms()
        run_alarm_timers(self._database, broker_state=broker_state, free_bytes=free_bytes, now=self._clock())
        store_unstored_logins(self._database)


def run_alarm_timers(
    database: Database, *, broker_state: BrokerConnectionState, now: datetime, free_bytes: float = math.inf
) -> None:
    """Apply up to `TIMER_ACTION_BATCH_SIZE` transitions that are due at `now`, in one transaction.

    `free_bytes` is the free space on the workstation's disk.
    """
    # Usually no action is due, so check with a read session before taking the write lock.
    with database.open_read_session() as session:
        if not any(_plan_timer_actions(session, broker_state, free_bytes, now)):
            return
    with database.begin_write_transaction() as session:
        due_actions = _plan_timer_actions(session, broker_state, free_bytes, now)
        for action in list(islice(due_actions, TIMER_ACTION_BATCH_SIZE)):
            action()


def _plan_timer_actions(
    session: Session, broker_state: BrokerConnectionState, free_bytes: float, now: datetime
) -> Iterator[Callable[[], None]]:
    yield from plan_held_track_actions(session, now)
    ongoing_alarms = list_ongoing_alarms(session)
    for alarm in ongoing_alarms:
        yield from plan_deferred_track_actions(session, alarm, now)
        if alarm.kind in INCURSION_KINDS and not get_alarm_incursion(alarm).is_ongoing(now):
            yield partial(clear_alarm, session, alarm, now)
    yield from plan_fault_alarm_actions(
        session, broker_state=broker_state, free_bytes=free_bytes, ongoing_alarms=ongoing_alarms, now=now
    )
    for drill in list_timed_out_drills(session, now=now):
        yield partial(record_drill_failure, session, drill, now)
    overdue_query = select(Alarm).where(
        Alarm.needs_acknowledgement,
        Alarm.kind.in_(get_args(AlarmKind)),  # Always true, but `kind` is the index's first column.
        Alarm.escalated_at.is_(None),
        Alarm.announced_at <= now - timedelta(seconds=get_site_policy(session).escalate_after_seconds),
    )
    for alarm in session.scalars(overdue_query.limit(TIMER_ACTION_BATCH_SIZE)).all():
        yield partial(_escalate_alarm, session, alarm, now)


def _escalate_alarm(session: Session, alarm: Alarm, now: datetime) -> None:
    alarm.escalated_at = now
    record_alarm_change(session, alarm=alarm, change_type=ChangeType.ESCALATED, now=now)
