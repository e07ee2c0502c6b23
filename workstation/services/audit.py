"""Writing and searching the append-only audit log."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from pydantic import Field
from sqlalchemy import ColumnElement, Text, and_, cast, or_, select
from sqlalchemy.orm import Session

from workstation.db.models.audit import AuditEntry
from workstation.db.pagination import KeysetPaginator, Page
from workstation.schemas.audit import AuditEntryResponse
from workstation.schemas.authorization import Actor
from workstation.schemas.base import IdFilter, NameFilter, SinceFilter, UntilFilter

AuditChanges = dict[str, dict[str, object]]  # {field: {"old": value, "new": value}}


def diff_values(old_values: Mapping[str, object], new_values: Mapping[str, object]) -> AuditChanges:
    """Return the old and new value of each field that differs. Values must be JSON; a missing one is None."""
    return {
        name: {"old": old_values.get(name), "new": new_values.get(name)}
        for name in {**old_values, **new_values}
        if old_values.get(name) != new_values.get(name)
    }


def record_audit_entry(
    session: Session,
    *,
    actor: Actor,
    action: str,
    now: datetime,
    alarm_id: int | None = None,
    detail: str | None = None,
    changes: AuditChanges | None = None,
) -> None:
    """Add an entry in the caller's transaction, so that it commits together with the action."""
    session.add(
        AuditEntry(
            time=now,
            actor=actor.name,
            actor_kind=actor.kind,
            action=action,
            alarm_id=alarm_id,
            detail=detail,
            changes=changes or None,
        )
    )


@dataclass
class AuditSearch:
    """Filters of an audit log search. The API reads them as query parameters."""

    actor: NameFilter = None
    action: NameFilter = None
    alarm_id: IdFilter = None
    since: SinceFilter = None
    until: UntilFilter = None
    q: Annotated[
        NameFilter, Field(description="Words that must each be part of the actor, action, detail or changes")
    ] = None

    def fetch_page(
        self, session: Session, paginator: KeysetPaginator, *, requester: Actor
    ) -> Page[AuditEntryResponse]:
        """Return one page of entries: only those about alarms, unless `requester` is an administrator."""
        filters = {"actor": self.actor, "action": self.action, "alarm_id": self.alarm_id}
        query = select(AuditEntry).filter_by(**{name: value for name, value in filters.items() if value})
        query = query.where(*map(_make_word_condition, (self.q or "").split()))
        if not requester.is_administrator:
            query = query.where(AuditEntry.alarm_id.is_not(None))
        if self.since:
            query = query.where(AuditEntry.time >= self.since)
        return paginator.fetch_page(
            session,
            query,
            sort_column=AuditEntry.time,
            until=self.until,
            to_item=AuditEntryResponse.model_validate,
        )


def _make_word_condition(word: str) -> ColumnElement[bool]:
    """Return the condition that an entry contains `word` in any case, literally or as JSON escapes it.

    SQLite's LIKE ignores the case of ASCII letters only, and its regular expressions call Python for each
    value. LIKE therefore selects the entries, by one character if `word` needs a regular expression.
    """
    changes, escaped_word = cast(AuditEntry.changes, Text), _escape_json(word)
    columns = (AuditEntry.actor, AuditEntry.action, AuditEntry.detail, changes)
    if word.isascii():
        terms = [*((column, word) for column in columns), (changes, escaped_word)]
        return or_(*(column.icontains(text, autoescape=True) for column, text in terms))
    character = next(character for character in word if not character.isascii())
    variants = sorted({character, character.lower(), character.upper()})
    contains_character = or_(
        *(column.contains(variant) for column in columns for variant in variants),
        *(changes.contains(_escape_json(variant), autoescape=True) for variant in variants),
    )
    pattern = f"(?i){re.escape(word)}|{re.escape(escaped_word)}"
    return and_(contains_character, or_(*(column.regexp_match(pattern) for column in columns)))


def _escape_json(text: str) -> str:
    return json.dumps(text)[1:-1]
