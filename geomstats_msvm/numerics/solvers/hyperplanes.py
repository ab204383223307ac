"""The linear SVM and DWD in Euclidean space."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import helmert

from geomstats_msvm._typing import Array
from geomstats_msvm.numerics.solvers.convex import ConvexSolution, minimize_convex
from geomstats_msvm.numerics.solvers.losses import Loss
from geomstats_msvm.numerics.solvers.margins import (
    MarginIndex,
    MarginMatrix,
    make_margin_matrix,
)

# The intercept is the coefficient of a constant feature, whose square is this multiple
# of the features' variance. The Newton system then hardly damps the intercept's steps.
_INTERCEPT_SCALE = 1e3
# A margin whose slope is within this of 1 lies on the linear piece of the loss.
_UNIT_SLOPE_ATOL = 1e-6
# Normal vectors that change a typical score by less than this are rounding error.
_SCORE_ATOL = 1e-12


class Hyperplanes(NamedTuple):
    """A linear classifier, with the class scores ``normals @ x + intercepts``."""

    #: The normal vectors, [n_classes, dim], which sum to zero over the classes.
    normals: Array
    #: The intercepts, [n_classes], which sum to zero.
    intercepts: Array
    solution: ConvexSolution

    @property
    def weight_norm(self) -> float:
        """The root mean squared distance between two classes' normal vectors.

        With two classes, this is the norm of the usual weight vector w.
        """
        n_classes = len(self.normals)
        sum_of_squares = np.vdot(self.normals, self.normals)
        return float(np.sqrt(2 * sum_of_squares / (n_classes - 1)))


def fit_hyperplanes(
    features: Array,
    margin_index: MarginIndex,
    loss: Loss,
    costs: Array,
    initial_slopes: Array | None = None,
    tol: float = 1e-7,
) -> Hyperplanes:
    """Minimise ``Σ |wₐ|² + Σ costs · V(margins)`` over normals wₐ and intercepts.

    With two classes the first term is the usual ½|w|², for w = w₁ − w₀. More classes
    share one problem, as in Weston and Watkins (1999), Support vector machines for
    multi-class pattern recognition.

    Parameters
    ----------
    features : ndarray, shape=[n_samples, dim]
    margin_index : MarginIndex
        The samples' classes.
    loss, costs, initial_slopes, tol
        See `minimize_convex`.
    """
    n_samples, dim = features.shape
    is_binary = margin_index.n_classes == 2

    # Centre the features, and append a constant feature for the intercept.
    feature_means = features.mean(axis=0)
    design_matrix = np.zeros((n_samples, dim + 1))
    np.subtract(features, feature_means, out=design_matrix[:, :dim])
    variance = float(np.vdot(design_matrix, design_matrix)) / n_samples or 1.0
    constant_feature = np.sqrt(_INTERCEPT_SCALE * max(variance, 1 / costs.sum()))
    design_matrix[:, dim] = constant_feature

    class_basis = _make_zero_sum_basis(margin_index.n_classes)
    if is_binary:
        # Each sample has one margin, so the matrix is built in place, with no copy.
        true_basis = class_basis[margin_index.true_classes]
        design_matrix *= true_basis - class_basis[margin_index.competing_classes]
        matrix = MarginMatrix(design_matrix, squared_row_norm=variance / 2)
    else:
        matrix = make_margin_matrix(
            design_matrix[None], class_basis, margin_index, variance
        )

    penalty_mask = np.ones(matrix.n_coefficients)
    penalty_mask[dim :: dim + 1] = 0.0
    solution = minimize_convex(
        matrix,
        loss,
        costs,
        initial_coefficients=np.zeros(matrix.n_coefficients),
        initial_margins=np.zeros(matrix.n_margins),
        initial_slopes=initial_slopes,
        penalty_mask=penalty_mask,
        tol=tol,
    )

    class_coefficients = class_basis @ solution.coefficients.reshape(-1, dim + 1)
    normals = class_coefficients[:, :dim]
    if np.vdot(normals, normals) * variance < _SCORE_ATOL**2:
        normals[:] = 0.0
    intercepts = constant_feature * class_coefficients[:, dim] - normals @ feature_means
    if is_binary:
        shift = _compute_intercept_shift(solution, margin_index.labels, loss.knot)
        intercepts += (-shift / 2, shift / 2)
    return Hyperplanes(normals=normals, intercepts=intercepts, solution=solution)


@cache
def _make_zero_sum_basis(n_classes: int) -> Array:
    """Return orthogonal columns that sum to zero, [n_classes, n_classes - 1].

    Their squared norm is ½, so that the solver's penalty ½|z|² equals Σ |wₐ|².
    """
    return helmert(n_classes).T / np.sqrt(2)


def _compute_intercept_shift(
    solution: ConvexSolution, labels: Array, knot: float
) -> float:
    """Compute the shift of a binary intercept to the middle of its optimal interval.

    If every margin lies on a linear piece of the loss, the objective is constant until
    some margin reaches the knot. Otherwise the intercept is unique, and the shift is 0.
    """
    has_unit_slope = solution.slopes > 1 - _UNIT_SLOPE_ATOL
    if not np.all(has_unit_slope | (solution.slopes == 0)):
        return 0.0
    is_positive_class = labels == 1
    excess_margins = solution.margins - knot
    shifts_to_knot = np.where(is_positive_class, -excess_margins, excess_margins)
    is_upper_bound = has_unit_slope == is_positive_class
    if is_upper_bound.all() or not is_upper_bound.any():
        return 0.0
    max_shift = shifts_to_knot[is_upper_bound].min()
    min_shift = shifts_to_knot[~is_upper_bound].max()
    return (max_shift + min_shift) / 2
