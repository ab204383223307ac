"""Tests of the significant clusters of a map."""

import numpy as np
from numpy.testing import assert_array_equal
from scipy.sparse import eye_array

import geomstats_msvm as gm

Y = np.repeat([0, 1], 20)


def run_chain_test():
    """Test a chain with a constant factor, a weak effect and a strong one."""
    X = np.random.default_rng(0).normal(size=(40, 60))
    X[:, 0] = 0
    X[Y == 1, 10:25] += 0.9
    X[Y == 1, 40:43] += 4
    neighbours = eye_array(60, k=1)
    return gm.factor_permutation_test(
        None, X, Y, 99, random_state=0, neighbours=neighbours
    )


def test_factor_test_result_labels_runs_of_significant_factors_strongest_first():
    result = run_chain_test()
    labels = result.cluster_labels
    assert_array_equal(labels > 0, result.p_values_tfce <= 0.05)
    assert labels[40:43].tolist() == [1, 1, 1]
    for label, cluster in result.clusters.iterrows():
        indices = np.flatnonzero(labels == label)
        assert cluster.n_factors == len(indices) == np.ptp(indices) + 1
        assert labels[indices[0] - 1] == labels[indices[-1] + 1] == 0
        assert cluster.n_significant_factors == sum(
            result.p_values_fwer[indices] <= 0.05
        )
    assert result.clusters.n_significant_factors.sum() < result.clusters.n_factors.sum()


def test_factor_test_result_at_least_removes_clusters_only_above_level():
    result = run_chain_test()
    assert_array_equal(result.at_least(0.05).cluster_labels, result.cluster_labels)
    assert result.at_least(0.06).clusters.empty


def test_factor_test_result_has_no_clusters_without_neighbours():
    X = np.random.default_rng(0).normal(size=(40, 3))
    result = gm.factor_permutation_test(None, X, Y, 19)
    assert result.clusters is result.cluster_labels is None


def test_edge_test_result_separates_cluster_members_from_changed_connections():
    series = np.random.default_rng(1).normal(size=(40, 16, 100))
    series[Y == 1, :8] += 0.4 * np.random.default_rng(2).normal(size=(20, 1, 100))
    X = [np.corrcoef(channels) for channels in series]
    result = gm.edge_permutation_test(X, Y, 99, random_state=0)

    is_changed = np.outer(*2 * [np.arange(16) < 8])
    assert result.cluster_labels[~is_changed].any()
    assert result.p_values_fwer[~is_changed].min() > 0.05
    (cluster,) = result.clusters.itertuples()
    assert cluster.n_factors == np.count_nonzero(result.p_values_tfce <= 0.05) / 2
    assert cluster.n_significant_factors == np.sum(result.p_values_fwer <= 0.05) / 2
