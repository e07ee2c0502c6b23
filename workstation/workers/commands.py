"""Publishes pending commands (definitions, settings, models, drills and preview leases) to the nodes."""

from collections.abc import Callable

from shared.mqtt import MqttClient
from shared.topics import get_commands_topic
from workstation.clock import Clock
from workstation.db.database import Database
from workstation.services.cameras.commands import DISPATCH_INTERVAL_SECONDS, build_pending_commands
from workstation.services.cameras.definitions import build_definition_commands
from workstation.services.models.rollout import build_model_commands
from workstation.services.process_registry import ProcessRegistry
from workstation.workers.periodic import PeriodicThread
from workstation.workers.previews import PreviewRouter


class CommandDispatcher(PeriodicThread):
    """Publishes every `DISPATCH_INTERVAL_SECONDS`. Call `wake_up` to publish a new command immediately."""

    def __init__(
        self,
        database: Database,
        mqtt_client: MqttClient,
        process_registry: ProcessRegistry,
        preview_router: PreviewRouter,
        clock: Clock,
        on_error: Callable[[Exception], None],
    ) -> None:
        super().__init__(
            "commands", self._dispatch_commands, interval_seconds=DISPATCH_INTERVAL_SECONDS, on_error=on_error
        )
        self._database, self._mqtt_client, self._clock = database, mqtt_client, clock
        self._process_registry, self._preview_router = process_registry, preview_router

    def _dispatch_commands(self) -> None:
        now = self._clock()
        with self._database.open_read_session() as session:
            local_widths = self._preview_router.get_requested_widths()
            site_widths = self._process_registry.get_site_preview_widths(session, local_widths, now)
            pending_commands = build_definition_commands(session, now=now)
            pending_commands += build_pending_commands(session, requested_widths=site_widths, now=now)
            pending_commands += build_model_commands(session, now=now)
        for node_name, commands in pending_commands:
            self._mqtt_client.publish(get_commands_topic(node_name), commands.encode())
