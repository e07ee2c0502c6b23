"""Parameter count, file size and single-thread latency of each ablation's model.

Measurements are interleaved, so that load affects all models equally.

python -m benchmarks.papers.cost RUNS
"""

import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.papers.ablations import ABLATION_CONFIGS
from edge_node.detection.model_file import open_model

INPUT_SHAPES = {"128x128": (128, 128), "640x512": (512, 640)}
ROUND_COUNT = 15

model_paths = {name: Path(sys.argv[1], name, "model.onnx") for name in ABLATION_CONFIGS}
sessions = {name: open_model(model_path, 1)[-1] for name, model_path in model_paths.items()}
latencies_by_case = {(name, resolution): [] for name in ABLATION_CONFIGS for resolution in INPUT_SHAPES}
for _ in range(ROUND_COUNT):
    for (name, resolution), latencies in latencies_by_case.items():
        inputs = {"windows": np.full((1, *INPUT_SHAPES[resolution], 3), 128, np.uint8)}
        sessions[name].run(None, inputs)  # Warm the CPU cache, as continuous inference does.
        started_at = time.perf_counter()
        sessions[name].run(None, inputs)
        latencies.append(time.perf_counter() - started_at)
print("run parameters MB", *(f"ms@{resolution}" for resolution in INPUT_SHAPES))
for name, config in ABLATION_CONFIGS.items():
    parameter_count = sum(tensor.numel() for tensor in config.build_network().parameters())
    medians = (f"{1000 * np.median(latencies_by_case[name, resolution]):.2f}" for resolution in INPUT_SHAPES)
    print(name, parameter_count, f"{model_paths[name].stat().st_size / 1e6:.1f}", *medians)
