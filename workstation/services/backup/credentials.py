"""Credentials after a restore: sessions end, logged revocations are repeated, and the rest await review."""

from collections.abc import Collection, Mapping
from datetime import datetime
from pathlib import Path

from sqlalchemy import ColumnElement, delete, exists, or_, select, true, update
from sqlalchemy.orm import Session

from workstation.db.models.accounts import ApiKey, LoginSession, User
from workstation.db.models.cameras import Node
from workstation.db.models.outputs import Output
from workstation.db.models.single_sign_on import IdentityProvider
from workstation.db.revocation_log import RevocationEntry, compute_fingerprint, read_revocations
from workstation.schemas.authorization import CONSOLE_ACTOR, Actor
from workstation.schemas.credentials import CredentialKind, UnconfirmedCredentialResponse
from workstation.services.accounts.second_factor import replay_second_factor_changes
from workstation.services.audit import record_audit_entry
from workstation.services.cameras.connections import delete_node_connections
from workstation.services.nodes import decommission_node, list_active_nodes

REVOCATION_KEPT_ACTION = "site.revocation_kept"

# Each kind's model, and the condition for a row that has access.
_CREDENTIAL_TABLES: dict[CredentialKind, tuple[type[User | ApiKey | Node | Output], ColumnElement[bool]]] = {
    "people": (User, true()),
    "keys": (ApiKey, ApiKey.revoked_at.is_(None)),
    "nodes": (Node, Node.removed_at.is_(None)),
    "outputs": (Output, true()),
}


def reset_restored_credentials(session: Session, *, data_dir: Path, now: datetime) -> None:
    """Revoke what is known to be revoked in a restored site, and mark its other credentials unconfirmed."""
    session.execute(delete(LoginSession))
    entries = list(read_revocations())
    revoked = {entry.fingerprint for entry in entries if entry.action == "revoked"}
    details = _replay_user_changes(session, entries) + replay_second_factor_changes(session, entries)
    for key in session.scalars(select(ApiKey).filter_by(revoked_at=None)).all():
        if compute_fingerprint(key.token_hash) in revoked:
            key.revoked_at = now
            details.append(f"API key {key.name}: revoked")
    for output in session.execute(select(Output.id, Output.uid, Output.name)).all():
        if compute_fingerprint(output.uid) in revoked:
            session.execute(delete(Output).filter_by(id=output.id))
            details.append(f"Output {output.name}: removed")
    if (provider_uid := session.scalar(select(IdentityProvider.uid))) and compute_fingerprint(
        provider_uid
    ) in revoked:
        session.execute(delete(IdentityProvider))
        details.append("Single sign-on: removed, since its settings have changed")
    details += _replay_node_revocations(session, entries, data_dir, now)
    for detail in details:
        record_audit_entry(
            session, actor=CONSOLE_ACTOR, action=REVOCATION_KEPT_ACTION, detail=detail, now=now
        )
    for model, has_access in _CREDENTIAL_TABLES.values():
        session.execute(update(model).where(has_access).values(awaits_confirmation=True))


def _replay_user_changes(session: Session, entries: list[RevocationEntry]) -> list[str]:
    """Apply `entries` to the users in order, and return a description of each changed user."""
    details = []
    for user in session.scalars(select(User)).all():
        password_hash, role, is_revoked = user.password_hash, user.role, False
        is_disabled = user.is_disabled
        # Earlier hashes still match: a logged change may have been rolled back.
        fingerprints = {compute_fingerprint(password_hash)}
        for entry in entries:
            if entry.fingerprint in fingerprints:
                is_revoked |= entry.action == "revoked"
                is_disabled = {"disabled": True, "enabled": False}.get(entry.action, is_disabled)
                role = entry.value if entry.action == "role_changed" else role
                if entry.action == "password_changed":
                    password_hash = entry.value
                    fingerprints.add(compute_fingerprint(password_hash))
        if is_revoked:
            session.execute(delete(User).filter_by(id=user.id))
            details.append(f"User {user.name}: removed")
        elif (password_hash, role, is_disabled) != (user.password_hash, user.role, user.is_disabled):
            details.append(
                f"User {user.name}: has the latest password and role" + ", and is disabled" * is_disabled
            )
            is_first_password = user.must_change_password and password_hash == user.password_hash
            changes = {
                "password_hash": password_hash,
                "role": role,
                "is_disabled": is_disabled,
                "must_change_password": is_first_password,
            }
            # A statement bypasses the ORM events, which would log these changes again.
            session.execute(update(User).filter_by(id=user.id).values(changes))
    return details


def _replay_node_revocations(
    session: Session, entries: list[RevocationEntry], data_dir: Path, now: datetime
) -> list[str]:
    """Delete the revoked broker passwords, and return a description of each.

    A node that was then added again stays in service, so that its silence raises an alarm.
    """
    details = []
    last_indexes = {(entry.action, entry.fingerprint): index for index, entry in enumerate(entries)}
    node_ids = {node.name: node.id for node in list_active_nodes(session)}
    for path in sorted(data_dir.glob("broker/*.password")):
        name, password = path.stem, path.read_text(encoding="utf-8", errors="replace").strip()
        if (revoked_index := last_indexes.get(("revoked", compute_fingerprint(password)))) is None:
            continue
        path.unlink()
        if last_indexes.get(("node_added", compute_fingerprint(name)), -1) > revoked_index:
            if name in node_ids:
                delete_node_connections(session, node_ids[name])
            details.append(
                f"Node {name}: its credentials were replaced, so it needs a new configuration file"
            )
            continue
        if name in node_ids:
            decommission_node(session, node_id=node_ids[name], provisioner=None, actor=CONSOLE_ACTOR, now=now)
        details.append(f"Node {name}: revoked")
    return details


def list_unconfirmed_credentials(session: Session) -> list[UnconfirmedCredentialResponse]:
    """Return the credentials that have access and await confirmation, by kind and name."""
    return [
        UnconfirmedCredentialResponse(kind=kind, id=row_id, name=name)
        for kind, (model, has_access) in _CREDENTIAL_TABLES.items()
        for row_id, name in session.execute(
            select(model.id, model.name).where(has_access, model.awaits_confirmation).order_by(model.name)
        )
    ]


def build_unconfirmed_condition() -> ColumnElement[bool]:
    """Return an SQL condition that is true while any credential awaits confirmation."""
    return or_(
        *(
            exists().where(has_access, model.awaits_confirmation)
            for model, has_access in _CREDENTIAL_TABLES.values()
        )
    )


def confirm_credentials(
    session: Session, *, ids_by_kind: Mapping[str, Collection[int]], actor: Actor, now: datetime
) -> None:
    """Confirm the unconfirmed credentials among `ids_by_kind`. Other ids are ignored."""
    for credential in list_unconfirmed_credentials(session):
        if credential.id in ids_by_kind.get(credential.kind, ()):
            model, _ = _CREDENTIAL_TABLES[credential.kind]
            session.execute(update(model).filter_by(id=credential.id).values(awaits_confirmation=False))
            detail = f"{credential.name} ({credential.kind})"
            record_audit_entry(
                session, actor=actor, action="site.credential_confirmed", detail=detail, now=now
            )
