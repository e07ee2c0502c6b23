"""Store the site plan: an image, and two ground control points that georeference it."""

import hashlib
import io
import math
from collections.abc import Sequence
from datetime import datetime

import numpy as np
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from shared.errors import UserError
from workstation.db.models.geolocation import SitePlan
from workstation.errors import NotFoundError
from workstation.geodesy import geodetic_to_ecef
from workstation.schemas.authorization import Actor
from workstation.schemas.geolocation.site_plans import GroundControlPoint, SitePlanResponse
from workstation.services.audit import record_audit_entry
from workstation.services.geolocation.plausibility import list_camera_coordinates, raise_if_swapped

MAX_PLAN_PIXELS = 40_000_000
MIN_PLAN_SIDE_PIXELS = 32
MIN_CONTROL_POINT_SEPARATION = 0.1  # As a fraction of the plan's longer side.
CONTROL_POINT_DISTANCE_RANGE_METRES = (5, 100_000)
_IMAGE_FORMATS_BY_SIGNATURE = {
    b"\x89PNG\r\n\x1a\n": ("image/png", "png_pipe"),
    b"\xff\xd8\xff": ("image/jpeg", "jpeg_pipe"),
}


def parse_plan_image(image_bytes: bytes) -> SitePlan:
    """Validate an uploaded PNG or JPEG and return an unsaved `SitePlan`, or raise UserError.

    Decoding is slow, so call this outside a transaction.
    """
    import av
    import cv2

    signature = next(filter(image_bytes.startswith, _IMAGE_FORMATS_BY_SIGNATURE), None)
    if signature is None:
        raise UserError("A plan must be a PNG or JPEG image. Convert a PDF or a drawing first")
    media_type, demuxer = _IMAGE_FORMATS_BY_SIGNATURE[signature]
    invalid_image_error = UserError(
        f"The image is corrupt or has over {MAX_PLAN_PIXELS // 1_000_000} million pixels"
    )
    try:  # Unlike OpenCV, FFmpeg can reject an oversized image before allocating memory for it.
        with av.open(
            io.BytesIO(image_bytes), "r", format=demuxer, options={"max_pixels": str(MAX_PLAN_PIXELS)}
        ) as file:
            codec = file.streams.video[0].codec_context
            pixel_count = codec.width * codec.height
    except av.FFmpegError:
        raise invalid_image_error from None
    # OpenCV applies the EXIF orientation, as browsers do.
    image = (
        cv2.imdecode(np.frombuffer(image_bytes, np.uint8), 0) if 0 < pixel_count <= MAX_PLAN_PIXELS else None
    )
    if image is None:
        raise invalid_image_error
    height, width = image.shape
    if min(width, height) < MIN_PLAN_SIDE_PIXELS:
        raise UserError(
            f"The image is {width} by {height} pixels. Each side needs at least {MIN_PLAN_SIDE_PIXELS}"
        )
    sha256 = hashlib.sha256(image_bytes).hexdigest()
    return SitePlan(
        image=image_bytes,
        media_type=media_type,
        sha256=sha256,
        width=width,
        height=height,
        control_points=None,
    )


def get_site_plan(session: Session) -> SitePlan | None:
    return session.scalar(select(SitePlan))


def get_georeferenced_plan(session: Session) -> SitePlanResponse | None:
    plan = get_site_plan(session)
    return SitePlanResponse.from_row(plan) if plan and plan.control_points else None


def get_site_plan_or_raise(session: Session) -> SitePlan:
    if (plan := get_site_plan(session)) is None:
        raise NotFoundError("The site has no plan")
    return plan


def replace_site_plan(
    session: Session, *, plan: SitePlan, keep_control_points: bool | None, actor: Actor, now: datetime
) -> None:
    """Store `plan` instead of the current plan.

    With `keep_control_points` None, the current control points are kept if both images have the same size.
    """
    if old_plan := get_site_plan(session):
        has_same_size = (old_plan.width, old_plan.height) == (plan.width, plan.height)
        if has_same_size if keep_control_points is None else keep_control_points:
            plan.control_points = old_plan.control_points
    session.execute(delete(SitePlan))
    session.add(plan)
    record_audit_entry(
        session, actor=actor, action="plan.uploaded", detail=f"{plan.width} by {plan.height}", now=now
    )


def georeference_site_plan(
    session: Session, *, control_points: Sequence[GroundControlPoint], actor: Actor, now: datetime
) -> SitePlan:
    """Store two `control_points` on the plan and return it.

    Raise UserError if they are too close on the image, are swapped, or their ground distance is out of range.
    """
    plan, (first, second) = get_site_plan_or_raise(session), control_points
    distance_pixels = math.hypot((first.x - second.x) * plan.width, (first.y - second.y) * plan.height) / 100
    if distance_pixels < MIN_CONTROL_POINT_SEPARATION * max(plan.width, plan.height):
        raise UserError("The points are too close together on the plan. Choose them near opposite corners")
    for point in control_points:
        raise_if_swapped((point.latitude, point.longitude), list_camera_coordinates(session))
    distance_metres = math.dist(
        *(geodetic_to_ecef(point.latitude, point.longitude) for point in control_points)
    )
    if (
        not CONTROL_POINT_DISTANCE_RANGE_METRES[0]
        <= distance_metres
        <= CONTROL_POINT_DISTANCE_RANGE_METRES[1]
    ):
        raise UserError(f"The positions are {distance_metres:,.0f} m apart. They must be 5 m to 100 km apart")
    plan.control_points = [point.model_dump() for point in control_points]
    detail = " and ".join(f"{point.latitude:.6f}, {point.longitude:.6f}" for point in control_points)
    record_audit_entry(session, actor=actor, action="plan.anchored", detail=detail, now=now)
    return plan


def delete_site_plan(session: Session, *, actor: Actor, now: datetime) -> None:
    session.delete(get_site_plan_or_raise(session))
    record_audit_entry(session, actor=actor, action="plan.removed", now=now)
