"""The start-up check of the secret key. Without the key, the workstation still raises alarms."""

import logging
from pathlib import Path

from sqlalchemy import select

from workstation.db.database import Database
from workstation.db.models.cameras import CameraConnectionRecord
from workstation.db.models.outputs import Output
from workstation.db.secret_key import SecretKeyError
from workstation.server.tls import CertificateStore

log = logging.getLogger(__name__)

_CAUSE_AND_REMEDY = "secret.key is missing or is another key. Restore it and restart the workstation."
OUTPUTS_UNUSABLE_PROBLEM = f"No output is notified of alarms: {_CAUSE_AND_REMEDY}"
CAMERAS_UNUSABLE_PROBLEM = f"Cameras that were added here cannot be changed: {_CAUSE_AND_REMEDY}"
CA_UNUSABLE_PROBLEM = f"Certificates cannot be renewed, and remote nodes cannot be added: {_CAUSE_AND_REMEDY}"


def list_secret_key_problems(database: Database, data_dir: Path) -> list[str]:
    """Log and return a message for each part of the site that the key in `data_dir` cannot decrypt."""
    problems = []
    try:
        with database.open_read_session() as session:
            session.scalars(select(Output.signing_secret)).all()
    except SecretKeyError as error:
        log.error("No output is notified of alarms. %s", error)
        problems.append(OUTPUTS_UNUSABLE_PROBLEM)
    try:
        with database.open_read_session() as session:
            session.scalars(select(CameraConnectionRecord.fields)).all()
    except SecretKeyError as error:
        log.error("Cameras that were added at the workstation cannot be changed. %s", error)
        problems.append(CAMERAS_UNUSABLE_PROBLEM)
    try:
        CertificateStore(data_dir).verify_secret_key()
    except SecretKeyError as error:
        log.error("Certificates cannot be renewed, and remote nodes cannot be added. %s", error)
        problems.append(CA_UNUSABLE_PROBLEM)
    return problems
