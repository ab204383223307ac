"""Determine the dimension of coordinates that a file stores without naming the axes.

Each row lists the axes of every landmark in turn, so 18 numbers can be 9 landmarks in
2-D or 6 in 3-D.
"""

import numpy as np

from geomstats_msvm._coordinate_columns import MIN_LANDMARKS
from geomstats_msvm._typing import Array

#: The dimensions that landmarks can have.
DIMENSIONS = (2, 3)

# The relative error that rounding to three or four significant digits can cause.
_ROUNDING_RTOL = 2e-3
# A dimension is ruled out if its error is this many times that of the other.
_MIN_ERROR_RATIO = 20
# Smaller errors are floating-point noise, whose ratio has no meaning.
_NOISE_RTOL = 1e-9


def infer_dimension(rows: Array, centroid_sizes: Array | None = None) -> int | None:
    """Return the only dimension in which the rows are centred or have the stated sizes.

    Parameters
    ----------
    rows : ndarray, shape=[n_specimens, n_coordinates]
    centroid_sizes : ndarray, shape=[n_specimens], optional

    Returns
    -------
    dim : int or None
        None if the values do not determine the dimension.
    """
    centring_errors = {}
    size_errors = {}
    for dim in _list_possible_dimensions(rows.shape[1]):
        landmarks = rows.reshape(len(rows), -1, dim)
        centroids = landmarks.mean(axis=1, keepdims=True)
        sizes = np.linalg.norm(landmarks - centroids, axis=(1, 2))
        centroid_norms = np.linalg.norm(centroids, axis=(1, 2))
        landmark_radii = sizes / np.sqrt(landmarks.shape[1])
        centring_errors[dim] = _compute_median_ratio(centroid_norms, landmark_radii)
        if centroid_sizes is not None:
            size_errors[dim] = _compute_median_ratio(abs(sizes - centroid_sizes), sizes)
    return _select_dimension(centring_errors) or _select_dimension(size_errors)


def resolve_dimension(
    n_coordinates: int, inferred_dim: int | None, requested_dim: int | None
) -> int:
    """Return the dimension that the values, the user or the count determines.

    The caller of the reader checks that the result equals ``requested_dim``.
    """
    if inferred_dim is not None:
        return inferred_dim
    if requested_dim is not None:
        if n_coordinates % requested_dim != 0:
            raise ValueError(
                f"dim={requested_dim}, but a specimen has {n_coordinates} coordinates, "
                f"which is not a multiple of {requested_dim}."
            )
        return requested_dim

    possible_dims = _list_possible_dimensions(n_coordinates)
    if not possible_dims:
        raise ValueError(
            f"a row of length {n_coordinates} cannot be the coordinates of "
            f"{MIN_LANDMARKS} or more landmarks in 2-D or 3-D."
        )
    if len(possible_dims) > 1:
        raise ValueError(
            f"the {n_coordinates} coordinates of a specimen may be "
            f"{n_coordinates // 2} landmarks in 2-D or {n_coordinates // 3} in 3-D. "
            "Pass dim=2 or dim=3."
        )
    return possible_dims[0]


def _list_possible_dimensions(n_coordinates: int) -> list[int]:
    """List the dimensions in which the coordinates form enough whole landmarks."""
    return [
        dim
        for dim in DIMENSIONS
        if n_coordinates % dim == 0 and n_coordinates >= MIN_LANDMARKS * dim
    ]


def _compute_median_ratio(errors: Array, scales: Array) -> float:
    """Compute the median relative error of the complete specimens, or infinity."""
    is_valid = np.isfinite(errors) & (scales > 0)
    if not is_valid.any():
        return np.inf
    return float(np.median(errors[is_valid] / scales[is_valid]))


def _select_dimension(error_by_dim: dict[int, float]) -> int | None:
    """Return the dimension whose error is only rounding, if the other's is not."""
    for dim, error in error_by_dim.items():
        threshold = _MIN_ERROR_RATIO * max(error, _NOISE_RTOL)
        other_errors = [error_by_dim[other] for other in error_by_dim if other != dim]
        if error < _ROUNDING_RTOL and min(other_errors, default=np.inf) > threshold:
            return dim
    return None
