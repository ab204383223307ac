"""Warnings and errors that carry the indices of the samples that they concern."""

import contextlib
import os
import warnings
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any, Self

import numpy as np

from geomstats_msvm._typing import Array

#: The number of items that a message lists before it counts the remainder.
MAX_LISTED_ITEMS = 10

# A warning is attributed to the first stack frame outside this package and contextlib,
# which is the user's call.
_SKIPPED_FILE_PREFIXES = (
    os.path.dirname(__file__) + os.sep,
    contextlib.__file__.removesuffix(".py"),
)


def format_value(value: Any) -> str:
    """Return ``repr(value)``, but with ``'a'`` for ``np.str_('a')``, in a list too."""
    with np.printoptions(legacy="1.25"):
        return repr(value)


def format_truncated_list(items: Sequence[str]) -> str:
    """Join the first `MAX_LISTED_ITEMS` items with commas, and count the remainder."""
    listed_items = ", ".join(items[:MAX_LISTED_ITEMS])
    n_omitted = len(items) - MAX_LISTED_ITEMS
    if n_omitted > 0:
        return f"{listed_items} and {n_omitted} more"
    return listed_items


class SampleMessage(Exception):
    """A message whose arguments are text fragments and arrays of sample indices.

    Each array is formatted as "sample 3" or "samples 3, 7". A caller that knows the
    samples' names assigns them to `names`, and the message then lists those.
    """

    names: Any = None

    @property
    def samples(self) -> Array:
        """The indices of the samples, counted from 0."""
        index_arrays = [np.empty(0, dtype=int)]
        for fragment in self.args:
            if not isinstance(fragment, str):
                index_arrays.append(np.ravel(fragment))
        return np.unique(np.concatenate(index_arrays))

    @property
    def cause(self) -> str:
        """The message without its samples."""
        return "…".join(fragment for fragment in self.args if isinstance(fragment, str))

    def map_indices(self, sample_indices: Array) -> Self:
        """Return a copy in which each index ``i`` is ``sample_indices[i]``."""
        fragments = [
            fragment if isinstance(fragment, str) else sample_indices[fragment]
            for fragment in self.args
        ]
        return type(self)(*fragments)

    def __str__(self) -> str:
        return "".join(
            fragment if isinstance(fragment, str) else self._format_samples(fragment)
            for fragment in self.args
        )

    def _format_samples(self, sample_indices: Any) -> str:
        identifiers = np.ravel(sample_indices).tolist()
        if self.names is not None:
            identifiers = [self.names[index] for index in identifiers]
        noun = "samples" if len(identifiers) > 1 else "sample"
        quoted_identifiers = [format_value(identifier) for identifier in identifiers]
        return f"{noun} {format_truncated_list(quoted_identifiers)}"


class SampleError(SampleMessage, ValueError):
    """Input that is invalid because of the samples listed in ``samples``."""


class SampleWarning(SampleMessage, UserWarning):
    """A warning about the data. Any samples that it concerns are in ``samples``."""


class StrayWarning(SampleWarning):
    """Samples were excluded as strays, which are isolated outliers."""


class NewGroupWarning(SampleWarning):
    """A group was centred on its own mean, which assumes the usual mix of classes."""


class ScreeningWarning(SampleWarning):
    """A test ran `screen_samples`, which flagged some samples."""


# Unlike the filters of the warnings module, a context variable is thread-safe.
_active_collection: ContextVar[list[SampleWarning] | None] = ContextVar(
    "active_collection", default=None
)


def emit_warning(warning: SampleWarning) -> None:
    """Issue a warning, or append it to the innermost `collect_warnings` list."""
    collected_warnings = _active_collection.get()
    if collected_warnings is None:
        warnings.warn(warning, skip_file_prefixes=_SKIPPED_FILE_PREFIXES)
    else:
        collected_warnings.append(warning)


@contextlib.contextmanager
def collect_warnings(
    sample_indices: Array | None = None, *, reemit: bool = False
) -> Iterator[list[SampleWarning]]:
    """Collect the warnings that `emit_warning` receives, instead of issuing them.

    Parameters
    ----------
    sample_indices : ndarray, optional
        If the block works on a subset of the samples, the index of each one in the
        full set. The collected warnings then refer to the full set.
    reemit : bool
        Whether to emit the collected warnings as well, when the block ends.
    """
    collected_warnings: list[SampleWarning] = []
    token = _active_collection.set(collected_warnings)
    try:
        yield collected_warnings
    finally:
        _active_collection.reset(token)
    if sample_indices is not None:
        collected_warnings[:] = [
            warning.map_indices(sample_indices) for warning in collected_warnings
        ]
    if reemit:
        for warning in collected_warnings:
            emit_warning(warning)


def merge_warnings(sample_warnings: Sequence[SampleWarning]) -> list[SampleWarning]:
    """Merge warnings that have the same cause, such as those of several folds."""
    warning_by_cause: dict[str, SampleWarning] = {}
    for warning in sample_warnings:
        previous_warning = warning_by_cause.get(warning.cause, warning)
        fragment_pairs = zip(previous_warning.args, warning.args, strict=True)
        merged_fragments = [
            previous if isinstance(previous, str) else np.union1d(previous, current)
            for previous, current in fragment_pairs
        ]
        warning_by_cause[warning.cause] = type(warning)(*merged_fragments)
    return list(warning_by_cause.values())
