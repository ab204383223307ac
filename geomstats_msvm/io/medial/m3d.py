"""Read and write Pablo's ``.m3d`` models.

A model has one or more *figures*, each a rectangular grid of atoms. Its coordinates lie
in the unit cube, and an optional ``world`` block maps them to those of an image.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.medial.grids import RectangularGrid
from geomstats_msvm.geometry.medial.model import MAX_MAGNITUDE, MedialModel
from geomstats_msvm.io.medial.errors import prefix_errors
from geomstats_msvm.io.medial.m3d_atoms import build_atom, parse_atom
from geomstats_msvm.io.medial.m3d_syntax import Block, format_blocks, parse_blocks
from geomstats_msvm.io.medial.validation import validate_spokes
from geomstats_msvm.io.text import read_text

_IDENTITY_TRANSFORMATION = {
    "scale": 1,
    "rotation": {"w": 1, "x": 0, "y": 0, "z": 0},
    "translation": {"x": 0, "y": 0, "z": 0},
    "matrix": np.eye(4),
}
# A transformation whose entries are this close to the identity's differs by rounding.
_IDENTITY_ATOL = 1e-12
# The figure tree of a model that consists of one figure.
_SINGLE_FIGURE_TREE = {
    "attachmentMode": 0,
    "blendAmount": 0,
    "blendExtent": 0,
    "childCount": 0,
    "figureId": 0,
    "linkCount": 0,
}


class _WorldTransform(NamedTuple):
    """The map ``world = corner + scales * model``. Both fields have shape [3]."""

    scales: Array
    corner: Array


def read_m3d(
    path: Path, *, figure: int | None, world: bool, ignore_transformation: bool
) -> MedialModel:
    """Read one figure of a file. The options are those of `read_medial_model`."""
    root = parse_blocks(read_text(path))
    model_block = root.get_block("model")
    model = _parse_figure(_select_figure(model_block, figure))
    if "transformation" in model_block and not ignore_transformation:
        transformation = model_block.get_block("transformation")
        _validate_identity(transformation, _IDENTITY_TRANSFORMATION)

    if "name" in model_block:
        model.header["name"] = model_block.get_text("name")
    if "coordSystem" in root:
        coordinate_system = root.get_block("coordSystem")
        if "yDirection" in coordinate_system:
            model.header["yDirection"] = coordinate_system.get_number("yDirection")

    if world:
        world_transform = _parse_world_transform(model_block.get_block("world"))
        return _transform_to_world(model, world_transform)
    if "world" in model_block:
        world_block = model_block.get_block("world")
        world_transform = _parse_world_transform(world_block)
        model.header["world"] = world_block.to_dict()
        model.header["world_scales"] = tuple(world_transform.scales.tolist())
        model.header["world_corner"] = tuple(world_transform.corner.tolist())
    return model


def format_m3d(model: MedialModel, as_quaternion: bool) -> str:
    """Return the text of a model's file, with spoke atoms or quaternion atoms."""
    model_block = {
        "figureCount": 1,
        "name": model.header.get("name", "default"),
        "figureTrees": {"count": 1, "tree[0]": _SINGLE_FIGURE_TREE},
        "figure[0]": _build_figure(model, as_quaternion),
    }
    if "world" in model.header:
        model_block["world"] = model.header["world"]
    y_direction = model.header.get("yDirection", 1)
    coordinate_system = {"yDirection": f"{y_direction:g}"}
    return format_blocks({"coordSystem": coordinate_system, "model": model_block})


def _list_atom_keys(grid: RectangularGrid) -> list[str]:
    """Return the key of each atom's block, in the grid's row-major order."""
    return [
        f"primitive[{row}][{column}]"
        for row in range(grid.n_rows)
        for column in range(grid.n_columns)
    ]


def _build_figure(model: MedialModel, as_quaternion: bool) -> dict[str, Any]:
    """Return the entries of a figure block, with default display settings."""
    grid = model.grid
    if not isinstance(grid, RectangularGrid):
        raise ValueError(
            f"an .m3d file stores a rectangular grid, not {grid}. Write a .srep.json."
        )
    figure_block: dict[str, Any] = {
        "type": "QuadFigure",
        "numRows": grid.n_rows,
        "numColumns": grid.n_columns,
        "numLandmarks": 0,
        "positivePolarity": 1,
        "positiveSpace": 1,
        "smoothness": 50,
        "color": {"red": 0, "green": 0.5, "blue": 0},
    }
    sorted_spokes = model.srep[np.argsort(grid.spoke_atoms, kind="stable")]
    spoke_counts = np.bincount(grid.spoke_atoms)
    spokes_by_atom = np.split(sorted_spokes, spoke_counts.cumsum()[:-1])
    atom_positions = model.mrep[:, :3]
    for atom_key, spokes, position in zip(
        _list_atom_keys(grid), spokes_by_atom, atom_positions, strict=True
    ):
        with prefix_errors(atom_key):
            figure_block[atom_key] = build_atom(spokes, position, as_quaternion)
    return figure_block


def _select_figure(model_block: Block, figure_index: int | None) -> Block:
    """Return the block of a figure. None is valid only if the model has one figure."""
    n_figure_blocks = sum(key.startswith("figure[") for key in model_block)
    n_figures = max(n_figure_blocks, model_block.get_count("figureCount"))
    if figure_index is None and n_figures > 1:
        raise ValueError(
            f"the model (line {model_block.line_number}) has {n_figures} figures. "
            "Select one, with figure=0 for the first."
        )
    return model_block.get_block(f"figure[{figure_index or 0}]")


def _parse_figure(figure_block: Block) -> MedialModel:
    """Return the model that a figure's atoms define."""
    if figure_block.get_text("type") != "QuadFigure":
        raise ValueError(
            f"{figure_block.locate_key('type')} is {figure_block['type'][:40]!r}. Only "
            "a QuadFigure has atoms with two spokes; a tube cannot be read."
        )
    grid = RectangularGrid(
        n_rows=figure_block.get_count("numRows"),
        n_columns=figure_block.get_count("numColumns"),
    )
    atom_keys = _list_atom_keys(grid)
    expected_keys = set(atom_keys)
    for key in figure_block:
        if key.startswith("primitive[") and key not in expected_keys:
            raise ValueError(f"{figure_block.locate_key(key[:40])} is outside {grid}.")

    rim_indices = set(grid.rim.tolist())
    spokes_by_atom = [
        parse_atom(figure_block.get_block(key), is_on_rim=atom_index in rim_indices)
        for atom_index, key in enumerate(atom_keys)
    ]
    up_spokes = [spokes[0] for spokes in spokes_by_atom]
    down_spokes = [spokes[1] for spokes in spokes_by_atom]
    crest_spokes = [spokes_by_atom[atom_index][2] for atom_index in grid.rim]
    srep = np.array(up_spokes + down_spokes + crest_spokes)
    validate_spokes(srep, grid, lambda atom_index: atom_keys[atom_index])
    return MedialModel(srep, grid)


def _validate_identity(block: Block, identity_entries: dict) -> None:
    """Raise a ValueError unless each entry of ``block`` equals the identity's."""
    for key in block:
        # An unknown key is compared with NaN, which no value equals.
        identity_entry = identity_entries.get(key, np.nan)
        if isinstance(identity_entry, dict):
            _validate_identity(block.get_block(key), identity_entry)
            continue
        expected_values = np.ravel(identity_entry)
        values = block.get_array(key) if key == "matrix" else [block.get_number(key)]
        if len(values) != len(expected_values) or not np.allclose(
            values, expected_values, rtol=0, atol=_IDENTITY_ATOL
        ):
            raise ValueError(
                f"{block.locate_key(key[:40])}: the model's transformation is not the "
                "identity, and the file does not state whether the atoms include it. "
                "Pass ignore_transformation=True to read the atoms as stored."
            )


def _parse_world_transform(world_block: Block) -> _WorldTransform:
    """Compute the map from the unit cube to an image, as Pablo does.

    The cube spans the longest side of the image, from half a voxel before its origin.
    An axis with negative spacing is reversed.
    """

    def parse_vector(key: str) -> Array:
        coordinates = world_block.get_block(key).get_numbers(("x", "y", "z"))
        return np.clip(coordinates, -MAX_MAGNITUDE, MAX_MAGNITUDE)

    origin = parse_vector("origin")
    bound = parse_vector("bound")
    # Older files have no spacing, which Pablo treats as zero.
    spacing = parse_vector("spacing") if "spacing" in world_block else np.zeros(3)
    axis_signs = np.where(spacing < 0, -1, 1)
    longest_side = np.abs(bound - origin).max()
    return _WorldTransform(
        scales=axis_signs * longest_side, corner=origin - np.abs(spacing) / 2
    )


def _transform_to_world(model: MedialModel, transform: _WorldTransform) -> MedialModel:
    """Return the model in the coordinates of its image."""
    scales = transform.scales
    if not scales.all():
        raise ValueError("the world block has no extent.")
    # The factors of a spoke's base, length and direction.
    column_factors = np.hstack([scales, abs(scales[0]), np.sign(scales)])
    srep = model.srep * column_factors
    srep[:, :3] += transform.corner
    return MedialModel(srep, model.grid, model.header)
