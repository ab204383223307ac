"""A test for each factor of a product space: each atom, voxel or landmark."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from geomstats_msvm._typing import Array, Seed
from geomstats_msvm.design.term import Term
from geomstats_msvm.design.testability import build_class_term
from geomstats_msvm.inference.corrections import (
    CorrectedPValues,
    MapOutcome,
    Regions,
    compute_corrected_p_values,
    run_map_test,
)
from geomstats_msvm.inference.enhancement import ClusterEnhancement, build_adjacency
from geomstats_msvm.inference.factor_statistics import FactorStatistics
from geomstats_msvm.inference.models import make_design
from geomstats_msvm.inference.preparation import extract_space_and_points
from geomstats_msvm.inference.screened_samples import ScreenedSamples
from geomstats_msvm.inference.screening import Screening
from geomstats_msvm.inference.shares import encode_regions
from geomstats_msvm.inference.timepoints import align_timepoint_counts


@dataclass(frozen=True, eq=False)
class FactorTestResult(CorrectedPValues):
    """The result of :func:`factor_permutation_test`.

    Attributes
    ----------
    statistics : ndarray, shape=[n_factors]
        Each factor's statistic, near a standard normal where there is no difference.
    explained_variance : ndarray, shape=[n_factors]
        The effect size: the fraction of each factor's variance that the labels
        explain, once the groups and covariates are removed from both.
    corrected_explained_variance : ndarray, shape=[n_factors]
        That fraction corrected for chance, as an adjusted R² is, and at least 0.
    p_values : ndarray, shape=[n_factors]
        Not corrected: valid for a factor that was chosen before seeing the data.
    p_values_fwer : ndarray, shape=[n_factors]
        Corrected for the family-wise error rate, by the largest statistic. A factor is
        significant *by itself* if this is at most 0.05.
    p_values_fdr : ndarray, shape=[n_factors]
        Corrected for the false discovery rate.
    null_distribution : ndarray, shape=[n_permutations]
        The largest statistic under each sign flip.
    tfce, p_values_tfce : ndarray, shape=[n_factors], or None
        Given ``neighbours``, the statistics after threshold-free cluster enhancement,
        and their family-wise p-values. A small one shows a difference somewhere in the
        factor's cluster, and not that the factor itself differs.
    cluster_labels : ndarray of int, shape=[n_factors], or None
        The connected sets of factors whose ``p_values_tfce`` are at most 0.05, numbered
        from 1, strongest first. Every other factor has 0.
    clusters : pandas.DataFrame or None
        A row for each of those labels, with the cluster's ``n_factors``, the
        ``n_significant_factors`` that are significant by themselves, and its
        ``p_value``.
    regions : pandas.DataFrame or None
        Given ``regions``, a row for each, with its ``n_factors``, ``statistic``,
        ``p_value``, and ``p_value_fwer`` corrected over the regions.
    screening : Screening
        The result of :func:`screen_samples`.
    """

    screening: Screening | None = field(default=None, repr=False)


def factor_permutation_test(
    model: Any,
    X: Any,
    y: ArrayLike,
    n_permutations: int | None = None,
    groups: ArrayLike | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: bool = True,
    *,
    covariates: Any = None,
    subjects: ArrayLike | None = None,
    neighbours: Any = None,
    regions: ArrayLike | None = None,
    n_timepoints: ArrayLike | None = None,
) -> FactorTestResult:
    r"""Test each atom, spoke, landmark, voxel or coordinate for a difference in means.

    In the tangent space at the mean of all samples, let :math:`r_i` be a factor's
    coordinates and :math:`c_i` the contrast of the labels, both as residuals from
    the groups and covariates. The coordinates are whitened by their covariance, shrunk
    towards the identity, so a factor may have more dimensions than there are
    samples. The statistic is a form of Hotelling's :math:`T^2`,

    .. math:: \Big| \sum_i c_i r_i \Big|^2 \Big/ \sum_i w_i |r_i|^2,

    put on a standard normal scale. The weights :math:`w_i` cancel the effect of skewed
    noise. The null distribution comes from random sign flips of the residuals,
    under which every sample keeps its variance.

    Parameters
    ----------
    model : estimator, geomstats space or None
        It determines the space, as in :func:`mean_test`. No classifier is fitted.
    X, y, groups, n_jobs, random_state, verbose, covariates, subjects, n_timepoints
        As in :func:`mean_test`.
    n_permutations : int, optional
        The number of random sign flips. By default it is 999, and 9,999 if the smallest
        family-wise p-value is then within its Monte Carlo error of 0.05.
    neighbours : TensorPopulation, medial grid or sparse matrix, optional
        Which factors are adjacent. It adds ``p_values_tfce``, which has more power for
        a difference that covers many adjacent factors.
    regions : array-like, shape=[n_factors], optional
        A label for each factor, such as its object or its region in an atlas. It adds
        a test of each region, by the sum of its factors' statistics.

    Returns
    -------
    result : FactorTestResult
        Statistics, effect sizes, and p-values with and without correction.

    Warns
    -----
    ScreeningWarning
        If :func:`screen_samples` flags a sample. Strays are excluded.

    Notes
    -----
    The false discovery rate is Benjamini and Hochberg's, on p-values from the pooled
    null distributions of all factors. A single factor's p-value is never under
    ``1 / (1 + n_permutations)``, which is too coarse to find a few voxels among many.

    References
    ----------
    Hemerik, Goeman and Finos (2020). Robust testing in generalized linear models by
    sign flipping score contributions.

    Westfall and Young (1993). Resampling-based multiple testing: examples and methods
    for p-value adjustment.

    Smith and Nichols (2009). Threshold-free cluster enhancement: addressing problems of
    smoothing, threshold dependence and localisation in cluster inference.

    Chen, Wiesel, Eldar and Hero (2010). Shrinkage algorithms for MMSE covariance
    estimation.

    Examples
    --------
    >>> import numpy as np
    >>> from geomstats.geometry.hypersphere import Hypersphere
    >>> from geomstats.geometry.nfold_manifold import NFoldManifold
    >>> from geomstats_msvm import make_sphere_classes
    >>> X, y = make_sphere_classes((15, 20), 50, 0.5, n_informative=3, random_state=1)
    >>> space = NFoldManifold(Hypersphere(2), 50)
    >>> result = factor_permutation_test(space, X, y, random_state=0)
    >>> np.flatnonzero(result.p_values_fwer <= 0.05)
    array([0, 1, 2])
    """
    design = make_design(
        model, X, y, groups=groups, subjects=subjects, covariates=covariates
    )
    space, points = extract_space_and_points(model, design)
    n_timepoints = align_timepoint_counts(X, y, subjects, n_timepoints)
    screened_samples = ScreenedSamples(space, points, design, n_timepoints=n_timepoints)
    term = build_class_term(design, screened_samples.excluded_indices)
    test_factors = partial(
        run_factor_tests,
        screened_samples,
        neighbours=neighbours,
        regions=regions,
        n_jobs=n_jobs,
        verbose=verbose,
    )
    return run_map_test(test_factors, design, term, n_permutations, random_state)


def run_factor_tests(
    screened_samples: ScreenedSamples,
    term: Term,
    signs: Array,
    *,
    neighbours: Any,
    regions: ArrayLike | None,
    n_jobs: int | None,
    verbose: bool,
    factor_values: Array | None = None,
) -> MapOutcome[FactorTestResult]:
    """Test a term in each factor. The first row of `signs` is all ones.

    `factor_values`, [n_samples, n_factors], are tested in place of the coordinates.
    """
    tangent_space = screened_samples.point_set.tangent_space
    n_factors = tangent_space.operations.n_factors
    enhancement = None
    if neighbours is not None:
        enhancement = ClusterEnhancement(build_adjacency(neighbours, n_factors))
    encoded_regions = None
    if regions is not None:
        region_indices, region_labels = encode_regions(regions, n_factors)
        encoded_regions = Regions(indices=region_indices, labels=region_labels)

    values, column_factors = tangent_space.coordinates, tangent_space.factor_indices
    if factor_values is not None:
        values, column_factors = factor_values, np.arange(n_factors)
    statistics = FactorStatistics(term, values, column_factors, n_factors)
    outcome = compute_corrected_p_values(
        statistics,
        signs,
        enhancement=enhancement,
        regions=encoded_regions,
        n_jobs=n_jobs,
        verbose=verbose,
    )
    shared_fields = vars(outcome.result)
    result = FactorTestResult(**shared_fields, screening=screened_samples.screening)
    return MapOutcome(result=result, maxima=outcome.maxima)
