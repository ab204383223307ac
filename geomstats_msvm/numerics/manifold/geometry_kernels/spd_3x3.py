"""The affine-invariant metric on 3×3 SPD matrices, in closed form on whole arrays.

A symmetric or lower triangular matrix is held as six arrays of entries, in the order
xx, xy, yy, xz, yz, zz. A function of a symmetric matrix is evaluated as the quadratic
that interpolates the function at the eigenvalues. This needs no eigenvectors, and is
accurate at repeated eigenvalues: those are computed to only half the digits, but their
errors cancel in the quadratic.
"""

from collections.abc import Callable, Sequence

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.numerics.manifold.geometry_kernels.base import (
    GeometryKernel,
    Moments,
    dot,
    estimate_linear_error,
    sum_weighted,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.covariance_validation import (
    describe_non_finite_matrix,
    get_singularity_threshold,
    validate_covariances,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.spd import AffineSPDKernel

#: The entries of many matrices, with one array for each entry.
type Entries = Sequence[Array] | Array

_TRIANGLE_ROWS, _TRIANGLE_COLUMNS = np.tril_indices(3)
_OFF_DIAGONAL_POSITIONS = ((1, 0), (2, 0), (2, 1))
# The indices among the six entries of the diagonal, and of all nine matrix entries.
_DIAGONAL_INDICES = (0, 2, 5)
_FULL_MATRIX_INDICES = np.array([0, 1, 3, 1, 2, 4, 3, 4, 5])
_IDENTITY_COORDS = np.eye(3)[_TRIANGLE_ROWS, _TRIANGLE_COLUMNS]
_TRIANGLE_SCALES = np.where(_TRIANGLE_ROWS == _TRIANGLE_COLUMNS, 1.0, np.sqrt(2))
# A transported frame holds two full matrices instead of two triangles.
_TRANSPORTED_FRAME_SIZE = 18
# The error of the closed form grows with the square of the condition number.
_MAX_CONDITION_NUMBER = 1e3
# For a mean of this accuracy or less, one or two steps without a Hessian suffice.
_MAX_NEWTON_RTOL = 1e-3
# This offset avoids 0 / 0 at equal eigenvalues. Its cube is still a normal float.
_DIVISION_OFFSET = 1e-100


def _split_entries(coords: Array) -> Array:
    """Move the last axis, which holds the entries, to the front."""
    return coords.transpose((-1, *range(coords.ndim - 1)))


def _stack_entries(entries: Entries) -> Array:
    """Stack entries along a new last axis, in coordinate-major memory order."""
    return np.stack(list(entries), axis=-2).swapaxes(-1, -2)


def _group_rows(entries: Entries) -> list[Entries]:
    """Group the 6 entries of a lower triangular matrix, or 9 of a full one, by row."""
    if len(entries) == 6:
        return [entries[:1], entries[1:3], entries[3:]]
    return [entries[:3], entries[3:6], entries[6:]]


def _multiply_rows(left_row: Entries, right_row: Entries) -> Array:
    """Compute the dot product of two rows. The shorter one is padded with zeros."""
    row_product = left_row[0] * right_row[0]
    for index in range(1, min(len(left_row), len(right_row))):
        row_product += left_row[index] * right_row[index]
    return row_product


def _apply_congruence(transform: Entries, matrix: Entries) -> Entries:
    """Compute ``T A Tᵀ`` for a lower triangular or full T, and a symmetric A."""
    transform_rows = _group_rows(transform)
    matrix_columns = _group_rows([matrix[index] for index in _FULL_MATRIX_INDICES])
    # For a triangular T, only the lower triangle of T A is needed.
    product_rows = [
        [_multiply_rows(row, column) for column in matrix_columns[: len(row)]]
        for row in transform_rows
    ]
    return [
        _multiply_rows(product_rows[row_index], transform_rows[column_index])
        for row_index in range(3)
        for column_index in range(row_index + 1)
    ]


def _compute_cholesky(matrix: Entries) -> Entries:
    """Compute the entries of the lower triangular Cholesky factor L."""
    xx, xy, yy, xz, yz, zz = matrix
    l_00 = np.sqrt(xx)
    l_10 = xy / l_00
    l_20 = xz / l_00
    l_11 = np.sqrt(yy - l_10 * l_10)
    l_21 = (yz - l_10 * l_20) / l_11
    l_22 = np.sqrt(zz - l_20 * l_20 - l_21 * l_21)
    return l_00, l_10, l_11, l_20, l_21, l_22


def _invert_triangular(matrix: Entries) -> Entries:
    """Compute the entries of the inverse of a lower triangular matrix."""
    l_00, l_10, l_11, l_20, l_21, l_22 = matrix
    return (
        1 / l_00,
        -l_10 / l_00 / l_11,
        1 / l_11,
        (l_10 * l_21 / l_11 - l_20) / l_00 / l_22,
        -l_21 / l_11 / l_22,
        1 / l_22,
    )


def _compute_mean_log_eigenvalues(point_coords: Array) -> Array:
    """Compute ``log(det A) / 3``."""
    l_00, _, l_11, _, _, l_22 = _compute_cholesky(_split_entries(point_coords))
    return np.log(l_00 * l_11 * l_22) * (2 / 3)


class _Spectrum:
    """The eigenvalues of symmetric 3×3 matrices, by the formula of Smith (1961).

    Attributes
    ----------
    mean_eigenvalue : ndarray
        A third of the trace.
    low_offset, middle_offset, high_offset : ndarray
        The sorted eigenvalues minus `mean_eigenvalue`.
    low_gap : ndarray
        ``middle_offset - low_offset``, computed without cancellation.
    """

    def __init__(self, matrix: Entries) -> None:
        xx, xy, yy, xz, yz, zz = matrix
        self.mean_eigenvalue = (xx + yy + zz) * (1 / 3)

        # The deviator is the traceless part of the matrix.
        xx = xx - self.mean_eigenvalue
        yy = yy - self.mean_eigenvalue
        zz = zz - self.mean_eigenvalue
        self._deviator = (xx, xy, yy, xz, yz, zz)
        xy_squared = xy * xy
        xz_squared = xz * xz
        yz_squared = yz * yz
        self._squared_deviator = (
            xx * xx + xy_squared + xz_squared,
            xz * yz - xy * zz,
            yy * yy + xy_squared + yz_squared,
            xy * yz - xz * yy,
            xy * xz - yz * xx,
            zz * zz + xz_squared + yz_squared,
        )
        square_xx, square_xy, square_yy, square_xz, _, square_zz = (
            self._squared_deviator
        )

        # The deviator's eigenvalues are radius * cos((angle + 2πk) / 3).
        squared_radius = (square_xx + square_yy + square_zz) * (2 / 3)
        radius = np.sqrt(squared_radius)
        determinant = xx * (yy * zz - yz_squared) + xy * square_xy + xz * square_xz
        cosine = 4 * determinant / (squared_radius * radius + _DIVISION_OFFSET**3)
        # One tangent replaces the sine and the cosine of a third of the angle.
        tangent = np.tan(np.arccos(np.clip(cosine, -1.0, 1.0)) * (1 / 3))
        self.high_offset = radius / np.sqrt(1 + tangent * tangent)
        self.low_gap = np.sqrt(3) * self.high_offset * tangent
        self.low_offset = -0.5 * (self.high_offset + self.low_gap)
        self.middle_offset = self.low_offset + self.low_gap

    def reset_eigenvalues(self, mask: Array) -> None:
        """Set the eigenvalues of the masked matrices to 1."""
        self.mean_eigenvalue[mask] = 1.0
        self.low_offset[mask] = 0.0
        self.middle_offset[mask] = 0.0
        self.high_offset[mask] = 0.0
        self.low_gap[mask] = 0.0

    def apply_function(
        self,
        function: Callable[[Array], Array],
        compute_increment: Callable[[Array, Array], Array],
    ) -> Entries:
        """Evaluate a function of the matrices, by Newton's divided differences.

        ``compute_increment(x, gap)`` must return ``function(x + gap) - function(x)``
        without cancellation.
        """
        min_gap = _DIVISION_OFFSET * np.abs(self.mean_eigenvalue) + _DIVISION_OFFSET**3
        low_gap = self.low_gap + min_gap
        high_gap = np.abs(self.high_offset - self.middle_offset) + min_gap
        low_eigenvalue = self.mean_eigenvalue + self.low_offset
        low_slope = compute_increment(low_eigenvalue, low_gap) / low_gap
        high_slope = (
            compute_increment(self.mean_eigenvalue + self.middle_offset, high_gap)
            / high_gap
        )

        # These are the coefficients of the quadratic in the deviator.
        quadratic_coef = (high_slope - low_slope) / (low_gap + high_gap)
        linear_coef = low_slope + quadratic_coef * self.high_offset
        constant_coef = function(low_eigenvalue) + self.low_offset * (
            quadratic_coef * self.middle_offset - low_slope
        )
        result_entries = [
            linear_coef * deviator_entry + quadratic_coef * square_entry
            for deviator_entry, square_entry in zip(
                self._deviator, self._squared_deviator, strict=True
            )
        ]
        for diagonal_index in _DIAGONAL_INDICES:
            result_entries[diagonal_index] += constant_coef
        return result_entries


def _compute_log_increment(value: Array, gap: Array) -> Array:
    return np.log1p(gap / value)


def _compute_exp_increment(value: Array, gap: Array) -> Array:
    return np.exp(value) * np.expm1(gap)


class AffineSPD3x3Kernel(GeometryKernel):
    """3×3 SPD matrices, such as diffusion tensors, held as their lower triangles.

    The tangent coordinates equal those of `AffineSPDKernel`, which recomputes the
    results for ill-conditioned matrices. A frame holds the entries of a factor of the
    base point, followed by those of its inverse.
    """

    point_shape = (3, 3)
    n_coords = 6
    dim = 6
    block_size = 2**14
    is_coordinate_major = True
    describe_non_finite = staticmethod(describe_non_finite_matrix)

    def __init__(self) -> None:
        self._fallback_kernel = AffineSPDKernel(3)

    def encode_points(self, points: Array, input_eps: float) -> Array:
        is_symmetric = all(
            np.array_equal(points[..., row, column], points[..., column, row])
            for row, column in _OFF_DIAGONAL_POSITIONS
        )
        triangle_entries = [
            points[..., row, column]
            for row, column in zip(_TRIANGLE_ROWS, _TRIANGLE_COLUMNS, strict=True)
        ]
        point_coords = _stack_entries(triangle_entries)
        if is_symmetric and _are_clearly_definite(point_coords, input_eps):
            return point_coords
        matrices = validate_covariances(points, input_eps)
        return matrices[..., _TRIANGLE_ROWS, _TRIANGLE_COLUMNS]

    def decode_coords(self, point_coords: Array) -> Array:
        return point_coords[..., _FULL_MATRIX_INDICES]

    def compute_frame(self, base_coords: Array) -> Array:
        """Concatenate the triangles of the Cholesky factor and of its inverse."""
        cholesky_entries = _compute_cholesky(base_coords.T)
        inverse_entries = _invert_triangular(cholesky_entries)
        return _stack_entries([*cholesky_entries, *inverse_entries])

    def compute_transported_frame(
        self, base_coords: Array, origin_coords: Array
    ) -> Array:
        """Multiply the origin's factor by the square root of the whitened base."""
        origin_frame = self.compute_frame(origin_coords)
        origin_factors, origin_inverses = _expand_frame(origin_frame).swapaxes(0, 1)
        half_logs = self.log(base_coords[None], origin_frame) / 2

        identity_coords = np.broadcast_to(_IDENTITY_COORDS, base_coords.shape)
        root_coords = self.exp(
            np.concatenate([half_logs, -half_logs]), self.compute_frame(identity_coords)
        )
        square_roots, inverse_roots = self.decode_coords(root_coords)
        base_factors = origin_factors @ square_roots.reshape(-1, 3, 3)
        base_inverses = inverse_roots.reshape(-1, 3, 3) @ origin_inverses
        frame = np.stack([base_factors, base_inverses], axis=1)
        return np.asfortranarray(frame.reshape(-1, _TRANSPORTED_FRAME_SIZE))

    def _compute_whitened_spectrum(
        self, point_coords: Array, frame: Array
    ) -> tuple[_Spectrum, Array]:
        """Return the whitened points' spectrum, and a mask of inaccurate ones."""
        _, inverse_entries = np.split(frame.T, 2)
        spectrum = _Spectrum(
            _apply_congruence(inverse_entries, _split_entries(point_coords))
        )
        low_eigenvalue = spectrum.mean_eigenvalue + spectrum.low_offset
        is_inaccurate = (
            low_eigenvalue * _MAX_CONDITION_NUMBER <= spectrum.mean_eigenvalue
        )
        if is_inaccurate.any():
            # The caller replaces these results. This avoids logs of negative numbers.
            spectrum.reset_eigenvalues(is_inaccurate)
        return spectrum, is_inaccurate

    def log(self, point_coords: Array, frame: Array) -> Array:
        spectrum, is_inaccurate = self._compute_whitened_spectrum(point_coords, frame)
        tangent_vecs = _stack_entries(
            spectrum.apply_function(np.log, _compute_log_increment)
        )
        tangent_vecs *= _TRIANGLE_SCALES
        if is_inaccurate.any():
            tangent_vecs[is_inaccurate] = self._fallback_kernel.log(
                self.decode_coords(point_coords[is_inaccurate])[None],
                _select_fallback_frames(frame, is_inaccurate),
            )[0]
        return tangent_vecs

    def squared_dist(self, point_coords: Array, frame: Array) -> Array:
        spectrum, is_inaccurate = self._compute_whitened_spectrum(point_coords, frame)
        low_log = np.log(spectrum.mean_eigenvalue + spectrum.low_offset)
        middle_log = np.log(spectrum.mean_eigenvalue + spectrum.middle_offset)
        high_log = np.log(spectrum.mean_eigenvalue + spectrum.high_offset)
        squared_distances = (
            low_log * low_log + middle_log * middle_log + high_log * high_log
        )
        if is_inaccurate.any():
            squared_distances[is_inaccurate] = self._fallback_kernel.squared_dist(
                self.decode_coords(point_coords[is_inaccurate])[None],
                _select_fallback_frames(frame, is_inaccurate),
            )[0]
        return squared_distances

    def exp(self, tangent_vecs: Array, frame: Array) -> Array:
        spectrum = _Spectrum(_split_entries(tangent_vecs / _TRIANGLE_SCALES))
        whitened_entries = spectrum.apply_function(np.exp, _compute_exp_increment)
        factor_entries, _ = np.split(frame.T, 2)
        point_coords = _stack_entries(
            _apply_congruence(factor_entries, whitened_entries)
        )
        max_log_ratio = np.log(_MAX_CONDITION_NUMBER)
        is_inaccurate = spectrum.high_offset - spectrum.low_offset > max_log_ratio
        if is_inaccurate.any():
            flat_matrices = self._fallback_kernel.exp(
                tangent_vecs[is_inaccurate][None],
                _select_fallback_frames(frame, is_inaccurate),
            )[0]
            triangle_indices = 3 * _TRIANGLE_ROWS + _TRIANGLE_COLUMNS
            point_coords[is_inaccurate] = flat_matrices[:, triangle_indices]
        return point_coords

    def compute_moments(
        self, point_coords: Array, weights: Array, frame: Array, rtol: float
    ) -> Moments:
        """Also solve for Newton's step, with a Hessian that needs no eigenvectors."""
        if rtol >= _MAX_NEWTON_RTOL:
            return super().compute_moments(point_coords, weights, frame, rtol)

        def sum_block(sample_slice: slice) -> tuple[Array, Array, Array]:
            block_weights = weights[sample_slice]
            logs = self.log(point_coords[sample_slice], frame)
            squared_norms = dot(logs, logs)
            return (
                sum_weighted(block_weights, logs),
                block_weights @ squared_norms,
                _sum_curvature_terms(logs, squared_norms, block_weights),
            )

        block_sums = self.map_sample_blocks(sum_block, point_coords)
        mean_logs, variances, curvature_terms = (
            np.sum(block_terms, axis=0) for block_terms in zip(*block_sums, strict=True)
        )
        hessians = np.eye(self.dim) + curvature_terms
        newton_steps = np.linalg.solve(hessians, mean_logs[..., None])[..., 0]
        return Moments(mean_logs, variances, newton_steps)

    def estimate_newton_error(self, step_norm: float, contraction_rate: float) -> float:
        """Assume linear convergence, since the Hessian is approximate."""
        return estimate_linear_error(step_norm, contraction_rate)

    def approximate_mean(self, point_coords: Array, weights: Array) -> Array:
        """Average the matrices at unit determinant, and the determinants separately."""
        log_scales = _compute_mean_log_eigenvalues(point_coords)
        arithmetic_means = sum_weighted(
            weights, point_coords * np.exp(-log_scales)[..., None]
        )
        mean_log_scales = weights @ log_scales
        log_corrections = mean_log_scales - _compute_mean_log_eigenvalues(
            arithmetic_means
        )
        return arithmetic_means * np.exp(log_corrections)[:, None]


def _build_double_commutator_map() -> Array:
    """Return the map, [36, 36], from the outer product of ξ to ``V ↦ [ξ, [ξ, V]]``."""
    basis = (np.eye(6) / _TRIANGLE_SCALES)[:, _FULL_MATRIX_INDICES].reshape(6, 3, 3)
    commutators = basis[:, None] @ basis - basis @ basis[:, None]
    return np.einsum("ajmn,bkmn->abjk", commutators, commutators).reshape(36, 36)


_DOUBLE_COMMUTATOR_MAP = _build_double_commutator_map()


def _sum_curvature_terms(logs: Array, squared_norms: Array, weights: Array) -> Array:
    """Approximate the Hessian of half the variance, minus the identity.

    For a log ξ, the Hessian has the eigenvalues δ coth δ, and ``[ξ, [ξ, ·]]`` has the
    eigenvalues 4 δ², where δ is half the difference of two eigenvalues of ξ. So the
    double commutator is scaled by ``(δ coth δ - 1) / (4 δ²)`` at a typical δ. The
    result has shape [n_components, 6, 6].
    """
    xx, _, yy, _, _, zz = _split_entries(logs)
    traces = xx + yy + zz
    # This is Σ δ⁴ / Σ δ², over the three pairs of eigenvalues.
    squared_deltas = (3 * squared_norms - traces * traces) / 8
    # This matches the scale to first order in δ², and to 10% for any δ.
    scales = weights[:, None] / (12 * np.sqrt(1 + squared_deltas * (2 / 15)))
    log_columns = np.ascontiguousarray(logs.transpose(1, 2, 0))
    second_moments = (log_columns * scales.T[:, None]) @ log_columns.mT
    return (second_moments.reshape(-1, 36) @ _DOUBLE_COMMUTATOR_MAP).reshape(-1, 6, 6)


def _expand_frame(frame: Array) -> Array:
    """Convert a frame to the layout of `AffineSPDKernel`, [n_components, 2, 3, 3]."""
    if frame.shape[1] == _TRANSPORTED_FRAME_SIZE:
        return frame.reshape(-1, 2, 3, 3)
    matrix_frame = np.zeros((len(frame), 2, 3, 3))
    matrix_frame[..., _TRIANGLE_ROWS, _TRIANGLE_COLUMNS] = frame.reshape(-1, 2, 6)
    return matrix_frame


def _select_fallback_frames(frame: Array, mask: Array) -> Array:
    """Return an expanded frame for each point in a [n_samples, n_components] mask."""
    _, component_indices = mask.nonzero()
    return _expand_frame(frame[component_indices])


def _are_clearly_definite(point_coords: Array, input_eps: float) -> bool:
    """Test the leading minors of all the correlation matrices, with a safety margin."""
    xx, xy, yy, xz, yz, zz = _split_entries(point_coords)
    if min(xx.min(), yy.min(), zz.min()) <= 0:
        return False
    xy_ratio = xy / xx
    xz_ratio = xz / xx
    second_minor = 1 - xy_ratio * (xy / yy)
    partial_yz = yz - xy_ratio * xz
    third_minor = second_minor * (1 - xz_ratio * (xz / zz))
    third_minor -= (partial_yz / yy) * (partial_yz / zz)
    min_minor = min(second_minor.min(), third_minor.min())
    return bool(min_minor > 10 * get_singularity_threshold(input_eps))
