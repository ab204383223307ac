import numpy as np
import pytest
from specimens import apply_random_poses, make_specimens

from geomstats_msvm import shape_space
from geomstats_msvm.geometry.superimposition import (
    compute_reference_shape,
    find_mirrored_specimens,
)


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("n_mirrored", [0, 1, 14])
def test_find_mirrored_specimens_tolerates_missing_landmarks_and_stray(dim, n_mirrored):
    X, _ = make_specimens(30, 10, dim)
    X[-1, 0] = 9999
    X[:n_mirrored, :, 1] *= -1
    X[np.arange(30), 1 + np.arange(30) % 9] = np.nan

    reference = compute_reference_shape(X)
    is_mirrored = find_mirrored_specimens(X, reference)
    assert np.flatnonzero(is_mirrored).tolist() == list(range(n_mirrored))

    reordered_reference = compute_reference_shape(apply_random_poses(X[::-1], seed=1))
    assert shape_space(10, dim).metric.dist(reference, reordered_reference) < 1e-8


def test_find_mirrored_specimens_ignores_reflection_of_planar_specimens_in_3d():
    X, _ = make_specimens(30, 6, 2)
    X[:5, :, 0] *= -1
    X_3d = apply_random_poses(np.dstack([X, np.zeros((30, 6))]), seed=0)
    assert not find_mirrored_specimens(X_3d, compute_reference_shape(X_3d)).any()


def test_compute_reference_shape_of_duplicates_is_their_shape():
    specimen = np.random.default_rng(0).normal(size=(6, 2))
    reference = compute_reference_shape(np.array([specimen] * 5))
    assert shape_space(6, 2).metric.dist(reference, specimen) < 1e-9
