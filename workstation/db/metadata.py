"""The metadata of all ORM models, for comparison with the migrated schema."""

from workstation.db.base import Base
from workstation.db.models import (  # noqa: F401
    accounts,
    advisories,
    airspace,
    alarms,
    audit,
    cameras,
    changes,
    coverage,
    detections,
    drops,
    evidence,
    geolocation,
    ingest,
    models,
    outputs,
    ptz,
    single_sign_on,
    site,
    suppressions,
)

metadata = Base.metadata
