"""`skypicket detect` on unusual, damaged and oversized inputs, under limits that the kernel enforces."""

import json
import os
import struct
import subprocess
import sys
import zlib
from collections import Counter

import cv2
import numpy as np
import pytest

MAX_DATA_BYTES, MAX_CPU_SECONDS = 1_000_000_000, 30
VIDEO_INPUT = "-f lavfi -i testsrc2=s=160x120:r=10:d=1"


@pytest.fixture
def run_limited_detect(find_executable, tmp_path):
    def run_detect(name):
        # Each thread's stack counts as data, so the number of cores must not vary.
        command = [find_executable("taskset"), "--cpu-list", str(min(os.sched_getaffinity(0)))]
        command += [find_executable("prlimit"), f"--data={MAX_DATA_BYTES}", f"--cpu={MAX_CPU_SECONDS}"]
        command += [sys.executable, "-m", "skypicket", "detect", tmp_path / name]
        return subprocess.run([*command, "--jsonl", tmp_path / "out.jsonl"], capture_output=True, text=True)

    return run_detect


def encode_black_png(side):
    """Return a PNG of `side` by `side` pixels with 1 bit each, without allocating the decoded image."""

    def encode_chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = encode_chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0))
    rows = encode_chunk(b"IDAT", zlib.compress(bytes(side * (1 + side // 8)), 1))
    return b"\x89PNG\r\n\x1a\n" + header + rows + encode_chunk(b"IEND", b"")


def test_unusual_and_damaged_inputs_are_read_within_limits(run_limited_detect, encode_test_video, tmp_path):
    (tmp_path / "inputs").mkdir()
    encode_test_video("inputs/wide.mp4", "-vf setsar=2", VIDEO_INPUT)
    encode_test_video("inputs/tracks.mkv", "-map 0 -map 0 -s:v:0 32x24", VIDEO_INPUT)
    parts = [
        encode_test_video(
            f"{offset}.ts", f"-c:v libx264 -bf 0 -s {size} -output_ts_offset {offset}", VIDEO_INPUT
        )
        for offset, size in enumerate(["160x120", "80x60"])
    ]
    (tmp_path / "inputs/resized.ts").write_bytes(b"".join(path.read_bytes() for path in parts))
    damaged_path = encode_test_video("inputs/damaged.avi", "-c:v mjpeg", VIDEO_INPUT)
    data = damaged_path.read_bytes()
    position = data.index(b"00dc", len(data) // 2)
    damaged_path.write_bytes(data[:position] + bytes(512) + data[position + 512 :])
    counts = np.random.default_rng(0).integers(7600, 8100, (120, 160), np.uint16)
    cv2.imwritemulti(str(tmp_path / "inputs/counts.tif"), [counts, counts])

    result = run_limited_detect("inputs")
    assert result.returncode == 0, result.stderr
    assert "damaged.avi is damaged: skipped 1 frame" in result.stderr
    sources = [json.loads(line)["source"] for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert Counter(sources) == {
        "wide.mp4": 10,
        "tracks.mkv": 10,
        "resized.ts": 20,
        "damaged.avi": 9,
        "counts.tif": 2,
    }


@pytest.mark.parametrize("name", ["huge.png", "huge.mp4"])
def test_oversized_image_is_rejected_within_limits(run_limited_detect, tmp_path, name):
    (tmp_path / name).write_bytes(encode_black_png(20_000))
    result = run_limited_detect(name)
    assert result.returncode == 1
    assert "megapixels" in result.stderr
