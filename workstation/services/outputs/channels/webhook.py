"""The webhook channel, and the HTTP request function that it shares with the other HTTP channels."""

import asyncio
import logging
import ssl

import httpx2
from standardwebhooks import Webhook as Signer

from workstation.clock import get_utc_now
from workstation.schemas.outputs.targets import WebhookTarget
from workstation.services.outputs.channels import base
from workstation.services.outputs.channels.base import (
    Channel,
    OutputConfig,
    OutputContext,
    classify_http_status,
)
from workstation.services.outputs.delivery_queue import DeliveryResult
from workstation.services.outputs.notifications import Notification
from workstation.services.outputs.tls import create_client_tls_context

logging.getLogger("httpx2").setLevel(logging.WARNING)  # Lower levels log every URL.
logging.getLogger("httpcore2").setLevel(logging.WARNING)


def send_http_request(
    method: str,
    url: str,
    tls_context: ssl.SSLContext,
    headers: dict[str, str],
    body: str = "",
    *,
    auth: httpx2.Auth | None = None,
    timeout_seconds: float | None = None,
) -> int:
    """Send one request and return its status code. Raise OSError on a transport error or a timeout.

    One deadline, by default `RESPONSE_TIMEOUT_SECONDS`, covers the entire request.
    The response body, which may be unbounded, is never read.
    """

    async def fetch_status_code() -> int:
        async with (
            # httpx2's own timeouts restart with each byte, so they do not limit a slow response.
            asyncio.timeout(timeout_seconds or base.RESPONSE_TIMEOUT_SECONDS),
            httpx2.AsyncClient(
                verify=tls_context,
                auth=auth,
                headers={"User-Agent": "Skypicket"},
                follow_redirects=False,
                timeout=None,
            ) as client,
            client.stream(method, url, headers=headers, content=body) as response,
        ):
            return response.status_code

    try:
        return asyncio.run(fetch_status_code())
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise OSError from error


class WebhookChannel(Channel):
    """POST notifications that are signed according to the Standard Webhooks specification."""

    supports_advisories = True

    def __init__(self, target: WebhookTarget, config: OutputConfig, context: OutputContext) -> None:
        self._url = target.url
        self._dashboard_url = target.dashboard_url or context.dashboard_url
        self._tls_context = create_client_tls_context(target)
        self._signer = Signer(config.signing_secret)

    def send_notification(self, notification: Notification) -> DeliveryResult:
        body, now = notification.to_json(self._dashboard_url), get_utc_now()
        headers = {
            "Content-Type": "application/json",
            "webhook-id": notification.uid,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(notification.uid, now, body),
        }
        status_code = send_http_request("POST", self._url, self._tls_context, headers, body)
        if status_code == 410:
            return DeliveryResult("gone", "HTTP 410: the endpoint is gone, so this output was disabled")
        return classify_http_status(status_code)
