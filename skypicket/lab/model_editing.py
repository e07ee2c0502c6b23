"""Changes to the metadata of an exported model file."""

import hashlib
from collections.abc import Sequence

import onnx

from edge_node.decision.model import DecisionModel
from edge_node.detection.model_file import METADATA_KEY, ModelSpec
from shared.comparisons import (
    ANCESTOR_LIST,
    ANCESTORS_METADATA_KEY,
    COMPARISON_LIST,
    COMPARISONS_METADATA_KEY,
    MAX_ANCESTORS_PER_FILE,
    ModelComparison,
    read_ancestor_hashes,
    read_comparisons,
)
from shared.errors import UserError

EMBEDDING_OUTPUT_NAME = "embeddings"


def replace_decision_model(content: bytes, decision_model: DecisionModel) -> bytes:
    return _replace_spec(content, _read_spec(content).model_copy(update={"decision": decision_model}))


def is_same_model(first_content: bytes, second_content: bytes) -> bool:
    """Return True if two model files have the same networks and decision model, whatever else they hold."""
    first, second = (
        (onnx.load_model_from_string(content).graph, _read_spec(content).model_dump(exclude={"format"}))
        for content in (first_content, second_content)
    )
    return first == second


def _read_spec(content: bytes) -> ModelSpec:
    entries = onnx.load_model_from_string(content).metadata_props
    return ModelSpec.model_validate_json(next(entry.value for entry in entries if entry.key == METADATA_KEY))


def _replace_spec(content: bytes, spec: ModelSpec) -> bytes:
    """Return the model file `content` with `spec`, in the current format.

    A model that derives from a refused one is refused too. So the result lists `content` as an ancestor, for
    the comparisons that a workstation holds, and inherits those in `content` that have a regression.
    """
    ancestor_hashes = [*read_ancestor_hashes(content), hashlib.sha256(content).hexdigest()]
    ancestors_text = ANCESTOR_LIST.dump_json(ancestor_hashes[-MAX_ANCESTORS_PER_FILE:]).decode()
    inherited_comparisons = [
        comparison.model_copy(update={"is_inherited": True})
        for comparison in read_comparisons(content)
        if comparison.regression_count
    ]
    content = _set_metadata(content, METADATA_KEY, spec.model_copy(update={"format": 2}).model_dump_json())
    content = _set_metadata(content, ANCESTORS_METADATA_KEY, ancestors_text)
    return replace_comparisons(content, inherited_comparisons)


def replace_comparisons(content: bytes, comparisons: Sequence[ModelComparison]) -> bytes:
    text = COMPARISON_LIST.dump_json(list(comparisons)).decode() if comparisons else None
    return _set_metadata(content, COMPARISONS_METADATA_KEY, text)


def expose_embeddings(content: bytes) -> bytes:
    """Return the model file `content` with a third output of its crop classifier: its last layer's input.

    Raise UserError if there is no crop classifier, or it has no such layer.
    """
    spec = _read_spec(content)
    if not spec.classifier:
        raise UserError("the model has no crop classifier, so it cannot learn the appearance of false alarms")
    model = onnx.load_model_from_string(spec.classifier.graph)
    graph = model.graph
    if any(output.name == EMBEDDING_OUTPUT_NAME for output in graph.output):
        return content
    producers = {name: node for node in graph.node for name in node.output}
    node = producers.get(graph.output[0].name)
    while node and node.op_type not in ("Gemm", "MatMul"):
        node = producers.get(node.input[0]) if node.input else None
    if not node:
        raise UserError("the model's crop classifier does not end in a linear layer")
    graph.node.append(onnx.helper.make_node("Identity", [node.input[0]], [EMBEDDING_OUTPUT_NAME]))
    graph.output.append(
        onnx.helper.make_tensor_value_info(EMBEDDING_OUTPUT_NAME, onnx.TensorProto.FLOAT, [None, None])
    )
    classifier = spec.classifier.model_copy(update={"graph": model.SerializeToString()})
    return _replace_spec(content, spec.model_copy(update={"classifier": classifier}))


def _set_metadata(content: bytes, key: str, value: str | None) -> bytes:
    """Return the model file `content` with the metadata entry `key`, or without it if `value` is None."""
    model = onnx.load_model_from_string(content)
    metadata = {entry.key: entry.value for entry in model.metadata_props} | {key: value}
    onnx.helper.set_model_props(model, {name: text for name, text in metadata.items() if text is not None})
    return bytes(model.SerializeToString())
