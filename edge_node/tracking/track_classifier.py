"""Measures the appearance, motion and context of a camera's tracks, and applies the decision model."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from edge_node.capture.frame import Frame
from edge_node.decision.behaviour import compute_behaviour_features, measure_wander, resample_spans
from edge_node.decision.fusion import Evidence, compute_appearance, compute_drone_log_odds
from edge_node.decision.measurements import DRONE, Observation, TrackSample, make_grouping_matrix
from edge_node.decision.memory import compute_signature_features
from edge_node.decision.model import MIN_CONFIRMATION_AGE_SECONDS, DecisionModel, TrackState
from edge_node.detection.crop_classifier import CropClassifier
from edge_node.detection.inference import compute_softmax
from edge_node.detection.results import Detections
from edge_node.detection.worker_pool import SERIAL_POOL, WorkerPool
from edge_node.tracking.evidence import UNCLASSIFIED, Classification, TrackEvidence, make_classification
from edge_node.tracking.schedule import get_next_slot_time
from edge_node.tracking.shape import measure_silhouettes
from edge_node.tracking.stationary_filter import StationaryFilterConfig, StationaryObjectFilter
from edge_node.tracking.track import Track
from shared.constants import MIN_SWARM_SIZE, Sensitivity
from shared.geometry import FloatArray

MeasurementCallback = Callable[[Track, TrackSample[float] | Observation[float]], None]
DecisionCallback = Callable[[Sequence[Track], Evidence, FloatArray | None], None]


@dataclass(frozen=True, kw_only=True)
class TrackClassifierConfig:
    """When and how tracks are measured. A decision model is calibrated with the defaults."""

    stationary_filter: StationaryFilterConfig = field(default_factory=StationaryFilterConfig)

    sample_interval_seconds: float = 0.095
    """Minimum time between the samples of a track's position and silhouette."""
    crop_interval_seconds: float = 0.095
    """Minimum time between the crops of a sequence. It should match the crop classifier's training data."""
    classification_interval_seconds: float = 0.2
    """Time between classifications of a track. Lower values use more CPU."""
    reclassification_interval_seconds: float = 0.4
    """Replaces that interval for confirmed drones and for background."""
    settled_interval_seconds: float = 0.8
    """Replaces it for a confirmed drone that has been classified for `settled_age_seconds`."""
    settled_age_seconds: float = 2.0
    max_classifications_per_pass: int = 24
    """Bounds the time of a detection pass. The least recently classified tracks go first."""
    detector_only_sharpness: float = 1.5
    """Exponent of the detector's probabilities when they replace the crop classifier's, which are sharper."""
    reference_frame_interval_seconds: float = 0.5
    """The stationary filter compares with a frame that is one to two of these intervals old."""
    max_swarm_size_ratio: float = 1.8
    """Drones whose size is within this factor of a track's count as its swarm."""


class TrackClassifier:
    """Keeps evidence for each track of one camera. It reads tracks and never modifies them.

    Without a `crop_classifier`, the detector's class probabilities replace the crop classifier's.
    `on_measurement` receives every input of `decision_model`, for calibration. `on_decision` receives the
    tracks that were just classified, their evidence, and their signatures if there are embeddings.
    """

    def __init__(
        self,
        config: TrackClassifierConfig,
        classes: tuple[str, ...],
        crop_classifier: CropClassifier | None,
        decision_model: DecisionModel,
        on_measurement: MeasurementCallback = lambda track, measurement: None,
        pool: WorkerPool = SERIAL_POOL,
        on_decision: DecisionCallback = lambda tracks, evidence, signatures: None,
    ) -> None:
        self._config = config
        self._classes = classes
        self._grouping_matrix = make_grouping_matrix(classes)
        self._crop_classifier = crop_classifier
        self._decision_model = decision_model
        self._on_measurement = on_measurement
        self._pool = pool
        self._on_decision = on_decision
        self._evidence: dict[Track, TrackEvidence] = {}
        self._reference_frames: deque[Frame] = deque(maxlen=2)

    def get_classification(self, track: Track) -> Classification:
        """Return the latest result for `track`. Its score is 0 if it has not been classified."""
        evidence = self._evidence.get(track)
        return evidence.classification if evidence else UNCLASSIFIED

    def classify_tracks(
        self,
        frame: Frame,
        tracks: Sequence[Track],
        detections: Detections,
        detection_indices: Mapping[Track, int],
        sensitivity: Sensitivity,
    ) -> list[Track]:
        """Classify the detected tracks that are due, and return them. Call it after every full pass.

        Args:
            frame: The frame of this pass.
            tracks: All active tracks. The evidence of any other track is discarded.
            detections: The detections in `frame`.
            detection_indices: The index in `detections` of each track that was detected.
            sensitivity: The camera's current setting.
        """
        self._synchronize_evidence(tracks)
        self._store_reference_frame(frame)
        self._collect_samples(frame, list(detection_indices))
        self._collect_crops(frame, list(detection_indices))
        due_tracks = sorted(
            (track for track in detection_indices if self._is_classification_due(track, frame.time)),
            key=lambda track: self._evidence[track].last_observation_time,
        )[: self._config.max_classifications_per_pass]
        if not due_tracks:
            return []
        detector_probabilities = detections.class_probabilities[
            [detection_indices[track] for track in due_tracks]
        ]
        if self._crop_classifier:
            sequences = [self._evidence[track].crops for track in due_tracks]
            crop_probabilities, _, embeddings = self._crop_classifier.classify_crops(sequences, self._pool)
        else:
            sharpness, embeddings = self._config.detector_only_sharpness, None
            crop_probabilities = compute_softmax(sharpness * np.log(detector_probabilities + 1e-7))
        observations = self._observe_tracks(frame, due_tracks, crop_probabilities, detector_probabilities)
        self._update_classifications(due_tracks, observations, crop_probabilities, embeddings, sensitivity)
        return due_tracks

    def _synchronize_evidence(self, tracks: Sequence[Track]) -> None:
        sequence_length = self._crop_classifier.sequence_length if self._crop_classifier else 0
        self._evidence = {
            track: self._evidence.get(track)
            or TrackEvidence(StationaryObjectFilter(self._config.stationary_filter), sequence_length)
            for track in tracks
        }

    def _store_reference_frame(self, frame: Frame) -> None:
        """Keep `frame` if one is due. A change of resolution invalidates the older frames and all paths."""
        frames = self._reference_frames
        if frames and frames[-1].luma.shape != frame.luma.shape:
            frames.clear()
            for evidence in self._evidence.values():
                evidence.discard_samples()
        if not frames or frame.time - frames[-1].time >= self._config.reference_frame_interval_seconds:
            frames.append(frame)

    def _collect_samples(self, frame: Frame, detected_tracks: list[Track]) -> None:
        latest_time = frame.time - self._config.sample_interval_seconds
        tracks = [track for track in detected_tracks if self._evidence[track].last_sample_time <= latest_time]
        silhouettes = {}
        if mobile_tracks := [track for track in tracks if not track.is_stationary]:
            measured_silhouettes = measure_silhouettes(
                frame.luma,
                [track.measured_position for track in mobile_tracks],
                [track.longest_side for track in mobile_tracks],
                [self._evidence[track].silhouette for track in mobile_tracks],
            )
            silhouettes = dict(zip(mobile_tracks, measured_silhouettes, strict=True))
        for track in tracks:
            sample = self._evidence[track].add_sample(frame.time, track, silhouettes.get(track))
            self._on_measurement(track, sample)

    def _collect_crops(self, frame: Frame, detected_tracks: list[Track]) -> None:
        """Extract the crops that the next classifications will use."""
        if not self._crop_classifier:
            return
        interval_seconds = self._config.crop_interval_seconds
        sequence_end_time = frame.time + self._crop_classifier.sequence_length * interval_seconds
        for track in detected_tracks:
            evidence = self._evidence[track]
            if (
                frame.time - evidence.last_crop_time >= interval_seconds
                and self._get_due_time(evidence) <= sequence_end_time
            ):
                crop = self._crop_classifier.extract_crop(frame, track.measured_position, track.longest_side)
                evidence.crops.appendleft(crop)
                evidence.last_crop_time = frame.time

    def _is_classification_due(self, track: Track, time: float) -> bool:
        evidence = self._evidence[track]
        if not track.is_established or (evidence.crops and evidence.last_crop_time != time):
            return False
        return time >= self._get_due_time(evidence)

    def _get_due_time(self, evidence: TrackEvidence) -> float:
        """Return the stream time of a track's next classification."""
        config, last_time = self._config, evidence.last_observation_time
        is_confirmed, interval_seconds = (
            evidence.classification.is_confirmed,
            config.classification_interval_seconds,
        )
        if is_confirmed and last_time - evidence.first_observation_time >= config.settled_age_seconds:
            interval_seconds = config.settled_interval_seconds
        elif is_confirmed or evidence.classification.is_background:
            interval_seconds = config.reclassification_interval_seconds
        elif last_time == evidence.first_observation_time:
            return last_time + MIN_CONFIRMATION_AGE_SECONDS  # The next slot may be too early to confirm.
        return get_next_slot_time(last_time, interval_seconds)

    def _observe_tracks(
        self,
        frame: Frame,
        tracks: list[Track],
        crop_probabilities: FloatArray,
        detector_probabilities: FloatArray,
    ) -> list[Observation[float]]:
        group_probabilities = (
            np.stack([crop_probabilities, detector_probabilities], 1) @ self._grouping_matrix
        )
        log_probabilities = np.log(group_probabilities.reshape(len(tracks), -1) + 1e-7).tolist()
        drones = [track for track, evidence in self._evidence.items() if evidence.classification.is_confirmed]
        observations = []
        for track, track_log_probabilities in zip(tracks, log_probabilities, strict=True):
            evidence = self._evidence[track]
            evidence.stationary_filter.observe_track(frame, self._reference_frames[0], track)
            evidence.first_observation_time = min(evidence.first_observation_time, frame.time)
            evidence.last_observation_time = frame.time
            observation = Observation[float](
                frame.time,
                track.longest_side,
                evidence.stationary_filter.has_moved,
                evidence.stationary_filter.clear_background_score,
                evidence.stationary_filter.wobble,
                self._count_similar_tracks(track, drones),
                *track_log_probabilities,
            )
            self._on_measurement(track, observation)
            observations.append(observation)
        return observations

    def _update_classifications(
        self,
        tracks: list[Track],
        observations: list[Observation[float]],
        crop_probabilities: FloatArray,
        embeddings: FloatArray | None,
        sensitivity: Sensitivity,
    ) -> None:
        histories, time = [self._evidence[track] for track in tracks], observations[0].time
        spans = np.concatenate([resample_spans(history.samples, np.array([time])) for history in histories])
        features = compute_behaviour_features(spans)
        evidence = self._accumulate_evidence(histories, np.array(observations), spans, features, time)
        group_probabilities = self._decision_model.compute_probabilities(evidence)
        signatures, is_blocked = None, [False] * len(tracks)
        if embeddings is not None:
            signatures = self._update_signatures(tracks, embeddings, features, time)
            if memory := self._decision_model.memory:
                is_blocked = (group_probabilities[:, DRONE] < memory.find_thresholds(signatures)).tolist()
        appearance_log_odds = compute_drone_log_odds(evidence.mean_appearance[:, :3])
        behaviour_log_odds = compute_drone_log_odds(evidence.mean_behaviour_scores)
        thresholds = self._decision_model.thresholds
        candidates = [
            track
            for track, history in self._evidence.items()
            if history.is_swarm_candidate and not track.miss_count
        ]
        for index, history in enumerate(histories):
            probability, age_seconds = group_probabilities[index, DRONE], evidence.age_seconds[index]
            candidate_count = self._count_similar_tracks(tracks[index], candidates)
            history.state = thresholds.get_next_state(
                history.state,
                probability,
                age_seconds,
                candidate_count,
                sensitivity,
                is_blocked=is_blocked[index],
            )
            history.is_swarm_candidate = history.state == TrackState.CONFIRMED or bool(
                age_seconds
                and not is_blocked[index]
                and thresholds.is_swarm_candidate(probability, sensitivity)
            )
            mean_probabilities = history.class_average.add_values(time, crop_probabilities[index] + 1e-6)
            history.classification = make_classification(
                history.state,
                observations[index],
                group_probabilities[index],
                self._divide_groups(group_probabilities[index], mean_probabilities),
                looks_like_drone=appearance_log_odds[index] > 0,
                flies_like_drone=behaviour_log_odds[index] > 0,
                has_companions=candidate_count + 1 >= MIN_SWARM_SIZE,
                resembles_false_alarm=is_blocked[index],
            )
        self._on_decision(tracks, evidence, signatures)

    def _update_signatures(
        self, tracks: list[Track], embeddings: FloatArray, behaviour_features: FloatArray, time: float
    ) -> FloatArray:
        rows = compute_signature_features(
            embeddings,
            self._decision_model.behaviour.compute_activations(behaviour_features),
            np.array([track.longest_side for track in tracks]),
        )
        averages = (self._evidence[track].signature_average for track in tracks)
        return np.array([average.add_values(time, row) for average, row in zip(averages, rows, strict=True)])

    def _accumulate_evidence(
        self,
        histories: list[TrackEvidence],
        observations: FloatArray,
        spans: FloatArray,
        behaviour_features: FloatArray,
        time: float,
    ) -> Evidence:
        behaviour_scores = self._decision_model.behaviour.score_behaviour(behaviour_features)
        averages = [
            (
                history.behaviour_average.add_values(time, scores),
                history.appearance_average.add_values(time, appearance),
            )
            for history, scores, appearance in zip(
                histories, behaviour_scores, compute_appearance(observations), strict=True
            )
        ]
        return Evidence(
            Observation[FloatArray](*observations.T),
            np.array([time - history.first_observation_time for history in histories]),
            measure_wander(spans),
            behaviour_scores,
            *map(np.array, zip(*averages, strict=True)),
        )

    def _count_similar_tracks(self, track: Track, others: list[Track]) -> int:
        side, ratio = track.longest_side, self._config.max_swarm_size_ratio
        return sum(
            other is not track and side / ratio < other.longest_side < side * ratio for other in others
        )

    def _divide_groups(self, group_probabilities: FloatArray, appearance: FloatArray) -> dict[str, float]:
        """Return each class's probability: its group's, divided in the proportions of `appearance`."""
        matrix = self._grouping_matrix
        probabilities = appearance * (matrix @ group_probabilities) / (matrix @ (appearance @ matrix))
        return dict(zip(self._classes, probabilities[:-1].tolist(), strict=True))
