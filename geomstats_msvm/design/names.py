"""Sample names: where they come from, and the spellings that a table may use."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pandas as pd

from geomstats_msvm._sequences import count_common_prefix
from geomstats_msvm.exceptions import format_truncated_list, format_value

_DIRECTORY_OR_EXTENSION_PATTERN = re.compile(
    r"^.*[/\\]|(\.(nii|gz|hdr|img|m3d|srep|mrk|json|xml|vtp|fcsv|tps|nts|dta|txt|csv"
    r"|particles|jpe?g|tiff?|png|bmp))+$"
)
_INTEGER_PATTERN = re.compile(r"^0*(\d+?)(\.0*)?$")
_SEPARATOR_PATTERN = re.compile(r"[-_. ]")


class JoinKeys(NamedTuple):
    """The keys on which to join the samples to the rows of a table."""

    sample_keys: pd.Index
    row_keys: pd.Index


def has_names(index: pd.Index) -> bool:
    """Return whether an index holds names.

    An unnamed integer index does not. pandas creates it to count the rows, and sorting,
    filtering and concatenation leave its numbers in any order.
    """
    return index.name is not None or index.inferred_type != "integer"


def convert_to_names(values: Iterable[Any]) -> pd.Index:
    """Convert values to stripped strings. The parts of a tuple are joined by "_"."""
    names = [
        "_".join(map(str, value)) if isinstance(value, tuple) else str(value)
        for value in values
    ]
    return pd.Index([name.strip() for name in names], dtype=str)


def format_names(names: Iterable[str]) -> str:
    """List the first few names in quotes, for an error message."""
    return format_truncated_list([format_value(name) for name in names])


def generate_name_keys(
    sample_names: pd.Index, row_names: pd.Index
) -> Iterator[JoinKeys]:
    """Yield the join keys that keep the sample names distinct, the exact names first.

    A table may omit a suffix that all the names share, as in ``s01_tensor``. It may
    also differ in any way that `_normalise_names` removes.
    """
    reversed_names = [name[::-1] for name in sample_names]
    suffix_length = count_common_prefix(reversed_names)
    common_suffix = reversed_names[0][:suffix_length][::-1] if suffix_length else ""
    suffix_lengths = [
        len(common_suffix) - separator.start()
        for separator in _SEPARATOR_PATTERN.finditer(common_suffix)
    ]
    name_variants = [sample_names]
    for suffix_length in reversed(suffix_lengths):
        name_variants.append(sample_names.str[:-suffix_length])

    for names in name_variants:
        exact_keys = JoinKeys(sample_keys=names, row_keys=row_names)
        for keys in (exact_keys, make_normalised_keys(names, row_names)):
            if keys.sample_keys.nunique() == sample_names.nunique():
                yield keys


def make_normalised_keys(sample_names: pd.Index, row_names: pd.Index) -> JoinKeys:
    """Make join keys that ignore what `_normalise_names` removes."""
    return JoinKeys(
        sample_keys=_normalise_names(sample_names), row_keys=_normalise_names(row_names)
    )


def make_prefix_keys(sample_names: pd.Index, row_names: pd.Index) -> JoinKeys:
    """Make the join keys for a table that has one row for each subject.

    A sample's key is the longest prefix of its name that is a row key and ends at a
    separator, as ``s01`` is for ``s01_visit2``.
    """
    sample_keys, row_keys = make_normalised_keys(sample_names, row_names)
    known_keys = set(row_keys)

    def find_subject_key(name: str) -> str:
        if name in known_keys:
            return name
        separators = _SEPARATOR_PATTERN.finditer(name)
        prefixes = [name[: separator.start()] for separator in separators]
        for prefix in _normalise_names(reversed(prefixes)):
            if prefix in known_keys:
                return prefix
        return name

    return JoinKeys(sample_keys=sample_keys.map(find_subject_key), row_keys=row_keys)


def _normalise_names(names: Iterable[str]) -> pd.Index:
    """Remove case, directories and file extensions, and write 007 or 7.0 as 7."""
    stems = [_DIRECTORY_OR_EXTENSION_PATTERN.sub("", name.casefold()) for name in names]
    return pd.Index([_INTEGER_PATTERN.sub(r"\1", stem) for stem in stems], dtype=str)
