"""Confidence intervals for proportions that are estimated from held-out samples."""

from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import ndtr, ndtri

from geomstats_msvm._typing import Array
from geomstats_msvm.design.folds import Fold
from geomstats_msvm.design.study_design import StudyDesign

# Each of two samples is in the training set that scores the other. For a linear
# classifier without signal, that doubles the variance of independent errors.
_FOLD_VARIANCE_INFLATION = 2
# With more samples, a classifier both selects better factors and weights them better.
# So its lead over chance may grow this many times as fast as its training set.
_MAX_GROWTH_RATIO = 2


class Estimate(NamedTuple):
    """A value with the ends of its confidence interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.2f} ({self.low:.2f} to {self.high:.2f})"


class Metric(NamedTuple):
    """A proportion, and each comparable sample's term in its first-order error."""

    value: float
    influences: Array
    #: The proportion is an average over these classes, [n_averaged].
    class_indices: Array
    #: Its expected value for a classifier without signal.
    chance: float


class IntervalEstimator:
    """Wilson's intervals, with a t quantile and an effective sample size.

    Parameters
    ----------
    design : StudyDesign
    folds : list of (train, test)
        An empty list means that the samples are an external cohort, whose errors are
        independent.
    confidence : float
    """

    def __init__(
        self, design: StudyDesign, folds: list[Fold], confidence: float
    ) -> None:
        self._design = design
        self._n_individuals = design.individuals.max() + 1
        self._individual_counts = design.count_units_per_class(design.individuals)
        quantile = stats.t.ppf((1 + confidence) / 2, self._n_individuals - 1)
        self._squared_quantile = quantile**2
        self._lead_factor = 1.0
        if folds:
            self._squared_quantile *= _FOLD_VARIANCE_INFLATION
            training_size = np.mean([len(train_indices) for train_indices, _ in folds])
            added_fraction = design.is_comparable.sum() / training_size - 1
            self._lead_factor += _MAX_GROWTH_RATIO * added_fraction

    def estimate(self, metric: Metric) -> Estimate:
        """Return the metric's value with its interval."""
        low, high = self.compute_bounds(metric.value, self._count_trials(metric))
        high = self.extend_upper_bound(high, metric.chance)
        return Estimate(value=float(metric.value), low=float(low), high=float(high))

    def compute_bounds(
        self, values: Array | float, n_trials: float
    ) -> tuple[Array, Array]:
        """Compute Wilson's bounds for proportions of `n_trials` trials."""
        # In the usual notation of Wilson's interval, this is z² / n.
        ratio = self._squared_quantile / n_trials
        centres = values + ratio / 2
        half_widths = np.sqrt(ratio * values * (1 - values) + ratio**2 / 4)
        lows = np.clip((centres - half_widths) / (1 + ratio), 0, values)
        highs = np.clip((centres + half_widths) / (1 + ratio), values, 1)
        return lows, highs

    def extend_upper_bound(self, highs: Array, chances: Array | float) -> Array:
        """Allow for the final fit having more training samples than each fold.

        This multiplies the bound's lead over chance, on the probit scale.
        """
        is_above_chance = (highs > chances) & (chances > 0)
        chance_probits = ndtri(np.where(is_above_chance, chances, 0.5))
        leads = self._lead_factor * (ndtri(highs) - chance_probits)
        extended_highs = np.maximum(ndtr(chance_probits + leads), highs)
        return np.where(is_above_chance, extended_highs, highs)

    def count_independent_trials(self, class_indices: Array) -> float:
        """Count one trial for each individual, discounted for class imbalance."""
        individual_counts = self._individual_counts[class_indices]
        balanced_count = len(class_indices) ** 2 / np.sum(1 / individual_counts)
        return min(balanced_count, self._n_individuals)

    def _count_trials(self, metric: Metric) -> float:
        """Return the number of Bernoulli trials that has the metric's variance."""
        design = self._design
        # Cluster by individual or by sampling unit, whichever has the larger variance.
        variance = max(
            np.sum(np.bincount(clusters[design.is_comparable], metric.influences) ** 2)
            for clusters in (design.individuals, design.sampling_units)
        )
        # With few errors or none, the variance is poorly estimated. So shrink towards
        # independent trials.
        prior_count = self.count_independent_trials(metric.class_indices)
        sample_counts = design.class_counts[metric.class_indices]
        prior_weight = np.sum(1 / sample_counts) / len(sample_counts) ** 2
        trial_variance = metric.value * (1 - metric.value)
        return (trial_variance + prior_weight) / (variance + prior_weight / prior_count)
