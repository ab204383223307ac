"""Reconstruct tensors from the eigenvalue and eigenvector files of FSL's ``dtifit``.

The six files of a subject end in ``_L1`` to ``_L3`` and ``_V1`` to ``_V3``.
"""

import re
from pathlib import Path

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.voxel_grid import VoxelGrid
from geomstats_msvm.io.tensors.components import (
    convert_to_components,
    has_nonzero_component,
)
from geomstats_msvm.io.tensors.nifti import read_volume

_L1_FILE_PATTERN = re.compile(r".*_L1\.(?i:nii|nii\.gz)")
# Stored eigenvectors are orthonormal to about 1e-6, and interpolated ones to about 0.1.
_ORTHONORMALITY_ATOL = 0.01


def is_l1_file(path: Path) -> bool:
    """Return whether ``path`` has the name of FSL's file of first eigenvalues."""
    return _L1_FILE_PATTERN.fullmatch(path.name) is not None


def read_eigen_files(l1_path: Path, grid: VoxelGrid) -> Array:
    """Return the tensors Σ L V Vᵀ as components in FSL's order, [nx, ny, nz, 6].

    ``grid`` is the grid of ``l1_path``. A voxel without a fit is zero, and one whose
    eigenvectors are not orthonormal is NaN.
    """
    eigenvalue_volume = np.concatenate(
        [_read_sibling(l1_path, tag, grid, n_volumes=1) for tag in ("L1", "L2", "L3")],
        axis=-1,
    )
    is_fitted = has_nonzero_component(eigenvalue_volume)
    # Each row of a voxel's 3 × 3 matrix is one eigenvector.
    eigenvectors = np.stack(
        [
            _read_sibling(l1_path, tag, grid, n_volumes=3)[is_fitted]
            for tag in ("V1", "V2", "V3")
        ],
        axis=1,
    ).astype(float)
    eigenvector_columns = eigenvectors.swapaxes(1, 2)

    with np.errstate(invalid="ignore"):
        orthonormality_errors = np.abs(
            eigenvectors @ eigenvector_columns - np.eye(3)
        ).max(axis=(1, 2))
        eigenvalues = eigenvalue_volume[is_fitted]
        tensors = eigenvector_columns @ (eigenvalues[..., None] * eigenvectors)
    is_orthonormal = orthonormality_errors < _ORTHONORMALITY_ATOL
    if is_orthonormal.sum() < len(is_orthonormal) / 2:
        raise ValueError(
            f"The eigenvectors beside {l1_path} are not orthonormal, as happens when "
            "they are interpolated. Register the tensors, not their eigenvectors."
        )
    tensors[~is_orthonormal] = np.nan

    fitted_grid = VoxelGrid(is_fitted, grid.affine)
    return fitted_grid.to_volume(convert_to_components(tensors, "fsl"), background=0)


def _read_sibling(l1_path: Path, tag: str, grid: VoxelGrid, n_volumes: int) -> Array:
    """Read the file that has ``tag`` instead of "L1", as [nx, ny, nz, n_volumes]."""
    prefix, _, extension = l1_path.name.rpartition("L1")
    sibling_path = l1_path.with_name(prefix + tag + extension)
    volume = read_volume(sibling_path, str(sibling_path))
    volume.grid.check_same_grid(grid, str(sibling_path), str(l1_path))
    if volume.values.size != n_volumes * grid.mask.size:
        raise ValueError(
            f"{sibling_path} must contain {n_volumes} volume(s), but has shape "
            f"{volume.values.shape}."
        )
    return volume.values.reshape((*grid.mask.shape, n_volumes))
