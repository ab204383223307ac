r"""Three global statistics of a term, in all coordinates at once, under any sign flip.

Let c be the term's contrasts, s the signs, and K a kernel matrix of the residuals. The
statistic is :math:`\sum_{ij} s_i s_j (c c^T)_{ij} K_{ij}`. K is U-centred: what each
sampling unit contributes through its own variance is removed, so that unequal variances
cannot imitate an effect. The statistic is divided by the squared norm of the flipped
contrasts after regression on the nuisance effects, since that regression shortens
flipped contrasts but not the observed ones.

The first kernel is the inner product. The other two whiten the residuals by their
covariance plus a ridge, to detect a shift that larger variation hides. Whitening
down-weights a sampling unit of high variance, so those two kernels are U-centred with
respect to *weighted* nuisance effects.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from geomstats_msvm._typing import Array
from geomstats_msvm.design.term import Term
from geomstats_msvm.numerics.blocks import map_blocks, split_range
from geomstats_msvm.numerics.conjugate_gradients import solve_conjugate_gradients
from geomstats_msvm.numerics.span import Span

# The ridges of the whitened kernels, as multiples of the mean eigenvalue.
_RIDGES = (1.0, 0.1)
# Residuals whose norm is under this fraction of the data's norm are rounding error.
_RESIDUAL_RTOL = 1e-10
# An eigenvalue under this fraction of the largest is rounding error.
_EIGENVALUE_RTOL = 1e-10
# The relative residual at which the linear system of the U-centring is solved.
_U_CENTRING_RTOL = 1e-10
# The floor on a statistic's denominator. A flipped contrast can be a nuisance effect.
_MIN_CONTRAST_SQUARED_NORM = 1e-5
# A sampling unit with fewer residual degrees of freedom than this is fitted exactly.
_MIN_UNIT_DF = 1e-5
# Added to those degrees of freedom, to avoid a division by zero.
_UNIT_DF_OFFSET = 1e-10
# The floor on a sampling unit's weight, which keeps the weighted basis of full rank.
_MIN_UNIT_WEIGHT = 1e-5
# The weights and their leverages depend on each other, and converge within this count.
_N_WEIGHT_ITERATIONS = 5
# Up to this many observations, dense matrices are faster for a term of many columns.
_MAX_DENSE_OBSERVATIONS = 3000
# The number of floats in a temporary array, which should fit in the CPU cache.
_CHUNK_SIZE = 2**18


class _Ratio(NamedTuple):
    """The numerator and denominator of a statistic, each of shape [n_flips]."""

    numerators: Array
    denominators: Array


class _CentredKernel(NamedTuple):
    """The U-centred kernel ``M (features @ features.T - within_unit_matrix) M``.

    M is the projection that removes `nuisance_basis`. Each field has a row for each
    observation. `within_unit_matrix` is block diagonal, with a block for each sampling
    unit.
    """

    features: Array
    within_unit_matrix: csr_array
    nuisance_basis: Array
    contrasts: Array

    def evaluate_factored(self, signs: Array) -> _Ratio:
        """Evaluate the statistic without forming the kernel matrix."""
        n_flips, n_observations = signs.shape
        contrasts = (signs[:, None] * self.contrasts.T).reshape(-1, n_observations)
        contrasts -= contrasts @ self.nuisance_basis @ self.nuisance_basis.T
        projections = contrasts @ self.features
        within_unit_terms = np.vecdot(contrasts, contrasts @ self.within_unit_matrix)
        numerators = np.vecdot(projections, projections) - within_unit_terms
        denominators = np.vecdot(contrasts, contrasts)
        return _Ratio(
            numerators=numerators.reshape(n_flips, -1).sum(axis=1),
            denominators=denominators.reshape(n_flips, -1).sum(axis=1),
        )

    def build_dense_forms(self) -> Array:
        """Build the numerator and the denominator as quadratic forms in the signs.

        The result has shape [2, n_observations, n_observations].
        """
        basis = self.nuisance_basis
        projection = np.eye(len(basis)) - basis @ basis.T
        kernel = self.features @ self.features.T
        kernel -= projection @ (self.within_unit_matrix @ projection)
        return np.array([kernel, projection]) * (self.contrasts @ self.contrasts.T)


def compute_mean_statistics(term: Term, coordinates: Array, signs: Array) -> Array:
    """Compute the three statistics under each sign flip.

    Parameters
    ----------
    term : Term
    coordinates : ndarray, shape=[n_samples, n_coordinates]
    signs : ndarray, shape=[n_flips, n_observations]

    Returns
    -------
    statistics : ndarray, shape=[n_flips, 3]
    """
    regression = term.nuisance_regression
    residuals = regression.compute_residuals(term.average_samples(coordinates))
    residuals = Span(residuals).reduced_coordinates
    noise_floor = _RESIDUAL_RTOL**2 * np.vdot(coordinates, coordinates)
    if np.vdot(residuals, residuals) <= noise_floor:
        return np.zeros((len(signs), 1 + len(_RIDGES)))
    kernels = _build_kernels(term, residuals)

    # The two evaluations are equal, so choose the one with fewer operations.
    n_observations, n_contrasts = term.contrasts.shape
    residual_rank = kernels[0].features.shape[1]
    factored_cost = n_contrasts * (residual_rank + 100) / 2
    is_dense = n_observations <= min(_MAX_DENSE_OBSERVATIONS, factored_cost)
    dense_forms = [kernel.build_dense_forms() for kernel in kernels] if is_dense else []

    def evaluate_batch(batch_slice: slice) -> Array:
        batch_signs = signs[batch_slice].astype(float)
        if is_dense:
            ratios = [_evaluate_dense(forms, batch_signs) for forms in dense_forms]
        else:
            ratios = [kernel.evaluate_factored(batch_signs) for kernel in kernels]
        statistics = [
            ratio.numerators
            / np.maximum(ratio.denominators, _MIN_CONTRAST_SQUARED_NORM)
            for ratio in ratios
        ]
        return np.transpose(statistics)

    floats_per_flip = n_observations if is_dense else n_observations * n_contrasts
    batch_size = max(_CHUNK_SIZE // floats_per_flip, 64 // n_contrasts, 1)
    return np.vstack(map_blocks(evaluate_batch, split_range(len(signs), batch_size)))


def _evaluate_dense(forms: Array, signs: Array) -> _Ratio:
    """Evaluate the result of `_CentredKernel.build_dense_forms` at each sign flip."""
    numerators, denominators = np.vecdot(signs @ forms, signs)
    return _Ratio(numerators=numerators, denominators=denominators)


def _build_kernels(term: Term, residuals: Array) -> list[_CentredKernel]:
    """Build the inner-product kernel, and then a whitened kernel for each ridge."""
    eigenvalues, eigenvectors = np.linalg.eigh(residuals.T @ residuals)
    is_nonzero = eigenvalues > _EIGENVALUE_RTOL * eigenvalues[-1]
    eigenvalues = eigenvalues[is_nonzero]
    whitened_residuals = residuals @ (
        eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues)
    )
    relative_eigenvalues = eigenvalues / eigenvalues.mean()

    basis = term.nuisance_basis
    features = whitened_residuals * np.sqrt(relative_eigenvalues)
    kernels = [_build_centred_kernel(term, features, basis)]
    for ridge in _RIDGES:
        shrinkage = relative_eigenvalues / (relative_eigenvalues + ridge)
        features = whitened_residuals * np.sqrt(shrinkage)
        weights = _estimate_unit_weights(term, features)
        weighted_basis = np.linalg.qr(basis * weights[:, None]).Q
        features = np.hstack([features, basis])
        kernels.append(_build_centred_kernel(term, features, weighted_basis))
    return kernels


def _estimate_unit_weights(term: Term, features: Array) -> Array:
    """Estimate the weight that whitening implies for each observation's sampling unit.

    It is the fraction of the unit's residual degrees of freedom that the whitened
    `features` do not fit. Those degrees of freedom depend on the weights in turn, so
    this is a fixed-point iteration. The result has shape [n_observations].
    """
    units = term.sampling_units
    basis = term.nuisance_basis
    observation_df = 1 - term.nuisance_regression.leverages
    feature_leverages = np.vecdot(features, features)
    unfitted_df = np.bincount(units, weights=observation_df - feature_leverages)
    df_before_regression = observation_df + np.vecdot(basis, basis)

    weights = np.ones(len(term))
    for _ in range(_N_WEIGHT_ITERATIONS):
        weighted_basis = np.linalg.qr(basis * np.sqrt(weights)[:, None]).Q
        weighted_leverages = np.vecdot(weighted_basis, weighted_basis)
        unit_df = np.bincount(units, weights=df_before_regression - weighted_leverages)
        # A unit that the regression fits exactly says nothing about its weight.
        unit_weights = np.where(
            unit_df > _MIN_UNIT_DF, unfitted_df / (unit_df + _UNIT_DF_OFFSET), 1.0
        )
        weights = np.clip(unit_weights, _MIN_UNIT_WEIGHT, 1.0)[units]
    return weights


def _build_centred_kernel(term: Term, features: Array, basis: Array) -> _CentredKernel:
    """U-centre the kernel of `features` with respect to an orthonormal `basis`."""
    features = features - basis @ (basis.T @ features)
    residual_contrasts = term.contrasts - basis @ (basis.T @ term.contrasts)
    return _CentredKernel(
        features=features,
        within_unit_matrix=solve_within_unit_matrix(
            term.sampling_units, features, basis
        ),
        nuisance_basis=basis,
        contrasts=np.linalg.qr(residual_contrasts).Q,
    )


def solve_within_unit_matrix(units: Array, features: Array, basis: Array) -> csr_array:
    """Solve for the block-diagonal D such that M D M equals the kernel within units.

    M is the projection that removes `basis`, and the kernel is that of `features`.
    `units` has the sorted sampling unit of each observation. The entries of D solve a
    linear system, by conjugate gradients.
    """
    # The sparsity pattern of D, in compressed sparse row format.
    row_lengths = np.bincount(units)[units]
    row_pointers = np.concatenate([[0], row_lengths.cumsum()])
    row_indices = np.repeat(np.arange(len(units)), row_lengths)
    unit_starts = np.searchsorted(units, units)
    offsets_in_row = np.arange(row_pointers[-1]) - row_pointers[row_indices]
    column_indices = unit_starts[row_indices] + offsets_in_row

    def apply_projection(entries: Array) -> Array:
        # With B the basis and H = D B - B (B.T D B) / 2, M D M = D - H B.T - B H.T.
        half_term = np.add.reduceat(
            entries.T * basis[column_indices], row_pointers[:-1]
        )
        half_term -= basis @ (basis.T @ half_term) / 2
        left_terms = np.vecdot(half_term[row_indices], basis[column_indices])
        right_terms = np.vecdot(basis[row_indices], half_term[column_indices])
        return entries - left_terms - right_terms

    entry_slices = split_range(len(row_indices), _CHUNK_SIZE // features.shape[1])
    kernel_entries = np.hstack(
        [
            np.vecdot(features[row_indices[chunk]], features[column_indices[chunk]])
            for chunk in entry_slices
        ]
    )
    squared_residual_tol = _U_CENTRING_RTOL**2 * (kernel_entries @ kernel_entries)
    solutions = solve_conjugate_gradients(
        apply_projection, kernel_entries[None], squared_residual_tol
    )
    return csr_array((solutions[0], column_indices, row_pointers))
