"""The application factory: assembles the routers, the middleware and the background workers."""

import gc
import sys
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, closing, nullcontext
from functools import partial

from fastapi import FastAPI

from workstation.api import (
    accounts,
    advisories,
    airspace,
    alarms,
    audit,
    camera_definitions,
    cameras,
    changes,
    coverage,
    credentials,
    detections,
    evidence,
    geolocation,
    models,
    monitoring,
    nodes,
    outputs,
    ptz,
    receivers,
    recordings,
    second_factor,
    single_sign_on,
    site,
    statistics,
    suppressions,
)
from workstation.clock import Clock, get_utc_now
from workstation.db.database import open_database
from workstation.http.concurrency import READ_SLOT_DEPENDENCY, ClientLimiter
from workstation.http.dependencies import AppState
from workstation.http.middleware import API_PREFIX, SecurityMiddleware
from workstation.server.brokers.mosquitto import receive_from_mosquitto
from workstation.server.exception_handlers import register_exception_handlers
from workstation.server.network import get_dashboard_url
from workstation.server.openapi import API_DESCRIPTION, install_api_docs
from workstation.server.secret_key_check import OUTPUTS_UNUSABLE_PROBLEM, list_secret_key_problems
from workstation.services.evidence.file_store import EvidenceStore
from workstation.services.nodes import NodeProvisioner
from workstation.services.process_registry import ProcessRegistry
from workstation.settings import Settings
from workstation.ui import accounts as accounts_ui
from workstation.ui import alarms as alarms_ui
from workstation.ui import audit as audit_ui
from workstation.ui import camera_definitions as camera_definitions_ui
from workstation.ui import cameras as cameras_ui
from workstation.ui import coverage as coverage_ui
from workstation.ui import credentials as credentials_ui
from workstation.ui import dashboard, login, video, websocket
from workstation.ui import geolocation as geolocation_ui
from workstation.ui import models as models_ui
from workstation.ui import outputs as outputs_ui
from workstation.ui import playback as playback_ui
from workstation.ui import ptz as ptz_ui
from workstation.ui import receivers as receivers_ui
from workstation.ui import recordings as recordings_ui
from workstation.ui import single_sign_on as single_sign_on_ui
from workstation.ui import site as site_ui
from workstation.ui import statistics as statistics_ui
from workstation.ui import suppressions as suppressions_ui
from workstation.ui.rendering import (
    STATIC_DIRECTORY,
    STATIC_URL_PREFIX,
    ImmutableStaticFiles,
    compile_templates,
    render_incident_report,
)
from workstation.ui.websocket import render_page_updates
from workstation.workers.alarms import AlarmTimerWorker
from workstation.workers.broadcaster import Broadcaster
from workstation.workers.commands import CommandDispatcher
from workstation.workers.disk_limit import DiskLimitWorker
from workstation.workers.geolocation import RefinementWorker
from workstation.workers.health import HealthMonitor
from workstation.workers.ingest.message_writer import MessageWriter
from workstation.workers.ingest.service import IngestService
from workstation.workers.outputs.fallback import FallbackNotifier
from workstation.workers.outputs.service import OutputService
from workstation.workers.previews import PreviewRouter
from workstation.workers.ptz import PtzCueWorker
from workstation.workers.receivers import ReceiverWorker
from workstation.workers.recordings import RecordingCompletionWorker
from workstation.workers.reserve import ReserveWorker
from workstation.workers.retention import RetentionWorker
from workstation.workers.single_sign_on import ProviderCheckWorker

# A thread waits up to this long for the GIL after each query or socket read. Python's default is 5 ms.
GIL_SWITCH_INTERVAL_SECONDS = 0.0005

_API_MODULES = (
    alarms,
    advisories,
    changes,
    detections,
    evidence,
    recordings,
    cameras,
    camera_definitions,
    ptz,
    nodes,
    models,
    geolocation,
    coverage,
    airspace,
    suppressions,
    statistics,
    site,
    outputs,
    receivers,
    accounts,
    second_factor,
    single_sign_on,
    credentials,
    audit,
)
_PAGE_MODULES = (
    dashboard,
    alarms_ui,
    camera_definitions_ui,  # Before `cameras_ui`, whose /cameras/{camera_id} would match /cameras/add.
    cameras_ui,
    ptz_ui,
    recordings_ui,
    playback_ui,
    models_ui,
    suppressions_ui,
    statistics_ui,
    site_ui,
    audit_ui,
    credentials_ui,
    single_sign_on_ui,
    outputs_ui,
    receivers_ui,
    geolocation_ui,
    coverage_ui,
)


def create_app(
    settings: Settings, clock: Clock = get_utc_now, node_provisioner: NodeProvisioner | None = None
) -> FastAPI:
    """Build the FastAPI application. The database is migrated now; the workers run during the app's lifespan.

    Without a `node_provisioner`, the pages and the API cannot issue or revoke broker credentials.
    """
    app = FastAPI(
        title="Skypicket",
        version="1",
        summary="Drone alarms and the detections behind them.",
        description=API_DESCRIPTION,
        generate_unique_id_function=lambda route: route.name,  # Generated clients name their methods by it.
        lifespan=partial(_run_lifespan, settings),
        docs_url=None,  # FastAPI's two documentation pages load their scripts from the internet.
        redoc_url=None,
    )
    app.state.app_state = _create_app_state(settings, clock, node_provisioner)
    app.add_middleware(SecurityMiddleware)
    register_exception_handlers(app)
    for module in _API_MODULES:
        app.include_router(module.router, prefix=API_PREFIX, dependencies=[READ_SLOT_DEPENDENCY])
    for module in (*_PAGE_MODULES, websocket, video, login, accounts_ui, monitoring):
        app.include_router(module.router)
    app.mount(STATIC_URL_PREFIX, ImmutableStaticFiles(directory=STATIC_DIRECTORY))
    install_api_docs(app)
    return app


def _create_app_state(settings: Settings, clock: Clock, node_provisioner: NodeProvisioner | None) -> AppState:
    """Construct the long-lived components and connect them. No thread is started."""
    database, evidence_store = open_database(settings), EvidenceStore(settings.evidence_dir)
    process_registry, preview_router = ProcessRegistry(database), PreviewRouter()
    message_writer = MessageWriter(database, evidence_store, clock)
    ingest = IngestService(settings, message_writer, preview_router)
    command_dispatcher = CommandDispatcher(
        database, ingest.mqtt_client, process_registry, preview_router, clock, message_writer.record_failure
    )
    preview_router.on_new_subscription = command_dispatcher.wake_up
    health_monitor = HealthMonitor(
        settings.data_dir, message_writer, ingest.mqtt_client, process_registry, preview_router
    )
    health_monitor.startup_problems = list_secret_key_problems(database, settings.data_dir)
    health_monitor.register_threads(*ingest.writer_threads, command_dispatcher)
    renderer = partial(render_page_updates, database, health_monitor.get_problems, clock)
    return AppState(
        data_dir=settings.data_dir,
        database=database,
        evidence_store=evidence_store,
        ingest=ingest,
        command_dispatcher=command_dispatcher,
        health_monitor=health_monitor,
        outputs=OutputService(
            database,
            evidence_store,
            health_monitor.get_problems,
            message_writer.unstored_alarms.list_alarms,
            clock,
            get_dashboard_url(settings),
        ),
        broadcaster=Broadcaster(database, renderer),
        preview_router=preview_router,
        client_limiter=ClientLimiter(),
        node_provisioner=node_provisioner,
        clock=clock,
        render_report=render_incident_report,
    )


@asynccontextmanager
async def _run_lifespan(settings: Settings, app: FastAPI) -> AsyncIterator[None]:
    """Start the background workers in order, and stop them in reverse order.

    The command dispatcher publishes through the ingest service's MQTT client, so it must stop first.
    """
    app_state: AppState = app.state.app_state
    database, ingest, clock = app_state.database, app_state.ingest, app_state.clock
    evidence_store, on_error = app_state.evidence_store, ingest.message_writer.record_failure
    compile_templates()
    sys.setswitchinterval(GIL_SWITCH_INTERVAL_SECONDS)
    gc.freeze()  # Otherwise each full collection traverses every library, which delays an alarm by 0.1 s.
    with (
        closing(database),
        ingest.metrics.aggregate_across_workers(database, worker_count=settings.workers),
        receive_from_mosquitto(settings, ingest) if settings.mosquitto_dir else nullcontext(),
        ingest,
        AlarmTimerWorker(database, app_state.health_monitor, clock, on_error),
        RetentionWorker(database, evidence_store, clock, on_error),
        DiskLimitWorker(database, evidence_store, settings.data_dir, ingest.mqtt_client.publish, clock),
        RefinementWorker(database, clock),
        ReserveWorker(settings.data_dir, database, on_error),
        ProviderCheckWorker(database, clock, on_error),
        ReceiverWorker(database, clock, on_error),
        PtzCueWorker(database, ingest.mqtt_client, clock),
        RecordingCompletionWorker(database, evidence_store, ingest.node_requests, clock),
        app_state.command_dispatcher,
        ExitStack() as output_workers,
    ):
        if OUTPUTS_UNUSABLE_PROBLEM not in app_state.health_monitor.startup_problems:
            output_workers.enter_context(app_state.outputs)
            output_workers.enter_context(FallbackNotifier(app_state.outputs.context))
        yield
    gc.unfreeze()
