"""Rejects query parameters that a route would ignore: a mistyped filter would give a plausible result."""

from collections.abc import Iterator

from fastapi import Depends, Request
from fastapi.dependencies.models import Dependant
from fastapi.exceptions import RequestValidationError

CACHE_KEY_PARAMETER = "v"  # In the URLs of images. Only a browser's cache uses it.


def iter_dependants(dependant: Dependant) -> Iterator[Dependant]:
    """Yield a route's `dependant` and all its direct and indirect dependencies."""
    yield dependant
    for dependency in dependant.dependencies:
        yield from iter_dependants(dependency)


async def _reject_ignored_parameters(request: Request) -> None:
    if not request.query_params:
        return
    dependants = iter_dependants(request.scope["route"].dependant)
    known_names = sorted({field.alias for dependant in dependants for field in dependant.query_params})
    context = {"known_names": ", ".join(known_names) or "none"}
    errors = []
    for name in request.query_params:
        if name not in (*known_names, CACHE_KEY_PARAMETER):
            errors.append({"loc": ("query", name), "type": "unknown_parameter", "ctx": context})
        elif len(request.query_params.getlist(name)) > 1:
            errors.append({"loc": ("query", name), "type": "repeated_parameter"})
    if errors:
        raise RequestValidationError(errors)


STRICT_QUERY_DEPENDENCY = Depends(_reject_ignored_parameters)
