"""The loss and precision-recall plots of a training run."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster
from matplotlib.figure import Figure

from edge_node.capture.frame import Frame
from edge_node.detection.model_file import ModelBundle
from edge_node.detection.single_image import detect_in_image
from shared.geometry import FloatArray, get_box_areas, get_box_sizes
from skypicket.lab.datasets.annotations import CLASS_NAMES, IGNORED_CLASS_ID, AnnotatedImage
from skypicket.lab.training.loop import LossHistory

LOSS_CURVE_POINT_COUNT = 50  # Each point averages many steps, as the loss of one batch is noisy.


def compute_precision_recall_curves(
    models: ModelBundle, annotated_images: Iterable[AnnotatedImage]
) -> dict[str, FloatArray]:
    """Return each annotated class's precision at an IoU of 0.5, at 101 recall values from 0 to 1."""
    images, detections = [], []
    annotations: list[dict[str, object]] = []
    for index, image in enumerate(annotated_images):
        images.append({"id": index})
        for box, class_id in zip(image.boxes, image.class_ids.tolist(), strict=True):
            box_fields = {
                "image_id": index,
                "bbox": [*box[:2], *get_box_sizes(box)],
                "area": float(get_box_areas(box)),
            }
            # COCO ignores detections inside an `iscrowd` box.
            for category_id in range(len(CLASS_NAMES)) if class_id == IGNORED_CLASS_ID else [class_id]:
                annotations.append(
                    {
                        **box_fields,
                        "id": 1 + len(annotations),
                        "category_id": category_id,
                        "iscrowd": int(class_id == IGNORED_CLASS_ID),
                    }
                )
        detections += [
            {
                "image_id": index,
                "category_id": CLASS_NAMES.index(detection.label),
                "bbox": list(detection.box),
                "score": detection.score,
            }
            for detection in detect_in_image(models, Frame.from_bgr(image.pixels))
        ]
    categories = [{"id": category_id, "name": name} for category_id, name in enumerate(CLASS_NAMES)]
    ground_truth = COCO({"images": images, "categories": categories, "annotations": annotations})
    evaluation = COCOeval_faster(
        ground_truth, ground_truth.loadRes(detections), "bbox", print_function=lambda *_: None
    )
    evaluation.run()
    curves = np.asarray(evaluation.eval["precision"])[0, :, :, 0, -1].T  # IoU 0.5, all areas, highest maxDets
    return {name: curve for name, curve in zip(CLASS_NAMES, curves, strict=True) if curve.min() >= 0}


def plot_losses(histories: dict[str, LossHistory], path: Path) -> None:
    """Write one subplot per network in `histories` to the image file `path`."""
    figure = Figure((6 * len(histories), 4), layout="constrained")
    for subplot_number, (network_name, history) in enumerate(histories.items(), 1):
        axes = figure.add_subplot(
            1,
            len(histories),
            subplot_number,
            title=network_name.capitalize(),
            xlabel="Samples",
            ylabel="Loss",
        )
        window_size = -(-len(history["samples"]) // LOSS_CURVE_POINT_COUNT)
        means = {
            name: [
                np.mean(values[start : start + window_size]) for start in range(0, len(values), window_size)
            ]
            for name, values in history.items()
        }
        sample_counts = means.pop("samples")
        for name, losses in means.items():
            axes.plot(sample_counts, losses, ".-", label=name, markersize=3)
        # Clip the initial losses, which are many times larger and would dominate the axis.
        axes.set_ylim(0, 2 * max(np.median(losses) for losses in means.values()))
        axes.grid(alpha=0.3)
        axes.legend()
    figure.savefig(path, dpi=110)


def plot_precision_recall(curves_by_model: dict[str, dict[str, FloatArray]], title: str, path: Path) -> None:
    """Write the curves to `path`: one colour per class, solid for the first model and dashed for a second."""
    figure = Figure((6.5, 5), layout="constrained")
    axes = figure.add_subplot(
        title=title, xlabel="Recall", ylabel="Precision", xlim=(0, 1.01), ylim=(0, 1.02)
    )
    for (model_name, curves), line_style in zip(curves_by_model.items(), ("-", "--"), strict=False):
        for class_name, curve in curves.items():
            label = f"{class_name}, {model_name}: AP50 {curve.mean():.2f}"
            axes.plot(
                np.linspace(0, 1, len(curve)),
                curve,
                line_style,
                color=f"C{CLASS_NAMES.index(class_name)}",
                label=label,
            )
    axes.grid(alpha=0.3)
    if axes.lines:
        axes.legend(loc="lower left")
    else:
        axes.text(0.5, 0.5, "No annotated boxes", ha="center")
    figure.savefig(path, dpi=110)
