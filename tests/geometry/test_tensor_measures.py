import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from geomstats_msvm import (
    axial_diffusivity,
    fractional_anisotropy,
    mean_diffusivity,
    radial_diffusivity,
)
from geomstats_msvm.geometry.tensor_measures import (
    compute_determinants,
    is_positive_definite,
)


@pytest.fixture(params=[1e-12, 1.0, 1e6])
def symmetric_tensors(request):
    """Definite and indefinite matrices, in small, ordinary and large units."""
    matrices = np.random.default_rng(0).normal(size=(4, 500, 3, 3))
    return request.param * (matrices + matrices.mT + 3 * np.eye(3))


@pytest.fixture
def rotated_tensors():
    """Four rotations of one tensor, and a fifth with a NaN."""
    rotations = Rotation.random(5, random_state=0).as_matrix()
    tensors = rotations @ np.diag([1.0, 7.0, 2.0]) @ rotations.mT
    tensors[4, 0, 0] = np.nan
    return tensors


def test_fractional_anisotropy_matches_eigenvalue_formula(symmetric_tensors):
    eigenvalues = np.linalg.eigvalsh(symmetric_tensors)
    differences = eigenvalues - np.roll(eigenvalues, 1, axis=-1)
    squared_ratios = (differences**2).sum(axis=-1) / (eigenvalues**2).sum(axis=-1)
    expected = np.sqrt(squared_ratios / 2)
    assert_allclose(fractional_anisotropy(symmetric_tensors), expected)


def test_mean_diffusivity_is_mean_eigenvalue(symmetric_tensors):
    expected = np.linalg.eigvalsh(symmetric_tensors).mean(axis=-1)
    assert_allclose(mean_diffusivity(symmetric_tensors), expected)


def test_compute_determinants_is_product_of_eigenvalues(symmetric_tensors):
    expected = np.linalg.eigvalsh(symmetric_tensors).prod(axis=-1)
    assert_allclose(compute_determinants(symmetric_tensors), expected)


def test_is_positive_definite_matches_sign_of_smallest_eigenvalue(symmetric_tensors):
    expected = np.linalg.eigvalsh(symmetric_tensors)[..., 0] > 0
    assert_array_equal(is_positive_definite(symmetric_tensors), expected)


def test_fractional_anisotropy_is_zero_for_zero_tensor_and_propagates_nan():
    tensors = [np.zeros((3, 3)), np.full((3, 3), np.nan)]
    assert_array_equal(fractional_anisotropy(tensors), [0, np.nan])


def test_fractional_anisotropy_rejects_six_component_vectors():
    with pytest.raises(ValueError, match=r"shape \(5, 6\)"):
        fractional_anisotropy(np.ones((5, 6)))


def test_axial_diffusivity_ignores_rotation_and_propagates_nan(rotated_tensors):
    assert_allclose(axial_diffusivity(rotated_tensors), [7] * 4 + [np.nan])


def test_radial_diffusivity_ignores_rotation_and_propagates_nan(rotated_tensors):
    assert_allclose(radial_diffusivity(rotated_tensors), [1.5] * 4 + [np.nan])
