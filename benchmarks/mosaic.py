"""Compares speed with YOLO26n, and recall with --exhaustive, on a mosaic of real clips in one run."""

import statistics
from collections import defaultdict

import numpy as np

from benchmarks.detect_harness import measure_decode_fps, measure_yolo_fps, parse_arguments, run_detect
from benchmarks.inputs import LOOP_COUNT_BY_FPS, InputCache
from edge_node.detection.results import TrackedObject
from skypicket.lab.datasets.annotations import Annotation
from skypicket.lab.datasets.formats import read_clip
from skypicket.lab.evaluation.metrics import score_clip

TILE_CLIP_NAMES = ("DRONE_026", "DRONE_030", "DRONE_036", "DRONE_041", "BIRD_033", "AIRPLANE_030")
FRAME_COUNT, PEER_FRAME_COUNT = 300, 150


def read_mosaic_annotations(dataset_directory):
    """Return the tiles' annotations by frame index, in mosaic coordinates."""
    annotations_by_frame = defaultdict(list)
    for tile_index, clip_name in enumerate(TILE_CLIP_NAMES):
        video_path = dataset_directory / "test" / "visible" / f"V_{clip_name}.mp4"
        tile_offset = np.tile([640 * (tile_index % 3), 512 * (tile_index // 3)], 2)
        for frame_index, annotations in read_clip(
            video_path, video_path.with_suffix(".csv")
        ).annotations_by_frame.items():
            annotations_by_frame[frame_index] += [
                Annotation(annotation.class_name, annotation.box + tile_offset) for annotation in annotations
            ]
    return annotations_by_frame


def parse_tracked_object(fields):
    """Return the object that one entry of `objects` in `detect`'s output describes."""
    return TrackedObject(
        fields["track"], fields["label"], fields["score"], fields["box"], fields["confirmed"]
    )


def measure_accuracy(video_path, annotations_by_frame, *options):
    """Run `detect` with `options`, and return the recall and precision of confirmed boxes as text."""
    records = run_detect(video_path, *options).records
    score = score_clip(
        annotations_by_frame,
        (
            (record["time"], [parse_tracked_object(fields) for fields in record["objects"]])
            for record in records
        ),
    )
    true_positive_count = score.true_positive_counts.total()
    recall, precision = (
        true_positive_count / score.drone_box_counts.total(),
        true_positive_count / max(score.confirmed_box_count, 1),
    )
    return f"recall {recall:.3f}, precision {precision:.3f}"


def main():
    arguments = parse_arguments(__doc__)
    inputs = InputCache.from_arguments(arguments)
    for fps, loop_count in LOOP_COUNT_BY_FPS.items():
        mosaic_path, looped_path = inputs.get_mosaic(fps), inputs.get_looped_mosaic(fps)
        measurements = [
            (
                run_detect(looped_path).fps,
                run_detect(mosaic_path).fps,
                measure_yolo_fps(arguments.peer_python, looped_path, PEER_FRAME_COUNT, "640"),
                measure_decode_fps(looped_path),
            )
            for _ in range(arguments.rounds)
        ]
        looped_fps, single_pass_fps, yolo_fps, decode_fps = map(
            statistics.median, zip(*measurements, strict=True)
        )
        print(f"{fps} fps mosaic, frames per second: YOLO26n {yolo_fps:.1f}, decoding only {decode_fps:.0f}")
        for frame_count, detect_fps in (
            (FRAME_COUNT * loop_count, looped_fps),
            (FRAME_COUNT, single_pass_fps),
        ):
            ratios = f"{detect_fps / yolo_fps:.1f} x YOLO26n, {detect_fps / decode_fps:.0%} of decoding"
            print(f"  detect, {frame_count} frames: {detect_fps:.0f} = {ratios}")
    mosaic_path, annotations_by_frame = inputs.get_mosaic(30), read_mosaic_annotations(arguments.data)
    print(f"Confirmed drones at 30 fps: {measure_accuracy(mosaic_path, annotations_by_frame)}")
    print(f"  with --exhaustive: {measure_accuracy(mosaic_path, annotations_by_frame, '--exhaustive')}")


if __name__ == "__main__":
    main()
