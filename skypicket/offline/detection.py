"""Runs the edge pipeline on input files, with progress reports and a summary."""

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import cv2

from edge_node.detection.inference import CPU_PROVIDER, allocate_threads
from edge_node.detection.model_file import ModelBundle
from edge_node.detection.results import TrackedObject
from edge_node.pipeline import Pipeline
from shared.constants import Accelerator, Sensitivity
from skypicket.offline.inputs import find_inputs
from skypicket.offline.outputs import (
    AnnotatedVideoWriter,
    format_json_line,
    replace_on_success,
    validate_output_paths,
)
from skypicket.offline.processing import process_files
from skypicket.offline.report import MEDIA_DIRECTORY_NAME, format_stream_time, open_report

PROGRESS_BAR_INTERVAL_SECONDS = 0.25
PROGRESS_LINE_INTERVAL_SECONDS = 10.0
MAX_SUMMARY_TIMES_PER_FILE = 10

ProgressCallback = Callable[[int], None]  # Takes the number of processed frames.


@contextmanager
def open_progress_reporter(total_frames: int | None) -> Iterator[ProgressCallback]:
    """Yield a callback that reports progress on standard error: a bar on a terminal, otherwise log lines.

    The callback is throttled, so it can be called for every frame. `total_frames` is None if unknown.
    """
    if not sys.stderr.isatty():
        total_text = f" of {total_frames}" if total_frames else ""
        yield _throttle_callback(
            PROGRESS_LINE_INTERVAL_SECONDS,
            lambda frame_count: print(f"Processed {frame_count}{total_text} frames", file=sys.stderr),
        )
        return

    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True) as progress:
        task_id = progress.add_task("Processing", total=total_frames)
        yield _throttle_callback(
            PROGRESS_BAR_INTERVAL_SECONDS,
            lambda frame_count: progress.update(task_id, completed=frame_count, refresh=True),
        )


def _throttle_callback(interval_seconds: float, callback: ProgressCallback) -> ProgressCallback:
    last_called_at = time.monotonic()

    def call_if_due(frame_count: int) -> None:
        nonlocal last_called_at
        if time.monotonic() - last_called_at >= interval_seconds:
            last_called_at = time.monotonic()
            callback(frame_count)

    return call_if_due


@dataclass
class DetectionSummary:
    """Totals of one run. A track key is a source name and a track id."""

    frame_count: int = 0
    elapsed_seconds: float = 0.0
    track_keys: set[tuple[str, int]] = field(default_factory=set)
    advisory_track_keys: set[tuple[str, int]] = field(default_factory=set)
    confirmation_times: dict[tuple[str, int], float] = field(default_factory=dict)  # By track key.
    drops: list[tuple[str, float]] = field(default_factory=list)  # The source name and the release time.

    def record_frame(
        self, source_name: str, frame_time: float, tracked_objects: Sequence[TrackedObject]
    ) -> None:
        self.frame_count += 1
        for tracked_object in tracked_objects:
            if tracked_object.track_id is not None:
                self.track_keys.add((source_name, tracked_object.track_id))
                if tracked_object.advisory:
                    self.advisory_track_keys.add((source_name, tracked_object.track_id))
                if tracked_object.drop:
                    self.drops.append((source_name, frame_time - tracked_object.drop.age_seconds))
                if tracked_object.confirmed:
                    self.confirmation_times.setdefault((source_name, tracked_object.track_id), frame_time)

    def __str__(self) -> str:
        frame_rate = self.frame_count / self.elapsed_seconds
        unidentified_count = len(self.advisory_track_keys - self.confirmation_times.keys())
        return (
            f"Frames: {self.frame_count} in {self.elapsed_seconds:.1f} s"
            f" ({frame_rate:.1f} frames per second)."
            f" Tracks: {len(self.track_keys)}. Confirmed drones: {len(self.confirmation_times)}."
            + (f" Unidentified objects: {unidentified_count}." if unidentified_count else "")
            + (f" Possible drops: {len(self.drops)}." if self.drops else "")
            + "".join(f"\n  {line}" for line in self._iter_file_lines()).encode(errors="replace").decode()
        )

    def _iter_file_lines(self) -> Iterator[str]:
        """Yield a line for each file with a drone, such as "gate.mp4: 1 drone at 0:01.2", and each drop."""
        times_by_source = defaultdict(list)
        for (source_name, _), confirmation_time in self.confirmation_times.items():
            times_by_source[source_name].append(format_stream_time(confirmation_time))
        for source_name, times in times_by_source.items():
            distinct_times = list(dict.fromkeys(times))
            yield (
                f"{source_name}: {len(times)} drone{'s' * (len(times) > 1)}"
                f" at {', '.join(distinct_times[:MAX_SUMMARY_TIMES_PER_FILE])}"
                + " and later"
                * (len(distinct_times) > MAX_SUMMARY_TIMES_PER_FILE)
            )
        for source_name, release_time in self.drops:
            yield f"{source_name}: possible drop at {format_stream_time(release_time)}"


def run_offline_detection(
    input_arguments: Sequence[str],
    *,
    jsonl_path: Path | None,
    report_directory: Path | None,
    min_score: float,
    model_path: Path | None,
    sensitivity: Sensitivity,
    accelerator: Accelerator,
    exhaustive: bool,
    annotated_path: Path | None,
) -> DetectionSummary:
    """Process the files in `input_arguments`, write each output whose path is given, and return the totals.

    Objects below `min_score` are omitted unless confirmed or an advisory. Raise UserError for an invalid
    input, model or output path. Existing output files are replaced only on success.
    """
    inputs = find_inputs(input_arguments, report_directory and report_directory / MEDIA_DIRECTORY_NAME)
    thread_count, _ = allocate_threads(camera_count=1)
    # Only a full frame is large enough for ONNX Runtime's threads. Several images are faster side by side.
    is_threaded_model = exhaustive or (len(inputs) == 1 and inputs[0].is_still_image)
    models = ModelBundle.from_file(
        model_path, threads=thread_count if is_threaded_model else 1, accelerator=accelerator
    )
    pipeline_threads = thread_count if models.provider == CPU_PROVIDER[0] and not is_threaded_model else 1
    cv2.setNumThreads(1)

    summary, started_at = DetectionSummary(), time.perf_counter()
    with ExitStack() as stack:
        # First, since the other outputs may be in the directory that it creates.
        recorder = stack.enter_context(open_report(report_directory, inputs)) if report_directory else None
        validate_output_paths(inputs, model_path, jsonl_path, annotated_path)
        jsonl_file = jsonl_path and stack.enter_context(
            stack.enter_context(replace_on_success(jsonl_path)).open("w", encoding="utf-8")
        )
        video_writer = None
        if annotated_path:
            video_writer = stack.enter_context(
                closing(AnnotatedVideoWriter(stack.enter_context(replace_on_success(annotated_path))))
            )
        frame_counts = [input_file.frame_count or 0 for input_file in inputs]
        report_progress = stack.enter_context(
            open_progress_reporter(sum(frame_counts) if all(frame_counts) else None)
        )
        create_pipeline = partial(
            Pipeline, models, exhaustive=exhaustive, sensitivity=sensitivity, threads=pipeline_threads
        )
        results_by_file = stack.enter_context(
            closing(process_files(inputs, models, create_pipeline, thread_count))
        )
        for input_file, results in results_by_file:
            for frame, tracked_objects in results:
                reported_objects = [
                    tracked_object
                    for tracked_object in tracked_objects
                    if tracked_object.confirmed
                    or tracked_object.advisory
                    or tracked_object.score >= min_score
                ]
                if jsonl_file:
                    jsonl_file.write(format_json_line(input_file.source_name, frame, reported_objects))
                if recorder:
                    recorder.record_frame(input_file.source_name, frame, reported_objects)
                if video_writer:
                    video_writer.write_frame(frame, reported_objects)
                summary.record_frame(input_file.source_name, frame.time, reported_objects)
                report_progress(summary.frame_count)
            if recorder:
                recorder.finish_source()
    summary.elapsed_seconds = time.perf_counter() - started_at
    return summary
