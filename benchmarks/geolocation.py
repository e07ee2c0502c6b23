"""Measure the location error of two simulated cameras, and their false match rate. Nothing is timed."""

import argparse
import math
from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from edge_node.detection.model_file import ModelBundle
from skypicket.lab.simulation.background import FAIR_WEATHER, Background
from skypicket.lab.simulation.flights import Flight
from skypicket.lab.simulation.rendering import generate_object_model
from skypicket.lab.simulation.scene import Scene
from tests.support.geolocation import (
    FLIGHT_SECONDS,
    SITE_ORIGINS,
    MultiCameraFixture,
    SimulatedDrone,
    count_ghost_matches,
    evaluate_position_on_route,
    make_camera_pair,
    measure_location_accuracy,
)
from tests.support.refinement import measure_refinement
from tests.support.workstation import WorkstationFixture
from workstation.settings import Settings


def measure_rendered_accuracy(site, trial_count):
    """Like `measure_location_accuracy`, but from rendered frames through the real detector.

    The field of view is 20°, in which a 0.6 m drone at 150 m is 22 px wide.
    """
    fixture, rng = MultiCameraFixture(site), np.random.default_rng(0)
    models, origin = ModelBundle.from_file(), SITE_ORIGINS[0]
    for _ in range(trial_count):
        cameras, point = make_camera_pair(rng, bearing=rng.uniform(-60, 60))
        cameras = [replace(camera, field_of_view=math.radians(20)).look_at(point) for camera in cameras]
        route = SimulatedDrone.from_midpoint(point, rng, speed=rng.uniform(1, 6)).route
        flights = [Flight(generate_object_model("drone", rng), 0.6, route, heading=rng.uniform(0, math.tau))]
        scenes = [
            Scene(camera, Background(camera, FAIR_WEATHER, rng), flights, FLIGHT_SECONDS, 15, 0)
            for camera in cameras
        ]
        fixture.set_noisy_poses(cameras, origin, rng)
        alarm_id, start_time = fixture.process_rendered_scenes(scenes, models, (0, FLIGHT_SECONDS - 0.1))
        positions = fixture.get_location(alarm_id)["positions"] if alarm_id else []
        yield evaluate_position_on_route(positions[0], route, start_time, origin) if positions else None


def print_accuracy_report(name, measure, trial_count):
    """Run `measure(site, trial_count)` on a temporary site, and print its error statistics."""
    with TemporaryDirectory() as directory:
        site = WorkstationFixture(Settings(data_dir=Path(directory), database_url=None))
        results = list(measure(site, trial_count))
        site.database.close()
    errors, covered = zip(*filter(None, results), strict=True)
    median_with_misses = np.median([result[0] if result else math.inf for result in results])
    print(
        f"{name}: located {len(errors)} of {trial_count}; median error {np.median(errors):.2f} m "
        f"({median_with_misses:.2f} m counting unlocated trials as misses), "
        f"95th percentile {np.percentile(errors, 95):.2f} m; "
        f"the region contained the true position in {np.mean(covered):.1%}"
    )


def print_refinement_report(site_count, baseline):
    counts, errors = measure_refinement(site_count, 6, baseline=baseline)
    for name, flights in (
        ("first flight", slice(1)),
        ("later flights", slice(1, None)),
        ("all", slice(None)),
    ):
        total = sum(counts[flights], Counter())
        print(
            f"Default errors, {baseline} m baseline, {name}: "
            f"located {total['located'] / total['shared']:.1%} of {total['shared']} moments, "
            f"median error {np.median(np.concatenate(errors[flights])):.1f} m, "
            f"{total['covered'] / total['located']:.1%} in the region; "
            f"ghosts in {total['ghost'] / total['different']:.2%} of {total['different']} moments"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--boxes", type=int, default=360, help="trials from simulated boxes")
    parser.add_argument("--rendered", type=int, default=20, help="trials through the real detector")
    parser.add_argument(
        "--ghosts", type=int, default=1000, help="trials of each scenario with several drones"
    )
    parser.add_argument("--refinement", type=int, default=60, help="sites with the default errors")
    options = parser.parse_args()
    for baseline in (100, 40) if options.refinement else ():
        print_refinement_report(options.refinement, baseline)
    if options.boxes:
        print_accuracy_report("Simulated boxes", measure_location_accuracy, options.boxes)
    if options.rendered:
        print_accuracy_report("Rendered frames", measure_rendered_accuracy, options.rendered)
    for scenario in ("one per camera", "two", "swarm") if options.ghosts else ():
        for pointing_error in (0.2, 1, 2):
            counts = count_ghost_matches(scenario, options.ghosts, pointing_error=pointing_error)
            print(f"{scenario}, {pointing_error}° of error: {dict(counts)} of {options.ghosts}")


if __name__ == "__main__":
    main()
