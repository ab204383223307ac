"""Recognition of landmark coordinates by the names of a table's columns."""

import re
from collections.abc import Iterable
from typing import Any

#: Fewer landmarks have no shape.
MIN_LANDMARKS = 3
_MIN_COLUMNS = 2 * MIN_LANDMARKS

# Coordinate columns, such as "x1", "nasion_x" and "coords.X1".
_AXIS_PREFIX_PATTERN = re.compile(r"(?i)(?P<axis>[xyz])[-_. ]*(?P<landmark>.*)")
_AXIS_SUFFIX_PATTERN = re.compile(r"(?i)(?P<landmark>.*?)[-_. ]?(?P<axis>[xyz])")
_AXIS_INFIX_PATTERN = re.compile(
    r"(?i)(?P<prefix>.+?)(?P<axis>[xyz])[-_. ]?(?P<landmark>\d++)"
)
# The column that identifies the landmark in long format.
LANDMARK_COLUMN_PATTERN = re.compile(
    r"(?i)(landmark|lm|point)[-_. ]?(id|name|no|number)?"
)
# Names that state that the column is a coordinate. PCoord1, a principal coordinate, is
# not among them.
EXPLICIT_SERIES_PATTERN = re.compile(
    r"(?i)(?P<prefix>(raw|proc|procrustes|symm?|shape|lm|landmark)?[-_. ]?"
    r"coord(inate)?s?)[-_. ]?(?P<number>\d{1,9})"
)
# Names that any other variable could have too.
_GENERIC_PATTERN = re.compile(
    r"(?i)(?P<prefix>[vx]|shape|land|lm)[-_. ]?(?P<number>\d{1,9})"
)

#: The name of each coordinate column, by landmark name and then by axis.
type ColumnsByLandmark = dict[str, dict[str, str]]

#: The number of each column of one series, such as RawCoord, by column name.
type ColumnSeries = dict[str, int]


def validate_no_coordinate_columns(X: Any) -> None:
    """Raise ValueError if `X`, which has no space, is a table of coordinates."""
    if hasattr(X, "columns") and has_coordinate_columns(X.columns):
        raise ValueError(
            "X looks like a table of landmark coordinates, but space is None, so they "
            "would be compared without superimposition. Pass "
            "read_landmarks(X).landmarks with a shape_space or, to treat the columns "
            "as plain numbers, X.to_numpy()."
        )


def has_coordinate_columns(columns: Iterable) -> bool:
    """Return whether a table's column names indicate landmark coordinates."""
    column_names = format_column_names(columns)
    if find_explicit_series(column_names):
        return True
    axis_columns = group_axis_columns(column_names)
    landmark_columns = select_paired_columns(axis_columns)
    if len(landmark_columns) == 1:
        return any(LANDMARK_COLUMN_PATTERN.fullmatch(name) for name in column_names)

    # Three named triples could as well be sensors, as in acc_x, gyro_x and mag_x.
    are_numbered = all(landmark[-1:].isdecimal() for landmark in landmark_columns)
    min_landmarks = 3 if are_numbered else 4
    n_coordinate_columns = sum(len(axes) for axes in landmark_columns.values())
    is_majority = 2 * n_coordinate_columns > len(column_names)
    return len(landmark_columns) >= min_landmarks and (
        is_majority or are_numbered_consecutively(axis_columns)
    )


def format_column_names(columns: Iterable) -> list[str]:
    """Return the column names as text, with the levels of a MultiIndex joined."""
    return [
        "_".join(map(str, column)).strip("_ ")
        if isinstance(column, tuple)
        else str(column).strip()
        for column in columns
    ]


def find_explicit_series(column_names: list[str]) -> list[ColumnSeries]:
    """Find the series that are named as coordinates, with raw coordinates first."""
    return _find_series(column_names, EXPLICIT_SERIES_PATTERN)


def find_generic_series(column_names: list[str]) -> list[ColumnSeries]:
    """Find the series, such as V1, V2, …, whose names do not say what they contain."""
    return _find_series(column_names, _GENERIC_PATTERN)


def group_axis_columns(column_names: list[str]) -> ColumnsByLandmark:
    """Group columns by landmark, reading the axis as a prefix, suffix or infix.

    The convention that pairs the axes of more landmarks is chosen.
    """
    candidates = []
    for pattern in (_AXIS_PREFIX_PATTERN, _AXIS_SUFFIX_PATTERN):
        axis_columns: ColumnsByLandmark = {}
        for column_name in column_names:
            match = pattern.fullmatch(column_name)
            if match:
                column_by_axis = axis_columns.setdefault(match["landmark"], {})
                column_by_axis[match["axis"].lower()] = column_name
        candidates.append(axis_columns)
    candidates.append(_group_infix_columns(column_names))
    return max(candidates, key=lambda columns: len(select_paired_columns(columns)))


def are_numbered_consecutively(axis_columns: ColumnsByLandmark) -> bool:
    """Return whether the numbered landmarks count from 0 or 1, and all are paired."""
    numbers = []
    for landmark_name, column_by_axis in axis_columns.items():
        if match := re.fullmatch(r"\D*(\d{1,9})", landmark_name):
            if len(column_by_axis) == 1:
                return False
            numbers.append(int(match[1]))
    counts = (list(range(start, start + len(numbers))) for start in (0, 1))
    return len(numbers) >= MIN_LANDMARKS and sorted(numbers) in counts


def select_paired_columns(axis_columns: ColumnsByLandmark) -> ColumnsByLandmark:
    """Select the landmarks that have columns for at least two axes."""
    return {
        landmark_name: column_by_axis
        for landmark_name, column_by_axis in axis_columns.items()
        if len(column_by_axis) > 1
    }


def _group_infix_columns(column_names: list[str]) -> ColumnsByLandmark:
    """Group columns such as "coords.X1", omitting a prefix that all landmarks share."""
    columns_by_prefix: dict[str, ColumnsByLandmark] = {}
    for column_name in column_names:
        if match := _AXIS_INFIX_PATTERN.fullmatch(column_name):
            axis_columns = columns_by_prefix.setdefault(match["prefix"], {})
            column_by_axis = axis_columns.setdefault(match["landmark"], {})
            column_by_axis[match["axis"].lower()] = column_name

    # This excludes names such as "day1" and "index2".
    prefixes = [
        prefix
        for prefix, axis_columns in columns_by_prefix.items()
        if select_paired_columns(axis_columns)
    ]
    return {
        number if len(prefixes) == 1 else prefix + number: column_by_axis
        for prefix in prefixes
        for number, column_by_axis in columns_by_prefix[prefix].items()
    }


def _find_series(
    column_names: list[str], pattern: re.Pattern[str]
) -> list[ColumnSeries]:
    """Group the matching columns by prefix, and keep the groups of enough columns."""
    series_by_prefix: dict[str, ColumnSeries] = {}
    for column_name in column_names:
        if match := pattern.fullmatch(column_name):
            series = series_by_prefix.setdefault(match["prefix"].lower(), {})
            series[column_name] = int(match["number"])
    # Raw coordinates are preferred because they retain size.
    prefixes = sorted(series_by_prefix, key=lambda prefix: not prefix.startswith("raw"))
    all_series = [series_by_prefix[prefix] for prefix in prefixes]
    return [series for series in all_series if len(series) >= _MIN_COLUMNS]
