"""Compares Skypicket's tracker with ByteTrack, OC-SORT and BoT-SORT on the same exhaustive detections.

python -m benchmarks.trackers --peer-python PYTHON --cache DIRECTORY DATA/test/swarm DATA/test/uavswarm

Tracks are not classified: every established track counts as a drone. `peers/mot.py` runs the peers and scores
all trackers.
"""

import argparse
import json
import subprocess
from pathlib import Path

import numpy as np

from benchmarks.detect_harness import PEERS_DIRECTORY
from edge_node.capture.video import read_video
from edge_node.detection.model_file import ModelBundle
from edge_node.pipeline import DETECTION_SCORE_THRESHOLD
from edge_node.tracking.camera_motion import CameraMotionConfig, CameraMotionEstimator
from edge_node.tracking.tracker import Tracker, TrackerConfig
from skypicket.lab.datasets.formats import read_clip

# The pipeline classifies tracks, so it can afford a low threshold. The second has that of the peers.
CONFIGS = {
    "Skypicket": TrackerConfig(),
    "Skypicket, activation 0.85": TrackerConfig(track_activation_threshold=0.85),
}


def detect_clip(models, video_path):
    """Return each frame's time, camera shift, detections (corners, score) and ground truth (corners, id)."""
    annotations_by_frame = read_clip(video_path, video_path.with_suffix(".csv")).annotations_by_frame
    camera_motion, frames = CameraMotionEstimator(CameraMotionConfig()), []
    for frame in read_video(video_path):
        tiles = models.make_roi_grid(frame).make_exhaustive_tiles()
        detections = models.detector.detect_objects(frame, tiles, DETECTION_SCORE_THRESHOLD)
        shift, _ = camera_motion.estimate_shift(frame, objects=[])
        annotations = annotations_by_frame.get(frame.index, [])
        frames.append(
            {
                "time": frame.time,
                "shift": None if shift is None else (shift.real, shift.imag),
                "detections": np.column_stack([detections.boxes, detections.scores]).tolist(),
                "ground_truth": [
                    [*annotation.box.tolist(), annotation.track_id] for annotation in annotations
                ],
            }
        )
    return frames


def run_tracker(tracker, frames):
    """Return each frame's rows (corners, track id) of the detections that established tracks matched."""
    rows_by_frame = []
    for frame in frames:
        table = np.reshape(frame["detections"], (-1, 5))
        tracker.compensate_camera_motion(frame["shift"] and complex(*frame["shift"]))
        matches = tracker.update_tracks(frame["time"], table[:, :4], table[:, 4], lambda track: True)
        rows_by_frame.append(
            [
                [*table[index, :4].tolist(), track.id]
                for track, index in matches.items()
                if track.is_established
            ]
        )
    return rows_by_frame


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="+", help="clips whose CSV files have a track column")
    parser.add_argument(
        "--peer-python", type=Path, required=True, help="has peers/requirements.txt installed"
    )
    parser.add_argument("--cache", type=Path, required=True, help="keeps the detections of one model")
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    models = ModelBundle.from_file(arguments.model)
    arguments.cache.mkdir(parents=True, exist_ok=True)
    for directory in arguments.directories:
        clips = []
        for video_path in sorted(directory.glob("*.mp4")):
            cache_path = arguments.cache / f"{video_path.stem}.json"
            if not cache_path.exists():
                cache_path.write_text(json.dumps(detect_clip(models, video_path)))
            frames = json.loads(cache_path.read_text())
            results = {name: run_tracker(Tracker(config), frames) for name, config in CONFIGS.items()}
            clips.append({"video_path": str(video_path), "frames": frames, "results": results})
        print(directory, flush=True)
        command = [arguments.peer_python, PEERS_DIRECTORY / "mot.py"]
        subprocess.run(command, input=json.dumps(clips), text=True, check=True)


if __name__ == "__main__":
    main()
