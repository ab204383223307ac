r"""A term's effect sizes: classical, and corrected for chance with 95% intervals.

A distance and an explained variance both depend on the squared norm of a contrast,
:math:`θ = |w^T μ|^2`, where the rows of μ are the observations' true means. The sample
value :math:`|w^T X|^2` exceeds θ by the trace of the contrast's covariance S, which in
many dimensions is most of it. That trace is estimated without bias from each sampling
unit's own residuals, so the variances may be unequal, and is subtracted.

The estimate has the variance :math:`2 \operatorname{tr} S^2 + 4 θ v`, where v is the
variance of the contrast along its true direction. With an offset a that matches this
variance, :math:`\sqrt{\hat θ + v + a}` is close to normal, with the mean
:math:`\sqrt{θ + a}` and the variance v. The interval is Student's on that scale. In one
dimension a is near 0, and it is close to Welch's interval.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import stdtrit

from geomstats_msvm._typing import Array
from geomstats_msvm.design.formula import Effect
from geomstats_msvm.design.regression import BlockRegression
from geomstats_msvm.design.term import Term
from geomstats_msvm.inference.mean_statistics import solve_within_unit_matrix
from geomstats_msvm.inference.monte_carlo import ALPHA
from geomstats_msvm.inference.performance import Estimate

# The effective dimension is estimated from the pairs among at most this many sampling
# units. More would add little precision, at a cost that grows with the square.
_MAX_PAIRED_UNITS = 300
# A contrast's variance under this fraction of its squared norm is rounding error.
_VARIANCE_RTOL = 1e-20


class ClassicalAnova(NamedTuple):
    """A term's row in a classical analysis of variance."""

    explained_variance: float
    df: int
    F: float


class _ContrastNoise(NamedTuple):
    """Estimates of the covariance S of a contrast."""

    #: The trace of S, which is the bias of the contrast's squared norm.
    trace: float
    #: The degrees of freedom of that estimate, by Satterthwaite's approximation.
    df: float
    #: The variance of the corrected squared norm if the true contrast is zero.
    null_variance: float


def compute_classical_anova(
    effect: Effect, term: Term, features: Array
) -> ClassicalAnova:
    """Compute Goodall's F, whose sums of squares run over all the `features`."""
    observations = term.average_samples(features)
    n_contrasts = term.contrasts.shape[1]
    explained_sum = np.square(term.contrasts.T @ observations).sum()
    total_variance = features[term.observation_indices >= 0].var(axis=0).sum()
    explained_fraction = explained_sum / len(observations) / (total_variance or np.inf)

    model_columns = term.average_samples(effect.full_model_columns)
    full_regression = BlockRegression(
        term.blocks, np.hstack([term.nuisance_columns, model_columns])
    )
    residual_sum = np.square(full_regression.compute_residuals(observations)).sum()
    f_ratio = np.nan
    if residual_sum > 0 and full_regression.residual_df > 0:
        error_variance = residual_sum / full_regression.residual_df
        f_ratio = explained_sum / n_contrasts / error_variance
    return ClassicalAnova(
        explained_variance=float(min(explained_fraction, 1)),
        df=n_contrasts,
        F=float(f_ratio),
    )


def compute_mean_weights(term: Term, y: Array, classes: Array) -> Array:
    """Compute the weights of the observations in each class's adjusted mean.

    The result has shape [n_classes, n_observations]. The means share an unknown shift,
    so only the differences between rows are meaningful.
    """
    labels = pd.Series(y, dtype=object)
    class_masks = np.array([labels == label for label in classes.tolist()])
    indicators = term.average_samples(class_masks.T.astype(float))
    return np.linalg.pinv(term.contrasts.T @ indicators) @ term.contrasts.T


class EffectSizes:
    """Estimates the size of a term's effect, from the residuals of its regression.

    Parameters
    ----------
    term : Term
    features : ndarray, shape=[n_samples, n_features]
        Tangent coordinates, in any orthonormal basis.
    """

    def __init__(self, term: Term, features: Array) -> None:
        self._term = term
        self._observations = term.average_samples(features)
        self._total_variance = features[term.observation_indices >= 0].var(axis=0).sum()
        residuals = term.nuisance_regression.compute_residuals(self._observations)
        self._residuals = residuals - term.contrasts @ (term.contrasts.T @ residuals)

        basis = np.hstack([term.nuisance_basis, term.contrasts])
        self._leverages = np.vecdot(basis, basis)
        # Entry [i, j] estimates the trace of the covariance of observations i and j.
        self._covariance_traces = solve_within_unit_matrix(
            term.sampling_units, self._residuals, basis
        )
        self._set_centred_kernel(basis)

    def _set_centred_kernel(self, basis: Array) -> None:
        """Compute the U-centred inner products of the residuals of some units."""
        term = self._term
        unit_ranks = np.random.default_rng(0).permutation(term.n_sampling_units)
        observation_ranks = unit_ranks[term.sampling_units]
        indices = np.flatnonzero(observation_ranks < _MAX_PAIRED_UNITS)
        positions = np.arange(len(indices))
        projection_rows = -basis[indices] @ basis.T
        projection_rows[positions, indices] += 1
        residuals = self._residuals[indices]
        self._kernel_indices = indices
        self._kernel = residuals @ residuals.T
        self._centred_kernel = self._kernel - projection_rows @ (
            self._covariance_traces @ projection_rows.T
        )
        self._kernel_unit_indicators = csr_array(
            (np.ones(len(indices)), (observation_ranks[indices], positions))
        )

    def estimate_explained_variance(self) -> Estimate:
        """Estimate the fraction of the population's variance that the term explains.

        For equal variances this is Hays's omega squared, or 0 if that is negative.
        """
        contrasts = self._term.contrasts
        n_observations, n_contrasts = contrasts.shape
        coefficients = contrasts.T @ self._observations
        noise = self._estimate_noise(contrasts)
        # The variance about the sample's mean lacks one degree of freedom of the noise.
        total_sum = n_observations * self._total_variance + noise.trace / n_contrasts
        explained_sum = np.vdot(coefficients, coefficients) - noise.trace
        unexplained_sum = total_sum - max(explained_sum, 0)
        if unexplained_sum <= 0:
            fraction = float(total_sum > 0)
            return Estimate(value=fraction, low=fraction, high=fraction)

        # The denominator has a sampling error too, which matters for a large effect.
        deviations = self._observations - contrasts @ coefficients
        deviations -= deviations.mean(axis=0)
        unit_sums = np.bincount(
            self._term.sampling_units, weights=np.vecdot(deviations, deviations)
        )
        relative_variance = len(unit_sums) * (unit_sums / unexplained_sum).var(ddof=1)
        sums = self._estimate_squared_norm(contrasts, noise, relative_variance)
        value, low, high = (np.array(sums) / np.add(sums, unexplained_sum)).tolist()
        return Estimate(value=value, low=low, high=high)

    def estimate_distance(self, weights: Array, sample_distance: float) -> Estimate:
        """Estimate the distance between two true means.

        `weights`, of shape [n_observations], is the contrast that estimates their
        difference in the tangent space. Its length is rescaled to `sample_distance`,
        the geodesic distance between the two estimated means.
        """
        tangent_distance = np.linalg.norm(weights @ self._observations)
        scale = sample_distance / tangent_distance if tangent_distance else 1.0
        contrast = weights[:, None]
        squares = self._estimate_squared_norm(contrast, self._estimate_noise(contrast))
        value, low, high = (scale * np.sqrt(squares)).tolist()
        return Estimate(value=value, low=low, high=high)

    def estimate_difference(self, weights: Array) -> Estimate:
        """Estimate a contrast of a single feature, with Welch's interval."""
        noise = self._estimate_noise(weights[:, None])
        value = (weights @ self._observations).item()
        margin = float(stdtrit(noise.df, 1 - ALPHA / 2) * np.sqrt(noise.trace))
        return Estimate(value=value, low=value - margin, high=value + margin)

    def _estimate_noise(self, contrasts: Array) -> _ContrastNoise:
        """Estimate the noise of contrasts of shape [n_observations, n_contrasts]."""
        units = self._term.sampling_units
        observation_traces = np.vecdot(contrasts, self._covariance_traces @ contrasts)
        trace = max(observation_traces.sum(), 0.0)

        # A unit's expected share of the trace is smoothed over the units of its level.
        levels = self._term.levels
        level_sums = np.bincount(levels, weights=self._covariance_traces.diagonal())
        level_traces = level_sums[levels].clip(min=0) / np.bincount(levels)[levels]
        shares = np.vecdot(contrasts, contrasts) * level_traces
        unit_shares = np.bincount(units, weights=shares)
        unit_leverages = np.bincount(units, weights=self._leverages)
        unit_dfs = np.maximum(1 - unit_leverages, 1 / len(unit_shares))
        share_squares = np.sum(unit_shares**2 / unit_dfs)
        df = max(unit_shares.sum() ** 2 / share_squares, 1) if share_squares else 1

        inverse_dim = self._estimate_inverse_dimension(contrasts)
        null_variance = 2 * trace**2 * inverse_dim * (1 + 1 / df)
        return _ContrastNoise(trace=trace, df=df, null_variance=null_variance)

    def _estimate_inverse_dimension(self, contrasts: Array) -> float:
        """Estimate ``trace(S @ S) / trace(S)**2`` from pairs of distinct units."""
        contrast_rows = contrasts[self._kernel_indices]
        contrast_products = contrast_rows @ contrast_rows.T
        indicators = self._kernel_unit_indicators
        unit_products = indicators @ (contrast_products * self._centred_kernel)
        unit_products = indicators @ unit_products.T
        unit_norms = indicators @ (contrast_products * self._kernel)
        unit_norms = (indicators @ unit_norms.T).diagonal()
        norm_products = unit_norms.sum() ** 2 - unit_norms @ unit_norms
        squared_products = np.vdot(unit_products, unit_products)
        if not 0 < squared_products < norm_products:
            return 1.0
        return float(squared_products / norm_products)

    def _estimate_squared_norm(
        self, contrasts: Array, noise: _ContrastNoise, relative_variance: float = 0.0
    ) -> Estimate:
        """Estimate θ. `relative_variance` is that of a number that will divide it."""
        coefficients = contrasts.T @ self._observations
        sample_value = float(np.vdot(coefficients, coefficients))
        if noise.trace <= _VARIANCE_RTOL * sample_value:
            return Estimate(value=sample_value, low=sample_value, high=sample_value)
        value = max(sample_value - noise.trace, 0.0)

        axial_variance = self._estimate_axial_variance(contrasts, noise, value)
        offset = max(noise.null_variance / (4 * axial_variance) - axial_variance / 2, 0)
        root = np.sqrt(value + axial_variance + offset)
        root_variance = axial_variance + relative_variance * value**2 / (4 * root**2)
        margin = stdtrit(noise.df, 1 - ALPHA / 2) * np.sqrt(root_variance)
        low = max(max(root - margin, 0) ** 2 - offset, 0.0)
        high = (root + margin) ** 2 - offset
        return Estimate(value=value, low=min(low, value), high=high)

    def _estimate_axial_variance(
        self, contrasts: Array, noise: _ContrastNoise, squared_norm: float
    ) -> float:
        """Estimate v, given the corrected `squared_norm` of the contrasts."""
        units = self._term.sampling_units
        coefficients = contrasts.T @ self._observations
        # Each unit's residual contributes to the contrast, and S is their covariance.
        projections = np.vecdot(self._residuals @ coefficients.T, contrasts)
        unit_projections = np.bincount(units, weights=projections)
        quadratic_form = unit_projections @ unit_projections * (1 + 1 / noise.df)

        # Noise turns the sample's direction away from the true one. If the true one has
        # the larger variance, only the estimate that is corrected for noise shows it.
        null_std = np.sqrt(noise.null_variance)
        sample_variance = quadratic_form / (squared_norm + noise.trace)
        corrected_form = quadratic_form - noise.null_variance / 2
        corrected_variance = corrected_form / max(squared_norm, null_std)
        # No eigenvalue of S exceeds its Frobenius norm.
        corrected_variance = min(corrected_variance, null_std / np.sqrt(2))
        # The floor is a quarter of the variance along a direction of pure noise.
        min_variance = noise.null_variance / noise.trace / 8
        return float(max(sample_variance, corrected_variance, min_variance))
