"""Linear SVM or DWD fits to tangent coordinates, where all margin classifiers start."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from geomstats_msvm._typing import Array
from geomstats_msvm.learning.classes import Subproblem, WeightedClasses
from geomstats_msvm.learning.defaults import compute_scale_C
from geomstats_msvm.learning.offsets import estimate_boundary_shift
from geomstats_msvm.numerics.solvers.hyperplanes import Hyperplanes, fit_hyperplanes
from geomstats_msvm.numerics.solvers.leave_one_out import WithinClassScatter
from geomstats_msvm.numerics.solvers.losses import Loss
from geomstats_msvm.numerics.span import Span

# The candidates of C="auto", as multiples of C="scale".
_C_MULTIPLES = np.array([0.1, 1.0, 10.0, 100.0])
# The prior on the multiple m: a penalty of this many errors times (ln m)².
_C_MULTIPLE_PENALTY = 0.3
# Leave-one-out costs n_samples * n_features² operations; above this it is skipped.
_MAX_LEAVE_ONE_OUT_OPERATIONS = 1e10
# The most entries that all the cached scatters may cover together: 64 MiB.
_MAX_CACHED_ENTRIES = 2**22
# Added to a standard deviation, so that zero can be a divisor.
_TINY = 1e-300


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearFits:
    """The result of `fit_linear_models`.

    Attributes
    ----------
    C : float
    hyperplanes : list of Hyperplanes
        One entry for each subproblem.
    boundary_shifts : ndarray, shape=[n_classes, n_classes]
        Entry [a, b] is the distance by which debiasing moves the boundary between
        classes a and b towards a. It is zero without debiasing.
    """

    C: float
    hyperplanes: list[Hyperplanes]
    boundary_shifts: Array


class _LinearProblem:
    """The features of one subproblem, in at most as many coordinates as samples."""

    def __init__(
        self, features: Array, subproblem: Subproblem, n_problems: int = 1
    ) -> None:
        self.subproblem = subproblem
        self._all_features = features
        self._max_cached_entries = _MAX_CACHED_ENTRIES // n_problems
        self._cached_scatter: WithinClassScatter | None = None
        is_wide = features.shape[1] > len(subproblem.weights)
        self._span = Span(features[subproblem.row_indices]) if is_wide else None

    def get_features(self) -> Array:
        if self._span is None:
            # Not cached: the class pairs together would hold many copies of the data.
            return self._all_features[self.subproblem.row_indices]
        return self._span.reduced_coordinates

    def compute_scatter(self) -> WithinClassScatter:
        if self._cached_scatter is not None:
            return self._cached_scatter
        features = self.get_features()
        weights = self.subproblem.weights
        labels = self.subproblem.margin_index.labels
        scatter = WithinClassScatter(features, labels, weights / weights.mean())
        if features.size <= self._max_cached_entries:
            self._cached_scatter = scatter
        return scatter

    def solve(self, loss: Loss, C: float, tol: float) -> Hyperplanes:
        costs = C * self.subproblem.margin_weights
        hyperplanes = fit_hyperplanes(
            self.get_features(), self.subproblem.margin_index, loss, costs, tol=tol
        )
        if self._span is None:
            return hyperplanes
        return hyperplanes._replace(normals=self._span.expand(hyperplanes.normals))


def fit_linear_models(
    features: Array,
    classes: WeightedClasses,
    *,
    loss: Loss,
    C: float | str,
    debias: bool,
    tol: float,
) -> LinearFits:
    """Resolve C, fit each subproblem, and estimate the bias of each boundary.

    `features` has shape [n_rows, n_features]. Both ``C="auto"`` and debiasing work on
    class pairs, even if the subproblem is joint.
    """
    needs_pair_fits = classes.is_pairwise or debias
    class_pairs = classes.class_pairs if needs_pair_fits or C == "auto" else []
    pair_problems = [
        _LinearProblem(features, class_pair, n_problems=len(class_pairs))
        for class_pair in class_pairs
    ]
    if C == "auto":
        C = _select_C(pair_problems, classes)
    elif C == "scale":
        C = compute_scale_C(features, classes.inlier_weights)
    C = float(C)

    hyperplanes = []
    if needs_pair_fits:
        hyperplanes = [problem.solve(loss, C, tol) for problem in pair_problems]

    shifts = np.zeros((classes.n_classes, classes.n_classes))
    if debias:
        for problem, pair_hyperplanes in zip(pair_problems, hyperplanes, strict=True):
            first_class, second_class = problem.subproblem.class_indices
            shifts[first_class, second_class] = estimate_boundary_shift(
                problem.subproblem, problem.compute_scatter(), pair_hyperplanes, C
            )

    if not classes.is_pairwise:
        joint_problem = _LinearProblem(features, classes.subproblems[0])
        hyperplanes = [joint_problem.solve(loss, C, tol)]
    return LinearFits(C=C, hyperplanes=hyperplanes, boundary_shifts=shifts - shifts.T)


def _select_C(pair_problems: list[_LinearProblem], classes: WeightedClasses) -> float:
    """Select C by the leave-one-out errors of Fisher's discriminant with ridge 1/C.

    The result is a geometric mean of the candidates, weighted by exp(-penalised
    errors). So it departs from ``"scale"`` only for a clear gain, and it varies
    continuously with the data.
    """
    pair_scale_Cs = []
    n_operations = 0
    for problem in pair_problems:
        features = problem.get_features()
        weights = classes.inlier_weights[problem.subproblem.row_indices]
        pair_scale_Cs.append(compute_scale_C(features, weights))
        n_operations += features.size * features.shape[1]
    scale_C = float(np.mean(pair_scale_Cs))

    error_counts = np.zeros(len(_C_MULTIPLES))
    if n_operations <= _MAX_LEAVE_ONE_OUT_OPERATIONS:
        ridges = 1 / (scale_C * _C_MULTIPLES)
        for problem in pair_problems:
            class_sizes = np.bincount(problem.subproblem.margin_index.labels)
            if class_sizes.min() > 1:
                error_counts += _estimate_leave_one_out_errors(problem, ridges)

    multiple = 1.0
    if error_counts.any():
        log_multiples = np.log(_C_MULTIPLES)
        # Each sample is in one pair for each other class.
        mean_error_counts = error_counts / (classes.n_classes - 1)
        costs = mean_error_counts + _C_MULTIPLE_PENALTY * log_multiples**2
        evidence = np.exp(costs.min() - costs)
        multiple = np.exp(evidence @ log_multiples / evidence.sum())
    mean_weight = classes.weights[classes.weights > 0].mean()
    return float(scale_C * multiple / mean_weight)


def _estimate_leave_one_out_errors(problem: _LinearProblem, ridges: Array) -> Array:
    """Return the expected number of errors for each ridge, if margins are normal."""
    margins = problem.compute_scatter().compute_leave_one_out_margins(ridges)
    margin_weights = problem.subproblem.margin_weights
    weights = margin_weights / margin_weights.sum()
    margin_means = margins @ weights
    margin_stds = np.sqrt((margins - margin_means[:, None]) ** 2 @ weights) + _TINY
    error_rates = ndtr(-margin_means / margin_stds)
    # The effective sample size is 1 / Σ weights².
    return error_rates / (weights @ weights)
