r"""The test statistic of each factor, under any sign flip.

Let :math:`r_i` be a factor's whitened residual in observation i. Let c be a contrast of
the classes, orthogonal to the nuisance effects and of unit length. The statistic is
:math:`|\sum_i c_i r_i|^2 / \sum_i w_i |r_i|^2`. After a sign flip, the residuals are
regressed on the nuisance effects again. The numerator is still a product with c, and
the denominator changes by a quadratic form of low rank. One matrix product therefore
evaluates all the sign flips and factors.

With Welch's weights, :math:`w_i = c_i^2`, a small class of skewed data would determine
its own standard error, which is too small whenever its mean is too low. If the data
have skewness γ, the third cumulant of the ratio is γ times
:math:`\sum c_i^3 σ_i^3 / \sum c_i^2 σ_i^2 - 3 \sum c_i w_i σ_i^3 / \sum w_i σ_i^2`.
It vanishes if a third of the denominator has Welch's weights and the rest has weights
:math:`σ_i^{-3}`, since the :math:`c_i` sum to zero. Here :math:`σ_i` is the standard
deviation of the observation's class in its block, pooled over all factors. Sign flips
are valid for any weights. `factor_skewness` handles the skewness that remains.

If a few observations carry most of the contrast, the second regression removes more of
a flipped numerator than of the observed one. Each flipped numerator is scaled up to
compensate.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from geomstats_msvm._typing import Array
from geomstats_msvm.design.regression import RANK_TOLERANCE
from geomstats_msvm.design.term import Term
from geomstats_msvm.inference.factor_skewness import (
    compute_numerator_terms,
    compute_skewness_strength,
    estimate_skewness,
)
from geomstats_msvm.numerics.blocks import map_blocks, split_range

# The number of residuals in a chunk of factors, which should fit in the CPU cache.
_CHUNK_SIZE = 2**17
# The most statistics in one batch of sign flips.
_MAX_BATCH_STATISTICS = 2**20
# The most rows in the matrix product of one batch.
_MAX_BATCH_ROWS = 512
# A factor whose residual sum of squares is under this fraction of the largest total sum
# of squares is constant up to rounding.
_CONSTANT_FACTOR_RTOL = 1e-24
# The floor on a variance, relative to the largest, so no class determines all weights.
_MIN_RELATIVE_VARIANCE = 1 / 16
# Flipped numerators are fully compensated if the contrast rests on at most this
# effective number of sampling units. Beyond it, the compensation decays with the square
# of that number, since the regression then reduces the denominator as well.
_FULL_COMPENSATION_UNITS = 4.5
# A compensation with a smaller exponent than this is negligible, and is skipped.
_MIN_COMPENSATION_EXPONENT = 0.01
# Skewed differences within pairs have too small a variance when their mean is too low.
# So that variance is shrunk, with this exponent, towards the value that the factor's
# total variance predicts.
_PAIRED_SHRINKAGE_EXPONENT = 0.3
# The limit on the ratio between those two variances.
_MAX_PAIRED_VARIANCE_RATIO = 3.0


class _FactorColumns(NamedTuple):
    """Factors of one dimension, with their coordinate columns, [n_factors, dim]."""

    factor_indices: Array
    column_indices: Array


class _FactorChunk(NamedTuple):
    """What the statistics of some factors of one dimension need."""

    #: The indices of the factors among those that vary, shape=[n_factors].
    output_indices: Array
    dim: int
    #: Whitened residuals, shape=[n_observations, dim * n_factors], factors fastest.
    residuals: Array
    #: The denominators before the second regression, shape=[n_factors].
    denominators: Array
    #: The degrees of freedom of the chi-square that approximates each numerator.
    chi_square_df: Array
    #: The multipliers that convert each ratio to twice that chi-square.
    ratio_scales: Array
    #: The result of `estimate_skewness`, shape=[n_contrasts, dim, n_factors].
    skewness: Array
    #: The standard deviation of each entry of a flipped numerator, shape=[n_factors].
    numerator_stds: Array


class _QuadraticForms(NamedTuple):
    """The numerator, and the change in the denominator, as weighted sums of squares."""

    #: The weights of the denominator, shape=[n_observations].
    weights: Array
    #: The vectors on which residuals are projected, shape=[n_vectors, n_observations].
    vectors: Array
    #: The coefficient of each squared projection in both sums, shape=[2, n_vectors].
    coefficients: Array


class _WhitenedResiduals(NamedTuple):
    """Whitened residuals, and each factor's effective dimension after whitening."""

    residuals: Array
    effective_dims: Array


class FactorStatistics:
    """The statistics of the factors that vary, as a function of the sign flips.

    Parameters
    ----------
    term : Term
    coordinates : ndarray, shape=[n_samples, n_columns]
    column_factors : ndarray of int, shape=[n_columns]
        The factor of each column.
    n_factors : int

    Attributes
    ----------
    is_varying : ndarray of bool, shape=[n_factors]
    explained_variance : ndarray, shape=[n_factors]
        The fraction of each factor's residual variance that the term explains.
    corrected_explained_variance : ndarray, shape=[n_factors]
        That fraction minus what chance explains, as in an adjusted R², and at least 0.
    batch_size : int
        How many sign flips to pass to `compute_statistics` at a time.
    """

    def __init__(
        self, term: Term, coordinates: Array, column_factors: Array, n_factors: int
    ) -> None:
        def sum_squares_by_factor(values: Array) -> Array:
            column_sums = np.einsum("ij,ij->j", values, values)
            return np.bincount(column_factors, weights=column_sums, minlength=n_factors)

        observations = term.average_samples(coordinates)
        residuals = term.nuisance_regression.compute_residuals(observations)
        residual_sums = sum_squares_by_factor(residuals)
        noise_floor = _CONSTANT_FACTOR_RTOL * sum_squares_by_factor(observations).max()
        is_varying = residual_sums > noise_floor
        paired_variance_ratios = np.ones(n_factors)
        if term.is_matched.all() and is_varying.any():
            total_sums = sum_squares_by_factor(observations - observations.mean(axis=0))
            within_fractions = residual_sums[is_varying] / total_sums[is_varying]
            paired_variance_ratios[is_varying] = np.clip(
                np.median(within_fractions) / within_fractions,
                a_min=1 / _MAX_PAIRED_VARIANCE_RATIO,
                a_max=_MAX_PAIRED_VARIANCE_RATIO,
            )
        # This array is as large as the data.
        del observations

        # Scale each factor to a unit sum of squares, and a constant factor to zero.
        residual_norms = np.sqrt(np.where(is_varying, residual_sums, np.inf))
        residuals /= residual_norms[column_factors]
        self.is_varying = is_varying
        self.explained_variance = sum_squares_by_factor(term.contrasts.T @ residuals)
        chance_fraction = term.contrasts.shape[1] / term.nuisance_regression.residual_df
        excess_fractions = np.maximum(self.explained_variance - chance_fraction, 0)
        self.corrected_explained_variance = excess_fractions / (1 - chance_fraction)

        self._term = term
        squared_norms = np.einsum("ij,ij->i", residuals, residuals)
        observation_df = 1 - term.nuisance_regression.leverages
        relative_variances = _pool_variances(term, squared_norms, observation_df)
        self._variances = np.maximum(relative_variances, _MIN_RELATIVE_VARIANCE)
        self._compensation_exponent = _compute_compensation_exponent(
            term, self._variances
        )
        self._set_chunks(residuals, column_factors, paired_variance_ratios)
        error_variances = _estimate_error_variances(term, residuals)
        self._skewness_strength_by_dim = {
            dim: self._compute_skewness_strength(dim, error_variances)
            for dim in self._forms_by_dim
        }

        n_vectors = max(
            (len(forms.vectors) for forms in self._forms_by_dim.values()), default=1
        )
        batch_size = min(
            _MAX_BATCH_STATISTICS // n_factors, _MAX_BATCH_ROWS // n_vectors
        )
        self.batch_size = max(batch_size, 1)

    def _set_chunks(
        self, residuals: Array, column_factors: Array, paired_variance_ratios: Array
    ) -> None:
        """Whiten the residuals in chunks, and build the forms of each dimension."""
        term = self._term
        n_observations, n_contrasts = term.contrasts.shape
        output_indices = self.is_varying.cumsum() - 1
        self._forms_by_dim: dict[int, _QuadraticForms] = {}
        self._chunks: list[_FactorChunk] = []
        for factors in _split_factors(column_factors, self.is_varying, n_observations):
            dim = factors.column_indices.shape[1]
            if dim not in self._forms_by_dim:
                self._forms_by_dim[dim] = _build_forms(term, self._variances, dim)
            whitened = _whiten_residuals(
                residuals.T[factors.column_indices],
                weights=self._variances**-1.5,
                residual_df=term.nuisance_regression.residual_df,
            )
            squared_norms = np.einsum(
                "fdn,fdn->fn", whitened.residuals, whitened.residuals
            )
            observation_rows = np.ascontiguousarray(whitened.residuals.T)
            chi_square_df = n_contrasts * whitened.effective_dims
            # Skewness matters less in more dimensions.
            paired_exponent = -_PAIRED_SHRINKAGE_EXPONENT / dim
            variance_ratios = paired_variance_ratios[factors.factor_indices]
            weights = self._forms_by_dim[dim].weights
            flip_variances = compute_numerator_terms(term, observation_rows).sum(axis=0)
            chunk = _FactorChunk(
                output_indices=output_indices[factors.factor_indices],
                dim=dim,
                residuals=observation_rows.reshape(n_observations, -1),
                denominators=squared_norms @ weights,
                chi_square_df=chi_square_df,
                ratio_scales=2 * chi_square_df * variance_ratios**paired_exponent,
                numerator_stds=np.sqrt(flip_variances / chi_square_df),
                skewness=estimate_skewness(
                    term, observation_rows, weights, chi_square_df
                ),
            )
            self._chunks.append(chunk)

    def _compute_skewness_strength(self, dim: int, variances: Array) -> float:
        """Compute how strongly to skew the flipped statistics of one dimension."""
        chunks = [chunk for chunk in self._chunks if chunk.dim == dim]
        dfs = np.concatenate([chunk.chi_square_df for chunk in chunks])
        sum_of_squares = sum(
            np.vdot(chunk.skewness, chunk.skewness) for chunk in chunks
        )
        return compute_skewness_strength(
            self._term,
            variances,
            self._forms_by_dim[dim].weights,
            dim=round(dfs.mean() / self._term.contrasts.shape[1]),
            mean_square=sum_of_squares / len(dfs),
            n_factors=len(dfs),
        )

    def compute_statistics(self, signs: Array) -> Array:
        """Compute the statistics, which are near standard normal under the null.

        `signs` has shape [n_flips, n_observations], and the result has shape
        [n_flips, n_varying].
        """
        n_flips, n_observations = signs.shape
        flipped_vectors_by_dim = {
            dim: (forms.vectors[:, None] * signs).reshape(-1, n_observations)
            for dim, forms in self._forms_by_dim.items()
        }
        compensations = self._compute_compensations(signs)
        is_flipped = np.ptp(signs, axis=1, keepdims=True) > 0
        statistics = np.empty((n_flips, self.is_varying.sum()))
        for chunk in self._chunks:
            n_factors = len(chunk.output_indices)
            projections = flipped_vectors_by_dim[chunk.dim] @ chunk.residuals
            projections = projections.reshape(len(projections), -1, n_factors)
            squared_norms = np.einsum("pdf,pdf->pf", projections, projections)

            coefficients = self._forms_by_dim[chunk.dim].coefficients
            n_vectors = coefficients.shape[1]
            form_values = coefficients @ squared_norms.reshape(n_vectors, -1)
            numerators, denominator_changes = form_values.reshape(2, n_flips, -1)
            # A sign flip can leave no residual at all, and then no numerator either.
            min_denominators = RANK_TOLERANCE * chunk.denominators
            ratios = numerators / np.maximum(
                chunk.denominators + denominator_changes, min_denominators
            )

            # Fisher's approximation: sqrt(2 * chi_square) - sqrt(2 * df - 1) is near
            # standard normal, which makes factors of different dimensions comparable.
            root_statistics = np.sqrt(chunk.ratio_scales * compensations * ratios)
            if strength := self._skewness_strength_by_dim[chunk.dim]:
                skew_terms = _compute_skew_terms(chunk, projections, n_flips)
                root_statistics *= np.maximum(1 + strength * is_flipped * skew_terms, 0)
            null_means = np.sqrt(2 * chunk.chi_square_df - 1)
            statistics[:, chunk.output_indices] = root_statistics - null_means
        return statistics

    def compute_maxima(self, signs: Array) -> Array:
        """Compute the largest statistic, or 0 if that is more, under each sign flip."""

        def compute_batch_maxima(batch_slice: slice) -> Array:
            return self.compute_statistics(signs[batch_slice]).max(axis=1, initial=0)

        batch_slices = split_range(len(signs), self.batch_size)
        return np.hstack(map_blocks(compute_batch_maxima, batch_slices))

    def _compute_compensations(self, signs: Array) -> Array:
        """Compute the multiplier of each sign flip's numerators, shape=[n_flips, 1]."""
        if self._compensation_exponent < _MIN_COMPENSATION_EXPONENT:
            return np.ones((len(signs), 1))
        contrasts = self._term.contrasts
        basis = self._term.nuisance_basis
        flipped_contrasts = signs[:, None] * contrasts.T
        residual_contrasts = flipped_contrasts - flipped_contrasts @ basis @ basis.T
        observed_variance = np.vecdot(contrasts, contrasts) @ self._variances
        flipped_variances = np.clip(
            np.square(residual_contrasts).sum(axis=1) @ self._variances,
            a_min=RANK_TOLERANCE * observed_variance,
            a_max=observed_variance,
        )
        variance_ratios = observed_variance / flipped_variances
        return variance_ratios[:, None] ** self._compensation_exponent


def _compute_skew_terms(chunk: _FactorChunk, projections: Array, n_flips: int) -> Array:
    """Compute ``κ · z / 2`` of `factor_skewness`, of shape [n_flips, n_factors].

    `projections` has shape [n_vectors * n_flips, dim, n_factors], contrasts first.
    """
    n_contrasts, *factor_shape = chunk.skewness.shape
    numerators = projections[: n_contrasts * n_flips].reshape(
        -1, n_flips, *factor_shape
    )
    # Where the flips leave a numerator at 0, the skewness is 0 as well.
    slopes = chunk.skewness / np.where(
        chunk.numerator_stds > 0, 2 * chunk.numerator_stds, 1
    )
    return np.einsum("kpdf,kdf->pf", numerators, slopes)


def _estimate_error_variances(term: Term, residuals: Array) -> Array:
    """Pool the variances that remain once the term's own effect is removed too."""
    contrasts = term.contrasts
    coefficients = contrasts.T @ residuals
    # Expanding the square avoids an array as large as the data.
    squared_norms = np.einsum("ij,ij->i", residuals, residuals)
    squared_norms -= 2 * np.vecdot(contrasts, residuals @ coefficients.T)
    squared_norms += np.vecdot(contrasts, contrasts @ (coefficients @ coefficients.T))
    leverages = term.nuisance_regression.leverages + np.vecdot(contrasts, contrasts)
    return _pool_variances(term, squared_norms.clip(min=0), (1 - leverages).clip(min=0))


def _pool_variances(term: Term, squared_norms: Array, observation_df: Array) -> Array:
    """Estimate the variance of each observation's level in its block, over all factors.

    The result has shape [n_observations], and is relative to the largest variance.
    """
    # Matched sets are too small for separate estimates, so they are pooled.
    pooled_blocks = np.where(term.is_matched, 0, 1 + term.blocks)
    stratum_keys = pooled_blocks * (term.levels.max() + 1) + term.levels
    _, stratum_indices = np.unique(stratum_keys, return_inverse=True)
    stratum_df = np.bincount(stratum_indices, weights=observation_df) + RANK_TOLERANCE
    stratum_sums = np.bincount(stratum_indices, weights=squared_norms)
    variances = (stratum_sums / stratum_df)[stratum_indices]
    return variances / (variances.max() or 1)


def _compute_compensation_exponent(term: Term, variances: Array) -> float:
    """Compute the strength, from 0 to 1, of the compensation of flipped numerators."""
    contributions = np.vecdot(term.contrasts, term.contrasts) * variances
    unit_contributions = np.bincount(term.sampling_units, weights=contributions)
    # The effective number of sampling units is squared_sum / sum_of_squares.
    sum_of_squares = unit_contributions @ unit_contributions
    squared_sum = unit_contributions.sum() ** 2
    return min(_FULL_COMPENSATION_UNITS * sum_of_squares / squared_sum, 1) ** 2


def _compute_denominator_weights(term: Term, variances: Array, dim: int) -> Array:
    """Mix Welch's weights with the weights ``std**-3``, to cancel skewness."""
    # In many dimensions skewness matters little, and each observation's norm much more.
    welch_fraction = max(1 / 3, 1 - 2 / np.sqrt(dim))
    welch_weights = np.square(term.contrasts).sum(axis=1)
    inverse_weights = variances**-1.5
    expected_squares = (1 - term.nuisance_regression.leverages) * variances
    welch_part = welch_fraction * welch_weights / (welch_weights @ expected_squares)
    inverse_part = (
        (1 - welch_fraction) * inverse_weights / (inverse_weights @ expected_squares)
    )
    expected_numerator = welch_weights @ variances
    return expected_numerator * (welch_part + inverse_part)


def _build_forms(term: Term, variances: Array, dim: int) -> _QuadraticForms:
    """Build the quadratic forms that all the factors of dimension `dim` share."""
    weights = _compute_denominator_weights(term, variances, dim)
    # Let P project on the nuisance basis, and W = diag(weights). The second regression
    # changes the denominator by (I - P) W (I - P) - W, whose range lies in this span.
    basis = term.nuisance_basis
    span = np.linalg.qr(np.hstack([basis, weights[:, None] * basis])).Q
    residual_span = span - basis @ (basis.T @ span)
    change = (residual_span.T * weights) @ residual_span - (span.T * weights) @ span
    eigenvalues, eigenvectors = np.linalg.eigh(change)
    n_contrasts = term.contrasts.shape[1]
    return _QuadraticForms(
        weights=weights,
        vectors=np.vstack([term.contrasts.T, eigenvectors.T @ span.T]),
        coefficients=block_diag(np.ones(n_contrasts), eigenvalues),
    )


def _split_factors(
    column_factors: Array, is_varying: Array, n_observations: int
) -> Iterator[_FactorColumns]:
    """Yield the factors that vary, in chunks that each have a single dimension."""
    factor_dims = np.bincount(column_factors, minlength=len(is_varying))
    columns_by_factor = np.argsort(column_factors, kind="stable")
    factor_starts = factor_dims.cumsum() - factor_dims
    for dim in np.unique(factor_dims[is_varying]):
        factor_indices = np.flatnonzero(is_varying & (factor_dims == dim))
        chunk_length = max(_CHUNK_SIZE // (max(n_observations, 32) * dim), 1)
        for start in range(0, len(factor_indices), chunk_length):
            chunk_indices = factor_indices[start : start + chunk_length]
            sorted_columns = factor_starts[chunk_indices, None] + np.arange(dim)
            yield _FactorColumns(
                factor_indices=chunk_indices,
                column_indices=columns_by_factor[sorted_columns],
            )


def _whiten_residuals(
    residuals: Array, weights: Array, residual_df: int
) -> _WhitenedResiduals:
    """Whiten each factor by its weighted scatter, with oracle approximating shrinkage.

    `residuals` has shape [n_factors, dim, n_observations], and `weights` has shape
    [n_observations]. If dim exceeds n_observations, the result has that many rows for
    each factor instead, with the same inner products.
    """
    _, dim, n_observations = residuals.shape
    if dim > n_observations:
        residuals = np.asarray(np.linalg.qr(residuals, mode="r"))
    scatter = (residuals * weights) @ residuals.mT
    scatter /= np.einsum("fdd->f", scatter)[:, None, None]

    # The shrinkage towards the identity, for a scatter matrix of unit trace.
    squared_norms = np.square(scatter).sum(axis=(1, 2))[:, None, None]
    anisotropy = (residual_df + 1) * (squared_norms - 1 / dim)
    shrinkage = (squared_norms + 1) / np.maximum(anisotropy, squared_norms + 1)
    identity = np.eye(scatter.shape[1])
    shrunk_scatter = (1 - shrinkage) * scatter + shrinkage / dim * identity

    whitening = np.linalg.inv(np.linalg.cholesky(shrunk_scatter))
    scatter = whitening @ scatter @ whitening.mT
    squared_traces = np.einsum("fdd->f", scatter) ** 2
    return _WhitenedResiduals(
        residuals=whitening @ residuals,
        effective_dims=squared_traces / np.square(scatter).sum(axis=(1, 2)),
    )
