"""The evaluation sets of the ablations, and their metrics. Only the first two sets are used for tuning.

Each set is a function of the dataset directory that yields pairs of a frame and its annotations.
"""

import itertools
from pathlib import Path

import numpy as np

from edge_node.capture.frame import Frame
from edge_node.capture.images import read_image
from edge_node.capture.video import read_video
from skypicket.lab.datasets.annotations import Annotation, ImageSample
from skypicket.lab.datasets.dataset import load_dataset
from skypicket.lab.datasets.formats import read_clip
from skypicket.lab.evaluation.metrics import compute_image_metrics
from skypicket.lab.simulation.scenarios import create_scene

SWARM_FRAME_STRIDE = 15


def read_validation_frames(dataset_directory):
    return _read_dut_frames(load_dataset(dataset_directory / "train").get_split(held_out=True, fold="scenes"))


def render_swarm_frames(_):
    """Yield four frames from each of twelve swarms of 30 drones, half of them thermal."""
    for seed in range(12):
        object_size = (12, 18, 28)[seed % 3]
        scene = create_scene(
            "swarm", seed=seed, duration_seconds=20, object_size=object_size, drone_count=30, thermal=seed < 6
        )
        for rendered_frame in map(scene.render_frame, (4, 8, 12, 16)):
            corners = (
                np.array([x, y, x + width, y + height])
                for x, y, width, height in (ground_truth.box for ground_truth in rendered_frame.ground_truths)
            )
            yield Frame.from_bgr(rendered_frame.image), [Annotation("drone", box) for box in corners]


def read_test_frames(dataset_directory):
    return _read_dut_frames(load_dataset(dataset_directory / "test"))


def read_swarm_frames(dataset_directory):
    video_path = dataset_directory / "test/swarm/MultiUAV-007.mp4"
    annotations_by_frame = read_clip(video_path, video_path.with_suffix(".csv")).annotations_by_frame
    for frame in itertools.islice(read_video(video_path), 0, None, SWARM_FRAME_STRIDE):
        yield frame, annotations_by_frame[frame.index]


EVALUATION_SETS = {
    "validation": read_validation_frames,
    "simulated": render_swarm_frames,
    "test": read_test_frames,
    "swarm": read_swarm_frames,
}


def compute_coco_metrics(results):
    """Return the metrics of `results`, which are pairs of an image's annotations and detections."""
    return compute_image_metrics(
        [(ImageSample(Path(), "", "", annotations), detections) for annotations, detections in results]
    )


def _read_dut_frames(dataset):
    return (
        (read_image(sample.path), sample.annotations)
        for sample in dataset.images
        if sample.collection == "dut"
    )
