"""Tests of the corrected effect sizes, against closed forms and simulations."""

import numpy as np
import pytest
from scipy.stats import f_oneway, ttest_ind, ttest_rel
from spaces import make_spd_samples

import geomstats_msvm as gm
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.design.testability import build_class_term
from geomstats_msvm.inference.effect_sizes import EffectSizes, compute_mean_weights

Y = np.repeat([0, 1], [8, 20])


def make_samples(dim, shift, y=Y, seed=0):
    noise = np.random.default_rng(seed).normal(size=(len(y), dim))
    return noise * np.where(y, 1, 2)[:, None] + shift * y[:, None]


def build_term_and_weights(X, y, **design_arguments):
    term = build_class_term(StudyDesign(X, y, **design_arguments))
    first_weights, second_weights = compute_mean_weights(term, y, np.array([0, 1]))
    return term, second_weights - first_weights


def test_mean_test_distance_subtracts_each_class_variance_over_its_size():
    X = make_samples(200, shift=0.5)
    pair = gm.mean_test(None, X, Y, 19).pairs.iloc[0]
    first_class, second_class = X[Y == 0], X[Y == 1]
    sample_square = np.sum((first_class.mean(axis=0) - second_class.mean(axis=0)) ** 2)
    bias = sum(rows.var(axis=0, ddof=1).sum() / len(rows) for rows in (X[:8], X[8:]))
    assert pair.sample_distance**2 == pytest.approx(sample_square)
    assert pair.distance**2 == pytest.approx(sample_square - bias)
    assert pair.distance_low < pair.distance < pair.distance_high


def test_mean_test_corrected_explained_variance_is_omega_squared():
    y = np.arange(30) % 3
    X = make_samples(1, shift=1, y=y)
    f_ratio = f_oneway(*(X[y == label, 0] for label in range(3))).statistic
    expected_omega_squared = 2 * (f_ratio - 1) / (2 * (f_ratio - 1) + 30)
    estimate = gm.mean_test(None, X, y, 19).corrected_explained_variance
    assert estimate.value == pytest.approx(expected_omega_squared)


def test_factor_test_corrected_explained_variance_is_adjusted_r_squared():
    result = gm.factor_permutation_test(None, make_samples(20, shift=0.5), Y, 19)
    adjusted_fractions = 1 - (1 - result.explained_variance) * 27 / 26
    assert adjusted_fractions.min() < 0
    expected_fractions = np.maximum(adjusted_fractions, 0)
    assert result.corrected_explained_variance == pytest.approx(expected_fractions)


@pytest.mark.parametrize("is_paired", [False, True])
def test_effect_sizes_intervals_are_near_students_in_one_dimension(is_paired):
    y = np.repeat([0, 1], 14) if is_paired else Y
    X = make_samples(1, shift=4, y=y)
    if is_paired:
        term, weights = build_term_and_weights(X, y, subjects=np.arange(28) % 14)
        t_test = ttest_rel(X[y == 1, 0], X[y == 0, 0])
    else:
        term, weights = build_term_and_weights(X, y)
        t_test = ttest_ind(X[y == 1, 0], X[y == 0, 0], equal_var=False)
    effect_sizes = EffectSizes(term, X)
    difference = effect_sizes.estimate_difference(weights)
    distance = effect_sizes.estimate_distance(weights, abs(difference.value))
    assert difference[1:] == pytest.approx(t_test.confidence_interval(), rel=0.01)
    assert distance[1:] == pytest.approx(t_test.confidence_interval(), rel=0.05)


@pytest.mark.parametrize("first_std", [1, 8])
def test_estimate_distance_is_unbiased_and_covers_with_nuisance_effects(first_std):
    """The classes differ along the first axis, whose standard deviation is given."""
    rng = np.random.default_rng(0)
    ages = rng.normal(Y)
    design = {"covariates": ages, "groups": np.arange(28) % 2}
    term, weights = build_term_and_weights(ages[:, None], Y, **design)
    true_distance = 20
    estimates = []
    for seed in range(150):
        X = make_samples(300, shift=0, seed=seed) + ages[:, None]
        X[:, 0] = first_std * X[:, 0] + true_distance * Y
        sample_distance = np.linalg.norm(weights @ term.average_samples(X))
        estimates.append(
            EffectSizes(term, X).estimate_distance(weights, sample_distance)
        )
    values, lows, highs = np.transpose(estimates)
    assert np.mean(values**2) == pytest.approx(true_distance**2, rel=0.1)
    assert np.mean((lows <= true_distance) & (true_distance <= highs)) >= 0.92
    assert np.mean(highs - lows) < 8 * values.std()


def test_mean_test_effect_sizes_of_random_labels_on_curved_space_include_zero():
    space, X, _ = make_spd_samples(30, 6, 2)
    y = np.random.default_rng(0).permutation(np.arange(30) % 2)
    result = gm.mean_test(space, X, y, 19)
    pair = result.pairs.iloc[0]
    assert pair.distance_low == result.corrected_explained_variance.low == 0
    assert pair.distance < pair.sample_distance / 2


@pytest.mark.filterwarnings("ignore::geomstats_msvm.ScreeningWarning")
@pytest.mark.parametrize("shift", [0, 3])
def test_mean_test_effect_sizes_are_exact_without_noise(shift):
    result = gm.mean_test(None, np.outer(Y, [shift, 0.0]), Y, 19)
    distances = result.pairs[["distance", "distance_low", "distance_high"]]
    assert distances.iloc[0].tolist() == pytest.approx([shift] * 3)
    assert result.corrected_explained_variance == pytest.approx([shift / 3] * 3)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_mean_test_effect_sizes_follow_units(scale):
    X = make_samples(20, shift=1)
    result = gm.mean_test(None, X, Y, 19)
    scaled_result = gm.mean_test(None, scale * X, Y, 19)
    assert scaled_result.pairs.distance_low[0] / scale == pytest.approx(
        result.pairs.distance_low[0]
    )
    assert scaled_result.corrected_explained_variance == pytest.approx(
        result.corrected_explained_variance
    )
