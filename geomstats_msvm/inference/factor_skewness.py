r"""The skewness of the factors' statistics, which sign flips do not reproduce.

A sign flip makes any residuals symmetric. If the noise is skewed, a factor's ratio has
one heavy tail instead, for two reasons: its numerator is skewed, and its denominator is
correlated with the numerator. The denominator's weights cancel the two only in factors
whose class variances have the pooled ratio, and not at all within matched pairs.

Let :math:`g_u` be what sampling unit u adds to the numerator's vector, and :math:`q_u`
what it adds to the denominator, both from the residuals of the full model. With ν
degrees of freedom, :math:`V = \sum |g_u|^2` and :math:`W = \sum q_u`, what remains is

.. math:: κ = \sqrt{ν / V} \sum_u g_u \Big(\frac{ν |g_u|^2}{(ν + 2) V}
              - \frac{q_u}{W}\Big).

In one dimension this is a third of the statistic's third cumulant. Let z be a flipped
numerator's vector over its standard deviation. As in the Cornish-Fisher expansion, that
flip's root ratio is multiplied by :math:`1 + λ κ \cdot z / 2`. The observed statistic
is unchanged. The strength λ is 0 unless the factors' κ are larger on average than
Gaussian noise would make them.
"""

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.design.term import Term

# The number of simulated Gaussian coordinates, which estimate the mean of |κ|² to 10%.
_N_REFERENCE_COLUMNS = 512
# Two standard deviations of κ² in one Gaussian coordinate, relative to its mean.
_CHANCE_MARGIN = 4.0
_SMALLEST_FLOAT = np.finfo(float).tiny


def estimate_skewness(
    term: Term, residuals: Array, weights: Array, dfs: Array
) -> Array:
    """Estimate κ for each factor.

    Parameters
    ----------
    term : Term
    residuals : ndarray, shape=[n_observations, dim, n_factors]
        Whitened residuals from the nuisance effects.
    weights : ndarray, shape=[n_observations]
        The weights of the denominator.
    dfs : ndarray, shape=[n_factors]
        The degrees of freedom ν of each numerator.

    Returns
    -------
    skewness : ndarray, shape=[n_contrasts, dim, n_factors]
    """
    contrasts = term.contrasts
    errors = residuals - np.tensordot(
        contrasts, np.tensordot(contrasts.T, residuals, 1), 1
    )
    numerator_terms = compute_numerator_terms(term, errors)
    denominator_terms = _sum_within_units(term, weights[:, None] * _sum_squares(errors))

    variances = numerator_terms.sum(axis=0) + _SMALLEST_FLOAT
    denominators = denominator_terms.sum(axis=0) + _SMALLEST_FLOAT
    unit_weights = dfs / (dfs + 2) * (numerator_terms / variances)
    unit_weights -= denominator_terms / denominators
    weighted_errors = errors * unit_weights[term.sampling_units, None]
    return (
        np.tensordot(contrasts.T, weighted_errors, 1)
        * np.sqrt(dfs)
        / np.sqrt(variances)
    )


def compute_numerator_terms(term: Term, residuals: Array) -> Array:
    """Compute each :math:`|g_u|^2`, [n_units, n_factors], from `residuals` as above."""
    contrasts = term.contrasts
    if not term.is_matched.any():
        return np.vecdot(contrasts, contrasts)[:, None] * _sum_squares(residuals)
    unit_terms = np.zeros((term.n_sampling_units, residuals.shape[2]))
    for contrast in contrasts.T:
        products = contrast[:, None, None] * residuals
        unit_terms += _sum_squares(_sum_within_units(term, products))
    return unit_terms


def compute_skewness_strength(
    term: Term,
    variances: Array,
    weights: Array,
    *,
    dim: int,
    mean_square: float,
    n_factors: int,
) -> float:
    """Compute λ for `n_factors` factors whose mean of :math:`|κ|^2` is `mean_square`.

    λ is the fraction of `mean_square` that Gaussian noise, with the
    observations' `variances` and in `dim` dimensions, does not explain.
    """
    n_simulated = max(_N_REFERENCE_COLUMNS // dim, 8)
    noise = np.random.default_rng(0).normal(size=(len(term), dim * n_simulated))
    noise *= np.sqrt(variances)[:, None]
    residuals = term.nuisance_regression.compute_residuals(noise)
    dfs = np.full(n_simulated, dim * term.contrasts.shape[1])
    skewness = estimate_skewness(
        term, residuals.reshape(len(term), dim, -1), weights, dfs
    )
    gaussian_mean_square = np.vdot(skewness, skewness) / n_simulated
    # The mean over a few factors can exceed that by chance.
    threshold = gaussian_mean_square * (1 + _CHANCE_MARGIN / np.sqrt(dim * n_factors))
    if mean_square <= threshold:
        return 0.0
    return float(1 - threshold / mean_square)


def _sum_within_units(term: Term, values: Array) -> Array:
    """Sum values, [n_observations, ...], into an array [n_units, ...]."""
    if not term.is_matched.any():
        return values
    unit_starts = np.flatnonzero(np.diff(term.sampling_units, prepend=-1))
    return np.add.reduceat(values, unit_starts)


def _sum_squares(values: Array) -> Array:
    """Sum the squares of values, [n_rows, dim, n_factors], over the middle axis."""
    return np.einsum("ndf,ndf->nf", values, values)
