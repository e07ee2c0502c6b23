"""Validation of URLs that a client supplies and that must stay on this workstation."""

import re

# Browsers read a leading // or /\ as another host, and ignore tabs and line breaks before they do.
_LOCAL_URL_PATTERN = re.compile(r"/(?![/\\])[!-~]*")


def is_local_url(url: str) -> bool:
    """Return True if `url` is an absolute path in printable ASCII, with an optional query."""
    return _LOCAL_URL_PATTERN.fullmatch(url) is not None
