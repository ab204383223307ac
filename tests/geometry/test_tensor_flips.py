import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from geomstats_msvm import make_tensor_fields, read_tensor_field
from geomstats_msvm.geometry.tensor_flips import find_flipped_fields


def flip_axis(tensors, subject_indices, axis):
    signs = np.ones(3)
    signs["xyz".index(axis)] = -1
    tensors[subject_indices] *= np.outer(signs, signs)


def list_flips(tensors):
    return [(field.subject, field.axis) for field in find_flipped_fields(tensors)]


def make_noisy_fields(template, n_subjects, noise_std, rng):
    transforms = np.eye(3) + rng.normal(0, noise_std, (n_subjects, *template.shape))
    return transforms @ template @ transforms.mT


@pytest.mark.parametrize("flipped_indices", [[], [0], [3, 9], [5, 6, 7, 8, 9]])
@pytest.mark.parametrize("noise", [0.15, 0.5])
def test_find_flipped_fields_detects_up_to_half_of_subjects(flipped_indices, noise):
    population, _, _ = make_tensor_fields(10, noise=noise, random_state=0)
    flip_axis(population.tensors, flipped_indices, "x")
    expected_flips = [(index, "x") for index in flipped_indices]
    assert list_flips(1e3 * population.tensors) == expected_flips


def test_find_flipped_fields_identifies_each_axis_in_real_anatomy(shared_data):
    field = read_tensor_field(shared_data / "dti-small64" / "tensor_ants.nii.gz")
    rng = np.random.default_rng(0)
    tensors = make_noisy_fields(field.tensors[~field.bad], 8, noise_std=0.15, rng=rng)
    assert list_flips(tensors) == []
    for subject_index, axis in enumerate("xyz"):
        flip_axis(tensors, subject_index, axis)
    assert list_flips(tensors) == [(0, "x"), (1, "y"), (2, "z")]


@pytest.mark.parametrize("tilt_degrees", [0, 10])
@pytest.mark.parametrize("n_voxels", [1, 20, 300])
def test_find_flipped_fields_ignores_random_tilts_of_straight_tract(
    tilt_degrees, n_voxels
):
    rng = np.random.default_rng(0)
    straight_tract = np.tile(np.diag([4.0, 1, 1]), (n_voxels, 1, 1))
    for _ in range(10):
        tilts = Rotation.from_rotvec(rng.normal(0, tilt_degrees, (20, 3)), degrees=True)
        rotations = tilts.as_matrix()[:, None]
        tensors = make_noisy_fields(straight_tract, 20, noise_std=0.05, rng=rng)
        assert list_flips(rotations @ tensors @ rotations.mT) == []


@pytest.mark.parametrize(
    ("n_subjects", "n_voxels", "pattern_std"), [(4, 8, 0), (3, 10_000, 0.02)]
)
def test_find_flipped_fields_ignores_chance_and_weak_patterns(
    n_subjects, n_voxels, pattern_std
):
    for seed in range(15):
        rng = np.random.default_rng(seed)
        roots = np.eye(3) + rng.normal(0, 0.05, (n_subjects, n_voxels, 3, 3))
        amplitudes = pattern_std * rng.normal(size=(n_subjects, 1, 1, 1))
        roots += amplitudes * rng.normal(size=(n_voxels, 3, 3))
        assert list_flips(roots @ roots.mT) == []


def test_find_flipped_fields_ignores_diagonal_tensors():
    assert list_flips(np.tile(np.eye(3), (5, 100, 1, 1))) == []
