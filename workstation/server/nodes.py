"""Node provisioning for `skypicket nodes` and the Nodes page: credentials, configuration, audit entries."""

import os
from contextlib import closing, suppress
from pathlib import Path

from shared.errors import UserError
from shared.files import require_directory_owner, write_if_changed
from shared.topics import validate_node_id
from workstation.clock import get_utc_now
from workstation.db.database import open_database
from workstation.db.encrypted_columns import require_column_key
from workstation.db.revocation_log import record_revocation
from workstation.errors import ConflictError
from workstation.schemas.authorization import CONSOLE_ACTOR
from workstation.server.brokers.credentials import LOCAL_NODE_ID, BrokerCredentialStore
from workstation.server.network import LOOPBACK_ADDRESS, get_advertised_broker_address, uses_embedded_broker
from workstation.server.tls import CertificateStore
from workstation.services.nodes import decommission_node, list_active_nodes, register_node
from workstation.settings import Settings

NODE_CONFIG_TEMPLATE = """\
# Keep this file private: it contains the node's broker password.
node = "{node}"

[broker]
host = "{host}"
port = {port}
username = "{node}"
password = "{password}"
{ca_setting}

# Add cameras in the dashboard, or with one block each here.
# A source is an RTSP or HTTP URL, a device or a file.
# [[cameras]]
# name = "North fence"
# source = "rtsp://user:password@camera.example/stream"
"""
LOCAL_NODE_REMOVAL_MESSAGE = (
    f"The node {LOCAL_NODE_ID!r} is part of `skypicket run` and `skypicket demo`. To remove it, start the "
    "site with `skypicket workstation` instead, then remove it on the Nodes page"
)
LOCAL_ONLY_COMMENT = (
    "# This works only on the workstation's machine. Set SKYPICKET_HOST to accept remote nodes."
)


class SiteNodeProvisioner:
    """Issues and revokes node credentials for the site in `data_dir`. Implements `NodeProvisioner`."""

    def __init__(self, data_dir: Path, *, has_local_node: bool = False) -> None:
        self._has_local_node = has_local_node
        self._credential_store = BrokerCredentialStore(data_dir)
        self._certificates = CertificateStore(data_dir)
        self._address_file = data_dir / "broker" / "address"

    @property
    def has_address(self) -> bool:
        return self._address_file.exists()

    def save_broker_address(self, settings: Settings) -> None:
        """Persist the advertised broker address, for `nodes add` in a shell without the settings."""
        if address := get_advertised_broker_address(settings):
            write_if_changed(self._address_file, "{} {}\n".format(*address).encode())
        else:
            self._address_file.unlink(missing_ok=True)

    def issue_node_config(self, node_id: str) -> str:
        """Return the node's configuration file as TOML text, creating its password if it has none."""
        validate_new_node_id(node_id)
        record_revocation("node_added", node_id)
        if self.has_address:
            host, _, port = self._address_file.read_text(encoding="utf-8").strip().partition(" ")
            ca_setting = f'ca = """\n{self._certificates.get_ca_certificate_pem()}"""'
        else:
            host = LOOPBACK_ADDRESS
            port = str(self._credential_store.get_or_create_port())
            ca_setting = LOCAL_ONLY_COMMENT
        return NODE_CONFIG_TEMPLATE.format(
            node=node_id,
            host=host,
            port=port,
            password=self._credential_store.get_or_create_password(node_id),
            ca_setting=ca_setting,
        )

    def can_remove_node(self, node_id: str) -> bool:
        return not (node_id == LOCAL_NODE_ID and self._has_local_node)

    def revoke_credentials(self, node_id: str) -> None:
        """Delete the node's broker password, if it has one. Raise ConflictError for a running local node."""
        if not self.can_remove_node(node_id):
            raise ConflictError(LOCAL_NODE_REMOVAL_MESSAGE)
        with suppress(UserError):  # The command line has already revoked the password.
            _revoke_password(self._credential_store, node_id)


def _revoke_password(credential_store: BrokerCredentialStore, node_id: str) -> None:
    """Delete the password of `node_id`, and log that for a restore. Raise UserError if it has none."""
    password = credential_store.read_passwords().get(node_id)
    credential_store.revoke_node(node_id)
    if password:
        record_revocation("revoked", password)


def validate_new_node_id(node_id: str) -> None:
    """Raise UserError if `node_id` is invalid or reserved."""
    try:
        validate_node_id(node_id)
    except ValueError as error:
        raise UserError(f"Invalid node name {node_id!r}: {error}") from None
    if node_id.lower() == LOCAL_NODE_ID:
        raise UserError(f"The name {node_id!r} is reserved for the node that `skypicket run` starts")


def provision_node(settings: Settings, name: str) -> str:
    """Register the node and return its configuration as TOML text. An existing password is reused."""
    validate_new_node_id(name)
    if not (settings.mosquitto_dir or uses_embedded_broker(settings)):
        raise UserError("SKYPICKET_BROKER_HOST names an external broker: add the node's credentials there")
    require_directory_owner(settings.data_dir / "broker")
    provisioner = SiteNodeProvisioner(settings.data_dir)
    with closing(open_database(settings)) as database, database.begin_write_transaction() as session:
        if not provisioner.has_address:  # An address saved by the server takes precedence.
            provisioner.save_broker_address(settings)
        if provisioner.has_address:  # A new CA would create a new key.
            require_column_key(database.read_engine, settings.data_dir)
        register_node(session, name=name, actor=CONSOLE_ACTOR, now=get_utc_now())
        return provisioner.issue_node_config(name)


def provision_node_to_file(settings: Settings, name: str, config_path: Path) -> None:
    """Provision the node and write its configuration to the new file `config_path`, with mode 0600."""
    validate_new_node_id(name)
    # Create the file first, so that an unwritable `config_path` leaves no orphaned credentials.
    with open(
        config_path, "x", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600)
    ) as file:
        try:
            file.write(provision_node(settings, name))
        except BaseException:
            config_path.unlink()
            raise


def deprovision_node(settings: Settings, name: str) -> None:
    """Revoke the node's broker password and decommission it.

    Raises UserError if it has no password, or is the local node, which may be running in another process.
    """
    if name == LOCAL_NODE_ID:
        raise UserError(LOCAL_NODE_REMOVAL_MESSAGE)
    # Revoke first, so that a database outage cannot leave compromised credentials valid.
    _revoke_password(BrokerCredentialStore(settings.data_dir), name)
    with closing(open_database(settings)) as database, database.begin_write_transaction() as session:
        for node in list_active_nodes(session):
            if node.name == name:
                decommission_node(
                    session, node_id=node.id, provisioner=None, actor=CONSOLE_ACTOR, now=get_utc_now()
                )
