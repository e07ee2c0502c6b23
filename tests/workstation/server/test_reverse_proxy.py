"""The workstation behind the nginx configuration of deploy/."""

import socket
import ssl
import subprocess
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import httpx2
import pytest
from websockets.sync.client import connect

from tests.support.network import find_free_port
from tests.support.polling import wait_until
from workstation.server.accounts import ensure_initial_credentials
from workstation.server.tls import CertificateStore
from workstation.server.web_server import run_web_server
from workstation.services.accounts.throttling import MAX_ATTEMPTS_PER_USERNAME
from workstation.settings import Settings

NGINX_CONFIG_PATH = Path(__file__).parents[3] / "deploy" / "nginx.conf"


@pytest.fixture
def settings(broker, tmp_path, request):
    """The settings of a running workstation. An indirect parameter gives its trusted proxies."""
    proxy_fields = {"trusted_proxies": request.param} if hasattr(request, "param") else {}
    broker_fields = {f"broker_{name}": value for name, value in broker.workstation_config}
    settings = Settings(data_dir=tmp_path / "site", port=find_free_port(), **broker_fields, **proxy_fields)
    with socket.create_server((settings.host, settings.port)) as listener, run_web_server(settings, listener):
        yield settings


@pytest.fixture
def proxy(find_executable, settings, tmp_path):
    """Run nginx, and yield its port and a TLS context that trusts its certificate."""
    certificates, port = CertificateStore(tmp_path / "proxy"), find_free_port()
    certificates.ensure_server_certificate(["127.0.0.1"], datetime.now(UTC))
    server_config = NGINX_CONFIG_PATH.read_text().replace("listen 443", f"listen 127.0.0.1:{port}")
    server_config = server_config.replace(":8080", f":{settings.port}")
    for name in ("certificate", "key"):
        server_config = server_config.replace(
            f"/etc/ssl/skypicket/{name}.pem", str(certificates.server_pem_path)
        )
    temp_path_types = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temp_path_config = "".join(
        f"{path_type}_temp_path {tmp_path}/{path_type};" for path_type in temp_path_types
    )
    main_config = f"daemon off; master_process off; pid {tmp_path}/pid; events {{}}"
    (tmp_path / "nginx.conf").write_text(
        f"{main_config} http {{ access_log off; {temp_path_config}\n{server_config} }}"
    )

    def is_listening():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen([find_executable("nginx"), "-e", "stderr", "-c", tmp_path / "nginx.conf"]) as nginx:
        try:
            wait_until(is_listening)
            yield port, ssl.create_default_context(cafile=certificates.ca_certificate_path)
        finally:
            nginx.kill()


@contextmanager
def open_client(url, source_address, tls_context=True):
    transport = httpx2.HTTPTransport(local_address=source_address, verify=tls_context)
    with httpx2.Client(base_url=url, headers={"Origin": url}, transport=transport, timeout=60) as client:
        yield client


def fail_logins_until_throttled(client):
    """Send wrong passwords, each with a different X-Forwarded-For header, until the status is 429."""
    form = {"name": "admin", "password": "a wrong password"}
    status_codes = [
        client.post("/sign-in", data=form, headers={"X-Forwarded-For": f"192.0.2.{index}"}).status_code
        for index in range(MAX_ATTEMPTS_PER_USERNAME + 1)
    ]
    assert status_codes == [401] * MAX_ATTEMPTS_PER_USERNAME + [429]


@pytest.mark.parametrize("settings", ["127.0.0.1"], indirect=True)
def test_user_logs_in_and_opens_websocket_while_another_address_is_throttled(settings, proxy):
    (port, tls_context), credentials = proxy, ensure_initial_credentials(settings, require_change=False)
    url = f"https://127.0.0.1:{port}"
    with (
        open_client(url, "127.0.0.2", tls_context) as throttled_client,
        open_client(url, "127.0.0.3", tls_context) as user_client,
    ):
        fail_logins_until_throttled(throttled_client)
        cookie = user_client.post(
            "/sign-in", data={"name": credentials.name, "password": credentials.password}
        ).headers["set-cookie"]
    assert "; secure" in cookie.lower()
    headers = {"Cookie": cookie.partition(";")[0]}
    with connect(
        f"wss://127.0.0.1:{port}/live", ssl=tls_context, origin=url, additional_headers=headers, proxy=None
    ) as websocket:
        assert websocket.recv(60)


def test_forwarded_headers_from_loopback_are_ignored_by_default(settings):
    with open_client(f"http://127.0.0.1:{settings.port}", "127.0.0.1") as throttled_client:
        fail_logins_until_throttled(throttled_client)


def test_user_logs_in_through_proxy_that_is_not_trusted(settings, proxy):
    (port, tls_context), credentials = proxy, ensure_initial_credentials(settings, require_change=False)
    with open_client(f"https://127.0.0.1:{port}", "127.0.0.2", tls_context) as client:
        response = client.post("/sign-in", data={"name": credentials.name, "password": credentials.password})
        assert "; secure" in response.headers["set-cookie"].lower()
        assert client.post("/sign-in/keep-alive").status_code == 204
