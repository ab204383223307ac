"""Tests of the correction for the number of time points behind each covariance."""

import numpy as np
import pandas as pd
import pytest
from geomstats.geometry.spd_matrices import SPDLogEuclideanMetric, SPDMatrices
from numpy.testing import assert_allclose
from scipy.stats import wishart

import geomstats_msvm as gm
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.inference.edges import compute_edge_entries
from geomstats_msvm.inference.screened_samples import ScreenedSamples

N_CHANNELS = 8
SPACE = SPDMatrices(N_CHANNELS)
COVARIANCE = 0.7 ** np.abs(np.subtract.outer(*2 * [np.arange(N_CHANNELS)]))


def make_estimates(class_size, are_correlations=False):
    """Return estimates of one covariance from 200 and from 20 time points."""
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], class_size)
    X = np.concatenate(
        [wishart(df, COVARIANCE / df).rvs(class_size, rng) for df in (199, 19)]
    )
    if are_correlations:
        stds = np.sqrt(np.einsum("nii->ni", X))
        X /= stds[:, None] * stds[..., None]
    return X, y, np.where(y, 20, 200)


@pytest.mark.parametrize("are_correlations", [False, True])
@pytest.mark.parametrize("is_log_euclidean", [False, True])
def test_mean_test_finds_no_difference_given_n_timepoints(
    is_log_euclidean, are_correlations
):
    space = SPDMatrices(N_CHANNELS)
    if is_log_euclidean:
        space.equip_with_metric(SPDLogEuclideanMetric)
    X, y, counts = make_estimates(60, are_correlations)
    assert gm.mean_test(space, X, y, 99, random_state=0).p_value == 0.01
    result = gm.mean_test(space, X, y, 99, n_timepoints=counts, random_state=0)
    assert result.p_value > 0.05
    assert result.pairs.distance_low[0] == 0


def test_mean_test_keeps_true_difference_given_n_timepoints():
    X, y, counts = make_estimates(30)
    X[y == 1] *= 1.25
    result = gm.mean_test(SPACE, X, y, 99, n_timepoints=counts, random_state=0)
    pair = result.pairs.iloc[0]
    assert result.p_value == 0.01
    assert pair.distance_low < np.sqrt(N_CHANNELS) * np.log(1.25) < pair.distance_high


def test_direction_permutation_test_finds_no_difference_given_n_timepoints():
    X, y, counts = make_estimates(20)
    model = gm.GeodesicMeanDifference(SPACE)
    assert gm.direction_permutation_test(model, X, y, 1).statistic > 3
    result = gm.direction_permutation_test(model, X, y, 1, n_timepoints=counts)
    assert result.statistic < 2


def test_screened_samples_equalises_expected_log_determinants():
    X, y, _ = make_estimates(6)
    counts = np.arange(10, 130, 10)
    samples = ScreenedSamples(SPACE, X, StudyDesign(X, y), n_timepoints=counts)
    log_scales = np.log(samples.points / X)

    rng = np.random.default_rng(0)
    simulated_biases = np.array(
        [
            np.linalg.slogdet(wishart(df, np.eye(8) / df).rvs(2000, rng))[1].mean() / 8
            for df in counts - 1
        ]
    )
    expected_scales = simulated_biases[-1] - simulated_biases
    assert_allclose(log_scales[:, 0, 0], expected_scales, atol=0.015)
    assert_allclose(np.ptp(log_scales, axis=(1, 2)), 0, atol=1e-6)


@pytest.mark.parametrize("kind", ["correlation", "partial correlation"])
@pytest.mark.parametrize("are_correlations", [False, True])
def test_compute_edge_entries_removes_bias_of_short_series(kind, are_correlations):
    X, y, counts = make_estimates(4000, are_correlations)

    def compute_largest_difference(entries):
        return np.abs(entries[y == 1].mean(axis=0) - entries[y == 0].mean(axis=0)).max()

    assert compute_largest_difference(compute_edge_entries(X, kind)) > 0.02
    corrected_entries = compute_edge_entries(X, kind, n_timepoints=counts)
    assert compute_largest_difference(corrected_entries) < 0.017


def test_mean_test_with_n_timepoints_ignores_channel_order_and_equal_counts():
    X, y, counts = make_estimates(10, are_correlations=True)
    order = np.random.default_rng(0).permutation(N_CHANNELS)

    def compute_distance(matrices, n_timepoints):
        result = gm.mean_test(SPACE, matrices, y, 19, n_timepoints=n_timepoints)
        return result.pairs.sample_distance[0]

    reordered_distance = compute_distance(X[:, order][:, :, order], counts)
    assert reordered_distance == pytest.approx(compute_distance(X, counts), rel=1e-5)
    assert compute_distance(X, 100) == compute_distance(X, None)


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ([100] * 3, r"each of the 12 samples; got shape \(3,\)"),
        ([100] * 11 + [8], "sample 11 has 8, .* at least 9"),
        ([100, np.nan] + [100] * 10, "sample 1 has nan"),
        (["long"] * 12, "sample 0 has 'long'"),
    ],
)
def test_mean_test_rejects_invalid_n_timepoints(counts, message):
    X, y, _ = make_estimates(6)
    with pytest.raises(ValueError, match=f"n_timepoints.*{message}"):
        gm.mean_test(SPACE, X, y, 19, n_timepoints=counts)


def test_tests_reject_n_timepoints_for_other_data_than_covariances():
    X, y, counts = make_estimates(6)
    for run_test in (gm.mean_test, gm.factor_permutation_test):
        with pytest.raises(ValueError, match="only to covariance or correlation"):
            run_test(None, X[:, 0], y, 19, n_timepoints=counts)


def test_edge_permutation_test_rejects_n_timepoints_in_another_order_than_y():
    X, y, counts = make_estimates(6)
    with pytest.raises(ValueError, match="n_timepoints"):
        gm.edge_permutation_test(X, pd.Series(y), n_timepoints=pd.Series(counts)[::-1])
