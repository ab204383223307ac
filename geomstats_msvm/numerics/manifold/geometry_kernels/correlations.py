"""Correlation matrices: the affine quotient metric, and the log-scaled metric."""

from copy import copy

import geomstats.backend as gs
import numpy as np
from geomstats.geometry.full_rank_correlation_matrices import (
    FullRankCorrelationAffineQuotientMetric,
    LogScaledMetric,
)
from geomstats.geometry.spd_matrices import SPDAffineMetric
from scipy.special import exprel

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.numerics.conjugate_gradients import solve_conjugate_gradients
from geomstats_msvm.numerics.manifold.component_batch import (
    ComponentBatch,
    make_single_batch,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.base import GeometryKernel, dot
from geomstats_msvm.numerics.manifold.geometry_kernels.covariance_validation import (
    convert_to_correlations,
    validate_correlations,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.pullback import (
    build_pullback_batches,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.spd import (
    AffineSPDKernel,
    compose_symmetric,
)
from geomstats_msvm.numerics.manifold.registry import (
    get_shared_instance,
    register_builder,
)

# Newton's method stops at this squared step, which is about the error that remains.
_SQUARED_STEP_TOL = 1e-11
# It usually needs under ten iterations.
_MAX_NEWTON_ITER = 1000
# A step is too long if it increases the squared distance by more than this fraction.
_DISTANCE_INCREASE_RTOL = 1e-6
# Newton's system is solved to a squared residual of this multiple of the squared norm
# of the gradient. Once that is below 1, the multiple shrinks in proportion to it, ...
_FORCING_FACTOR = 0.01
# ... but by at most this factor.
_MIN_FORCING_REDUCTION = 1e-8


class AffineQuotientKernel(AffineSPDKernel):
    """Correlation matrices, as SPD matrices up to the scale of each channel.

    The log of X is the affine-invariant log of the ``D X D`` that is nearest to the
    base point, over positive diagonal matrices D. So a tangent vector has more
    coordinates than the space has dimensions.
    """

    has_parallel_transport = False
    # The shortcuts of the SPD kernel would ignore D.
    compute_moments = GeometryKernel.compute_moments
    squared_dist = GeometryKernel.squared_dist

    def encode_points(self, points: Array, input_eps: float) -> Array:
        return self._flatten_matrices(validate_correlations(points, input_eps))

    def log(self, point_coords: Array, frame: Array) -> Array:
        """Solve for log D by Newton's method, halving any step that is too long."""
        n_samples, n_components = point_coords.shape[:2]
        n_channels = self.point_shape[0]
        points = point_coords.reshape(-1, n_channels, n_channels)
        point_frames = np.tile(frame, (n_samples, 1, 1, 1))
        preconditioners = np.tile(
            self._compute_preconditioners(frame), (n_samples, 1, 1)
        )

        n_points = len(points)
        log_scales = np.zeros((n_points, n_channels))
        steps = np.zeros((n_points, n_channels))
        best_squared_dists = np.full(n_points, np.inf)
        matrix_logs = np.empty_like(points)
        active_indices = np.arange(n_points)
        for _ in range(_MAX_NEWTON_ITER):
            log_eigenvalues, eigenvectors = self._decompose_rescaled(
                points[active_indices],
                log_scales[active_indices] + steps[active_indices],
                point_frames[active_indices],
            )
            max_squared_dists = (
                best_squared_dists[active_indices] * (1 + _DISTANCE_INCREASE_RTOL)
                + _SQUARED_STEP_TOL
            )
            is_accepted = dot(log_eigenvalues, log_eigenvalues) <= max_squared_dists
            steps[active_indices[~is_accepted]] /= 2

            accepted_indices = active_indices[is_accepted]
            log_eigenvalues = log_eigenvalues[is_accepted]
            eigenvectors = eigenvectors[is_accepted]
            log_scales[accepted_indices] += steps[accepted_indices]
            best_squared_dists[accepted_indices] = dot(log_eigenvalues, log_eigenvalues)
            steps[accepted_indices], log_changes = _solve_newton_step(
                log_eigenvalues,
                eigenvectors,
                point_frames[accepted_indices],
                preconditioners[accepted_indices],
            )
            # Apply the new step to first order, which saves the last decomposition.
            matrix_logs[accepted_indices] = (
                compose_symmetric(log_eigenvalues, eigenvectors)
                + eigenvectors @ log_changes @ eigenvectors.mT
            )

            is_converged = (log_changes**2).sum(axis=(1, 2)) < _SQUARED_STEP_TOL
            active_indices = np.setdiff1d(
                active_indices, accepted_indices[is_converged]
            )
            if not len(active_indices):
                tangent_vecs = self._pack_symmetric(matrix_logs)
                return tangent_vecs.reshape(n_samples, n_components, -1)
        raise FloatingPointError(
            "The log of some correlation matrices did not converge, since they are "
            "nearly singular. Use a shrinkage estimate such as sklearn.covariance.oas."
        )

    def _compute_preconditioners(self, frame: Array) -> Array:
        """Compute the inverse Cholesky factor of the Hessian at each base point."""
        base_factors, inverse_factors = frame.swapaxes(0, 1)
        base_points = base_factors @ base_factors.mT
        base_precisions = inverse_factors.mT @ inverse_factors
        hessians = self._identity + base_points * base_precisions
        return np.linalg.inv(np.linalg.cholesky(hessians))

    def _decompose_rescaled(
        self, points: Array, log_scales: Array, point_frames: Array
    ) -> tuple[Array, Array]:
        """Return the log eigenvalues and the eigenvectors of each whitened D X D."""
        scales = np.exp(log_scales)[..., None]
        rescaled_coords = self._flatten_matrices(points * scales * scales.mT)
        log_eigenvalues, eigenvectors = self._decompose_logs(
            rescaled_coords[None], point_frames
        )
        return log_eigenvalues[0], eigenvectors[0]

    def _normalise_diagonal(self, point_coords: Array) -> Array:
        correlations = convert_to_correlations(self._reshape_to_points(point_coords))
        return self._flatten_matrices(correlations)

    def exp(self, tangent_vecs: Array, frame: Array) -> Array:
        return self._normalise_diagonal(super().exp(tangent_vecs, frame))

    def approximate_mean(self, point_coords: Array, weights: Array) -> Array:
        return self._normalise_diagonal(super().approximate_mean(point_coords, weights))


def _solve_newton_step(
    log_eigenvalues: Array, eigenvectors: Array, frames: Array, preconditioners: Array
) -> tuple[Array, Array]:
    """Solve for Newton's step in log D, by preconditioned conjugate gradients.

    The first axis of every argument runs over the points.

    Returns
    -------
    steps : ndarray, shape=[n_points, n]
    log_changes : ndarray, shape=[n_points, n, n]
        The first-order change of the matrix log, in its eigenbasis.
    """
    primal_basis = frames[:, 0] @ eigenvectors
    dual_basis = frames[:, 1].mT @ eigenvectors
    # The divided differences of the logarithm, times the eigenvalues.
    log_derivatives = 1 / exprel(log_eigenvalues[..., None] - log_eigenvalues[:, None])

    def differentiate_log(preconditioned_steps: Array) -> Array:
        scale_steps = preconditioners.mT @ preconditioned_steps[..., None]
        half_changes = log_derivatives * (dual_basis.mT @ (scale_steps * primal_basis))
        return half_changes + half_changes.mT

    def apply_hessian(preconditioned_steps: Array) -> Array:
        log_changes = differentiate_log(preconditioned_steps)
        gradient_changes = np.vecdot(primal_basis @ log_changes, dual_basis)
        return np.vecdot(preconditioners, gradient_changes[:, None])

    scale_gradients = np.vecdot(primal_basis * dual_basis, log_eigenvalues[:, None])
    gradients = np.vecdot(preconditioners, scale_gradients[:, None])
    squared_norms = dot(gradients, gradients)
    forcing_reductions = np.clip(squared_norms, _MIN_FORCING_REDUCTION, 1)
    steps = solve_conjugate_gradients(
        apply_hessian,
        gradients,
        squared_residual_tol=_FORCING_FACTOR * squared_norms * forcing_reductions,
    )

    # Far from the base point the Hessian may be indefinite. So orient each step as a
    # descent direction, and change no scale by more than a factor of e.
    steps *= -np.sign(dot(steps, gradients))[:, None]
    max_scale_steps = np.abs(steps[:, None] @ preconditioners).max(axis=-1)
    steps /= np.maximum(max_scale_steps, 1)
    return (steps[:, None] @ preconditioners)[:, 0], differentiate_log(steps)


@register_builder(FullRankCorrelationAffineQuotientMetric)
def _build_affine_quotient_batches(space: Space, metric: Space) -> list[ComponentBatch]:
    if type(metric._total_space.metric) is not SPDAffineMetric:
        return []
    return [make_single_batch(get_shared_instance(AffineQuotientKernel, space.n))]


def _find_unit_sum_scaling(matrices: Array) -> Array:
    """Find the diagonal D > 0 for which each row of ``D C D`` sums to 1.

    The solver is Newton's method, damped by the Newton decrement. `matrices` has shape
    [..., n, n], and the result is a backend array of shape [..., n].
    """
    matrices = np.asarray(matrices)
    n_channels = matrices.shape[-1]
    scales = np.ones_like(matrices[..., :1])
    scales *= np.sqrt(n_channels / matrices.sum(axis=(-1, -2), keepdims=True))
    for _ in range(_MAX_NEWTON_ITER):
        scaled_matrices = matrices * scales * scales.mT
        residuals = scaled_matrices.sum(axis=-1, keepdims=True) - 1
        relative_steps = np.linalg.solve(
            scaled_matrices + np.eye(n_channels), residuals
        )
        newton_decrements = np.sqrt(np.abs(relative_steps.mT @ residuals))
        scales *= 1 - relative_steps / (1 + newton_decrements)
        if np.abs(relative_steps).max() ** 2 < _SQUARED_STEP_TOL:
            break
    return gs.from_numpy(scales[..., 0])


@register_builder(LogScaledMetric)
def _build_log_scaled_batches(space: Space, metric: Space) -> list[ComponentBatch]:
    # geomstats' undamped Newton solver often converges to negative scales, which belong
    # to another matrix. Replace it in a copy of the metric.
    patched_metric = copy(metric)
    patched_metric.diffeo = copy(metric.diffeo)
    patched_metric.diffeo.unique_diag_mat = _find_unit_sum_scaling
    return build_pullback_batches(space, patched_metric)
