"""Templates of HTTP requests. Substitution is a single pass, and each value is escaped for its context."""

import html
import json
import re
from collections.abc import Callable, Mapping
from typing import Literal
from urllib.parse import quote, urlsplit

ContentType = Literal[
    "application/json", "application/x-www-form-urlencoded", "application/xml", "text/plain"
]
PlaceholderValues = Mapping[str, str | int]

TEXT_PLACEHOLDERS = ("type", "title", "text", "site", "area", "camera", "severity", "url", "started_at")
NUMBER_PLACEHOLDERS = ("alarm_id", "drone_count", "started_at_ms", "duration_ms")
ALARM_PLACEHOLDERS = ("area", "camera", "severity", "alarm_id")  # Empty or 0 without an alarm.

_PLACEHOLDER_PATTERN = re.compile(r"\{\{([^{}]*)\}\}")
_INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def _percent_encode(text: str) -> str:
    encoded = quote(text, safe="")
    return encoded if encoded.strip(".") else encoded.replace(".", "%2E")  # ".." would leave its directory.


_ESCAPE_FUNCTIONS: dict[ContentType, Callable[[str], str]] = {
    "application/json": lambda text: json.dumps(text)[1:-1],
    "application/x-www-form-urlencoded": _percent_encode,
    "application/xml": lambda text: html.escape(_INVALID_XML_CHARACTERS.sub("\ufffd", text)),
    "text/plain": str,
}


def list_placeholders(template: str) -> list[str]:
    """Return the name of each `{{name}}` in `template`."""
    return [name.strip() for name in _PLACEHOLDER_PATTERN.findall(template)]


def render_url_template(template: str, values: PlaceholderValues) -> str:
    """Return `template` with percent-encoded `values`."""
    return render_body_template(template, values, "application/x-www-form-urlencoded")


def render_body_template(template: str, values: PlaceholderValues, content_type: ContentType) -> str:
    """Return `template` with `values`, escaped for `content_type`."""
    escape = _ESCAPE_FUNCTIONS[content_type]
    return _PLACEHOLDER_PATTERN.sub(lambda match: escape(str(values[match[1].strip()])), template)


def validate_placeholders(template: str) -> str:
    """Return `template`. Raise ValueError, without quoting it, if it has an unknown placeholder."""
    known_names = (*TEXT_PLACEHOLDERS, *NUMBER_PLACEHOLDERS)
    if not set(list_placeholders(template)) <= set(known_names):
        raise ValueError(f"a placeholder is unknown. Choose from {', '.join(known_names)}")
    return template


def validate_url_template(template: str) -> str:
    """Return `template`. Raise ValueError if an alarm's text could choose the server."""
    if "{" in urlsplit(template).netloc:
        raise ValueError("the host and the port cannot have a placeholder")
    return validate_placeholders(template)


def validate_body_escaping(template: str, content_type: ContentType) -> None:
    """Raise ValueError if `template` has a placeholder at which escaping cannot contain a value."""
    if content_type == "application/xml" and "<![CDATA[" in template and list_placeholders(template):
        raise ValueError("an XML body with placeholders cannot have a CDATA section")
    if content_type == "application/json":
        sample_values = dict.fromkeys(TEXT_PLACEHOLDERS, '"') | dict.fromkeys(NUMBER_PLACEHOLDERS, 1)
        try:
            json.loads(render_body_template(template, sample_values, content_type))
        except ValueError, RecursionError:
            raise ValueError("the body is not valid JSON. Text placeholders need quotes") from None
