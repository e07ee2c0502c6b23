"""The Jinja environment, the context that all templates share, and the static files."""

import hashlib
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from fastapi import Response
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from pydantic import BaseModel, Field, model_validator
from sqlalchemy.orm import Session

from workstation.db.pagination import PAGE_CURSOR_PATTERN, KeysetPaginator
from workstation.http.errors import FieldError
from workstation.http.preconditions import compute_pose_version, compute_site_version
from workstation.schemas.alarms import AlarmResponse
from workstation.schemas.authorization import Actor, Role
from workstation.schemas.cameras import has_recent_heartbeat
from workstation.schemas.geolocation.poses import PoseParameters
from workstation.schemas.outputs.templates import NUMBER_PLACEHOLDERS, TEXT_PLACEHOLDERS
from workstation.services.accounts.hashing import MIN_PASSWORD_LENGTH
from workstation.services.backup.notices import load_backup_notices
from workstation.services.dashboard import ABOVE_FOLD_CARD_COUNT
from workstation.services.detections.node_clock import CLOCK_SKEW_TOLERANCE
from workstation.services.evidence.incidents.export import IncidentReport
from workstation.services.evidence.track_overlay import sample_evenly
from workstation.services.formatting import (
    format_alarm_duration,
    format_alarm_location,
    format_alarm_status,
    format_alarm_title,
    format_count,
    format_duration,
    format_execution_provider,
    format_track_counts,
)
from workstation.services.geolocation.estimates import get_cached_alarm_location
from workstation.services.site import get_site_policy
from workstation.ui.airspace_layer import build_airspace_markers
from workstation.ui.incident_map import build_incident_map, format_flight_paths
from workstation.ui.snapshot_geometry import compute_crop_box, compute_outline_box, is_stored_crop_sufficient

STATIC_DIRECTORY = Path(__file__).with_name("static")
_STATIC_CONTENT = b"".join(path.read_bytes() for path in sorted(STATIC_DIRECTORY.iterdir()))
STATIC_URL_PREFIX = f"/static/{hashlib.sha256(_STATIC_CONTENT).hexdigest()[:12]}"

ROWS_PER_PAGE = 50
MAX_PRINTED_ESTIMATES = 20  # Of each kind, in an incident's report. Its CSV files have them all.

ROLE_LABELS = {Role.OPERATOR: "Operator", Role.ADMINISTRATOR: "Administrator", Role.INTEGRATOR: "Viewer"}
# By query parameter. The filter forms and the error page both use these.
FILTER_LABELS = {
    "show": "Show",
    "kind": "Type",
    "outcome": "Outcome",
    "area": "Area",
    "camera": "Camera",
    "first_day": "From",
    "last_day": "To",
    "q": "Search",
    "actor": "Actor",
    "action": "Action",
}

_template_environment = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)


_template_environment.filters.update(
    compute_crop_box=compute_crop_box,
    compute_outline_box=compute_outline_box,
    compute_pose_version=compute_pose_version,
    compute_site_version=compute_site_version,
    format_alarm_duration=format_alarm_duration,
    format_alarm_location=format_alarm_location,
    format_alarm_status=format_alarm_status,
    format_alarm_title=format_alarm_title,
    format_count=format_count,
    format_duration=format_duration,
    format_execution_provider=format_execution_provider,
    format_track_counts=format_track_counts,
    is_stored_crop_sufficient=is_stored_crop_sufficient,
)
_template_environment.globals.update(
    ABOVE_FOLD_CARD_COUNT=ABOVE_FOLD_CARD_COUNT,
    CLOCK_SKEW_TOLERANCE_SECONDS=CLOCK_SKEW_TOLERANCE.seconds,
    FILTER_LABELS=FILTER_LABELS,
    MIN_PASSWORD_LENGTH=MIN_PASSWORD_LENGTH,
    POSE_FIELDS=PoseParameters.model_fields,
    ROLE_LABELS=ROLE_LABELS,
    STATIC_URL_PREFIX=STATIC_URL_PREFIX,
    TEMPLATE_PLACEHOLDERS=(*TEXT_PLACEHOLDERS, *NUMBER_PLACEHOLDERS),
    build_airspace_markers=build_airspace_markers,
    has_recent_heartbeat=has_recent_heartbeat,
)


class ImmutableStaticFiles(StaticFiles):
    """Static files that browsers may cache indefinitely, since `STATIC_URL_PREFIX` hashes their content."""

    def file_response(self, *args: Any, **options: Any) -> Response:
        response = super().file_response(*args, **options)
        response.headers["Cache-Control"] = "max-age=31536000, immutable"
        return response


class PageFilters(BaseModel):
    """The query parameters of a paginated page. A blank parameter counts as absent."""

    cursor: Annotated[str, Field(pattern=PAGE_CURSOR_PATTERN)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _drop_blank_fields(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in fields.items() if value != ""}

    @property
    def paginator(self) -> KeysetPaginator:
        return KeysetPaginator(ROWS_PER_PAGE, self.cursor)


def compile_templates() -> None:
    """Compile all templates at start-up, so that compilation does not delay the first alarm."""
    for name in _template_environment.list_templates():
        _template_environment.get_template(name)


def build_template_context(role: Role, session: Session, now: datetime) -> dict[str, Any]:
    """Return the values that every authenticated template may use. None of them queries the database.

    They depend on `role` and not on the user, so users with the same role can share one rendering.
    """
    site = get_site_policy(session)
    time_zone = site.site_time_zone
    return {
        "site": site,
        "backup_notices": load_backup_notices(session),
        "now": now,
        "time_zone": time_zone,
        "format_time": lambda timestamp: time_zone.format_short(timestamp, now),
        "format_age": lambda timestamp: f"{format_duration((now - timestamp).total_seconds())} ago",
        "can_acknowledge": site.can_acknowledge(role),
        "can_add_notes": role is not Role.INTEGRATOR,
        "can_administer": role is Role.ADMINISTRATOR,
    }


def format_field_errors(errors: Iterable[FieldError]) -> str:
    """Return one sentence per invalid parameter of a page's URL, naming it as the filter forms label it."""
    sentences = []
    for error in errors:
        name = str(error.loc[-1])
        label = FILTER_LABELS.get(name, name.replace("_", " ").capitalize())
        sentences.append(f"“{label}” {error.msg}.")
    return " ".join(sentences)


def render_template(template_name: str, /, **context: object) -> str:
    return _template_environment.get_template(template_name).render(context)


def render_anonymous_page(template_name: str, status_code: int = 200, /, **context: object) -> HTMLResponse:
    """Render a page without navigation or site data, unless `context` supplies `actor` and `site`."""
    return HTMLResponse(
        render_template(template_name, **{"actor": None, "site": None} | context), status_code
    )


def render_authenticated_page(
    actor: Actor, session: Session, now: datetime, template_name: str, /, **context: object
) -> HTMLResponse:
    """Render a page for `actor`, with `context` added to that of `build_template_context`."""
    return render_anonymous_page(
        template_name, actor=actor, **build_template_context(actor.role, session, now), **context
    )


def render_incident_report(session: Session, report: IncidentReport) -> dict[str, str]:
    """Return `report.html`, and `map.svg` if the alarm has a location, by archive member name."""
    location = get_cached_alarm_location(session, report.alarm.id)
    alarm = AlarmResponse.from_row(report.alarm)
    members = {}
    if site_map := build_incident_map(session, report, location):
        members["map.svg"] = render_template(
            "incident_map.svg",
            map=site_map,
            paths=format_flight_paths(site_map, report.positions),
            alarm=alarm,
            stylesheet=(STATIC_DIRECTORY / "map.css").read_text(encoding="utf-8"),
        )
    members["report.html"] = render_template(
        "report.html",
        **build_template_context(report.exported_by.role, session, report.manifest.exported_at),
        report=report,
        alarm=alarm,
        location=location if site_map else None,
        positions=sample_evenly(report.positions, MAX_PRINTED_ESTIMATES),
        bearings=sample_evenly(report.bearings, MAX_PRINTED_ESTIMATES),
    )
    return members
