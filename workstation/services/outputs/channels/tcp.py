"""Opens the persistent TCP connections of the TAK and SAPIENT channels."""

import socket

from workstation.schemas.outputs.targets import SapientTarget, TakTarget
from workstation.services.outputs.channels import base
from workstation.services.outputs.tls import create_client_tls_context


def open_tcp_connection(target: TakTarget | SapientTarget) -> socket.socket:
    """Return a connection to `target`, after the TLS handshake if it uses TLS. Raise OSError on failure."""
    with socket.create_connection((target.host, target.port), base.RESPONSE_TIMEOUT_SECONDS) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if hasattr(socket, "TCP_USER_TIMEOUT"):  # Otherwise Linux takes 15 minutes to detect a lost link.
            connection.setsockopt(
                socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(base.RESPONSE_TIMEOUT_SECONDS * 1000)
            )
        if not target.tls:
            return connection.dup()
        server_name = target.server_name or target.host
        return create_client_tls_context(target).wrap_socket(connection, server_hostname=server_name)
