"""The channels that send templated HTTP requests: one per alarm change, or to switch a relay."""

from dataclasses import replace
from datetime import timedelta
from http import HTTPStatus

import httpx2

from workstation.schemas.outputs.targets import HttpRelayTarget, HttpRequestTarget
from workstation.schemas.outputs.templates import (
    PlaceholderValues,
    list_placeholders,
    render_body_template,
    render_url_template,
)
from workstation.services.cameras.queries import list_active_cameras
from workstation.services.outputs.channels import base
from workstation.services.outputs.channels.base import (
    Channel,
    OutputConfig,
    OutputContext,
    RelayChannel,
    classify_http_status,
)
from workstation.services.outputs.channels.webhook import send_http_request
from workstation.services.outputs.delivery_queue import DeliveryResult
from workstation.services.outputs.notifications import Notification
from workstation.services.outputs.tls import create_client_tls_context

MIN_BOOKMARK_DURATION = timedelta(seconds=30)  # A new alarm has no duration yet.
_AUTH_CLASSES = {"basic": httpx2.BasicAuth, "digest": httpx2.DigestAuth}


class _TemplateSender:
    """Renders and sends requests with the method, headers and credentials of `target`."""

    def __init__(self, target: HttpRequestTarget | HttpRelayTarget, context: OutputContext) -> None:
        self._target, self._tls_context = target, create_client_tls_context(target)
        self._dashboard_url = target.dashboard_url or context.dashboard_url
        self._auth = (
            _AUTH_CLASSES[target.authentication](target.username, target.password or "")
            if target.username
            else None
        )

    def send_request(
        self, url: str, body: str | None, notification: Notification, *, camera: str, timeout_seconds: float
    ) -> DeliveryResult:
        """Send the templates `url` and `body`, filled from `notification`. Raise OSError without a reply."""
        target, values = self._target, self._build_placeholder_values(notification, camera)
        headers = httpx2.Headers({"Content-Type": target.content_type} if body else {})
        headers.update(target.headers)
        status_code = send_http_request(
            target.method,
            render_url_template(url, values),
            self._tls_context,
            dict(headers),
            render_body_template(body or "", values, target.content_type),
            auth=self._auth,
            timeout_seconds=timeout_seconds,
        )
        result = classify_http_status(status_code)
        if status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            return replace(result, detail=f"{result.detail}: check the login and the authentication method")
        if status_code == HTTPStatus.NOT_FOUND and list_placeholders(url):
            return replace(result, outcome="rejected")  # The next alarm has another URL.
        return result

    def _build_placeholder_values(self, notification: Notification, camera: str) -> PlaceholderValues:
        alarm = notification.alarm
        started_at = alarm.started_at if alarm else notification.time
        duration = max(alarm.last_seen_at - started_at if alarm else timedelta(), MIN_BOOKMARK_DURATION)
        return {
            "type": notification.notification_type,
            "title": notification.title,
            "text": "\n".join(notification.body_lines),
            "site": notification.site_name or "",
            "area": (alarm and alarm.area) or "",
            "camera": camera,
            "severity": alarm.severity if alarm else "",
            "url": notification.build_page_url(self._dashboard_url),
            "started_at": started_at.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "alarm_id": alarm.id if alarm else 0,
            "drone_count": alarm.drone_count if alarm else 0,
            "started_at_ms": round(started_at.timestamp() * 1000),
            "duration_ms": duration // timedelta(milliseconds=1),
        }


class HttpRequestChannel(Channel):
    """Send one request per notification, or one per camera if the templates have `{{camera}}`."""

    def __init__(self, target: HttpRequestTarget, _: OutputConfig, context: OutputContext) -> None:
        self._target, self._context, self._sender = target, context, _TemplateSender(target, context)

    def send_notification(self, notification: Notification) -> DeliveryResult:
        target = self._target
        if "camera" not in list_placeholders(f"{target.url} {target.body}"):
            return self._send_request(notification, "")
        camera_names = notification.camera_names if notification.alarm else self._list_test_cameras()
        if not camera_names:
            return DeliveryResult("skipped", "The request needs a camera, and there is none")
        failures = [
            replace(result, detail=f"{result.detail} (camera {name})")
            for name in camera_names
            if (result := self._send_request(notification, target.camera_ids.get(name, name))).is_failure
        ]
        if not failures:
            return DeliveryResult("delivered", f"Sent for {', '.join(camera_names)}")
        return failures[0] if len(failures) == len(camera_names) else replace(failures[0], outcome="partial")

    def _send_request(self, notification: Notification, camera: str) -> DeliveryResult:
        return self._sender.send_request(
            self._target.url,
            self._target.body,
            notification,
            camera=camera,
            timeout_seconds=base.RESPONSE_TIMEOUT_SECONDS,
        )

    def _list_test_cameras(self) -> list[str]:
        """Return the first camera of `camera_ids`, or else of the site; an empty list if there is none."""
        with self._context.database.open_read_session() as session:
            cameras = list_active_cameras(session, now=self._context.clock())
        return [*self._target.camera_ids, *(camera.name for camera in cameras)][:1]


class HttpRelayChannel(RelayChannel):
    """Switch a relay with one request for on and another for off."""

    refresh_interval_seconds = 2.0

    def __init__(self, target: HttpRelayTarget, _: OutputConfig, context: OutputContext) -> None:
        self._target, self._sender = target, _TemplateSender(target, context)

    def set_state(self, is_on: bool, notification: Notification) -> DeliveryResult:
        target, alarm = self._target, notification.alarm
        url, body = (target.url, target.body) if is_on else (target.off_url or target.url, target.off_body)
        camera = alarm.cameras[0] if alarm and alarm.cameras else ""
        return self._sender.send_request(
            url, body, notification, camera=camera, timeout_seconds=base.RELAY_TIMEOUT_SECONDS
        )
