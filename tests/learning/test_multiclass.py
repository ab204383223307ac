"""One-vs-one is the two-class method on each pair."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.svm import SVC
from spaces import MARGIN_ESTIMATORS, make_gaussian_samples, make_spd_samples

import geomstats_msvm as gm

PAIRS = list(combinations(range(4), 2))


def compute_min_distances(pair_distances):
    """Return each class's minimum signed distance, from those of the class pairs.

    A pair's distances are positive for its second class.
    """
    n_samples = len(pair_distances[0])
    distances = np.full((n_samples, 4, 4), np.inf)
    for (first_class, second_class), values in zip(PAIRS, pair_distances, strict=True):
        distances[:, second_class, first_class] = values
        distances[:, first_class, second_class] = -values
    return distances.min(axis=2)


@pytest.mark.parametrize(("n_samples", "dim"), [(41, 3), (25, 60)])
def test_one_vs_one_tangent_svm_matches_svc(n_samples, dim):
    X, y = make_gaussian_samples(n_samples, dim, n_classes=4)
    svc = SVC(C=20, kernel="linear", tol=1e-10, decision_function_shape="ovo").fit(X, y)
    distances = -svc.decision_function(X) / np.linalg.norm(svc.coef_, axis=1)
    model = gm.TangentSVM(C=20, class_weight=None, debias=False, multi_class="ovo")
    actual = model.fit(X, y).decision_function(X)
    assert_allclose(actual, compute_min_distances(distances.T), atol=1e-4)


@pytest.mark.parametrize("estimator_class", MARGIN_ESTIMATORS[2:])
def test_pair_control_points_match_separate_two_class_fits(estimator_class):
    space, X, y = make_spd_samples(30, 3, 4)
    parameters = {"C": 2.0, "debias": False, "multi_class": "ovo", "tol": 1e-6}
    if estimator_class in (gm.ManifoldSVM, gm.ManifoldDWD):
        parameters["margin"] = 3.0
    model = estimator_class(space, **parameters).fit(X, y)
    pair_models = [
        estimator_class(space, **parameters).fit(
            X[np.isin(y, pair)], y[np.isin(y, pair)]
        )
        for pair in PAIRS
    ]
    pair_points = np.array([pair_model.control_points_ for pair_model in pair_models])
    assert_allclose(model.pair_control_points_, pair_points, atol=1e-4)
    expected = compute_min_distances(
        [pair_model.decision_function(X) for pair_model in pair_models]
    )
    assert_allclose(model.decision_function(X), expected, atol=1e-4)
    mean_point = gm.frechet_mean(space, pair_points[np.equal(PAIRS, 2)])
    assert_allclose(model.control_points_[2], mean_point, atol=1e-4)
    geodesic = model.separating_geodesic(3, 1)
    expected = pair_points[PAIRS.index((1, 3)), ::-1]
    assert_allclose(geodesic.points(geodesic.ends), expected, atol=1e-4)


@pytest.mark.parametrize("estimator_class", MARGIN_ESTIMATORS[2:])
def test_one_vs_one_default_tol_gives_accurate_decisions(estimator_class):
    space, X, y = make_spd_samples(60, 5, 3)
    actual = estimator_class(space, tol="auto").fit(X, y).decision_function(X)
    expected = estimator_class(space, tol=1e-8).fit(X, y).decision_function(X)
    assert_allclose(actual, expected, atol=1e-3 * expected.std())


@pytest.mark.parametrize("estimator_class", MARGIN_ESTIMATORS)
def test_separating_geodesic_crosses_pair_boundary_at_zero(estimator_class):
    X, y = make_gaussian_samples(33, 8, 3, class_separation=3.0)
    model = estimator_class().fit(X, y)
    geodesic = model.separating_geodesic(2, 0)
    assert geodesic.ends[0] < 0 < geodesic.ends[1]
    decisions = model.decision_function(X[y != 1])
    # Far from class 1, the minimum distance of class 0 is that to class 2.
    assert np.mean(np.isclose(decisions[:, 0], geodesic.project(X[y != 1]))) > 0.5
    assert np.all(decisions[:, 0] <= geodesic.project(X[y != 1]) + 1e-9)


@pytest.mark.parametrize(
    "model",
    [estimator_class() for estimator_class in MARGIN_ESTIMATORS]
    + [
        estimator_class(multi_class="joint")
        for estimator_class in MARGIN_ESTIMATORS[1::2]
    ],
    ids=str,
)
def test_debias_keeps_small_class_accurate_in_high_dimension(model):
    X, y = make_gaussian_samples(150, 3000, 3, class_separation=0.22)
    train_indices = np.concatenate([np.arange(9), np.flatnonzero(y[:48] > 0)[6:]])
    model.fit(X[train_indices], y[train_indices])
    assert model.score(X[48:], y[48:]) > 0.9


@pytest.mark.parametrize("estimator_class", MARGIN_ESTIMATORS)
def test_distant_class_neither_lowers_C_nor_counts_as_strays(estimator_class):
    X, y = make_gaussian_samples(600, 4, 3, class_separation=2.0)
    X[y == 2] += 1e4
    nearby_indices = np.flatnonzero(y[:60] < 2)
    train_indices = np.concatenate([nearby_indices, [2, 5, 8]])
    model = estimator_class().fit(X[train_indices], y[train_indices])
    assert (
        model.C_ > estimator_class().fit(X[nearby_indices], y[nearby_indices]).C_ / 10
    )
    assert np.all(model.sample_weight_ == 1)
    assert model.score(X[y == 2], y[y == 2]) == 1


def test_refit_with_two_classes_removes_pair_control_points():
    X, y = make_gaussian_samples(12, 3, 3)
    model = gm.ManifoldDWD().fit(X, y)
    assert (model.offsets_.shape, model.margin_.shape) == ((3, 2), (3,))
    assert not hasattr(model.fit(X, y > 0), "pair_control_points_")


@pytest.mark.parametrize("estimator_class", MARGIN_ESTIMATORS)
def test_predict_equals_argmax_of_decisions_when_no_class_wins_all_pairs(
    estimator_class,
):
    X, y = make_gaussian_samples(2000, 3, 7, class_separation=0.5)
    model = estimator_class().fit(X[:42], y[:42])
    decisions = model.decision_function(X)
    assert 0 < np.mean(decisions.max(axis=1) < 0) < 1
    assert np.array_equal(model.predict(X), decisions.argmax(axis=1))
