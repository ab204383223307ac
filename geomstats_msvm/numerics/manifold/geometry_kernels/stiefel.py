"""The geometry kernels of the Stiefel manifold, SO(n) and the Grassmannian."""

import numpy as np
from geomstats.geometry.grassmannian import GrassmannianCanonicalMetric
from geomstats.geometry.stiefel import StiefelCanonicalMetric
from scipy.linalg import expm, schur

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.geometry.procrustes import find_best_rotations
from geomstats_msvm.numerics.manifold.component_batch import (
    ComponentBatch,
    make_single_batch,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.base import (
    MEMBERSHIP_TOL,
    GeometryKernel,
    compute_polar_factor,
    flatten_components,
    get_diagonals,
)
from geomstats_msvm.numerics.manifold.invalid_points import raise_if_invalid
from geomstats_msvm.numerics.manifold.registry import (
    get_shared_instance,
    register_builder,
)

INVALID_ROTATION_REASON = (
    "is not a rotation, which has orthonormal columns and determinant +1. If it is a "
    "reflection, reverse one axis; if it is inexact, use space.projection."
)

# Within a degree of a half turn, the eigenvectors of the symmetric part lose 4 digits.
_HALF_TURN_COSINE = -0.9998
# The Stiefel log is solved to this error, in radians.
_LOG_ATOL = 1e-12
# It usually needs five iterations, but hundreds near the cut locus.
_MAX_LOG_ITER = 10_000


class StiefelKernel(GeometryKernel):
    """Matrices with orthonormal columns, under the canonical metric.

    The matrices have shape [size, rank], and square ones must be rotations. A frame is
    the orthogonal matrix [B, C] of the base point B and its complement C. The tangent
    vector ``B A + C H`` is held as the lower triangle of the skew-symmetric A, and all
    of H. See Edelman, Arias and Smith (1998).
    """

    has_parallel_transport = False

    def __init__(self, size: int, rank: int) -> None:
        self._size = size
        self._rank = rank
        # The entries of the stacked A and H that are tangent coordinates.
        self._tangent_mask = np.tri(size, rank, -1, dtype=bool)
        self.point_shape = (size, rank)
        self.n_coords = size * rank
        self.dim = int(self._tangent_mask.sum())
        self.block_size = max(2**17 // size**2, 1)

    def _reshape_to_bases(self, point_coords: Array) -> Array:
        return point_coords.reshape((*point_coords.shape[:-1], self._size, self._rank))

    def _split_rows(self, matrices: Array) -> tuple[Array, Array]:
        """Split matrices into their first `rank` rows and the remaining rows."""
        return matrices[..., : self._rank, :], matrices[..., self._rank :, :]

    def encode_points(self, points: Array, input_eps: float) -> Array:
        gram_errors = points.mT @ points - np.eye(self._rank)
        is_invalid = np.abs(gram_errors).max(axis=(-1, -2)) > 2 * MEMBERSHIP_TOL
        if self._size == self._rank:
            is_reflection = np.linalg.det(points) < 0
            raise_if_invalid(is_invalid | is_reflection, INVALID_ROTATION_REASON)
        raise_if_invalid(
            is_invalid, "has columns that are not orthonormal. Use space.projection."
        )
        # Expand the polar factor X (XᵀX)^-½ to second order in the error.
        corrections = gram_errors / 2 - 3 / 8 * gram_errors @ gram_errors
        return flatten_components(points - points @ corrections)

    def compute_frame(self, base_coords: Array) -> Array:
        base_points = self._reshape_to_bases(base_coords)
        frame = np.linalg.qr(base_points, "complete").Q
        frame[..., : self._rank] = base_points
        return frame

    def compute_transported_frame(
        self, base_coords: Array, origin_coords: Array
    ) -> Array:
        """Rotate the origin's complement onto the base's, by the smallest rotation."""
        origin_frame = self.compute_frame(origin_coords)
        origins = origin_frame[..., : self._rank]
        complements = origin_frame[..., self._rank :]
        base_points = self._reshape_to_bases(base_coords)

        # On the complement, that rotation equals the reflection along the bisectors.
        alignments = compute_polar_factor(base_points.mT @ origins)
        bisectors = origins + base_points @ alignments
        bisector_coefs = np.linalg.solve(
            bisectors.mT @ bisectors, bisectors.mT @ complements
        )
        complements = complements - 2 * bisectors @ bisector_coefs
        return np.concatenate([base_points, complements], axis=-1)

    def log(self, point_coords: Array, frame: Array) -> Array:
        n_samples, n_components = point_coords.shape[:2]
        local_points = frame.mT @ self._reshape_to_bases(point_coords)
        local_points = local_points.reshape(-1, self._size, self._rank)
        if self._size == self._rank:
            logs = _compute_rotation_logs(local_points)
        else:
            # The geodesic stays in a subspace of at most 2 * rank dimensions.
            base_blocks, normal_blocks = self._split_rows(local_points)
            normal_qr = np.linalg.qr(normal_blocks)
            logs = _solve_stiefel_logs(
                np.concatenate([base_blocks, normal_qr.R], axis=1)
            )
            skew_logs, normal_logs = self._split_rows(logs)
            logs = np.concatenate([skew_logs, normal_qr.Q @ normal_logs], axis=1)
        return logs[:, self._tangent_mask].reshape(n_samples, n_components, -1)

    def exp(self, tangent_vecs: Array, frame: Array) -> Array:
        n_samples, n_components = tangent_vecs.shape[:2]
        rank = self._rank
        logs = np.zeros((n_samples, n_components, self._size, rank))
        logs[..., self._tangent_mask] = tangent_vecs
        skew_logs, normal_logs = self._split_rows(logs)

        # Exponentiate in the subspace of at most 2 * rank dimensions.
        normal_qr = np.linalg.qr(normal_logs)
        reduced_size = rank + normal_qr.R.shape[-2]
        lower_triangles = np.zeros(
            (n_samples, n_components, reduced_size, reduced_size)
        )
        lower_triangles[..., :rank] = np.concatenate([skew_logs, normal_qr.R], axis=-2)
        rotations = expm(lower_triangles - lower_triangles.mT)

        base_blocks, normal_blocks = self._split_rows(rotations[..., :rank])
        points = frame @ np.concatenate(
            [base_blocks, normal_qr.Q @ normal_blocks], axis=-2
        )
        return flatten_components(compute_polar_factor(points))


def _compute_rotation_logs(rotations: Array) -> Array:
    """Compute the real logs of rotations, of shape [n_rotations, size, size].

    The eigenvalues of the symmetric part are the cosines of the angles, and the
    skew-symmetric part yields their sines.
    """
    cosines, eigenvectors = np.linalg.eigh((rotations + rotations.mT) / 2)
    sine_vecs = (rotations - rotations.mT) / 2 @ eigenvectors
    angles = np.arctan2(np.linalg.norm(sine_vecs, axis=-2), cosines)
    logs = sine_vecs / np.sinc(angles / np.pi)[:, None] @ eigenvectors.mT
    for rotation_index in np.flatnonzero(cosines[:, 0] < _HALF_TURN_COSINE):
        logs[rotation_index] = _compute_log_by_schur(rotations[rotation_index])
    return (logs - logs.mT) / 2


def _compute_log_by_schur(rotation: Array) -> Array:
    """Return a matrix whose skew-symmetric part is the log of one rotation.

    The real Schur decomposition stays accurate at a half turn.
    """
    schur_form, schur_vectors = schur(rotation)
    sines = schur_form.diagonal(-1)
    cosines = schur_form.diagonal()
    is_rotation_block = sines != 0
    angles = np.diag(np.arctan2(sines, cosines[1:]) * is_rotation_block, -1)

    # An exact half turn appears as two separate eigenvalues -1, so pair those up.
    is_in_block = (angles + angles.T).any(axis=0)
    reversed_axes = np.flatnonzero((cosines < 0) & ~is_in_block)
    angles[reversed_axes[::2], reversed_axes[1::2]] = np.pi
    return 2 * schur_vectors @ angles @ schur_vectors.T


def _solve_stiefel_logs(points: Array) -> Array:
    """Compute the logs of points, [n_points, size, rank], at the first `rank` axes.

    As in Zimmermann (2017), each point is completed to a rotation, and the complement
    is rotated until the lower right block of the rotation's log vanishes. The result is
    the first `rank` columns of that log.
    """
    n_points, size, rank = points.shape
    identity = np.eye(size - rank)
    complements = np.linalg.qr(points, "complete").Q[..., rank:]
    determinants = np.linalg.det(np.concatenate([points, complements], axis=-1))
    complements[..., :1] *= determinants[:, None, None]
    initial_rotations = find_best_rotations(complements[:, rank:], identity).rotations
    complements = complements @ initial_rotations

    point_logs = np.empty_like(points)
    active_indices = np.arange(n_points)
    for _ in range(_MAX_LOG_ITER):
        rotation_logs = _compute_rotation_logs(
            np.concatenate([points[active_indices], complements], axis=-1)
        )
        point_logs[active_indices] = rotation_logs[..., :rank]
        residuals = np.abs(rotation_logs[:, rank:, rank:]).max(axis=(1, 2))
        is_active = residuals > _LOG_ATOL
        active_indices = active_indices[is_active]
        if not len(active_indices):
            return point_logs

        half_steps = _solve_complement_step(rotation_logs[is_active, rank:], rank) / 2
        # The Cayley transform approximates the exponential of minus the step.
        step_rotations = np.linalg.solve(identity + half_steps, identity - half_steps)
        complements = complements[is_active] @ step_rotations
    raise FloatingPointError(
        "The Stiefel log did not converge, since some points are too far apart."
    )


def _solve_complement_step(lower_rows: Array, rank: int) -> Array:
    """Solve for Newton's step, with the Hessian to second order in the distance.

    `lower_rows` holds the rows of the rotations' logs after the first `rank`.
    """
    normal_blocks = lower_rows[..., :rank]
    residual_blocks = lower_rows[..., rank:]
    eigenvalues, eigenvectors = np.linalg.eigh(normal_blocks @ normal_blocks.mT / 12)
    hessian_eigenvalues = 1 - eigenvalues[:, None] - eigenvalues[..., None]
    steps = eigenvectors.mT @ residual_blocks @ eigenvectors / hessian_eigenvalues
    return eigenvectors @ steps @ eigenvectors.mT


class GrassmannKernel(StiefelKernel):
    """Subspaces, which users pass as projectors and the kernel holds as bases.

    The log rotates each principal vector by its principal angle. geomstats measures the
    change of the projector, so a tangent vector is H times √2.
    """

    has_parallel_transport = True

    def __init__(self, size: int, rank: int) -> None:
        super().__init__(size, rank)
        self.point_shape = (size, size)
        self.dim = (size - rank) * rank
        self._tangent_mask[:rank] = False

    def _factorise_projectors(self, projectors: Array) -> Array:
        """Compute the flattened orthonormal bases of projectors, [..., size, size].

        The method is a pivoted Cholesky factorisation and one subspace iteration.
        """
        stacked_projectors = projectors.reshape(-1, self._size, self._size)
        n_projectors = len(stacked_projectors)
        projector_indices = np.arange(n_projectors)
        bases = np.zeros((n_projectors, self._size, self._rank))
        for column_index in range(self._rank):
            residual_diagonals = get_diagonals(stacked_projectors) - np.vecdot(
                bases, bases
            )
            pivots = (projector_indices, residual_diagonals.argmax(axis=-1))
            explained_rows = np.vecdot(bases, bases[pivots][:, None])
            residual_rows = stacked_projectors[pivots] - explained_rows
            # The pivots of a true projector are at least 1 / size.
            pivot_values = residual_diagonals[pivots].clip(min=1 / self._size)
            bases[..., column_index] = residual_rows / np.sqrt(pivot_values)[:, None]
        bases = np.linalg.qr(stacked_projectors @ bases).Q
        return bases.reshape((*projectors.shape[:-2], self.n_coords))

    def encode_points(self, points: Array, input_eps: float) -> Array:
        point_coords = self._factorise_projectors(points)
        max_errors = np.abs(self.decode_coords(point_coords) - points).max(
            axis=(-1, -2)
        )
        raise_if_invalid(
            max_errors > MEMBERSHIP_TOL,
            f"is not a projector of rank {self._rank}. For orthonormal columns B, pass "
            "B @ B.T; if it is inexact, use space.projection.",
        )
        return point_coords

    def decode_coords(self, point_coords: Array) -> Array:
        bases = self._reshape_to_bases(point_coords)
        return bases @ bases.mT

    def compute_frame(self, base_coords: Array) -> Array:
        """Derive the axes from the projector, so that its basis does not matter."""
        canonical_coords = self._factorise_projectors(self.decode_coords(base_coords))
        return super().compute_frame(canonical_coords)

    def compute_transported_frame(
        self, base_coords: Array, origin_coords: Array
    ) -> Array:
        """Also rotate the basis of the base point to be nearest to the origin's."""
        frame = super().compute_transported_frame(base_coords, origin_coords)
        bases = frame[..., : self._rank]
        origin_bases = self.compute_frame(origin_coords)[..., : self._rank]
        bases[...] = bases @ compute_polar_factor(bases.mT @ origin_bases)
        return frame

    def log(self, point_coords: Array, frame: Array) -> Array:
        local_bases = frame.mT @ self._reshape_to_bases(point_coords)
        base_blocks, normal_blocks = self._split_rows(local_bases)
        svd = np.linalg.svd(base_blocks)
        sine_vecs = normal_blocks @ svd.Vh.mT
        principal_angles = np.arctan2(np.linalg.norm(sine_vecs, axis=-2), svd.S)
        log_scales = np.sqrt(2) / np.sinc(principal_angles / np.pi)
        return flatten_components(sine_vecs @ (log_scales[..., None] * svd.U.mT))

    def exp(self, tangent_vecs: Array, frame: Array) -> Array:
        return super().exp(tangent_vecs / np.sqrt(2), frame)

    def approximate_mean(self, point_coords: Array, weights: Array) -> Array:
        """Take the leading eigenvectors of the mean projector."""
        mean_projectors = np.tensordot(
            weights, self.decode_coords(point_coords), axes=1
        )
        eigenvectors = np.linalg.eigh(mean_projectors).eigenvectors
        return eigenvectors[..., -self._rank :].reshape(-1, self.n_coords)


@register_builder(StiefelCanonicalMetric, GrassmannianCanonicalMetric)
def _build_stiefel_batches(space: Space, metric: Space) -> list[ComponentBatch]:
    is_stiefel = isinstance(metric, StiefelCanonicalMetric)
    if space.p == space.n and not is_stiefel:
        # This Grassmannian is a single point.
        return []
    kernel_class = StiefelKernel if is_stiefel else GrassmannKernel
    return [make_single_batch(get_shared_instance(kernel_class, space.n, space.p))]
