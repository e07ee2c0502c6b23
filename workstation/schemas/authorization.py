"""Roles, actors and scopes. A scope restricts a key's role to reading or writing one API tag."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from shared.errors import UserError

MAX_ACCOUNT_NAME_LENGTH = 64

ActorKind = Literal["person", "key", "console"]

_WRITABLE_TAGS = (
    "alarms",
    "cameras",
    "nodes",
    "suppressions",
    "map",
    "outputs",
    "receivers",
    "site",
    "accounts",
)
_READABLE_TAGS = (*_WRITABLE_TAGS, "detections", "evidence", "statistics", "audit")
API_SCOPES = sorted([*(f"{tag}:read" for tag in _READABLE_TAGS), *(f"{tag}:write" for tag in _WRITABLE_TAGS)])

# A key with this scope can create a key with any scope, so it implies all scopes.
FULL_ACCESS_SCOPE = "accounts:write"


class Role(StrEnum):
    OPERATOR = "operator"
    ADMINISTRATOR = "administrator"
    INTEGRATOR = "integrator"


@dataclass(frozen=True)
class Actor:
    """The user, API key or console that performs an action."""

    name: str
    role: Role
    kind: ActorKind

    @property
    def is_administrator(self) -> bool:
        return self.role is Role.ADMINISTRATOR


CONSOLE_ACTOR = Actor("command line", Role.ADMINISTRATOR, "console")
WORKSTATION_ACTOR = Actor("workstation", Role.ADMINISTRATOR, "console")  # For outcomes that no user causes.


def parse_role(text: str) -> Role:
    """Return the role named `text`. Raises UserError for an unknown name."""
    try:
        return Role(text)
    except ValueError:
        raise UserError(f"Unknown role {text!r}: choose operator, administrator or integrator") from None


def parse_account_name(text: str) -> str:
    """Return `text` stripped. Raises UserError if it is empty, too long or not printable."""
    name = text.strip()
    if not (0 < len(name) <= MAX_ACCOUNT_NAME_LENGTH and name.isprintable()):
        raise UserError(f"A name must have 1 to {MAX_ACCOUNT_NAME_LENGTH} printable characters")
    return name


def get_required_scope(method: str, tag: object) -> str:
    """Return the scope that an HTTP `method` requires on a route with the OpenAPI `tag`."""
    return f"{tag}:{'read' if method in ('GET', 'HEAD') else 'write'}"


def is_scope_granted(granted_scopes: Collection[str] | None, required_scope: str) -> bool:
    """Return True if `granted_scopes` imply `required_scope`.

    None grants all scopes except `accounts:*`. A write scope implies the read scope of the same tag.
    """
    tag = required_scope.partition(":")[0]
    if granted_scopes is None:
        return tag != "accounts"
    return any(scope in granted_scopes for scope in (required_scope, f"{tag}:write", FULL_ACCESS_SCOPE))


def parse_scopes(scope_names: Iterable[str]) -> list[str]:
    """Return `scope_names` sorted, without duplicates. Raises UserError for an unknown scope."""
    scopes = sorted(set(scope_names))
    for scope in scopes:
        if scope not in API_SCOPES:
            raise UserError(f"There is no scope {scope!r}: choose from {', '.join(API_SCOPES)}")
    return scopes
