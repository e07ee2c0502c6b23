"""Tests that alarm times are correct after events are queued on a node with a wrong clock."""

from datetime import timedelta

import pytest

from edge_node.uplink import clocks
from edge_node.uplink.clocks import BootRecord
from edge_node.uplink.outbox import Outbox
from shared.messages import generate_id
from shared.topics import get_events_topic
from tests.support.messages import START_TIME, get_time_at, make_event
from tests.support.workstation import WorkstationFixture
from workstation.services.ingest.parsing import RawMessage
from workstation.settings import Settings

HOUR_SECONDS = 3600
UNSET_CLOCK_OFFSET = -START_TIME.timestamp()


class FakeMachine:
    """A node's outbox and its clock, `clock_offset` ahead. Times are true seconds since START_TIME."""

    def __init__(self, directory, clock_offset):
        self._directory, self.outbox = directory, None
        self.simulate_boot(0, clock_offset)

    def read_current_boot(self):
        return BootRecord(
            self._boot_id,
            START_TIME.timestamp() + self._booted_at + self._clock_offset,
            self.now - self._booted_at,
        )

    def simulate_boot(self, now, clock_offset):
        self.now, self._booted_at, self._clock_offset, self._boot_id = now, now, clock_offset, generate_id()

    def open_outbox(self):
        self.outbox = Outbox.open_for_node("mast", self._directory)

    def advance_time(self, now, clock_offset=None):
        self.now, self._clock_offset = now, self._clock_offset if clock_offset is None else clock_offset
        self.outbox.run_maintenance()

    def record_event(self, now):
        self.advance_time(now)
        self.outbox.add_message(
            make_event(0, start=get_time_at(now + self._clock_offset), track_prefix=generate_id())
        )

    def simulate_power_cut(self, restored_at, clock_offset):
        self.outbox._disk_spool._file.connection.close()
        self.simulate_boot(restored_at, clock_offset)
        self.open_outbox()


@pytest.fixture
def start_machine(tmp_path, monkeypatch):
    def create_machine(clock_offset):
        machine = FakeMachine(tmp_path, clock_offset)
        monkeypatch.setattr(clocks, "read_current_boot", machine.read_current_boot)
        machine.open_outbox()
        return machine

    return create_machine


@pytest.fixture
def collect_alarm_times(tmp_path):
    """Return a function that ingests a machine's outbox and returns the alarms' start times in seconds."""

    def deliver_events(machine):
        workstation = WorkstationFixture(Settings(data_dir=tmp_path / "site"))
        workstation.now = get_time_at(machine.now)
        with machine.outbox as outbox:
            for pending in outbox.list_by_priority(10):
                payload = outbox.prepare_payload(pending.id)
                message = RawMessage(get_events_topic("mast"), payload, workstation.now)
                workstation.message_writer.write_messages([message])
        alarms = workstation.list_items("alarms", kind="drone")
        workstation.database.close()
        assert all(alarm["snapshot_url"] for alarm in alarms)
        start_times = (START_TIME.fromisoformat(alarm["started_at"]) for alarm in alarms)
        return sorted(round((time - START_TIME) / timedelta(seconds=1)) for time in start_times)

    return deliver_events


@pytest.mark.parametrize(
    ("initial_offset", "later_offset"),
    [
        (UNSET_CLOCK_OFFSET, 0),
        (HOUR_SECONDS, 0),
        (0, -HOUR_SECONDS),
        (UNSET_CLOCK_OFFSET, UNSET_CLOCK_OFFSET),
    ],
)
def test_clock_step_while_events_are_queued_preserves_alarm_times(
    start_machine, collect_alarm_times, initial_offset, later_offset
):
    machine = start_machine(initial_offset)
    machine.record_event(100)
    machine.advance_time(5000, clock_offset=later_offset)
    machine.record_event(6000)
    machine.advance_time(9000)
    assert collect_alarm_times(machine) == [100, 6000]


@pytest.mark.parametrize("clock_offset", [UNSET_CLOCK_OFFSET, HOUR_SECONDS, -8 * HOUR_SECONDS, 0])
@pytest.mark.parametrize("is_set_later", [False, True])
def test_valid_timestamp_survives_power_cut_with_any_later_clock_offset(
    start_machine, collect_alarm_times, clock_offset, is_set_later
):
    machine = start_machine(UNSET_CLOCK_OFFSET)
    machine.record_event(100)
    machine.advance_time(200, clock_offset=0)
    machine.simulate_power_cut(restored_at=8 * HOUR_SECONDS, clock_offset=clock_offset)
    machine.record_event(9 * HOUR_SECONDS)
    machine.advance_time(10 * HOUR_SECONDS, clock_offset=0 if is_set_later else None)
    assert collect_alarm_times(machine) == [100, 9 * HOUR_SECONDS]


@pytest.mark.parametrize("initial_offset", [UNSET_CLOCK_OFFSET, HOUR_SECONDS])
@pytest.mark.parametrize("later_offset", [UNSET_CLOCK_OFFSET, 0])
def test_timestamp_from_wrong_clock_is_late_by_power_cut_duration(
    start_machine, collect_alarm_times, initial_offset, later_offset
):
    machine = start_machine(initial_offset)
    machine.record_event(100)
    machine.advance_time(1000)
    machine.simulate_power_cut(restored_at=1060, clock_offset=later_offset)
    machine.record_event(2000)
    assert collect_alarm_times(machine) == [160, 2000]
