"""A training run: the detector, the crop classifier on the detector's false positives, and calibration."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import torch
from rich.progress import Progress

from edge_node.detection.model_file import ModelBundle
from shared.errors import UserError
from skypicket.lab.calibration.run import build_calibration_table, calibrate_model, write_decision_model
from skypicket.lab.calibration.sources import find_seen_paths, list_sources
from skypicket.lab.datasets.annotations import CLASS_NAMES
from skypicket.lab.datasets.classifier_samples import HardNegative
from skypicket.lab.datasets.dataset import Dataset, load_dataset
from skypicket.lab.datasets.in_memory import InMemoryDataset, decode_dataset, subsample_to_memory_limit
from skypicket.lab.datasets.recorded_split import read_recorded_split
from skypicket.lab.datasets.split import Fold
from skypicket.lab.training.config import PRESETS, Preset, TrainingConfig
from skypicket.lab.training.export import DetectorGraph, export_detector, write_model
from skypicket.lab.training.loop import (
    DEVICE,
    LossHistory,
    TrainingTask,
    get_default_worker_count,
    train_network,
)
from skypicket.lab.training.networks.classifier import MOBILENET_V4_REPOSITORY
from skypicket.lab.training.networks.fast_yolov4 import FastYolov4
from skypicket.lab.training.networks.imagenet import download_imagenet_weights
from skypicket.lab.training.optimizer import TrainingSchedule
from skypicket.lab.training.plots import compute_precision_recall_curves, plot_losses, plot_precision_recall
from skypicket.lab.training.run_directory import (
    DECISION_FILE_NAME,
    NetworkName,
    get_checkpoint_path,
    load_classifier,
    load_detector,
    load_shipped_weights,
    prepare_run_directory,
)
from skypicket.lab.training.tasks import ClassifierTask, DetectorTask, mine_hard_negatives

MAX_PLOTTED_IMAGES = 300
# A short run gets a short calibration: one animated image and one simulated flight for this many samples.
SAMPLES_PER_CALIBRATION_VIDEO, MAX_CALIBRATION_VIDEOS = 200, 300
MAX_PROGRESS_LINES = 20  # per network, when the output is not a terminal


class TrainingRun:
    """Trains the model that `config` describes.

    `max_gigabytes` limits the memory for decoded images. `worker_count` is the number of processes that
    generate samples; None selects it for the device.
    """

    def __init__(
        self,
        config: TrainingConfig,
        run_directory: Path,
        max_gigabytes: float,
        worker_count: int | None,
        progress: Progress,
    ) -> None:
        config.validate_options()
        self._config = config
        self._run_directory = run_directory
        self._max_gigabytes = max_gigabytes
        self._worker_count = get_default_worker_count() if worker_count is None else worker_count
        self._progress = progress
        self._starts_from_shipped_weights = PRESETS[config.network, config.preset].from_shipped_weights
        self._model_path = run_directory / "model.onnx"
        self._loss_histories: dict[str, LossHistory] = {}

    def train_model(self) -> Path:
        """Start or resume the run, and return the path of the model file."""
        config = self._config
        dataset = load_dataset(Path(config.data), config.class_mappings)
        prepare_run_directory(self._run_directory, config, len(dataset.images) + len(dataset.clips))
        cv2.setNumThreads(1)
        torch.manual_seed(config.seed)
        split = read_recorded_split(self._run_directory)
        assert split
        if split.fold != config.fold:
            self._print_line("Resuming on this run's original split, which holds out every seventh scene.")
        dataset = replace(dataset, site_map=split.sites)
        training_split = dataset.get_split(held_out=False, fold=split.fold)
        preset = config.resolve_preset(
            len(training_split.images) + sum(len(clip.annotations_by_frame) for clip in training_split.clips)
        )
        self._train_networks(training_split, preset)
        self._calibrate_model(dataset, preset)
        self._plot_precision_recall(dataset, split.fold)
        return self._model_path

    def _train_networks(self, dataset: Dataset, preset: Preset) -> None:
        config = self._config
        self._print_line(
            f"Training on {len(dataset.images)} images and {len(dataset.clips)} clips ({DEVICE.type})."
        )
        is_pretrained = config.imagenet and not self._starts_from_shipped_weights
        if is_pretrained and preset.classifier_schedule.sample_count:
            # Download now, so that a failure is reported before the detector is trained.
            download_imagenet_weights(MOBILENET_V4_REPOSITORY)
        decoded_dataset = self._decode_dataset(dataset, preset.rendered_tracklet_count)
        images = decoded_dataset.list_images()
        if not images:
            raise UserError(f"{config.data}: no frame of its clips has an annotation")
        if not decoded_dataset.rendered_sprite_tracklets and not any(
            CLASS_NAMES.index("drone") in image.class_ids for image in images
        ):
            raise UserError(
                f"{config.data} has no drone annotations; add simulated drones with --rendered-flights"
            )

        detector_task = DetectorTask(decoded_dataset, config.seed, config, preset.crop_size)
        if isinstance(detector_task.network, FastYolov4) and is_pretrained:
            detector_task.network.backbone.load_imagenet_weights()
        self._run_task("detector", detector_task, preset.detector_schedule)
        detector_graph = export_detector(load_detector(self._run_directory))
        if preset.classifier_schedule.sample_count:
            hard_negatives = self._mine_hard_negatives(detector_graph, decoded_dataset)
            classifier_task = ClassifierTask(
                decoded_dataset, hard_negatives, config.seed, pretrained=is_pretrained
            )
            self._run_task("classifier", classifier_task, preset.classifier_schedule)
        write_model(detector_graph, load_classifier(self._run_directory), self._model_path)

    def _calibrate_model(self, dataset: Dataset, preset: Preset) -> None:
        video_count = min(
            preset.detector_schedule.sample_count // SAMPLES_PER_CALIBRATION_VIDEO, MAX_CALIBRATION_VIDEOS
        )
        sources = list_sources(dataset, find_seen_paths(dataset, self._model_path), video_count, video_count)
        self._print_line(f"Calibrating on {len(sources)} videos.")
        # The prior is the shipped model's. The default decision model is for the networks of version 0.1.0.
        prior = ModelBundle.from_file(accelerator="cpu").decision_model
        write_decision_model(prior, self._model_path, self._model_path)
        calibration = calibrate_model(
            self._model_path, sources, self._run_directory / "recordings", self._worker_count, self._progress
        )
        for output_path in (self._run_directory / DECISION_FILE_NAME, self._model_path):
            write_decision_model(calibration.decision_model, self._model_path, output_path)
        self._progress.console.print(build_calibration_table(calibration))

    def _decode_dataset(self, dataset: Dataset, rendered_tracklet_count: int) -> InMemoryDataset:
        samples = subsample_to_memory_limit(dataset.images, self._max_gigabytes)
        if len(samples) < len(dataset.images):
            self._print_line(
                f"Using {len(samples)} of {len(dataset.images)} images, evenly spaced. "
                "Increase --memory to use more."
            )
        task_id = self._progress.add_task("Decoding")
        return decode_dataset(
            replace(dataset, images=samples),
            rendered_tracklet_count,
            self._config.seed,
            lambda completed, total: self._progress.update(task_id, completed=completed, total=total),
            self._worker_count,
        )

    def _run_task[Batch](
        self, network_name: NetworkName, task: TrainingTask[Batch], schedule: TrainingSchedule
    ) -> None:
        progress = self._progress
        task_id = progress.add_task(f"Training the {network_name}", total=schedule.sample_count)
        steps_per_line = 1 + schedule.step_count // MAX_PROGRESS_LINES

        def report_progress(sample_count: int, losses: dict[str, float]) -> None:
            description = f"Training the {network_name}, loss {sum(losses.values()):.2f}"
            progress.update(task_id, completed=sample_count, description=description)
            if not progress.console.is_terminal and sample_count // schedule.batch_size % steps_per_line == 0:
                self._print_line(f"{description}, {min(sample_count / schedule.sample_count, 1):.0%}")

        if self._starts_from_shipped_weights:
            task.network.load_state_dict(load_shipped_weights(network_name))
        self._loss_histories[network_name] = train_network(
            task,
            schedule,
            get_checkpoint_path(self._run_directory, network_name),
            report_progress,
            self._worker_count,
        )
        progress.update(task_id, completed=schedule.sample_count)
        plot_losses(self._loss_histories, self._run_directory / "loss.png")

    def _mine_hard_negatives(
        self, detector_graph: DetectorGraph, dataset: InMemoryDataset
    ) -> list[HardNegative]:
        with TemporaryDirectory() as directory:
            model_path = Path(directory, "detector.onnx")
            write_model(detector_graph, None, model_path)
            models = ModelBundle.from_file(model_path, threads=torch.get_num_threads())
        images = self._progress.track(dataset.list_images(), description="Mining hard negatives")
        return [negative for image in images for negative in mine_hard_negatives(models, image)]

    def _plot_precision_recall(self, dataset: Dataset, fold: Fold) -> None:
        split, split_description = dataset.get_split(held_out=True, fold=fold), "validation images"
        if not split.images and not split.clips:
            split, split_description = dataset, "training images (no validation split)"
        split = replace(split, images=split.images[:: 1 + len(split.images) // MAX_PLOTTED_IMAGES])
        images = self._decode_dataset(split, rendered_tracklet_count=0).list_images()
        images = images[:: 1 + len(images) // MAX_PLOTTED_IMAGES]
        model_paths = (
            {"fine-tuned": self._model_path, "shipped": None}
            if self._starts_from_shipped_weights
            else {"trained": self._model_path}
        )
        curves_by_model = {
            model_name: compute_precision_recall_curves(
                ModelBundle.from_file(model_path, threads=torch.get_num_threads()),
                self._progress.track(images, description=f"Evaluating the {model_name} model"),
            )
            for model_name, model_path in model_paths.items()
        }
        plot_precision_recall(
            curves_by_model,
            f"{len(images)} {split_description}",
            self._run_directory / "precision-recall.png",
        )

    def _print_line(self, line: str) -> None:
        self._progress.console.print(line, markup=False, highlight=False, soft_wrap=True)
