"""Read the mask that selects the voxels of a tensor field."""

import os

import numpy as np
from numpy.typing import ArrayLike

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.voxel_grid import VoxelGrid
from geomstats_msvm.io.tensors.components import has_nonzero_component
from geomstats_msvm.io.tensors.nifti import (
    ImageSource,
    Volume,
    describe_source,
    is_image,
    read_volume,
)

#: A grid if the mask has an affine, a boolean array if it has none, or no mask.
type Mask = VoxelGrid | Array | None


def read_mask(mask: ImageSource | ArrayLike | VoxelGrid | None) -> Mask:
    """Convert a reader's ``mask`` argument to a `Mask` of its positive voxels."""
    if mask is None:
        return None
    if isinstance(mask, str | os.PathLike) or is_image(mask):
        mask = _read_mask_image(mask)

    mask_values = mask.mask if isinstance(mask, VoxelGrid) else np.asarray(mask)
    if mask_values.dtype.kind not in "biuf":
        raise ValueError(
            "mask must be a path, a nibabel image or an array of numbers, not a "
            f"{type(mask).__name__}."
        )
    is_selected = mask_values > 0
    if not is_selected.any():
        raise ValueError("mask is empty: it must be positive in the voxels to read.")
    return mask if isinstance(mask, VoxelGrid) else is_selected


def _read_mask_image(source: ImageSource) -> VoxelGrid:
    """Return the grid of a 3-D image, restricted to its positive voxels."""
    source_name = describe_source(source, default="the mask")
    volume = read_volume(source, source_name)
    if volume.values.size != volume.grid.mask.size:
        raise ValueError(
            f"{source_name} must be 3-D, but has shape {volume.values.shape}."
        )
    return volume.grid.with_mask(volume.values.reshape(volume.grid.mask.shape) > 0)


def select_voxels(volume: Volume, mask: Mask, source_name: str) -> Array:
    """Return whether to read each voxel, in the axes of the volume of components."""
    if mask is None:
        return has_nonzero_component(volume.values)
    if isinstance(mask, VoxelGrid):
        return mask.mask_on(volume.grid, "the mask", source_name).copy()
    if mask.shape != volume.grid.mask.shape:
        raise ValueError(
            f"mask has shape {mask.shape}, but {source_name} has a grid of "
            f"{volume.grid.mask.shape} voxels. Pass a mask on the same grid."
        )
    return mask
