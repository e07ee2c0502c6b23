"""Measures `skypicket learn` on one camera's clips: false alarms removed, drones lost, and its run time.

python -m benchmarks.learning DATA/test/thermal

Every other bird clip is the feedback, and all remaining clips are scored. A second run swaps the two halves
of the birds, so each bird is scored once, by a model that did not learn from it.
"""

import argparse
import os
import subprocess
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console

from edge_node.detection.model_file import resolve_model_path
from shared.models import compute_model_hash
from skypicket.lab.datasets.dataset import load_dataset
from skypicket.lab.learning.comparison import build_comparison, format_comparison
from skypicket.lab.learning.replay import replay_video
from skypicket.lab.learning.run import load_models
from skypicket.lab.learning.videos import list_footage_videos
from skypicket.lab.processes import map_in_processes


def is_bird_clip(clip):
    labels = {item.class_name for items in clip.annotations_by_frame.values() for item in items}
    return labels == {"bird"}


def run_learn(clips, directory, model_path, worker_count):
    """Run the command on links to `clips`, print its time, and return the candidate's path."""
    for clip in clips:
        for path in (clip.path, clip.path.with_suffix(".csv")):
            (directory / path.name).symlink_to(path.resolve())
    candidate_path = directory / "candidate.onnx"
    start_time, start_cpu_seconds = time.monotonic(), sum(os.times()[2:4])
    arguments = ["--model", model_path.resolve(), "--out", candidate_path, "--workers", str(worker_count)]
    # The working directory has no site, so the command uses only the clips. It exits with 1 for a refusal.
    subprocess.run([sys.executable, "-m", "skypicket", "learn", ".", *arguments], cwd=directory, check=False)
    cpu_seconds = sum(os.times()[2:4]) - start_cpu_seconds
    print(f"learn took {time.monotonic() - start_time:.0f} s, and {cpu_seconds:.0f} s of CPU", flush=True)
    return candidate_path if candidate_path.exists() else model_path


def replay_videos(model_path, videos, worker_count):
    return list(map_in_processes(partial(replay_video, load_models(model_path)), videos, worker_count))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path, help="One camera's labelled clips")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--runs", type=int, nargs="+", choices=(1, 2), default=(1, 2))
    options = parser.parse_args()
    model_path, dataset = resolve_model_path(options.model), load_dataset(options.directory)
    videos = list_footage_videos(dataset)
    bird_indices = [index for index, clip in enumerate(dataset.clips) if is_bird_clip(clip)]
    counts = Counter()
    for run_number in options.runs:
        feedback_indices = bird_indices[run_number - 1 :: 2]
        other_videos = [video for index, video in enumerate(videos) if index not in feedback_indices]
        with TemporaryDirectory() as directory:
            clips = [dataset.clips[index] for index in feedback_indices]
            candidate_path = run_learn(clips, Path(directory), model_path, options.workers)
            results = [
                replay_videos(path, other_videos, options.workers) for path in (model_path, candidate_path)
            ]
        pairs = list(zip(other_videos, *results, strict=True))
        comparison = build_comparison(pairs, compute_model_hash(model_path), skipped_count=0)
        Console().print(f"\nThe other clips, run {run_number}:", format_comparison(comparison), "")
        (totals,) = comparison.totals
        counts.update(
            old=totals.old_false_alarm_count,
            new=totals.new_false_alarm_count,
            drones=totals.old_drone_count,
            lost=comparison.lost_drone_count,
            late=comparison.regression_count - comparison.lost_drone_count,
        )
    print(
        "Total: false alarms {old} -> {new}; of {drones} drones {lost} lost, {late} late".format_map(counts)
    )


if __name__ == "__main__":
    main()
