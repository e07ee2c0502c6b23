"""Runs detection on input files, with decoding and several images on other threads."""

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from edge_node.capture.buffering import FramePrefetcher
from edge_node.capture.frame import Frame
from edge_node.capture.images import read_pages
from edge_node.capture.video import read_video
from edge_node.detection.model_file import ModelBundle
from edge_node.detection.results import TrackedObject
from edge_node.detection.single_image import detect_in_image
from edge_node.pipeline import Pipeline
from skypicket.offline.inputs import InputFile

# Work comes in bursts, once per full pass, and the decoder must not wait for them at 120 frames per second.
PREFETCH_FRAME_COUNT = 16

FrameResult = tuple[Frame, list[TrackedObject]]


def process_files(
    inputs: Sequence[InputFile],
    models: ModelBundle,
    create_pipeline: Callable[[], Pipeline],
    thread_count: int,
) -> Generator[tuple[InputFile, Iterable[FrameResult]]]:
    """Yield each of `inputs` with the results of its frames. Results and errors are in the order of `inputs`.

    `thread_count` is that of a video's decoder, and the number of images that are searched at once.
    """

    def process_file(input_file: InputFile) -> Iterator[FrameResult]:
        if input_file.is_still_image:
            for frame in read_pages(input_file.path):
                yield frame, detect_in_image(models, frame)
            return
        pipeline, frames = create_pipeline(), read_video(input_file.path, threads=thread_count)
        for frame in FramePrefetcher(frames, depth=PREFETCH_FRAME_COUNT):
            yield frame, pipeline.process_frame(frame)

    with ThreadPoolExecutor(thread_count, "image") as executor:
        for is_single_image, group in itertools.groupby(inputs, _is_single_image):
            files = list(group)
            results: Iterator[Iterable[FrameResult]] = map(process_file, files)
            if is_single_image:
                results = executor.map(list, results, buffersize=thread_count + 1)
            yield from zip(files, results, strict=True)


def _is_single_image(input_file: InputFile) -> bool:
    return input_file.is_still_image and input_file.frame_count == 1
