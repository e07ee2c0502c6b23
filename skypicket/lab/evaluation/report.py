"""Formats the metrics of an evaluation as tables or JSON."""

import statistics
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from skypicket.lab.evaluation.metrics import (
    FALSE_POSITIVE_SCORE_THRESHOLD,
    SIZE_BUCKETS,
    ClipMetrics,
    ImageMetrics,
)
from skypicket.lab.evaluation.run import ORIGINAL, EvaluationReport
from skypicket.lab.evaluation.scenario_tests import ScenarioResult

# The public keys of `evaluate --json`, where they differ from the field names.
JSON_KEYS_BY_FIELD = {
    "images": "stills",
    "image_count": "pictures",
    "drone_count": "drones",
    "false_positive_count": "strays",
    "drone_clip_count": "drone_clips",
    "missed_clips": "missed",
    "other_clip_count": "other_clips",
    "false_alarm_clips": "false_alarms",
    "drone_box_counts": "drone_boxes",
    "true_positive_counts": "hits",
    "confirmed_box_count": "confirmed_boxes",
    "run_count": "runs",
    "failed_runs": "failed",
}
ALARM_HEADINGS = (
    "Drone clips that alarm",
    "Drone clips, alarm or advisory",
    "Other clips that alarm",
    "Other clips with advisory",
    "Median seconds to alarm",
)


def convert_to_json(result: EvaluationReport | ScenarioResult) -> dict[str, Any]:
    """Return `result` as a JSON-serialisable dict with the keys of `evaluate --json`."""
    return asdict(
        result,
        dict_factory=lambda fields: {JSON_KEYS_BY_FIELD.get(name, name): value for name, value in fields},
    )


def render_report(report: EvaluationReport) -> Iterator[RenderableType]:
    """Yield the tables, the alarm totals, and the names of the missed and false-alarm clips."""
    if report.images:
        yield _build_table(
            "Images", {name: _format_image_metrics(metrics) for name, metrics in report.images.items()}
        )
    if report.clips:
        yield _build_table(
            "Clips", {name: _format_clip_metrics(metrics) for name, metrics in report.clips.items()}
        )
    yield from _render_breakdowns(report)
    # The total excludes collections with only drones, such as a swarm, because they measure no false alarms.
    mixed_collections = {
        name: metrics
        for name, metrics in report.clips.items()
        if metrics.drone_clip_count and metrics.other_clip_count
    }
    if len(mixed_collections) > 1:
        drone_clip_count = sum(metrics.drone_clip_count for metrics in mixed_collections.values())
        missed_count = sum(len(metrics.missed_clips) for metrics in mixed_collections.values())
        other_clip_count = sum(metrics.other_clip_count for metrics in mixed_collections.values())
        false_alarm_count = sum(len(metrics.false_alarm_clips) for metrics in mixed_collections.values())
        yield Text(
            f"{' and '.join(mixed_collections)}: {drone_clip_count - missed_count} of {drone_clip_count}"
            f" drone clips alarm, and {false_alarm_count} of {other_clip_count} others"
        )
    for metrics in report.clips.values():
        for heading, paths in (("Missed", metrics.missed_clips), ("False alarms", metrics.false_alarm_clips)):
            if paths:
                yield Text(f"{heading}: {', '.join(Path(path).name for path in paths)}")


def _render_breakdowns(report: EvaluationReport) -> Iterator[RenderableType]:
    """Yield the alarm and advisory counts by target size, and by collection for the degradations."""
    size_rows = [
        (name, f"{bucket} px", metrics)
        for name, clip_report in {ORIGINAL: report, **report.degradations}.items()
        for bucket, metrics in clip_report.clips_by_target_size.items()
    ]
    collection_rows = [
        (name, collection, metrics)
        for name, clip_report in report.degradations.items()
        for collection, metrics in clip_report.clips.items()
    ]
    for heading, rows in (("Targets from", size_rows), ("Collection", collection_rows)):
        table = Table("Copy", heading, *ALARM_HEADINGS, box=None, padding=(0, 1, 0, 0))
        for name, group, metrics in rows:
            table.add_row(name, Text(group), *_format_alarm_counts(metrics).values())
        if rows:
            yield Text()
            yield table


def build_scenario_table(results: Mapping[str, ScenarioResult]) -> Table:
    table = Table("Scenario (simulated video)", "Passed", "Failed")
    for kind, result in results.items():
        table.add_row(
            kind,
            _format_ratio(result.run_count - len(result.failed_runs), result.run_count),
            Text(", ".join(result.failed_runs)),
        )
    return table


def _format_image_metrics(metrics: ImageMetrics) -> dict[str, str]:
    return {
        "Images, drones": f"{metrics.image_count}, {metrics.drone_count}",
        "Drone AP50": _format_metric(metrics.ap50),
        "AP50:95": _format_metric(metrics.ap),
        "AP small, medium, large": ", ".join(
            map(_format_metric, (metrics.ap_small, metrics.ap_medium, metrics.ap_large))
        ),
        f"False positives above {FALSE_POSITIVE_SCORE_THRESHOLD}": str(metrics.false_positive_count),
    }


def _format_alarm_counts(metrics: ClipMetrics) -> dict[str, str]:
    drone_count, other_count = metrics.drone_clip_count, metrics.other_clip_count
    cells = (
        _format_ratio(drone_count - len(metrics.missed_clips), drone_count),
        _format_ratio(drone_count - len(metrics.unreported_clips), drone_count),
        _format_ratio(len(metrics.false_alarm_clips), other_count),
        _format_ratio(len(metrics.false_advisory_clips), other_count),
        f"{statistics.median(metrics.seconds_to_alarm):.2f}" if metrics.seconds_to_alarm else "-",
    )
    return dict(zip(ALARM_HEADINGS, cells, strict=True))


def _format_clip_metrics(metrics: ClipMetrics) -> dict[str, str]:
    true_positive_count = sum(metrics.true_positive_counts.values())
    return {
        **_format_alarm_counts(metrics),
        "Precision": _format_ratio(true_positive_count, metrics.confirmed_box_count),
        "Recall": _format_ratio(true_positive_count, sum(metrics.drone_box_counts.values())),
        **{
            f"  labels from {bucket} px": _format_ratio(
                metrics.true_positive_counts.get(bucket, 0), metrics.drone_box_counts.get(bucket, 0)
            )
            for bucket in SIZE_BUCKETS
        },
        "Mean recall per clip": _format_metric(metrics.mean_recall),
        "IDF1": _format_metric(metrics.idf1),
        "Mean IDF1 per clip": _format_metric(metrics.mean_idf1),
        "Mean count error": "-" if metrics.count_error is None else f"{metrics.count_error:.1%}",
    }


def _build_table(title: str, columns: dict[str, dict[str, str]]) -> Table:
    table = Table(title, box=None, padding=(0, 2, 0, 0))
    for name in columns:
        table.add_column(Text(name))
    for row in next(iter(columns.values())):
        table.add_row(row, *(column[row] for column in columns.values()))
    return table


def _format_ratio(count: int, total: int) -> str:
    return f"{count}/{total} {count / total:.0%}" if total else "-"


def _format_metric(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
