"""A study of scalar maps lists clusters, names their regions, and predicts."""

import numpy as np
import pytest
from nibabel import Nifti1Image
from numpy.testing import assert_allclose
from study_helpers import make_noise, run_quick_study

import geomstats_msvm as gm

AFFINE = np.diag([2.0, 2, 2, 1])
LABELS = np.tile(["control", "patient"], 12)
ATLAS = Nifti1Image(np.indices((6, 4, 1), dtype=np.uint8)[0], AFFINE)
VOLUMES = 0.5 + 0.02 * make_noise((24, 6, 4, 1))
# The lesion is strong in one row of voxels, and weak in the next.
VOLUMES[LABELS == "patient", 4] -= 0.1
VOLUMES[LABELS == "patient", 5] -= 0.027


@pytest.fixture(scope="module")
def scalar_study():
    images = [Nifti1Image(volume, AFFINE) for volume in VOLUMES]
    return run_quick_study(
        gm.read_scalar_population(images),
        LABELS,
        model=gm.GeodesicMeanDifference(),
        atlas=ATLAS,
        atlas_names={4: "fornix", 5: "cingulum"},
        n_permutations=199,
    )


def test_compare_groups_lists_cluster_of_scalar_maps_with_regions(scalar_study):
    factor_test = scalar_study.factor_test
    is_in_cluster = factor_test.p_values_tfce <= 0.05
    n_significant = np.count_nonzero(factor_test.p_values_fwer[is_in_cluster] <= 0.05)
    cluster = scalar_study.tables()["findings"].loc[1]
    assert (
        4 <= cluster["Significant by themselves"] == n_significant < cluster["Voxels"]
    )
    assert cluster["Peak region"] == "fornix"
    assert "cingulum" in cluster["Regions"]

    cluster_means = VOLUMES.reshape(24, -1)[:, is_in_cluster].mean(axis=1)
    expected_change = cluster_means[1::2].mean() - cluster_means[::2].mean()
    assert_allclose(cluster["Change from control to patient"], expected_change)


def test_group_comparison_draws_scalar_change_with_both_outlines(scalar_study):
    (slice_axes,) = scalar_study.figures()["means"].axes
    expected_changes = VOLUMES[1::2].mean(axis=0) - VOLUMES[::2].mean(axis=0)
    image = slice_axes.images[0]
    assert_allclose(image.get_array().T, expected_changes[..., 0])
    max_change = np.abs(expected_changes).max()
    assert_allclose(image.get_clim(), [-max_change, max_change])
    _, dotted_outline, _, solid_outline = slice_axes.collections
    assert dotted_outline.get_linestyle() != solid_outline.get_linestyle()
    assert len(dotted_outline.get_segments()) > 0


def test_read_scalar_population_accepts_study_as_reference(scalar_study):
    new_images = [Nifti1Image(volume, AFFINE) for volume in VOLUMES[:2] + 1e-3]
    new_subjects = gm.read_scalar_population(new_images, reference=scalar_study)
    assert scalar_study.predict(new_subjects)["label"].tolist() == LABELS[:2].tolist()


def test_estimate_trend_names_region_of_slope_in_scalar_maps():
    images = [Nifti1Image(volume, AFFINE) for volume in VOLUMES]
    doses = (LABELS == "patient") + 0.1 * make_noise(24, seed=1)
    study = gm.estimate_trend(
        gm.read_scalar_population(images),
        doses,
        atlas=ATLAS,
        atlas_names={4: "fornix"},
        n_permutations=99,
        verbose=False,
    )
    assert study.tables()["findings"].loc[1, "Peak region"] == "fornix"
    assert "map" in study.figures()
    assert gm.read_scalar_population(images[:1], reference=study).n_voxels == 24


def test_normative_model_names_region_of_deviation_in_scalar_map():
    volumes = 0.5 + 0.02 * make_noise((21, 6, 4, 1))
    volumes[0, 4] -= 0.2
    patient_image, *control_images = (Nifti1Image(volume, AFFINE) for volume in volumes)
    model = gm.NormativeModel(atlas=ATLAS, atlas_names={4: "fornix"})
    model.fit(gm.read_scalar_population(control_images))
    patient = gm.read_scalar_population([patient_image], reference=model)
    assert "fornix" in model.compute_deviations(patient)._repr_html_()


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"atlas": "atlas.nii"}, "atlas names the regions of voxels"),
        ({"atlas_names": {1: "fornix"}}, "atlas, which is None"),
    ],
)
def test_compare_groups_rejects_atlas_without_voxels(options, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        run_quick_study(make_noise((24, 3)), LABELS, **options)
