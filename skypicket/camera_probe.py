"""`skypicket check`: runs the edge pipeline on one source and measures its frame rate and CPU load."""

import math
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import cv2

from edge_node.capture.buffering import should_drop_frame
from edge_node.capture.frame import Frame
from edge_node.capture.images import count_pages, is_still_image
from edge_node.capture.source import VideoSource
from edge_node.capture.video import open_video, read_video, validate_video
from edge_node.detection.inference import allocate_threads, count_cores
from edge_node.detection.model_file import ModelBundle
from edge_node.pipeline import Pipeline
from shared.constants import Accelerator
from shared.errors import UserError
from shared.ranges import DRONE_SIZE_METRES, MIN_RECOGNITION_PIXELS, compute_range

WARM_UP_SECONDS = 1.0  # A live stream starts with a burst of buffered frames.
MAX_RECOMMENDED_LOAD = 0.7  # Fraction of all cores. The remainder is for many tracks and clip encoding.


@dataclass(frozen=True)
class CameraProbeResult:
    """Measurements of one source. `provider` is the inference back end; `frame_rate` is per second."""

    source: VideoSource
    codec: str
    provider: str
    width: int
    height: int
    frame_rate: float
    cores_used: float

    def format_report(self, field_of_view: float | None) -> str:
        """Return the report as text. The range needs `field_of_view`, horizontal and in degrees."""
        core_count = count_cores()
        load_fraction = self.cores_used / core_count
        camera_capacity = int(MAX_RECOMMENDED_LOAD / load_fraction)
        capacity_text = (
            f"capacity for about {camera_capacity} such cameras"
            if camera_capacity
            else "overloaded: lower the frame rate or the resolution"
        )
        range_text = "specify the lens's field of view with --fov"
        if field_of_view:
            range_metres = compute_range(self.width, field_of_view, MIN_RECOGNITION_PIXELS)
            range_text = (
                f"a {DRONE_SIZE_METRES} m drone can be recognised within about {range_metres:.0f} m"
                f" ({MIN_RECOGNITION_PIXELS} px wide)"
            )
        return (
            f"Source:   {self.source} opens\n"
            f"Video:    {self.codec}, {self.width}x{self.height}\n"
            f"Rate:     {self.frame_rate:.1f} frames per second, measured\n"
            f"Load:     {load_fraction:.0%} of {core_count} cores, with {self.provider}; {capacity_text}\n"
            f"Range:    {range_text}"
        )


def probe_camera(
    source: VideoSource, duration_seconds: float, model_path: Path | None, accelerator: Accelerator
) -> CameraProbeResult:
    """Process `source` for `duration_seconds`, as a node does, and return the measurements.

    Raise UserError if it cannot be opened, or has fewer than two frames after the warm-up.
    """
    validate_video(source)
    if not source.is_live and is_still_image(path := Path(source.address)) and count_pages(path) == 1:
        raise UserError(f"{source} is a single image, which has no frame rate: use `detect` for images")
    codec = _read_codec_name(source)
    decoder_threads, model_threads = allocate_threads(camera_count=1)
    models = ModelBundle.from_file(model_path, threads=model_threads, accelerator=accelerator)
    pipeline, processed_at = Pipeline(models), -math.inf
    cv2.setNumThreads(1)
    first_frame, cpu_start_time, cpu_seconds, frame_count = None, 0.0, 0.0, 0
    with closing(read_video(source, threads=decoder_threads)) as frames:
        for frame in frames:
            if not should_drop_frame(frame, time.monotonic(), processed_at):
                pipeline.process_frame(frame)
                processed_at = time.monotonic()
            if first_frame is None and source.is_live and frame.time < WARM_UP_SECONDS:
                continue
            if first_frame is None:
                first_frame, cpu_start_time = frame, time.process_time()
            cpu_seconds, frame_count = time.process_time() - cpu_start_time, frame.index - first_frame.index
            if _compute_elapsed_seconds(first_frame, frame) >= duration_seconds:
                break
    if first_frame is None or not frame_count:
        raise UserError(f"{source} ended before its frame rate could be measured")
    elapsed_seconds = _compute_elapsed_seconds(first_frame, frame)
    return CameraProbeResult(
        source,
        codec,
        models.provider,
        frame.width,
        frame.height,
        frame_count / elapsed_seconds,
        cpu_seconds / elapsed_seconds,
    )


def _read_codec_name(source: VideoSource) -> str:
    if not source.is_live and is_still_image(Path(source.address)):
        return "tiff"  # the only format with pages; FFmpeg cannot decode all its sample types
    with open_video(source) as stream:
        return stream.codec_context.name


def _compute_elapsed_seconds(first_frame: Frame, last_frame: Frame) -> float:
    """Use stream time for a file, and receive time for a camera, whose timestamps may overstate its rate."""
    return (
        last_frame.time - first_frame.time
        if last_frame.received_at is None
        else first_frame.get_age_seconds(last_frame.received_at)
    )
