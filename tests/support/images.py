"""Decoding and inspection of the images and clips that a node sends."""

import base64
import io

import av
import cv2
import numpy as np

PLAY_VIDEO_SCRIPT = """url => new Promise((resolve, reject) => {
    const video = Object.assign(document.createElement("video"), {src: url, muted: true, playbackRate: 16});
    video.onerror = () => reject(new Error(video.error.message));
    video.onended = () => resolve([video.videoWidth, video.videoHeight, video.duration]);
    video.play().catch(reject);
})"""


def decode_gray_jpeg(jpeg):
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)


def decode_gray_frames(mp4):
    with av.open(io.BytesIO(mp4)) as container:
        return [frame.to_ndarray(format="gray") for frame in container.decode(video=0)]


def play_video_in_browser(page, mp4):
    """Play `mp4` to its end in `page`, and return [width, height, duration in seconds]."""
    return page.evaluate(PLAY_VIDEO_SCRIPT, f"data:video/mp4;base64,{base64.b64encode(mp4).decode()}")


def is_only_left_half_black(image):
    middle_column = image.shape[1] // 2
    return image[:, : middle_column - 8].max() < 24 < image[:, middle_column + 8 :].mean()


def make_left_half_zone(kind):
    return {"kind": kind, "points": [(0, 0), (0.5, 0), (0.5, 1), (0, 1)]}
