"""Tests of the test of each factor, against direct computations and simulations."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.nfold_manifold import NFoldManifold
from geomstats.geometry.product_manifold import ProductManifold
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import orth
from scipy.stats import false_discovery_control, ttest_ind, ttest_rel
from sklearn.covariance import oas
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from geomstats_msvm import (
    ManifoldDWD,
    factor_permutation_test,
    make_gaussian_classes,
    make_sphere_classes,
    make_tensor_fields,
)
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.design.testability import build_class_term
from geomstats_msvm.inference import factor_statistics


def regress_out(values, regressors):
    return values - regressors @ np.linalg.lstsq(regressors, values)[0]


def flip_and_regress_out(values, signs, regressors):
    """Return the residuals of `values` under each row of `signs`."""
    return np.array([regress_out(row[:, None] * values, regressors) for row in signs])


def compute_compensations(residuals, contrasts, signs, regressors, strata):
    """Compute the multipliers that restore what regression removes from a numerator."""
    unit_residuals = residuals / np.linalg.norm(residuals, axis=0)
    sample_table = pd.DataFrame(
        {
            "squared_norm": np.square(unit_residuals).sum(axis=1),
            "df": regress_out(np.eye(len(residuals)), regressors).diagonal(),
        }
    )
    stratum_sums = sample_table.groupby(strata).transform("sum")
    variances = (stratum_sums["squared_norm"] / stratum_sums["df"]).to_numpy()

    contributions = np.square(contrasts).sum(axis=1) * variances
    n_effective_samples = contributions.sum() ** 2 / (contributions @ contributions)
    exponent = min(4.5 / n_effective_samples, 1) ** 2
    flipped_contrasts = flip_and_regress_out(contrasts, signs, regressors)
    flipped_variances = np.square(flipped_contrasts).sum(axis=2) @ variances
    return np.maximum(contributions.sum() / flipped_variances, 1) ** exponent


@pytest.mark.parametrize("has_nuisance", [False, True])
@pytest.mark.parametrize("class_sizes", [(8, 15), (7, 8, 8)])
def test_factor_test_result_matches_explicit_sign_flips(class_sizes, has_nuisance):
    X, y = make_gaussian_classes(class_sizes, 12, 1.3, n_informative=4, random_state=0)
    sites = np.arange(23) % 2
    ages = np.cos(np.arange(23))
    design_arguments = {"groups": sites, "covariates": ages} if has_nuisance else {}
    scaled_X = X * np.logspace(-3, 3, 12)
    result = factor_permutation_test(
        None, scaled_X, y, 199, random_state=0, **design_arguments
    )

    # Only the signs and the weights of the denominator come from the package.
    term = build_class_term(StudyDesign(X, y, **design_arguments))
    signs = term.generate_sign_flips(199, random_state=0)[:, term.observation_indices]
    statistics = factor_statistics.FactorStatistics(term, X, np.arange(12), 12)
    weights = statistics._forms_by_dim[1].weights[term.observation_indices]

    regressors = np.column_stack([np.ones(23), *design_arguments.values()])
    residuals = regress_out(X, regressors)
    class_indicators = np.eye(len(class_sizes))[y]
    contrasts = orth(regress_out(class_indicators, regressors), rcond=1e-9)
    flipped_residuals = flip_and_regress_out(residuals, signs, regressors)
    numerators = np.square(contrasts.T @ flipped_residuals).sum(axis=1)
    ratios = numerators / (weights @ flipped_residuals**2)
    strata = [y, sites] if has_nuisance else y
    compensations = compute_compensations(
        residuals, contrasts, signs, regressors, strata
    )
    ratios *= compensations[:, None]
    observed_ratios = ratios[0]

    expected_fractions = numerators[0] / np.square(residuals).sum(axis=0)
    assert_allclose(result.explained_variance, expected_fractions)
    assert_allclose(result.p_values, (ratios >= observed_ratios).mean(axis=0))
    max_ratios = ratios.max(axis=1, keepdims=True)
    assert_allclose(result.p_values_fwer, (max_ratios >= observed_ratios).mean(axis=0))
    assert result.p_value == result.p_values_fwer.min()

    pooled_p_values = (ratios.reshape(-1, 1) >= observed_ratios).mean(axis=0)
    expected_fdr = np.maximum(false_discovery_control(pooled_p_values), result.p_values)
    assert (result.p_values_fdr >= expected_fdr - 1e-12).all()
    is_small = expected_fdr < 0.3
    assert_allclose(result.p_values_fdr[is_small], expected_fdr[is_small], atol=0.005)


def test_factor_permutation_test_is_near_welch_test_for_unequal_variances():
    X, y = make_gaussian_classes((15, 40), 30, 0.4, (4, 1), random_state=0)
    result = factor_permutation_test(None, X, y, 3999, random_state=0)
    welch_p_values = ttest_ind(X[y == 0], X[y == 1], equal_var=False).pvalue
    assert_allclose(result.p_values, welch_p_values, atol=0.04)


@pytest.mark.parametrize("keyword", ["groups", "subjects"])
def test_factor_permutation_test_matches_sign_flipped_paired_t_test(keyword):
    X, y = make_gaussian_classes((7, 7), 6, 1.0, n_informative=2, random_state=0)
    pair_indices = np.tile(np.arange(7), 2)
    X += 50 * pair_indices[:, None]
    design_arguments = {keyword: pair_indices}
    result = factor_permutation_test(
        None, X, y, 199, random_state=0, **design_arguments
    )

    term = build_class_term(StudyDesign(X, y, **design_arguments))
    signs = term.generate_sign_flips(199, random_state=0)
    pair_signs = signs[:, term.observation_indices[7:], None]
    t_test = ttest_rel(pair_signs * X[7:], pair_signs * X[:7], axis=1)
    t_statistics = np.abs(t_test.statistic)
    expected_p_values = (t_statistics >= t_statistics[0] - 1e-9).mean(axis=0)
    assert_allclose(result.p_values, expected_p_values)


def estimate_rejection_rate(simulate_samples, y, subjects=None, n_studies=120):
    """Estimate the family-wise rejection rate at 0.05 of ``simulate_samples(rng)``."""
    p_values = []
    for seed in range(n_studies):
        X = simulate_samples(np.random.default_rng(seed))
        result = factor_permutation_test(
            None, X, y, n_permutations=39, random_state=seed, subjects=subjects
        )
        p_values.append(result.p_value)
    return np.mean(np.array(p_values) <= 0.05)


def test_factor_permutation_test_controls_error_rate_for_tiny_high_variance_class():
    y = np.repeat([0, 1], [3, 30])

    def simulate_samples(rng):
        return rng.normal(size=(33, 200)) * np.where(y, 1, 2)[:, None]

    assert estimate_rejection_rate(simulate_samples, y) < 0.06


def test_factor_permutation_test_limits_error_rate_for_skewed_paired_differences():
    y = np.repeat([0, 1], 12)
    subjects = np.tile(np.arange(12), 2)

    def simulate_samples(rng):
        noise = (rng.exponential(size=(24, 500)) - 1) * np.where(y, 1, 1.5)[:, None]
        subject_effects = 3 * rng.normal(size=(12, 500))
        return noise + subject_effects[subjects]

    assert estimate_rejection_rate(simulate_samples, y, subjects=subjects) < 0.1


def test_factor_permutation_test_keeps_power_if_one_class_has_tiny_variance():
    y = np.repeat([0, 1], [15, 15])

    def simulate_samples(rng):
        X = rng.normal(size=(30, 50)) * np.where(y, 0.01, 1)[:, None]
        X[y == 1, 0] += 1.8
        return X

    assert estimate_rejection_rate(simulate_samples, y, n_studies=40) > 0.8


@pytest.mark.parametrize("dim", [3, 40])
def test_whiten_residuals_matches_scikit_learn_oas(dim):
    residuals = np.random.default_rng(0).normal(size=(15, dim)) * np.logspace(0, 2, dim)
    whitened = factor_statistics._whiten_residuals(
        residuals.T[None], weights=np.ones(15), residual_df=15
    )
    gram_matrix = whitened.residuals[0].T @ whitened.residuals[0]

    covariance, _ = oas(residuals, assume_centered=True)
    unit_trace_covariance = covariance / np.trace(covariance)
    expected_gram = residuals @ np.linalg.solve(unit_trace_covariance, residuals.T)
    assert_allclose(gram_matrix, expected_gram, atol=1e-6)


def test_factor_test_result_statistics_are_near_standard_normal_for_noise():
    X, y = make_gaussian_classes((20, 50), 6000, 0.0, (2, 1), random_state=0)
    space = NFoldManifold(Euclidean(6), 1000)
    result = factor_permutation_test(space, X.reshape(70, -1, 6), y, 1, random_state=0)
    assert abs(result.statistics.mean()) < 0.15
    assert 0.85 < result.statistics.std() < 1.1


@pytest.mark.parametrize("is_skewed", [False, True])
def test_factor_permutation_test_controls_error_rate_for_unequal_variances(is_skewed):
    y = np.repeat([0, 1], [10, 30])
    shape = (40, 100)
    p_values = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        noise = rng.exponential(size=shape) - 1 if is_skewed else rng.normal(size=shape)
        X = noise * np.where(y, 1, 1.5)[:, None]
        result = factor_permutation_test(None, X, y, 19, random_state=seed)
        p_values.append(result.p_value)
    assert np.mean(np.array(p_values) <= 0.05) <= 0.1
    assert np.mean(p_values) == pytest.approx(0.5, abs=0.12)


def test_factor_permutation_test_removes_age_effect_and_keeps_lesion():
    population, y, is_lesion = make_tensor_fields(angle=25, random_state=0)
    ages = np.random.default_rng(0).normal(60 + 8 * y, 6)
    X = population.tensors * 1.03 ** ages[:, None, None, None]

    unadjusted_result = factor_permutation_test(
        population.space, X, y, 99, random_state=0
    )
    assert np.sum(unadjusted_result.p_values_fwer[~is_lesion] <= 0.05) > 10

    adjusted_result = factor_permutation_test(
        population.space, X, y, 99, random_state=0, covariates=ages
    )
    is_significant = adjusted_result.p_values_fwer <= 0.05
    assert not is_significant[~is_lesion].any()
    assert is_significant[is_lesion].mean() > 0.7


def test_factor_permutation_test_averages_repeated_scans():
    X, y = make_gaussian_classes((8, 9), 10, 0.5, random_state=0)
    scan_errors = 0.2 * np.random.default_rng(0).normal(size=X.shape)
    # The first column determines the canonical order, and so the signs.
    scan_errors[:, 0] = 0
    single_scan_result = factor_permutation_test(None, X, y, 99, random_state=0)
    repeated_scan_result = factor_permutation_test(
        None,
        np.vstack([X + scan_errors, X - scan_errors]),
        np.tile(y, 2),
        n_permutations=99,
        random_state=0,
        subjects=np.tile(np.arange(17), 2),
    )
    assert_allclose(repeated_scan_result.statistics, single_scan_result.statistics)
    assert_allclose(repeated_scan_result.p_values, single_scan_result.p_values)


def test_factor_permutation_test_detects_weak_difference_over_region():
    X, y = make_gaussian_classes((15, 15), 300, 0.0, random_state=0)
    X[y == 1, 100:200] += 0.35
    regions = np.repeat(["left", "middle", "right"], 100)
    result = factor_permutation_test(None, X, y, 199, random_state=0, regions=regions)
    is_significant = result.regions.p_value_fwer <= 0.01
    assert is_significant.to_dict() == {"left": False, "middle": True, "right": False}
    assert np.sum(result.p_values_fwer <= 0.01) < 3
    assert result.regions.n_factors.tolist() == [100] * 3


def test_factor_permutation_test_accepts_space_classifier_or_pipeline():
    X, y = make_sphere_classes((12, 20), 60, 0.6, n_informative=4, random_state=0)
    space = NFoldManifold(Hypersphere(2), 60)
    reverse_factors = FunctionTransformer(lambda points: points[:, ::-1])
    for model, expected_factors in [
        (space, [0, 1, 2, 3]),
        (ManifoldDWD(space), [0, 1, 2, 3]),
        (make_pipeline(reverse_factors, ManifoldDWD(space)), [56, 57, 58, 59]),
    ]:
        result = factor_permutation_test(model, X, y, 199, random_state=0)
        assert np.flatnonzero(result.p_values_fwer <= 0.01).tolist() == expected_factors


def test_factor_permutation_test_handles_factors_of_different_dimensions():
    space = ProductManifold([Euclidean(5), Euclidean(2), Euclidean(5)], point_ndim=1)
    X, y = make_gaussian_classes((10, 10), 12, 0.0, random_state=0)
    X[y == 1, 5:7] += 3
    result = factor_permutation_test(space, X, y, 99, random_state=0)
    assert (result.p_values_fwer <= 0.01).tolist() == [False, True, False]


def test_factor_test_result_fdr_detects_few_factors_with_few_permutations():
    X, y = make_gaussian_classes((15, 15), 5000, 3.0, n_informative=5, random_state=0)
    result = factor_permutation_test(None, X, y, 199, random_state=0)
    assert (result.p_values_fdr[:5] <= 0.05).all()
    assert np.count_nonzero(result.p_values_fdr <= 0.05) <= 7


def test_factor_permutation_test_ignores_constant_factors():
    X, y = make_sphere_classes((8, 13), 6, 0.6, n_informative=2, random_state=0)
    subspace = NFoldManifold(Hypersphere(2), 4)
    subspace_result = factor_permutation_test(subspace, X[:, :4], y, 99, random_state=0)
    X[:, 4:] = X[0, 4:]
    space = NFoldManifold(Hypersphere(2), 6)
    result = factor_permutation_test(space, X, y, 99, random_state=0)
    assert_allclose(result.p_values_fwer, [*subspace_result.p_values_fwer, 1, 1])
    assert_allclose(result.p_values_fdr, [*subspace_result.p_values_fdr, 1, 1])


def test_factor_permutation_test_returns_p_value_one_for_constant_data():
    X = np.full((21, 3), 0.1)
    y = np.repeat([0, 1], [8, 13])
    with pytest.warns(UserWarning, match="Duplicates"):
        result = factor_permutation_test(
            None, X, y, 9, random_state=0, neighbours=np.ones((3, 3))
        )
    assert result.p_value == 1
    assert result.p_values_tfce.min() == 1


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_factor_permutation_test_ignores_batching_order_names_and_units(
    monkeypatch, n_jobs
):
    X, y = make_gaussian_classes((4, 4, 4), 30, 0.5, random_state=0)
    expected_result = factor_permutation_test(None, X, y, 99, random_state=0)

    monkeypatch.setattr(factor_statistics, "_CHUNK_SIZE", 500)
    monkeypatch.setattr(factor_statistics, "_MAX_BATCH_STATISTICS", 500)
    sample_order = np.random.default_rng(0).permutation(len(y))
    renamed_y = (y[sample_order] + 1) % 3
    result = factor_permutation_test(
        None, 1e-20 * X[sample_order], renamed_y, 99, n_jobs=n_jobs, random_state=0
    )
    for field_name in (
        "statistics",
        "explained_variance",
        "p_values",
        "p_values_fwer",
        "p_values_fdr",
        "null_distribution",
    ):
        expected_values = getattr(expected_result, field_name)
        assert_allclose(getattr(result, field_name), expected_values, atol=1e-10)


def test_factor_permutation_test_limits_memory_and_preserves_input():
    n_factors = 30_000
    X, y = make_gaussian_classes((5, 5), n_factors, random_state=0)
    original_X = X.copy()
    tracemalloc.start()
    factor_permutation_test(None, X, y, 999, random_state=0)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    all_statistics_bytes = 1000 * n_factors * 8
    assert peak_bytes < all_statistics_bytes / 4
    assert_array_equal(X, original_X)
