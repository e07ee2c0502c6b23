"""Fuzz test of the node's configuration file."""

import json

from hypothesis import example, given
from hypothesis import strategies as st

from edge_node.config import load_node_config
from shared.errors import UserError
from tests.support.fuzzing import configure_fuzzing, corrupt_bytes, mutate_document

CAMERA = {"name": "Gate", "source": "rtsp://admin:hunter2@camera.example/main", "timeout_seconds": 5}
CONFIG = {
    "node": "mast-1",
    "data_dir": "data",
    "model": "custom.onnx",
    "outbox_megabytes": 100,
    "broker": {"host": "127.0.0.1", "port": 1883, "username": "mast-1", "password": "hunter2"},
    "cameras": [CAMERA, {"source": "gate.mp4", "fixed": False}, {"source": "0", "size": "64x48", "fps": 5}],
}


def format_toml(value, separator="\n"):
    if isinstance(value, dict):
        pairs = separator.join(
            f"{json.dumps(key)} = {format_toml(item, ', ')}" for key, item in value.items()
        )
        return pairs if separator == "\n" else f"{{{pairs}}}"
    if isinstance(value, list):
        return f"[{', '.join(format_toml(item, ', ') for item in value)}]"
    return repr(value) if isinstance(value, float) else json.dumps(value)


@configure_fuzzing(60)
@given(
    st.just(format_toml(CONFIG).encode()).flatmap(corrupt_bytes)
    | mutate_document(CONFIG).map(format_toml).map(str.encode)
)
@example(b"node = " + b"[" * 3000)
@example(b"node = " + b"9" * 5000)
@example(format_toml(CONFIG | {"data_dir": "\0"}).encode())
@example(format_toml(CONFIG | {"model": "~\0"}).encode())
@example(format_toml(CONFIG | {"cameras": [{"source": "~\0"}]}).encode())
def test_file_loads_or_is_rejected_without_leaking_passwords(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "fuzzed.toml"
    path.write_bytes(content)
    try:
        config = load_node_config(path)
        sources = [camera.to_source() for camera in config.cameras]
    except UserError as error:
        assert "hunter2" not in str(error)
    else:
        assert all(isinstance(source.name, str) for source in sources) and "\0" not in str(config.data_dir)
