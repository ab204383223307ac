"""The ROC curve of held-out scores, with a pointwise confidence band."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_curve

from geomstats_msvm._typing import Array
from geomstats_msvm.inference.intervals import IntervalEstimator

# The curve is evaluated at every half percent of the false positive rate.
_N_CURVE_POINTS = 201


class RocCurve(NamedTuple):
    """The sensitivity at each false positive rate, with its pointwise interval.

    The rates ascend from 0 to 1, and every field has their shape.
    """

    false_positive_rates: Array
    sensitivities: Array
    low: Array
    high: Array


def compute_roc_curve(
    labels: Array, scores: Array, class_index: int, intervals: IntervalEstimator
) -> RocCurve:
    """Compute the curve of one class against the others, averaged over the repeats.

    `labels` are class indices, and `scores` has shape [n_repeats, n_samples,
    n_classes]. The other classes have equal weight. The band adds, in quadrature, the
    error of the sensitivity and the error that the threshold's uncertainty causes.
    """
    other_indices = np.delete(np.arange(scores.shape[2]), class_index)
    contrasts = scores[..., class_index] - scores[..., other_indices].max(axis=2)
    sample_weights = 1 / np.bincount(labels)[labels]
    rates = np.linspace(0, 1, _N_CURVE_POINTS)
    repeat_curves = []
    for repeat_contrasts in contrasts:
        step_rates, step_sensitivities, _ = roc_curve(
            labels == class_index, repeat_contrasts, sample_weight=sample_weights
        )
        repeat_curves.append(np.interp(rates, step_rates, step_sensitivities))
    sensitivities = np.mean(repeat_curves, axis=0).clip(0, 1)

    n_positives = intervals.count_independent_trials(np.array([class_index]))
    n_negatives = intervals.count_independent_trials(other_indices)
    pointwise_lows, pointwise_highs = intervals.compute_bounds(
        sensitivities, n_positives
    )
    low_rates, high_rates = intervals.compute_bounds(rates, n_negatives)
    # At a false positive rate near 0, the sensitivity may be anything below the curve.
    threshold_lows = np.interp(low_rates, rates, np.append(0, sensitivities[1:]))
    threshold_highs = np.interp(high_rates, rates, sensitivities)
    lows = sensitivities - np.hypot(
        sensitivities - pointwise_lows, sensitivities - threshold_lows
    )
    highs = sensitivities + np.hypot(
        pointwise_highs - sensitivities, threshold_highs - sensitivities
    )
    return RocCurve(
        false_positive_rates=rates,
        sensitivities=sensitivities,
        low=lows.clip(0, 1),
        high=intervals.extend_upper_bound(highs.clip(0, 1), chances=rates),
    )
