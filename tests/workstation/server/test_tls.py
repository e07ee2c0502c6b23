"""TLS defaults, certificate issue and renewal, and TLS connections to both brokers."""

import socket
import ssl
import struct
import time
from datetime import UTC, datetime, timedelta

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from shared.errors import UserError
from shared.mqtt import BrokerConfig, MqttClient
from shared.topics import get_events_topic
from tests.support.network import find_free_port
from tests.support.polling import wait_until
from workstation.server.brokers.credentials import BrokerCredentialStore
from workstation.server.brokers.embedded import run_embedded_broker
from workstation.server.brokers.mosquitto import write_mosquitto_files
from workstation.server.network import (
    get_advertised_broker_address,
    is_https_enabled,
    list_subject_alternative_names,
)
from workstation.server.tls import CertificateStore, create_server_tls_context
from workstation.settings import Settings, load_settings

NOW = datetime.now(UTC)
YEAR = timedelta(days=365)


@pytest.fixture
def node_config(tmp_path):
    """Run the embedded broker for the site in `tmp_path`, and yield a node's config for its TLS port."""
    certificates, port = CertificateStore(tmp_path), find_free_port()
    certificates.ensure_server_certificate(["127.0.0.1"], NOW)
    with run_embedded_broker(tmp_path, find_free_port(), ("127.0.0.1", port)) as credential_store:
        yield credential_store.issue_broker_config("mast").model_copy(
            update={"port": port, "ca": certificates.get_ca_certificate_pem()}
        )


def try_handshake(broker_config, server_hostname):
    """Return True if the certificate verifies for `server_hostname`, including its validity dates."""
    context = ssl.create_default_context(cadata=broker_config.ca)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    with socket.create_connection((broker_config.host, broker_config.port)) as tcp_socket:
        try:
            with context.wrap_socket(tcp_socket, server_hostname=server_hostname):
                return True
        except ssl.SSLCertVerificationError:
            return False


def test_tls_is_default_for_non_loopback_hosts_and_can_be_disabled():
    assert not is_https_enabled(Settings()) and get_advertised_broker_address(Settings()) is None
    for host in ("0.0.0.0", "::", "192.0.2.7", "watch.example"):
        assert is_https_enabled(Settings(host=host))
        assert not is_https_enabled(Settings(host=host, tls=False))
        assert get_advertised_broker_address(Settings(host=host, tls=False, names="a.example, b")) == (
            "a.example",
            8883,
        )
        assert BrokerConfig(host=host).create_tls_context().check_hostname
        assert BrokerConfig(host=host, tls=False).create_tls_context() is None
    assert not any(BrokerConfig(host=host).create_tls_context() for host in ("127.0.0.1", "::1", "localhost"))


@pytest.mark.parametrize("host", ["0.0.0.0", "192.0.2.7", "watch.example"])
def test_certificate_covers_advertised_broker_address(host):
    settings = Settings(host=host)
    name, _ = get_advertised_broker_address(settings)
    assert name != "0.0.0.0" and name in list_subject_alternative_names(settings)


@pytest.mark.parametrize(
    ("elapsed_years", "names", "is_renewed"),
    [(0.7, ["a"], False), (0.8, ["a"], True), (-1, ["a"], True), (0, ["a", "b"], True)],
)
def test_certificate_is_renewed_when_required_by_same_ca(tmp_path, elapsed_years, names, is_renewed):
    certificates = CertificateStore(tmp_path)
    certificates.ensure_server_certificate(["a"], NOW)
    ca_pem, original_pem = certificates.get_ca_certificate_pem(), certificates.server_pem_path.read_text()
    certificates.ensure_server_certificate(names, NOW + elapsed_years * YEAR)
    assert (certificates.server_pem_path.read_text() != original_pem) == is_renewed
    assert certificates.get_ca_certificate_pem() == ca_pem == certificates.broker_ca_path.read_text()
    assert "PRIVATE" not in ca_pem


def test_both_brokers_reload_certificate_without_restart(node_config, mosquitto, tmp_path):
    for broker_config, data_dir in (
        (node_config, tmp_path),
        (mosquitto.issue_node_credentials("mast"), mosquitto.data_dir),
    ):
        assert try_handshake(broker_config, "127.0.0.1") and not try_handshake(
            broker_config, "tour-de-guet.example"
        )
        CertificateStore(data_dir).ensure_server_certificate(["Tour-de-Guet.example.", "côte.example"], NOW)
        write_mosquitto_files(mosquitto.credentials_directory, mosquitto.data_dir)
        wait_until(lambda broker_config=broker_config: try_handshake(broker_config, "tour-de-guet.example"))
        assert try_handshake(broker_config, "côte.example")


@pytest.mark.parametrize("offset_years", [57, -10], ids=["node in 1970", "node far ahead"])
def test_node_ignores_certificate_validity_dates(node_config, tmp_path, offset_years):
    CertificateStore(tmp_path).ensure_server_certificate(["127.0.0.1"], NOW + offset_years * YEAR)
    assert not try_handshake(node_config, "127.0.0.1")
    with MqttClient(node_config, client_id="test") as client:
        wait_until(lambda: client.is_connected)


@pytest.mark.parametrize("fault", ["another site", "another name"])
def test_node_rejects_certificate_with_wrong_ca_or_name(node_config, tmp_path, caplog, fault):
    if fault == "another site":
        node_config = node_config.model_copy(
            update={"ca": CertificateStore(tmp_path / "other").get_ca_certificate_pem()}
        )
    else:
        CertificateStore(tmp_path).ensure_server_certificate(["other.example"], NOW)
    with MqttClient(node_config, client_id="test") as client:
        wait_until(lambda: "is not trusted" in caplog.text)
        assert not client.is_connected


def test_ca_pem_whitespace_is_normalised(tmp_path):
    ca_pem = CertificateStore(tmp_path).get_ca_certificate_pem()
    assert BrokerConfig(ca="\n  " + ca_pem.replace("\n", " \r\n  ")).ca == ca_pem


def test_mismatched_key_raises_user_error(tmp_path):
    first_store, second_store = CertificateStore(tmp_path / "a"), CertificateStore(tmp_path / "b")
    for certificates in (first_store, second_store):
        certificates.ensure_server_certificate(["a"], NOW)
    with pytest.raises(UserError, match="must hold a PEM certificate and its key"):
        create_server_tls_context(first_store.server_pem_path, second_store.server_pem_path)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("NAMES", "a.example, b.example:8080", "without a port"),
        ("NAMES", "https://a.example/", "name or address alone"),
        ("TRUSTED_PROXIES", "*", "not a valid IPv4 or IPv6 network"),
        ("TLS_CERTIFICATE", "missing.pem", "missing.pem is not a file"),
        ("TLS_KEY", __file__, "needs SKYPICKET_TLS_CERTIFICATE too"),
        ("BROKER_CA", __file__, "holds no certificate"),
    ],
)
def test_invalid_setting_error_names_variable_and_cause(monkeypatch, name, value, cause):
    monkeypatch.setattr("os.umask", lambda mask: 0)
    monkeypatch.setenv(f"SKYPICKET_{name}", value)
    with pytest.raises(UserError, match=f"SKYPICKET_{name}: .*{cause}"):
        load_settings()


def test_embedded_broker_keeps_running_after_each_type_of_disconnection(node_config, tmp_path, monkeypatch):
    # Revalidate continuously, so that revalidation coincides with each stage of a disconnection.
    monkeypatch.setattr("workstation.server.brokers.embedded.BROKER_POLL_INTERVAL_SECONDS", 0)

    def reset_connection(client):
        client.socket().setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.socket().close()

    for end_connection in (
        reset_connection,
        lambda client: client.socket().close(),
        lambda client: client.disconnect(),
        lambda client: client.publish(get_events_topic("mast"), retain=True),
        lambda client: BrokerCredentialStore(tmp_path).revoke_node("mast"),
    ):
        client = Client(CallbackAPIVersion.VERSION2)
        client.username_pw_set(node_config.username, node_config.password.get_secret_value())
        client.tls_set_context(node_config.create_tls_context())
        client.connect(node_config.host, node_config.port)
        wait_until(lambda client=client: client.loop(0.01) or client.is_connected())
        end_connection(client)
        time.sleep(0.1)
    with MqttClient(BrokerCredentialStore(tmp_path).issue_broker_config("other"), client_id="test") as client:
        wait_until(lambda: client.is_connected, timeout_seconds=20)
