"""Tests of threshold-free cluster enhancement."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage
from scipy.sparse import csr_array, eye_array

import geomstats_msvm as gm
from geomstats_msvm.inference.enhancement import ClusterEnhancement, build_adjacency


def test_cluster_enhancement_equals_integral_over_scipy_clusters():
    rng = np.random.default_rng(0)
    grid = gm.VoxelGrid(rng.random((6, 7, 5)) < 0.8, np.eye(4))
    maps = rng.normal(0.5, 1.5, size=(3, grid.n_voxels))
    maps[2] = -1

    expected_maps = np.zeros_like(maps)
    for statistics, expected_map in zip(maps, expected_maps, strict=True):
        for threshold in 0.1 * np.arange(1, 80):
            label_volume, _ = ndimage.label(grid.to_volume(statistics, 0) >= threshold)
            cluster_labels = label_volume[grid.mask]
            extents = np.bincount(cluster_labels)[cluster_labels] * (cluster_labels > 0)
            expected_map += np.sqrt(extents) * threshold**2 * 0.1

    enhancement = ClusterEnhancement(grid.adjacency())
    assert_allclose(enhancement.enhance_maps(maps), expected_maps)


def test_cluster_enhancement_without_edges_treats_each_node_as_cluster():
    enhancement = ClusterEnhancement(csr_array((2, 2)))
    enhanced_maps = enhancement.enhance_maps(np.array([[0.25, 0.15]]))
    assert_allclose(enhanced_maps, [[0.005, 0.001]])


def test_factor_permutation_test_detects_more_of_faint_lesion_with_neighbours():
    population, y, is_lesion = gm.make_tensor_fields(
        lesion="size", scale=1.18, random_state=0
    )
    result = gm.factor_permutation_test(
        population.space,
        population.tensors,
        y,
        n_permutations=99,
        random_state=0,
        neighbours=population,
    )
    n_plain_detections = np.sum(result.p_values_fwer[is_lesion] <= 0.05)
    n_enhanced_detections = np.sum(result.p_values_tfce[is_lesion] <= 0.05)
    assert n_enhanced_detections >= 1.5 * n_plain_detections
    assert n_enhanced_detections >= is_lesion.sum() / 2
    assert np.sum(result.p_values_tfce[~is_lesion] <= 0.05) <= 3


def test_factor_permutation_test_tfce_controls_error_rate_for_unequal_variances():
    chain_adjacency = eye_array(60, k=1)
    p_values = []
    for seed in range(100):
        X, y = gm.make_gaussian_classes((10, 25), 60, 0.0, (2, 1), random_state=seed)
        result = gm.factor_permutation_test(
            None, X, y, n_permutations=9, random_state=seed, neighbours=chain_adjacency
        )
        p_values.append(result.p_values_tfce.min())
    assert 0.03 <= np.mean(np.array(p_values) <= 0.1) <= 0.18


def test_build_adjacency_connects_atoms_or_spokes_of_medial_grid():
    grid = gm.RectangularGrid(3, 4)
    for n_factors in (grid.n_atoms, grid.n_spokes):
        assert (build_adjacency(grid, n_factors) != grid.adjacency(n_factors)).nnz == 0


@pytest.mark.parametrize("neighbours", [eye_array(4), "voxels", np.ones((5, 5, 5))])
def test_build_adjacency_rejects_wrong_type_or_shape(neighbours):
    with pytest.raises(ValueError, match="neighbours must be .* 5 factors"):
        build_adjacency(neighbours, n_factors=5)
