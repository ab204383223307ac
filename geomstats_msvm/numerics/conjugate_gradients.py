"""Conjugate gradients for a batch of systems, which SciPy's solver does not support."""

from collections.abc import Callable

import numpy as np

from geomstats_msvm._typing import Array

# Added to denominators, so that a system that is already solved does not divide by 0.
_SMALLEST_FLOAT = np.finfo(float).tiny


def solve_conjugate_gradients(
    matvec: Callable[[Array], Array],
    right_hand_sides: Array,
    squared_residual_tol: Array | float,
    max_iter: int = 50,
) -> Array:
    """Solve positive definite systems by the method of Hestenes and Stiefel (1952).

    Parameters
    ----------
    matvec : callable
        Multiplies each row of an array of shape [n_systems, dim] by that system's
        matrix.
    right_hand_sides : ndarray, shape=[n_systems, dim]
    squared_residual_tol : float or ndarray, shape=[n_systems]
        The iteration stops when no squared residual norm exceeds this.
    max_iter : int
        The maximum number of iterations.

    Returns
    -------
    solutions : ndarray, shape=[n_systems, dim]
    """
    solutions = np.zeros_like(right_hand_sides)
    residuals = right_hand_sides
    directions = right_hand_sides
    squared_norms = np.vecdot(residuals, residuals) + _SMALLEST_FLOAT
    for _ in range(max_iter):
        mapped_directions = matvec(directions)
        curvatures = np.vecdot(directions, mapped_directions) + _SMALLEST_FLOAT
        step_sizes = (squared_norms / curvatures)[:, None]
        solutions = solutions + step_sizes * directions
        residuals = residuals - step_sizes * mapped_directions

        previous_squared_norms = squared_norms
        squared_norms = np.vecdot(residuals, residuals) + _SMALLEST_FLOAT
        if np.all(squared_norms <= squared_residual_tol):
            break
        norm_ratios = (squared_norms / previous_squared_norms)[:, None]
        directions = residuals + norm_ratios * directions
    return solutions
