"""The data of the video player: playlists, the boxes to draw, and the times of a video's frames."""

from datetime import datetime, timedelta
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from workstation.db.models.alarms import Alarm, AlarmTrack
from workstation.db.models.detections import Detection, Track
from workstation.errors import ConflictError
from workstation.schemas.playback import PlaybackTrack, Playlist
from workstation.schemas.recordings import RecordingResponse
from workstation.services.evidence.file_store import EvidenceStore
from workstation.services.evidence.videos import list_alarm_videos
from workstation.services.site import get_site_policy

PLAYBACK_LEAD_TIME = timedelta(seconds=2)  # Playback starts this long before the drone is confirmed.
VIDEO_ARRIVAL_DELAY = timedelta(minutes=1)  # After the last detection.
MAX_WINDOW_DETECTIONS = 20_000  # 200 tracks for 20 s. Beyond it, drones come first.


def build_alarm_playlist(
    session: Session, evidence_store: EvidenceStore, alarm: Alarm, now: datetime
) -> Playlist:
    """Return the videos of `alarm`, starting at the first track of the sighting that it shows."""
    tracks_query = select(AlarmTrack).filter_by(alarm_id=alarm.id, sighting=alarm.sighting)
    track = session.scalar(tracks_query.order_by(AlarmTrack.first_seen_at, AlarmTrack.track_id).limit(1))
    return _build_playlist(
        session,
        (track.first_seen_at if track else alarm.started_at) - PLAYBACK_LEAD_TIME,
        videos=list_alarm_videos(session, evidence_store, alarm.id),
        is_complete=not alarm.ongoing and now - alarm.last_seen_at > VIDEO_ARRIVAL_DELAY,
        camera_id=track.camera_id if track else alarm.camera_id,
        track_id=track and track.track_id,
        drop_count=alarm.drop_count,
    )


def build_recording_playlist(session: Session, recording: RecordingResponse) -> Playlist:
    """Return the videos of a requested `recording` that have arrived."""
    return _build_playlist(
        session,
        recording.start,
        videos=recording.videos,
        is_complete=recording.state != "transferring",
        camera_id=recording.camera_id,
    )


def _build_playlist(session: Session, start_time: datetime, **fields: object) -> Playlist:
    local_time = get_site_policy(session).site_time_zone.to_local(start_time)
    time_zone_fields = {
        "utc_offset_seconds": (local_time.utcoffset() or timedelta()).total_seconds(),
        "time_zone": local_time.tzname(),
    }
    return Playlist.model_validate({"start_time": start_time} | time_zone_fields | fields)


def list_playback_tracks(
    session: Session, camera_id: int, *, since: datetime, until: datetime
) -> list[PlaybackTrack]:
    """Return the camera's tracks with their detections at or after `since` and before `until`."""
    is_drone = Track.confirmed_at.is_not(None)
    query = (
        select(Detection.track_id, is_drone, Detection.label, Detection.time)
        .add_columns(Detection.left, Detection.top, Detection.width, Detection.height)
        .join(Track)
        .where(Detection.camera_id == camera_id, Detection.time >= since, Detection.time < until)
        .order_by(is_drone.desc(), Detection.time)
        .limit(MAX_WINDOW_DETECTIONS)
    )
    tracks: dict[int, PlaybackTrack] = {}
    for track_id, is_drone_track, label, time, *box in session.connection().execute(query):
        if track_id not in tracks:
            tracks[track_id] = PlaybackTrack(id=track_id, label="", is_drone=is_drone_track, samples=[])
        # As in the previews, only a confirmed track is called a drone.
        name = "drone" if is_drone_track else "unknown" if label == "drone" else label
        tracks[track_id].label = f"{name.capitalize()} {track_id}"
        tracks[track_id].samples.append((time.timestamp(), *box))
    return list(tracks.values())


def read_frame_times(path: Path) -> list[float]:
    """Return the presentation time of each frame of the MP4 file `path`, in seconds, in ascending order.

    No frame is decoded. Raises ConflictError if the file is not a readable video.
    """
    import av  # It would slow every start.

    try:
        with av.open(path, format="mp4", options={"codec_whitelist": "none"}) as container:
            return sorted(
                float(packet.pts * packet.time_base)
                for packet in container.demux(video=0)
                if packet.pts is not None and packet.pts >= 0
            )
    except (av.FFmpegError, IndexError) as error:
        raise ConflictError("The file is not a readable MP4 video") from error
