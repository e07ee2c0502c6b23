"""The cameras of a running node. Each is started, changed and stopped without affecting the others."""

import logging
import math
import threading
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from edge_node.daemon.camera import CameraTask
from edge_node.daemon.camera_registry import (
    list_registered_private_zones,
    load_registered_zones,
    register_cameras,
)
from edge_node.daemon.commands import CommandHandler
from edge_node.daemon.definition_store import DefinitionRecord, DefinitionStore
from edge_node.daemon.recordings import RecordingService
from edge_node.daemon.setup import create_managed_task, create_restricted_source, make_unique_name
from edge_node.daemon.supervisor import CameraSupervisor
from edge_node.uplink.publisher import OutboxPublisher
from shared.commands import Commands, Zone
from shared.constants import Sensitivity
from shared.definitions import CameraDefinition
from shared.errors import UserError
from shared.messages import MAX_CAMERAS, CameraStatus
from shared.mqtt import BrokerConfig
from shared.privacy import list_private_zones
from shared.ptz import PtzRequest, PtzStatus

log = logging.getLogger(__name__)

MANAGED_DIRECTORY_NAME = "managed"


@dataclass(frozen=True, eq=False)
class _Camera:
    """A camera in service. `supervisor` is not started while the camera is disabled."""

    task: CameraTask
    supervisor: CameraSupervisor
    is_managed: bool
    is_enabled: bool
    model_path: Path | None  # The assigned model that `supervisor` loads, or None for the task's own.


class CameraManager:
    """Runs the `configured_tasks` from the node's file, and the managed cameras that the workstation defines.

    Their state is persisted in `directory`. Managed cameras load `model`. All cameras use the inference
    process at `inference_address`, if the node has one. Thread-safe.
    """

    def __init__(
        self,
        configured_tasks: Sequence[CameraTask],
        directory: Path,
        broker: BrokerConfig,
        publisher: OutboxPublisher,
        recordings: RecordingService,
        *,
        model: Path | None,
        inference_address: str | None,
    ) -> None:
        self._directory, self._publisher, self._recordings = directory, publisher, recordings
        self._create_managed_task = partial(create_managed_task, model=model)
        self._inference_options = {"inference_address": inference_address} if inference_address else {}
        self._store = DefinitionStore(directory / MANAGED_DIRECTORY_NAME / "definitions", broker)
        self._records = self._store.load_records()
        self._saved_records = dict(self._records)
        # A removed camera keeps its handler, whose private zones apply to its queued images.
        self.command_handlers = [
            CommandHandler(record.definition.name or uid, directory / MANAGED_DIRECTORY_NAME, uid)
            for uid, record in self._records.items()
            if record.source_digest
        ]
        registered_cameras = register_cameras(configured_tasks, directory, self._list_removed_zones())
        self._configured_tasks = {handler.camera_uid: task for task, handler in registered_cameras}
        self.command_handlers[:0] = [handler for _, handler in registered_cameras]
        self._registered_zones = load_registered_zones(directory)
        self._cameras: dict[str, _Camera] = {}
        self._started_supervisors: list[CameraSupervisor] = []
        self._assigned_model_path: Path | None = None
        self._is_stopped = False
        self._lock = threading.RLock()

    @property
    def provider(self) -> str | None:
        """The inference back end of the first camera that has loaded its model."""
        return next(filter(None, (camera.supervisor.provider for camera in self._list_cameras())), None)

    def start_cameras(self) -> None:
        with self._lock:
            for uid, task in self._configured_tasks.items():
                handler, zones = self._get_handler(uid), self._list_managed_zones(task.identity.source_digest)
                if handler.runtime_config.settings_version is None:  # It may have moved into the file.
                    _add_privacy_hold(handler, zones, task.default_sensitivity)
            for uid in self._configured_tasks | self._records:
                self._update_camera(uid)
            self._assign_names()

    def stop_cameras(self) -> None:
        with self._lock:
            self._is_stopped = True
        for supervisor in self._started_supervisors:
            supervisor.request_stop()
        for supervisor in self._started_supervisors:
            supervisor.join()

    def is_alive(self) -> bool:
        with self._lock:
            return all(camera.supervisor.is_alive() for camera in self._cameras.values() if camera.is_enabled)

    def list_statuses(self) -> list[CameraStatus]:
        """Return the status of each camera in service, for a heartbeat."""
        statuses = []
        with self._lock:
            for uid, camera in self._cameras.items():
                saved_record = self._saved_records.get(uid)  # The workstation resends an unsaved definition.
                fields: dict[str, object] = {
                    "managed": camera.is_managed,
                    "definition_revision": saved_record.definition.revision if saved_record else 0,
                }
                if not camera.is_enabled:
                    fields |= {"state": "ended", "disabled": True}
                statuses.append(camera.supervisor.get_status().model_copy(update=fields))
        return statuses

    def apply_commands(self, commands: Commands) -> None:
        """Apply the definitions in `commands`, then each camera's own commands."""
        for definition in commands.definitions:
            with self._lock:
                self._apply_definition(definition)
            # Outside the lock, so that a stalled disk stops no heartbeat.
            if self._records != self._saved_records and self._store.save_records(
                records := dict(self._records)
            ):
                self._saved_records = records
        for handler in self.command_handlers:
            if handler.camera_uid in self._cameras:
                handler.apply_commands(commands, time.monotonic())

    def control_ptz(self, request: PtzRequest) -> PtzStatus:
        """Pass `request` to its camera's process, and wait for the answer. Raises UserError."""
        camera = self._cameras.get(request.camera_uid)
        if not (camera and camera.task.ptz and camera.is_enabled):
            raise UserError("The camera is disabled, or is not a pan-tilt-zoom camera")
        return camera.supervisor.ptz_calls.execute_command(request.command)

    def find_zones(self, camera_uid: str) -> Sequence[Zone] | None:
        """Return the latest zones of `camera_uid`, even if it was removed. None means an unknown camera."""
        handler = next((other for other in self.command_handlers if other.camera_uid == camera_uid), None)
        return handler.runtime_config.zones if handler else self._registered_zones.get(camera_uid)

    def list_private_zones(self, source_digest: str | None, camera_uid: str | None = None) -> list[Zone]:
        """Return the private zones of `camera_uid`, and of each present or past camera with that source."""
        return [
            *list_registered_private_zones(self._directory, source_digest),
            *self._list_managed_zones(source_digest),
            *self._list_zones_by_uid({camera_uid}),
        ]

    def switch_model(self, model_path: Path | None) -> None:
        """Make the live cameras run `model_path`, or their own model if it is None, one at a time.

        A camera's old process runs until its new one has loaded the model. Raises UserError if that fails.
        """
        self._assigned_model_path = model_path
        for camera in self._list_cameras():
            with self._lock:
                is_outdated = camera in self._cameras.values() and camera.model_path != model_path
                if self._is_stopped or not (is_outdated and camera.is_enabled and camera.task.is_live):
                    continue
                replacement = self._start_camera(camera.task, is_managed=camera.is_managed, is_enabled=True)
            unused_camera, uid = replacement, str(camera.task.identity.uid)
            try:
                replacement.supervisor.wait_for_model()
                with self._lock:
                    if self._cameras.get(uid) is camera:  # Otherwise it was changed meanwhile.
                        self._cameras[uid], unused_camera = replacement, camera
            finally:
                unused_camera.supervisor.request_stop()

    def _apply_definition(self, definition: CameraDefinition) -> None:
        uid = definition.uid
        old_record = self._records.get(uid, DefinitionRecord(CameraDefinition(uid=uid, revision=0)))
        old_definition = old_record.definition
        if self._is_stopped or definition.revision <= old_definition.revision:
            return
        if uid in self._configured_tasks:
            record = DefinitionRecord(definition.model_copy(update={"connection": None, "removed": False}))
        elif definition.removed:
            record = replace(old_record, definition=definition.model_copy(update={"connection": None}))
        else:
            definition = definition.model_copy(
                update={
                    field: getattr(definition, field) or getattr(old_definition, field)
                    for field in ("name", "area", "connection")
                }
            )
            if not (definition.name and definition.connection):
                return
            if uid not in self._cameras and len(self._cameras) >= MAX_CAMERAS:
                log.error("Camera %s is not started: the node has %d cameras", definition.name, MAX_CAMERAS)
                return
            record = DefinitionRecord(
                definition, create_restricted_source(definition.connection).compute_digest()
            )
            if old_record.source_digest is None:
                self.command_handlers.append(
                    CommandHandler(definition.name, self._directory / MANAGED_DIRECTORY_NAME, uid)
                )
            if record.source_digest != old_record.source_digest:
                zones = [*self.list_private_zones(record.source_digest), *self._list_removed_zones()]
                _add_privacy_hold(self._get_handler(uid), zones, "normal")
        self._records[uid] = record
        if record.definition.removed or (record.definition.enabled, record.definition.connection) != (
            old_definition.enabled,
            old_definition.connection,
        ):
            self._update_camera(uid)
        self._assign_names()

    def _list_managed_zones(self, source_digest: str | None) -> list[Zone]:
        records = dict(self._records) if source_digest else {}
        return self._list_zones_by_uid(
            {uid for uid in records if records[uid].source_digest == source_digest}
        )

    def _list_removed_zones(self) -> list[Zone]:
        """Return the private zones of removed managed cameras, whose views any new source may show."""
        return self._list_zones_by_uid(
            {uid for uid, record in self._records.items() if record.definition.removed}
        )

    def _list_zones_by_uid(self, uids: Collection[str | None]) -> list[Zone]:
        handlers = [handler for handler in self.command_handlers if handler.camera_uid in uids]
        return list_private_zones(zone for handler in handlers for zone in handler.runtime_config.zones)

    def _update_camera(self, uid: str) -> None:
        """Stop the camera `uid` if it runs, and start it again unless its record disables or removes it."""
        definition = record.definition if (record := self._records.get(uid)) else None
        task = self._configured_tasks.get(uid)
        if task is None and definition and definition.connection:
            managed_count = sum(bool(record.definition.connection) for record in self._records.values())
            task = self._create_managed_task(definition, len(self._configured_tasks) + managed_count)
        if old_camera := self._cameras.get(uid):
            old_camera.supervisor.request_stop()
        if task and (old_camera or len(self._cameras) < MAX_CAMERAS):
            self._cameras[uid] = self._start_camera(
                task,
                is_managed=uid not in self._configured_tasks,
                is_enabled=not definition or definition.enabled,
            )
        else:
            self._cameras.pop(uid, None)

    def _start_camera(self, task: CameraTask, *, is_managed: bool, is_enabled: bool) -> _Camera:
        model_path = self._assigned_model_path
        options = self._inference_options | ({"model": model_path} if model_path else {})
        effective_task = replace(task, load_pipeline_factory=partial(task.load_pipeline_factory, **options))
        supervisor = CameraSupervisor(
            effective_task,
            self._get_handler(str(task.identity.uid)),
            self._publisher,
            self._recordings,
            self._get_effort_limit,
        )
        if is_enabled:
            self._started_supervisors = [
                *filter(CameraSupervisor.is_running, self._started_supervisors),
                supervisor,
            ]
            supervisor.start()
        return _Camera(task, supervisor, is_managed, is_enabled, model_path)

    def _get_effort_limit(self) -> float:
        return min((supervisor.shared_effort for supervisor in self._started_supervisors), default=math.inf)

    def _assign_names(self) -> None:
        """Name each camera as its definition or its task does. A definition's duplicate gets a suffix."""
        defined_names = {uid: record.definition.name for uid, record in self._records.items()}
        used_names: set[str] = set()
        for uid in sorted(self._cameras, key=lambda uid: bool(defined_names.get(uid))):
            name = defined_names.get(uid) or self._cameras[uid].task.identity.name
            name = make_unique_name(name, used_names) if name in used_names else name
            self._get_handler(uid).camera_name = name
            used_names.add(name)

    def _get_handler(self, uid: str) -> CommandHandler:
        return next(handler for handler in self.command_handlers if handler.camera_uid == uid)

    def _list_cameras(self) -> list[_Camera]:
        with self._lock:
            return list(self._cameras.values())


def _add_privacy_hold(
    handler: CommandHandler, zones: Sequence[Zone], default_sensitivity: Sensitivity
) -> None:
    """Mask the camera of `handler` if it may show any private `zones` of other cameras."""
    if zones:
        log.warning("Camera %s may show the private zones of another camera", handler.camera_name)
        handler.add_privacy_hold(zones, default_sensitivity)
