"""The solver of `ManifoldSVM` and `ManifoldDWD`, which works on the manifold itself.

For K classes with means Mₐ, the margin scale k and the shrinkage ν, the control points
cₐ minimise

    G = (2/K) Σ_{a<b} d²(cₐ, c_b) + ν Σₐ d²(cₐ, Mₐ) + (k²/2) Σ cost · V(m / k),

where the last sum is over the margins m = d²(c_b, x) − d²(cₐ, x) of each sample x of
class a against each other class b (Sen, 2008, Classification on Manifolds, eq. 3.34).
The first two terms are the *penalty*, and V is the loss.
The estimators' parameter for k is `margin`.

The algorithm is the prox-linear method (Lewis and Wright, 2016, A proximal method for
composite minimization). Each iteration computes the logarithm of every sample at every
control point, linearises the margins, keeps the loss exact, approximates the rest as in
Euclidean space, and minimises that convex model. The gradient is exact, so the
manifold's curvature affects only the rate of convergence.
"""

from typing import NamedTuple

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.numerics.manifold.geometry_kernels.base import dot
from geomstats_msvm.numerics.manifold.mean import approximate_mean
from geomstats_msvm.numerics.manifold.tangent_space import CommonAxes, TangentSpace
from geomstats_msvm.numerics.solvers.acceleration import AndersonAccelerator
from geomstats_msvm.numerics.solvers.convex import minimize_convex
from geomstats_msvm.numerics.solvers.margins import make_margin_matrix
from geomstats_msvm.numerics.solvers.problem import (
    ControlPointProblem,
    ControlPointSolution,
    StopReason,
)
from geomstats_msvm.numerics.span import Span

# G may increase for this many undamped steps in a row, because the next full step
# usually corrects the previous one's linearisation error.
_MAX_INCREASES = 3
# The damping grows by this factor after a rejected step.
_DAMPING_GROWTH = 8
# The damping is divided by this after an accepted step.
_DAMPING_DECAY = 3
# The remaining error is estimated as this multiple of the expected next step.
_ERROR_SAFETY_FACTOR = 3
# The number of margins k that `minimize_near_means` tries.
_MAX_MARGIN_TRIALS = 5
# The relative rounding error of G.
_OBJECTIVE_RTOL = 1e-12
# The error that the convex solver leaves in a scaled margin m / k.
_MARGIN_ATOL = 1e-8
# Control points coincide if their squared distance is below this fraction of k.
_SEPARATION_RTOL = 1e-6
# A squared drift of the control points below this fraction of k is rounding error.
_DRIFT_RTOL = 1e-9
# Without shrinkage, the Hessian is singular along a common translation of the control
# points. This scales the lower bound on its eigenvalues.
_MIN_HESSIAN_EIGENVALUE = 0.05
# Where alignments jump, G has so many kinks that the steps do not shrink. It has then
# converged if this many iterations ...
_N_STALL_ITERATIONS = 5
# ... have together decreased it by less than this fraction.
_STALL_RTOL = 0.005


class MarginSearchResult(NamedTuple):
    """A solution, and the margin k with which it was found."""

    solution: ControlPointSolution
    margin: float


def minimize_near_means(
    problem: ControlPointProblem,
    shrinkage: float,
    margin: float,
    max_squared_dists: Array,
) -> MarginSearchResult:
    """Minimise G, halving `margin` until the control points stay near the class means.

    On a sphere, G can keep decreasing until the control points are opposite the data.
    `max_squared_dists`, of shape [n_classes], limits each control point's squared
    distance from its class mean. The last trial has no limit.
    """
    total_n_iter = 0
    for trial in range(1, _MAX_MARGIN_TRIALS + 1):
        trial_limits = max_squared_dists if trial < _MAX_MARGIN_TRIALS else np.inf
        solution = minimize_on_manifold(problem, shrinkage, margin, trial_limits)
        total_n_iter += solution.n_iter
        if solution.stop_reason is not StopReason.FAR_FROM_MEAN:
            break
        margin /= 2
    solution = solution._replace(n_iter=total_n_iter)
    return MarginSearchResult(solution=solution, margin=margin)


def minimize_on_manifold(
    problem: ControlPointProblem,
    shrinkage: float,
    margin: float,
    max_squared_dists: Array | float = np.inf,
) -> ControlPointSolution:
    """Find a local minimum of G, starting from the class means.

    Steps are damped as in the Levenberg-Marquardt method, extrapolated by Anderson
    acceleration, and limited to a trust radius. The solver stops early if a control
    point's squared distance from its class mean exceeds `max_squared_dists`.
    """
    model = _LocalModel(problem, shrinkage, margin)
    accelerator = AndersonAccelerator()
    points = problem.class_means
    best = ControlPointSolution(points=points, objective=np.inf, n_iter=0)
    damping = 0.0
    n_increases = 0
    trust_radius = 0.0
    previous_step_size = 0.0
    best_objectives = []

    for n_iter in range(1, problem.max_iter + 1):
        best_objectives.append(best.objective)
        if problem.operations.has_alignment_jumps and _has_stalled(best_objectives):
            return best._replace(n_iter=n_iter - 1)
        try:
            objective = model.evaluate_objective(points)
        except np.linalg.LinAlgError:
            if n_iter == 1:
                raise
            # The step led to numerically singular matrices. Reject it at once.
            objective = np.inf
            n_increases = _MAX_INCREASES
        problem.on_iteration()

        if objective <= best.objective + model.objective_tol:
            # Accept the points.
            if shrinkage == 0 and model.has_diverged():
                return best._replace(n_iter=n_iter, stop_reason=StopReason.DIVERGED)
            if np.any(model.squared_dists_to_means > max_squared_dists):
                stop_reason = StopReason.FAR_FROM_MEAN
                return best._replace(n_iter=n_iter, stop_reason=stop_reason)
            best = ControlPointSolution(
                points=points, objective=objective, n_iter=n_iter
            )
            damping /= _DAMPING_DECAY
            n_increases = 0
            # The model says nothing about a curved space beyond the extent of the data.
            trust_radius = max(trust_radius or model.data_radius, model.separation)
        elif damping < 1 and n_increases < _MAX_INCREASES:
            # Tolerate the increase, and continue from these points.
            n_increases += 1
        elif damping > max(previous_step_size / problem.tol, 1):
            # G increased after a step within the tolerance, so it has a kink here.
            return best._replace(n_iter=n_iter, stop_reason=StopReason.NOT_SMOOTH)
        else:
            # Return to the best points, and take a shorter step from there.
            points = best.points
            damping = _DAMPING_GROWTH * damping + 1
            n_increases = 0
            accelerator = AndersonAccelerator()
            continue

        step = model.compute_step(damping)
        # The length of the undamped step, relative to the control points' distance.
        step_size = np.linalg.norm(step.tangent_vecs) * (1 + damping) / model.separation
        remaining_error = step_size
        if n_iter > 2 and previous_step_size > 0:
            contraction = _ERROR_SAFETY_FACTOR * step_size / previous_step_size
            remaining_error = step_size * min(contraction, 1.0)
        previous_step_size = step_size
        if remaining_error <= problem.tol:
            return ControlPointSolution(
                points=model.move_points(step.tangent_vecs),
                objective=step.predicted_objective,
                n_iter=n_iter,
                stop_reason=StopReason.from_convex_solver(step.converged),
            )

        tangent_vecs = step.tangent_vecs
        # The first step is too long to help in extrapolating the later ones.
        if n_iter > 1:
            tangent_vecs = accelerator.accelerate_step(tangent_vecs)
        step_norm = float(np.linalg.norm(tangent_vecs))
        points = model.move_points(tangent_vecs * min(1.0, trust_radius / step_norm))
    return best._replace(n_iter=n_iter, stop_reason=StopReason.MAX_ITER_REACHED)


def _has_stalled(best_objectives: list[float]) -> bool:
    """Return whether the last iterations hardly decreased the best value of G."""
    if len(best_objectives) <= _N_STALL_ITERATIONS:
        return False
    earlier_objective = best_objectives[-1 - _N_STALL_ITERATIONS]
    return best_objectives[-1] > (1 - _STALL_RTOL) * earlier_objective


class _Step(NamedTuple):
    """The minimiser of the convex model."""

    #: The step of each control point in its own tangent space, [n_classes, dim].
    tangent_vecs: Array
    #: The model's value of G after the step.
    predicted_objective: float
    #: Whether the convex solver converged.
    converged: bool


class _LocalModel:
    """The objective G, and its convex model around the points last evaluated.

    G depends on the distances from each control point to the *targets*: the samples,
    the class means and the control points, in that order. `evaluate_objective`
    computes their logarithms, which the other methods use, and sets the attributes.

    Attributes
    ----------
    objective_tol : float
        The numerical error of G.
    separation : float
        The largest distance between two control points.
    data_radius : float
        The largest distance from a control point to a target.
    squared_dists_to_means : ndarray, shape=[n_classes]
        The squared distance from each control point to its class mean.
    """

    def __init__(
        self, problem: ControlPointProblem, shrinkage: float, margin: float
    ) -> None:
        self._problem = problem
        self._shrinkage = shrinkage
        self._margin_scale = margin
        # With common axes, coordinates at different control points are comparable.
        overall_mean = approximate_mean(problem.operations, problem.class_means)
        self._common_axes = CommonAxes(overall_mean)

        n_samples = len(problem.rows)
        n_classes = len(problem.class_means)
        n_targets = n_samples + 2 * n_classes
        self._sample_targets = slice(0, n_samples)
        self._mean_targets = slice(n_samples, n_samples + n_classes)
        self._point_targets = slice(n_samples + n_classes, n_targets)

        # The penalty's weight on each control point's squared distance to each target.
        self._penalty_weights = np.zeros((n_classes, n_targets))
        self._penalty_weights[:, self._mean_targets] = shrinkage * np.eye(n_classes)
        self._penalty_weights[:, self._point_targets] = 2 / n_classes

        dim = sum(problem.operations.count_tangent_coordinates(n_targets))
        self._logs = np.empty((n_classes, n_targets, dim))
        # The loss's slopes after the previous step, which warm-start the next one.
        self._slopes: Array | None = None

    def evaluate_objective(self, points: Array) -> float:
        """Compute G at `points`, [n_classes, row_length], and move the model there."""
        problem = self._problem
        means_and_points = np.concatenate([problem.class_means, points])
        # Each tangent space writes the logarithms of the targets into self._logs.
        self._tangent_spaces = [
            TangentSpace(
                problem.operations,
                point,
                problem.rows,
                means_and_points,
                common_axes=self._common_axes,
                out=logs,
            )
            for point, logs in zip(points, self._logs, strict=True)
        ]
        squared_dists = dot(self._logs, self._logs)
        self._sample_squared_dists = squared_dists[:, self._sample_targets]
        point_squared_dists = squared_dists[:, self._point_targets]

        margins = problem.margin_index.compute_margins(-self._sample_squared_dists.T)
        self._scaled_margins = margins / self._margin_scale
        losses = problem.loss.compute_values(self._scaled_margins)
        self._total_loss = problem.costs @ losses
        # The weights count each pair of control points twice, once from each end.
        double_counted = point_squared_dists.sum() / len(points)
        penalty = np.vdot(self._penalty_weights, squared_dists) - double_counted
        self._objective = float(penalty + self._margin_scale**2 / 2 * self._total_loss)

        solver_error = _MARGIN_ATOL * self._margin_scale**2 * problem.costs.max()
        self.objective_tol = _OBJECTIVE_RTOL * self._objective + solver_error
        min_squared_separation = _SEPARATION_RTOL * self._margin_scale
        self.separation = max(point_squared_dists.max(), min_squared_separation) ** 0.5
        self.data_radius = float(np.sqrt(squared_dists.max()))
        self.squared_dists_to_means = squared_dists[:, self._mean_targets].diagonal()
        return self._objective

    def compute_step(self, damping: float) -> _Step:
        """Minimise the convex model, with its Hessian multiplied by 1 + `damping`."""
        problem = self._problem
        n_classes, n_targets, dim = self._logs.shape
        # The step lies in the span of the logarithms, which may have fewer dimensions.
        span = Span(self._logs.reshape(-1, dim))
        logs = span.reduced_coordinates.reshape(n_classes, n_targets, -1)

        # Change variables to z, where step = step_scale · whitening @ (z − z₀). Up to a
        # constant, the model is then k²/2 times the objective of `minimize_convex`.
        # z₀, the initial coefficients, completes the square in the penalty.
        step_scale = self._margin_scale / 2
        whitening = self._compute_whitening_matrix(damping)
        weighted_log_sums = (self._penalty_weights[:, None] @ logs)[:, 0]
        initial_coefficients = -(whitening.T @ weighted_log_sums).ravel() / step_scale
        matrix = make_margin_matrix(
            features=logs[:, self._sample_targets],
            class_basis=whitening,
            margin_index=problem.margin_index,
            variance=self._sample_squared_dists.mean() or 1.0,
        )
        solution = minimize_convex(
            matrix,
            problem.loss,
            problem.costs,
            initial_coefficients=initial_coefficients,
            initial_margins=self._scaled_margins,
            initial_slopes=self._slopes,
        )
        self._slopes = solution.slopes

        coefficient_step = solution.coefficients - initial_coefficients
        reduced_step = step_scale * whitening @ coefficient_step.reshape(n_classes, -1)
        initial_penalty = initial_coefficients @ initial_coefficients / 2
        convex_decrease = initial_penalty + self._total_loss - solution.objective
        predicted_decrease = 2 * step_scale**2 * convex_decrease
        return _Step(
            tangent_vecs=span.expand(reduced_step),
            predicted_objective=float(self._objective - predicted_decrease),
            converged=solution.converged,
        )

    def move_points(self, tangent_vecs: Array) -> Array:
        """Apply the exponential map at each control point to its tangent vector."""
        moved_points = [
            space.exp(tangent_vec[None])
            for space, tangent_vec in zip(
                self._tangent_spaces, tangent_vecs, strict=True
            )
        ]
        return np.concatenate(moved_points)

    def has_diverged(self) -> bool:
        """Return whether the control points slid along the boundaries, past the data.

        The test uses the tangent space at the first control point.
        """
        sample_logs = self._logs[0, self._sample_targets]
        point_logs = self._logs[0, self._point_targets]
        sample_mean = sample_logs.mean(axis=0)
        drift = point_logs.mean(axis=0) - sample_mean
        # Keep only the part of the drift that is parallel to all the boundaries.
        boundary_normals = (point_logs[1:] - point_logs[0]).T
        drift -= boundary_normals @ np.linalg.lstsq(boundary_normals, drift)[0]

        # |x − mean|² = |x|² − 2 x · mean + |mean|²
        partial_dists = self._sample_squared_dists[0] - 2 * sample_logs @ sample_mean
        squared_radius = partial_dists.max() + sample_mean @ sample_mean
        return bool(drift @ drift > squared_radius + _DRIFT_RTOL * self._margin_scale)

    def _compute_whitening_matrix(self, damping: float) -> Array:
        """Compute W, [n_classes, n_classes], for which WᵀHW is the identity.

        In Euclidean space, the Hessian of the Lagrangian is 2H in each coordinate. H
        is damped, and its eigenvalues are bounded from below.
        """
        problem = self._problem
        n_classes = len(problem.class_means)
        diagonal = np.full(n_classes, 2.0 + self._shrinkage)
        if self._slopes is not None:
            multipliers = problem.costs * self._slopes * (self._margin_scale / 2)
            score_weights = problem.margin_index.compute_score_weights(multipliers)
            diagonal += score_weights.sum(axis=0)
        eigenvalues, eigenvectors = np.linalg.eigh(np.diag(diagonal) - 2 / n_classes)

        relative_separation = min(self.separation / (self.data_radius or 1.0), 1.0)
        min_eigenvalue = _MIN_HESSIAN_EIGENVALUE * relative_separation**2
        eigenvalues = np.maximum(eigenvalues, min_eigenvalue + self._shrinkage / 4)
        return eigenvectors / np.sqrt(eigenvalues * (1 + damping))
