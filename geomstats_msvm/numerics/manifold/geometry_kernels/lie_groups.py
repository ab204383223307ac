"""The geometry kernel of matrix Lie groups with a left- or right-invariant metric."""

from contextlib import suppress

import geomstats.backend as gs
import numpy as np
from geomstats.geometry import invariant_metric
from geomstats.geometry.positive_lower_triangular_matrices import (
    InvariantPositiveLowerTriangularMatricesMetric,
)
from scipy.sparse import csr_array

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.numerics.manifold.component_batch import (
    ComponentBatch,
    make_single_batch,
)
from geomstats_msvm.numerics.manifold.geodesic_solver import make_no_geodesic_error
from geomstats_msvm.numerics.manifold.geometry_kernels.base import (
    Parametrisation,
    flatten_components,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.generic import (
    GenericKernel,
    make_generic_kernel,
    make_indefinite_metric_error,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.shooting import ShootingKernel
from geomstats_msvm.numerics.manifold.registry import register_builder

# After two square roots, the Cayley transform has a half turn's angle to 6%.
_N_SQUARE_ROOTS = 2
# A square root is iterated until its relative error is below this.
_SQUARE_ROOT_RTOL = 1e-13
_MAX_SQUARE_ROOT_ITER = 60


class InvariantKernel(ShootingKernel):
    """A group of matrices with a left-invariant metric.

    A geodesic g has the velocity ``g ξ``, with ξ in the Lie algebra. It satisfies the
    Euler-Poincaré equation, ``⟨ξ′, η⟩ = ⟨ξ, [ξ, η]⟩`` for every η. A tangent vector is
    ξ in `algebra_basis`, which is orthonormal and has shape [dim, size, size]. A frame
    is the base point.
    """

    def __init__(self, algebra_basis: Array) -> None:
        dim, size, _ = algebra_basis.shape
        super().__init__(dim, point_shape=(size, size))
        basis_rows = algebra_basis.reshape(dim, -1)
        dual_rows = np.linalg.solve(basis_rows @ basis_rows.T, basis_rows)
        # A large algebra's basis has only one or two nonzero entries in each matrix.
        self._basis_rows = csr_array(basis_rows)
        self._dual_rows = csr_array(dual_rows)
        self._basis_and_dual_columns = csr_array(np.hstack([basis_rows, dual_rows]).T)
        self._identity = np.eye(size)

    def encode_points(self, points: Array, input_eps: float) -> Array:
        return flatten_components(points)

    def _make_initial_states(self, tangent_vecs: Array, frames: Array) -> Array:
        # Starting at the identity makes the integrator's error independent of units.
        identities = np.broadcast_to(self._identity.ravel(), frames.shape)
        return np.concatenate([identities, tangent_vecs], axis=1)

    def _shoot_geodesics(self, tangent_vecs: Array, frames: Array, tol: float) -> Array:
        motions = super()._shoot_geodesics(tangent_vecs, frames, tol)
        end_points = self._reshape_to_points(frames) @ self._reshape_to_points(motions)
        return end_points.reshape(frames.shape)

    def _differentiate_states(self, states: Array) -> Array:
        points = self._reshape_to_points(states[:, : self.n_coords])
        entries = (self._basis_and_dual_columns @ states[:, self.n_coords :].T).T
        matrices = np.ascontiguousarray(entries).reshape(-1, 2, *self.point_shape)
        # The Frobenius product of the momentum with η is ⟨ξ, η⟩.
        velocities, momenta = matrices[:, 0], matrices[:, 1]
        torques = velocities.mT @ momenta - momenta @ velocities.mT
        accelerations = (self._basis_rows @ torques.reshape(-1, self.n_coords).T).T
        point_rates = (points @ velocities).reshape(-1, self.n_coords)
        return np.concatenate([point_rates, accelerations], axis=1)

    def _approximate_logs(self, point_coords: Array, frames: Array) -> Array:
        """Approximate the group's logarithm, by square roots and a Cayley transform."""
        roots = np.linalg.solve(
            self._reshape_to_points(frames), self._reshape_to_points(point_coords)
        )
        for _ in range(_N_SQUARE_ROOTS):
            roots = _compute_square_roots(roots)
        half_logs = np.linalg.solve(roots + self._identity, roots - self._identity)
        logs = 2 ** (_N_SQUARE_ROOTS + 1) * half_logs.reshape(-1, self.n_coords)
        return (self._dual_rows @ logs.T).T

    def _compute_residuals(
        self, end_coords: Array, target_coords: Array, frames: Array
    ) -> Array:
        """Take the logs at the targets, which stay continuous near a half turn."""
        return self._approximate_logs(end_coords, target_coords)


def _compute_square_roots(matrices: Array) -> Array:
    """Compute principal square roots, by the iteration of Denman and Beavers."""
    identity = np.eye(matrices.shape[-1])
    roots = matrices
    # Each of these is the square of the root so far, divided by the matrix.
    ratios = matrices
    # A matrix with a negative eigenvalue has no such root.
    with suppress(np.linalg.LinAlgError):
        for _ in range(_MAX_SQUARE_ROOT_ITER):
            if np.abs(ratios - identity).max() <= _SQUARE_ROOT_RTOL:
                return roots
            inverse_ratios = np.linalg.inv(ratios)
            roots = roots @ (identity + inverse_ratios) / 2
            ratios = (2 * identity + ratios + inverse_ratios) / 4
    raise make_no_geodesic_error()


class GroupParametrisation(Parametrisation):
    """Matrices of the group, which `source_kernel` validates.

    Under a right-invariant metric they are inverted, which is an isometry onto the
    left-invariant metric with the same inner product at the identity.
    """

    def __init__(self, source_kernel: GenericKernel) -> None:
        self._source_kernel = source_kernel
        self.point_shape = source_kernel.point_shape

    def _invert_if_right_invariant(self, matrices: Array) -> Array:
        return matrices if self._source_kernel.metric.left else np.linalg.inv(matrices)

    def encode_points(self, points: Array, input_eps: float) -> Array:
        matrices = self._source_kernel.validate_membership(points, input_eps)
        return flatten_components(self._invert_if_right_invariant(matrices))

    def decode_coords(self, point_coords: Array) -> Array:
        matrices = point_coords.reshape((-1, *self.point_shape))
        return self._invert_if_right_invariant(matrices)


@register_builder(
    invariant_metric._InvariantMetricMatrix,
    InvariantPositiveLowerTriangularMatricesMetric,
)
def _build_invariant_batches(space: Space, metric: Space) -> list[ComponentBatch]:
    source_kernel = make_generic_kernel(space, metric)
    if source_kernel.is_complex or space.lie_algebra is None:
        return []
    basis = space.lie_algebra.basis
    gram_matrix = np.array(
        [gs.to_numpy(metric.inner_product_at_identity(basis, row)) for row in basis]
    )
    try:
        gram_factor = np.linalg.cholesky(gram_matrix)
    except np.linalg.LinAlgError:
        raise make_indefinite_metric_error(metric) from None
    algebra_basis = np.tensordot(np.linalg.inv(gram_factor), gs.to_numpy(basis), axes=1)
    parametrisation = GroupParametrisation(source_kernel)
    return [make_single_batch(InvariantKernel(algebra_basis), parametrisation)]
