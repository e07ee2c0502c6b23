"""Tests of the Prometheus metrics, alert rules and example configuration."""

import re
import shutil
import subprocess
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.support.messages import get_time_at, make_event, make_heartbeat
from tests.support.polling import wait_until
from tests.support.workstation import on_both_databases
from workstation.workers import monitoring
from workstation.workers.monitoring import IngestMetrics

PROMETHEUS_CONFIG_DIRECTORY = Path(__file__).resolve().parents[4] / "deploy" / "prometheus"
NAME_WITH_SPECIAL_CHARACTERS = 'Tor "Süd" \\ {1}'


def parse_samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def read_metric_values(site, name, **labels):
    metric_samples = parse_samples(site.api.get("/api/v1/metrics").text)
    return [
        sample.value
        for sample in metric_samples
        if sample.name == name and labels.items() <= sample.labels.items()
    ]


@on_both_databases
def test_camera_metrics_report_status_and_reset_after_heartbeat_timeout(site):
    site.ingest_messages(
        make_heartbeat(NAME_WITH_SPECIAL_CHARACTERS, "Yard", fps=25, in_view={"bird": 2}),
        make_event(0, camera=NAME_WITH_SPECIAL_CHARACTERS),
    )
    names = [f"skypicket_camera_{name}" for name in ("watching", "frames_per_second", "tracks")]
    assert [read_metric_values(site, name, camera=NAME_WITH_SPECIAL_CHARACTERS) for name in names] == [
        [1],
        [25],
        [2],
    ]
    assert read_metric_values(site, "skypicket_alarms_ongoing", kind="drone", simulated="false") == [1]
    site.now = get_time_at(11)
    assert [read_metric_values(site, name, camera=NAME_WITH_SPECIAL_CHARACTERS) for name in names] == [
        [0],
        [0],
        [],
    ]
    assert read_metric_values(site, "skypicket_camera_state", state="silent") == [1, 1]


def test_promtool_accepts_metrics_rules_and_example_config(
    site, make_webhook_output, find_executable, tmp_path
):
    site.ingest_messages(make_heartbeat(NAME_WITH_SPECIAL_CHARACTERS))
    make_webhook_output("Pager").send_test_notification()
    unauthenticated_client = site.create_browser_client()
    public_metrics = unauthenticated_client.get("/metrics").text
    labelled_metrics = site.api.get("/api/v1/metrics").text
    assert unauthenticated_client.get("/api/v1/metrics").status_code == 401
    assert [sample for sample in parse_samples(public_metrics) if sample.labels] == []

    directory = shutil.copytree(PROMETHEUS_CONFIG_DIRECTORY, tmp_path / "prometheus")
    for name in ("skypicket.key", "site-ca.crt"):
        (directory / name).touch()
    for command in ("check metrics", "check config prometheus.yml", "test rules rules-test.yml"):
        process = subprocess.run(
            [find_executable("promtool"), *command.split()],
            input=public_metrics + labelled_metrics,
            text=True,
            cwd=directory,
            capture_output=True,
        )
        assert process.returncode == 0, process.stdout + process.stderr
    referenced_names = set(re.findall(r"skypicket_\w+", (directory / "rules.yml").read_text()))
    assert referenced_names <= {sample.name for sample in parse_samples(public_metrics + labelled_metrics)}


def test_workers_that_share_port_report_summed_counters(site, monkeypatch):
    monkeypatch.setattr(monitoring, "METRICS_FLUSH_INTERVAL_SECONDS", 0.01)
    first, second = IngestMetrics(), IngestMetrics()

    def get_event_samples(worker):
        return next(
            family.samples for family in worker.collect() if family.name == "skypicket_events_committed"
        )

    with (
        first.aggregate_across_workers(site.database, worker_count=2),
        second.aggregate_across_workers(site.database, worker_count=2),
    ):
        for total in (5, 10):
            first.events_committed.inc(2)
            second.events_committed.inc(3)
            wait_until(
                lambda total=total: (
                    get_event_samples(first)[0].value == get_event_samples(second)[0].value == total
                )
            )
