"""Tests of the request for subjects where the names suggest repeated scans."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from geomstats_msvm.design.repeated_names import suggest_subjects
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.exceptions import SampleError

N_SUBJECTS = 8
SUBJECTS = np.tile(np.arange(N_SUBJECTS), 2)
VISITS = np.repeat([0, 1], N_SUBJECTS)


def expand_templates(templates):
    return [
        template.format(number)
        for template in templates.split()
        for number in range(1, N_SUBJECTS + 1)
    ]


def make_table(templates):
    names = expand_templates(templates)
    return pd.DataFrame({"length": np.arange(len(names))}, index=names)


@pytest.mark.parametrize(
    "templates",
    [
        "baseline/s{:02} month12/s{:02}",
        "baseline/{} month12/{}",
        "drug/s{:02} placebo/s{:02}",
        "siemens/104{} philips/104{}",
        r"first\s{} second\s{}",
        "s{:02}/baseline s{:02}/month12",
        "patients/baseline/s{} patients/month12/s{}",
        "patients/siemens/s{} patients/philips/s{}",
        "sub-{:02}_ses-1_dwi sub-{:02}_ses-2_dwi",
        "sub-A{}_acq-fast sub-A{}_acq-slow",
        "sub-{0}/ses-a/sub-{0}_dwi sub-{0}/ses-b/sub-{0}_dwi",
        "s{:02}_pre s{:02}_post",
        "pre_{:02} post_{:02}",
        "P{}-Visit_1 P{}-Visit_2",
        "002_S_029{}_bl 002_S_029{}_m12",
        "mouse{}_6months mouse{}_12months",
        "s{} s{}_rescan",
        "s{}v1 s{}v2",
        "s{}_L_hippocampus s{}_R_hippocampus",
        "wing{}_rep1 wing{}_rep2",
        "wing{}_1 wing{}_2",
        "wing{}a wing{}b",
    ],
)
def test_suggest_subjects_pairs_repeated_scans(templates):
    assert_array_equal(suggest_subjects(expand_templates(templates)), SUBJECTS)


@pytest.mark.parametrize(
    "templates",
    [
        "controls/{} patients/{}",
        "controls/s{:02} patients/s{:02}",
        "lake/{} stream/{}",
        "controls/sub-{:02}_dwi patients/sub-{:02}_dwi",
        "c{:02} p{:02}",
        "control_{} patient_{}",
        "control_scan{} patient_scan{}",
        "control_scan_{} patient_scan_{}",
        "m{} f{}",
        "t{} v{}",
        "WAM-07.27{} WAM_07.27{}",
        "site1_m{} site1_f{}",
        "site1_{} site2_{}",
        "sub-{:02}_ses-1 sub-1{}_ses-1",
        "s{}_left s1{}_left",
        "s{}/model s1{}/model",
        "{} 1{}",
    ],
)
def test_suggest_subjects_keeps_different_individuals_apart(templates):
    assert suggest_subjects(expand_templates(templates)) is None


def test_suggest_subjects_finds_single_rescan():
    names = ["wing1", "wing2", "wing3", "wing2_rescan"]
    assert suggest_subjects(names).tolist() == [0, 1, 2, 1]


def test_study_design_asks_for_subjects_and_names_one_individual():
    X = make_table("baseline/s{:02} month12/s{:02}")
    expected_message = "subjects is needed.*'baseline/s01', 'month12/s01' look like"
    with pytest.raises(SampleError, match=expected_message):
        StudyDesign(X, VISITS)


@pytest.mark.parametrize(
    ("arguments", "expected_unit_count"),
    [
        ({"subjects": SUBJECTS}, 8),
        ({"groups": SUBJECTS}, 8),
        ({"subjects": range(16)}, 16),
        ({"covariates": pd.Series(np.arange(8) / 3, expand_templates("s{:02}"))}, 8),
    ],
)
def test_study_design_accepts_confirmed_subjects(arguments, expected_unit_count):
    X = make_table("baseline/s{:02} month12/s{:02}")
    design = StudyDesign(X, VISITS, **arguments)
    assert len(set(design.sampling_units)) == expected_unit_count
