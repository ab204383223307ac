"""The default classifiers resist strays, duplicates and anisotropic noise."""

import warnings
import weakref
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from spaces import (
    ESTIMATORS,
    MARGIN_ESTIMATORS,
    make_gaussian_samples,
    make_mrep_samples,
    make_spd_samples,
)

import geomstats_msvm as gm
from geomstats_msvm.learning.point_sets import exclude_strays, validate_point_set


def make_landmark_samples(n_samples):
    rng = np.random.default_rng(0)
    y = np.arange(n_samples) % 2
    class_shapes = rng.normal(size=(6, 2)) + 0.05 * rng.normal(size=(2, 6, 2))
    X = class_shapes[y] + 0.05 * rng.normal(size=(n_samples, 6, 2))
    return gm.shape_space(6, 2), X, y


def make_euclidean_samples(n_samples):
    X, y = make_gaussian_samples(n_samples, 200, class_separation=0.3)
    return None, X, y


def make_entry_setter(value):
    def corrupt(point):
        point.flat[0] = value

    return corrupt


def mirror_landmarks(point):
    point[:, 0] *= -1


def swap_landmarks(point):
    point[[0, 3]] = point[[3, 0]]


def change_units(point):
    point *= 1e6


@pytest.mark.parametrize(
    ("make_samples", "corrupt"),
    [
        (make_euclidean_samples, make_entry_setter(9999)),
        (make_euclidean_samples, make_entry_setter(1e12)),
        (make_landmark_samples, mirror_landmarks),
        (make_landmark_samples, swap_landmarks),
        (partial(make_spd_samples, size=4, scale=1.0), change_units),
        (partial(make_mrep_samples, n_atoms=3), make_entry_setter(9999)),
    ],
)
@pytest.mark.parametrize("estimator_class", MARGIN_ESTIMATORS)
def test_fit_with_stray_matches_fit_without_it(estimator_class, make_samples, corrupt):
    space, X, y = make_samples(30)
    clean_model = estimator_class(space).fit(X[1:], y[1:])
    X_corrupted = X.copy()
    corrupt(X_corrupted[0])
    model = estimator_class(space).fit(X_corrupted, y)
    assert model.sample_weight_.tolist() == [0] + 29 * [1]
    decisions = clean_model.decision_function(X)
    assert_allclose(model.decision_function(X), decisions, atol=1e-3 * decisions.std())
    boundary_points = [
        model.separating_geodesic().points(0),
        clean_model.separating_geodesic().points(0),
    ]
    coordinates = gm.TangentCoordinates(space).fit(X).transform(boundary_points)
    assert_allclose(coordinates[0], coordinates[1], atol=1e-3)


def test_fit_excludes_sample_that_is_far_only_from_its_class():
    X, y = make_gaussian_samples(40, 10, class_separation=20.0)
    y[0] = 1
    assert gm.TangentDWD().fit(X, y).sample_weight_.tolist() == [0] + 39 * [1]


def test_fit_without_debias_keeps_every_sample():
    _, X, y = make_euclidean_samples(30)
    X[0, 0] = 9999
    assert np.all(gm.TangentDWD(C=1.0, debias=False).fit(X, y).sample_weight_ == 1)


@pytest.mark.parametrize("dim", [3, 300])
def test_fit_keeps_small_class_with_large_variance(dim):
    X = make_gaussian_samples(100, dim).X
    y = np.arange(100) < 10
    X[y] *= 20
    assert np.all(gm.TangentDWD().fit(X, y).sample_weight_ == 1)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_decision_function_is_invariant_to_scale_of_sample_weight(
    estimator_class, n_classes
):
    space, X, y = make_spd_samples(24, 3, n_classes)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    first_model = estimator_class(space).fit(X, y, sample_weight=1e-6 * weights)
    second_model = estimator_class(space).fit(X, y, sample_weight=1e4 * weights)
    assert_allclose(
        first_model.decision_function(X), second_model.decision_function(X), atol=1e-6
    )


@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_debias_is_unaffected_by_oversampling_with_duplicates(estimator_class):
    X, y = make_gaussian_samples(200, 4000, class_separation=0.17)
    train_indices = np.concatenate([np.tile([0, 2, 4, 6], 4), np.arange(1, 33, 2)])
    assert (
        estimator_class().fit(X[train_indices], y[train_indices]).score(X[40:], y[40:])
        > 0.9
    )


@pytest.mark.parametrize("estimator_class", MARGIN_ESTIMATORS)
def test_debias_ignores_variance_orthogonal_to_the_normal(estimator_class):
    X, y = make_gaussian_samples(400, 30, class_separation=0.0)
    X[:, 0] += 1.5 * y
    X[:, 1:3] *= np.where(y, 40, 15)[:, None]
    train_indices = np.concatenate([np.arange(0, 60, 2), np.arange(1, 21, 2)])
    biased_model = estimator_class(debias=False).fit(X[train_indices], y[train_indices])
    debiased_model = estimator_class(debias=True).fit(
        X[train_indices], y[train_indices]
    )
    debiased_accuracy = debiased_model.score(X[60:], y[60:])
    assert debiased_accuracy > biased_model.score(X[60:], y[60:]) - 0.02
    assert debiased_accuracy > 0.9


@pytest.mark.parametrize(("dim", "rate"), [(1, 0.3), (4, 0.08), (12, 0.08), (60, 0.02)])
@pytest.mark.parametrize("estimator_class", MARGIN_ESTIMATORS)
def test_debias_is_unaffected_by_chance_ties_in_binary_data(estimator_class, dim, rate):
    rng = np.random.default_rng(dim)
    y = rng.random(3300) < 0.25
    X = 1.0 * (rng.random((3300, dim)) < rate)
    X[:, 0] = rng.random(3300) < np.where(y, 0.7, 0.05)
    model = estimator_class().fit(X[:300], y[:300])
    assert np.mean(model.predict(X[300:]) == X[300:, 0]) > 0.9


ROBUST_ESTIMATORS = [*MARGIN_ESTIMATORS, gm.KernelDiscriminant]


def make_subgroup_samples(class_size, seed, distance):
    """Make two classes; a tenth of the second lies `distance` away instead of 4."""
    rng = np.random.default_rng(seed)
    y = np.repeat([0, 1], class_size)
    is_subgroup = np.arange(2 * class_size) >= 1.9 * class_size
    X = rng.normal(size=(2 * class_size, 100))
    X[(y == 1) & ~is_subgroup, 0] += 4
    X[is_subgroup, 1] += distance
    return X, y, is_subgroup


@pytest.mark.parametrize("distance", [60, 10_000])
@pytest.mark.parametrize("estimator_class", ROBUST_ESTIMATORS)
def test_fit_learns_far_subgroup_without_losing_accuracy_elsewhere(
    estimator_class, distance
):
    X, y, _ = make_subgroup_samples(30, seed=0, distance=distance)
    model = estimator_class().fit(X, y)
    assert len(model.strays_) == 0
    assert gm.screen_samples(None, X, y=y).subgroups.tolist() == [57, 58, 59]
    X_test, y_test, is_subgroup = make_subgroup_samples(400, seed=1, distance=distance)
    is_correct = model.predict(X_test) == y_test
    assert is_correct[is_subgroup].mean() > 0.9
    assert is_correct[~is_subgroup].mean() > 0.9


def test_screen_samples_reports_dispersed_subgroup_as_no_strays():
    X, y, is_subgroup = make_subgroup_samples(30, seed=0, distance=0)
    X[is_subgroup] = 1.7 * X[is_subgroup] + 4.2
    screening = gm.screen_samples(None, X, y=y)
    assert screening.subgroups.tolist() == [57, 58, 59]
    assert len(screening.strays) == 0


@pytest.mark.parametrize("scale", [2.5, 3.5, 4.5, 30])
def test_classifiers_adjusters_and_screening_agree_on_strays(scale):
    X, y = make_gaussian_samples(60, 200, class_separation=0.1)
    X[7] *= scale
    expected = [7] if scale > 4 else []
    sites = np.arange(60) // 30
    age = np.cos(np.arange(60))
    fit_functions = [
        partial(estimator_class().fit, X, y) for estimator_class in ROBUST_ESTIMATORS
    ] + [
        partial(gm.GeodesicMeanDifference(strays=True).fit, X, y),
        partial(gm.GroupCentering().fit, X, groups=sites),
        partial(gm.CovariateAdjustment().fit, X, covariates=age),
    ]
    for fit_estimator in fit_functions:
        with warnings.catch_warnings(record=True) as caught_warnings:
            warnings.simplefilter("always")
            assert fit_estimator().strays_.tolist() == expected
        assert [warning.category for warning in caught_warnings] == [
            gm.StrayWarning
        ] * len(expected)
        assert [
            warning.message.samples.item() for warning in caught_warnings
        ] == expected
    for labels in (y, None):
        screening = gm.screen_samples(None, X, y=labels)
        assert screening.strays.tolist() == screening.outliers.tolist() == expected


def test_duplicate_detection_ignores_constant_columns():
    rng = np.random.default_rng(0)
    X = (rng.random((200, 9)) < 0.1).astype(float)
    y = np.arange(200) % 2
    model = gm.TangentDWD().fit(X, y)
    padded_model = gm.TangentDWD().fit(np.pad(X, [(0, 0), (0, 5)]), y)
    assert_allclose(model.sample_weight_, padded_model.sample_weight_)
    assert model.sample_weight_.max() < 4


@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_fit_and_screening_treat_reposed_specimen_as_duplicate(estimator_class):
    space, X, y = make_landmark_samples(20)
    X[4] = (3 * X[2] @ [[0.6, 0.8], [-0.8, 0.6]] + 1).round(6)
    assert gm.screen_samples(space, X).originals == {4: 2}
    assert estimator_class(space).fit(X, y).sample_weight_[[2, 4]].tolist() == [2, 0]


@pytest.mark.parametrize("debias", [False, True])
@pytest.mark.parametrize("estimator_class", MARGIN_ESTIMATORS)
def test_numeric_C_changes_no_other_default(estimator_class, debias):
    X, y = make_gaussian_samples(45, 20, 3)
    X[0] *= 9
    first_model = estimator_class(debias=debias).fit(X, y)
    second_model = estimator_class(C=first_model.C_, debias=debias).fit(X, y)
    assert_allclose(
        first_model.decision_function(X), second_model.decision_function(X), atol=1e-8
    )
    assert first_model.strays_.tolist() == ([0] if debias else [])
    overridden_model = estimator_class(debias=debias, strays=not debias).fit(X, y)
    assert overridden_model.strays_.tolist() == ([] if debias else [0])


def test_exclude_strays_returns_new_sample_and_leaves_its_input_unchanged():
    X, y = make_gaussian_samples(30, 20)
    X[3] += 100
    sample = validate_point_set(None, X)
    screened = exclude_strays(sample, y)
    assert screened.stray_indices.tolist() == [3]
    assert_allclose(screened.compute_mean().row, np.delete(X, 3, axis=0).mean(axis=0))
    assert sample.stray_indices.tolist() == []
    assert_allclose(sample.compute_mean().row, X.mean(axis=0))


def test_without_tangent_space_releases_the_coordinates():
    X, y = make_gaussian_samples(30, 20)
    sample = exclude_strays(validate_point_set(None, X), y)
    coordinates_reference = weakref.ref(sample.tangent_space.coordinates)
    sample = sample.without_tangent_space()
    assert coordinates_reference() is None
