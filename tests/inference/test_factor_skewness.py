"""Tests of the skewness that the flipped statistics of the factors are given."""

import numpy as np
import pytest

from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.design.testability import build_class_term
from geomstats_msvm.inference import factor_skewness
from geomstats_msvm.inference.factor_statistics import FactorStatistics


def build_term(y, subjects=None):
    return build_class_term(
        StudyDesign(np.arange(len(y))[:, None], y, subjects=subjects)
    )


def test_estimate_skewness_is_third_of_third_cumulant_of_paired_t_statistic():
    n_pairs = 2000
    y = np.repeat([0, 1], n_pairs)
    term = build_term(y, subjects=np.tile(np.arange(n_pairs), 2))
    X = np.random.default_rng(0).exponential(size=(2 * n_pairs, 20)) * y[:, None]
    residuals = term.nuisance_regression.compute_residuals(term.average_samples(X))
    skewness = factor_skewness.estimate_skewness(
        term, residuals[:, None], weights=np.ones(len(term)), dfs=np.ones(20)
    )
    # Student's t of n values of skewness γ has the third cumulant -2γ / √n.
    contrast_sign = np.sign(term.contrasts[:, 0] @ term.columns[:, 1])
    expected_cumulant = -2 * 2 / np.sqrt(n_pairs) * contrast_sign
    assert 3 * skewness.mean() == pytest.approx(expected_cumulant, rel=0.05)


def disable_skewness(monkeypatch):
    monkeypatch.setattr(factor_skewness, "_CHANCE_MARGIN", np.inf)


def estimate_error_rate(term, sample_stds):
    """Estimate the family-wise error rate in exponential noise, from 19 sign flips."""
    rng = np.random.default_rng(0)
    n_factors = sample_stds.shape[1]
    n_rejections = 0
    for _ in range(300):
        X = (rng.exponential(size=sample_stds.shape) - 1) * sample_stds
        statistics = FactorStatistics(term, X, np.arange(n_factors), n_factors)
        maxima = statistics.compute_maxima(term.generate_sign_flips(19, rng))
        n_rejections += maxima[0] > maxima[1:].max()
    return n_rejections / 300


def test_factor_statistics_control_error_rate_if_variance_ratios_differ(monkeypatch):
    y = np.repeat([0, 1], [10, 30])
    sample_stds = np.ones((40, 300))
    sample_stds[y == 0, :30] = 2
    assert 0.02 < estimate_error_rate(build_term(y), sample_stds) <= 0.08
    disable_skewness(monkeypatch)
    assert estimate_error_rate(build_term(y), sample_stds) > 0.1


@pytest.mark.parametrize("dim", [1, 3])
@pytest.mark.parametrize("is_skewed", [False, True])
def test_factor_statistics_skew_only_flips_of_skewed_noise(monkeypatch, is_skewed, dim):
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], [12, 20])
    X = rng.exponential(size=(32, 90)) if is_skewed else rng.normal(size=(32, 90))
    X *= np.where(y, 1, 3)[:, None]
    term = build_term(y)
    signs = term.generate_sign_flips(5, rng)

    def compute_statistics():
        statistics = FactorStatistics(term, X, np.arange(90) // dim, 90 // dim)
        return statistics.compute_statistics(signs)

    skewed_statistics = compute_statistics()
    disable_skewness(monkeypatch)
    is_changed = np.any(skewed_statistics != compute_statistics(), axis=1)
    assert is_changed.tolist() == [False] + [is_skewed] * 5
