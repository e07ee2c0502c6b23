"""Rotation of the site's certificate authority, for `skypicket rotate-ca`."""

from contextlib import closing
from pathlib import Path

from shared.files import require_directory_owner
from workstation.clock import get_utc_now
from workstation.db.database import open_database
from workstation.schemas.authorization import CONSOLE_ACTOR
from workstation.server.tls import CertificateStore
from workstation.services.audit import record_audit_entry
from workstation.settings import Settings


def rotate_site_ca(settings: Settings) -> Path:
    """Rotate the CA, and return the path of the certificate for browsers. The site may be running."""
    require_directory_owner(settings.data_dir / "tls")
    certificates, now = CertificateStore(settings.data_dir), get_utc_now()
    # The write lock also serialises concurrent rotations.
    with closing(open_database(settings)) as database, database.begin_write_transaction() as session:
        record_audit_entry(session, actor=CONSOLE_ACTOR, action="ca.rotated", now=now)
        certificates.rotate_ca(now)
    return certificates.ca_certificate_path
