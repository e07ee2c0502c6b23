"""Tests that secrets are stored encrypted, also those that version 0.1.0 stored as plaintext."""

import json
from contextlib import closing
from datetime import timedelta

import pytest
from alembic import command
from cryptography.hazmat.primitives import serialization
from sqlalchemy import select, text
from typer.testing import CliRunner

from shared.errors import UserError
from skypicket.cli import app
from tests.support.messages import START_TIME, make_event
from tests.support.workstation import WorkstationFixture, on_both_databases, on_sqlite
from workstation.db.database import Database, create_alembic_config, open_database
from workstation.db.models.outputs import Output
from workstation.db.models.site import SiteRecord
from workstation.db.secret_key import SECRET_KEY_FILENAME, ensure_secret_key
from workstation.server.credential_sync import CredentialSyncWorker
from workstation.server.secret_key_check import CA_UNUSABLE_PROBLEM, OUTPUTS_UNUSABLE_PROBLEM
from workstation.server.tls import CertificateStore
from workstation.services.outputs.health import list_failing_outputs
from workstation.settings import Settings

TARGET = {"kind": "webhook", "url": "https://vms.example/plaintext-token"}


def read_data_directory(settings):
    return b"".join(path.read_bytes() for path in settings.data_dir.iterdir() if path.is_file())


def read_stored_secrets(database):
    with database.open_read_session() as session:
        return str(session.execute(text("SELECT target, signing_secret FROM destinations")).one())


@on_both_databases
def test_output_secrets_are_stored_encrypted(site):
    secret = site.post_json("outputs", name="VMS", target=TARGET)["secret"]
    stored = read_stored_secrets(site.database).encode() + read_data_directory(site.settings)
    assert b"plaintext-token" not in stored and secret.encode() not in stored
    with site.database.open_read_session() as session:
        output = session.get(Output, 1)
        assert (output.target["url"], output.signing_secret) == (TARGET["url"], secret)


@on_sqlite
@pytest.mark.parametrize("is_replaced", [False, True], ids=["missing", "wrong"])
def test_workstation_raises_alarms_and_reports_missing_or_wrong_key(site, tmp_path, is_replaced):
    settings = site.settings.model_copy(update={"host": "0.0.0.0"})  # No socket is opened.
    site.post_json("outputs", name="VMS", target=TARGET)
    CredentialSyncWorker(settings).sync_and_create_thread()
    with site.database.begin_write_transaction() as session:
        session.get(Output, 1).failing_since = START_TIME - timedelta(days=1)
    (key_path := settings.data_dir / SECRET_KEY_FILENAME).unlink()
    if is_replaced:
        key_path.write_text(ensure_secret_key(tmp_path / "other").text)
    CredentialSyncWorker(settings).sync_and_create_thread()
    with closing((restarted := WorkstationFixture(site.settings)).database):
        restarted.replay_events(make_event(0))
        assert "drone" in [alarm["kind"] for alarm in restarted.list_items("alarms")]
        page = restarted.create_logged_in_client().get("/").text
        assert OUTPUTS_UNUSABLE_PROBLEM in page and CA_UNUSABLE_PROBLEM in page
        assert restarted.api.get("/api/v1/metrics").status_code == 200
        with restarted.database.open_read_session() as session:
            assert len(list_failing_outputs(session, START_TIME)) == 1
    assert key_path.exists() == is_replaced


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
def test_upgrade_encrypts_secrets_and_erases_their_plaintext(tmp_path, request, dialect):
    url = request.getfixturevalue("postgres").create_database() if dialect == "postgresql" else None
    settings = Settings(data_dir=tmp_path, database_url=url)
    insert = text(
        "INSERT INTO destinations (uid, name, target, signing_secret, filter, enabled, revision, "
        "followed_to) VALUES (:name, :name, :target, 'plaintext-secret', '{}', true, 0, 0)"
    )
    with closing(Database(settings.resolved_database_url)) as database:
        with database.write_engine.begin() as connection:
            if dialect == "sqlite":
                connection.exec_driver_sql("PRAGMA secure_delete = OFF")
            command.upgrade(create_alembic_config(connection), "0005")
            connection.execute(insert, {"name": "Kept", "target": json.dumps(TARGET)})
            connection.execute(insert, {"name": "Deleted", "target": json.dumps(["plaintext-token"] * 9000)})
        with database.write_engine.begin() as connection:
            connection.execute(text("DELETE FROM destinations WHERE name = 'Deleted'"))
    with closing(open_database(settings)) as database, database.open_read_session() as session:
        assert b"plaintext-" not in read_stored_secrets(database).encode() + read_data_directory(settings)
        assert session.execute(select(Output.target, Output.signing_secret)).one() == (
            TARGET,
            "plaintext-secret",
        )
        assert not session.scalar(select(SiteRecord.has_plaintext_secrets))


def test_ca_key_is_encrypted_and_plaintext_one_is_converted(tmp_path):
    certificate_pem, path = (
        CertificateStore(tmp_path).get_ca_certificate_pem(),
        tmp_path / "tls/authority.pem",
    )
    key = serialization.load_pem_private_key(path.read_bytes(), ensure_secret_key(tmp_path).text.encode())
    key_pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.write_bytes(certificate_pem.encode() + key_pem)
    (tmp_path / SECRET_KEY_FILENAME).unlink()
    for _ in range(2):
        assert CertificateStore(tmp_path).get_ca_certificate_pem() == certificate_pem
        assert b"BEGIN PRIVATE KEY" not in path.read_bytes()
    (tmp_path / SECRET_KEY_FILENAME).unlink()
    with pytest.raises(UserError, match=r"secret\.key is missing"):
        CertificateStore(tmp_path).get_ca_certificate_pem()


@on_sqlite
@pytest.mark.parametrize("ciphertext", ["output", "ca"])
def test_missing_key_is_not_replaced_while_ciphertext_exists(site, ciphertext):
    data_dir = site.settings.data_dir
    if ciphertext == "output":
        site.post_json("outputs", name="VMS", target=TARGET)
    else:
        CertificateStore(data_dir).get_ca_certificate_pem()
    (key_path := data_dir / SECRET_KEY_FILENAME).unlink()
    for arguments in (["secret-key"], ["backup", "-"]):
        result = CliRunner().invoke(app, [*arguments, "--data-dir", str(data_dir)])
        assert f"{key_path} is missing" in str(result.exception) and not result.stdout
    with closing((restarted := WorkstationFixture(site.settings)).database):
        response = restarted.api.post("/api/v1/outputs", json={"name": "Second", "target": TARGET})
    assert not key_path.exists()
    assert f"{key_path} is missing" in response.json()["detail"]
