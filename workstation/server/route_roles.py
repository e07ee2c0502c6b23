"""Derives the role that each API route needs from its dependencies, for the OpenAPI document."""

from typing import get_args

from fastapi import FastAPI
from fastapi.routing import iter_route_contexts

from workstation.http.authentication import AcknowledgerDep, AdministratorDep, OperatorOrAdministratorDep
from workstation.http.parameters import iter_dependants

_ROLES_BY_DEPENDENCY = {
    get_args(annotation)[1].dependency: description
    for annotation, description in (
        (AdministratorDep, "`administrator`"),
        (AcknowledgerDep, "`administrator`, or `operator` if the site has `operators_acknowledge`"),
        (OperatorOrAdministratorDep, "`administrator` or `operator`"),
    )
}


def describe_required_roles(app: FastAPI) -> dict[str, str]:
    """Return a Markdown description of the roles that may call each restricted route, by its operation id."""
    return {
        route.unique_id: _ROLES_BY_DEPENDENCY[dependant.call]
        for route in iter_route_contexts(app.routes)
        if getattr(route, "include_in_schema", False)
        for dependant in iter_dependants(route.dependant)
        if dependant.call in _ROLES_BY_DEPENDENCY
    }
