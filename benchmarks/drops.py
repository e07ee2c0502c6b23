"""How many simulated drops the whole pipeline finds, and how many false marks it makes.

Seeds below 2000 were used for development.
"""

import argparse
import math
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2

from edge_node.capture.frame import Frame
from edge_node.capture.video import read_video
from edge_node.detection.model_file import ModelBundle
from edge_node.detection.results import PossibleDrop
from edge_node.pipeline import Pipeline
from skypicket.lab.simulation.drop_scenes import DropScene, create_drop_scene
from skypicket.lab.simulation.dynamics.signals import interpolate_at
from skypicket.lab.simulation.scene import write_clip

MAX_POSITION_ERROR_PIXELS = 6  # Or the length of the reported box, if that is more.
CODEC_SEED_INTERVAL = 4  # Every fourth flight passes through H.264.


def iter_frames(drop_scene: DropScene) -> Iterator[Frame]:
    if drop_scene.scene.seed % CODEC_SEED_INTERVAL:
        yield from drop_scene.scene.capture_frames()
        return
    with tempfile.TemporaryDirectory() as directory:
        write_clip(drop_scene.scene, path := Path(directory, "flight.mp4"), crf=26)
        yield from read_video(path, threads=1)


def run_pipeline(
    models: ModelBundle, frames: Iterable[Frame]
) -> tuple[list[tuple[float, PossibleDrop]], list[float]]:
    """Return each possible drop with its frame's time, and the times of the frames with a confirmed drone."""
    pipeline, drops, confirmed_times = Pipeline(models), [], []
    for frame in frames:
        tracked_objects = pipeline.process_frame(frame)
        drops += [(frame.time, item.drop) for item in tracked_objects if item.drop]
        confirmed_times += [frame.time] * any(item.confirmed for item in tracked_objects)
    return drops, confirmed_times


def is_on_parcel(drop_scene: DropScene, time: float, drop: PossibleDrop) -> bool:
    """Return True if the path of `drop`, which is reported at `time`, ends on the released parcel."""
    scene, parcel = drop_scene.scene, drop_scene.parcel
    fall_seconds, (left, top, width, height) = drop.path[-1]
    end_time = time - drop.age_seconds + fall_seconds
    true_position = scene.camera.project_point(parcel.get_pose_at(end_time).position)[:2]
    error = math.dist(
        true_position - interpolate_at(scene.view_offsets, end_time), (left + width / 2, top + height / 2)
    )
    return end_time > parcel.release_time and error < max(MAX_POSITION_ERROR_PIXELS, width, height)


def list_conditions(drop_scene: DropScene) -> list[str]:
    scene = drop_scene.scene
    return [
        "all",
        f"disturbance: {drop_scene.disturbance}",
        f"background: {'clutter' if drop_scene.has_clutter else 'sky'}",
        f"band: {'thermal' if scene.camera.thermal else 'visible'}",
        f"camera: {'following' if drop_scene.is_following else 'fixed'}",
        f"codec: {'none' if scene.seed % CODEC_SEED_INTERVAL else 'H.264'}",
        f"drone: {'moving' if drop_scene.drone_speed >= 1 else 'hovering'}",
        f"fps: {'25 to 30' if scene.fps <= 30 else '50 to 120'}",
        f"parcel: {'4 to 6 px' if drop_scene.parcel_pixels < 6 else '6 px or more'}",
    ]


def measure_simulated_flights(models: ModelBundle, seeds: range) -> None:
    """Print the counts for two flights per seed: one with a drop and one without."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for seed in seeds:
        for has_drop in (True, False):
            drop_scene = create_drop_scene(seed, has_drop=has_drop)
            drops, confirmed_times = run_pipeline(models, iter_frames(drop_scene))
            result = Counter({"flights": 1, "with an alarm": int(bool(confirmed_times))})
            if parcel := drop_scene.parcel:
                is_found = any(is_on_parcel(drop_scene, time, drop) for time, drop in drops)
                is_confirmed = any(0 <= parcel.release_time - time < 0.2 for time in confirmed_times)
                result.update(
                    {"drops": 1, "from a confirmed drone": int(is_confirmed), "found": int(is_found)}
                )
            result["false marks"] = len(drops) - result["found"]
            for condition in list_conditions(drop_scene):
                counts[condition].update(result)
    for condition, totals in sorted(counts.items()):
        print(f"{condition:28}", ", ".join(f"{totals[name]} {name}" for name in counts["all"]))


def measure_recordings(models: ModelBundle, paths: list[Path]) -> None:
    """Print the marks in videos that show no drop."""
    alarm_count = mark_count = 0
    for path in paths:
        drops, confirmed_times = run_pipeline(models, read_video(path, threads=1))
        alarm_count, mark_count = alarm_count + bool(confirmed_times), mark_count + len(drops)
        for time, _ in drops:
            print(f"{path.name}: false mark at {time:.1f} s")
    print(f"{len(paths)} videos, {alarm_count} with an alarm, {mark_count} false marks")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="*", type=Path, help="count false marks in these instead")
    parser.add_argument("--first-seed", type=int, default=2000)
    parser.add_argument("--seeds", type=int, default=108)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    models = ModelBundle.from_file(None, threads=1)
    if arguments.videos:
        measure_recordings(models, arguments.videos)
    else:
        measure_simulated_flights(models, range(arguments.first_seed, arguments.first_seed + arguments.seeds))


if __name__ == "__main__":
    main()
