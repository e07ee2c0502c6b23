"""The page of ADS-B and Remote ID receivers."""

from typing import Literal

from fastapi import APIRouter, Response

from workstation.http.authentication import SessionAdministratorDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep
from workstation.services.airspace.orientation import list_orientation_checks
from workstation.services.receivers.management import list_receiver_responses
from workstation.ui.rendering import render_authenticated_page

router = APIRouter(include_in_schema=False)


@router.get("/receivers")
def render_receivers_page(
    actor: SessionAdministratorDep,
    app_state: AppStateDep,
    now: CurrentTimeDep,
    add: Literal["adsb", "remote_id"] = "adsb",
) -> Response:
    with app_state.database.open_read_session() as session:
        return render_authenticated_page(
            actor,
            session,
            now,
            "receivers.html",
            receivers=list_receiver_responses(session),
            orientation_checks=list_orientation_checks(session),
            selected_kind=add,
        )
