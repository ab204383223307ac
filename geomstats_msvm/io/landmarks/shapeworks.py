"""Parse and select the ``.particles`` files of ShapeWorks.

A file has a row of coordinates for each particle of one specimen. A project writes each
specimen twice: in its own frame ("local"), and aligned with the others ("world").
"""

import re
from pathlib import Path
from typing import NamedTuple

from geomstats_msvm.exceptions import SampleWarning, emit_warning, format_truncated_list
from geomstats_msvm.io.landmarks.parsing import parse_coordinate_rows, split_lines
from geomstats_msvm.io.landmarks.specimen import Specimen
from geomstats_msvm.io.paths import count_common_directories, make_absolute_paths

EXTENSION = ".particles"
# World coordinates are preferred because only they include any reflection that made
# left and right specimens comparable.
_FRAMES = ("world", "local")
#: The endings of file names that are not part of a specimen's name.
FRAME_EXTENSIONS = tuple(
    f"{separator}{frame}{EXTENSION}" for frame in _FRAMES for separator in "_."
)

_FRAME_PATTERN = re.compile(r"(?<![a-z])(world|local)(?![a-z])")
# Matches the relative path of a file that stores an intermediate state or features.
_AUXILIARY_PATTERN = re.compile(
    r"(^|/)(checkpoints|iter\d+_p\d+|split\d+\w*pts_w\w*)/|_wptsfeatures\.particles$"
)


class ParticleSelection(NamedTuple):
    """The files that remain when each specimen is counted once."""

    file_indices: list[int]
    #: A statement of the frame that was chosen, if there was a choice.
    notes: list[str]


def parse_particles(text: str) -> list[Specimen]:
    """Parse the particles of one specimen."""
    lines = split_lines(text)
    if not lines:
        raise ValueError("the file has no particles.")
    return [Specimen(landmarks=parse_coordinate_rows(lines))]


def select_particle_files(files: list[Path]) -> ParticleSelection:
    """Select one ``.particles`` file for each specimen, and all other files."""
    relative_paths = _make_relative_particle_paths(files)
    other_indices = [
        index for index in range(len(files)) if index not in relative_paths
    ]
    final_paths = {
        index: path
        for index, path in relative_paths.items()
        if not _AUXILIARY_PATTERN.search(path)
    }
    # If there are only intermediate states, the user has asked for them.
    candidate_paths = final_paths or relative_paths

    indices_by_frame = _group_by_frame(candidate_paths)
    notes = []
    if not indices_by_frame:
        selected_indices = list(candidate_paths)
    else:
        frame = _choose_frame(indices_by_frame, candidate_paths)
        selected_indices = indices_by_frame[frame]
        if len(indices_by_frame) > 1:
            notes.append(
                f"ShapeWorks wrote both local and world particles. The {frame} "
                "particles were read."
            )

    recognised_indices = set(selected_indices).union(*indices_by_frame.values())
    skipped_files = [
        str(files[index]) for index in relative_paths if index not in recognised_indices
    ]
    if skipped_files:
        emit_warning(
            SampleWarning(
                "These files were not read, because they are not the final local or "
                "world particles of a specimen: "
                f"{format_truncated_list(skipped_files)}."
            )
        )
    return ParticleSelection(sorted(other_indices + selected_indices), notes)


def _make_relative_particle_paths(files: list[Path]) -> dict[int, str]:
    """Return the lower-case paths below the common directory, by index in ``files``."""
    indices = [
        index for index, file in enumerate(files) if file.suffix.lower() == EXTENSION
    ]
    absolute_paths = make_absolute_paths([files[index] for index in indices])
    n_common = count_common_directories(absolute_paths)
    return {
        index: "/".join(path.parts[n_common:]).lower()
        for index, path in zip(indices, absolute_paths, strict=True)
    }


def _group_by_frame(path_by_index: dict[int, str]) -> dict[str, list[int]]:
    """Return the indices of the files that state a frame, by frame."""
    has_frame_extensions = any(
        path.endswith(FRAME_EXTENSIONS) for path in path_by_index.values()
    )
    indices_by_frame: dict[str, list[int]] = {}
    for index, path in path_by_index.items():
        frames = _FRAME_PATTERN.findall(path)
        if frames and (path.endswith(FRAME_EXTENSIONS) or not has_frame_extensions):
            indices_by_frame.setdefault(frames[-1], []).append(index)
    # Without a directory "world" beside it, a directory "local" may be a class.
    if not has_frame_extensions and len(indices_by_frame) < len(_FRAMES):
        return {}
    return indices_by_frame


def _choose_frame(
    indices_by_frame: dict[str, list[int]], path_by_index: dict[int, str]
) -> str:
    """Return a frame in which every specimen has a file."""
    keys_by_frame = {
        frame: {
            _FRAME_PATTERN.sub("*", path_by_index[index])
            for index in indices_by_frame.get(frame, [])
        }
        for frame in _FRAMES
    }
    world_keys, local_keys = keys_by_frame["world"], keys_by_frame["local"]
    if world_keys >= local_keys:
        return "world"
    if local_keys >= world_keys:
        return "local"
    raise ValueError(
        f"{min(local_keys - world_keys)} has only local particles, and "
        f"{min(world_keys - local_keys)} only world particles. Their sizes and "
        "handedness may not be comparable, so provide one kind for every specimen."
    )
