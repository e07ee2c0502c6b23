"""YOLO26n, built untrained from yolo26n.yaml: it has the published layers and is valid for timing only."""

from pathlib import Path


def get_onnx_path(height, width):
    """Return the model for one input size, exporting it unless the working directory already has it."""
    path = Path(f"yolo26n-{width}x{height}.onnx")
    if not path.exists():
        from ultralytics import YOLO

        Path(YOLO("yolo26n.yaml").export(format="onnx", imgsz=(height, width))).rename(path)
    return str(path)
