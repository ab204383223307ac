"""Each class's Fréchet variance, adjusted for the design, with a confidence interval.

Sites and covariates are taken to multiply the variance. A class's variance is the one
that it would have in the whole study's mix of sites and covariates.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from geomstats_msvm._typing import Array
from geomstats_msvm.design.regression import RANK_TOLERANCE
from geomstats_msvm.inference.monte_carlo import ALPHA
from geomstats_msvm.inference.squared_errors import MeanModel

# A squared error is raised to this fraction of its class's mean in its block before its
# logarithm is taken, since in few dimensions it may be near zero or negative.
_MIN_RELATIVE_SQUARED_ERROR = 0.1


class ClassVariances(NamedTuple):
    """The variances with the ends of their intervals, each of shape [n_classes]."""

    values: Array
    lows: Array
    highs: Array
    #: Multiply the observations' squared errors by this matrix, of shape
    #: [n_classes, n_observations], to get `values`.
    weights: Array


class _LogMargins(NamedTuple):
    """The distances from each class's log variance to the ends of its interval."""

    lower: Array
    upper: Array


def estimate_class_variances(
    squared_errors: Array, mean_model: MeanModel
) -> ClassVariances:
    """Estimate the variances from the samples' squared errors, of shape [n_samples]."""
    term = mean_model.term
    observation_errors = term.average_samples(squared_errors)
    # An observation that the regression fits exactly says nothing about its variance.
    is_informative = mean_model.regression.leverages < 1 - RANK_TOLERANCE
    memberships = term.columns.T * is_informative
    multipliers = _estimate_nuisance_multipliers(observation_errors, mean_model)
    multipliers /= multipliers[is_informative].mean()
    multiplier_sums = memberships @ multipliers
    weights = memberships / np.where(multiplier_sums > 0, multiplier_sums, 1)[:, None]
    # With very many covariates, even a class's sum may be negative.
    min_variances = _MIN_RELATIVE_SQUARED_ERROR * weights @ np.abs(observation_errors)
    variances = np.maximum(weights @ observation_errors, min_variances)

    expected_errors = multipliers * (variances @ memberships)
    is_varying = expected_errors > 0
    relative_errors = np.zeros(len(term))
    relative_errors[is_varying] = (
        observation_errors[is_varying] / expected_errors[is_varying] - 1
    )
    influences = _compute_influences(
        class_weights=weights * multipliers,
        overall_weights=is_informative * multipliers / is_informative.sum(),
        mean_model=mean_model,
    )
    log_margins = _compute_log_margins(relative_errors, influences, mean_model)
    return ClassVariances(
        values=variances,
        lows=variances * np.exp(-log_margins.lower),
        highs=variances * np.exp(log_margins.upper),
        weights=weights,
    )


def _estimate_nuisance_multipliers(
    observation_errors: Array, mean_model: MeanModel
) -> Array:
    """Estimate how much its block and covariates scale each observation's variance."""
    term = mean_model.term
    strata = mean_model.strata
    stratum_means = np.bincount(strata, np.abs(observation_errors)) / np.bincount(
        strata
    )
    floors = _MIN_RELATIVE_SQUARED_ERROR * stratum_means[strata]
    if not floors.any():
        return np.ones(len(term))
    floors = np.maximum(
        floors, _MIN_RELATIVE_SQUARED_ERROR * np.median(floors[floors > 0])
    )
    log_errors = np.log(np.maximum(observation_errors, floors))[:, None]

    regression = mean_model.additive_regression
    class_slopes = regression.compute_slopes(log_errors)[-term.columns.shape[1] :]
    fitted_values = log_errors - regression.compute_residuals(log_errors)
    nuisance_effects = (fitted_values - term.columns @ class_slopes)[:, 0]
    return np.exp(nuisance_effects - nuisance_effects.mean())


def _compute_log_margins(
    relative_errors: Array, influences: Array, mean_model: MeanModel
) -> _LogMargins:
    """Compute Student's interval for the logarithm of each class's variance.

    A small class often lacks the rare large errors, and then underestimates both its
    variance and the uncertainty of it. So the margin is the larger of two: from the
    class's own sampling units, and from the relative errors of all the classes. The
    upper margin also has the Cornish-Fisher term for their skewness.
    """
    term = mean_model.term
    regression = mean_model.additive_regression
    residuals = regression.compute_residuals(relative_errors[:, None])[:, 0]
    residuals /= np.sqrt(np.maximum(1 - regression.leverages, RANK_TOLERANCE))

    units = mean_model.sampling_units
    unit_sums = np.array([np.bincount(units, row * residuals) for row in influences])
    class_stds = np.linalg.norm(unit_sums, axis=1)
    unit_counts = np.array([len(set(units[column > 0])) for column in term.columns.T])
    class_quantiles = stdtrit(np.maximum(unit_counts - 1, 1), 1 - ALPHA / 2)

    pooled_std = np.sqrt(np.mean(residuals**2))
    influence_norms = np.linalg.norm(influences, axis=1)
    pooled_stds = pooled_std * influence_norms
    pooled_df = max(min(regression.residual_df, units.max()), 1)
    pooled_quantile = stdtrit(pooled_df, 1 - ALPHA / 2)
    margins = np.maximum(class_quantiles * class_stds, pooled_quantile * pooled_stds)

    residual_skewness = np.mean(residuals**3) / (pooled_std**3 or 1)
    skewnesses = residual_skewness * (influences**3).sum(axis=1) / influence_norms**3
    skewness_terms = skewnesses.clip(min=0) * (2 * ndtri(1 - ALPHA / 2) ** 2 + 1) / 6
    upper_margins = margins + skewness_terms * np.maximum(class_stds, pooled_stds)
    return _LogMargins(lower=margins, upper=upper_margins)


def _compute_influences(
    *, class_weights: Array, overall_weights: Array, mean_model: MeanModel
) -> Array:
    """Compute the weight of each relative error in the error of each log variance.

    A variance is a weighted mean within its class, times a ratio of the estimated
    multipliers under two sets of weights. `class_weights` and the result have shape
    [n_classes, n_observations], and `overall_weights` has shape [n_observations].
    """
    regression = mean_model.additive_regression
    differences = overall_weights - class_weights
    fitted_parts = differences - regression.compute_residuals(differences.T).T
    class_slopes = regression.compute_slopes(regression.basis)[-len(class_weights) :]
    class_parts = (
        differences @ mean_model.term.columns @ class_slopes @ regression.basis.T
    )
    return class_weights + fitted_parts - class_parts
