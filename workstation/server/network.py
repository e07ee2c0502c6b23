"""Derives the listen addresses, advertised addresses and TLS use from the settings."""

import os
import re
import socket

import psutil

from shared.errors import UserError
from shared.mqtt import is_loopback
from workstation.settings import Settings

LOOPBACK_ADDRESS = "127.0.0.1"

WILDCARD_ADDRESSES = ("0.0.0.0", "::")


def open_listening_socket(host: str, port: int, *, option_name: str) -> socket.socket:
    """Return a bound, listening socket, so that a port conflict is detected before anything starts.

    Raises UserError that names `option_name`, the option that selects the port.
    """
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise UserError(
            f"Cannot listen on {host} port {port}: {cause}. Choose another with {option_name}"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Accepted connections inherit it.
    return listener


def is_https_enabled(settings: Settings) -> bool:
    if settings.tls is None:
        return settings.tls_certificate is not None or not is_loopback(settings.host)
    return settings.tls


def uses_embedded_broker(settings: Settings) -> bool:
    return not settings.mosquitto_dir and "broker_host" not in settings.model_fields_set


def needs_certificate(settings: Settings) -> bool:
    return is_https_enabled(settings) or bool(settings.mosquitto_dir or get_node_listen_host(settings))


def get_dashboard_url(settings: Settings) -> str:
    host = settings.host if is_loopback(settings.host) else _get_advertised_host(settings.host, settings)
    return f"http{'s' * is_https_enabled(settings)}://{f'[{host}]' if ':' in host else host}:{settings.port}/"


def get_advertised_broker_address(settings: Settings) -> tuple[str, int] | None:
    """Return the host and TLS port that nodes connect to, or None if the broker listens only on loopback."""
    host = WILDCARD_ADDRESSES[0] if settings.mosquitto_dir else get_node_listen_host(settings)
    return (_get_advertised_host(host, settings), settings.node_port) if host else None


def get_node_listen_host(settings: Settings) -> str | None:
    """Return the address of the embedded broker's TLS listener, or None if it has none."""
    return settings.node_host or (None if is_loopback(settings.host) else settings.host)


def list_subject_alternative_names(settings: Settings) -> list[str]:
    """Return the host names and addresses that the server certificate must cover. May contain duplicates."""
    hosts = [settings.host, settings.node_host or settings.host]
    names = [
        *settings.names,
        *(host for host in hosts if host not in WILDCARD_ADDRESSES),
        "localhost",
        LOOPBACK_ADDRESS,
    ]
    if settings.mosquitto_dir:
        names.append(settings.broker_host)
    if not settings.names and (settings.mosquitto_dir or set(hosts) & set(WILDCARD_ADDRESSES)):
        names += [
            *_list_interface_addresses(),
            *re.findall(r"^[\w-]{1,63}(?:\.[\w-]{1,63})*$", socket.gethostname()),
        ]
    return names


def _get_advertised_host(listen_host: str, settings: Settings) -> str:
    """Return the name or address by which other machines reach a listener on `listen_host`."""
    if settings.names:
        return settings.names[0]
    return (
        next(iter(_list_interface_addresses()), LOOPBACK_ADDRESS)
        if listen_host in WILDCARD_ADDRESSES
        else listen_host
    )


def _list_interface_addresses() -> list[str]:
    """Return this machine's IPv4 addresses, excluding loopback and link-local ones."""
    interfaces = psutil.net_if_addrs().values()
    addresses = [
        entry.address for entries in interfaces for entry in entries if entry.family == socket.AF_INET
    ]
    return [
        address for address in addresses if not is_loopback(address) and not address.startswith("169.254.")
    ]
