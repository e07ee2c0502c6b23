"""Subclasses of `UserError` that services raise. Their messages are shown to the user."""

from shared.errors import UserError


class NotFoundError(UserError):
    """The requested resource does not exist."""


class ConflictError(UserError):
    """The request conflicts with the current state, for example after another user's change."""
