"""Everything that locates an alarm's drones: its tracks, those of neighbouring cameras, and corrections."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy.orm import Session

from workstation.db.models.alarms import Alarm
from workstation.services.alarms.incursions import get_drone_flag
from workstation.services.detections.node_clock import CLOCK_SKEW_TOLERANCE
from workstation.services.geolocation.corrections import PairCorrections
from workstation.services.geolocation.matching import MatchingResult, match_bearing_tracks
from workstation.services.geolocation.neighbours import list_neighbour_poses
from workstation.services.geolocation.observations import load_area_bearing_tracks, load_bearing_tracks
from workstation.services.geolocation.refinements import load_pair_corrections
from workstation.services.geolocation.triangulation import BearingTrack


@dataclass(frozen=True)
class AlarmTracks:
    """`tracks` are the alarm's own. `neighbour_tracks` are only used to triangulate those."""

    tracks: Sequence[BearingTrack]
    camera_names: Mapping[int, str]
    neighbour_tracks: Sequence[BearingTrack] = ()
    corrections: PairCorrections = field(default_factory=dict)

    def match_tracks(self, time: float) -> MatchingResult:
        """Match `tracks` at the POSIX `time`. `neighbour_tracks` can add positions, and never remove one."""
        result = self._match_own_tracks(time)
        drone_ids = {track.track_id for track in self.tracks if track.is_drone and track.covers_time(time)}
        if not self.neighbour_tracks or drone_ids <= result.located_track_ids:
            return result
        wider_result = match_bearing_tracks([*self.tracks, *self.neighbour_tracks], time, self.corrections)
        if not result.located_track_ids <= wider_result.located_track_ids:
            return result
        return MatchingResult(
            [match for match in wider_result.matches if any(t.track_id in drone_ids for t in match.tracks)],
            wider_result.reasons,
        )

    def _match_own_tracks(self, time: float) -> MatchingResult:
        """A moving camera is the least precise, so it never removes a position of the fixed cameras."""
        result = match_bearing_tracks(self.tracks, time, self.corrections)
        fixed_tracks = [track for track in self.tracks if not track.is_moving]
        if len(fixed_tracks) == len(self.tracks):
            return result
        fixed_result = match_bearing_tracks(fixed_tracks, time, self.corrections)
        return result if fixed_result.located_track_ids <= result.located_track_ids else fixed_result


def load_alarm_tracks(
    session: Session, alarm: Alarm, *, since: datetime, until: datetime, max_detections: int | None = None
) -> AlarmTracks:
    """Load the tracks between `since` and `until`. `max_detections` also applies to the neighbours."""
    camera_names = {camera.id: camera.name for camera in alarm.cameras}
    tracks = load_bearing_tracks(session, alarm, since=since, until=until, max_detections=max_detections)
    if not tracks:
        return AlarmTracks([], camera_names)
    neighbours = list_neighbour_poses(session, alarm, list({track.pose for track in tracks}), since, until)
    neighbour_tracks = load_area_bearing_tracks(
        session,
        [record for record, _ in neighbours],
        area_id=None,
        flag_name=get_drone_flag(alarm.suppressed_by),
        since=since,
        until=until + CLOCK_SKEW_TOLERANCE,  # A node with a fast clock has late timestamps.
        max_detections=max_detections,
    )
    return AlarmTracks(
        tracks,
        camera_names | {record.camera_id: name for record, name in neighbours},
        neighbour_tracks,
        load_pair_corrections(session, {track.pose_id for track in (*tracks, *neighbour_tracks)}, since),
    )
