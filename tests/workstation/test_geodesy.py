# ruff: noqa: RUF001
"""Tests of coordinate parsing."""

import random

import pytest

from shared.errors import UserError
from workstation.geodesy import parse_coordinates


@pytest.mark.parametrize(
    "text",
    [
        "51.5007, -0.1246",
        "51.5007,-0.1246",
        "\ufeff 51.5007\t-0.1246\r\n",
        "(+51.5007,\u00a0−0.1246)",
        "geo:51.5007,-0.1246",
        "51,5007; -0,1246",
        "51,5007, -0,1246",
        "51,5007 -0,1246",
        "51.5007° N, 0.1246° W",
        "0.1246w 51.5007n",
        "51°30'02.5\"N 0°07'28.6\"W",
        "51° 30′ 2,5″ N, 0° 7′ 28,6″ W",
        "N 51° 30.042' W 000° 07.476'",
        "51°30'02.5\", -0°07'28.6\"",
    ],
)
def test_parse_coordinates_accepts_common_formats(text):
    assert parse_coordinates(text) == pytest.approx((51.5007, -0.1246), abs=2e-5)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "51.5007",
        "51,5007",
        "51,50",
        "151.2, -33.9",
        "1, 181",
        "51N 2N",
        "2E 3W",
        "-51S 2E",
        "51 61 N 2 E",
        "51 30 0 7",
        "nan, 1",
        "1.5, 2.5, 30",
    ],
)
def test_parse_coordinates_rejects_ambiguous_or_invalid_text(text):
    with pytest.raises(UserError):
        parse_coordinates(text)


def test_parse_coordinates_returns_valid_range_or_raises_user_error():
    rng = random.Random(0)
    for _ in range(5000):
        try:
            latitude, longitude = parse_coordinates(
                "".join(rng.choices("0123456789,.-+ NSEW°';²٣", k=rng.randint(1, 12)))
            )
        except UserError:
            continue
        assert abs(latitude) <= 90
        assert abs(longitude) <= 180
