"""The delay after a camera rejects a login."""

from edge_node.capture.errors import CameraLoginError
from edge_node.daemon.camera_process import CameraStatusReport, ParentConnection

# Cameras lock an account after about five failed logins. These delays allow three in half an hour.
FIRST_LOGIN_DELAY_MINUTES = 5
MAX_LOGIN_DELAY_MINUTES = 30
STATUS_INTERVAL_SECONDS = 5  # shorter than the watchdog's timeout, whose restart would log in again


class LoginBackoff:
    """Exponential backoff for one camera's logins."""

    def __init__(self, parent: ParentConnection) -> None:
        self._parent = parent
        self._delay_minutes = FIRST_LOGIN_DELAY_MINUTES

    def reset_delay(self) -> None:
        self._delay_minutes = FIRST_LOGIN_DELAY_MINUTES

    def wait_for_retry(self, error: CameraLoginError) -> None:
        """Report `error` as the camera's fault until the next attempt is due or a stop is requested."""
        reason = f"{error}. Retrying after {self._delay_minutes} minutes, to avoid an account lockout"
        for _ in range(self._delay_minutes * 60 // STATUS_INTERVAL_SECONDS):
            self._parent.send_message(CameraStatusReport("offline", reason))
            if self._parent.stop_event.wait(STATUS_INTERVAL_SECONDS):
                break
        self._delay_minutes = min(2 * self._delay_minutes, MAX_LOGIN_DELAY_MINUTES)
