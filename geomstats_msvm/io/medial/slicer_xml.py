"""Read SlicerSALT's older models: an XML header that names three ``.vtp`` files."""

import os
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.exceptions import SampleWarning, emit_warning
from geomstats_msvm.geometry.medial.grids import MedialGrid, RectangularGrid
from geomstats_msvm.geometry.medial.model import MedialModel, infer_grid
from geomstats_msvm.io.medial.validation import SINGLE_PRECISION_RTOL
from geomstats_msvm.io.medial.vtp import read_spokes
from geomstats_msvm.io.text import (
    find_single_element,
    parse_count,
    parse_xml,
    read_bytes,
)

_SPOKE_FILE_TAGS = ("upSpoke", "downSpoke", "crestSpoke")


def read_slicer_xml(path: Path) -> MedialModel:
    """Read a header and the three spoke files that it names."""
    header = parse_xml(read_bytes(path), root_tag="s-rep")
    header_grid = RectangularGrid(
        n_rows=parse_count(_get_element_text(header, "nRows"), "<nRows>"),
        n_columns=parse_count(_get_element_text(header, "nCols"), "<nCols>"),
    )
    spoke_files = [_find_spoke_file(path, header, tag) for tag in _SPOKE_FILE_TAGS]
    if len(set(spoke_files)) < len(spoke_files):
        raise ValueError("the header names one file for two types of spoke.")
    spoke_groups = [read_spokes(spoke_file) for spoke_file in spoke_files]
    grid = _choose_grid(spoke_groups, header_grid, path)

    up_spokes, _, crest_spokes = spoke_groups
    rim_positions = up_spokes[grid.rim, :3]
    if _has_display_offset(crest_spokes, rim_positions):
        crest_spokes[:, :3] = rim_positions
    return MedialModel(np.concatenate(spoke_groups), grid)


def _get_element_text(parent: Element, tag: str) -> str:
    """Return the stripped text of the only child that has ``tag``."""
    return (find_single_element(parent, tag).text or "").strip()


def _find_spoke_file(header_path: Path, header: Element, tag: str) -> Path:
    """Find the file that ``tag`` names, in or below the header's directory only.

    A path that leads elsewhere is stale, and may lead to another subject's file. Its
    file name is then looked up beside the header.
    """
    # PureWindowsPath accepts both slashes and backslashes.
    stored_path = PureWindowsPath(_get_element_text(header, tag))
    if stored_path.suffix.lower() != ".vtp":
        raise ValueError(
            f"<{tag}> must name a .vtp file, not {stored_path.name[:80]!r}."
        )
    candidate_paths = []
    if not stored_path.anchor and ".." not in stored_path.parts:
        candidate_paths.append(header_path.parent / stored_path.as_posix())
    candidate_paths.append(header_path.parent / stored_path.name)
    for candidate_path in candidate_paths:
        if os.path.isfile(candidate_path):
            return candidate_path
    hint = "Put that file beside the header."
    if "%" in stored_path.name:
        hint += " If its name differs at a % sign, save the header as UTF-8."
    raise ValueError(f"<{tag}> names {stored_path.name}. {hint}")


def _count_spokes(grid: MedialGrid) -> tuple[int, int, int]:
    """Count the up, down and crest spokes of a grid."""
    return grid.n_atoms, grid.n_atoms, len(grid.rim)


def _choose_grid(
    spoke_groups: list[Array], header_grid: MedialGrid, header_path: Path
) -> MedialGrid:
    """Return the header's grid if it fits the spokes, or else infer one and warn."""
    spoke_counts = tuple(len(spokes) for spokes in spoke_groups)
    if spoke_counts == _count_spokes(header_grid):
        return header_grid

    inferred_grid = None
    with suppress(ValueError):
        inferred_grid = infer_grid(np.concatenate(spoke_groups))
    if inferred_grid is None or spoke_counts != _count_spokes(inferred_grid):
        raise ValueError(
            f"the files contain {spoke_counts} up, down and crest spokes, but "
            f"{header_grid} has {_count_spokes(header_grid)}. Some are missing, or "
            "belong to another model."
        )
    emit_warning(
        SampleWarning(
            f"{header_path}: the header's grid does not fit the spoke files, which are "
            f"read as {inferred_grid}."
        )
    )
    return inferred_grid


def _has_display_offset(crest_spokes: Array, rim_positions: Array) -> bool:
    """Return whether all crest bases are offset along their spokes by one distance.

    Slicer's converter adds this offset for display, to spokes that start at their
    atoms. The arguments have shapes [n_rim_atoms, 7] and [n_rim_atoms, 3].
    """
    directions = crest_spokes[:, 4:]
    base_offsets = crest_spokes[:, :3] - rim_positions
    mean_distance = (base_offsets * directions).sum(axis=1).mean()
    max_residual = np.abs(base_offsets - mean_distance * directions).max()
    coordinate_scale = np.abs(crest_spokes[:, :4]).max()
    return bool(max_residual <= SINGLE_PRECISION_RTOL * coordinate_scale)
