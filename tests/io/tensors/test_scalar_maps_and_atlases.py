"""The readers of scalar maps and of atlases."""

from types import SimpleNamespace

import numpy as np
import pytest
from nibabel import Nifti1Image
from numpy.testing import assert_allclose, assert_array_equal

import geomstats_msvm as gm

AFFINE = np.diag([2.0, 2, 2, 1])


@pytest.fixture
def volumes():
    return np.random.default_rng(0).uniform(0.2, 0.8, size=(6, 4, 3, 2))


def make_images(volumes, affine=AFFINE):
    return [Nifti1Image(volume, affine) for volume in volumes]


def test_read_scalar_population_reads_named_files_and_one_4d_image(volumes, tmp_path):
    paths = [tmp_path / f"s{index}.nii.gz" for index in range(6)]
    for path, image in zip(paths, make_images(volumes), strict=True):
        image.to_filename(path)
    population = gm.read_scalar_population(paths)
    assert_array_equal(population.values, volumes.reshape(6, -1))
    assert population.names.tolist() == [f"s{index}" for index in range(6)]
    stacked_image = Nifti1Image(np.moveaxis(volumes, 0, -1), AFFINE)
    stacked_population = gm.read_scalar_population(stacked_image)
    assert_array_equal(stacked_population.values, population.values)
    assert stacked_population.names is None


def test_read_scalar_population_drops_or_replaces_missing_values(volumes):
    volumes[:, 0, 0, 0] = 0
    volumes[:3, 0, 0, 1] = np.nan
    volumes[0, 0, 1, 0] = 0
    with pytest.warns(
        gm.SampleWarning, match="subjects: 1. Missing values replaced: 1"
    ):
        population = gm.read_scalar_population(make_images(volumes))
    assert population.n_voxels == 22
    assert population.values[0, 0] == pytest.approx(volumes[1:, 0, 1, 0].mean())


def test_read_scalar_population_keeps_zeros_in_mask_and_for_its_reference(volumes):
    volumes[0, 0, 0, 0] = 0
    images = make_images(volumes)
    population = gm.read_scalar_population(images, mask=np.ones((4, 3, 2)))
    assert population.values[0, 0] == 0
    assert gm.read_scalar_population(images[:1], reference=population).values[0, 0] == 0


def test_read_scalar_population_fills_new_subject_from_reference(volumes):
    population = gm.read_scalar_population(make_images(volumes[1:]))
    volumes[0, 0, 0, 0] = 0
    with pytest.warns(gm.SampleWarning):
        new_subject = gm.read_scalar_population(
            make_images(volumes[:1]), reference=population
        )
    assert_allclose(new_subject.values[0, 0], volumes[1:, 0, 0, 0].mean())


@pytest.mark.parametrize(
    ("make_last_image", "expected_message"),
    [
        (lambda volume: Nifti1Image(1000 * volume, AFFINE), r"units.*paths\[5\]"),
        (lambda volume: Nifti1Image(volume, np.eye(4)), "affines .* differ"),
        (lambda volume: Nifti1Image(0 * volume, AFFINE), "good values in only 0"),
        (
            lambda volume: Nifti1Image(np.stack([volume] * 6, axis=-1), AFFINE),
            "use read_tensor_population",
        ),
    ],
)
def test_read_scalar_population_rejects_inconsistent_subject(
    volumes, make_last_image, expected_message
):
    images = [*make_images(volumes[:-1]), make_last_image(volumes[-1])]
    with pytest.raises(ValueError, match=expected_message):
        gm.read_scalar_population(images)


@pytest.mark.parametrize("read", [gm.read_scalar_population, gm.read_tensor_population])
@pytest.mark.parametrize("reference", ["mask.nii", SimpleNamespace(population=None)])
def test_population_readers_reject_reference_of_other_type(volumes, read, reference):
    with pytest.raises(ValueError, match="reference must be a .*, or a study of one"):
        read(make_images(volumes), reference=reference)


def test_read_atlas_matches_voxels_by_world_position():
    # The atlas has half the voxel size, runs from right to left, and ends at x = 5.
    atlas_affine = np.diag([-1.0, 1, 1, 1])
    atlas_affine[0, 3] = 5
    labels = np.array([7, 7, 3, 3, 0, 0], dtype=np.uint8).reshape(6, 1, 1)
    grid = gm.VoxelGrid(np.ones((4, 1, 1)), AFFINE)
    regions = gm.read_atlas(Nifti1Image(labels, atlas_affine), grid, {"3": "fornix"})
    assert regions.tolist() == ["unlabelled", "fornix", "region 7", "unlabelled"]

    table = gm.cluster_table([1, 2, 5, 0], grid, [0.01, 0.01, 0.01, 1], regions=regions)
    assert table.loc[1, "peak_region"] == "region 7"
    assert "fornix (33%)" in table.loc[1, "regions"]


@pytest.mark.parametrize(
    ("labels", "names", "expected_message"),
    [
        (np.full((2, 2, 2), 1.5), None, "integer labels"),
        (np.ones((2, 2, 2, 3)), None, "must be 3-D"),
        (np.zeros((2, 2, 2)), None, "labels none of the study's voxels"),
        (np.ones((2, 2, 2)), ["fornix"], "dict from label to name"),
        (np.ones((2, 2, 2)), {"fornix": 1}, "integer labels as keys"),
    ],
)
def test_read_atlas_rejects_invalid_input(labels, names, expected_message):
    grid = gm.VoxelGrid(np.ones((2, 2, 2)), AFFINE)
    with pytest.raises(ValueError, match=expected_message):
        gm.read_atlas(Nifti1Image(labels, AFFINE), grid, names)
