"""The estimators follow scikit-learn's conventions, and work with its tools."""

import pickle

import numpy as np
import pytest
from geomstats.geometry.spd_matrices import SPDLogEuclideanMetric, SPDMatrices
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from spaces import (
    ESTIMATORS,
    equip_space,
    make_gaussian_samples,
    make_mrep_samples,
    make_spd_samples,
)

import geomstats_msvm as gm


@parametrize_with_checks(
    [estimator_class() for estimator_class in ESTIMATORS] + [gm.TangentCoordinates()]
)
def test_estimators_pass_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("is_published", [False, True])
@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_sample_weight_is_equivalent_to_repeating_samples(
    estimator_class, is_published
):
    space, X, y = make_spd_samples(15, 4, 3)
    repeat_counts = np.arange(15) % 4
    model = estimator_class(space, debias=not is_published)
    if is_published and hasattr(model, "C"):
        model.set_params(C="scale")
    repeated_model = clone(model).fit(
        X.repeat(repeat_counts, axis=0), y.repeat(repeat_counts)
    )
    weighted_model = model.fit(X, y, sample_weight=repeat_counts)
    assert_allclose(
        weighted_model.decision_function(X),
        repeated_model.decision_function(X),
        atol=1e-5,
    )


@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_classifiers_support_pickle_and_calibration_on_medial_models(estimator_class):
    space, X, y = make_mrep_samples(30, 3)
    model = estimator_class(space).fit(X, y)
    decisions = model.decision_function(X)
    assert_array_equal(
        pickle.loads(pickle.dumps(model)).decision_function(X), decisions
    )
    assert cross_val_score(model, X, y, cv=3, scoring="roc_auc").mean() > 0.9
    probabilities = CalibratedClassifierCV(model, cv=3).fit(X, y).predict_proba(X)
    assert np.mean(probabilities.argmax(axis=1) == y) > 0.9


@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_fitted_classifier_does_not_store_training_data(estimator_class):
    X, y = make_gaussian_samples(200, 300)
    assert len(pickle.dumps(estimator_class().fit(X, y))) < X.nbytes / 10


def test_parallel_grid_search_over_spaces_matches_serial_search():
    affine_space, X, y = make_spd_samples(30, 4, 3)
    log_euclidean_space = equip_space(SPDMatrices(4), SPDLogEuclideanMetric)
    parameter_grid = {
        "manifolddwd__space": [affine_space, log_euclidean_space],
        "manifolddwd__C": [1e-3, "auto"],
    }
    pipeline = make_pipeline(gm.ManifoldDWD())
    serial_search = GridSearchCV(pipeline, parameter_grid, cv=3).fit(X, y)
    parallel_search = GridSearchCV(pipeline, parameter_grid, cv=3, n_jobs=2).fit(X, y)
    assert_allclose(
        serial_search.cv_results_["mean_test_score"],
        parallel_search.cv_results_["mean_test_score"],
    )
    assert parallel_search.best_score_ > 0.8


def test_tangent_coordinates_work_in_pipeline_with_logistic_regression():
    space, X, y = make_spd_samples(30, 4)
    pipeline = make_pipeline(gm.TangentCoordinates(space), LogisticRegression())
    assert cross_val_score(pipeline, X, y, cv=3).mean() > 0.8


def test_fit_shows_progress_only_if_verbose(capsys):
    space, X, y = make_spd_samples(12, 3)
    gm.ManifoldDWD(space).fit(X, y)
    assert capsys.readouterr() == ("", "")
    gm.ManifoldDWD(space, verbose=True).fit(X, y)
    assert "passes" in capsys.readouterr().err
