"""The variables of a study: which samples take part, and their values.

`rows` matches the rows to the samples. This module adds what only a study accepts:
the names of columns in the data's own labels, ``exclude`` and ``classes``.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from geomstats_msvm._typing import Array
from geomstats_msvm.design.covariates import convert_array_to_table
from geomstats_msvm.design.labels import is_missing_value, validate_labels
from geomstats_msvm.design.names import (
    convert_to_names,
    format_names,
    generate_name_keys,
    has_names,
)
from geomstats_msvm.design.rows import MatchMethod, RowMatcher
from geomstats_msvm.exceptions import SampleError, format_value


@dataclass(frozen=True, eq=False)
class StudyVariables:
    """The variables of the samples that take part in a study, in the samples' order."""

    #: The indices of those samples among all the input samples.
    sample_indices: Array
    #: Their names or, if they have none, their indices as strings.
    names: pd.Index
    y: Any = None
    groups: Array | None = None
    subjects: Array | None = None
    covariates: pd.DataFrame | None = None
    by: pd.DataFrame | None = None
    #: The continuous variable of a trend.
    x: pd.DataFrame | None = None
    #: The length of each sample's time series, or one length for all the samples.
    n_timepoints: Any = None
    #: The samples that the caller listed in ``exclude``.
    excluded_names: list[str] = field(default_factory=list)
    #: The samples whose label is not in ``classes``.
    unselected_names: list[str] = field(default_factory=list)
    #: The rows of the caller's tables that match no sample.
    unmatched_row_names: list[str] = field(default_factory=list)
    #: The number of samples dropped because no other class can be compared with them.
    n_incomparable: int = 0
    #: How the rows of each argument were matched. "column" means that the argument
    #: named columns of the data's own labels.
    match_methods: dict[str, MatchMethod | Literal["column"]] = field(
        default_factory=dict
    )

    def get_design_arguments(self) -> dict[str, Any]:
        """Return those of ``groups``, ``subjects`` and ``covariates`` that are set."""
        arguments = {
            "groups": self.groups,
            "subjects": self.subjects,
            "covariates": self.covariates,
        }
        return {name: value for name, value in arguments.items() if value is not None}

    def select_samples(self, is_comparable: Array) -> StudyVariables:
        """Return a copy that has only the samples in the mask `is_comparable`."""

        def select_rows(values: Any) -> Any:
            if isinstance(values, pd.DataFrame):
                return values[is_comparable].reset_index(drop=True)
            return values if np.ndim(values) == 0 else values[is_comparable]

        groups = select_rows(self.groups)
        if groups is not None and len(set(groups)) == 1:
            groups = None
        return replace(
            self,
            sample_indices=select_rows(self.sample_indices),
            names=select_rows(self.names),
            y=select_rows(self.y),
            groups=groups,
            subjects=select_rows(self.subjects),
            covariates=select_rows(self.covariates),
            by=select_rows(self.by),
            x=select_rows(self.x),
            n_timepoints=select_rows(self.n_timepoints),
            n_incomparable=int(np.sum(~is_comparable)),
        )


def match_variables(
    variables: dict[str, Any],
    n_samples: int,
    names: pd.Index | None,
    label_table: pd.DataFrame | None,
    classes: Any = None,
    exclude: Any = None,
) -> StudyVariables:
    """Match the caller's variables to the samples.

    Parameters
    ----------
    variables : dict
        Any of ``y``, ``x``, ``covariates``, ``groups``, ``subjects``, ``by`` and
        ``n_timepoints``, in a form that `compare_groups` accepts. Entries that are
        None are ignored.
    n_samples : int
    names : pandas.Index or None
        The names from a reader, the index of a DataFrame, or None for an array.
    label_table : pandas.DataFrame or None
        The labels that were read with the samples. A variable may name its columns.
    classes : list, optional
        The labels of the samples to keep.
    exclude : str or list, optional
        The names of the samples to drop.
    """
    variables = {key: values for key, values in variables.items() if values is not None}
    reader = _VariableReader(variables, n_samples, names, label_table)
    excluded_names = [] if exclude is None else reader.exclude_samples(exclude)
    if "subjects" in variables:
        reader.matcher.subjects = reader.read_column("subjects", variables["subjects"])
    columns = {}
    if "y" in variables:
        columns["y"] = reader.read_column("y", variables["y"])
    unselected_names = []
    if classes is not None:
        unselected_names = reader.select_classes(columns["y"], classes)
        columns["y"] = columns["y"].loc[reader.sample_indices]
    if "groups" in variables:
        columns["groups"] = reader.read_column("groups", variables["groups"])
    n_timepoints = variables.get("n_timepoints")
    if np.iterable(n_timepoints):
        columns["n_timepoints"] = reader.read_column("n_timepoints", n_timepoints)
    tables = {
        key: reader.read_table(key, variables[key]).reset_index(drop=True)
        for key in ("covariates", "by", "x")
        if key in variables
    }
    if reader.matcher.subjects is not None:
        columns["subjects"] = reader.matcher.subjects.loc[reader.sample_indices]

    included_names = reader.names[reader.sample_indices]
    for key, column in columns.items():
        is_missing = is_missing_value(column.to_numpy())
        if is_missing.any():
            raise ValueError(
                f"{key} is missing for {format_names(included_names[is_missing])}. "
                "Fill it in, or name those samples in exclude."
            )
    arrays = {key: np.asarray(column) for key, column in columns.items()}
    return StudyVariables(
        sample_indices=reader.sample_indices,
        names=included_names,
        y=arrays.get("y"),
        groups=arrays.get("groups"),
        subjects=arrays.get("subjects"),
        covariates=tables.get("covariates"),
        by=tables.get("by"),
        x=tables.get("x"),
        n_timepoints=arrays.get("n_timepoints", n_timepoints),
        excluded_names=excluded_names,
        unselected_names=unselected_names,
        unmatched_row_names=sorted(reader.matcher.unmatched_row_names),
        match_methods=reader.match_methods,
    )


class _VariableReader:
    """Reads each included sample's value of a variable, in any accepted form.

    The series and tables that it returns are indexed by `sample_indices`.

    Attributes
    ----------
    matcher : RowMatcher
    names : pandas.Index
        The names of all the samples, or their indices as strings.
    sample_indices : ndarray
        The samples that are still included.
    match_methods : dict
        As in `StudyVariables`.
    """

    def __init__(
        self,
        variables: dict[str, Any],
        n_samples: int,
        data_index: pd.Index | None,
        label_table: pd.DataFrame | None,
    ) -> None:
        self._data_index = data_index
        self._row_indexes = dict(_generate_row_indexes(variables))
        self._label_table = pd.DataFrame() if label_table is None else label_table
        self.matcher = RowMatcher(data_index)
        self.names = self._choose_names(n_samples)
        self.sample_indices: Array = np.arange(n_samples)
        self.match_methods: dict[str, MatchMethod | Literal["column"]] = {}

    def exclude_samples(self, exclude: Any) -> list[str]:
        """Drop the samples that `exclude` names, and return their names.

        `exclude` may also name a row of a table that has no sample.
        """
        if np.isscalar(exclude):
            exclude = [exclude]
        requested_names = convert_to_names(exclude).unique()
        if self._data_index is None and len(requested_names):
            self._validate_unambiguous_positions()
        is_excluded = np.zeros(len(self.names), dtype=bool)
        is_recognised = np.zeros(len(requested_names), dtype=bool)
        for keys in generate_name_keys(self.names, requested_names):
            is_excluded |= keys.sample_keys.isin(keys.row_keys[~is_recognised])
            is_recognised |= keys.row_keys.isin(keys.sample_keys)
        for row_index in filter(has_names, self._row_indexes.values()):
            is_recognised |= requested_names.isin(convert_to_names(row_index))
        if not is_recognised.all():
            raise ValueError(
                f"exclude names {format_names(requested_names[~is_recognised])}, but "
                f"the samples are {format_names(self.names)}."
            )
        self._restrict_samples(np.flatnonzero(~is_excluded))
        return self.names[is_excluded].tolist()

    def select_classes(self, y: pd.Series, classes: Any) -> list[str]:
        """Drop the samples whose label is not in `classes`, and return their names."""
        known_labels = y.dropna().unique().tolist()
        if np.ndim(classes) != 1 or any(label not in known_labels for label in classes):
            raise ValueError(
                f"classes must list labels among {format_value(known_labels)}; got "
                f"{format_value(classes)}."
            )
        # Without this check, a sample with a misspelt label would be dropped silently.
        present_labels = y[~is_missing_value(y.to_numpy())]
        try:
            validate_labels(present_labels.to_numpy(), "y")
        except SampleError as error:
            error.names = self.names[present_labels.index].tolist()
            raise
        is_selected = y.isin(classes)
        self._restrict_samples(y.index[is_selected].to_numpy())
        return self.names[y.index[~is_selected]].tolist()

    def read_column(self, argument_name: str, values: Any) -> pd.Series:
        """Return one value for each included sample."""
        if isinstance(values, Mapping):
            if not self.matcher.has_named_data:
                raise ValueError(
                    f"{argument_name} is a dict, but the data have no names to look up "
                    "in it. Pass a list of its values, in the samples' order."
                )
            values = pd.Series(values).rename_axis("name")
        table = self.read_table(argument_name, values)
        if table.shape[1] != 1:
            raise ValueError(
                f"{argument_name} must be one column, but has {table.columns.tolist()}."
            )
        column = table.iloc[:, 0]
        if pd.api.types.is_numeric_dtype(column):
            return column
        # "control " beside "control" is an input error, not a separate class.
        return column.map(_strip_if_string)

    def read_table(self, argument_name: str, values: Any) -> pd.DataFrame:
        """Return one row for each included sample."""
        if isinstance(values, Mapping):
            columns = {
                key: self.read_column(f"{argument_name}[{format_value(key)}]", column)
                for key, column in values.items()
            }
            return pd.DataFrame(columns)

        row_indices = None
        if isinstance(values, str) or self._is_list_of_column_names(values):
            column_names = [values] if isinstance(values, str) else list(values)
            table = self._get_label_columns(argument_name, column_names)
            self.match_methods[argument_name] = "column"
        elif isinstance(values, pd.Series | pd.DataFrame):
            table = pd.DataFrame(values)
            row_indices = self.matcher.find_rows(argument_name, table.index)
            self.match_methods[argument_name] = self.matcher.methods[argument_name]
        elif isinstance(values, set) or not np.iterable(values):
            raise ValueError(
                f"{argument_name} must list a value for each sample, in order."
            )
        else:
            table = convert_array_to_table(values)
            self.match_methods[argument_name] = "position"
        if row_indices is None:
            _validate_row_count(argument_name, len(table), len(self.names))
            row_indices = self.sample_indices
        return table.iloc[row_indices].set_axis(self.sample_indices)

    def _choose_names(self, n_samples: int) -> pd.Index:
        """Name the samples after the data's index, or else the arguments' index."""
        data_index = self._data_index
        if data_index is None:
            for argument_name, row_index in self._row_indexes.items():
                _validate_row_count(argument_name, len(row_index), n_samples)
                self.matcher.find_rows(argument_name, row_index)
        names = self.matcher.get_sample_names()
        if names is not None:
            return names
        # Concatenated tables repeat their row numbers, which would imply subjects.
        if data_index is not None and data_index.is_unique:
            return convert_to_names(data_index)
        return convert_to_names(range(n_samples))

    def _validate_unambiguous_positions(self) -> None:
        """Raise ValueError if a number could be a position or a leftover row label."""
        default_index = pd.RangeIndex(len(self.names))
        for argument_name, row_index in self._row_indexes.items():
            if not has_names(row_index) and not row_index.equals(default_index):
                raise ValueError(
                    "exclude is ambiguous: the data have no names, and the index of "
                    f"{argument_name} numbers the rows differently from their "
                    "positions. Call reset_index(drop=True) on the table and pass "
                    "positions, or index it by the samples' names and pass those."
                )

    def _restrict_samples(self, sample_indices: Array) -> None:
        self.sample_indices = sample_indices
        self.matcher.sample_indices = sample_indices

    def _is_list_of_column_names(self, values: Any) -> bool:
        return (
            isinstance(values, list | tuple)
            and len(values) != len(self.names)
            and all(isinstance(value, str) for value in values)
            and self._label_table.size > 0
        )

    def _get_label_columns(
        self, argument_name: str, column_names: list[str]
    ) -> pd.DataFrame:
        for column_name in column_names:
            if column_name not in self._label_table:
                raise ValueError(
                    f"{argument_name} names the column {format_value(column_name)}, "
                    "but the data's own labels have the columns "
                    f"{self._label_table.columns.tolist()}."
                )
        return self._label_table[column_names]


def _generate_row_indexes(
    variables: Mapping[str, Any],
) -> Iterator[tuple[str, pd.Index]]:
    """Yield the name and index of each pandas object, in a dict of columns too."""
    for argument_name, values in variables.items():
        if isinstance(values, pd.Series | pd.DataFrame):
            yield argument_name, values.index
        elif isinstance(values, Mapping):
            yield from _generate_row_indexes(
                {
                    f"{argument_name}[{format_value(key)}]": column
                    for key, column in values.items()
                }
            )


def _strip_if_string(value: Any) -> Any:
    return value.strip() if isinstance(value, str) else value


def _validate_row_count(argument_name: str, n_rows: int, n_samples: int) -> None:
    if n_rows != n_samples:
        raise ValueError(f"{argument_name} has {n_rows} rows for {n_samples} samples.")
