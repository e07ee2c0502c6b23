"""Measure the latency of filtered API pages with 10 million detections stored. The target is 50 ms.

It requests every filter, every pair of filters and a seeded sample of larger sets over HTTP, with common,
rare and absent values. Each query requests the first page and a page far into the list.
"""

import argparse
import gc
import itertools
import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import timedelta
from urllib.parse import urlencode

import httpx2
import psutil

from benchmarks.api_seed_data import DETECTIONS_PER_TRACK, HISTORY_START, seed_database
from tests.support.postgres import PostgresServer
from tests.support.workstation import WorkstationFixture, serve_on_loopback
from workstation.db.database import open_database
from workstation.db.pagination import encode_cursor_timestamp
from workstation.server.accounts import create_key
from workstation.settings import Settings

TARGET_MS = 50


def get_filter_values(detection_count: int, days: float) -> dict[str, dict[str, list[object]]]:
    """Return the values to query, by collection and filter name."""
    track_count = detection_count // DETECTIONS_PER_TRACK
    early_time, late_time = (
        (HISTORY_START + timedelta(days=days * fraction)).isoformat() for fraction in (0.05, 0.95)
    )
    common_filters = {
        "camera": ["Camera 1", "Camera 2", "Camera 7", "None"],
        "since": [early_time, late_time],
        "until": [early_time, late_time],
    }
    track_filters = common_filters | {"confirmed": [True, False], "alarm_id": [1, track_count // 10 | 1]}
    return {
        "detections": track_filters
        | {
            "label": ["bird", "drone", "airplane", "helicopter", "kite"],
            "track": [1, track_count // 2, track_count * 2],
        },
        "tracks": track_filters,
        "alarms": common_filters
        | {
            "kind": ["drone", "drill", "node_silent"],
            "state": ["ongoing", "cleared", "merged"],
            "acknowledged": [True, False],
            "outcome": ["drone", "bird", "other"],
            "suppressed": [True],
            "area": ["Area 1", "Area 2", "None"],
        },
    }


def generate_filter_sets(
    filter_values: dict[str, list[object]], random_set_count: int
) -> Iterator[dict[str, object]]:
    """Yield every combination of up to two filters, then `random_set_count` random larger sets."""
    for names in (subset for size in (0, 1, 2) for subset in itertools.combinations(filter_values, size)):
        for values in itertools.product(*(filter_values[name] for name in names)):
            yield dict(zip(names, values, strict=True))
    rng = random.Random(0)
    for _ in range(random_set_count):
        names = rng.sample([*filter_values], rng.randint(3, len(filter_values)))
        yield {name: rng.choice(filter_values[name]) for name in names}


def measure_median_latency_ms(client: httpx2.Client, url: str, repeat_count: int) -> float:
    latencies_ms = []
    for _ in range(repeat_count):
        started_at = time.perf_counter()
        client.get(url).raise_for_status()
        latencies_ms.append((time.perf_counter() - started_at) * 1000)
    return statistics.median(latencies_ms)


def benchmark_pages(client: httpx2.Client, options: argparse.Namespace) -> None:
    cursor_time = HISTORY_START + timedelta(days=options.days * 0.3)
    cursor_parameters = {"cursor": f"{encode_cursor_timestamp(cursor_time)}-1"}
    for collection, filter_values in get_filter_values(options.detections, options.days).items():
        queries = [
            urlencode(filters | pagination)
            for filters in generate_filter_sets(filter_values, options.larger)
            for pagination in ({}, cursor_parameters)
        ]
        timings = sorted(
            (measure_median_latency_ms(client, f"{collection}?{query}", options.repeats), query)
            for query in queries
        )
        over_target_count = sum(latency_ms > TARGET_MS for latency_ms, _ in timings)
        median_ms = timings[len(timings) // 2][0]
        print(
            f"{collection}: {len(timings)} pages, median {median_ms:.1f} ms, {over_target_count} over target"
        )
        for latency_ms, query in timings[: -options.worst - 1 : -1]:
            print(f"  {latency_ms:7.1f} ms  {query}")


def benchmark_export(client: httpx2.Client, row_limit: int) -> None:
    process, started_at, rss_samples_mb, row_count = psutil.Process(), time.perf_counter(), [], 0
    with client.stream("GET", "detections.csv") as response:
        for chunk in response.iter_bytes():
            rss_samples_mb.append(process.memory_info().rss / 1e6)
            if (row_count := row_count + chunk.count(b"\n")) > row_limit:
                break
    rows_per_second = row_count / (time.perf_counter() - started_at)
    early_rss_mb = rss_samples_mb[len(rss_samples_mb) // 10]
    print(f"export: {row_count:,} rows, {rows_per_second:,.0f} per second")
    print(f"  RSS: {early_rss_mb:.0f} MB after 10% of the download, {rss_samples_mb[-1]:.0f} MB at its end")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", choices=["sqlite", "postgresql"])
    parser.add_argument("--detections", type=int, default=10_000_000, help="a multiple of 1,000")
    parser.add_argument("--cameras", type=int, default=1000)
    parser.add_argument("--days", type=float, default=30, help="duration of the stored history")
    parser.add_argument("--larger", type=int, default=100, help="number of random sets of 3 or more filters")
    parser.add_argument(
        "--repeats", type=int, default=3, help="repetitions per request; the median is reported"
    )
    parser.add_argument("--worst", type=int, default=5, help="number of slowest queries to print")
    parser.add_argument("--export", type=int, default=500_000, help="number of CSV rows to download")
    options = parser.parse_args()
    with ExitStack() as exit_stack:
        database_url = (
            exit_stack.enter_context(PostgresServer()).create_database()
            if options.database == "postgresql"
            else None
        )
        settings = Settings(
            data_dir=exit_stack.enter_context(tempfile.TemporaryDirectory()), database_url=database_url
        )
        started_at = time.perf_counter()
        with closing(open_database(settings)) as database:
            seed_database(
                database, detection_count=options.detections, camera_count=options.cameras, days=options.days
            )
        elapsed_seconds = time.perf_counter() - started_at
        print(f"{options.detections:,} detections stored in {elapsed_seconds:.0f} s")
        api_key = create_key(settings, name="Benchmark", role="integrator", per_minute=1_000_000)
        base_url = exit_stack.enter_context(serve_on_loopback(WorkstationFixture(settings)))
        gc.freeze()  # As a running workstation does.
        headers = {"Authorization": f"Bearer {api_key}"}
        with httpx2.Client(
            base_url=f"{base_url}/api/v1/", headers=headers, timeout=60, trust_env=False
        ) as client:
            benchmark_pages(client, options)
            benchmark_export(client, options.export)


if __name__ == "__main__":
    main()
