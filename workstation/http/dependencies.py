"""The application state, and the FastAPI dependencies and parameter types that routes share."""

import threading
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path as FilePath
from typing import Annotated

from fastapi import Depends, Path
from fastapi.requests import HTTPConnection
from starlette.convertors import StringConvertor, register_url_convertor

from workstation.clock import Clock
from workstation.db.database import Database
from workstation.db.pagination import KeysetPaginator
from workstation.http.concurrency import ClientLimiter
from workstation.schemas.base import MAX_ROW_ID
from workstation.schemas.statistics import PeriodQuery
from workstation.services.evidence.file_store import EvidenceStore
from workstation.services.evidence.incidents.export import ReportRenderer
from workstation.services.nodes import NodeProvisioner
from workstation.workers.broadcaster import Broadcaster
from workstation.workers.commands import CommandDispatcher
from workstation.workers.health import HealthMonitor
from workstation.workers.ingest.service import IngestService
from workstation.workers.outputs.service import OutputService
from workstation.workers.previews import PreviewRouter


class _DigitsConvertor(StringConvertor):
    """Matches `{name:int}` in a path, and leaves conversion to pydantic: `int()` raises over 4,300 digits."""

    regex = "[0-9]+"


register_url_convertor("int", _DigitsConvertor())

RowId = Annotated[int, Path(ge=1, le=MAX_ROW_ID)]
PaginatorDep = Annotated[KeysetPaginator, Depends()]
PeriodQueryDep = Annotated[PeriodQuery, Depends()]


@dataclass(frozen=True)
class AppState:
    """The long-lived components of one workstation process."""

    data_dir: FilePath
    database: Database
    evidence_store: EvidenceStore
    ingest: IngestService
    command_dispatcher: CommandDispatcher
    health_monitor: HealthMonitor
    outputs: OutputService
    broadcaster: Broadcaster
    preview_router: PreviewRouter
    client_limiter: ClientLimiter
    node_provisioner: NodeProvisioner | None
    clock: Clock
    render_report: ReportRenderer
    shutdown_event: threading.Event = field(default_factory=threading.Event)  # Ends the open feeds when set.


async def _get_app_state(connection: HTTPConnection) -> AppState:
    app_state: AppState = connection.app.state.app_state
    return app_state


AppStateDep = Annotated[AppState, Depends(_get_app_state)]


async def _get_current_time(app_state: AppStateDep) -> datetime:
    return app_state.clock()


CurrentTimeDep = Annotated[datetime, Depends(_get_current_time)]
