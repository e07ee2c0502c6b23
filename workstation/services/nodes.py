"""Provisioning and decommissioning of nodes."""

from datetime import datetime
from typing import Protocol

from sqlalchemy import select
from sqlalchemy.orm import Session

from shared.errors import UserError
from workstation.db.inserts import get_or_create_row
from workstation.db.models.cameras import Camera, Node
from workstation.errors import ConflictError, NotFoundError
from workstation.schemas.authorization import Actor
from workstation.services.audit import record_audit_entry
from workstation.services.cameras.connections import delete_node_connections
from workstation.services.cameras.heartbeats import retire_camera
from workstation.services.cameras.node_software import assign_default_model


class NodeProvisioner(Protocol):
    """Manages nodes' broker credentials. The server supplies one if it manages the broker."""

    def issue_node_config(self, node_id: str) -> str:
        """Return the node's configuration file, with credentials. Raises UserError for an invalid id."""

    def can_remove_node(self, node_id: str) -> bool:
        """Return False for a node that runs in the workstation's own process."""

    def revoke_credentials(self, node_id: str) -> None:
        """Revoke the node's credentials, if it has any."""


def list_active_nodes(session: Session) -> list[Node]:
    return list(session.scalars(select(Node).filter_by(removed_at=None).order_by(Node.name)))


def create_node(
    session: Session, *, name: str, provisioner: NodeProvisioner | None, actor: Actor, now: datetime
) -> str:
    """Provision a node and return the text of its configuration file.

    Raises UserError if there is no `provisioner`, and ConflictError if `name` is in use, ignoring case.
    """
    if provisioner is None:
        raise UserError("This workstation does not run the broker: add the node's credentials on the broker")
    if any(node.name.lower() == name.lower() for node in list_active_nodes(session)):
        raise ConflictError(f"There is already a node named {name!r}")
    config_text = provisioner.issue_node_config(name)
    register_node(session, name=name, actor=actor, now=now)
    return config_text


def register_node(session: Session, *, name: str, actor: Actor, now: datetime) -> None:
    """Put the node `name`, whose credentials have been issued, into service."""
    node = get_or_create_row(session, Node, name=name)
    if node.removed_at and node.software_version:  # Any other gets it with its first heartbeat.
        assign_default_model(session, node, now)
    if node.removed_at:  # It may have been removed before a removal deleted them.
        delete_node_connections(session, node.id)
    node.removed_at = None
    record_audit_entry(session, actor=actor, action="node.added", detail=name, now=now)


def decommission_node(
    session: Session, *, node_id: int, provisioner: NodeProvisioner | None, actor: Actor, now: datetime
) -> None:
    """Take the node and its cameras out of service, revoke its credentials and delete its cameras' logins.

    Its history is retained.
    """
    node = session.get(Node, node_id)
    if node is None or node.removed_at:
        raise NotFoundError("There is no such node")
    node.removed_at = now
    delete_node_connections(session, node.id)
    for camera in session.scalars(select(Camera).filter_by(node_id=node.id)):
        retire_camera(session, camera, now)
    record_audit_entry(session, actor=actor, action="node.removed", detail=node.name, now=now)
    if provisioner:
        provisioner.revoke_credentials(node.name)
