"""The actions that backup and restore require of an administrator, for the banners of every page."""

from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from workstation.services.backup.credentials import build_unconfirmed_condition
from workstation.services.backup.key_copies import build_export_required_condition


class BackupNotices(NamedTuple):
    has_unconfirmed_credentials: bool
    is_key_export_required: bool


_NOTICES_QUERY = select(build_unconfirmed_condition(), build_export_required_condition())


def load_backup_notices(session: Session) -> BackupNotices:
    return BackupNotices(*map(bool, session.execute(_NOTICES_QUERY).one()))
