"""The convex problem inside every SVM and DWD fit, for any loss.

Newton's method with a line search solves the primal problem (Chapelle, 2007, Training
a support vector machine in the primal). A kink in the loss is smoothed, and the method
of multipliers removes the error of the smoothing (Bertsekas, 1982, Constrained
Optimization and Lagrange Multiplier Methods, chapter 3).
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.numerics.solvers.losses import Loss, LossDerivatives
from geomstats_msvm.numerics.solvers.margins import MarginMatrix

# Ordinary problems take under 30 steps. A huge C on overlapping classes takes hundreds.
_MAX_NEWTON_STEPS = 1000
# The initial smoothing width, as a fraction of one sample's influence on its margin.
# A large width needs few Newton steps, and a small one makes the multipliers converge.
_INITIAL_WIDTH_FRACTION = 1 / 30
# The width is divided by this after each update of the multipliers.
_WIDTH_DIVISOR = 4
# A warm start has nearly the right multipliers, so its width is divided by this.
_WARM_START_WIDTH_DIVISOR = 10
# A squared Newton decrement below this fraction of the total cost is rounding error.
_DECREMENT_RTOL = 1e-24

_MAX_LINE_SEARCH_STEPS = 60
# The strong Wolfe condition: the derivative must shrink to this fraction of its start.
_WOLFE_FRACTION = 0.05
# A derivative below this fraction of its start has not passed the minimum.
_DERIVATIVE_RTOL = 1e-9
# The minimum is near if curvature × step size is this fraction of the first derivative.
_MIN_CURVATURE_FRACTION = 0.2
# A derivative below this fraction of the penalty's derivative is cancellation error.
_CANCELLATION_RTOL = 1e-14
# One iteration of the line search multiplies the step size by at most this.
_MAX_STEP_GROWTH = 100
# The step size is divided by this until the line search has a positive lower bound.
_BACKTRACKING_DIVISOR = 8

type _DerivativeFunction = Callable[[Array], LossDerivatives]


class ConvexSolution(NamedTuple):
    """The result of `minimize_convex`."""

    #: The minimiser z, [n_coefficients].
    coefficients: Array
    objective: float
    #: The total number of Newton steps.
    n_iter: int
    converged: bool
    #: The margins at the minimiser, [n_margins].
    margins: Array
    #: −V′ at those margins, [n_margins]. Times the costs, these are the dual variables.
    slopes: Array


def minimize_convex(
    matrix: MarginMatrix,
    loss: Loss,
    costs: Array,
    *,
    initial_coefficients: Array,
    initial_margins: Array,
    initial_slopes: Array | None = None,
    penalty_mask: Array | float = 1.0,
    tol: float = 1e-7,
) -> ConvexSolution:
    """Minimise ``½|z|² + Σ costs · V(m₀ + A (z − z₀))`` over the coefficients z.

    Each outer iteration minimises the objective with the kink of V smoothed. It then
    takes the resulting slopes as the multipliers, and reduces the smoothing width. A
    differentiable V needs one outer iteration.

    Parameters
    ----------
    matrix : MarginMatrix
        A, of shape [n_margins, n_coefficients].
    loss : Loss
        V.
    costs : ndarray, shape=[n_margins]
        The weight of each margin's loss.
    initial_coefficients : ndarray, shape=[n_coefficients]
        z₀.
    initial_margins : ndarray, shape=[n_margins]
        m₀, the margins at z₀.
    initial_slopes : ndarray, shape=[n_margins], optional
        The slopes at the solution of a similar problem, as a warm start.
    penalty_mask : float or ndarray, shape=[n_coefficients]
        1 for the coefficients that ``|z|²`` includes, and 0 for intercepts.
    tol : float
        The tolerance on z, relative to its norm.
    """
    # How far the loss of one sample can move that sample's margin.
    self_influence = float(costs.mean()) * matrix.squared_row_norm
    smoothing_width = max(1.0, self_influence * _INITIAL_WIDTH_FRACTION)
    if initial_slopes is None:
        initial_slopes = np.zeros(len(costs))
    else:
        smoothing_width /= _WARM_START_WIDTH_DIVISOR

    solver = _NewtonSolver(
        matrix=matrix,
        costs=costs,
        penalty_mask=penalty_mask,
        tol=tol,
        coefficients=initial_coefficients,
        margins=initial_margins,
    )
    margin_tol = tol / 10
    slopes = initial_slopes
    converged = False
    while not converged and solver.n_iter < _MAX_NEWTON_STEPS:
        compute_derivatives = partial(
            loss.compute_derivatives,
            multipliers=slopes,
            smoothing_width=smoothing_width,
        )
        slopes, is_minimum = solver.minimize_smoothed(compute_derivatives, loss.knot)

        # The smoothing has no effect once another update would not change the slopes.
        updated = loss.compute_derivatives(solver.margins, slopes, smoothing_width)
        margin_error = np.abs(updated.slopes - slopes).max() * smoothing_width
        converged = bool(is_minimum and margin_error <= margin_tol)
        smoothing_width /= _WIDTH_DIVISOR

    # Under large costs, the margins' remaining error would dominate the objective.
    losses = loss.compute_values(solver.margins + margin_tol)
    penalty = (penalty_mask * solver.coefficients) @ solver.coefficients / 2
    return ConvexSolution(
        coefficients=solver.coefficients,
        objective=float(penalty + costs @ losses),
        n_iter=solver.n_iter,
        converged=converged,
        margins=solver.margins,
        slopes=slopes,
    )


class _NewtonSolver:
    """Newton's method, which keeps its iterate from one smoothed loss to the next.

    The parameters are those of `minimize_convex`.
    """

    def __init__(
        self,
        matrix: MarginMatrix,
        costs: Array,
        penalty_mask: Array | float,
        tol: float,
        coefficients: Array,
        margins: Array,
    ) -> None:
        self._matrix = matrix
        self._costs = costs
        self._penalty_mask = penalty_mask
        self._tol = tol
        self.coefficients = coefficients
        self.margins = margins
        self.n_iter = 0
        # A smaller decrement is rounding error, or moves no margin by tol / 100.
        self._negligible_decrement = (
            _DECREMENT_RTOL * costs.sum() + (tol / 100) ** 2 / matrix.squared_row_norm
        )

    def minimize_smoothed(
        self, compute_derivatives: _DerivativeFunction, knot: float
    ) -> tuple[Array, bool]:
        """Step to the minimum. Return the slopes there, and whether it was reached."""
        matrix = self._matrix
        costs = self._costs
        slopes, curvatures = compute_derivatives(self.margins)
        # Margins that were at the kink will most likely return to it.
        knot_curvatures = compute_derivatives(np.asarray(knot)).curvatures
        curvatures = np.maximum(curvatures, knot_curvatures)

        while self.n_iter < _MAX_NEWTON_STEPS:
            self.n_iter += 1
            penalty_gradient = self._penalty_mask * self.coefficients
            antigradient = matrix.multiply_transpose(costs * slopes) - penalty_gradient
            step = matrix.solve_newton_system(costs * curvatures, antigradient)
            # The squared Newton decrement, which is twice the predicted decrease.
            decrement = float(antigradient @ step)
            if decrement <= self._negligible_decrement and self.n_iter > 1:
                # A line search along rounding error would drift on a flat objective.
                return slopes, True

            margin_step = matrix.multiply(step)
            predicted_slopes = slopes - curvatures * margin_step
            step_size, derivatives = _search_step_size(
                compute_derivatives,
                margins=self.margins,
                margin_step=margin_step,
                costs=costs,
                penalty_derivative=float(penalty_gradient @ step),
                penalty_curvature=float((self._penalty_mask * step) @ step),
                decrement=decrement,
            )
            slopes, curvatures = derivatives
            self.coefficients = self.coefficients + step_size * step
            self.margins = self.margins + step_size * margin_step

            squared_tol = self._tol**2 * (penalty_gradient @ penalty_gradient)
            if decrement <= squared_tol:
                return slopes, True
            # A full, exact step is the last if the slopes changed as it predicted.
            if step_size == 1 and matrix.uses_direct_solver:
                slope_errors = slopes - predicted_slopes
                if self._estimate_squared_error(step, slope_errors) <= squared_tol:
                    return slopes, True
        return slopes, False

    def _estimate_squared_error(self, step: Array, slope_errors: Array) -> float:
        """Estimate the squared error of the coefficients after a full Newton step."""
        dual_errors = self._costs * slope_errors
        loss_error = self._matrix.squared_row_norm * (dual_errors @ dual_errors)
        # The Newton system damps the intercepts, although they have no penalty.
        intercept_error = ((1 - self._penalty_mask) * step) @ step
        return loss_error + intercept_error


def _search_step_size(
    compute_derivatives: _DerivativeFunction,
    *,
    margins: Array,
    margin_step: Array,
    costs: Array,
    penalty_derivative: float,
    penalty_curvature: float,
    decrement: float,
) -> tuple[float, LossDerivatives]:
    """Return a step size near the minimum along a step, and the derivatives there.

    This is Newton's method on the step size, safeguarded by a bracket. A full step
    changes the margins by `margin_step`. At step size 0, the penalty has the
    derivatives `penalty_derivative` and `penalty_curvature` along the step, and the
    whole objective has the derivative ``-decrement``.
    """
    weighted_step = costs * margin_step
    weighted_squared_step = weighted_step * margin_step
    is_rounding_error = decrement <= _CANCELLATION_RTOL * abs(penalty_derivative)
    lower_bound, upper_bound = 0.0, np.inf
    next_step_size = 1.0
    for _ in range(_MAX_LINE_SEARCH_STEPS):
        step_size = next_step_size
        derivatives = compute_derivatives(margins + step_size * margin_step)
        loss_derivative = -float(weighted_step @ derivatives.slopes)
        loss_curvature = float(weighted_squared_step @ derivatives.curvatures)
        derivative = (
            penalty_derivative + step_size * penalty_curvature + loss_derivative
        )
        curvature = penalty_curvature + loss_curvature

        meets_wolfe_condition = abs(derivative) <= _WOLFE_FRACTION * decrement
        # On a linear piece, a small positive derivative may be far past the minimum.
        is_near_minimum = (
            derivative <= _DERIVATIVE_RTOL * decrement
            or curvature * step_size >= _MIN_CURVATURE_FRACTION * decrement
        )
        if is_rounding_error or (meets_wolfe_condition and is_near_minimum):
            break

        if derivative < 0:
            lower_bound = step_size
        else:
            upper_bound = step_size
        next_step_size = step_size - derivative / curvature if curvature > 0 else np.inf
        max_step_size = min(upper_bound, _MAX_STEP_GROWTH * step_size)
        if not lower_bound < next_step_size < max_step_size:
            next_step_size = _bisect_bracket(lower_bound, upper_bound)
    return step_size, derivatives


def _bisect_bracket(lower_bound: float, upper_bound: float) -> float:
    """Bisect on a logarithmic scale, as a bracket can span many powers of ten."""
    if lower_bound == 0:
        return upper_bound / _BACKTRACKING_DIVISOR
    return min(np.sqrt(lower_bound * upper_bound), _MAX_STEP_GROWTH * lower_bound)
