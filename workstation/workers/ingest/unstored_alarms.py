"""The drone incursions that the database refused to store. They are kept in memory until it accepts them."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from shared.alerts import has_drone
from shared.messages import Event, generate_id
from workstation.db.models.cameras import Node
from workstation.db.models.detections import EventRecord
from workstation.schemas.monitoring import UnstoredAlarm
from workstation.services.alarms.incursions import Incursion, merge_incursions
from workstation.services.detections.node_clock import NodeClock, get_last_detection_time
from workstation.services.ingest.parsing import ParsedMessage, ValidMessage

MAX_UNSTORED_ALARMS = 200  # Each holds one event. The oldest is dropped; its node still has the event.


class UnstoredAlarmRegistry:
    """Groups drone events that could not be stored into one alarm per area and incursion. Thread-safe."""

    def __init__(self) -> None:
        self._entries: dict[str, tuple[UnstoredAlarm, ValidMessage]] = {}
        self._held_alarms: Sequence[UnstoredAlarm] = ()
        self._lock = threading.Lock()

    def list_alarms(self) -> list[UnstoredAlarm]:
        """Return the alarms in the order in which they first failed."""
        with self._lock:
            held_alarms = [
                alarm
                for alarm in self._held_alarms
                if not self._find_alarm(alarm.area, _get_alarm_incursion(alarm))
            ]
            return [*held_alarms, *(alarm for alarm, _ in self._entries.values())]

    def replace_held_alarms(self, alarms: Sequence[UnstoredAlarm]) -> None:
        """Set the alarms of the stored tracks whose hold near an aircraft could not be ended."""
        with self._lock:
            self._held_alarms = alarms

    def list_messages(self, now: datetime) -> list[ParsedMessage]:
        """Return each alarm's event with the most drones, as if its node had sent it again at `now`."""
        with self._lock:
            messages = [message for _, message in self._entries.values()]
        return [
            replace(
                parsed,
                raw_message=replace(parsed.raw_message, received_at=now),
                message=event.model_copy(update={"sent_at": event.sent_at + (now - parsed.received_at)}),
            )
            for parsed, event in _list_drone_events(messages)
        ]

    def record_failed_messages(self, batch: Sequence[ParsedMessage], now: datetime) -> None:
        """Add or extend an alarm for each event in `batch` that has a confirmed drone."""
        with self._lock:
            for parsed, event in _list_drone_events(batch):
                incursion = _get_event_incursion(parsed, event)
                alarm, retained_message, cameras = self._find_alarm(event.area, incursion), parsed, set[str]()
                if alarm:
                    if incursion.drone_count <= alarm.drone_count:
                        retained_message = self._entries[alarm.uid][1]
                    incursion = merge_incursions([incursion, _get_alarm_incursion(alarm)])
                    cameras = set(alarm.cameras)
                alarm = UnstoredAlarm(
                    uid=alarm.uid if alarm else generate_id(),
                    raised_at=alarm.raised_at if alarm else now,
                    area=event.area,
                    cameras=sorted(cameras | {event.camera}),
                    **vars(incursion),
                )
                self._entries[alarm.uid] = alarm, retained_message
                if len(self._entries) > MAX_UNSTORED_ALARMS:
                    del self._entries[next(iter(self._entries))]

    def record_stored_messages(self, batch: Sequence[ParsedMessage]) -> None:
        """Remove each alarm for which `batch` has an event of the same incursion with as many drones."""
        with self._lock:
            for parsed, event in _list_drone_events(batch if self._entries else ()):
                incursion = _get_event_incursion(parsed, event)
                alarm = self._find_alarm(event.area, incursion)
                if alarm and incursion.drone_count >= alarm.drone_count:
                    del self._entries[alarm.uid]
                for uid, (_, retained_message) in list(self._entries.items()):
                    if (retained_message.node, _get_event_id(retained_message)) == (parsed.node, event.id):
                        del self._entries[uid]

    def _find_alarm(self, area: str, incursion: Incursion) -> UnstoredAlarm | None:
        matching_alarms = (
            alarm
            for alarm, _ in self._entries.values()
            if (alarm.area, alarm.simulated) == (area, incursion.simulated)
            and _get_alarm_incursion(alarm).is_within_gap(incursion.last_seen_at)
        )
        return next(matching_alarms, None)


def exclude_stored_events(session: Session, batch: Sequence[ParsedMessage]) -> list[ParsedMessage]:
    """Return the drone events of `batch` that are not stored. A node resends one that lacks its snapshot."""
    id_query = select(EventRecord.id).join(Node)
    return [
        parsed
        for parsed, event in _list_drone_events(batch)
        if not session.scalar(id_query.where(Node.name == parsed.node, EventRecord.uid == event.id))
    ]


def _list_drone_events(batch: Sequence[ParsedMessage]) -> list[tuple[ValidMessage, Event]]:
    return [
        (parsed, event)
        for parsed in batch
        if isinstance(parsed, ValidMessage) and isinstance(event := parsed.message, Event)
        if has_drone(event, "confirmed") and not event.drill
    ]


def _get_event_id(parsed: ValidMessage) -> str | None:
    return parsed.message.id if isinstance(parsed.message, Event) else None


def _get_event_incursion(parsed: ValidMessage, event: Event) -> Incursion:
    seen_at = NodeClock.from_event(event, parsed.received_at).to_server_time(get_last_detection_time(event))
    return Incursion(seen_at, seen_at, max(event.drone_count, 1), event.simulated)


def _get_alarm_incursion(alarm: UnstoredAlarm) -> Incursion:
    return Incursion(alarm.started_at, alarm.last_seen_at, alarm.drone_count, alarm.simulated)
