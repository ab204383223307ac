"""The greyscale anatomy that is drawn beneath a voxel map."""

import os
from typing import Any, NamedTuple

import numpy as np

from geomstats_msvm._extras import import_extra
from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.voxel_grid import VoxelGrid
from geomstats_msvm.visualization._slices import compute_bounding_box

# The grey level of the mask, which is drawn if there is no anatomical image.
_MASK_GREY_LEVEL = 0.82
# Scaling by the maximum would let a few bright voxels darken all the others.
_BRIGHT_QUANTILE = 0.99
# White is this multiple of that quantile. White anatomy would be confused with the
# background and with the centre of a diverging colour map.
_WHITE_RATIO = 1.25


class Underlay(NamedTuple):
    """A volume, the grid of its visible voxels, and the limits of its grey scale."""

    volume: Array
    grid: VoxelGrid
    vmin: float
    vmax: float


def load_underlay(underlay: Any, map_grid: VoxelGrid) -> Underlay:
    """Resolve the `underlay` argument of `plot_voxel_map`."""
    if underlay is None:
        volume = _MASK_GREY_LEVEL * map_grid.mask
        return Underlay(volume=volume, grid=map_grid, vmin=0, vmax=1)

    if isinstance(underlay, str | os.PathLike):
        underlay = import_extra("nibabel").load(os.path.expanduser(underlay))
        return _convert_image(underlay, map_grid)
    if hasattr(underlay, "affine"):
        return _convert_image(underlay, map_grid)
    volume = map_grid.to_volume(map_grid.check_values(underlay, "underlay"))
    return _make_underlay(volume, map_grid)


def _convert_image(image: Any, map_grid: VoxelGrid) -> Underlay:
    """Convert a nibabel image, on any grid that overlaps `map_grid`."""
    is_image = isinstance(image, import_extra("nibabel").spatialimages.SpatialImage)
    if not is_image or image.ndim < 3 or np.prod(image.shape[3:]) > 1:
        raise ValueError(
            "underlay must be a 3-D image, its path, or one number for each voxel."
        )
    volume = np.asarray(image.dataobj).reshape(image.shape[:3])
    # The low three bits of xyzt_units are the spatial unit. An image without one is
    # assumed to have the unit of the map.
    has_unit = "xyzt_units" in image.header and image.header["xyzt_units"] % 8 != 0
    header = image.header if has_unit else map_grid.header
    image_grid = VoxelGrid(np.abs(volume) > 0, image.affine, header=header)
    if not image_grid.n_voxels or not _are_overlapping(image_grid, map_grid):
        raise ValueError(
            "underlay is empty where the map lies. Pass an image that is registered to "
            "the same template as the tensors."
        )
    return _make_underlay(volume, image_grid)


def _make_underlay(volume: Array, grid: VoxelGrid) -> Underlay:
    min_value, bright_value = np.nanquantile(volume[grid.mask], [0, _BRIGHT_QUANTILE])
    return Underlay(
        volume=volume,
        grid=grid,
        vmin=min(min_value, 0),
        vmax=_WHITE_RATIO * bright_value,
    )


def _are_overlapping(first_grid: VoxelGrid, second_grid: VoxelGrid) -> bool:
    """Return whether the bounding boxes of two masks intersect."""
    first_box = compute_bounding_box(first_grid)
    second_box = compute_bounding_box(second_grid)
    intersection_lower = np.maximum(first_box.lower, second_box.lower)
    intersection_upper = np.minimum(first_box.upper, second_box.upper)
    return bool((intersection_lower < intersection_upper).all())
