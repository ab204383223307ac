"""Derive the names and the table of labels of the specimens in a population."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from geomstats_msvm._missing_values import MISSING_VALUE_MARKERS
from geomstats_msvm._typing import Array
from geomstats_msvm.exceptions import SampleWarning, emit_warning
from geomstats_msvm.io.landmarks.parsing import parse_decimals
from geomstats_msvm.io.landmarks.specimen import Specimen, are_serial_numbers

# These markers can also be a name or a category, such as the initials "N.A." or the
# genotype "--". They denote a missing coordinate, but in a name or label they are text.
_AMBIGUOUS_MARKERS = frozenset(["n.a.", ".", "--", "–", "—"])
_MISSING_TEXT_MARKERS = MISSING_VALUE_MARKERS - _AMBIGUOUS_MARKERS


def derive_specimen_names(
    specimens_by_file: list[list[Specimen]], file_names: Array
) -> Array:
    """Name the specimens by their IDs, or by their files where the IDs do not suffice.

    Parameters
    ----------
    specimens_by_file : list of list of Specimen
    file_names : ndarray of str, shape=[n_files]
        A distinct name for each file.

    Returns
    -------
    specimen_names : ndarray of str, shape=[n_specimens]
    """
    ids_by_file = [
        ["" if _is_missing_text(specimen.name) else specimen.name for specimen in group]
        for group in specimens_by_file
    ]
    if all(len(file_ids) == 1 for file_ids in ids_by_file):
        specimen_ids = [file_ids[0] for file_ids in ids_by_file]
        return _name_single_specimen_files(specimen_ids, file_names)

    names_by_file = []
    for file_name, file_ids in zip(file_names, ids_by_file, strict=True):
        specimen_names = [
            specimen_id or f"{file_name}_{specimen_number}"
            for specimen_number, specimen_id in enumerate(file_ids, start=1)
        ]
        names_by_file.append(specimen_names)

    if _has_colliding_serial_numbers(names_by_file):
        emit_warning(
            SampleWarning(
                "Each file numbers its own specimens, so equal numbers are treated as "
                "different individuals. If they are the same ones, pass subjects."
            )
        )
        names_by_file = [
            [f"{file_name}/{name}" for name in specimen_names]
            for file_name, specimen_names in zip(file_names, names_by_file, strict=True)
        ]
    return np.concatenate(names_by_file)


def _is_missing_text(text: str) -> bool:
    """Return whether a name or a label denotes a missing value."""
    return text.lower() in _MISSING_TEXT_MARKERS


def _name_single_specimen_files(specimen_ids: list[str], file_names: Array) -> Array:
    """Return the IDs if there are replicates or only one file, else the file names."""
    n_files = len(file_names)
    has_some_duplicates = 1 < len(set(specimen_ids)) < n_files
    has_replicates = has_some_duplicates and not are_serial_numbers(specimen_ids)
    if all(specimen_ids) and (has_replicates or n_files == 1):
        return np.array(specimen_ids)
    return file_names


def _has_colliding_serial_numbers(names_by_file: list[list[str]]) -> bool:
    """Return whether files share names only because each counts from 0 or 1."""
    distinct_names_by_file = [list(dict.fromkeys(names)) for names in names_by_file]
    pooled_names = [name for names in distinct_names_by_file for name in names]
    has_collision = len(set(pooled_names)) < len(pooled_names)
    return has_collision and all(
        are_serial_numbers(names) for names in distinct_names_by_file
    )


def build_label_table(
    specimens: list[Specimen], specimen_names: Array, path_labels: Array | None
) -> pd.DataFrame | None:
    """Build the table of labels, indexed by name, or return None if there are none.

    ``path_labels`` has each specimen's key in a mapping of paths. It becomes the first
    column, "label", and a column of that name in the files becomes "[label]".
    """
    column_names = dict.fromkeys(
        column_name for specimen in specimens for column_name in specimen.labels
    )
    label_columns: dict[str, Any] = {}
    for column_name in column_names:
        cells = [specimen.labels.get(column_name, "") for specimen in specimens]
        label_columns[column_name] = _convert_label_column(cells)

    if path_labels is not None:
        if "label" in label_columns:
            label_columns["[label]"] = label_columns.pop("label")
        label_columns = {"label": path_labels} | label_columns
    if not label_columns:
        return None
    return pd.DataFrame(label_columns, index=pd.Index(specimen_names, name="name"))


def _convert_label_column(cells: Sequence[str]) -> list:
    """Convert a column to integers or floats if it is numeric, and else keep its text.

    The text is also kept if conversion would merge distinct codes, such as 1 and 01.
    A missing value becomes NaN among numbers, and None among text.
    """
    text_values = [None if _is_missing_text(cell) else cell for cell in cells]
    distinct_texts = [text for text in dict.fromkeys(text_values) if text is not None]
    try:
        distinct_numbers = parse_decimals(distinct_texts, locate_token=str)
    except ValueError:
        return text_values
    has_ambiguous_marker = np.isnan(distinct_numbers).any()
    merges_codes = len(set(distinct_numbers)) < len(distinct_texts)
    if has_ambiguous_marker or merges_codes:
        return text_values

    if all(text is not None and text.isdecimal() for text in text_values):
        return [int(cell) for cell in cells]
    number_by_text = dict(zip(distinct_texts, distinct_numbers, strict=True))
    return [np.nan if text is None else number_by_text[text] for text in text_values]
