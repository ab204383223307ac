"""The values that ``"auto"`` and ``"scale"`` stand for."""

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.numerics.manifold.geometry_kernels.base import dot

# C="scale" is this number over the total variance.
_SCALE_C_NUMERATOR = 10.0
# The floor on the squared distance between class means, as a fraction of the variance.
_MIN_SEPARATION_FRACTION = 1e-6
# A variance under this fraction of the mean squared norm is rounding error.
_ZERO_VARIANCE_RTOL = 1e-14
# tol="auto" for a single subproblem.
_JOINT_TOL = 1e-5
# tol="auto" for each of the many subproblems of one-vs-one. A solver's last steps move
# both control points parallel to their boundary, which hardly changes a decision.
_ONE_VS_ONE_TOL = 1e-3


def resolve_switch(option: bool | int | str, debias: bool) -> bool:
    """Return whether an option is on. ``"auto"`` follows `debias`.

    So ``debias=False`` alone turns off every extension of the published method.
    """
    return debias if option == "auto" else bool(option)


def get_fixed_factor_count(select_factors: int | str) -> int | None:
    """Return `select_factors` if it is a number of factors, or None if a switch."""
    is_switch = isinstance(select_factors, str | bool | np.bool_)
    return None if is_switch else int(select_factors)


def resolve_tol(tol: float | str, is_joint: bool) -> float:
    """Return the tolerance of the solvers that move control points."""
    if tol == "auto":
        return _JOINT_TOL if is_joint else _ONE_VS_ONE_TOL
    return float(tol)


def compute_total_variance(features: Array, weights: Array) -> float:
    """Return the rows' mean squared distance from their mean, or 1 if it is zero."""
    normalised_weights = weights / weights.sum()
    mean_vector = normalised_weights @ features
    mean_squared_norm = normalised_weights @ dot(features, features)
    variance = float(mean_squared_norm - mean_vector @ mean_vector)
    return variance if variance > _ZERO_VARIANCE_RTOL * mean_squared_norm else 1.0


def compute_scale_C(features: Array, weights: Array) -> float:
    """Return the value of ``C="scale"``."""
    return _SCALE_C_NUMERATOR / compute_total_variance(features, weights)


def resolve_margin(
    margin: float | str,
    *,
    squared_separation: float,
    total_variance: float,
    weight_norm: float,
) -> float:
    """Return the numerical value of the `margin` parameter, a squared distance.

    Parameters
    ----------
    margin : float, "auto" or "scale"
    squared_separation : float
        The mean squared distance between class means.
    total_variance : float
    weight_norm : float
        The norm |w| of the linear solution in the tangent space.
    """
    if not isinstance(margin, str):
        return float(margin)
    scale_margin = max(squared_separation, _MIN_SEPARATION_FRACTION * total_variance)
    if margin == "scale":
        return scale_margin
    # In flat space the control points are margin * |w| / 2 apart. Choose the margin
    # that matches the distance between class means: a larger one exaggerates the
    # classes, and with a smaller one the shrinkage outweighs the loss. For |w| near 0,
    # bound it so that the margin spans one standard deviation of the data.
    max_margin = max(scale_margin, 2 * np.sqrt(scale_margin * total_variance))
    separation_ratio = weight_norm * max_margin / (2 * np.sqrt(scale_margin))
    return float(max_margin / max(1.0, separation_ratio))


def compute_max_squared_displacements(
    class_variances: Array, *, squared_separation: float, total_variance: float
) -> Array:
    """Return the bound of ``margin="auto"`` on d²(control point, its class mean)."""
    return (
        class_variances
        + squared_separation / 2
        + _MIN_SEPARATION_FRACTION * total_variance
    )
