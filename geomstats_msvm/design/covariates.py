"""Validation of covariates, and their encoding as a numeric matrix."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from geomstats_msvm._typing import Array
from geomstats_msvm.design.labels import encode_categories, is_missing_value
from geomstats_msvm.exceptions import (
    SampleError,
    SampleWarning,
    emit_warning,
    format_value,
)

# A column whose standard deviation is under this fraction of its mean is constant.
_CONSTANT_COLUMN_RTOL = 1e-12

# Integers are categories only if each value has this many samples on average.
_MIN_SAMPLES_PER_CATEGORY = 3
# Unless they count up from 0 or 1, they must also be this few,
_MAX_INTEGER_CATEGORIES = 12
# and under this magnitude, which excludes timestamps.
_MAX_CATEGORY_MAGNITUDE = 1e8

# This many integers that do not count up from 0 or 1 may well be a measurement.
_MIN_CATEGORIES_FOR_WARNING = 6

#: How to override the reading of a column of integers, in any call.
SLOPE_HINT = "For a slope, convert the column with .astype('Float64')."
CATEGORY_HINT = "For categories, convert the column with .astype('category')."

# The gap between an outlier and the other values, in multiples of their range. At this
# gap, one value among 40 has nine tenths of the leverage.
_MAX_OUTLIER_GAP = 3.0
# The same gap for a number that commonly stands for a missing value.
_MAX_SENTINEL_GAP = 0.5
_MISSING_VALUE_SENTINELS = [-1, -9, -99, -999, -9999, -99999, 999, 9999, 99999]
# With fewer distinct values than this, their range is no measure of an outlier.
_MIN_VALUES_FOR_OUTLIER_CHECK = 6

# A new value that lies farther than this outside the training range, in multiples of
# that range, gets a warning. For 30 normal values, that is 4 standard deviations.
_MAX_EXTRAPOLATION = 0.5
# At this distance the slope's error would swamp the sample, so it is an error.
_MAX_VALID_EXTRAPOLATION = 10.0


class EncodedCovariates(np.ndarray):
    """Covariates that were validated as a whole, so folds need no validation."""


class CovariateEncoder:
    """A numeric encoding of covariates, learned from the training samples.

    A numeric covariate becomes one column, and a categorical one becomes an indicator
    for each category but the first. In the training samples, each column has mean 0 and
    variance 1, or is zero if it is constant. There is no intercept, and the columns may
    be collinear.

    Attributes
    ----------
    table : pandas.DataFrame
        The training covariates, from `read_covariates`.
    matrix : ndarray, shape=[n_samples, n_columns]
        Their encoding.
    source_columns : list
        For each column of `matrix`, the name of its column in `table`.

    Examples
    --------
    >>> table = {"age": [20, 20, 40, 40], "sex": ["F", "M", "F", "M"]}
    >>> encoder = CovariateEncoder(table, 4)
    >>> encoder.encode({"age": [50], "sex": ["F"]}, 1)
    array([[ 2., -1.]])
    """

    def __init__(self, covariates: Any, n_samples: int) -> None:
        self.table = read_covariates(covariates, n_samples)
        self._categories_by_column: dict[Any, list] = {}
        self.source_columns = []
        for column_name, column in self.table.items():
            if is_categorical(column):
                categories = column.cat.categories.tolist()
                self._categories_by_column[column_name] = categories
                self.source_columns += [column_name] * (len(categories) - 1)
            else:
                self.source_columns.append(column_name)

        unscaled_matrix = self._build_unscaled_matrix(self.table)
        self._column_means = unscaled_matrix.mean(axis=0)
        self._column_scales = _compute_column_scales(unscaled_matrix)
        self.matrix = (unscaled_matrix - self._column_means) / self._column_scales

    def encode(self, covariates: Any, n_samples: int) -> Array:
        """Encode the covariates of other samples, as an array [n_samples, n_columns].

        An unseen category is encoded as the training mean, with a warning, since a
        training fold can lack a rare category.
        """
        table = _build_table(covariates, n_samples)
        expected_names = list(self.table)
        if list(table) == list(range(len(expected_names))):
            table.columns = expected_names
        missing_names = [name for name in expected_names if name not in table]
        if missing_names:
            raise ValueError(
                f"covariates must have the columns {format_value(expected_names)}, as "
                f"in fit; column {format_value(missing_names[0])} is absent."
            )
        unscaled_matrix = self._build_unscaled_matrix(table)
        # The covariates of a study's folds were validated as a whole.
        if not isinstance(covariates, EncodedCovariates):
            for name, values in zip(
                self.source_columns, unscaled_matrix.T, strict=True
            ):
                if name not in self._categories_by_column:
                    _validate_within_range(values, self.table[name])
        matrix = (unscaled_matrix - self._column_means) / self._column_scales
        return np.nan_to_num(matrix)

    def _build_unscaled_matrix(self, table: pd.DataFrame) -> Array:
        columns = []
        for column_name in self.table:
            categories = self._categories_by_column.get(column_name)
            if categories is None:
                columns.append(_convert_to_numbers(table[column_name]))
            else:
                columns.append(_build_indicators(table[column_name], categories))
        return np.column_stack(columns)


def read_covariates(
    covariates: Any,
    n_samples: int,
    argument_name: str = "covariates",
    numeric_columns: Collection = (),
) -> pd.DataFrame:
    """Return a validated table whose columns are all float or categorical.

    Text is categorical. So are a few repeated integers, such as site numbers, whose
    indicators also span any linear effect. They stay numeric if their column has
    pandas' dtype ``Float64``, or is in `numeric_columns`.
    """
    table = _build_table(covariates, n_samples, argument_name)
    if isinstance(covariates, EncodedCovariates):
        return table
    for column_name, column in table.items():
        if is_categorical(column) or _is_text(column):
            table[column_name] = _convert_to_categories(column, argument_name)
            continue
        values = _convert_to_numbers(column, argument_name)
        table[column_name] = values
        if _requests_slope(column) or not _has_integer_categories(values):
            _validate_variation(table[column_name], argument_name)
            _validate_no_outliers(table[column_name], argument_name)
        elif column_name not in numeric_columns:
            _warn_if_measurement(table[column_name], argument_name)
            table[column_name] = pd.Categorical(values.astype(int))
    return table


def is_categorical(column: pd.Series) -> bool:
    """Return whether a column has pandas' categorical dtype."""
    return isinstance(column.dtype, pd.CategoricalDtype)


def standardise_columns(values: Array) -> Array:
    """Scale each column to mean 0 and variance 1. A constant column becomes zero."""
    return (values - values.mean(axis=0)) / _compute_column_scales(values)


def convert_array_to_table(values: Any) -> pd.DataFrame:
    """Convert an array to a table, parsing numbers that stacking turned into text."""
    table = pd.DataFrame(values)
    if table.shape[1] > 1:
        for column_name in table:
            column = table[column_name]
            if _is_text(column) and _is_number(column).all():
                table[column_name] = pd.to_numeric(column)
    return table


def make_rounding_error(column_description: str) -> ValueError:
    """Make the error for a column whose variation is only rounding error."""
    return ValueError(
        f"{column_description} varies by rounding alone, as the size of shapes that "
        "were already scaled does, so there is nothing to adjust for. Pass the real "
        "values."
    )


def _compute_column_scales(values: Array) -> Array:
    """Compute each column's standard deviation, or infinity if it is constant."""
    standard_deviations = values.std(axis=0)
    noise_floor = _CONSTANT_COLUMN_RTOL * np.abs(values.mean(axis=0))
    return np.where(standard_deviations > noise_floor, standard_deviations, np.inf)


def _build_table(
    covariates: Any, n_samples: int, argument_name: str = "covariates"
) -> pd.DataFrame:
    """Build a new table with a row for each sample, and no missing values."""
    if isinstance(covariates, EncodedCovariates):
        return pd.DataFrame(np.asarray(covariates))
    if isinstance(covariates, Mapping):
        # The columns are matched by position. pandas would align series by index.
        arrays = {
            column_name: getattr(column, "array", column)
            for column_name, column in covariates.items()
        }
        table = pd.DataFrame(arrays)
    elif isinstance(covariates, pd.DataFrame | pd.Series | pd.Categorical):
        table = pd.DataFrame(covariates)
    elif np.asarray(covariates, dtype=object).ndim in (1, 2):
        table = convert_array_to_table(covariates)
    else:
        raise ValueError(
            f"{argument_name} must be an array or a table, with a row for each sample "
            "and a column for each covariate."
        )
    table = table.reset_index(drop=True)

    if len(table) != n_samples or table.empty:
        raise ValueError(
            f"{argument_name} must have a row for each of the {n_samples} samples, and "
            f"at least one column; got the shape {table.shape}."
        )
    if table.columns.has_duplicates:
        duplicate_name = table.columns[table.columns.duplicated()][0]
        raise ValueError(
            f"{argument_name} has two columns named {format_value(duplicate_name)}."
        )
    for column_name, column in table.items():
        is_missing = is_missing_value(column.to_numpy())
        if is_missing.any():
            raise SampleError(
                f"{_describe_column(column, argument_name)}, ",
                np.flatnonzero(is_missing),
                ": the value is missing or infinite. Fill it in, or leave out the "
                "sample or the column.",
            )
        if _is_text(column):
            table[column_name] = column.astype(str).str.strip()
    return table


def _is_text(column: pd.Series) -> bool:
    return infer_dtype(column) in ("string", "bytes", "mixed", "mixed-integer")


def _is_number(column: pd.Series) -> pd.Series:
    """Return a mask of the values that can be parsed as numbers."""
    return pd.to_numeric(column.astype(object), errors="coerce").notna()


def _describe_column(column: pd.Series, argument_name: str) -> str:
    return f"{argument_name}: column {format_value(column.name)}"


def _convert_to_categories(column: pd.Series, argument_name: str) -> pd.Series:
    """Convert a column to categories, unless it seems to hold numbers or names."""
    description = _describe_column(column, argument_name)
    categories = encode_categories(column, description, len(column)).categories
    if is_categorical(column):
        return column.cat.remove_unused_categories()

    hint = "If these are categories, give the column pandas' type 'category'."
    numeric_fraction = _is_number(pd.Series(categories)).mean()
    if 0.5 < numeric_fraction < 1:
        is_non_numeric = ~_is_number(column)
        invalid_value = column[is_non_numeric.argmax()]
        raise SampleError(
            f"{description}, ",
            np.flatnonzero(is_non_numeric),
            f": the value {format_value(invalid_value)} is text among numbers. {hint}",
        )
    if len(categories) > max(len(column) / 2, 5):
        raise ValueError(
            f"{description} holds {len(categories)} different texts, such as "
            f"{format_value(categories[0])}, for {len(column)} samples. Drop it if it "
            f"names the samples, and convert it if it holds numbers. {hint}"
        )
    return column.astype("category")


def _convert_to_numbers(column: pd.Series, argument_name: str = "covariates") -> Array:
    """Convert a column to floats. Durations and dates are converted to seconds."""
    if column.dtype.kind == "m":
        return column.dt.total_seconds().to_numpy()
    if column.dtype.kind == "M" or infer_dtype(column) in ("date", "datetime"):
        time_since_epoch = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
        return time_since_epoch.dt.total_seconds().to_numpy()
    if column.dtype.kind not in "biuf":
        is_non_numeric = ~_is_number(column)
        if is_non_numeric.any():
            invalid_value = column[is_non_numeric.argmax()]
            raise SampleError(
                f"{_describe_column(column, argument_name)}, ",
                np.flatnonzero(is_non_numeric),
                f": the value {format_value(invalid_value)} is not a number.",
            )
    return column.to_numpy(dtype=float)


def _build_indicators(column: pd.Series, categories: list) -> Array:
    """Build an indicator for each category but the first. Unseen values become NaN."""
    category_index = pd.Index(categories, dtype=object)
    category_indices = category_index.get_indexer(column.astype(object))
    is_in_category = category_indices[:, None] == np.arange(1, len(categories))
    indicators = is_in_category.astype(float)
    is_unseen = category_indices < 0
    if is_unseen.any():
        unseen_value = column.tolist()[is_unseen.argmax()]
        warning = SampleWarning(
            f"{_describe_column(column, 'covariates')}, ",
            np.flatnonzero(is_unseen),
            f": the value {format_value(unseen_value)} is not among the categories "
            f"{format_value(categories)} seen in fit, so it counts as their average.",
        )
        emit_warning(warning)
        indicators[is_unseen] = np.nan
    return indicators


def _has_integer_categories(values: Array) -> bool:
    """Return whether the values are a few repeated integers, such as site numbers."""
    distinct_values = np.unique(values)
    n_distinct = len(distinct_values)
    if np.any(distinct_values % 1):
        return False
    if not 2 < n_distinct <= len(values) / _MIN_SAMPLES_PER_CATEGORY:
        return False
    if _counts_up(distinct_values):
        return True
    is_small = np.abs(distinct_values).max() < _MAX_CATEGORY_MAGNITUDE
    return n_distinct <= _MAX_INTEGER_CATEGORIES and is_small


def _counts_up(distinct_values: Array) -> bool:
    """Return whether sorted, distinct integers count up from 0 or 1 without a gap."""
    is_consecutive = np.ptp(distinct_values) < len(distinct_values)
    return bool(distinct_values[0] in (0, 1) and is_consecutive)


def _requests_slope(column: pd.Series) -> bool:
    """Return whether a column has the dtype ``Float64``.

    NumPy's ``float64`` is no request: stacking columns or a blank cell produces it.
    """
    return isinstance(column.dtype, pd.Float64Dtype)


def _warn_if_measurement(column: pd.Series, argument_name: str) -> None:
    """Warn if integers that are read as categories look like ages or scores."""
    distinct_values = np.unique(column)
    n_distinct = len(distinct_values)
    if n_distinct < _MIN_CATEGORIES_FOR_WARNING or _counts_up(distinct_values):
        return
    message = (
        f"{_describe_column(column, argument_name)} holds {n_distinct} different whole "
        f"numbers, from {distinct_values[0]:.0f} to {distinct_values[-1]:.0f}, and is "
        f"read as {n_distinct} categories. {SLOPE_HINT} To confirm the categories, "
        "use .astype('category')."
    )
    emit_warning(SampleWarning(message))


def _validate_variation(column: pd.Series, argument_name: str) -> None:
    """Raise ValueError if a column's values differ, but only by rounding error."""
    distinct_values = np.unique(column)
    # The logarithm of 1 plus a rounding error is a small multiple of epsneg.
    epsilon_multiples = distinct_values / np.finfo(float).epsneg
    is_small = 0.5 < np.abs(epsilon_multiples).max() < 100
    is_log_of_one = is_small and np.allclose(
        epsilon_multiples, epsilon_multiples.round()
    )
    if len(distinct_values) == 1:
        return
    if is_log_of_one or np.isinf(_compute_column_scales(distinct_values)):
        raise make_rounding_error(_describe_column(column, argument_name))


def _validate_within_range(values: Array, training_column: pd.Series) -> None:
    """Warn about, or raise for, new values that are far outside the training range."""
    low, high = training_column.min(), training_column.max()
    if low == high:
        return
    relative_gaps = np.maximum(low - values, values - high) / (high - low)
    is_outside = relative_gaps > _MAX_EXTRAPOLATION
    is_sentinel = np.isin(values, _MISSING_VALUE_SENTINELS) & (low >= 0)
    is_invalid = (relative_gaps > _MAX_VALID_EXTRAPOLATION) | (is_outside & is_sentinel)
    prefix = f"{_describe_column(training_column, 'covariates')}, "
    cause = f"lies far outside the training range ({low:g} to {high:g})"
    if is_invalid.any():
        raise SampleError(
            prefix,
            np.flatnonzero(is_invalid),
            f": {values[is_invalid][0]:g} {cause}. If it is an input error, another "
            "unit or a code for a missing value, correct it or leave out the sample.",
        )
    if is_outside.any():
        warning = SampleWarning(
            prefix,
            np.flatnonzero(is_outside),
            f": {values[is_outside][0]:g} {cause}, so the adjustment extrapolates. "
            "Check the value, and distrust the result.",
        )
        emit_warning(warning)


def _validate_no_outliers(column: pd.Series, argument_name: str) -> None:
    """Raise SampleError if one or two extreme values would determine the slope."""
    ascending_values = np.unique(column)
    if len(ascending_values) < _MIN_VALUES_FOR_OUTLIER_CHECK:
        return
    for n_extremes in (2, 1):
        for sorted_values in (ascending_values, ascending_values[::-1]):
            extreme_values = sorted_values[:n_extremes]
            other_values = sorted_values[n_extremes:]
            if _are_outliers(column, extreme_values, other_values):
                raise SampleError(
                    f"{_describe_column(column, argument_name)}, ",
                    np.flatnonzero(column.isin(extreme_values)),
                    f": {extreme_values[-1]:g} lies so far from the other values "
                    f"({other_values.min():g} to {other_values.max():g}) that it would "
                    "decide the slope alone. If it is an input error or a code for a "
                    "missing value, correct it or leave out the sample. If it is real, "
                    "pass the column's ranks or logarithms.",
                )


def _are_outliers(
    column: pd.Series, extreme_values: Array, other_values: Array
) -> bool:
    """Return whether the extreme values at one end of a column are outliers.

    Both arrays hold distinct values, sorted from that end inwards.
    """
    nearest_extreme = extreme_values[-1]
    relative_gap = abs(nearest_extreme - other_values[0]) / np.ptp(other_values)
    are_sentinels = np.isin(extreme_values, _MISSING_VALUE_SENTINELS).all()
    if are_sentinels and other_values.min() >= 0 and relative_gap > _MAX_SENTINEL_GAP:
        return True

    # The upper tail of a skewed measurement, such as a volume, is near on a log scale.
    if nearest_extreme > other_values[0] > other_values[-1] >= 0:
        positive_values = other_values[other_values > 0]
        gap_ratio = nearest_extreme / positive_values[0]
        range_ratio = positive_values[0] / positive_values[-1]
        if gap_ratio < range_ratio:
            return False
    are_rare = column.isin(extreme_values).mean() < 1 / 3
    return are_rare and relative_gap > _MAX_OUTLIER_GAP
