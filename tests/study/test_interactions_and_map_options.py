"""Interactions of the classes with a second variable, and the options of the map."""

from functools import partial

import numpy as np
import pytest
from geomstats.geometry.spd_matrices import SPDMatrices
from numpy.testing import assert_allclose
from study_helpers import get_unwrapped_summary, make_noise

import geomstats_msvm as gm

LABELS = np.arange(60) % 2
SITES = np.repeat(["north", "south", "west"], 20)

run_study = partial(gm.compare_groups, n_permutations=999, verbose=False)


@pytest.mark.parametrize(
    ("by_variable", "groups", "expected_phrase"),
    [(SITES, None, "changes with by"), (None, SITES, "varies between the groups")],
)
def test_compare_groups_locates_difference_at_one_site(
    by_variable, groups, expected_phrase
):
    is_affected = (LABELS == 1) & (SITES == "south")
    X = make_noise((60, 10)) + 2.0 * is_affected[:, None]
    study = run_study(X, LABELS, by=by_variable, groups=groups)
    assert study.interaction.test.p_value < 0.01

    level_table = study.tables()["levels"]
    assert level_table.index[level_table["Corrected p"] <= 0.05].tolist() == ["south"]
    expected_distances = []
    for site_name in level_table.index:
        is_at_site = site_name == SITES
        first_mean = X[is_at_site & (LABELS == 0)].mean(axis=0)
        second_mean = X[is_at_site & (LABELS == 1)].mean(axis=0)
        expected_distances.append(np.linalg.norm(second_mean - first_mean))
    assert_allclose(level_table["Uncorrected distance"], expected_distances)
    assert expected_phrase in get_unwrapped_summary(study)
    assert {"level_1", "level_2", "level_3"} <= set(study.figures())


def test_compare_groups_reports_no_interaction_for_constant_difference():
    X = make_noise((60, 10)) + LABELS[:, None]
    assert "varies" not in run_study(X, LABELS, groups=SITES).summary()
    finding = run_study(X, LABELS, by={"site": SITES}).finding
    assert "no evidence that the difference changes with site" in finding


def test_compare_groups_bins_numeric_by_variable_into_tertiles():
    specimen_sizes = np.linspace(0, 1, 60) ** 2
    X = make_noise((60, 10)) + 3 * (LABELS * specimen_sizes)[:, None]
    study = run_study(X, LABELS, by={"size": specimen_sizes})
    assert study.anova["class:size"].p_value < 0.01
    assert study.tables()["levels"]["Distance from 0 to 1"].is_monotonic_increasing


def test_compare_groups_detects_arm_by_visit_interaction():
    subjects = np.arange(60) // 2
    trial_arms = subjects % 2
    visit_indices = np.arange(60) % 2
    visit_names = np.array(["before", "after"])[visit_indices]
    subject_effects = 3 * make_noise((30, 10))[subjects]
    treatment_effects = 2 * (trial_arms * visit_indices)[:, None]
    X = subject_effects + make_noise((90, 10))[30:] + treatment_effects
    study = run_study(X, trial_arms, subjects=subjects, by={"visit": visit_names})
    assert study.interaction.test.p_value < 0.01


def test_compare_groups_tests_partial_correlations_and_networks_with_fdr():
    time_series = make_noise((60, 200, 6))
    time_series[:, :, 1] += time_series[:, :, 0]
    time_series[LABELS == 1, :, 2] += time_series[LABELS == 1, :, 1]
    X = np.array([np.corrcoef(series.T) for series in time_series])
    # Channels 0 and 2 are connected only through channel 1.
    assert run_study(X, LABELS, SPDMatrices(6)).map.is_significant[0, 2]

    study = run_study(
        X,
        LABELS,
        SPDMatrices(6),
        correction="fdr",
        connections="partial correlation",
        networks=list("aabbcc"),
    )
    assert study.map.is_significant[1, 2]
    assert not study.map.is_significant[0, 2]
    assert "false discovery rate" in study.summary()
    network_p_values = study.tables()["objects"]["Corrected p"]
    assert network_p_values["a with b"] <= 0.05 < network_p_values["b with c"]


def test_compare_groups_finds_more_factors_with_fdr_than_fwer():
    X = make_noise((60, 200)) + 0.8 * np.outer(LABELS, np.arange(200) < 60)
    fwer_mask = run_study(X, LABELS, correction="fwer").map.is_significant
    fdr_mask = run_study(X, LABELS, correction="fdr").map.is_significant
    assert fdr_mask[:60].sum() > 1.5 * fwer_mask[:60].sum()
    assert fdr_mask[60:].sum() <= 0.1 * fdr_mask.sum()
