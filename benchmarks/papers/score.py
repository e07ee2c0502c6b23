"""COCO metrics of trained models, using the edge node's single-image detection.

python -m benchmarks.papers.score DATA RUNS/*/model.onnx
"""

import sys
from dataclasses import astuple
from pathlib import Path

from benchmarks.papers.evaluation_sets import EVALUATION_SETS, compute_coco_metrics
from edge_node.detection.model_file import ModelBundle
from edge_node.detection.single_image import detect_in_image

dataset_directory, *model_paths = map(Path, sys.argv[1:])
print("model set images drones false_positives AP50 AP small medium large")
for model_path in model_paths:
    models = ModelBundle.from_file(model_path)
    for set_name, read_frames in EVALUATION_SETS.items():
        metrics = compute_coco_metrics(
            (annotations, detect_in_image(models, frame))
            for frame, annotations in read_frames(dataset_directory)
        )
        print(model_path, set_name, *(value and round(value, 3) for value in astuple(metrics)), flush=True)
