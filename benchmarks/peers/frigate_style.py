"""frigate_style.py VIDEO: prints CPU seconds per second of video, and regions per searched frame.

It follows Frigate's design, not its code: FFmpeg decodes the stream and passes on 5 frames a second, motion
is found at 540 lines with Frigate's default thresholds, and YOLO26n runs on a 320 px region around it. The
cost is a lower bound, since Frigate also stretches the contrast, tracks objects and searches around them.
"""

import resource
import subprocess
import sys

import cv2
import numpy as np
import onnxruntime
from yolo_export import get_onnx_path

DETECTION_FPS, MOTION_HEIGHT, REGION_SIDE = 5, 540, 320
MOTION_THRESHOLD, MIN_CONTOUR_AREA, BACKGROUND_WEIGHT = 30, 10, 0.01


def read_frames(video_path, width, height):
    """Yield I420 frames of shape (height * 3 / 2, width)."""
    options = f"-vf fps={DETECTION_FPS} -f rawvideo -pix_fmt yuv420p -".split()
    command = ["ffmpeg", "-v", "error", "-nostdin", "-threads", "1", "-i", video_path, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while data := process.stdout.read(width * height * 3 // 2):
            yield np.frombuffer(data, np.uint8).reshape(-1, width)


def find_motion_boxes(small_luma, background):
    """Return (x, y, width, height) of each change from `background`, which is then updated."""
    difference = cv2.absdiff(small_luma, cv2.convertScaleAbs(background))
    cv2.accumulateWeighted(small_luma, background, BACKGROUND_WEIGHT)
    mask = cv2.dilate(cv2.threshold(difference, MOTION_THRESHOLD, 255, cv2.THRESH_BINARY)[1], None)
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [cv2.boundingRect(contour) for contour in contours if cv2.contourArea(contour) > MIN_CONTOUR_AREA]


def make_regions(boxes, width, height):
    """Return squares (left, top, side), so that each of `boxes` has its centre in one."""
    regions = []
    for x, y, box_width, box_height in sorted(boxes, key=lambda box: -max(box[2:])):
        centre_x, centre_y = x + box_width // 2, y + box_height // 2
        if not any(0 <= centre_x - left < side and 0 <= centre_y - top < side for left, top, side in regions):
            side = min(max(REGION_SIDE, box_width, box_height), height)
            left, top = centre_x - side // 2, centre_y - side // 2
            regions.append((min(max(left, 0), width - side), min(max(top, 0), height - side), side))
    return regions


def read_cpu_seconds():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def main(video_path):
    cv2.setNumThreads(1)
    capture, options = cv2.VideoCapture(video_path), onnxruntime.SessionOptions()
    width, height = int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
    options.intra_op_num_threads = 1  # It uses the least CPU time.
    session = onnxruntime.InferenceSession(get_onnx_path(REGION_SIDE, REGION_SIDE), options)
    scale, background, region_counts = height / MOTION_HEIGHT, None, []
    initial_cpu_seconds = read_cpu_seconds()
    for frame in read_frames(video_path, width, height):
        small_luma = cv2.resize(
            frame[:height], None, fx=1 / scale, fy=1 / scale, interpolation=cv2.INTER_NEAREST
        )
        small_luma = cv2.GaussianBlur(small_luma, (3, 3), 1)
        background = small_luma.astype(np.float32) if background is None else background
        boxes = [[int(value * scale) for value in box] for box in find_motion_boxes(small_luma, background)]
        regions = make_regions(boxes, width, height)
        region_counts.append(len(regions))
        image = cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_I420) if regions else None
        for left, top, side in regions:
            crop = image[top : top + side, left : left + side]
            session.run(None, {"images": cv2.dnn.blobFromImage(crop, 1 / 255, (REGION_SIDE, REGION_SIDE))})
    video_seconds = len(region_counts) / DETECTION_FPS
    print((read_cpu_seconds() - initial_cpu_seconds) / video_seconds, np.mean(region_counts))


if __name__ == "__main__":
    main(sys.argv[1])
