"""The detectors' parameter counts, output grids, convergence and ONNX export."""

from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("torch")

import torch

from edge_node.capture.frame import Frame
from edge_node.detection.model_file import ModelBundle
from edge_node.detection.single_image import detect_in_image
from shared.errors import UserError
from shared.geometry import compute_iou, make_centred_boxes
from skypicket.lab.datasets.annotations import AnnotatedImage
from skypicket.lab.datasets.augmentation import SimilarityTransform
from skypicket.lab.datasets.detector_samples import DetectorSample, DetectorSampleGenerator
from skypicket.lab.datasets.in_memory import InMemoryDataset
from skypicket.lab.simulation.scenarios import create_scene
from skypicket.lab.training.config import PRESETS, ArchitectureConfig
from skypicket.lab.training.export import export_model
from skypicket.lab.training.loop import load_averaged_weights, train_network
from skypicket.lab.training.networks.detector import DetectorNet, normalize_images
from skypicket.lab.training.networks.picket import PicketHead
from skypicket.lab.training.tasks import DetectorTask

INPUT_SIZE = 64


@pytest.mark.parametrize(
    ("architecture", "expected_parameter_millions"),
    [
        (ArchitectureConfig(network="yolox-nano", se=False, cbam=False), 0.89),
        (ArchitectureConfig(network="yolox-nano", cbam=False), 0.92),
        (ArchitectureConfig(network="yolox-nano", se=False), 0.92),
        (ArchitectureConfig(network="yolox-nano"), 0.93),
        (ArchitectureConfig(network="fast-yolov4", fourth_scale=False), 11.30),
        (ArchitectureConfig(network="fast-yolov4"), 11.54),
    ],
)
def test_single_class_parameter_count_matches_paper(architecture, expected_parameter_millions):
    parameter_count = sum(tensor.numel() for tensor in architecture.build_network(class_count=1).parameters())
    assert parameter_count / 1e6 == pytest.approx(expected_parameter_millions, rel=0.01)


@pytest.mark.parametrize(
    ("architecture", "input_size", "grid_sizes", "anchor_count"),
    [
        (ArchitectureConfig(network="yolox-nano"), 640, (80, 40, 20), 1),
        (ArchitectureConfig(network="fast-yolov4"), 416, (104, 52, 26, 13), 3),
        (ArchitectureConfig(network="fast-yolov4", fourth_scale=False), 416, (52, 26, 13), 3),
    ],
)
def test_grid_sizes_match_paper_and_initial_boxes_match_anchors(
    architecture, input_size, grid_sizes, anchor_count
):
    network = architecture.build_network().eval()
    with torch.no_grad():
        boxes, logits = network(torch.full((1, input_size, input_size, 3), 128, dtype=torch.uint8))
    assert logits.shape == (1, 6, anchor_count * sum(grid_size**2 for grid_size in grid_sizes))
    cells = network.build_cell_table(input_size)
    assert (((boxes[0, :2] + boxes[0, 2:]).T / 2 - cells[:, :2]).abs() < cells[:, 4:]).all()
    assert torch.allclose((boxes[0, 2:] - boxes[0, :2]).T, cells[:, 2:4], rtol=0.25)


@pytest.fixture(scope="module")
def annotated_images():
    """Return crops of two drones and a bird, each at a different offset from the centre."""
    crops = []
    for seed, (scene_name, class_id, offset) in enumerate(
        [("drone", 0, (9, 6)), ("drone", 0, (-11, 3)), ("bird", 1, (2, -10))]
    ):
        frame = create_scene(scene_name, seed=seed, image_size=(320, 192), object_size=24).render_frame(3)
        top_left, size = np.reshape(frame.ground_truths[0].box, (2, 2))
        full_image = AnnotatedImage(
            frame.image, make_centred_boxes(top_left + size / 2, size)[None], np.array([class_id])
        )
        crops.append(
            SimilarityTransform(top_left + size / 2 + offset, scale=1).transform_image(
                full_image, (INPUT_SIZE, INPUT_SIZE)
            )
        )
    return crops


@pytest.mark.parametrize(
    ("network", "step_count"), [("picket", 120), ("yolox-nano", 180), ("fast-yolov4", 140)]
)
def test_trained_and_exported_network_detects_its_training_objects(
    network, step_count, annotated_images, tmp_path, monkeypatch
):
    schedule = replace(
        PRESETS[network, "crops"].detector_schedule,
        sample_count=step_count * len(annotated_images),
        batch_size=len(annotated_images),
    )
    # Overfit fixed samples, because converging on random crops takes many minutes.
    samples = map(DetectorSample, annotated_images * schedule.step_count)
    monkeypatch.setattr(DetectorSampleGenerator, "generate_sample", lambda *_, **__: next(samples))
    torch.manual_seed(0)
    architecture = ArchitectureConfig(network=network)
    train_network(
        DetectorTask(InMemoryDataset({"simulated": annotated_images}), 0, architecture, INPUT_SIZE),
        schedule,
        tmp_path / "net.pt",
        lambda *_: None,
    )
    export_model(
        load_averaged_weights(architecture.build_network(), tmp_path / "net.pt"), None, tmp_path / "net.onnx"
    )

    models = ModelBundle.from_file(tmp_path / "net.onnx")
    for image in annotated_images:
        top_detection = detect_in_image(models, Frame.from_bgr(image.pixels))[0]
        assert top_detection.label == models.spec.classes[image.class_ids[0]]
        assert top_detection.score > 0.3
        assert (
            compute_iou(
                make_centred_boxes(np.array(top_detection.centre), np.array(top_detection.box[2:])),
                image.boxes[0],
            )
            > 0.5
        )


def test_model_is_not_written_if_onnx_output_differs_from_pytorch(tmp_path):
    class ExportDependentNet(DetectorNet):
        strides = (32,)

        def __init__(self):
            super().__init__()
            self.heads = torch.nn.ModuleList([PicketHead(channels=3, class_count=5)])

        def forward(self, images):
            return self.apply_heads([normalize_images(images)])

        def compute_scores(self, logits):
            return super().compute_scores(logits + float(torch.onnx.is_in_onnx_export()))

    with pytest.raises(UserError, match="'objectness' differs from PyTorch's"):
        export_model(ExportDependentNet(), None, tmp_path / "net.onnx")
    assert not list(tmp_path.iterdir())
