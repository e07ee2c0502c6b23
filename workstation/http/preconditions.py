"""Optimistic locking with `ETag` and `If-Match`. A request without `If-Match` is unconditional."""

import hashlib
import json
import re
from typing import Annotated

from fastapi import Depends, Header, HTTPException, Response
from pydantic import BaseModel

from workstation.db.models.geolocation import CameraPoseRecord, SitePlan
from workstation.db.models.outputs import Output
from workstation.db.models.single_sign_on import IdentityProvider
from workstation.schemas.site import SitePolicy


def compute_site_version(policy: SitePolicy) -> str:
    return _hash_state(policy.model_dump(mode="json"))


def compute_output_version(output: Output) -> str:
    """Return the version of the name, filter and target. The signing secret salts the target's passwords."""
    return _hash_state([output.name, output.filter, output.target, output.signing_secret])


def compute_provider_version(provider: IdentityProvider | None) -> str:
    return _hash_state(provider and provider.uid)  # Each save inserts a row.


def compute_pose_version(record: CameraPoseRecord | None) -> str:
    return _hash_state(record and record.id)  # Each save inserts a row.


def compute_plan_version(plan: SitePlan | None) -> str:
    return _hash_state(plan and [plan.sha256, plan.control_points])


def compute_model_version(model: BaseModel) -> str:
    return _hash_state(model.model_dump(mode="json"))


def _hash_state(state: object) -> str:
    return hashlib.sha256(json.dumps(state, sort_keys=True).encode()).hexdigest()[:16]


class VersionPrecondition:
    """The `If-Match` header of a request."""

    def __init__(
        self,
        if_match: Annotated[
            str,
            Header(description="An earlier response's `ETag`. Status 412 if it is no longer current"),
        ] = "*",
    ) -> None:
        self._if_match = if_match

    def require_version(self, current_version: str) -> None:
        """Raise HTTP 412 unless `If-Match` allows `current_version`. Call it in the write transaction."""
        if self._if_match != "*" and current_version not in re.findall(r"\w+", self._if_match):
            raise HTTPException(412, "Another user has changed this since it was read. Read it again")


def set_etag(response: Response, version: str) -> None:
    response.headers["ETag"] = f'"{version}"'


VersionPreconditionDep = Annotated[VersionPrecondition, Depends()]
