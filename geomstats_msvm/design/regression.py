"""Least-squares regression on nuisance effects: block means and covariates."""

import numpy as np

from geomstats_msvm._typing import Array

#: Singular values under this count as zero. The columns have a variance near 1, so such
#: a combination of them is rounding error, even if the input had single precision.
RANK_TOLERANCE = 1e-5


class BlockRegression:
    """Least squares with an intercept for each block and a slope for each column.

    It is solved by a singular value decomposition of the block-centred columns.

    Parameters
    ----------
    blocks : ndarray of int, shape=[n_rows]
        The block of each row.
    columns : ndarray, shape=[n_rows, n_columns]
        The regressors. They may be collinear with each other and with the blocks.

    Attributes
    ----------
    basis : ndarray, shape=[n_rows, n_slopes]
        An orthonormal basis of the block-centred columns.
    n_slopes : int
        The rank of the block-centred columns.
    residual_df : int
        The residual degrees of freedom.
    """

    def __init__(self, blocks: Array, columns: Array) -> None:
        unique_blocks = np.unique_all(blocks)
        self._first_rows = unique_blocks.indices
        self._block_indices = unique_blocks.inverse_indices
        self._block_sizes = unique_blocks.counts
        self._rows_by_block = np.argsort(blocks, kind="stable")

        centred_columns = self._subtract_block_means(columns)
        svd = np.linalg.svd(centred_columns, full_matrices=False)
        is_nonzero = svd.S > RANK_TOLERANCE
        self.basis = svd.U[:, is_nonzero]
        self._basis_to_slopes = svd.Vh[is_nonzero].T / svd.S[is_nonzero]
        self.n_slopes = self.basis.shape[1]
        self.residual_df = len(blocks) - len(self._block_sizes) - self.n_slopes

    @property
    def leverages(self) -> Array:
        """The diagonal of the hat matrix, of shape [n_rows]."""
        block_leverages = 1 / self._block_sizes[self._block_indices]
        return block_leverages + np.square(self.basis).sum(axis=1)

    def compute_slopes(self, targets: Array) -> Array:
        """Compute slopes, [n_columns, n_targets], for targets, [n_rows, n_targets]."""
        return self._basis_to_slopes @ (self.basis.T @ targets)

    def compute_residuals(self, targets: Array) -> Array:
        """Compute the residuals of targets of shape [n_rows, n_targets]."""
        residuals = self._subtract_block_means(targets)
        if self.n_slopes:
            residuals -= self.basis @ (self.basis.T @ residuals)
        return residuals

    def _subtract_block_means(self, values: Array) -> Array:
        # Subtracting a block's first row beforehand makes a constant block exactly 0.
        if len(self._block_sizes) == 1:
            centred_values = values - values[0]
            centred_values -= centred_values.mean(axis=0)
            return centred_values
        centred_values = values - values[self._first_rows[self._block_indices]]
        block_starts = self._block_sizes.cumsum() - self._block_sizes
        block_means = np.add.reduceat(centred_values[self._rows_by_block], block_starts)
        block_means = block_means / self._block_sizes[:, None]
        centred_values -= block_means[self._block_indices]
        return centred_values


def compute_residual_rank(
    blocks: Array, nuisance_columns: Array, columns: Array
) -> int:
    """Compute the rank of `columns` after regression on the blocks and nuisance."""
    residuals = BlockRegression(blocks, nuisance_columns).compute_residuals(columns)
    singular_values = np.linalg.svd(residuals, compute_uv=False)
    return int(np.sum(singular_values > RANK_TOLERANCE))
