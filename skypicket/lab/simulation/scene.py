"""Renders a scene to frames with ground truth, and writes it as a labelled video file."""

import csv
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Protocol

import av
import cv2
import numpy as np

from edge_node.capture.frame import Frame, Image
from skypicket.lab.simulation.background import composite_over
from skypicket.lab.simulation.camera import LENS_BLUR_RADIUS, SimulatedCamera, apply_lens_blur
from skypicket.lab.simulation.distractors import Distractor
from skypicket.lab.simulation.dynamics.signals import interpolate_at
from skypicket.lab.simulation.flights import FlyingObject, Pose
from skypicket.lab.simulation.rendering import (
    Lighting,
    RasterPatch,
    add_lamp_glare,
    build_view_matrix,
    rasterise_mesh,
)
from skypicket.lab.simulation.shapes.mesh import Float64Array

PixelBox = tuple[int, int, int, int]  # left, top, width, height

# The exposure is set for the sky, so the underside of even a white airframe is darker than the sky.
DAYLIGHT = Lighting(
    sun_direction=(-0.5, 0.8, 0.33),
    direct_intensity=0.3,
    ambient_intensity=0.36,
    tint=(1.1, 1.0, 0.93),
    haze=0.07,
)

# One thread, because x264's output depends on the thread count.
ENCODER_OPTIONS = {"preset": "veryfast", "threads": "1"}


class BackgroundView(Protocol):
    def render_at(self, time: float) -> Image:
        """Return a new BGR image of the background at `time`, in seconds."""


@dataclass(frozen=True)
class GroundTruth:
    """One object in one frame. `box` is tight before lens blur, and clipped to the image."""

    track_id: int
    label: str
    box: PixelBox


@dataclass(frozen=True)
class RenderedFrame:
    image: Image
    ground_truths: list[GroundTruth]


@dataclass(frozen=True)
class Scene:
    """Flights in front of a background. A flight's track id is its index in `flights` plus 1.

    `view_offsets` is the camera's motion: a signal of pixels to the right and down, as the `Panorama` has it.
    """

    camera: SimulatedCamera
    background: BackgroundView
    flights: Sequence[FlyingObject]
    duration_seconds: float
    fps: float
    seed: int
    distractor: Distractor | None = None
    lighting: Lighting = DAYLIGHT
    view_offsets: Float64Array | None = None

    def render_frame(self, time: float) -> RenderedFrame:
        """Return the BGR image and the ground truth at `time`, in seconds, independently of earlier calls."""
        image, ground_truths = self.background.render_at(time), []
        x_offset, y_offset = (
            (0, 0) if self.view_offsets is None else interpolate_at(self.view_offsets, time).tolist()
        )
        airborne_flights = [
            (track_id, flight, flight.get_pose_at(time))
            for track_id, flight in enumerate(self.flights, 1)
            if flight.is_airborne(time)
        ]
        airborne_flights.sort(key=lambda entry: -math.dist(entry[2].position, self.camera.position))
        for track_id, flight, pose in airborne_flights:
            if not self.camera.is_in_view(pose.position, 2 * flight.size_metres, (x_offset, y_offset)):
                continue
            patch = self._rasterise_object(flight, pose, time, (x_offset, y_offset))
            if box := _compute_visible_box(patch, image):
                _draw_patch(patch, image)
                ground_truths.append(GroundTruth(track_id, flight.model.label, box))
        if self.distractor:
            self.distractor(image, time, self.seed)
        if self.camera.monochrome:
            cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR, image)
        self.camera.add_noise(image, np.random.default_rng([self.seed, abs(round(time * 1e6))]))
        return RenderedFrame(image, sorted(ground_truths, key=lambda ground_truth: ground_truth.track_id))

    def render_frames(self) -> Iterator[RenderedFrame]:
        return (
            self.render_frame(index / self.fps) for index in range(round(self.duration_seconds * self.fps))
        )

    def capture_frames(self) -> Iterator[Frame]:
        """Return an iterator over all frames, in the format of `edge_node.capture`."""
        return (
            Frame.from_bgr(rendered_frame.image, index, index / self.fps)
            for index, rendered_frame in enumerate(self.render_frames())
        )

    def _rasterise_object(
        self, flight: FlyingObject, pose: Pose, time: float, view_offset: tuple[float, float]
    ) -> RasterPatch:
        column, row, pixels_per_metre = self.camera.project_point(pose.position)
        east, north, up = pose.position - self.camera.position
        bearing, elevation = math.atan2(east, north), math.atan2(up, math.hypot(east, north))
        view_matrix = build_view_matrix(pose.yaw + bearing, pose.pitch, pose.roll, elevation)
        scale, centre = pixels_per_metre * flight.size_metres, (column - view_offset[0], row - view_offset[1])
        mesh, thermal = flight.model.shape.get_mesh_at(time), self.camera.thermal
        patch = rasterise_mesh(mesh, view_matrix, self.lighting, scale=scale, centre=centre, thermal=thermal)
        return add_lamp_glare(patch, flight.model.lamps, view_matrix, scale=scale, centre=centre, time=time)


def _compute_visible_box(patch: RasterPatch, image: Image) -> PixelBox | None:
    """Return the bounding box of the non-transparent pixels of `patch` inside `image`, or None."""
    left, top = max(patch.left, 0), max(patch.top, 0)
    alpha = _crop_to_image(patch, image)[..., 3]
    if not alpha.any():
        return None
    column, row, width, height = cv2.boundingRect(alpha.copy())
    return left + column, top + row, width, height


def _crop_to_image(patch: RasterPatch, image: Image) -> Image:
    height, width = image.shape[:2]
    rows = slice(max(-patch.top, 0), max(height - patch.top, 0))
    return patch.pixels[rows, max(-patch.left, 0) : max(width - patch.left, 0)]


def _draw_patch(patch: RasterPatch, image: Image) -> None:
    margin = LENS_BLUR_RADIUS
    padded = cv2.copyMakeBorder(
        _crop_to_image(patch, image), margin, margin, margin, margin, cv2.BORDER_CONSTANT
    )
    blurred = RasterPatch(
        apply_lens_blur(np.asarray(padded, np.uint8)), max(patch.left, 0) - margin, max(patch.top, 0) - margin
    )
    pixels = _crop_to_image(blurred, image)
    region = image[max(blurred.top, 0) :, max(blurred.left, 0) :][: pixels.shape[0], : pixels.shape[1]]
    composite_over(region, pixels[..., :3].copy(), 255 - pixels[..., 3:].repeat(3, axis=2))


def write_clip(scene: Scene, video_path: Path, *, crf: int = 18) -> Path:
    """Write H.264 to `video_path` and the ground truth to a CSV file with the same stem. Return the CSV path.

    A higher `crf` compresses more. Raise ValueError if the width or the height is odd.
    """
    width, height = scene.camera.width, scene.camera.height
    if width % 2 or height % 2:
        raise ValueError(f"H.264 needs an even width and height, not {width}x{height}")
    csv_path = video_path.with_suffix(".csv")
    with av.open(video_path, "w") as container, csv_path.open("w", newline="") as file:
        frame_rate = Fraction(scene.fps).limit_denominator(1001)
        stream = container.add_stream("libx264", rate=frame_rate, options=ENCODER_OPTIONS | {"crf": str(crf)})
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = width, height, "yuv420p"
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["frame", "class", "x", "y", "w", "h", "track"])
        for index, rendered_frame in enumerate(scene.render_frames()):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rendered_frame.image, format="bgr24")))
            writer.writerows(
                [index, ground_truth.label, *ground_truth.box, ground_truth.track_id]
                for ground_truth in rendered_frame.ground_truths
            )
        container.mux(stream.encode())
    return csv_path
