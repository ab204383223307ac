"""Parse the format of O'Higgins and Jones's Morphologika.

A file consists of sections with headings such as ``[rawpoints]``. A line that starts
with an apostrophe is a comment.
"""

import re
from typing import NamedTuple

from geomstats_msvm.io.landmarks.parsing import Line, parse_coordinate_rows, split_lines
from geomstats_msvm.io.landmarks.specimen import Specimen
from geomstats_msvm.io.text import parse_count

#: Matches text that identifies the format.
SIGNATURE = re.compile(r"\[(individuals|rawpoints)\]", re.IGNORECASE)

_HEADING_PATTERN = re.compile(r"\[([a-z ]+)\]", re.IGNORECASE)

#: The lines of each section, by its name in lower case and without spaces.
type _Sections = dict[str, list[Line]]


class _Document(NamedTuple):
    """A file that has been split into sections."""

    sections: _Sections
    #: The comments in ``[rawpoints]``, by the index of the row that follows each.
    comment_by_row: dict[int, Line]


def parse_morphologika(text: str) -> list[Specimen]:
    """Parse the specimens, with their names, labels and wireframe."""
    document = _split_sections(text)
    sections = document.sections
    n_specimens = _parse_count_section(sections, "individuals")
    n_landmarks = _parse_count_section(sections, "landmarks")
    dim = _parse_count_section(sections, "dimensions")
    rows = sections.get("rawpoints", [])
    if len(rows) != n_specimens * n_landmarks:
        raise ValueError(
            f"[rawpoints] has {len(rows)} rows, but {n_specimens} individuals with "
            f"{n_landmarks} landmarks need {n_specimens * n_landmarks}."
        )

    specimen_names = _parse_names(document, n_specimens, n_landmarks)
    label_columns = _parse_labels(sections, n_specimens)
    group_names = _parse_groups(sections, n_specimens)
    if group_names:
        group_column = "[groups]" if "group" in label_columns else "group"
        label_columns[group_column] = group_names
    edges = _parse_wireframe(sections, n_landmarks)

    specimens = []
    for index, specimen_name in enumerate(specimen_names):
        specimen_rows = rows[index * n_landmarks : (index + 1) * n_landmarks]
        location = f"line {specimen_rows[0].number}"
        landmarks = parse_coordinate_rows(specimen_rows)
        if landmarks.shape[1] != dim:
            raise ValueError(
                f"[dimensions] is {dim}, but {location} has {landmarks.shape[1]} "
                "numbers."
            )
        specimen = Specimen(
            landmarks=landmarks,
            location=location,
            name=specimen_name,
            labels={name: values[index] for name, values in label_columns.items()},
            edges=edges,
        )
        specimens.append(specimen)
    return specimens


def _split_sections(text: str) -> _Document:
    """Assign each line to its section. Lines before the first heading are ignored."""
    sections: _Sections = {}
    comment_by_row: dict[int, Line] = {}
    section_name = ""
    section_lines: list[Line] = []
    for line in split_lines(text):
        first_character = line.text[0]
        if first_character == "'":
            if section_name == "rawpoints":
                comment_by_row[len(section_lines)] = line
        elif first_character == "[" and _HEADING_PATTERN.fullmatch(line.text):
            section_name = line.text[1:-1].replace(" ", "").lower()
            if section_name in sections:
                raise ValueError(
                    f"line {line.number} repeats the section [{section_name}]."
                )
            section_lines = []
            sections[section_name] = section_lines
        else:
            section_lines.append(line)
    return _Document(sections=sections, comment_by_row=comment_by_row)


def _parse_count_section(sections: _Sections, section_name: str) -> int:
    """Parse a required section that consists of one positive integer."""
    lines = sections.get(section_name, [])
    count = parse_count(lines[0].text, f"[{section_name}]") if len(lines) == 1 else 0
    if count == 0:
        raise ValueError(
            f"the file needs a section [{section_name}] with one positive number."
        )
    return count


def _parse_names(document: _Document, n_specimens: int, n_landmarks: int) -> list[str]:
    """Return ``[names]``, or else the comment that precedes each specimen's rows."""
    comment_names = [""] * n_specimens
    if len(document.comment_by_row) == n_specimens:
        for index, (row_index, comment) in enumerate(document.comment_by_row.items()):
            if row_index != index * n_landmarks:
                raise ValueError(
                    f"the specimen before line {comment.number} does not have "
                    f"{n_landmarks} rows."
                )
            comment_names[index] = comment.text.removeprefix("'").strip()
    if "names" not in document.sections:
        return comment_names

    listed_names = [line.text for line in document.sections["names"]]
    if len(listed_names) != n_specimens:
        raise ValueError(
            f"[names] has {len(listed_names)} lines for {n_specimens} individuals."
        )
    if listed_names != comment_names and sorted(listed_names) == sorted(comment_names):
        raise ValueError(
            "[names] and the comments in [rawpoints] list the specimens in different "
            "orders, so names and labels cannot be matched to the coordinates."
        )
    return listed_names


def _split_fields(line: Line) -> list[str]:
    """Split at tabs if the line has any, so that a field may contain spaces."""
    delimiter = "\t" if "\t" in line.text else None
    return [field.strip() for field in line.text.split(delimiter)]


def _list_section_fields(sections: _Sections, section_name: str) -> list[str]:
    """Return the fields of all the lines of an optional section."""
    lines = sections.get(section_name, [])
    return [field for line in lines for field in _split_fields(line)]


def _parse_labels(sections: _Sections, n_specimens: int) -> dict[str, list[str]]:
    """Return the columns of ``[labelvalues]``, by their names in ``[labels]``."""
    column_names = _list_section_fields(sections, "labels")
    value_lines = sections.get("labelvalues", [])
    if len(set(column_names)) < len(column_names):
        raise ValueError("[labels] contains a duplicate name.")
    if (column_names or value_lines) and len(value_lines) != n_specimens:
        raise ValueError(
            f"[labelvalues] has {len(value_lines)} lines for {n_specimens} individuals."
        )

    label_columns: dict[str, list[str]] = {name: [] for name in column_names}
    for line in value_lines:
        values = [line.text] if len(column_names) == 1 else _split_fields(line)
        if len(values) != len(column_names):
            raise ValueError(
                f"line {line.number} has {len(values)} values for the "
                f"{len(column_names)} names in [labels]. Separate them with tabs, and "
                "write NA for a missing one."
            )
        for column_name, value in zip(column_names, values, strict=True):
            label_columns[column_name].append(value)
    return label_columns


def _parse_groups(sections: _Sections, n_specimens: int) -> list[str]:
    """Return each specimen's group, from the names and sizes in ``[groups]``."""
    fields = _list_section_fields(sections, "groups")
    if not fields:
        return []
    group_names = fields[::2]
    group_sizes = [parse_count(field, "a size in [groups]") for field in fields[1::2]]
    if len(group_names) != len(group_sizes) or sum(group_sizes) != n_specimens:
        raise ValueError(
            f"[groups] must contain names and sizes, which add up to {n_specimens}."
        )
    specimen_groups = []
    for group_name, group_size in zip(group_names, group_sizes, strict=True):
        specimen_groups.extend([group_name] * group_size)
    return specimen_groups


def _parse_wireframe(sections: _Sections, n_landmarks: int) -> list[tuple[int, int]]:
    """Return the edges of ``[wireframe]``, as landmark indices counted from 0."""
    edges = []
    for line in sections.get("wireframe", []):
        tokens = line.text.replace(",", " ").replace(";", " ").split()
        field_name = f"a landmark on line {line.number}"
        endpoints = [parse_count(token, field_name) for token in tokens]
        if len(endpoints) != 2 or min(endpoints) < 1 or max(endpoints) > n_landmarks:
            raise ValueError(
                f"line {line.number} is {line.text[:60]!r}, but [wireframe] must "
                f"contain pairs of landmark numbers from 1 to {n_landmarks}."
            )
        edges.append((endpoints[0] - 1, endpoints[1] - 1))
    return edges
