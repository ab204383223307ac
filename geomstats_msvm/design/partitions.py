"""Relations between partitions of the samples, each given as level indices from 0."""

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.design.term import factorize_rows, is_in_mixed_set

# The mean number of samples in a level, from which on the levels count as replicated.
_MIN_MEAN_LEVEL_SIZE = 1.5


def count_levels(levels: Array) -> int:
    """Count the levels of a partition."""
    return int(levels.max()) + 1


def cross_levels(partitions: list[Array]) -> Array:
    """Return the partition whose levels are the combinations of the given ones."""
    return factorize_rows(np.column_stack(partitions))


def is_nested_in(inner_levels: Array, outer_levels: Array) -> bool:
    """Return whether each inner level lies within a single outer level."""
    return not is_in_mixed_set(inner_levels, outer_levels).any()


def is_same_partition(first_levels: Array, second_levels: Array) -> bool:
    """Return whether two partitions differ only in the numbering of their levels."""
    has_equal_counts = count_levels(first_levels) == count_levels(second_levels)
    return has_equal_counts and is_nested_in(first_levels, second_levels)


def has_replicates(levels: Array) -> bool:
    """Return whether a typical level holds several samples."""
    return len(levels) >= _MIN_MEAN_LEVEL_SIZE * count_levels(levels)


def is_consecutive(values: Array) -> bool:
    """Return whether the distinct values are a run of consecutive numbers."""
    return bool(np.all(np.diff(np.unique(values)) == 1))
