"""Describe SMTP failures. The Apprise subprocess imports this module, so it has no dependencies."""

import smtplib
import socket
import ssl

MIN_SMTP_REJECTION_CODE = 550  # From this code on, a reply rejects one message or one of its recipients.


def describe_smtp_error(method_name: str, error: OSError) -> str:
    """Return the cause of `error`, which the `smtplib.SMTP` method `method_name` raised.

    The server's own text is omitted, because it may repeat the credentials.
    """
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"TLS failed: the server's certificate is not trusted: {error.verify_message}"
    if isinstance(error, ssl.SSLError) and method_name == "connect":
        return "TLS failed: the port does not start with TLS. Try STARTTLS"
    if isinstance(error, socket.gaierror):
        return "The host name cannot be resolved"
    if isinstance(error, ConnectionRefusedError):
        return "Connection refused: the port is closed. Check the host and the port"
    if isinstance(error, smtplib.SMTPAuthenticationError):
        return f"Login failed: the server replied {error.smtp_code}. Check the user name and the password"
    if isinstance(error, smtplib.SMTPServerDisconnected):
        if method_name == "connect":
            return "Connected, but the server sent no SMTP greeting. Port 465 needs TLS, not STARTTLS"
        return "The server stopped responding or closed the connection"
    if isinstance(error, TimeoutError):
        return "The connection timed out: check the host, the port and the firewall"
    if method_name == "starttls":
        is_missing = isinstance(error, smtplib.SMTPNotSupportedError)
        return f"TLS failed: {'the server does not offer STARTTLS' if is_missing else 'the handshake failed'}"
    if method_name == "login":
        return "Login failed: the server offers no PLAIN, LOGIN or CRAM-MD5 login on this connection"
    if (code := get_smtp_reply_code(error)) == 530:
        return "The mail server replied 530: it requires TLS or a login"
    if code:
        subject = {
            smtplib.SMTPSenderRefused: " to the sender",
            smtplib.SMTPRecipientsRefused: " to a recipient",
        }
        return f"The mail server replied {code}{subject.get(type(error), '')}"
    return f"The mail server is unreachable ({type(error).__name__})"


def get_smtp_reply_code(error: OSError) -> int | None:
    """Return the reply code that caused `error`; the lowest one if several recipients were refused."""
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        return min(code for code, _ in error.recipients.values())
    return error.smtp_code if isinstance(error, smtplib.SMTPResponseException) else None
