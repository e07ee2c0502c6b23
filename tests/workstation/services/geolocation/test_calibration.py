"""Tests of camera calibration from two landmarks."""

import math

import numpy as np
import pymap3d
import pytest

from shared.errors import UserError
from skypicket.lab.simulation.camera import SimulatedCamera
from tests.support.geolocation import SITE_ORIGINS
from workstation.schemas.geolocation.poses import CalibrationRequest
from workstation.services.geolocation.calibration import calibrate_from_landmarks, project_landmarks

CAMERA = SimulatedCamera(1920, 1080, position=(0, 0, 6))


def make_calibration_request(
    camera=CAMERA,
    image_points=((10, 85), (90, 80)),
    distance_metres=300,
    origin=SITE_ORIGINS[0],
    noise_rng=None,
):
    landmarks = []
    for x, y in image_points:
        point = camera.unproject_pixel(
            x * camera.width / 100, y * camera.height / 100, camera.focal_length / distance_metres
        )
        if noise_rng:
            point, (x, y) = noise_rng.normal(point, 1), noise_rng.normal((x, y), 0.3)
        latitude, longitude, height = pymap3d.enu2geodetic(*point, *origin, 0)
        landmarks.append({"position": f"{latitude:.8f}, {longitude:.8f}", "height": height, "x": x, "y": y})
    return {"position": "{}, {}".format(*origin), "height": 6, "landmarks": landmarks}


def run_calibration(body):
    return calibrate_from_landmarks(project_landmarks(CalibrationRequest.model_validate(body)))


@pytest.mark.parametrize("origin", SITE_ORIGINS)
def test_calibration_recovers_heading_tilt_and_field_of_view(origin):
    rng = np.random.default_rng(0)
    for heading in (0, 359.9, *rng.uniform(0, 360, 3)):
        tilt, field_of_view = rng.uniform(-10, 35), rng.uniform(8, 110)
        angles = {"heading": heading, "tilt": tilt, "field_of_view": field_of_view}
        camera = SimulatedCamera(
            1920, 1080, position=(0, 0, 6), **{name: math.radians(angle) for name, angle in angles.items()}
        )
        image_points = [(rng.uniform(3, 30), rng.uniform(50, 97)), (rng.uniform(70, 97), rng.uniform(50, 97))]
        exact_result = run_calibration(make_calibration_request(camera, image_points, origin=origin))
        assert abs((exact_result.heading - heading + 180) % 360 - 180) < 0.02
        assert (exact_result.tilt, exact_result.field_of_view) == pytest.approx(
            (tilt, field_of_view), abs=0.02
        )
        noisy_result = run_calibration(
            make_calibration_request(camera, image_points, origin=origin, noise_rng=rng)
        )
        assert abs((noisy_result.heading - heading + 180) % 360 - 180) < 3 * noisy_result.pointing_error
        assert abs(noisy_result.tilt - tilt) < 3 * noisy_result.pointing_error


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"image_points": ((50, 80), (58, 82))}, "too close together"),
        ({"distance_metres": 3}, "within 5 m"),
        ({"distance_metres": 12}, "uncertain by"),
    ],
)
def test_calibration_rejects_ill_conditioned_landmarks(options, reason):
    with pytest.raises(UserError, match=reason):
        run_calibration(make_calibration_request(**options))


def test_calibration_rejects_inconsistent_landmarks():
    swapped, too_high = make_calibration_request(), make_calibration_request()
    first, second = swapped["landmarks"]
    first["position"], second["position"] = second["position"], first["position"]
    too_high["landmarks"][0]["height"] += 40
    for body in (swapped, too_high):
        with pytest.raises(UserError, match="No level camera"):
            run_calibration(body)
