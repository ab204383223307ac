"""The linear map from coefficients to margins, and the Newton systems that it defines.

A classifier assigns each sample a score for each class. The *margin* of a sample
against a competing class is the score of its true class minus the score of that class.
So there are n_margins = n_samples × (n_classes − 1) margins.
"""

from functools import cached_property
from itertools import permutations

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from geomstats_msvm._typing import Array
from geomstats_msvm.numerics.blocks import map_blocks, split_range
from geomstats_msvm.numerics.span import compute_gram_matrix

# A Newton system of a larger order is solved by conjugate gradients.
_MAX_DIRECT_ORDER = 1500
# The most entries of the margin matrix that a direct solver may copy: 256 MiB.
_MAX_COPIED_ENTRIES = 2**25
# Up to this many entries, one product with a dense matrix beats several small products.
_MAX_DENSE_ENTRIES = 2**16
# This many entries stay in the cache between a product and the transposed product.
_CACHE_BLOCK_ENTRIES = 2**18
# An inexact Newton step is still a descent direction, and the caller tests convergence.
_CG_RTOL = 0.1
_CG_MAX_ITER = 500


class MarginIndex:
    """The sample and the two classes of each margin, with margins ordered by sample.

    Parameters
    ----------
    labels : ndarray of int, shape=[n_samples]
        The class of each sample, from 0 to ``n_classes - 1``.
    n_classes : int

    Attributes
    ----------
    sample_indices, true_classes, competing_classes : ndarray of int, shape=[n_margins]
    """

    def __init__(self, labels: Array, n_classes: int) -> None:
        self.labels = labels
        self.n_classes = n_classes
        self.sample_indices = np.arange(len(labels)).repeat(n_classes - 1)
        self.true_classes = labels[self.sample_indices]
        shifted_labels = labels[:, None] + np.arange(1, n_classes)
        self.competing_classes = (shifted_labels % n_classes).ravel()

        # Indices into a flattened array of scores, of shape [n_samples, n_classes].
        row_starts = self.sample_indices * n_classes
        self._true_score_indices = row_starts + self.true_classes
        self._competing_score_indices = row_starts + self.competing_classes

    def compute_margins(self, scores: Array) -> Array:
        """Compute the margins, [n_margins], from scores, [n_samples, n_classes]."""
        true_scores = scores.take(self._true_score_indices)
        competing_scores = scores.take(self._competing_score_indices)
        return true_scores - competing_scores

    def compute_score_weights(self, margin_weights: Array) -> Array:
        """Apply the transpose of `compute_margins`, to shape [n_samples, n_classes]."""
        n_scores = len(self.labels) * self.n_classes
        score_weights = np.bincount(
            self._true_score_indices, weights=margin_weights, minlength=n_scores
        )
        score_weights[self._competing_score_indices] = -margin_weights
        return score_weights.reshape(-1, self.n_classes)


class MarginMatrix:
    """The matrix A for which ``A @ coefficients`` are the margins.

    Parameters
    ----------
    entries : ndarray, shape=[n_margins, n_coefficients]
    squared_row_norm : float
        About the mean squared norm of a row, without the column of an intercept.
    """

    def __init__(self, entries: Array, squared_row_norm: float) -> None:
        self._entries = entries
        self.squared_row_norm = squared_row_norm
        self.n_margins, self.n_coefficients = entries.shape

    @property
    def uses_direct_solver(self) -> bool:
        """Whether `solve_newton_system` is exact for any curvatures."""
        if self.n_coefficients <= _MAX_DIRECT_ORDER:
            return True
        return self._is_dual_form_cheaper(self.n_margins)

    def multiply(self, coefficients: Array) -> Array:
        """Compute ``A @ coefficients``, of shape [n_margins]."""
        return self._entries @ coefficients

    def multiply_transpose(self, margin_weights: Array) -> Array:
        """Compute ``A.T @ margin_weights``, of shape [n_coefficients]."""
        return margin_weights @ self._entries

    def get_rows(self, margin_indices: Array | slice) -> Array:
        """Return ``A[margin_indices]``."""
        return self._entries[margin_indices]

    def solve_newton_system(self, curvatures: Array, right_hand_side: Array) -> Array:
        """Solve ``(I + Aᵀ diag(curvatures) A) x = right_hand_side`` for x.

        A margin is *active* if its curvature is not zero. The system is factorised in
        the space of the active margins or in that of the coefficients, whichever is
        smaller. If both are large, conjugate gradients solve it approximately.
        """
        (active_indices,) = curvatures.nonzero()
        if len(active_indices) == 0:
            return right_hand_side
        if self._is_dual_form_cheaper(len(active_indices)):
            return self._solve_dual_form(active_indices, curvatures, right_hand_side)
        if self.n_coefficients > _MAX_DIRECT_ORDER:
            return self._solve_iteratively(curvatures, right_hand_side)
        hessian = self._compute_loss_hessian(active_indices, curvatures)
        _add_to_diagonal(hessian, 1)
        return _solve_positive_definite(hessian, right_hand_side)

    def _is_dual_form_cheaper(self, n_active: int) -> bool:
        max_copied_rows = _MAX_COPIED_ENTRIES // self.n_coefficients
        return n_active <= min(self.n_coefficients, _MAX_DIRECT_ORDER, max_copied_rows)

    def _solve_dual_form(
        self, active_indices: Array, curvatures: Array, right_hand_side: Array
    ) -> Array:
        """Solve by the Woodbury identity, with the Gram matrix of the active rows."""
        max_copied_rows = _MAX_COPIED_ENTRIES // self.n_coefficients
        if self.n_margins <= min(2 * self.n_coefficients, max_copied_rows):
            # The Gram matrix of all the rows is small enough to reuse between steps.
            system_matrix = self._gram_matrix.take(active_indices, axis=0)
            system_matrix = system_matrix.take(active_indices, axis=1)
        else:
            system_matrix = compute_gram_matrix(self.get_rows(active_indices))
        _add_to_diagonal(system_matrix, 1 / curvatures[active_indices])

        dual_right_hand_side = self.multiply(right_hand_side)[active_indices]
        dual_solution = np.zeros(self.n_margins)
        dual_solution[active_indices] = _solve_positive_definite(
            system_matrix, dual_right_hand_side
        )
        return right_hand_side - self.multiply_transpose(dual_solution)

    def _solve_iteratively(self, curvatures: Array, right_hand_side: Array) -> Array:
        """Solve approximately, by conjugate gradients with a Jacobi preconditioner."""
        # Without the preconditioner, an intercept would dominate the residual.
        scales = 1 / np.sqrt(1 + curvatures.mean() * self._squared_column_norms)

        def multiply_preconditioned(scaled_vector: Array) -> Array:
            vector = scales * scaled_vector
            return scales * (vector + self._multiply_loss_hessian(vector, curvatures))

        operator = LinearOperator(
            shape=(self.n_coefficients, self.n_coefficients),
            matvec=multiply_preconditioned,
            dtype=float,
        )
        scaled_solution, _ = cg(
            operator, scales * right_hand_side, rtol=_CG_RTOL, maxiter=_CG_MAX_ITER
        )
        return scales * scaled_solution

    def _compute_loss_hessian(self, active_indices: Array, curvatures: Array) -> Array:
        """Compute ``Aᵀ diag(curvatures) A`` from the active rows."""
        weighted_rows = self._entries.take(active_indices, axis=0)
        weighted_rows *= np.sqrt(curvatures[active_indices, None])
        return compute_gram_matrix(weighted_rows.T)

    def _multiply_loss_hessian(self, vector: Array, curvatures: Array) -> Array:
        """Compute ``Aᵀ diag(curvatures) A @ vector`` in single precision.

        Each factor is scaled to about 1 to avoid overflow, and A is read only once.
        """
        entries = self._scaled_float32_entries
        vector_scale = np.abs(vector).max() or 1.0
        curvature_scale = curvatures.max()
        scaled_vector = (vector / vector_scale).astype(np.float32)
        scaled_curvatures = (curvatures / curvature_scale).astype(np.float32)
        block_length = _CACHE_BLOCK_ENTRIES // self.n_coefficients
        row_blocks = split_range(self.n_margins, block_length)

        def sum_block_products(block_range: slice) -> Array:
            partial_sum = np.zeros(self.n_coefficients)
            for block in row_blocks[block_range]:
                rows = entries[block]
                partial_sum += (
                    scaled_curvatures[block] * (rows @ scaled_vector)
                ) @ rows
            return partial_sum

        block_ranges = split_range(len(row_blocks), len(row_blocks) // 2)
        partial_sums = map_blocks(sum_block_products, block_ranges)
        row_norm = np.sqrt(self.squared_row_norm)
        total_scale = row_norm**2 * vector_scale * curvature_scale
        return total_scale * np.sum(partial_sums, axis=0)

    @cached_property
    def _scaled_float32_entries(self) -> Array:
        """A over its typical row norm, in float32 to halve the memory traffic."""
        row_norm = np.sqrt(self.squared_row_norm)
        entries = np.empty_like(self._entries, dtype=np.float32)
        return np.divide(self._entries, row_norm, out=entries, casting="same_kind")

    @cached_property
    def _squared_column_norms(self) -> Array:
        return np.einsum("nk,nk->k", self._entries, self._entries)

    @cached_property
    def _gram_matrix(self) -> Array:
        return compute_gram_matrix(self.get_rows(slice(None)))


def make_margin_matrix(
    features: Array, class_basis: Array, margin_index: MarginIndex, variance: float
) -> MarginMatrix:
    """Build the margin matrix of a classifier whose scores are linear in its features.

    The coefficients are a flattened array Z of shape [n_basis, dim]. The classes'
    normal vectors are ``class_basis @ Z``, and class a scores sample i with the inner
    product of its normal vector and ``features[a, i]``.

    Parameters
    ----------
    features : ndarray, shape=[n_classes, n_samples, dim] or [1, n_samples, dim]
        The features for each class, or features that all the classes share.
    class_basis : ndarray, shape=[n_classes, n_basis]
    margin_index : MarginIndex
    variance : float
        About the mean squared norm of a feature vector, without an intercept.
    """
    matrix = _ImplicitMarginMatrix(features, class_basis, margin_index, variance)
    n_entries = matrix.n_margins * matrix.n_coefficients
    if n_entries <= max(_MAX_DENSE_ENTRIES, features.size):
        return MarginMatrix(matrix.get_rows(slice(None)), matrix.squared_row_norm)
    return matrix


class _ImplicitMarginMatrix(MarginMatrix):
    """A margin matrix that stores only the arguments of `make_margin_matrix`.

    With many classes, those are far smaller than the matrix.
    """

    def __init__(
        self,
        features: Array,
        class_basis: Array,
        margin_index: MarginIndex,
        variance: float,
    ) -> None:
        self._features = features
        self._class_basis = class_basis
        self._margin_index = margin_index
        self._has_shared_features = len(features) == 1
        n_classes, n_basis = class_basis.shape
        squared_basis_norm = np.vdot(class_basis, class_basis)
        self.squared_row_norm = 2 * variance * squared_basis_norm / n_classes
        self.n_margins = len(margin_index.sample_indices)
        self.n_coefficients = n_basis * features.shape[2]

    def multiply(self, coefficients: Array) -> Array:
        n_basis = self._class_basis.shape[1]
        normals = self._class_basis @ coefficients.reshape(n_basis, -1)
        if self._has_shared_features:
            scores = self._features[0] @ normals.T
        else:
            scores = (self._features @ normals[..., None])[..., 0].T
        return self._margin_index.compute_margins(scores)

    def multiply_transpose(self, margin_weights: Array) -> Array:
        score_weights = self._margin_index.compute_score_weights(margin_weights).T
        if self._has_shared_features:
            return (self._class_basis.T @ score_weights @ self._features[0]).ravel()
        score_weights = np.ascontiguousarray(score_weights)
        weighted_sums = (score_weights[:, None] @ self._features)[:, 0]
        return (self._class_basis.T @ weighted_sums).ravel()

    def get_rows(self, margin_indices: Array | slice) -> Array:
        samples = self._margin_index.sample_indices[margin_indices]
        true_classes = self._margin_index.true_classes[margin_indices]
        competing_classes = self._margin_index.competing_classes[margin_indices]
        true_basis = self._class_basis[true_classes, :, None]
        competing_basis = self._class_basis[competing_classes, :, None]
        if self._has_shared_features:
            rows = (true_basis - competing_basis) * self._features[0, samples, None]
        else:
            rows = true_basis * self._features[true_classes, samples, None]
            rows -= competing_basis * self._features[competing_classes, samples, None]
        return rows.reshape(len(samples), self.n_coefficients)

    def _multiply_loss_hessian(self, vector: Array, curvatures: Array) -> Array:
        return self.multiply_transpose(curvatures * self.multiply(vector))

    @cached_property
    def _squared_column_norms(self) -> Array:
        """An approximation, which suffices for the preconditioner."""
        feature_squares = np.einsum("ank,ank->k", self._features, self._features)
        basis_squares = (self._class_basis**2).sum(axis=0)
        return np.kron(2 * basis_squares, feature_squares / len(self._features))

    def _compute_loss_hessian(self, active_indices: Array, curvatures: Array) -> Array:
        blocks = self._compute_class_hessian_blocks(active_indices, curvatures)
        # Change the basis along both class axes, to [n_basis, n_basis, dim, dim].
        hessian = np.tensordot(self._class_basis, blocks, axes=(0, 1))
        hessian = np.tensordot(self._class_basis, hessian, axes=(0, 1))
        return hessian.swapaxes(1, 2).reshape(self.n_coefficients, -1).copy()

    def _compute_class_hessian_blocks(
        self, active_indices: Array, curvatures: Array
    ) -> Array:
        """Compute the Hessian in the normal vectors, [n_classes, n_classes, dim, dim].

        A margin involves only two classes, so the sum runs over ordered class pairs.
        """
        margin_index = self._margin_index
        n_classes = margin_index.n_classes
        dim = self._features.shape[2]
        root_curvatures = np.sqrt(curvatures)[:, None]
        pair_codes = margin_index.true_classes[active_indices] * n_classes
        pair_codes += margin_index.competing_classes[active_indices]

        blocks = np.zeros((n_classes, n_classes, dim, dim))
        for true_class, competing_class in permutations(range(n_classes), 2):
            is_in_pair = pair_codes == true_class * n_classes + competing_class
            margin_indices = active_indices[is_in_pair]
            samples = margin_index.sample_indices[margin_indices]
            row_weights = root_curvatures[margin_indices]
            if self._has_shared_features:
                true_rows = self._features[0, samples] * row_weights
                true_block = cross_block = competing_block = true_rows.T @ true_rows
            else:
                true_rows = self._features[true_class, samples] * row_weights
                competing_rows = self._features[competing_class, samples] * row_weights
                true_block = true_rows.T @ true_rows
                cross_block = true_rows.T @ competing_rows
                competing_block = competing_rows.T @ competing_rows
            blocks[true_class, true_class] += true_block
            blocks[competing_class, competing_class] += competing_block
            blocks[true_class, competing_class] -= cross_block
            blocks[competing_class, true_class] -= cross_block.T
        return blocks


def _add_to_diagonal(matrix: Array, values: Array | float) -> None:
    """Add `values` to the diagonal of a C-contiguous square matrix, in place."""
    matrix.ravel()[:: len(matrix) + 1] += values


def _solve_positive_definite(matrix: Array, right_hand_side: Array) -> Array:
    # LAPACK is called directly: SciPy's wrappers cost more than solving a small system.
    _, solution, error_code = lapack.dposv(matrix.T, right_hand_side, lower=1)
    if error_code != 0:
        # Rounding error can make an ill-conditioned matrix indefinite.
        return np.linalg.lstsq(matrix, right_hand_side)[0]
    return solution
