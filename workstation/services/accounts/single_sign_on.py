"""The settings and health of single sign-on, and the accounts that it creates.

A login session is independent of the provider once it exists, so an outage silences no open page.
"""

from datetime import datetime, timedelta
from functools import partial

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from shared.errors import UserError
from workstation.db.database import Database
from workstation.db.errors import suppress_refused_write
from workstation.db.models.accounts import LoginSession, User, hash_token
from workstation.db.models.single_sign_on import IdentityProvider
from workstation.db.revocation_log import is_logged_as_disabled
from workstation.db.secret_key import SecretKeyError
from workstation.errors import NotFoundError
from workstation.schemas.authorization import MAX_ACCOUNT_NAME_LENGTH, WORKSTATION_ACTOR, Actor
from workstation.schemas.single_sign_on import SingleSignOnRequest, SingleSignOnResponse, SingleSignOnSettings
from workstation.services.accounts.hashing import generate_token, hash_password
from workstation.services.accounts.login import record_login
from workstation.services.accounts.openid_connect import (
    ExternalIdentity,
    ProviderConfig,
    ProviderError,
    is_valid_ca,
)
from workstation.services.accounts.unstored_logins import UnstoredSession, get_unstored_logins
from workstation.services.accounts.users import assign_user_role, create_user, get_user_by_name_or_raise
from workstation.services.audit import record_audit_entry

PROVIDER_FAILURE_GRACE_PERIOD = timedelta(seconds=60)
MAX_AUDIT_DETAIL_LENGTH = 1000


def find_provider(session: Session) -> IdentityProvider | None:
    return session.scalar(select(IdentityProvider))


def get_provider_or_raise(session: Session) -> IdentityProvider:
    if (provider := find_provider(session)) is None:
        raise NotFoundError("Single sign-on is not configured")
    return provider


def get_provider_settings(provider: IdentityProvider) -> SingleSignOnSettings:
    return SingleSignOnSettings.model_construct(**provider.settings)


def build_provider_config(provider: IdentityProvider) -> ProviderConfig:
    """Return the settings with the client secret. Raises ProviderError if that cannot be decrypted."""
    try:
        return ProviderConfig(provider.uid, get_provider_settings(provider), provider.client_secret)
    except SecretKeyError:
        raise ProviderError("The client secret cannot be decrypted. Restore secret.key") from None


def load_provider_config(database: Database) -> ProviderConfig:
    """Return the current configuration. Raises NotFoundError or ProviderError."""
    with database.open_read_session() as session:
        return build_provider_config(get_provider_or_raise(session))


def build_provider_response(provider: IdentityProvider) -> SingleSignOnResponse:
    settings = get_provider_settings(provider)
    return SingleSignOnResponse(
        settings=settings,
        redirect_uri=settings.callback_url,
        problem=provider.problem,
        failing_since=provider.failing_since,
        checked_at=provider.checked_at,
    )


def save_provider(
    session: Session, request: SingleSignOnRequest, *, actor: Actor, now: datetime
) -> IdentityProvider:
    """Replace the settings, and apply their groups to existing users. Raises UserError for a bad `ca`."""
    if request.ca and not is_valid_ca(request.ca):
        raise UserError("The CA certificate must be in PEM format")
    settings, client_secret = request.model_dump(exclude={"client_secret"}), request.client_secret
    if previous := find_provider(session):
        # A kept secret must not be sent to another server.
        if all(previous.settings[name] == settings[name] for name in ("issuer", "client_id", "ca")):
            client_secret = client_secret or previous.client_secret
        session.delete(previous)
    session.add(provider := IdentityProvider(settings=settings, client_secret=client_secret or ""))
    session.flush()
    detail = request.model_dump_json(exclude={"client_secret", "ca"})
    record_audit_entry(session, actor=actor, action="site.single_sign_on_saved", detail=detail, now=now)
    for user in _list_external_users(session):
        _apply_group_roles(session, user, request, now)
    return provider


def delete_provider(session: Session, *, actor: Actor, now: datetime) -> None:
    """Turn single sign-on off, and revoke the sessions of its users. Raises NotFoundError if it is off."""
    session.delete(get_provider_or_raise(session))
    for user in _list_external_users(session):
        session.execute(delete(LoginSession).filter_by(user_id=user.id))
    record_audit_entry(session, actor=actor, action="site.single_sign_on_removed", now=now)


def record_provider_check(
    session: Session, *, provider_uid: str, problem: str | None, is_test: bool, now: datetime
) -> None:
    """Store the result of a check, unless the settings have been replaced. A test starts no fault."""
    if provider := session.scalar(select(IdentityProvider).filter_by(uid=provider_uid)):
        provider.problem, provider.checked_at = problem, now
        if problem is None:
            provider.failing_since = None
        elif not is_test:
            provider.failing_since = provider.failing_since or now


def find_failing_provider(session: Session, now: datetime) -> IdentityProvider | None:
    """Return the provider if it has been failing for at least `PROVIDER_FAILURE_GRACE_PERIOD`."""
    return session.scalar(
        select(IdentityProvider).where(IdentityProvider.failing_since <= now - PROVIDER_FAILURE_GRACE_PERIOD)
    )


def create_external_login_session(
    database: Database,
    config: ProviderConfig,
    identity: ExternalIdentity,
    *,
    address: str,
    browser: str | None,
    now: datetime,
) -> str:
    """Log `identity` in, creating its account on first use, and return the token for the session cookie.

    Raises UserError if no group grants a role, the name belongs to another account, or the user is disabled.
    If the database refuses the write, the login of an account that needs no change is kept in memory.
    """
    token = generate_token()
    write_login = partial(
        _record_external_login,
        config=config,
        identity=identity,
        unknown_password_hash=hash_password(generate_token()),
        token=token,
        address=address,
        browser=browser,
        now=now,
    )
    with suppress_refused_write():
        with database.begin_write_transaction() as session:
            rejection = write_login(session)
        if rejection:
            raise UserError(rejection)
        return token
    with database.open_read_session() as session:
        user = _find_external_user(session, config.settings, identity)
    if user is None or user.is_disabled or user.role != config.settings.select_role(identity.groups):
        raise UserError(
            "The database refuses writes, so only an enabled account with an unchanged role works"
        )
    unstored_logins = get_unstored_logins(database)
    with unstored_logins.lock:
        unstored_logins.sessions.append(UnstoredSession(hash_token(token), user, write_login))
    return token


def _record_external_login(
    session: Session,
    *,
    config: ProviderConfig,
    identity: ExternalIdentity,
    unknown_password_hash: str,
    token: str,
    address: str,
    browser: str | None,
    now: datetime,
) -> str | None:
    """Add the session `token` and return None, or audit and return the reason for refusing `identity`."""
    settings, name = config.settings, identity.name[:MAX_ACCOUNT_NAME_LENGTH]
    role = settings.select_role(identity.groups)

    def record_rejection(reason: str, audit_suffix: str = "") -> str:
        detail = f"{name}, from {address}: {reason}{audit_suffix}"[:MAX_AUDIT_DETAIL_LENGTH]
        record_audit_entry(
            session, actor=WORKSTATION_ACTOR, action="user.sign_in_refused", detail=detail, now=now
        )
        return reason

    if session.scalar(select(IdentityProvider.uid)) != config.uid:
        return record_rejection("The settings of single sign-on changed during the sign-in")
    user = _find_external_user(session, settings, identity)
    if user is None and role:
        try:
            create_user(
                session,
                name=name,
                role=role,
                password_hash=unknown_password_hash,
                actor=WORKSTATION_ACTOR,
                now=now,
            )
        except UserError as error:
            return record_rejection(str(error))
        user = get_user_by_name_or_raise(session, name)
        user.external_id = external_id = _get_external_id(settings, identity.subject)
        user.is_disabled = is_logged_as_disabled(external_id)
    if user:
        user.external_groups = identity.groups
        _apply_group_roles(session, user, settings, now)
    if not (user and role):
        return record_rejection(
            "None of the account's groups has a role here",
            f"; groups: {', '.join(identity.groups) or 'none'}",
        )
    if user.is_disabled:
        return record_rejection("The account is disabled")
    record_login(session, user=user, token=token, address=address, browser=browser, now=now)
    return None


def _find_external_user(
    session: Session, settings: SingleSignOnSettings, identity: ExternalIdentity
) -> User | None:
    """Match by issuer and subject only: a user who chooses their name or email could take over an account."""
    return session.scalar(select(User).filter_by(external_id=_get_external_id(settings, identity.subject)))


def _get_external_id(settings: SingleSignOnSettings, subject: str) -> str:
    return f"{settings.issuer.rstrip('/')} {subject}"


def _list_external_users(session: Session) -> list[User]:
    return list(session.scalars(select(User).where(User.external_id.is_not(None))))


def _apply_group_roles(session: Session, user: User, settings: SingleSignOnSettings, now: datetime) -> None:
    """Give `user` the role of their groups. Revoke their sessions if there is none, or the issuer differs."""
    role = settings.select_role(user.external_groups)
    if role is None or not (user.external_id or "").startswith(_get_external_id(settings, "")):
        session.execute(delete(LoginSession).filter_by(user_id=user.id))
    elif role != user.role:
        assign_user_role(session, user=user, role=role, actor=WORKSTATION_ACTOR, now=now)
