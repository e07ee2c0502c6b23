"""Slew to cue in simulated time. The method is in docs/installer/ptz.md.

python -m benchmarks.ptz pointing [--flights 100] [--latency 0.3]
python -m benchmarks.ptz confirmation [--flights 100]
"""

import argparse
import itertools
import math
import time
from collections import Counter
from dataclasses import replace

import cv2
import numpy as np

from edge_node.capture.frame import Frame
from edge_node.daemon.setup import ModelPipelineFactory
from edge_node.ptz.controller import PtzController
from skypicket.lab.simulation.background import sample_weather
from skypicket.lab.simulation.ptz_head import HeadConfig, render_view
from skypicket.lab.simulation.rendering import generate_object_model
from skypicket.lab.simulation.sky_dome import SkyDome
from tests.support.ptz import FIXED_CAMERA, PTZ_CAMERA, NoisyDetector, plan_flight, run_slew_to_cue

MIN_ZOOMED_PIXELS = 30
ACQUISITION_SECONDS = 3
FIXED_CAMERA_PIXELS = 4
CONFIRMATION_SECONDS = 8
SIZES_METRES = {"drone": 0.35, "bird": 0.5}
SKY_COUNT = 4


def measure_pointing(seeds, head_config):
    acquisition_times, held_fractions, sizes, latencies = [], [], [], []
    for seed in seeds:
        rng, controller = np.random.default_rng(seed), PtzController()
        flight = plan_flight(rng, distance=100, speed=20 if seed % 2 else rng.uniform(0, 20))
        detector = NoisyDetector([flight], rng, label="drone", confirmed=True)
        samples = list(run_slew_to_cue(flight, detector, rng, head_config=head_config, controller=controller))
        zoomed_times = [item.time for item in samples if item.is_in_view and item.pixels >= MIN_ZOOMED_PIXELS]
        acquisition_times.append(min(zoomed_times, default=math.inf))
        later_samples = [
            item for item in samples if item.time >= min(acquisition_times[-1], ACQUISITION_SECONDS)
        ]
        held_fractions.append(
            np.mean([item.is_in_view and item.pixels >= MIN_ZOOMED_PIXELS for item in later_samples])
        )
        sizes.append(np.median([item.pixels for item in later_samples]))
        latencies.append(controller.latency.measured_seconds)
    acquired_count = sum(seconds <= ACQUISITION_SECONDS for seconds in acquisition_times)
    print(f"In the zoomed view within {ACQUISITION_SECONDS} s: {acquired_count} of {len(seeds)} flights")
    print(f"Median time to the zoomed view: {np.median(acquisition_times):.1f} s")
    print(f"In the zoomed view afterwards: {np.mean(held_fractions):.1%} of the time")
    print(f"Median size: {np.median(sizes):.0f} px")
    print(f"Measured latencies, in seconds: {Counter(latencies).most_common(5)}")


def measure_confirmation(seeds, head_config, image_width, labels):
    pipeline_factory, rng = ModelPipelineFactory(), np.random.default_rng(0)
    skies = [SkyDome(sample_weather(rng, thermal=False), rng) for _ in range(SKY_COUNT)]
    camera = replace(PTZ_CAMERA, width=image_width, height=image_width * 9 // 16)
    for label in labels:
        size_metres, outcomes = SIZES_METRES[label], Counter()
        for seed in seeds:
            rng = np.random.default_rng(seed)
            flight = plan_flight(
                rng,
                distance=size_metres * FIXED_CAMERA.focal_length / FIXED_CAMERA_PIXELS,
                speed=rng.uniform(0 if label == "drone" else 6, 20),
                model=generate_object_model(label, rng),
                size_metres=size_metres,
            )
            flight = replace(flight, heading=rng.uniform(0, 2 * math.pi) if label == "drone" else None)
            detector = create_pipeline_detector(pipeline_factory, flight, skies[seed % SKY_COUNT])
            samples = run_slew_to_cue(
                flight,
                detector,
                rng,
                duration_seconds=CONFIRMATION_SECONDS,
                camera=camera,
                head_config=head_config,
            )
            outcomes[find_outcome(samples)] += 1
        print(f"{label}: {dict(outcomes)}", flush=True)


def create_pipeline_detector(pipeline_factory, flight, sky):
    pipeline, indices = pipeline_factory.create_pipeline(), itertools.count()
    return lambda camera, time: pipeline.process_frame(
        Frame.from_bgr(render_view(camera, sky, [flight], time).image, next(indices), time + 1)
    )


def find_outcome(samples):
    """A visit ends when the object is confirmed or settled."""
    for sample in samples:
        if any(item.confirmed for item in sample.objects):
            return "confirmed"
        if any(item.identification for item in sample.objects):
            return "settled as a bird"
    return "unidentified"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=["pointing", "confirmation"])
    parser.add_argument("--flights", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--latency", type=float, default=0.3, help="of the video, in seconds")
    parser.add_argument("--width", type=int, default=960, help="of the rendered frames")
    parser.add_argument("--labels", nargs="+", choices=SIZES_METRES, default=list(SIZES_METRES))
    options = parser.parse_args()
    cv2.setNumThreads(1)
    seeds = range(options.first_seed, options.first_seed + options.flights)
    head_config = HeadConfig(video_latency_seconds=options.latency)
    if options.measurement == "pointing":
        measure_pointing(seeds, head_config)
    else:
        measure_confirmation(seeds, head_config, options.width, options.labels)
    print(f"CPU time: {time.process_time():.0f} s")


if __name__ == "__main__":
    main()
