"""Run Apprise in one subprocess per message.

Only a process can be killed while a receiver responds slowly, and Apprise's log, which contains URLs, stays
inside it. This file is also the subprocess's script, so it imports no project module but `smtp_errors`.
"""

import faulthandler
import json
import smtplib
import subprocess
import sys
import tempfile
from contextlib import ExitStack, redirect_stdout, suppress
from pathlib import Path
from typing import Any

from workstation.services.outputs.channels.smtp_errors import describe_smtp_error

APPRISE_TIMEOUT_SECONDS = 45
# With Apprise's default of 4 s, a slow service would time out and receive each message repeatedly.
APPRISE_READ_TIMEOUT_SECONDS = 15
# Schemes that act on the local machine: desktop notifications, printers, the system log and USB lights.
LOCAL_SCHEMES = "blink1 cups cupss dbus gio glib gnome kde macosx qt swiftdialog syslog windows".split()  # noqa: SIM905


def run_apprise(url: str, *, snapshot: bytes | None = None, **message: str) -> dict[str, Any]:
    """Send `message` (`title`, `body`, `level`) to `url`, or only validate `url` if `message` is empty.

    Return `{"error": text}` for an unusable URL, a timeout or a crash. After sending, return `sent` and the
    keys of `_record_progress`.
    """
    with ExitStack() as stack:
        attachment_paths = []
        if snapshot:
            with suppress(OSError):  # On a full disk, the message is sent without its snapshot.
                snapshot_path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "snapshot.jpg")
                snapshot_path.write_bytes(snapshot)
                attachment_paths.append(str(snapshot_path))
        request = json.dumps({"url": url, "message": message})
        try:
            process = subprocess.run(
                [sys.executable, __file__, *attachment_paths],
                input=request.encode(),
                capture_output=True,
                timeout=APPRISE_TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return {"error": f"No response within {APPRISE_TIMEOUT_SECONDS} s"}
    response: dict[str, Any] = (
        {"error": "Apprise failed"} if process.returncode else json.loads(process.stdout)
    )
    return response


def get_apprise_url_error(url: str) -> str | None:
    """Return the reason why Apprise cannot use `url`, or None if it can."""
    return run_apprise(url).get("error")


def _send_notification(url: str, message: dict[str, str], attachment_paths: list[str]) -> dict[str, Any]:
    import apprise
    import requests

    if url.partition(":")[0].lower() in LOCAL_SCHEMES:
        return {"error": "This URL scheme acts on the workstation itself and is not allowed"}
    # Apprise has an option for redirects, but a URL can override it and key look-ups ignore it.
    requests.Session.get_redirect_target = lambda self, resp: None  # type: ignore[method-assign]
    asset = apprise.AppriseAsset(
        app_id="Skypicket",
        app_desc="Skypicket",
        allow_path=attachment_paths,  # Prevents a URL from sending any other local file.
        pgp_autogen=False,
        pem_autogen=False,
        async_mode=False,
    )
    service = apprise.Apprise.instantiate(url, asset=asset)
    if service is None:
        return {
            "error": "Apprise cannot use that URL. Check it against the service's page in Apprise's manual"
        }
    if not message:
        return {}
    service.socket_read_timeout = max(service.socket_read_timeout, APPRISE_READ_TIMEOUT_SECONDS)
    progress = _record_progress(service)
    result = apprise.Apprise(service, asset=asset).notify(
        title=message["title"],
        body=message["body"],
        notify_type=message["level"],
        body_format=apprise.NotifyFormat.TEXT,  # Apprise then escapes it for HTML and Markdown services.
        attach=attachment_paths if attachment_paths and service.attachment_support else None,
    )
    return {"sent": bool(result), **progress}


def _record_progress(service: Any) -> dict[str, Any]:
    """Instrument the Apprise `service` and this process's clients; return a dict that sending updates.

    `partially_sent` becomes True when a recipient accepts any part of the message. `http_status` and
    `smtp_code` hold the last error status of each protocol, and `smtp_session_error` the cause of a failed
    connection, STARTTLS or login; each may be None. Apprise's result has none of these.
    """
    import requests

    progress: dict[str, Any] = {
        "partially_sent": False,
        "http_status": None,
        "smtp_code": None,
        "smtp_session_error": None,
    }
    mark_delivered, send, getreply = service.mark_delivered, requests.Session.send, smtplib.SMTP.getreply

    def record_delivery(*args: Any, **kwargs: Any) -> None:
        progress["partially_sent"] = True
        mark_delivered(*args, **kwargs)

    def record_http_status(*args: Any, **kwargs: Any) -> requests.Response:
        # The status stays None if `send` raises a connection error.
        previous_status, progress["http_status"] = progress["http_status"], None
        response = send(*args, **kwargs)
        progress["http_status"] = response.status_code if response.status_code >= 300 else previous_status
        return response

    def record_smtp_code(self: smtplib.SMTP) -> tuple[int, bytes]:
        code, text = getreply(self)
        if code >= 400:
            progress["smtp_code"] = code
        return code, text

    def record_session_errors(method_name: str) -> None:
        method = getattr(smtplib.SMTP, method_name)

        def call_method(*args: Any, **kwargs: Any) -> Any:
            try:
                return method(*args, **kwargs)
            except OSError as error:
                progress["smtp_session_error"] = describe_smtp_error(method_name, error)
                raise

        setattr(smtplib.SMTP, method_name, call_method)

    for method_name in ("connect", "starttls", "login"):
        record_session_errors(method_name)
    service.mark_delivered = record_delivery
    requests.Session.send = record_http_status  # type: ignore[method-assign]
    smtplib.SMTP.getreply = record_smtp_code  # type: ignore[method-assign]
    return progress


if __name__ == "__main__":
    # Exit after the timeout even if the parent process has died.
    faulthandler.dump_traceback_later(APPRISE_TIMEOUT_SECONDS + 5, exit=True)
    with redirect_stdout(sys.stderr):
        outcome = _send_notification(**json.load(sys.stdin), attachment_paths=sys.argv[1:])
    print(json.dumps(outcome))
