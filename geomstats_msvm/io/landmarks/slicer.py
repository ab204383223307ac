"""Parse the markups of 3D Slicer, in ``.mrk.json`` and ``.fcsv`` files.

Each file stores the control points of one specimen, which are returned in LPS
coordinates. Slicer always stores millimetres; ``coordinateUnits`` only sets the unit
that it displays.
"""

import csv
from typing import Any, NamedTuple

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.medial.model import MAX_MAGNITUDE
from geomstats_msvm.io.landmarks.parsing import Line, parse_decimals
from geomstats_msvm.io.landmarks.specimen import Specimen
from geomstats_msvm.io.text import SIGNS_TO_LPS, parse_json, validate_entry_count

# A .mrk.json file stores the name of a point's status, and a .fcsv file its code.
_STATUS_BY_CODE = {"0": "undefined", "1": "preview", "2": "defined", "3": "missing"}
_COORDINATE_SYSTEM_BY_CODE = {"0": "RAS", "1": "LPS"}
_DEFAULT_FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
_BOOLEAN_COLUMNS = ("vis", "sel", "lock")
_BOOLEAN_VALUES = ("", "0", "1", "0.0", "1.0")


class _ControlPoint(NamedTuple):
    """One row of a ``.fcsv`` file."""

    position: Array
    label: str


def parse_markups_json(text: str) -> list[Specimen]:
    """Parse a ``.mrk.json`` file that has exactly one list of control points."""
    markups = _get_object_list(parse_json(text), "markups")
    nonempty_markups = [markup for markup in markups if markup.get("controlPoints")]
    if len(nonempty_markups) != 1:
        raise ValueError(
            f"the file has {len(nonempty_markups)} markups with control points, but "
            "must have one. Save the specimen's point list alone."
        )
    markup = nonempty_markups[0]

    landmark_names = []
    positions = []
    control_points = _get_object_list(markup, "controlPoints")
    for point_number, control_point in enumerate(control_points, start=1):
        label = _normalise_label(str(control_point.get("label") or ""))
        landmark_names.append(label)
        positions.append(_get_position(control_point, label[:40] or point_number))

    coordinate_system = str(markup.get("coordinateSystem", "LPS"))
    landmarks = _convert_to_lps(np.array(positions), coordinate_system)
    return [Specimen(landmarks=landmarks, landmark_names=landmark_names)]


def parse_fcsv(text: str) -> list[Specimen]:
    """Parse a ``.fcsv`` file: ``# key = value`` lines, then one row for each point."""
    validate_entry_count(text, delimiters="\n,")
    header = {"coordinatesystem": "LPS", "columns": _DEFAULT_FCSV_COLUMNS}
    data_lines = []
    for line_number, line_text in enumerate(text.split("\n"), start=1):
        # A spreadsheet may have quoted a header line, and padded it with commas.
        if line_text.lstrip('" \t').startswith("#"):
            key, _, value = line_text.replace('"', "").partition("=")
            header[key.strip("# \t").lower()] = value.rstrip(", \t").lstrip()
        elif line_text.strip(", \t"):
            data_lines.append(Line(number=line_number, text=line_text))

    column_names = [name.strip().lower() for name in header["columns"].split(",")]
    if any(column_names.count(axis) != 1 for axis in "xyz"):
        raise ValueError(
            f"the columns are {header['columns'][:80]!r}, but must be separated by "
            "commas and include x, y and z once each."
        )
    if not data_lines:
        raise ValueError("the file has no control points.")

    control_points = [_parse_fcsv_row(line, column_names) for line in data_lines]
    positions = np.array([point.position for point in control_points])
    specimen = Specimen(
        landmarks=_convert_to_lps(positions, header["coordinatesystem"]),
        landmark_names=[point.label for point in control_points],
    )
    return [specimen]


def _normalise_label(label: str) -> str:
    """Collapse white space, so that labels that differ only in spacing match."""
    return " ".join(label.split())


def _get_object_list(parent: Any, key: str) -> list[dict]:
    """Return ``parent[key]``, which must be a list of JSON objects."""
    items = parent.get(key) if isinstance(parent, dict) else None
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise ValueError(f'the file has no list "{key}", which Slicer markups need.')
    return items


def _get_position(control_point: dict, point_name: str | int) -> list[float]:
    """Return the three coordinates of a JSON control point, or NaN if it has none."""
    status = control_point.get("positionStatus", "defined")
    if status not in _STATUS_BY_CODE.values():
        raise ValueError(
            f"control point {point_name!r} has the positionStatus "
            f"{str(status)[:40]!r}, not one of {', '.join(_STATUS_BY_CODE.values())}."
        )
    if status != "defined" or "position" not in control_point:
        return [np.nan] * 3

    position = control_point["position"]
    if (
        not isinstance(position, list)
        or len(position) != 3
        or any(
            type(value) is not float or abs(value) > MAX_MAGNITUDE for value in position
        )
    ):
        raise ValueError(
            f"control point {point_name!r} has the position {str(position)[:60]}, not "
            "three finite numbers."
        )
    return position


def _convert_to_lps(positions: Array, coordinate_system: str) -> Array:
    """Convert positions of shape [n_points, 3] from the named or coded system."""
    system_name = _COORDINATE_SYSTEM_BY_CODE.get(
        coordinate_system, coordinate_system.upper()
    )
    if system_name not in SIGNS_TO_LPS:
        raise ValueError(
            f"the coordinate system is {coordinate_system[:40]!r}, not LPS or RAS."
        )
    return positions * SIGNS_TO_LPS[system_name]


def _parse_fcsv_row(line: Line, column_names: list[str]) -> _ControlPoint:
    """Parse one control point, whose position is NaN unless its status is defined."""
    try:
        fields = [field.strip() for field in next(csv.reader([line.text]))]
    except csv.Error as error:
        raise ValueError(f"line {line.number} is not CSV ({error}).") from None
    value_by_column = dict(zip(column_names, fields, strict=False))

    # Slicer 5 adds two fields that the header does not name. The first is the status.
    extra_fields = [field for field in fields[len(column_names) :] if field]
    has_status = len(extra_fields) == 2 and extra_fields[0] in _STATUS_BY_CODE
    has_unknown_fields = bool(extra_fields) and not has_status
    required_columns = {"x", "y", "z", "label"}.intersection(column_names)
    is_truncated = not required_columns.issubset(value_by_column)
    # A decimal comma splits a number in two, which shifts all the later fields.
    is_shifted = any(
        value_by_column.get(column, "") not in _BOOLEAN_VALUES
        for column in _BOOLEAN_COLUMNS
    )
    if is_truncated or has_unknown_fields or is_shifted:
        raise ValueError(
            f"line {line.number} does not match the columns "
            f"{','.join(column_names)[:80]}. Separate its fields with commas, and "
            "write numbers with a decimal point."
        )

    is_defined = not has_status or _STATUS_BY_CODE[extra_fields[0]] == "defined"
    tokens = [value_by_column[axis] if is_defined else "nan" for axis in "xyz"]
    position = parse_decimals(
        tokens, lambda index: f"line {line.number} ({'xyz'[index]})"
    )
    label = _normalise_label(value_by_column.get("label", ""))
    return _ControlPoint(position=position, label=label)
