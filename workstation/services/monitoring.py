"""Site-wide Prometheus metrics. They are read from the database, so every process reports the same values."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, get_args

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from workstation.db.models.alarms import UNINDEXED_KIND, Alarm, AlarmKind
from workstation.db.secret_key import SecretKeyError
from workstation.schemas.cameras import CameraResponse
from workstation.schemas.outputs.management import OutputResponse
from workstation.services.cameras.queries import list_active_cameras
from workstation.services.outputs.management import list_output_responses

type _MetricDefinitions[Item] = Mapping[str, tuple[str, Callable[[Item], float | None]]]

_CAMERA_METRICS: _MetricDefinitions[CameraResponse] = {
    "watching": ("1 while the camera and its node are online", lambda camera: camera.state == "online"),
    "faulty": ("1 while the camera has a fault or its node is silent", lambda camera: camera.is_faulty),
    "frames_per_second": ("Frame rate processed; 0 unless online", lambda camera: camera.fps or 0),
    "dropped_frames_total": ("Frames dropped since the node started", lambda camera: camera.dropped_frames),
    "tracks": ("Objects in view; absent unless online", lambda camera: _sum_counts(camera.in_view)),
}
_NODE_METRICS: _MetricDefinitions[CameraResponse] = {
    "last_heard_timestamp_seconds": (
        "Time of the node's last heartbeat",
        lambda camera: _to_unix_seconds(camera.heard_at),
    ),
    "clock_ahead_seconds": ("Node clock minus workstation clock", lambda camera: camera.clock_ahead_seconds),
    "outbox_events": ("Events without a receipt", lambda camera: camera.outbox_backlog),
    "disk_faulty": (
        "1 while the node's disk is full or failing",
        lambda camera: camera.disk_fault is not None,
    ),
}
_OUTPUT_METRICS: _MetricDefinitions[OutputResponse] = {
    "failing": ("1 from a failure until the next delivery", lambda output: output.failing_since is not None),
    "waiting_deliveries": ("Deliveries queued for the output", lambda output: output.waiting),
    "last_delivery_timestamp_seconds": (
        "Time of the last successful delivery",
        lambda output: _to_unix_seconds(output.delivered_at),
    ),
}


class _StaticCollector(Collector):
    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._metrics = list(metrics)

    def collect(self) -> Iterable[Metric]:
        return self._metrics


def render_site_metrics(session: Session, now: datetime) -> bytes:
    """Return the camera, node, output and alarm metrics in the Prometheus text format."""
    return generate_latest(_StaticCollector(_collect_site_metrics(session, now)))


def _collect_site_metrics(session: Session, now: datetime) -> Iterator[Metric]:
    cameras = list_active_cameras(session, now=now)
    cameras_by_labels = {
        (camera.name, camera.node, camera.area, _format_boolean_label(camera.simulated)): camera
        for camera in cameras
    }
    label_names = ("camera", "node", "area", "simulated")
    yield from _build_metric_families("camera", label_names, cameras_by_labels, _CAMERA_METRICS)
    state_family = GaugeMetricFamily(
        "skypicket_camera_state", "1 for the camera's current state", labels=[*label_names, "state"]
    )
    for label_values, camera in cameras_by_labels.items():
        state_family.add_metric([*label_values, camera.state], 1)
    yield state_family
    yield from _build_metric_families(
        "node", ["node"], {(camera.node,): camera for camera in cameras}, _NODE_METRICS
    )
    with suppress(SecretKeyError):  # The health check reports it.
        outputs_by_labels = {(output.name, output.kind): output for output in list_output_responses(session)}
        yield from _build_metric_families("output", ["output", "kind"], outputs_by_labels, _OUTPUT_METRICS)
    for name, description, conditions in (
        ("ongoing", "Ongoing alarms that are not suppressed", (Alarm.ongoing, Alarm.suppressed_by.is_(None))),
        ("unacknowledged", "Unacknowledged alarms, ongoing or cleared", (Alarm.needs_acknowledgement,)),
        (
            "escalated",
            "Alarms unacknowledged past the escalation timeout",
            (Alarm.needs_acknowledgement, Alarm.escalated_at.is_not(None)),
        ),
    ):
        count_query = select(UNINDEXED_KIND, Alarm.simulated, func.count()).where(*conditions)
        rows = session.execute(count_query.group_by(UNINDEXED_KIND, Alarm.simulated))
        counts = Counter({(kind, simulated): count for kind, simulated, count in rows})
        family = GaugeMetricFamily(f"skypicket_alarms_{name}", description, labels=["kind", "simulated"])
        for kind in get_args(AlarmKind):
            for simulated in (False, True):
                family.add_metric([kind, _format_boolean_label(simulated)], counts[kind, simulated])
        yield family


def _build_metric_families[Item](
    subsystem: str,
    label_names: Sequence[str],
    items_by_labels: Mapping[Any, Item],
    definitions: _MetricDefinitions[Item],
) -> Iterator[Metric]:
    """Yield one metric family per definition. An item whose value is None has no sample."""
    for name, (description, get_value) in definitions.items():
        family_class = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        family = family_class(f"skypicket_{subsystem}_{name}", description, labels=label_names)
        for label_values, item in items_by_labels.items():
            if (value := get_value(item)) is not None:
                family.add_metric(label_values, float(value))
        yield family


def _sum_counts(counts: Mapping[str, int] | None) -> int | None:
    return None if counts is None else sum(counts.values())


def _to_unix_seconds(time: datetime | None) -> float | None:
    return time.timestamp() if time else None


def _format_boolean_label(value: bool) -> str:
    return str(value).lower()
