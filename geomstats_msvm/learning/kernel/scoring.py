"""Calibration of regressions on class indicators, which yields log odds."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from geomstats_msvm._typing import Array

# An axis that the held-out samples do not confirm keeps this slope, relative to their
# standard deviation. It breaks ties as the fit would, and hardly moves a probability.
_MIN_RELATIVE_SLOPE = 1e-3
# A smaller variance of predicted indicators is rounding error.
_MIN_VARIANCE = 1e-20
# The lower bound of the factor on the log odds, which must stay positive.
_MIN_INVERSE_TEMPERATURE = 1e-2
# A fixed number of Newton steps keeps the result continuous in the data.
_N_NEWTON_STEPS = 6
# The largest power to which an average of probabilities is raised.
_MAX_EXPONENT = 2.0
# Fitting that power assumes this many more sampling units of random class, because the
# weights of the average were chosen on the same held-out samples.
_N_RANDOM_UNITS = 4


class Calibration(NamedTuple):
    """For each regression, the log odds are ``predictions @ weights + intercepts``."""

    #: [n_fits, n_classes, n_classes]
    weights: Array
    #: [n_fits, n_classes]
    intercepts: Array
    #: The held-out log probability, averaged within and then over classes, [n_fits].
    log_likelihoods: Array


class _TemperatureScaling(NamedTuple):
    """The factor on each regression's log odds, and the resulting log likelihood."""

    inverse_temperatures: Array
    log_likelihoods: Array


def fit_optimal_scoring(
    explained_scatters: Array,
    class_sizes: Array,
    held_out_predictions: Array,
    held_out_labels: Array,
    n_sampling_units: int,
) -> Calibration:
    """Convert each regression into Fisher's discriminant, with equal priors.

    Optimal scoring (Hastie, Tibshirani and Buja, 1994) assigns the classes the
    uncorrelated scores that the regression predicts best, so that a class is not masked
    by the classes on either side. Along each such axis, the classes are modelled as
    normal with a common variance. The means and that variance are estimated from the
    held-out predictions, because the fitted values can be perfect for any data.

    Parameters
    ----------
    explained_scatters : ndarray, shape=[n_fits, n_classes, n_classes]
        See `RidgeFit`.
    class_sizes : ndarray, shape=[n_classes]
        The number of training samples in each class.
    held_out_predictions : ndarray, shape=[n_fits, n_held_out, n_classes]
    held_out_labels : ndarray of int, shape=[n_held_out]
    n_sampling_units : int
        The number of independent units among the held-out samples.
    """
    # The axes have shape [n_fits, n_classes, n_axes], where n_axes is n_classes - 1.
    root_proportions = np.sqrt(class_sizes / class_sizes.sum())
    contrasts = null_space(root_proportions[None]) / root_proportions[:, None]
    axes = contrasts @ np.linalg.eigh(contrasts.T @ explained_scatters @ contrasts)[1]

    # Scores have shape [n_fits, n_axes, n_held_out]: sums are fastest on the last axis.
    predicted_scores = axes.mT @ held_out_predictions.mT
    predicted_means = predicted_scores.mean(axis=2, keepdims=True)
    predicted_scores -= predicted_means
    held_out_sizes = np.bincount(held_out_labels)
    mean_class_scores = (held_out_sizes @ axes)[..., None] / len(held_out_labels)
    class_scores = axes.mT - mean_class_scores
    true_scores = class_scores[..., held_out_labels]

    # Regress the predicted scores on the true ones.
    total_variances = _average_products(predicted_scores, predicted_scores)
    total_variances += _MIN_VARIANCE
    covariances = _average_products(predicted_scores, true_scores)
    slopes = covariances / _average_products(true_scores, true_scores)
    slopes = np.maximum(slopes, _MIN_RELATIVE_SLOPE * np.sqrt(total_variances))
    residuals = predicted_scores - slopes * true_scores
    # One pseudo-observation with the total variance stops a few units seeming certain.
    prior_variances = total_variances / n_sampling_units
    residual_variances = _average_products(residuals, residuals) + prior_variances

    # The linear discriminant of normal classes with these means and variances.
    class_means = slopes * class_scores
    axis_weights = class_means / residual_variances
    intercepts = -(axis_weights * class_means).sum(axis=1) / 2
    log_odds = axis_weights.mT @ predicted_scores + intercepts[..., None]

    balanced_weights = 1 / (len(held_out_sizes) * held_out_sizes[held_out_labels])
    scaling = _fit_temperature_scaling(log_odds, held_out_labels, balanced_weights)
    intercepts -= (axis_weights * predicted_means).sum(axis=1)
    return Calibration(
        weights=scaling.inverse_temperatures[:, None, None] * axes @ axis_weights,
        intercepts=scaling.inverse_temperatures[:, None] * intercepts,
        log_likelihoods=scaling.log_likelihoods,
    )


def fit_exponent(
    log_probabilities: Array, labels: Array, n_sampling_units: int
) -> float:
    """Fit the power, from 1 to 2, that calibrates an average of probabilities.

    An average of calibrated probabilities is underconfident where they disagree.
    `log_probabilities` are held out, and have shape [n_samples, n_classes].
    """
    n_classes = log_probabilities.shape[1]
    sample_weights = 1 / (n_classes * np.bincount(labels)[labels])
    random_fraction = _N_RANDOM_UNITS / (n_sampling_units + _N_RANDOM_UNITS)
    targets = (1 - random_fraction) * np.eye(n_classes)[labels]
    targets += random_fraction / n_classes
    target_means = np.vecdot(targets, log_probabilities)

    exponent = 1.0
    for _ in range(_N_NEWTON_STEPS):
        probabilities = np.exp(exponent * log_probabilities)
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        means = np.vecdot(probabilities, log_probabilities)
        variances = np.vecdot(probabilities, (log_probabilities - means[:, None]) ** 2)
        gradient = (target_means - means) @ sample_weights
        curvature = variances @ sample_weights + _MIN_VARIANCE
        exponent = min(max(exponent + gradient / curvature, 1.0), _MAX_EXPONENT)
    return exponent


def _average_products(left: Array, right: Array) -> Array:
    """Compute ``(left * right).mean(axis=2, keepdims=True)`` without a temporary."""
    return np.einsum("rkn,rkn->rk", left, right)[..., None] / left.shape[2]


def _fit_temperature_scaling(
    log_odds: Array, labels: Array, sample_weights: Array
) -> _TemperatureScaling:
    """Maximise the likelihood over a factor of at most 1 on the log odds.

    Real scores have heavier tails than the normal model, which is thus overconfident.
    `log_odds` has shape [n_fits, n_classes, n_samples] and is modified in place, and
    `sample_weights` sum to 1.
    """
    log_odds -= log_odds.max(axis=1, keepdims=True)
    true_class_log_odds = log_odds[:, labels, np.arange(len(labels))] @ sample_weights
    inverse_temperatures = np.full(len(log_odds), 0.5)
    for _ in range(_N_NEWTON_STEPS):
        # The first two moments of the log odds, under the current probabilities.
        odds = np.exp(inverse_temperatures[:, None, None] * log_odds)
        normalisers = odds.sum(axis=1)
        weighted_log_odds = np.multiply(odds, log_odds, out=odds)
        means = weighted_log_odds.sum(axis=1) / normalisers
        mean_squares = (
            np.einsum("rkn,rkn->rn", weighted_log_odds, log_odds) / normalisers
        )

        gradients = true_class_log_odds - means @ sample_weights
        curvatures = (mean_squares - means**2) @ sample_weights + _MIN_VARIANCE
        lower_bounds = np.maximum(inverse_temperatures / 2, _MIN_INVERSE_TEMPERATURE)
        newton_estimates = inverse_temperatures + gradients / curvatures
        inverse_temperatures = np.clip(newton_estimates, lower_bounds, 1.0)

    normalisers = np.exp(inverse_temperatures[:, None, None] * log_odds).sum(axis=1)
    mean_log_normalisers = np.log(normalisers) @ sample_weights
    return _TemperatureScaling(
        inverse_temperatures=inverse_temperatures,
        log_likelihoods=inverse_temperatures * true_class_log_odds
        - mean_log_normalisers,
    )
