"""Trains a PicketNet of half the width with and without the shipped detector as its teacher.

python -m benchmarks.distillation DATA RUNS SAMPLE_COUNT

Both students get the same batches. All three networks are scored alone, on the held-out DUT scenes.
"""

import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
import typer
from torch import nn
from torch.nn import functional

from benchmarks.papers.evaluation_sets import compute_coco_metrics, read_validation_frames
from edge_node.detection.model_file import ModelBundle
from edge_node.detection.single_image import detect_in_image
from skypicket.lab.datasets.annotations import CLASS_NAMES
from skypicket.lab.datasets.dataset import load_dataset
from skypicket.lab.datasets.in_memory import decode_dataset
from skypicket.lab.training.config import CROPS_PRESET
from skypicket.lab.training.export import export_model
from skypicket.lab.training.loop import DEVICE, load_averaged_weights, train_network
from skypicket.lab.training.losses import compute_diou, compute_nearest_cell_loss
from skypicket.lab.training.networks.picket import PicketNet
from skypicket.lab.training.run_directory import load_shipped_weights
from skypicket.lab.training.tasks import DetectorTask

STUDENT_CHANNELS = (16, 32, 48, 64)
RENDERED_TRACKLET_COUNT, BATCH_SIZE = 400, 32
MIN_TEACHER_OBJECTNESS = 0.2  # Below it, the teacher's box and class mean nothing.
CLASS_WEIGHT, BOX_WEIGHT = 0.6, 2.5


class DistillationTask(DetectorTask):
    def __init__(self, dataset):
        super().__init__(dataset, 0)
        self.teacher = self.network.to(DEVICE).eval()
        self.teacher.load_state_dict(load_shipped_weights("detector"))
        self.network = nn.ModuleDict(
            {name: PicketNet(len(CLASS_NAMES), STUDENT_CHANNELS) for name in ("plain", "distilled")}
        )

    def compute_losses(self, samples):
        images = [sample.image for sample in samples]
        pixels = torch.as_tensor(np.stack([image.pixels for image in images]), device=DEVICE)
        outputs = {name: student(pixels) for name, student in self.network.items()}
        with torch.no_grad():
            teacher_output = self.teacher(pixels)
        object_count = max(1, sum(len(image.boxes) for image in images))
        return {
            name: sum(compute_nearest_cell_loss(*output, images)[0].values())
            for name, output in outputs.items()
        } | {"teacher": compute_imitation_loss(*outputs["distilled"], *teacher_output) / object_count}


def compute_imitation_loss(boxes, logits, teacher_boxes, teacher_logits):
    objectness = teacher_logits[:, 0].sigmoid()
    rows, cells = torch.nonzero(objectness > MIN_TEACHER_OBJECTNESS, as_tuple=True)
    class_losses = functional.cross_entropy(
        logits[rows, 1:, cells], teacher_logits[rows, 1:, cells].softmax(1), reduction="none"
    )
    box_losses = 1 - compute_diou(boxes[rows, :, cells], teacher_boxes[rows, :, cells])
    return (
        functional.binary_cross_entropy_with_logits(logits[:, 0], objectness, reduction="sum")
        + (objectness[rows, cells] * (CLASS_WEIGHT * class_losses + BOX_WEIGHT * box_losses)).sum()
    )


def main(dataset_directory: Path, output_directory: Path, sample_count: int):
    cv2.setNumThreads(1)
    torch.manual_seed(0)
    dataset = load_dataset(dataset_directory / "train").get_split(held_out=False, fold="scenes")
    task = DistillationTask(
        decode_dataset(replace(dataset, clips=[]), RENDERED_TRACKLET_COUNT, 0, lambda *_: None, 0)
    )
    schedule = replace(CROPS_PRESET.detector_schedule, sample_count=sample_count, batch_size=BATCH_SIZE)
    output_directory.mkdir(parents=True, exist_ok=True)
    checkpoint_path = output_directory / f"distillation-{sample_count}.pt"
    train_network(task, schedule, checkpoint_path, lambda *_: None)

    students = load_averaged_weights(task.network, checkpoint_path)
    for name, network in {**students, "teacher": task.teacher}.items():
        model_path = output_directory / f"distillation-{name}.onnx"
        export_model(network.cpu(), None, model_path)
        models, start_seconds = ModelBundle.from_file(model_path, threads=1), time.process_time()
        metrics = compute_coco_metrics(
            (annotations, detect_in_image(models, frame))
            for frame, annotations in read_validation_frames(dataset_directory)
        )
        print(f"{name}: {metrics}, in {time.process_time() - start_seconds:.1f} s of CPU time", flush=True)


if __name__ == "__main__":
    typer.run(main)
