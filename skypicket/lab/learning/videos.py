"""The videos that are replayed: labelled footage and the built-in simulated set."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from shared.comparisons import ReplaySource
from shared.constants import Sensitivity
from shared.errors import UserError
from skypicket.lab.calibration.sources import render_annotated_frames
from skypicket.lab.datasets.dataset import Dataset
from skypicket.lab.datasets.degradations import AnnotatedFrame, read_annotated_frames
from skypicket.lab.simulation.random_scenes import create_random_scene

FIRST_SEED = 200_000  # Calibration uses lower seeds.
FLIGHT_SECONDS = 6
KINDS = ("drone", "drone", "bird", "drone", "drone", "airplane", "drone", "fixed_wing_drone", "helicopter")


@dataclass(frozen=True)
class ReplayVideo:
    """A video with annotations. An annotation's `track_id` tells the drones of one video apart."""

    source: ReplaySource
    name: str
    read_frames: Callable[[], Iterable[AnnotatedFrame]]
    sensitivity: Sensitivity = "normal"
    alarm_id: int | None = None


def list_footage_videos(dataset: Dataset) -> list[ReplayVideo]:
    """Return the clips of `dataset`. Raise UserError if it has none."""
    if not dataset.clips:
        raise UserError(f"{dataset.root} has no labelled video. Images have no tracks to replay")
    return [
        ReplayVideo("footage", str(clip.path.relative_to(dataset.root)), partial(read_annotated_frames, clip))
        for clip in dataset.clips
    ]


def list_simulated_flights(flight_count: int) -> list[ReplayVideo]:
    """Return the first `flight_count` of a fixed sequence of flights of 3 to 30 px. Two thirds are drones."""
    return [_create_flight(FIRST_SEED + index, KINDS[index % len(KINDS)]) for index in range(flight_count)]


def _create_flight(seed: int, kind: str) -> ReplayVideo:
    scene = create_random_scene(seed, duration_seconds=FLIGHT_SECONDS, kind=kind)
    sensor = "thermal" if scene.thermal else "night" if scene.night else "day"
    name = f"Flight {seed}: {kind.replace('_', ' ')}, {scene.object_size:.0f} px, {sensor}"
    return ReplayVideo("simulated", name, partial(render_annotated_frames, scene.scene))
