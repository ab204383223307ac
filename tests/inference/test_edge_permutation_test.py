"""Tests of the test of each entry of a covariance matrix."""

import numpy as np
import pytest
from geomstats.geometry.spd_matrices import SPDMatrices
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from geomstats_msvm import edge_permutation_test, mean_test
from geomstats_msvm.inference.enhancement import ClusterEnhancement

Y = np.repeat([0, 1], [12, 16])


def make_covariances():
    """Make covariances in which, in class 1, channel 0 drives channels 2 and 4."""
    time_series = np.random.default_rng(0).normal(size=(28, 6, 300))
    time_series[np.ix_(Y == 1, [2, 4])] += 0.8 * time_series[Y == 1, :1]
    return time_series @ time_series.mT / 300


@pytest.mark.parametrize(
    ("kind", "expected_entries"),
    [
        ("correlation", [[0, 2], [0, 4], [2, 2], [2, 4], [4, 4]]),
        ("partial correlation", [[0, 0], [0, 2], [0, 4]]),
    ],
)
def test_edge_permutation_test_detects_simulated_connections(kind, expected_entries):
    X = make_covariances()
    result = edge_permutation_test(X, Y, 199, random_state=0, kind=kind)
    is_significant = np.triu(result.p_values_fwer <= 0.01)
    assert np.argwhere(is_significant).tolist() == expected_entries
    assert_array_equal(result.p_values_fwer, result.p_values_fwer.T)
    assert result.differences[0, 2, 0] > 0.3


def test_edge_permutation_test_follows_channel_order_and_ignores_units():
    X = make_covariances()
    channel_order = [3, 5, 0, 2, 1, 4]
    channel_scales = np.logspace(-12, 3, 6)
    scaled_X = X * np.outer(channel_scales, channel_scales)
    reordered_X = scaled_X[::-1][:, channel_order][..., channel_order]
    original_result = edge_permutation_test(X, Y, 99, random_state=0)
    reordered_result = edge_permutation_test(reordered_X, Y[::-1], 99, random_state=0)
    for field_name in ("statistics", "p_values", "p_values_fwer", "p_values_fdr"):
        original_matrix = getattr(original_result, field_name)
        expected_matrix = original_matrix[np.ix_(channel_order, channel_order)]
        actual_matrix = getattr(reordered_result, field_name)
        assert_allclose(actual_matrix, expected_matrix, atol=1e-8)


def test_edge_test_result_differences_are_regression_coefficients_of_fisher_z():
    X = make_covariances()
    ages = np.random.default_rng(0).normal(Y)
    fisher_z = np.arctanh(X[:, 0, 2] / np.sqrt(X[:, 0, 0] * X[:, 2, 2]))
    design_matrix = np.column_stack([Y, ages, np.ones(28)])
    expected_coefficients = np.linalg.lstsq(design_matrix, fisher_z)[0]
    result = edge_permutation_test(X, Y, 1, covariates=ages, random_state=0)
    assert result.differences[0, 0, 2] == pytest.approx(expected_coefficients[0])


def test_edge_permutation_test_ignores_rounding_on_diagonal_of_correlations():
    covariances = make_covariances()
    channel_stds = np.sqrt(np.einsum("nii->ni", covariances))
    correlations = covariances / channel_stds[:, None] / channel_stds[..., None]
    X = correlations * (1 + 1e-7 * Y[:, None, None])
    result = edge_permutation_test(X, Y, 19, random_state=0)
    assert (result.p_values.diagonal() == 1).all()


@pytest.mark.parametrize(
    ("entries", "invalid_value", "expected_message"),
    [
        ([(1, 1)], 0, "sample 7, at channel 1, .* restore"),
        ([(1, 2)], np.nan, "sample 7, .* NaN"),
        ([(1, 2)], 0.9, "sample 7, .* not symmetric"),
        ([(1, 2), (2, 1)], 5, "sample 7, .* correlation of 1 or more"),
    ],
)
def test_edge_permutation_test_names_invalid_matrix(
    entries, invalid_value, expected_message
):
    X = make_covariances()
    for row_index, column_index in entries:
        X[7, row_index, column_index] = invalid_value
    with pytest.raises(ValueError, match=expected_message):
        edge_permutation_test(X, Y)


def test_edge_permutation_test_rejects_singular_matrix_only_for_partial_correlation():
    time_series = np.random.default_rng(0).normal(size=(28, 6, 4))
    X = time_series @ time_series.mT
    assert edge_permutation_test(X, Y, 19, random_state=0).p_value > 0.05
    with pytest.raises(ValueError, match="sample 0 is singular"):
        edge_permutation_test(X, Y, kind="partial correlation")


def test_edge_permutation_test_and_mean_test_detect_weak_network_effect():
    y = np.arange(40) % 2
    networks = np.repeat(list("abcd"), 10)
    time_series = np.random.default_rng(0).normal(size=(40, 40, 120))
    shared_signal = np.random.default_rng(1).normal(size=(20, 1, 120))
    time_series[y == 1, :10] += 0.22 * shared_signal
    X = np.array([np.corrcoef(channels) for channels in time_series])

    result = edge_permutation_test(X, y, 499, random_state=0, networks=networks)
    block_table = result.regions
    significant_blocks = block_table.index[block_table.p_value_fwer <= 0.05]
    assert significant_blocks.tolist() == [("a", "a")]
    assert block_table.n_factors.sum() == 40 * 39 / 2
    assert block_table.n_factors["a", "a"] == 45
    n_enhanced_in_network = np.sum(result.p_values_tfce[:10, :10] <= 0.05)
    assert n_enhanced_in_network >= np.sum(result.p_values_fwer <= 0.05)

    mean_result = mean_test(
        SPDMatrices(40), X, y, 499, regions=networks, random_state=0
    )
    assert mean_result.factor_test.regions.p_value_fwer["a", "a"] <= 0.05


def test_edge_test_result_tfce_clusters_entries_that_share_channel():
    time_series = np.random.default_rng(0).normal(size=(20, 6, 30))
    X = np.array([np.cov(channels) for channels in time_series])
    result = edge_permutation_test(X, np.arange(20) % 2, 19, random_state=0)

    upper_triangle = np.triu_indices(6)
    entry_channels = np.transpose(upper_triangle)
    is_same_channel = entry_channels[:, None, :, None] == entry_channels[None, :, None]
    adjacency = csr_array(is_same_channel.any(axis=(2, 3)))
    statistics = result.statistics[upper_triangle]
    expected_tfce = ClusterEnhancement(adjacency).enhance_maps(statistics[None])[0]
    assert_allclose(result.tfce[upper_triangle], expected_tfce)
