"""The four ways to fit a decision function: means, tangent, iterated and intrinsic.

Each function returns a `FitResult` whose scores do not yet include the offsets for
debiasing and priors. `on_progress` is called after each pass over the data.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.learning import defaults
from geomstats_msvm.learning.classes import Subproblem, average_off_diagonal
from geomstats_msvm.learning.decision_functions import (
    DecisionFunction,
    NearestControlPoint,
    TangentHyperplanes,
)
from geomstats_msvm.learning.linear_fits import LinearFits, fit_linear_models
from geomstats_msvm.learning.point_sets import (
    EXACT_MEAN_TOL,
    PointSet,
    TangentPointSet,
    warn_if_mean_not_converged,
)
from geomstats_msvm.learning.reduction import ReducedSample
from geomstats_msvm.learning.training_set import TrainingSet
from geomstats_msvm.numerics.blocks import map_blocks
from geomstats_msvm.numerics.manifold.mean import compute_frechet_mean
from geomstats_msvm.numerics.solvers.intrinsic import (
    MarginSearchResult,
    minimize_near_means,
    minimize_on_manifold,
)
from geomstats_msvm.numerics.solvers.iterated import iterate_tangent_spaces
from geomstats_msvm.numerics.solvers.losses import Loss
from geomstats_msvm.numerics.solvers.problem import (
    ControlPointProblem,
    ControlPointSolution,
    StopReason,
)
from geomstats_msvm.numerics.span import Span

# The tolerance of a linear fit that is the final model.
_FINAL_LINEAR_TOL = 1e-7
# The tolerance of a linear fit that only sets C, the margins and the offsets.
_INITIAL_LINEAR_TOL = 1e-5
# The class means are part of the objective, so even a loose `tol` needs them accurate.
_MAX_CLASS_MEAN_TOL = 1e-6
# Control points whose squared distance is under this fraction of the class variance
# differ by rounding only, and have no boundary.
_EQUAL_POINTS_RTOL = 1e-24
# The subproblem sizes, in entries, for which threading is faster. Smaller subproblems
# contend for the interpreter lock, and larger ones together use too much memory.
_THREADED_SUBPROBLEM_SIZES = range(2**15, 2**23)

ProgressCallback = Callable[[], object]


@dataclass(frozen=True, kw_only=True)
class SolverReport:
    """The value of C, and the outcome and any margin of each subproblem."""

    C: float
    objectives: list[float]
    n_iters: list[int]
    stop_reasons: list[StopReason]
    margins: list[float] | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class FitResult:
    """A fitted decision function, and how fast its scores change.

    `weight_norms` holds, for each subproblem, the difference of two classes' scores per
    unit distance from their boundary. It is 0 if there is no boundary.
    """

    decision_function: DecisionFunction
    weight_norms: list[float]


@dataclass(frozen=True, eq=False, kw_only=True)
class MeanFitResult(FitResult):
    """The result of `fit_class_means`.

    It has the Fréchet variance of each class, and the squared distance between each
    two class means.
    """

    decision_function: NearestControlPoint
    class_variances: Array
    mean_squared_dists: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class MarginFitResult(FitResult):
    """The result of an SVM or DWD fit.

    `boundary_shifts` and `pairwise_weight_norms` are the input of
    `convert_shifts_to_offsets`.
    """

    solver_report: SolverReport
    boundary_shifts: Array
    pairwise_weight_norms: list[Array]


def fit_class_means(
    training_set: TrainingSet[PointSet], on_progress: ProgressCallback
) -> MeanFitResult:
    """Use the Fréchet mean of each class as its control point."""
    operations = training_set.point_set.operations
    class_means = _compute_class_means(training_set, EXACT_MEAN_TOL, on_progress)
    squared_dists = operations.compute_pairwise_squared_distances(class_means.rows)
    return MeanFitResult(
        decision_function=NearestControlPoint(
            operations=operations,
            control_points=class_means.rows,
            offsets=np.zeros(len(class_means.rows)),
            are_class_means=True,
        ),
        weight_norms=[_compute_weight_norm(squared_dists, class_means.variances)],
        class_variances=class_means.variances,
        mean_squared_dists=squared_dists,
    )


def fit_tangent_hyperplanes(
    training_set: TrainingSet[TangentPointSet],
    on_progress: ProgressCallback,
    *,
    loss: Loss,
    C: float | str,
) -> MarginFitResult:
    """Fit a linear classifier in the tangent space at the overall mean."""
    classes = training_set.classes
    tangent_space = training_set.point_set.tangent_space
    span = Span(tangent_space.coordinates[:, training_set.selected_columns])
    features = span.reduced_coordinates
    linear_fits = fit_linear_models(
        features,
        classes,
        loss=loss,
        C=C,
        debias=training_set.options.debias,
        tol=_FINAL_LINEAR_TOL,
    )
    on_progress()

    fits = linear_fits.hyperplanes
    reduced_normals = np.concatenate([fit.normals for fit in fits])
    n_scores = len(reduced_normals)
    normals = np.zeros((n_scores, tangent_space.coordinates.shape[1]))
    normals[:, training_set.selected_columns] = span.expand(reduced_normals)
    decision_function = TangentHyperplanes(
        tangent_space=tangent_space.copy_without_coordinates(),
        normals=normals,
        intercepts=np.concatenate([fit.intercepts for fit in fits]),
        offsets=np.zeros(n_scores),
        score_classes=np.concatenate(
            [subproblem.class_indices for subproblem in classes.subproblems]
        ),
        class_mean_projections=classes.mean_matrix @ features @ reduced_normals.T,
    )
    solver_report = SolverReport(
        C=linear_fits.C,
        objectives=[fit.solution.objective for fit in fits],
        n_iters=[fit.solution.n_iter for fit in fits],
        stop_reasons=[
            StopReason.from_convex_solver(fit.solution.converged) for fit in fits
        ],
    )
    return MarginFitResult(
        decision_function=decision_function,
        # If the normal is zero, the unscaled intercepts decide.
        weight_norms=[fit.weight_norm or 1.0 for fit in fits],
        solver_report=solver_report,
        boundary_shifts=linear_fits.boundary_shifts,
        pairwise_weight_norms=[
            np.linalg.norm(fit.normals[:, None] - fit.normals, axis=-1) for fit in fits
        ],
    )


def fit_iterated_control_points(
    training_set: TrainingSet[ReducedSample],
    on_progress: ProgressCallback,
    *,
    loss: Loss,
    C: float | str,
    tol: float | str,
    max_iter: int,
) -> MarginFitResult:
    """Derive the control points from linear fits in a moving tangent space."""
    setup = _ControlPointSetup(
        training_set, on_progress, loss=loss, C=C, tol=tol, max_iter=max_iter
    )
    subproblems = training_set.classes.subproblems

    def solve_subproblem(index: int) -> ControlPointSolution:
        return iterate_tangent_spaces(setup.make_problem(subproblems[index]))

    return setup.make_result(_map_subproblems(solve_subproblem, training_set))


def fit_intrinsic_control_points(
    training_set: TrainingSet[ReducedSample],
    on_progress: ProgressCallback,
    *,
    loss: Loss,
    C: float | str,
    margin: float | str,
    shrinkage: float,
    tol: float | str,
    max_iter: int,
) -> MarginFitResult:
    """Find the control points that minimise the objective on the manifold itself."""
    point_set = training_set.point_set
    classes = training_set.classes
    setup = _ControlPointSetup(
        training_set, on_progress, loss=loss, C=C, tol=tol, max_iter=max_iter
    )
    mean_squared_dists = point_set.operations.compute_pairwise_squared_distances(
        setup.class_means.rows
    )
    total_variance = defaults.compute_total_variance(
        point_set.features, classes.inlier_weights
    )
    # On a curved space, margin="auto" is reduced if a control point leaves its class.
    adapts_margin = (
        margin == "auto" and shrinkage > 0 and not point_set.operations.is_flat
    )

    def solve_subproblem(index: int) -> MarginSearchResult:
        subproblem = classes.subproblems[index]
        problem = setup.make_problem(subproblem)
        squared_separation = average_off_diagonal(
            subproblem.get_submatrix(mean_squared_dists)
        )
        initial_margin = defaults.resolve_margin(
            margin,
            squared_separation=squared_separation,
            total_variance=total_variance,
            weight_norm=setup.linear_fits.hyperplanes[index].weight_norm,
        )
        if not adapts_margin:
            solution = minimize_on_manifold(problem, shrinkage, initial_margin)
            return MarginSearchResult(solution=solution, margin=initial_margin)
        max_squared_dists = defaults.compute_max_squared_displacements(
            setup.class_means.variances[subproblem.class_indices],
            squared_separation=squared_separation,
            total_variance=total_variance,
        )
        return minimize_near_means(
            problem, shrinkage, initial_margin, max_squared_dists
        )

    results = _map_subproblems(solve_subproblem, training_set)
    return setup.make_result(
        [result.solution for result in results],
        margins=[result.margin for result in results],
    )


class _ControlPointSetup:
    """The steps before and after a solver that moves control points.

    A linear fit in the tangent space at the overall mean sets C, the margins and the
    boundary shifts. The class means are the initial control points.
    """

    def __init__(
        self,
        training_set: TrainingSet[ReducedSample],
        on_progress: ProgressCallback,
        *,
        loss: Loss,
        C: float | str,
        tol: float | str,
        max_iter: int,
    ) -> None:
        self._sample = training_set.point_set
        self._on_progress = on_progress
        self._loss = loss
        self._tol = defaults.resolve_tol(tol, training_set.classes.is_joint)
        self._max_iter = max_iter
        self.linear_fits: LinearFits = fit_linear_models(
            self._sample.features,
            training_set.classes,
            loss=loss,
            C=C,
            debias=training_set.options.debias,
            tol=_INITIAL_LINEAR_TOL,
        )
        on_progress()
        mean_tol = min(self._tol / 10, _MAX_CLASS_MEAN_TOL)
        self.class_means = _compute_class_means(training_set, mean_tol, on_progress)

    def make_problem(self, subproblem: Subproblem) -> ControlPointProblem:
        """Return the solver's input for one subproblem."""
        return ControlPointProblem(
            operations=self._sample.operations,
            rows=self._sample.rows[subproblem.row_indices],
            margin_index=subproblem.margin_index,
            class_means=self.class_means.rows[subproblem.class_indices],
            loss=self._loss,
            costs=self.linear_fits.C * subproblem.margin_weights,
            tol=self._tol,
            max_iter=self._max_iter,
            on_iteration=self._on_progress,
        )

    def make_result(
        self,
        solutions: Sequence[ControlPointSolution],
        margins: list[float] | None = None,
    ) -> MarginFitResult:
        """Combine the subproblems' solutions into one decision function."""
        operations = self._sample.operations
        weight_norms = []
        pairwise_weight_norms = []
        for solution in solutions:
            squared_dists = operations.compute_pairwise_squared_distances(
                solution.points
            )
            weight_norms.append(
                _compute_weight_norm(squared_dists, self.class_means.variances)
            )
            pairwise_weight_norms.append(2 * np.sqrt(squared_dists))

        control_points = np.concatenate([solution.points for solution in solutions])
        # The intrinsic solver has no offsets, and may give them as a scalar zero.
        offsets = [
            np.broadcast_to(solution.offsets, len(solution.points))
            for solution in solutions
        ]
        return MarginFitResult(
            decision_function=NearestControlPoint(
                operations=self._sample.full_operations,
                control_points=self._sample.expand_rows(control_points),
                offsets=np.concatenate(offsets),
            ),
            weight_norms=weight_norms,
            solver_report=SolverReport(
                C=self.linear_fits.C,
                objectives=[solution.objective for solution in solutions],
                n_iters=[solution.n_iter for solution in solutions],
                stop_reasons=[solution.stop_reason for solution in solutions],
                margins=margins,
            ),
            boundary_shifts=self.linear_fits.boundary_shifts,
            pairwise_weight_norms=pairwise_weight_norms,
        )


def _map_subproblems[Result](
    solve_subproblem: Callable[[int], Result], training_set: TrainingSet[ReducedSample]
) -> list[Result]:
    """Solve each subproblem by index, on one thread each where that is faster."""
    point_set = training_set.point_set
    classes = training_set.classes
    indices = range(len(classes.subproblems))
    # Only the generic kernel lacks orthonormal coordinates. It calls the user's metric,
    # which may not be thread-safe.
    is_thread_safe = all(
        batch.kernel.is_orthonormal for batch in point_set.operations.component_batches
    )
    pair_size = 2 * point_set.rows.size // classes.n_classes
    if is_thread_safe and pair_size in _THREADED_SUBPROBLEM_SIZES:
        return map_blocks(solve_subproblem, indices)
    return [solve_subproblem(index) for index in indices]


class _ClassMeans(NamedTuple):
    """The Fréchet means, [n_classes, row_size], and variances, [n_classes]."""

    rows: Array
    variances: Array


def _compute_class_means[PointSetType: PointSet](
    training_set: TrainingSet[PointSetType], tol: float, on_progress: ProgressCallback
) -> _ClassMeans:
    point_set = training_set.point_set
    results = []
    for label, weights in enumerate(training_set.classes.mean_matrix):
        initial_row = None
        if training_set.uses_all_factors:
            # Outlier detection has already approximated the class means.
            initial_row = training_set.novelty_detector.centres[label]
        result = compute_frechet_mean(
            point_set.operations,
            point_set.rows,
            weights,
            tol=tol,
            subset=weights > 0,
            initial_row=initial_row,
        )
        warn_if_mean_not_converged(result)
        results.append(result)
        on_progress()
    return _ClassMeans(
        rows=np.array([result.row for result in results]),
        variances=np.array([result.variance for result in results]),
    )


def _compute_weight_norm(squared_dists: Array, class_variances: Array) -> float:
    """Return twice the RMS distance between control points, or 0 if they coincide."""
    if squared_dists.max() > _EQUAL_POINTS_RTOL * class_variances.max():
        return 2 * float(np.sqrt(average_off_diagonal(squared_dists)))
    return 0.0
