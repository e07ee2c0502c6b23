"""Tests of writing a scene as a video with a CSV file of ground truth."""

import csv

import av
import numpy as np
import pytest

from skypicket.lab.simulation.scenarios import create_scene
from skypicket.lab.simulation.scene import write_clip


def test_written_clip_decodes_and_matches_its_ground_truth(tmp_path):
    scene = create_scene(
        "swarm",
        drone_count=3,
        image_size=(320, 180),
        fps=10,
        duration_seconds=2,
        object_size=20,
        thermal=True,
    )
    with write_clip(scene, tmp_path / "swarm.mp4").open() as file:
        header, *rows = csv.reader(file)
    with av.open(str(tmp_path / "swarm.mp4")) as container:
        assert container.streams.video[0].codec_context.name == "h264"
        frames = list(container.decode(video=0))

    assert [frame.time for frame in frames] == pytest.approx(np.arange(20) / 10)
    assert header == ["frame", "class", "x", "y", "w", "h", "track"]
    assert {(row[1], row[6]) for row in rows} == {("drone", "1"), ("drone", "2"), ("drone", "3")}
    for index, frame in enumerate(frames):
        residual = frame.to_ndarray(format="bgr24").astype(int) - scene.background.render_at(frame.time)
        for left, top, width, height in (map(int, row[2:6]) for row in rows if int(row[0]) == index):
            box_residual = residual[top : top + height, left : left + width]
            assert box_residual.max() > 40 or width < 8
            box_residual[:] = 0
        assert residual.max() < 40


def test_odd_image_size_raises_value_error(tmp_path):
    with pytest.raises(ValueError, match="65x48"):
        write_clip(create_scene("empty", image_size=(65, 48)), tmp_path / "odd.mp4")
