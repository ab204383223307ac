"""Select the few factors (voxels, atoms, landmarks, columns) in which classes differ.

Factors are ranked by their ratio of between-class to within-class variance. If the top
ratios are outliers among the rest, inner cross-validation decides how many to keep.
Where that is too slow, a multiple of the number of outliers is kept.
"""

from typing import Self

import numpy as np
from scipy.special import betainc, chdtrc, chdtri, ndtr

from geomstats_msvm._typing import Array
from geomstats_msvm.design.folds import assign_folds
from geomstats_msvm.learning.classes import make_class_mean_matrix
from geomstats_msvm.numerics.blocks import map_blocks, split_range
from geomstats_msvm.numerics.span import compute_gram_matrix
from geomstats_msvm.numerics.strays import subsample_by_rank

# This fraction of the median within-class variance is added to each factor's, so that
# a nearly constant factor cannot rank first.
_VARIANCE_FLOOR_FRACTION = 0.1
# Power iteration converges quickly whenever the shared variation is large.
_N_POWER_ITERATIONS = 2
# The ratios are computed in blocks of so many entries, which stay in the CPU cache.
_BLOCK_ENTRIES = 2**18
# With many rows, narrower blocks would waste the cache lines.
_MIN_BLOCK_COLUMNS = 256
# The significance level at which the top ratios count as outliers among the rest.
_SIGNIFICANCE_LEVEL = 0.02
# The degrees of freedom over which the null distribution of the ratios is fitted.
_DEGREES_OF_FREEDOM_GRID = np.geomspace(1, 300, 30)
# The edge of a lesion is less significant than its core, so without cross-validation
# this multiple of the significant factors is kept.
_UNVALIDATED_MULTIPLE = 4
# Each candidate number of factors is the previous one divided by this.
_CANDIDATE_RATIO = 4
# A subset must lower the cross-validated error rate by more than this.
_MIN_ERROR_REDUCTION = 0.01
# The ridge of the cross-validated discriminant, relative to the mean squared norm.
_RELATIVE_RIDGE = 0.3
# This many samples suffice to compare the candidates; more are subsampled.
_MAX_VALIDATION_SAMPLES = 100
# The number of inner folds, which is halved if there are more samples than that.
_N_FOLDS = 10
# Added to a scale, so that zero can be a divisor.
_TINY = 1e-300


class FactorRanking:
    """Each factor's between-class sum of squares over its within-class one.

    Parameters
    ----------
    coordinates : ndarray, shape=[n_rows, n_columns]
        Tangent coordinates.
    column_factors : ndarray of int, shape=[n_columns]
        The factor of each column.
    labels : ndarray of int, shape=[n_rows]
        The classes within which the variation shared by all factors is estimated.
    weights : ndarray, shape=[n_rows]
    single_precision : bool
        Whether to store the coordinates as float32, which halves the time of each
        ranking of a large image.
    """

    def __init__(
        self,
        coordinates: Array,
        column_factors: Array,
        labels: Array,
        weights: Array,
        *,
        single_precision: bool = False,
    ) -> None:
        self.column_factors = column_factors
        self.weights = weights
        self._max_factor_dim = np.bincount(column_factors).max()
        if column_factors.max() > len(labels):
            coordinates = self._remove_shared_variation(coordinates, labels)
        if single_precision:
            # The ratios have no unit, and at this scale no square overflows.
            scale = max(coordinates.max(), -coordinates.min()) or 1.0
            scaled = np.empty(coordinates.shape, dtype=np.float32)
            coordinates = np.divide(coordinates, scale, out=scaled)
        self._coordinates = coordinates
        self._sums_of_squares = _sum_column_squares(coordinates, weights)

    @classmethod
    def from_unlabelled(cls, coordinates: Array, column_factors: Array) -> Self:
        """Preprocess without labels, so that one ranking serves every permutation.

        The coordinates must be centred.
        """
        n_rows = len(coordinates)
        return cls(
            coordinates,
            column_factors,
            labels=np.zeros(n_rows, int),
            weights=np.ones(n_rows),
            single_precision=True,
        )

    def _remove_shared_variation(self, coordinates: Array, labels: Array) -> Array:
        """Project out the first principal axis of the standardised class residuals.

        An example is each subject's overall intensity, whose chance imbalance between
        the classes would mask a lesion. The axis comes from power iteration.
        """
        class_means = make_class_mean_matrix(labels, self.weights) @ coordinates
        residuals = class_means[labels]
        np.subtract(coordinates, residuals, out=residuals)
        within_squares = _sum_column_squares(residuals, self.weights)
        precisions = 1 / self._sum_by_factor_with_floor(within_squares)
        precisions = precisions[self.column_factors]

        squared_norms = np.vecdot(residuals, residuals) * (self.weights > 0)
        axis = residuals[np.argmax(squared_norms)]
        for _ in range(_N_POWER_ITERATIONS):
            projections = residuals @ (precisions * axis)
            axis = (self.weights * projections) @ residuals
            axis /= np.sqrt(precisions @ axis**2) or 1.0
        # Reuse the memory of the residuals, which are as large as the data.
        shared = np.outer(coordinates @ (precisions * axis), axis, out=residuals)
        return np.subtract(coordinates, shared, out=shared)

    def _sum_by_factor_with_floor(self, column_squares: Array) -> Array:
        factor_squares = np.maximum(np.bincount(self.column_factors, column_squares), 0)
        typical_square = np.median(factor_squares) or factor_squares.mean() or 1.0
        return factor_squares + _VARIANCE_FLOOR_FRACTION * typical_square

    def compute_ratios(self, labels: Array, is_held_out: Array) -> Array:
        """Return the ratios, of shape [n_factors], among the rows not held out."""
        training_weights = self.weights * ~is_held_out
        dtype = self._coordinates.dtype
        class_sizes = np.bincount(labels, training_weights).astype(dtype)
        mean_matrix = make_class_mean_matrix(labels, training_weights).astype(dtype)
        held_out_weights = self.weights[is_held_out].astype(dtype)
        # For two classes in float32, two vector products take half the time of matmul.
        is_thin = dtype == np.float32 and len(class_sizes) == 2
        multiply = np.vecmat if is_thin else np.matmul

        n_rows, n_columns = self._coordinates.shape
        within_squares = np.empty(n_columns)
        between_squares = np.empty(n_columns)
        block_length = max(_BLOCK_ENTRIES // n_rows, _MIN_BLOCK_COLUMNS)
        for block in split_range(n_columns, block_length):
            columns = self._coordinates[:, block]
            class_means = multiply(mean_matrix, columns)
            held_out_squares = held_out_weights @ columns[is_held_out] ** 2
            training_squares = self._sums_of_squares[block] - held_out_squares
            within_squares[block] = training_squares - class_sizes @ class_means**2
            class_means -= class_sizes @ class_means / class_sizes.sum()
            between_squares[block] = class_sizes @ class_means**2
        factor_between_squares = np.bincount(self.column_factors, between_squares)
        return factor_between_squares / self._sum_by_factor_with_floor(within_squares)

    def count_significant_factors(self, ratios: Array, n_classes: int) -> int:
        """Count the ratios that are too large for a chi-square fitted to the others.

        The chi-square matches the upper 20% and 60% quantiles of log(1 + ratio). Its
        degrees of freedom are at most those of the largest factor, and its mean is at
        least the ratio expected by chance. The count is 1 if the top ratios are
        significant together, but none is at the false discovery rate.
        """
        statistics = np.sort(np.log1p(ratios[ratios > 0]))[::-1]
        n_factors = len(statistics)
        top_ranks = np.arange(1, n_factors // 5 + 1)
        if not len(top_ranks):
            return 0

        n_contrasts = n_classes - 1
        upper_quantile = statistics[n_factors // 5]
        lower_quantile = statistics[3 * n_factors // 5]
        grid = _DEGREES_OF_FREEDOM_GRID
        quantile_ratios = chdtri(grid, 0.6) / chdtri(grid, 0.2)
        fitted_dof = np.interp(lower_quantile / upper_quantile, quantile_ratios, grid)
        dof = min(fitted_dof, n_contrasts * self._max_factor_dim)
        chance_ratio = n_contrasts / np.count_nonzero(self.weights)
        scale = max(upper_quantile / chdtri(dof, 0.2), np.log1p(chance_ratio) / dof)

        p_values = chdtrc(dof, statistics[top_ranks - 1] / scale)
        # Under the null hypothesis, the k-th smallest p-value has a beta distribution.
        # Its CDF is slow to evaluate, and can be small only below its mean.
        is_below_mean = p_values * n_factors < top_ranks
        ranks = top_ranks[is_below_mean]
        order_p_values = betainc(ranks, n_factors - ranks + 1, p_values[is_below_mean])
        if order_p_values.min(initial=1.0) >= _SIGNIFICANCE_LEVEL:
            return 0
        is_discovery = p_values * n_factors < _SIGNIFICANCE_LEVEL * top_ranks
        return int(top_ranks[is_discovery].max(initial=1))


def _sum_column_squares(values: Array, weights: Array) -> Array:
    return np.einsum("i,ij,ij->j", weights, values, values)


def select_factors(
    coordinates: Array,
    column_factors: Array,
    labels: Array,
    weights: Array,
    sampling_units: Array,
    n_selected: int | None = None,
) -> Array | None:
    """Return the sorted indices of the best factors, or None to keep them all.

    Parameters
    ----------
    coordinates, column_factors, labels, weights
        As in `FactorRanking`.
    sampling_units : ndarray of int, shape=[n_rows]
        The rows of one sampling unit are held out together.
    n_selected : int, optional
        The number of factors to keep. By default, cross-validation decides.
    """
    if not column_factors.any():
        return None
    ranking = FactorRanking(coordinates, column_factors, labels, weights)
    ratios = ranking.compute_ratios(labels, is_held_out=np.zeros(len(labels), bool))
    if n_selected is None:
        n_significant = ranking.count_significant_factors(ratios, labels.max() + 1)
        if not n_significant:
            return None
        n_validated = _cross_validate_factor_count(
            coordinates, ranking, labels, sampling_units, n_factors=len(ratios)
        )
        if n_validated is None:
            return None
        n_selected = max(n_validated, n_significant)
    return _get_top_factors(ratios, n_selected)


def select_factors_without_validation(
    ranking: FactorRanking, labels: Array, is_held_out: Array
) -> Array | None:
    """Select as `select_factors` does, but skip its inner cross-validation.

    This is fast enough to repeat on images for thousands of permutations. Only the
    labels of the rows that are not held out are used.
    """
    ratios = ranking.compute_ratios(labels, is_held_out)
    n_significant = ranking.count_significant_factors(ratios, labels.max() + 1)
    if not n_significant:
        return None
    return _get_top_factors(ratios, _UNVALIDATED_MULTIPLE * n_significant)


def _get_top_factors(ratios: Array, n_selected: int) -> Array | None:
    """Return the sorted indices of the largest ratios; a tie goes to the first."""
    if n_selected >= len(ratios):
        return None
    threshold = np.partition(ratios, -n_selected)[-n_selected]
    candidates = np.flatnonzero(ratios >= threshold)
    order = np.argsort(-ratios[candidates], kind="stable")
    return np.sort(candidates[order[:n_selected]])


def _cross_validate_factor_count(
    coordinates: Array,
    ranking: FactorRanking,
    labels: Array,
    sampling_units: Array,
    n_factors: int,
) -> int | None:
    """Return how many factors to keep, or None unless fewer than all are better."""
    is_used = ranking.weights > 0
    # Sorting by norm makes the subsample and the folds independent of the row order.
    sort_keys = np.vecdot(coordinates, coordinates)
    row_indices = _subsample_classes(labels, is_used, sort_keys)
    n_folds = _N_FOLDS // 2 if len(labels) > _MAX_VALIDATION_SAMPLES else _N_FOLDS
    folds = np.full(len(labels), -1)
    folds[is_used] = assign_folds(
        sampling_units[is_used], labels[is_used], sort_keys[is_used], n_folds
    )
    subsample_labels = labels[row_indices]
    subsample_folds = folds[row_indices]
    for label in np.unique(labels):
        # A class that lies in a single fold cannot be both trained on and held out.
        if np.ptp(subsample_folds[subsample_labels == label]) == 0:
            return None

    exponents = np.arange(np.log(n_factors * 2) // np.log(_CANDIDATE_RATIO) + 1)
    candidate_counts = np.maximum(n_factors // _CANDIDATE_RATIO**exponents, 1)
    is_subsampled = len(row_indices) < len(labels)
    subsample = coordinates[row_indices] if is_subsampled else coordinates
    full_gram = compute_gram_matrix(subsample)
    margins = np.empty((len(candidate_counts), len(row_indices)))

    def evaluate_fold(fold: int) -> None:
        ratios = ranking.compute_ratios(labels, is_held_out=folds == fold)
        subset_grams = _compute_subset_grams(
            subsample, ranking.column_factors, ratios, candidate_counts
        )
        grams = np.concatenate([full_gram[None], subset_grams])
        is_held_out = subsample_folds == fold
        margins[:, is_held_out] = _compute_held_out_margins(
            grams, subsample_labels, is_held_out
        )

    map_blocks(evaluate_fold, np.unique(subsample_folds).tolist())
    return _average_candidate_counts(candidate_counts, margins, subsample_labels)


def _subsample_classes(labels: Array, is_used: Array, sort_keys: Array) -> Array:
    """Return the sorted indices of a subsample with a size limit for each class."""
    n_classes = labels.max() + 1
    max_class_size = max(_MAX_VALIDATION_SAMPLES // n_classes, _N_FOLDS)
    class_indices = [
        subsample_by_rank(sort_keys, is_used & (labels == label), max_class_size)
        for label in range(n_classes)
    ]
    return np.sort(np.concatenate(class_indices))


def _compute_subset_grams(
    coordinates: Array, column_factors: Array, ratios: Array, candidate_counts: Array
) -> Array:
    """Return the Gram matrix of the top factors for each of ``candidate_counts[1:]``.

    The subsets are nested, so each matrix is the next smaller one plus an increment.
    """
    factor_ranks = np.argsort(-ratios, kind="stable").argsort()
    factor_increments = np.searchsorted(candidate_counts[::-1], factor_ranks, "right")
    column_increments = factor_increments[column_factors]
    increment_grams = []
    for increment in range(len(candidate_counts) - 1):
        columns = coordinates[:, column_increments == increment]
        increment_grams.append(columns @ columns.T)
    return np.cumsum(increment_grams, axis=0)[::-1]


def _average_candidate_counts(
    candidate_counts: Array, margins: Array, labels: Array
) -> int | None:
    """Return the geometric mean of the subset sizes, weighted by their evidence.

    `margins` has shape [n_candidates, n_rows]; the first candidate is all the factors.
    The result is None unless the subsets have a lower smoothed, balanced error rate.
    """
    class_sizes = np.bincount(labels)
    balanced_weights = 1 / (len(class_sizes) * class_sizes[labels])
    margin_stds = margins.std(axis=1, keepdims=True) + _TINY
    smoothed_errors = ndtr(-2 * margins / margin_stds)
    full_error = smoothed_errors[0] @ balanced_weights
    subset_errors = smoothed_errors[1:] @ balanced_weights

    temperature = 2 * balanced_weights @ balanced_weights
    evidence = np.exp((subset_errors.min() - subset_errors) / temperature)
    evidence /= evidence.sum()
    if full_error - evidence @ subset_errors <= _MIN_ERROR_REDUCTION:
        return None
    return round(np.exp(evidence @ np.log(candidate_counts[1:])))


def _compute_held_out_margins(grams: Array, labels: Array, is_held_out: Array) -> Array:
    """Return the held-out rows' margins under a kernel ridge discriminant.

    `grams` has shape [n_candidates, n_rows, n_rows], and the result has shape
    [n_candidates, n_held_out]. A margin is a row's smallest signed distance to the
    boundaries between its class and the others.
    """
    is_training = ~is_held_out
    n_training = int(is_training.sum())
    targets = make_class_mean_matrix(labels[is_training], np.ones(n_training)).T

    # Centre the inner products on the training mean, and solve the ridge regression.
    cross_grams = grams[:, :, is_training]
    cross_grams -= cross_grams[:, is_training].mean(axis=1, keepdims=True)
    cross_grams -= cross_grams.mean(axis=2, keepdims=True)
    training_grams = cross_grams[:, is_training]
    traces = np.einsum("sii->s", training_grams)
    ridges = _RELATIVE_RIDGE * traces / n_training + _TINY
    systems = training_grams + ridges[:, None, None] * np.eye(n_training)
    dual_coefs = np.linalg.solve(systems, targets)
    scores = cross_grams @ dual_coefs
    training_scores = scores[:, is_training]

    # Put each pair's boundary midway between its class means. With plain argmax, a
    # class that lies between two others would never be predicted.
    mean_score_leads = _subtract_from_diagonal(targets.T @ training_scores)
    thresholds = (mean_score_leads - mean_score_leads.mT) / 2
    normal_terms = _subtract_from_diagonal(dual_coefs.mT @ training_scores)
    normal_norms = np.sqrt(np.abs(normal_terms + normal_terms.mT)) + _TINY

    true_labels = labels[is_held_out]
    is_true_class = np.eye(targets.shape[1], dtype=bool)[true_labels]
    held_out_scores = scores[:, is_held_out]
    score_differences = held_out_scores[:, is_true_class, None] - held_out_scores
    score_differences -= thresholds[:, true_labels]
    distances = score_differences / normal_norms[:, true_labels]
    return np.where(is_true_class, np.inf, distances).min(axis=2)


def _subtract_from_diagonal(matrices: Array) -> Array:
    """Return ``M[a, a] - M[a, b]`` for each matrix M of a stack."""
    return np.einsum("skk->sk", matrices)[..., None] - matrices
