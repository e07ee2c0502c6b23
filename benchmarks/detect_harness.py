"""Shared helpers of the `skypicket detect` benchmarks."""

import argparse
import itertools
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import av

from benchmarks.inputs import add_input_arguments

PEERS_DIRECTORY = Path(__file__).resolve().parent / "peers"
# Ultralytics reads these on import. They disable its online checks, its telemetry and its calls of pip.
PEER_ENVIRONMENT = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}
MAX_DECODED_FRAME_COUNT = 900


class DetectRun(NamedTuple):
    """One run of `detect`. The times include start-up."""

    wall_seconds: float
    cpu_seconds: float
    records: list

    @property
    def fps(self):
        return len(self.records) / self.wall_seconds


def parse_arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--peer-python",
        type=Path,
        required=True,
        help="a Python interpreter with peers/requirements.txt installed",
    )
    parser.add_argument("--rounds", type=int, default=3, help="number of repetitions; the median is reported")
    add_input_arguments(parser)
    return parser.parse_args()


def run_detect(source, *options):
    with tempfile.TemporaryDirectory() as temporary_directory:
        output_path = Path(temporary_directory, "detections.jsonl")
        command = [sys.executable, "-m", "skypicket", "detect", source, "--jsonl", output_path, *options]
        started_at, initial_cpu_seconds = time.perf_counter(), read_child_cpu_seconds()
        subprocess.run(command, check=True, capture_output=True)
        return DetectRun(
            time.perf_counter() - started_at,
            read_child_cpu_seconds() - initial_cpu_seconds,
            [json.loads(line) for line in output_path.read_text().splitlines()],
        )


def read_child_cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure_decode_fps(video_path):
    with av.open(video_path) as container:
        container.streams.video[0].codec_context.thread_type = "AUTO"
        frames, started_at = container.decode(video=0), time.perf_counter()
        frame_count = sum(1 for _ in itertools.islice(frames, MAX_DECODED_FRAME_COUNT))
        return frame_count / (time.perf_counter() - started_at)


def run_peer(peer_python, script_name, video_path, *arguments):
    """Return the numbers in the last output line of a script in peers/. It exports beside `video_path`."""
    output = subprocess.check_output(
        [peer_python.absolute(), PEERS_DIRECTORY / script_name, video_path, *map(str, arguments)],
        cwd=video_path.parent,
        env=os.environ | PEER_ENVIRONMENT | {"YOLO_CONFIG_DIR": str(video_path.parent)},
    )
    return [float(word) for word in output.splitlines()[-1].split()]


def measure_yolo_fps(peer_python, video_path, frame_count, mode):
    return run_peer(peer_python, "yolo26n.py", video_path, frame_count, mode)[0]
