import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from geomstats_msvm import VoxelGrid


@pytest.mark.parametrize("shape", [(5, 4, 6), (1, 7, 3), (1, 1, 1)])
def test_voxel_grid_adjacency_connects_voxels_that_share_a_face(shape):
    mask = np.random.default_rng(0).random(shape) < 0.7
    voxel_indices = np.argwhere(mask)
    expected = cdist(voxel_indices, voxel_indices, metric="cityblock") == 1
    assert_array_equal(VoxelGrid(mask, np.eye(4)).adjacency().toarray(), expected)


@pytest.mark.parametrize(
    ("order", "x_step", "expected_x_sign"),
    [("fsl", -2, 1), ("fsl", 2, -1), ("nifti", 2, 1), ("mrtrix", -2, -1)],
)
def test_voxel_grid_tensor_axes_follow_file_convention(order, x_step, expected_x_sign):
    grid = VoxelGrid(np.ones((1, 1, 1)), np.diag([x_step, 1, 3, 1]), order)
    assert_allclose(grid.tensor_axes, np.diag([expected_x_sign, 1, 1]), atol=1e-12)


def test_voxel_grid_rejects_two_dimensional_mask():
    with pytest.raises(ValueError, match="mask must be 3-D"):
        VoxelGrid(np.ones((2, 2)), np.eye(4))
