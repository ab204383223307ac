"""Tests of the validation and encoding of covariates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import scale

from geomstats_msvm.design.covariates import CovariateEncoder
from geomstats_msvm.exceptions import SampleWarning

AGES = [21.0, 35.0, 28.0, 60.0, 44.0, 52.0, 39.0, 30.0]
SITES = ["b", "a", "c", "a", "b", "c", "a", "b"]
N_SAMPLES = len(AGES)
TABLE = pd.DataFrame({"age": AGES, "site": SITES}, index=range(20, 12, -1))
EXPECTED_MATRIX = scale(pd.get_dummies(TABLE, drop_first=True).to_numpy(float))


@pytest.mark.parametrize(
    "covariates",
    [
        TABLE,
        TABLE.astype(object),
        TABLE.convert_dtypes(),
        TABLE.astype({"site": "category"}),
        TABLE.assign(site=[f" {site}" for site in SITES[:4]] + SITES[4:]),
        TABLE.assign(age=pd.to_datetime(AGES, unit="D")),
        TABLE.assign(age=pd.to_timedelta(AGES, unit="D")),
        TABLE.to_numpy(),
        {"age": TABLE.age, "site": pd.Series(SITES)},
        np.column_stack([AGES, SITES]),
        list(zip(AGES, SITES, strict=True)),
    ],
)
def test_covariate_encoder_returns_same_matrix_for_every_input_type(covariates):
    encoder = CovariateEncoder(covariates, N_SAMPLES)
    assert_allclose(encoder.matrix, EXPECTED_MATRIX)
    assert_allclose(encoder.encode(covariates, N_SAMPLES), EXPECTED_MATRIX)


@pytest.mark.parametrize(
    ("column", "expected_matrix"),
    [
        (AGES, EXPECTED_MATRIX[:, :1]),
        (SITES, EXPECTED_MATRIX[:, 1:]),
        (pd.Categorical([ord(site) for site in SITES]), EXPECTED_MATRIX[:, 1:]),
        ([True, False], [[1], [-1]]),
    ],
)
def test_covariate_encoder_accepts_single_column(column, expected_matrix):
    assert_allclose(CovariateEncoder(column, len(column)).matrix, expected_matrix)


def test_covariate_encoder_ignores_constant_column():
    assert not CovariateEncoder([0.1] * 7, 7).encode([3.0], 1).any()
    assert CovariateEncoder(["a"] * 7, 7).matrix.shape == (7, 0)


def test_covariate_encoder_encodes_new_rows_like_training_rows():
    encoder = CovariateEncoder(TABLE, N_SAMPLES)
    assert encoder.source_columns == ["age", "site", "site"]
    reordered_row = TABLE[["site", "age"]][2:3]
    assert_allclose(encoder.encode(reordered_row, 1), EXPECTED_MATRIX[2:3])
    assert_allclose(encoder.encode(TABLE.to_numpy()[:2], 2), EXPECTED_MATRIX[:2])


def test_covariate_encoder_encodes_unseen_category_as_mean_with_warning():
    encoder = CovariateEncoder(TABLE, N_SAMPLES)
    with pytest.warns(UserWarning, match="'site', sample 0: the value 'z'"):
        encoded_row = encoder.encode({"age": AGES[:1], "site": ["z"]}, 1)
    assert_allclose(encoded_row, [[EXPECTED_MATRIX[0, 0], 0, 0]])


def test_covariate_encoder_rejects_invalid_new_rows():
    encoder = CovariateEncoder(TABLE, N_SAMPLES)
    with pytest.raises(ValueError, match="column 'site' is absent"):
        encoder.encode(TABLE[["age"]], N_SAMPLES)
    with pytest.raises(ValueError, match="'age', sample 0: the value 'old' is not"):
        encoder.encode({"age": ["old"], "site": ["a"]}, 1)


@pytest.mark.parametrize("column_name", ["age", "site"])
@pytest.mark.parametrize("value", [None, np.nan, np.inf, pd.NA, " ", "n/a", "-NaN"])
def test_covariate_encoder_names_column_and_sample_of_missing_value(column_name, value):
    table = TABLE.astype(object)
    table.loc[17, column_name] = value
    expected_message = f"'{column_name}', sample 3: the value is missing"
    with pytest.raises(ValueError, match=expected_message):
        CovariateEncoder(table, N_SAMPLES)


@pytest.mark.parametrize(
    ("covariates", "expected_message"),
    [
        ({"age": [*AGES[:7], "30y"]}, "'age', sample 7: the value '30y' is text among"),
        ({"age": [*AGES[:7], 999.0]}, "'age', sample 7: 999 lies so far"),
        ({"age": [*AGES[:7], -1.0]}, "'age', sample 7: -1 lies so far"),
        ({"size": 1 + 1e-15 * np.array(AGES)}, "'size' varies by rounding alone"),
        ({"name": list("abcdefgh")}, "'name' holds 8 different texts"),
        (TABLE[:5], "a row for each of the 8 samples"),
        (TABLE[[]], "at least one column"),
        (TABLE[["age", "age"]], "two columns named 'age'"),
        ("age", "an array or a table"),
        (np.ones((8, 2, 2)), "an array or a table"),
    ],
)
def test_covariate_encoder_rejects_invalid_table(covariates, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        CovariateEncoder(covariates, N_SAMPLES)


WHOLE_AGES = pd.Series(np.arange(40) % 10 + 8, name="age")


@pytest.mark.parametrize("dtype", [int, float, "Int64"])
def test_covariate_encoder_states_that_whole_ages_are_categories(dtype):
    expected_message = r"'age' .* from 8 to 17, .* 10 categories.*astype\('Float64'\)"
    with pytest.warns(SampleWarning, match=expected_message):
        encoder = CovariateEncoder(WHOLE_AGES.astype(dtype), 40)
    assert encoder.matrix.shape == (40, 9)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("column", "expected_column_count"),
    [
        (WHOLE_AGES.astype("Float64"), 1),
        ({"age": pd.array(WHOLE_AGES, "Float64")}, 1),
        (WHOLE_AGES.astype("category"), 9),
        (WHOLE_AGES - 7, 9),
        (WHOLE_AGES % 5 * 100, 4),
    ],
)
def test_covariate_encoder_is_silent_for_stated_dtype_or_site_codes(
    column, expected_column_count
):
    assert CovariateEncoder(column, 40).matrix.shape == (40, expected_column_count)


def test_covariate_encoder_shows_plain_values_in_messages():
    table = {np.str_("sex"): pd.Series(list(np.array(list("FMFMFM"))), dtype=object)}
    with pytest.warns(SampleWarning, match=r"'sex'.*'X' is not among .* \['F', 'M'\]"):
        CovariateEncoder(table, 6).encode({np.str_("sex"): [np.str_("X")]}, 1)
