"""The defining property of each classifier, checked with geomstats' metrics."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from spaces import (
    ESTIMATORS,
    MARGIN_ESTIMATORS,
    make_mrep_samples,
    make_spd_samples,
    make_sphere_samples,
)

import geomstats_msvm as gm

DATASETS = {
    "sphere": make_sphere_samples(24, 4),
    "spd": make_spd_samples(24, 3),
    "mreps": make_mrep_samples(24, 2),
}
parametrize_spaces = pytest.mark.parametrize("dataset", DATASETS.values(), ids=DATASETS)


@parametrize_spaces
def test_geodesic_mean_difference_control_points_are_frechet_means(dataset):
    space, X, y = dataset
    points = gm.GeodesicMeanDifference(space).fit(X, y).control_points_
    for label, point in enumerate(points):
        logs = space.metric.log(X[y == label], point)
        assert_allclose(logs.mean(axis=0), 0, atol=1e-6)


@parametrize_spaces
@pytest.mark.parametrize("estimator_class", MARGIN_ESTIMATORS[2:])
def test_predict_returns_class_of_nearest_control_point(dataset, estimator_class):
    space, X, y = dataset
    model = estimator_class(space, debias=False).fit(X, y)
    distances = [space.metric.dist(X, point) for point in model.control_points_]
    assert_array_equal(model.predict(X), np.argmin(distances, axis=0))


@parametrize_spaces
@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_default_classifiers_learn_and_return_valid_geodesic_points(
    dataset, estimator_class
):
    space, X, y = dataset
    model = estimator_class(space).fit(X, y)
    geodesic = model.separating_geodesic()
    assert model.score(X, y) > 0.7
    assert space.belongs(geodesic.points(geodesic.ends), atol=1e-8).all()


@parametrize_spaces
def test_manifold_classifier_mean_decisions_of_two_classes_split_the_decision(dataset):
    space, X, y = dataset
    model = gm.TangentDWD(space).fit(X, y)
    expected = np.outer(model.decision_function(X), [-0.5, 0.5])
    assert_allclose(model.mean_decisions(X), expected, atol=1e-12)
