"""Parse delimited tables of coordinates.

A table in wide format has a row for each specimen, with columns such as ``x1, y1, x2,
y2`` or ``RawCoord1, RawCoord2``. A table in long format has a row for each landmark of
each specimen.
"""

import csv
import re
import unicodedata
from io import StringIO
from typing import NamedTuple

import numpy as np
import pandas as pd

from geomstats_msvm._coordinate_columns import (
    LANDMARK_COLUMN_PATTERN,
    ColumnsByLandmark,
    ColumnSeries,
    are_numbered_consecutively,
    find_explicit_series,
    find_generic_series,
    group_axis_columns,
    select_paired_columns,
)
from geomstats_msvm._typing import Array
from geomstats_msvm.io.landmarks.numbered_columns import parse_series
from geomstats_msvm.io.landmarks.parsing import parse_cells
from geomstats_msvm.io.landmarks.specimen import Specimen
from geomstats_msvm.io.text import validate_decoded

# Columns that are coordinates even if they are unpaired, unlike "year" or "sex".
_UNAMBIGUOUS_AXIS_PATTERN = re.compile(
    r"(?i)x.+|[yz][-_. \d].*|.*[-_. \d][xyz]|.*[-_. ][xyz][-_. ]?\d+"
)
# Columns that always identify the specimen.
_ID_COLUMN_PATTERN = re.compile(
    r"(?i)id|(specimen|individual|ind|subject)[-_. ]?(id|name|no|number)?"
)
# The same in a table with numbered columns, as MorphoJ and Morpho write it.
_EXPORT_ID_COLUMN_PATTERN = re.compile(
    _ID_COLUMN_PATTERN.pattern + r"|identifier|id\.string|unique[-_. ]?id"
)
# Columns that may identify the specimen or a group, such as "FishID" and "site_id".
_POSSIBLE_ID_COLUMN_PATTERN = re.compile(
    r"(?i:.*[-_. ]id|name|sample|file|image|unnamed: 0)|.*I[Dd]|"
)
_SUMMARY_ROW_PATTERN = re.compile(r"(?i)(grand )?(total|sum|mean|average|consensus):?")
# The delimiters, in the order in which they are tried.
_DELIMITERS = "\t;,| "
# The number of lines that are searched for the header, which may follow a title.
_MAX_HEADER_LINE = 100


class _HeaderLocation(NamedTuple):
    """The index of the header line, and the delimiter that splits it."""

    line_index: int
    delimiter: str


class _SpecimenTable(NamedTuple):
    """Coordinates and the other columns, with one row for each specimen."""

    #: Shape [n_specimens, n_landmarks, dim].
    landmarks: Array
    landmark_names: list[str]
    #: The other columns as text, indexed by the location in the file.
    metadata: pd.DataFrame


def parse_table(text: str, dim: int | None) -> list[Specimen]:
    """Parse a table in either format, starting at the line that names coordinates.

    ``dim`` is used if neither the column names nor the values determine the dimension.
    """
    text = unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")
    cells = _split_cells(text)
    _validate_distinct_columns(list(cells.columns))
    all_series = _find_coordinate_series(list(cells.columns))
    if all_series:
        table = _parse_numbered_coordinates(cells, all_series, dim)
    else:
        table = _parse_coordinates(cells)
    if len(table.landmark_names) == 1:
        table = _convert_long_to_wide(table)

    metadata = table.metadata
    id_pattern = _EXPORT_ID_COLUMN_PATTERN if all_series else _ID_COLUMN_PATTERN
    id_column = _find_id_column(metadata, id_pattern)
    if id_column is None:
        specimen_ids = [""] * len(metadata)
    else:
        specimen_ids = metadata.pop(id_column).tolist()
    if _SUMMARY_ROW_PATTERN.fullmatch(specimen_ids[-1]):
        raise ValueError(
            f"{metadata.index[-1]} is a summary, not a specimen. Delete it."
        )

    labels_by_location = metadata.drop(columns="", errors="ignore").to_dict("index")
    return [
        Specimen(
            landmarks=landmarks,
            location=location,
            name=specimen_id,
            labels=labels_by_location[location],
            landmark_names=table.landmark_names,
        )
        for landmarks, location, specimen_id in zip(
            table.landmarks, metadata.index, specimen_ids, strict=True
        )
    ]


def _has_landmark_columns(column_names: list[str]) -> bool:
    """Return whether the columns include the x and the y of some landmark."""
    axis_columns = group_axis_columns(column_names)
    return any("x" in axes and "y" in axes for axes in axis_columns.values())


def _find_coordinate_series(column_names: list[str]) -> list[ColumnSeries]:
    """Find the series of numbered coordinate columns, unless axes are named instead."""
    explicit_series = find_explicit_series(column_names)
    if explicit_series and not are_numbered_consecutively(
        group_axis_columns(column_names)
    ):
        return explicit_series
    if _has_landmark_columns(column_names):
        return []
    return find_generic_series(column_names)


def _find_header(text: str) -> _HeaderLocation:
    """Find the first line that names coordinate columns."""
    first_lines = text.split("\n", _MAX_HEADER_LINE)[:_MAX_HEADER_LINE]
    for line_index, line in enumerate(first_lines):
        for delimiter in _DELIMITERS:
            column_names = [cell.strip('" ') for cell in line.split(delimiter)]
            if _has_landmark_columns(column_names) or _find_coordinate_series(
                column_names
            ):
                return _HeaderLocation(line_index=line_index, delimiter=delimiter)
    raise ValueError(
        "the format is unknown: the file has no LM= of TPS, [rawpoints] of "
        "Morphologika, dim= of NTS or header such as x1, y1, x2, y2 or RawCoord1, "
        "RawCoord2. For an Excel sheet, pass pandas.read_excel(path)."
    )


def _split_cells(text: str) -> pd.DataFrame:
    """Return the cells as text, with rows indexed by locations such as "line 2".

    This uses the csv module because pandas pads a truncated row with missing values.
    """
    header = _find_header(text)
    table_text = text.split("\n", header.line_index)[-1]
    validate_decoded(table_text)
    reader = csv.reader(
        StringIO(table_text),
        delimiter=header.delimiter,
        skipinitialspace=True,
        strict=True,
    )
    column_names = [cell.strip() for cell in next(reader)]
    row_by_location = {}
    for raw_row in reader:
        row = [cell.strip() for cell in raw_row]
        if any(row):
            row_by_location[f"line {header.line_index + reader.line_num}"] = row
    if not row_by_location:
        raise ValueError("the table has no rows.")

    # R's write.table omits the row names from the header.
    rows = row_by_location.values()
    if all(len(row) == len(column_names) + 1 and row[-1] for row in rows):
        column_names = ["", *column_names]
    # An unnamed column is ignored, unless it is the first and so holds row names.
    kept_indices = [
        index for index, name in enumerate(column_names) if name or index == 0
    ]
    for location, row in row_by_location.items():
        if len(row) <= kept_indices[-1] or any(row[len(column_names) :]):
            raise ValueError(
                f"{location} has {len(row)} cells for {len(column_names)} columns."
            )
    return pd.DataFrame(
        [[row[index] for index in kept_indices] for row in rows],
        index=list(row_by_location),
        columns=[column_names[index] for index in kept_indices],
        dtype=object,
    )


def _find_landmark_columns(column_names: list[str]) -> ColumnsByLandmark:
    """Return each landmark's columns, with numbered landmarks in numeric order.

    An unpaired coordinate column is an error, since it would be read as a label.
    """
    axis_columns = group_axis_columns(column_names)
    landmark_columns = select_paired_columns(axis_columns)
    if all(landmark_name.isdecimal() for landmark_name in landmark_columns):
        sorted_names = sorted(landmark_columns, key=int)
        landmark_columns = {name: landmark_columns[name] for name in sorted_names}

    is_3d = any("z" in column_by_axis for column_by_axis in landmark_columns.values())
    required_axes = "xyz" if is_3d else "xy"
    for landmark_name, column_by_axis in axis_columns.items():
        is_landmark = landmark_name in landmark_columns or any(
            _UNAMBIGUOUS_AXIS_PATTERN.fullmatch(column_name)
            for column_name in column_by_axis.values()
        )
        lacks_axis = len(column_by_axis) < len(required_axes)
        lacks_name = not landmark_name and len(landmark_columns) > 1
        if is_landmark and (lacks_axis or lacks_name):
            raise ValueError(
                f"the columns {list(column_by_axis.values())} are not the "
                f"{', '.join(required_axes)} of a named landmark. Complete them, or "
                "rename them."
            )
    return landmark_columns


def _validate_distinct_columns(column_names: list[str]) -> None:
    """Raise a ValueError if two column names are equal, ignoring case."""
    is_duplicate = pd.Index(column_names).str.lower().duplicated()
    if is_duplicate.any():
        duplicate_name = column_names[is_duplicate.argmax()]
        raise ValueError(f"two columns are named {duplicate_name!r}.")


def _parse_numbered_coordinates(
    cells: pd.DataFrame, all_series: list[ColumnSeries], dim: int | None
) -> _SpecimenTable:
    """Convert numbered coordinate columns to landmarks, which are numbered from 1."""
    landmarks = parse_series(cells, all_series, dim)
    return _SpecimenTable(
        landmarks=landmarks,
        landmark_names=[str(index + 1) for index in range(landmarks.shape[1])],
        metadata=cells.drop(columns=[name for series in all_series for name in series]),
    )


def _parse_coordinates(cells: pd.DataFrame) -> _SpecimenTable:
    """Convert the coordinate columns to numbers, treating each row as a specimen."""
    landmark_columns = _find_landmark_columns(list(cells.columns))
    coordinate_columns = [
        column_by_axis[axis]
        for column_by_axis in landmark_columns.values()
        for axis in sorted(column_by_axis)
    ]
    values = parse_cells(cells[coordinate_columns])
    return _SpecimenTable(
        landmarks=values.reshape(len(cells), len(landmark_columns), -1),
        landmark_names=list(landmark_columns),
        metadata=cells.drop(columns=coordinate_columns),
    )


def _convert_long_to_wide(long_table: _SpecimenTable) -> _SpecimenTable:
    """Combine the rows of landmarks that agree in all other columns into specimens."""
    metadata = long_table.metadata
    landmark_column = _find_first_column(metadata, LANDMARK_COLUMN_PATTERN)
    if landmark_column is None or not all(metadata[landmark_column]):
        raise ValueError("rows of x and y each need a label in a column 'landmark'.")
    landmark_indices, landmark_names = pd.factorize(metadata[landmark_column])
    # The unnamed columns hold row numbers, which differ within a specimen.
    metadata = metadata.drop(
        columns=[landmark_column, "", "Unnamed: 0"], errors="ignore"
    )

    # If an individual was digitised twice, the second row of each of its landmarks
    # belongs to a second specimen.
    key_columns = list(metadata.columns)
    replicate_indices = metadata.groupby([*key_columns, landmark_indices]).cumcount()
    specimen_groups = metadata.groupby([*key_columns, replicate_indices], sort=False)
    specimen_indices = specimen_groups.ngroup().to_numpy()
    _, first_rows, row_counts = np.unique(
        specimen_indices, return_index=True, return_counts=True
    )
    if row_counts.min() < len(landmark_names):
        location = metadata.index[first_rows[row_counts.argmin()]]
        raise ValueError(
            f"the specimen at {location} lacks landmarks. It needs a row for each, "
            f"with NA for a missing one, and equal {key_columns} in all its rows."
        )

    row_order = np.lexsort([landmark_indices, specimen_indices])
    sorted_points = long_table.landmarks[row_order, 0]
    return _SpecimenTable(
        landmarks=sorted_points.reshape(len(first_rows), len(landmark_names), -1),
        landmark_names=list(landmark_names),
        metadata=metadata.iloc[first_rows],
    )


def _find_first_column(table: pd.DataFrame, pattern: re.Pattern[str]) -> str | None:
    """Return the first column name that matches ``pattern``, or None."""
    return next((name for name in table.columns if pattern.fullmatch(name)), None)


def _find_id_column(metadata: pd.DataFrame, id_pattern: re.Pattern[str]) -> str | None:
    """Return the name of the column that identifies the specimens, or None."""
    id_column = _find_first_column(metadata, id_pattern)
    if id_column is not None:
        return id_column

    candidates = [
        name for name in metadata.columns if _POSSIBLE_ID_COLUMN_PATTERN.fullmatch(name)
    ]
    # The unnamed column of row names is tried last.
    for column_name in sorted(candidates, key=lambda name: name == ""):
        # An individual's ID repeats a few times, whereas a site's repeats many times.
        value_counts = metadata[column_name].value_counts()
        if value_counts.max() <= len(value_counts):
            return column_name
    return None
