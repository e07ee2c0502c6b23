"""Tests that the shipped drill sprites are the simulator's output."""

import cv2

from edge_node.drill.compositing import SPRITE_DIRECTORY
from skypicket.lab.simulation.drill_sprites import write_drill_sprites


def test_command_regenerates_shipped_sprites(tmp_path):
    def read_sprites(directory):
        return {path.name: cv2.imread(path, cv2.IMREAD_UNCHANGED) for path in directory.iterdir()}

    write_drill_sprites(tmp_path)
    sprites, expected_sprites = read_sprites(tmp_path), read_sprites(SPRITE_DIRECTORY)
    assert sprites.keys() == expected_sprites.keys()
    assert all(cv2.absdiff(sprites[name], expected_sprites[name]).mean() < 0.5 for name in sprites)
