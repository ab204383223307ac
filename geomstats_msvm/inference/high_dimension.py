"""Estimate the parameters of Hall's limit of high dimension and low sample size."""

from dataclasses import dataclass
from functools import partial
from itertools import combinations
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import sem
from sklearn.metrics import euclidean_distances

from geomstats_msvm._typing import Array
from geomstats_msvm.design.regression import BlockRegression
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.exceptions import format_value
from geomstats_msvm.inference.models import make_design
from geomstats_msvm.inference.parallel import parallel_map
from geomstats_msvm.inference.preparation import extract_space_and_points
from geomstats_msvm.learning.point_sets import COARSE_MEAN_TOL
from geomstats_msvm.learning.selection import select_factors
from geomstats_msvm.numerics.blocks import use_block_threads
from geomstats_msvm.numerics.manifold.mean import compute_frechet_mean
from geomstats_msvm.numerics.manifold.operations import Operations
from geomstats_msvm.numerics.manifold.tangent_space import TangentSpace

# The time is quadratic in the number of samples, and more would change little.
_MAX_SAMPLES_PER_CLASS = 300
# The folds in which the gap within the selected factors is estimated.
_N_FOLDS = 5
# A gap within this many standard errors of a threshold is undecided.
_N_STANDARD_ERRORS = 2
_VERDICT_WORDS = {True: "works", False: "fails", None: "undecided"}

# Entry [a][b] holds the squared distances from the samples of class a to those of b.
type _DistanceBlocks = list[list[Array]]


class SelectedFactorGaps(NamedTuple):
    """The ``selection`` of a `HighDimensionDiagnostic`."""

    factors: Array
    squared_gaps: Array
    errors: Array


class _HallParameters(NamedTuple):
    """Variances of shape [n_classes], and gaps of shape [n_classes, n_classes]."""

    variances: Array
    squared_gaps: Array


@dataclass(frozen=True, eq=False)
class HighDimensionDiagnostic:
    r"""The result of :func:`high_dimension_diagnostic`. Print it for a summary.

    Variances, gaps and thresholds are squared distances per dimension.

    Attributes
    ----------
    classes : ndarray, shape=[n_classes]
        The sorted labels.
    dim : int
        The dimension :math:`d` of the space.
    variances : ndarray, shape=[n_classes]
        Hall's :math:`\sigma^2` and :math:`\tau^2`.
    squared_gaps : ndarray, shape=[n_classes, n_classes]
        Hall's :math:`\mu^2` for each pair. Being unbiased, it can be negative.
    squared_gap_errors : ndarray, shape=[n_classes, n_classes]
        Its jackknife standard error, which is conservative. A class of two samples is
        assumed to vary as the other class does; if both have two, the error is NaN.
    thresholds : dict of ndarray, shape=[n_classes, n_classes]
        What :math:`\mu^2` must exceed for the published ``"nearest mean"``, ``"SVM"``,
        ``"DWD"`` and ``"nearest neighbour"`` rules to be right in the limit.
    simplex_deviation : float
        The coefficient of variation of the distances between samples, pooled over
        pairs of classes. It is 0 for Hall's simplices, and about
        :math:`1 / \sqrt{2 d}` for independent Gaussian coordinates.
    selection : tuple or None
        If a default fit would select a few factors, this holds those ``factors``, the
        ``squared_gaps`` per dimension within them, and their standard ``errors``. The
        gaps are estimated on samples that were held out from the selection.
    """

    classes: Array
    dim: int
    variances: Array
    squared_gaps: Array
    squared_gap_errors: Array
    thresholds: dict[str, Array]
    simplex_deviation: float
    selection: SelectedFactorGaps | None

    @property
    def effective_dim(self) -> float:
        """The number of independent Gaussian coordinates with the same deviation."""
        return 0.5 / self.simplex_deviation**2 if self.simplex_deviation else np.inf

    @property
    def expected_to_work(self) -> dict[str, bool | None]:
        """Whether, for each rule, every pair of classes exceeds its threshold.

        It is None where that is undecided, because a squared gap lies within two
        standard errors of the threshold.
        """
        pair_indices = np.triu_indices(len(self.classes), k=1)
        squared_gaps = self.squared_gaps[pair_indices]
        standard_errors = self.squared_gap_errors[pair_indices]
        return {
            rule_name: _test_positivity(
                squared_gaps - rule_thresholds[pair_indices], standard_errors
            )
            for rule_name, rule_thresholds in self.thresholds.items()
        }

    def __str__(self) -> str:
        lines = [
            f"Dimension {self.dim}. Distances vary by {self.simplex_deviation:.1%} "
            f"about a simplex, as in {self.effective_dim:.0f} independent dimensions."
        ]
        for class_pair in combinations(range(len(self.classes)), 2):
            lines += self._describe_class_pair(class_pair)
        return "\n".join(lines)

    def _describe_class_pair(self, class_pair: tuple[int, int]) -> list[str]:
        first_label, second_label = self.classes[list(class_pair)].tolist()
        first_variance, second_variance = self.variances[list(class_pair)]
        squared_gap = self.squared_gaps[class_pair]
        standard_error = self.squared_gap_errors[class_pair]
        lines = [
            f"{first_label!r} and {second_label!r}: variances {first_variance:.3g} and "
            f"{second_variance:.3g}, squared gap {squared_gap:.3g} +/- "
            f"{standard_error:.2g}"
        ]
        has_gap = _test_positivity(squared_gap, standard_error)
        if self.selection is not None:
            selected_gap = self.selection.squared_gaps[class_pair]
            selected_error = self.selection.errors[class_pair]
            has_gap = has_gap or _test_positivity(selected_gap, selected_error)
            lines.append(
                f"  in {len(self.selection.factors)} chosen factors, squared gap "
                f"{selected_gap:.3g} +/- {selected_error:.2g}"
            )
        for rule_name, rule_thresholds in self.thresholds.items():
            threshold = rule_thresholds[class_pair]
            verdict = _test_positivity(squared_gap - threshold, standard_error)
            lines.append(_format_verdict(f"published {rule_name}", threshold, verdict))
        # The defaults fail only for a gap of exactly 0, which no data can establish.
        default_verdict = True if has_gap else None
        lines.append(_format_verdict("this package's defaults", 0, default_verdict))
        return lines


def _format_verdict(rule_name: str, threshold: float, verdict: bool | None) -> str:
    return f"  {rule_name:<28} needs {threshold:<9.3g} {_VERDICT_WORDS[verdict]}"


def _test_positivity(
    estimates: Array | float, standard_errors: Array | float
) -> bool | None:
    """Return True if all are clearly positive, False if any is clearly negative."""
    error_margins = _N_STANDARD_ERRORS * standard_errors
    if np.all(estimates > error_margins):
        return True
    if np.any(estimates < -error_margins):
        return False
    return None


def high_dimension_diagnostic(
    model: Any,
    X: Any,
    y: ArrayLike,
    power: float = 1.0,
    n_jobs: int | None = None,
    verbose: bool = True,
    *,
    covariates: Any = None,
    subjects: ArrayLike | None = None,
) -> HighDimensionDiagnostic:
    r"""Estimate Hall's parameters, and which published classifiers they favour.

    In :math:`d` dimensions, the mean squared geodesic distance is :math:`2 \sigma^2 d`
    within one class, :math:`2 \tau^2 d` within the other, and
    :math:`(\sigma^2 + \tau^2 + \mu^2) d` between them. Means over pairs of samples
    estimate all three without bias. With :math:`m` and :math:`n` samples, a rule is
    right as :math:`d \to \infty` if :math:`\mu^2` exceeds

    - :math:`|\sigma^2 / m - \tau^2 / n|` for the nearest mean and the SVM;
    - the larger of :math:`(n / m)^{1 / (q + 1)} \sigma^2 / m - \tau^2 / n` and its
      mirror image, for DWD of power :math:`q`;
    - :math:`|\sigma^2 - \tau^2|` for the nearest neighbour.

    Otherwise it sends every new sample to one class. These are the rules with
    ``class_weight=None, debias=False``; at this package's defaults the threshold is 0.

    Parameters
    ----------
    model : estimator, geomstats space or None
        Defines the space, which is Euclidean for None. A pipeline's transformers are
        fitted once, without the labels. No classifier is fitted.
    X : array-like, shape=[n_samples, ...]
        The samples. Of a class of more than 300, a fixed random 300 are used.
    y : array-like, shape=[n_samples]
        The labels, of two or more classes of at least two samples.
    power : float
        The power :math:`q` for DWD's threshold.
    n_jobs, verbose
        As in :func:`mean_test`.
    covariates : array-like or DataFrame, shape=[n_samples, n_covariates], optional
        Variables whose linear effect within the classes is removed, in the tangent
        space at the mean. The estimates are corrected for the noise that this adds.
    subjects : array-like, shape=[n_samples], optional
        Which samples come from one individual. One sample of each is used.

    Returns
    -------
    diagnostic : HighDimensionDiagnostic
        The estimates, the thresholds and the nearness to a simplex.

    Notes
    -----
    On a curved space the three mean squared distances define the parameters, as in
    Sen's Lemma 4.2.2. The nearest neighbour's threshold then holds as it stands; the
    others neglect curvature, and hold for data in a small neighbourhood.

    References
    ----------
    Hall, Marron and Neeman (2005). Geometric representation of high dimension, low
    sample size data. Theorems 1 to 3.

    Examples
    --------
    >>> from geomstats_msvm import make_gaussian_classes
    >>> X, y = make_gaussian_classes((16, 16), 1000, 2.0, (20, 4), random_state=0)
    >>> diagnostic = high_dimension_diagnostic(None, X, y)
    >>> diagnostic.variances.round()
    array([20.,  4.])
    >>> diagnostic.expected_to_work
    {'nearest mean': True, 'SVM': True, 'DWD': True, 'nearest neighbour': False}
    """
    if not isinstance(power, Real) or not power > 0:
        raise ValueError(f"power must be a positive number; got {format_value(power)}.")
    design = make_design(model, X, y, subjects=subjects, covariates=covariates)
    design.validate_class_sizes(2, "an estimate of its variance")
    space, points = extract_space_and_points(model, design)
    operations = Operations.from_points(space, points)
    rows = operations.encode_points(points)
    dim = rows.shape[1] if space is None else space.dim

    # From here on, the samples are sorted by class.
    indices_by_class = _select_independent_samples(design)
    class_sizes = [len(sample_indices) for sample_indices in indices_by_class]
    used_indices = np.concatenate(indices_by_class)
    rows = rows[used_indices]
    class_indices = design.class_indices[used_indices]

    mean_row = compute_frechet_mean(operations, rows, tol=COARSE_MEAN_TOL).row
    tangent_space = TangentSpace(operations, mean_row, rows)
    tangent_vecs = tangent_space.coordinates
    adjustment_matrix = None
    if design.covariates is not None:
        used_covariates = design.covariates[used_indices]
        adjustment_matrix = _make_adjustment_matrix(class_indices, used_covariates)
        tangent_vecs = adjustment_matrix @ tangent_vecs
        rows = tangent_space.exp(tangent_vecs)

    squared_distances = _compute_distance_matrix(operations, rows, n_jobs, verbose)
    distance_blocks = _split_by_class(squared_distances / dim, class_sizes)
    parameters = _estimate_hall_parameters(distance_blocks)
    if adjustment_matrix is not None:
        parameters = _correct_adjustment_bias(
            parameters, adjustment_matrix, class_sizes
        )

    unit_counts = design.count_units_per_class(design.sampling_units)
    return HighDimensionDiagnostic(
        classes=design.classes,
        dim=int(dim),
        variances=parameters.variances,
        squared_gaps=parameters.squared_gaps,
        squared_gap_errors=_estimate_gap_errors(distance_blocks),
        thresholds=_compute_thresholds(parameters.variances, unit_counts, float(power)),
        simplex_deviation=_compute_simplex_deviation(distance_blocks),
        selection=_estimate_selected_factor_gaps(
            tangent_vecs, tangent_space.factor_indices, class_indices
        ),
    )


def _select_independent_samples(design: StudyDesign) -> list[Array]:
    """Return the indices of random samples of each class, at most one per subject."""
    n_classes = len(design.classes)
    shuffled_indices = np.random.default_rng(0).permutation(design.sample_order)
    # Each subject prefers one class, in rotation, so that the subjects who have samples
    # in several classes are divided evenly among them.
    is_preferred = (
        design.canonical_class_indices + design.individuals
    ) % n_classes == 0
    preferred_first = np.argsort(~is_preferred[shuffled_indices], kind="stable")
    shuffled_indices = shuffled_indices[preferred_first]
    _, first_positions = np.unique(
        design.individuals[shuffled_indices], return_index=True
    )
    one_per_subject = shuffled_indices[first_positions]
    one_per_subject = np.random.default_rng(0).permutation(one_per_subject)

    indices_by_class = []
    for class_index in range(n_classes):
        class_members = one_per_subject[
            design.class_indices[one_per_subject] == class_index
        ]
        if len(class_members) < 2:
            raise ValueError(
                "subjects has too few distinct values: each class needs two subjects "
                "that are not used for another class."
            )
        indices_by_class.append(class_members[:_MAX_SAMPLES_PER_CLASS])
    return indices_by_class


def _make_adjustment_matrix(class_indices: Array, covariates: Array) -> Array:
    """Return the [n_samples, n_samples] matrix that removes the within-class slopes."""
    regression = BlockRegression(class_indices, covariates)
    n_classes = class_indices.max() + 1
    if regression.residual_df < n_classes:
        raise ValueError("covariates has too many columns for so few samples.")
    identity = np.eye(len(class_indices))
    centred_covariates = covariates - covariates.mean(axis=0)
    return identity - centred_covariates @ regression.compute_slopes(identity)


def _compute_distance_matrix(
    operations: Operations, rows: Array, n_jobs: int | None, verbose: bool
) -> Array:
    """Return the squared geodesic distances, of shape [n_rows, n_rows]."""
    n_rows = len(rows)
    compute_row = partial(_compute_distances_to_earlier_rows, operations, rows)
    triangle_rows = parallel_map(
        compute_row, range(1, n_rows), n_jobs, verbose, description="Distances"
    )
    lower_triangle = np.zeros((n_rows, n_rows))
    lower_triangle[np.tril_indices(n_rows, k=-1)] = np.concatenate(list(triangle_rows))
    return lower_triangle + lower_triangle.T


@use_block_threads()
def _compute_distances_to_earlier_rows(
    operations: Operations, rows: Array, row_index: int
) -> Array:
    return operations.compute_squared_distances(rows[:row_index], rows[row_index])


def _split_by_class(
    squared_distances: Array, class_sizes: list[int]
) -> _DistanceBlocks:
    """Split the distance matrix of samples that are sorted by class into blocks."""
    split_indices = np.cumsum(class_sizes)[:-1]
    block_rows = np.vsplit(squared_distances, split_indices)
    return [np.hsplit(block_row, split_indices) for block_row in block_rows]


def _estimate_hall_parameters(distance_blocks: _DistanceBlocks) -> _HallParameters:
    """Estimate each class's variance and each pair's squared gap, without bias."""
    block_means = np.array(
        [[block.mean() for block in block_row] for block_row in distance_blocks]
    )
    class_sizes = np.array([len(block_row[0]) for block_row in distance_blocks])
    # The factor n / (n - 1) discounts the zero diagonal of a within-class block.
    variances = block_means.diagonal() * class_sizes / (class_sizes - 1) / 2
    upper_gaps = np.triu(block_means - variances[:, None] - variances, k=1)
    return _HallParameters(variances=variances, squared_gaps=upper_gaps + upper_gaps.T)


def _correct_adjustment_bias(
    parameters: _HallParameters, adjustment_matrix: Array, class_sizes: list[int]
) -> _HallParameters:
    """Remove the bias that adjusting for covariates adds to the estimates.

    The squared distances between the rows of `adjustment_matrix` are those expected of
    adjusted noise of variance 1 with no gap, so their estimates measure the bias.
    """
    noise_distances = euclidean_distances(adjustment_matrix, squared=True)
    noise_blocks = _split_by_class(noise_distances, class_sizes)
    noise_parameters = _estimate_hall_parameters(noise_blocks)
    variances = parameters.variances / noise_parameters.variances
    gap_biases = noise_parameters.squared_gaps * (variances[:, None] + variances) / 2
    return _HallParameters(
        variances=variances, squared_gaps=parameters.squared_gaps - gap_biases
    )


def _estimate_gap_errors(distance_blocks: _DistanceBlocks) -> Array:
    """Return the jackknife standard errors, of shape [n_classes, n_classes]."""
    n_classes = len(distance_blocks)
    standard_errors = np.zeros((n_classes, n_classes))
    for first, second in combinations(range(n_classes), 2):
        first_blocks, second_blocks = distance_blocks[first], distance_blocks[second]
        class_sizes = np.array(first_blocks[second].shape)
        class_terms = np.array(
            [
                _compute_jackknife_variance(first_blocks[first], first_blocks[second]),
                _compute_jackknife_variance(
                    second_blocks[second], second_blocks[first]
                ),
            ]
        )
        # A class of two uses the other class's term, rescaled to its size.
        substitute_terms = (class_terms * class_sizes)[::-1] / class_sizes
        class_terms = np.where(np.isnan(class_terms), substitute_terms, class_terms)
        standard_errors[first, second] = np.sqrt(class_terms.sum())
    return standard_errors + standard_errors.T


def _compute_jackknife_variance(within_block: Array, between_block: Array) -> float:
    """Return one class's term in the variance of a squared gap; NaN for two samples."""
    n_samples = len(within_block)
    if n_samples < 3:
        return np.nan
    within_terms = within_block.sum(axis=1) / (n_samples - 2)
    # The squared gap without each sample in turn, up to a constant.
    leave_one_out_gaps = (within_terms - between_block.mean(axis=1)) / (n_samples - 1)
    return float((n_samples - 1) * leave_one_out_gaps.var())


def _compute_thresholds(
    variances: Array, class_sizes: Array, power: float
) -> dict[str, Array]:
    """Return each published rule's thresholds, of shape [n_classes, n_classes]."""
    mean_variances = variances / class_sizes
    mean_thresholds = np.abs(mean_variances[:, None] - mean_variances)
    imbalance_factors = (class_sizes / class_sizes[:, None]) ** (1 / (power + 1))
    dwd_thresholds = imbalance_factors * mean_variances[:, None] - mean_variances
    return {
        "nearest mean": mean_thresholds,
        "SVM": mean_thresholds.copy(),
        "DWD": np.maximum(dwd_thresholds, dwd_thresholds.T),
        "nearest neighbour": np.abs(variances[:, None] - variances),
    }


def _compute_simplex_deviation(distance_blocks: _DistanceBlocks) -> float:
    """Pool the coefficients of variation of the distances within each block."""
    squared_sets = []
    for class_index, block_row in enumerate(distance_blocks):
        within_block = block_row[class_index]
        squared_sets.append(within_block[np.triu_indices_from(within_block, k=1)])
    for first, second in combinations(range(len(distance_blocks)), 2):
        squared_sets.append(distance_blocks[first][second].ravel())

    sum_of_squares, degrees_of_freedom = 0.0, 0
    for squared_distances in squared_sets:
        if squared_distances.any():
            distances = np.sqrt(squared_distances)
            sum_of_squares += np.square(distances / distances.mean() - 1).sum()
            degrees_of_freedom += len(distances) - 1
    return float(np.sqrt(sum_of_squares / max(degrees_of_freedom, 1)))


def _estimate_selected_factor_gaps(
    tangent_vecs: Array, column_factors: Array, class_indices: Array
) -> SelectedFactorGaps | None:
    """Estimate the gaps in each fold, within the factors that the other folds select.

    `tangent_vecs` has shape [n_samples, n_coordinates] and is sorted by class. Return
    None if a default fit would use all factors, or if a class is too small.
    """
    n_samples = len(class_indices)
    sample_indices = np.arange(n_samples)
    select_with_weights = partial(
        select_factors, tangent_vecs, column_factors, class_indices
    )
    selected_factors = select_with_weights(np.ones(n_samples), sample_indices)
    if selected_factors is None or np.bincount(class_indices).min() < 2 * _N_FOLDS:
        return None

    fold_gaps = []
    for fold_index in range(_N_FOLDS):
        is_held_out = sample_indices % _N_FOLDS == fold_index
        training_weights = np.where(is_held_out, 0.0, 1.0)
        fold_factors = select_with_weights(
            training_weights, sample_indices, len(selected_factors)
        )
        is_selected_column = np.isin(column_factors, np.asarray(fold_factors))
        held_out_vecs = tangent_vecs[is_held_out][:, is_selected_column]
        n_columns = held_out_vecs.shape[1]
        squared_distances = euclidean_distances(held_out_vecs, squared=True) / n_columns
        class_sizes = np.bincount(class_indices[is_held_out]).tolist()
        distance_blocks = _split_by_class(squared_distances, class_sizes)
        fold_gaps.append(_estimate_hall_parameters(distance_blocks).squared_gaps)
    return SelectedFactorGaps(
        factors=selected_factors,
        squared_gaps=np.mean(fold_gaps, axis=0),
        errors=sem(fold_gaps),
    )
