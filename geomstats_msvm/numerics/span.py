"""Gram matrices, and coordinates of vectors in an orthonormal basis of their span."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from geomstats_msvm._typing import Array
from geomstats_msvm.numerics.blocks import map_blocks, split_range

# A block with fewer multiplications than this is not worth a task on the thread pool.
_MIN_BLOCK_OPERATIONS = 2**25
# Each block holds a whole Gram matrix until they are summed, so blocks must be few.
_MAX_BLOCK_COUNT = 8


def compute_gram_matrix(vectors: Array) -> Array:
    """Compute ``vectors @ vectors.T`` in parallel, over blocks of columns."""
    n_vectors, dim = vectors.shape
    min_block_length = _MIN_BLOCK_OPERATIONS // max(n_vectors, 1) ** 2
    block_length = max(min_block_length, n_vectors, dim // _MAX_BLOCK_COUNT)
    blocks = [vectors[:, columns] for columns in split_range(dim, block_length)]
    partial_grams = map_blocks(lambda block: block @ block.T, blocks)
    return sum(partial_grams[1:], start=partial_grams[0])


class Span:
    """An orthonormal basis of the span of some vectors, which is never formed.

    With more dimensions than vectors, a pivoted Cholesky factor of the Gram matrix
    holds coordinates that have the same inner products as the vectors, in at most
    n_vectors columns. Otherwise the vectors are their own coordinates.

    Parameters
    ----------
    vectors : ndarray, shape=[n_vectors, dim]

    Attributes
    ----------
    reduced_coordinates : ndarray, shape=[n_vectors, n_reduced]
        The vectors in the basis. n_reduced is at most min(n_vectors, dim).
    """

    def __init__(self, vectors: Array) -> None:
        self._vectors = vectors
        self.reduced_coordinates = vectors
        # The indices of linearly independent vectors, or None without a reduction.
        self._pivots: Array | None = None
        n_vectors, dim = vectors.shape
        if dim > n_vectors:
            self.reduced_coordinates, self._pivots = _factorize_gram_matrix(vectors)

    def project(self, vectors: Array) -> Array:
        """Project vectors of shape [n, dim] on the span, to shape [n, n_reduced]."""
        if self._pivots is None:
            return vectors
        inner_products = (self._vectors @ vectors.T)[self._pivots]
        cholesky_factor = self.reduced_coordinates[self._pivots]
        return solve_triangular(cholesky_factor, inner_products, lower=True).T

    def expand(self, reduced_coordinates: Array) -> Array:
        """Convert coordinates of shape [n, n_reduced] to vectors of shape [n, dim]."""
        if self._pivots is None:
            return reduced_coordinates
        cholesky_factor = self.reduced_coordinates[self._pivots]
        coefficients = np.zeros((len(reduced_coordinates), len(self._vectors)))
        coefficients[:, self._pivots] = solve_triangular(
            cholesky_factor, reduced_coordinates.T, trans="T", lower=True
        ).T
        return coefficients @ self._vectors


def _factorize_gram_matrix(vectors: Array) -> tuple[Array, Array]:
    """Return a Gram matrix's Cholesky factor, [n_vectors, rank], and its pivots."""
    n_vectors = len(vectors)
    gram_matrix = compute_gram_matrix(vectors)

    # LAPACK's rank tolerance is relative to the longest vector, so one outlier would
    # hide the rest. Scaling by at least the median norm limits every norm to 1.
    norms = np.sqrt(gram_matrix.diagonal())
    median_norm = np.partition(norms, n_vectors // 2)[n_vectors // 2]
    scales = np.maximum(norms, median_norm or 1.0)[:, None]
    gram_matrix /= scales * scales.T

    pivoted_factor, one_based_pivots, rank, _ = lapack.dpstrf(
        gram_matrix.T, lower=1, overwrite_a=1
    )
    pivots = one_based_pivots - 1
    cholesky_factor = np.empty((n_vectors, rank))
    cholesky_factor[pivots] = np.tril(pivoted_factor[:, :rank])
    cholesky_factor *= scales
    return cholesky_factor, pivots[:rank]
