"""Stores and reads the receivers' recent reports. They are in the database, so every process has them."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

import numpy as np
import pymap3d
from sqlalchemy import delete, func, select, true
from sqlalchemy.orm import Session

from workstation.db.models.airspace import AircraftMatch, AirspaceReport, Receiver, ReceiverKind
from workstation.db.models.cameras import Camera
from workstation.db.models.detections import Track
from workstation.db.models.geolocation import CameraPoseRecord
from workstation.schemas.airspace import AircraftResponse, AirspaceResponse
from workstation.schemas.remote_id import RemoteIdBroadcast
from workstation.services.geolocation.poses import IS_CURRENT_POSE

REPORT_RETENTION = timedelta(minutes=2)
MAX_POLL_GAP = timedelta(seconds=10)  # A receiver that was not polled for longer may have missed reports.
MAX_DISPLAYED_REPORT_AGE = timedelta(seconds=15)
MAX_DISPLAYED_MATCH_AGE = timedelta(seconds=7)  # Allows for 5 s of clock skew and one event per second.
MAX_AIRCRAFT_DISTANCE_METRES = 30_000
MAX_AIRCRAFT_PER_POLL = 100
MAX_LISTED_REPORTS = 200  # A transmitter can invent any number of identifiers.


def store_reports(
    session: Session, receiver: Receiver, reports: Sequence[AirspaceReport], now: datetime
) -> None:
    """Add `reports` for `receiver`, and delete those that are not within `REPORT_RETENTION` of `now`.

    Of ADS-B reports, only those nearest to a placed camera are stored.
    """
    for report in _select_nearby_aircraft(session, reports) if receiver.kind == "adsb" else reports:
        report.receiver_id = receiver.id
        session.add(report)
    is_expired = ~AirspaceReport.time.between(now - REPORT_RETENTION, now + REPORT_RETENTION)
    session.execute(
        delete(AirspaceReport).filter_by(kind=receiver.kind).where(is_expired),
        execution_options={"synchronize_session": False},
    )


def _select_nearby_aircraft(session: Session, reports: Sequence[AirspaceReport]) -> list[AirspaceReport]:
    pose_query = select(CameraPoseRecord.latitude, CameraPoseRecord.longitude).where(IS_CURRENT_POSE)
    if not reports or not (camera_coordinates := session.execute(pose_query).all()):
        return []
    aircraft_points, camera_points = (
        np.array(pymap3d.geodetic2ecef(*np.array(coordinates).T, 0)).T
        for coordinates in ([(report.latitude, report.longitude) for report in reports], camera_coordinates)
    )
    distances = np.linalg.norm(aircraft_points[:, None] - camera_points, axis=2).min(axis=1)
    nearest_indices = np.argsort(distances)[:MAX_AIRCRAFT_PER_POLL]
    return [reports[index] for index in nearest_indices if distances[index] <= MAX_AIRCRAFT_DISTANCE_METRES]


def list_latest_reports(
    session: Session,
    kind: ReceiverKind,
    *,
    since: datetime,
    until: datetime,
    identifiers: Collection[str] | None = None,
) -> Sequence[AirspaceReport]:
    """Return the latest report in the interval for each identifier, preferring one with a position.

    Only `identifiers` are listed, if given. Beyond `MAX_LISTED_REPORTS`, the most often reported remain.
    """
    rank = func.row_number().over(
        partition_by=AirspaceReport.identifier,
        order_by=(AirspaceReport.latitude.is_(None), AirspaceReport.time.desc()),
    )
    report_count = func.count().over(partition_by=AirspaceReport.identifier)
    ranked = (
        select(AirspaceReport.id, rank.label("rank"), report_count.label("report_count"))
        .where(AirspaceReport.kind == kind, AirspaceReport.time.between(since, until))
        .where(true() if identifiers is None else AirspaceReport.identifier.in_(identifiers))
        .subquery()
    )
    query = select(AirspaceReport).join(ranked, ranked.c.id == AirspaceReport.id).where(ranked.c.rank == 1)
    query = query.order_by(ranked.c.report_count.desc(), AirspaceReport.identifier).limit(MAX_LISTED_REPORTS)
    return sorted(session.scalars(query), key=lambda report: report.identifier)


def load_current_airspace(session: Session, now: datetime) -> AirspaceResponse:
    """Return the aircraft and drones that were reported within `MAX_DISPLAYED_REPORT_AGE` of `now`."""
    since, until = now - MAX_DISPLAYED_REPORT_AGE, now + MAX_DISPLAYED_REPORT_AGE
    named_tracks = session.execute(
        select(AircraftMatch.address, Camera.name)
        .join(Track, Track.id == AircraftMatch.track_id)
        .join(Camera, Camera.id == Track.camera_id)
        .where(AircraftMatch.is_named, AircraftMatch.matched_at >= now - MAX_DISPLAYED_MATCH_AGE)
    ).all()
    stored_fields = AircraftResponse.model_fields.keys() - {"address", "seen_by"}
    return AirspaceResponse(
        aircraft=[
            AircraftResponse(
                address=report.identifier,
                seen_by=sorted({camera for address, camera in named_tracks if address == report.identifier}),
                **{name: getattr(report, name) for name in stored_fields},
            )
            for report in list_latest_reports(session, "adsb", since=since, until=until)
        ],
        drones=[
            RemoteIdBroadcast.from_row(report, [])
            for report in list_latest_reports(session, "remote_id", since=since, until=until)
        ],
    )
