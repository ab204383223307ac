"""Detection of sample names that suggest repeated scans of one individual.

A suggestion never sets the subjects. It only makes a study ask for them.
"""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from geomstats_msvm._typing import Array

_SEPARATORS = r"[-_. /\\]"
_SURPLUS_SEPARATOR_PATTERN = re.compile(
    rf"^{_SEPARATORS}+|{_SEPARATORS}(?={_SEPARATORS}|$)"
)
# Words that follow or precede an individual's name, with any number attached.
_VISIT_WORDS = (
    r"pre(?:op|test)?|post(?:op|test)?|before|after|base(?:line)?|bl|follow[-_ ]?up|fu"
    r"|visit|ses(?:sion)?|run|(?:re)?scan|(?:re)?test|rep(?:licate|eat)?|trial|wave"
    r"|time(?:point)?|tp|days?|weeks?|wk|months?|mo|years?|yr|left|right|lh|rh"
    r"|dig(?:iti[sz]ation)?|rater|observer"
)
# A visit, such as "month12", "12months", "ses-2" or "v2", or a side, "L" or "R".
_VISIT_PATTERN = re.compile(
    rf"(?<![a-z])(?:(?:{_VISIT_WORDS})\d*|[mtv]\d+)(?![a-z\d])"
    rf"|(?<![a-z\d])(?:\d+(?:{_VISIT_WORDS}|[dmwy])|[lr])(?![a-z\d])"
)
# The same, with a number after a separator. In "pre_01" that is the individual instead.
_NUMBERED_VISIT_PATTERN = re.compile(rf"(?<![a-z])(?:{_VISIT_WORDS})[-_. ]\d+")
# A final counter after a numbered name, as in "s01_2" or "s01b".
_COUNTER_PATTERN = re.compile(rf"(?<=\d)(?:{_SEPARATORS}\d|{_SEPARATORS}?[a-d])$")
_BIDS_SUBJECT_PATTERN = re.compile(r"(?<![a-z])(sub-[a-z\d]+)_")
_NUMBERED_SUBJECT_PATTERN = re.compile(
    r"(?<![a-z])(?:s|p|id|subj?|subject|participant)[-_ ]?\d"
)
_DIGIT_PATTERN = re.compile(r"\d")
# A numbered key that more samples than this share is as likely a site, such as "site1".
_MAX_FEW_SCANS = 3
# Directories that no individual can share with another directory.
_COHORT_PATTERN = re.compile(
    r"(?<![a-z])(?:patients?|cases?|controls|healthy|(?:fe)?males?|(?:wo)?men|mutants?"
    r"|wild(?:type)?|wt|ko|knockouts?)(?![a-z])"
)


def suggest_subjects(names: Sequence[str]) -> Array | None:
    """Return the subject index that each name suggests, or None if none is repeated.

    Examples
    --------
    >>> suggest_subjects(["baseline/s01", "baseline/s02", "month12/s01"])
    array([0, 1, 0])
    >>> suggest_subjects(["controls/0", "controls/1", "patients/0"]) is None
    True
    """
    name_indices, distinct_names = pd.factorize(np.array(names, dtype=object))
    lower_case_names = [name.casefold().replace("\\", "/") for name in distinct_names]
    # Names that differ only in case, such as "Aa" and "AA", suggest nothing.
    n_distinct_names = len(set(lower_case_names))
    for keys in _generate_subject_keys(lower_case_names):
        if len(set(keys)) < n_distinct_names:
            return pd.factorize(np.array(keys, dtype=object))[0][name_indices]
    return None


def has_separately_numbered_directories(names: Sequence[str]) -> bool:
    """Return whether a file name recurs in directories of different individuals."""
    file_names = {name.replace("\\", "/").rpartition("/")[2] for name in names}
    return len(file_names) < len(set(names)) and suggest_subjects(names) is None


def _generate_subject_keys(names: list[str]) -> Iterator[list[str]]:
    """Yield, for each naming convention that fits, every name's subject."""
    yield [_get_bids_subject(name) for name in names]
    yield _remove_directories(names)

    for pattern in (_VISIT_PATTERN, _NUMBERED_VISIT_PATTERN):
        keys = [_remove_matches(pattern, name) for name in names]
        if _are_individuals(keys):
            yield keys

    # A final counter is weak evidence, so most of the names must share their key.
    keys = [_COUNTER_PATTERN.sub("", name) for name in names]
    if _are_individuals(keys) and pd.Series(keys).duplicated(keep=False).mean() > 0.5:
        yield keys


def _get_bids_subject(name: str) -> str:
    """Return the directory and the entity ``sub-<label>`` of a BIDS name."""
    directory, _, file_name = name.rpartition("/")
    match = _BIDS_SUBJECT_PATTERN.search(file_name)
    return name if match is None else f"{directory}/{match[1]}"


def _remove_directories(names: list[str]) -> list[str]:
    """Remove the directories, unless each of them numbers its own individuals."""
    directories = [name.rpartition("/")[0] for name in names]
    file_names = [name.rpartition("/")[2] for name in names]
    if all(map(str.isdecimal, file_names)) and min(map(int, file_names)) <= 1:
        return names
    keys = [
        "/".join([*_COHORT_PATTERN.findall(directory), file_name])
        for directory, file_name in zip(directories, file_names, strict=True)
    ]
    return keys if _are_individuals(keys) else names


def _remove_matches(pattern: re.Pattern, name: str) -> str:
    """Remove a pattern from a name, with the separators that it leaves behind."""
    return _SURPLUS_SEPARATOR_PATTERN.sub("", pattern.sub("", name))


def _are_individuals(keys: Sequence[str]) -> bool:
    """Return whether repeated keys are individuals, and not classes or sites.

    "control_scan07" leaves the key "control", which a whole class shares. Individuals
    outnumber their scans, or else they have a number.
    """
    key_counts = pd.Series(keys).value_counts()
    scan_counts = key_counts[key_counts > 1]
    if scan_counts.empty or len(key_counts) == 1:
        return False
    if len(scan_counts) > scan_counts.max():
        return True
    has_few_scans = scan_counts.max() <= _MAX_FEW_SCANS
    pattern = _DIGIT_PATTERN if has_few_scans else _NUMBERED_SUBJECT_PATTERN
    return all(map(pattern.search, scan_counts.index))
