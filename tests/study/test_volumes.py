"""A medial study reports each object's volume, and tests it beside the shape."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from study_helpers import get_unwrapped_summary, make_noise, run_quick_study

import geomstats_msvm as gm

LABELS = np.repeat(["control", "patient"], 6)
SCALES = np.where(LABELS == "patient", 0.9, 1) * np.exp(0.02 * make_noise(12))
# The semi-axes of `deformed_ellipsoid` are 1, 0.5 and 0.3.
ELLIPSOID_VOLUMES = 4 / 3 * np.pi * 0.15 * SCALES**3


@pytest.fixture(scope="module")
def scaled_study():
    """Ellipsoids that differ in size, which the study's alignment then removes."""
    X = np.array([gm.deformed_ellipsoid(bend=bend) for bend in make_noise(12) / 100])
    X[..., :4] *= SCALES[:, None, None]
    return run_quick_study(
        X,
        LABELS,
        gm.MRepSpace,
        preparation=gm.MedialAlignment(gm.MRepSpace, scale=True),
        model=gm.GeodesicMeanDifference(),
        n_permutations=99,
    )


def test_group_comparison_volumes_match_closed_form_before_scaling(scaled_study):
    volumes = scaled_study.tables()["sample_volumes"]["object"]
    assert_allclose(volumes, ELLIPSOID_VOLUMES, rtol=0.01)


def test_group_comparison_volume_change_matches_welch_test(scaled_study):
    tables = scaled_study.tables()
    controls, patients = tables["sample_volumes"].to_numpy().reshape(2, 6)
    welch_test = stats.ttest_ind(patients, controls, equal_var=False)
    welch_interval = welch_test.confidence_interval()
    row = tables["volume_tests"].loc["object"]
    heading = "Change from control to patient"
    assert row["Mean of control"] == pytest.approx(controls.mean())
    assert row[heading] == pytest.approx(patients.mean() - controls.mean())
    assert_allclose(row[[f"{heading}, low", f"{heading}, high"]], welch_interval, 1e-3)
    assert row["Corrected p"] <= 0.05
    percent_change = 100 * (patients.mean() / controls.mean() - 1)
    expected_text = f"by {percent_change:+.1f}% from control to patient"
    assert expected_text in get_unwrapped_summary(scaled_study)
