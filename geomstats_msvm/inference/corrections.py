"""Uncorrected and corrected p-values, from the factors' statistics under sign flips."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.stats import false_discovery_control

from geomstats_msvm._typing import Array, Seed
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.design.term import Term
from geomstats_msvm.design.testability import generate_test_sign_flips
from geomstats_msvm.inference.enhancement import ClusterEnhancement
from geomstats_msvm.inference.factor_statistics import FactorStatistics
from geomstats_msvm.inference.monte_carlo import ALPHA, run_with_enough_permutations
from geomstats_msvm.inference.parallel import parallel_map
from geomstats_msvm.numerics.blocks import map_blocks, split_range, use_block_threads

_DEFAULT_N_FLIPS = 999
# The batches of one task share the threads of its worker.
_BATCHES_PER_TASK = 4
# Statistics are of order 1. Two that differ by less than this are tied.
_STATISTIC_ATOL = 1e-8
# The floor on the standard deviation of a region's sum, which is 0 if it is constant.
_MIN_REGION_STD = _STATISTIC_ATOL**0.5
# The pooled null distribution is a histogram with bins of width 1 / _BINS_PER_UNIT.
_BINS_PER_UNIT = 1024
_N_BINS = 32 * _BINS_PER_UNIT


@dataclass(frozen=True, eq=False)
class CorrectedPValues:
    """The fields that `FactorTestResult` and `EdgeTestResult` share and document."""

    statistics: Array
    explained_variance: Array
    p_values: Array
    p_values_fwer: Array
    p_values_fdr: Array
    null_distribution: Array
    tfce: Array | None = field(default=None, kw_only=True)
    p_values_tfce: Array | None = field(default=None, kw_only=True)
    regions: pd.DataFrame | None = field(default=None, kw_only=True)
    corrected_explained_variance: Array = field(kw_only=True)
    cluster_labels: Array | None = field(default=None, kw_only=True)

    @property
    def statistic(self) -> float:
        """The largest statistic."""
        return float(self.statistics.max())

    @property
    def p_value(self) -> float:
        """The p-value for a difference anywhere."""
        return float(self.p_values_fwer.min())

    @property
    def smallest_p_values(self) -> list[float]:
        """The p-values for a difference in any factor and, if enhanced, any cluster."""
        if self.p_values_tfce is None:
            return [self.p_value]
        return [self.p_value, float(self.p_values_tfce.min())]

    @property
    def clusters(self) -> pd.DataFrame | None:
        """A row for each significant cluster, or None without cluster enhancement."""
        if self.cluster_labels is None or self.p_values_tfce is None:
            return None
        # A symmetric matrix of edges holds each connection twice.
        labels = self.cluster_labels
        is_listed = (np.triu(labels) if labels.ndim == 2 else labels) > 0
        factors = pd.DataFrame(
            {
                "cluster": labels[is_listed],
                "is_significant": self.p_values_fwer[is_listed] <= ALPHA,
                "p_value": self.p_values_tfce[is_listed],
            }
        )
        return factors.groupby("cluster").agg(
            n_factors=("is_significant", "size"),
            n_significant_factors=("is_significant", "sum"),
            p_value=("p_value", "min"),
        )

    def at_least(self, p_value: float) -> Self:
        """Return a copy in which no corrected p-value is under `p_value`."""
        p_values_tfce = self.p_values_tfce
        if p_values_tfce is not None:
            p_values_tfce = np.maximum(p_values_tfce, p_value)
        cluster_labels = self.cluster_labels
        if cluster_labels is not None and p_value > ALPHA:
            cluster_labels = np.zeros_like(cluster_labels)
        region_table = self.regions
        if region_table is not None:
            region_p_values = region_table["p_value_fwer"].clip(lower=p_value)
            region_table = region_table.assign(p_value_fwer=region_p_values)
        return replace(
            self,
            p_values_fwer=np.maximum(self.p_values_fwer, p_value),
            p_values_fdr=np.maximum(self.p_values_fdr, p_value),
            p_values_tfce=p_values_tfce,
            cluster_labels=cluster_labels,
            regions=region_table,
        )


class Regions(NamedTuple):
    """Each factor's index into the labels of the regions."""

    indices: Array
    labels: pd.Index


class MapOutcome[Result: CorrectedPValues](NamedTuple):
    """The tests of all the factors, and the maxima that `mean_test` combines."""

    result: Result
    #: For the plain statistics and, if computed, the enhanced and the regional ones,
    #: the maximum under each sign flip. The first entry of each is the observed one.
    maxima: list[Array]

    @property
    def decisive_p_values(self) -> list[float]:
        """The p-values that decide whether the map shows anything."""
        return self.result.smallest_p_values


class _BatchSummary(NamedTuple):
    """A summary of statistics, [n_flips, n_varying], which are too many to store."""

    #: How often each factor reached its observed statistic, shape=[n_varying].
    exceedance_counts: Array
    #: The statistics of all the factors pooled, shape=[_N_BINS].
    histogram: Array
    #: The largest statistic, before and after cluster enhancement, shape=[n_flips].
    maxima: Array
    enhanced_maxima: Array | None
    #: The sum of the statistics in each region, shape=[n_flips, n_regions].
    region_sums: Array | None


def run_map_test[Result: CorrectedPValues](
    test_map: Callable[[Term, Array], MapOutcome[Result]],
    design: StudyDesign,
    term: Term,
    n_permutations: int | None,
    random_state: Seed,
) -> Result:
    """Run ``test_map(term, signs)`` with the given or default number of sign flips."""

    def run_test(n_flips: int) -> MapOutcome[Result]:
        signs = generate_test_sign_flips(design, term, n_flips, random_state)
        return test_map(term, signs)

    outcome = run_with_enough_permutations(
        run_test,
        _DEFAULT_N_FLIPS if n_permutations is None else n_permutations,
        is_count_fixed=n_permutations is not None,
        n_observations=len(term),
    )
    return outcome.result


def compute_corrected_p_values(
    statistics: FactorStatistics,
    signs: Array,
    *,
    enhancement: ClusterEnhancement | None,
    regions: Regions | None,
    n_jobs: int | None,
    verbose: bool,
) -> MapOutcome[CorrectedPValues]:
    """Test each factor by sign flips, and correct for multiple comparisons.

    `signs` has shape [1 + n_permutations, n_observations], and its first row is all
    ones. Family-wise p-values come from the maximum statistic (Westfall and Young), and
    the false discovery rate from Benjamini and Hochberg's procedure. A constant factor
    gets the statistic 0 and the p-value 1.
    """
    is_varying = statistics.is_varying
    if enhancement is not None:
        enhancement = enhancement.select_nodes(is_varying)
    region_indicators = None
    if regions is not None:
        region_indicators = _build_region_indicators(regions, is_varying)

    observed_statistics = statistics.compute_statistics(signs[:1])[0]
    summarise_task = partial(
        _summarise_batches,
        statistics=statistics,
        observed_statistics=observed_statistics,
        enhancement=enhancement,
        region_indicators=region_indicators,
    )
    task_slices = split_range(len(signs), _BATCHES_PER_TASK * statistics.batch_size)
    task_signs = [signs[task_slice] for task_slice in task_slices]
    task_summaries = parallel_map(
        summarise_task, task_signs, n_jobs, verbose, "Batches of sign flips"
    )
    summary = _merge_summaries(task_summaries, n_varying=len(observed_statistics))

    def expand_to_all_factors(values: Array, fill_value: float) -> Array:
        all_values = np.full(len(is_varying), fill_value)
        all_values[is_varying] = values
        return all_values

    p_values = summary.exceedance_counts / len(signs)
    p_values_fwer = compute_p_values(summary.maxima, observed_statistics)
    pooled_p_values = _compute_pooled_p_values(summary.histogram, observed_statistics)
    p_values_fdr = np.maximum(false_discovery_control(pooled_p_values), p_values)
    result = CorrectedPValues(
        statistics=expand_to_all_factors(observed_statistics, 0.0),
        explained_variance=statistics.explained_variance,
        corrected_explained_variance=statistics.corrected_explained_variance,
        p_values=expand_to_all_factors(p_values, 1.0),
        p_values_fwer=expand_to_all_factors(p_values_fwer, 1.0),
        p_values_fdr=expand_to_all_factors(p_values_fdr, 1.0),
        null_distribution=summary.maxima[1:],
    )
    maxima = [summary.maxima]

    if enhancement is not None and summary.enhanced_maxima is not None:
        enhanced_statistics = enhancement.enhance_maps(observed_statistics[None])[0]
        p_values_tfce = compute_p_values(summary.enhanced_maxima, enhanced_statistics)
        cluster_labels = enhancement.label_clusters(
            enhanced_statistics, is_selected=p_values_tfce <= ALPHA
        )
        result = replace(
            result,
            cluster_labels=expand_to_all_factors(cluster_labels, 0),
            tfce=expand_to_all_factors(enhanced_statistics, 0.0),
            p_values_tfce=expand_to_all_factors(p_values_tfce, 1.0),
        )
        maxima.append(summary.enhanced_maxima)
    if regions is not None and summary.region_sums is not None:
        # Standardising over the sign flips makes regions of any size comparable.
        region_sums = summary.region_sums
        region_stds = np.maximum(region_sums.std(axis=0), _MIN_REGION_STD)
        region_scores = (region_sums - region_sums.mean(axis=0)) / region_stds
        result = replace(result, regions=_build_region_table(region_scores, regions))
        maxima.append(region_scores.max(axis=1))
    return MapOutcome(result=result, maxima=maxima)


def compute_p_values(null_statistics: Array, observed_statistics: Any) -> Array:
    """Compute the fraction of `null_statistics` at or above each observed statistic."""
    thresholds = observed_statistics - _STATISTIC_ATOL
    n_smaller = np.searchsorted(np.sort(null_statistics), thresholds)
    return (len(null_statistics) - n_smaller) / len(null_statistics)


def format_p_value(result: Any, p_value: float | None = None) -> str:
    """Format ``result.p_value``, or another `p_value` from the same permutations.

    The smallest value that the permutations allow is written as a bound: "p < 0.001".
    """
    if p_value is None:
        p_value = result.p_value
    n_exceedances = p_value * (1 + len(result.null_distribution))
    relation = "<" if n_exceedances < 1.5 else "="
    return f"p {relation} {p_value:.3g}"


def _build_region_indicators(regions: Regions, is_varying: Array) -> csr_array:
    """Build the indicator matrix of the regions, of shape [n_varying, n_regions]."""
    region_indices = regions.indices[is_varying]
    n_varying = len(region_indices)
    return csr_array(
        (np.ones(n_varying), (np.arange(n_varying), region_indices)),
        shape=(n_varying, len(regions.labels)),
    )


@use_block_threads()
def _summarise_batches(
    signs: Array,
    *,
    statistics: FactorStatistics,
    observed_statistics: Array,
    enhancement: ClusterEnhancement | None,
    region_indicators: csr_array | None,
) -> _BatchSummary:
    """Compute the statistics of `signs` one batch at a time, and summarise them."""

    def summarise_batch(batch_slice: slice) -> _BatchSummary:
        null_statistics = statistics.compute_statistics(signs[batch_slice])
        exceedance_counts = np.count_nonzero(
            null_statistics >= observed_statistics - _STATISTIC_ATOL, axis=0
        )
        histogram = np.bincount(_find_bins(null_statistics).ravel(), minlength=_N_BINS)
        if null_statistics.size:
            maxima = null_statistics.max(axis=1)
        else:
            maxima = np.zeros(len(null_statistics))
        enhanced_maxima = None
        if enhancement is not None:
            enhanced_statistics = enhancement.enhance_maps(null_statistics)
            enhanced_maxima = enhanced_statistics.max(axis=1, initial=0)
        region_sums = None
        if region_indicators is not None:
            region_sums = null_statistics @ region_indicators
        return _BatchSummary(
            exceedance_counts=exceedance_counts,
            histogram=histogram,
            maxima=maxima,
            enhanced_maxima=enhanced_maxima,
            region_sums=region_sums,
        )

    batch_slices = split_range(len(signs), statistics.batch_size)
    summaries = map_blocks(summarise_batch, batch_slices)
    return _merge_summaries(summaries, n_varying=len(observed_statistics))


def _merge_summaries(
    summaries: Iterable[_BatchSummary], n_varying: int
) -> _BatchSummary:
    """Merge the summaries of consecutive batches, consuming one at a time."""
    exceedance_counts = np.zeros(n_varying)
    histogram = np.zeros(_N_BINS)
    maxima = []
    enhanced_maxima = []
    region_sums = []
    for summary in summaries:
        exceedance_counts += summary.exceedance_counts
        histogram += summary.histogram
        maxima.append(summary.maxima)
        if summary.enhanced_maxima is not None:
            enhanced_maxima.append(summary.enhanced_maxima)
        if summary.region_sums is not None:
            region_sums.append(summary.region_sums)
    return _BatchSummary(
        exceedance_counts=exceedance_counts,
        histogram=histogram,
        maxima=np.concatenate(maxima),
        enhanced_maxima=np.concatenate(enhanced_maxima) if enhanced_maxima else None,
        region_sums=np.concatenate(region_sums) if region_sums else None,
    )


def _compute_pooled_p_values(histogram: Array, observed_statistics: Array) -> Array:
    """Compute p-values from the histogram of the null statistics of all the factors."""
    upper_tail_counts = histogram[::-1].cumsum()[::-1]
    observed_bins = _find_bins(observed_statistics - _STATISTIC_ATOL)
    return upper_tail_counts[observed_bins] / max(histogram.sum(), 1)


def _find_bins(statistics: Array) -> Array:
    """Find each statistic's histogram bin. The first and last bins are unbounded."""
    return np.clip(statistics * _BINS_PER_UNIT, 0, _N_BINS - 1).astype(np.intp)


def _build_region_table(region_scores: Array, regions: Regions) -> pd.DataFrame:
    """Build the table of regions from their scores, of shape [n_flips, n_regions]."""
    observed_scores = region_scores[0]
    columns = {
        "n_factors": np.bincount(regions.indices),
        "statistic": observed_scores,
        "p_value": np.mean(region_scores >= observed_scores - _STATISTIC_ATOL, axis=0),
        "p_value_fwer": compute_p_values(region_scores.max(axis=1), observed_scores),
    }
    return pd.DataFrame(columns, index=regions.labels)
