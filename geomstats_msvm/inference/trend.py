"""The linear trend of points along a continuous variable, in the tangent space.

The tangent coordinates of sample i are modelled as ``intercept + slope * x[i]``, plus
the effects of the covariates and groups. The exponential map turns that line into a
curve of valid points.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.design.folds import assign_folds
from geomstats_msvm.design.regression import BlockRegression
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.design.term import Term
from geomstats_msvm.exceptions import format_value
from geomstats_msvm.inference.effect_sizes import EffectSizes
from geomstats_msvm.inference.performance import Estimate
from geomstats_msvm.learning.classifiers import GeodesicMeanDifference
from geomstats_msvm.learning.geodesic import SeparatingGeodesic
from geomstats_msvm.learning.point_sets import ScreenedPointSet
from geomstats_msvm.numerics.blocks import use_block_threads
from geomstats_msvm.numerics.manifold.tangent_space import TangentSpace

_MAX_FOLDS = 10


@dataclass(frozen=True, eq=False, kw_only=True)
class TrendLine:
    """The points that are expected along a variable, at the mean of the covariates.

    Attributes
    ----------
    slope : ndarray, shape=[n_coordinates]
        The least-squares change per unit of the variable, in orthonormal coordinates of
        the tangent space at the mean. For Euclidean data, these are the columns.
    rate : Estimate
        The length of the population's slope: its ``value`` is corrected for chance, and
        ``low`` and ``high`` are the ends of its 95% interval.
    x_mean : float
        The mean of the variable.
    """

    slope: Array
    rate: Estimate
    x_mean: float
    mean_coordinates: Array
    tangent_space: TangentSpace
    space: Space | None

    @use_block_threads()
    def compute_points(self, x: ArrayLike) -> Array:
        """Compute the expected point at each value of the variable.

        Parameters
        ----------
        x : array-like, shape=[...]

        Returns
        -------
        points : ndarray, shape=[..., *space.shape]
        """
        values = np.asarray(x, dtype=float)
        if not values.size or not np.isfinite(values).all():
            raise ValueError(f"x must hold finite numbers; got {format_value(x)}.")
        changes = np.outer(values - self.x_mean, self.slope)
        rows = self.tangent_space.exp(self.mean_coordinates + changes)
        operations = self.tangent_space.operations
        return operations.decode_rows(rows).reshape(values.shape + operations.shape)

    def make_geodesic(self, x_range: Array, end_names: list[str]) -> SeparatingGeodesic:
        """Return the geodesic between the points at two values, for the figures."""
        end_points = self.compute_points(x_range)
        end_model = GeodesicMeanDifference(self.space).fit(end_points, end_names)
        return end_model.separating_geodesic(end_names[0], end_names[1])


class HeldOutScores(NamedTuple):
    """Each sample's position along a trend that was fitted without its subject.

    Attributes
    ----------
    scores : ndarray, shape=[n_samples]
        Distances along the slope, after adjustment for the covariates and groups. A
        sample whose subject the slope cannot be fitted without has NaN.
    adjusted_x : ndarray, shape=[n_samples]
        The variable after the same adjustment.
    folds : ndarray of int, shape=[n_samples]
    correlation : float
        The partial correlation of the scores with the variable, over the observations
        and within the blocks of the test.
    """

    scores: Array
    adjusted_x: Array
    folds: Array
    correlation: float


def fit_trend_line(term: Term, point_set: ScreenedPointSet, x: Array) -> TrendLine:
    """Fit the slope of a term whose one column is `x`, scaled by `scale_to_unit_range`.

    The line passes through the mean of the term's observations.
    """
    tangent_space = point_set.tangent_space
    weights = _compute_slope_weights(term) / np.ptp(x)
    observations = term.average_samples(tangent_space.coordinates)
    slope = weights @ observations
    effect_sizes = EffectSizes(term, point_set.features)
    return TrendLine(
        slope=slope,
        rate=effect_sizes.estimate_distance(weights, float(np.linalg.norm(slope))),
        x_mean=float(term.average_samples(x).mean()),
        mean_coordinates=observations.mean(axis=0),
        tangent_space=tangent_space.copy_without_coordinates(),
        space=point_set.space,
    )


def scale_to_unit_range(x: Array) -> Array:
    """Centre `x` and scale its range to 1, so that a slope is the whole change."""
    return (x - x.mean()) / np.ptp(x)


def compute_held_out_scores(
    term: Term, features: Array, x: Array, design: StudyDesign
) -> HeldOutScores:
    """Project each sample on the direction of the slope that the other folds give.

    The folds keep each subject whole and span the range of `x`. They involve no random
    numbers. The adjustment for covariates and groups does not use `x`, so a held-out
    sample's value of `x` has no influence on its score.
    """
    individuals = design.individuals
    x_ranks = np.argsort(np.lexsort([individuals, x]))
    folds = assign_folds(individuals, np.zeros_like(individuals), x_ranks, _MAX_FOLDS)
    is_included = term.observation_indices >= 0
    adjusted_features = _remove_confounders(features, design, is_included)

    scores = np.full(len(x), np.nan)
    for fold in np.unique(folds):
        is_held_out = folds == fold
        training_term = term.restrict_to_samples(~is_held_out)
        if training_term is None:
            continue
        weights = _compute_slope_weights(training_term)
        slope = weights @ training_term.average_samples(features)
        direction = slope / (np.linalg.norm(slope) or 1.0)
        scores[is_held_out] = adjusted_features[is_held_out] @ direction

    x_residuals = _remove_confounders(x[:, None], design, is_included)[:, 0]
    return HeldOutScores(
        scores=scores,
        adjusted_x=x_residuals + x[is_included].mean(),
        folds=folds,
        correlation=_compute_partial_correlation(term, scores),
    )


def _compute_slope_weights(term: Term) -> Array:
    """Return the weights of the observations in the term's least-squares slope."""
    residuals = term.nuisance_regression.compute_residuals(term.columns)[:, 0]
    return residuals / (residuals @ residuals)


def _remove_confounders(
    values: Array, design: StudyDesign, is_included: Array
) -> Array:
    """Subtract the effects of the covariates and groups, fitted to included samples."""
    groups = design.layout.groups
    columns = design.nuisance_columns
    regression = BlockRegression(groups[is_included], columns[is_included])
    residuals = values - columns @ regression.compute_slopes(values[is_included])
    group_means = (
        pd.DataFrame(residuals[is_included]).groupby(groups[is_included]).mean()
    )
    return residuals - group_means.reindex(groups).to_numpy()


def _compute_partial_correlation(term: Term, scores: Array) -> float:
    observed_scores = term.average_samples(scores[:, None])
    residuals = term.nuisance_regression.compute_residuals(observed_scores)[:, 0]
    residual_norm = np.linalg.norm(residuals)
    if not residual_norm > 0:
        return np.nan
    weights = _compute_slope_weights(term)
    return float(weights @ residuals / (np.linalg.norm(weights) * residual_norm))
