"""The geometry kernel of SPD matrices with the Bures-Wasserstein metric."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from geomstats.geometry.spd_matrices import SPDBuresWassersteinMetric

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.numerics.conjugate_gradients import solve_conjugate_gradients
from geomstats_msvm.numerics.manifold.component_batch import (
    ComponentBatch,
    make_single_batch,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.base import (
    Moments,
    dot,
    get_diagonals,
    sum_weighted,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.spd import (
    HessianBlock,
    SPDKernel,
    compose_symmetric,
)
from geomstats_msvm.numerics.manifold.registry import (
    get_shared_instance,
    register_builder,
)

# Above this condition number of Lᵀ X L, its square root keeps under 9 digits.
_MAX_CONDITION_NUMBER = 1e9
# A geodesic can reach singular matrices, which have no frame. So exp increases the
# diagonal by this fraction.
_DIAGONAL_JITTER = 1e-14
# Above this condition number of the base point, the Hessian keeps too few digits.
_MAX_NEWTON_CONDITION_NUMBER = 1e8
# Up to this Frobenius norm of S, the transport map I + S stays positive definite.
_MAX_NEWTON_MAP_NORM = 0.9
# The relative error of Newton's step is about this multiple of the norm of its S, so
# the linear system needs no more accurate solution, ...
_NEWTON_ERROR_RATIO = 0.01
# ... and never one with a smaller relative residual than this.
_MIN_NEWTON_RTOL = 1e-6


class _BuresWassersteinFrame(NamedTuple):
    """The eigendecomposition of each component's base point."""

    #: Shape [n_components, size, size].
    eigenvectors: Array
    #: The square roots of the eigenvalues, of shape [n_components, 1, size].
    sqrt_eigenvalues: Array
    #: The metric's scale for each entry of S in the eigenbasis.
    entry_scales: Array


class _Roots(NamedTuple):
    """The eigendecompositions of ``(Lᵀ X L)^½``, for points X and base points L Lᵀ."""

    #: Shape [n_samples, n_components, size].
    eigenvalues: Array
    eigenvectors: Array


class BuresWassersteinKernel(SPDKernel):
    """Covariances, with the optimal transport distance between their Gaussians.

    The transport map I + S takes the base point B to ``(I + S) B (I + S)``, at the
    squared distance ``tr(S B S)``. A tangent vector is S, with its entries in the
    eigenbasis of B rescaled so that its Frobenius norm is that distance. A frame holds
    the eigenvectors of B, with the square roots of the eigenvalues as an extra row.
    """

    has_parallel_transport = False

    def compute_frame(self, base_coords: Array) -> Array:
        svd = np.linalg.svd(np.linalg.cholesky(self._reshape_to_points(base_coords)))
        return np.concatenate([svd.U, svd.S[:, None]], axis=1)

    def _unpack_frame(self, frame: Array) -> _BuresWassersteinFrame:
        sqrt_eigenvalues = frame[:, -1:]
        eigenvalues = sqrt_eigenvalues**2
        return _BuresWassersteinFrame(
            eigenvectors=frame[:, :-1],
            sqrt_eigenvalues=sqrt_eigenvalues,
            entry_scales=np.sqrt((eigenvalues + eigenvalues.mT) / 2),
        )

    def _decompose_roots(
        self, point_coords: Array, base: _BuresWassersteinFrame
    ) -> _Roots:
        base_factors = base.eigenvectors * base.sqrt_eigenvalues
        return _decompose_roots(base_factors, self._reshape_to_points(point_coords))

    def _pack_from_eigenbasis(
        self, matrices: Array, base: _BuresWassersteinFrame
    ) -> Array:
        return self._pack_symmetric(base.eigenvectors @ matrices @ base.eigenvectors.mT)

    def log(self, point_coords: Array, frame: Array) -> Array:
        base = self._unpack_frame(frame)
        logs = _compute_eigenbasis_logs(self._decompose_roots(point_coords, base), base)
        return self._pack_from_eigenbasis(logs, base)

    def compute_moments(
        self, point_coords: Array, weights: Array, frame: Array, rtol: float
    ) -> Moments:
        """Also solve for Newton's step, with the eigenvectors computed for the logs."""
        base = self._unpack_frame(frame)

        def sum_block(sample_slice: slice) -> tuple[Moments, HessianBlock]:
            block_weights = weights[sample_slice]
            roots = self._decompose_roots(point_coords[sample_slice], base)
            logs = _compute_eigenbasis_logs(roots, base)
            flat_logs = self._flatten_matrices(logs)
            moments = Moments(
                mean_logs=sum_weighted(block_weights, logs),
                variances=block_weights @ dot(flat_logs, flat_logs),
            )
            return moments, _make_hessian_block(roots, block_weights)

        block_results = self.map_sample_blocks(sum_block, point_coords)
        block_moments, hessian_blocks = zip(*block_results, strict=True)
        mean_logs = np.sum([moments.mean_logs for moments in block_moments], axis=0)
        steps = self._solve_newton_steps(mean_logs, hessian_blocks, base)
        return Moments(
            mean_logs=self._pack_from_eigenbasis(mean_logs, base),
            variances=np.sum([moments.variances for moments in block_moments], axis=0),
            newton_steps=None
            if steps is None
            else self._pack_from_eigenbasis(steps, base),
        )

    def _solve_newton_steps(
        self,
        mean_logs: Array,
        hessian_blocks: Sequence[HessianBlock],
        base: _BuresWassersteinFrame,
    ) -> Array | None:
        """Return Newton's steps in the eigenbasis, or None if they are unreliable."""
        sqrt_eigenvalues = base.sqrt_eigenvalues
        sqrt_conditions = sqrt_eigenvalues[..., 0] / sqrt_eigenvalues[..., -1]
        if sqrt_conditions.max() ** 2 > _MAX_NEWTON_CONDITION_NUMBER:
            return None
        # A tangent vector times these is the change of the whitened base point.
        whitening_scales = (
            2 * base.entry_scales / (sqrt_eigenvalues * sqrt_eigenvalues.mT)
        )

        def apply_hessian(flat_vecs: Array) -> Array:
            changes = whitening_scales * self._reshape_to_points(flat_vecs)
            products = sum(block.multiply(changes) for block in hessian_blocks)
            return self._flatten_matrices(whitening_scales * products / 2)

        def compute_map_norms(tangent_matrices: Array) -> Array:
            return np.linalg.norm(tangent_matrices / base.entry_scales, axis=(-1, -2))

        flat_logs = self._flatten_matrices(mean_logs)
        rtols = _NEWTON_ERROR_RATIO * compute_map_norms(mean_logs) + _MIN_NEWTON_RTOL
        flat_steps = solve_conjugate_gradients(
            apply_hessian,
            flat_logs,
            squared_residual_tol=rtols**2 * dot(flat_logs, flat_logs),
        )
        steps = self._reshape_to_points(flat_steps)
        return steps if compute_map_norms(steps).max() <= _MAX_NEWTON_MAP_NORM else None

    def exp(self, tangent_vecs: Array, frame: Array) -> Array:
        base = self._unpack_frame(frame)
        eigenvectors = base.eigenvectors
        transport_maps = (
            eigenvectors.mT @ self._unpack_symmetric(tangent_vecs) @ eigenvectors
        )
        transport_maps /= base.entry_scales
        transport_maps += self._identity
        point_factors = eigenvectors @ (transport_maps * base.sqrt_eigenvalues)
        points = point_factors @ point_factors.mT
        points *= 1 + _DIAGONAL_JITTER * self._identity
        return self._flatten_matrices(points)

    def approximate_mean(self, point_coords: Array, weights: Array) -> Array:
        return sum_weighted(weights, point_coords)


def _compute_eigenbasis_logs(roots: _Roots, base: _BuresWassersteinFrame) -> Array:
    """Compute the logs as matrices in the base points' eigenbases."""
    # I + S is (Lᵀ X L)^½ divided by the square roots of the eigenvalues on both sides.
    # These steps reuse one array.
    logs = compose_symmetric(roots.eigenvalues, roots.eigenvectors)
    logs /= base.sqrt_eigenvalues * base.sqrt_eigenvalues.mT
    get_diagonals(logs)[...] -= 1
    logs *= base.entry_scales
    return logs


def _make_hessian_block(roots: _Roots, weights: Array) -> HessianBlock:
    """Compute the Hessians of the squared distances in the whitened base point.

    For eigenvalues σ and τ of a root, the Hessian has the eigenvalue σ τ / (σ + τ).
    """
    reciprocals = 1 / roots.eigenvalues
    entry_weights = weights[:, None, None, None] / (
        reciprocals[..., None] + reciprocals[..., None, :]
    )
    eigenvector_rows = np.ascontiguousarray(roots.eigenvectors.mT)
    return HessianBlock(roots.eigenvectors, eigenvector_rows, entry_weights)


def _decompose_roots(base_factors: Array, points: Array) -> _Roots:
    """Decompose ``(Lᵀ X L)^½`` for each component's factor L and each point X."""
    eigenvalues, eigenvectors = np.linalg.eigh(base_factors.mT @ points @ base_factors)
    is_inaccurate = eigenvalues[..., 0] * _MAX_CONDITION_NUMBER <= eigenvalues[..., -1]
    sqrt_eigenvalues = np.sqrt(np.abs(eigenvalues))
    if is_inaccurate.any():
        # The product of the factors has only the square root of the condition number.
        _, component_indices = is_inaccurate.nonzero()
        point_factors = np.linalg.cholesky(points[is_inaccurate])
        svd = np.linalg.svd(base_factors[component_indices].mT @ point_factors)
        eigenvectors[is_inaccurate] = svd.U
        sqrt_eigenvalues[is_inaccurate] = svd.S
    return _Roots(sqrt_eigenvalues, eigenvectors)


@register_builder(SPDBuresWassersteinMetric)
def _build_bures_wasserstein_batches(
    space: Space, metric: Space
) -> list[ComponentBatch]:
    return [make_single_batch(get_shared_instance(BuresWassersteinKernel, space.n))]
