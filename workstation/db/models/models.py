"""ORM models of uploaded detection models and their comparisons."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from workstation.db.base import AUTOINCREMENT_TABLE_OPTIONS, BaseWithId


class ModelRecord(BaseWithId):
    """A model that can be rolled out. Its file is `models/SHA256.onnx` in the data directory."""

    __tablename__ = "models"
    __table_args__ = (AUTOINCREMENT_TABLE_OPTIONS,)

    name: Mapped[str] = mapped_column(unique=True)
    sha256: Mapped[str] = mapped_column(unique=True)
    size_bytes: Mapped[int]
    uploaded_at: Mapped[datetime]
    uploaded_by: Mapped[str]
    ancestor_hashes: Mapped[list[str]] = mapped_column(JSON, server_default="[]")  # Oldest first.


class ComparisonRecord(BaseWithId):
    """A replay of a model against a baseline. It has no foreign key, so that it outlives a deleted model."""

    __tablename__ = "model_comparisons"
    __table_args__ = (UniqueConstraint("model_sha256", "uid"),)

    model_sha256: Mapped[str]
    uid: Mapped[str]  # `ModelComparison.id`. A derived model inherits a comparison with the same value.
    report: Mapped[dict[str, Any]] = mapped_column(JSON)  # A `ModelComparison`.
    regression_count: Mapped[int] = mapped_column("lost_drone_count")
    overridden_at: Mapped[datetime | None]
    overridden_by: Mapped[str | None]
    override_reason: Mapped[str | None]
