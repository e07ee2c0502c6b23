"""Fits the weights of the presence model and of the class model, by logistic regression."""

from collections.abc import Mapping

import numpy as np

from edge_node.decision.fusion import Evidence, compute_class_terms, compute_presence_terms
from edge_node.decision.measurements import BACKGROUND
from edge_node.detection.inference import compute_softmax
from shared.geometry import FloatArray
from skypicket.lab.calibration.table import IndexArray, ObservationTable, balance_groups

NEWTON_STEP_COUNT, MAX_STEP_LENGTH = 25, 0.5


def fit_presence_weights(
    table: ObservationTable, evidence: Evidence, prior: Mapping[str, float], prior_strength: float
) -> dict[str, float]:
    terms = {name: np.outer(term, [0, 1]) for name, term in compute_presence_terms(evidence).items()}
    return fit_logistic_weights(
        terms, (table.groups != BACKGROUND).astype(int), table.weights, prior, prior_strength
    )


def fit_class_weights(
    table: ObservationTable, evidence: Evidence, prior: Mapping[str, float], prior_strength: float
) -> dict[str, float]:
    """Fit for equally frequent drones, birds and aircraft at every size."""
    mask = table.groups != BACKGROUND
    terms = {name: term[mask] for name, term in compute_class_terms(evidence).items()}
    weights = balance_groups(table.groups[mask], table.weights[mask], [table.size_bins[mask]])
    return fit_logistic_weights(terms, table.groups[mask], weights, prior, prior_strength)


def fit_logistic_weights(
    terms: Mapping[str, FloatArray],
    labels: IndexArray,
    row_weights: FloatArray,
    prior: Mapping[str, float],
    prior_strength: float,
) -> dict[str, float]:
    """Return the weights of `terms`, each (N, classes), whose sum's softmax best predicts `labels`.

    `prior_strength` penalises the squared distance from `prior`. Only a bias can get a negative weight.
    """
    design = np.stack(list(terms.values()), axis=-1)
    flat_design = design.reshape(-1, len(terms))
    weights = prior_weights = np.array([prior[name] for name in terms])
    lower_bounds = np.array([-np.inf if name.startswith("bias") else 0 for name in terms])
    targets = np.eye(design.shape[1])[labels]
    for _ in range(NEWTON_STEP_COUNT):
        probabilities = compute_softmax(design @ weights)
        errors = (probabilities - targets) * row_weights[:, None]
        gradient = errors.ravel() @ flat_design + prior_strength * (weights - prior_weights)
        centred_design = design - probabilities[:, None] @ design
        jacobian = centred_design * np.sqrt(probabilities * row_weights[:, None])[..., None]
        jacobian = jacobian.reshape(flat_design.shape)
        hessian = jacobian.T @ jacobian + prior_strength * np.eye(len(terms))
        is_free = (weights > lower_bounds) | (gradient < 0)
        step = np.zeros(len(terms))
        step[is_free] = np.linalg.solve(hessian[is_free][:, is_free], gradient[is_free])
        weights = np.maximum(weights - step / max(1, np.abs(step).max() / MAX_STEP_LENGTH), lower_bounds)
        if np.abs(step).max() < 1e-3:
            break
    return dict(zip(terms, weights.round(4).tolist(), strict=True))
