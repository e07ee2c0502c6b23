"""Heartbeats of a node that accepts definitions and models, for a `WorkstationFixture`."""

from shared.messages import CameraStatus, Heartbeat, ModelStatus
from workstation.services.cameras.definitions import build_definition_commands
from workstation.services.models.rollout import build_model_commands

OWN_MODEL_HASH = "0" * 64


def send_heartbeat(site, *statuses, node="mast", **model_fields):
    model = ModelStatus(**{"sha256": OWN_MODEL_HASH} | model_fields)
    site.ingest_messages(
        Heartbeat(sent_at=site.now, cameras=statuses, version="0.2.0", model=model), node=node
    )


def list_pending_definitions(site):
    with site.database.open_read_session() as session:
        return [commands.definitions[0] for _, commands in build_definition_commands(session, now=site.now)]


def make_applied_status(definition, **fields):
    """Return the status that a node reports once it has applied `definition`."""
    default_fields = {
        "name": definition.name,
        "uid": definition.uid,
        "area": definition.area,
        "state": "online" if definition.enabled else "ended",
        "disabled": not definition.enabled,
        "managed": True,
        "definition_revision": definition.revision,
    }
    return CameraStatus(**default_fields | fields)


def get_assignments(site):
    with site.database.open_read_session() as session:
        return {node: commands.model for node, commands in build_model_commands(session, now=site.now)}


def apply_assignments(site):
    for node, assignment in get_assignments(site).items():
        fields = {"sha256": assignment.sha256 or OWN_MODEL_HASH, "assigned": bool(assignment.sha256)}
        send_heartbeat(site, node=node, revision=assignment.revision, **fields)
