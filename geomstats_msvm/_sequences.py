"""The common prefix of sequences, such as names or the components of paths."""

from collections.abc import Iterable, Sequence


def count_common_prefix(sequences: Iterable[Sequence]) -> int:
    """Count the leading items in which all the sequences agree."""
    n_common = 0
    for items in zip(*sequences, strict=False):
        if len(set(items)) > 1:
            break
        n_common += 1
    return n_common
