"""Describe a failed connection to another system."""

import socket
import ssl


def describe_connection_error(error: BaseException, timeout_seconds: float) -> str:
    """Return the cause of `error` without its message, which may contain a URL."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"The server's certificate is not trusted: {cause.verify_message}"
        for error_type, description in (
            (TimeoutError, f"No response within {timeout_seconds} s"),
            (socket.gaierror, "The host name cannot be resolved"),
            (ConnectionRefusedError, "Connection refused: check the host and the port"),
            (
                (ssl.SSLError, ConnectionError),
                "Connection closed: check the port, TLS and the client certificate",
            ),
        ):
            if isinstance(cause, error_type):
                return description
        cause = cause.__cause__ or cause.__context__
    return f"The server is unreachable ({type(error).__name__})"
