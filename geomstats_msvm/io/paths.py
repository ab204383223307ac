"""Find the files of a study, and derive the names of its samples from their paths."""

import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from glob import glob
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from geomstats_msvm._sequences import count_common_prefix
from geomstats_msvm._typing import Array
from geomstats_msvm.exceptions import SampleWarning, emit_warning, format_truncated_list
from geomstats_msvm.io.text import format_value

#: A file, a directory, a glob pattern, or a list of files.
type Paths = str | os.PathLike | Iterable[str | os.PathLike]


class FileList(NamedTuple):
    """The files that a ``paths`` argument denotes."""

    files: list[Path]
    #: The key of each file if ``paths`` is a mapping, and otherwise None.
    labels: Array | None


def validate_ordered_paths(paths: Any) -> None:
    """Raise a ValueError unless ``paths`` is an iterable with a reproducible order.

    The order of a set changes between runs, which would shuffle the labels.
    """
    if isinstance(paths, set | frozenset):
        raise ValueError(
            "paths is a set, which has no order, so its samples cannot be matched to "
            "their labels. Pass a list, such as sorted(paths)."
        )
    if isinstance(paths, str | os.PathLike) or not isinstance(paths, Iterable):
        raise ValueError(
            "paths must be a list with one file for each subject, in the order of "
            "the labels, such as sorted(Path(directory).glob(pattern)), not "
            f"{format_value(paths)}."
        )


def validate_distinct_sources(source_keys: Sequence[Hashable]) -> None:
    """Raise a ValueError if ``source_keys`` is empty or contains a duplicate.

    The key of a file is its resolved path, and that of an image in memory is its id.
    """
    if not source_keys:
        raise ValueError("paths is empty. Check the directory and the file pattern.")
    first_index_by_key: dict[Hashable, int] = {}
    for index, source_key in enumerate(source_keys):
        first_index = first_index_by_key.setdefault(source_key, index)
        if first_index != index:
            is_file = isinstance(source_key, Path)
            description = f"file, {source_key}" if is_file else "image"
            raise ValueError(
                f"paths[{first_index}] and paths[{index}] are the same {description}. "
                "List each subject once."
            )


def find_files(
    paths: Paths | Mapping[Any, Paths],
    extensions: tuple[str, ...],
    secondary_extensions: tuple[str, ...] = (),
) -> FileList:
    """List the files of a directory, a pattern, a list, or a mapping of these.

    A list keeps its order, and the matches of a pattern are sorted. A directory is
    searched recursively for the lower-case ``extensions``, and its files are sorted.
    Files with ``secondary_extensions`` are listed only if the directory has no others,
    because these formats also store results that accompany the data.
    """
    if isinstance(paths, Mapping):
        file_groups = [
            _expand_paths(group, extensions, secondary_extensions)
            for group in paths.values()
        ]
        files = [file for group in file_groups for file in group]
    else:
        files = _expand_paths(paths, extensions, secondary_extensions)
    validate_distinct_sources([file.resolve(strict=True) for file in files])

    if not isinstance(paths, Mapping):
        return FileList(files=files, labels=None)
    group_sizes = [len(group) for group in file_groups]
    return FileList(files=files, labels=np.repeat(list(paths), group_sizes))


def derive_sample_names(files: Sequence[Path], extensions: tuple[str, ...]) -> Array:
    """Return a distinct name for each file, as a table of subjects would have.

    The names are the first of these that distinguishes all the files:

    1. the file names without their extensions;
    2. the directory names at one level, starting from the innermost;
    3. the paths below the common directory, without and then with their extensions.
    """
    absolute_paths = make_absolute_paths(files)
    path_components = [
        (*path.parent.parts, strip_extension(path, extensions))
        for path in absolute_paths
    ]
    path_depths = {len(components) for components in path_components}
    # If the depths differ, one level can mix the directories of groups and subjects.
    n_levels = min(path_depths) if len(path_depths) == 1 else 1
    for level in range(1, n_levels + 1):
        level_names = [components[-level] for components in path_components]
        if len(set(level_names)) == len(files):
            return np.array(level_names)

    n_common = count_common_directories(absolute_paths)
    sample_names = ["/".join(components[n_common:]) for components in path_components]
    if len(set(sample_names)) < len(files):
        sample_names = ["/".join(path.parts[n_common:]) for path in absolute_paths]
    return np.array(sample_names)


def make_absolute_paths(files: Sequence[Path]) -> list[Path]:
    """Return normalised absolute paths, in which symbolic links keep their names."""
    return [Path(os.path.abspath(file)) for file in files]


def count_common_directories(absolute_paths: Sequence[Path]) -> int:
    """Count the leading directories that all the paths share, including the root."""
    return count_common_prefix(path.parent.parts for path in absolute_paths)


def strip_extension(file: Path, extensions: tuple[str, ...]) -> str:
    """Return the file name without the longest matching extension, or its suffix."""
    lower_case_name = file.name.lower()
    match_lengths = [
        len(extension)
        for extension in extensions
        if lower_case_name.endswith(extension)
    ]
    if not match_lengths:
        return file.stem
    return file.name[: -max(match_lengths)]


def _expand_paths(
    paths: Paths, extensions: tuple[str, ...], secondary_extensions: tuple[str, ...]
) -> list[Path]:
    """List the files of one directory, file, pattern or list."""
    if isinstance(paths, str | os.PathLike):
        path = Path(paths).expanduser()
        if path.is_dir():
            files = _search_directory(path, extensions, secondary_extensions)
        elif path.exists():
            files = [path]
        else:
            files = sorted(Path(match) for match in glob(str(path), recursive=True))
    else:
        validate_ordered_paths(paths)
        files = [Path(path).expanduser() for path in paths]
    if not files:
        extension_list = " or ".join(extensions + secondary_extensions)
        raise FileNotFoundError(f"Found no {extension_list} files in {paths!s}.")
    return files


def _search_directory(
    directory: Path, extensions: tuple[str, ...], secondary_extensions: tuple[str, ...]
) -> list[Path]:
    """List the matching files in and below ``directory``, which need one format."""
    # Unlike Path.rglob, glob skips hidden files, such as the "._" files of macOS.
    relative_paths = glob("**", root_dir=directory, recursive=True)
    files, secondary_files = (
        sorted(
            directory / path
            for path in relative_paths
            if path.lower().endswith(endings)
        )
        for endings in (extensions, secondary_extensions)
    )
    if files and secondary_files:
        file_names = format_truncated_list([file.name for file in secondary_files])
        emit_warning(
            SampleWarning(
                f"Only the {files[0].suffix} files of {directory} were read, not "
                f"{file_names}. Pass a pattern or a list to choose the files."
            )
        )
    files = files or secondary_files
    example_by_suffix = {file.suffix.lower(): file.name for file in files}
    if len(example_by_suffix) > 1:
        raise ValueError(
            f"{directory} contains files of several formats "
            f"({', '.join(example_by_suffix.values())}), which may duplicate subjects. "
            f"Pass a pattern, such as '{directory / '**' / '*'}{files[0].suffix}'."
        )
    return files
