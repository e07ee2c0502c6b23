"""The encrypted connections of managed cameras, and the rules that keep their passwords write-only."""

from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from shared.definitions import CameraConnection
from shared.errors import UserError
from shared.sources import REDACTION_MARKER, get_origin, redact_source, split_login
from workstation.db.models.cameras import Camera, CameraConnectionRecord
from workstation.schemas.camera_definitions import ConnectionChanges


def find_connection(session: Session, camera_id: int) -> CameraConnection | None:
    """Return the stored connection, with its password. Raises SecretKeyError if it cannot be decrypted."""
    fields = session.scalar(select(CameraConnectionRecord.fields).filter_by(camera_id=camera_id))
    return CameraConnection.model_validate(fields) if fields else None


def store_connection(session: Session, camera_id: int, connection: CameraConnection | None) -> None:
    """Replace the camera's stored connection, or delete it if `connection` is None."""
    session.execute(delete(CameraConnectionRecord).filter_by(camera_id=camera_id))
    if connection:
        fields = connection.model_dump(mode="json")
        session.execute(insert(CameraConnectionRecord).values(camera_id=camera_id, fields=fields))


def has_stored_connection(session: Session, camera_id: int) -> bool:
    return bool(session.scalar(select(CameraConnectionRecord.camera_id).filter_by(camera_id=camera_id)))


def delete_node_connections(session: Session, node_id: int) -> None:
    """Delete the connections of the node's cameras, so that its next holder receives none of their logins."""
    camera_ids = select(Camera.id).filter_by(node_id=node_id)
    session.execute(delete(CameraConnectionRecord).where(CameraConnectionRecord.camera_id.in_(camera_ids)))


def has_connection_changes(changes: ConnectionChanges) -> bool:
    return not changes.model_fields_set.isdisjoint(ConnectionChanges.model_fields)


def merge_connection(stored: CameraConnection | None, changes: ConnectionChanges) -> CameraConnection:
    """Return `stored` with the fields that are set in `changes`.

    Raises UserError if the result has no source, or would send the stored password to another address.
    """
    fields = changes.model_dump(include=set(ConnectionChanges.model_fields), exclude_unset=True)
    fields = {
        name: value
        for name, value in fields.items()
        if value is not None or name not in ("source", "password")
    }
    if stored and fields.get("source") == redact_source(stored.source):
        del fields["source"]
    if "source" in fields:
        fields["source"], username, password = split_login(fields["source"])
        if username:
            fields["username"] = username
        if password:
            fields["password"] = password
        if REDACTION_MARKER in fields["source"]:
            raise UserError(f"Replace {REDACTION_MARKER} in the source with the hidden value")
    elif stored is None:
        raise UserError("The source is required")
    merged_fields = (stored.model_dump() if stored else {}) | fields
    if not merged_fields.get("username"):
        if fields.get("password"):
            raise UserError("A password requires a user name")
        merged_fields["password"] = None
    try:
        connection = CameraConnection.model_validate(merged_fields)
    except ValueError:  # Every other field is already validated.
        raise UserError("The login in the source is too long, or has a control character") from None
    if (
        stored
        and connection.password
        and "password" not in fields
        and not _has_same_recipients(stored, connection)
    ):
        raise UserError(
            "Enter the password again: the stored one is never sent to a new address or certificate"
        )
    return connection


def describe_connection(connection: CameraConnection | None) -> dict[str, object]:
    """Return the fields of `connection` for the audit log, without its secrets."""
    if connection is None:
        return {}
    return connection.model_dump(exclude={"password"}) | {"source": redact_source(connection.source)}


def _has_same_recipients(stored: CameraConnection, connection: CameraConnection) -> bool:
    """Return True if `connection` sends its password only where `stored` does."""
    return (
        get_origin(connection.source) == get_origin(stored.source)
        and connection.onvif_address in (None, stored.onvif_address)
        and connection.tls_fingerprint in (None, stored.tls_fingerprint)
    )
