"""The offsets of `debias` never move a boundary as far as a class's mean."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from spaces import ESTIMATORS

import geomstats_msvm as gm
from geomstats_msvm.learning.offsets import limit_mean_offsets


@pytest.mark.parametrize("class_sizes", [(2, 3), (1, 4)])
@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_debias_with_five_samples_predicts_both_classes(estimator_class, class_sizes):
    y = np.repeat([0, 1], class_sizes)
    for seed in range(15):
        X = np.random.default_rng(seed).normal(size=(5, 2)) + y[:, None]
        assert set(estimator_class().fit(X, y).predict(X)) == {0, 1}, seed


def test_geodesic_mean_difference_assigns_each_class_mean_to_its_class():
    y = np.repeat(range(4), [1, 2, 2, 6])
    for seed in range(20):
        X = np.random.default_rng(seed).normal(size=(len(y), 3))
        model = gm.GeodesicMeanDifference().fit(X, y)
        assert model.predict(model.control_points_).tolist() == [0, 1, 2, 3], seed


def test_limit_mean_offsets_keeps_exact_correction_of_simplex():
    # With unit variance and no gap, the squared error of a mean is 1/n, and the squared
    # distance between two means is the sum of their errors.
    class_sizes = np.array([1, 4, 100])
    squared_errors = 1 / class_sizes
    mean_squared_dists = np.add.outer(squared_errors, squared_errors) * (1 - np.eye(3))
    limited_offsets = limit_mean_offsets(
        squared_errors, mean_squared_dists, class_sizes
    )
    assert_allclose(limited_offsets, squared_errors)
