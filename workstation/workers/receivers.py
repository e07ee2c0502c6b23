"""Polls each enabled receiver on a thread of its own, while this process holds the lease."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress

from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from workstation.clock import Clock
from workstation.db.database import Database
from workstation.db.models.airspace import Receiver
from workstation.db.secret_key import SecretKeyError
from workstation.services.airspace.remote_id import plan_remote_id_updates
from workstation.services.receivers.feed import Feed, PollResult
from workstation.services.receivers.health import record_poll_result
from workstation.services.receivers.management import open_feed
from workstation.workers.leader_election import LeaderLease, SingletonJob
from workstation.workers.periodic import PeriodicThread

log = logging.getLogger(__name__)

SUPERVISION_INTERVAL_SECONDS = 1.0
POLL_INTERVALS_SECONDS = {"adsb": 1.0, "remote_id": 0.0}  # A Remote ID poll waits for messages itself.
RETRY_INTERVAL_SECONDS = 2.0
SHUTDOWN_TIMEOUT_SECONDS = 1.0


class ReceiverPoller:
    """Reads one `revision` of a receiver's source, and stores the results."""

    def __init__(self, database: Database, clock: Clock, receiver_id: int, revision: int) -> None:
        self._database, self._clock = database, clock
        self._receiver_id, self._revision = receiver_id, revision
        self._feed: Feed | None = None

    def run(self, stop_event: threading.Event) -> None:
        """Poll until `stop_event` is set. A database failure is retried; ingest reports it."""
        while not stop_event.is_set():
            delay_seconds = RETRY_INTERVAL_SECONDS
            with suppress(SQLAlchemyError):
                delay_seconds = self.poll_once()
            stop_event.wait(delay_seconds)
        self.close()

    def poll_once(self) -> float:
        """Poll, store the result, and return the seconds until the next poll is due."""
        result = self._poll_feed()
        with self._database.begin_write_transaction() as session:
            receiver = session.get(Receiver, self._receiver_id)
            if receiver is None or receiver.revision != self._revision:
                return RETRY_INTERVAL_SECONDS
            if not (result.is_success or receiver.failing_since):
                log.warning("Receiver %s is failing: %s", receiver.name, result.detail)
            record_poll_result(session, receiver, result, self._clock())
            return POLL_INTERVALS_SECONDS[receiver.kind] if result.is_success else RETRY_INTERVAL_SECONDS

    def close(self) -> None:
        if self._feed:
            self._feed.close()

    def _poll_feed(self) -> PollResult:
        try:
            if self._feed is None:
                with self._database.open_read_session() as session:
                    source = session.scalars(select(Receiver.source).filter_by(id=self._receiver_id)).one()
                self._feed = open_feed(source, self._clock)
        except SecretKeyError:
            return PollResult(
                False, "Its address cannot be decrypted: secret.key is missing or is another key"
            )
        return self._feed.poll()


def update_alarm_remote_ids(database: Database, clock: Clock) -> None:
    """Bring the Remote ID summaries of the current drone alarms up to date."""
    with database.open_read_session() as session:
        actions = list(plan_remote_id_updates(session, clock()))
    if actions:
        with database.begin_write_transaction() as session:
            for action in actions:
                action(session)


class ReceiverWorker(PeriodicThread):
    """Starts and stops the pollers as receivers change, and updates the alarms' Remote ID summaries."""

    def __init__(self, database: Database, clock: Clock, on_error: Callable[[Exception], None]) -> None:
        super().__init__(
            "receivers", self._supervise, interval_seconds=SUPERVISION_INTERVAL_SECONDS, on_error=on_error
        )
        self._database, self._clock = database, clock
        self._lease = LeaderLease(database, SingletonJob.RECEIVERS)
        self._pollers: dict[tuple[int, int], tuple[threading.Event, threading.Thread]] = {}

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        for stop_event, _thread in self._pollers.values():
            stop_event.set()
        for _stop_event, thread in self._pollers.values():
            thread.join(SHUTDOWN_TIMEOUT_SECONDS)
        with suppress(SQLAlchemyError):  # The lease then expires.
            self._lease.release()

    def _supervise(self) -> None:
        with self._database.open_read_session() as session:
            query = select(Receiver.id, Receiver.revision).filter_by(enabled=True)
            keys = {(receiver_id, revision) for receiver_id, revision in session.execute(query)}
        if keys and not self._lease.acquire_or_renew():
            keys = set()
        for key, (stop_event, thread) in list(self._pollers.items()):
            if key not in keys or not thread.is_alive():
                stop_event.set()
                del self._pollers[key]
        for key in keys - self._pollers.keys():
            poller, stop_event = ReceiverPoller(self._database, self._clock, *key), threading.Event()
            thread = threading.Thread(target=poller.run, args=(stop_event,), name="receiver", daemon=True)
            thread.start()
            self._pollers[key] = stop_event, thread
        if keys:
            update_alarm_remote_ids(self._database, self._clock)
