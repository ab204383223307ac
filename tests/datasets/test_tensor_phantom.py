from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from geomstats_msvm import make_tensor_fields

make_small_fields = partial(make_tensor_fields, shape=(8, 8, 4), random_state=0)


def test_make_tensor_fields_orientation_lesion_rotates_and_preserves_eigenvalues():
    baseline, y, _ = make_small_fields(angle=0)
    lesioned, _, in_lesion = make_small_fields(angle=90)
    assert_allclose(
        np.linalg.eigvalsh(lesioned.tensors), np.linalg.eigvalsh(baseline.tensors)
    )
    is_changed = np.any(lesioned.tensors != baseline.tensors, axis=(2, 3))
    assert_array_equal(is_changed, np.outer(y, in_lesion))
    assert_allclose(
        lesioned.tensors[is_changed][:, 0, 0], baseline.tensors[is_changed][:, 1, 1]
    )


def test_make_tensor_fields_size_lesion_scales_tensors():
    baseline, y, _ = make_small_fields(lesion="size", scale=1)
    lesioned, _, in_lesion = make_small_fields(lesion="size", scale=2)
    expected_scales = 1 + np.outer(y, in_lesion)
    expected = baseline.tensors * expected_scales[..., None, None]
    assert_allclose(lesioned.tensors, expected, atol=1e-17)


def test_make_tensor_fields_subject_scales_multiply_whole_fields():
    subject_scales = 1.01 ** np.arange(30)
    baseline, _, _ = make_small_fields()
    scaled, _, _ = make_small_fields(subject_scales=subject_scales)
    expected = baseline.tensors * subject_scales[:, None, None, None]
    assert_allclose(scaled.tensors, expected)


def test_make_tensor_fields_noise_is_coefficient_of_variation_in_any_direction():
    population, _, _ = make_small_fields(n_samples=(200, 200), angle=0, noise=0.3)
    for direction in [*np.eye(3), [1, -2, 2]]:
        diffusivities = population.tensors @ direction @ direction
        relative_deviations = diffusivities.std(axis=0) / diffusivities.mean(axis=0)
        assert relative_deviations.mean() == pytest.approx(0.3, rel=0.02)


@pytest.mark.parametrize("shape", [(4, 4, 4), (5, 9, 4), (12, 4, 7)])
def test_make_tensor_fields_has_lesion_and_definite_tensors_for_any_shape(shape):
    population, y, in_lesion = make_small_fields(
        n_samples=(1, 2), shape=shape, noise=0.5
    )
    assert y.tolist() == [0, 1, 1]
    assert 0 < in_lesion.sum() < len(in_lesion) == population.n_voxels
    assert population.tensors.shape[1:] == population.space.shape
    assert np.linalg.eigvalsh(population.tensors).min() > 0


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_samples", 2.5),
        ("n_samples", (3, 0)),
        ("shape", (8, 8)),
        ("shape", (10**4, 10**4, 10**4)),
        ("lesion", "shape"),
        ("noise", 0),
        ("noise", np.nan),
        ("angle", np.nan),
        ("scale", -1),
        ("subject_scales", [1, 2]),
        ("subject_scales", np.zeros(30)),
        ("metric", "flat"),
    ],
)
def test_make_tensor_fields_names_invalid_argument(name, value):
    with pytest.raises(ValueError, match=name):
        make_small_fields(**{name: value})
