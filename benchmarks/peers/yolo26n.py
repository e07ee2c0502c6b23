"""yolo26n.py VIDEO FRAME_COUNT 640|full|sahi: prints YOLO26n's frame rate on the 1920x1024 mosaic."""

import sys
import time

import cv2
from ultralytics import YOLO
from yolo_export import get_onnx_path

video_path, frame_count, mode = sys.argv[1], int(sys.argv[2]), sys.argv[3]
# The input height is the smallest that fits the video, so that padding does not slow YOLO26n.
input_shape = {"640": (352, 640), "full": (1024, 1920), "sahi": (640, 640)}[mode]
model_path = get_onnx_path(*input_shape)


def generate_sliced_predictions():
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    model, capture = (
        AutoDetectionModel.from_pretrained("ultralytics", model_path),
        cv2.VideoCapture(video_path),
    )
    while True:
        image = capture.read()[1][..., ::-1]
        yield get_sliced_prediction(image, model, slice_height=640, slice_width=640, verbose=0)


results = (
    generate_sliced_predictions()
    if mode == "sahi"
    else YOLO(model_path, task="detect").predict(video_path, imgsz=input_shape, stream=True)
)
for _ in range(2 + frame_count // 25):
    next(results)
started_at = time.perf_counter()
for _ in range(frame_count):
    next(results)
print(frame_count / (time.perf_counter() - started_at))
