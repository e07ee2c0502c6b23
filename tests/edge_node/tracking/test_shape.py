"""Tests of the silhouette measurements on synthetic spots."""

import numpy as np
import pytest

from edge_node.tracking.shape import measure_silhouettes


def measure_spot(centre, width, height, contrast=-80, previous=None):
    rows, columns = np.mgrid[:200, :200] + 0.5
    squared_radii = ((columns - centre.real) / width) ** 2 + ((rows - centre.imag) / height) ** 2
    luma = (150 + contrast * np.exp(-6 * squared_radii)).round().astype(np.uint8)
    detection_error = 0.5 - 0.3j
    return measure_silhouettes(luma, [centre + detection_error], [width], [previous])[0]


@pytest.mark.parametrize("contrast", [-80, 80])
@pytest.mark.parametrize("side", [5, 40])
def test_wing_beat_changes_the_silhouette_and_translation_does_not(side, contrast):
    first = measure_spot(100 + 100j, side, 0.6 * side, contrast)
    translated = measure_spot(103.4 + 98.7j, side, 0.6 * side, contrast, first)
    deformed = measure_spot(100 + 100j, side, side, contrast, first)
    assert max(translated.measure_change(first)) < -0.5
    assert min(deformed.measure_change(first)[:3]) > 0


def test_silhouettes_of_different_scales_are_not_compared():
    first = measure_spot(100 + 100j, 20, 10)
    assert measure_spot(100 + 100j, 22, 11, previous=first).measure_change(first)
    assert measure_spot(100 + 100j, 40, 20, previous=first).measure_change(first) is None


def test_blank_corner_of_the_frame_gives_finite_values():
    (silhouette,) = measure_silhouettes(np.zeros((16, 16), np.uint8), [0j], [300], [None])
    assert np.isfinite([*silhouette.measure_change(silhouette), silhouette.clutter]).all()
