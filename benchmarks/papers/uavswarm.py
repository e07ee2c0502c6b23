"""Trains a detector on UAVSwarm's official training split, and scores it on the test split.

python -m benchmarks.papers.uavswarm DATA RUNS NETWORK SAMPLE_COUNT [--from-shipped-weights] [--test-stride N]

The boxes are used as they are, without tightening or pasting, so that the AP50 compares with the paper's.
"""

import itertools
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
import typer

from benchmarks.papers.evaluation_sets import compute_coco_metrics
from edge_node.capture.video import read_video
from edge_node.detection.model_file import ModelBundle
from edge_node.detection.single_image import detect_in_image
from skypicket.lab.datasets.annotations import CLASS_NAMES, AnnotatedImage
from skypicket.lab.datasets.dataset import load_dataset
from skypicket.lab.datasets.in_memory import InMemoryDataset
from skypicket.lab.training.config import PRESETS, ArchitectureConfig
from skypicket.lab.training.export import export_model
from skypicket.lab.training.loop import get_default_worker_count, load_averaged_weights, train_network
from skypicket.lab.training.networks.fast_yolov4 import FastYolov4
from skypicket.lab.training.run_directory import load_shipped_weights
from skypicket.lab.training.tasks import DetectorTask

BATCH_SIZE = 16
TRAINING_FRAME_STRIDE = 6


def read_annotated_frames(clip, stride):
    """Yield every `stride`th frame of `clip` that has annotations, paired with them."""
    for frame in itertools.islice(read_video(clip.path), 0, None, stride):
        if frame.index in clip.annotations_by_frame:
            yield frame, clip.annotations_by_frame[frame.index]


def decode_training_images(clip):
    return [
        AnnotatedImage(
            frame.to_bgr(),
            np.array([annotation.box for annotation in annotations]),
            np.full(len(annotations), CLASS_NAMES.index("drone")),
        )
        for frame, annotations in read_annotated_frames(clip, TRAINING_FRAME_STRIDE)
    ]


def main(
    dataset_directory: Path,
    output_directory: Path,
    network: str,
    sample_count: int,
    from_shipped_weights: bool = False,
    test_stride: int = 1,
):
    cv2.setNumThreads(1)
    torch.manual_seed(0)
    training_clips, test_clips = (
        load_dataset(dataset_directory / split / "uavswarm").clips for split in ("train", "test")
    )
    images = [image for clip in training_clips for image in decode_training_images(clip)]
    architecture = ArchitectureConfig(network=network)
    task = DetectorTask(InMemoryDataset({"uavswarm": images}), 0, architecture)
    if from_shipped_weights:
        task.network.load_state_dict(load_shipped_weights("detector"))
    elif isinstance(task.network, FastYolov4):
        task.network.backbone.load_imagenet_weights()
    preset = PRESETS[network, "extend" if from_shipped_weights else "crops"]
    schedule = replace(preset.detector_schedule, sample_count=sample_count, batch_size=BATCH_SIZE)

    output_directory.mkdir(parents=True, exist_ok=True)
    checkpoint_path = output_directory / f"uavswarm-{network}-{sample_count}-{from_shipped_weights:d}.pt"
    start_seconds = time.process_time()
    train_network(task, schedule, checkpoint_path, lambda *_: None, get_default_worker_count())
    print(f"Trained for {time.process_time() - start_seconds:.0f} s of CPU time", flush=True)

    model_path = checkpoint_path.with_suffix(".onnx")
    export_model(load_averaged_weights(architecture.build_network(), checkpoint_path), None, model_path)
    models = ModelBundle.from_file(model_path)
    print(
        compute_coco_metrics(
            (annotations, detect_in_image(models, frame))
            for clip in test_clips
            for frame, annotations in read_annotated_frames(clip, test_stride)
        )
    )


if __name__ == "__main__":
    typer.run(main)
