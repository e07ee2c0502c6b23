"""Password hashing, and generation of passwords and tokens."""

import secrets
import threading
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError

from shared.errors import UserError

MIN_PASSWORD_LENGTH = 10
MAX_PASSWORD_LENGTH = 256

_password_hasher = PasswordHasher()
_password_hash_lock = threading.Lock()  # One hash at a time: each takes 64 MB and CPU that alarms need.


def hash_password(password: str) -> str:
    """Return the Argon2 hash of `password`. Raises UserError if it is too short or too long."""
    if not MIN_PASSWORD_LENGTH <= len(password) <= MAX_PASSWORD_LENGTH:
        raise UserError(f"A password must have {MIN_PASSWORD_LENGTH} to {MAX_PASSWORD_LENGTH} characters")
    with _password_hash_lock:
        return _password_hasher.hash(password)


def verify_password(password: str, password_hash: str | None) -> bool:
    """Return True if `password` matches `password_hash`.

    If the hash is None, a dummy hash is verified, so that timing does not reveal which accounts exist.
    """
    with _password_hash_lock:
        try:
            return _password_hasher.verify(password_hash or _get_dummy_password_hash(), password)
        except VerifyMismatchError:
            return False


@cache
def _get_dummy_password_hash() -> str:
    return _password_hasher.hash(generate_token())


def generate_password() -> str:
    """Return a random password with about 79 bits of entropy and no visually ambiguous characters."""
    alphabet = "abcdefghjkmnpqrstuvwxyz23456789"
    return "-".join("".join(secrets.choice(alphabet) for _ in range(4)) for _ in range(4))


def generate_token() -> str:
    """Return 256 random bits as URL-safe text."""
    return secrets.token_urlsafe(32)
