"""REST routes of the site policy."""

from fastapi import APIRouter, Response

from workstation.http.authentication import AdministratorDep, AuthenticatedActorDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep
from workstation.http.preconditions import VersionPreconditionDep, compute_site_version, set_etag
from workstation.schemas.site import SitePolicy, SitePolicyUpdateRequest
from workstation.services.site import get_site_policy, update_site_policy

router = APIRouter(tags=["site"])


@router.get("/site", operation_id="get_site")
def get_site(_: AuthenticatedActorDep, app_state: AppStateDep, response: Response) -> SitePolicy:
    with app_state.database.open_read_session() as session:
        policy = get_site_policy(session)
    set_etag(response, compute_site_version(policy))
    return policy


@router.patch("/site", operation_id="change_site")
def update_site(
    actor: AdministratorDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    body: SitePolicyUpdateRequest,
    precondition: VersionPreconditionDep,
    response: Response,
) -> SitePolicy:
    """Update the site policy. Omitted fields are unchanged."""
    with app_state.database.begin_write_transaction() as session:
        precondition.require_version(compute_site_version(get_site_policy(session)))
        policy = update_site_policy(session, changes=body, actor=actor, now=now)
    set_etag(response, compute_site_version(policy))
    return policy
