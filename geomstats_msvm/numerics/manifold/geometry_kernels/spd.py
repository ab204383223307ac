"""The geometry kernel of SPD matrices with the affine-invariant metric."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.numerics.blocks import map_blocks, split_range
from geomstats_msvm.numerics.conjugate_gradients import solve_conjugate_gradients
from geomstats_msvm.numerics.manifold.geometry_kernels.base import (
    GeometryKernel,
    Moments,
    compute_polar_factor,
    dot,
    get_diagonals,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.covariance_validation import (
    describe_non_finite_matrix,
    validate_covariances,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.matrix_log import (
    compute_series_logs,
)

# Above this condition number, a whitened matrix's eigenvalues keep under 10 digits.
_MAX_CONDITION_NUMBER = 1e6
# Products of smaller matrices are slower with threads than without.
_MIN_THREADED_SIZE = 20
# With fewer entries in a block, the series' call overhead exceeds its gain.
_MIN_SERIES_ENTRIES = 2000
# The error of Newton's step is about this multiple of its squared norm, so the linear
# system needs no more accurate solution.
_NEWTON_ERROR_RATIO = 0.01
# A smaller residual of that linear system is rounding error.
_NEWTON_RESIDUAL_ATOL = 1e-15


class HessianBlock(NamedTuple):
    """The Hessians of a block of samples, [n_samples, n_components, n, n].

    Each Hessian multiplies a matrix entrywise by `entry_weights`, in the eigenbasis of
    its sample at the base point.
    """

    eigenvectors: Array
    #: The transposes of `eigenvectors`, as a contiguous array.
    eigenvector_rows: Array
    entry_weights: Array

    def multiply(self, matrices: Array) -> Array:
        """Multiply matrices, [n_components, n, n], by the sum of the Hessians."""
        eigenvector_rows = self.eigenvector_rows
        in_eigenbasis = (
            _multiply_by_component(eigenvector_rows, matrices) @ self.eigenvectors
        )
        in_eigenbasis *= self.entry_weights
        return _sum_transposed_products(
            eigenvector_rows, in_eigenbasis @ eigenvector_rows
        )


class _SampleSums(NamedTuple):
    """Weighted sums over a block of samples, for the approximate mean."""

    #: The sum of the matrices, each scaled to unit determinant.
    matrices: Array
    #: The sum of their inverses.
    inverses: Array
    #: The sum of the mean log eigenvalues.
    log_scales: Array


class SPDKernel(GeometryKernel):
    """The base of the kernels for SPD matrices of shape [size, size].

    The coordinates of a point are its entries. Those of a tangent vector are the lower
    triangle of a symmetric matrix, with the off-diagonal entries multiplied by √2.
    """

    describe_non_finite = staticmethod(describe_non_finite_matrix)

    def __init__(self, size: int) -> None:
        self.point_shape = (size, size)
        self.n_coords = size * size
        self.dim = size * (size + 1) // 2
        # A block fits the cache, and is small enough to leave work for a second thread.
        # But NumPy releases the GIL only in a call with over 500 results.
        cache_block_size = min(3 * 2**14 // self.n_coords, 600)
        self.block_size = max(cache_block_size, 1024 // size + 1)
        self.use_threads = size >= _MIN_THREADED_SIZE

        self._identity = np.eye(size)
        row_indices, column_indices = np.tril_indices(size)
        self._triangle_indices = row_indices * size + column_indices
        self._triangle_scales = np.where(row_indices == column_indices, 1.0, np.sqrt(2))
        # The index in the packed triangle of each entry of the full matrix.
        self._packed_indices = np.empty((size, size), dtype=int)
        self._packed_indices[row_indices, column_indices] = np.arange(self.dim)
        self._packed_indices[column_indices, row_indices] = np.arange(self.dim)

    def _flatten_matrices(self, matrices: Array) -> Array:
        return matrices.reshape((*matrices.shape[:-2], self.n_coords))

    def _pack_symmetric(self, matrices: Array) -> Array:
        """Convert symmetric matrices to tangent coordinates."""
        entries = self._flatten_matrices(matrices)
        return entries.take(self._triangle_indices, axis=-1) * self._triangle_scales

    def _unpack_symmetric(self, tangent_vecs: Array) -> Array:
        """Convert tangent coordinates to symmetric matrices."""
        triangles = tangent_vecs / self._triangle_scales
        return triangles.take(self._packed_indices, axis=-1)

    def encode_points(self, points: Array, input_eps: float) -> Array:
        return self._flatten_matrices(validate_covariances(points, input_eps))


class AffineSPDKernel(SPDKernel):
    """SPD matrices with the affine-invariant metric (Pennec, Fillard and Ayache, 2006).

    A frame, of shape [n_components, 2, size, size], holds a factor L of the base point
    ``L Lᵀ``, and its inverse. The log of X is the matrix logarithm of the *whitened*
    matrix ``L⁻¹ X L⁻ᵀ``.
    """

    def compute_frame(self, base_coords: Array) -> Array:
        """Stack the Cholesky factor and its inverse."""
        cholesky_factors = np.linalg.cholesky(self._reshape_to_points(base_coords))
        # Scaling to a unit diagonal keeps the inverse accurate in any channel's units.
        diagonals = get_diagonals(cholesky_factors)
        scaled_inverses = np.linalg.inv(cholesky_factors / diagonals[..., None])
        inverse_factors = scaled_inverses / diagonals[..., None, :]
        return np.stack([cholesky_factors, inverse_factors], axis=1)

    def compute_transported_frame(
        self, base_coords: Array, origin_coords: Array
    ) -> Array:
        """Rotate the Cholesky factor to be nearest to that of the origin."""
        cholesky_factors, inverse_factors = self.compute_frame(base_coords).swapaxes(
            0, 1
        )
        origin_factors = self.compute_frame(origin_coords)[:, 0]
        rotations = compute_polar_factor(inverse_factors @ origin_factors)
        return np.stack(
            [cholesky_factors @ rotations, rotations.mT @ inverse_factors], axis=1
        )

    def _whiten_points(self, point_coords: Array, frame: Array) -> Array:
        transposed_inverses = frame[:, 1].mT
        matrices = self._reshape_to_points(point_coords)
        half_whitened = _multiply_by_component(matrices, transposed_inverses)
        return _multiply_by_component(half_whitened.mT, transposed_inverses)

    def _refine_ill_conditioned(
        self,
        eigenvalues: Array,
        eigenvectors: Array | None,
        point_coords: Array,
        frame: Array,
    ) -> None:
        """Recompute, in place, the spectra of ill-conditioned whitened matrices.

        The SVD of the whitened Cholesky factor has only the square root of their
        condition number.
        """
        is_inaccurate = (
            eigenvalues[..., 0] * _MAX_CONDITION_NUMBER <= eigenvalues[..., -1]
        )
        if not is_inaccurate.any():
            return
        matrices = self._reshape_to_points(point_coords[is_inaccurate])
        _, component_indices = is_inaccurate.nonzero()
        svd = np.linalg.svd(frame[component_indices, 1] @ np.linalg.cholesky(matrices))
        eigenvalues[is_inaccurate] = svd.S**2
        if eigenvectors is not None:
            eigenvectors[is_inaccurate] = svd.U

    def _decompose_logs(self, point_coords: Array, frame: Array) -> tuple[Array, Array]:
        """Return the log eigenvalues and the eigenvectors of the whitened matrices."""
        eigenvalues, eigenvectors = np.linalg.eigh(
            self._whiten_points(point_coords, frame)
        )
        self._refine_ill_conditioned(eigenvalues, eigenvectors, point_coords, frame)
        return np.log(eigenvalues), eigenvectors

    def _compute_logs_by_eigh(self, point_coords: Array, frame: Array) -> Array:
        log_eigenvalues, eigenvectors = self._decompose_logs(point_coords, frame)
        return compose_symmetric(log_eigenvalues, eigenvectors)

    def _compute_logs_by_series(self, point_coords: Array, frame: Array) -> Array:
        whitened_points = self._whiten_points(point_coords, frame)
        stacked_points = whitened_points.reshape((-1, *self.point_shape))
        # A whitened matrix may be too large to square. The series then skips it.
        with np.errstate(all="ignore"):
            series = compute_series_logs(np.ascontiguousarray(stacked_points))
            if series.is_skipped.any():
                merged_coords = point_coords.reshape(1, -1, self.n_coords)
                component_indices = np.flatnonzero(series.is_skipped) % len(frame)
                series.logs[series.is_skipped] = self._compute_logs_by_eigh(
                    merged_coords[:, series.is_skipped], frame[component_indices]
                )[0]
        return series.logs.reshape(whitened_points.shape)

    def log(self, point_coords: Array, frame: Array) -> Array:
        if point_coords.size >= _MIN_SERIES_ENTRIES:
            # The series cannot invert a matrix that whitening has made singular.
            with suppress(np.linalg.LinAlgError):
                matrix_logs = self._compute_logs_by_series(point_coords, frame)
                return self._pack_symmetric(matrix_logs)
        return self._pack_symmetric(self._compute_logs_by_eigh(point_coords, frame))

    def squared_dist(self, point_coords: Array, frame: Array) -> Array:
        eigenvalues = np.linalg.eigvalsh(self._whiten_points(point_coords, frame))
        self._refine_ill_conditioned(eigenvalues, None, point_coords, frame)
        log_eigenvalues = np.log(eigenvalues)
        return dot(log_eigenvalues, log_eigenvalues)

    def exp(self, tangent_vecs: Array, frame: Array) -> Array:
        log_eigenvalues, eigenvectors = np.linalg.eigh(
            self._unpack_symmetric(tangent_vecs)
        )
        points = compose_symmetric(np.exp(log_eigenvalues), frame[:, 0] @ eigenvectors)
        return self._flatten_matrices((points + points.mT) / 2)

    def approximate_mean(self, point_coords: Array, weights: Array) -> Array:
        """Take the midpoint of the arithmetic and harmonic means at unit determinant.

        Their errors of second order in the dispersion cancel. The determinants are
        averaged separately, and exactly.
        """

        def sum_block(sample_slice: slice) -> _SampleSums:
            matrices = self._reshape_to_points(point_coords[sample_slice])
            log_scales = _compute_mean_log_eigenvalues(np.linalg.cholesky(matrices))
            block_weights = weights[sample_slice]
            matrix_weights = block_weights[:, None] * np.exp(-log_scales)
            inverse_weights = block_weights[:, None] * np.exp(log_scales)
            inverses = np.linalg.inv(matrices)
            return _SampleSums(
                matrices=np.einsum("nc,ncij->cij", matrix_weights, matrices),
                inverses=np.einsum("nc,ncij->cij", inverse_weights, inverses),
                log_scales=block_weights @ log_scales,
            )

        block_sums = self.map_sample_blocks(sum_block, point_coords)
        arithmetic_means = np.sum([block.matrices for block in block_sums], axis=0)
        mean_inverses = np.sum([block.inverses for block in block_sums], axis=0)
        mean_log_scales = np.sum([block.log_scales for block in block_sums], axis=0)

        cholesky_factors = np.linalg.cholesky(arithmetic_means)
        eigenvalues, eigenvectors = np.linalg.eigh(
            cholesky_factors.mT @ mean_inverses @ cholesky_factors
        )
        # The arithmetic mean exceeds the harmonic one, except by rounding error.
        log_eigenvalues = -np.log(np.maximum(eigenvalues, 1.0)) / 2
        log_scale_corrections = (
            mean_log_scales
            - _compute_mean_log_eigenvalues(cholesky_factors)
            - log_eigenvalues.mean(axis=-1)
        )
        log_eigenvalues += log_scale_corrections[:, None]
        midpoints = compose_symmetric(
            np.exp(log_eigenvalues), cholesky_factors @ eigenvectors
        )
        return self._flatten_matrices(midpoints)

    def compute_moments(
        self, point_coords: Array, weights: Array, frame: Array, rtol: float
    ) -> Moments:
        """Also solve for Newton's step, with the eigenvectors computed for the logs."""

        def decompose_block(sample_slice: slice) -> tuple[Moments, HessianBlock]:
            return self._decompose_block(
                point_coords[sample_slice], weights[sample_slice], frame
            )

        # A Newton step costs twice as much as a log, so the blocks are half as large.
        n_samples, n_components = point_coords.shape[:2]
        sample_slices = split_range(n_samples, self.block_size // 2 // n_components)
        block_results = map_blocks(decompose_block, sample_slices)
        block_moments = [moments for moments, _ in block_results]
        hessian_blocks = [hessian_block for _, hessian_block in block_results]

        mean_logs = self._pack_symmetric(
            np.sum([moments.mean_logs for moments in block_moments], axis=0)
        )
        variances = np.sum([moments.variances for moments in block_moments], axis=0)
        newton_errors = np.maximum(
            _NEWTON_ERROR_RATIO * dot(mean_logs, mean_logs), _NEWTON_RESIDUAL_ATOL
        )
        newton_steps = solve_conjugate_gradients(
            lambda tangent_vecs: self._apply_hessian(hessian_blocks, tangent_vecs),
            mean_logs,
            squared_residual_tol=np.maximum(rtol**2 * variances, newton_errors**2),
        )
        return Moments(mean_logs, variances, newton_steps=newton_steps)

    def estimate_newton_error(self, step_norm: float, contraction_rate: float) -> float:
        """Also use that the error is below a tenth of the squared step."""
        error = super().estimate_newton_error(step_norm, contraction_rate)
        return min(error, step_norm**2 / 10)

    def _decompose_block(
        self, point_coords: Array, weights: Array, frame: Array
    ) -> tuple[Moments, HessianBlock]:
        """Return a block's terms of the moments, and of the Hessian of the variance.

        The mean logs are still matrices. Single precision suffices for the Hessian.
        """
        log_eigenvalues, eigenvectors = self._decompose_logs(point_coords, frame)
        eigenvector_rows = np.ascontiguousarray(eigenvectors.mT)
        weighted_logs = weights[:, None, None] * log_eigenvalues
        moments = Moments(
            mean_logs=_sum_transposed_products(
                eigenvector_rows * weighted_logs[..., None], eigenvector_rows
            ),
            variances=weights @ dot(log_eigenvalues, log_eigenvalues),
        )

        entry_weights = _compute_hessian_weights(log_eigenvalues.astype(np.float32))
        entry_weights *= weights[:, None, None, None].astype(np.float32)
        hessian_block = HessianBlock(
            eigenvectors=eigenvectors.astype(np.float32),
            eigenvector_rows=eigenvector_rows.astype(np.float32),
            entry_weights=entry_weights,
        )
        return moments, hessian_block

    def _apply_hessian(
        self, hessian_blocks: list[HessianBlock], tangent_vecs: Array
    ) -> Array:
        """Multiply [n_components, dim] vectors by the Hessian of half the variance."""
        matrices = self._unpack_symmetric(tangent_vecs).astype(np.float32)

        def apply_block(block: HessianBlock) -> Array:
            return block.multiply(matrices)

        if self.use_threads:
            block_products = map_blocks(apply_block, hessian_blocks)
        else:
            block_products = [apply_block(block) for block in hessian_blocks]
        return self._pack_symmetric(np.sum(block_products, axis=0))


def compose_symmetric(eigenvalues: Array, eigenvectors: Array) -> Array:
    """Compute ``V diag(λ) Vᵀ`` from eigenvalues λ and eigenvectors V."""
    return (eigenvectors * eigenvalues[..., None, :]) @ eigenvectors.mT


def _stack_by_component(matrices: Array) -> Array:
    """Stack [n_samples, n_components, n, n] as [n_components, n_samples * n, n].

    One large matrix product costs far less than many small ones, which also contend
    for a lock inside BLAS when they run on threads.
    """
    n_components = matrices.shape[1]
    return matrices.swapaxes(0, 1).reshape(n_components, -1, matrices.shape[-1])


def _multiply_by_component(matrices: Array, right_matrices: Array) -> Array:
    """Right-multiply [n_samples, n_components, n, n] by [n_components, n, n]."""
    n_samples, n_components, n_rows, n_columns = matrices.shape
    products = _stack_by_component(matrices) @ right_matrices
    return products.reshape(n_components, n_samples, n_rows, n_columns).swapaxes(0, 1)


def _sum_transposed_products(left_matrices: Array, right_matrices: Array) -> Array:
    """Sum ``left.mT @ right`` over the samples, to shape [n_components, n, n]."""
    return _stack_by_component(left_matrices).mT @ _stack_by_component(right_matrices)


def _compute_hessian_weights(log_eigenvalues: Array) -> Array:
    """Compute the eigenvalues δ coth δ of the Hessian of d² / 2, of shape [..., n, n].

    For each pair of eigenvectors, δ is half the difference of their log eigenvalues.
    """
    half_differences = log_eigenvalues[..., None] - log_eigenvalues[..., None, :]
    half_differences /= 2
    # δ coth δ tends to 1 at 0, so this offset avoids 0 / 0 and changes nothing else.
    half_differences += np.finfo(np.float32).tiny ** 0.5
    return half_differences / np.tanh(half_differences)


def _compute_mean_log_eigenvalues(cholesky_factors: Array) -> Array:
    """Compute ``log(det A) / n`` from the Cholesky factors of matrices A."""
    return 2 * np.log(get_diagonals(cholesky_factors)).mean(axis=-1)
