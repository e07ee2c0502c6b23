"""REST routes to search and export detections and tracks."""

from typing import Annotated

from fastapi import APIRouter, Depends, Response

from workstation.api.downloads import EXPORT_ROUTE_OPTIONS, ExporterDep
from workstation.db.pagination import Page
from workstation.http.authentication import AuthenticatedActorDep
from workstation.http.dependencies import AppStateDep, PaginatorDep, RowId
from workstation.schemas.detections import DetectionResponse, TrackResponse
from workstation.services.detections.search import DetectionSearch, TrackSearch, get_track_or_raise

router = APIRouter(tags=["detections"])

DetectionSearchDep = Annotated[DetectionSearch, Depends()]
TrackSearchDep = Annotated[TrackSearch, Depends()]


@router.get("/detections", operation_id="list_detections")
def list_detections(
    _: AuthenticatedActorDep, app_state: AppStateDep, paginator: PaginatorDep, search: DetectionSearchDep
) -> Page[DetectionResponse]:
    """List detections, newest first. `alarm_id` selects all in the alarm's area during the alarm."""
    with app_state.database.open_read_session() as session:
        return search.fetch_page(session, paginator)


@router.get("/detections.{format}", operation_id="export_detections", **EXPORT_ROUTE_OPTIONS)
def export_detections(exporter: ExporterDep, search: DetectionSearchDep) -> Response:
    """Export all matching detections as CSV or JSON Lines."""
    return exporter.build_response("detections", DetectionResponse, search.fetch_page)


@router.get("/tracks", operation_id="list_tracks")
def list_tracks(
    _: AuthenticatedActorDep, app_state: AppStateDep, paginator: PaginatorDep, search: TrackSearchDep
) -> Page[TrackResponse]:
    """List tracks. The order, `since` and `until` use the start time. `alarm_id` selects its drones."""
    with app_state.database.open_read_session() as session:
        return search.fetch_page(session, paginator)


@router.get("/tracks.{format}", operation_id="export_tracks", **EXPORT_ROUTE_OPTIONS)
def export_tracks(exporter: ExporterDep, search: TrackSearchDep) -> Response:
    """Export all matching tracks as CSV or JSON Lines."""
    return exporter.build_response("tracks", TrackResponse, search.fetch_page)


@router.get("/tracks/{track_id}", operation_id="get_track")
def get_track(_: AuthenticatedActorDep, app_state: AppStateDep, track_id: RowId) -> TrackResponse:
    """Return one track. For its trajectory, list the detections with the `track` filter."""
    with app_state.database.open_read_session() as session:
        return get_track_or_raise(session, track_id)
