"""Queue alarm changes and run one delivery worker per output, while this process holds the lease."""

import threading
import time
from collections.abc import Sequence
from dataclasses import replace

from workstation.db.models.outputs import Output, OutputProgress
from workstation.schemas.outputs.targets import RELAY_KINDS
from workstation.services.outputs.channels.base import OutputContext
from workstation.services.outputs.delivery_queue import enqueue_changes
from workstation.workers.leader_election import LeaderLease, SingletonJob
from workstation.workers.outputs.delivery import DeliveryWorker
from workstation.workers.outputs.relay import RelayWorker

ENQUEUE_STALL_TIMEOUT_SECONDS = 10
WORKER_SHUTDOWN_TIMEOUT_SECONDS = 2


def create_output_worker(output_id: int, context: OutputContext) -> DeliveryWorker | RelayWorker:
    """Return the worker for the kind of the output. It exits at once if the output has been deleted."""
    with context.database.open_read_session() as session:
        output = session.get(Output, output_id)
    is_relay = output is not None and output.target["kind"] in RELAY_KINDS
    return (RelayWorker if is_relay else DeliveryWorker)(output_id, context)


class OutputDispatcher:
    """Owner of the output delivery lease and of the delivery workers' threads."""

    def __init__(self, context: OutputContext) -> None:
        self._context = replace(context, get_problems=self._get_problems)
        self._get_site_problems = context.get_problems
        self._lease = LeaderLease(context.database, SingletonJob.OUTPUT_DELIVERY)
        self._workers: dict[int, tuple[DeliveryWorker | RelayWorker, threading.Thread]] = {}
        self._previous_outputs: Sequence[OutputProgress] = ()
        self._last_enqueued_at = time.monotonic()
        self._is_stopping = False

    def run_once(self, outputs: Sequence[OutputProgress], latest_change_number: int) -> None:
        """Renew the lease, queue new changes, and start or wake the workers of the enabled `outputs`."""
        if is_behind := any(output.change_cursor < latest_change_number for output in outputs):
            for worker, _ in self._workers.values():
                if isinstance(worker, RelayWorker):  # It needs no queue, so it waits for neither write below.
                    worker.wake_up()
        if not (outputs and self._lease.acquire_or_renew()):
            self.wake_workers()  # Each worker checks its own exit condition.
            return
        if is_behind:
            with self._context.database.begin_write_transaction() as session:
                enqueue_changes(session, self._context.clock())
        self._last_enqueued_at = time.monotonic()
        self._workers = {
            output_id: (worker, thread)
            for output_id, (worker, thread) in self._workers.items()
            if thread.is_alive()
        }
        if is_behind or _get_revisions_by_id(outputs) != _get_revisions_by_id(self._previous_outputs):
            self.wake_workers()
        self._previous_outputs = outputs
        for output in outputs:
            if output.id not in self._workers:
                self._start_worker(output.id)

    def close(self) -> None:
        """Stop the workers and release the lease.

        A worker that is still blocked after `WORKER_SHUTDOWN_TIMEOUT_SECONDS` is abandoned; its delivery
        stays pending and is sent again.
        """
        self._is_stopping = True
        self.wake_workers()
        deadline = time.monotonic() + WORKER_SHUTDOWN_TIMEOUT_SECONDS
        for _, thread in self._workers.values():
            thread.join(max(0, deadline - time.monotonic()))
        self._lease.release()

    def _start_worker(self, output_id: int) -> None:
        worker = create_output_worker(output_id, self._context)
        thread = threading.Thread(
            target=worker.run, args=(self._can_send,), name=f"output {output_id}", daemon=True
        )
        thread.start()
        self._workers[output_id] = worker, thread

    def wake_workers(self) -> None:
        for worker, _ in self._workers.values():
            worker.wake_up()

    def _can_send(self) -> bool:
        return self._lease.is_held and not self._is_stopping

    def _get_problems(self) -> list[str]:
        is_stalled = time.monotonic() - self._last_enqueued_at > ENQUEUE_STALL_TIMEOUT_SECONDS
        return self._get_site_problems() + (
            ["Alarm changes are not being queued for delivery."] if is_stalled else []
        )


def _get_revisions_by_id(outputs: Sequence[OutputProgress]) -> dict[int, int]:
    return {output.id: output.revision for output in outputs}
