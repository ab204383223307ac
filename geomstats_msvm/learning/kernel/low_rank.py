"""Kernel ridge regressions for many samples, by the Nyström approximation."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack, solve_triangular

from geomstats_msvm._typing import Array
from geomstats_msvm.design.folds import assign_folds
from geomstats_msvm.learning.kernel.kernels import (
    KERNEL_NAMES,
    KernelSet,
    ReferenceMatrices,
    get_ridges,
)
from geomstats_msvm.learning.kernel.ridge import (
    RidgeFit,
    find_required_units,
    make_centred_indicators,
)
from geomstats_msvm.numerics.blocks import map_blocks

_N_FOLDS = 5
# The weight of the projection that breaks ties between norms. It is well above rounding
# error, and well below a real difference in norm.
_TIE_BREAK_WEIGHT = 1e-10
# The normal equations square the condition number. So a reference is dropped if the
# others explain it up to this fraction of the largest diagonal entry.
_PIVOT_RTOL = 1e-7


def compute_canonical_order(coordinates: Array, labels: Array) -> Array:
    """Return the indices that sort the samples by class, and then by norm.

    The sorted samples do not depend on the input order or on the names of the labels.
    """
    tie_break_direction = np.sin(np.arange(1, coordinates.shape[1] + 1))
    tie_breaks = _TIE_BREAK_WEIGHT * (coordinates @ tie_break_direction)
    sample_keys = np.linalg.norm(coordinates, axis=1) + tie_breaks
    class_keys = np.bincount(labels, weights=sample_keys)[labels]
    return np.lexsort((sample_keys, labels, class_keys))


def select_stratified_subsample(
    canonical_order: Array, labels: Array, n_selected: int
) -> Array:
    """Return the indices of about `n_selected` samples, evenly spaced in each class.

    Half of them are allocated in proportion to the class sizes, and half equally.
    """
    class_sizes = np.bincount(labels)
    class_fractions = (class_sizes / class_sizes.sum() + 1 / len(class_sizes)) / 2
    quotas = np.minimum(np.ceil(n_selected * class_fractions), class_sizes).astype(int)
    _, class_starts = np.unique(labels[canonical_order], return_index=True)
    selected_ranks = []
    for start, size, quota in zip(class_starts, class_sizes, quotas, strict=True):
        interval_midpoints = (2 * np.arange(quota) + 1) * size // (2 * quota)
        selected_ranks.append(start + interval_midpoints)
    return canonical_order[np.sort(np.concatenate(selected_ranks))]


def assign_ordered_folds(
    canonical_order: Array, labels: Array, sampling_units: Array
) -> Array:
    """Return each sample's fold, assigning the sampling units in the canonical order.

    The units that hold an entire class form one more fold, which is never left out.
    """
    sample_ranks = canonical_order.argsort()
    fold_indices = assign_folds(sampling_units, labels, sample_ranks, _N_FOLDS)
    is_required = find_required_units(sampling_units, labels)[sampling_units]
    fold_indices[is_required] = _N_FOLDS
    _, consecutive_indices = np.unique(fold_indices, return_inverse=True)
    return consecutive_indices


class _RidgeSolution(NamedTuple):
    """A regression that predicts ``(features - feature_means) @ weights``."""

    #: [rank, n_classes]
    weights: Array
    #: [rank]
    feature_means: Array
    #: The centred class indicators times the fitted values, [n_classes, n_classes].
    explained_scatter: Array


class _NystromRegression:
    """The ridge regression on one kernel's values at the references.

    The *features* are the kernel's values at `rank` linearly independent references.
    The *moments* of some samples are ``Z.T @ Z``, for Z = [features, targets, 1].
    """

    def __init__(self, kernel_name: str, reference_matrix: Array) -> None:
        self._column_means = reference_matrix.mean(axis=0)
        variance = reference_matrix.diagonal().mean() - reference_matrix.mean()
        self._ridges = get_ridges(kernel_name, variance)
        pivot_tol = _PIVOT_RTOL * reference_matrix.diagonal().max()
        cholesky_factor, one_based_pivots, self.rank, _ = lapack.dpstrf(
            reference_matrix, tol=pivot_tol, lower=1
        )
        self._pivots = one_based_pivots[: self.rank] - 1
        self._cholesky_factor = np.tril(cholesky_factor[: self.rank, : self.rank])

    def compute_features(self, kernel_matrix: Array) -> Array:
        """Convert kernel values, [n_points, n_references], to [n_points, rank]."""
        return (kernel_matrix - self._column_means)[:, self._pivots]

    def solve_normal_equations(self, moments: Array) -> list[_RidgeSolution]:
        """Return the solution for each ridge, from the training samples' moments."""
        rank = self.rank
        cholesky_factor = self._cholesky_factor
        n_samples = moments[-1, -1]
        column_sums = moments[-1, :-1]
        feature_means = column_sums[:rank] / n_samples
        centred_moments = moments[:rank, :-1] - np.outer(feature_means, column_sums)

        # After whitening by the Cholesky factor, the penalty is the squared norm.
        half_whitened = solve_triangular(cholesky_factor, centred_moments, lower=True)
        feature_scatter = solve_triangular(
            cholesky_factor, half_whitened[:, :rank].T, lower=True
        )
        cross_moments = half_whitened[:, rank:]

        solutions = []
        for ridge in self._ridges:
            factorisation = cho_factor(feature_scatter + ridge * np.eye(rank))
            whitened_weights = cho_solve(factorisation, cross_moments)
            weights = solve_triangular(
                cholesky_factor, whitened_weights, lower=True, trans="T"
            )
            solution = _RidgeSolution(
                weights=weights,
                feature_means=feature_means,
                explained_scatter=cross_moments.T @ whitened_weights,
            )
            solutions.append(solution)
        return solutions

    def make_ridge_fit(
        self, solution: _RidgeSolution, held_out_predictions: Array
    ) -> RidgeFit:
        """Express a solution in the kernel's uncentred values at all the references."""
        n_classes = solution.weights.shape[1]
        coefficients = np.zeros((len(self._column_means), n_classes))
        coefficients[self._pivots] = solution.weights
        kernel_means = solution.feature_means + self._column_means[self._pivots]
        return RidgeFit(
            coefficients=coefficients,
            intercept=-kernel_means @ solution.weights,
            explained_scatter=solution.explained_scatter,
            held_out_predictions=held_out_predictions,
        )


def fit_low_rank_regressions(
    kernel_set: KernelSet,
    references: ReferenceMatrices,
    *,
    coordinates: Array,
    labels: Array,
    fold_indices: Array,
    held_out_indices: Array,
) -> list[list[RidgeFit]]:
    """Fit each kernel with each of its ridges, and cross-validate the fits.

    One pass over the samples accumulates the moments of each fold. The total minus one
    fold's moments yields the fit without that fold.

    Parameters
    ----------
    kernel_set, references
        The kernels, fitted to a subsample, and the result of that fit.
    coordinates : ndarray, shape=[n_samples, dim]
    labels, fold_indices : ndarray of int, shape=[n_samples]
    held_out_indices : ndarray of int, shape=[n_held_out]
        The samples for which to compute held-out predictions.

    Returns
    -------
    ridge_fits : list of list of RidgeFit
        Indexed by kernel, and then by ridge.
    """
    targets = make_centred_indicators(labels)
    n_classes = targets.shape[1]
    folds = range(fold_indices.max() + 1)
    regressions = [
        _NystromRegression(name, matrix)
        for name, matrix in zip(KERNEL_NAMES, references.kernel_matrices, strict=True)
    ]

    def compute_kernel_features(samples: Array) -> list[Array]:
        kernel_matrices = kernel_set.compute_matrices(coordinates[samples])
        return [
            regression.compute_features(matrix)
            for regression, matrix in zip(regressions, kernel_matrices, strict=True)
        ]

    def compute_fold_moments(fold: int) -> list[Array]:
        """Compute one fold's moments for each kernel."""
        moment_sizes = [regression.rank + n_classes + 1 for regression in regressions]
        kernel_moments = [np.zeros((size, size)) for size in moment_sizes]
        fold_samples = np.flatnonzero(fold_indices == fold)
        for block in kernel_set.split_points(len(fold_samples)):
            samples = fold_samples[block]
            kernel_features = compute_kernel_features(samples)
            for moments, features in zip(kernel_moments, kernel_features, strict=True):
                ones = np.ones(len(samples))
                columns = np.column_stack([features, targets[samples], ones])
                moments += columns.T @ columns
        return kernel_moments

    fold_moments = map_blocks(compute_fold_moments, folds)
    total_moments = [
        np.sum([moments[kernel_index] for moments in fold_moments], axis=0)
        for kernel_index in range(len(regressions))
    ]
    is_required_fold = find_required_units(fold_indices, labels)
    held_out_folds = fold_indices[held_out_indices]

    def predict_fold(fold: int) -> list[Array]:
        """Predict one fold: for each kernel, [n_ridges, n_in_fold, n_classes]."""
        kernel_features = compute_kernel_features(
            held_out_indices[held_out_folds == fold]
        )
        kernel_predictions = []
        for kernel_index, features in enumerate(kernel_features):
            moments = total_moments[kernel_index]
            if not is_required_fold[fold]:
                moments = moments - fold_moments[fold][kernel_index]
            ridge_predictions = [
                (features - solution.feature_means) @ solution.weights
                for solution in regressions[kernel_index].solve_normal_equations(
                    moments
                )
            ]
            kernel_predictions.append(np.array(ridge_predictions))
        return kernel_predictions

    fold_predictions = map_blocks(predict_fold, folds)
    # The predictions are grouped by fold. This restores the order of held_out_indices.
    inverse_order = np.argsort(held_out_folds, kind="stable").argsort()

    ridge_fits = []
    for kernel_index, regression in enumerate(regressions):
        solutions = regression.solve_normal_equations(total_moments[kernel_index])
        by_fold = [predictions[kernel_index] for predictions in fold_predictions]
        by_ridge = np.concatenate(by_fold, axis=1)[:, inverse_order]
        kernel_fits = [
            regression.make_ridge_fit(solution, predictions)
            for solution, predictions in zip(solutions, by_ridge, strict=True)
        ]
        ridge_fits.append(kernel_fits)
    return ridge_fits
