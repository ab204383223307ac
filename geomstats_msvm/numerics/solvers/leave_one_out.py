"""Leave-one-out quantities of Fisher's discriminant with a ridge, in closed form.

Near its solution, an SVM or DWD behaves like that discriminant. Its direction is
(S + ρI)⁻¹ δ, for the within-class scatter matrix S, the ridge ρ and the difference δ
between the class means. Leaving out a sample changes S by a matrix of rank one, so one
Cholesky factor serves all the samples (Lachenbruch and Mickey, 1968, Estimation of
error rates in discriminant analysis).
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from geomstats_msvm._typing import Array
from geomstats_msvm.numerics.conjugate_gradients import solve_conjugate_gradients
from geomstats_msvm.numerics.manifold.geometry_kernels.base import dot
from geomstats_msvm.numerics.span import compute_gram_matrix

# A ridge below this fraction of the trace of S is lost in rounding error.
_MIN_RELATIVE_RIDGE = 1e-10
# The lower bound of a denominator of the form 1 − x, which cancellation can make zero.
_MIN_COMPLEMENT = 1e-10
# A fit nearly interpolates the samples if the mean of 1 − leverage is below this.
_INTERPOLATION_THRESHOLD = 0.2
# Above this dimension S is not factorised, and a few probe samples represent a class.
_MAX_DIRECT_DIM = 1500
_N_PROBES_PER_CLASS = 12
# The relative tolerance on the probes' leverages.
_PROBE_RTOL = 1e-2


class _WhitenedData(NamedTuple):
    """Vectors in the coordinates in which S + ρI is the identity."""

    #: The weighted residuals from the class means, [n_samples, dim].
    residuals: Array
    #: δ, [dim].
    mean_difference: Array


class _LeaveOneOutFit(NamedTuple):
    """The results for one ridge, each of shape [n_samples]."""

    margins: Array
    #: 1 − leverage.
    leverage_complements: Array


class WithinClassScatter:
    """The scatter matrix S of two classes about their own means.

    Parameters
    ----------
    features : ndarray, shape=[n_samples, dim]
    labels : ndarray of 0 and 1, shape=[n_samples]
    weights : ndarray, shape=[n_samples]
        Positive sample weights, with mean 1.
    """

    def __init__(self, features: Array, labels: Array, weights: Array) -> None:
        self._labels = labels
        self._weights = weights
        class_totals = np.bincount(labels, weights=weights)[labels]
        averaging_matrix = np.eye(2)[:, labels] * (weights / class_totals)
        class_means = averaging_matrix @ features
        self._mean_difference = class_means[1] - class_means[0]

        residuals = class_means[labels]
        np.subtract(features, residuals, out=residuals)
        residuals *= np.sqrt(weights)[:, None]
        self._residuals = residuals
        self._min_ridge = _MIN_RELATIVE_RIDGE * np.vdot(residuals, residuals)

        # A residual grows by this factor when its class mean omits the sample.
        remaining_totals = np.maximum(
            class_totals - weights, _MIN_COMPLEMENT * class_totals
        )
        self._inflation_factors = class_totals / remaining_totals

    def compute_leave_one_out_margins(self, ridges: Array) -> Array:
        """Compute each sample's margin under the discriminant of the other samples.

        The boundary lies halfway between their class means. `ridges` must decrease,
        and the result has shape [n_ridges, n_samples]. Once the fit nearly interpolates
        the samples, a smaller ridge changes little, so the last row is repeated.
        """
        margins = np.empty((len(ridges), len(self._labels)))
        for ridge_index, ridge in enumerate(ridges):
            fit = self._fit_leave_one_out(max(ridge, self._min_ridge))
            margins[ridge_index:] = fit.margins
            if fit.leverage_complements.mean() < _INTERPOLATION_THRESHOLD:
                break
        return margins

    def compute_unexplained_squared_norms(self, ridge: float) -> Array:
        """Compute the squared norm of each residual's part that the others lack.

        It is ρh / (1 − h) for the leverage h, and has shape [n_samples]. In very many
        dimensions it is the squared distance from the class's true mean, and in few
        dimensions it is near zero.
        """
        ridge = max(ridge, self._min_ridge)
        if self._residuals.shape[1] > _MAX_DIRECT_DIM:
            return self._estimate_unexplained_by_probes(ridge) / self._weights
        residuals = self._whiten_data(ridge).residuals
        leverages = self._inflation_factors * dot(residuals, residuals)
        return ridge * leverages / _compute_complements(leverages) / self._weights

    @cached_property
    def _scatter_matrix(self) -> Array:
        return compute_gram_matrix(self._residuals.T)

    def _whiten_data(self, ridge: float) -> _WhitenedData:
        regularised = self._scatter_matrix.copy()
        regularised.ravel()[:: len(regularised) + 1] += ridge
        cholesky_factor, _ = lapack.dpotrf(regularised.T, lower=1, overwrite_a=1)
        inverse_factor, _ = lapack.dtrtri(cholesky_factor, lower=1, overwrite_c=1)
        return _WhitenedData(
            residuals=blas.dtrmm(1.0, inverse_factor, self._residuals.T, lower=1).T,
            mean_difference=inverse_factor @ self._mean_difference,
        )

    def _fit_leave_one_out(self, ridge: float) -> _LeaveOneOutFit:
        """Apply the Sherman-Morrison formula to all samples, after whitening."""
        whitened = self._whiten_data(ridge)
        inflation = self._inflation_factors
        root_weights = np.sqrt(self._weights)
        squared_norms = dot(whitened.residuals, whitened.residuals)
        complements = _compute_complements(inflation * squared_norms)

        # Orient δ towards each sample's class. Leaving the sample out subtracts
        # mean_shifts times its residual from δ, which updates δ · δ and δ · residual.
        class_signs = 2 * self._labels - 1
        mean_shifts = (inflation - 1) / root_weights
        projections = class_signs * (whitened.residuals @ whitened.mean_difference)
        projection_changes = mean_shifts * squared_norms
        squared_separation = whitened.mean_difference @ whitened.mean_difference
        separation_changes = mean_shifts * (2 * projections - projection_changes)
        squared_separations = squared_separation - separation_changes
        projections -= projection_changes

        # Then remove the sample from S.
        squared_separations += inflation * projections**2 / complements
        residual_scores = inflation / root_weights * projections / complements
        return _LeaveOneOutFit(
            margins=squared_separations / 2 + residual_scores,
            leverage_complements=complements,
        )

    def _estimate_unexplained_by_probes(self, ridge: float) -> Array:
        """Scale each squared norm by the unexplained fraction of its class's probes."""
        residuals = self._residuals
        squared_norms = dot(residuals, residuals)
        probes = self._select_probes(squared_norms)

        def multiply_regularised_scatter(vectors: Array) -> Array:
            return vectors @ residuals.T @ residuals + ridge * vectors

        squared_tols = _PROBE_RTOL * ridge**2 / (squared_norms[probes] + ridge)
        solutions = solve_conjugate_gradients(
            multiply_regularised_scatter,
            right_hand_sides=residuals[probes],
            squared_residual_tol=squared_tols,
        )
        leverages = self._inflation_factors[probes] * dot(residuals[probes], solutions)
        unexplained = ridge * leverages / _compute_complements(leverages)

        class_unexplained = unexplained.reshape(2, -1).sum(axis=1)
        class_totals = squared_norms[probes].reshape(2, -1).sum(axis=1)
        class_totals[class_totals == 0] = 1.0
        return squared_norms * (class_unexplained / class_totals)[self._labels]

    def _select_probes(self, squared_norms: Array) -> Array:
        """Return samples at evenly spaced quantiles of each class, class 0 first."""
        quantile_levels = (np.arange(_N_PROBES_PER_CLASS) + 0.5) / _N_PROBES_PER_CLASS
        sort_order = np.argsort(squared_norms)
        class_probes = []
        for label in (0, 1):
            members = sort_order[self._labels[sort_order] == label]
            class_probes.append(members[(quantile_levels * len(members)).astype(int)])
        return np.concatenate(class_probes)


def _compute_complements(leverages: Array) -> Array:
    """Compute 1 − leverage, bounded away from zero."""
    return np.maximum(1 - leverages, _MIN_COMPLEMENT)
