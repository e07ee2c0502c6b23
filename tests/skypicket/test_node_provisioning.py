"""Test of a node's life cycle: provisioning through the API, connection over TLS, and revocation."""

import json

from tests.support.network import find_free_port
from tests.support.polling import wait_until


def test_provisioned_node_connects_over_tls_until_revoked(start_daemon, run_skypicket, drone_clip, tmp_path):
    data_directory, config_path = tmp_path / "skypicket-data", tmp_path / "mast.toml"
    data_directory.mkdir(mode=0o755)
    tls_settings = {"TLS": "true", "NODE_HOST": "127.0.0.1", "NODE_PORT": str(find_free_port())}
    workstation = start_daemon(
        "workstation", env={f"SKYPICKET_{name}": value for name, value in tls_settings.items()}
    )
    api_key = run_skypicket("keys", "create", "tests", "--role", "administrator").stdout.strip()
    assert workstation.url.startswith("https://")

    node_config = workstation.send_request("POST", "/api/v1/nodes", api_key, {"name": "mast"}).json()[
        "secret"
    ]
    assert f"port = {tls_settings['NODE_PORT']}" in node_config and "BEGIN CERTIFICATE" in node_config
    config_path.write_text(
        f"data_dir = 'node'\n{node_config}\n[[cameras]]\nsource = {json.dumps(str(drone_clip))}\n"
    )
    node = start_daemon("edge", "--config", config_path)
    wait_until(lambda: workstation.list_items("alarms", api_key), timeout_seconds=120)

    assert run_skypicket("nodes", "revoke", "mast").returncode == 0
    node.wait_for_output("refused 'mast'")
    assert not workstation.list_items("nodes", api_key)
    assert "node.removed" in [entry["action"] for entry in workstation.list_items("audit", api_key)]
    private_paths = [config_path, *data_directory.rglob("*"), *(tmp_path / "node").rglob("*")]
    assert not [path for path in private_paths if path.exists() and path.stat().st_mode & 0o077]
