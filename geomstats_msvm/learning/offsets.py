"""Offsets to the class scores: debiasing, and prior odds.

In high dimension, each training sample shifts the decision function along a noise
direction that no new sample shares. New samples therefore score lower than training
samples did, most of all in a class whose samples have a large influence: a small class
or one with a large variance. The debiasing offsets cancel that difference.

With very few samples, the estimate of that difference can exceed the whole gap between
the classes. So an offset never moves a boundary as far as a class's mean.
"""

from typing import Any

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.learning.classes import Subproblem, WeightedClasses
from geomstats_msvm.learning.point_sets import PointSet
from geomstats_msvm.numerics.solvers.hyperplanes import Hyperplanes
from geomstats_msvm.numerics.solvers.leave_one_out import WithinClassScatter

# The fraction of a class that is trimmed from each end of its mean self-influence.
_TRIM_FRACTION = 0.2
# A class with fewer degrees of freedom than this has no variance estimate.
_MIN_DEGREES_OF_FREEDOM = 1e-9


def estimate_boundary_shift(
    class_pair: Subproblem,
    scatter: WithinClassScatter,
    hyperplanes: Hyperplanes,
    C: float,
) -> float:
    """Estimate the distance to move a linear boundary towards the pair's first class.

    The normal is Σ ±αᵢ xᵢ with dual coefficients αᵢ. So sample i raises its own margin
    by its self-influence αᵢ rᵢ², where rᵢ is the norm of the part of xᵢ that the other
    samples do not explain. The shift equalises the classes' trimmed means of this.
    """
    labels = class_pair.margin_index.labels
    solution = hyperplanes.solution
    decisions = (2 * labels - 1) * solution.margins
    is_predicted_second = decisions > 0
    separates_samples = is_predicted_second.any() and not is_predicted_second.all()
    if not hyperplanes.weight_norm or not separates_samples:
        return 0.0

    dual_coefs = C * class_pair.margin_weights * solution.slopes
    # The loss resists a change of margin as a ridge penalty would, and near a margin
    # of 1 its second derivative is about equal to its slope.
    squared_residuals = scatter.compute_unexplained_squared_norms(1 / dual_coefs.mean())
    is_first = labels == 0
    is_second = labels == 1
    for is_member in (is_first, is_second):
        # A class of one sample has no residual, so it takes the other class's.
        if is_member.sum() == 1:
            squared_residuals[is_member] = np.median(squared_residuals[~is_member])

    self_influences = dual_coefs * squared_residuals
    weights = class_pair.weights
    first_mean = _compute_trimmed_mean(self_influences[is_first], weights[is_first])
    second_mean = _compute_trimmed_mean(self_influences[is_second], weights[is_second])
    decision_shift = (second_mean - first_mean) / 2

    # The shift moves the boundary towards this class.
    approached_class = is_first if decision_shift > 0 else is_second
    mean_margin = np.average(
        solution.margins[approached_class], weights=weights[approached_class]
    )
    max_shift = _compute_max_shift_fraction(len(labels)) * max(mean_margin, 0.0)
    return float(
        np.clip(decision_shift, -max_shift, max_shift) / hyperplanes.weight_norm
    )


def _compute_max_shift_fraction(n_samples: int | Array) -> Any:
    """Return the largest fraction of its way to a class's mean that a boundary moves.

    For n samples of equal variance in very many dimensions, the exact correction is at
    most 1 − 2/n of the way, which a class of one sample reaches. This limit is halfway
    between that and the class's mean.
    """
    return 1 - 1 / n_samples


def _compute_trimmed_mean(values: Array, weights: Array) -> float:
    """Return a weighted trimmed mean, with the largest weights capped.

    Without the cap, one heavy sample could span the trimmed fraction and still count.
    """
    cap_rank = int((1 - _TRIM_FRACTION) * (len(values) - 1))
    weights = np.minimum(weights, np.partition(weights, cap_rank)[cap_rank])
    order = np.argsort(values)
    quantiles = np.cumsum(weights[order]) / weights.sum()
    quantiles = np.clip(quantiles, _TRIM_FRACTION, 1 - _TRIM_FRACTION)
    trimmed_weights = np.diff(quantiles, prepend=_TRIM_FRACTION)
    return float(trimmed_weights @ values[order] / (1 - 2 * _TRIM_FRACTION))


def convert_shifts_to_offsets(
    boundary_shifts: Array,
    subproblems: list[Subproblem],
    pairwise_weight_norms: list[Array],
) -> Array:
    """Return the offsets that best move each boundary by its shift, in least squares.

    Parameters
    ----------
    boundary_shifts : ndarray, shape=[n_classes, n_classes]
        Entry [a, b] is the distance to move the boundary of a and b towards a.
    subproblems : list of Subproblem
    pairwise_weight_norms : list of square ndarray
        For each subproblem, the score difference per unit distance from the boundary
        of each two of its classes.

    Returns
    -------
    offsets : ndarray, shape=[n_scores]
    """
    offsets = []
    for subproblem, norms in zip(subproblems, pairwise_weight_norms, strict=True):
        score_shifts = subproblem.get_submatrix(boundary_shifts) * norms
        offsets.append(score_shifts.mean(axis=0))
    return np.concatenate(offsets)


def estimate_mean_squared_errors(class_variances: Array, mean_matrix: Array) -> Array:
    """Estimate the squared error of each class mean: its variance over its size.

    With normalised weights wᵢ, the rows of `mean_matrix`, the effective size is
    1 / Σ wᵢ². A class of one sample takes the pooled variance.
    """
    effective_sizes = 1 / np.einsum("an,an->a", mean_matrix, mean_matrix)
    degrees_of_freedom = effective_sizes - 1
    is_singleton = degrees_of_freedom < _MIN_DEGREES_OF_FREEDOM
    if is_singleton.all():
        return np.zeros(len(effective_sizes))
    sums_of_squares = class_variances * effective_sizes
    pooled_variance = sums_of_squares.sum() / degrees_of_freedom.sum()
    divisors = np.maximum(degrees_of_freedom, _MIN_DEGREES_OF_FREEDOM)
    variances = np.where(is_singleton, pooled_variance, sums_of_squares / divisors)
    return variances / effective_sizes


def limit_mean_offsets(
    offsets: Array, mean_squared_dists: Array, class_sizes: Array
) -> Array:
    """Lower a nearest-mean classifier's offsets until each mean is in its own class.

    The mean of class b is nearest to itself if oₐ − o_b < d²(Mₐ, M_b) for every a.

    Parameters
    ----------
    offsets : ndarray, shape=[n_classes]
    mean_squared_dists : ndarray, shape=[n_classes, n_classes]
    class_sizes : ndarray, shape=[n_classes]
    """
    pair_sizes = np.add.outer(class_sizes, class_sizes)
    max_differences = _compute_max_shift_fraction(pair_sizes) * mean_squared_dists
    # Lowering one offset can force another down, along a chain of at most all classes.
    for _ in range(len(offsets) - 1):
        offsets = (offsets + max_differences).min(axis=1)
    return offsets


def compute_prior_offsets(
    point_set: PointSet,
    classes: WeightedClasses,
    class_means: Array,
    mean_squared_dists: Array,
    priors: Array,
) -> Array:
    """Return the offsets 2 σ² log(prior) of a nearest-mean classifier.

    These are the Bayes offsets for Gaussian classes, where σ² is the pooled variance
    of the samples in the directions normal to the boundaries.
    """
    (subproblem,) = classes.subproblems
    margin_index = subproblem.margin_index
    operations = point_set.operations
    expected_margins = mean_squared_dists[
        margin_index.true_classes, margin_index.competing_classes
    ]
    scores = -operations.compute_cross_squared_distances(
        point_set.rows[subproblem.row_indices], class_means
    )
    residuals = margin_index.compute_margins(scores) - expected_margins
    weights = subproblem.weights[margin_index.sample_indices]
    variance = weights @ residuals**2 / (4 * weights @ expected_margins)
    return 2 * variance * np.log(priors)
