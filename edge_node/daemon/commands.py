"""Application of the workstation's commands to each camera's runtime configuration."""

import hashlib
import logging
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from edge_node.live.stream import VideoRequest
from shared.commands import CameraSettings, Commands, PreviewLease, Zone
from shared.constants import Sensitivity
from shared.files import write_private_file
from shared.messages import generate_id
from shared.privacy import PRIVACY_HOLD_ZONE, add_private_zones
from shared.ptz import PtzAssignment, PtzCommand

log = logging.getLogger(__name__)

DRILL_TIMEOUT_SECONDS = 10.0  # A camera that recovers later must not answer a drill that has already failed.
DRILL_HISTORY_SIZE = 100
FULL_FRAME_PRIVACY_ZONE = Zone(kind="private", points=[(0, 0), (1, 0), (1, 1), (0, 1)])


@dataclass(frozen=True)
class PtzCall:
    """A user's `command`, or a status query if that is None. It is dropped after `deadline`."""

    id: str
    command: PtzCommand | None
    deadline: float


@dataclass(frozen=True)
class CameraRuntimeConfig:
    """The state that commands control. Deadlines use `time.monotonic()`, which all processes share."""

    settings_version: str | None = None
    area: str | None = None
    sensitivity: Sensitivity | None = None
    zones: tuple[Zone, ...] = ()
    preview_lease: PreviewLease | None = None
    lease_expires_at: float = -math.inf
    drill_deadlines: dict[str, float] = field(default_factory=dict)  # Keyed by drill id.
    confirmed_view_change_id: str | None = None
    view_path: Path | None = None  # The file in which the camera process saves its view.
    ptz_assignment: PtzAssignment | None = None
    ptz_assigned_at: float = -math.inf
    effort_limit: float = math.inf  # The lowest `shared_effort` on the node. Set by the supervisor.
    ptz_call: PtzCall | None = None  # Set by the supervisor.
    video_request: VideoRequest | None = None  # Set by the supervisor, while the camera has viewers.


def compute_default_uid(camera_name: str) -> str:
    """Return the uid under which version 0.1.0 stored the settings of `camera_name`."""
    return hashlib.sha256(camera_name.encode()).hexdigest()[:16]


class CommandHandler:
    """Applies the commands addressed to `camera_name` to `runtime_config`.

    Settings are persisted in `directory` under `camera_uid` and reloaded at start-up, so they apply without a
    connection. If the file is unreadable, the whole frame is masked.
    """

    def __init__(self, camera_name: str, directory: Path, camera_uid: str | None = None) -> None:
        self.camera_name = camera_name
        self.camera_uid = camera_uid or compute_default_uid(camera_name)
        self._settings_path = directory / f"{self.camera_uid}.json"
        self.runtime_config = CameraRuntimeConfig(view_path=self._settings_path.with_suffix(".view"))
        self._are_settings_requested = False
        self._completed_drill_ids: deque[str] = deque(maxlen=DRILL_HISTORY_SIZE)
        try:
            settings = CameraSettings.decode(self._settings_path.read_bytes())
            self._apply_settings(settings, settings.version)
        except FileNotFoundError:
            pass
        except OSError, ValueError:
            log.error(
                "%s is unreadable: camera %s is fully masked until its settings are received again",
                self._settings_path,
                camera_name,
            )
            self.runtime_config = replace(self.runtime_config, zones=(FULL_FRAME_PRIVACY_ZONE,))

    def apply_commands(self, commands: Commands, now: float) -> None:
        """Apply this camera's part of `commands`, received at monotonic time `now`."""
        for settings in commands.settings:
            uid = commands.camera_uids.get(settings.camera)
            is_recipient = uid == self.camera_uid if uid else settings.camera == self.camera_name
            if is_recipient and settings.version != self.runtime_config.settings_version:
                self._save_and_apply_settings(settings)
        if commands.settings_requests:
            self._are_settings_requested = self.camera_name in commands.settings_requests
        if lease := commands.previews:
            expires_at = now + lease.seconds if self.camera_name in lease.cameras else -math.inf
            self.runtime_config = replace(
                self.runtime_config, preview_lease=lease, lease_expires_at=expires_at
            )
        for confirmation in commands.view_confirmations:
            if confirmation.camera == self.camera_name:
                self.runtime_config = replace(
                    self.runtime_config, confirmed_view_change_id=confirmation.view_change
                )
        for assignment in commands.ptz:
            if assignment.camera_uid == self.camera_uid:
                self.runtime_config = replace(
                    self.runtime_config, ptz_assignment=assignment, ptz_assigned_at=now
                )
        if drill_ids := [drill.id for drill in commands.drills if drill.camera == self.camera_name]:
            deadlines = self.runtime_config.drill_deadlines | dict.fromkeys(
                drill_ids, now + DRILL_TIMEOUT_SECONDS
            )
            self.runtime_config = replace(
                self.runtime_config,
                drill_deadlines={
                    drill_id: deadline for drill_id, deadline in deadlines.items() if deadline > now
                },
            )

    def add_privacy_hold(self, private_zones: Sequence[Zone], default_sensitivity: Sensitivity) -> None:
        """Add `PRIVACY_HOLD_ZONE` and `private_zones` to the settings, under a new version."""
        zones = add_private_zones(self.runtime_config.zones, [PRIVACY_HOLD_ZONE, *private_zones])
        changes = {"zones": zones, "sensitivity": self.runtime_config.sensitivity or default_sensitivity}
        self._save_and_apply_settings(self._build_settings(generate_id()).model_copy(update=changes))

    def pop_requested_settings(self) -> CameraSettings | None:
        """Return the applied settings if the workstation has requested them since the last call."""
        is_requested, self._are_settings_requested = self._are_settings_requested, False
        version = self.runtime_config.settings_version
        return self._build_settings(version) if is_requested and version else None

    def claim_drill(self, drill_id: str) -> bool:
        """Return True only on the first call for `drill_id`: a restarted camera process may repeat it."""
        is_first_claim = drill_id not in self._completed_drill_ids
        self._completed_drill_ids.append(drill_id)
        return is_first_claim

    def _build_settings(self, version: str) -> CameraSettings:
        config = self.runtime_config
        return CameraSettings(
            camera=self.camera_name,
            version=version,
            area=config.area,
            sensitivity=config.sensitivity or "normal",
            zones=list(config.zones),
        )

    def _save_and_apply_settings(self, settings: CameraSettings) -> None:
        try:
            write_private_file(self._settings_path, settings.encode())
        except OSError as error:
            # Apply the settings without their version, so that the workstation keeps resending them.
            log.error("The settings of camera %s cannot be saved: %s", self.camera_name, error)
            self._apply_settings(settings, None)
        else:
            self._apply_settings(settings, settings.version)

    def _apply_settings(self, settings: CameraSettings, version: str | None) -> None:
        self.runtime_config = replace(
            self.runtime_config,
            settings_version=version,
            area=settings.area,
            sensitivity=settings.sensitivity,
            zones=tuple(settings.zones),
        )
