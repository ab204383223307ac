"""Scalar summaries of diffusion tensors."""

import numpy as np
from numpy.typing import ArrayLike

from geomstats_msvm._typing import Array


def mean_diffusivity(tensors: ArrayLike) -> Array:
    """Compute the mean of each tensor's eigenvalues, tr(D) / 3.

    Parameters
    ----------
    tensors : array-like, shape=[..., 3, 3]
        Diffusion tensors.

    Returns
    -------
    diffusivity : array, shape=[...]
        Mean diffusivity, in the tensors' units.

    Examples
    --------
    >>> float(mean_diffusivity(np.diag([4.0, 1.0, 1.0])))
    2.0
    """
    return np.einsum("...ii", _validate_tensors(tensors)) / 3


def axial_diffusivity(tensors: ArrayLike) -> Array:
    """Compute each tensor's largest eigenvalue λ₁, the diffusivity along the fibres.

    Shapes and units are as for `mean_diffusivity`. Non-finite tensors give NaN.

    Examples
    --------
    >>> float(axial_diffusivity(np.diag([1.0, 4.0, 2.0])))
    4.0
    """
    return _compute_eigenvalues(tensors)[..., 2]


def radial_diffusivity(tensors: ArrayLike) -> Array:
    """Compute (λ₂ + λ₃) / 2 for each tensor, the diffusivity across the fibres.

    Shapes and units are as for `mean_diffusivity`. Non-finite tensors give NaN.

    Examples
    --------
    >>> float(radial_diffusivity(np.diag([1.0, 4.0, 2.0])))
    1.5
    """
    return _compute_eigenvalues(tensors)[..., :2].mean(axis=-1)


def fractional_anisotropy(tensors: ArrayLike) -> Array:
    r"""Compute each tensor's fractional anisotropy (FA).

    .. math::

        \mathrm{FA} = \sqrt{3/2}\, \|D - \tfrac13 \mathrm{tr}(D) I\|_F / \|D\|_F

    It ranges from 0, for an isotropic or zero tensor, to 1, for a tensor of rank 1.
    With a negative eigenvalue it can exceed 1, as it does in MRtrix. Shapes are as for
    `mean_diffusivity`.

    Examples
    --------
    >>> fractional_anisotropy([np.eye(3), np.diag([4.0, 1.0, 1.0])]).round(3)
    array([0.   , 0.707])
    """
    tensors = _validate_tensors(tensors)
    deviatoric_parts = tensors - mean_diffusivity(tensors)[..., None, None] * np.eye(3)
    squared_deviations = np.einsum("...ij,...ij", deviatoric_parts, deviatoric_parts)
    squared_norms = np.einsum("...ij,...ij", tensors, tensors)
    denominators = np.where(squared_norms == 0, 1, squared_norms)
    return np.sqrt(1.5 * squared_deviations / denominators)


def compute_determinants(tensors: Array) -> Array:
    """Compute determinants of symmetric matrices, shape=[..., 3, 3], in closed form.

    This avoids one LAPACK call for each matrix.
    """
    xx, xy, xz = tensors[..., 0, 0], tensors[..., 0, 1], tensors[..., 0, 2]
    yy, yz, zz = tensors[..., 1, 1], tensors[..., 1, 2], tensors[..., 2, 2]
    return xx * (yy * zz - yz**2) - xy * (xy * zz - 2 * yz * xz) - yy * xz**2


def is_positive_definite(tensors: Array) -> Array:
    """Apply Sylvester's criterion to symmetric 3×3 matrices; NaN gives False."""
    xx, xy, yy = tensors[..., 0, 0], tensors[..., 0, 1], tensors[..., 1, 1]
    with np.errstate(invalid="ignore", over="ignore"):
        return (xx > 0) & (xx * yy > xy**2) & (compute_determinants(tensors) > 0)


def _compute_eigenvalues(tensors: ArrayLike) -> Array:
    """Compute ascending eigenvalues, shape=[..., 3]; NaN for a non-finite tensor."""
    tensors = _validate_tensors(tensors)
    is_finite = np.all(np.isfinite(tensors), axis=(-2, -1), keepdims=True)
    eigenvalues = np.linalg.eigvalsh(np.where(is_finite, tensors, 0))
    return np.where(is_finite[..., 0], eigenvalues, np.nan)


def _validate_tensors(tensors: ArrayLike) -> Array:
    """Return `tensors` as floats of shape [..., 3, 3]."""
    tensors = np.asarray(tensors, dtype=float)
    if tensors.shape[-2:] != (3, 3):
        raise ValueError(
            f"tensors must have shape (..., 3, 3), but has shape {tensors.shape}."
        )
    return tensors
