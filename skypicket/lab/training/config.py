"""The configuration of a training run: the detector's architecture, its loss and the presets."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import BaseModel, Field
from torch import Tensor

from shared.errors import UserError
from skypicket.lab.datasets.annotations import CLASS_NAMES, AnnotatedImage
from skypicket.lab.datasets.sites import SiteMap
from skypicket.lab.datasets.split import DEFAULT_FOLD, Fold
from skypicket.lab.training.losses import AnchorLoss, SimOTALoss, compute_nearest_cell_loss
from skypicket.lab.training.networks.detector import DetectorNet
from skypicket.lab.training.networks.fast_yolov4 import FastYolov4
from skypicket.lab.training.networks.picket import PicketNet
from skypicket.lab.training.networks.yolox_nano import YoloxNano
from skypicket.lab.training.optimizer import TrainingSchedule

# Maps predicted boxes, logits and annotated images to the losses and a background mask (batch, cells).
DetectorLoss = Callable[[Tensor, Tensor, list[AnnotatedImage]], tuple[dict[str, Tensor], Tensor]]

NETWORK_BY_FLAG = {
    "se": "yolox-nano",
    "cbam": "yolox-nano",
    "diou": "yolox-nano",
    "fourth_scale": "fast-yolov4",
}


class ArchitectureConfig(BaseModel, frozen=True):
    """Selects a detector, and its ablation flags (see `NETWORK_BY_FLAG`)."""

    network: Literal["picket", "yolox-nano", "fast-yolov4"] = "picket"
    se: bool = True
    cbam: bool = True
    diou: bool = True
    fourth_scale: bool = True

    def build_network(self, class_count: int = len(CLASS_NAMES)) -> DetectorNet:
        """Return the detector with randomly initialised weights."""
        match self.network:
            case "picket":
                return PicketNet(class_count)
            case "yolox-nano":
                return YoloxNano(class_count, se=self.se, cbam=self.cbam)
            case "fast-yolov4":
                return FastYolov4(class_count, fourth_scale=self.fourth_scale)

    def build_loss(self, cells: Tensor) -> DetectorLoss:
        """Return the detector's loss function. `cells` is the result of `DetectorNet.build_cell_table`."""
        match self.network:
            case "picket":
                return compute_nearest_cell_loss
            case "yolox-nano":
                return SimOTALoss(cells, use_diou=self.diou)
            case "fast-yolov4":
                return AnchorLoss(cells)


@dataclass(frozen=True)
class Preset:
    """The schedules and data settings that `--preset` selects for a network."""

    detector_schedule: TrainingSchedule
    classifier_schedule: TrainingSchedule
    rendered_tracklet_count: int
    crop_size: int = 128  # the side of a detector sample, in pixels
    epoch_count: int = 0  # if non-zero, the detector trains on this many samples per image
    from_shipped_weights: bool = False


CROPS_PRESET = Preset(
    TrainingSchedule(1_100_000, 64, 4e-3),
    TrainingSchedule(2_000_000, 96, 1.5e-3),
    rendered_tracklet_count=6000,
)
EMPTY_CLASSIFIER_SCHEDULE = replace(CROPS_PRESET.classifier_schedule, sample_count=0)
# Low learning rates, frozen batch normalisation and rendered objects prevent catastrophic forgetting.
FINE_TUNE_PRESET = Preset(
    TrainingSchedule(16_000, 64, 1e-4, freeze_batch_norm=True),
    TrainingSchedule(24_000, 96, 5e-5, freeze_batch_norm=True),
    rendered_tracklet_count=600,
    from_shipped_weights=True,
)
# For a dataset that includes the shipped model's own data, which allows higher learning rates.
EXTEND_PRESET = Preset(
    TrainingSchedule(256_000, 64, 1.2e-3),
    TrainingSchedule(384_000, 96, 5e-4),
    rendered_tracklet_count=2000,
    from_shipped_weights=True,
)
PRESETS = {
    ("picket", "crops"): CROPS_PRESET,
    ("picket", "fine-tune"): FINE_TUNE_PRESET,
    ("picket", "extend"): EXTEND_PRESET,
    ("yolox-nano", "crops"): replace(CROPS_PRESET, classifier_schedule=EMPTY_CLASSIFIER_SCHEDULE),
    # Muon's cost is cubic in a layer's width, and this network has layers of 1,024 channels.
    ("fast-yolov4", "crops"): replace(
        CROPS_PRESET,
        detector_schedule=TrainingSchedule(1_100_000, 64, 5e-4, "adamw"),
        classifier_schedule=EMPTY_CLASSIFIER_SCHEDULE,
    ),
    ("yolox-nano", "paper"): Preset(
        TrainingSchedule(0, 12, 0.01, "sgd", momentum=0.9, final_learning_rate=5e-4),
        EMPTY_CLASSIFIER_SCHEDULE,
        0,
        crop_size=640,
        epoch_count=100,
    ),
    ("fast-yolov4", "paper"): Preset(
        TrainingSchedule(0, 16, 0.01, "sgd", momentum=0.937, final_learning_rate=1e-4),
        EMPTY_CLASSIFIER_SCHEDULE,
        0,
        crop_size=416,
        epoch_count=200,
    ),
}


class TrainingConfig(ArchitectureConfig, frozen=True):
    """The options of a run. A count that is None comes from the preset.

    The aliases are the keys of recipe.json and the constructor's keywords.
    """

    data: str = ""
    class_mappings: tuple[str, ...] = Field(default=(), alias="renames")
    preset: Literal["crops", "extend", "fine-tune", "paper"] = "crops"
    detector_sample_count: int | None = Field(default=None, alias="detector_samples")
    classifier_sample_count: int | None = Field(default=None, alias="namer_samples")
    rendered_tracklet_count: int | None = Field(default=None, alias="rendered_flights")
    imagenet: bool = True
    seed: int = 0
    fold: Fold = DEFAULT_FOLD
    sites: SiteMap = SiteMap()

    def validate_options(self) -> None:
        """Raise UserError if a flag or the preset does not apply to `network`."""
        for flag, required_network in NETWORK_BY_FLAG.items():
            if not getattr(self, flag) and self.network != required_network:
                raise UserError(f"--no-{flag.replace('_', '-')} applies only to --network {required_network}")
        if (self.network, self.preset) not in PRESETS:
            supported_networks = " or ".join(network for network, preset in PRESETS if preset == self.preset)
            raise UserError(f"--preset {self.preset} applies only to --network {supported_networks}")

    def resolve_preset(self, image_count: int) -> Preset:
        """Return the preset with this run's counts applied. An epoch is `image_count` samples."""
        preset = PRESETS[self.network, self.preset]
        return replace(
            preset,
            detector_schedule=replace(
                preset.detector_schedule,
                sample_count=self.detector_sample_count
                or preset.epoch_count * image_count
                or preset.detector_schedule.sample_count,
            ),
            classifier_schedule=preset.classifier_schedule
            if self.classifier_sample_count is None
            else replace(preset.classifier_schedule, sample_count=self.classifier_sample_count),
            rendered_tracklet_count=preset.rendered_tracklet_count
            if self.rendered_tracklet_count is None
            else self.rendered_tracklet_count,
        )
