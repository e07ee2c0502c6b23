"""Detection in a single image: an exhaustive search without tracking."""

import numpy as np

from edge_node.capture.frame import Frame
from edge_node.detection.crop_classifier import CropClassifier, fuse_probabilities
from edge_node.detection.detector import find_contained_boxes
from edge_node.detection.model_file import ModelBundle
from edge_node.detection.results import Detections, TrackedObject
from shared.geometry import compute_iou, get_box_centres, get_box_sizes, get_longest_sides

IMAGE_SCORE_THRESHOLD = 0.02
DUPLICATE_IOU_THRESHOLD = 0.5
# Real images contain more background than training crops do. Fitted on held-out images.
BACKGROUND_PRIOR_ODDS = 5
IMAGE_FUSION_WEIGHTS = (0.3, 0.8)  # crop classifier (which has no motion input here), detector


def detect_in_image(models: ModelBundle, frame: Frame) -> list[TrackedObject]:
    """Return the objects in `frame`, highest score first. None has a track id or is `confirmed`."""
    detections = models.detector.detect_objects(
        frame, models.make_roi_grid(frame).make_exhaustive_tiles(), IMAGE_SCORE_THRESHOLD
    )
    if models.crop_classifier and len(detections.boxes):
        detections = _rescore_detections(models.crop_classifier, frame, detections)
    scores = detections.scores * detections.conditional_probabilities.max(axis=1)
    boxes = np.hstack([detections.boxes[:, :2], get_box_sizes(detections.boxes)]).tolist()
    return [
        TrackedObject(
            None,
            models.spec.classes[detections.conditional_probabilities[index].argmax()],
            float(scores[index]),
            tuple(boxes[index]),
            False,
        )
        for index in np.argsort(-scores, kind="stable")
        if scores[index] >= IMAGE_SCORE_THRESHOLD
    ]


def _rescore_detections(classifier: CropClassifier, frame: Frame, detections: Detections) -> Detections:
    """Refine boxes and probabilities with the crop classifier, then remove duplicates."""
    centres, longest_sides = get_box_centres(detections.boxes), get_longest_sides(detections.boxes)
    crop_sequences = [
        [classifier.extract_crop(frame, complex(*centre), longest_side)]
        for centre, longest_side in zip(centres, longest_sides, strict=True)
    ]
    probabilities, relative_boxes, _ = classifier.classify_crops(crop_sequences)
    refined_boxes = np.tile(centres, 2) + relative_boxes * np.array(
        [[classifier.get_crop_size(longest_side)] for longest_side in longest_sides]
    )
    boxes = ((detections.boxes + refined_boxes) / 2).clip(0, (frame.width, frame.height) * 2)
    class_probabilities = fuse_probabilities(
        probabilities, detections.class_probabilities, IMAGE_FUSION_WEIGHTS
    )[:, :-1]
    object_probabilities = class_probabilities.sum(axis=1)
    scores = object_probabilities / (
        object_probabilities + BACKGROUND_PRIOR_ODDS * (1 - object_probabilities)
    )
    conditional_probabilities = class_probabilities / object_probabilities[:, None]
    is_duplicate = (
        (compute_iou(boxes[:, None], boxes) > DUPLICATE_IOU_THRESHOLD) & (scores > scores[:, None])
    ).any(axis=1)
    keep_mask = ~is_duplicate & ~find_contained_boxes(boxes, scores)
    return Detections(boxes[keep_mask], scores[keep_mask], conditional_probabilities[keep_mask])
