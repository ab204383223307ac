"""The test of dispersions, against closed forms and geomstats' distances."""

import numpy as np
import pandas as pd
import pytest
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.nfold_manifold import NFoldManifold
from geomstats.geometry.spd_matrices import SPDMatrices
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import diags_array
from scipy.stats import f_oneway

import geomstats_msvm as gm
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.design.testability import build_class_term
from geomstats_msvm.exceptions import ScreeningWarning
from geomstats_msvm.inference.class_variances import estimate_class_variances
from geomstats_msvm.inference.dispersion_statistics import (
    compute_dispersion_statistics,
    compute_scores,
    decorrelate_scores,
)
from geomstats_msvm.inference.squared_errors import MeanModel

UNBALANCED_LABELS = np.repeat([0, 1], [8, 32])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def run_test(X, y, space=None, n_permutations=199, **options):
    return gm.compare_dispersions(
        space, X, y, n_permutations, random_state=0, **options
    )


def build_mean_model(y, **arguments):
    design = StudyDesign(np.arange(len(y), dtype=float)[:, None], y, **arguments)
    return MeanModel(design, build_class_term(design))


def measure_rejection_rate(draw_samples, mean_model, n_studies=200):
    permutations = mean_model.term.generate_permutations(99, random_state=0)
    p_values = []
    for _ in range(n_studies):
        squared_errors = mean_model.estimate_squared_errors(draw_samples())
        scores = compute_scores(squared_errors[:, None], mean_model).ravel()
        statistics = compute_dispersion_statistics(scores, mean_model, permutations)
        p_values.append(np.mean(statistics.f_ratios >= statistics.f_ratios[0]))
    return np.mean(np.less_equal(p_values, 0.05))


def test_dispersion_result_variances_are_sample_variances_without_design(rng):
    y = np.repeat(["a", "b", "c"], [5, 9, 14])
    X = rng.normal(size=(len(y), 40)) + 5 * (y == "b")[:, None]
    result = run_test(X, y)
    expected = pd.DataFrame(X).groupby(y).var()
    variances = result.variances
    assert variances.index.tolist() == ["a", "b", "c"]
    assert_allclose(variances.variance, expected.sum(axis=1))
    assert all(
        (variances.low < variances.variance) & (variances.variance < variances.high)
    )
    assert_allclose(result.factor_variances, expected, rtol=0.1)
    assert_allclose(
        result.pairs.ratio[0], expected.loc["b"].sum() / expected.loc["a"].sum()
    )


def test_compare_dispersions_statistic_is_anova_of_jackknife_pseudo_values(rng):
    X = rng.normal(size=(40, 6))

    def compute_pseudo_values(members):
        count = len(members)
        subsets = [np.delete(members, index, axis=0) for index in range(count)]
        subset_variances = np.var(subsets, axis=1, ddof=1).sum(axis=1)
        return (
            count * members.var(axis=0, ddof=1).sum() - (count - 1) * subset_variances
        )

    pseudo_values = [compute_pseudo_values(X[:8]), compute_pseudo_values(X[8:])]
    scale = np.abs(np.concatenate(pseudo_values)).mean() / 1.5
    expected = f_oneway(*(np.arcsinh(values / scale) for values in pseudo_values))
    assert_allclose(run_test(X, UNBALANCED_LABELS).statistic, expected.statistic)


def test_compare_dispersions_ignores_means_units_order_and_label_names(rng):
    X = rng.normal(size=(40, 60))
    result = run_test(X, UNBALANCED_LABELS)
    shifted = run_test(X + 50 * UNBALANCED_LABELS[:, None], UNBALANCED_LABELS)
    assert_allclose(shifted.statistic, result.statistic)
    assert_allclose(shifted.factor_test.statistics, result.factor_test.statistics)

    order = rng.permutation(40)
    renamed = run_test(1e-90 * X[order], np.array(["z", "a"])[UNBALANCED_LABELS[order]])
    assert renamed.p_value == result.p_value
    assert_allclose(renamed.variances[::-1], 1e-180 * result.variances)
    assert_allclose(renamed.factor_test.p_values_fwer, result.factor_test.p_values_fwer)


def test_compare_dispersions_finds_only_pairs_with_variable_class(rng):
    y = np.repeat(["a", "b", "c", "d"], [10, 14, 8, 12])
    stds = np.select([y == "c", y == "d"], [1.4, 2.5], 1.0)
    X = stds[:, None] * rng.normal(size=(len(y), 50)) + 4 * (y == "b")[:, None]
    result = run_test(X, y)
    assert result.p_value == 1 / 200
    assert (result.pairs.p_value <= 0.05).tolist() == [False] + 5 * [True]
    assert_allclose(
        result.variances.variance, 50 * np.square([1, 1, 1.4, 2.5]), rtol=0.15
    )


def test_compare_dispersions_measures_geodesic_variance_of_distant_class(rng):
    y = UNBALANCED_LABELS
    X = np.array([0, 0, 1]) + 0.1 * rng.normal(size=(40, 100, 3))
    X /= np.linalg.norm(X, axis=-1, keepdims=True)
    X[y == 0] = np.roll(X[y == 0], 1, axis=-1)
    space = NFoldManifold(Hypersphere(2), 100)
    result = run_test(X, y, space)
    for label in (0, 1):
        members = X[y == label]
        cosines = np.vecdot(members, gm.frechet_mean(space, members))
        expected = np.square(np.arccos(cosines)).sum(axis=0) / (len(members) - 1)
        assert_allclose(result.variances.variance[label], expected.sum(), rtol=1e-3)
        assert_allclose(result.factor_variances[label], expected, rtol=0.03)
    assert result.p_value > 0.05
    assert result.factor_test.p_value > 0.05


def test_compare_dispersions_excludes_stray(rng):
    X = rng.normal(size=(40, 50))
    X[0] *= 30
    with pytest.warns(ScreeningWarning, match="exclude sample 0"):
        result = run_test(X, UNBALANCED_LABELS)
    expected = run_test(X[1:], UNBALANCED_LABELS[1:])
    assert_allclose(result.variances, expected.variances)
    assert_allclose(result.statistic, expected.statistic)


def test_compare_dispersions_adjusts_for_dispersion_of_sites_and_covariates(rng):
    y = np.repeat([0, 1], 24)
    sites = np.repeat([0, 1, 0, 1], [18, 6, 6, 18])
    ages = rng.normal(size=48) + y
    stds = (1 + sites) * np.exp(0.1 * ages)
    X = stds[:, None] * rng.normal(size=(48, 400))
    X += np.outer(ages, rng.normal(size=400)) + rng.normal(size=(2, 400))[sites]
    result = run_test(X, y, groups=sites, covariates={"age": ages})
    assert result.p_value > 0.05
    assert_allclose(result.variances.variance, 400 * np.mean(stds**2), rtol=0.04)
    assert run_test(X, y).p_value <= 0.05


def test_compare_dispersions_ignores_difference_in_means_at_one_site(rng):
    X = rng.normal(size=(40, 50))
    sites = np.arange(40) % 2
    shifts = 2 * (sites * UNBALANCED_LABELS)[:, None]
    result = run_test(X + shifts, UNBALANCED_LABELS, groups=sites)
    expected = run_test(X, UNBALANCED_LABELS, groups=sites)
    assert_allclose(result.statistic, expected.statistic)
    assert_allclose(result.variances, expected.variances)


def test_compare_dispersions_intervals_are_valid_with_many_covariates(rng):
    X = rng.normal(size=(40, 20))
    result = run_test(X, np.repeat([0, 1], 20), covariates=rng.normal(size=(40, 25)))
    assert all((result.variances.low < 20) & (result.variances.high > 20))


@pytest.mark.parametrize("argument_name", ["subjects", "groups"])
def test_compare_dispersions_detects_change_within_pairs(argument_name, rng):
    y = np.repeat([0, 1], 12)
    pairs = np.tile(np.arange(12), 2)
    X = rng.normal(size=(24, 300)) * (1 + 0.3 * y[:, None])
    X += (rng.uniform(0.5, 2, (12, 1)) * rng.normal(size=(12, 300)))[pairs]
    result = run_test(X, y, **{argument_name: pairs})
    assert result.p_value <= 0.01
    assert_allclose(
        result.variances.variance, pd.DataFrame(X).groupby(y).var().sum(axis=1)
    )
    assert run_test(X, y).p_value > 0.05


def test_compare_dispersions_map_finds_cluster_of_variable_factors(rng):
    y = np.repeat([0, 1], 25)
    X = rng.normal(size=(50, 60))
    X[y == 1, :10] *= 3
    X[y == 1, 30:40] += 5
    X[:, 50] = y
    X[:, 51] *= 1000
    neighbours = diags_array(np.ones(59), offsets=1)
    result = run_test(X, y, neighbours=neighbours, regions=np.arange(60) // 10)
    factor_test = result.factor_test
    assert np.all(factor_test.p_values_tfce[:10] <= 0.05)
    assert np.all(factor_test.p_values_fwer[10:] > 0.05)
    assert factor_test.p_values[50] == 1
    assert (factor_test.regions.p_value_fwer <= 0.05).tolist() == [True] + 5 * [False]


def test_compare_dispersions_map_of_covariances_finds_variable_connection(rng):
    y = np.repeat([0, 1], 20)
    series = rng.normal(size=(40, 4, 400))
    series[y == 1, 1] += rng.uniform(-0.4, 0.4, (20, 1)) * series[y == 1, 3]
    X = np.array([np.corrcoef(channels) for channels in series])
    result = run_test(X, y, SPDMatrices(4))
    significant_edges = np.argwhere(np.triu(result.factor_test.p_values_fwer <= 0.05))
    assert_array_equal(significant_edges, [[1, 3]])
    expected = np.arctanh(X[y == 1, 1, 3]).var(ddof=1)
    assert_allclose(result.factor_variances[1, 3, 1], expected, rtol=0.05)


def test_compare_dispersions_has_no_map_for_single_factor(rng):
    result = run_test(rng.normal(size=(40, 1)), UNBALANCED_LABELS)
    assert result.factor_test is None
    assert result.factor_variances is None


@pytest.mark.filterwarnings("ignore::geomstats_msvm.exceptions.ScreeningWarning")
@pytest.mark.parametrize("space", [None, Hypersphere(2)], ids=["flat", "sphere"])
def test_compare_dispersions_handles_classes_of_equal_samples(space, rng):
    y = np.repeat([0, 1], 10)
    X = np.array([[0.6, 0.8, 0], [0, 0.6, 0.8]])[y]
    result = run_test(X, y, space)
    assert result.p_value == 1
    assert_array_equal(result.variances, 0)

    X[y == 1] += 0.1 * rng.normal(size=(10, 3))
    result = run_test(X / np.linalg.norm(X, axis=1, keepdims=True), y, space)
    assert result.p_value <= 0.05
    assert_allclose(result.variances.loc[0], 0, atol=1e-12)


def test_compare_dispersions_skips_sample_with_unique_covariate_category(rng):
    X = rng.normal(size=(40, 50))
    scanners = ["other", *39 * ["usual"]]
    result = run_test(X, UNBALANCED_LABELS, covariates={"scanner": scanners})
    expected = run_test(X[1:], UNBALANCED_LABELS[1:])
    assert_allclose(result.variances.variance, expected.variances.variance)
    assert_allclose(result.variances, expected.variances, rtol=0.03)


@pytest.mark.parametrize("design_name", ["covariates", "repeats", "matched sets"])
def test_estimate_squared_errors_is_unbiased_for_each_sample(design_name, rng):
    y = np.repeat([0, 1], [8, 16])
    shared_effects = np.zeros((24, 0))
    stds = rng.uniform(0.5, 3, 24)
    covariates = rng.normal(size=(24, 2))
    arguments = {"covariates": covariates, "groups": np.arange(24) % 2}
    if design_name == "repeats":
        subjects = np.concatenate([np.arange(8), 8 + np.arange(16) // 4])
        shared_effects = np.eye(12)[subjects]
        arguments = {"subjects": subjects}
    elif design_name == "matched sets":
        shared_effects = 2 * np.eye(8)[np.arange(24) % 8]
        arguments = {"groups": np.arange(24) % 8}
    # These samples' Gram matrix is exactly the errors' covariance, plus the means'.
    errors = np.hstack([np.diag(stds), shared_effects])
    means = (
        np.column_stack([y, covariates]) if "covariates" in arguments else y[:, None]
    )
    X = np.hstack([errors, 10 * means])
    squared_errors = build_mean_model(y, **arguments).estimate_squared_errors(X)
    expected = np.vecdot(errors, errors)
    if design_name == "repeats":
        squared_errors = np.bincount(subjects, squared_errors)
        expected = np.bincount(subjects, expected)
    assert_allclose(squared_errors, expected)


def test_estimate_squared_errors_removes_covariate_within_subjects(rng):
    subjects = np.concatenate([np.arange(8), 8 + np.arange(24) // 3])
    ages = rng.normal(size=32)
    mean_model = build_mean_model(
        subjects >= 8, subjects=subjects, covariates=ages[:, None]
    )
    X = np.column_stack([np.eye(32), 100 * ages])
    assert_allclose(mean_model.estimate_squared_errors(X), 1, rtol=0.1)


def test_dispersion_statistics_ignore_one_outlier_in_small_class(rng):
    stds = np.where(np.arange(40) == 0, 3, 1)[:, None]
    rate = measure_rejection_rate(
        lambda: stds * rng.normal(size=(40, 40)), build_mean_model(UNBALANCED_LABELS)
    )
    assert rate <= 0.08


def test_dispersion_statistics_keep_level_with_unequal_scan_counts(rng):
    subjects = np.concatenate([np.arange(6), 6 + np.arange(120) // 5])
    mean_model = build_mean_model(subjects >= 6, subjects=subjects)
    rate = measure_rejection_rate(lambda: rng.normal(size=(126, 20)), mean_model)
    assert rate <= 0.08


def test_dispersion_statistics_keep_level_with_class_of_two(rng):
    mean_model = build_mean_model(np.repeat([0, 1], [2, 30]))
    rate = measure_rejection_rate(lambda: rng.normal(size=(32, 60)), mean_model)
    assert rate <= 0.08


def test_decorrelate_scores_equalises_variance_of_effect_and_residuals(rng):
    mean_model = build_mean_model(np.repeat([0, 1], [4, 16]))
    squared_errors = mean_model.estimate_factor_squared_errors(
        rng.normal(size=(20, 20_000)), np.arange(20_000), n_factors=20_000
    )
    term = mean_model.term
    scores = term.average_samples(decorrelate_scores(squared_errors, mean_model))
    # A chi-square of one degree of freedom has the variance 2.
    assert_allclose(np.var(term.contrasts.T @ scores), 2, rtol=0.06)


def test_estimate_class_variances_intervals_cover_skewed_errors(rng):
    mean_model = build_mean_model(UNBALANCED_LABELS)
    is_covered = []
    for _ in range(500):
        X = rng.laplace(size=(40, 1))
        variances = estimate_class_variances(
            mean_model.estimate_squared_errors(X), mean_model
        )
        is_covered.append((variances.lows < 2) & (variances.highs > 2))
    coverages = np.mean(is_covered, axis=0)
    assert np.all((coverages >= 0.92) & (coverages < 0.995))
