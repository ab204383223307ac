"""Tests of the sentences that state how a study read its input."""

import numpy as np
import pandas as pd
import pytest
from study_helpers import make_noise

from geomstats_msvm.design.matching import match_variables
from geomstats_msvm.study.input_description import describe_input
from geomstats_msvm.study.variables import build_class_design

NAMES = pd.Index([f"s{number}_{letter}" for number in range(12) for letter in "xy"])
LABELS = np.arange(24) // 12
DOSES = pd.Series(np.arange(24) % 3 * 10, index=NAMES, name="dose")


def describe(names=NAMES, **user_variables):
    variables = match_variables(
        {"y": LABELS} | user_variables,
        n_samples=24,
        names=names,
        label_table=pd.DataFrame({"diet": LABELS}),
    )
    design, variables, _ = build_class_design(make_noise((24, 2)), variables)
    return describe_input(variables, design)


def test_describe_input_states_how_each_argument_was_matched():
    description = describe(y="diet", covariates=DOSES, groups=np.arange(24) % 2)
    assert "The rows of y came with the data." in description
    assert "The rows of covariates matched the samples by name." in description
    assert "The rows of groups matched the samples by position." in description


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ({}, "24 subjects, since each sample counts as one; pass subjects"),
        ({"subjects": np.arange(24) // 3}, "8 subjects, as given in subjects"),
        ({"names": NAMES.str[:-2]}, "12 subjects, since samples that share a name"),
        (
            {"y": pd.Series(LABELS[::2], index=NAMES.str[:-2][::2])},
            "one row for each subject. There are 12 subjects, since samples that share",
        ),
    ],
)
def test_describe_input_states_subject_count_and_its_source(arguments, expected_text):
    assert expected_text in describe(**arguments)


@pytest.mark.parametrize(
    ("covariates", "expected_reading", "expected_dtype"),
    [
        (DOSES, "dose as 3 categories", "Float64"),
        (DOSES.astype("Float64"), "dose as a slope", "category"),
    ],
)
def test_describe_input_states_reading_of_covariate_and_how_to_change_it(
    covariates, expected_reading, expected_dtype
):
    description = describe(covariates=covariates)
    assert expected_reading in description
    assert description.endswith(f".astype('{expected_dtype}').")
