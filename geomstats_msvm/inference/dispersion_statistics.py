"""The scores that a test of dispersions compares, and their permutation test.

A *score* is a sample's squared error on a scale that is linear near zero and
logarithmic for large errors. As in Levene's test, equal dispersions mean equal mean
scores. The scores' residuals from the nuisance effects are permuted within blocks.
Unlike the samples, the scores have one variance if the classes do not differ, so they
can be permuted. That has more power than sign flips if a class is small.
"""

from typing import NamedTuple

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.design.regression import RANK_TOLERANCE, BlockRegression
from geomstats_msvm.design.term import Term
from geomstats_msvm.inference.squared_errors import MeanModel
from geomstats_msvm.numerics.blocks import split_range

# Scores turn logarithmic at this fraction of the mean squared error. With real noise, a
# small class is then found as often if it is the less variable as if it is the more.
_LOG_SCALE_FRACTION = 2 / 3
# The most extreme score is an outlier if it lies this many standard errors from the
# value that the other scores predict.
_OUTLIER_THRESHOLD = 4.5
# Scores are of order 1, so a residual standard deviation under this is rounding error.
_SCORE_ATOL = 1e-7
# The number of floats in a temporary array, which should fit in the CPU cache.
_CHUNK_SIZE = 2**17


class DispersionStatistics(NamedTuple):
    """The statistics of a permutation test. Each first entry is the observed one."""

    #: The F ratio of the classes under each permutation, shape=[1 + n_permutations].
    f_ratios: Array
    #: The largest absolute t among the pairs of classes, of the same shape.
    max_pair_statistics: Array
    #: The observed absolute t of each pair, in the order of `numpy.triu_indices`.
    pair_statistics: Array


def compute_scores(squared_errors: Array, mean_model: MeanModel) -> Array:
    """Convert squared errors, [n_samples, n_columns], to scores of the same shape.

    A score is the inverse hyperbolic sine of a squared error, in units proportional to
    the mean size of those of its block. So a site's scale has no effect on it.
    """
    term = mean_model.term
    block_indicators = np.eye(mean_model.blocks.max() + 1)[mean_model.blocks]
    averaging_matrix = block_indicators / block_indicators.sum(axis=0)
    block_scales = averaging_matrix.T @ term.average_samples(np.abs(squared_errors))
    block_scales *= _LOG_SCALE_FRACTION
    block_scales[block_scales == 0] = 1
    sample_blocks = mean_model.blocks[term.observation_indices]
    return np.arcsinh(squared_errors / block_scales[sample_blocks])


def decorrelate_scores(scores: Array, mean_model: MeanModel) -> Array:
    """Shrink the class effects in scores, [n_samples, n_factors], for sign flips.

    The scores of a class of n observations share its estimated mean, which multiplies
    the variance of their average by n / (n - 1). Sign flips would not reproduce that.
    """
    term = mean_model.term
    residual_df = 1 - mean_model.regression.leverages
    inflations = 1 / np.where(residual_df > RANK_TOLERANCE, residual_df, 1)
    effect_covariance = (term.contrasts.T * inflations) @ term.contrasts
    eigenvalues, eigenvectors = np.linalg.eigh(effect_covariance)
    contrasts = term.contrasts @ eigenvectors
    effects = contrasts.T @ term.average_samples(scores)
    excess_contrasts = contrasts * (1 - eigenvalues**-0.5)
    return scores - excess_contrasts[term.observation_indices] @ effects


def compute_dispersion_statistics(
    scores: Array, mean_model: MeanModel, permutations: Array
) -> DispersionStatistics:
    """Compare the classes' mean scores under each permutation.

    `scores` has shape [n_samples], and `permutations` is the result of
    `Term.generate_permutations`.
    """
    term = mean_model.term
    regression = term.nuisance_regression
    observation_scores = _impute_outlier(term.average_samples(scores), regression)
    residuals = regression.compute_residuals(observation_scores[:, None])[:, 0]
    score_stds = _estimate_relative_stds(scores, residuals, mean_model)
    standardised_residuals = residuals / score_stds
    pair_directions = _build_pair_directions(term)
    n_contrasts = term.contrasts.shape[1]
    error_df = regression.residual_df - n_contrasts

    def compute_t_statistics(batch_permutations: Array) -> Array:
        permuted_scores = standardised_residuals[batch_permutations] * score_stds
        permuted_residuals = regression.compute_residuals(permuted_scores.T).T
        effects = permuted_residuals @ term.contrasts
        errors = permuted_residuals - effects @ term.contrasts.T
        error_stds = np.sqrt(np.vecdot(errors, errors) / error_df)
        return effects / np.maximum(error_stds, _SCORE_ATOL)[:, None]

    f_ratios = np.empty(len(permutations))
    max_pair_statistics = np.empty(len(permutations))
    batch_size = _CHUNK_SIZE // max(len(term), len(pair_directions))
    for batch in split_range(len(permutations), batch_size):
        t_statistics = compute_t_statistics(permutations[batch])
        f_ratios[batch] = np.square(t_statistics).mean(axis=1)
        max_pair_statistics[batch] = np.abs(pair_directions @ t_statistics.T).max(
            axis=0
        )
    observed_t_statistics = compute_t_statistics(permutations[:1])[0]
    return DispersionStatistics(
        f_ratios=f_ratios,
        max_pair_statistics=max_pair_statistics,
        pair_statistics=np.abs(pair_directions @ observed_t_statistics),
    )


def _impute_outlier(scores: Array, regression: BlockRegression) -> Array:
    """Replace the most extreme score, if it is an outlier, with its prediction.

    If one outlier is in a class that holds a fifth of the observations, a permutation
    test rejects a quarter of the time. This rule does not use the classes.
    """
    residuals = regression.compute_residuals(scores[:, None])[:, 0]
    residual_df = np.maximum(1 - regression.leverages, RANK_TOLERANCE)
    explained_sums = residuals**2 / residual_df
    index = explained_sums.argmax()
    remaining_sum = residuals @ residuals - explained_sums[index]
    remaining_variance = remaining_sum / (regression.residual_df - 1)
    if explained_sums[index] <= _OUTLIER_THRESHOLD**2 * remaining_variance:
        return scores
    imputed_scores = scores.copy()
    imputed_scores[index] -= residuals[index] / residual_df[index]
    return imputed_scores


def _estimate_relative_stds(
    scores: Array, residuals: Array, mean_model: MeanModel
) -> Array:
    """Estimate the standard deviation of each observation's score, up to a constant.

    The mean score of several scans varies less than that of one. Scores of high
    leverage are correlated, which acts as a larger variance: it is doubled in a class
    of two, whose scores are equal, and the excess falls with the squared leverage.
    `scores` has shape [n_samples], and `residuals` and the result [n_observations].
    """
    term = mean_model.term
    variances = np.ones(len(term))
    is_included = term.observation_indices >= 0
    repeat_counts = np.bincount(term.observation_indices[is_included])
    total_variance = residuals @ residuals / term.nuisance_regression.residual_df
    if np.ptp(repeat_counts) and total_variance > _SCORE_ATOL**2:
        deviations = scores - term.average_samples(scores)[term.observation_indices]
        within_sum = np.square(deviations[is_included]).sum()
        within_variances = within_sum / np.sum(repeat_counts - 1) / repeat_counts
        between_variance = max(total_variance - within_variances.mean(), 0)
        variances = between_variance + within_variances
    variances *= 1 + np.square(2 * mean_model.regression.leverages)
    # The residuals of a matched set sum to zero, which unequal scales would undo.
    block_variances = np.bincount(term.blocks, variances) / np.bincount(term.blocks)
    return np.sqrt(np.where(term.is_matched, block_variances[term.blocks], variances))


def _build_pair_directions(term: Term) -> Array:
    """Express each difference of two classes as a unit vector in the term's contrasts.

    The result has shape [n_pairs, n_contrasts].
    """
    residual_columns = term.nuisance_regression.compute_residuals(term.columns)
    class_regression = BlockRegression(term.blocks, residual_columns)
    class_effects = class_regression.compute_slopes(term.contrasts)
    first_indices, second_indices = np.triu_indices(len(class_effects), k=1)
    differences = class_effects[second_indices] - class_effects[first_indices]
    return differences / np.linalg.norm(differences, axis=1, keepdims=True)
