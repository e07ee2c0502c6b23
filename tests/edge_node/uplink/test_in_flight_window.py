"""Tests of the publisher's flow control and receipt timeouts."""

from edge_node.uplink.outbox_storage import PendingMessage, Priority
from edge_node.uplink.publisher import RECEIPT_TIMEOUT_SECONDS, InFlightWindow

SNAPSHOT_BYTES = 400_000


def test_full_window_allows_only_newest_alert():
    window = InFlightWindow()
    window.mark_sent("old", SNAPSHOT_BYTES, now=0)
    assert window.can_send(PendingMessage("new", Priority.ALERT, is_recent=True), is_highest_priority=True)
    assert not window.can_send(
        PendingMessage("older", Priority.ALERT, is_recent=True), is_highest_priority=False
    )
    assert not window.can_send(PendingMessage("bird", Priority.OTHER), is_highest_priority=True)


def test_flushed_event_without_receipt_does_not_count_towards_byte_limit():
    window = InFlightWindow()
    window.mark_sent("unacknowledged", SNAPSHOT_BYTES, now=0)
    window.mark_flushed(now=1)
    assert window.can_send(PendingMessage("bird", Priority.OTHER), is_highest_priority=False)


def test_receipt_timeout_is_extended_only_until_broker_acknowledges():
    window = InFlightWindow()

    def is_resent_at(now):
        window.remove_expired(now)
        return window.can_send(
            PendingMessage("alert", Priority.ALERT, is_recent=True), is_highest_priority=True
        )

    window.mark_sent("alert", SNAPSHOT_BYTES, now=0)
    assert not is_resent_at(4)
    window.mark_flushed(now=4)
    window.mark_flushed(now=6)
    assert not is_resent_at(6)
    assert is_resent_at(4 + RECEIPT_TIMEOUT_SECONDS)
