"""The test of means: one global p-value, with tests of the class pairs and factors."""

from dataclasses import dataclass, field
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from geomstats_msvm._typing import Array, Seed
from geomstats_msvm.design.formula import Effect
from geomstats_msvm.design.labels import encode_labels
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.design.term import Term
from geomstats_msvm.design.testability import build_class_term, generate_test_sign_flips
from geomstats_msvm.inference.corrections import MapOutcome, compute_p_values
from geomstats_msvm.inference.edges import (
    compute_edge_entries,
    is_covariance_space,
    run_edge_tests,
    validate_connection_kind,
)
from geomstats_msvm.inference.effect_ends import estimate_effect_ends
from geomstats_msvm.inference.effect_sizes import (
    EffectSizes,
    compute_classical_anova,
    compute_mean_weights,
)
from geomstats_msvm.inference.factor_statistics import FactorStatistics
from geomstats_msvm.inference.factors import run_factor_tests
from geomstats_msvm.inference.mean_statistics import compute_mean_statistics
from geomstats_msvm.inference.models import make_design
from geomstats_msvm.inference.monte_carlo import run_with_enough_permutations
from geomstats_msvm.inference.performance import Estimate
from geomstats_msvm.inference.preparation import extract_space_and_points
from geomstats_msvm.inference.screened_samples import ScreenedSamples
from geomstats_msvm.inference.screening import Screening
from geomstats_msvm.inference.timepoints import align_timepoint_counts
from geomstats_msvm.learning.classifiers import GeodesicMeanDifference
from geomstats_msvm.learning.geodesic import SeparatingGeodesic
from geomstats_msvm.numerics.blocks import use_block_threads

#: The number of sign flips that the test of means starts with, unless one is given.
DEFAULT_N_FLIPS = 9999
# To save time, more subsets than this, such as class pairs, get a reduced test. It
# omits the statistics of single factors, and uses at most _REDUCED_N_FLIPS sign flips.
_MAX_FULLY_TESTED_SUBSETS = 15
_REDUCED_N_FLIPS = 1000
# Added to a statistic's standard deviation, which is zero for constant data.
_STATISTIC_STD_OFFSET = 1e-9


@dataclass(frozen=True, eq=False)
class MeanTestResult:
    """The result of :func:`mean_test`, or of one term in :func:`manifold_anova`.

    Attributes
    ----------
    p_value : float
        ``(1 + exceedances) / (1 + n_permutations)``. No corrected p-value of a pair or
        a factor is lower, so none of them can contradict it.
    explained_variance : float
        The fraction of the samples' total variance that the term explains, R².
    corrected_explained_variance : Estimate
        That fraction in the population: its ``value`` is corrected for chance, and
        ``low`` and ``high`` are the ends of its 95% interval.
    sampling_unit, n_units : str, int
        The name and the number of the independent units over which the term is tested.
    df, F : int, float
        The term's degrees of freedom, and the classical (Goodall's) F ratio.
    pairs : pandas.DataFrame or None
        For classes, a row for each pair: its ``first`` and ``second`` class, the
        ``distance`` between their means, and the family-wise ``p_value``. The distance
        is corrected for chance, with a 95% interval from ``distance_low`` to
        ``distance_high``. ``sample_distance`` is that between the sample means.
    factor_test : FactorTestResult, EdgeTestResult or None
        The test of each factor or edge. It is None if the space has a single factor, as
        a sphere does.
    means : GeodesicMeanDifference
        Its ``control_points_`` are the class means, with everything else held equal.
        For a slope or an interaction, they are the two ends of the effect.
    effect : SeparatingGeodesic
        The geodesic between the two means that differ most, relative to their standard
        errors. Every figure of a difference draws it.
    statistic : float
        The combined evidence: minus the decimal logarithm of the harmonic mean of the
        single statistics' p-values.
    null_distribution : ndarray, shape=[n_permutations]
        The statistic under each sign flip.
    screening : Screening
        The result of :func:`screen_samples`.
    """

    p_value: float
    explained_variance: float
    df: int
    F: float
    corrected_explained_variance: Estimate = field(repr=False)
    sampling_unit: str = field(repr=False)
    n_units: int = field(repr=False)
    pairs: pd.DataFrame | None = field(repr=False)
    factor_test: Any = field(repr=False)
    means: GeodesicMeanDifference = field(repr=False)
    effect: SeparatingGeodesic = field(repr=False)
    statistic: float = field(repr=False)
    null_distribution: Array = field(repr=False)
    screening: Screening = field(repr=False)

    def separating_geodesic(self, *classes: Any) -> SeparatingGeodesic:
        """Return the geodesic between two class means or, by default, the `effect`."""
        return self.means.separating_geodesic(*classes) if classes else self.effect


class _TermPValues(NamedTuple):
    """All that the sign flips determine of a `MeanTestResult`."""

    p_value: float
    #: The combined statistic under each sign flip. The first is the observed one.
    statistics: Array
    factor_test: Any
    #: The p-values of the class pairs. It is empty if the term has no classes.
    pair_p_values: Array

    @property
    def decisive_p_values(self) -> list[float]:
        """The p-values of the term, of each pair, and for any factor or cluster."""
        p_values = [self.p_value, *self.pair_p_values]
        if self.factor_test is not None:
            p_values += self.factor_test.smallest_p_values
        return p_values


class _EffectEstimate(NamedTuple):
    """The fields ``means``, ``effect`` and ``pairs`` of a `MeanTestResult`."""

    means: GeodesicMeanDifference
    geodesic: SeparatingGeodesic
    pair_table: pd.DataFrame | None


def mean_test(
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
    n_timepoints: ArrayLike | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> MeanTestResult:
    """Test whether the class means differ, which classes do, and where.

    In the tangent space at the mean, four statistics are computed. One detects a
    difference that is spread over many factors, two detect a difference that larger
    variation hides, and one detects a difference in a few factors. With ``neighbours``
    or ``regions``, further statistics detect a cluster or a region. Random sign flips
    of the residuals yield a p-value for each statistic, and the harmonic mean of those
    p-values is tested against the same sign flips. The classes may differ in size and
    in variance.

    Parameters
    ----------
    space : Manifold, class, estimator or None
        The samples' space, which is Euclidean for None. Of a pipeline, the transformers
        are fitted once, without the labels, up to the first that needs them.
    X : array-like, shape=[n_samples, ...]
        The samples.
    y : array-like, shape=[n_samples]
        The labels, of two or more classes.
    n_permutations : int, optional
        The number of random sign flips. By default it is 9,999, and 99,999 if the
        p-value of the test, of a pair or of the strongest factor is then within its
        Monte Carlo error of 0.05.
    covariates : array-like or DataFrame, shape=[n_samples, n_covariates], optional
        Variables whose effect is removed, such as age. Text columns are categories.
    subjects : array-like, shape=[n_samples], optional
        Which samples come from one individual. A subject's samples of one class count
        as one observation.
    groups : array-like, shape=[n_samples], optional
        Blocks with an effect of their own, such as sites or matched pairs. Classes are
        compared within each group.
    neighbours : TensorPopulation, medial grid or sparse matrix, optional
        Which factors are adjacent. It adds cluster enhancement to ``factor_test``.
    regions : array-like, optional
        A label for each factor, such as its object, or for each channel of a
        covariance, such as its network. It adds a test of each region or block. For
        covariances, it corresponds to ``networks`` in :func:`compare_groups`.
    kind : {"correlation", "partial correlation"}
        For covariances, the measure of connection that ``factor_test`` tests. It
        corresponds to ``connections`` in :func:`compare_groups`.
    n_timepoints : array-like, shape=[n_samples], optional
        For sample covariances or correlations, the number of independent time points
        behind each. A shorter series biases the matrix more, which can imitate a
        difference between classes. Given these numbers, that bias is equalised.
    random_state : int or numpy.random.Generator, optional
        The seed of the sign flips.
    n_jobs : int, optional
        The number of joblib workers. It does not change the result.
    verbose : bool
        Show a progress bar once the run has taken five seconds.

    Returns
    -------
    result : MeanTestResult

    Warns
    -----
    ScreeningWarning
        If :func:`screen_samples` flags a sample. Strays are excluded.

    References
    ----------
    Hemerik, Goeman and Finos (2020). Robust testing in generalized linear models by
    sign flipping score contributions.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(36, 50))
    >>> y = np.repeat(["a", "b", "c"], 12)
    >>> X[y == "c"] += 0.7
    >>> result = mean_test(None, X, y, random_state=0)
    >>> result.p_value, (result.pairs.p_value < 0.05).tolist()
    (0.0001, [False, True, True])
    """
    validate_connection_kind(kind)
    design = make_design(
        space, X, y, groups=groups, subjects=subjects, covariates=covariates
    )
    point_space, points = extract_space_and_points(space, design)
    n_timepoints = align_timepoint_counts(X, y, subjects, n_timepoints)
    screened_samples = ScreenedSamples(
        point_space, points, design, n_timepoints=n_timepoints
    )
    tester = MeanTester(
        design=design,
        screened_samples=screened_samples,
        n_permutations=DEFAULT_N_FLIPS if n_permutations is None else n_permutations,
        is_count_fixed=n_permutations is not None,
        random_state=random_state,
        n_jobs=n_jobs,
        verbose=verbose,
        neighbours=neighbours,
        regions=regions,
        kind=kind,
    )
    term = build_class_term(design, screened_samples.excluded_indices)
    return tester.test_term(design.class_effect, term)


@dataclass
class MeanTester:
    """Tests any term of one design on one set of screened samples.

    The fields from `n_permutations` on are the parameters of `mean_test`. Unless
    `is_count_fixed`, a test that `n_permutations` leaves undecided uses more.
    """

    design: StudyDesign
    screened_samples: ScreenedSamples
    n_permutations: int
    random_state: Seed
    n_jobs: int | None = None
    verbose: bool = False
    neighbours: Any = None
    regions: Any = None
    kind: str = "correlation"
    is_count_fixed: bool = True

    def __post_init__(self) -> None:
        validate_connection_kind(self.kind)
        self._edge_entries = None
        if is_covariance_space(self.screened_samples.point_set.space):
            self._edge_entries = compute_edge_entries(
                self.screened_samples.uncorrected_points,
                self.kind,
                n_timepoints=self.screened_samples.n_timepoints,
            )

    @use_block_threads()
    def test_term(self, effect: Effect, term: Term) -> MeanTestResult:
        """Test a term globally, in each factor, and in each pair of its classes."""
        features = self.screened_samples.point_set.features
        tests = run_with_enough_permutations(
            partial(self._compute_term_p_values, effect, term),
            self.n_permutations,
            is_count_fixed=self.is_count_fixed,
            n_observations=len(term),
        )
        effect_sizes = EffectSizes(term, features)
        if effect.has_classes:
            estimate = self._compare_classes(
                effect, term, effect_sizes, tests.pair_p_values
            )
        else:
            means, geodesic = estimate_effect_ends(effect, term, self.screened_samples)
            estimate = _EffectEstimate(means=means, geodesic=geodesic, pair_table=None)
        if not (effect.has_classes and self.design.has_classes):
            estimate.geodesic.title = f"The effect of {effect.name}"
        classical_anova = compute_classical_anova(effect, term, features)
        return MeanTestResult(
            p_value=tests.p_value,
            explained_variance=classical_anova.explained_variance,
            df=classical_anova.df,
            F=classical_anova.F,
            corrected_explained_variance=effect_sizes.estimate_explained_variance(),
            sampling_unit=term.sampling_unit_name,
            n_units=term.n_sampling_units,
            pairs=estimate.pair_table,
            factor_test=tests.factor_test,
            means=estimate.means,
            effect=estimate.geodesic,
            statistic=float(tests.statistics[0]),
            null_distribution=tests.statistics[1:],
            screening=self.screened_samples.screening,
        )

    @use_block_threads()
    def test_subsets(
        self, term: Term, signs: Array, subset_masks: list[Array]
    ) -> Array:
        """Test a term within each subset of the samples, with family-wise p-values.

        Each mask has shape [n_samples]. An untestable subset gets the p-value 1. The
        correction uses the maximum standardised statistic over all the subsets.
        """
        is_full_test = len(subset_masks) <= _MAX_FULLY_TESTED_SUBSETS
        if not is_full_test:
            signs = signs[:_REDUCED_N_FLIPS]
        observed_scores = np.full(len(subset_masks), -np.inf)
        max_scores = np.full(len(signs), -np.inf)
        for subset_index, subset_mask in enumerate(subset_masks):
            subset_term = term.restrict_to_samples(subset_mask)
            if subset_term is None:
                continue
            # A sampling unit takes the sign that its first sample has in the full term.
            units = subset_term.sampling_units
            unit_starts = np.searchsorted(units, units)
            first_samples = subset_term.first_sample_indices[unit_starts]
            subset_signs = signs[:, term.observation_indices[first_samples]]

            statistics = self._compute_subset_statistics(
                subset_term, subset_signs, include_factors=is_full_test
            )
            statistic_stds = statistics.std(axis=0) + _STATISTIC_STD_OFFSET
            scores = (statistics - statistics.mean(axis=0)) / statistic_stds
            observed_scores[subset_index] = scores[0].max()
            max_scores = np.maximum(max_scores, scores.max(axis=1))
        return compute_p_values(max_scores, observed_scores)

    def _compute_term_p_values(
        self, effect: Effect, term: Term, n_permutations: int
    ) -> _TermPValues:
        """Compute the global p-value, which bounds those of the factors and pairs."""
        features = self.screened_samples.point_set.features
        signs = generate_test_sign_flips(
            self.design, term, n_permutations, self.random_state
        )
        global_statistics = compute_mean_statistics(term, features, signs)
        map_outcome = self._run_local_tests(term, signs)
        local_maxima = [] if map_outcome is None else map_outcome.maxima
        statistics = _combine_statistics(global_statistics, local_maxima)
        p_value = float(compute_p_values(statistics, statistics[0]))
        factor_test = None
        if map_outcome is not None:
            factor_test = map_outcome.result.at_least(p_value)

        pair_masks = _build_pair_masks(effect) if effect.has_classes else []
        if len(pair_masks) > 1:
            pair_p_values = self.test_subsets(term, signs, pair_masks)
        else:
            # The test of the only pair is the global test.
            pair_p_values = np.full(len(pair_masks), p_value)
        return _TermPValues(
            p_value=p_value,
            statistics=statistics,
            factor_test=factor_test,
            pair_p_values=np.maximum(pair_p_values, p_value),
        )

    def _run_local_tests(self, term: Term, signs: Array) -> MapOutcome[Any] | None:
        """Test each edge or each factor, unless the space has only one factor."""
        if self._edge_entries is not None:
            return run_edge_tests(
                self._edge_entries,
                term,
                signs,
                networks=self.regions,
                n_jobs=self.n_jobs,
                verbose=self.verbose,
            )
        if self.screened_samples.point_set.operations.n_factors > 1:
            return run_factor_tests(
                self.screened_samples,
                term,
                signs,
                neighbours=self.neighbours,
                regions=self.regions,
                n_jobs=self.n_jobs,
                verbose=self.verbose,
            )
        return None

    def _compute_subset_statistics(
        self, term: Term, signs: Array, *, include_factors: bool
    ) -> Array:
        """Compute the global statistics and, optionally, the largest factor statistic.

        The result has shape [n_flips, n_statistics].
        """
        point_set = self.screened_samples.point_set
        global_statistics = compute_mean_statistics(term, point_set.features, signs)
        if not include_factors:
            return global_statistics
        if self._edge_entries is None:
            coordinates = point_set.tangent_space.coordinates
            column_factors = point_set.tangent_space.factor_indices
        else:
            coordinates = self._edge_entries
            column_factors = np.arange(coordinates.shape[1])
        if not column_factors.any():
            return global_statistics
        factor_statistics = FactorStatistics(
            term, coordinates, column_factors, n_factors=column_factors.max() + 1
        )
        factor_maxima = factor_statistics.compute_maxima(signs)
        return np.column_stack([global_statistics, factor_maxima])

    def _compare_classes(
        self, effect: Effect, term: Term, effect_sizes: EffectSizes, p_values: Array
    ) -> _EffectEstimate:
        """Fit the class means, tabulate the pairs, and select the strongest pair."""
        labels = np.asarray(effect.variables.iloc[:, 0])
        means = fit_adjusted_means(term, self.screened_samples, labels)
        pair_table = _tabulate_distances(
            term, self.screened_samples, means, labels, effect_sizes
        )
        pair_table.insert(3, "p_value", p_values)

        # The variance of a difference of means is proportional to 1 / n1 + 1 / n2.
        inverse_counts = 1 / _build_class_masks(labels).sum(axis=1)
        pair_variances = [sum(pair) for pair in combinations(inverse_counts, 2)]
        strongest_index = np.argmax(pair_table["sample_distance"] ** 2 / pair_variances)
        class_pairs = list(combinations(means.classes_.tolist(), 2))
        geodesic = means.separating_geodesic(*class_pairs[strongest_index])
        return _EffectEstimate(means=means, geodesic=geodesic, pair_table=pair_table)


def estimate_pair_distances(
    term: Term,
    screened_samples: ScreenedSamples,
    means: GeodesicMeanDifference,
    y: Array,
) -> pd.DataFrame:
    """Tabulate `MeanTestResult.pairs`, without p-values, for `fit_adjusted_means`."""
    effect_sizes = EffectSizes(term, screened_samples.point_set.features)
    return _tabulate_distances(term, screened_samples, means, y, effect_sizes)


def _tabulate_distances(
    term: Term,
    screened_samples: ScreenedSamples,
    means: GeodesicMeanDifference,
    y: Array,
    effect_sizes: EffectSizes,
) -> pd.DataFrame:
    first_indices, second_indices = np.triu_indices(len(means.classes_), k=1)
    operations = screened_samples.point_set.operations
    mean_rows = operations.encode_points(means.control_points_)
    distance_matrix = operations.compute_pairwise_squared_distances(mean_rows)
    sample_distances = np.sqrt(distance_matrix[first_indices, second_indices])

    mean_weights = compute_mean_weights(term, y, means.classes_)
    pair_weights = mean_weights[second_indices] - mean_weights[first_indices]
    distances = [
        effect_sizes.estimate_distance(weights, sample_distance)
        for weights, sample_distance in zip(pair_weights, sample_distances, strict=True)
    ]
    columns = {
        "first": means.classes_[first_indices],
        "second": means.classes_[second_indices],
        "distance": [distance.value for distance in distances],
        "distance_low": [distance.low for distance in distances],
        "distance_high": [distance.high for distance in distances],
        "sample_distance": sample_distances,
    }
    return pd.DataFrame(columns)


def _build_class_masks(labels: Array) -> Array:
    """Build a mask of each class's samples, in sorted order, [n_classes, n_samples]."""
    encoded_labels = encode_labels(labels, len(labels))
    return encoded_labels.indices == np.arange(len(encoded_labels.categories))[:, None]


def _build_pair_masks(effect: Effect) -> list[Array]:
    """Build a mask of the samples of each pair of classes, in the order of `pairs`."""
    class_masks = _build_class_masks(np.asarray(effect.variables.iloc[:, 0]))
    return [first | second for first, second in combinations(class_masks, 2)]


def fit_adjusted_means(
    term: Term, screened_samples: ScreenedSamples, y: Array
) -> GeodesicMeanDifference:
    """Fit the class means, adjusted for the term's blocks and nuisance columns.

    All the observations have equal weight, however many samples each one averages.
    """
    points = screened_samples.points
    if term.has_nuisance:
        tangent_space = screened_samples.point_set.tangent_space
        rows = tangent_space.exp(
            term.remove_nuisance_effects(tangent_space.coordinates)
        )
        points = tangent_space.operations.decode_rows(rows)
        # This array is as large as the data.
        del rows
    is_included = term.observation_indices >= 0
    observation_sizes = np.bincount(term.observation_indices[is_included])
    sample_weight = is_included / observation_sizes[term.observation_indices]
    means = GeodesicMeanDifference(screened_samples.point_set.space)
    return means.fit(points, y, sample_weight=sample_weight)


def _combine_statistics(global_statistics: Array, local_maxima: list[Array]) -> Array:
    """Compute -log10 of the harmonic mean of the p-values, under each sign flip.

    `global_statistics` has shape [n_flips, 3], and each of the `local_maxima` has shape
    [n_flips]. Together, the local maxima have the weight of one global statistic.
    """

    def compute_inverse_p_values(statistics: Array) -> Array:
        return 1 / compute_p_values(statistics, statistics)

    inverse_p_values = [
        compute_inverse_p_values(statistics) for statistics in global_statistics.T
    ]
    if local_maxima:
        local_inverses = [compute_inverse_p_values(maxima) for maxima in local_maxima]
        inverse_p_values.append(np.mean(local_inverses, axis=0))
    return np.log10(np.mean(inverse_p_values, axis=0))
