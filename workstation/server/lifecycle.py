"""Starts the workstation's components in dependency order, and stops them in reverse order."""

import logging
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack

from shared.errors import UserError
from shared.files import restrict_to_owner
from shared.lifecycle import LivenessProbe, ShutdownSignal, Watchdog, configure_logging, is_supervised
from shared.mqtt import BrokerConfig, is_loopback
from workstation.server.accounts import INITIAL_PASSWORD_FILENAME, UserCredentials, ensure_initial_credentials
from workstation.server.brokers.credentials import LOCAL_NODE_ID, WORKSTATION_USERNAME, BrokerCredentialStore
from workstation.server.brokers.embedded import run_embedded_broker
from workstation.server.brokers.mosquitto import apply_mosquitto_credentials
from workstation.server.credential_sync import CredentialSyncWorker
from workstation.server.network import (
    get_dashboard_url,
    get_node_listen_host,
    is_https_enabled,
    open_listening_socket,
    uses_embedded_broker,
)
from workstation.server.nodes import SiteNodeProvisioner
from workstation.server.tls import CertificateStore
from workstation.server.web_server import run_web_server, run_worker_processes
from workstation.services.nodes import NodeProvisioner
from workstation.settings import Settings

log = logging.getLogger(__name__)

HealthCheck = Callable[[], bool]
LocalNodeStarter = Callable[[BrokerConfig], AbstractContextManager[HealthCheck]]


def run_workstation(
    settings: Settings,
    local_node: AbstractContextManager[LocalNodeStarter] | None = None,
    *,
    is_demo: bool = False,
) -> None:
    """Run the broker and the web server until SIGINT or SIGTERM. Raise UserError if either cannot run.

    `local_node` is entered before the broker starts. The function that it yields is called with the
    embedded broker's credentials once the server is up. The node's liveness check feeds the watchdog.
    Unless `is_demo`, the first password must be replaced at the first sign-in.
    """
    if local_node:
        settings = settings.model_copy(update={"mosquitto_dir": None, "workers": 1})
    is_embedded = bool(local_node) or uses_embedded_broker(settings)
    if settings.workers > 1 and (is_embedded or not settings.database_url):
        raise UserError("Several workers need Mosquitto and PostgreSQL: see docs/installer/deployment.md")
    with ExitStack() as stack:
        listener = stack.enter_context(
            open_listening_socket(settings.host, settings.port, option_name="--port")
        )
        configure_logging()
        shutdown_signal = ShutdownSignal()
        health_checks: list[HealthCheck] = []
        restrict_to_owner(*settings.data_dir.glob("workstation.db*"))
        start_local_node = stack.enter_context(local_node) if local_node else None
        if settings.mosquitto_dir:  # Before the first sync, so that Mosquitto's files include this password.
            settings = apply_mosquitto_credentials(settings)
        stack.enter_context(CredentialSyncWorker(settings).sync_and_create_thread())
        settings, node_provisioner = _set_up_broker(
            settings, is_embedded, stack, health_checks, has_local_node=bool(local_node)
        )
        initial_credentials = ensure_initial_credentials(settings, require_change=not is_demo)
        web_server = stack.enter_context(run_web_server(settings, listener, node_provisioner))
        are_workers_alive = stack.enter_context(run_worker_processes(settings, listener, node_provisioner))
        health_checks.append(web_server.is_healthy)
        _print_startup_banner(settings, initial_credentials)
        if start_local_node:
            broker_config = BrokerCredentialStore(settings.data_dir).issue_broker_config(LOCAL_NODE_ID)
            health_checks.append(stack.enter_context(start_local_node(broker_config)))
        watchdog = stack.enter_context(Watchdog())
        if not shutdown_signal.wait_for_signal(
            should_continue=lambda: web_server.thread.is_alive() and are_workers_alive(),
            on_poll=lambda: watchdog.reset_if_healthy(all(health_check() for health_check in health_checks)),
        ):
            raise UserError("The workstation stopped: see the log above")


def _set_up_broker(
    settings: Settings,
    is_embedded: bool,
    stack: ExitStack,
    health_checks: list[HealthCheck],
    *,
    has_local_node: bool,
) -> tuple[Settings, NodeProvisioner | None]:
    """Start the broker if `is_embedded`. Return the updated settings and the node provisioner.

    There is no provisioner for an external broker, whose credentials the workstation does not manage.
    """
    if not is_embedded and not settings.mosquitto_dir:
        subscription_group = settings.broker_group or ("workstation" if settings.workers > 1 else None)
        return settings.model_copy(update={"broker_group": subscription_group}), None
    node_provisioner = SiteNodeProvisioner(settings.data_dir, has_local_node=has_local_node)
    if is_embedded:
        settings = _start_embedded_broker(settings, stack, health_checks)
    node_provisioner.save_broker_address(settings)
    return settings, node_provisioner


def _start_embedded_broker(
    settings: Settings, stack: ExitStack, health_checks: list[HealthCheck]
) -> Settings:
    """Start the embedded broker on `stack`, and return `settings` with the workstation's credentials."""
    port = settings.broker_port if "broker_port" in settings.model_fields_set else None
    host, liveness_probe = get_node_listen_host(settings), LivenessProbe()
    broker = run_embedded_broker(
        settings.data_dir, port, (host, settings.node_port) if host else None, liveness_probe
    )
    broker_config = stack.enter_context(broker).issue_broker_config(WORKSTATION_USERNAME)
    health_checks.append(liveness_probe.is_alive)
    return settings.model_copy(
        update={f"broker_{name}": value for name, value in [*broker_config, ("group", None)]}
    )


def _print_startup_banner(settings: Settings, initial_credentials: UserCredentials | None) -> None:
    """Print the dashboard's URL and how to sign in, in one write so that no log line can split it."""
    uses_https = is_https_enabled(settings)
    if not uses_https and not is_loopback(settings.host):
        log.warning("SKYPICKET_TLS is off: allow only your TLS proxy to connect to port %d", settings.port)
    lines = [f"Skypicket is at {get_dashboard_url(settings)}"]
    if uses_https and not settings.tls_certificate:
        lines.append(f"Browsers must trust {CertificateStore(settings.data_dir).ca_certificate_path}")
    if initial_credentials and is_supervised():  # The supervisor logs stdout, so omit the password.
        password_path = settings.data_dir / INITIAL_PASSWORD_FILENAME
        lines.append(f"Sign in as {initial_credentials.name} with the password in {password_path}")
    elif initial_credentials:
        lines.append(
            f"Sign in as {initial_credentials.name} with the password {initial_credentials.password}"
        )
    else:
        lines.append("Sign in with your user name. `skypicket users reset NAME` generates a new password.")
    lines.append(f"Its data is in {settings.data_dir}. Ctrl-C stops it.")
    sys.stdout.write("\n" + "\n".join(lines) + "\n\n")
    sys.stdout.flush()
