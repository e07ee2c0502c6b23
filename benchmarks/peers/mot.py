"""Runs the peer trackers of the `trackers` library, and scores every tracker with that library's metrics.

Standard input has the clips as JSON, from `benchmarks/trackers.py`.
"""

import json
import sys
from types import SimpleNamespace

import cv2
import numpy as np
import supervision
from trackers import CMC, BIoU, BoTSORTTracker, ByteTrackTracker, CMCConfig, OCSORTTracker
from trackers.eval import compute_hota_metrics, compute_identity_metrics

# From a coordinate search for IDF1 on UAVSwarm's training split, and another on simulated thermal swarms.
# `buffer_ratio` enlarges boxes before their IoU is computed, which helps every peer with small objects.
BYTETRACK_SETTINGS = {"buffer_ratio": 0.5, "minimum_iou_threshold": 0.1}
BOTSORT_SETTINGS = {
    "track_activation_threshold": 0.85,
    "high_conf_det_threshold": 0.5,
    "minimum_iou_threshold_first_assoc": 0.1,
    "minimum_iou_threshold_second_assoc": 0.3,
}
PEERS = {
    "ByteTrack, tuned on UAVSwarm": (
        ByteTrackTracker,
        BYTETRACK_SETTINGS
        | {"lost_track_buffer": 20, "track_activation_threshold": 0.85, "high_conf_det_threshold": 0.7},
    ),
    "ByteTrack, tuned on simulation": (
        ByteTrackTracker,
        BYTETRACK_SETTINGS
        | {"lost_track_buffer": 60, "track_activation_threshold": 0.7, "high_conf_det_threshold": 0.5},
    ),
    "OC-SORT, tuned on either": (
        OCSORTTracker,
        {
            "buffer_ratio": 1,
            "lost_track_buffer": 60,
            "high_conf_det_threshold": 0.4,
            "minimum_iou_threshold": 0.1,
        },
    ),
    "BoT-SORT, tuned on UAVSwarm": (
        BoTSORTTracker,
        BOTSORT_SETTINGS | {"buffer_ratio": 1, "lost_track_buffer": 20},
    ),
    "BoT-SORT, tuned on simulation": (
        BoTSORTTracker,
        BOTSORT_SETTINGS | {"buffer_ratio": 0.5, "lost_track_buffer": 150},
    ),
}


def estimate_camera_transforms(video_path):
    """Return BoT-SORT's own estimate of each frame's camera motion, so that its runs can share them."""
    estimator = CMC(CMCConfig(method="sparseOptFlow"))
    return [estimator.estimate(image) for image in supervision.get_video_frames_generator(video_path)]


def run_peer(tracker_class, settings, frames, transforms):
    """Return each frame's rows (corners, track id)."""
    settings = dict(settings)
    iou, fps = BIoU(settings.pop("buffer_ratio")), 1 / (frames[1]["time"] - frames[0]["time"])
    tracker, rows_by_frame = tracker_class(frame_rate=fps, iou=iou, **settings), []
    for frame, transform in zip(frames, transforms, strict=True):
        table = np.reshape(frame["detections"], (-1, 5))
        detections = supervision.Detections(table[:, :4], confidence=table[:, 4])
        if tracker_class is BoTSORTTracker:
            tracker.cmc = SimpleNamespace(estimate=lambda *_, transform=transform: transform)
            tracked = tracker.update(detections, frame=np.empty(0))
        else:
            tracked = tracker.update(detections)
        rows = np.column_stack([tracked.xyxy, tracked.tracker_id]) if len(tracked) else np.empty((0, 5))
        rows_by_frame.append(rows[rows[:, 4] >= 0])
    return rows_by_frame


def score_tracks(frames, rows_by_frame):
    """Return IDF1 and HOTA. The annotations are loose, so similarity is measured from centres, not by IoU.

    It is 1 at an annotation's centre, and 0.5, the threshold of IDF1, at its edge.
    """
    true_ids, predicted_ids, similarities = [], [], []
    for frame, frame_rows in zip(frames, rows_by_frame, strict=True):
        truth, rows = np.reshape(frame["ground_truth"], (-1, 1, 5)), np.reshape(frame_rows, (-1, 5))
        offsets = (rows[:, :2] + rows[:, 2:4] - truth[..., :2] - truth[..., 2:4]) / 2
        similarities.append(1 - np.abs(offsets / (truth[..., 2:4] - truth[..., :2])).max(axis=2).clip(0, 1))
        true_ids.append(truth[:, 0, 4].astype(int))
        predicted_ids.append(rows[:, 4].astype(int))
    return (
        compute_identity_metrics(true_ids, predicted_ids, similarities)["IDF1"],
        compute_hota_metrics(true_ids, predicted_ids, similarities)["HOTA"],
    )


def main():
    cv2.setNumThreads(1)
    clips = json.load(sys.stdin)
    for clip in clips:
        transforms = estimate_camera_transforms(clip["video_path"])
        clip["results"] |= {name: run_peer(*peer, clip["frames"], transforms) for name, peer in PEERS.items()}
    for name in clips[0]["results"]:
        idf1, hota = np.mean([score_tracks(clip["frames"], clip["results"][name]) for clip in clips], axis=0)
        print(f"  {name}: mean IDF1 {idf1:.3f}, mean HOTA {hota:.3f}")


if __name__ == "__main__":
    main()
