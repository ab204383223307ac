"""A study's notes: the warnings of its steps, with the samples identified by name."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd

from geomstats_msvm.exceptions import (
    SampleMessage,
    SampleWarning,
    ScreeningWarning,
    StrayWarning,
    collect_warnings,
    merge_warnings,
)


@contextmanager
def collect_notes(sample_names: pd.Index) -> Iterator[list[Warning]]:
    """Run a block under `collect_warnings`, and name the samples in its messages.

    When the block ends, the yielded list holds each distinct warning once. That
    includes those of other libraries, such as a ``ConvergenceWarning``, which do not
    pass through `emit_warning`. An error about samples is raised with their names.
    """
    notes: list[Warning] = []
    with (
        warnings.catch_warnings(record=True) as library_records,
        collect_warnings() as sample_warnings,
    ):
        warnings.simplefilter("always", UserWarning)
        try:
            yield notes
        except SampleMessage as error:
            error.names = sample_names.tolist()
            raise

    for warning in _drop_redundant_stray_warnings(merge_warnings(sample_warnings)):
        warning.names = sample_names.tolist()
        notes.append(warning)
    warning_by_text = {str(item.message): item.message for item in library_records}
    for library_warning in warning_by_text.values():
        if isinstance(library_warning, UserWarning | RuntimeWarning):
            notes.append(library_warning)


def emit_notes(notes: list[Warning]) -> None:
    """Issue the notes as warnings, attributed to the caller's caller."""
    for note in notes:
        warnings.warn(note, stacklevel=3)


def format_notes(notes: list[Warning]) -> list[str]:
    """Return the notes' texts, except those on flagged samples, which have a table."""
    return [
        str(note)
        for note in notes
        if not isinstance(note, ScreeningWarning | StrayWarning)
    ]


def _drop_redundant_stray_warnings(
    sample_warnings: list[SampleWarning],
) -> list[SampleWarning]:
    """Drop each `StrayWarning` whose samples are all in a `ScreeningWarning`."""
    flagged_samples: set[int] = set()
    for warning in sample_warnings:
        if isinstance(warning, ScreeningWarning):
            flagged_samples.update(warning.samples)
    return [
        warning
        for warning in sample_warnings
        if not isinstance(warning, StrayWarning)
        or not flagged_samples.issuperset(warning.samples)
    ]
