"""A canonical order of the samples, which depends on their values alone.

Random numbers are assigned to samples in this order. A seed therefore yields the same
result for any order of the rows and any names of the classes, groups and subjects.
"""

from functools import cmp_to_key
from itertools import pairwise
from typing import Any

import joblib
import numpy as np
import pandas as pd
from scipy.sparse import issparse

from geomstats_msvm._typing import Array


def as_numeric_array(X: Any) -> Array | None:
    """Return `X` as a dense numeric array, or None if it cannot be one."""
    if issparse(X):
        return None
    if isinstance(X, list | tuple) and len({np.shape(sample) for sample in X}) > 1:
        return None
    values = np.asarray(X)
    return values if values.dtype.kind in "biufc" else None


def rank_samples(X: Any) -> Array:
    """Rank the samples lexicographically, from 0. Equal samples have equal ranks.

    A change of units preserves this order. Samples that are not numeric arrays of one
    shape are ranked by a hash of their contents.
    """
    values = as_numeric_array(X)
    if values is None:
        samples = X.to_numpy().tolist() if isinstance(X, pd.DataFrame) else X
        sample_hashes = [joblib.hash(sample) for sample in samples]
        return np.unique(sample_hashes, return_inverse=True)[1]

    rows = values.reshape(len(values), -1)
    if np.isnan(rows).any():
        rows = np.where(np.isnan(rows), np.inf, rows)

    # np.lexsort would make one pass for each of up to a million columns.
    def compare_rows(left_index: int, right_index: int) -> int:
        is_different = rows[left_index] != rows[right_index]
        if not is_different.any():
            return 0
        column = is_different.argmax()
        return -1 if rows[left_index, column] < rows[right_index, column] else 1

    # The first column usually decides, so that Python's sort needs only one pass.
    first_column_order = np.argsort(rows[:, 0]).tolist()
    row_order = sorted(first_column_order, key=cmp_to_key(compare_rows))
    differs_from_previous = [
        compare_rows(current, previous) != 0
        for previous, current in pairwise(row_order)
    ]
    ranks = np.zeros(len(rows), dtype=int)
    ranks[row_order[1:]] = np.cumsum(differs_from_previous)
    return ranks


def renumber_sets(set_indices: Array, sample_ranks: Array) -> Array:
    """Renumber sets of samples, such as groups, by the sorted ranks of their members.

    Both arguments and the result have shape [n_samples].
    """
    n_sets = set_indices.max() + 1
    member_ranks: list[list[int]] = [[] for _ in range(n_sets)]
    ranked_samples = zip(sample_ranks.tolist(), set_indices.tolist(), strict=True)
    for rank, set_index in sorted(ranked_samples):
        member_ranks[set_index].append(rank)
    set_order = sorted(range(n_sets), key=lambda set_index: member_ranks[set_index])
    return np.argsort(set_order)[set_indices]
