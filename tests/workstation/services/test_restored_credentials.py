"""Tests of encrypted backups, and of the credentials of a restored site."""

import io
import os
import shutil
from contextlib import closing

import pytest
from typer.testing import CliRunner

from shared.errors import UserError
from skypicket.cli import app
from tests.support.fleet import list_pending_definitions, send_heartbeat
from tests.support.images import make_left_half_zone
from tests.support.messages import START_TIME, make_event, make_heartbeat
from tests.support.workstation import USER_PASSWORD, WorkstationFixture, on_both_databases, on_sqlite
from workstation.db.database import open_database
from workstation.db.revocation_log import get_recovery_directory
from workstation.db.secret_key import ensure_secret_key
from workstation.server.accounts import add_user, create_key, reset_password, revoke_key
from workstation.server.brokers.credentials import BrokerCredentialStore
from workstation.server.nodes import deprovision_node, provision_node
from workstation.services.accounts.hashing import hash_password
from workstation.services.accounts.users import get_user_by_name_or_raise
from workstation.services.backup.create import write_backup
from workstation.services.backup.key_copies import is_key_exported
from workstation.services.backup.restore import restore_backup
from workstation.settings import Settings


def run_cli(*arguments, **options):
    return CliRunner().invoke(app, list(map(str, arguments)), **options)


def create_backup(site):
    write_backup(site.settings, file := io.BytesIO(), START_TIME)
    return file.getvalue()


def restore_site(backup, data_dir, **options):
    restore_backup(settings := Settings(data_dir=data_dir), io.BytesIO(backup), START_TIME, **options)
    return WorkstationFixture(settings)


def post_login(site, name, password=USER_PASSWORD):
    client = site.create_browser_client()
    return (
        client
        if client.post("/sign-in", data={"name": name, "password": password}).status_code == 303
        else None
    )


def list_unconfirmed(client):
    items = client.get("/api/v1/unconfirmed-credentials").json()["items"]
    return {item["name"]: item["id"] for item in items}


@on_both_databases
def test_restore_ends_sessions_keeps_revocations_and_lists_other_credentials(site, tmp_path):
    settings, browser = site.settings, site.create_logged_in_client()
    for name in ("Removed", "Demoted"):
        add_user(settings, name=name, role="administrator", password=USER_PASSWORD)
    leaked_key = create_key(settings, name="Leaked", role="administrator")
    for name in ("mast", "stolen", "replaced"):
        provision_node(settings, name)
    site.post_json("outputs", name="Former", target={"kind": "webhook", "url": "https://former.example/"})
    backup = create_backup(site)

    assert browser.delete("/api/v1/people/2").is_success and browser.delete("/api/v1/outputs/1").is_success
    assert browser.patch("/api/v1/people/3", json={"role": "operator"}).is_success
    reset_password(settings, name="Ana")
    new_password = reset_password(settings, name="Ana").password
    revoke_key(settings, name="Leaked")
    for name in ("stolen", "replaced"):
        deprovision_node(settings, name)
    provision_node(settings, "replaced")

    with closing((restored := restore_site(backup, tmp_path / "restored")).database):
        (old_browser := restored.create_browser_client()).cookies = browser.cookies
        assert old_browser.get("/api/v1/alarms").status_code == 401
        assert (
            old_browser.get("/api/v1/alarms", headers={"Authorization": f"Bearer {leaked_key}"}).status_code
            == 401
        )
        assert not post_login(restored, "Ana") and not post_login(restored, "Removed")
        assert post_login(restored, "Demoted").get("/credentials").status_code == 403
        assert BrokerCredentialStore(restored.settings.data_dir).read_passwords().keys() == {"mast"}
        administrator = post_login(restored, "Ana", new_password)
        assert list(list_unconfirmed(administrator)) == ["Ana", "Demoted", "Control room", "mast", "replaced"]


@on_sqlite
def test_rolled_back_password_change_does_not_hide_later_removal(site, tmp_path):
    browser = site.create_logged_in_client()
    add_user(site.settings, name="Removed", role="operator", password=USER_PASSWORD)
    backup = create_backup(site)
    with pytest.raises(OSError, match="commit failed"), site.database.begin_write_transaction() as session:
        get_user_by_name_or_raise(session, "Removed").password_hash = hash_password("never committed")
        session.flush()
        raise OSError("commit failed")
    assert browser.delete("/api/v1/people/2").is_success
    with closing((restored := restore_site(backup, tmp_path / "restored")).database):
        assert not post_login(restored, "Removed", "never committed") and not post_login(restored, "Removed")


@on_sqlite
def test_unconfirmed_node_raises_alarms_and_unconfirmed_key_only_reads(site, tmp_path):
    site.create_logged_in_client()
    provision_node(site.settings, "mast")
    with closing((restored := restore_site(create_backup(site), tmp_path / "restored")).database):
        restored.api.headers["Authorization"] = site.api.headers["Authorization"]
        restored.replay_events(make_event(0))
        assert restored.get_alarm()["kind"] == "drone"
        assert (
            "awaits confirmation"
            in restored.api.post("/api/v1/alarms/1/acknowledge", json={}).json()["detail"]
        )

        browser = post_login(restored, "Ana")
        assert (
            "restored from a backup" in browser.get("/").text and "mast" in browser.get("/credentials").text
        )
        for body in ({"keys": [1], "people": [99]}, {"people": [1], "nodes": [1]}):
            assert browser.post("/api/v1/unconfirmed-credentials/confirm", json=body).status_code == 204
            assert restored.api.patch("/api/v1/site", json={"name": "Restored"}).is_success
        assert list_unconfirmed(browser) == {} and "restored from a backup" not in browser.get("/").text


@on_sqlite
def test_node_that_was_replaced_after_the_backup_receives_no_camera_login(site, tmp_path):
    provision_node(site.settings, "mast")
    send_heartbeat(site)
    site.post_json("cameras", name="Gate", source="rtsp://admin:secret@camera.example/main")
    backup = create_backup(site)
    deprovision_node(site.settings, "mast")
    provision_node(site.settings, "mast")
    with closing((restored := restore_site(backup, tmp_path / "restored")).database):
        send_heartbeat(restored)
        assert [definition.connection for definition in list_pending_definitions(restored)] == [None]


@on_sqlite
def test_restore_keeps_private_zone_that_was_saved_after_backup(site, tmp_path):
    site.ingest_messages(make_heartbeat("Gate", uid="a"))
    backup, path = create_backup(site), "/api/v1/cameras/1/settings"
    body = {"version": "unset", "sensitivity": "normal", "zones": [make_left_half_zone("private")]}
    saved_zones = site.api.put(path, json=body).json()["zones"]
    with closing((restored := restore_site(backup, tmp_path / "restored")).database):
        assert restored.api.get(path).json()["zones"] == saved_zones


@on_sqlite
def test_modified_or_truncated_backup_restores_nothing(site, tmp_path):
    (site.settings.data_dir / "large").write_bytes(b"plaintext" + os.urandom(100_000))
    backup = create_backup(site)
    assert (
        b"plaintext" not in backup and ensure_secret_key(site.settings.data_dir).text.encode() not in backup
    )
    modified = backup[:50_000] + bytes([backup[50_000] ^ 1]) + backup[50_001:]
    for invalid_backup in (modified, backup[:50_000], backup[:60], backup[:-1], backup + b"\0"):
        with pytest.raises(UserError, match="truncated or modified"):
            restore_site(invalid_backup, tmp_path / "restored")
        assert not (tmp_path / "restored").exists()


@on_sqlite
def test_user_is_asked_to_keep_key_which_restores_on_another_machine(site, tmp_path):
    browser, options = site.create_logged_in_client(), ("--data-dir", site.settings.data_dir)
    site.post_json("outputs", name="VMS", target={"kind": "webhook", "url": "https://vms.example/"})
    result = run_cli("backup", "-", *options)
    assert "skypicket secret-key" in result.stderr and "skypicket secret-key" in browser.get("/").text
    (key_path := tmp_path / "key").write_text(run_cli("secret-key", *options).stdout)
    assert not run_cli("backup", "-", *options).stderr and "skypicket secret-key" not in browser.get("/").text
    unencrypted_backup = run_cli("backup", "-", "--no-encrypt", *options).stdout_bytes

    def run_restore(name, *arguments, backup=result.stdout_bytes, **cli_options):
        return run_cli("restore", "-", "--data-dir", tmp_path / name, *arguments, input=backup, **cli_options)

    shutil.rmtree(get_recovery_directory())
    assert "--key-file" in str(run_restore("a").exception)
    other_key = ensure_secret_key(tmp_path / "other").text
    assert "but this key is" in str(run_restore("a", env={"SKYPICKET_SECRET_KEY": other_key}).exception)
    assert "Control room" in run_restore("a", "--key-file", key_path).stdout
    assert run_restore("b", env={"SKYPICKET_SECRET_KEY": key_path.read_text()}).exit_code == 0
    assert run_restore("c", backup=unencrypted_backup).exit_code == 0
    for name in "abc":
        with closing((restored := WorkstationFixture(Settings(data_dir=tmp_path / name))).database):
            assert restored.list_items("outputs")[0]["address"].startswith("https://vms.example")
    assert "Control room" in run_cli("confirm-credentials", "--data-dir", tmp_path / "a").stdout
    assert not run_cli("confirm-credentials", "--data-dir", tmp_path / "a").stdout


@on_sqlite
@pytest.mark.parametrize("is_site_key", [True, False])
def test_restore_of_unencrypted_backup_records_only_site_key_as_exported(site, tmp_path, is_site_key):
    site_key, other_key = ensure_secret_key(site.settings.data_dir), ensure_secret_key(tmp_path / "other")
    (key_path := tmp_path / "key").write_text((site_key if is_site_key else other_key).text)
    backup = run_cli("backup", "-", "--no-encrypt", "--data-dir", site.settings.data_dir).stdout_bytes
    data_dir = tmp_path / "restored"
    result = run_cli("restore", "-", "--key-file", key_path, "--data-dir", data_dir, input=backup)
    assert result.exit_code == 0
    with (
        closing(open_database(Settings(data_dir=data_dir))) as database,
        database.open_read_session() as session,
    ):
        assert is_key_exported(session, site_key) == is_site_key
        assert not is_key_exported(session, other_key)
