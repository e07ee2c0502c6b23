"""The page that plays a requested recording, and the routes from which the player loads its data."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import Annotated

from fastapi import APIRouter, Query, Response
from sqlalchemy.orm import Session

from workstation.db.models.alarms import INCURSION_KINDS, Alarm
from workstation.http.authentication import SessionUserDep
from workstation.http.dependencies import AppStateDep, CurrentTimeDep, RowId
from workstation.schemas.geolocation.estimates import LocationEstimate, PositionEstimate
from workstation.schemas.playback import PlaybackMap, PlaybackTrack, Playlist
from workstation.services.alarms.actions import get_alarm_or_raise
from workstation.services.evidence.media import get_clip_path
from workstation.services.evidence.playback import (
    build_alarm_playlist,
    build_recording_playlist,
    list_playback_tracks,
    read_frame_times,
)
from workstation.services.evidence.recordings import get_recording_or_raise
from workstation.services.geolocation.history import get_history_step_seconds, iter_location_history
from workstation.ui.fragments import MAX_LIVE_LOCATION_AGE, build_layer_map
from workstation.ui.rendering import render_authenticated_page, render_template
from workstation.ui.site_map import AlarmLayer

router = APIRouter(include_in_schema=False)

MAX_WINDOW_SECONDS = 60
MAX_UNIX_TIME = 2**33


@router.get("/recordings/{recording_id}")
def render_recording_page(
    actor: SessionUserDep, app_state: AppStateDep, now: CurrentTimeDep, recording_id: RowId
) -> Response:
    with app_state.database.open_read_session() as session:
        recording = get_recording_or_raise(session, app_state.evidence_store, recording_id, now)
        playlist = build_recording_playlist(session, recording)
        return render_authenticated_page(
            actor, session, now, "recording.html", recording=recording, playlist=playlist
        )


@router.get("/playback/recordings/{recording_id}")
def get_recording_playlist(
    _: SessionUserDep, app_state: AppStateDep, now: CurrentTimeDep, recording_id: RowId
) -> Playlist:
    with app_state.database.open_read_session() as session:
        recording = get_recording_or_raise(session, app_state.evidence_store, recording_id, now)
        return build_recording_playlist(session, recording)


@router.get("/playback/alarms/{alarm_id}")
def get_alarm_playlist(
    _: SessionUserDep, app_state: AppStateDep, now: CurrentTimeDep, alarm_id: RowId
) -> Playlist:
    with app_state.database.open_read_session() as session:
        alarm = get_alarm_or_raise(session, alarm_id)
        return build_alarm_playlist(session, app_state.evidence_store, alarm, now)


@router.get("/playback/alarms/{alarm_id}/map")
def get_alarm_map(_: SessionUserDep, app_state: AppStateDep, alarm_id: RowId) -> PlaybackMap | None:
    with app_state.database.open_read_session() as session:
        return _build_playback_map(session, get_alarm_or_raise(session, alarm_id))


@router.get("/playback/cameras/{camera_id}/tracks")
def list_camera_tracks(
    _: SessionUserDep,
    app_state: AppStateDep,
    camera_id: RowId,
    since: Annotated[int, Query(ge=0, le=MAX_UNIX_TIME)],
    seconds: Annotated[int, Query(ge=1, le=MAX_WINDOW_SECONDS)],
) -> list[PlaybackTrack]:
    start = datetime.fromtimestamp(since, UTC)
    with app_state.database.open_read_session() as session:
        return list_playback_tracks(session, camera_id, since=start, until=start + timedelta(seconds=seconds))


@router.get("/playback/clips/{clip_id}/frame-times")
def list_frame_times(_: SessionUserDep, app_state: AppStateDep, clip_id: RowId) -> list[float]:
    with app_state.database.open_read_session() as session:
        path = get_clip_path(session, app_state.evidence_store, clip_id)
    return read_frame_times(path)


def _build_playback_map(session: Session, alarm: Alarm) -> PlaybackMap | None:
    """Return a map that has room for the whole flight, or None if no placed camera saw it."""
    estimates = list(iter_location_history(session, alarm)) if alarm.kind in INCURSION_KINDS else []
    if not estimates:
        return None
    whole_flight = LocationEstimate(
        positions=[estimate for estimate in estimates if isinstance(estimate, PositionEstimate)]
    )
    layer = AlarmLayer(alarm.id, whole_flight, is_live=False)
    site_map = build_layer_map(session, alarm, layer, since=alarm.started_at - MAX_LIVE_LOCATION_AGE)
    site_map.layers = []  # The player draws the drones.
    positions: dict[int, list[tuple[float, ...]]] = defaultdict(list)
    bearings: dict[int, list[tuple[float, ...]]] = defaultdict(list)
    for estimate in estimates:
        time = estimate.time.timestamp()
        if isinstance(estimate, PositionEstimate):
            positions[estimate.id].append((time, *site_map.to_svg_coordinates(estimate), estimate.height))
        else:
            line_coordinates = site_map.format_bearing_line(estimate).replace(",", " ").split()
            bearings[estimate.id].append((time, *map(float, line_coordinates)))
    return PlaybackMap(
        html=render_template("playback_map.html", map=site_map),
        positions=list(positions.values()),
        bearings=list(bearings.values()),
        step_seconds=get_history_step_seconds(alarm),
    )
