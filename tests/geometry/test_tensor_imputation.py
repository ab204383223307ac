import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from geomstats_msvm import VoxelGrid, make_tensor_fields
from geomstats_msvm.geometry.tensor_imputation import replace_bad_tensors


def impute_tensors(tensors, is_bad, grid):
    """Return a copy in which the bad tensors are erased and then imputed."""
    imputed_tensors = tensors * ~is_bad[..., None, None]
    replace_bad_tensors(imputed_tensors, is_bad, grid)
    return imputed_tensors


def compute_matrix_logs(tensors):
    eigenvalues, eigenvectors = np.linalg.eigh(tensors)
    return (eigenvectors * np.log(eigenvalues)[..., None, :]) @ eigenvectors.mT


def test_replace_bad_tensors_preserves_group_mean_variance_and_lesion():
    population, y, in_lesion = make_tensor_fields(
        lesion="size", scale=2, random_state=0
    )
    is_patient = y == 1
    is_bad = np.random.default_rng(0).random((30, population.n_voxels)) < 0.15
    is_bad &= is_patient[:, None]
    imputed_tensors = impute_tensors(population.tensors, is_bad, population)

    true_logs = compute_matrix_logs(population.tensors[is_patient])
    imputed_logs = compute_matrix_logs(imputed_tensors[is_patient])
    errors = imputed_logs - true_logs
    assert_allclose(errors[is_bad[is_patient] & ~in_lesion].mean(axis=0), 0, atol=0.015)

    true_variance = true_logs[:, ~in_lesion].var(axis=0).mean()
    imputed_variance = imputed_logs[:, ~in_lesion].var(axis=0).mean()
    assert imputed_variance == pytest.approx(true_variance, rel=0.05)

    # Imputing the voxel's mean would give an error of -log(2) / 2 here.
    lesion_errors = errors[is_bad[is_patient] & in_lesion]
    assert np.trace(lesion_errors, axis1=1, axis2=2).mean() / 3 > -0.12


def test_replace_bad_tensors_does_not_correlate_independent_halves_of_study():
    rng = np.random.default_rng(0)
    grid = VoxelGrid(np.ones((30, 30, 20)), np.eye(4))
    roots = np.eye(3) + rng.normal(0, 0.02, (8, grid.n_voxels, 3, 3))
    # Only the patients have bad tensors, and only in every other voxel.
    is_patient = np.arange(8) >= 4
    is_odd_voxel = np.argwhere(grid.mask).sum(axis=1) % 2
    failure_rates = 0.6 * np.outer(is_patient, is_odd_voxel)
    is_bad = rng.random((8, grid.n_voxels)) < failure_rates

    tensors = impute_tensors(roots @ roots.mT, is_bad, grid)

    # The axes are the group, the half of the study, the subject and the entries.
    control_means, patient_means = tensors.reshape(2, 2, 2, -1).mean(axis=2)
    first_difference, second_difference = patient_means - control_means
    assert abs(np.corrcoef(first_difference, second_difference)[0, 1]) < 0.01


def test_replace_bad_tensors_commutes_with_rotation():
    population, _, _ = make_tensor_fields(10, shape=(6, 5, 4), random_state=0)
    tensors = population.tensors
    is_bad = np.random.default_rng(0).random(tensors.shape[:2]) < 0.1
    rotation = Rotation.from_rotvec([1, 2, 3]).as_matrix()
    assert_allclose(
        impute_tensors(rotation @ tensors @ rotation.T, is_bad, population),
        rotation @ impute_tensors(tensors, is_bad, population) @ rotation.T,
    )


def test_replace_bad_tensors_uses_donor_mean_without_good_neighbour():
    grid = VoxelGrid([[[1, 1, 0, 1]]], np.eye(4))
    common_field = np.arange(1.0, 4)[:, None, None] * np.eye(3)
    tensors = np.tile(common_field, (4, 1, 1, 1))
    is_bad = np.zeros((4, 3), dtype=bool)
    is_bad[0] = True
    assert_allclose(impute_tensors(tensors, is_bad, grid), tensors)
