"""Tests of the checks that a design allows a test of its classes."""

import numpy as np
import pytest

from geomstats_msvm import (
    TangentDWD,
    direction_permutation_test,
    factor_permutation_test,
)
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.design.testability import build_class_term

X = np.arange(12.0)[:, None]
Y = np.arange(12) % 2
NOISE = np.random.default_rng(0).normal(size=(12, 10))
GROUPS_WITH_ONE_MIXED = [0, 0, 1, 2, 1, 2, 3, 4, 3, 4, 5, 6]


def test_build_class_term_excludes_site_of_one_class_with_warning():
    design = StudyDesign(X, Y, groups=[0, 1, 0, 1] + [0] * 8)
    with pytest.warns(UserWarning, match="leaves out samples 1, 3: no sample of"):
        term = build_class_term(design)
    assert len(term) == 10


def test_build_class_term_warns_of_covariate_without_overlap():
    design = StudyDesign(X, Y, covariates={"age": 20 * Y + NOISE[:, 0]})
    with pytest.warns(UserWarning, match="column 'age' has no value in common"):
        build_class_term(design)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"groups": Y}, "allows no relabelling.* as subjects"),
        ({"groups": range(12)}, "allows no relabelling"),
        ({"groups": GROUPS_WITH_ONE_MIXED}, "too few to reach p = 0.05.* Only 1 of"),
        ({"X": X[:6], "y": Y[:6]}, "only 10 distinct relabellings"),
        ({"subjects": np.arange(12) // 4}, "too few subjects"),
        ({"y": [0] * 5 + [1] * 6 + [2]}, "Class 2 .* one independent"),
        ({"y": np.arange(12) % 4, "groups": Y}, "groups determines the label"),
        ({"covariates": NOISE}, "too many for 12"),
    ],
)
def test_build_class_term_rejects_untestable_design(arguments, expected_message):
    all_arguments = {"X": X, "y": Y} | arguments
    design = StudyDesign(**all_arguments)
    with pytest.raises(ValueError, match=expected_message):
        build_class_term(design)


def test_factor_permutation_test_rejects_design_with_too_few_sign_flips():
    with pytest.raises(ValueError, match="only 8 .* signs"):
        factor_permutation_test(None, X, Y, groups=np.arange(12) // 3)


def test_direction_permutation_test_rejects_too_many_covariates():
    with pytest.raises(ValueError, match="too many to fit"):
        direction_permutation_test(TangentDWD(), X, Y, covariates=NOISE[:, :6])
