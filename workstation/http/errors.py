"""RFC 9457 problem responses, and the wording of validation errors."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import Response
from pydantic import BaseModel, Field

PROBLEM_MEDIA_TYPE = "application/problem+json"

# By pydantic's error type, or by its first word. Each completes a sentence whose subject is the field.
_VALIDATION_MESSAGES = {
    "missing": "is required",
    "extra_forbidden": "is not a known field",
    "unknown_parameter": "is not a parameter of this route, which takes: {known_names}",
    "repeated_parameter": "must be given only once",
    "int_parsing_size": "is too large",
    "json_invalid": "is not valid JSON",
    "greater_than": "must be greater than {gt}",
    "greater_than_equal": "must be at least {ge}",
    "less_than": "must be less than {lt}",
    "less_than_equal": "must be at most {le}",
    "too_short": "must have at least {min_length} items",
    "too_long": "must have at most {max_length} items",
    "string_too_short": "must have at least {min_length} characters",
    "string_too_long": "must have at most {max_length} characters",
    "string_pattern_mismatch": "has an invalid format or a character that is not allowed",
    "literal_error": "must be {expected}",
    "enum": "must be {expected}",
    "union_tag_invalid": "must have one of these values for {discriminator}: {expected_tags}",
    "union_tag_not_found": "must include {discriminator}",
    "timezone_aware": "must include a time zone",
    "finite_number": "must be a finite number",
    "value_error": "is not valid: {error}",
    "string": "must be text",
    "int": "must be a whole number",
    "float": "must be a number",
    "bool": "must be true or false",
    "date": "must be a date, such as 2027-01-02",
    "datetime": "must be a date and time, such as 2027-01-02T03:00:00Z",
    "list": "must be a list",
    "tuple": "must be a list",
    "dict": "must be an object",
    "model": "must be an object",
}


class FieldError(BaseModel):
    loc: list[str | int] = Field(description="The path to the field, such as body, zones, 0, kind")
    msg: str
    type: str


class ProblemDetails(BaseModel):
    type: str = Field(
        default="about:blank", description="Always `about:blank`: `status` identifies the problem"
    )
    title: str
    status: int
    detail: str = Field(description="The cause, in words that can be shown to a user")
    errors: list[FieldError] | None = Field(
        default=None, description="With 422, each invalid parameter or field"
    )


def describe_validation_error(error: Mapping[str, Any]) -> str:
    """Return a predicate for one of pydantic's error records, such as "must be at least 1".

    Pydantic's own wording is never used, and neither is the input, which may be a password.
    """
    error_type, context = error["type"], error.get("ctx", {})
    if error.get("input", "") is None and error_type.endswith("_type"):  # Forms send a blank field as null.
        return _VALIDATION_MESSAGES["missing"]
    if error_type.endswith("too_short") and context["min_length"] == 1:
        return "must not be empty"
    fallback = _VALIDATION_MESSAGES.get(error_type.partition("_")[0], "is not valid")
    return _VALIDATION_MESSAGES.get(error_type, fallback).format_map(context)


def build_problem_response(
    status_code: int,
    detail: str,
    *,
    errors: list[FieldError] | None = None,
    headers: Mapping[str, str] | None = None,
) -> Response:
    """Return an `application/problem+json` response whose title is the phrase of `status_code`."""
    body = ProblemDetails(
        title=HTTPStatus(status_code).phrase, status=status_code, detail=detail, errors=errors
    )
    return Response(body.model_dump_json(exclude_none=True), status_code, headers, PROBLEM_MEDIA_TYPE)
