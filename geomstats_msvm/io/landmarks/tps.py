"""Parse the TPS format of Rohlf's programs, such as tpsDig.

A file has one record for each specimen. A record starts with ``LM=`` or ``LM3=``, and
consists of ``KEY=value`` entries, some of which are followed by rows of coordinates.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import PureWindowsPath

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.io.landmarks.parsing import (
    Line,
    parse_coordinate_rows,
    parse_decimals,
    split_lines,
)
from geomstats_msvm.io.landmarks.specimen import (
    DEFAULT_MISSING_CODES,
    Specimen,
    are_serial_numbers,
)
from geomstats_msvm.io.text import escape_invalid_bytes, parse_count

#: Matches text that identifies the format.
SIGNATURE = re.compile(r"^[ \t]*+LM3?[ \t]*+=", re.IGNORECASE | re.MULTILINE)

_RECORD_START_KEYS = ("LM", "LM3")
# Each of these keys is followed by the stated number of POINTS= entries.
_POINT_LIST_KEYS = ("CURVES", "OUTLINES")
# Each of these keys may occur only once in a record.
_UNIQUE_KEYS = ("ID", "IMAGE", "SCALE", *_POINT_LIST_KEYS)
# tpsDig writes -1 -1 for a landmark that was skipped.
_MISSING_CODES = (-1, *DEFAULT_MISSING_CODES)


@dataclass(kw_only=True)
class _Entry:
    """A ``KEY=value`` line, and the rows of coordinates that follow it."""

    line_number: int
    key: str
    value: str
    rows: list[Line] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.key[:40]}= on line {self.line_number}"

    def validate_row_count(self, declared_count: str) -> None:
        """Raise a ValueError unless the entry has ``declared_count`` rows."""
        if len(self.rows) != parse_count(declared_count, str(self)):
            raise ValueError(
                f"{self} declares {declared_count[:40]} points, but {len(self.rows)} "
                "follow."
            )


@dataclass(kw_only=True)
class _Record:
    """The validated entries of one specimen."""

    landmark_entry: _Entry
    #: Any text after the count in ``LM=``.
    title: str
    unique_entries: dict[str, _Entry]
    #: The rows of each curve.
    curves: list[list[Line]]
    #: The rows of each outline.
    outlines: list[list[Line]]

    def get_value(self, key: str) -> str:
        """Return the value of a unique entry, or "" if the record lacks it."""
        entry = self.unique_entries.get(key)
        return "" if entry is None else entry.value


def parse_tps(text: str, include_curves: bool) -> list[Specimen]:
    """Parse each record. With ``include_curves``, curve points follow the landmarks."""
    records = []
    specimens = []
    for entries in _split_records(text):
        record = _parse_record(entries)
        records.append(record)
        specimens.append(_build_specimen(record, include_curves))
    for specimen, name in zip(specimens, _choose_names(records), strict=True):
        specimen.name = name
    return specimens


def parse_tps_outlines(
    text: str, select_points: Callable[[list[Array], str], Array]
) -> list[Specimen]:
    """Parse each record, with the points of its outline as the landmarks.

    ``select_points(blocks, location)`` makes the outline from the record's outlines
    or, if it has none, from its curves.
    """
    records = [_parse_record(entries) for entries in _split_records(text)]
    if not records:
        raise ValueError("the file has no specimen, which would start with LM=.")
    specimens = []
    for record, name in zip(records, _choose_names(records), strict=True):
        location = f"line {record.landmark_entry.line_number}"
        specimen = Specimen(
            landmarks=select_points(_parse_outline_blocks(record, location), location),
            location=location,
            name=name,
            scale=_parse_scale(record.unique_entries.get("SCALE")),
        )
        specimens.append(specimen)
    return specimens


def _parse_outline_blocks(record: _Record, location: str) -> list[Array]:
    """Parse the outlines of one record or, if it has none, its curves."""
    row_blocks = record.outlines or record.curves
    if not row_blocks:
        raise ValueError(
            f"the specimen at {location} has neither OUTLINES= nor CURVES=. If its "
            "landmarks trace an outline, pass those of read_landmarks to "
            "resample_outlines."
        )
    if not all(row_blocks):
        raise ValueError(f"the specimen at {location} has a block with POINTS=0.")
    blocks = [parse_coordinate_rows(rows) for rows in row_blocks]
    if any(block.shape[1] != 2 for block in blocks):
        raise ValueError(f"the specimen at {location} is 3-D, but outlines are planar.")
    return blocks


def _split_records(text: str) -> list[list[_Entry]]:
    """Return the entries of each record."""
    records: list[list[_Entry]] = []
    for line in split_lines(text):
        if line.text.startswith("#"):
            continue
        is_entry = "=" in line.text
        if is_entry:
            key, _, value = line.text.partition("=")
            entry = _Entry(
                line_number=line.number, key=key.strip().upper(), value=value.strip()
            )
            if entry.key in _RECORD_START_KEYS:
                records.append([])
        if not records:
            raise ValueError(
                f"line {line.number} is {line.text[:60]!r}, but a TPS file starts with "
                "LM= or LM3=."
            )
        if is_entry:
            records[-1].append(entry)
        else:
            entry.rows.append(line)
    return records


def _parse_record(entries: list[_Entry]) -> _Record:
    """Sort the entries of one record by key, and validate their declared counts."""
    landmark_entry = entries[0]
    count_and_title = landmark_entry.value.split(maxsplit=1)
    landmark_entry.validate_row_count(count_and_title[0] if count_and_title else "")

    unique_entries: dict[str, _Entry] = {}
    point_lists: dict[str, list[list[Line]]] = {}
    current_list_key = None
    for entry in entries[1:]:
        if entry.key in unique_entries:
            raise ValueError(
                f"{entry} repeats {unique_entries[entry.key]} in one specimen."
            )
        if entry.key in _UNIQUE_KEYS:
            unique_entries[entry.key] = entry
        if entry.key in _POINT_LIST_KEYS:
            current_list_key = entry.key
            point_lists[current_list_key] = []
        if entry.key == "POINTS" and current_list_key is not None:
            entry.validate_row_count(entry.value)
            point_lists[current_list_key].append(entry.rows)
        elif entry.rows:
            first_row = entry.rows[0]
            raise ValueError(
                f"line {first_row.number} is {first_row.text[:60]!r}, but only "
                "LM=, LM3= and the POINTS= of CURVES= are followed by coordinates."
            )

    for key, point_blocks in point_lists.items():
        entry = unique_entries[key]
        if len(point_blocks) != parse_count(entry.value, str(entry)):
            raise ValueError(
                f"{entry} declares {entry.value[:40]} blocks of POINTS=, but "
                f"{len(point_blocks)} follow."
            )
    return _Record(
        landmark_entry=landmark_entry,
        title=count_and_title[1] if len(count_and_title) == 2 else "",
        unique_entries=unique_entries,
        curves=point_lists.get("CURVES", []),
        outlines=point_lists.get("OUTLINES", []),
    )


def _build_specimen(record: _Record, include_curves: bool) -> Specimen:
    """Parse the coordinates and the scale of one record."""
    landmark_entry = record.landmark_entry
    location = f"line {landmark_entry.line_number}"
    curves = record.curves if include_curves else []

    rows = list(landmark_entry.rows)
    edges: list[tuple[int, int]] = []
    for curve_rows in curves:
        point_indices = range(len(rows), len(rows) + len(curve_rows))
        edges.extend(pairwise(point_indices))
        rows.extend(curve_rows)
    if not rows:
        has_outline = record.outlines or record.curves
        hint = " To read its outline, use read_outlines." if has_outline else ""
        raise ValueError(f"the specimen at {location} has no landmarks.{hint}")

    landmarks = parse_coordinate_rows(rows)
    if landmark_entry.key == "LM3" and landmarks.shape[1] != 3:
        raise ValueError(
            f"{landmark_entry} declares 3 coordinates, but its rows contain 2."
        )
    return Specimen(
        landmarks=landmarks,
        location=location,
        scale=_parse_scale(record.unique_entries.get("SCALE")),
        edges=edges,
        curve_lengths=tuple(len(curve_rows) for curve_rows in curves),
        missing_codes=_MISSING_CODES,
    )


def _parse_scale(scale_entry: _Entry | None) -> float:
    """Return the value of ``SCALE=``, or NaN if it is absent or empty."""
    if scale_entry is None or not scale_entry.value:
        return np.nan
    location = f"line {scale_entry.line_number}"
    (scale,) = parse_decimals([scale_entry.value], lambda _: location)
    if scale <= 0:
        raise ValueError(
            f"{scale_entry} is {scale_entry.value[:40]}, but must be positive. Delete "
            "the line if the scale is not known."
        )
    return scale


def _choose_names(records: list[_Record]) -> list[str]:
    """Return the IDs if they identify specimens, or else the most distinctive field."""
    specimen_ids = [record.get_value("ID") for record in records]
    has_serial_ids = are_serial_numbers(specimen_ids)
    if all(specimen_ids) and len(set(specimen_ids)) > 1 and not has_serial_ids:
        return specimen_ids

    titles = [record.title for record in records]
    # tpsDig writes paths in the code page of Windows, which must not make a file
    # unreadable. PureWindowsPath accepts both slashes and backslashes.
    image_paths = [
        escape_invalid_bytes(record.get_value("IMAGE")) for record in records
    ]
    image_names = [PureWindowsPath(image_path).stem for image_path in image_paths]
    # In a tie, the first candidate is chosen.
    if has_serial_ids:
        candidates = [titles, image_names, specimen_ids]
    else:
        candidates = [specimen_ids, titles, image_names]
    return max(candidates, key=lambda names: len(set(names) - {""}))
