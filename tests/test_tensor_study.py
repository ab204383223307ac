"""End-to-end tests from tensor files to maps. All group differences are simulated."""

import nibabel
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from geomstats_msvm import (
    ManifoldDWD,
    factor_permutation_test,
    factor_shares,
    fractional_anisotropy,
    make_tensor_fields,
    read_tensor_field,
    read_tensor_population,
    write_tensor_field,
    write_voxel_map,
)


def write_simulated_subjects(template, y, lesion_indices, output_directory):
    """Write a noisy `template` for each subject, with the patients' lesion rotated."""
    rng = np.random.default_rng(0)
    rotation = Rotation.from_rotvec([20, 20, 20], degrees=True).as_matrix()
    paths = []
    for subject_index, is_patient in enumerate(y):
        # A congruence transformation keeps an indefinite tensor indefinite.
        transforms = np.eye(3) + rng.normal(0, 0.03, (template.n_voxels, 3, 3))
        if is_patient:
            transforms[lesion_indices] = rotation @ transforms[lesion_indices]
        tensors = transforms @ template.tensors @ transforms.swapaxes(1, 2)
        path = output_directory / f"{subject_index}.nii"
        write_tensor_field(path, tensors, template)
        paths.append(path)
    return paths


@pytest.mark.parametrize("metric", ["affine", "log-euclidean"])
def test_manifold_dwd_finds_orientation_lesion_that_anisotropy_misses(metric):
    population, y, in_lesion = make_tensor_fields(
        (60, 60), (12, 12, 6), angle=30, metric=metric, random_state=0
    )
    X = population.tensors
    is_training = np.arange(len(X)) % 4 == 0
    X_train, y_train = X[is_training], y[is_training]
    X_test, y_test = X[~is_training], y[~is_training]

    model = ManifoldDWD(population.space).fit(X_train, y_train)
    assert model.score(X_test, y_test) > 0.95
    top_voxel_indices = np.argsort(factor_shares(model))[-in_lesion.sum() :]
    assert in_lesion[top_voxel_indices].all()
    voxel_test = factor_permutation_test(model, X_train, y_train, 199, random_state=0)
    assert_array_equal(voxel_test.p_values_fwer <= 0.01, in_lesion)

    anisotropy_model = ManifoldDWD().fit(fractional_anisotropy(X_train), y_train)
    assert anisotropy_model.score(fractional_anisotropy(X_test), y_test) < 0.65


def test_tensor_study_reads_classifies_and_writes_real_mrtrix_volume(
    shared_data, tmp_path
):
    template_path = shared_data / "dti-small64" / "tensor_mrtrix.nii.gz"
    template = read_tensor_field(template_path, "mrtrix")
    anisotropy = np.where(template.bad, 0, fractional_anisotropy(template.tensors))
    lesion_indices = np.argsort(anisotropy)[-40:]
    y = np.arange(20) % 2
    paths = write_simulated_subjects(template, y, lesion_indices, tmp_path)

    with pytest.warns(UserWarning, match="too many subjects: 28"):
        training_set = read_tensor_population(paths[:14], "mrtrix")
    assert_array_equal(training_set.dropped.ravel(), template.bad)
    model = ManifoldDWD(training_set.space).fit(training_set.tensors, y[:14])
    test_set = read_tensor_population(paths[14:], reference=training_set)
    assert_array_equal(model.predict(test_set.tensors), y[14:])

    map_path = tmp_path / "factor_shares.nii"
    write_voxel_map(map_path, factor_shares(model), training_set)
    map_image = nibabel.load(map_path)
    assert_allclose(map_image.affine, nibabel.load(template_path).affine)
    assert map_image.get_fdata().ravel()[lesion_indices].sum() > 0.9

    field_path = tmp_path / "patient.nii"
    patient_field = model.control_points_[1]
    write_tensor_field(field_path, patient_field, training_set)
    assert_allclose(read_tensor_field(field_path, "mrtrix").tensors, patient_field)
