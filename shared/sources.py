"""Camera addresses: their syntax, and which of them a node accepts from the workstation."""

import re
from urllib.parse import quote, unquote

REDACTION_MARKER = "***"

# A password can contain any character, so `login` extends to the last "@", unless "host:port/" comes first.
URL_PATTERN = re.compile(
    r"(?P<scheme>\w+)://(?:(?![^/?@:]*(?::\d+)?[/?])(?P<login>.*)@)?(?P<host>[^/?#]*)(?P<path>.*)", re.DOTALL
)
HOST_AND_PORT_PATTERN = r"(?:[A-Za-z0-9_][A-Za-z0-9_.-]*|\[[0-9A-Fa-f:.]+\])(?::[0-9]{1,5})?"
_NETWORK_URL_PATTERN = re.compile(rf"(?i:rtsps?|https?)://{HOST_AND_PORT_PATTERN}(?:[/?][^@\s\x00-\x1f]*)?")
_DEVICE_PATTERN = re.compile(r"/dev/video[0-9]+|/dev/v4l/by-(?:id|path)/\w[\w.:+-]*")
_SECRET_PARAMETER_PATTERN = re.compile(
    r"(?i)((?:pas|pass|passwd|password|psw|pw|pwd|secret|token|key|auth|sig|signature)=)[^&;]+"
)


def is_permitted_source(address: str) -> bool:
    """Return True if `address` is an RTSP or HTTP URL without a login, or the path of a video device."""
    return bool(_NETWORK_URL_PATTERN.fullmatch(address) or _DEVICE_PATTERN.fullmatch(address))


def split_login(address: str) -> tuple[str, str | None, str | None]:
    """Return (`address` without its login, user name, password). The last two are percent-decoded."""
    url = URL_PATTERN.fullmatch(address)
    if url is None or url["login"] is None:
        return address, None, None
    username, _, password = url["login"].partition(":")
    return f"{url['scheme']}://{url['host']}{url['path']}", unquote(username), unquote(password)


def add_login(address: str, username: str | None, password: str | None) -> str:
    """Return `address` with the login, or unchanged if it is not a URL or `username` is empty."""
    login = f"{quote(username, safe='')}:{quote(password or '', safe='')}@" if username else ""
    return address.replace("://", f"://{login}", 1)


def redact_source(address: str) -> str:
    """Return `address` without its login, and with REDACTION_MARKER for parameters such as `password=`."""
    return _SECRET_PARAMETER_PATTERN.sub(rf"\1{REDACTION_MARKER}", split_login(address)[0])


def get_origin(address: str) -> str:
    """Return the scheme, host and port of a URL in lower case, or else `address`."""
    url = URL_PATTERN.fullmatch(address)
    return f"{url['scheme']}://{url['host']}".lower() if url else address


def parse_tls_fingerprint(fingerprint: str) -> str:
    """Return a certificate's SHA-256 as 64 lower-case hexadecimal digits, or raise ValueError."""
    digits = re.sub(r"[:\s]", "", fingerprint).lower().removeprefix("sha256")
    if not re.fullmatch(r"[0-9a-f]{64}", digits):
        raise ValueError("expected a SHA-256 fingerprint: 64 hexadecimal digits, with or without colons")
    return digits
