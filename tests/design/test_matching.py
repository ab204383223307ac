"""Tests of matching labels, covariates, groups and subjects to samples by name."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from geomstats_msvm.design.matching import match_variables

SAMPLE_NAMES = ["s1", "s10", "s2", "s3"]
TABLE = pd.DataFrame(
    {"y": list("abab"), "age": [1.0, 2, 3, 10], "site": list("xxzz")},
    index=["s1", "s2", "s3", "s10"],
)


def match_to_samples(
    y, names=SAMPLE_NAMES, label_table=None, classes=None, exclude=None, **variables
):
    unset_variables = {"covariates": None, "groups": None, "subjects": None}
    return match_variables(
        {"y": y} | unset_variables | variables,
        n_samples=4,
        names=None if names is None else pd.Index(names),
        label_table=label_table,
        classes=classes,
        exclude=exclude,
    )


@pytest.mark.parametrize(
    "covariates", [TABLE.age, TABLE[["age"]], {"age": TABLE.age[::-1]}]
)
def test_match_variables_reorders_every_variable_to_samples(covariates):
    variables = match_to_samples(
        TABLE.y,
        covariates=covariates,
        groups=TABLE.site[::-1],
        subjects=dict(TABLE.age),
    )
    assert_array_equal(variables.y, list("abba"))
    assert_array_equal(variables.covariates["age"], [1, 10, 2, 3])
    assert_array_equal(variables.groups, list("xzxz"))
    assert_array_equal(variables.subjects, [1, 10, 2, 3])


@pytest.mark.parametrize(
    ("sample_names", "row_names"),
    [
        ([f"{name}_dti_tensor" for name in SAMPLE_NAMES], TABLE.index),
        ([f"{name}_dti_tensor" for name in SAMPLE_NAMES], TABLE.index + "_dti"),
        (["001", "010", "002", "003"], pd.Index([1, 2, 3, 10], name="id")),
        (["000", "003", "001", "002"], pd.RangeIndex(4, name="id")),
        (SAMPLE_NAMES, TABLE.index + " "),
        (SAMPLE_NAMES, "scans/" + TABLE.index.str.upper() + ".nii.gz"),
        ([f"{name}_dti" for name in SAMPLE_NAMES], TABLE.index + "_dti.srep.json"),
        (["001", "010", "002", "003"], [1.0, 2.0, 3.0, 10.0]),
    ],
)
def test_match_variables_accepts_spreadsheet_spellings(sample_names, row_names):
    variables = match_to_samples(TABLE.y.set_axis(row_names), names=sample_names)
    assert_array_equal(variables.y, list("abba"))


def test_match_variables_names_unmatched_samples_and_rows_in_error():
    expected_message = r"no row for 's10'\. The data have no sample for 's11'"
    with pytest.raises(ValueError, match=expected_message):
        match_to_samples(TABLE.y.rename({"s10": "s11"}))


@pytest.mark.parametrize("exclude", [None, "s4"])
def test_match_variables_lists_unmatched_rows_that_have_names(exclude):
    labels = TABLE.y.reindex([*SAMPLE_NAMES, "s4"])
    ages = TABLE.age.reindex([*SAMPLE_NAMES, "s4", np.nan, np.nan, "", "N/A"])
    variables = match_to_samples(labels, covariates=ages, exclude=exclude)
    assert variables.covariates["age"].tolist() == [1, 10, 2, 3]
    assert variables.unmatched_row_names == ["s4"]


@pytest.mark.parametrize(
    ("sample_names", "subjects"),
    [
        (["S1_pre", "s10_pre", "s1_post", "s10_post"], None),
        (list("pqrs"), ["s1", "s10", "s1", "s10"]),
    ],
)
def test_match_variables_applies_subject_row_to_all_its_scans(sample_names, subjects):
    variables = match_to_samples(
        TABLE.y, names=sample_names, covariates=TABLE.age, subjects=subjects
    )
    assert_array_equal(variables.covariates["age"], [1, 10, 1, 10])
    assert_array_equal(variables.subjects, ["s1", "s10"] * 2)


@pytest.mark.parametrize(
    ("y", "expected_message"),
    [
        (TABLE.y.reset_index(drop=True), "not indexed by the samples' names"),
        (TABLE.y.rename({"s10": "s1"}), "several rows for 's1'"),
        (TABLE.y.where(TABLE.age != 2), "missing for 's2'"),
        (TABLE, "must be one column"),
        ([0, 1], "2 rows for 4 samples"),
        ("diet", "names the column 'diet'"),
    ],
)
def test_match_variables_rejects_ambiguous_labels(y, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        match_to_samples(y)


def test_match_variables_takes_sample_names_from_labels():
    variables = match_to_samples(TABLE.y, names=None, covariates=TABLE.age)
    assert_array_equal(variables.covariates["age"], TABLE.age)
    assert_array_equal(variables.names, TABLE.index)


def test_match_variables_applies_one_row_to_replicates():
    variables = match_to_samples(TABLE.y[:2], names=["s2", "s1", "s1", "s2"])
    assert_array_equal(variables.y, list("baab"))


def test_match_variables_selects_columns_of_label_table():
    variables = match_to_samples(
        "y", label_table=TABLE, covariates=["age", "site"], subjects="site"
    )
    assert variables.covariates.columns.tolist() == ["age", "site"]
    assert_array_equal(variables.subjects, TABLE.site)


@pytest.mark.parametrize("y", [TABLE.y, TABLE.y.drop("s10")])
def test_match_variables_excludes_sample_with_or_without_row(y):
    variables = match_to_samples(y, exclude="s10", covariates=[1, 10, 2, 3])
    assert variables.sample_indices.tolist() == [0, 2, 3]
    assert variables.excluded_names == ["s10"]
    assert_array_equal(variables.covariates[0], [1, 2, 3])


def test_match_variables_rejects_unknown_name_in_exclude():
    with pytest.raises(ValueError, match="exclude names 's4'"):
        match_to_samples(TABLE.y, exclude={"s4"})


def test_match_variables_selects_classes_after_stripping_spaces():
    variables = match_to_samples(["a", "b ", None, "c"], classes=["a", "b"])
    assert variables.sample_indices.tolist() == [0, 1]
    assert variables.y.tolist() == ["a", "b"]
    assert variables.unselected_names == ["s2", "s3"]


def test_match_variables_rejects_unknown_class():
    with pytest.raises(ValueError, match="classes must list labels among"):
        match_to_samples(TABLE.y, classes=["a", "z"])


def test_match_variables_parses_numbers_stacked_beside_text():
    covariates = np.column_stack([[1, 2, 3, 4], list("FMFM")])
    variables = match_to_samples(TABLE.y, covariates=covariates)
    assert variables.covariates[0].sum() == 10


@pytest.mark.parametrize(
    ("n_timepoints", "expected"), [(200, 200), (100 * TABLE.age, [100, 200, 300])]
)
def test_match_variables_selects_time_series_lengths(n_timepoints, expected):
    variables = match_to_samples(TABLE.y, exclude="s10", n_timepoints=n_timepoints)
    assert_array_equal(variables.n_timepoints, expected)


def test_match_variables_does_not_take_row_of_specimen_for_its_tank():
    ages = pd.Series([30.0, 40, 50], index=pd.Index([1, 2, 3], name="id"))
    with pytest.raises(ValueError, match="no row for '4'"):
        match_to_samples(
            list("abab"), names=list("1234"), subjects=[1, 1, 2, 2], covariates=ages
        )


def test_match_variables_takes_no_names_from_concatenated_tables():
    variables = match_to_samples(TABLE.y.set_axis([0, 1, 0, 1]), names=None)
    assert variables.names.tolist() == ["0", "1", "2", "3"]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"y": TABLE.y, "groups": TABLE.site[::-1]}, "groups has another index than y"),
        ({"y": dict(TABLE.y)}, "y is a dict, but the data have no names"),
        ({"y": TABLE.y.set_axis([3, 2, 1, 0]), "exclude": 0}, "exclude is ambiguous"),
    ],
)
def test_match_variables_rejects_ambiguity_if_data_have_no_names(
    arguments, expected_message
):
    with pytest.raises(ValueError, match=expected_message):
        match_to_samples(names=None, **arguments)


def test_match_variables_keeps_request_for_slope_in_dict():
    covariates = {"age": TABLE.age.astype("Float64")}
    variables = match_to_samples(TABLE.y, covariates=covariates)
    assert variables.covariates["age"].dtype == "Float64"


def test_match_variables_does_not_give_one_row_to_control_and_patient():
    names = ["controls/0", "controls/1", "patients/0", "patients/1"]
    ages = TABLE.age.set_axis(pd.RangeIndex(4, name="id"))
    with pytest.raises(ValueError, match="no row for 'controls/0'"):
        match_to_samples(list("aabb"), names=names, covariates=ages)
