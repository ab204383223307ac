"""The test of dispersions: whether one class is more variable, and where."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from geomstats_msvm._typing import Array, Seed
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.design.term import Term
from geomstats_msvm.design.testability import build_class_term
from geomstats_msvm.inference.class_variances import estimate_class_variances
from geomstats_msvm.inference.corrections import (
    MapOutcome,
    compute_p_values,
    run_map_test,
)
from geomstats_msvm.inference.dispersion_statistics import (
    compute_dispersion_statistics,
    compute_scores,
    decorrelate_scores,
)
from geomstats_msvm.inference.edges import (
    compute_edge_entries,
    convert_entries_to_matrices,
    is_covariance_space,
    run_edge_tests,
)
from geomstats_msvm.inference.factors import run_factor_tests
from geomstats_msvm.inference.mean import DEFAULT_N_FLIPS
from geomstats_msvm.inference.models import make_design
from geomstats_msvm.inference.monte_carlo import run_with_enough_permutations
from geomstats_msvm.inference.preparation import extract_space_and_points
from geomstats_msvm.inference.screened_samples import ScreenedSamples
from geomstats_msvm.inference.screening import Screening
from geomstats_msvm.inference.squared_errors import MeanModel
from geomstats_msvm.numerics.blocks import use_block_threads


@dataclass(frozen=True, eq=False)
class DispersionResult:
    """The result of :func:`compare_dispersions`.

    Attributes
    ----------
    p_value : float
        ``(1 + exceedances) / (1 + n_permutations)``, for equal dispersions.
    variances : pandas.DataFrame
        A row for each class, with its Fréchet ``variance``, and the ``low`` and
        ``high`` ends of a 95% interval. It is the mean squared distance of a sample
        from its true mean, adjusted for the covariates and groups.
    pairs : pandas.DataFrame
        A row for each pair: its ``first`` and ``second`` class, the ``ratio`` of the
        second's variance to the first's, and the family-wise ``p_value``, which is
        never under the overall one.
    factor_test : FactorTestResult, EdgeTestResult or None
        The test of equal dispersions in each factor or, for covariances, in each
        connection. Its effect sizes are those of the scores. It is corrected on its
        own, since classes of equal variance may be variable in different factors. It is
        None if the space has a single factor.
    factor_variances : ndarray or None
        Each class's variance in each of those, of shape [n_classes, n_factors] or
        [n_classes, n_channels, n_channels].
    statistic : float
        The F ratio of the scores.
    null_distribution : ndarray, shape=[n_permutations]
        The statistic under each permutation.
    screening : Screening
        The result of :func:`screen_samples`.
    """

    p_value: float
    variances: pd.DataFrame = field(repr=False)
    pairs: pd.DataFrame = field(repr=False)
    statistic: float = field(repr=False)
    null_distribution: Array = field(repr=False)
    screening: Screening = field(repr=False)
    factor_test: Any = field(default=None, repr=False)
    factor_variances: Array | None = field(default=None, repr=False)


class _PermutationOutcome(NamedTuple):
    """The F ratios, with the observed one first, and the p-values."""

    f_ratios: Array
    p_value: float
    pair_p_values: Array

    @property
    def decisive_p_values(self) -> list[float]:
        return [self.p_value, *self.pair_p_values]


def compare_dispersions(
    space: Any,
    X: Any,
    y: ArrayLike,
    n_permutations: int | None = None,
    *,
    covariates: Any = None,
    subjects: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    neighbours: Any = None,
    regions: ArrayLike | None = None,
    kind: str = "correlation",
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> DispersionResult:
    r"""Test whether one class is more variable than another, which one is, and where.

    A class's dispersion, or disparity, is its Fréchet variance
    :math:`E\, d^2(x, \mu)`. Each sample's squared distance :math:`s_i` from the mean of
    its class, covariates and site is estimated without bias, so that neither the
    classes' means nor their sizes affect it. The scores
    :math:`\operatorname{asinh}(1.5 s_i / \bar s)` are compared by their F ratio, under
    random permutations. One outlying score is replaced by what the others predict.

    Parameters
    ----------
    space, X, y, neighbours, regions, kind, random_state, n_jobs, verbose
        As in :func:`mean_test`.
    n_permutations : int, optional
        The number of random permutations. By default it is 9,999, and 999 for
        ``factor_test``, or ten times that if a p-value is too near 0.05 to decide.
    covariates : array-like or DataFrame, shape=[n_samples, n_covariates], optional
        Variables whose effects on the mean and on the dispersion are removed.
    subjects : array-like, shape=[n_samples], optional
        Which samples come from one individual. A subject's samples of one class count
        as one observation, and a subject in several classes is compared with itself.
        The variance is that of a single sample, however many a subject has.
    groups : array-like, shape=[n_samples], optional
        Blocks within which the classes are compared. A site may have its own mean and
        dispersion. The differences between matched pairs remain part of the variance.

    Returns
    -------
    result : DispersionResult

    Warns
    -----
    ScreeningWarning
        If :func:`screen_samples` flags a sample. Strays are excluded.

    References
    ----------
    Hall, Marron and Neeman (2005). Geometric representation of high dimension, low
    sample size data.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(36, 50))
    >>> y = np.repeat(["a", "b", "c"], 12)
    >>> X[y == "b"] += 3
    >>> X[y == "c"] *= 1.5
    >>> result = compare_dispersions(None, X, y, random_state=0)
    >>> result.variances.variance.round().to_dict()
    {'a': 50.0, 'b': 46.0, 'c': 119.0}
    >>> (result.pairs.p_value < 0.05).tolist()
    [False, True, True]
    """
    design = make_design(
        space, X, y, groups=groups, subjects=subjects, covariates=covariates
    )
    point_space, points = extract_space_and_points(space, design)
    screened_samples = ScreenedSamples(point_space, points, design)
    tester = DispersionTester(design, screened_samples)
    result = tester.test_classes(
        DEFAULT_N_FLIPS if n_permutations is None else n_permutations,
        is_count_fixed=n_permutations is not None,
        random_state=random_state,
    )
    return tester.add_map(
        result,
        n_permutations,
        neighbours=neighbours,
        regions=regions,
        kind=kind,
        random_state=random_state,
        n_jobs=n_jobs,
        verbose=verbose,
    )


class DispersionTester:
    """Compares the dispersions of a design's classes, on screened samples."""

    @use_block_threads()
    def __init__(self, design: StudyDesign, screened_samples: ScreenedSamples) -> None:
        self._design = design
        self._screened_samples = screened_samples
        self._term = build_class_term(design, screened_samples.excluded_indices)
        self._mean_model = MeanModel(design, self._term)

        point_set = screened_samples.point_set
        squared_errors = self._mean_model.estimate_squared_errors(point_set.features)
        squared_errors *= self._mean_model.compute_curvature_corrections(
            point_set, by_factor=False
        ).ravel()
        self._scores = compute_scores(squared_errors[:, None], self._mean_model).ravel()
        self._variances = estimate_class_variances(squared_errors, self._mean_model)

    def test_classes(
        self, n_permutations: int, *, is_count_fixed: bool, random_state: Seed
    ) -> DispersionResult:
        """Test all the classes and each pair. The result has no map."""
        outcome = run_with_enough_permutations(
            lambda count: self._permute_scores(count, random_state),
            n_permutations,
            is_count_fixed=is_count_fixed,
            n_observations=len(self._term),
        )
        classes = self._design.classes
        variances = self._variances.values
        variance_table = pd.DataFrame(
            {
                "variance": variances,
                "low": self._variances.lows,
                "high": self._variances.highs,
            },
            index=pd.Index(classes, name="class", tupleize_cols=False),
        )
        first_indices, second_indices = np.triu_indices(len(classes), k=1)
        # A class of equal samples has the variance 0.
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = variances[second_indices] / variances[first_indices]
        pair_table = pd.DataFrame(
            {
                "first": classes[first_indices],
                "second": classes[second_indices],
                "ratio": ratios,
                "p_value": outcome.pair_p_values,
            }
        )
        return DispersionResult(
            p_value=outcome.p_value,
            variances=variance_table,
            pairs=pair_table,
            statistic=float(outcome.f_ratios[0]),
            null_distribution=outcome.f_ratios[1:],
            screening=self._screened_samples.screening,
        )

    @use_block_threads()
    def add_map(
        self,
        result: DispersionResult,
        n_permutations: int | None,
        *,
        neighbours: Any,
        regions: ArrayLike | None,
        kind: str,
        random_state: Seed,
        n_jobs: int | None,
        verbose: bool,
    ) -> DispersionResult:
        """Return `result` with the test of each edge or factor, if there are several.

        It is the map of `mean_test`, applied to the scores.
        """
        screened_samples = self._screened_samples
        is_edge_map = is_covariance_space(screened_samples.point_set.space)
        if is_edge_map:
            squared_errors = self._estimate_edge_squared_errors(kind)
        elif screened_samples.point_set.operations.n_factors > 1:
            squared_errors = self._estimate_factor_squared_errors()
        else:
            return result
        scores = compute_scores(squared_errors, self._mean_model)
        scores = decorrelate_scores(scores, self._mean_model)

        def test_map(term: Term, signs: Array) -> MapOutcome[Any]:
            if is_edge_map:
                return run_edge_tests(
                    scores,
                    term,
                    signs,
                    networks=regions,
                    n_jobs=n_jobs,
                    verbose=verbose,
                )
            return run_factor_tests(
                screened_samples,
                term,
                signs,
                neighbours=neighbours,
                regions=regions,
                n_jobs=n_jobs,
                verbose=verbose,
                factor_values=scores,
            )

        factor_test = run_map_test(
            test_map, self._design, self._term, n_permutations, random_state
        )
        observation_errors = self._term.average_samples(squared_errors)
        variances = np.maximum(self._variances.weights @ observation_errors, 0)
        if is_edge_map:
            variances = convert_entries_to_matrices(variances)
        return replace(result, factor_test=factor_test, factor_variances=variances)

    def _permute_scores(
        self, n_permutations: int, random_state: Seed
    ) -> _PermutationOutcome:
        permutations = self._term.generate_permutations(n_permutations, random_state)
        statistics = compute_dispersion_statistics(
            self._scores, self._mean_model, permutations
        )
        p_value = float(compute_p_values(statistics.f_ratios, statistics.f_ratios[0]))
        pair_p_values = compute_p_values(
            statistics.max_pair_statistics, statistics.pair_statistics
        )
        return _PermutationOutcome(
            f_ratios=statistics.f_ratios,
            p_value=p_value,
            pair_p_values=np.maximum(pair_p_values, p_value),
        )

    def _estimate_edge_squared_errors(self, kind: str) -> Array:
        entries = compute_edge_entries(
            self._screened_samples.uncorrected_points,
            kind,
            n_timepoints=self._screened_samples.n_timepoints,
        )
        n_entries = entries.shape[1]
        return self._mean_model.estimate_factor_squared_errors(
            entries, np.arange(n_entries), n_factors=n_entries
        )

    def _estimate_factor_squared_errors(self) -> Array:
        point_set = self._screened_samples.point_set
        squared_errors = self._mean_model.estimate_factor_squared_errors(
            point_set.tangent_space.coordinates,
            point_set.tangent_space.factor_indices,
            n_factors=point_set.operations.n_factors,
        )
        return squared_errors * self._mean_model.compute_curvature_corrections(
            point_set, by_factor=True
        )
