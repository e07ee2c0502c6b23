"""The channel base class, its constructor arguments, and the classification of delivery errors."""

from collections.abc import Callable
from dataclasses import dataclass

from workstation.clock import Clock
from workstation.db.database import Database
from workstation.schemas.monitoring import UnstoredAlarm
from workstation.schemas.outputs.filters import OutputFilter
from workstation.services.connection_errors import describe_connection_error
from workstation.services.evidence.file_store import EvidenceStore
from workstation.services.outputs.delivery_queue import DeliveryResult
from workstation.services.outputs.notifications import Notification

RESPONSE_TIMEOUT_SECONDS = 15
RELAY_TIMEOUT_SECONDS = 2  # Short, because a lost request delays the siren until it is repeated.


@dataclass(frozen=True)
class OutputContext:
    """The workstation components that channels use. `get_problems` lists current server faults."""

    database: Database
    evidence: EvidenceStore
    get_problems: Callable[[], list[str]]
    list_unstored_alarms: Callable[[], list[UnstoredAlarm]]
    clock: Clock
    dashboard_url: str  # The base of links, unless the target has its own.


@dataclass(frozen=True)
class OutputConfig:
    """An output's settings apart from its target."""

    uid: str
    signing_secret: str
    filter: OutputFilter


class Channel:
    """A connection to one output's receiver, created, used and closed by a single thread.

    Methods may raise OSError, and must bound their I/O with a timeout.
    """

    refresh_interval_seconds = 60.0
    supports_advisories = False

    def send_notification(self, notification: Notification) -> DeliveryResult:
        """Make one attempt to deliver `notification`."""
        raise NotImplementedError

    def refresh_state(self) -> DeliveryResult | None:
        """Run periodic work every `refresh_interval_seconds` and after each alarm change.

        Return a result for the delivery log, or None.
        """
        return None

    def close(self) -> None:
        """Release the connection, if any."""
        pass


class RelayChannel(Channel):
    """A device that is on or off. Its state is set again every `refresh_interval_seconds`."""

    def set_state(self, is_on: bool, notification: Notification) -> DeliveryResult:
        """Make one attempt to switch the device. `notification` describes the cause."""
        raise NotImplementedError

    def send_notification(self, notification: Notification) -> DeliveryResult:
        return self.set_state(True, notification)


def classify_connection_error(
    error: BaseException, *, timeout_seconds: float | None = None
) -> DeliveryResult:
    """Return a failed result that describes `error` without its message, which may contain the URL."""
    return DeliveryResult(
        "failed", describe_connection_error(error, timeout_seconds or RESPONSE_TIMEOUT_SECONDS)
    )


def classify_http_status(status_code: int) -> DeliveryResult:
    """Return the result for an HTTP response with `status_code`."""
    if 200 <= status_code < 300:
        return DeliveryResult("delivered", f"HTTP {status_code}")
    if 300 <= status_code < 400:
        return DeliveryResult("failed", f"HTTP {status_code}: redirects are not followed", status_code)
    # Only these statuses are specific to one message. With any other, the next message would fail too.
    return DeliveryResult(
        "rejected" if status_code in (400, 409, 413, 415, 422) else "failed",
        f"HTTP {status_code}",
        status_code,
    )
