"""ORM models of camera poses, their refinements and the site plan."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, ForeignKey, LargeBinary, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from workstation.db.base import BaseWithId


class CameraPoseRecord(BaseWithId):
    """A camera pose and its validity interval. Replaced poses are retained, so past tracks never move."""

    __tablename__ = "placements"

    camera_id: Mapped[int] = mapped_column(ForeignKey("cameras.id"), index=True)
    since: Mapped[datetime]
    until: Mapped[datetime | None]  # When it was replaced or removed.
    turned_at: Mapped[datetime | None]  # When the camera's view changed, invalidating the heading.
    latitude: Mapped[float]
    longitude: Mapped[float]
    height: Mapped[float]
    heading: Mapped[float]
    tilt: Mapped[float]
    field_of_view: Mapped[float]
    pointing_error: Mapped[float]
    position_error: Mapped[float]
    ground_altitude: Mapped[float | None]


class RefinementRecord(BaseWithId):
    """The tracks that two cameras have shared, and the correction of their poses that these imply."""

    __tablename__ = "refinements"
    __table_args__ = (UniqueConstraint("first_pose_id", "second_pose_id"),)

    first_pose_id: Mapped[int] = mapped_column(ForeignKey("placements.id"))  # The lower id.
    second_pose_id: Mapped[int] = mapped_column(ForeignKey("placements.id"), index=True)
    sampled_until: Mapped[datetime]
    segments: Mapped[list[dict[str, Any]]] = mapped_column(JSON, deferred=True)
    # The mean and covariance of a `PairCorrection`. Null while the segments are insufficient.
    correction: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))
    flight_count: Mapped[int]


class SitePlan(BaseWithId):
    """The map's background image, in at most one row.

    It is stored in the database so that every process and every backup has it.
    """

    __tablename__ = "plans"

    image: Mapped[bytes] = mapped_column("picture", LargeBinary, deferred=True)
    media_type: Mapped[str]
    sha256: Mapped[str]
    width: Mapped[int]
    height: Mapped[int]
    control_points: Mapped[list[dict[str, Any]] | None] = mapped_column("anchors", JSON(none_as_null=True))
