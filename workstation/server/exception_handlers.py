"""Convert exceptions to responses: an error page for a browser, RFC 9457 JSON for other clients."""

import logging
from collections.abc import Mapping

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from sqlalchemy.exc import DBAPIError, OperationalError
from starlette.exceptions import HTTPException
from starlette.routing import Match

from shared.errors import UserError
from workstation.db.errors import get_write_failure_cause
from workstation.errors import ConflictError, NotFoundError
from workstation.http.errors import FieldError, build_problem_response, describe_validation_error
from workstation.http.middleware import API_PREFIX, get_session_token
from workstation.schemas.monitoring import WRITE_FAILURE_PROBLEMS
from workstation.ui.rendering import format_field_errors, render_anonymous_page

log = logging.getLogger(__name__)

MAX_REPORTED_FIELD_ERRORS = 20
_HTTP_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
_STATUS_CODE_BY_ERROR: dict[type, int] = {NotFoundError: 404, ConflictError: 409}


def register_exception_handlers(app: FastAPI) -> None:
    """Register the handlers for validation, user, HTTP, database and unexpected errors on `app`."""

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(request: Request, error: RequestValidationError) -> Response:
        if isinstance(error.body, bytes):  # FastAPI parses a body only if its Content-Type is JSON.
            return _build_error_response(
                request, 415, "Send the body as JSON, with Content-Type: application/json"
            )
        # FastAPI's default response echoes the input, which may be a password or not serializable as JSON.
        field_errors = [
            FieldError(loc=record["loc"], msg=describe_validation_error(record), type=record["type"])
            for record in error.errors()[:MAX_REPORTED_FIELD_ERRORS]
        ]
        detail = " ".join(
            f"{' '.join(map(str, field.loc[1:] or field.loc))}: {field.msg}." for field in field_errors
        )
        return _build_error_response(request, 422, detail, errors=field_errors)

    @app.exception_handler(UserError)
    async def handle_user_error(request: Request, error: UserError) -> Response:
        return _build_error_response(request, _STATUS_CODE_BY_ERROR.get(type(error), 400), str(error))

    @app.exception_handler(HTTPException)
    async def handle_http_exception(request: Request, error: HTTPException) -> Response:
        headers = dict(error.headers or {})
        if error.status_code == 405:  # Starlette lists only the methods of the first matching route.
            headers["Allow"] = ", ".join(method for method in _HTTP_METHODS if _has_route(request, method))
        return _build_error_response(request, error.status_code, error.detail, headers=headers)

    @app.exception_handler(DBAPIError)
    async def handle_database_error(request: Request, error: DBAPIError) -> Response:
        if cause := get_write_failure_cause(error):
            app.state.app_state.ingest.message_writer.record_failure(error)
        elif not isinstance(error, OperationalError):
            raise error
        log.error("Database operation failed: %s", error.orig)
        detail = WRITE_FAILURE_PROBLEMS[cause] if cause else "The database is unavailable. Try again."
        return _build_error_response(request, 503, detail, headers={"Retry-After": "5"})

    @app.exception_handler(Exception)
    async def handle_unexpected_error(request: Request, error: Exception) -> Response:
        # Starlette raises `error` again after this handler, and uvicorn logs it.
        return _build_error_response(request, 500, "Internal error. See the workstation's log for details.")


def _build_error_response(
    request: Request,
    status_code: int,
    detail: str,
    *,
    errors: list[FieldError] | None = None,
    headers: Mapping[str, str] | None = None,
) -> Response:
    if not _prefers_html(request):
        return build_problem_response(status_code, detail, errors=errors, headers=headers)
    message = format_field_errors(errors) if errors else detail
    response = render_anonymous_page("error.html", status_code, detail=message)
    response.headers.update(headers or {})
    return response


def _has_route(request: Request, method: str) -> bool:
    scope = {"type": "http", "method": method, "path": request.scope["path"], "headers": []}
    return any(route.matches(dict(scope))[0] is Match.FULL for route in request.app.routes)


def _prefers_html(request: Request) -> bool:
    """Return True if the client should get an error page.

    Some HTTP libraries accept HTML too, so an API path also requires a session cookie.
    """
    may_be_browser = not request.url.path.startswith(API_PREFIX) or bool(get_session_token(request))
    return may_be_browser and "text/html" in request.headers.get("accept", "")
