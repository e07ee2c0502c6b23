"""Tests of loading and validating model files."""

import re

import pytest

from edge_node.detection.model_file import DEFAULT_MODEL_PATH, ModelBundle
from shared.errors import UserError


def test_default_model_is_under_size_limit_and_has_metadata():
    spec = ModelBundle.from_file().spec
    assert DEFAULT_MODEL_PATH.stat().st_size <= 5_000_000
    assert {"drone", "bird", "airplane", "helicopter"} <= set(spec.classes)
    assert spec.downscale_factors[0] == 1
    assert spec.classifier


@pytest.mark.parametrize(
    ("corrupt_model", "expected_message"),
    [
        (lambda model: b"", "not an ONNX file"),
        (lambda model: model[: len(model) // 2], "not an ONNX file"),
        (lambda model: model.replace(b"skypicket", b"something"), "no Skypicket metadata"),
        (lambda model: re.sub(rb'"format":\d', b'"format":9', model), "bad metadata: format"),
        (lambda model: model.replace(b'"scales":[1,', b'"scales":[3,'), "bad metadata: scales"),
        (lambda model: model.replace(b'"drone"', b'"quads"'), "no class named drone"),
        (lambda model: model.replace(b'"balloon"', b'"bal","n"'), "does not match its metadata"),
        (lambda model: model.replace(b'"side":64', b'"side":32'), "does not match its metadata"),
    ],
)
def test_invalid_file_is_rejected_with_cause(tmp_path, corrupt_model, expected_message):
    path = tmp_path / "invalid.onnx"
    path.write_bytes(corrupt_model(DEFAULT_MODEL_PATH.read_bytes()))
    with pytest.raises(UserError, match=expected_message):
        ModelBundle.from_file(path)


def test_missing_file_error_names_file(tmp_path):
    with pytest.raises(UserError, match=r"absent\.onnx: No such file"):
        ModelBundle.from_file(tmp_path / "absent.onnx")
