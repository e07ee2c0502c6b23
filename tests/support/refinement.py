"""A simulated pair of cameras with the placement form's default errors, refined without a database."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from skypicket.lab.simulation.camera import SimulatedCamera, compute_geodetic_pose
from skypicket.lab.simulation.flights import Oscillation, Route
from tests.support.geolocation import (
    SITE_ORIGINS,
    SimulatedDrone,
    evaluate_position,
    make_camera_pair,
    simulate_detection_boxes,
)
from workstation.schemas.geolocation.poses import CameraPose
from workstation.services.geolocation.consensus import (
    SEGMENT_SECONDS,
    extract_flight_segments,
    find_consensus,
    select_retained_segments,
)
from workstation.services.geolocation.epipolar import PairCorrection
from workstation.services.geolocation.estimates import build_position_estimate
from workstation.services.geolocation.matching import match_bearing_tracks
from workstation.services.geolocation.triangulation import BearingTrack

ORIGIN = SITE_ORIGINS[0]
POSE_IDS = (0, 1)


class SimulatedPair:
    """Two cameras whose entered poses have errors of 2° in heading and tilt, 1 m and 2% of the field of view.

    Each also has 0.5° of roll.
    """

    def __init__(self, rng, *, baseline=100):
        self.rng, self.segments, self.corrections, self._flight_count = rng, [], {}, 0
        self.cameras, self.point = make_camera_pair(rng, bearing=rng.uniform(-60, 60), baseline=baseline)
        self.rolls = np.radians(rng.normal(0, 0.5, 2))
        self.poses = [self._make_entered_pose(camera) for camera in self.cameras]

    def _make_entered_pose(self, camera):
        heading_error, tilt_error = np.radians(self.rng.normal(0, 2, 2))
        entered_camera = replace(
            camera,
            heading=camera.heading + heading_error,
            tilt=camera.tilt + tilt_error,
            position=tuple(self.rng.normal(camera.position, 1)),
            field_of_view=camera.field_of_view * self.rng.normal(1, 0.02),
        )
        return CameraPose(**compute_geodetic_pose(entered_camera, ORIGIN))

    def make_drone(self):
        """Return a drone that flies two legs near `point`, at up to 12 m/s. One in five hovers."""
        speed = self.rng.uniform(1, 12) * (self.rng.random() > 0.2)
        legs = self.rng.normal(0, (1, 1, 0.15), (2, 3))
        legs *= speed * SEGMENT_SECONDS / 2 / np.linalg.norm(legs, axis=1, keepdims=True)
        midpoint = self.point + self.rng.normal(0, (25, 25, 12))
        route = Route(
            np.linspace(0, SEGMENT_SECONDS, 3),
            np.array([midpoint - legs[0], midpoint, midpoint + legs[1]]),
            Oscillation.create_random(0.3, self.rng),
            stops_at_waypoints=False,
        )
        return SimulatedDrone(route, self.rng.uniform(0.35, 1))

    def simulate_tracks(self, drones):
        """Return the start time of a new flight, and each camera's track of its own item of `drones`."""
        self._flight_count += 1
        start_time, tracks = 100.0 * self._flight_count, []
        for index, (camera, drone) in enumerate(zip(self.cameras, drones, strict=True)):
            timing = self.rng.uniform(0, 0.2), start_time + self.rng.normal(0, 0.05)
            boxes = simulate_detection_boxes(camera, drone, self.rng, *timing, SEGMENT_SECONDS)
            detections = np.array([(time, *box, camera.width, camera.height) for time, box in boxes])
            if len(detections):
                cosine, sine = math.cos(self.rolls[index]), math.sin(self.rolls[index])
                offsets = detections[:, 1:3] - detections[:, 5:7] / 2
                detections[:, 1:3] += offsets @ [[cosine, sine], [-sine, cosine]] - offsets
                options = {"is_drone": True, "timing_error": 0.1, "pose_id": index}
                track_id = 2 * self._flight_count + index
                tracks.append(
                    BearingTrack.from_detections(track_id, index, self.poses[index], detections, **options)
                )
        return start_time, tracks

    def refine(self, start_time, tracks):
        """Update `corrections` with `tracks`, as `refine_orientations` does."""
        if segments := extract_flight_segments(tracks, start_time, start_time + SEGMENT_SECONDS):
            self.segments = select_retained_segments([*segments[POSE_IDS], *self.segments])
            consensus = find_consensus(PairCorrection.from_poses(*self.poses), self.segments)
            self.corrections = {POSE_IDS: consensus.correction} if consensus else {}

    def fly(self, drones):
        """Simulate a flight and then refine. Return a result for each second that both cameras share.

        A result is None without a position, and otherwise that of `evaluate_position` for the first drone.
        """
        start_time, tracks = self.simulate_tracks(drones)
        results = []
        for seconds in np.arange(self.rng.uniform(0, 1), SEGMENT_SECONDS):
            true_positions = [drone.route.get_position_at(seconds) for drone in drones]
            if len(tracks) == 2 and all(
                map(SimulatedCamera.is_in_view, self.cameras, true_positions, strict=True)
            ):
                time, result = start_time + seconds, None
                for match in match_bearing_tracks(tracks, time, self.corrections).matches:
                    position = build_position_estimate(match, time, {0: "West", 1: "East"})
                    result = evaluate_position(position.model_dump(), true_positions[0], ORIGIN)
                results.append(result)
        self.refine(start_time, tracks)
        return results


def measure_refinement(site_count, flight_count, *, baseline=100, seed=0):
    """Return the counts of moments, and the position errors in metres, for each index of a flight.

    At each site, flights of one drone alternate with flights in which each camera sees a different drone.
    Both kinds are input to the refinement, which starts empty.
    """
    rng = np.random.default_rng(seed)
    counts, errors = [Counter() for _ in range(flight_count)], [[] for _ in range(flight_count)]
    for _ in range(site_count):
        pair = SimulatedPair(rng, baseline=baseline)
        for index in range(flight_count):
            ghosts = pair.fly([pair.make_drone(), pair.make_drone()])
            results = pair.fly([pair.make_drone()] * 2)
            positions = [result for result in results if result]
            errors[index] += [error for error, _ in positions]
            counts[index].update(
                shared=len(results),
                located=len(positions),
                covered=sum(is_covered for _, is_covered in positions),
                different=len(ghosts),
                ghost=sum(map(bool, ghosts)),
            )
    return counts, errors
