"""Read and write SlicerSALT's ``.srep.json`` models, which have an elliptical grid.

The file's ``Skeleton[line][step]`` is the atom that lies ``step`` steps outward along a
radial line. Step 0 is on the spine, and the last step is on the rim. Each spoke is
stored as a base point and a vector from the base to the tip.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.exceptions import SampleWarning, emit_warning
from geomstats_msvm.geometry.medial.grids import EllipticalGrid
from geomstats_msvm.geometry.medial.model import MAX_MAGNITUDE, MedialModel
from geomstats_msvm.geometry.vectors import normalise_vectors
from geomstats_msvm.io.medial.errors import prefix_errors
from geomstats_msvm.io.medial.validation import SINGLE_PRECISION_RTOL, validate_spokes
from geomstats_msvm.io.text import SIGNS_TO_LPS, parse_count, parse_json, read_text

_INTERIOR_SPOKE_KEYS = ("UpSpoke", "DownSpoke")
_RIM_SPOKE_KEYS = ("UpSpoke", "DownSpoke", "CrestSpoke")
_JSON_TYPE_NAMES = {dict: "an object", list: "a list", str: "text", float: "a number"}


def read_srep_json(path: Path) -> MedialModel:
    """Read a model, in LPS coordinates and with the atoms in Slicer's order."""
    srep_object = _get_member(parse_json(read_text(path)), "EllipticalSRep", dict)
    grid = EllipticalGrid(
        n_lines=_get_count(srep_object, "CrestPoints"),
        n_steps=_get_count(srep_object, "Steps"),
    )
    skeleton = _parse_skeleton(_get_member(srep_object, "Skeleton", list), grid)

    # Most atoms of the spine are stored on two lines. Slicer uses the later entry.
    _, indices_from_end = np.unique(grid.table.flat[::-1], return_index=True)
    entry_indices = grid.table.size - 1 - indices_from_end
    atoms = skeleton.reshape(-1, 3, 2, 3)[entry_indices]

    up_spokes, down_spokes, crest_spokes = atoms[:, 0], atoms[:, 1], skeleton[:, -1, 2]
    spokes = np.concatenate([up_spokes, down_spokes, crest_spokes])
    bases, vectors = spokes[:, 0], spokes[:, 1]
    srep = np.column_stack(
        [bases, np.linalg.norm(vectors, axis=1), normalise_vectors(vectors)]
    )

    def locate_atom(atom_index: int) -> str:
        line, step = divmod(entry_indices[atom_index], grid.n_steps + 1)
        return f"Skeleton[{line}][{step}]"

    validate_spokes(srep, grid, locate_atom)
    model = MedialModel(srep, grid)

    line_discrepancies = np.abs(atoms[grid.table] - skeleton).max(axis=(1, 2, 3, 4))
    mean_length = model.srep[:, 3].mean()
    if line_discrepancies.max() > SINGLE_PRECISION_RTOL * mean_length:
        line = int(line_discrepancies.argmax())
        emit_warning(
            SampleWarning(
                f"{path}: Skeleton[{line}][0] and Skeleton[{grid.n_lines - line}][0] "
                "are one atom of the spine, but differ by "
                f"{line_discrepancies.max():.3g}. As in Slicer, the later one is used."
            )
        )
    return model


def format_srep_json(model: MedialModel) -> str:
    """Return the text of a model's file, which declares its coordinates to be LPS."""
    grid = model.grid
    if not isinstance(grid, EllipticalGrid):
        raise ValueError(
            f"a .srep.json file stores an elliptical grid, not {grid}. Write an .m3d."
        )
    up_spokes, down_spokes, crest_spokes = np.split(
        model.srep, [grid.n_atoms, 2 * grid.n_atoms]
    )
    skeleton = []
    for atom_indices, crest_spoke in zip(grid.table, crest_spokes, strict=True):
        line_atoms = [
            {
                "UpSpoke": _build_spoke(up_spokes[atom_index]),
                "DownSpoke": _build_spoke(down_spokes[atom_index]),
            }
            for atom_index in atom_indices
        ]
        line_atoms[-1]["CrestSpoke"] = _build_spoke(crest_spoke)
        skeleton.append(line_atoms)
    srep_object = {
        "CrestPoints": int(grid.n_lines),
        "Steps": int(grid.n_steps),
        "Skeleton": skeleton,
    }
    return json.dumps({"EllipticalSRep": srep_object}, indent=1) + "\n"


def _build_spoke(spoke: Array) -> dict[str, dict]:
    """Return the JSON object of one row of an s-rep."""
    base, length, direction = spoke[:3], spoke[3], spoke[4:]
    vector = length * direction
    return {
        "SkeletalPoint": {"CoordinateSystem": "LPS", "Value": base.tolist()},
        "Direction": {"CoordinateSystem": "LPS", "Value": vector.tolist()},
    }


def _get_member(parent: Any, key: str, expected_type: type) -> Any:
    """Return ``parent[key]``, which must exist and have the expected type."""
    if not isinstance(parent, dict) or key not in parent:
        raise ValueError(f"{key} is missing.")
    member = parent[key]
    if not isinstance(member, expected_type):
        type_name = _JSON_TYPE_NAMES[expected_type]
        raise ValueError(f"{key} must be {type_name}, not {member!r:.40}.")
    return member


def _get_count(parent: dict, key: str) -> int:
    """Return ``parent[key]`` as a non-negative integer."""
    return parse_count(str(_get_member(parent, key, float)), key)


def _validate_list_length(items: Any, expected_length: int, list_name: str) -> None:
    """Raise a ValueError unless ``items`` is a list of ``expected_length`` entries."""
    if not isinstance(items, list) or len(items) != expected_length:
        description = len(items) if isinstance(items, list) else f"{items!r:.40}"
        raise ValueError(
            f"{list_name} must be a list of {expected_length} entries, not "
            f"{description}."
        )


def _parse_skeleton(json_lines: list, grid: EllipticalGrid) -> Array:
    """Return the stored spokes, in an array of shape [n_lines, n_steps + 1, 3, 2, 3].

    The last three axes are the spoke (up, down, crest), the base or the vector, and the
    coordinate. The crest spoke of an interior atom is zero.
    """
    _validate_list_length(json_lines, grid.n_lines, "Skeleton")
    skeleton = np.zeros((grid.n_lines, grid.n_steps + 1, 3, 2, 3))
    for line, json_atoms in enumerate(json_lines):
        _validate_list_length(json_atoms, grid.n_steps + 1, f"Skeleton[{line}]")
        for step, json_atom in enumerate(json_atoms):
            with prefix_errors(f"Skeleton[{line}][{step}]"):
                spokes = _parse_atom(json_atom, is_on_rim=step == grid.n_steps)
            skeleton[line, step, : len(spokes)] = spokes
    return skeleton


def _parse_atom(json_atom: Any, is_on_rim: bool) -> list[list[list[float]]]:
    """Return the base and the vector of the up, down and any crest spoke."""
    spokes = []
    for spoke_key in _RIM_SPOKE_KEYS if is_on_rim else _INTERIOR_SPOKE_KEYS:
        json_spoke = _get_member(json_atom, spoke_key, dict)
        with prefix_errors(spoke_key):
            base = _parse_vector(_get_member(json_spoke, "SkeletalPoint", dict))
            vector = _parse_vector(_get_member(json_spoke, "Direction", dict))
        spokes.append([base, vector])
    if not is_on_rim and "CrestSpoke" in json_atom:
        raise ValueError("only the last step of a line can have a CrestSpoke.")
    return spokes


def _parse_vector(json_vector: dict) -> list[float]:
    """Return the three LPS coordinates of a point or a vector."""
    coordinate_system = _get_member(json_vector, "CoordinateSystem", str)
    if coordinate_system not in SIGNS_TO_LPS:
        raise ValueError(
            f"CoordinateSystem must be LPS or RAS, not {coordinate_system!r:.40}."
        )
    values = _get_member(json_vector, "Value", list)
    _validate_list_length(values, 3, "Value")
    if not all(
        isinstance(value, float) and abs(value) < MAX_MAGNITUDE for value in values
    ):
        raise ValueError(f"Value must contain finite numbers, not {values!r:.60}.")
    axis_signs = SIGNS_TO_LPS[coordinate_system]
    return [sign * value for sign, value in zip(axis_signs, values, strict=True)]
