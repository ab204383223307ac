"""Name the region of each voxel of a study, from an image of labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from geomstats_msvm._typing import Array
from geomstats_msvm.exceptions import format_value
from geomstats_msvm.geometry.voxel_grid import VoxelGrid
from geomstats_msvm.io.tensors.nifti import ImageSource, describe_source, read_volume

_BACKGROUND_NAME = "unlabelled"
# A file's scale factor can move an integer label by this much.
_LABEL_ATOL = 1e-3


def read_atlas(
    path: ImageSource, grid: VoxelGrid, names: Mapping[int, str] | None = None
) -> Array:
    """Return the name of the atlas region in which each voxel of a study lies.

    Each voxel takes the label of the atlas voxel that is nearest to its centre, in
    world coordinates. The atlas may therefore have any resolution and axis order, but
    must be registered to the template of the study.

    Parameters
    ----------
    path : path-like or nibabel image
        A 3-D image of integer labels, in which 0 is the background.
    grid : VoxelGrid
        The population whose voxels to name.
    names : dict or pandas.Series, optional
        The regions' names by label. Any other region is called by its label, as in
        ``"region 17"``, and the background is ``"unlabelled"``.

    Returns
    -------
    regions : ndarray of str, shape=[n_voxels]
        The ``regions`` argument of :func:`cluster_table` and of :func:`mean_test`.

    Examples
    --------
    >>> from nibabel import Nifti1Image
    >>> atlas = Nifti1Image(np.array([[[1, 0, 2]]], dtype=np.uint8), np.eye(4))
    >>> grid = VoxelGrid(np.ones((1, 1, 3)), np.eye(4))
    >>> read_atlas(atlas, grid, {1: "fornix"}).tolist()
    ['fornix', 'unlabelled', 'region 2']
    """
    name_by_label = {0: _BACKGROUND_NAME} | _validate_region_names(names)
    source_name = describe_source(path, default="the atlas")
    volume = read_volume(path, source_name)
    label_volume = _validate_labels(volume.values, source_name)
    voxel_labels = _sample_nearest_labels(label_volume, volume.grid, grid.coordinates)
    if not voxel_labels.any():
        raise ValueError(
            f"{source_name} labels none of the study's voxels. Pass an atlas that is "
            "registered to the same template."
        )
    labels, label_indices = np.unique(voxel_labels, return_inverse=True)
    region_names = [name_by_label.get(label, f"region {label}") for label in labels]
    return np.array(region_names, dtype=object)[label_indices]


def _validate_region_names(names: Any) -> dict[int, str]:
    if names is None:
        return {}
    # Some lists of names start with the background and others do not, so the labels
    # cannot be inferred from the positions.
    if not isinstance(names, Mapping | pd.Series):
        raise ValueError(
            "The names of the atlas regions must be a dict from label to name; got a "
            f"{type(names).__name__}. For a list that starts with the background, pass "
            "dict(enumerate(names))."
        )
    try:
        return {int(label): str(name) for label, name in names.items()}
    except (TypeError, ValueError) as error:
        raise ValueError(
            "The names of the atlas regions must have integer labels as keys; got "
            f"{format_value(list(names.keys())[:3])}."
        ) from error


def _validate_labels(values: Array, source_name: str) -> Array:
    """Return the 3-D volume of an atlas as integers, with NaN as the background."""
    if np.prod(values.shape[3:]) > 1:
        raise ValueError(
            f"{source_name} has shape {values.shape}, but an atlas must be 3-D. For a "
            "probabilistic atlas, pass its image of the most probable labels."
        )
    values = np.nan_to_num(values.reshape(values.shape[:3]), posinf=0, neginf=0)
    labels = np.rint(values)
    if np.abs(values - labels).max() > _LABEL_ATOL:
        raise ValueError(
            f"{source_name} must hold integer labels, but holds fractions. If it was "
            "resampled, repeat that with nearest-neighbour interpolation."
        )
    return labels.astype(int)


def _sample_nearest_labels(
    label_volume: Array, atlas_grid: VoxelGrid, coordinates: Array
) -> Array:
    """Return the label nearest to each world position, or 0 outside the atlas."""
    world_to_voxel = np.linalg.inv(atlas_grid.affine_mm)
    positions = coordinates @ world_to_voxel[:3, :3].T + world_to_voxel[:3, 3]
    indices = np.floor(positions + 0.5).astype(int)
    is_inside = ((indices >= 0) & (indices < label_volume.shape)).all(axis=1)
    labels = np.zeros(len(coordinates), dtype=int)
    labels[is_inside] = label_volume[tuple(indices[is_inside].T)]
    return labels
