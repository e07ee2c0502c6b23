"""Sends each pan-tilt-zoom camera its assignment."""

import logging
import math
import time

from shared.commands import Commands
from shared.mqtt import MqttClient
from shared.topics import get_commands_topic
from workstation.clock import Clock
from workstation.db.database import Database
from workstation.services.ptz.assignments import build_assignments
from workstation.workers.periodic import PeriodicThread

log = logging.getLogger(__name__)

CUE_INTERVAL_SECONDS = 0.25
IDLE_INTERVAL_SECONDS = 1.0  # For an assignment without cues.


class PtzCueWorker(PeriodicThread):
    """An assignment replaces the previous one, so every process of a site may send it."""

    def __init__(self, database: Database, mqtt_client: MqttClient, clock: Clock) -> None:
        super().__init__(
            "ptz-cues",
            self._send_assignments,
            interval_seconds=CUE_INTERVAL_SECONDS,
            on_error=lambda error: log.error("Cannot cue the pan-tilt-zoom cameras: %r", error),
        )
        self._database, self._mqtt_client, self._clock = database, mqtt_client, clock
        self._idle_sent_at = -math.inf

    def _send_assignments(self) -> None:
        with self._database.open_read_session() as session:
            assignments = build_assignments(session, now=self._clock())
        if is_idle_due := time.monotonic() - self._idle_sent_at >= IDLE_INTERVAL_SECONDS:
            self._idle_sent_at = time.monotonic()
        for node_name, assignment in assignments:
            if assignment.cues or is_idle_due:
                payload = Commands(ptz=[assignment]).encode()
                self._mqtt_client.publish_best_effort(get_commands_topic(node_name), payload)
