import nibabel
import numpy as np
import pytest
from nilearn.reporting import get_clusters_table
from numpy.testing import assert_allclose
from scipy import ndimage

from geomstats_msvm import VoxelGrid, cluster_table

AFFINE = np.array([[0, -2, 0, 10], [1.5, 0, 0, -7], [0, 0, 3, 1], [0, 0, 0, 1]])
TWO_VOXEL_GRID = VoxelGrid(np.ones((1, 1, 2)), AFFINE)


def test_cluster_table_matches_nilearn():
    noise = np.random.default_rng(0).standard_normal((14, 12, 10))
    volume = ndimage.gaussian_filter(noise, sigma=1)
    grid = VoxelGrid(volume > -0.1, AFFINE)
    values = volume[grid.mask]
    threshold = 0.2
    p_values = np.where(values > threshold, 0.01 / values.clip(min=threshold), 1)

    table = cluster_table(values, grid, p_values)

    assert len(table) > 5
    assert table.n_voxels.is_monotonic_decreasing
    assert_allclose(table.p_value, 0.01 / table.peak_value)
    nilearn_table = get_clusters_table(nibabel.Nifti1Image(volume, AFFINE), threshold)
    # nilearn also lists secondary peaks, in rows that have no size.
    nilearn_table = nilearn_table[nilearn_table["Cluster Size (mm3)"] != ""]
    table_by_peak = table.sort_values("peak_value", ascending=False)
    assert_allclose(
        table_by_peak[["volume_mm3", "x", "y", "z", "peak_value"]],
        nilearn_table[["Cluster Size (mm3)", "X", "Y", "Z", "Peak Stat"]].astype(float),
    )


def test_cluster_table_is_empty_without_significant_voxels():
    table = cluster_table([1, 2], TWO_VOXEL_GRID, p_values=[0.06, np.nan])
    assert table.empty
    assert "peak_value" in table.columns


def test_cluster_table_rejects_p_values_and_alpha_out_of_range():
    with pytest.raises(ValueError, match="p_values must lie"):
        cluster_table([0.1, 0.2], TWO_VOXEL_GRID, p_values=[1, 2])
    with pytest.raises(ValueError, match="alpha must lie"):
        cluster_table([1, 2], TWO_VOXEL_GRID, p_values=[0.1, 0.2], alpha=5)
