"""Tests of loading and validating the node's configuration file."""

import pytest

from edge_node.config import load_node_config
from shared.errors import UserError

VALID_CONFIG = """\
node = "mast-1"

[broker]
password = "SECRET"

[[cameras]]
name = "Grille é"
source = "rtsp://admin:SECRET@cam.example/main"

[[cameras]]
source = "clips/gate.mp4"
"""


def test_file_with_bom_and_crlf_loads_with_paths_relative_to_its_directory(tmp_path):
    path = tmp_path / "node.toml"
    path.write_bytes(VALID_CONFIG.replace("\n", "\r\n").encode("utf-8-sig"))
    config = load_node_config(path)
    assert config.cameras[0].name == "Grille é"
    assert config.cameras[0].source.get_secret_value() == "rtsp://admin:SECRET@cam.example/main"
    assert config.cameras[1].source.get_secret_value() == str(tmp_path / "clips" / "gate.mp4")
    assert config.data_dir == tmp_path / "skypicket-data"
    assert "SECRET" not in repr(config)


def test_minimal_file_loads_and_tilde_without_user_is_literal(tmp_path):
    path = tmp_path / "node.toml"
    path.write_text('node = "mast"\n[[cameras]]\nsource = "~gate.mp4"')
    config = load_node_config(path)
    assert str(config.broker) == "127.0.0.1:1883"
    assert config.cameras[0].source.get_secret_value() == str(tmp_path / "~gate.mp4")


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_message"),
    [
        ("password", "pasword", "unknown key 'broker.pasword'"),
        ('source = "rtsp', 'sorce = "rtsp', "unknown key 'cameras[1].sorce'"),
        ('node = "mast-1"', "", "'node' is missing"),
        ("mast-1", "mast/#", "bad value for 'node'"),
        ("[broker]", '[broker]\nport = "SECRET"', "bad value for 'broker.port'"),
        ("[broker]", '[broker]\nhost = "mqtt://a:SECRET@b"', "bad value for 'broker.host'"),
        ("[broker]", "outbox_megabytes = 0\n[broker]", "bad value for 'outbox_megabytes'"),
        ('source = "clips', 'name = "Grille é"\nsource = "clips', "more than one camera is named 'Grille é'"),
        ('source = "clips', 'size = "big"\nsource = "clips', "bad value for 'cameras[2].size'"),
        ("[broker]", 'accelerator = "gpu"\n[broker]', "'auto', 'cpu', 'cuda' or 'tensorrt'"),
        ('"SECRET"', "SECRET", "line 4"),
    ],
)
def test_error_is_one_line_that_names_cause_and_omits_secrets(tmp_path, old_text, new_text, expected_message):
    path = tmp_path / "node.toml"
    path.write_text(VALID_CONFIG.replace(old_text, new_text), encoding="utf-8")
    with pytest.raises(UserError) as error_info:
        load_node_config(path)
    assert expected_message in str(error_info.value)
    assert "\n" not in str(error_info.value)
    assert "SECRET" not in str(error_info.value)


@pytest.mark.parametrize(("model", "is_built_in"), [("yolox-nano", True), ("custom.onnx", False)])
def test_built_in_model_name_is_not_resolved_as_path(tmp_path, model, is_built_in):
    path = tmp_path / "node.toml"
    path.write_text(f"node = 'mast'\nmodel = '{model}'\ncameras = [{{source = 'gate.mp4'}}]")
    assert str(load_node_config(path).model) == (model if is_built_in else str(tmp_path / model))


def test_file_without_cameras_is_valid(tmp_path):
    (path := tmp_path / "node.toml").write_text("node = 'mast'")
    assert load_node_config(path).cameras == []
