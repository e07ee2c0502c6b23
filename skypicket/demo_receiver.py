"""The demo's simulated ADS-B receiver, which reports the airliner in the demo's scene on loopback."""

import json
import math
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pymap3d
from sqlalchemy import select

from skypicket.lab.simulation.demo import DEMO_LOOP_SECONDS, DEMO_ORIGIN, plan_demo_flights
from skypicket.lab.simulation.flights import Route
from workstation.clock import get_utc_now
from workstation.db.database import open_database
from workstation.db.models.airspace import Receiver
from workstation.schemas.authorization import CONSOLE_ACTOR
from workstation.services.receivers.adsb import METRES_PER_FOOT, METRES_PER_SECOND_PER_KNOT
from workstation.services.receivers.management import create_receiver, update_receiver
from workstation.settings import Settings

DEMO_RECEIVER_NAME = "Simulated receiver"
RECEPTION_MARGIN_SECONDS = 30  # The airliner is received for this long before and after it is in view.


def get_airliner_route() -> Route:
    return next(
        flight.route for flight in plan_demo_flights(start_time=0) if flight.model.label == "airplane"
    )


def build_aircraft_json(route: Route, scene_time: float, timestamp: float) -> bytes:
    """Return the `aircraft.json` for `scene_time`, in seconds, whose `now` is the POSIX `timestamp`."""
    loop_time, aircraft = scene_time % DEMO_LOOP_SECONDS, []
    if route.times[0] - RECEPTION_MARGIN_SECONDS <= loop_time <= route.times[-1] + RECEPTION_MARGIN_SECONDS:
        latitude, longitude, altitude = pymap3d.enu2geodetic(
            *route.get_position_at(loop_time), *DEMO_ORIGIN, 0
        )
        east, north, up = (route.waypoints[-1] - route.waypoints[0]) / (route.times[-1] - route.times[0])
        identity = {"hex": "f00001", "flight": "DEMO123", "category": "A3", "seen_pos": 0}
        position = {"lat": latitude, "lon": longitude, "alt_geom": altitude / METRES_PER_FOOT}
        velocity = {
            "gs": math.hypot(east, north) / METRES_PER_SECOND_PER_KNOT,
            "track": math.degrees(math.atan2(east, north)) % 360,
            "geom_rate": up * 60 / METRES_PER_FOOT,
        }
        aircraft.append(identity | position | velocity)
    return json.dumps({"now": timestamp, "aircraft": aircraft}, default=float).encode()


@contextmanager
def run_demo_receiver(settings: Settings, started_at: float) -> Iterator[None]:
    """Serve the receiver, and store its URL. `started_at` is the `time.monotonic()` of scene time 0."""
    route = get_airliner_route()

    class RequestHandler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response_only(200)  # Unlike `send_response`, it does not log the request.
            self.end_headers()
            self.wfile.write(build_aircraft_json(route, time.monotonic() - started_at, time.time()))

    with ThreadingHTTPServer(("127.0.0.1", 0), RequestHandler) as server:
        _store_receiver(settings, f"http://127.0.0.1:{server.server_port}/aircraft.json")
        threading.Thread(target=server.serve_forever, name="demo receiver", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def _store_receiver(settings: Settings, url: str) -> None:
    source, now = {"kind": "adsb", "url": url}, get_utc_now()
    with closing(open_database(settings)) as database, database.begin_write_transaction() as session:
        if receiver := session.scalar(select(Receiver).filter_by(name=DEMO_RECEIVER_NAME)):
            update_receiver(session, receiver, source=source, actor=CONSOLE_ACTOR, now=now)
        else:
            create_receiver(session, name=DEMO_RECEIVER_NAME, source=source, actor=CONSOLE_ACTOR, now=now)
