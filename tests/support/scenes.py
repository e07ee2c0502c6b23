"""Simulated luma images for the tests of camera health."""

import cv2
import numpy as np

from edge_node.capture.frame import Frame
from skypicket.lab.simulation.scenarios import create_scene

WIDTH, HEIGHT, HORIZON = 256, 144, 100
RNG = np.random.default_rng(0)


def make_texture(blur_sigma, contrast):
    blurred = cv2.GaussianBlur(RNG.normal(size=(HEIGHT, 4096)), (0, 0), blur_sigma)
    return contrast * blurred / blurred.std()


SKY = np.linspace(150, 190, HEIGHT)[:, None] + np.zeros(WIDTH)
CLOUDS, GROUND = make_texture(7, 20), 90 + make_texture(2, 25)
NOISE = RNG.normal(0, 2, (HEIGHT + 1000, WIDTH))
BLACK = np.full((HEIGHT, WIDTH), 16.0)


def render_clouds(drift):
    return SKY + cv2.getRectSubPix(CLOUDS.astype(np.float32), (WIDTH, HEIGHT), (drift + WIDTH, HEIGHT / 2))


def render_yard(pan_pixels=0, drift=0):
    return np.vstack(
        [render_clouds(pan_pixels + drift)[:HORIZON], GROUND[HORIZON:, pan_pixels : pan_pixels + WIDTH]]
    )


def render_night(light_count, radius=0, rows=(0, HEIGHT)):
    """Return a black sky with `light_count` stars or lights between `rows`."""
    image, rng = BLACK + 4, np.random.default_rng(1)
    for _ in range(light_count):
        cv2.circle(image, (int(rng.integers(WIDTH)), int(rng.integers(*rows))), radius, 180, -1)
    return image


def add_noise(image, index, gain=1):
    """Return `image` as 8-bit luma, with sensor noise that depends on `index`."""
    return (image + gain * NOISE[index % 1000 :][:HEIGHT]).clip(16, 235).astype(np.uint8)


def add_clock(luma, second, origin=(4, 12)):
    """Return a copy of `luma` with a running clock at `origin`, and a camera name."""
    luma = luma.copy()
    cv2.putText(luma, f"2027-01-02 03:{second // 60:02}:{second % 60:02}", origin, 0, 0.35, 235)
    cv2.putText(luma, "Camera 01", (WIDTH - 70, HEIGHT - 5), 0, 0.35, 235)
    return luma


def make_frame(luma, index=0, time=0.0, *, blue_chroma=128, received_at=None):
    u_plane, v_plane = (np.full((HEIGHT // 2, WIDTH // 2), value, np.uint8) for value in (blue_chroma, 128))
    return Frame(index, time, luma, u_plane, v_plane, received_at)


def render_drone_frame(image_size):
    """Return a rendered frame, with its ground truth, from the middle of a simulated drone's flight."""
    return list(create_scene("drone", image_size=image_size, fps=1).render_frames())[3]
