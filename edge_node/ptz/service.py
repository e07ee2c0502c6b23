"""The ONVIF PTZ service of one media profile. Use it inside `connect_to_device`, which converts errors."""

import logging
from datetime import timedelta
from typing import Any, Self

from edge_node.ptz.controller import Move, Velocity
from shared.errors import UserError
from shared.messages import MAX_NAME_LENGTH
from shared.ptz import MAX_PRESETS, PtzCommand, PtzGeometry, PtzPosition, PtzPreset

MOVE_TIMEOUT = timedelta(seconds=1)  # The camera stops by itself if the node fails during a move.
STEP_VIEW_FRACTION = 0.25
ZOOM_STEP_FACTOR = 1.5
_STEP_DIRECTIONS = {"left": -1, "right": 1, "up": 1j, "down": -1j}
_STEP_VIEW_FACTORS = {"zoom_in": 1 / ZOOM_STEP_FACTOR, "zoom_out": ZOOM_STEP_FACTOR}

# It logs a traceback for each unparsable field, which some cameras have in every status that is polled.
logging.getLogger("zeep.xsd").setLevel(logging.CRITICAL)


class PtzService:
    def __init__(self, service: Any, profile_token: str) -> None:
        self._service, self._profile_token = service, profile_token

    @classmethod
    async def from_camera(cls, camera: Any, profile_token: str | None) -> Self:
        """Use `profile_token` if it has a PTZ configuration, or else the first profile that has one."""
        profiles = await (await camera.create_media_service()).GetProfiles()
        tokens = [profile.token for profile in profiles if profile.PTZConfiguration is not None]
        if not tokens:
            raise UserError("The camera has no ONVIF profile with a PTZ configuration")
        token = next((token for token in tokens if token == profile_token), tokens[0])
        return cls(await camera.create_ptz_service(), token)

    async def fetch_position(self) -> PtzPosition:
        position = (await self._call_operation("GetStatus")).Position
        if position is None or position.PanTilt is None:
            raise UserError("The camera does not report its pan and tilt")
        values = position.PanTilt.x, position.PanTilt.y, position.Zoom.x if position.Zoom else 0
        if max(map(abs, values)) > 1.01:
            raise UserError(
                f"The camera reports the position {values}, which is not in ONVIF's generic space"
            )
        return _clamp_position(*values)

    async def fetch_presets(self) -> list[PtzPreset]:
        return [
            PtzPreset(token=preset.token, name=" ".join((preset.Name or "").split())[:MAX_NAME_LENGTH] or "?")
            for preset in (await self._call_operation("GetPresets") or [])[:MAX_PRESETS]
            if preset.token
        ]

    async def send_move(self, move: Move) -> None:
        if isinstance(move, Velocity):
            await self._call_operation("ContinuousMove", Velocity=_format_vector(move), Timeout=MOVE_TIMEOUT)
        elif move == "stop":
            await self._call_operation("Stop", PanTilt=True, Zoom=True)
        else:
            await self._call_operation("GotoHomePosition")

    async def execute_command(self, command: PtzCommand, geometry: PtzGeometry) -> None:
        """Send a user's `command`. Saving a preset under an existing name replaces that preset."""
        match command.action:
            case "stop" | "home" as move:
                await self.send_move(move)
            case "set_home":
                await self._call_operation("SetHomePosition")
            case "goto_preset":
                await self._call_operation("GotoPreset", PresetToken=command.preset)
            case "remove_preset":
                await self._call_operation("RemovePreset", PresetToken=command.preset)
            case "save_preset":
                tokens = {preset.name: preset.token for preset in await self.fetch_presets()}
                token = tokens.get(command.preset or "")
                await self._call_operation("SetPreset", PresetName=command.preset, PresetToken=token)
            case "move_to" if command.position:
                await self._call_operation("AbsoluteMove", Position=_format_vector(command.position))
            case action if action in _STEP_DIRECTIONS | _STEP_VIEW_FACTORS:
                position = compute_step(action, await self.fetch_position(), geometry)
                await self._call_operation("AbsoluteMove", Position=_format_vector(position))

    async def _call_operation(self, name: str, **parameters: object) -> Any:
        return await getattr(self._service, name)({"ProfileToken": self._profile_token, **parameters})


def compute_step(action: str, position: PtzPosition, geometry: PtzGeometry) -> PtzPosition:
    """Return the position one step from `position`, within the camera's limits."""
    field_of_view = geometry.get_field_of_view(position.zoom)
    turn = _STEP_DIRECTIONS.get(action, 0) * STEP_VIEW_FRACTION * field_of_view
    pan, tilt = geometry.get_pan_and_tilt(geometry.get_direction(position) + turn)
    return _clamp_position(pan, tilt, geometry.get_zoom(field_of_view * _STEP_VIEW_FACTORS.get(action, 1)))


def _clamp_position(pan: float, tilt: float, zoom: float) -> PtzPosition:
    return PtzPosition(pan=min(max(pan, -1), 1), tilt=min(max(tilt, -1), 1), zoom=min(max(zoom, 0), 1))


def _format_vector(vector: PtzPosition | Velocity) -> dict[str, dict[str, float]]:
    return {
        "PanTilt": {"x": round(vector.pan, 6), "y": round(vector.tilt, 6)},
        "Zoom": {"x": round(vector.zoom, 6)},
    }
