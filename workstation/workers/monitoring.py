"""Prometheus metrics of the workstation's processes."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Counter, Gauge, Metric
from prometheus_client.registry import Collector
from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from workstation.db.database import Database
from workstation.db.models.outputs import MetricTotal
from workstation.workers.periodic import PeriodicThread

log = logging.getLogger(__name__)

METRICS_FLUSH_INTERVAL_SECONDS = 5


class IngestMetrics(Collector):
    """Ingest counters and health gauges. `/metrics` is public: no label may name a node, camera or user."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.events_committed = self._create_counter(
            "events_committed", "Events confirmed by a receipt, including duplicates"
        )
        self.heartbeats = self._create_counter("heartbeats", "Heartbeats stored")
        self.messages_malformed = self._create_counter(
            "messages_malformed", "Messages that failed validation"
        )
        self.messages_dropped = self._create_counter(
            "messages_dropped", "Messages dropped because the ingest queue was full or had a copy"
        )
        self.storage_failures = self._create_counter(
            "storage_failures", "Failed writes to the database or the disk"
        )
        self.broker_connected = Gauge(
            "skypicket_broker_connected", "1 while subscribed", registry=self.registry
        )
        self.healthy = Gauge("skypicket_healthy", "1 while /healthz returns 200", registry=self.registry)
        self._aggregation_database: Database | None = None
        self._flushed_counts: dict[str, float] = {}

    @contextmanager
    def aggregate_across_workers(self, database: Database, *, worker_count: int) -> Iterator[None]:
        """Sum the counters of all processes in `database` during the `with` block, if `worker_count` exceeds
        1.

        Any of the processes may serve a scrape.
        """
        if worker_count == 1:
            yield
            return
        self._aggregation_database = database
        with PeriodicThread(
            "metrics",
            lambda: self._flush_counters(database),
            interval_seconds=METRICS_FLUSH_INTERVAL_SECONDS,
            on_error=lambda error: log.debug("Cannot flush the metric counters: %r", error),
        ):
            yield

    def collect(self) -> Iterator[Metric]:
        totals = self._read_totals()
        for metric in self.registry.collect():
            if self._aggregation_database and metric.type == "counter":
                sample = metric.samples[0]
                metric.samples = [] if totals is None else [sample._replace(value=totals.get(sample.name, 0))]
            yield metric

    def _read_totals(self) -> dict[str, float] | None:
        """Return the aggregated counters by name, or None if they are unavailable.

        Prometheus would interpret a lower value as a counter reset, so a missing sample is preferable.
        """
        if self._aggregation_database is None:
            return None
        try:
            with self._aggregation_database.open_read_session() as session:
                return {total.name: total.value for total in session.scalars(select(MetricTotal))}
        except SQLAlchemyError:
            return None

    def _flush_counters(self, database: Database) -> None:
        counters = (metric.samples[0] for metric in self.registry.collect() if metric.type == "counter")
        counts = {counter.name: counter.value for counter in counters if counter.value}
        if counts != self._flushed_counts:
            with database.begin_write_transaction() as session:
                for name, count in counts.items():
                    total = session.get(MetricTotal, name) or MetricTotal(name=name, value=0)
                    total.value += count - self._flushed_counts.get(name, 0)
                    session.add(total)
            self._flushed_counts = counts

    def _create_counter(self, name: str, description: str) -> Counter:
        return Counter(f"skypicket_{name}", description, registry=self.registry)
