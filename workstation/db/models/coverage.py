"""ORM models of the coverage plan and of planned cameras."""

from sqlalchemy import JSON
from sqlalchemy.orm import Mapped, mapped_column

from workstation.db.base import AUTOINCREMENT_TABLE_OPTIONS, BaseWithId


class CoveragePlanRecord(BaseWithId):
    """The site's `CoveragePlan`, in at most one row."""

    __tablename__ = "coverage_plans"

    drone_size: Mapped[float]
    drone_height: Mapped[float]
    perimeter: Mapped[list[dict[str, float]]] = mapped_column(JSON)


class PlannedCameraRecord(BaseWithId):
    """A camera that is not installed. Only the coverage page uses it."""

    __tablename__ = "planned_cameras"
    __table_args__ = (AUTOINCREMENT_TABLE_OPTIONS,)

    name: Mapped[str]
    latitude: Mapped[float]
    longitude: Mapped[float]
    height: Mapped[float]
    heading: Mapped[float]
    tilt: Mapped[float]
    field_of_view: Mapped[float]
    image_width: Mapped[int]
    image_height: Mapped[int]
