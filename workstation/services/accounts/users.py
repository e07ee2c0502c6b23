"""User accounts. Callers hash passwords beforehand, so that no transaction waits for Argon2."""

from datetime import datetime

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from workstation.db.models.accounts import LoginSession, User
from workstation.errors import ConflictError, NotFoundError
from workstation.schemas.authorization import Actor, Role, parse_account_name
from workstation.services.accounts.names import normalize_username, raise_if_name_is_taken
from workstation.services.audit import diff_values, record_audit_entry


def find_user_by_name(session: Session, *, name: str) -> User | None:
    if not name.strip().isprintable():
        return None
    return session.scalar(select(User).filter_by(normalized_name=normalize_username(name)))


def get_user_by_name_or_raise(session: Session, name: str) -> User:
    if (user := find_user_by_name(session, name=name)) is None:
        raise NotFoundError(f"There is no user named {name!r}")
    return user


def get_user_or_raise(session: Session, user_id: int) -> User:
    if (user := session.get(User, user_id)) is None:
        raise NotFoundError("There is no such user")
    return user


def get_all_users(session: Session) -> list[User]:
    return list(session.scalars(select(User).order_by(User.normalized_name)))


def make_user_actor(user: User) -> Actor:
    return Actor(user.name, Role(user.role), "person")


def create_user(
    session: Session, *, name: str, role: Role, password_hash: str, actor: Actor, now: datetime
) -> None:
    """Create a user. Raises UserError if `name` is invalid, or ConflictError if it is in use."""
    name = parse_account_name(name)
    raise_if_name_is_taken(session, name)
    session.add(
        User(
            name=name,
            normalized_name=normalize_username(name),
            role=role.value,
            password_hash=password_hash,
            created_at=now,
        )
    )
    record_audit_entry(session, actor=actor, action="user.added", detail=f"{name} ({role.value})", now=now)


def set_user_password(
    session: Session, *, user: User, password_hash: str, actor: Actor, now: datetime
) -> None:
    """Replace the password and revoke all the user's sessions, since the old password may be compromised."""
    raise_if_external_user(user, "password")
    user.password_hash = password_hash
    user.must_change_password = False
    session.execute(delete(LoginSession).filter_by(user_id=user.id))
    record_audit_entry(session, actor=actor, action="user.password_changed", detail=user.name, now=now)


def set_user_role(session: Session, *, user: User, role: Role, actor: Actor, now: datetime) -> None:
    """Change the user's role. Raises ConflictError if that would leave no administrator."""
    raise_if_external_user(user, "role")
    if role is not Role.ADMINISTRATOR:
        _raise_if_last_administrator(session, user)
    assign_user_role(session, user=user, role=role, actor=actor, now=now)


def assign_user_role(session: Session, *, user: User, role: Role, actor: Actor, now: datetime) -> None:
    """Set and audit the user's role, without the checks of `set_user_role`."""
    changes = diff_values({"role": user.role}, {"role": role.value})
    user.role = role.value
    record_audit_entry(
        session,
        actor=actor,
        action="user.role_changed",
        detail=f"{user.name} ({role.value})",
        changes=changes,
        now=now,
    )


def set_user_disabled(
    session: Session, *, user: User, is_disabled: bool, actor: Actor, now: datetime
) -> None:
    """Disable the user and end their sessions, or enable them.

    Raises ConflictError for the last enabled administrator.
    """
    if not (changes := diff_values({"disabled": user.is_disabled}, {"disabled": is_disabled})):
        return
    if is_disabled:
        _raise_if_last_administrator(session, user)
        session.execute(delete(LoginSession).filter_by(user_id=user.id))
    user.is_disabled = is_disabled
    action = "user.disabled" if is_disabled else "user.enabled"
    record_audit_entry(session, actor=actor, action=action, detail=user.name, changes=changes, now=now)


def delete_user(session: Session, *, user: User, actor: Actor, now: datetime) -> None:
    """Delete the user and their sessions. Raises ConflictError for the last administrator.

    Alarms and the audit log retain the name.
    """
    _raise_if_last_administrator(session, user)
    session.execute(delete(LoginSession).filter_by(user_id=user.id))
    session.delete(user)
    record_audit_entry(session, actor=actor, action="user.removed", detail=user.name, now=now)


def raise_if_external_user(user: User, attribute: str) -> None:
    """Raise ConflictError if the provider of single sign-on manages the `attribute` of `user`."""
    if user.is_external:
        raise ConflictError(f"{user.name} uses single sign-on, so the provider manages their {attribute}")


def _raise_if_last_administrator(session: Session, user: User) -> None:
    """Only local accounts count, so that an administrator can sign in while the provider is down."""
    administrators = select(User).filter_by(
        role=Role.ADMINISTRATOR.value, external_id=None, is_disabled=False
    )
    if list(session.scalars(administrators)) == [user]:
        raise ConflictError(f"{user.name} is the only administrator with a password. Add another first")
