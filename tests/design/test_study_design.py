"""Tests of the validation of a study's labels, groups, subjects and covariates."""

import numpy as np
import pytest

from geomstats_msvm._missing_values import MISSING_VALUE_MARKERS
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.design.validation import resolve_class_pair

X = np.arange(12.0)[:, None]
Y = np.arange(12) % 2


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"X": {"a": X}}, "X must be an array"),
        ({"y": Y[:11]}, "12 points, but 11 labels"),
        ({"y": [*"ababababab", "a", None]}, "y: sample 11"),
        ({"y": ["a"] * 12}, "at least two classes"),
        ({"y": np.linspace(0, 1, 12)}, "continuous"),
        ({"y": [61, 61, 62, 64, 64, 67, 70, 70, 71, 71, 75, 75]}, "continuous"),
        ({"y": list("abababababaB")}, "sample 11: 'B' differs from 'b' only"),
        ({"groups": [1, 2]}, "groups must hold one label"),
        ({"groups": [1, 1, np.nan] + [2] * 9}, "groups: sample 2: .* missing"),
        ({"subjects": [*"abcdefghijk", None]}, "subjects: sample 11: .* missing"),
        ({"covariates": {"age": [*range(11), np.nan]}}, "'age', sample 11"),
    ],
)
def test_study_design_rejects_invalid_argument(arguments, expected_message):
    all_arguments = {"X": X, "y": Y} | arguments
    with pytest.raises(ValueError, match=expected_message):
        StudyDesign(**all_arguments)


@pytest.mark.parametrize("marker", sorted(MISSING_VALUE_MARKERS))
def test_study_design_rejects_missing_value_marker_as_label(marker):
    y = ["a", "b"] * 6
    y[3] = marker.upper()
    with pytest.raises(ValueError, match="y: sample 3: .* missing"):
        StudyDesign(X, y)


AGES = np.random.default_rng(0).normal(size=12)


@pytest.mark.parametrize(
    ("covariates", "expected_message"),
    [
        (Y, "column 0 determines the label"),
        ({"age": AGES, "ward": list("ABCB" * 3)}, "column 'ward' determines the label"),
        (np.column_stack([AGES, AGES + Y]), "taken together, determines the label"),
    ],
)
def test_study_design_rejects_covariates_that_determine_label(
    covariates, expected_message
):
    with pytest.raises(ValueError, match=expected_message):
        StudyDesign(X, Y, covariates=covariates)


def test_resolve_class_pair_rejects_unknown_label():
    with pytest.raises(ValueError, match="classes must name two"):
        resolve_class_pair(("a", "c"), np.array(["a", "b"]))


def test_resolve_class_pair_requires_choice_among_three_classes():
    with pytest.raises(ValueError, match=r"classes=\(0, 1\)"):
        resolve_class_pair(None, np.arange(3))


def test_study_design_accepts_null_as_label():
    assert StudyDesign(X, ["null", "wt"] * 6).classes.tolist() == ["null", "wt"]


def test_study_design_shows_plain_labels_in_messages():
    y = np.fromiter(np.array(list("abababababaB")), dtype=object)
    with pytest.raises(ValueError, match="11: 'B' differs from 'b' only"):
        StudyDesign(X, y)
