"""Renders the drones that a node's drill composites into its frames.

To regenerate them: `python -m skypicket.lab.simulation.drill_sprites`
"""

from pathlib import Path

import cv2
import numpy as np

from edge_node.drill.compositing import SPRITE_DIRECTORY
from skypicket.lab.simulation.rendering import generate_object_model, render_sprite

SPRITE_SEEDS = (0, 1, 2)
SPRITE_SIDE_PIXELS = 64
SPRITE_MARGIN_PIXELS = 4


def write_drill_sprites(output_directory: Path) -> None:
    """Write one BGRA PNG file per seed to `output_directory`."""
    for index, seed in enumerate(SPRITE_SEEDS):
        sprite = render_sprite(
            generate_object_model("drone", np.random.default_rng(seed)),
            longest_side=SPRITE_SIDE_PIXELS - 2 * SPRITE_MARGIN_PIXELS,
            yaw=0.4,
            pitch=0.05,
            roll=0.05,
            elevation=0.3,
            time=0,
        )
        margins = (SPRITE_MARGIN_PIXELS, SPRITE_MARGIN_PIXELS)
        _, png = cv2.imencode(".png", np.pad(sprite, (margins, margins, (0, 0))))
        (output_directory / f"drone_{index}.png").write_bytes(png.tobytes())


if __name__ == "__main__":
    write_drill_sprites(SPRITE_DIRECTORY)
