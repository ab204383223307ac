"""Tests of reading the tensor fields of a study."""

from dataclasses import replace

import nibabel
import numpy as np
import pytest
from geomstats.geometry.spd_matrices import SPDAffineMetric, SPDLogEuclideanMetric
from numpy.testing import assert_allclose, assert_array_equal

from geomstats_msvm import (
    VoxelGrid,
    make_tensor_fields,
    read_tensor_population,
    write_tensor_field,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*Bad tensors replaced")


@pytest.fixture
def simulated():
    """A population of ten subjects, which a test may modify before writing it."""
    population, _, _ = make_tensor_fields((5, 5), (6, 5, 4), random_state=0)
    return population


def write_subjects(population, directory):
    """Write the files s0.nii, s1.nii and so on, and return their paths."""
    paths = []
    for subject_index, tensors in enumerate(population.tensors):
        path = directory / f"s{subject_index}.nii"
        write_tensor_field(path, tensors, population)
        paths.append(path)
    return paths


def make_proportional_tensors(population):
    """Return subjects that differ by a scalar factor, so that imputation is exact."""
    scale_factors = np.linspace(1, 2, len(population.tensors))
    return scale_factors[:, None, None, None] * population.tensors[0]


def load_images_without_files(paths):
    file_images = [nibabel.load(path) for path in paths]
    return [
        nibabel.Nifti1Image(image.get_fdata(), image.affine) for image in file_images
    ]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("metric", "metric_class"),
    [("affine", SPDAffineMetric), ("log-euclidean", SPDLogEuclideanMetric)],
)
def test_read_tensor_population_returns_valid_tensors_unchanged_and_silently(
    simulated, tmp_path, capsys, metric, metric_class
):
    paths = write_subjects(simulated, tmp_path)
    population = read_tensor_population(iter(paths), metric=metric)
    assert_array_equal(population.tensors, simulated.tensors)
    assert_array_equal(population.mask, simulated.mask)
    assert population.space.shape == simulated.tensors.shape[1:]
    assert type(population.space.base_manifold.metric) is metric_class
    assert capsys.readouterr() == ("", "")


def test_read_tensor_population_shows_progress_if_verbose(simulated, tmp_path, capsys):
    read_tensor_population(write_subjects(simulated, tmp_path), verbose=True)
    assert "10/10" in capsys.readouterr().err


@pytest.mark.parametrize("has_mask", [False, True])
def test_read_tensor_population_replaces_rare_and_drops_frequent_bad_tensors(
    simulated, tmp_path, has_mask
):
    true_tensors = make_proportional_tensors(simulated)
    simulated.tensors = true_tensors.copy()
    simulated.tensors[0, 5] = 0
    simulated.tensors[1, 5] = np.diag([1e-3, 1e-3, 1e-9])
    simulated.tensors[1, 6] *= -1
    simulated.tensors[:3, -1] = np.nan
    paths = write_subjects(simulated, tmp_path)
    mask = simulated.mask if has_mask else None
    expected_message = r"subjects: 1\. .*replaced: 3 .*\(2\) in subject 1 \(s1\)"
    with pytest.warns(UserWarning, match=expected_message):
        population = read_tensor_population(paths, mask=mask)

    assert np.argwhere(population.replaced).tolist() == [[0, 5], [1, 5], [1, 6]]
    last_voxel = np.argwhere(simulated.mask)[-1:]
    assert_array_equal(np.argwhere(population.dropped), last_voxel)
    assert_array_equal(population.mask, simulated.mask & ~population.dropped)
    assert_allclose(population.tensors, true_tensors[:, :-1])
    is_good = ~population.replaced
    assert_array_equal(population.tensors[is_good], simulated.tensors[:, :-1][is_good])


def test_read_tensor_population_replaces_nothing_if_max_bad_fraction_is_zero(
    simulated, tmp_path
):
    simulated.tensors[3, 0] = 0
    paths = write_subjects(simulated, tmp_path)
    population = read_tensor_population(paths, max_bad_fraction=0)
    assert_array_equal(population.tensors, simulated.tensors[:, 1:])


def test_read_tensor_population_is_invariant_to_units_and_subject_order(
    simulated, tmp_path
):
    is_bad = np.random.default_rng(0).random(simulated.tensors.shape[:2]) < 0.1
    simulated.tensors[is_bad] *= -1
    population = read_tensor_population(write_subjects(simulated, tmp_path))
    assert population.replaced.any()
    assert population.dropped.any()

    simulated.tensors = 1e-6 * simulated.tensors[::-1]
    reversed_population = read_tensor_population(write_subjects(simulated, tmp_path))
    assert_allclose(1e6 * reversed_population.tensors[::-1], population.tensors)


def test_read_tensor_population_uses_mask_means_and_units_of_reference(
    simulated, tmp_path
):
    true_tensors = make_proportional_tensors(simulated)
    simulated.tensors = true_tensors.copy()
    simulated.tensors[:4, -1] = 0
    simulated.tensors[[0, 9], 2] = 0
    paths = write_subjects(simulated, tmp_path)
    reference = read_tensor_population(paths[:8])
    for new_paths in (paths[9:], paths[8:]):
        new_population = read_tensor_population(new_paths, reference=reference)
        assert_array_equal(new_population.mask, reference.mask)
        assert_allclose(new_population.tensors[-1], true_tensors[9, :-1])

    write_tensor_field(paths[9], 1000 * simulated.tensors[9], simulated)
    with pytest.raises(ValueError, match="other units"):
        read_tensor_population(paths[9:], reference=reference)


@pytest.mark.parametrize("subject_index", [0, 7])
@pytest.mark.parametrize("unit_factor", [1e-6, 1000])
def test_read_tensor_population_reports_subject_in_other_units(
    simulated, tmp_path, subject_index, unit_factor
):
    simulated.tensors[subject_index] *= unit_factor
    expected_message = f"1 of 10 .* other units.*s{subject_index}.nii"
    with pytest.raises(ValueError, match=expected_message):
        read_tensor_population(write_subjects(simulated, tmp_path))


def test_read_tensor_population_reports_mostly_empty_subject(simulated, tmp_path):
    simulated.tensors[4, 10:] = 0
    with pytest.raises(ValueError, match="s4.nii has good tensors in only 10 "):
        read_tensor_population(write_subjects(simulated, tmp_path))


def translate_grid(population, x_offset):
    affine = population.affine.copy()
    affine[0, 3] += x_offset
    return replace(population, affine=affine)


def test_read_tensor_population_reports_subject_on_other_grid(simulated, tmp_path):
    paths = write_subjects(simulated, tmp_path)
    padded_grid = VoxelGrid(np.pad(simulated.mask, (0, 1)), simulated.affine)
    for grid, expected_message in [
        (translate_grid(simulated, x_offset=1), "affines of .*s2.nii"),
        (padded_grid, "s2.nii has a grid"),
    ]:
        write_tensor_field(paths[2], simulated.tensors[2], grid)
        with pytest.raises(ValueError, match=expected_message):
            read_tensor_population(paths)


def test_read_tensor_population_accepts_rounding_error_in_affine(simulated, tmp_path):
    paths = write_subjects(simulated, tmp_path)
    rounded_grid = translate_grid(simulated, x_offset=1e-4)
    write_tensor_field(paths[2], simulated.tensors[2], rounded_grid)
    assert_array_equal(read_tensor_population(paths).tensors, simulated.tensors)


def test_read_tensor_population_rejects_subject_with_flipped_grid(simulated, tmp_path):
    paths = write_subjects(simulated, tmp_path)
    image = nibabel.load(paths[2], mmap=False)
    image.as_reoriented([[0, -1], [1, 1], [2, 1]]).to_filename(paths[2])
    expected_message = "s2.nii and .* flipped or permuted"
    with pytest.raises(ValueError, match=expected_message):
        read_tensor_population(paths)
    with pytest.raises(ValueError, match=expected_message):
        read_tensor_population([paths[2]], reference=simulated)


def test_read_tensor_population_rejects_invalid_paths(simulated, tmp_path):
    paths = write_subjects(simulated, tmp_path)
    for invalid_paths, expected_message in [
        (paths[0], "must be a list"),
        (set(paths), "no order"),
        ([], "empty"),
        ([*paths, str(paths[3])], r"paths\[3\] and paths\[10\] are the same"),
        (simulated.tensors, "Wrap an array"),
    ]:
        with pytest.raises(ValueError, match=expected_message):
            read_tensor_population(invalid_paths)


def test_read_tensor_population_rejects_invalid_options(simulated, tmp_path):
    paths = write_subjects(simulated, tmp_path)
    with pytest.raises(ValueError, match="max_bad_fraction"):
        read_tensor_population(paths, max_bad_fraction=1)
    with pytest.raises(ValueError, match="metric"):
        read_tensor_population(paths, metric="flat")
    with pytest.raises(ValueError, match="not both"):
        read_tensor_population(paths, mask=simulated.mask, reference=simulated)


def test_read_tensor_population_warns_of_subject_with_flipped_tensors(tmp_path):
    simulated, _, _ = make_tensor_fields((3, 3), random_state=0)
    simulated.tensors[4] *= np.outer([-1, 1, 1], [-1, 1, 1])
    paths = write_subjects(simulated, tmp_path)
    with pytest.warns(UserWarning, match=r"others: subject 4 \(s4\) in x. Check"):
        population = read_tensor_population(paths)
    assert "others: subject 4 (s4) in x. Check" in population.summary()
    assert population.notes == (population.summary(),)
    assert read_tensor_population(paths[:4]).notes == ()


def test_read_tensor_population_reads_images_without_modifying_them(
    simulated, tmp_path
):
    simulated.tensors[2, 7] = 0
    paths = write_subjects(simulated, tmp_path)
    expected = read_tensor_population(paths)
    assert list(expected.names) == [f"s{index}" for index in range(10)]

    file_images = [nibabel.load(path) for path in paths]
    memory_images = load_images_without_files(paths)
    for sources, expected_names in [
        (file_images, expected.names),
        (memory_images, None),
        (paths[:5] + memory_images[5:], None),
    ]:
        population = read_tensor_population(sources, "nifti")
        assert_array_equal(population.tensors, expected.tensors)
        assert_array_equal(population.names, expected_names)
        assert "in subject 2" in population.summary()
    bad_components = memory_images[2].get_fdata()[simulated.mask][7]
    assert_array_equal(bad_components, 0)


def test_read_tensor_population_identifies_images_by_index_in_errors(
    simulated, tmp_path
):
    images = load_images_without_files(write_subjects(simulated, tmp_path))
    with pytest.raises(ValueError, match=r"paths\[0\] and paths\[10\] are the same"):
        read_tensor_population([*images, images[0]], "nifti")
    images[3] = nibabel.Nifti1Image(1e6 * images[3].get_fdata(), simulated.affine)
    with pytest.raises(ValueError, match=r"other units.*paths\[3\]"):
        read_tensor_population(images, "nifti")


def test_write_tensor_field_keeps_length_unit_of_population(simulated, tmp_path):
    images = [nibabel.load(path) for path in write_subjects(simulated, tmp_path)]
    for image in images:
        image.header.set_xyzt_units("micron")
    population = read_tensor_population(images)
    output_path = tmp_path / "output.nii"
    write_tensor_field(output_path, population.tensors[0], population)
    assert nibabel.load(output_path).header.get_xyzt_units()[0] == "micron"
