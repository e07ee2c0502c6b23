"""ORM models of outputs and their deliveries, and of the leases and metric totals that workers share."""

from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import JSON, ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from shared.messages import generate_id
from workstation.db.base import AUTOINCREMENT_TABLE_OPTIONS, Base, BaseCredential, BaseWithId
from workstation.db.encrypted_columns import EncryptedJson, EncryptedText
from workstation.db.models.changes import AlarmChange


class Output(BaseCredential):
    """An external receiver of alarm notifications.

    `target` and `signing_secret` contain secrets, which must not reach a log or a page.
    """

    __tablename__ = "destinations"
    __table_args__ = (AUTOINCREMENT_TABLE_OPTIONS,)

    uid: Mapped[str] = mapped_column(default=generate_id)  # Unique across sites.
    name: Mapped[str] = mapped_column(unique=True)
    target: Mapped[dict[str, Any]] = mapped_column(EncryptedJson)
    signing_secret: Mapped[str] = mapped_column(EncryptedText)
    filter: Mapped[dict[str, Any]] = mapped_column(JSON)
    enabled: Mapped[bool] = mapped_column(default=True)
    revision: Mapped[int] = mapped_column(default=0)  # Incremented by every administrator action.
    # Every alarm change up to this number has been queued or filtered out.
    change_cursor: Mapped[int] = mapped_column("followed_to")
    problem: Mapped[str | None]  # The last failure's description; None while deliveries succeed.
    failing_since: Mapped[datetime | None]
    delivered_at: Mapped[datetime | None]


class OutputProgress(NamedTuple):
    """The columns of an `Output` that the dispatcher polls to detect new work."""

    id: int
    revision: int
    change_cursor: int


class Delivery(BaseWithId):
    """One notification for one output: a queue entry while `state` is "waiting", then a log entry."""

    __tablename__ = "deliveries"
    __table_args__ = (Index(None, "destination_id", "state", "id"), AUTOINCREMENT_TABLE_OPTIONS)

    output_id: Mapped[int] = mapped_column(
        "destination_id", ForeignKey("destinations.id", ondelete="CASCADE")
    )
    change_number: Mapped[int | None] = mapped_column(
        ForeignKey("changes.number", ondelete="CASCADE"), index=True
    )
    advisory_id: Mapped[int | None]  # No foreign key: the log entry outlives the advisory.
    uid: Mapped[str] = mapped_column(default=generate_id)
    # A `NotificationType`, "advisory", "test", or "status" for the result of a channel's periodic refresh.
    notification_type: Mapped[str] = mapped_column("what")
    queued_at: Mapped[datetime]
    state: Mapped[str] = mapped_column(default="waiting")
    attempts: Mapped[int] = mapped_column(default=0)
    rejection_count: Mapped[int] = mapped_column("refusals", default=0)
    attempted_at: Mapped[datetime | None]
    detail: Mapped[str | None]
    http_status: Mapped[int | None]  # Set if the receiver rejected the last attempt.

    change: Mapped[AlarmChange | None] = relationship(lazy="selectin")


class LeaderLeaseRecord(BaseWithId):
    """The lease of one singleton job, such as output delivery or retention.

    `workers.leader_election` keeps one row per job; `id` is the `SingletonJob` value.
    """

    __tablename__ = "sending_lease"

    token: Mapped[str | None]


class MetricTotal(Base):
    """An ingest counter that `workers.monitoring` sums over the processes that share a port."""

    __tablename__ = "metric_totals"

    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[float]
