"""The optional second factor of local accounts: time-based one-time passwords (TOTP, RFC 6238)."""

import base64
import hmac
import secrets
from collections.abc import Iterable
from datetime import datetime, timedelta

import segno
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from shared.errors import UserError
from workstation.db.models.accounts import LoginSession, SecondFactor, User, hash_token
from workstation.db.revocation_log import RevocationEntry, compute_fingerprint, record_revocation
from workstation.db.secret_key import SecretKeyError
from workstation.errors import ConflictError
from workstation.schemas.authorization import Actor
from workstation.schemas.second_factor import SecondFactorEnrollmentResponse
from workstation.services.accounts.users import make_user_actor, raise_if_external_user
from workstation.services.audit import record_audit_entry
from workstation.services.formatting import format_duration

CODE_LENGTH = 6
TIME_STEP_SECONDS = 30
CHALLENGE_LIFETIME = timedelta(minutes=5)
MAX_FAILURES_WITHOUT_DELAY = 5
MAX_FAILURE_DELAY_MINUTES = 60
INCORRECT_CODE_MESSAGE = "The code is incorrect or has been used already."
CODE_STATE_COLUMNS = ("last_time_step", "failure_count", "failed_at")  # Those that `check_code` changes.


def find_second_factor(session: Session, user: User, *, is_confirmed: bool = True) -> SecondFactor | None:
    return session.scalar(select(SecondFactor).filter_by(user_id=user.id, is_confirmed=is_confirmed))


def begin_enrollment(
    session: Session, *, user: User, site_name: str | None
) -> SecondFactorEnrollmentResponse:
    """Generate an unconfirmed secret. Raises ConflictError if `user` has a second factor or no password."""
    raise_if_external_user(user, "second factor")
    if find_second_factor(session, user):
        raise ConflictError("You already have a second factor. Remove it first")
    session.execute(delete(SecondFactor).filter_by(user_id=user.id))
    secret = base64.b32encode(secrets.token_bytes(20)).decode()
    session.add(SecondFactor(user_id=user.id, secret=secret))
    # A colon separates the issuer from the account name.
    account_name, issuer = (text.replace(":", " ") for text in (user.name, site_name or "Skypicket"))
    uri = _create_totp(secret).get_provisioning_uri(account_name, issuer)
    qr_code = segno.make_qr(uri).svg_inline(scale=4, light="#fff", title="QR code")
    return SecondFactorEnrollmentResponse(key=secret, uri=uri, qr_code=qr_code)


def confirm_enrollment(session: Session, *, user: User, code: str, session_token: str, now: datetime) -> None:
    """Require the enrolled secret from now on, and revoke every session of `user` but `session_token`.

    Raises UserError if `code` is wrong, and ConflictError if no enrolment has begun.
    """
    if (factor := find_second_factor(session, user, is_confirmed=False)) is None:
        raise ConflictError("No second factor is being set up")
    if (time_step := _find_time_step(factor, code, now)) is None:
        raise UserError("The code is incorrect. Check the clocks of the phone and the workstation")
    factor.is_confirmed, factor.last_time_step = True, time_step
    record_revocation("second_factor_added", _get_credential_name(user), str(time_step))
    session.execute(
        delete(LoginSession)
        .filter_by(user_id=user.id)
        .where(LoginSession.token_hash != hash_token(session_token))
    )
    record_audit_entry(session, actor=make_user_actor(user), action="user.second_factor_added", now=now)


def remove_second_factor(session: Session, *, user: User, actor: Actor, now: datetime) -> None:
    """Delete the second factor of `user`, if there is one."""
    if find_second_factor(session, user):
        record_revocation("second_factor_removed", _get_credential_name(user))
        record_audit_entry(
            session, actor=actor, action="user.second_factor_removed", detail=user.name, now=now
        )
    session.execute(delete(SecondFactor).filter_by(user_id=user.id))


def replay_second_factor_changes(session: Session, entries: Iterable[RevocationEntry]) -> list[str]:
    """Delete each restored second factor that `entries` show to be obsolete, and describe each loss."""
    details, last_entries = [], {entry.fingerprint: entry for entry in entries}
    for user in session.scalars(select(User)).all():
        if (entry := last_entries.get(compute_fingerprint(_get_credential_name(user)))) is None:
            continue
        factor = find_second_factor(session, user)
        if entry.action == "second_factor_added":
            # The code that confirmed the latest factor is later than every code of an earlier one.
            if factor and factor.last_time_step >= int(entry.value):
                continue
            details.append(f"User {user.name}: must add their second factor again")
        elif factor:
            details.append(f"User {user.name}: second factor removed")
        session.execute(delete(SecondFactor).filter_by(user_id=user.id))
    return details


def check_code(factor: SecondFactor, code: str, now: datetime) -> str | None:
    """Consume `code` and return None, or return the reason for its rejection. The caller must commit.

    The delay doubles with each failure past `MAX_FAILURES_WITHOUT_DELAY`, whatever the client's address.
    """
    if factor.failed_at and (excess_count := factor.failure_count - MAX_FAILURES_WITHOUT_DELAY) >= 0:
        delay = timedelta(minutes=min(2**excess_count, MAX_FAILURE_DELAY_MINUTES))
        if timedelta() < (remaining := factor.failed_at + delay - now) <= delay:
            return f"Too many incorrect codes. Wait {format_duration(remaining.total_seconds())}."
    try:
        time_step = _find_time_step(factor, code, now)
    except SecretKeyError:
        return "Codes cannot be checked, because secret.key is missing or is another key."
    if time_step is None:
        factor.failure_count, factor.failed_at = factor.failure_count + 1, now
        return INCORRECT_CODE_MESSAGE
    factor.failure_count, factor.last_time_step = 0, time_step
    return None


def issue_challenge(user: User, now: datetime) -> str:
    """Return a token that proves for `CHALLENGE_LIFETIME` that the password of `user` was verified."""
    return _sign_challenge(user, str(int((now + CHALLENGE_LIFETIME).timestamp())))


def is_challenge_valid(user: User, challenge: str, now: datetime) -> bool:
    expires_at = challenge.partition(".")[0]
    return (
        challenge.isascii()
        and hmac.compare_digest(challenge, _sign_challenge(user, expires_at))
        and now.timestamp() < int(expires_at)
    )


def _get_credential_name(user: User) -> str:
    """Return the name of the second factor in the revocation log. It survives a change of password."""
    return f"second factor {user.name} {user.created_at.timestamp()}"


def _sign_challenge(user: User, expires_at: str) -> str:
    # The key differs from that of device tokens, so that neither can stand in for the other.
    key = f"challenge {user.password_hash}".encode()
    return f"{expires_at}.{hmac.digest(key, expires_at.encode(), 'sha256').hex()}"


def _create_totp(secret: str) -> TOTP:
    return TOTP(base64.b32decode(secret), CODE_LENGTH, SHA1(), TIME_STEP_SECONDS)


def _find_time_step(factor: SecondFactor, code: str, now: datetime) -> int | None:
    """Return the unused time step, within one of the current step, whose code is `code`; or None."""
    totp, current_step = _create_totp(factor.secret), int(now.timestamp()) // TIME_STEP_SECONDS
    digits = "".join(code.split()).encode(errors="replace")
    for time_step in range(max(current_step - 1, factor.last_time_step + 1), current_step + 2):
        if hmac.compare_digest(totp.generate(time_step * TIME_STEP_SECONDS), digits):
            return time_step
    return None
