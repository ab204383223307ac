"""The one rule by which the rows of a per-sample argument are matched to the samples.

========================  ============================  ==============================
The data                  The argument                  The rows are matched
========================  ============================  ==============================
Any                       A list or an array            By position
An array or a list        A pandas object               By position. All such arguments
                                                        must have the same index.
A DataFrame               Has the DataFrame's index     By position
Have names                Is indexed by names           By name
Any other combination                                   Not at all: it is an error
========================  ============================  ==============================
"""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from geomstats_msvm._missing_values import MISSING_VALUE_MARKERS
from geomstats_msvm._typing import Array
from geomstats_msvm.design.names import (
    JoinKeys,
    convert_to_names,
    format_names,
    generate_name_keys,
    has_names,
    make_normalised_keys,
    make_prefix_keys,
)
from geomstats_msvm.design.repeated_names import has_separately_numbered_directories
from geomstats_msvm.exceptions import format_value

#: "subject" means that one row served all the samples of a subject.
type MatchMethod = Literal["position", "name", "subject"]

_POSITION_HINT = "If the rows are in the samples' order already, pass its .to_numpy()."


class AlignedRows(NamedTuple):
    """The result of `align_rows`.

    Attributes
    ----------
    arguments : dict
        Each argument, with its rows in the samples' order. A pandas object has the
        samples' index, so a second alignment leaves it unchanged.
    names : list of str, or None
        The names of the samples, from the data or else from the arguments' index.
    """

    arguments: dict[str, Any]
    names: list[str] | None


def align_rows(
    X: Any,
    arguments: Mapping[str, Any],
    *,
    names: pd.Index | None = None,
    ignore_default_index: bool = False,
) -> AlignedRows:
    """Put the rows of each per-sample argument in the order of the samples.

    Parameters
    ----------
    X : array-like
        The samples. Only the index of a DataFrame is used.
    arguments : dict
        Maps the name of each argument to a list, an array, a pandas object, a dict of
        such columns, or None. If the entry ``"subjects"`` is None and one row of a
        table serves several samples, that entry is filled in.
    names : pandas.Index, optional
        The names of the samples, if a reader supplied them.
    ignore_default_index : bool
        Whether to treat a DataFrame with the index 0, 1, 2, … as an array.

    Examples
    --------
    >>> X = pd.DataFrame({"length": [1.5, 2.5]}, index=["s1", "s2"])
    >>> ages = pd.Series({"s2": 40, "s1": 30})
    >>> align_rows(X, {"covariates": ages}).arguments["covariates"].tolist()
    [30, 40]
    """
    if names is None and isinstance(X, pd.Series | pd.DataFrame):
        names = X.index
    matcher = RowMatcher(names, ignore_default_index=ignore_default_index)
    subjects = matcher.align("subjects", arguments.get("subjects"))
    if np.ndim(subjects) == 1 and names is not None and len(subjects) == len(names):
        matcher.subjects = pd.Series(list(subjects))

    aligned_arguments = {
        key: subjects if key == "subjects" else matcher.align(key, values)
        for key, values in arguments.items()
    }
    if "subjects" in arguments and subjects is None and matcher.subjects is not None:
        aligned_arguments["subjects"] = matcher.subjects.to_numpy()
    sample_names = matcher.get_sample_names()
    return AlignedRows(
        arguments=aligned_arguments,
        names=None if sample_names is None else sample_names.tolist(),
    )


def align_estimator_arguments(X: Any, **arguments: Any) -> tuple[Any, ...]:
    """Return the arguments of ``fit`` or ``transform``, aligned by `align_rows`.

    In a pipeline, scikit-learn's ``set_output`` turns an array into a DataFrame with a
    default index. That index therefore says nothing about the rows.
    """
    aligned_rows = align_rows(X, arguments, ignore_default_index=True)
    return tuple(aligned_rows.arguments.values())


class RowMatcher:
    """Finds each sample's row in the pandas arguments of one call.

    Parameters
    ----------
    data_index : pandas.Index or None
        The names from a reader, the index of a DataFrame, or None for an array.
    ignore_default_index : bool
        As in `align_rows`.

    Attributes
    ----------
    sample_indices : ndarray or slice
        The samples that need a row. The caller may restrict them.
    subjects : pandas.Series or None
        The subjects, indexed by the samples' positions. The caller may set them, and a
        table with a row for each subject otherwise does.
    methods : dict of str to MatchMethod
        How each pandas argument was matched.
    unmatched_row_names : set of str
        The rows that matched no sample.
    """

    def __init__(
        self, data_index: pd.Index | None, *, ignore_default_index: bool = False
    ) -> None:
        self._data_index = data_index
        self._ignores_default_index = ignore_default_index
        # For data without an index: the first pandas argument's name, and its index.
        self._reference_name = ""
        self._reference_index: pd.Index | None = None
        self.sample_indices: Array | slice = slice(None)
        self.subjects: pd.Series | None = None
        self.methods: dict[str, MatchMethod] = {}
        self.unmatched_row_names: set[str] = set()

    @property
    def has_named_data(self) -> bool:
        """Whether the data themselves have names, so that rows can be reordered."""
        return self._data_index is not None and has_names(self._data_index)

    def get_sample_names(self) -> pd.Index | None:
        """Return the names of the data, or else those of the arguments seen so far."""
        index = self._reference_index if self._data_index is None else self._data_index
        if index is None or not has_names(index):
            return None
        return convert_to_names(index)

    def align(self, argument_name: str, values: Any) -> Any:
        """Reorder a pandas object, or a dict of them. Return other types unchanged."""
        if isinstance(values, Mapping):
            return {
                key: self.align(f"{argument_name}[{format_value(key)}]", column)
                for key, column in values.items()
            }
        if not isinstance(values, pd.Series | pd.DataFrame):
            return values
        row_indices = self.find_rows(argument_name, values.index)
        if row_indices is None:
            return values
        return values.iloc[row_indices].set_axis(self._data_index)

    def find_rows(self, argument_name: str, row_index: pd.Index) -> Array | None:
        """Return the row of each of `sample_indices`, or None to match by position."""
        data_index = self._data_index
        self.methods[argument_name] = "name" if self.has_named_data else "position"
        if data_index is None or self._is_ignored_index(data_index, row_index):
            self._validate_common_index(argument_name, row_index)
            return None
        if row_index.equals(data_index):
            return None
        if not self.has_named_data:
            raise ValueError(
                f"{argument_name} has another index than the data, whose index only "
                "numbers the rows, so the rows may be in another order. Index both by "
                "the samples' names, with set_index. If both come from one table, pass "
                f"{argument_name}.loc[X.index]. {_POSITION_HINT}"
            )

        sample_names = convert_to_names(data_index)
        if not has_names(row_index):
            raise ValueError(
                f"{argument_name} is not indexed by the samples' names, such as "
                f"{sample_names[0]!r}: its index has no name and holds integers, as "
                "row numbers do. Set the index to the column of names, with set_index "
                "or read_csv's index_col. If the integers are the names, name the "
                f"index with rename_axis('id'). {_POSITION_HINT}"
            )
        row_names = convert_to_names(row_index)
        if row_names.equals(sample_names):
            return np.arange(len(sample_names))[self.sample_indices]
        return self._find_rows_by_name(argument_name, sample_names, row_names)

    def _is_ignored_index(self, data_index: pd.Index, row_index: pd.Index) -> bool:
        if not self._ignores_default_index or has_names(data_index):
            return False
        if not data_index.equals(pd.RangeIndex(len(data_index))):
            return False
        # The same numbers in another order suggest that only one table was sorted.
        return row_index.equals(data_index) or set(row_index) != set(data_index)

    def _validate_common_index(self, argument_name: str, row_index: pd.Index) -> None:
        if self._reference_index is None:
            self._reference_name = argument_name
            self._reference_index = row_index
        elif not row_index.equals(self._reference_index):
            raise ValueError(
                f"{argument_name} has another index than {self._reference_name}, so "
                "their rows may be in another order, and the data have no names to "
                "match them by. Take both from one table whose rows are in the "
                f"samples' order. {_POSITION_HINT}"
            )

    def _find_rows_by_name(
        self, argument_name: str, sample_names: pd.Index, row_names: pd.Index
    ) -> Array:
        sample_keys, row_keys = self._choose_join_keys(sample_names, row_names)
        included_keys = sample_keys[self.sample_indices]

        is_matched_row = row_keys.isin(included_keys)
        is_duplicate_row = is_matched_row & row_keys.duplicated()
        if is_duplicate_row.any():
            duplicate_names = format_names(row_names[is_duplicate_row].unique())
            raise ValueError(f"{argument_name} has several rows for {duplicate_names}.")

        is_unnamed_row = row_names.str.casefold().isin(MISSING_VALUE_MARKERS)
        unmatched_row_names = row_names[~row_keys.isin(sample_keys) & ~is_unnamed_row]
        lacks_row = ~included_keys.isin(row_keys)
        if lacks_row.any():
            names_without_row = sample_names[self.sample_indices][lacks_row]
            message = (
                f"{argument_name} does not match the samples' names. It has no row for "
                f"{format_names(names_without_row)}."
            )
            if len(unmatched_row_names):
                listed_rows = format_names(unmatched_row_names)
                message += f" The data have no sample for {listed_rows}."
            raise ValueError(f"{message} Correct the names, or exclude those samples.")

        self.unmatched_row_names.update(unmatched_row_names)
        if included_keys.nunique() < sample_names[self.sample_indices].nunique():
            self.methods[argument_name] = "subject"
            if self.subjects is None:
                self.subjects = pd.Series(sample_keys)
        matched_row_indices = np.flatnonzero(is_matched_row)
        return matched_row_indices[row_keys[is_matched_row].get_indexer(included_keys)]

    def _choose_join_keys(
        self, sample_names: pd.Index, row_names: pd.Index
    ) -> JoinKeys:
        """Choose the spelling under which the most samples have a row."""

        def count_matches(keys: JoinKeys) -> int:
            return keys.sample_keys[self.sample_indices].isin(keys.row_keys).sum()

        name_keys = max(generate_name_keys(sample_names, row_names), key=count_matches)
        if count_matches(name_keys) == len(sample_names[self.sample_indices]):
            return name_keys
        candidate_keys = [name_keys]
        if self.subjects is not None:
            subjects = self.subjects.reindex(range(len(sample_names)))
            subject_keys = make_normalised_keys(convert_to_names(subjects), row_names)
            # Specimens and their tanks may both be numbered. A row that names a sample
            # must then not be taken for the subject of other samples.
            names_row = name_keys.sample_keys.isin(name_keys.row_keys)
            has_subject_name = subject_keys.sample_keys == name_keys.sample_keys
            if has_subject_name[names_row].all():
                candidate_keys.append(subject_keys)
        # The row "0" must not make one subject of controls/0 and patients/0.
        if not has_separately_numbered_directories(sample_names.tolist()):
            candidate_keys.append(make_prefix_keys(sample_names, row_names))
        return max(candidate_keys, key=count_matches)
