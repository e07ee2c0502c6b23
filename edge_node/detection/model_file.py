"""Loading of model files: the detector's ONNX graph, with the other stages as metadata."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import onnxruntime
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from edge_node.capture.frame import Frame
from edge_node.decision.model import DecisionModel, load_default_decision_model
from edge_node.detection.crop_classifier import ClassifierSpec, CropClassifier
from edge_node.detection.detector import Detector
from edge_node.detection.fixed_shapes import (
    CLASSIFIER_FIXED_BATCH_SIZE,
    FixedShapeSession,
    Network,
    list_detector_shapes,
)
from edge_node.detection.inference import CPU_PROVIDER, Session, is_gpu_selected, open_cpu_session
from edge_node.detection.remote_session import RemoteSession
from edge_node.detection.roi import RoiGrid
from shared.constants import Accelerator
from shared.errors import UserError

log = logging.getLogger(__name__)

BUILT_IN_MODELS = {
    name: Path(__file__).parent.parent / "models" / f"{name}.onnx" for name in ("picket", "yolox-nano")
}
DEFAULT_MODEL_PATH = BUILT_IN_MODELS["picket"]
METADATA_KEY = "skypicket"


def _validate_power_of_two(value: int) -> int:
    if value < 1 or value & (value - 1):
        raise ValueError(f"{value} is not a power of two")
    return value


PowerOfTwo = Annotated[int, AfterValidator(_validate_power_of_two)]


class ModelSpec(BaseModel):
    """The metadata of a model file. The aliases are the keys in the file."""

    model_config = ConfigDict(serialize_by_alias=True)

    format: Literal[1, 2] = 2
    classes: tuple[str, ...] = Field(min_length=1)
    pixels: Literal["bgr-uint8-nhwc"] = "bgr-uint8-nhwc"  # Normalisation is inside the graphs.
    size_multiple: int = Field(alias="multiple", gt=0, multiple_of=2)  # of an ROI's width and height
    downscale_factors: tuple[PowerOfTwo, ...] = Field(alias="scales", min_length=1)
    classifier: ClassifierSpec | None = Field(default=None, alias="namer")
    decision: DecisionModel | None = None  # Format 1 and uncalibrated models use the default one.


def resolve_model_path(model: Path | None) -> Path:
    """Return the file for `model`: a path, the name of a built-in model, or None for the default."""
    return BUILT_IN_MODELS.get(str(model), model) if model else DEFAULT_MODEL_PATH


def open_model(path: Path, threads: int) -> tuple[ModelSpec, bytes, onnxruntime.InferenceSession]:
    """Return the metadata, the detector's graph and its CPU session, or raise `UserError`."""
    try:
        session = open_cpu_session(graph := path.read_bytes(), threads)
    except OSError as error:
        raise UserError(f"cannot read the model {path}: {error.strerror}") from error
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise UserError(f"the model {path} is not an ONNX file, or is damaged") from error
    metadata = session.get_modelmeta().custom_metadata_map
    if METADATA_KEY not in metadata:
        raise UserError(f"the model {path} has no Skypicket metadata; make models with `skypicket export`")
    try:
        spec = ModelSpec.model_validate_json(metadata[METADATA_KEY])
    except ValidationError as error:
        first_error = error.errors()[0]
        key = ".".join(map(str, first_error["loc"]))
        raise UserError(f"the model {path} has bad metadata: {key}: {first_error['msg']}") from error
    if "drone" not in spec.classes:
        raise UserError(f"the model {path} has no class named drone, so it could never raise an alarm")
    return spec, graph, session


@dataclass(frozen=True)
class ModelBundle:
    """The loaded networks of one model file. They are stateless, so pipelines can share them."""

    spec: ModelSpec
    detector: Detector
    crop_classifier: CropClassifier | None
    sessions: Mapping[Network, Session]  # the detector's, then the classifier's

    @classmethod
    def from_file(
        cls, path: Path | None = None, *, threads: int = 1, accelerator: Accelerator = "auto"
    ) -> ModelBundle:
        """Load and warm up the model at `path` (see `resolve_model_path`). Raise `UserError` on failure.

        `threads` applies to the CPU. If the GPU fails to load, `auto` logs a warning and uses the CPU.
        """
        # The CPU runs the model first, so that a corrupt graph is not reported as a GPU error.
        models = cls._load_on_cpu(resolve_model_path(path), threads)
        if not is_gpu_selected(accelerator):
            return models
        try:
            sessions = {network: FixedShapeSession(network, accelerator) for network in models.sessions}
        except UserError as error:
            if accelerator != "auto":
                raise
            log.warning("%s. The model runs on the CPU", error)
            return models
        return cls.from_sessions(models.spec, sessions)

    @classmethod
    def from_sessions(cls, spec: ModelSpec, sessions: Mapping[Network, Session]) -> ModelBundle:
        detector_session, *classifier_sessions = sessions.values()
        crop_classifier = CropClassifier(spec.classifier, *classifier_sessions) if spec.classifier else None
        return cls(spec, Detector(detector_session, len(spec.classes)), crop_classifier, sessions)

    @classmethod
    def _load_on_cpu(cls, path: Path, threads: int) -> ModelBundle:
        spec, graph, session = open_model(path, threads)
        sessions = {Network(graph, list_detector_shapes(spec.size_multiple)): session}
        try:
            if classifier := spec.classifier:
                side = classifier.input_size
                shape = CLASSIFIER_FIXED_BATCH_SIZE, classifier.sequence_length, side, side, 3
                sessions[Network(classifier.graph, (shape,))] = open_cpu_session(classifier.graph, threads)
            models = cls.from_sessions(spec, sessions)
            models._warm_up_model()
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise UserError(
                f"the model {path} does not match its metadata: warm-up inference failed"
            ) from error
        return models

    def connect_to_inference_process(self, address: str) -> ModelBundle:
        """Return a bundle whose networks run in the process at `address`, and in this one while it fails."""
        sessions = {
            network: RemoteSession(address, network, session) for network, session in self.sessions.items()
        }
        return self.from_sessions(self.spec, sessions)

    @property
    def provider(self) -> str:
        """The execution provider on which the networks now run, or the CPU's if they differ."""
        providers = {session.get_providers()[0] for session in self.sessions.values()}
        return providers.pop() if len(providers) == 1 else CPU_PROVIDER[0]

    @property
    def decision_model(self) -> DecisionModel:
        return self.spec.decision or load_default_decision_model()

    def make_roi_grid(self, frame: Frame) -> RoiGrid:
        return RoiGrid(frame.width, frame.height, self.spec.size_multiple, self.spec.downscale_factors)

    def _warm_up_model(self) -> None:
        """Run both networks once, so that an invalid model fails at start-up, not at the first object."""
        frame = Frame.from_bgr(np.zeros((32, 32, 3), np.uint8))
        self.detector.detect_candidates(
            frame, self.make_roi_grid(frame).make_exhaustive_tiles(), score_threshold=0
        )
        embeddings = None
        if self.crop_classifier:
            probabilities, _, embeddings = self.crop_classifier.classify_crops(
                [[self.crop_classifier.extract_crop(frame, 16 + 16j, 8)]]
            )
            probabilities.reshape(1, len(self.spec.classes) + 1)
        self.decision_model.validate_embeddings(embeddings)
