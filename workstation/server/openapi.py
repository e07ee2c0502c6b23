"""The OpenAPI document, and a Swagger UI page that needs no internet access."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from fastapi import FastAPI, Response
from fastapi.staticfiles import StaticFiles

from workstation.http.errors import PROBLEM_MEDIA_TYPE, ProblemDetails
from workstation.http.middleware import API_PREFIX, CONTENT_SECURITY_POLICY
from workstation.schemas.authorization import get_required_scope
from workstation.server.route_roles import describe_required_roles
from workstation.ui.rendering import render_anonymous_page

SWAGGER_UI_PATH = "/docs/swagger-ui"
API_DESCRIPTION = """\
Send a key as a bearer token. Create one with `skypicket keys create NAME --role ROLE` or under Admin, Keys.

Lists are newest first: pass `next_cursor` back as `cursor` until it is null. To follow alarms, read the feed.
"""
_ERROR_DESCRIPTIONS = {
    400: "The operation is not valid for this resource",
    401: "The API key is missing or invalid",
    403: "The key's role or scopes do not allow the operation",
    404: "The resource does not exist",
    409: "The request conflicts with the resource's current state",
    412: "The resource has changed since the `ETag` in `If-Match`",
    413: "The body is too large",
    415: "The body does not match its content type",
    422: "A parameter or the body is invalid",
    429: "Too many requests: wait for `Retry-After` seconds",
    503: "The database is unavailable",
}
_WRITE_ONLY_STATUS_CODES = (409, 413, 415)
_SCHEMA_REFERENCE_PREFIX = "#/components/schemas/"

# Class name -> schema name in the OpenAPI document, where they differ. Generated clients name their types
# after the schemas, so a renamed class needs an entry here. examples.yaml uses the published names.
PUBLISHED_SCHEMA_NAMES: dict[str, str] = {
    "AcknowledgeRequest": "Acknowledgement",
    "AlarmResponse": "AlarmView",
    "AlarmStatistics": "Figures",
    "ApiKeyCreateRequest": "NewKey",
    "ApiKeyResponse": "KeyView",
    "AppriseTarget": "Message",
    "AreaRenameRequest": "NewName",
    "AreaResponse": "AreaView",
    "AuditEntryResponse": "AuditView",
    "AuthorisedFlightRequest": "Flight",
    "BearingEstimate": "Bearing",
    "BulkAcknowledgeRequest": "Acknowledgements",
    "BulkAcknowledgeResponse": "Acknowledged",
    "CalibrationRequest": "Survey",
    "CalibrationResult": "Aim",
    "CameraPoseRequest": "NewPlacement",
    "CameraPoseResponse": "PlacementView",
    "CameraResponse": "CameraView",
    "CameraSettingsRequest": "NewSettings",
    "CloseAlarmRequest": "Closing",
    "ControlPointsRequest": "Anchors",
    "CoverageGapResponse": "Gap",
    "CoverageStatistics": "Coverage",
    "DeliveryResponse": "DeliveryView",
    "DetectionResponse": "DetectionView",
    "DrillResponse": "DrillView",
    "EvidenceResponse": "EvidenceView",
    "FieldError": "Fault",
    "GeographicCoordinates": "Place",
    "GroundControlPoint": "Anchor",
    "HealthResponse": "Health",
    "ImagePointInput": "Mark",
    "LandmarkInput": "Landmark",
    "LocationEstimate": "Whereabouts",
    "LoginSessionResponse": "SignInView",
    "MqttTarget": "Mqtt",
    "NodeCreateRequest": "NewNode",
    "NodeResponse": "NodeView",
    "NoteRequest": "Note",
    "OutputCreateRequest": "NewOutput",
    "OutputFilter": "Filter",
    "OutputResponse": "OutputView",
    "OutputUpdateRequest": "OutputChanges",
    "OutputWithSecretResponse": "OutputWithSecret",
    "PingTarget": "Ping",
    "PositionEstimate": "Position",
    "ProblemDetails": "Problem",
    "ResponseTimeStatistics": "Responses",
    "RetentionHoldRequest": "Keeping",
    "SecretResponse": "Secret",
    "ShelveCameraRequest": "Shelving",
    "SitePlanResponse": "PlanView",
    "SitePolicy": "Policy",
    "SitePolicyUpdateRequest": "PolicyChanges",
    "SnapshotResponse": "SnapshotView",
    "SuppressionResponse": "WindowView",
    "TakTarget": "Tak",
    "TimelineEntry": "Moment",
    "TrackResponse": "TrackView",
    "UserCreateRequest": "NewPerson",
    "UserResponse": "PersonView",
    "UserUpdateRequest": "NewRole",
    "WebhookTarget": "Webhook",
}


def install_api_docs(app: FastAPI) -> None:
    """Make `app` serve the post-processed OpenAPI document, and Swagger UI at `/docs`."""
    generate_document = app.openapi
    app.openapi = cache(  # type: ignore[method-assign]
        lambda: _postprocess_openapi(generate_document(), describe_required_roles(app))
    )
    app.mount(SWAGGER_UI_PATH, StaticFiles(packages=[("fastapi_swagger", "resources")]))

    @app.get("/docs", include_in_schema=False)
    def show_reference_page() -> Response:
        response = render_anonymous_page("reference.html", swagger_ui=SWAGGER_UI_PATH)
        # Swagger UI loads its icons from data: URLs and fetched snapshots from blob: URLs.
        response.headers["Content-Security-Policy"] = CONTENT_SECURITY_POLICY.replace(
            "img-src", "img-src data: blob:"
        )
        return response


def _postprocess_openapi(document: dict[str, Any], roles_by_operation_id: dict[str, str]) -> dict[str, Any]:
    """Apply the published schema names, and add the examples, scopes and error responses common to all
    routes.
    """
    schemas = document["components"]["schemas"]
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    schemas["Problem"] = ProblemDetails.model_json_schema(ref_template="#/components/schemas/{model}")
    schemas |= schemas["Problem"].pop("$defs")
    document = rename_schemas(document, PUBLISHED_SCHEMA_NAMES)
    schemas = document["components"]["schemas"]
    for schema in schemas.values():
        for example in schema.get("examples", []):
            _restore_nulls(example, schema, schemas)
    for name, example in yaml.safe_load(Path(__file__).with_name("examples.yaml").read_bytes()).items():
        schemas[name]["examples"] = [example]
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            for parameter in operation.get("parameters", []):
                _remove_null_type(parameter["schema"])
            if path.startswith(API_PREFIX):
                roles = roles_by_operation_id.get(operation["operationId"], "any")
                _add_permissions_and_error_responses(operation, method.upper(), roles)
    return document


def rename_schemas(document: dict[str, Any], published_names: dict[str, str]) -> dict[str, Any]:
    """Return a copy of the OpenAPI `document` with class names replaced by their `published_names`.

    Covers schema names and titles, `$ref`s and discriminator mappings, including the generic (`Page_X_`,
    `Page[X]`) and per-mode (`X-Input`, `X-Output`) forms. Raises ValueError if two schemas get one name.
    """

    def get_published_name(name: str) -> str:
        return re.sub(r"[A-Za-z0-9]+", lambda word: published_names.get(word[0], word[0]), name)

    def rewrite_references(value: Any) -> Any:
        match value:
            case dict():
                return {key: rewrite_references(item) for key, item in value.items()}
            case list():
                return [rewrite_references(item) for item in value]
            case str() if value.startswith(_SCHEMA_REFERENCE_PREFIX):
                return _SCHEMA_REFERENCE_PREFIX + get_published_name(
                    value.removeprefix(_SCHEMA_REFERENCE_PREFIX)
                )
        return value

    renamed_document: dict[str, Any] = rewrite_references(document)
    schemas = {}
    for name, schema in renamed_document["components"]["schemas"].items():
        if get_published_name(name) in schemas:
            raise ValueError(
                f"Schema {name} and another schema are both published as {get_published_name(name)}"
            )
        schemas[get_published_name(name)] = schema | (
            {"title": get_published_name(schema["title"])} if "title" in schema else {}
        )
    renamed_document["components"]["schemas"] = dict(sorted(schemas.items()))
    return renamed_document


def _add_permissions_and_error_responses(operation: dict[str, Any], method: str, roles: str) -> None:
    scope = get_required_scope(method, operation["tags"][0])
    operation["description"] = (
        f"{operation.get('description', '')}\n\nRole: {roles}. Scope: `{scope}`".lstrip()
    )
    content = {PROBLEM_MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    is_conditional = any(parameter["name"] == "if-match" for parameter in operation.get("parameters", []))
    for status_code, description in _ERROR_DESCRIPTIONS.items():
        if status_code == 412 and not is_conditional:
            continue
        is_declared = str(status_code) in operation["responses"]
        if method != "GET" or status_code not in _WRITE_ONLY_STATUS_CODES or is_declared:
            operation["responses"][str(status_code)] = {"description": description, "content": content}


def _restore_nulls(example: Any, schema: dict[str, Any], schemas: dict[str, Any]) -> None:
    """Add each missing required property to `example` as null, in place. FastAPI strips the nulls."""
    schema = schema.get("anyOf", [schema])[0]
    schema = schemas[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    if isinstance(example, list):
        for item in example:
            _restore_nulls(item, schema.get("items", {}), schemas)
    elif isinstance(example, dict):
        example |= {name: None for name in schema.get("required", []) if name not in example}
        for name, property_schema in schema.get("properties", {}).items():
            _restore_nulls(example.get(name), property_schema, schemas)


def _remove_null_type(schema: dict[str, Any]) -> None:
    """Remove the null alternative from a parameter's `schema`, in place: a URL cannot encode null."""
    if {"type": "null"} in (alternatives := schema.get("anyOf", [])) and len(alternatives) == 2:
        schema.update(schema.pop("anyOf")[0])
