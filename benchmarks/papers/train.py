"""Trains the ablations as `skypicket train` does, but decodes the dataset once. Interrupted runs resume.

python -m benchmarks.papers.train DATA/train RUNS [RUN_NAME...]
"""

import sys
from pathlib import Path

import cv2
import torch

from benchmarks.papers.ablations import ABLATION_CONFIGS
from skypicket.lab.datasets.dataset import load_dataset
from skypicket.lab.datasets.in_memory import decode_dataset
from skypicket.lab.training.config import CROPS_PRESET
from skypicket.lab.training.export import export_model
from skypicket.lab.training.loop import get_default_worker_count, train_network
from skypicket.lab.training.networks.fast_yolov4 import FastYolov4
from skypicket.lab.training.run_directory import load_classifier, load_detector, prepare_run_directory
from skypicket.lab.training.tasks import DetectorTask

dataset_directory, output_directory, *run_names = sys.argv[1:]
cv2.setNumThreads(1)
dataset = load_dataset(Path(dataset_directory))
decoded_dataset = decode_dataset(
    dataset.get_split(held_out=False, fold="scenes"), CROPS_PRESET.rendered_tracklet_count, 0
)
for run_name in run_names or ABLATION_CONFIGS:
    config, run_directory = (
        ABLATION_CONFIGS[run_name].model_copy(update={"fold": "scenes"}),
        Path(output_directory, run_name),
    )
    prepare_run_directory(run_directory, config, len(dataset.images) + len(dataset.clips))
    torch.manual_seed(config.seed)
    task = DetectorTask(decoded_dataset, config.seed, config)
    if isinstance(task.network, FastYolov4):
        task.network.backbone.load_imagenet_weights()
    train_network(
        task,
        config.resolve_preset(image_count=0).detector_schedule,
        run_directory / "detector.pt",
        lambda *_: None,
        get_default_worker_count(),
    )
    # The ablations compare detectors alone.
    classifier = None if config.classifier_sample_count == 0 else load_classifier(run_directory)
    export_model(load_detector(run_directory), classifier, run_directory / "model.onnx")
    print(run_name, flush=True)
