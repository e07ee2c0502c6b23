"""The CA's name constraints and key rotation, and trust in CAs that other tools created."""

import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from shared.mqtt import BrokerConfig, MqttClient
from shared.tls import CaKeyPin
from tests.support.polling import wait_until
from workstation.schemas.outputs.targets import TlsOptions
from workstation.server.brokers.mosquitto import write_mosquitto_files
from workstation.server.certificates import issue_server_certificate, parse_general_name
from workstation.server.tls import CertificateStore, _encode_pem, create_server_tls_context
from workstation.services.outputs.tls import create_client_tls_context, normalize_tls_options

NOW = datetime.now(UTC)


def verify_server(client_context, server_context, hostname="watch.example"):
    """Run a handshake over a socket pair. Return the client's verification error, or None."""
    client_socket, server_socket = socket.socketpair()

    def serve():
        with (
            suppress(OSError),
            server_socket,
            server_context.wrap_socket(server_socket, server_side=True) as peer,
        ):
            peer.recv(1)

    with ThreadPoolExecutor() as executor, client_socket:
        executor.submit(serve)
        try:
            client_context.wrap_socket(client_socket, server_hostname=hostname).close()
        except ssl.SSLCertVerificationError as error:
            return error.verify_message
    return None


@pytest.fixture
def store(tmp_path):
    store = CertificateStore(tmp_path / "site")
    store.ensure_server_certificate(["watch.example", "192.0.2.7"], NOW)
    return store


def load_server_context(store):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(store.server_pem_path)
    return context


@pytest.mark.parametrize(
    ("name", "is_permitted"),
    [
        *((name, True) for name in ("watch.example", "192.0.2.7", "10.1.2.3")),
        *((name, False) for name in ("bank.example", "notwatch.example", "192.0.2.8", "2001:db8::1")),
    ],
)
def test_browser_trusts_ca_only_for_names_of_the_site(store, name, is_permitted):
    certificate = issue_server_certificate([parse_general_name(name)], store._load_or_create_ca(), NOW)
    store.server_pem_path.write_text(_encode_pem(certificate))
    error = verify_server(
        ssl.create_default_context(cafile=store.ca_certificate_path), load_server_context(store), name
    )
    assert error == (None if is_permitted else "permitted subtree violation")


def test_browser_certificate_changes_only_for_a_name_that_it_does_not_permit(store, caplog):
    node_context = BrokerConfig(ca=store.get_ca_certificate_pem()).create_tls_context()
    original_pem = store.ca_certificate_path.read_text()
    store.ensure_server_certificate(["watch.example", "192.168.7.7"], NOW)
    assert store.ca_certificate_path.read_text() == original_pem
    store.ensure_server_certificate(["new.example"], NOW)
    assert "install" in caplog.text
    for context in (node_context, ssl.create_default_context(cafile=store.ca_certificate_path)):
        assert verify_server(context, load_server_context(store), "new.example") is None


def test_node_follows_rotations_and_then_distrusts_replaced_keys(store, tmp_path):
    first_ca_pem, server_contexts = store.get_ca_certificate_pem(), [load_server_context(store)]

    def create_node_context(ca_pem):
        context = BrokerConfig(ca=ca_pem).create_tls_context()
        CaKeyPin(tmp_path / "node", ca_pem).attach_to_context(context)
        return context

    for _ in range(2):
        store.rotate_ca(NOW)
        server_contexts.append(load_server_context(store))
        # A version 0.1.0 node, which has no pin, and a browser with the new certificate.
        for options in ({"cadata": first_ca_pem}, {"cafile": store.ca_certificate_path}):
            assert verify_server(ssl.create_default_context(**options), server_contexts[-1]) is None
        assert verify_server(create_node_context(first_ca_pem), server_contexts[-2]) is None
        assert verify_server(create_node_context(first_ca_pem), server_contexts[-1]) is None
        for replaced_context in server_contexts[:-1]:
            assert "has been replaced" in verify_server(create_node_context(first_ca_pem), replaced_context)
    new_node_context = create_node_context(store.get_ca_certificate_pem())
    assert [verify_server(new_node_context, context) is None for context in server_contexts] == [
        False,
        False,
        True,
    ]


def test_node_connects_to_mosquitto_after_rotation(mosquitto, tmp_path):
    broker_config = mosquitto.issue_node_credentials("mast")
    CertificateStore(mosquitto.data_dir).rotate_ca(NOW)
    write_mosquitto_files(mosquitto.credentials_directory, mosquitto.data_dir)

    def connect_and_find_pin():
        with MqttClient(broker_config, client_id="mast", pin_directory=tmp_path / "node") as client:
            wait_until(lambda: client.is_connected)
        return list(tmp_path.glob("node/*.pin"))

    wait_until(connect_and_find_pin)


def test_ca_made_with_openssl_is_trusted_by_nodes_and_outputs(find_executable, tmp_path, store):
    new_key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for arguments in (
        f"req -new -x509 {new_key} -extensions v3_ca -subj /CN=CA -keyout ca.key -out ca.crt",
        f"req -new {new_key} -subj /CN=watch.example -keyout server.key -out server.csr",
        "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt",
        "x509 -in ca.crt -addtrust clientAuth -addtrust serverAuth -setalias TAK -out ca-trusted.pem",
    ):
        subprocess.run(
            [find_executable("openssl"), *arguments.split()], cwd=tmp_path, check=True, capture_output=True
        )
    server_context = create_server_tls_context(tmp_path / "server.crt", tmp_path / "server.key")
    for ca_pem in ((tmp_path / name).read_text() for name in ("ca.crt", "ca-trusted.pem")):
        output_options = TlsOptions.model_validate(normalize_tls_options(TlsOptions(ca=ca_pem)))
        for context in (
            BrokerConfig(ca=ca_pem).create_tls_context(),
            create_client_tls_context(output_options),
        ):
            assert verify_server(context, server_context) is None
            assert verify_server(context, server_context, "other.example")
            assert verify_server(context, load_server_context(store))
