"""The base class of the connections to receivers."""

from collections.abc import Sequence
from dataclasses import dataclass

from workstation.clock import Clock
from workstation.db.models.airspace import AirspaceReport
from workstation.services.connection_errors import describe_connection_error

FEED_TIMEOUT_SECONDS = 5


class FeedError(Exception):
    """A failure whose message is shown to users, and therefore contains no secret."""


@dataclass(frozen=True)
class PollResult:
    """The `reports` since the previous poll. `detail` describes them, or the failure."""

    is_success: bool
    detail: str
    reports: Sequence[AirspaceReport] = ()


class Feed:
    """A connection to one receiver, used by one thread at a time. It reconnects in `poll`."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock

    def poll(self) -> PollResult:
        """Return what has arrived since the last call, or the cause of a failure."""
        try:
            return self._read_reports()
        except FeedError as error:
            detail = str(error)
        except OSError as error:
            detail = describe_connection_error(error, FEED_TIMEOUT_SECONDS)
        except Exception as error:  # A bug must raise the fault alarm. Its message may contain a secret.
            detail = f"Skypicket could not read the feed ({type(error).__name__})"
        self.close()
        return PollResult(False, detail)

    def run_test(self) -> PollResult:
        """Poll for as long as a user's test needs."""
        return self.poll()

    def close(self) -> None:
        """Release the connection, if any."""

    def _read_reports(self) -> PollResult:
        raise NotImplementedError
