import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from geomstats_msvm.geometry.rotations import find_nearest_rotations


@pytest.mark.parametrize("aspect_ratio", [1, 1e-2, 1e-4, 1e-9, 0])
def test_find_nearest_rotations_attains_sum_of_singular_values(aspect_ratio):
    rng = np.random.default_rng(0)
    random_rotations = Rotation.random(200, random_state=0).as_matrix()
    diagonals = rng.normal(size=(100, 1, 3)) * [1, aspect_ratio, aspect_ratio]
    diagonals[:3, 0] = [[1, 1, -1], [0, 0, 0], [2, 1, 0]]
    matrices = (random_rotations[:100] * diagonals) @ random_rotations[100:]

    fit = find_nearest_rotations(matrices)

    assert_allclose(fit.rotations @ fit.rotations.mT - np.eye(3), 0, atol=1e-11)
    assert_allclose(np.linalg.det(fit.rotations), 1)
    attained_traces = (fit.rotations * matrices).sum(axis=(1, 2))
    assert_allclose(attained_traces, fit.inner_products, atol=1e-11)
    singular_values = np.linalg.svd(matrices, compute_uv=False)
    singular_values[:, -1] *= np.sign(diagonals.prod(axis=(1, 2)))
    assert_allclose(fit.inner_products, singular_values.sum(axis=1), atol=1e-12)
