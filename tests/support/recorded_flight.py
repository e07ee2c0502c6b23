"""A drone of about 6 px that circles before two cameras: its events, and videos that match them."""

import io
import math
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction

import av
import cv2
import numpy as np

from shared.messages import Detection, Event, Snapshot, SnapshotObject, Track, generate_id
from skypicket.lab.simulation.camera import SimulatedCamera, compute_geodetic_pose
from tests.support.messages import get_time_at, make_heartbeat
from tests.support.videos import make_video_chunks
from tests.support.workstation import assert_success

CAMERA_EASTINGS = {"West": -50, "East": 50}
CIRCLE_CENTRE, CIRCLE_RADIUS_METRES = np.array([0, 150, 40]), 10
DRONE_WIDTH_PIXELS = 6
DETECTIONS_PER_SECOND = 5
KEY_FRAME_INTERVAL_SECONDS = 2


@dataclass(frozen=True)
class RecordedFlight:
    """Times are in seconds after `start`. One circle lasts `segment_seconds`, so segments are identical."""

    start: datetime
    size: tuple[int, int]
    fps: int
    segment_seconds: int

    def get_camera(self, name):
        return SimulatedCamera(*self.size, position=(CAMERA_EASTINGS[name], 0, 5)).look_at(CIRCLE_CENTRE)

    def compute_box(self, name, seconds):
        angle = 2 * math.pi * seconds / self.segment_seconds
        point = CIRCLE_CENTRE + CIRCLE_RADIUS_METRES * np.array([math.cos(angle), math.sin(angle), 0])
        column, row, _ = self.get_camera(name).project_point(point)
        return column - DRONE_WIDTH_PIXELS / 2, row - 2, DRONE_WIDTH_PIXELS, 4

    def render_frame(self, name, seconds):
        """Return a grey image. The noise in its top eighth gives the video a real camera's bit rate."""
        width, height = self.size
        image = np.full((height, width), 200, np.uint8)
        image[: height // 8] = np.random.default_rng(round(seconds * self.fps)).integers(
            80, 96, (height // 8, width)
        )
        left, top, box_width, box_height = map(round, self.compute_box(name, seconds))
        image[top : top + box_height, left : left + box_width] = 20
        return image

    def encode_segment(self, name):
        buffer = io.BytesIO()
        with av.open(buffer, "w", format="mp4") as container:
            options = {"preset": "ultrafast", "g": str(KEY_FRAME_INTERVAL_SECONDS * self.fps)}
            stream = container.add_stream("libx264", rate=self.fps, options=options)
            stream.codec_context.width, stream.codec_context.height = self.size
            for index in range(self.segment_seconds * self.fps):
                frame = av.VideoFrame.from_ndarray(self.render_frame(name, index / self.fps), format="gray")
                frame.pts, frame.time_base = index, Fraction(1, self.fps)
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        return buffer.getvalue()

    def make_event(self, name, second):
        """Return the detections from `second` to the next second. The event of second 0 has a snapshot."""
        track_id, fields = f"{self.start.timestamp()}", {"label": "drone", "score": 0.9, "confirmed": True}
        detections = [
            Detection(time=get_time_at(time, self.start), box=self.compute_box(name, time), **fields)
            for time in second + np.arange(DETECTIONS_PER_SECOND) / DETECTIONS_PER_SECOND
        ]
        snapshot = None
        if second == 0:
            snapshot = Snapshot(
                time=self.start,
                jpeg=cv2.imencode(".jpg", self.render_frame(name, 0))[1].tobytes(),
                objects=[SnapshotObject(track=track_id, box=detections[0].box, **fields)],
            )
        return Event(
            id=generate_id(),
            sent_at=detections[-1].time,
            camera=name,
            camera_uid=name.lower(),
            area="Yard",
            simulated=True,
            width=self.size[0],
            height=self.size[1],
            drone_count=1,
            tracks=[Track(id=track_id, detections=detections)],
            snapshot=snapshot,
        )

    def ingest_events(self, site, duration_seconds):
        """Place both cameras on the map, and ingest their events. Return each one's alert, by camera name."""
        site.now = get_time_at(-1, self.start)
        for name in CAMERA_EASTINGS:
            site.ingest_messages(make_heartbeat(name, uid=name.lower()), node=name)
        for camera in site.list_items("cameras"):
            if camera["name"] in CAMERA_EASTINGS:
                pose = compute_geodetic_pose(self.get_camera(camera["name"]), (51.5, -0.12))
                pose["position"] = {axis: pose.pop(axis) for axis in ("latitude", "longitude")}
                assert_success(site.api.put(f"/api/v1/cameras/{camera['id']}/placement", json=pose))
        alerts = {}
        for second in range(duration_seconds):
            for name in CAMERA_EASTINGS:
                event = self.make_event(name, second)
                site.now = event.sent_at
                site.ingest_messages(event, node=name)
                alerts.setdefault(name, event)
        return alerts

    def ingest_segments(self, site, alert, mp4, indexes):
        """Ingest `mp4` as each segment in `indexes` of the camera of `alert`. Segment 0 starts at `start`."""
        for index in indexes:
            start = get_time_at(index * self.segment_seconds, self.start)
            chunks = make_video_chunks(
                mp4, alert=alert, start=start, seconds=self.segment_seconds, size=self.size
            )
            site.ingest_messages(*chunks, node=alert.camera)
