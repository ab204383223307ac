"""Group the files of a multi-object study by subject and by object.

A *complex* is the set of a subject's objects, such as several brain structures. An
object is selected either by a substring of its files' paths, or by the index of its
figure in multi-figure ``.m3d`` files.
"""

import re
from collections.abc import Iterable, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.exceptions import format_truncated_list
from geomstats_msvm.io.paths import (
    FileList,
    count_common_directories,
    derive_sample_names,
    make_absolute_paths,
    strip_extension,
)
from geomstats_msvm.io.text import format_value

type Objects = Iterable[str] | Mapping[str, str] | Mapping[str, int]


class FileTable(NamedTuple):
    """The file of each subject and object."""

    #: Shape [n_subjects, n_objects].
    files: Array
    subject_names: Array
    labels: Array | None
    #: The additional arguments of `read_medial_model`, by object name in column order.
    options_by_object: dict[str, dict[str, Any]]


class _SubjectKey(NamedTuple):
    """What the files of one subject have in common."""

    label: Any
    #: The path below the common directory, without the object's substring.
    relative_path: str


#: The index of each file, by subject and then by object name.
type _FileIndices = dict[_SubjectKey, dict[str, int]]


def group_files_by_subject(
    file_list: FileList, objects: Objects, extensions: tuple[str, ...]
) -> FileTable:
    """Arrange files in a table, with subjects in the order of their first file."""
    selectors = _parse_objects(objects)
    if all(isinstance(selector, Integral) for selector in selectors.values()):
        return _group_by_figure(file_list, selectors, extensions)
    return _group_by_substring(file_list, selectors, extensions)


def _parse_objects(objects: Any) -> dict[str, Any]:
    """Return the substring or the figure index that selects each object, by name."""
    selectors = {}
    if isinstance(objects, Mapping):
        selectors = dict(objects)
    elif isinstance(objects, list | tuple):
        selectors = {object_name: object_name for object_name in objects}

    values = selectors.values()
    are_substrings = all(isinstance(value, str) and value for value in values)
    are_figure_indices = all(isinstance(value, Integral) for value in values)
    n_distinct = len({str(value).lower() for value in values})
    if (
        not selectors
        or not (are_substrings or are_figure_indices)
        or n_distinct != len(objects)
    ):
        raise ValueError(
            "objects must be a list of distinct names that occur in the files' paths, "
            "or a dict from names to such substrings or to .m3d figure numbers, not "
            f"{format_value(objects)}."
        )
    return selectors


def _group_by_figure(
    file_list: FileList, figure_indices: dict[str, int], extensions: tuple[str, ...]
) -> FileTable:
    """Build the table of a study in which one file has all of a subject's objects."""
    file_column = np.array(file_list.files)[:, None]
    return FileTable(
        files=np.repeat(file_column, len(figure_indices), axis=1),
        subject_names=derive_sample_names(file_list.files, extensions),
        labels=file_list.labels,
        options_by_object={
            object_name: {"figure": figure_index}
            for object_name, figure_index in figure_indices.items()
        },
    )


def _group_by_substring(
    file_list: FileList, substrings: dict[str, str], extensions: tuple[str, ...]
) -> FileTable:
    """Build the table of a study that has one file for each subject and object."""
    files, labels = file_list.files, file_list.labels
    absolute_paths = make_absolute_paths(files)
    # The common directory is not searched, since its name may contain an object's.
    n_common = count_common_directories(absolute_paths)

    file_indices: _FileIndices = {}
    for file_index, path in enumerate(absolute_paths):
        directory_names = path.parent.parts[n_common:]
        relative_path = "/".join([*directory_names, strip_extension(path, extensions)])
        object_name = _identify_object(relative_path, substrings, path)
        if object_name is None:
            continue
        subject_key = _SubjectKey(
            label=None if labels is None else labels[file_index],
            relative_path=_remove_substring(relative_path, substrings[object_name]),
        )
        index_by_object = file_indices.setdefault(subject_key, {})
        if object_name in index_by_object:
            raise ValueError(
                f"{files[index_by_object[object_name]]} and {files[file_index]} both "
                f"contain one subject's {object_name}."
            )
        index_by_object[object_name] = file_index
    _validate_complete_subjects(file_indices, substrings, files)

    index_table = np.array(
        [
            [index_by_object[object_name] for object_name in substrings]
            for index_by_object in file_indices.values()
        ]
    )
    # If a relative path is empty, the subject is named after the common directory.
    common_directory = Path(*absolute_paths[0].parts[:n_common])
    subject_paths = [
        Path(f"{common_directory / subject_key.relative_path}{extensions[0]}")
        for subject_key in file_indices
    ]
    return FileTable(
        files=np.array(files)[index_table],
        subject_names=derive_sample_names(subject_paths, extensions),
        labels=None if labels is None else labels[index_table[:, 0]],
        options_by_object={object_name: {} for object_name in substrings},
    )


def _identify_object(
    relative_path: str, substrings: dict[str, str], path: Path
) -> str | None:
    """Return the name of the object whose substring is in ``relative_path``, or None.

    If one match contains all the others, as "left_caudate" does "caudate", it is used.
    """
    matches = {
        object_name: substring.lower()
        for object_name, substring in substrings.items()
        if substring.lower() in relative_path.lower()
    }
    if not matches:
        return None
    longest_name = max(matches, key=lambda object_name: len(matches[object_name]))
    if not all(substring in matches[longest_name] for substring in matches.values()):
        raise ValueError(
            f"{path} could contain {' or '.join(matches)}. Pass objects as a dict, "
            "with a substring for each object that only its files have."
        )
    return longest_name


def _remove_substring(relative_path: str, substring: str) -> str:
    """Remove ``substring``, its adjacent separators and any emptied path component."""
    escaped_substring = re.escape(substring)
    pattern = f"[-_. ]+{escaped_substring}|{escaped_substring}[-_. ]*"
    remainder = re.sub(pattern, "", relative_path, flags=re.IGNORECASE)
    return "/".join(component for component in remainder.split("/") if component)


def _validate_complete_subjects(
    file_indices: _FileIndices, substrings: dict[str, str], files: list[Path]
) -> None:
    """Raise a ValueError unless every subject has a file for every object."""
    n_subjects = len(file_indices)
    for object_name, substring in substrings.items():
        # The message identifies each incomplete subject by its first file.
        incomplete_subjects = [
            str(files[min(index_by_object.values())])
            for index_by_object in file_indices.values()
            if object_name not in index_by_object
        ]
        if len(incomplete_subjects) == n_subjects:
            raise ValueError(
                f"No file has {format_value(substring)} in its path below the common "
                "directory."
            )
        if incomplete_subjects:
            raise ValueError(
                f"No {object_name} was found for {len(incomplete_subjects)} of "
                f"{n_subjects} subjects: those of "
                f"{format_truncated_list(incomplete_subjects)}. A subject's paths must "
                "differ only in the objects' names, and have one label."
            )
