"""The thin-plate spline: the map of least bending energy that matches landmarks."""

import numpy as np
from scipy.interpolate import RBFInterpolator

from geomstats_msvm._typing import Array

# An axis with a smaller singular value, relative to the largest, holds only the
# rounding error of a text file. The landmarks are then coplanar or collinear.
_SINGULAR_VALUE_RTOL = 1e-4


def compute_spanned_axes(landmarks: Array) -> Array:
    """Compute the principal axes that landmarks span, shape=[rank, dim]."""
    centred_landmarks = landmarks - landmarks.mean(axis=0)
    _, singular_values, axes = np.linalg.svd(centred_landmarks, full_matrices=False)
    return axes[singular_values > _SINGULAR_VALUE_RTOL * singular_values[0]]


def evaluate_thin_plate_spline(
    source: Array, target: Array, points: Array, smoothing: float = 1e-8
) -> Array:
    """Map points by the thin-plate spline that maps `source` to `target`.

    The kernel is r² log r in 2-D and -r in 3-D. See Bookstein (1989), Principal warps,
    IEEE Transactions on Pattern Analysis and Machine Intelligence 11.

    Parameters
    ----------
    source : ndarray, shape=[n_landmarks, dim]
        If it lies in a plane or on a line, `points` are first projected onto that.
    target : ndarray, shape=[n_landmarks, ...]
        Further axes may hold many specimens, which share one factorisation.
    points : ndarray, shape=[n_points, dim]
    smoothing : float
        The weight of bending energy against residuals, for a source of size 1. The
        default only allows landmarks to coincide, as where a curve starts on one.

    Returns
    -------
    mapped_points : ndarray, shape=[n_points, ...]
    """
    centroid = source.mean(axis=0)
    centred_source = source - centroid
    projection = compute_spanned_axes(source).T / np.linalg.norm(centred_source)
    rank = projection.shape[1]
    spline = RBFInterpolator(
        centred_source @ projection,
        target,
        smoothing=smoothing,
        kernel="linear" if rank == 3 else "thin_plate_spline",
        degree=1,
    )
    return spline((points - centroid) @ projection)
