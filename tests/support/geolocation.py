"""Simulated cameras and flights for geolocation tests and for benchmarks/geolocation.py."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from edge_node.capture.frame import Frame
from edge_node.pipeline import Pipeline
from edge_node.uplink.event_batcher import CameraIdentity, EventBatcher
from shared.messages import CameraStatus, Detection, Event, Heartbeat, Track, generate_id
from skypicket.lab.simulation.camera import SimulatedCamera, compute_geodetic_pose, convert_geodetic_to_world
from skypicket.lab.simulation.flights import Oscillation, Route
from tests.support.messages import get_time_at
from tests.support.workstation import assert_success
from workstation.schemas.geolocation.poses import CameraPose
from workstation.services.geolocation.alarm_tracks import AlarmTracks
from workstation.services.geolocation.estimates import estimate_latest_location
from workstation.services.geolocation.triangulation import BearingTrack

FLIGHT_SECONDS = 4
CAMERA_NAMES = ("West", "East", "Third")
SITE_ORIGINS = [(51.5, -0.12), (-33.9, 151.2), (-16.8, 179.9995), (0, 0), (78.2, 15.6), (-54.8, -68.3)]


@dataclass
class SimulatedDrone:
    route: Route
    width_metres: float = 0.6

    @classmethod
    def from_midpoint(cls, midpoint, rng, *, speed=None):
        """Return a drone whose oscillating route passes `midpoint` halfway through the flight."""
        speed = rng.uniform(0, 12) if speed is None else speed
        half_displacement = (
            FLIGHT_SECONDS / 2 * speed * compute_unit_vector(rng.uniform(0, 360), rng.uniform(-10, 10))
        )
        points = np.array([midpoint - half_displacement, midpoint + half_displacement])
        return cls(
            Route(
                np.array([0, FLIGHT_SECONDS]),
                points,
                Oscillation.create_random(0.3, rng),
                stops_at_waypoints=False,
            ),
            rng.uniform(0.35, 1),
        )


def compute_unit_vector(bearing, elevation):
    """Return the ENU unit vector for `bearing` and `elevation` in degrees."""
    bearing, elevation = math.radians(bearing), math.radians(elevation)
    return np.array([math.sin(bearing), math.cos(bearing), math.tan(elevation)]) * math.cos(elevation)


def make_camera_pair(rng, *, bearing=None, baseline=100, distance=150):
    """Return two cameras, and a point in view of both at `distance` metres from their midpoint.

    A `bearing` of 0 is perpendicular to the baseline.
    """
    rotation = rng.uniform(0, 360)
    bearing = rng.uniform(0, 360) if bearing is None else bearing
    point = distance * compute_unit_vector(rotation + bearing, rng.uniform(5, 35)) + (0, 0, 6)
    positions = [
        side * baseline / 2 * compute_unit_vector(rotation + 90, 0) + (0, 0, rng.uniform(3, 9))
        for side in (-1, 1)
    ]
    cameras = [SimulatedCamera(1920, 1080, position=tuple(position)).look_at(point) for position in positions]
    aim_offsets = np.radians(rng.uniform(-1, 1, (2, 2)) * (12, 6))
    cameras_with_offsets = zip(cameras, aim_offsets, strict=True)
    return [
        replace(camera, heading=camera.heading + x, tilt=camera.tilt + y)
        for camera, (x, y) in cameras_with_offsets
    ], point


def make_noisy_pose(camera, origin, rng, pointing_error=0.2):
    """Return the pose of `camera` as a dict, with heading and tilt noise of `pointing_error` degrees."""
    pose = compute_geodetic_pose(camera, origin) | {
        "pointing_error": pointing_error,
        "position_error": 0,
    }
    pose["heading"] = (pose["heading"] + rng.normal(0, pointing_error)) % 360
    pose["tilt"] += rng.normal(0, pointing_error)
    return pose


def simulate_detection_boxes(camera, drone, rng, phase=0.0, delay=0.0, duration_seconds=FLIGHT_SECONDS):
    """Yield (time, box) five times per second, with noise. `delay` is added to each time."""
    width_factor = rng.uniform(0.85, 1.15)  # A drone's apparent width depends on the viewing direction.
    for time in np.arange(phase, duration_seconds, 0.2):
        if camera.is_in_view(point := drone.route.get_position_at(time)):
            column, row, scale = camera.project_point(point)
            width = drone.width_metres * scale * width_factor * rng.uniform(0.9, 1.1)
            x, y = rng.normal((column, row), 0.5)
            yield time + delay, (x - width / 2, y - width / 4, width, width / 2)


def simulate_location_estimate(
    cameras, drones_per_camera, rng, *, origin=SITE_ORIGINS[0], pointing_error=0.2
):
    """Return the location estimate for `drones_per_camera`, without a database.

    A track's id is 100 times its camera's index plus its drone's index.
    """
    tracks = []
    for camera_index, (camera, drones) in enumerate(zip(cameras, drones_per_camera, strict=True)):
        pose = CameraPose(**make_noisy_pose(camera, origin, rng, pointing_error))
        timing = rng.uniform(0, 0.2), rng.normal(0, 0.05)
        for drone_index, drone in drones.items() if isinstance(drones, dict) else enumerate(drones):
            detections = [
                (time, *box, camera.width, camera.height)
                for time, box in simulate_detection_boxes(camera, drone, rng, *timing)
            ]
            if detections:
                bearing_track = BearingTrack.from_detections(
                    100 * camera_index + drone_index,
                    camera_index,
                    pose,
                    np.array(detections),
                    is_drone=True,
                    timing_error=0.1,
                )
                tracks.append(bearing_track)
    return estimate_latest_location(AlarmTracks(tracks, dict(enumerate(CAMERA_NAMES))))


def count_ghost_matches(scenario, trial_count, *, pointing_error, seed=0):
    """Count the trials with a `true` position, and with a `ghost` (a match between different drones).

    `uncovered` counts trials with a ghost whose error region contains no drone.
    """
    rng, counts = np.random.default_rng(seed), Counter()
    for _ in range(trial_count):
        cameras, point = make_camera_pair(rng, bearing=rng.uniform(-60, 60))
        drone_count, spread = (7, 12) if scenario == "swarm" else (2, 25)
        drones = [
            SimulatedDrone.from_midpoint(point + rng.normal(0, (spread, spread, spread / 2)), rng)
            for _ in range(drone_count)
        ]
        if scenario == "swarm":  # All drones have the same velocity and size.
            relative_waypoints = drones[0].route.waypoints - drones[0].route.waypoints.mean(axis=0)
            routes = [
                replace(drone.route, waypoints=drone.route.waypoints.mean(axis=0) + relative_waypoints)
                for drone in drones
            ]
            drones = [SimulatedDrone(route, drones[0].width_metres) for route in routes]
        drones_by_index = dict(enumerate(drones))
        drones_per_camera = {
            "one per camera": [{0: drones[0]}, {1: drones[1]}],
            "two": [drones_by_index, drones_by_index],
            "swarm": [
                {index: drone for index, drone in drones_by_index.items() if rng.random() < 0.8}
                for _ in cameras
            ],
        }[scenario]
        positions = simulate_location_estimate(
            cameras, drones_per_camera, rng, pointing_error=pointing_error
        ).positions
        ghost_positions = [
            position for position in positions if position.tracks[0] != position.tracks[1] - 100
        ]
        counts["true"] += len(positions) > len(ghost_positions)
        counts["ghost"] += bool(ghost_positions)
        counts["uncovered"] += not all(
            _region_contains_any_drone(position, drones) for position in ghost_positions
        )
    return counts


def _region_contains_any_drone(position, drones):
    true_positions = [drone.route.get_position_at(position.time.timestamp()) for drone in drones]
    return any(
        evaluate_position(position.model_dump(), true_position, SITE_ORIGINS[0])[1]
        for true_position in true_positions
    )


def evaluate_position(position, true_position, origin):
    """Return the error in metres, and whether the error region of `position` contains `true_position`."""
    east, north, up = true_position - convert_geodetic_to_world(
        position["latitude"], position["longitude"], position["height"], origin
    )
    along, across = (
        compute_unit_vector(position["error_heading"] + angle, 0)[:2] @ (east, north) for angle in (0, 90)
    )
    in_ellipse = math.hypot(along / position["error_major"], across / position["error_minor"]) <= 1
    return math.hypot(east, north, up), in_ellipse and abs(up) <= position["error_height"]


class MultiCameraFixture:
    """Cameras on separate nodes, whose events pass through ingest. For `area` None, each has its own."""

    def __init__(self, site, camera_count=2, area="Yard"):
        self.area = area
        self.site, self.camera_names = site, CAMERA_NAMES[:camera_count]
        self.send_heartbeats()
        self.camera_ids = {camera["name"]: camera["id"] for camera in site.list_items("cameras")}

    def send_heartbeats(self, **states):
        for name in self.camera_names:
            status = CameraStatus(name=name, area=self.area or name, state=states.get(name, "online"))
            self.site.ingest_messages(Heartbeat(sent_at=self.site.now, cameras=[status]), node=name)

    def set_camera_pose(self, name, pose):
        body = dict(pose)
        body["position"] = {axis: body.pop(axis) for axis in ("latitude", "longitude")}
        return self.site.api.put(f"/api/v1/cameras/{self.camera_ids[name]}/placement", json=body)

    def set_noisy_poses(self, cameras, origin, rng, pointing_error=0.2, **overrides):
        for name, camera in zip(self.camera_names, cameras, strict=True):
            assert_success(
                self.set_camera_pose(name, make_noisy_pose(camera, origin, rng, pointing_error) | overrides)
            )

    def simulate_flights(self, cameras, drones, rng, clock_offsets=(0, 0, 0)):
        """Ingest simulated detections of `drones`. Return the new alarm's id and the flights' start time."""
        self.site.advance_clock_to(start_time := get_time_at(60, self.site.now))
        pending_events = []
        for name, camera, clock_offset in zip(self.camera_names, cameras, clock_offsets, strict=False):
            timing, track_prefix = (rng.uniform(0, 0.2), rng.normal(0, 0.05)), generate_id()
            boxes_per_drone = [
                list(simulate_detection_boxes(camera, drone, rng, *timing)) for drone in drones
            ]
            for batch_end in np.arange(rng.uniform(0.2, 1), FLIGHT_SECONDS, 1):
                tracks = [
                    Track(id=f"{track_prefix}-{drone_index}", detections=batch)
                    for drone_index, boxes in enumerate(boxes_per_drone)
                    if (
                        batch := [
                            _make_drone_detection(get_time_at(time + clock_offset, start_time), box)
                            for time, box in boxes
                            if batch_end - 1 < time <= batch_end
                        ]
                    )
                ]
                if tracks:
                    event_fields = {
                        "width": camera.width,
                        "height": camera.height,
                        "drone_count": len(tracks),
                    }
                    event = Event(
                        id=generate_id(),
                        sent_at=start_time,
                        camera=name,
                        area=self.area or name,
                        tracks=tracks,
                        **event_fields,
                    )
                    pending_events.append((batch_end, event, clock_offset))
        for batch_end, event, clock_offset in sorted(
            pending_events, key=lambda pending_event: pending_event[0]
        ):
            latency = rng.uniform(0.005, 0.05)
            self.site.now = get_time_at(batch_end + latency, start_time)
            self.site.ingest_messages(event, node=event.camera, clock_offset_seconds=clock_offset - latency)
        return self.site.list_items("alarms", kind="drone", limit=1)[0]["id"], start_time

    def process_rendered_scenes(self, scenes, models, time_range):
        """Like `simulate_flights`, but from rendered frames through the real detector and tracker."""
        self.site.advance_clock_to(get_time_at(60, self.site.now))
        start_time, events = get_time_at(-time_range[0], self.site.now), []
        for name, scene in zip(self.camera_names, scenes, strict=True):
            pipeline, batcher = Pipeline(models), EventBatcher(CameraIdentity(name, self.area or name))
            times = np.arange(*time_range, 1 / scene.fps) + self.camera_names.index(name) / scene.fps / 2
            for index, time in enumerate(times.tolist()):
                frame = Frame.from_bgr(scene.render_frame(time).image, index, time)
                events += batcher.add_frame(
                    frame, pipeline.process_frame(frame), get_time_at(time, start_time)
                )
        for event in sorted(events, key=lambda event: event.sent_at):
            self.site.now = event.sent_at
            self.site.ingest_messages(event, node=event.camera)
        alarms = self.site.list_items("alarms", kind="drone", since=start_time.isoformat(), limit=1)
        return alarms[0]["id"] if alarms else None, start_time

    def get_location(self, alarm_id):
        return assert_success(self.site.api.get(f"/api/v1/alarms/{alarm_id}/whereabouts"))

    def get_geojson(self, alarm_id):
        return assert_success(self.site.api.get(f"/api/v1/alarms/{alarm_id}/tracks.geojson"))


def _make_drone_detection(time, box):
    return Detection(time=time, box=box, label="drone", score=0.9, confirmed=True)


def evaluate_position_on_route(position, route, start_time, origin):
    seconds = (datetime.fromisoformat(position["time"]) - start_time).total_seconds()
    return evaluate_position(position, route.get_position_at(seconds), origin)


def measure_location_accuracy(site, trial_count, seed=0):
    """Yield the result of `evaluate_position` for each trial, or None if the drone was not triangulated.

    The trials' bearings are evenly spaced around the cameras.
    """
    fixture, rng = MultiCameraFixture(site), np.random.default_rng(seed)
    for trial in range(trial_count):
        origin = SITE_ORIGINS[trial % len(SITE_ORIGINS)]
        cameras, point = make_camera_pair(rng, bearing=360 * trial / trial_count)
        drone = SimulatedDrone.from_midpoint(point, rng)
        fixture.set_noisy_poses(cameras, origin, rng)
        alarm_id, start_time = fixture.simulate_flights(
            cameras, [drone], rng, clock_offsets=rng.uniform(-1, 1, 2) * rng.choice([0, 1, 4.5])
        )
        positions = fixture.get_location(alarm_id)["positions"]
        yield evaluate_position_on_route(positions[0], drone.route, start_time, origin) if positions else None
