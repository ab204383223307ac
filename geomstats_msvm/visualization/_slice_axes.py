"""The axes on which one slice, or a mosaic of slices, is drawn."""

from typing import Any

import numpy as np

from geomstats_msvm.geometry.voxel_grid import VoxelGrid
from geomstats_msvm.visualization._decorations import choose_font_size, set_axis_labels
from geomstats_msvm.visualization._slices import (
    AXIS_NAMES,
    BoundingBox,
    Cuts,
    compute_bounding_box,
)
from geomstats_msvm.visualization._style import get_size_in_points

# The margin that holds the orientation labels, as a fraction of the anatomy's size.
_MARGIN = 0.06
# The height of the caption below a mosaic's slice, as a fraction of the slice's.
_CAPTION_HEIGHT = 0.14


def compute_slice_limits(grids: list[VoxelGrid], world_axis: int) -> BoundingBox:
    """Compute 2-D limits that contain all the masks, viewed along `world_axis`."""
    corners = np.vstack([compute_bounding_box(grid) for grid in grids])
    in_plane_corners = np.delete(corners, world_axis, axis=1)
    margin = _MARGIN * np.ptp(in_plane_corners, axis=0).max()
    return BoundingBox(
        lower=in_plane_corners.min(axis=0) - margin,
        upper=in_plane_corners.max(axis=0) + margin,
    )


def configure_slice_axes(ax: Any, cuts: Cuts, limits: BoundingBox) -> None:
    """Set the limits, axis labels and orientation labels of a single slice."""
    left, bottom = limits.lower
    right, top = limits.upper
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    horizontal_name, vertical_name = np.delete(AXIS_NAMES, cuts.world_axis)
    set_axis_labels(ax, f"{horizontal_name} (mm)", f"{vertical_name} (mm)")
    _add_orientation_labels(ax, cuts, choose_font_size(ax))


def create_mosaic_axes(ax: Any, cuts: Cuts, limits: BoundingBox) -> list[Any]:
    """Tile `ax` with a captioned inset for each cut, at the largest scale that fits."""
    left, bottom = limits.lower
    right, top = limits.upper
    caption_height = _CAPTION_HEIGHT * (top - bottom)
    tile_width = right - left
    tile_height = top - bottom + caption_height

    n_cuts = len(cuts.positions)
    axes_width, axes_height = get_size_in_points(ax)
    column_counts = np.arange(1, n_cuts + 1)
    row_counts = np.ceil(n_cuts / column_counts).astype(int)
    points_per_mm = np.minimum(
        axes_width / (column_counts * tile_width),
        axes_height / (row_counts * tile_height),
    )
    n_columns = column_counts[points_per_mm.argmax()]
    n_rows = row_counts[points_per_mm.argmax()]
    # A caption must still fit after the title and colour bar have shrunk its tile.
    font_size = min(choose_font_size(ax), points_per_mm.max() * tile_width / 10)

    ax.set_axis_off()
    ax.set_box_aspect(n_rows * tile_height / (n_columns * tile_width))
    tiles = []
    for cut_index, position in enumerate(cuts.positions):
        row, column = divmod(cut_index, n_columns)
        row_from_bottom = n_rows - 1 - row
        tile = ax.inset_axes(
            [column / n_columns, row_from_bottom / n_rows, 1 / n_columns, 1 / n_rows],
            in_layout=False,
            xlim=(left, right),
            ylim=(bottom - caption_height, top),
        )
        tile.set_axis_off()
        # An explicit y disables the slow automatic positioning of the title.
        tile.set_title("", y=1)
        caption = cuts.format_position(position)
        tile.text(
            0.5, 0.05, caption, transform=tile.transAxes, ha="center", size=font_size
        )
        tiles.append(tile)
    _add_orientation_labels(tiles[0], cuts, font_size)
    return tiles


def _add_orientation_labels(ax: Any, cuts: Cuts, font_size: float) -> None:
    """Label left and right, or posterior and anterior, if the orientation is known."""
    if not cuts.grid.affine_code:
        return
    is_sagittal = cuts.world_axis == 0
    left_label, right_label = ("P", "A") if is_sagittal else ("L", "R")
    for x, label, alignment in [
        (0.02, left_label, "left"),
        (0.98, right_label, "right"),
    ]:
        ax.text(
            x,
            0.98,
            label,
            transform=ax.transAxes,
            ha=alignment,
            va="top",
            size=font_size,
            weight="bold",
            bbox={"boxstyle": "square,pad=0.05", "fc": "white", "ec": "none"},
        )
