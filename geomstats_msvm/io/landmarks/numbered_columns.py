"""Interpret coordinate columns that have a serial number instead of an axis.

MorphoJ writes ``RawCoord1, RawCoord2, …`` or ``ProcCoord1, …``. R names the columns of
a matrix such as geomorph's ``two.d.array`` ``V1, …``, ``X1, …`` or ``coords.1, …``.
"""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from geomstats_msvm._coordinate_columns import EXPLICIT_SERIES_PATTERN, ColumnSeries
from geomstats_msvm._typing import Array
from geomstats_msvm.io.landmarks.dimension import infer_dimension, resolve_dimension
from geomstats_msvm.io.landmarks.parsing import parse_cells

_CENTROID_SIZE_PATTERN = re.compile(
    r"(?i)(?P<log>log[-_. ]?)?(centroid[-_. ]?size|csize)"
)


def parse_series(
    cells: pd.DataFrame, all_series: list[ColumnSeries], dim: int | None
) -> Array:
    """Parse the first series, into an array of shape [n_rows, n_landmarks, dim].

    Any other series must describe the same landmarks, as ProcCoord does beside
    RawCoord. It only helps to determine the dimension.
    """
    columns_by_series = [_sort_columns(series) for series in all_series]
    columns = columns_by_series[0]
    column_range = f"{columns[0]} to {columns[-1]}"
    is_explicit = EXPLICIT_SERIES_PATTERN.fullmatch(columns[0]) is not None
    for other_columns in columns_by_series[1:]:
        if not is_explicit or len(other_columns) != len(columns):
            raise ValueError(
                f"both {column_range} and {other_columns[0]} to {other_columns[-1]} "
                "may be the coordinates. Delete one of these series."
            )

    rows_by_series = [parse_cells(cells[names]) for names in columns_by_series]
    centroid_sizes = _parse_centroid_sizes(cells)
    inferred_dims = (infer_dimension(rows, centroid_sizes) for rows in rows_by_series)
    inferred_dim = next(filter(None, inferred_dims), None)
    if not is_explicit and inferred_dim is None and dim is None:
        raise ValueError(
            f"the columns {column_range} do not name their axes. If they list the axes "
            "of each landmark in turn, pass dim=2 or dim=3. Otherwise, rename them to "
            "x1, y1, x2, y2 and so on."
        )
    dim = resolve_dimension(len(columns), inferred_dim, dim)
    return rows_by_series[0].reshape(len(cells), -1, dim)


def _sort_columns(series: ColumnSeries) -> list[str]:
    """Return the columns by number. A gap would shift the axes, so it is an error."""
    column_names = sorted(series, key=series.__getitem__)
    first_number = min(series[column_names[0]], 1)
    for expected_number, column_name in enumerate(column_names, start=first_number):
        if series[column_name] != expected_number:
            raise ValueError(
                f"the coordinate columns must be numbered consecutively, but "
                f"{column_name!r} is where number {expected_number} is expected."
            )
    return column_names


def _parse_centroid_sizes(cells: pd.DataFrame) -> Array | None:
    """Return the sizes in a numeric column of centroid sizes or their logarithms."""
    for column_name in cells.columns:
        if match := _CENTROID_SIZE_PATTERN.fullmatch(column_name):
            # The column is a label, so it may contain text.
            with suppress(ValueError), np.errstate(over="ignore"):
                values = parse_cells(cells[[column_name]])[:, 0]
                return np.exp(values) if match["log"] else values
    return None
