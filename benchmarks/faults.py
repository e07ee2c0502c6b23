"""Long fault-injection run: kill processes, wipe the broker, cut links and fill the disk.

Nodes publish events throughout. The target is no data loss.
"""

import argparse
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.support.faults.harness import FaultHarness
from tests.support.faults.injection import run_fault_injection
from tests.support.faults.invariants import (
    collect_journal_entries,
    count_reopenings,
    find_invariant_violations,
)
from tests.support.faults.volume import TmpfsVolume
from tests.support.postgres import PostgresServer

VOLUME_BYTES = 1_500_000_000
STACK_DESCRIPTIONS = {"embedded": "Embedded broker and SQLite", "deployed": "Mosquitto and PostgreSQL"}


def check_stack(stack_name: str, options: argparse.Namespace) -> bool:
    """Inject faults into one stack and print the results. Return True if all invariants hold."""
    directory, started_at = Path(tempfile.mkdtemp(prefix="skypicket-faults-")), time.monotonic()
    print(f"{STACK_DESCRIPTIONS[stack_name]}, seed {options.seed}.")
    print(f"  On failure, the files are retained in {directory}", flush=True)
    with ExitStack() as exit_stack:
        volume = postgres = None
        if options.full_disk:
            directory.chmod(0o711)  # PostgreSQL runs as another user.
            volume = exit_stack.enter_context(TmpfsVolume(directory / "volume", VOLUME_BYTES))
        if stack_name == "deployed":
            postgres = exit_stack.enter_context(PostgresServer(parent_directory=volume and volume.path))
        harness = exit_stack.enter_context(
            FaultHarness(
                directory,
                postgres,
                node_count=options.nodes,
                seed=options.seed,
                skip_receipts=options.skip_receipts,
                volume=volume,
            )
        )
        fault_counts, acknowledged_ids = run_fault_injection(
            harness, fault_count=options.faults, event_count=options.events, seed=options.seed
        )
        violations = find_invariant_violations(harness, acknowledged_ids)
        reopening_counts = count_reopenings(harness)
    event_count, clip_count = (
        len(collect_journal_entries(harness, "recorded", kind)) for kind in ("event", "clip")
    )
    fault_summary = ", ".join(f"{count} {kind}" for kind, count in sorted(fault_counts.items()))
    print(f"  {fault_counts.total()} faults: {fault_summary}")
    print(f"  {event_count:,} events, {clip_count:,} clips and {len(acknowledged_ids):,} acknowledgements")
    print(f"  {reopening_counts.total()} acknowledged alarms reopened: {dict(reopening_counts)}")
    for kind, affected_ids in violations.items():
        print(f"  FAILED, {kind}: {len(affected_ids):,}, such as {affected_ids[0]}")
    print(f"  {len(violations)} invariants violated, in {time.monotonic() - started_at:.0f} s")
    if not violations:
        shutil.rmtree(directory)
    return not violations


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stack", choices=STACK_DESCRIPTIONS, help="the stack to test; both by default")
    parser.add_argument("--faults", type=int, default=300)
    parser.add_argument("--events", type=int, default=10_000)
    parser.add_argument("--nodes", type=int, default=4)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--full-disk",
        action="store_true",
        help="put the site's data on a tmpfs of its own, and fill that as a fault; requires root",
    )
    parser.add_argument(
        "--forgetful",
        dest="skip_receipts",
        action="store_true",
        help="nodes delete events without waiting for receipts, so the run is expected to fail",
    )
    options = parser.parse_args()
    stack_names = [options.stack] if options.stack else STACK_DESCRIPTIONS
    results = [check_stack(stack_name, options) for stack_name in stack_names]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
