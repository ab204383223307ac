"""The kernel's leave-one-out, when covariates or groups were removed beforehand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline

import geomstats_msvm as gm
from geomstats_msvm.learning.kernel import discriminant, scoring
from geomstats_msvm.learning.kernel.kernels import KernelSet, get_ridges
from geomstats_msvm.learning.kernel.removed_effects import (
    RemovedEffects,
    rescale_to_held_out,
)
from geomstats_msvm.learning.kernel.ridge import fit_exact_regressions


def make_cohort(rng, n_samples=40, shift=0.3):
    """Make classes with a shared noise axis, whose ages and sites differ."""
    y = np.arange(n_samples) % 2
    ages = rng.normal(y, 1)
    sites = np.arange(n_samples) // 2 % 4
    X = rng.normal(size=(n_samples, 300)) + rng.normal(0, 2, size=(n_samples, 1))
    X += np.outer(y, np.resize([shift, -shift], 300)) + (ages + sites)[:, None]
    return X, y, ages, sites


def remove_effects(columns, values, train):
    return values - LinearRegression().fit(columns[train], values[train]).predict(
        columns
    )


@pytest.mark.parametrize("n_scans", [1, 2])
def test_fit_exact_regressions_matches_refits_of_adjustment_and_ridge(n_scans):
    X, y, ages, sites = make_cohort(np.random.default_rng(0), n_samples=24)
    columns = np.column_stack([ages, np.eye(4)[sites]])
    units = np.arange(24) // n_scans
    basis = RemovedEffects(sites, ages[:, None]).compute_basis()
    residuals = remove_effects(columns, X, train=slice(None))
    references = KernelSet().fit(residuals, np.zeros(300, dtype=int))
    features = references.principal_scores

    linear_fits = fit_exact_regressions(references, y, units, basis)[0]

    ridge = get_ridges("linear", np.vecdot(features, features).mean())[3]
    for unit in (0, 7):
        train = units != unit
        model = Ridge(alpha=ridge, fit_intercept=False).fit(
            remove_effects(columns, features, train)[train], np.eye(2)[y[train]]
        )
        # The intercept is held out too, and the other effects are not.
        held_out = remove_effects(columns, features, train)[~train]
        effect_hat = basis[~train] @ basis[~train].T
        expected = model.predict(held_out - effect_hat @ held_out)
        assert_allclose(
            linear_fits[3].held_out_predictions[~train], expected, atol=1e-8
        )


def test_rescale_to_held_out_matches_refits_of_slope():
    X, _, ages, _ = make_cohort(np.random.default_rng(0))
    X -= X.mean(axis=0)
    columns = ages[:, None] - ages.mean()
    expected = np.empty_like(X)
    for index in range(40):
        train = np.arange(40) != index
        slopes = np.linalg.lstsq(columns[train], X[train])[0]
        expected[index] = X[index] - columns[index] @ slopes
    residuals = remove_effects(columns, X, train=slice(None))
    basis = RemovedEffects(None, columns).compute_basis()
    rescale_to_held_out(residuals, basis, None, np.arange(40))
    assert_allclose(residuals, expected - expected.mean(axis=0), atol=1e-9)


def test_rescale_to_held_out_keeps_centred_pairs():
    differences = np.random.default_rng(0).normal(size=(100, 1, 3))
    centred = (differences * [[1], [-1]]).reshape(200, 3)
    pairs = np.arange(200) // 2
    basis = RemovedEffects(pairs, np.empty((200, 0))).compute_basis()
    rescaled = centred.copy()
    rescale_to_held_out(rescaled, basis, pairs, np.arange(200))
    assert_allclose(rescaled, centred, rtol=0.011)


def test_kernel_discriminant_is_calibrated_after_routed_adjustment():
    rng = np.random.default_rng(0)
    pipeline = make_pipeline(gm.CovariateAdjustment(), gm.KernelDiscriminant())
    accuracies, confidences, uninformed_confidences = [], [], []
    for _ in range(6):
        X, y, ages, _ = make_cohort(rng, n_samples=240)
        with config_context(enable_metadata_routing=True):
            pipeline.fit(X[:40], y[:40], covariates=ages[:40])
            adjusted = pipeline[0].transform(X, covariates=ages)
        probabilities = pipeline[-1].predict_proba(adjusted[40:])
        accuracies.append(np.mean(probabilities.argmax(axis=1) == y[40:]))
        confidences.append(probabilities.max(axis=1))
        uninformed = gm.KernelDiscriminant().fit(adjusted[:40], y[:40])
        uninformed_confidences.append(
            uninformed.predict_proba(adjusted[40:]).max(axis=1)
        )
    assert np.mean(confidences) == pytest.approx(np.mean(accuracies), abs=0.05)
    assert np.mean(uninformed_confidences) < np.mean(accuracies) - 0.1


@pytest.mark.filterwarnings("ignore::geomstats_msvm.NewGroupWarning")
@pytest.mark.parametrize("max_exact_samples", [2000, 10], ids=["exact", "low-rank"])
def test_kernel_discriminant_is_not_confident_on_matched_sets_of_noise(
    max_exact_samples, monkeypatch
):
    monkeypatch.setattr(discriminant, "_MAX_EXACT_SAMPLES", max_exact_samples)
    X = np.random.default_rng(0).normal(size=(210, 100))
    y, sets = np.arange(210) % 3 == 0, np.arange(210) // 3
    centred = gm.GroupCentering().fit_transform(X, groups=sets)
    model = gm.KernelDiscriminant()
    model.fit(centred[:60], y[:60], removed_groups=sets[:60])
    assert model.predict_proba(centred[60:]).max(axis=1).mean() < 0.65
    model.fit(centred[:60], y[:60])
    assert model.predict_proba(centred[60:]).max(axis=1).mean() > 0.8


def test_kernel_discriminant_ignores_effects_that_were_not_removed():
    X, y, ages, _ = make_cohort(np.random.default_rng(0))
    expected = gm.KernelDiscriminant().fit(X, y).predict_proba(X)
    for groups in (np.arange(40) // 2, np.arange(40), y, np.zeros(40)):
        model = gm.KernelDiscriminant()
        model.fit(X, y, removed_covariates=ages, removed_groups=groups)
        assert_array_equal(model.predict_proba(X), expected)


def test_out_of_fold_scores_adjusts_before_wrapper_of_kernel():
    X, y, ages, sites = make_cohort(np.random.default_rng(0))
    design = {"covariates": ages, "groups": sites}
    wrapper = VotingClassifier([("kernel", gm.KernelDiscriminant())], voting="soft")
    log_odds = gm.out_of_fold_scores(gm.KernelDiscriminant(), X, y, **design)
    scores = gm.out_of_fold_scores(wrapper, X, y, **design)
    assert_allclose(scores, np.tanh(log_odds / 2), atol=1e-9)


@pytest.mark.parametrize(
    ("true_exponent", "expected_exponent"), [(0.5, 1.0), (1.5, 1.5), (4.0, 2.0)]
)
def test_fit_exponent_recovers_power_within_bounds(true_exponent, expected_exponent):
    rng = np.random.default_rng(0)
    log_odds = rng.normal(size=20_000)
    labels = (rng.logistic(size=20_000) < true_exponent * log_odds).astype(int)
    log_probabilities = -np.logaddexp(0, np.outer(log_odds, [1, -1]))
    exponent = scoring.fit_exponent(log_probabilities, labels, len(labels))
    assert exponent == pytest.approx(expected_exponent, abs=0.06)
    assert scoring.fit_exponent(log_probabilities, labels, n_sampling_units=2) < 1.2
