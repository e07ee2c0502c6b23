"""Health check and Prometheus routes. `/healthz` and `/metrics` are public, so they expose no names."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from workstation.api.downloads import describe_response
from workstation.http.authentication import AuthenticatedActorDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep
from workstation.http.middleware import API_PREFIX
from workstation.schemas.monitoring import HealthResponse
from workstation.services.monitoring import render_site_metrics

router = APIRouter()


@router.get(
    "/healthz", operation_id="health", tags=["monitoring"], responses={503: {"model": HealthResponse}}
)
async def get_health(app_state: AppStateDep, response: Response) -> HealthResponse:
    """Return 200 while the broker is connected and the database works; otherwise 503, with the problems."""
    problems = app_state.health_monitor.get_problems()
    response.status_code = 503 if problems else 200
    return HealthResponse(healthy=not problems, problems=problems)


@router.get("/metrics", operation_id="metrics", tags=["monitoring"], **describe_response("text/plain"))
def get_process_metrics(app_state: AppStateDep) -> Response:
    """Return the workstation's own health and counters in the Prometheus text format."""
    metrics = app_state.ingest.metrics
    metrics.healthy.set(not app_state.health_monitor.get_problems())
    return Response(generate_latest(metrics), media_type=CONTENT_TYPE_LATEST)


@router.get(
    f"{API_PREFIX}/metrics",
    operation_id="get_site_metrics",
    tags=["cameras"],
    **describe_response("text/plain"),
)
def get_site_metrics(_: AuthenticatedActorDep, app_state: AppStateDep, now: CurrentTimeDep) -> Response:
    """Return metrics for every camera, node and output, and alarm counts, in the Prometheus text format."""
    with app_state.database.open_read_session() as session:
        return Response(render_site_metrics(session, now), media_type=CONTENT_TYPE_LATEST)
