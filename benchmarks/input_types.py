"""Frame rates of `skypicket detect` on many input types, and of slower peers, relative to YOLO26n at 640.

It also compares the CPU cost of one camera with that of a Frigate-style baseline.
"""

import statistics

from benchmarks.detect_harness import (
    measure_decode_fps,
    measure_yolo_fps,
    parse_arguments,
    run_detect,
    run_peer,
)
from benchmarks.inputs import UNTRAINED_NETWORKS, InputCache

FRIGATE_DESCRIPTIONS = ("The 30 fps mosaic", "An empty sky, simulated", "Rain, simulated", "A pan")


def main():
    arguments = parse_arguments(__doc__)
    inputs, peer_python = InputCache.from_arguments(arguments), arguments.peer_python
    mosaic_path, videos_by_description = inputs.get_mosaic(30), inputs.get_videos_by_description()
    yolo_fps = measure_yolo_fps(peer_python, mosaic_path, 150, "640")
    startup_run = sorted(run_detect(inputs.get_single_frame_video()) for _ in range(3))[1]

    def print_result(description, fps, suffix=""):
        print(f"{description:28} {fps:7.1f} frames per second, {fps / yolo_fps:5.2f} x{suffix}", flush=True)

    print_result("YOLO26n at 640", yolo_fps)
    print_result("YOLO26n at full size", measure_yolo_fps(peer_python, mosaic_path, 10, "full"))
    print_result("YOLO26n through SAHI", measure_yolo_fps(peer_python, mosaic_path, 5, "sahi"))
    for network in UNTRAINED_NETWORKS:
        run = run_detect(mosaic_path, "--model", inputs.get_untrained_model(network))
        print_result(f"{network}, untrained", run.fps)
    for description, video_path in ({"The 30 fps mosaic": mosaic_path} | videos_by_description).items():
        runs = [run_detect(video_path) for _ in range(arguments.rounds)]
        fps = statistics.median(run.fps for run in runs)
        print_result(description, fps, f", {fps / measure_decode_fps(video_path):.0%} of decoding")
        if description in FRIGATE_DESCRIPTIONS:
            cpu_seconds = statistics.median(run.cpu_seconds for run in runs) - startup_run.cpu_seconds
            core_usage = cpu_seconds / runs[0].records[-1]["time"]
            peer_core_usage, region_count = run_peer(peer_python, "frigate_style.py", video_path)
            print(f"  cores per camera: {core_usage:.2f}; Frigate-style {peer_core_usage:.2f},", end=" ")
            print(f"with {region_count:.1f} regions in each searched frame")
    print_result("A directory of images", run_detect(inputs.get_image_directory()).fps)
    print(f"Start-up and one frame: {startup_run.wall_seconds:.2f} s")


if __name__ == "__main__":
    main()
