"""Tests with strace that data is fsynced before it is acknowledged, which killing a process cannot show."""

import re
import subprocess
from contextlib import ExitStack
from typing import NamedTuple

import psutil
import pytest

from tests.support.faults.harness import FaultHarness
from tests.support.faults.node import read_journal
from tests.support.polling import wait_until

TRACED_SYSCALLS = "fsync,fdatasync,write,pwrite64,sendto,rename,renameat,renameat2,mkdir,mkdirat"
STRACE_OPTIONS = ["-ff", "-ttt", "-T", "-y", "-s", "70000", "-e", f"trace={TRACED_SYSCALLS}"]


class Syscall(NamedTuple):
    started_at: float
    ended_at: float
    text: str


class SyscallTrace:
    """The successful system calls in the strace output files in `directory`, ordered by start time."""

    def __init__(self, directory):
        lines = (line for file in directory.iterdir() for line in file.read_text().splitlines())
        matches = filter(None, (re.fullmatch(r"([\d.]+) (.*) = \d+ <([\d.]+)>", line) for line in lines))
        self._calls = sorted(
            Syscall(float(match[1]), float(match[1]) + float(match[3]), match[2]) for match in matches
        )

    def find_first_call(self, *substrings, after=None):
        min_start_time = after.ended_at if after else 0
        matching_calls = (
            call
            for call in self._calls
            if call.started_at >= min_start_time and all(substring in call.text for substring in substrings)
        )
        return next(matching_calls, None) or pytest.fail(f"No system call contains all of {substrings}")

    def find_last_call(self, *substrings):
        return [call for call in self._calls if all(substring in call.text for substring in substrings)][-1]

    def find_next_fsync(self, call, path=None):
        """Return the first fsync after `call` of `path`, by default the file that `call` wrote to."""
        return self.find_first_call("sync(", f"<{path or re.search('<(.*?)>', call.text)[1]}>", after=call)


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_events_evidence_and_acknowledgements_are_fsynced_before_confirmation(
    request, tmp_path, find_executable, database
):
    (trace_directory := tmp_path / "traces").mkdir()
    strace_command = [find_executable("strace"), *STRACE_OPTIONS, "-o", trace_directory / "calls"]
    postgres = request.getfixturevalue("postgres") if database == "postgresql" else None
    # Mosquitto's TLS would hide the receipts from strace.
    with FaultHarness(tmp_path, postgres, use_mosquitto=False) as harness, ExitStack() as stack:
        (node,) = harness.nodes
        if postgres:
            server_process = psutil.Process(postgres._process.pid)
            tracer = subprocess.Popen(
                [
                    *strace_command,
                    *(f"--attach={process.pid}" for process in (server_process, *server_process.children())),
                ]
            )
            stack.callback(tracer.wait)
            stack.callback(tracer.terminate)
        for process in (harness.workstation, node):
            process.command = [*strace_command, "--seccomp-bpf", *process.command]
        node.set_event_quota(1)
        harness.start_processes()
        wait_until(node.is_drained, 120)
        (alarm,) = harness.api.get("/alarms", params={"kind": "drone"}).json()["items"]
        harness.api.post(
            f"/alarms/{alarm['id']}/acknowledge", json={"note": "Patrol sent"}
        ).raise_for_status()
        harness.api.get("/site")  # Ensures that strace has logged the previous response.
    trace = SyscallTrace(trace_directory)
    event, clip = (entry for entry in read_journal(node.directory) if "recorded" in entry)
    wal_name = "pg_wal/" if postgres else "workstation.db-wal>"

    journal_write = trace.find_first_call("write(", "journal>", "recorded", event["id"])
    outbox_write = trace.find_first_call("pwrite64(", "outbox-mast-0.sqlite-wal>", event["id"])
    assert trace.find_next_fsync(outbox_write).ended_at < journal_write.started_at
    mkdir_call = trace.find_first_call("mkdir", f'{node.directory}/data"')
    assert trace.find_next_fsync(mkdir_call, node.directory).ended_at < journal_write.started_at
    first_wal_write = trace.find_first_call("pwrite64(", ".sqlite-wal>")
    assert trace.find_next_fsync(first_wal_write, node.directory / "data").ended_at < journal_write.started_at

    receipt_send = trace.find_first_call("sendto(", "committed", event["id"])
    event_row_write = trace.find_first_call("pwrite64(", wal_name, event["files"][0])
    assert trace.find_next_fsync(event_row_write).ended_at < receipt_send.started_at
    for sha256 in event["files"] + clip["files"]:
        rename_call = trace.find_first_call("rename", sha256)
        row_write = trace.find_first_call("pwrite64(", wal_name, sha256)
        partial_path = re.search(r'"(.*?\.partial)"', rename_call.text)[1]
        content_write = trace.find_first_call("write(", f"<{partial_path}>")
        assert trace.find_next_fsync(content_write).ended_at < rename_call.started_at
        directory = harness.settings.evidence_dir / sha256[:2]
        for synced_directory in (directory, *directory.parents[:2]):
            assert trace.find_next_fsync(rename_call, synced_directory).ended_at < row_write.started_at
    clip_row_write = trace.find_first_call("pwrite64(", wal_name, clip["files"][0])
    last_receipt_send = trace.find_last_call("sendto(", "committed")
    assert trace.find_next_fsync(clip_row_write).ended_at < last_receipt_send.started_at

    list_response = trace.find_first_call("sendto(", "HTTP/1.1 200")
    acknowledge_response = trace.find_first_call("sendto(", "HTTP/1.1 200", after=list_response)
    note_write = trace.find_first_call("pwrite64(", wal_name, "Patrol sent")
    assert trace.find_next_fsync(note_write).ended_at < acknowledge_response.started_at
