"""Runs the edge pipeline on a video, and records its decisions on each track."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_node.decision.fusion import Evidence
from edge_node.decision.measurements import DRONE
from edge_node.detection.model_file import ModelBundle
from edge_node.pipeline import Pipeline
from edge_node.tracking.track import Track
from edge_node.tracking.track_classifier import TrackClassifier, TrackClassifierConfig
from shared.geometry import FloatArray
from skypicket.lab.calibration.recording import find_annotation
from skypicket.lab.datasets.annotations import Annotation
from skypicket.lab.learning.videos import ReplayVideo


class LabelledObject(NamedTuple):
    label: str
    track_id: int | None = None


UNLABELLED = LabelledObject("unlabelled")


class Decision(NamedTuple):
    """One classification of a track."""

    time: float
    age_seconds: float
    target: LabelledObject  # the annotation that contains the track
    probability: float  # of a drone
    lone_probability: float  # without the support of other confirmed drones
    is_confirmed: bool
    is_advisory: bool
    signature: FloatArray | None  # None unless the crop classifier outputs embeddings


@dataclass(frozen=True)
class ReplayResult:
    tracks: list[list[Decision]]
    drones: set[LabelledObject]  # all that are annotated

    def find_drone_alarms(self) -> dict[LabelledObject, Decision]:
        """Return the first confirmation of each drone that has one."""
        alarms: dict[LabelledObject, Decision] = {}
        for decision in sorted(self._list_confirmations(), key=lambda decision: decision.time):
            if decision.target in self.drones:
                alarms.setdefault(decision.target, decision)
        return alarms

    def find_false_alarm(self) -> Decision | None:
        """Return the first confirmation of a track that is not a drone, with the track's main annotation.

        In a video with a drone, an unlabelled track does not count: labels may have gaps.
        """
        alarms = [
            decision._replace(target=target)
            for track in self.tracks
            if (target := self.identify_other_object(track))
            for decision in track
            if decision.is_confirmed
        ]
        return min(alarms, key=lambda decision: decision.time, default=None)

    def identify_other_object(self, track: Sequence[Decision]) -> LabelledObject | None:
        """Return what `track` mostly follows, or None if it may be a drone."""
        targets = Counter(decision.target for decision in track if decision.target != UNLABELLED)
        if targets.keys() & self.drones:
            return None
        if 2 * targets.total() > len(track):  # An object that only crosses an annotation is another one.
            return targets.most_common(1)[0][0]
        return None if self.drones else UNLABELLED

    def has_advisory(self, target: LabelledObject) -> bool:
        return any(
            decision.is_advisory and decision.target == target for track in self.tracks for decision in track
        )

    def _list_confirmations(self) -> list[Decision]:
        return [decision for track in self.tracks for decision in track if decision.is_confirmed]


def replay_video(models: ModelBundle, video: ReplayVideo) -> ReplayResult:
    """Return every decision of `models` on `video`, at its sensitivity."""
    decisions: dict[Track, list[Decision]] = defaultdict(list)
    annotations: list[Annotation] = []

    def store_decisions(tracks: Sequence[Track], evidence: Evidence, signatures: FloatArray | None) -> None:
        lone_observations = evidence.observations._replace(swarm_count=np.zeros(len(tracks)))
        probabilities, lone_probabilities = (
            models.decision_model.compute_probabilities(variant)[:, DRONE].tolist()
            for variant in (evidence, evidence._replace(observations=lone_observations))
        )
        for index, track in enumerate(tracks):
            annotation = find_annotation(track.measured_position, annotations)
            classification = classifier.get_classification(track)
            decisions[track].append(
                Decision(
                    float(evidence.observations.time[index]),
                    float(evidence.age_seconds[index]),
                    LabelledObject(annotation.class_name, annotation.track_id) if annotation else UNLABELLED,
                    probabilities[index],
                    lone_probabilities[index],
                    classification.is_confirmed,
                    classification.is_advisory,
                    None if signatures is None else signatures[index].astype(np.float16),
                )
            )

    classifier = TrackClassifier(
        TrackClassifierConfig(),
        models.spec.classes,
        models.crop_classifier,
        models.decision_model,
        on_decision=store_decisions,
    )
    pipeline = Pipeline(models, sensitivity=video.sensitivity, track_classifier=classifier)
    drones: set[LabelledObject] = set()
    for frame, annotations in video.read_frames():
        pipeline.process_frame(frame)
        drones |= {
            LabelledObject("drone", item.track_id) for item in annotations if item.class_name == "drone"
        }
    # Most tracks are clutter that nothing refers to, and their signatures would fill the memory.
    tracks = [
        track
        for track in decisions.values()
        if any(item.target != UNLABELLED or item.is_confirmed or item.is_advisory for item in track)
    ]
    return ReplayResult(tracks, drones)
