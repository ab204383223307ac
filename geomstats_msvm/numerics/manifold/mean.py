"""The Fréchet mean, to a tolerance relative to the sample's standard deviation."""

from typing import NamedTuple

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.numerics.blocks import map_blocks, split_range
from geomstats_msvm.numerics.manifold.geometry_kernels.base import (
    GeometryKernel,
    estimate_linear_error,
)
from geomstats_msvm.numerics.manifold.operations import Operations

# With fewer components in a block, the computation of the frames dominates the cost.
_MIN_COMPONENTS_PER_BLOCK = 256
# The secant estimate of the curvature, which is 1 in flat space, is clipped to these.
_MIN_CURVATURE = 0.2
_MAX_CURVATURE = 100.0
# An iteration stalls if its step is longer than this fraction of the shortest so far.
_STALL_RATIO = 0.9
# The iteration has reached rounding error after this many consecutive stalls, if ...
_N_STALLS_AT_ROUNDING = 3
# ... the step is at most this fraction of the standard deviation, or of 1 if larger.
_STALLED_STEP_RTOL = 1e-6
# A metric whose logs come from an inexact solver stalls at a larger step, and does not
# recover. The generic kernel stops after this many consecutive stalls.
_MAX_GENERIC_STALLS = 20


class MeanResult(NamedTuple):
    """The result of `compute_frechet_mean`."""

    #: The mean, as one row.
    row: Array
    #: The weighted mean of the squared distances from it.
    variance: float
    #: The largest number of iterations that a block of components needed.
    n_iter: int
    converged: bool
    #: For each batch, the variance of each component before the metric's weights.
    component_variances: list[Array]


class _ComponentMeans(NamedTuple):
    """The means of some components of one batch."""

    #: Shape [n_components, n_coords].
    coords: Array
    #: Shape [n_components].
    variances: Array
    n_iter: int
    converged: bool


def compute_frechet_mean(
    operations: Operations,
    rows: Array,
    weights: Array | None = None,
    tol: float = 1e-10,
    max_iter: int = 200,
    subset: Array | slice = slice(None),
    initial_row: Array | None = None,
) -> MeanResult:
    """Minimise the weighted mean of the squared distances to ``rows[subset]``.

    The mean of a product is the product of its components' means, so blocks of
    components are solved independently.

    Parameters
    ----------
    operations : Operations
    rows : ndarray, shape=[n_rows, n_columns]
    weights : ndarray, shape=[n_rows], optional
    tol : float
        The tolerated error of the mean, relative to the standard deviation.
    max_iter : int
    subset : ndarray or slice
        A mask, indices or a slice. The rows are selected block by block, which avoids
        a copy of the whole subset.
    initial_row : ndarray, shape=[n_columns], optional
        The starting point. By default it is the kernels' approximate mean.
    """
    if weights is None:
        weights = np.ones(len(rows))
    subset_weights = weights[subset]
    subset_weights = subset_weights / subset_weights.sum()

    has_initial_row = initial_row is not None
    if initial_row is None:
        mean_rows = operations.allocate_rows(1)
    else:
        mean_rows = initial_row[None].copy()

    batches = operations.component_batches
    batch_results = []
    for batch, point_coords, mean_coords in zip(
        batches,
        operations.split_by_batch(rows),
        operations.split_by_batch(mean_rows),
        strict=True,
    ):
        batch_result = _compute_batch_means(
            batch.kernel,
            point_coords,
            subset=subset,
            subset_weights=subset_weights,
            initial_coords=mean_coords[0] if has_initial_row else None,
            tol=tol,
            max_iter=max_iter,
        )
        mean_coords[0] = batch_result.coords
        batch_results.append(batch_result)

    variance = sum(
        np.dot(batch.weights, result.variances)
        for batch, result in zip(batches, batch_results, strict=True)
    )
    return MeanResult(
        row=mean_rows[0],
        variance=float(variance),
        n_iter=max(result.n_iter for result in batch_results),
        converged=all(result.converged for result in batch_results),
        component_variances=[result.variances for result in batch_results],
    )


def approximate_mean(operations: Operations, rows: Array) -> Array:
    """Return a row near the mean of `rows`, without iteration."""
    weights = np.full(len(rows), 1 / len(rows))
    mean_rows = operations.allocate_rows(1)
    for batch, point_coords, mean_coords in zip(
        operations.component_batches,
        operations.split_by_batch(rows),
        operations.split_by_batch(mean_rows),
        strict=True,
    ):
        mean_coords[0] = batch.kernel.approximate_mean(point_coords, weights)
    return mean_rows[0]


def _compute_batch_means(
    kernel: GeometryKernel,
    point_coords: Array,
    subset: Array | slice,
    subset_weights: Array,
    initial_coords: Array | None,
    tol: float,
    max_iter: int,
) -> _ComponentMeans:
    """Compute the means of one batch, in parallel over blocks of its components."""

    def solve_block(component_slice: slice) -> _ComponentMeans:
        block_coords = point_coords[:, component_slice][subset]
        if kernel.is_flat:
            return _compute_flat_means(kernel, block_coords, subset_weights)
        if initial_coords is None:
            mean_coords = kernel.approximate_mean(block_coords, subset_weights)
        else:
            mean_coords = initial_coords[component_slice]
        return _minimise_variance(
            kernel, block_coords, subset_weights, mean_coords, tol, max_iter
        )

    n_components = point_coords.shape[1]
    components_per_block = max(
        kernel.block_size // len(subset_weights), _MIN_COMPONENTS_PER_BLOCK
    )
    component_slices = split_range(n_components, components_per_block)
    block_results = map_blocks(solve_block, component_slices)
    return _ComponentMeans(
        coords=np.concatenate([result.coords for result in block_results]),
        variances=np.concatenate([result.variances for result in block_results]),
        n_iter=max(result.n_iter for result in block_results),
        converged=all(result.converged for result in block_results),
    )


def _compute_flat_means(
    kernel: GeometryKernel, point_coords: Array, weights: Array
) -> _ComponentMeans:
    """Compute the means for a flat kernel, whose approximate mean is exact."""
    mean_coords = kernel.approximate_mean(point_coords, weights)

    def sum_squared_distances(sample_slice: slice) -> Array:
        squared_distances = kernel.squared_dist(point_coords[sample_slice], mean_coords)
        return weights[sample_slice] @ squared_distances

    block_sums = kernel.map_sample_blocks(sum_squared_distances, point_coords)
    variances = np.sum(block_sums, axis=0)
    return _ComponentMeans(mean_coords, variances, n_iter=1, converged=True)


def _minimise_variance(
    kernel: GeometryKernel,
    point_coords: Array,
    weights: Array,
    mean_coords: Array,
    tol: float,
    max_iter: int,
) -> _ComponentMeans:
    """Minimise each component's variance, starting from `mean_coords`.

    The gradient of the variance is minus twice the mean log. The steps are Newton's if
    the kernel provides them. Otherwise they follow the mean log (Pennec, 2006), with
    the secant step length of Barzilai and Borwein (1988).

    `point_coords` has shape [n_samples, n_components, n_coords], and `weights` sum
    to 1.
    """

    def compute_inner_products(left_vecs: Array, right_vecs: Array) -> Array:
        return kernel.inner_product(left_vecs[None], right_vecs[None], frame)[0]

    tiny = np.finfo(float).tiny
    previous_coords = mean_coords
    # The decrease in each component's variance that the last step predicts.
    predicted_decreases = np.zeros(len(mean_coords))
    squared_step_norms = np.zeros(len(mean_coords))
    step_history = _StepHistory()

    for n_iter in range(1, max_iter + 1):
        frame = kernel.compute_frame(mean_coords)
        moments = kernel.compute_moments(point_coords, weights, frame, rtol=tol / 2)
        mean_logs = moments.mean_logs
        if moments.newton_steps is not None:
            steps = moments.newton_steps
        elif n_iter == 1:
            steps = mean_logs
        else:
            reverse_steps = kernel.log(previous_coords[None], frame)[0]
            reverse_slopes = compute_inner_products(mean_logs, reverse_steps)
            slope_changes = predicted_decreases + reverse_slopes + tiny
            curvatures = slope_changes / squared_step_norms
            curvatures = np.clip(curvatures, _MIN_CURVATURE, _MAX_CURVATURE)
            steps = mean_logs / curvatures[:, None]

        predicted_decreases = compute_inner_products(mean_logs, steps)
        squared_step_norms = np.abs(compute_inner_products(steps, steps)) + tiny
        previous_coords = mean_coords
        mean_coords = kernel.exp(steps[None], frame)[0]

        step_history.record_step(np.sqrt(squared_step_norms.sum()))
        sample_std = np.sqrt(abs(moments.variances.sum()))
        is_newton = moments.newton_steps is not None
        estimate_error = (
            kernel.estimate_newton_error if is_newton else estimate_linear_error
        )
        error = estimate_error(step_history.last_norm, step_history.contraction_rate)
        if error <= tol * sample_std or step_history.is_at_rounding_error(sample_std):
            variances = np.maximum(moments.variances - predicted_decreases, 0.0)
            return _ComponentMeans(mean_coords, variances, n_iter, converged=True)
        if step_history.n_stalls >= _MAX_GENERIC_STALLS and not kernel.is_orthonormal:
            break

    # The variances were evaluated before the last step, so that step is discarded.
    return _ComponentMeans(previous_coords, moments.variances, n_iter, converged=False)


class _StepHistory:
    """The norms of the steps so far, from which convergence is judged."""

    def __init__(self) -> None:
        #: The number of consecutive steps, up to the last, that stalled.
        self.n_stalls = 0
        self.last_norm = np.inf
        #: The ratio of the last norm to the one before, or 1 if that is smaller.
        self.contraction_rate = 1.0
        self._min_norm = np.inf
        self._is_first_step = True

    def record_step(self, step_norm: float) -> None:
        """Update the contraction rate and the count of stalls."""
        if not self._is_first_step:
            self.contraction_rate = min(step_norm / self.last_norm, 1.0)
        if step_norm > _STALL_RATIO * self._min_norm:
            self.n_stalls += 1
        else:
            self.n_stalls = 0
        self.last_norm = step_norm
        self._min_norm = min(step_norm, self._min_norm)
        self._is_first_step = False

    def is_at_rounding_error(self, sample_std: float) -> bool:
        """Return whether the steps are negligible and have stopped shrinking."""
        is_negligible = self.last_norm <= _STALLED_STEP_RTOL * max(sample_std, 1.0)
        return is_negligible and self.n_stalls >= _N_STALLS_AT_ROUNDING
