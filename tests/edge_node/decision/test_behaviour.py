"""Tests of the invariances of the behaviour features."""

import numpy as np
import pytest

from edge_node.decision.behaviour import (
    BEHAVIOUR_FEATURE_COUNT,
    compute_behaviour_features,
    measure_wander,
    resample_spans,
)
from edge_node.decision.measurements import TrackSample


def make_samples(times, scale=1 + 0j):
    path = scale * (20 * np.sin(times) + 5j * times**2)
    samples = np.zeros((len(times), len(TrackSample._fields)))
    samples[:, :3] = np.column_stack([times, path.real, path.imag])
    samples[:, TrackSample._fields.index("longest_side")] = 8 * abs(scale)
    return samples


def compute_features(samples, end_time=8.0):
    return compute_behaviour_features(resample_spans(samples, np.array([end_time])))[0]


def test_features_do_not_depend_on_distance_direction_or_frame_rate():
    expected = compute_features(make_samples(np.linspace(0, 8, 8 * 60 + 1)))
    assert expected.shape == (BEHAVIOUR_FEATURE_COUNT,)
    assert compute_features(make_samples(np.linspace(0, 8, 8 * 60 + 1), 2 + 3j)) == pytest.approx(expected)
    assert compute_features(make_samples(np.linspace(0, 8, 8 * 10 + 1))) == pytest.approx(expected, abs=0.15)


def test_features_use_no_later_sample_and_none_before_a_long_gap():
    samples = make_samples(np.concatenate([np.arange(0, 3, 0.1), np.arange(5, 10, 0.1)]))
    times = samples[:, 0]
    assert compute_features(samples) == pytest.approx(compute_features(samples[(times > 4) & (times <= 8)]))


def test_single_sample_gives_finite_features():
    assert np.isfinite(compute_features(make_samples(np.array([8.0])))).all()


def test_object_that_is_fixed_in_the_image_does_not_wander():
    samples = make_samples(np.arange(0, 3, 0.1))
    assert measure_wander(resample_spans(samples, np.array([3.0]))) > 1
    samples[:, 3:5] = -samples[:, 1:3]
    assert measure_wander(resample_spans(samples, np.array([3.0]))) == pytest.approx(0, abs=1e-9)
